"""``search`` on landscapes that are evaluated outside a table or a tabular model."""

import pytest

from polyland import NK, SettingError, StoreError
from tests.helpers import read_view

SPACE = {"alphabet": "01", "length": 12}


def count_ones(policies):
    return policies.sum(axis=1)


def test_search_gives_same_runs_for_nk_its_function_and_its_table(warehouse):
    problem = NK(n=12, k=3, q=4, seed=1)

    def evaluate(policies):
        return problem.evaluate_batch(policies).fitness

    table = warehouse.ingest(evaluate, "table", **SPACE)
    kernel = warehouse.sample(problem, "kernel", samples=10)
    function = warehouse.sample(evaluate, "function", samples=10, **SPACE)
    for landscape in (table, kernel, function):
        landscape.search(runs=60, budget=300, target=table.summary().best)
    expected_runs = read_view(table, "search_runs")
    assert {run["solved"] for run in expected_runs} == {False, True}
    assert read_view(kernel, "search_runs") == expected_runs
    assert read_view(function, "search_runs") == expected_runs


def test_search_of_stored_function_needs_same_source(warehouse):
    warehouse.sample(count_ones, "ones", samples=10, **SPACE)
    landscape = warehouse["ones"]
    with pytest.raises(StoreError, match="Give it again as source="):
        landscape.search(target=12)
    with pytest.raises(StoreError, match="holds another problem"):
        landscape.search(target=12, source=lambda policies: -count_ones(policies), **SPACE)
    with pytest.raises(SettingError, match="need source="):
        landscape.search(target=12, **SPACE)
    (runtime,) = landscape.search("hill-climb", runs=5, target=12, source=count_ones, **SPACE)
    assert runtime.successes == 5


def test_search_of_continuous_weights_stores_weights(warehouse):
    landscape = warehouse.sample(lambda weights: -(weights**2).sum(axis=1), "bowl", length=2, samples=10)
    landscape.search("netcrawler", runs=1, target=0)
    assert read_view(landscape, "search_runs", "best_policy, solved") == [{"best_policy": "0.0,0.0", "solved": True}]
