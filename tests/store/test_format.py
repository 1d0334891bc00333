"""A warehouse of each released format must always open. Its files and its expected rows are never rewritten."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from polyland import Warehouse
from polyland.store import parquet
from polyland.store.manifest import FORMAT_VERSION
from tests.helpers import fetch_rows, read_directory_contents, read_view

FIXTURE_DIRECTORY = Path(__file__).parent
FORMAT_NAMES = sorted(path.stem for path in FIXTURE_DIRECTORY.glob("format-*.json"))
FORMAT_1_TABLE = {"policy": ["00", "01", "11", "22"], "fitness": [2, 0.5, 1, 1]}

pytestmark = pytest.mark.filterwarnings("ignore::polyland.PolylandWarning")


def copy_warehouse(format_name, tmp_path):
    return Warehouse(shutil.copytree(FIXTURE_DIRECTORY / format_name, tmp_path / format_name))


@pytest.fixture
def format_1(tmp_path):
    return copy_warehouse("format-1", tmp_path)


@pytest.fixture
def format_2(tmp_path):
    return copy_warehouse("format-2", tmp_path)


@pytest.mark.parametrize("format_name", FORMAT_NAMES)
def test_views_of_a_released_format_give_the_recorded_rows(format_name, tmp_path):
    warehouse = copy_warehouse(format_name, tmp_path)
    recorded_views = json.loads((FIXTURE_DIRECTORY / f"{format_name}.json").read_text())
    assert "networks" in recorded_views
    for view_name, recorded in recorded_views.items():
        expected_rows = [dict(zip(recorded["columns"], row, strict=True)) for row in recorded["rows"]]
        for row in expected_rows:
            row.pop("is_stale", None)  # It depends on the release that reads the warehouse.
        columns = ", ".join(column for column in recorded["columns"] if column != "is_stale")
        assert fetch_rows(warehouse.sql(f"SELECT {columns} FROM {view_name} ORDER BY ALL")) == expected_rows, view_name


@pytest.mark.parametrize("format_name", FORMAT_NAMES)
def test_verify_accepts_a_released_format(format_name, tmp_path):
    warehouse = copy_warehouse(format_name, tmp_path)
    assert {result.ok for result in warehouse.verify()} == {True}


def test_every_format_version_has_a_checked_in_warehouse():
    expected_names = [f"format-{version}" for version in range(1, FORMAT_VERSION + 1)]
    assert expected_names == FORMAT_NAMES


def test_explain_reads_format_1(format_1):
    assert format_1["step"].explain("EN").fitness == 1


def test_runtimes_reads_format_1(format_1):
    assert len(format_1["step"].runtimes()) == 1


def test_report_covers_every_landscape_of_format_1(format_1, tmp_path):
    page = format_1.report(format_1.names(), tmp_path / "page.html").read_text()
    assert page.count('<tr data-key="landscape-') == 4


def read_ingest_and_search_files(landscape):
    contents = read_directory_contents(landscape.snapshot.directory)
    prefixes = ("policies", "members", "networks", "search_runs")
    return {path: content for path, content in contents.items() if path.name.startswith(prefixes)}


def test_ingest_of_a_format_1_problem_recomputes_only_what_is_stale(format_1):
    landscape = format_1["step"]
    expected_files = read_ingest_and_search_files(landscape)
    assert landscape.snapshot.manifest.stale_artifact_names == ["analyse"]
    format_1.ingest("So\n", "step")
    assert landscape.snapshot.manifest.stale_artifact_names == []
    assert read_ingest_and_search_files(landscape) == expected_files


def test_ingest_recognises_a_format_1_table(format_1):
    landscape = format_1.ingest(FORMAT_1_TABLE, "table")
    assert [network["level"] for network in read_view(landscape, "networks")] == [1, 2, 2, 3]


def test_format_2_networks_are_stale_only_where_floats_were_tied(format_2):
    stale_names = [
        name for name in format_2.names() if "ingest" in format_2[name].snapshot.manifest.stale_artifact_names
    ]
    assert stale_names == ["factors", "long", "tiger"]


@pytest.mark.parametrize("name", ["factors", "long"])
def test_analyse_recomputes_a_stale_table_from_its_records(format_2, name):
    landscape = format_2[name]
    expected_problem = landscape.problem
    expected_networks = read_view(landscape, "networks")
    landscape.analyse()
    assert landscape.snapshot.manifest.stale_artifact_names == []
    assert landscape.problem == expected_problem
    assert read_view(landscape, "networks") == expected_networks


def test_verify_reports_a_stale_landscape_as_intact(format_2, cli):
    result = cli("verify", "tiger", "-w", format_2.path)
    assert result.code == 0
    assert "'tiger' is stale" in result.err


def test_read_columns_accepts_parts_of_different_integer_widths(tmp_path):
    paths = [tmp_path / "earlier.parquet", tmp_path / "repaired.parquet"]
    for path, dtype in zip(paths, (np.int64, np.int32), strict=True):
        parquet.write_row_groups(path, [{"network": np.array([1, 2], dtype)}])
    (network,) = parquet.read_columns(paths, "network")
    assert network.tolist() == [1, 2, 1, 2]


def test_format_5_evaluates_its_stochastic_optimum_and_its_slice(tmp_path):
    warehouse = copy_warehouse("format-5", tmp_path)
    stochastic = warehouse["stochastic"]
    (optimum,) = fetch_rows(stochastic.optimum.filter("is_stochastic"))
    assert fetch_rows(stochastic.evaluate([optimum["policy"]]))[0]["fitness"] == pytest.approx(optimum["fitness"])
    explanation = warehouse["slice"].explain()
    assert np.mean(explanation.returns) == explanation.fitness


def test_list_marks_only_the_slice_as_a_slice(cli, tmp_path):
    lines = cli("list", "-w", copy_warehouse("format-5", tmp_path).path).out.splitlines()
    assert [line.split()[0] for line in lines if "one slice only" in line] == ["slice"]
