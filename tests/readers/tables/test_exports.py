"""Tables that polyland exported or queried, when they are ingested again."""

import shutil
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from polyland import Landscape, PolylandError, Warehouse
from tests.helpers import read_view
from tests.readers.tables.helpers import CLEAN_CSV

FORMULA_LIKE_TABLE = {"policy": ["=+", "-+", "'@", "-@"], "fitness": [-0.1, 1 / 3, 1 / 3, 2]}


class ExportedLandscape(NamedTuple):
    original: Landscape
    directory: Path
    """Has the subdirectories ``parquet`` and ``csv``."""


@pytest.fixture(
    scope="module", params=[("gridworld-1", {"horizon": 4}), (FORMULA_LIKE_TABLE, {})], ids=["gridworld", "table"]
)
def exported(request, tmp_path_factory):
    source, options = request.param
    directory = tmp_path_factory.mktemp("export")
    original = Warehouse(directory / "warehouse").ingest(source, "=original", **options)
    for file_format in ("parquet", "csv"):
        original.export(directory / file_format, file_format)
    return ExportedLandscape(original, directory)


@pytest.fixture(scope="module")
def vacuum_export_directory(tmp_path_factory):
    """Return a directory with exports of a minimised landscape, and copies of them with the fitness negated."""
    directory = tmp_path_factory.mktemp("vacuum")
    landscape = Warehouse(tmp_path_factory.mktemp("warehouse")).ingest("vacuum")
    landscape.export(directory, "parquet", "policies")
    landscape.export(directory, "csv", "policies")
    table = pq.read_table(directory / "policies.parquet")
    derived_table = table.set_column(table.column_names.index("fitness"), "fitness", pc.negate(table["fitness"]))
    metadata = pq.read_metadata(directory / "policies.parquet").metadata
    pq.write_table(derived_table.replace_schema_metadata(metadata), directory / "derived.parquet")
    derived_table.to_pandas().to_csv(directory / "derived.csv", index=False)
    return directory


@pytest.mark.parametrize("file_format", ["parquet", "csv"])
def test_export_reads_back_without_options(warehouse, exported, file_format):
    copy = warehouse.ingest(exported.directory / file_format / f"policies.{file_format}")
    for view_name in ("networks", "distribution", "policies"):
        assert read_view(copy, view_name) == read_view(exported.original, view_name)


def test_csv_export_escapes_formulas(exported):
    text_cells = []
    for path in (exported.directory / "csv").iterdir():
        text_columns = pd.read_csv(path, dtype=str).filter(regex="landscape|policy$|repr|alpha")
        text_cells.append(text_columns.stack())
    cells = pd.concat(text_cells)
    assert not cells.empty
    assert not cells.str.match(r"[=+\-@]").any()


def test_csv_export_reads_back_with_upper_case_header(warehouse, exported, tmp_path):
    path = shutil.copytree(exported.directory / "csv", tmp_path / "copy") / "policies.csv"
    expected = warehouse.ingest(path, "unchanged").problem
    header, rows = path.read_text().split("\n", 1)
    path.write_text(f"{header.upper()}\n{rows}")
    assert warehouse.ingest(path, "upper").problem == expected


def test_ingest_rejects_csv_export_without_sidecar(warehouse, exported, tmp_path):
    path = shutil.copy(exported.directory / "csv/policies.csv", tmp_path)
    with pytest.raises(PolylandError, match=r"landscapes\.csv"):
        warehouse.ingest(path)


def test_unchanged_export_inherits_direction(cli, vacuum_export_directory):
    result = cli("ingest", vacuum_export_directory / "policies.csv")
    assert "minimised, as in the landscape that it was exported from" in result.out


@pytest.mark.parametrize("file_name", ["derived.parquet", "derived.csv"])
def test_ingest_rejects_changed_export_without_direction(cli, vacuum_export_directory, file_name):
    assert "Give --minimise or --maximise" in cli("ingest", vacuum_export_directory / file_name).err


@pytest.mark.parametrize("file_name", ["derived.parquet", "derived.csv"])
def test_changed_export_takes_the_specified_direction(warehouse, vacuum_export_directory, file_name):
    landscape = warehouse.ingest(vacuum_export_directory / file_name, minimise=False)
    assert landscape.summary().best == -3


@pytest.fixture(
    params=[("vacuum", {}), ({"policy": ["00", "01", "11"], "fitness": [3, 4, 5]}, {"minimise": True})],
    ids=["vacuum", "table"],
)
def minimised_query_path(request, cli, warehouse, write):
    """Store a minimised landscape named ``low``, and return a CSV file of a query on it, which has no metadata."""
    source, options = request.param
    warehouse.ingest(source, "low", **options)
    result = cli("sql", "SELECT policy, fitness FROM policies LIMIT 900", "--format", "csv")
    return write(result.out, "query.csv")


def test_ingest_rejects_query_of_minimised_landscape_without_direction(cli, minimised_query_path):
    assert "agree with 'low'" in cli("ingest", minimised_query_path).err


def test_query_of_minimised_landscape_takes_the_specified_direction(cli, minimised_query_path):
    assert "minimised, as was asked" in cli("ingest", minimised_query_path, "--minimise").out


@pytest.mark.usefixtures("minimised_query_path")
def test_unrelated_table_is_maximised_beside_minimised_landscape(cli, write):
    assert "maximised, by default" in cli("ingest", write(CLEAN_CSV, "other.csv")).out
