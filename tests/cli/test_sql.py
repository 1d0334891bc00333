"""The input sources and the output formats of ``polyland sql``."""

import csv
import io
import json
import os
import subprocess
import sys

import pytest

MIXED_TYPES_QUERY = (
    "SELECT 1 n, 'inf'::DOUBLE big, '=1+1' AS text, -2 AS minus, NULL AS none, [1] AS list, '7'::BIGNUM exact"
)


def test_sql_prints_json(cli):
    rows = json.loads(cli("sql", MIXED_TYPES_QUERY, "--format", "json").out)
    assert rows == [{"n": 1, "big": "inf", "text": "=1+1", "minus": -2, "none": None, "list": [1], "exact": "7"}]


def test_sql_prints_csv(cli):
    rows = list(csv.DictReader(io.StringIO(cli("sql", MIXED_TYPES_QUERY, "--format", "csv").out)))
    assert rows == [{"n": "1", "big": "inf", "text": "'=1+1", "minus": "-2", "none": "", "list": "[1]", "exact": "7"}]


def test_sql_prints_empty_result_as_json_list(cli):
    assert json.loads(cli("sql", "FROM networks", "--format", "json").out) == []


def test_sql_notes_truncation_of_long_table(cli):
    assert "first 2,000 rows" in cli("sql", "FROM range(3000)").out


@pytest.mark.parametrize("output_format", ["table", "csv", "json"])
@pytest.mark.parametrize(
    ("query", "expected_text"),
    [
        ("SHOW TABLES", "distribution"),
        ("DESCRIBE networks", "is_lonn"),
        ("EXPLAIN SELECT 1", "plan"),
        ("CREATE TABLE t AS SELECT 41 AS a, 'é;' AS b; SELECT a + 1 FROM t; -- done", "42"),
        ("SELECT 1 AS a, 23 AS a, now() AS result", "23"),
    ],
)
def test_sql_prints_result_of_any_statement(cli, query, expected_text, output_format):
    assert expected_text in cli("sql", query, "--format", output_format).out


def test_sql_reads_query_from_file_with_byte_order_mark(cli, write):
    assert "42" in cli("sql", "--file", write("SELECT 42", "query.sql", "utf-8-sig")).out


def test_sql_reads_query_from_stdin(cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"SELECT 43")))
    assert "43" in cli("sql").out


def test_sql_notes_landscapes_omitted_from_view(cli, paper):
    result = cli("sql", "SELECT count(*) FROM members WHERE landscape > 'gridworld-3'", "-w", paper.path)
    assert result.code == 0
    assert "'gridworld-4', 'gridworld-full' have no records" in result.err


def test_sql_escapes_formula_in_csv_header(cli):
    assert cli("sql", 'SELECT 1 AS "=2+2"', "--format", "csv").out == "'=2+2\n1\n"


def test_sql_escapes_control_characters_in_header(cli):
    assert "\\x1b[31mred" in cli("sql", 'SELECT 1 AS "\x1b[31mred"').out


def test_sql_uses_utf_8_in_pipes_under_any_locale(paper):
    result = subprocess.run(
        [sys.executable, "-m", "polyland", "sql", "--format", "csv", "-w", paper.path],
        input="SELECT 'é→' AS a, length('é→') AS b".encode(),
        capture_output=True,
        env=os.environ | {"PYTHONIOENCODING": "latin-1"},
    )
    assert result.stdout.decode() == "a,b\né→,2\n"


@pytest.mark.parametrize(
    ("output_format", "expected_output"),
    [
        ("table", "a\n1\n\nCount\n    2\n"),
        ("csv", "a\n1\n\nCount\n2\n"),
        ("json", '[\n{"a":1}\n]\n[\n{"Count":2}\n]\n'),
    ],
)
def test_sql_prints_each_select_and_no_status(cli, output_format, expected_output):
    script = "CREATE TABLE t AS SELECT 1 AS a; FROM t; SELECT 2 AS Count; COPY t TO 't.csv'"
    assert cli("sql", script, "--format", output_format).out == expected_output


def test_sql_prints_status_of_script_without_select(cli):
    assert cli("sql", "SET threads = 1; COPY (FROM range(3)) TO 't.csv'", "--format", "csv").out == "Count\n3\n"


def test_sql_runs_nothing_of_script_with_syntax_error(cli, tmp_path):
    result = cli("sql", "COPY (SELECT 1) TO 't.csv';\nSELEC 2")
    assert "LINE 2" in result.err
    assert not (tmp_path / "t.csv").exists()


def test_sql_stops_at_first_failing_statement(cli):
    result = cli("sql", "SELECT 41; FROM missing; SELECT 43", "--format", "csv")
    assert result.code == 1
    assert result.out == "41\n41\n"


def test_sql_rejects_invalid_unicode(cli):
    assert "Character 9 of the query is not valid UTF-8" in cli("sql", "SELECT '\udcff'").err


def test_sql_streams_csv_of_several_batches(cli):
    assert cli("sql", "FROM range(40000)", "--format", "csv").out.split()[1:] == [str(n) for n in range(40000)]


@pytest.mark.parametrize(
    ("script", "expected_subject"),
    [
        ("CREATE TABLE best AS FROM networks", "table 'best'"),
        ("CREATE TEMP VIEW v AS SELECT 1; FROM v", "view 'v'"),
        ("CREATE MACRO twice(x) AS 2 * x; CREATE SEQUENCE s", "macro 'twice', sequence 's'"),
        ("CREATE TYPE mood AS ENUM ('a'); CREATE SCHEMA mine", "schema 'mine', type 'mood'"),
        ('CREATE TABLE "a ""b" AS PIVOT (SELECT 1 AS x) ON x', "table 'a \"b'"),
        ("ATTACH ':memory:' AS other; CREATE TABLE other.t (a INT)", "table 't'"),
    ],
)
def test_sql_notes_object_created_in_memory(cli, script, expected_subject):
    assert f"Note: {expected_subject} will not last" in cli("sql", script).err


@pytest.mark.parametrize(
    "script",
    [
        "COPY (FROM networks) TO 'networks.csv'",
        "ATTACH 'mine.duckdb'; CREATE TABLE mine.networks AS FROM networks",
        "CREATE TABLE t (a INT); DROP TABLE t",
        "PIVOT (SELECT 1 AS x) ON x",
    ],
)
def test_sql_gives_no_note_if_nothing_stays_in_memory(cli, script):
    result = cli("sql", script)
    assert result.code == 0
    assert "will not last" not in result.err


def test_sql_saves_replaces_and_drops_view(cli, warehouse):
    assert cli("sql", "--save", "answer", "SELECT 41").out.startswith("Saved")
    assert cli("sql", "--save", "answer", "SELECT 42").out.startswith("Replaced")
    assert warehouse.saved_views() == {"answer": "SELECT 42"}
    assert cli("sql", "--drop", "answer").code == 0
    assert warehouse.saved_views() == {}


@pytest.mark.parametrize("arguments", [["SELECT 1"], ["--save", "other"], ["--file", "query.sql"]])
def test_sql_rejects_drop_with_other_input(cli, warehouse, arguments):
    warehouse.save_view("answer", "SELECT 42")
    assert "--drop takes no" in cli("sql", "--drop", "answer", *arguments).err
    assert list(warehouse.saved_views()) == ["answer"]
