"""Kills commands at random moments, and checks that each kill leaves the old state or the new one.

    python -m tests.faults KILL_COUNT [SEED] [--only SCENARIO...]

A command runs in a fork of this process, whose libraries are already loaded, so that the kills hit the command's work
and not its start-up. A kill counts only if it falls between the command's first write and its exit.
"""

import argparse
import math
import os
import random
import select
import shutil
import signal
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np

from polyland import PolylandError, Warehouse, perfect_maze
from polyland.defaults import DEFAULT_TIME_LIMIT_SECONDS
from polyland.limits import Limits

MAZE_COUNT = 24
WORKER_COUNT = 2
RING_MAP = ".o.\n.#.\n.S."
EXPORT_DIRECTORY_NAME = "out"
SOURCE_DIRECTORY_NAME = "source"
RENAMED_SUFFIX = "-renamed"
SMALL_LANDSCAPE_COUNT = 6
POLL_INTERVAL_SECONDS = 0.0002
RENAME_DELAY_SECONDS = 0.15
EXIT_TIMEOUT_SECONDS = 120
# A maze fits in one partition. The other problems have many files, so a kill leaves some to resume from.
LIMITS = Limits(
    partition_size=3**8, sources_per_process=MAZE_COUNT // WORKER_COUNT, analysis_checkpoint_seconds=math.inf
)
CORRIDOR_MAP = "view: 4\nstart: any\ndiscount: 0.9\nhorizon: inf\n..G.."
OUTPUT_PATTERNS = (f"{EXPORT_DIRECTORY_NAME}/**/*", "*.html", "*.png", ".views/*.sql")
GATHERED_TABLES = ("basins", "metrics")
"""Each checkpoint of an analysis writes these again, with the results so far."""


class Scenario(NamedTuple):
    run_command: Callable[[Warehouse], object]
    prepare_warehouse: Callable[[Warehouse], object] | None = None
    """Stores what exists before the command runs."""
    is_repeatable: bool = True
    """Whether the command succeeds if it has already completed."""
    has_checkpoints: bool = False
    """Whether the command publishes the tables of the landscape ``x`` one after another."""


class LandscapeState(NamedTuple):
    name: str
    tags: dict
    details: dict
    hashes_by_table: dict


class ForkResult(NamedTuple):
    duration_seconds: float
    was_killed: bool


def store_maze(warehouse):
    warehouse.ingest("maze-2", "x")


def store_ring(warehouse):
    warehouse.ingest(RING_MAP, "x")


def store_small_landscapes(warehouse):
    """Store tagged landscapes. The first has the superseded files of another problem."""
    warehouse.ingest("maze-2", "x0")
    for index in range(SMALL_LANDSCAPE_COUNT):
        warehouse.ingest("vacuum", f"x{index}", horizon=5 + index, replace=True)
    warehouse.tag("x*", {"kept": "yes", "removed": "yes"})


def store_copy_source(warehouse):
    """Store a sibling warehouse, and in ``warehouse`` a landscape that its copy replaces."""
    store_small_landscapes(open_copy_source(warehouse))
    warehouse.ingest("maze-1", "x1")


def open_copy_source(warehouse):
    return Warehouse(warehouse.path.with_name(SOURCE_DIRECTORY_NAME), limits=LIMITS)


def copy_all(warehouse):
    open_copy_source(warehouse).copy("*", warehouse, replace=True)


def rename_all(warehouse):
    for name in warehouse.names():
        if not name.endswith(RENAMED_SUFFIX):
            warehouse.rename(name, name + RENAMED_SUFFIX)


def tag_all(warehouse):
    warehouse.tag("*", {"first": 1, "second": 2}, remove="removed")


def ingest_mazes(warehouse):
    """Ingest many small files in one call. Its subprocesses must exit when their parent is killed."""
    paths = []
    for seed in range(MAZE_COUNT):
        path = warehouse.path.parent / f"maze {seed}.txt"
        path.write_text(perfect_maze(seed=seed))
        paths.append(path)
    outcomes = warehouse.ingest_many(paths, workers=WORKER_COUNT)
    assert [outcome.error for outcome in outcomes] == [None] * MAZE_COUNT


def store_untagged_combination(warehouse):
    warehouse.ingest("vacuum", "x-horizon=2", horizon=2)


def sweep_horizons(warehouse):
    """Sweep as many values as start the subprocesses, and check that every landscape is tagged."""
    horizons = range(1, MAZE_COUNT + 1)
    outcomes = warehouse.sweep("vacuum", {"horizon": horizons}, "x", tags={"study": "kills"}, workers=WORKER_COUNT)
    assert [outcome.error for outcome in outcomes] == [None] * len(horizons)
    expected_tags = {f"x-horizon={horizon}": {"horizon": str(horizon), "study": "kills"} for horizon in horizons}
    assert {name: warehouse[name].snapshot.manifest.tags for name in warehouse.names()} == expected_tags


def export_policies(warehouse):
    warehouse["x"].export(warehouse.path / EXPORT_DIRECTORY_NAME, views="policies")


def store_analysed_ring(warehouse):
    warehouse.ingest(RING_MAP, "x").analyse()


def analyse_with_checkpoints(warehouse):
    """Publish after each result. No superseded file is retained, since those depend on where a kill fell."""
    limits = replace(LIMITS, analysis_checkpoint_seconds=0, retention_seconds=0)
    Warehouse(warehouse.path, limits=limits)["x"].analyse()


def export_graphs(warehouse):
    warehouse["x"].export(warehouse.path / EXPORT_DIRECTORY_NAME, "graphml")


def export_dataset(warehouse):
    warehouse.export("x*", warehouse.path / EXPORT_DIRECTORY_NAME, views="networks")


def store_corridor(warehouse):
    """Store the deterministic optimum, with the time limit that a stochastic search first gives to it."""
    warehouse.optimise(CORRIDOR_MAP, "x", time_limit=DEFAULT_TIME_LIMIT_SECONDS / 2)


def delay_renames(run_command):
    """Return a command that pauses around each rename. Otherwise most kills would miss its one short write."""
    replace_file = os.replace

    def replace_slowly(source, target):
        time.sleep(RENAME_DELAY_SECONDS)
        replace_file(source, target)
        time.sleep(RENAME_DELAY_SECONDS)

    def run_slowly(warehouse):
        with mock.patch("os.replace", replace_slowly):
            run_command(warehouse)

    return run_slowly


SCENARIOS = {
    "ingest": Scenario(lambda warehouse: warehouse.ingest(RING_MAP, "x")),
    "ingest by behaviours": Scenario(lambda warehouse: warehouse.ingest(RING_MAP, "x", route="behaviours")),
    "replace": Scenario(lambda warehouse: warehouse.ingest(RING_MAP, "x", replace=True), prepare_warehouse=store_maze),
    "summit": Scenario(lambda warehouse: warehouse.ingest(RING_MAP, "x", floor=20)),
    "lattice": Scenario(lambda warehouse: warehouse.ingest("gym:CartPole-v1", "x", levels=4)),
    "table": Scenario(lambda warehouse: warehouse.ingest(np.arange(4**6).reshape((4,) * 6) % 7, "x")),
    "analyse": Scenario(lambda warehouse: warehouse["x"].analyse(), prepare_warehouse=store_ring),
    "export": Scenario(export_policies, prepare_warehouse=store_ring, is_repeatable=False),
    "batch": Scenario(ingest_mazes),
    "remove": Scenario(lambda warehouse: warehouse.remove("x"), prepare_warehouse=store_ring, is_repeatable=False),
    "rename": Scenario(rename_all, prepare_warehouse=store_small_landscapes),
    "copy": Scenario(copy_all, prepare_warehouse=store_copy_source),
    "tag": Scenario(tag_all, prepare_warehouse=store_small_landscapes),
    "sweep": Scenario(sweep_horizons, prepare_warehouse=store_untagged_combination),
    "checkpoints": Scenario(analyse_with_checkpoints, prepare_warehouse=store_ring, has_checkpoints=True),
    "optimise": Scenario(store_corridor),
    "stochastic": Scenario(
        lambda warehouse: warehouse.optimise(CORRIDOR_MAP, "x", stochastic=True, starts=3), store_corridor
    ),
    "sample": Scenario(lambda warehouse: warehouse.sample("maze-2", "x", samples=100), store_maze),
    "sampled LON": Scenario(lambda warehouse: warehouse.sample("maze-2", "x", lon_runs=2), store_maze),
    "search": Scenario(lambda warehouse: warehouse["x"].search(runs=2), store_maze),
    "saved view": Scenario(delay_renames(lambda warehouse: warehouse.save_view("best", "FROM optimum")), store_maze),
    "graphml": Scenario(export_graphs, store_analysed_ring, is_repeatable=False),
    "dataset": Scenario(export_dataset, store_small_landscapes, is_repeatable=False),
    "report": Scenario(
        delay_renames(lambda warehouse: warehouse["x"].report(warehouse.path / "x.html")), store_analysed_ring
    ),
    "plot": Scenario(
        delay_renames(lambda warehouse: warehouse["x"].plot("distribution", warehouse.path / "x.png")), store_maze
    ),
}


def read_file_hashes(landscape):
    """Return the hashes of a landscape's files by table, after checking them."""
    snapshot = landscape.snapshot
    assert not snapshot.is_corrupt(*snapshot.manifest.tables)
    return {table: [file.sha256 for file in files] for table, files in snapshot.manifest.tables.items()}


def read_landscape_states(warehouse):
    """Return the state, with checked hashes, of each landscape, by its name before any rename."""
    state = {}
    for name in warehouse.names():
        original_name = name.removesuffix(RENAMED_SUFFIX)
        assert original_name not in state, f"'{original_name}' is stored under two names"
        landscape = warehouse[name]
        manifest = landscape.snapshot.manifest
        state[original_name] = LandscapeState(name, manifest.tags, manifest.details, read_file_hashes(landscape))
    return state


def read_state(warehouse):
    """Return what a reader sees, by landscape and for the output files. Each value must change atomically."""
    names = warehouse.names()
    if names:
        (result,) = warehouse.verify(names[-1])
        assert result.faults == []
    state = read_landscape_states(warehouse)
    for pattern in OUTPUT_PATTERNS:
        paths = [path for path in warehouse.path.glob(pattern) if path.is_file()]
        if paths:
            state[pattern] = {path.relative_to(warehouse.path): path.read_bytes() for path in paths}
    return state


def list_relative_paths(warehouse):
    """Return every path in the warehouse, except the locks."""
    paths = [path for path in warehouse.path.rglob("*") if ".locks" not in path.parts]
    return sorted(path.relative_to(warehouse.path) for path in paths)


def copy_warehouse(warehouse):
    """Copy a warehouse to a new sibling, and open the copy. It has no locks, so its first writer is visible."""
    path = Path(tempfile.mkdtemp(dir=warehouse.path.parent))
    shutil.copytree(warehouse.path, path, ignore=shutil.ignore_patterns(".locks"), dirs_exist_ok=True)
    return Warehouse(path, limits=LIMITS)


def start_in_fork(run_command, warehouse):
    """Start a command in a child process, and return its process id and the read end of its stderr."""
    read_descriptor, write_descriptor = os.pipe()
    child_id = os.fork()
    if child_id == 0:
        try:
            os.dup2(write_descriptor, 2)
            run_command(warehouse)
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    os.close(write_descriptor)
    return child_id, read_descriptor


def read_until_all_exit(descriptor):
    """Return a command's stderr. Its workers inherit that pipe, so it ends only when all of them have exited."""
    chunks = []
    with open(descriptor, "rb", buffering=0) as stream:
        while not chunks or chunks[-1]:
            readable_streams, _, _ = select.select([stream], [], [], EXIT_TIMEOUT_SECONDS)
            assert readable_streams, "the command, or one of its workers, is still running"
            chunks.append(stream.read(1 << 16))
    return b"".join(chunks).decode()


def run_in_fork(run_command, warehouse, kill_after_seconds=None):
    """Run a command in a child process, and optionally kill it. Both times count from its first write."""
    initial_names = set(os.listdir(warehouse.path))
    child_id, stderr_descriptor = start_in_fork(run_command, warehouse)
    while set(os.listdir(warehouse.path)) == initial_names:
        if os.waitid(os.P_PID, child_id, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            break
        time.sleep(POLL_INTERVAL_SECONDS)
    start_time = time.perf_counter()
    if kill_after_seconds is None:
        stderr = read_until_all_exit(stderr_descriptor)
    else:
        time.sleep(kill_after_seconds)
        os.kill(child_id, signal.SIGKILL)
        os.waitid(os.P_PID, child_id, os.WEXITED | os.WNOWAIT)
        landscape_count = len(warehouse.names())
        stderr = read_until_all_exit(stderr_descriptor)
        assert len(warehouse.names()) <= landscape_count + WORKER_COUNT, "an orphaned worker began another job"
    _, wait_status = os.waitpid(child_id, 0)
    exit_code = os.waitstatus_to_exitcode(wait_status)
    assert exit_code in (0, -signal.SIGKILL), stderr
    return ForkResult(time.perf_counter() - start_time, was_killed=exit_code != 0)


def classify_state(state, old_state, new_state):
    """Return "old", "new" or "partial", after checking that each value of ``state`` is either old or new."""
    for key in state | old_state | new_state:
        assert state.get(key) in (old_state.get(key), new_state.get(key)), f"a kill left '{key}' in a third state"
    if state == old_state:
        return "old"
    if state == new_state:
        return "new"
    return "partial"


def classify_checkpoint(state, old_state, new_state):
    """As ``classify_state``, where ``x`` may have all its old tables and some of the new ones."""
    if state in (old_state, new_state):
        return classify_state(state, old_state, new_state)
    hashes_by_table = state["x"].hashes_by_table
    assert hashes_by_table.keys() > old_state["x"].hashes_by_table.keys(), "a kill lost a table"
    for table in hashes_by_table.keys() - GATHERED_TABLES:
        assert hashes_by_table[table] == new_state["x"].hashes_by_table[table], f"a kill left another '{table}'"
    return "partial"


def run_scenario(scenario, kill_count, rng, directory):
    """Kill and rerun a scenario's command ``kill_count`` times, and return how often each state was left."""
    initial_warehouse = Warehouse(directory / "initial", limits=LIMITS)
    initial_warehouse.path.mkdir()
    if scenario.prepare_warehouse:
        scenario.prepare_warehouse(initial_warehouse)
    completed_warehouse = copy_warehouse(initial_warehouse)
    scenario.run_command(completed_warehouse)
    old_state = read_state(initial_warehouse)
    new_state = read_state(completed_warehouse)
    duration_seconds = run_in_fork(scenario.run_command, copy_warehouse(initial_warehouse)).duration_seconds

    count_by_state_name = Counter()
    while count_by_state_name.total() < kill_count:
        warehouse = copy_warehouse(initial_warehouse)
        kill_after_seconds = rng.uniform(0, duration_seconds)
        if not run_in_fork(scenario.run_command, warehouse, kill_after_seconds).was_killed:
            continue
        classify = classify_checkpoint if scenario.has_checkpoints else classify_state
        state_name = classify(read_state(warehouse), old_state, new_state)
        count_by_state_name[state_name] += 1
        try:
            scenario.run_command(warehouse)
        except PolylandError:
            if scenario.is_repeatable or state_name != "new":
                raise
        assert read_state(warehouse) == new_state, "the rerun stored other results"
        assert list_relative_paths(warehouse) == list_relative_paths(completed_warehouse), "the rerun left other files"
    return count_by_state_name


def main():
    """Divide the kills among the scenarios, and print the states that they left."""
    parser = argparse.ArgumentParser(prog="python -m tests.faults")
    parser.add_argument("kill_count", type=int)
    parser.add_argument("seed", type=int, nargs="?", default=0)
    parser.add_argument("--only", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    arguments = parser.parse_args()
    rng = random.Random(arguments.seed)
    for scenario_index, scenario_name in enumerate(arguments.only):
        kill_count = len(range(scenario_index, arguments.kill_count, len(arguments.only)))
        with tempfile.TemporaryDirectory() as directory:
            try:
                count_by_state_name = run_scenario(SCENARIOS[scenario_name], kill_count, rng, Path(directory))
            except AssertionError as error:
                error.add_note(f"Scenario: {scenario_name}")
                raise
        for state_name, count in sorted(count_by_state_name.items()):
            print(f"{scenario_name}: {count} kills left the {state_name} state")


if __name__ == "__main__":
    main()
