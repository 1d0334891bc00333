"""Exports hold factor values and named actions as columns, and read back with them."""

import json
import shutil
from itertools import product

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from polyland import PolylandError, Warehouse
from polyland.store.output import entry_columns
from tests.helpers import fetch_column, read_view

RUNS = pd.DataFrame(product(["Cu", "Ag"], [1, 2.5, 10], [-5, 20]), columns=["metal", "dose", "heat"])
RUNS["fitness"] = [3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8]
POLICY_COLUMNS = ["landscape", "policy_index", "policy", "fitness", "completed"]
COLUMN_BY_HOSTILE_NAME = {
    "Policy": "Policy_entry_0",
    "policies": "policies_entry_1",
    "level": "level_entry_2",
    "size": "size",
    "SIZE": "SIZE_entry_4",
    "a\"; DROP, it's": "a\"; DROP, it's",
    "^x$": "x$_entry_6",
    "two\nlines": "two lines_entry_7",
    "__filename": "_filename_entry_8",
}
CORRIDOR = """
discount: 0.9
values: reward
states: left right
actions: stay move
observations: wall door
start: left
T: stay identity
T: move
0 1
1 0
O: * : left : wall 1
O: * : right : door 1
R: stay : right : * : * 1
"""


def ingest_factors(warehouse, values_by_name, name="factors"):
    rows = list(product(*values_by_name.values()))
    columns = dict(zip(values_by_name, map(list, zip(*rows, strict=True)), strict=True))
    columns["y"] = list(range(len(rows)))
    return warehouse.ingest(columns, name, policy_column=list(values_by_name), fitness_column="y")


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """Return a warehouse whose parent directory has the exports NAME.parquet and NAME.csv of each landscape."""
    directory = tmp_path_factory.mktemp("entry_columns")
    warehouse = Warehouse(directory / "warehouse")
    warehouse.ingest(RUNS, "runs", policy_column=["metal", "dose", "heat"], ordered=["dose"])
    ingest_factors(warehouse, dict.fromkeys(COLUMN_BY_HOSTILE_NAME, ("=1+1", "'a',\n\"b\"")), "hostile")
    (directory / "corridor.pomdp").write_text(CORRIDOR)
    warehouse.ingest(directory / "corridor.pomdp", horizon=4)
    for name, file_format in product(warehouse.names(), ["parquet", "csv"]):
        warehouse[name].export(directory / f"{name}.{file_format}", file_format, ["policies", "networks", "optimum"])
    return warehouse


def read_export(originals, name, view_name="policies"):
    return pq.read_table(originals.path.parent / f"{name}.parquet" / f"{view_name}.parquet")


def test_factor_columns_follow_the_columns_of_the_view(originals):
    assert read_export(originals, "runs").column_names == [*POLICY_COLUMNS, "metal", "dose", "heat"]


def test_factor_columns_hold_the_source_rows(originals):
    exported_rows = read_export(originals, "runs").select(list(RUNS)).to_pylist()
    assert exported_rows == RUNS.sort_values(["metal", "dose", "heat"]).to_dict("records")


def test_optimum_holds_the_best_factor_values(originals):
    optimum = read_export(originals, "runs", "optimum").select(["metal", "dose", "heat"])
    assert optimum.to_pylist() == [{"metal": "Cu", "dose": 10, "heat": 20}]


def test_observation_columns_hold_action_names(originals):
    optimum = read_export(originals, "corridor", "optimum").select(["nothing yet", "door"])
    assert optimum.to_pylist() == [{"nothing yet": "move", "door": "stay"}]


@pytest.mark.parametrize(
    ("values", "expected_values", "expected_type"),
    [
        (["-3", "10"], [-3, 10], pa.int64()),
        (["1e-05", "2"], [0.00001, 2], pa.float64()),
        (["", "4"], [None, 4], pa.int64()),
        (["007", "8.5"], ["007", "8.5"], pa.string()),
        (["1", "9007199254740993"], ["1", "9007199254740993"], pa.string()),
        (["", "nan"], ["", "nan"], pa.string()),
    ],
)
def test_values_are_numbers_only_if_lossless(warehouse, tmp_path, values, expected_values, expected_type):
    landscape = ingest_factors(warehouse, {"a": ["x", "y"], "b": values})
    landscape.export(tmp_path / "out", views="policies")
    column = pq.read_table(tmp_path / "out/policies.parquet")["b"]
    assert column.type == expected_type
    assert column.to_pylist() == expected_values * 2


@pytest.mark.parametrize("read_parquet", [duckdb.read_parquet, pd.read_parquet, pl.read_parquet])
def test_hostile_names_become_distinct_columns(originals, read_parquet):
    frame = read_parquet(str(originals.path.parent / "hostile.parquet/policies.parquet"))
    assert list(frame.columns) == [*POLICY_COLUMNS, *COLUMN_BY_HOSTILE_NAME.values()]


@pytest.mark.parametrize("file_format", ["parquet", "csv"])
@pytest.mark.parametrize("name", ["runs", "hostile", "corridor"])
def test_ingested_export_has_the_same_networks_and_columns(originals, warehouse, tmp_path, name, file_format):
    copy = warehouse.ingest(originals.path.parent / f"{name}.{file_format}")
    assert read_view(copy, "networks") == read_view(originals[name], "networks")
    entry_labels = "entry, letter, observation, action"
    assert read_view(copy, "entries", entry_labels) == read_view(originals[name], "entries", entry_labels)
    copy.export(tmp_path / "second", views="policies")
    assert pq.read_table(tmp_path / "second/policies.parquet") == read_export(originals, name)


def test_ingested_environment_has_its_names_as_labels(originals, warehouse):
    copy = warehouse.ingest(originals.path.parent / "corridor.csv")
    assert copy.explain().choices.items() >= {"nothing yet": "move", "door": "stay"}.items()
    (labels,) = fetch_column(warehouse.sql("FROM landscapes"), "labels")
    assert ["door", "stay", "move"] in json.loads(labels)


@pytest.mark.parametrize("file_format", ["parquet", "csv"])
@pytest.mark.parametrize("view_name", ["policies", "networks"])
@pytest.mark.parametrize("name", ["runs", "hostile", "corridor"])
def test_evaluate_reads_an_exported_view(originals, name, view_name, file_format):
    path = originals.path.parent / f"{name}.{file_format}" / f"{view_name}.{file_format}"
    expected_fitness = read_export(originals, name, view_name)["fitness"].to_pylist()
    assert fetch_column(originals[name].evaluate(path), "fitness") == expected_fitness


@pytest.fixture
def edited_optimum(originals):
    return read_export(originals, "runs", "optimum").to_pandas().assign(metal="Ag")


def test_evaluate_rejects_letters_and_values_that_differ(originals, edited_optimum):
    with pytest.raises(PolylandError, match="reading='letters' for the column policy"):
        originals["runs"].evaluate(edited_optimum)


@pytest.mark.parametrize(("reading", "expected_fitness"), [("letters", 9), ("values", 8)])
def test_reading_selects_the_letters_or_the_values(originals, edited_optimum, reading, expected_fitness):
    assert fetch_column(originals["runs"].evaluate(edited_optimum, reading=reading), "fitness") == [expected_fitness]


@pytest.mark.parametrize(("limit_name", "limit"), [("MAX_ENTRY_COLUMNS", 2), ("MAX_ENTRY_CELLS", 35)])
def test_columns_past_a_limit_are_omitted_with_a_note(originals, warehouse, tmp_path, monkeypatch, limit_name, limit):
    monkeypatch.setattr(entry_columns, limit_name, limit)
    (note,) = originals["runs"].export(tmp_path / "out", views="policies").notes
    assert "policies has no column per entry for 'runs'" in note
    assert pq.read_schema(tmp_path / "out/policies.parquet").names == POLICY_COLUMNS
    assert warehouse.ingest(tmp_path / "out").problem.labels == originals["runs"].problem.labels


def test_trimmed_entries_without_names_get_no_columns(warehouse, tmp_path):
    warehouse.ingest("maze-2", trim=True).export(tmp_path / "out", views="policies")
    assert pq.read_schema(tmp_path / "out/policies.parquet").names == POLICY_COLUMNS


def test_edited_entry_names_are_rejected(originals, warehouse, tmp_path):
    path = shutil.copytree(originals.path.parent / "corridor.csv", tmp_path / "copy") / "landscapes.csv"
    path.write_text(path.read_text().replace('""door"", ', ""))
    with pytest.raises(PolylandError, match="entry_names"):
        warehouse.ingest(path.parent)


def test_export_of_a_trimmed_map_reads_back_with_the_original_entry_numbers(warehouse, tmp_path):
    original = warehouse.ingest("horizon: 12\nS..\n.#.\n..G\n", "original", trim=True)
    original.export(tmp_path / "export")
    copy = warehouse.ingest(tmp_path / "export", "copy")
    assert read_view(copy, "entries") == read_view(original, "entries")
