"""Reads views as rows by column name, and compares a stored landscape with its reference in ``tests.reference``."""

import re
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest

from polyland import Environment, Warehouse
from polyland.environments.transitions import Transitions
from polyland.execution.resources import Resources
from polyland.limits import Limits
from polyland.store.database import SharedConnection

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"


def fetch_rows(relation):
    """Return the rows of a DuckDB relation as dicts by column name."""
    columns = relation.columns
    return [dict(zip(columns, row, strict=True)) for row in relation.fetchall()]


def fetch_column(relation, expression):
    """Return the values of one column or SQL expression."""
    return [value for (value,) in relation.project(expression).fetchall()]


def fetch_value(relation):
    """Return the only value of a relation of one row and one column."""
    ((value,),) = relation.fetchall()
    return value


def read_view(landscape, view_name, columns="* EXCLUDE (landscape)", order="ALL"):
    """Return a view's rows as dicts, sorted by ``order`` or, if that is None, as stored."""
    relation = landscape.get_view(view_name).project(columns)
    return fetch_rows(relation if order is None else relation.order(order))


def read_metrics(landscape):
    """Return the value of each metric by name."""
    return {row["metric"]: row["value"] for row in read_view(landscape, "metrics")}


def approx_rows(expected_rows, tolerance=1e-9):
    """Return rows that equal those whose floats are within the relative ``tolerance``. With 0, only equal ones."""
    if not tolerance:
        return expected_rows

    def approximate_value(value):
        return pytest.approx(value, rel=tolerance, abs=tolerance * 1e-3) if isinstance(value, float) else value

    rows = []
    for row in expected_rows:
        rows.append({column: approximate_value(value) for column, value in row.items()})
    return rows


def assert_matches_reference(landscape, reference, tolerance=0):
    """Compare the networks, the distribution and any records with those of a ``ReferenceLandscape``."""
    assert read_view(landscape, "networks") == approx_rows(reference.list_networks(), tolerance)
    assert read_view(landscape, "distribution", order=None) == approx_rows(reference.list_distribution(), tolerance)
    if not landscape.snapshot.manifest.has_records:
        return
    records = read_view(landscape, "policies")
    expected_fitness = [float(fitness) for fitness in reference.fitness]
    assert [record["policy"] for record in records] == reference.policies
    assert [record["completed"] for record in records] == reference.completed
    assert [record["fitness"] for record in records] == pytest.approx(
        expected_fitness, rel=tolerance, abs=tolerance * 1e-3
    )
    assert [member["network"] for member in read_view(landscape, "members")] == reference.network_by_row


@cache
def get_example_connection(workers):
    """Return the ``SharedConnection`` of all temporary warehouses with ``workers`` threads."""
    return SharedConnection(Path(tempfile.gettempdir()), Resources(workers=workers))


@contextmanager
def open_temporary_warehouse(workers=None, **limits):
    """Yield a new warehouse, for one example of a property test. The keywords are fields of ``Limits``.

    Its relations use a connection that outlives it, since opening one takes as long as a small ingest.
    """
    with tempfile.TemporaryDirectory() as directory:
        warehouse = Warehouse(Path(directory) / "warehouse", workers=workers, limits=Limits(**limits))
        warehouse._shared_connection = get_example_connection(workers)
        yield warehouse


def create_environment(model, **settings):
    """Return the ``Environment`` of a reference ``Model``."""
    rows = []
    for state, outcomes_by_action in enumerate(model.outcomes):
        for action, outcomes in enumerate(outcomes_by_action):
            choice = state * len(model.actions) + action
            for probability, next_state, reward, is_terminal in outcomes:
                rows.append((choice, next_state, float(probability), float(reward), is_terminal))
    return Environment(
        transitions=Transitions.from_rows(rows),
        observation=model.observations,
        start=[float(probability) for probability in model.start_probabilities],
        final_reward=[float(reward) for reward in model.final_rewards],
        actions=model.actions,
        horizon=model.horizon,
        discount=float(model.discount),
        **settings,
    )


def create_open_grid(side):
    """Return a square map with no walls, with the start and the fruit in opposite corners."""
    first_row = "S" + "." * (side - 1)
    middle_rows = ["." * side] * (side - 2)
    last_row = "." * (side - 1) + "o"
    return "\n".join(["horizon: 100", first_row, *middle_rows, last_row])


def read_directory_contents(directory):
    """Return the bytes of every file below ``directory`` by path, except lock files."""
    paths = [path for path in Path(directory).rglob("*") if path.is_file()]
    return {path: path.read_bytes() for path in paths if path.suffix != ".lock"}


def get_message_lines(stderr):
    """Return the lines of ``stderr``, without the progress lines that a slow machine adds."""
    return [line for line in stderr.splitlines() if not re.fullmatch(r"(?!Error)[A-Z].*: .*(\d s|left)", line)]
