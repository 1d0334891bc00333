"""Compares polyland with other programs, on the same input and in the same run."""

import gzip
import json
import os
from pathlib import Path

lazy from distributed import LocalCluster

from benchmarks.inputs import SHARED_DATA_DIRECTORY, write_text_file
from benchmarks.measure import (
    create_temporary_directory,
    print_header,
    print_row,
    run_command,
    run_in_empty_warehouse,
    run_python,
    select_median,
)

GB1_PATH = SHARED_DATA_DIRECTORY / "Wu2016_GB1.csv.gz"
SIXTEEN_CELL_MAP = "S....\n.#.#.\n.#.#.\n....o"
RECORD_COUNT = 4**16
"""The number of policies of ``SIXTEEN_CELL_MAP``."""
HEADLINE_SEEDS = (11, 12, 13)
FILE_INGEST_REPEAT_COUNT = 7
WRITE_BYTECODE = {"PYTHONDONTWRITEBYTECODE": ""}
TABLE_LABEL_FORMATS = {"nk": "NK, N = {}", "neutral": "4^{}, 99% equal", "peptides": "20^{} measurements"}
TABLE_CASES = (
    # The table, its length, and the number of GraphFLA's runs, which are slow on the large tables.
    ("peptides", 3, 3),
    ("nk", 13, 3),
    ("nk", 16, 3),
    ("nk", 20, 1),
    ("neutral", 8, 3),
    ("neutral", 10, 1),
)
GYMNAX_PYTHON_VARIABLE = "GYMNAX_PYTHON"
GYMNAX_SCRIPT_PATH = Path(__file__).with_name("gymnax_rollouts.py")
GYMNAX_SKIP_MESSAGE = (
    f"Skipped the comparisons with gymnax: set {GYMNAX_PYTHON_VARIABLE} to the interpreter of a Python 3.14 "
    "environment that has gymnax 1.1 or later."
)
GRAPHFLA_FILE_SCRIPT = """
import sys
import pandas
from graphfla.landscape import ProteinLandscape
table = pandas.read_csv(sys.argv[1], keep_default_na=False)
landscape = ProteinLandscape()
landscape.build_from_data(table.sequences, table.fitness, verbose=False)
print(landscape.n_lo)
"""


def run_contender(*arguments, repeat_count=1):
    """Run ``benchmarks.contenders``, and return the result of median time, with its peak memory."""
    results = []
    for _ in range(repeat_count):
        process = run_python("-m", "benchmarks.contenders", *arguments)
        results.append(json.loads(process.output) | {"megabytes": process.megabytes})
    return select_median(results, key=lambda result: result["seconds"])


def compute_speedup(polyland_result, peer_result):
    """Check that two results agree on the counts that the peer reports, and return the ratio of their times."""
    for count_name in ("lonns", "networks"):
        if count_name in peer_result:
            assert polyland_result[count_name] == peer_result[count_name]
    return peer_result["seconds"] / polyland_result["seconds"]


def measure_episode_rate(contender_name, task, policy_count, seed=0):
    """Return the episodes per second of gymnax, or of a contender of ``benchmarks.rollouts``."""
    if contender_name == "gymnax":
        # -P keeps this directory off the script's sys.path, where its modules could shadow installed ones.
        interpreter = os.environ[GYMNAX_PYTHON_VARIABLE]
        process = run_python("-P", GYMNAX_SCRIPT_PATH, task, policy_count, seed, interpreter=interpreter)
    else:
        process = run_python("-m", "benchmarks.rollouts", contender_name, task, policy_count, seed)
    return json.loads(process.output)["rate"]


def has_gymnax_interpreter():
    """Return whether the environment names an interpreter for gymnax."""
    return bool(os.environ.get(GYMNAX_PYTHON_VARIABLE))


def measure_headlines():
    """Print the section ``headlines``: the README's figures. The two commands take no seed, and run three times."""
    print_header("headline", *(f"seed {seed}" for seed in HEADLINE_SEEDS))
    run_in_empty_warehouse("paper", environment=WRITE_BYTECODE)  # This run only compiles the kernels and modules.
    for arguments in (["paper"], ["ingest", "gridworld-full"]):
        processes = [run_in_empty_warehouse(*arguments) for _ in HEADLINE_SEEDS]
        print_row(f"`{' '.join(arguments)}`", *(f"{process.seconds:.1f} s" for process in processes))

    for table_name, length in (("nk", 19), ("nk", 20), ("neutral", 10)):
        cells = []
        for seed in HEADLINE_SEEDS:
            polyland_result = run_contender("polyland", table_name, length, seed, repeat_count=5)
            graphfla_result = run_contender("graphfla", table_name, length, seed)
            cells.append(f"{compute_speedup(polyland_result, graphfla_result):.0f}x")
        print_row(f"{TABLE_LABEL_FORMATS[table_name].format(length)}, against GraphFLA", *cells)

    if not has_gymnax_interpreter():
        print(f"\n{GYMNAX_SKIP_MESSAGE}")
        return
    for task, policy_count in (("CartPole-v1", 80_000), ("MountainCar-v0", 80_000), ("Acrobot-v1", 4000)):
        cells = []
        for seed in HEADLINE_SEEDS:
            polyland_rate = measure_episode_rate("polyland", task, policy_count, seed)
            gymnax_rate = measure_episode_rate("gymnax", task, policy_count, seed)
            cells.append(f"{polyland_rate / gymnax_rate:.1f}x")
        print_row(f"{task}, against gymnax", *cells)


def compare_tables():
    """Print the section ``tables``: dense tables, against GraphFLA and a hand-written script."""
    print_header("table", "LONNs", "polyland", "GraphFLA", "speed", "script", "speed")
    seed = 1
    for table_name, length, graphfla_repeat_count in TABLE_CASES:
        polyland_result = run_contender("polyland", table_name, length, seed, repeat_count=5)
        script_result = run_contender("script", table_name, length, seed, repeat_count=5)
        graphfla_result = run_contender("graphfla", table_name, length, seed, repeat_count=graphfla_repeat_count)
        print_row(
            TABLE_LABEL_FORMATS[table_name].format(length),
            f"{polyland_result['lonns']:,}",
            f"{polyland_result['seconds']:.3g} s, {polyland_result['megabytes']:,.0f} MB",
            f"{graphfla_result['seconds']:.3g} s, {graphfla_result['megabytes']:,.0f} MB",
            f"{compute_speedup(polyland_result, graphfla_result):.0f}x",
            f"{script_result['seconds']:.3g} s",
            f"{compute_speedup(polyland_result, script_result):.1f}x",
        )


def compare_file_ingest():
    """Print the section ``files``: entire processes, from a CSV file to the number of LONNs."""
    print_header("whole process", "polyland", "GraphFLA", "speed")
    if not GB1_PATH.exists():
        return
    polyland_processes = []
    graphfla_processes = []
    with create_temporary_directory() as directory:
        path = directory / "GB1.csv"
        path.write_bytes(gzip.decompress(GB1_PATH.read_bytes()))
        # These runs cache the kernels and the bytecode, which an editable installation or uv does not compile.
        run_in_empty_warehouse("ingest", path, environment=WRITE_BYTECODE)
        run_python("-c", GRAPHFLA_FILE_SCRIPT, path, environment=WRITE_BYTECODE)
        # The two programs alternate, so that a change in the machine's load affects both.
        for _ in range(FILE_INGEST_REPEAT_COUNT):
            polyland_processes.append(run_in_empty_warehouse("ingest", path))
            graphfla_processes.append(run_python("-c", GRAPHFLA_FILE_SCRIPT, path))
    polyland_process = select_median(polyland_processes)
    graphfla_process = select_median(graphfla_processes)
    assert f"{int(graphfla_process.output)} LONNs" in polyland_process.output
    print_row(
        "GB1, from its CSV file",
        f"{polyland_process.seconds:.2f} s, {polyland_process.megabytes:,.0f} MB",
        f"{graphfla_process.seconds:.2f} s, {graphfla_process.megabytes:,.0f} MB",
        f"{graphfla_process.seconds / polyland_process.seconds:.1f}x",
    )


def compare_basins():
    """Print the section ``basins``."""
    seed = 1
    polyland_result = run_contender("polyland", "nk", 20, seed, "basins")
    graphfla_result = run_contender("graphfla", "nk", 20, seed, "basins")
    assert polyland_result["reach"] == graphfla_result["reach"]
    print_header("basins", "polyland", "GraphFLA", "speed")
    for label, key in (
        ("NK, N = 20: both kinds of basin", "basin_seconds"),
        ("NK, N = 20: hill climbing alone", "greedy_seconds"),
    ):
        polyland_seconds = polyland_result[key]
        graphfla_seconds = graphfla_result[key]
        speedup = graphfla_seconds / polyland_seconds
        print_row(label, f"{polyland_seconds:.2f} s", f"{graphfla_seconds:.1f} s", f"{speedup:.0f}x")
    neutral_result = run_contender("polyland", "neutral", 10, seed, "basins")
    print_row("4^10, 99% equal", f"{neutral_result['basin_seconds']:.1f} s", "not run", "")


def compare_epistasis():
    """Print the section ``epistasis``."""
    print_header("on GB1", "polyland", "GraphFLA", "speed")
    if not GB1_PATH.exists():
        return
    polyland_result = json.loads(run_python("-m", "benchmarks.epistasis", "polyland", GB1_PATH).output)
    graphfla_result = json.loads(run_python("-m", "benchmarks.epistasis", "graphfla", GB1_PATH).output)
    assert abs(polyland_result["gamma"] - graphfla_result["gamma"]) < 1e-6
    print_row(
        "`gamma` and the epistasis shares",
        f"{polyland_result['seconds']:.3g} s",
        f"{graphfla_result['seconds']:.3g} s",
        f"{compute_speedup(polyland_result, graphfla_result):.0f}x",
    )


def print_episode_rates(label, contender_name, peer_name, task, policy_count):
    """Print the episodes per second of one of polyland's contenders and of a peer."""
    polyland_rate = measure_episode_rate(contender_name, task, policy_count)
    peer_rate = measure_episode_rate(peer_name, task, policy_count)
    print_row(label, f"{polyland_rate:,.0f}", f"{peer_rate:,.0f}", f"{polyland_rate / peer_rate:.1f}x")


def compare_rollouts():
    """Print the section ``rollouts``."""
    print_header("episodes a second", "polyland", "peer", "speed")
    if has_gymnax_interpreter():
        print_episode_rates("CartPole, against gymnax", "polyland", "gymnax", "CartPole-v1", 80_000)
        print_episode_rates("MountainCar, against gymnax", "polyland", "gymnax", "MountainCar-v0", 80_000)
        print_episode_rates("Acrobot, against gymnax", "polyland", "gymnax", "Acrobot-v1", 4000)
    print_episode_rates("wrapped CartPole, against a bare Gymnasium loop", "wrapped", "loop", "CartPole-v1", 1600)
    if not has_gymnax_interpreter():
        print(f"\n{GYMNAX_SKIP_MESSAGE}")


def measure_pyarrow_rate(fitness_dtype, completed_dtype):
    """Return the records per second that pyarrow alone writes."""
    process = run_python("-m", "benchmarks.writer", RECORD_COUNT, fitness_dtype, completed_dtype)
    return json.loads(process.output)["rate"]


def ingest_records(warehouse_directory, source, *arguments):
    """Ingest by the records route. Return the records per second, and each Parquet file's name and size, sorted."""
    process = run_command(warehouse_directory, "ingest", source, "--from", "records", *arguments)
    file_sizes = [(path.name, path.stat().st_size) for path in warehouse_directory.rglob("*.parquet")]
    return RECORD_COUNT / process.seconds, sorted(file_sizes)


def format_record_rate(rate):
    """Return records per second in millions."""
    return f"{rate / 1e6:.0f} M"


def format_bytes_per_record(file_sizes):
    """Return the total size of the files, divided by the number of records."""
    byte_count = sum(size for _, size in file_sizes)
    return f"{byte_count / RECORD_COUNT:.4f}"


def compare_record_writing():
    """Print the section ``records``: an ingest on threads and on Dask, against pyarrow alone."""
    print_header("4^16 records", "records a second", "ratio", "bytes a record")
    wide_type_rate = measure_pyarrow_rate("float64", "bool")
    stored_type_rate = measure_pyarrow_rate("float32", "uint32")
    print_row("pyarrow alone: int64, float64, bool", format_record_rate(wide_type_rate), "", "")
    print_row("pyarrow alone: the stored types", format_record_rate(stored_type_rate), "", "")
    with create_temporary_directory() as directory:
        source = write_text_file(directory / "grid.txt", SIXTEEN_CELL_MAP)
        run_in_empty_warehouse("ingest", "gridworld-3")  # This run only compiles the kernels.
        thread_rate, thread_files = ingest_records(directory / "threads", source, "--workers", 2)
        print_row(
            "`ingest --from records`, two threads",
            format_record_rate(thread_rate),
            f"{thread_rate / wide_type_rate:.0%} and {thread_rate / stored_type_rate:.0%} of those",
            format_bytes_per_record(thread_files),
        )
        with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
            cluster_arguments = ("--cluster", cluster.scheduler_address)
            run_command(directory / "warm-up", "ingest", "gridworld-3", *cluster_arguments)
            dask_rate, dask_files = ingest_records(directory / "dask", source, *cluster_arguments)
        print_row(
            "the same on two Dask workers",
            format_record_rate(dask_rate),
            f"{dask_rate / thread_rate:.0%} of threads",
            format_bytes_per_record(dask_files),
        )
        assert thread_files == dask_files, "File names hold content hashes, so equal names are equal rows."
