"""``Landscape.objective`` counts a user's evaluations, and stores the runs with those of the built-in algorithms."""

import math

import pytest

from polyland import Warehouse
from tests.helpers import fetch_rows, read_view

TABLE = {"policy": ["00", "01", "11"], "fitness": [3, 2, 1]}


@pytest.fixture(scope="module")
def searched_table(tmp_path_factory):
    """Return a minimised table with two runs of the algorithm ``mine``, stored between two built-in searches."""
    landscape = Warehouse(tmp_path_factory.mktemp("objective")).ingest(TABLE, "table", minimise=True)
    landscape.search("random", runs=3)
    objective = landscape.objective("mine", budget=3)
    solving_run = ["00", "10", [1, 1], "01"]
    over_budget_run = ["01", "00", "00", "11"]
    for policies in (solving_run, over_budget_run):
        with objective:
            for policy in policies:
                objective(policy)
    landscape.search("ga", runs=2)
    return landscape


def test_objective_returns_fitness_after_budget_is_exhausted(searched_table):
    objective = searched_table.objective(budget=3)
    assert [objective(policy) for policy in ["01", "00", "00", "11"]] == [2, 3, 3, 1]
    assert objective.evaluations == 3


def test_objective_returns_worst_fitness_for_missing_policy(searched_table):
    assert searched_table.objective()("10") == math.inf


def test_objective_stores_one_row_per_run(searched_table):
    own_runs = [run for run in read_view(searched_table, "search_runs") if run["algorithm"] == "mine"]
    assert own_runs == [
        {"algorithm": "mine", "run": 1, "evaluations": 3, "best_fitness": 1, "solved": True, "best_policy": "11"},
        {"algorithm": "mine", "run": 2, "evaluations": 3, "best_fitness": 2, "solved": False, "best_policy": "01"},
    ]


def test_runtime_figure_lists_own_algorithm_last(searched_table):
    legend = searched_table.plot("runtimes").axes[0].get_legend()
    assert [text.get_text() for text in legend.texts] == ["random", "ga", "mine"]


def test_best_fitness_of_every_run_equals_evaluate(searched_table):
    runs = fetch_rows(searched_table.search_runs.project("best_policy AS policy, best_fitness AS fitness"))
    evaluations = searched_table.evaluate([run["policy"] for run in runs])
    assert len(runs) == 7
    assert fetch_rows(evaluations.project("policy, fitness")) == runs
