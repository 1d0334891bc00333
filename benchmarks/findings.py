"""Recomputes the results that the manual quotes outside its page on performance."""

import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

from benchmarks.measure import create_temporary_directory, print_header, print_row
from polyland import Warehouse, perfect_maze
from polyland.analysis.search.runtimes import ALGORITHMS
from polyland.environments.builtin import PAPER_PROBLEM_NAMES

SEARCH_RUN_COUNT = 1000
MAZE_COUNT = 1000
CHEESE_MAZE = "view: 4\nstart: any\nhorizon: 30\n.....\n.#.#.\n.#G#.\n"
QUOTED_LANDSCAPES = (
    # The name, the page that quotes it, the source, and the keywords of ingest.
    ("cheese", "memory.md", CHEESE_MAZE, {"route": "behaviours"}),
    ("cheese-2", "memory.md", CHEESE_MAZE, {"memory": 2, "floor": -4.55}),
    ("sutton", "summit.md", "sutton", {"floor": -9.35}),
    ("gridworld-4", "method.md", "gridworld-4", {}),
    ("gridworld-full", "method.md", "gridworld-full", {}),
)


def print_expected_evaluations(warehouse):
    """Print the expected evaluations of each search algorithm on each problem of the paper."""
    print_header("drift.md: expected evaluations", *ALGORITHMS)
    for name in PAPER_PROBLEM_NAMES:
        runtimes = warehouse.ingest(name).search(runs=SEARCH_RUN_COUNT)
        print_row(name, *(f"{runtime.expected_evaluations:,.0f}" for runtime in runtimes))


def print_maze_lonn_counts(warehouse):
    """Print the histogram of the number of LONNs over random perfect mazes."""
    maze_count_by_lonn_count = Counter()
    for seed in range(MAZE_COUNT):
        landscape = warehouse.ingest(perfect_maze(seed=seed), f"random-{seed}")
        maze_count_by_lonn_count[landscape.summary().lonns] += 1
    lonn_counts = sorted(maze_count_by_lonn_count)
    print_header("mazes.md: LONNs", *lonn_counts)
    print_row("mazes", *(maze_count_by_lonn_count[lonn_count] for lonn_count in lonn_counts))


def print_quoted_landscapes(warehouse):
    """Print the counts and the LONNs of each of ``QUOTED_LANDSCAPES``."""
    print_header("landscape", "page", "behaviours", "networks", "fitness and size of the LONNs")
    for name, page, source, options in QUOTED_LANDSCAPES:
        landscape = warehouse.ingest(source, name, **options)
        lonns = landscape.networks.filter("is_lonn").project("fitness, size").fetchall()
        lonn_text = "; ".join(f"{fitness:.6g}, {size:.6g}" for fitness, size in lonns)
        print_row(name, page, len(landscape.behaviours), len(landscape.networks), lonn_text)


def run_page_examples(page_name):
    """Run the shell examples and then the Python examples of a page of the manual, in an empty directory."""
    page_text = (Path(__file__).parent.parent / "docs" / page_name).read_text()
    path_variable = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with create_temporary_directory() as directory:
        for language, interpreter in (("sh", "sh"), ("python", sys.executable)):
            script = "".join(re.findall(rf"```{language}\n(.*?)```", page_text, re.DOTALL))
            subprocess.run(
                [interpreter, "-c", script], cwd=directory, env=os.environ | {"PATH": path_variable}, check=True
            )


def print_findings():
    """Print the section ``findings``."""
    with create_temporary_directory() as directory:
        warehouse = Warehouse(directory)
        print_expected_evaluations(warehouse)
        print()
        print_maze_lonn_counts(warehouse)
        print()
        print_quoted_landscapes(warehouse)
    for page_name in ("memory.md", "resolution.md", "memory-and-slip.md"):
        run_page_examples(page_name)
