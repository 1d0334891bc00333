"""Artifacts: a later fix makes stale only what it can change, and an ingest rebuilds what is stale or corrupt."""

import shutil
from pathlib import Path
from unittest import mock

import pytest

from polyland import PolylandWarning, Warehouse
from polyland.pipeline.artifacts import BUILDERS
from polyland.store import versions
from polyland.store.artifacts import ARTIFACTS, find_artifacts_by_tables
from polyland.store.schema import VIEWS
from tests.helpers import fetch_value, open_temporary_warehouse, read_directory_contents, read_metrics, read_view

TABLE_BY_ARTIFACT_NAME = {"ingest": "policies", "analyse": "basins", "sample": "estimates", "search": "search_runs"}
STALE_ARTIFACT_NAMES = [("ingest", "analyse"), ("analyse",), ("sample",), ("search",)]


def simulate_release(monkeypatch, artifact_names):
    """Append a fix that changes the named artifacts of every maze."""
    change = versions.ResultChange(artifact_names, lambda problem: problem.kind == "maze")
    monkeypatch.setattr(versions, "CHANGES", (*versions.CHANGES, change))


def read_inodes(landscape):
    """Return the inode of each data file by path. A file that is written again gets a new inode."""
    return {path: path.stat().st_ino for path in landscape.snapshot.directory.glob("data-*/*")}


def find_rebuilt_artifact_names(landscape, previous_inodes):
    rewritten_tables = set()
    for path, inode in read_inodes(landscape).items():
        if previous_inodes.get(path) != inode:
            rewritten_tables.add(path.name.partition("-")[0])
    return {name for name, table in TABLE_BY_ARTIFACT_NAME.items() if table in rewritten_tables}


def read_later_views(landscape):
    """Return the rows of one view of each artifact other than the ingest."""
    return {view_name: read_view(landscape, view_name) for view_name in ("basins", "estimates", "search_runs")}


@pytest.fixture(scope="module")
def template_path(tmp_path_factory):
    """Return the path of a warehouse with vacuum, and with every artifact of maze-2."""
    warehouse = Warehouse(tmp_path_factory.mktemp("template"))
    warehouse.ingest("vacuum")
    landscape = warehouse.ingest("maze-2")
    landscape.analyse()
    landscape.search("ga", runs=3)
    warehouse.sample("maze-2", samples=50)
    return warehouse.path


@pytest.fixture
def maze(template_path, warehouse):
    """Copy the template into ``warehouse``, and return its maze."""
    shutil.copytree(template_path, warehouse.path)
    return warehouse["maze-2"]


def test_every_artifact_has_builder():
    assert list(BUILDERS) == list(ARTIFACTS)


def test_every_table_of_view_belongs_to_one_artifact():
    tables = set()
    for view in VIEWS.values():
        tables.update(view.tables)
    assert {len(find_artifacts_by_tables([table])) for table in tables} == {1}


@pytest.mark.parametrize("artifact_names", STALE_ARTIFACT_NAMES, ids="+".join)
def test_commands_report_stale_landscape(maze, cli, monkeypatch, artifact_names):
    simulate_release(monkeypatch, artifact_names)
    assert "is stale" in cli("show", "maze-2").out
    assert cli("list").out.count("stale") == 1


@pytest.mark.parametrize("artifact_names", STALE_ARTIFACT_NAMES, ids="+".join)
def test_query_warns_about_stale_landscape(maze, warehouse, monkeypatch, artifact_names):
    simulate_release(monkeypatch, artifact_names)
    with pytest.warns(PolylandWarning, match="'maze-2' is stale"):
        warehouse.sql("SELECT count(*) FROM networks, metrics, search_runs").fetchall()


@pytest.mark.parametrize("artifact_names", STALE_ARTIFACT_NAMES, ids="+".join)
def test_ingest_rebuilds_only_stale_artifacts(maze, cli, warehouse, monkeypatch, artifact_names):
    expected_rows = read_later_views(maze)
    previous_inodes = read_inodes(maze)
    vacuum_directory = warehouse["vacuum"].snapshot.directory
    expected_vacuum_contents = read_directory_contents(vacuum_directory)

    simulate_release(monkeypatch, artifact_names)
    warehouse.ingest("maze-2")
    warehouse.ingest("vacuum")

    assert find_rebuilt_artifact_names(maze, previous_inodes) == set(artifact_names)
    assert "stale" not in cli("list").out
    assert read_later_views(maze) == expected_rows
    assert read_directory_contents(vacuum_directory) == expected_vacuum_contents
    assert [result.faults for result in warehouse.verify()] == [[], []]


def test_ingest_rebuilds_several_corrupt_artifacts(maze, warehouse):
    expected_rows = read_later_views(maze)
    for table in ("basins", "estimates", "search_runs"):
        (path,) = map(Path, maze.snapshot.get_paths(table))
        path.unlink()
    warehouse.ingest("maze-2")
    assert read_later_views(maze) == expected_rows


def test_analyse_rebuilds_stale_networks_first(warehouse, monkeypatch):
    with mock.patch("polyland.kernels.connected_components.union_neutral_neighbours", return_value=None):
        landscape = warehouse.ingest("maze-2")
    assert len(landscape.networks) > 4

    simulate_release(monkeypatch, ("ingest", "analyse"))
    landscape.analyse()
    assert len(landscape.networks) == 4
    assert read_metrics(landscape)["networks"] == 4


def test_ingest_does_not_resume_from_records_of_older_evaluator(monkeypatch):
    def write_wrong_values(bounds, values, first_row, column):
        column.fill(1)

    with open_temporary_warehouse(partition_size=3**6) as warehouse:
        with (
            mock.patch("polyland.routes.records.partitions.expand_runs_into", write_wrong_values),
            mock.patch("polyland.store.writing.publish_manifest", side_effect=KeyboardInterrupt),
            pytest.raises(KeyboardInterrupt),
        ):
            warehouse.ingest("maze-2")
        simulate_release(monkeypatch, ("ingest", "analyse"))
        assert fetch_value(warehouse.ingest("maze-2").policies.max("fitness")) == 47


def test_analyse_lists_omissions_in_same_order_on_every_call(warehouse):
    summit = warehouse.ingest("maze-2", floor=10)
    first_names = list(summit.analyse())
    assert len(first_names) > 1
    assert first_names == list(summit.analyse())
