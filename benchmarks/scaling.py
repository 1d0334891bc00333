"""Times every command and its Python equivalent, on a small table, a large one, and one nine times as large."""

from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.measure import create_temporary_directory, print_header, print_row, run_command, time_call
from polyland import Warehouse

POLICY_LENGTHS = (6, 11, 13)
RADIX = 3
PRESENT_FRACTION = 0.95
LANDSCAPE_NAME = "t"
QUERY = "SELECT network, avg(fitness) FROM policies JOIN members USING (landscape, policy_index) GROUP BY ALL LIMIT 5"


def write_table(path, length):
    """Write a shuffled CSV file, and return its first policy.

    The fitness is additive with noise, and is rounded, so that the landscape has both local optima and plateaus.
    """
    rng = np.random.default_rng(length)
    digits = np.indices((RADIX,) * length, np.uint8).reshape(length, -1).T
    is_present = rng.random(len(digits)) < PRESENT_FRACTION
    digits = rng.permutation(digits[is_present])
    effects = rng.normal(size=(length, RADIX))
    additive_fitness = effects[np.arange(length), digits].sum(axis=1)
    fitness = additive_fitness + rng.normal(0, 0.3, len(digits))
    letters = np.ascontiguousarray(digits + ord("a"))
    policies = letters.view(f"S{length}").ravel().astype(str)
    pyarrow.csv.write_csv(pa.table({"policy": policies, "fitness": fitness.round(2)}), path)
    return policies[0]


def list_steps(source, policy, output_directory):
    """Return each command's name, its arguments, and its equivalent as a function of a warehouse, in running order."""
    name = LANDSCAPE_NAME
    return [
        ("ingest", [source], lambda warehouse: warehouse.ingest(source)),
        ("list", [], lambda warehouse: warehouse.overview().fetchall()),
        ("show", [name], lambda warehouse: warehouse[name].summary()),
        ("explain", [name, policy], lambda warehouse: warehouse[name].explain(policy)),
        ("sql", [QUERY], lambda warehouse: warehouse.sql(QUERY).fetchall()),
        (
            "export",
            [name, output_directory / "command"],
            lambda warehouse: warehouse[name].export(output_directory / "python"),
        ),
        ("verify", [], lambda warehouse: warehouse.verify()),
        ("analyse", [name], lambda warehouse: warehouse[name].analyse()),
        (
            "plot",
            [name, "lon", "-o", output_directory / "command.png"],
            lambda warehouse: warehouse[name].plot("lon", output_directory / "python.png"),
        ),
        (
            "report",
            [name, "-o", output_directory / "command.html"],
            lambda warehouse: warehouse.report(name, output_directory / "python.html"),
        ),
        ("search", [name, "--runs", 20], lambda warehouse: warehouse[name].search(runs=20)),
        ("remove", [name], lambda warehouse: warehouse.remove(name)),
    ]


def call_on_warehouse(python_call, warehouse_directory):
    """Open a warehouse, as a command does, and pass it to ``python_call``."""
    python_call(Warehouse(warehouse_directory))


def time_steps(length):
    """Return the table's cell for each command, on a table of policies of ``length`` letters."""
    cell_by_command = {}
    with create_temporary_directory() as directory:
        source = directory / f"{LANDSCAPE_NAME}.csv"
        policy = write_table(source, length)
        for command_name, arguments, python_call in list_steps(source, policy, directory):
            command_seconds = run_command(directory / "command-warehouse", command_name, *arguments).seconds
            python_seconds, _ = time_call(call_on_warehouse, python_call, directory / "python-warehouse")
            cell_by_command[command_name] = f"{command_seconds:.2f} / {python_seconds:.2f}"
    return cell_by_command


def measure_scaling():
    """Print the section ``scaling``."""
    time_steps(POLICY_LENGTHS[0])  # This run only loads the libraries.
    cells_by_command = defaultdict(list)
    for length in POLICY_LENGTHS:
        for command_name, cell in time_steps(length).items():
            cells_by_command[command_name].append(cell)
    column_names = [f"{PRESENT_FRACTION * RADIX**length:,.0f} rows" for length in POLICY_LENGTHS]
    print_header("seconds: command / Python", *column_names)
    for command_name, cells in cells_by_command.items():
        print_row(f"`{command_name}`", *cells)
