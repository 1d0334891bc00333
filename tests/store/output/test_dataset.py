"""Several landscapes export as one Hive-partitioned dataset, which other programs open in one call."""

from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

from polyland import Environment, PolylandError, Warehouse
from polyland.store.output import plan
from polyland.store.schema import VIEWS
from tests.helpers import fetch_column, fetch_rows, read_directory_contents, read_view

PLAIN_TABLE = {"policy": ["000", "001", "011"], "fitness": [1, 0.1, 1 / 3]}
HOSTILE_NAMES = ["007", "a=b", "it's", "50%", "é", "NULL", "x[1]*", "a b+c", "8", "2020-01-01", "true", "1e3"]
READERS = {
    "duckdb": lambda path: fetch_rows(open_in_duckdb(path)),
    "pyarrow": lambda path: pq.read_table(path).to_pylist(),
    "pyarrow.dataset": lambda path: ds.dataset(path, partitioning="hive").to_table().to_pylist(),
    "pandas": lambda path: pd.read_parquet(path).astype(object).where(pd.notna, None).to_dict("records"),
    "polars": lambda path: pl.read_parquet(path).to_dicts(),
}


def open_in_duckdb(view_directory):
    return duckdb.sql(f"FROM '{view_directory}/*/*.parquet'")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """Return a warehouse of tables with hostile names, tables with different factors, and one without records."""
    warehouse = Warehouse(tmp_path_factory.mktemp("source"))
    for index, name in enumerate(HOSTILE_NAMES):
        warehouse.ingest(PLAIN_TABLE | {"fitness": [index, 0.1, 1 / 3]}, name)
    warehouse.tag(HOSTILE_NAMES[0], {"batch": "007", "it's": 'a, "b"'})
    first_table = {"metal": ["Ag", "Cu"], "dose": [1, 1], "fitness": [1, 2]}
    warehouse.ingest(first_table, "factors-1", policy_column=["metal", "dose"])
    second_table = {"Dose": [2.5, 10], "heat": [7, 7], "fitness": [3, 4]}
    warehouse.ingest(second_table, "factors-2", policy_column=["Dose", "heat"]).analyse()
    warehouse.optimise("maze-2", "optimised")
    return warehouse


@pytest.fixture(scope="module")
def dataset(source, tmp_path_factory):
    return source.export("*", tmp_path_factory.mktemp("dataset") / "out")


@pytest.fixture(scope="module")
def dataset_root(dataset):
    return dataset.files[0].parent


def sort_rows(rows, *column_names):
    return sorted([row[name] for name in column_names] for row in rows)


@pytest.mark.parametrize("reader_name", READERS)
def test_reader_gets_every_name_and_policy(source, dataset_root, reader_name):
    column_names = ("landscape", "policy", "fitness")
    expected_rows = fetch_rows(source.sql("FROM policies WHERE landscape != 'optimised'"))
    rows = READERS[reader_name](dataset_root / "policies")
    assert sort_rows(rows, *column_names) == sort_rows(expected_rows, *column_names)


@pytest.mark.parametrize("reader_name", READERS)
def test_reader_gets_the_union_of_factor_columns(dataset_root, reader_name):
    rows = READERS[reader_name](dataset_root / "policies")
    factor_rows = [row for row in rows if row["landscape"].startswith("factors")]
    assert sort_rows(factor_rows, "fitness", "metal", "dose", "heat") == [
        [1, "Ag", 1, None],
        [2, "Cu", 1, None],
        [3, None, 2.5, 7],
        [4, None, 10, 7],
    ]


@pytest.mark.parametrize("names", [["007", "8"], ["2020-01-01"], ["true"], ["1e3"], ["NULL"]], ids=str)
def test_names_that_look_like_other_types_stay_text(source, tmp_path, names):
    source.export(names, tmp_path, views="optimum")
    for reader_name, read_rows in READERS.items():
        assert sorted(row["landscape"] for row in read_rows(tmp_path / "optimum")) == names, reader_name


@pytest.mark.parametrize("reader_name", READERS)
def test_reader_opens_every_view(dataset, reader_name):
    row_counts = [len(READERS[reader_name](path)) for path in dataset.files]
    assert row_counts == [ds.dataset(path).count_rows() for path in dataset.files]


@pytest.mark.parametrize("view_name", ["landscapes", "features"])
@pytest.mark.parametrize("reader_name", READERS)
def test_reader_gets_the_tags(dataset_root, reader_name, view_name):
    (row,) = [row for row in READERS[reader_name](dataset_root / view_name) if row["landscape"] == "007"]
    assert dict(row["tags"]) == {"batch": "007", "it's": 'a, "b"'}


@pytest.mark.filterwarnings("ignore::polyland.PolylandWarning")
def test_every_view_equals_that_of_the_warehouse(source, dataset):
    for path in dataset.files:
        columns = ", ".join(["landscape", *(f'"{name}"' for name in VIEWS[path.name].columns)])
        rows = open_in_duckdb(path).project(columns).order("ALL").fetchall()
        assert rows == source.sql(f"SELECT {columns} FROM {path.name} ORDER BY ALL").fetchall(), path.name


def test_csv_partition_equals_the_export_of_one_landscape(source, tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "_MAX_BATCH_LANDSCAPES", 2)
    source.export(["007", "it's", "é"], tmp_path / "all", "csv")
    for path in source["it's"].export(tmp_path / "one", "csv").files:
        assert (tmp_path / "all" / path.stem / "landscape=it's/data.csv").read_text() == path.read_text()


def test_csv_partition_without_rows_has_a_header(warehouse, tmp_path):
    for name in ("a", "b"):
        warehouse.ingest({"policy": ["0", "1"], "fitness": [1, 1]}, name).analyse()
    warehouse.export("*", tmp_path / "out", "csv", "network_edges")
    assert (tmp_path / "out/network_edges/landscape=b/data.csv").read_text() == "landscape,source,target\n"


def test_notes_name_the_landscapes_that_a_view_lacks(dataset):
    assert any(note.startswith("Omitted from policies: 'optimised' has no records") for note in dataset.notes)


def test_notes_name_a_summit(warehouse, tmp_path):
    warehouse.ingest("maze-2", floor=20)
    warehouse.ingest("maze-1")
    (note,) = warehouse.export("*", tmp_path / "out", views="networks").notes
    assert "Only the summit" in note


def test_view_that_no_landscape_has_is_rejected(source, tmp_path):
    with pytest.raises(PolylandError, match="no search runs"):
        source.export("*", tmp_path, views="search_runs")


def test_existing_view_directory_is_not_overwritten(source, tmp_path):
    source.export("007", tmp_path, views="optimum")
    expected_contents = read_directory_contents(tmp_path)
    with pytest.raises(PolylandError, match="never overwrites"):
        source.export("8", tmp_path, views="optimum")
    assert read_directory_contents(tmp_path) == expected_contents


def test_corrupt_landscape_fails_the_whole_export(warehouse, tmp_path):
    warehouse.ingest(PLAIN_TABLE, "a")
    (path,) = warehouse.ingest(PLAIN_TABLE, "b").snapshot.get_paths("distribution")
    Path(path).write_bytes(Path(path).read_bytes()[::-1])
    with pytest.raises(PolylandError, match="'b' is corrupt"):
        warehouse.export("*", tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["warehouse"]


@pytest.mark.parametrize("name", ["__HIVE_DEFAULT_PARTITION__", "=" * 100])
def test_name_that_cannot_be_a_partition_is_rejected(warehouse, tmp_path, name):
    warehouse.ingest(PLAIN_TABLE, name)
    with pytest.raises(PolylandError, match="Rename the landscape"):
        warehouse.export("*", tmp_path / "out")


@pytest.mark.parametrize(
    ("arguments", "expected_path"),
    [
        (["factors-1"], "optimum.parquet"),
        (["x[1]*"], "optimum.parquet"),
        (["factors-1", "007"], "optimum/landscape=007/data.parquet"),
        (["*-1"], "optimum/landscape=factors-1/data.parquet"),
        (["--all"], "optimum/landscape=50%25/data.parquet"),
    ],
)
def test_command_selects_the_layout_by_its_arguments(cli, source, tmp_path, arguments, expected_path):
    cli("export", *arguments, "out", "--view", "optimum", "-w", source.path)
    assert len(fetch_column(duckdb.read_parquet(str(tmp_path / "out" / expected_path)), "policy")) == 1


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (["007"], "and then the output directory"),
        (["007", "8", "true"], "'true' is a landscape"),
        (["007", "out", "--all"], "not both"),
        (["factor-1", "8", "out"], "Did you mean 'factors-1'"),
        (["factors-*", "out", "--format", "graphml"], "on its own"),
    ],
)
def test_command_rejects_invalid_arguments(cli, source, arguments, expected_text):
    assert expected_text in cli("export", *arguments, "-w", source.path).err


@pytest.mark.parametrize("file_format", ["parquet", "csv"])
def test_levels_that_share_a_double_read_back_from_a_dataset(warehouse, tmp_path, file_format):
    transitions = np.zeros((4, 2, 4))
    transitions[range(4), :, [1, 2, 3, 3]] = 1
    environment = Environment.from_arrays(transitions, [[0, 1]] * 4, horizon=4, discount=1e-9)
    for name in ("a", "b"):
        warehouse.ingest(environment, name)
    warehouse.ingest(PLAIN_TABLE, "c")
    warehouse.export("*", tmp_path / "out", file_format, "policies")
    for name in "abc":
        copy = warehouse.ingest(tmp_path / f"out/policies/landscape={name}", "copy", replace=True)
        assert read_view(copy, "networks") == read_view(warehouse[name], "networks")
