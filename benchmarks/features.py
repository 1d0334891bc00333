"""Times each kind of problem through the commands and Python, on a small input and on ten times the usual size.

python -m benchmarks.features [NAME...]
"""

import sys
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from benchmarks import inputs
from benchmarks.measure import create_temporary_directory, print_header, print_row, run_command, time_call
from benchmarks.timings import TIGER_PATH
from polyland import Warehouse

TABLE_SEED = 7
QUERY = "SELECT level, count(*), sum(share), min(representative) FROM networks WHERE is_lonn GROUP BY ALL"
COMMAND_NAMES = ("ingest", "sql", "explain", "evaluate", "compare", "analyse", "report")
MAX_EVALUATED_POLICIES = 100_000
MAX_EVALUATED_LETTERS = 10**7


class Case(NamedTuple):
    """One kind of problem, at two sizes."""

    name: str
    size_format: str
    sizes: tuple
    prepare_source: Callable
    """Takes a path that it may write and a size. Returns the source and the keywords of ``ingest``."""


def prepare_slippery_map(path, cell_count):
    """Write a stochastic map of 6 or 11 cells."""
    lower_rows = {6: "##.o", 11: "..#.\n...o"}[cell_count]
    path.write_text(f"slip: 0.2\nhorizon: 30\nS...\n{lower_rows}")
    return path, {}


def prepare_summit(path, floor):
    """Write an open 8x8 grid, of which only the summit is stored."""
    path.write_text(inputs.format_open_grid(8))
    return path, {"floor": floor}


def prepare_pomdp(path, memory_state_count):
    """Return the tiger problem with a finite memory."""
    return TIGER_PATH, {"memory": memory_state_count, "horizon": 10}


def prepare_corridor(path, cell_count):
    """Write a corridor."""
    path.write_text(inputs.format_corridor(cell_count))
    return path, {}


def prepare_lattice(path, resolution):
    """Return a lattice of CartPole's weights."""
    return "gym:CartPole-v1", {"levels": resolution}


def prepare_sequences(path, row_count):
    """Write a table of long sequences."""
    inputs.write_mutant_library(path, row_count, seed=TABLE_SEED)
    return path, {}


def prepare_mutant_labels(path, row_count):
    """Write a table of mutant labels."""
    inputs.write_mutant_labels(path, row_count, seed=TABLE_SEED)
    return path, {}


def prepare_assay(path, row_count):
    """Write a table of factors with replicates."""
    inputs.write_assay(path, row_count, seed=TABLE_SEED)
    options = {
        "replicates": "mean",
        "policy_column": ["metal", "ligand", "base", "dose", "hours"],
        "ordered": ["dose", "hours"],
    }
    return path, options


CASES = (
    Case("slippery map", "{} cells", (6, 11), prepare_slippery_map),
    Case("summit of an open 8x8 grid", "floor {}", (14, 18), prepare_summit),
    Case("POMDP with memory", "{} states", (2, 3), prepare_pomdp),
    Case("corridor", "{:,} cells", (100, 30_000), prepare_corridor),
    Case("lattice", "{} levels", (5, 41), prepare_lattice),
    Case("sequences", "{:,} rows", (1000, 500_000), prepare_sequences),
    Case("mutant labels", "{:,} rows", (1000, 500_000), prepare_mutant_labels),
    Case("factors with replicates", "{:,} rows", (1000, 2_000_000), prepare_assay),
)


def format_flags(options):
    """Convert keywords of ``ingest`` to command-line arguments. A list repeats its flag."""
    arguments = []
    for keyword, value in options.items():
        flag = "--" + keyword.replace("_", "-")
        items = value if isinstance(value, list) else [value]
        for item in items:
            arguments += [flag, item]
    return arguments


def sample_policies(space):
    """Return uniformly random policies as digits."""
    policy_count = min(MAX_EVALUATED_POLICIES, MAX_EVALUATED_LETTERS // space.length)
    is_uniform = len(set(space.radices)) == 1
    bounds = space.radices[0] if is_uniform else np.array(space.radices)
    return np.random.default_rng(0).integers(bounds, size=(policy_count, space.length), dtype=np.uint8)


def time_step(directory, arguments, python_call):
    """Time a Python call and the equivalent command, each on its own warehouse, and return the table's cell."""
    python_seconds, _ = time_call(lambda: python_call(Warehouse(directory / "python")))
    command_seconds = run_command(directory / "command", *arguments).seconds
    return f"{command_seconds:.1f} / {python_seconds:.2f}"


def time_case(case, size):
    """Return one cell for each of ``COMMAND_NAMES``."""
    with create_temporary_directory() as directory:
        source, options = case.prepare_source(directory / "input.txt", size)
        ingest_arguments = ["ingest", source, "--name", "x", *format_flags(options)]
        cells = [time_step(directory, ingest_arguments, lambda warehouse: warehouse.ingest(source, "x", **options))]

        landscape = Warehouse(directory / "python")["x"]
        ((worst_policy,),) = landscape.networks.order("network DESC").project("representative").limit(1).fetchall()
        policies = sample_policies(landscape.problem.space)
        policies_path = directory / "policies.npy"
        np.save(policies_path, policies)
        steps = [
            (["sql", QUERY], lambda warehouse: warehouse.sql(QUERY).fetchall()),
            (["explain", "x", worst_policy], lambda warehouse: warehouse["x"].explain(worst_policy)),
            (
                ["evaluate", "x", policies_path, "--format", "csv", "--reading", "indices"],
                lambda warehouse: warehouse["x"].evaluate(policies, reading="indices").fetchnumpy(),
            ),
            (["compare", "x", "x", "--format", "csv"], lambda warehouse: warehouse.compare("x", "x").fetchnumpy()),
            (["analyse", "x"], lambda warehouse: warehouse["x"].analyse()),
            (
                ["report", "x", "-o", directory / "command.html"],
                lambda warehouse: warehouse.report("x", directory / "python.html"),
            ),
        ]
        for arguments, python_call in steps:
            cells.append(time_step(directory, arguments, python_call))
        return cells


def time_features(*name_prefixes):
    """Print the section ``features``, or only the cases whose names start with one of ``name_prefixes``."""
    warnings.simplefilter("ignore")
    print_header("seconds: command / Python", *(f"`{name}`" for name in COMMAND_NAMES))
    for case in CASES:
        if name_prefixes and not case.name.startswith(name_prefixes):
            continue
        time_case(case, case.sizes[0])  # This run only compiles the kernels.
        for size in case.sizes:
            print_row(f"{case.name}, {case.size_format.format(size)}", *time_case(case, size))


if __name__ == "__main__":
    time_features(*sys.argv[1:])
