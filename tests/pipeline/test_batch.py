"""``Warehouse.ingest_many``: the outcomes, and the distribution of small files over subprocesses."""

import warnings
from contextlib import nullcontext
from typing import NamedTuple

import pytest

from polyland import PolylandWarning, SettingError, SourceError, StoreError, Warehouse, perfect_maze
from polyland.cli.error_messages import format_cli_option
from polyland.errors import use_option_formatter
from polyland.limits import Limits
from tests.helpers import fetch_rows, read_view

SMALL_BATCH_LIMITS = Limits(sources_per_process=2)


class BatchRun(NamedTuple):
    warehouse: Warehouse
    outcomes: list
    completion_order: list
    """The file names of the sources, in the order in which their outcomes were reported."""


def write_mazes(directory, count):
    paths = []
    for seed in range(count):
        path = directory / f"{seed}.txt"
        path.write_text(perfect_maze(seed=seed))
        paths.append(path)
    return paths


def run_batch(path, sources, workers):
    warehouse = Warehouse(path, limits=SMALL_BATCH_LIMITS)
    reported_outcomes = []
    outcomes = warehouse.ingest_many(sources, workers=workers, replace=True, on_outcome=reported_outcomes.append)
    return BatchRun(warehouse, outcomes, [outcome.source.name for outcome in reported_outcomes])


@pytest.fixture(scope="module")
def mixed_sources(tmp_path_factory):
    """Return a map too large for a subprocess, an invalid map, five mazes, and a map with the first maze's name."""
    directory = tmp_path_factory.mktemp("sources")
    large_path = directory / "large.txt"
    large_path.write_text("S....\n.....\n....o")
    invalid_path = directory / "invalid.txt"
    invalid_path.write_text("S?G")
    duplicate_path = tmp_path_factory.mktemp("duplicate") / "0.txt"
    duplicate_path.write_text("S.o")
    return [large_path, invalid_path, *write_mazes(directory, 5), duplicate_path]


@pytest.fixture(scope="module")
def parallel_run(mixed_sources, tmp_path_factory):
    return run_batch(tmp_path_factory.mktemp("parallel"), mixed_sources, workers=2)


@pytest.fixture(scope="module")
def serial_run(mixed_sources, tmp_path_factory):
    return run_batch(tmp_path_factory.mktemp("serial"), mixed_sources, workers=1)


def test_ingest_many_returns_outcomes_in_source_order(parallel_run, mixed_sources):
    assert [outcome.source for outcome in parallel_run.outcomes] == mixed_sources
    assert [outcome.name for outcome in parallel_run.outcomes] == ["large", None, "0", "1", "2", "3", "4", None]


def test_ingest_many_returns_error_of_invalid_source(parallel_run):
    assert isinstance(parallel_run.outcomes[1].error, SourceError)


def test_ingest_many_does_not_replace_earlier_source_of_same_name(parallel_run):
    error = parallel_run.outcomes[-1].error
    assert isinstance(error, StoreError)
    assert "0.txt has the same name" in str(error)
    assert "name=" in str(error)


def test_ingest_many_leaves_large_invalid_and_duplicate_sources_to_parent(parallel_run):
    # The subprocesses finish before the parent ingests its first source.
    assert sorted(parallel_run.completion_order[:4]) == ["1.txt", "2.txt", "3.txt", "4.txt"]
    assert parallel_run.completion_order[4:] == ["large.txt", "invalid.txt", "0.txt", "0.txt"]


def test_ingest_many_with_one_worker_starts_no_subprocess(serial_run, mixed_sources):
    assert serial_run.completion_order == [path.name for path in mixed_sources]


def test_subprocesses_give_same_outcomes_as_one_process(parallel_run, serial_run):
    # Exceptions compare by identity, so the outcomes are compared as text.
    assert repr(parallel_run.outcomes) == repr(serial_run.outcomes)


def test_subprocesses_store_same_landscapes_as_one_process(parallel_run, serial_run):
    assert fetch_rows(parallel_run.warehouse.overview()) == fetch_rows(serial_run.warehouse.overview())
    for name in ("large", "0", "1", "2", "3", "4"):
        assert read_view(parallel_run.warehouse[name], "networks") == read_view(serial_run.warehouse[name], "networks")


@pytest.mark.parametrize(
    ("option_style", "expected_advice"),
    [(nullcontext, "replace=True"), (lambda: use_option_formatter(format_cli_option), "--replace")],
    ids=["python", "cli"],
)
def test_subprocess_warning_names_option_in_style_of_caller(tmp_path, option_style, expected_advice):
    warehouse = Warehouse(tmp_path / "warehouse", limits=Limits(sources_per_process=1))
    paths = write_mazes(tmp_path, 2)
    warehouse.ingest(paths[1])
    with warnings.catch_warnings(record=True, action="always") as recorded_warnings, option_style():
        warehouse.ingest_many(paths, floor=-1000, workers=2)
    (warning,) = recorded_warnings
    assert warning.category is PolylandWarning
    assert f"Give {expected_advice} to keep" in str(warning.message)


def test_ingest_many_checks_direction_of_table_against_earlier_sources(tmp_path, paper):
    table_path = tmp_path / "query.csv"
    paper["vacuum"].policies.project("policy, fitness").write_csv(str(table_path))
    warehouse = Warehouse(tmp_path / "warehouse", limits=SMALL_BATCH_LIMITS)
    outcomes = warehouse.ingest_many(["vacuum", table_path, *write_mazes(tmp_path, 3)], workers=2)
    assert "lower is better" in str(outcomes[1].error)
    assert warehouse.names() == ["0", "1", "2", "vacuum"]


@pytest.mark.parametrize(("keyword", "value"), [("part_size", 0), ("horizn", 3), ("on_outcome", 3), ("sources", None)])
def test_ingest_many_rejects_invalid_argument_before_storing(warehouse, keyword, value):
    arguments = {"sources": ["vacuum", "maze-1"], keyword: value}
    with pytest.raises(SettingError, match=keyword):
        warehouse.ingest_many(**arguments)
    assert warehouse.names() == []


def test_ingest_many_accepts_single_string(warehouse):
    assert [outcome.name for outcome in warehouse.ingest_many("vacuum")] == ["vacuum"]
