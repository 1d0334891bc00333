"""What an ingest and a sample with no options choose, by predicted work."""

import math
from dataclasses import replace

import pytest

from polyland import LimitError, PolylandWarning, Warehouse
from polyland.execution.pool import open_thread_pool
from polyland.execution.resources import Resources
from polyland.limits import Limits
from polyland.options import ProblemOptions
from polyland.readers.loader import load_source
from polyland.routes.behaviours.affordability import build_tree_if_small
from polyland.routes.behaviours.tree import BehaviourTree
from tests.helpers import approx_rows, create_open_grid, read_directory_contents, read_view

GRID = create_open_grid(4)
"""Its optimum takes 6 steps, by any of 20 paths. It has 4^16 policies."""
NO_LEVEL_FITS = Limits(automatic_ingest_work=1000, default_sample_work=0)
"""Fewer than 20 behaviours fit, at 100 units or more each."""


def get_coverage(landscape):
    return landscape.snapshot.manifest.coverage.kind


@pytest.fixture
def estimated(tmp_path):
    """Return a warehouse in which the ingest of the grid, as ``grid``, has fallen back to estimates."""
    warehouse = Warehouse(tmp_path / "warehouse", limits=NO_LEVEL_FITS)
    with pytest.warns(PolylandWarning, match="best policy and estimates are stored"):
        warehouse.ingest(GRID, "grid")
    return warehouse


def test_ingest_stores_the_summit_if_the_complete_landscape_is_too_much_work(tmp_path):
    warehouse = Warehouse(tmp_path, limits=Limits(automatic_ingest_work=10_000))
    with pytest.warns(PolylandWarning, match="This is the summit"):
        landscape = warehouse.ingest(GRID, "grid")
    assert len(landscape.behaviours.filter("fitness = 6")) == math.comb(6, 3)


def test_ingest_stores_the_optimum_and_estimates_if_no_level_fits(estimated, cli):
    summary = estimated["grid"].summary()
    assert (summary.coverage.kind, summary.best, summary.is_proven) == ("estimated", 6, True)
    assert sum(row["share"] for row in read_view(estimated["grid"], "estimates")) == pytest.approx(1)
    assert "An explicit --floor gives the summit a larger budget" in cli("show", "grid").out


def test_rerun_after_a_fallback_computes_and_writes_nothing(estimated, monkeypatch):
    contents = read_directory_contents(estimated.path)
    monkeypatch.setattr("polyland.pipeline.fallback.ingest_source", None)
    monkeypatch.setattr("polyland.pipeline.fallback.sample_source", None)
    estimated.ingest(GRID, "grid")
    assert read_directory_contents(estimated.path) == contents


@pytest.mark.parametrize("table", ["environment", "estimates"])
def test_rerun_after_a_fallback_repairs_a_corrupt_file(estimated, table):
    (path,) = estimated.path.glob(f"grid/data-*/{table}-*")
    path.write_bytes(b"corrupt")
    assert not estimated.verify()[0].ok
    estimated.ingest(GRID, "grid")
    assert estimated.verify()[0].ok


@pytest.mark.parametrize(
    ("options", "expected_coverage"),
    [({"floor": 6}, "summit"), ({"route": "behaviours"}, "complete"), ({"max_behaviours": 10**6}, "complete")],
)
def test_explicit_option_goes_deeper_than_the_fallback(estimated, options, expected_coverage):
    assert get_coverage(estimated.ingest(GRID, "grid", **options)) == expected_coverage
    assert get_coverage(estimated.ingest(GRID, "grid")) == expected_coverage


def test_larger_limits_retry_the_ingest(estimated):
    assert get_coverage(Warehouse(estimated.path).ingest(GRID, "grid")) == "complete"


def test_max_behaviours_still_refuses(tmp_path):
    warehouse = Warehouse(tmp_path, limits=NO_LEVEL_FITS)
    with pytest.raises(LimitError, match="more than 5 behaviours"):
        warehouse.ingest(GRID, "grid", max_behaviours=5)
    assert warehouse.names() == []


def test_fallback_keeps_a_stored_sample(tmp_path):
    warehouse = Warehouse(tmp_path, limits=NO_LEVEL_FITS)
    expected_rows = read_view(warehouse.sample(GRID, "grid", samples=300, seed=4), "estimates")
    with pytest.warns(PolylandWarning, match="too many behaviours"):
        assert read_view(warehouse.ingest(GRID, "grid"), "estimates") == expected_rows


def test_corrupt_complete_landscape_is_recomputed_whatever_the_work(tmp_path):
    Warehouse(tmp_path).ingest(GRID, "grid")
    (path,) = tmp_path.glob("grid/data-*/networks-*")
    path.write_bytes(b"corrupt")
    warehouse = Warehouse(tmp_path, limits=NO_LEVEL_FITS)
    assert get_coverage(warehouse.ingest(GRID, "grid")) == "complete"
    assert warehouse.verify()[0].ok


def test_records_are_stored_by_default_if_shared_evaluations_fit(tmp_path):
    # 4,096 policies of tens of units each exceed the work, but they are only 16 behaviours.
    warehouse = Warehouse(tmp_path, limits=Limits(automatic_ingest_work=10_000))
    assert len(warehouse.ingest("gridworld-1").policies) == 4096


def test_records_are_omitted_if_only_the_behaviours_fit(tmp_path):
    # A corridor of 10 cells has 4^10 policies in 16 blocks. The behaviours that never leave the start, in the last
    # entry, are evaluated in every block.
    corridor = "horizon: 15\no........S\n"
    warehouse = Warehouse(tmp_path, limits=Limits(automatic_ingest_work=10_000))
    landscape = warehouse.ingest(corridor, "corridor")
    assert get_coverage(landscape) == "complete"
    assert not landscape.snapshot.manifest.has_records
    assert len(warehouse.ingest(corridor, "corridor", records=True).policies) == 4**10


def test_default_sample_size_falls_with_the_horizon(tmp_path):
    # A policy of the slippery lake has 38 transitions, which are read at each step. A sample takes 3 evaluations.
    limits = replace(NO_LEVEL_FITS, default_sample_work=3 * 38 * 500 * 400)
    sample_counts = []
    for horizon in (500, 1000):
        landscape = Warehouse(tmp_path, limits=limits).sample("gym:FrozenLake-v1", str(horizon), horizon=horizon)
        sample_counts.append(landscape.snapshot.manifest.details["sample"]["samples"])
    assert sample_counts == pytest.approx([400, 200], rel=0.1)


def test_tree_that_is_far_too_large_is_not_counted(monkeypatch):
    # From the one start of the slippery 8x8 lake, most policies reach dozens of entries.
    lake = load_source("gym:FrozenLake8x8-v1", ProblemOptions()).problem
    monkeypatch.setattr(BehaviourTree, "from_environment", None)
    with open_thread_pool(Resources()) as pool:
        assert build_tree_if_small(lake, 10**6, pool) is None


def test_sample_that_orders_returns_by_floats_has_the_same_estimates(tmp_path):
    options = {"samples": 500, "discount": 0.9, "horizon": math.inf}
    exact = Warehouse(tmp_path).sample("gym:FrozenLake-v1", "exact", **options)
    warehouse = Warehouse(tmp_path, limits=Limits(max_sampled_return_work=0))
    by_floats = warehouse.sample("gym:FrozenLake-v1", "floats", **options)
    expected_rows = read_view(exact, "estimates", order=None)
    assert expected_rows[0]["outcome"] == "optimal"
    assert read_view(by_floats, "estimates", order=None) == approx_rows(expected_rows)
