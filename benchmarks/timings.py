"""Measures the time and peak memory of commands."""

import warnings
from pathlib import Path

from benchmarks.inputs import SHARED_DATA_DIRECTORY, format_corridor, format_open_grid, write_text_file
from benchmarks.measure import (
    create_temporary_directory,
    print_header,
    print_row,
    print_timing,
    run_command,
    run_for_median,
    run_in_empty_warehouse,
    run_python,
    time_call,
)

# A child's peak memory includes its parent's, so polyland is loaded only by the sections that call it.
lazy from polyland import Warehouse, perfect_maze
lazy from polyland.analysis.search.runtimes import ALGORITHMS
lazy from polyland.environments.builtin import PAPER_PROBLEM_NAMES

SHARED_TABLE_PATHS = [
    path for path in sorted(SHARED_DATA_DIRECTORY.glob("*.csv")) if path.stem.startswith(("Bend", "West"))
]
TIGER_PATH = Path(__file__).parents[1] / "docs/tiger.POMDP"
MAZE_COUNT = 1000
SEARCH_RUN_COUNT = 100
SEARCH_BUDGET = 100_000
LARGE_LAKE = "gym:FrozenLake8x8-v1"
OPEN_6X6_PATH_COUNT = 1_262_816
"""The self-avoiding paths between opposite corners of a 6x6 grid (OEIS A007764)."""


def write_open_grid(directory, side):
    """Write the map of an open grid in ``directory``, and return its path."""
    return write_text_file(directory / f"open-{side}x{side}.txt", format_open_grid(side))


def run_with_empty_kernel_cache(*arguments):
    """Run a command on a new warehouse, with a new numba cache, so that it compiles its kernels."""
    with create_temporary_directory() as cache_directory:
        return run_in_empty_warehouse(*arguments, environment={"NUMBA_CACHE_DIR": str(cache_directory)})


def time_commands():
    """Print the section ``commands``."""
    print_header("command", "time", "memory")
    print_timing("`paper`, compiling its kernels", run_for_median(run_with_empty_kernel_cache, "paper"))
    with create_temporary_directory() as warehouse_directory, create_temporary_directory() as map_directory:
        run_command(warehouse_directory, "paper")
        print_timing("`paper`", run_for_median(run_in_empty_warehouse, "paper"))
        print_timing("`--help`", run_for_median(run_python, "-m", "polyland", "--help"))
        query = "FROM policies WHERE landscape = 'vacuum' LIMIT 5"
        for command_name, *arguments in (["list"], ["show", "maze-2"], ["sql", query]):
            result = run_for_median(run_command, warehouse_directory, command_name, *arguments)
            print_timing(f"`{command_name}`", result)
        for source in ("maze-2", "gridworld-3", "gridworld-4", "gridworld-full", "gym:FrozenLake-v1"):
            print_timing(f"`ingest {source}`", run_for_median(run_in_empty_warehouse, "ingest", source))
        small_grid = write_open_grid(map_directory, 5)
        print_timing("`ingest` an open 5x5 grid", run_for_median(run_in_empty_warehouse, "ingest", small_grid))
        large_grid = write_open_grid(map_directory, 9)
        result = run_in_empty_warehouse("ingest", large_grid, "--max-behaviours", 10**8, expect_failure=True)
        print_timing("`ingest` an open 9x9 grid, refused", result)


def time_maze_batch():
    """Print the section ``mazes``: one warehouse of many small landscapes."""
    print_header(f"{MAZE_COUNT:,} mazes", "time", "memory")
    with create_temporary_directory() as directory:
        warehouse_directory = directory / "warehouse"
        sources = [write_text_file(directory / f"{seed}.txt", perfect_maze(seed=seed)) for seed in range(MAZE_COUNT)]
        print_timing("`ingest --workers 1`", run_in_empty_warehouse("ingest", *sources, "--workers", 1))
        print_timing("`ingest`", run_command(warehouse_directory, "ingest", *sources))
        query = "SELECT landscape, count(*) FILTER (is_lonn) FROM networks GROUP BY ALL"
        for label, arguments in (
            ("`sql` over all `networks`", ["sql", query, "--format", "csv"]),
            ("`show` one", ["show", "7"]),
            ("`list`", ["list"]),
        ):
            print_timing(label, run_for_median(run_command, warehouse_directory, *arguments))


def time_analyses():
    """Print the section ``studies``: ``analyse``, ``report`` and ``sample``."""
    print_header("command", "time", "memory")
    with create_temporary_directory() as directory:
        sources = ["maze-5", "gridworld-full", "gridworld-3", write_open_grid(directory, 5), *SHARED_TABLE_PATHS]
        arguments_by_label = {}
        for source in sources:
            name = Path(source).stem
            arguments_by_label[f"`analyse {name}`"] = ["analyse", name]
        arguments_by_label["`report maze-2`, with its analysis"] = ["report", "maze-2", "-o", directory / "page.html"]
        for source in ("gridworld-full", write_open_grid(directory, 8)):
            label = f"`sample {Path(source).stem}`, 10^6 samples"
            arguments_by_label[label] = ["sample", source, "--samples", 10**6]

        for is_warm_up in (True, False):  # The first pass only compiles the kernels.
            warehouse_directory = directory / ("warm-up" if is_warm_up else "timed")
            run_command(warehouse_directory, "ingest", *sources, "maze-2")
            for label, arguments in arguments_by_label.items():
                result = run_command(warehouse_directory, *arguments)
                if not is_warm_up:
                    print_timing(label, result)


def format_command_label(arguments):
    """Return a command as Markdown code, with each path shortened to its file name."""
    words = [argument.name if isinstance(argument, Path) else str(argument) for argument in arguments]
    return f"`{' '.join(words)}`"


def time_summits():
    """Print the section ``summit``: branch and bound on spaces that are too large to enumerate."""
    print_header("command", "time", "memory")
    sutton_arguments = ("ingest", "sutton", "--floor", -9.35)
    discounted_lake_arguments = ("ingest", LARGE_LAKE, "--discount", 0.99, "--horizon", "inf")
    lake_summit_arguments = (*discounted_lake_arguments, "--floor", 0.4146)
    for arguments in (sutton_arguments, lake_summit_arguments, ("optimise", TIGER_PATH)):
        label = f"{format_command_label(arguments)}, compiling its kernels"
        print_timing(label, run_with_empty_kernel_cache(*arguments))
    # These runs only compile the kernels.
    run_in_empty_warehouse(*sutton_arguments)
    run_in_empty_warehouse(*discounted_lake_arguments, "--floor", 0.41464)
    run_in_empty_warehouse("ingest", LARGE_LAKE)
    run_in_empty_warehouse("sample", "vacuum", "--samples", 9)
    with create_temporary_directory() as directory:
        for arguments in (
            sutton_arguments,
            ("ingest", "gym:CliffWalking-v1", "--horizon", 100, "--floor", -17),
            lake_summit_arguments,
            ("ingest", "sutton"),
            discounted_lake_arguments,
            ("ingest", LARGE_LAKE),
            ("ingest", write_open_grid(directory, 10)),
            ("sample", "gym:Taxi-v4"),
            ("ingest", "gym:MiniGrid-DoorKey-5x5-v0"),
            ("ingest", write_open_grid(directory, 6), "--floor", 14),
        ):
            print_timing(format_command_label(arguments), run_in_empty_warehouse(*arguments))

        grid_path = write_open_grid(directory, 8)
        time_summit_analysis(grid_path, floor=14)  # This run only compiles the kernels.
        print_timing(f"`analyse` of `{grid_path.name} --floor 18`", time_summit_analysis(grid_path, floor=18))


def time_summit_analysis(source, floor):
    """Ingest the summit of ``source`` into a new warehouse, and return the ``ProcessResult`` of analysing it."""
    with create_temporary_directory() as warehouse_directory:
        run_command(warehouse_directory, "ingest", source, "--floor", floor, "--name", "summit")
        return run_command(warehouse_directory, "analyse", "summit")


def measure_search_rates():
    """Print the section ``search``: the evaluations per second of each algorithm."""
    warnings.simplefilter("ignore")  # The targets are unreachable on purpose, so that each run spends its budget.
    print_header("M evaluations a second, one core", *ALGORITHMS)
    million_evaluations = SEARCH_RUN_COUNT * SEARCH_BUDGET / 1e6
    with create_temporary_directory() as directory:
        for name in PAPER_PROBLEM_NAMES:
            landscape = Warehouse(directory, workers=1).ingest(name)
            landscape.search(runs=1, budget=1)  # This call only loads the kernels.
            unreachable_target = landscape.summary().best + landscape.problem.sign
            cells = []
            for algorithm in ALGORITHMS:
                seconds, _ = time_call(
                    landscape.search, algorithm, runs=SEARCH_RUN_COUNT, budget=SEARCH_BUDGET, target=unreachable_target
                )
                cells.append(f"{million_evaluations / seconds:.0f}")
            print_row(name, *cells)


def time_corridors():
    """Print the section ``corridors``."""
    print_header("command", "time", "memory")
    with create_temporary_directory() as directory:
        corridors = {count: directory / f"corridor-{count}.txt" for count in (10_000, 30_000, 100_000)}
        for cell_count, path in corridors.items():
            write_text_file(path, format_corridor(cell_count))
        run_in_empty_warehouse("ingest", corridors[10_000])  # This run only compiles the kernels.
        for cell_count, path in corridors.items():
            print_timing(f"`ingest` a corridor of {cell_count:,} cells", run_in_empty_warehouse("ingest", path))


def time_large_inputs():
    """Print the section ``large``."""
    print_header("command", "time", "memory")
    result = run_in_empty_warehouse("ingest", "gridworld-4", "--from", "records")
    print_timing("`ingest gridworld-4 --from records` (4^18)", result)
    lake_arguments = ("ingest", LARGE_LAKE, "--set", "is_slippery=false")
    run_in_empty_warehouse(*lake_arguments)  # This run only compiles the kernels that a very large tree needs.
    print_timing("`ingest` the plain 8x8 lake (38 M behaviours)", run_in_empty_warehouse(*lake_arguments))

    with create_temporary_directory() as directory:
        warehouse_directory = directory / "warehouse"
        result = run_command(warehouse_directory, "ingest", write_open_grid(directory, 6))
        print_timing("`ingest` an open 6x6 grid (52 M behaviours)", result)
        query = "SELECT count(*) FROM behaviours WHERE completed"
        _header, completing_count = run_command(warehouse_directory, "sql", query, "--format", "csv").output.split()
        assert int(completing_count) == OPEN_6X6_PATH_COUNT

        for name, map_text in (("4^13", "S....\n.#.#.\n....o"), ("4^14", "S...\n.#..\n..#.\n...o")):
            source = write_text_file(directory / f"{name}.txt", map_text)
            run_command(warehouse_directory, "ingest", source, "--records")
            print_timing(
                f"`export` {name} policies", run_command(warehouse_directory, "export", name, directory / name)
            )

        # The library is generated in another process, whose memory the commands do not inherit.
        library = directory / "library.csv"
        script = "import sys; from benchmarks import inputs; inputs.write_mutant_library(sys.argv[1], 5_000_000)"
        run_python("-c", script, library)
        print_timing("`ingest` 5 million sequences of 300 letters", run_in_empty_warehouse("ingest", library))
