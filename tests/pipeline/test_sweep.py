"""``Warehouse.sweep``: names, tags, values, failures, warnings and subprocesses."""

import itertools
import warnings

import numpy as np
import pytest

from polyland import Environment, LimitError, PolylandWarning, SettingError, Warehouse
from polyland.limits import Limits
from polyland.pipeline import jobs
from polyland.pipeline.sweep_grid import expand_grid
from polyland.pipeline.sweep_values import format_landscape_name
from tests.helpers import read_directory_contents, read_view

CORRIDOR = "view: 4\nhorizon: 6\nS.G\n"


def list_value_texts(values):
    return [combination.text_by_key["x"] for combination in expand_grid({"x": values}, {}, (), 1)]


def test_sweep_stores_each_combination_in_order(warehouse):
    outcomes = warehouse.sweep(CORRIDOR, {"slip": [0, 0.1], "horizon": [3, 4]}, "c")
    expected_names = ["c-slip=0-horizon=3", "c-slip=0-horizon=4", "c-slip=0.1-horizon=3", "c-slip=0.1-horizon=4"]
    assert [outcome.name for outcome in outcomes] == expected_names


def test_sweep_stores_same_landscape_as_ingest(warehouse):
    (outcome,) = warehouse.sweep(CORRIDOR, {"slip": [0.25], "horizon": [3]}, "c", set={"start": "any"})
    expected = warehouse.ingest(CORRIDOR, "plain", horizon=3, set={"slip": 0.25, "start": "any"})
    assert warehouse[outcome.name].problem.digest == expected.problem.digest
    assert read_view(warehouse[outcome.name], "networks") == read_view(expected, "networks")


def test_sweep_tags_landscape_with_keyword_spelling_and_fixed_tags(warehouse):
    (outcome,) = warehouse.sweep("vacuum", {"part-size": [8], "from": ["records"]}, tags={"study": 1})
    assert warehouse[outcome.name].tags == {"part_size": "8", "route": "records", "study": "1"}


def test_repeated_sweep_writes_nothing(warehouse):
    warehouse.sweep("vacuum", {"horizon": [3, 4]})
    expected_contents = read_directory_contents(warehouse.path)
    warehouse.sweep("vacuum", {"horizon": np.array([3.0, 4.0])})
    assert read_directory_contents(warehouse.path) == expected_contents


@pytest.mark.parametrize(
    ("values", "expected_texts"),
    [
        (np.arange(4) * 0.1, ["0", "0.1", "0.2", "0.3"]),
        (np.arange(-0.3, 0.15, 0.1), ["-0.3", "-0.2", "-0.1", "0", "0.1"]),
        (np.array([0.1, 2], np.float32), ["0.1", "2"]),
        ([1 / 3, 1e-20, 0.999999999999], ["0.3333333333333333", "1e-20", "0.999999999999"]),
        ([np.True_, None, np.int8(3), "1.10", "a\nb"], ["true", "none", "3", "1.10", "'a\\nb'"]),
    ],
)
def test_values_get_canonical_text(values, expected_texts):
    assert list_value_texts(values) == expected_texts


def test_rounded_value_is_the_one_that_is_ingested():
    (combination,) = expand_grid({"slip": [0.1 + 0.2]}, {}, (), 1)
    assert combination.problem_options.set == {"slip": 0.3}


def test_set_prefix_selects_setting_with_name_of_option():
    (combination,) = expand_grid({"set.length": [5]}, {}, (), 1)
    assert combination.problem_options.set == {"length": 5}
    assert combination.problem_options.length is None


def test_unsafe_and_long_values_get_distinct_valid_names(warehouse):
    texts = ["a/b", "a_b", "a*b", "a b", "../x", "é" * 300, "é" * 301]
    names = [format_landscape_name("p", dict.fromkeys("vwxyz", text)) for text in texts]
    assert len(set(names)) == len(texts)
    assert [name for name in names if name in warehouse or "*" in name] == []


@pytest.mark.parametrize(
    ("grid", "keywords", "expected_message"),
    [
        ({"slpi": [0, 0.1]}, {}, "Did you mean 'slip'"),
        ({"memroy": [1, 2]}, {}, "Did you mean 'memory'"),
        ({"levels": [2, 3]}, {}, "No combination can be loaded.*does not apply"),
        ({"slip": [0.3, 0.1 + 0.2]}, {}, "repeats the value 0.3"),
        ({"slip": [0]}, {"set": {"slip": 0.1}}, "both swept and fixed by set="),
        ({"horizon": [3]}, {"horizon": 4}, "both swept and fixed by horizon="),
        ({"horizon": [3]}, {"set": {"Horizon": 4}}, "both swept and fixed by set="),
        ({"slip": [0]}, {"tags": {"slip": 1}}, "both swept and fixed by tags="),
        ({"part-size": [1], "part_size": [2]}, {}, "swept twice"),
        ({"part_size": [1, 0]}, {}, "at least 1"),
        ({"replace": [True]}, {}, "cannot be swept"),
        ({"slip": "0,0.1"}, {}, "must be a list"),
        ({"slip": []}, {}, "no values"),
        ({"slip": [object()]}, {}, "must be text"),
        ({}, {}, "is a dict"),
        ({"slip": [0]}, {"name": None}, "no default name"),
        ({"slip": [0]}, {"name": "a/b"}, "cannot name a landscape"),
    ],
)
def test_invalid_sweep_is_rejected_before_storing(warehouse, grid, keywords, expected_message):
    with pytest.raises(SettingError, match=expected_message):
        warehouse.sweep(CORRIDOR, grid, **{"name": "c"} | keywords)
    assert not warehouse.path.exists()


@pytest.mark.parametrize("grid", [{"horizon": itertools.count(1)}, {"horizon": range(400), "seed": range(400)}])
def test_sweep_rejects_too_many_combinations(warehouse, grid):
    with pytest.raises(LimitError, match="at most 100,000"):
        warehouse.sweep("vacuum", grid)


def test_sweep_rejects_sources_with_one_name(warehouse, write):
    with pytest.raises(SettingError, match="would be named 'a-slip=0'"):
        warehouse.ingest_many([write(CORRIDOR, "a.txt"), write(CORRIDOR, "a.map")], sweep={"slip": [0]})


def test_failed_combinations_do_not_stop_the_others(warehouse):
    outcomes = warehouse.sweep(CORRIDOR, {"slip": [2, 0, 3, 0.5]}, "c")
    assert [outcome.name for outcome in outcomes] == [None, "c-slip=0", None, "c-slip=0.5"]
    assert [outcome.combination for outcome in outcomes if outcome.error] == [{"slip": "2"}, {"slip": "3"}]


def test_sweep_issues_shared_warning_once(warehouse):
    warehouse.sweep("vacuum", {"horizon": [5, 6, 7]})
    with warnings.catch_warnings(record=True, action="always") as recorded_warnings:
        warehouse.sweep("vacuum", {"horizon": [5, 6, 7]}, floor=4)
    (warning,) = recorded_warnings
    assert warning.category is PolylandWarning
    assert str(warning.message).endswith("Likewise for vacuum-horizon=6, vacuum-horizon=7.")


def test_exception_of_swept_function_fails_only_its_combination(warehouse):
    def count_ones(policies):
        return policies.sum(axis=1) + policies[:, 1]

    first, failed, last = warehouse.sweep(count_ones, {"length": [2, 1, 3]}, "ones", alphabet="ab")
    assert isinstance(failed.error, IndexError)
    assert [warehouse[outcome.name].summary().best for outcome in (first, last)] == [3, 4]


def test_sweep_accepts_gymnasium_argument_that_is_a_list(warehouse):
    outcomes = warehouse.sweep("gym:FrozenLake-v1", {"desc": [["SG"], ["SHG"]]}, set={"is_slippery": False})
    assert [warehouse[outcome.name].summary().best for outcome in outcomes] == [1, 0]


def test_slow_small_combinations_move_to_subprocesses(warehouse, monkeypatch):
    monkeypatch.setattr(jobs, "_MIN_SECONDS_PER_PROCESS", 1e-9)
    monkeypatch.setattr(jobs, "_BUSY_CPU_SHARE", 100)
    parent_indices = []
    run_in_parent = jobs._run_in_parent

    def record_parent_job(job, result, resources):
        parent_indices.append(result.job_index)
        return run_in_parent(job, result, resources)

    monkeypatch.setattr(jobs, "_run_in_parent", record_parent_job)
    lane = Environment.from_arrays([[0, 1], [0, 2], [2, 2]], -1, horizon=5, terminal=[2])
    outcomes = warehouse.sweep(lane, {"horizon": [1, 2, 3, 0, 4]}, "lane", workers=2)
    # Two jobs are timed first, and the parent repeats the one that failed.
    assert parent_indices == [0, 1, 3]
    assert [outcome.error is None for outcome in outcomes] == [True, True, True, False, True]
    assert warehouse["lane-horizon=4"].tags == {"horizon": "4"}


def test_subprocesses_analyse_as_one_process_does(tmp_path, warehouse):
    parallel_warehouse = Warehouse(tmp_path / "parallel", workers=2, limits=Limits(sources_per_process=1))
    for target in (warehouse, parallel_warehouse):
        target.sweep("vacuum", {"horizon": [3, 4]})
    parallel_warehouse.analyse("*")
    for name in warehouse.names():
        warehouse[name].analyse()
        assert read_view(parallel_warehouse[name], "metrics") == read_view(warehouse[name], "metrics")
