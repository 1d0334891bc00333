"""The directory of an export is a source, also after pandas or polars has rewritten its files."""

import shutil

import networkx as nx
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest

from polyland import PolylandError, Warehouse
from tests.helpers import read_view

NAME = "=50% é"
TAGS = {"batch": "007", "it's": '=a, "b" {c}', "name": "x"}
TABLE = {"policy": ["000", "001", "011", "111"], "fitness": [0.1, 1 / 3, 1 / 3, -2]}
REWRITERS = {
    "pandas": lambda path: pd.read_parquet(path).to_parquet(path),
    "polars": lambda path: pl.read_parquet(path.read_bytes()).write_parquet(path),
}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """Return a warehouse whose parent has the exports single-FORMAT and dataset-FORMAT."""
    directory = tmp_path_factory.mktemp("exports")
    warehouse = Warehouse(directory / "warehouse")
    warehouse.ingest(TABLE, NAME, minimise=True)
    warehouse.tag(NAME, TAGS)
    warehouse.ingest(TABLE, "007")
    for file_format in ("parquet", "csv"):
        warehouse[NAME].export(directory / f"single-{file_format}", file_format)
        warehouse.export("*", directory / f"dataset-{file_format}", file_format)
    return warehouse


@pytest.fixture
def exports(source, tmp_path):
    return shutil.copytree(source.path.parent, tmp_path / "exports", ignore=shutil.ignore_patterns("warehouse"))


def assert_equals_original(copy, source):
    assert copy.name == NAME
    assert copy.snapshot.manifest.tags == TAGS
    assert read_view(copy, "networks") == read_view(source[NAME], "networks")


@pytest.mark.parametrize("file_format", ["parquet", "csv"])
@pytest.mark.parametrize(
    "path", ["single-{}", "dataset-{}/policies/landscape=%3D50%25 é", "dataset-{}/networks/landscape=%3D50%25 é"]
)
def test_directory_reads_back_with_name_and_tags(source, warehouse, path, file_format):
    assert_equals_original(warehouse.ingest(source.path.parent / path.format(file_format)), source)


@pytest.mark.parametrize("path", [".", "policies"])
def test_dataset_of_one_landscape_is_a_source(source, warehouse, tmp_path, path):
    source.export(NAME, tmp_path / "out", views="policies")
    assert_equals_original(warehouse.ingest(tmp_path / "out" / path), source)


def test_moved_parquet_partition_is_a_source(source, warehouse, exports, tmp_path):
    path = shutil.move(exports / "dataset-parquet/policies/landscape=%3D50%25 é", tmp_path)
    assert_equals_original(warehouse.ingest(path), source)


@pytest.mark.parametrize("library", REWRITERS)
@pytest.mark.parametrize("path", ["single-parquet", "dataset-parquet/policies/landscape=%3D50%25 é"])
def test_rewritten_files_read_back(source, warehouse, exports, path, library):
    for file in exports.rglob("*.parquet"):
        REWRITERS[library](file)
    assert_equals_original(warehouse.ingest(exports / path), source)


@pytest.mark.parametrize("library", REWRITERS)
def test_size_of_163_digits_survives_a_rewrite(paper, tmp_path, library):
    for path in paper["gridworld-full"].export(tmp_path, views="networks").files:
        REWRITERS[library](path)
    assert pq.read_table(tmp_path / "landscapes.parquet")["size_exact"].to_pylist() == [str(4**270)]
    assert sum(map(int, pq.read_table(tmp_path / "networks.parquet")["size_exact"].to_pylist())) == 4**270


@pytest.fixture
def changed_export(exports):
    path = exports / "single-parquet/policies.parquet"
    pl.read_parquet(path.read_bytes()).with_columns(-pl.col("fitness")).write_parquet(path)
    return path.parent


def test_changed_fitness_needs_a_direction(warehouse, changed_export):
    with pytest.raises(PolylandError, match="may have changed"):
        warehouse.ingest(changed_export)


def test_changed_fitness_drops_the_tags(warehouse, changed_export):
    assert warehouse.ingest(changed_export, minimise=False).snapshot.manifest.tags == {}


@pytest.mark.parametrize("file_format", ["parquet", "csv"])
def test_export_without_tags_and_entry_names_reads_back(source, warehouse, exports, file_format):
    directory = exports / f"single-{file_format}"
    sidecar_path = directory / f"landscapes.{file_format}"
    if file_format == "csv":
        pl.read_csv(sidecar_path, infer_schema=False).drop("tags", "entry_names").write_csv(sidecar_path)
    else:
        pl.read_parquet(sidecar_path.read_bytes()).drop("tags", "entry_names", "fitness_check").write_parquet(
            sidecar_path
        )
    assert read_view(warehouse.ingest(directory), "networks") == read_view(source[NAME], "networks")


def test_malformed_tags_are_rejected(warehouse, exports):
    path = exports / "single-csv/landscapes.csv"
    path.write_text(path.read_text().replace('""007""', "7"))
    with pytest.raises(PolylandError, match="column tags"):
        warehouse.ingest(path.parent)


@pytest.mark.parametrize("path", ["dataset-parquet", "dataset-csv/policies"])
def test_dataset_of_several_landscapes_is_rejected_with_the_command(source, warehouse, path):
    with pytest.raises(PolylandError, match=r"holds 2 landscapes.*polyland ingest \S+/policies/landscape=\[!\.\]\*"):
        warehouse.ingest(source.path.parent / path)


def test_partitions_are_ingested_as_a_batch(source, warehouse):
    outcomes = warehouse.ingest_many(sorted(source.path.parent.glob("dataset-csv/policies/*")))
    assert [outcome.name for outcome in outcomes] == [NAME, "007"]


def test_batch_never_replaces_an_export_of_the_same_name(source, warehouse, changed_export):
    directories = [source.path.parent / "single-csv", changed_export]
    _, outcome = warehouse.ingest_many(directories, minimise=True, replace=True)
    assert "has the same name" in str(outcome.error)


def test_export_without_policies_is_rejected(source, warehouse, tmp_path):
    source["007"].export(tmp_path / "out", views="networks")
    with pytest.raises(PolylandError, match="no policies of '007'"):
        warehouse.ingest(tmp_path / "out")


def test_directory_with_two_formats_is_rejected(source, warehouse, exports):
    source[NAME].export(exports / "single-csv")
    with pytest.raises(PolylandError, match=r"both policies\.parquet and policies\.csv"):
        warehouse.ingest(exports / "single-csv")


def test_graphml_has_the_tags_as_graph_attributes(source, tmp_path):
    (path,) = source[NAME].export(tmp_path, "graphml", "network_edges").files
    attributes = nx.read_graphml(path).graph
    assert attributes["name"] == NAME
    assert {key: attributes[f"tags.{key}"] for key in TAGS} == TAGS
