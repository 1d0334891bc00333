"""The public views: their types, and what they say about landscapes that are missing, corrupt or too new."""

import json
import shutil
import warnings
from dataclasses import replace
from pathlib import Path

import duckdb
import numpy as np
import pytest

from polyland import PolylandError, PolylandWarning, Warehouse
from polyland.execution.resources import Resources
from polyland.limits import Limits
from polyland.store.catalog import Catalog
from polyland.store.database import open_connection
from polyland.store.schema import RECORD_VIEWS, VIEWS
from polyland.store.views import create_views
from tests.helpers import fetch_column, fetch_value, read_view

VACUUM_SIZE = 3**8


def get_column_types(relation):
    return {name: str(column_type) for name, column_type in zip(relation.columns, relation.types, strict=True)}


@pytest.mark.parametrize("view_name", VIEWS)
def test_view_of_an_absent_warehouse_is_empty_and_creates_nothing(warehouse, view_name):
    frame = warehouse.sql(f"FROM {view_name}").df()
    assert frame.shape == (0, 1 + len(VIEWS[view_name].columns))
    assert not warehouse.path.exists()


@pytest.mark.filterwarnings("ignore::polyland.PolylandWarning")
@pytest.mark.parametrize("view_name", VIEWS)
def test_view_has_its_declared_types_and_converts_to_frames(paper, view_name):
    relation = paper.sql(f"FROM {view_name} LIMIT 5")
    assert get_column_types(relation) == {"landscape": "VARCHAR"} | VIEWS[view_name].columns
    row_count = relation.arrow().read_all().num_rows
    assert len(relation.df()) == row_count
    assert len(relation.pl()) == row_count


@pytest.mark.parametrize("view_name", RECORD_VIEWS)
@pytest.mark.parametrize("condition", ["landscape = 'gridworld-4'", "landscape LIKE '%full' AND policy_index > 3"])
def test_query_only_for_missing_records_fails(paper, view_name, condition):
    with pytest.raises(duckdb.Error, match=r"no records.*behaviours.*with records"):
        paper.connect().execute(f"SELECT count(*) FROM {view_name} WHERE {condition}").fetchall()


def test_query_partly_for_missing_records_warns_of_the_omission(paper):
    with pytest.warns(PolylandWarning, match="policies: 'gridworld-2' has no records"):
        count = fetch_value(paper.sql("SELECT count(*) FROM policies WHERE landscape IN ('vacuum', 'gridworld-2')"))
    assert count == VACUUM_SIZE


def test_query_only_for_stored_records_does_not_warn(paper):
    with warnings.catch_warnings(action="error"):
        assert len(paper.sql("FROM policies WHERE landscape = 'vacuum'").fetchall()) == VACUUM_SIZE


def test_query_over_thousands_of_landscapes_without_records_is_not_refused(paper):
    without_records = paper["gridworld-4"].snapshot
    entries = [replace(without_records, name=f"copy-{number}") for number in range(5000)]
    connection = open_connection(paper.path, Resources())
    create_views(connection, [*entries, paper["vacuum"].snapshot], ["policies"])
    with pytest.warns(PolylandWarning):
        assert fetch_value(connection.sql("SELECT count(*) FROM policies")) == VACUUM_SIZE


@pytest.mark.parametrize("view_name", [*RECORD_VIEWS, "networks"])
def test_filter_on_landscape_opens_no_file_of_another(warehouse, view_name):
    warehouse.ingest("maze-1")
    warehouse.ingest("maze-2")
    connection = warehouse.connect()
    for path in (warehouse.path / "maze-1").rglob("*.parquet"):
        path.write_bytes(b"junk")
    value_counts = connection.sql(f"SELECT count(COLUMNS(*)) FROM {view_name} WHERE landscape = 'maze-2'").fetchall()
    assert min(value_counts[0]) > 0


@pytest.fixture(params=["networks*", "manifest.json"])
def partly_corrupt_warehouse(warehouse, request):
    warehouse.ingest("maze-1")
    warehouse.ingest("vacuum")
    (path,) = (warehouse.path / "maze-1").rglob(request.param)
    path.write_bytes(path.read_bytes()[::-1])
    return warehouse


def test_query_over_all_landscapes_omits_a_corrupt_one_with_a_warning(partly_corrupt_warehouse):
    with pytest.warns(PolylandWarning, match="'maze-1' is corrupt"):
        names = fetch_column(partly_corrupt_warehouse.sql("SELECT DISTINCT landscape FROM networks"), "landscape")
    assert names == ["vacuum"]


def test_reading_a_corrupt_landscape_fails_in_sql_and_in_python(partly_corrupt_warehouse):
    with pytest.raises(duckdb.Error, match="'maze-1' is corrupt"):
        partly_corrupt_warehouse.sql("FROM networks WHERE landscape = 'maze-1'").fetchall()
    with pytest.raises(PolylandError, match="'maze-1' is corrupt"):
        partly_corrupt_warehouse["maze-1"].summary()


@pytest.mark.parametrize("text", ["run[1]", "fitness=5", "it's", "é", "a*b?%41"])
def test_special_characters_in_paths_and_names_stay_text(tmp_path, text):
    Warehouse(tmp_path / "run1" / "w").ingest("maze-1", "run1")  # The glob run[1] would match it.
    warehouse = Warehouse(tmp_path / text / "w")
    landscape = warehouse.ingest("vacuum", text)
    networks = read_view(landscape, "networks")
    assert [network["fitness"] for network in networks] == [3, 4, 10]
    assert fetch_value(warehouse.sql("SELECT min(fitness) FROM policies WHERE landscape = ?", [text])) == 3
    assert [result.ok for result in warehouse.verify()] == [True]
    assert len(landscape.export(tmp_path / text / "out").files) > 3

    moved_warehouse = Warehouse(shutil.move(warehouse.path, tmp_path / "moved"))
    assert moved_warehouse.names() == [text]
    assert read_view(moved_warehouse[text], "networks") == networks


@pytest.mark.parametrize(
    "operation",
    [Warehouse.__getitem__, Warehouse.remove, lambda warehouse, name: warehouse.ingest(name, replace=True)],
    ids=["read", "remove", "replace"],
)
def test_landscape_of_a_newer_format_asks_for_an_upgrade(warehouse, operation):
    manifest_path = warehouse.ingest("vacuum").snapshot.directory / "manifest.json"
    manifest = json.loads(manifest_path.read_text())
    manifest_path.write_text(json.dumps(manifest | {"format_version": 99}))
    with pytest.raises(PolylandError, match="upgrade polyland"):
        operation(warehouse, "vacuum")


@pytest.mark.parametrize("eager_hash_bytes", [0, 1 << 24])
def test_one_flipped_bit_in_a_large_file_fails_every_read_of_it(tmp_path, eager_hash_bytes):
    warehouse = Warehouse(tmp_path, limits=Limits(eager_hash_bytes=eager_hash_bytes))
    large = warehouse.ingest(np.random.default_rng(0).random((2,) * 16), "large")
    warehouse.ingest("vacuum")
    path = Path(large.snapshot.get_paths("policies")[0])
    content = bytearray(path.read_bytes())
    assert len(content) > 1 << 18
    content[len(content) // 2] ^= 1
    path.write_bytes(content)

    assert len(warehouse.sql("FROM policies WHERE landscape = 'vacuum'").fetchall()) == VACUUM_SIZE
    with pytest.raises(duckdb.Error, match="corrupt"):
        warehouse.sql("SELECT sum(fitness) FROM policies WHERE landscape = 'large'").fetchall()
    with pytest.raises(duckdb.Error, match="corrupt"):
        warehouse.sql("FROM policies WHERE landscape = 'large' LIMIT 1").fetchall()
    with pytest.raises(PolylandError, match="corrupt"):
        large.get_view("policies")


def test_typo_in_the_last_statement_runs_the_others_once(warehouse, tmp_path):
    log_path = tmp_path / "log.db"
    with duckdb.connect(log_path) as log:
        log.execute("CREATE TABLE runs (n INT)")
    script = f"ATTACH '{log_path}'; INSERT INTO log.runs SELECT count(*) FROM basins; DETACH log; FROM netwoks"
    with pytest.raises(duckdb.CatalogException, match="networks"):
        warehouse.sql(script)
    with duckdb.connect(log_path) as log:
        assert fetch_column(log.table("runs"), "n") == [0]


@pytest.mark.parametrize(
    ("condition", "parameters"),
    [
        ("landscape = 'vacum'", None),
        ("'vacum' = n.landscape", None),
        ("LANDSCAPE IN ('maze-1', 'vacum')", None),
        ("fitness > ? AND landscape = ?", [0, "vacum"]),
        ("landscape = $name", {"name": "vacum"}),
    ],
)
def test_filter_on_an_unknown_landscape_suggests_a_name(paper, condition, parameters):
    with pytest.warns(PolylandWarning, match="No landscape named 'vacum'.*Did you mean 'vacuum'"):
        paper.sql(f"FROM networks n WHERE {condition} -- landscape = 'x'", parameters)


def test_reader_retries_when_a_writer_deletes_its_files(tmp_path, monkeypatch):
    warehouse = Warehouse(tmp_path, limits=Limits(retention_seconds=0))
    landscape = warehouse.ingest("vacuum", "x")
    get_snapshot = Catalog.get_snapshot

    def get_snapshot_then_replace(catalog, name):
        snapshot = get_snapshot(catalog, name)
        monkeypatch.undo()
        warehouse.ingest("maze-2", "x", replace=True)
        return snapshot

    monkeypatch.setattr(Catalog, "get_snapshot", get_snapshot_then_replace)
    assert landscape.summary().best == 47
