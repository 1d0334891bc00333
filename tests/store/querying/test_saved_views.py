"""Saved views, and the user's own tables and views beside the built-in ones."""

import duckdb
import pytest

from polyland import PolylandWarning, SettingError, StoreError, Warehouse
from tests.helpers import fetch_column, fetch_value

LONN_QUERY = "SELECT landscape, fitness FROM networks WHERE is_lonn; -- optima"


@pytest.fixture
def vacuum(warehouse):
    warehouse.ingest("vacuum")
    return warehouse


def test_saved_view_follows_the_warehouse(vacuum):
    vacuum.save_view("optima", LONN_QUERY)
    vacuum.save_view("best", "SELECT max(fitness) FROM Optima")
    assert fetch_value(vacuum.sql("FROM best")) == 3
    vacuum.ingest("maze-2")
    assert fetch_value(vacuum.sql("FROM best")) == 47
    assert fetch_value(Warehouse(vacuum.path).connect().sql("FROM best")) == 47


@pytest.mark.parametrize("name", ['a"; DROP VIEW networks; --', "../up", "it's [red]50%", "é.sql", "select"])
def test_name_of_a_saved_view_stays_text(vacuum, name):
    vacuum.save_view(name, "SELECT 42")
    quoted_name = name.replace('"', '""')
    assert list(vacuum.saved_views()) == [name]
    assert fetch_value(vacuum.sql(f'FROM "{quoted_name}"')) == 42
    assert name in fetch_column(vacuum.sql("SHOW TABLES"), "name")
    assert len(list((vacuum.path / ".views").iterdir())) == 1


def test_saving_again_replaces_a_view_in_any_letter_case(vacuum):
    vacuum.save_view("answer", "SELECT 1")
    vacuum.save_view("Answer", "SELECT 2")
    assert list(vacuum.saved_views().values()) == ["SELECT 2"]


def test_removed_view_is_gone_from_an_open_warehouse(vacuum):
    vacuum.save_view("answer", "SELECT 1")
    vacuum.sql("FROM answer").fetchall()
    Warehouse(vacuum.path).remove_view("answer")
    with pytest.raises(duckdb.CatalogException):
        vacuum.sql("FROM answer")


def test_removing_an_unknown_view_suggests_a_name(vacuum):
    vacuum.save_view("answer", "SELECT 1")
    with pytest.raises(StoreError, match="Did you mean 'answer'"):
        vacuum.remove_view("anser")


def test_mistyped_saved_view_gets_the_nearest_name(vacuum):
    vacuum.save_view("my_optima", LONN_QUERY)
    with pytest.raises(duckdb.CatalogException, match='Did you mean "my_optima"'):
        Warehouse(vacuum.path).sql("FROM my_optma")


@pytest.mark.parametrize(
    ("name", "query", "message"),
    [
        ("x", "SELECT 1; SELECT 2", "exactly one SELECT"),
        ("x", "CREATE TABLE t AS SELECT 1", "exactly one SELECT"),
        ("x", "", "exactly one SELECT"),
        ("x", "PIVOT metrics ON metric USING max(value)", "PIVOT"),
        ("Networks", "SELECT 1", "built-in view"),
        (" ", "SELECT 1", "cannot name a view"),
        ("first", "FROM second", "would read itself"),
    ],
)
def test_save_view_rejects_an_invalid_name_or_query(vacuum, name, query, message):
    vacuum.save_view("first", "SELECT 1")
    vacuum.save_view("second", "FROM first")
    with pytest.raises(SettingError, match=message):
        vacuum.save_view(name, query)
    assert vacuum.saved_views() == {"first": "SELECT 1", "second": "FROM first"}


def test_save_view_accepts_a_cte_of_its_own_name(vacuum):
    vacuum.save_view("best", "WITH best AS (SELECT 7) FROM best")
    assert fetch_value(vacuum.sql("FROM best")) == 7


def test_save_view_rejects_a_table_that_will_not_last(vacuum):
    runner = vacuum.create_query_runner()
    runner.run_statement("CREATE TABLE scratch AS SELECT 1")
    with pytest.raises(SettingError, match="scratch"):
        runner.save_view("x", "FROM scratch")


@pytest.mark.parametrize(
    "template",
    ["SELECT 1; COPY (SELECT 1) TO '{}'", "COPY (SELECT 1) TO '{}'", "SELECT 1'); COPY (SELECT 1) TO '{}'; --"],
)
def test_file_with_another_statement_is_omitted_and_not_run(vacuum, tmp_path, template):
    output_path = tmp_path / "written.csv"
    vacuum.save_view("foreign", "SELECT 1")
    (vacuum.path / ".views" / "foreign.sql").write_text(template.format(output_path))
    with pytest.warns(PolylandWarning, match="'foreign' is omitted"):
        assert len(vacuum.connect().view("networks")) == 3
    with pytest.warns(PolylandWarning, match="'foreign' is omitted"):
        assert "written.csv" not in vacuum.schema()
    assert not output_path.exists()


@pytest.mark.parametrize(
    ("script", "expected_value"),
    [
        ("FROM features; CREATE TABLE features AS SELECT 5; FROM features", 5),
        ("CREATE VIEW entries AS SELECT 5; SHOW TABLES; FROM entries", 5),
        ("CREATE TABLE features AS SELECT 5; DROP TABLE features; SELECT lonns FROM features", 1),
        (
            "CREATE TEMP TABLE policies AS FROM policies LIMIT 2;"
            "SELECT count(*) FROM policies WHERE landscape = 'vacuum'",
            2,
        ),
        ("SELECT count(*) FROM query_table('net' || 'works')", 3),
        (
            "CREATE TEMP TABLE t AS SELECT 'vacuum' AS landscape; ALTER TABLE t RENAME TO networks;"
            "SELECT count(*) FROM networks WHERE landscape = 'vacuum'",
            1,
        ),
        ("CREATE TEMP TABLE networks AS SELECT 1; SELECT count(*) FROM memory.main.networks", 3),
        ("BEGIN; CREATE TEMP TABLE networks AS SELECT 1; ROLLBACK; SELECT count(*) FROM networks", 3),
        ("CREATE TABLE main.features AS SELECT 5; FROM features", 5),
        ("BEGIN TRANSACTION READ ONLY; SELECT count(*) FROM networks", 3),
        ("BEGIN; ATTACH ':memory:' AS o; CREATE TABLE o.a (n INT); CREATE TABLE o.n AS FROM networks; SELECT 1", 1),
        ("ATTACH ':memory:' AS o; USE o; SELECT count(*) FROM memory.networks", 3),
        ("SELECT 1; /* a /* b */ c */", 1),
    ],
)
def test_own_table_may_take_the_name_of_a_view(vacuum, script, expected_value):
    assert fetch_value(vacuum.sql(script)) == expected_value


def test_view_in_the_users_own_database_is_never_replaced(vacuum, tmp_path):
    database_path = tmp_path / "mine.duckdb"
    with duckdb.connect(database_path) as database:
        database.execute("CREATE VIEW metrics AS SELECT 'vacuum' AS landscape")
    script = f"ATTACH '{database_path}'; USE mine; FROM metrics WHERE landscape = 'vacuum'; FROM metrics"
    assert vacuum.sql(script).fetchall() == [("vacuum",)]


def test_saved_view_that_computes_a_name_follows_the_warehouse(vacuum):
    vacuum.save_view("computed", "SELECT count(*) FROM query_table('landscapes')")
    assert fetch_value(vacuum.sql("FROM computed")) == 1
    vacuum.remove("vacuum")
    assert fetch_value(vacuum.sql("FROM computed")) == 0


def test_own_view_sees_a_later_ingest(vacuum):
    runner = vacuum.create_query_runner()
    with pytest.warns(PolylandWarning, match="No landscape named"):
        runner.run_statement("CREATE VIEW mine AS FROM networks WHERE landscape = 'maze-2'")
    vacuum.ingest("maze-2")
    assert fetch_value(runner.run_statement("SELECT count(*) FROM mine")) == 4


def test_saved_view_whose_name_became_built_in_gets_warning(warehouse):
    warehouse.ingest("vacuum")
    warehouse.save_view("mine", "SELECT 1")
    (path,) = warehouse.path.glob(".views/*")
    path.rename(path.with_stem("Funnels"))
    with pytest.warns(PolylandWarning, match="'Funnels' is omitted, since that is now a built-in view"):
        warehouse.sql("FROM landscapes").fetchall()
