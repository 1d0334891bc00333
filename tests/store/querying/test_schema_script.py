"""DuckDB's own command line, started from ``polyland schema``, gives the rows that polyland gives."""

import json
import shutil
import subprocess
from importlib.resources import files

import numpy as np
import pytest

from polyland import Environment, PolylandWarning, Warehouse
from polyland.store.schema import VIEWS
from tests.helpers import ROOT, approx_rows, fetch_column

pytestmark = pytest.mark.filterwarnings("ignore::polyland.PolylandWarning")

QUERIES = [
    *(f"FROM {view_name}" for view_name in VIEWS),
    "SELECT get_fitness(landscape, representative), get_network(landscape, representative) FROM networks",
    "SELECT table_name, column_name, comment FROM duckdb_columns() WHERE schema_name = 'main' AND NOT internal",
]


def run_duckdb(script, query, directory):
    """Run the native executable, with no Python and no environment, in a directory other than the warehouse."""
    script_path = directory / "views.sql"
    script_path.write_text(script, encoding="utf-8")
    command = [files("duckdb_cli") / "duckdb", "-init", script_path, "-list", "-noheader", "-c", query]
    return subprocess.run(command, capture_output=True, encoding="utf-8", cwd=directory, env={"HOME": str(directory)})


def assert_same_rows(warehouse, directory, queries=QUERIES):
    json_queries = [f"SELECT to_json(coalesce(list(r ORDER BY r), [])) AS result FROM ({query}) r" for query in queries]
    result = run_duckdb(warehouse.schema(), ";".join(json_queries), directory)
    assert result.returncode == 0, result.stderr
    connection = warehouse.connect()
    for query, line in zip(json_queries, result.stdout.splitlines(), strict=True):
        (expected_json,) = fetch_column(connection.sql(query), "result")
        assert json.loads(line) == approx_rows(json.loads(expected_json), 1e-14), query


@pytest.mark.parametrize("path", sorted(ROOT.glob("tests/store/format-?")), ids=lambda path: path.name)
def test_duckdb_gives_the_same_rows_for_a_released_format(path, tmp_path):
    warehouse = Warehouse(shutil.copytree(path, tmp_path / "it's [a] fitness=5"))
    assert_same_rows(warehouse, tmp_path)


def test_duckdb_gives_the_same_rows_for_long_sizes_and_saved_views(warehouse, tmp_path):
    environment = Environment.from_arrays(np.zeros((1100, 4), int), rewards=np.tile(np.arange(4), (1100, 1)), horizon=1)
    warehouse.ingest(environment, "it's; long", tags={"a';\\": '"é --'})
    warehouse.save_view("z", "SELECT 'é'';\n.quit\n' AS text, * FROM features -- comment")
    warehouse.save_view('a"; b', "FROM z")
    assert_same_rows(warehouse, tmp_path, ["FROM behaviours", 'FROM "a""; b"'])


def test_script_of_an_empty_warehouse_runs(cli, tmp_path):
    result = cli("schema")
    assert "of this moment" in result.err
    assert run_duckdb(result.out, "SELECT count(*) FROM entries", tmp_path).stdout == "0\n"


def test_script_creates_no_view_once_a_file_has_changed(warehouse, tmp_path):
    (path,) = warehouse.ingest("vacuum").snapshot.directory.rglob("policies*")
    script = warehouse.schema()
    path.write_bytes(path.read_bytes()[::-1])
    result = run_duckdb(f".bail off\n{script}", "SELECT count(*) FROM networks", tmp_path)
    assert f"{path.name} is missing or does not match its hash" in result.stderr
    assert result.stdout == ""


def test_script_omits_a_corrupt_landscape_and_says_so(warehouse, tmp_path):
    warehouse.ingest("maze-2")
    (path,) = warehouse.ingest("vacuum").snapshot.directory.rglob("policies*")
    path.write_bytes(path.read_bytes()[::-1])
    with pytest.warns(PolylandWarning, match="'vacuum' is corrupt"):
        script = warehouse.schema()
    assert run_duckdb(script, "SELECT DISTINCT landscape FROM policies", tmp_path).stdout == "maze-2\n"


def test_comment_of_a_view_names_the_landscapes_that_it_omits(paper, tmp_path):
    result = run_duckdb(paper.schema(), "SELECT comment FROM duckdb_views() WHERE view_name = 'policies'", tmp_path)
    assert "'gridworld-full' have no records" in result.stdout
