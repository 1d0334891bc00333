"""The parts of ``polyland shell``, in this process."""

import io
import re

import pytest
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document

from polyland.cli.options import OutputFormat
from polyland.cli.shell.completion import SqlCompleter
from polyland.cli.shell.history import PersistentHistory, get_history_path
from polyland.cli.shell.parsing import is_input_complete
from polyland.cli.shell.prompt import evaluate_input
from polyland.cli.shell.session import Session
from polyland.store.schema import MACROS, VIEWS


@pytest.fixture
def session(warehouse):
    return Session(warehouse, OutputFormat.CSV, is_interactive=True)


@pytest.fixture
def submit(session, capsys):
    """Return a function that runs one input of ``session``, and gives its captured output."""

    def submit_input(text):
        evaluate_input(session, text)
        return capsys.readouterr()

    return submit_input


def list_completions(session, text):
    """Return the completions at the cursor, which is "|" in ``text`` or else its end."""
    before_cursor, _, after_cursor = text.partition("|")
    document = Document(before_cursor + after_cursor, len(before_cursor))
    return [completion.text for completion in SqlCompleter(session).get_completions(document, CompleteEvent())]


@pytest.mark.parametrize(
    "text",
    ["", "-- note", "SELECT 'é';", "SELECT 1; -- it's", "SELECT 1; /* a */", ".help", "exit", "SELECT 1;\n.save it's"],
)
def test_input_is_complete(text):
    assert is_input_complete(text)


@pytest.mark.parametrize(
    "text",
    [
        "SELECT 1",
        "SELECT 'a;",
        'SELECT "a;',
        "SELECT $$a;",
        "SELECT 1 -- a;",
        "SELECT 1; /* a;",
        "SELECT 1; SELECT 2",
        "SELECT t\n.help",
        "SELECT 'a;\nexit",
        ".views\nSELECT 1",
    ],
)
def test_input_is_incomplete(text):
    assert not is_input_complete(text)


def test_pasted_script_runs_statements_and_commands_in_order(submit):
    output = submit("SELECT 1 AS a; SELECT ';'\nAS b;\n.format json\nSELECT 3 AS c;")
    assert output.out == 'a\n1\nb\n;\n[\n{"c":3}\n]\n'


@pytest.mark.parametrize("output_format", OutputFormat)
def test_each_statement_gets_row_count_and_time(submit, output_format):
    output = submit(f".format {output_format}\nSET threads = 1; FROM range(3); SELECT 1; FROM range(0);")
    summaries = re.findall(r"^(.*) \(\d+\.\d+ s\)$", output.err, re.MULTILINE)
    assert summaries == ["Done", "3 rows", "1 row", "0 rows"]


def test_table_of_unbounded_result_has_first_rows_only(submit):
    output = submit(".format table\n.rows 2\nFROM range(1e15::BIGINT);")
    assert output.out.split() == ["range", "0", "1"]
    assert "First 2 rows of more" in output.err


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("FROM missing; SELECT 1;", "missing does not exist"),
        ("SELECT 1; SELEC 2;", "syntax error"),
        ("SELECT 1;\n.veiws", "Did you mean '.views'?"),
        (".describe netwrks", "Did you mean 'networks'?"),
        (".describe", "needs an argument"),
        (".quit now", "takes no argument"),
        (".format jsn", "Did you mean 'json'?"),
        (".rows 0", "integer from 1"),
        (".save best", "none has succeeded"),
    ],
)
def test_bad_input_prints_one_error_and_no_result(submit, text, expected_message):
    output = submit(text)
    assert len(re.findall("^Error: ", output.err, re.MULTILINE)) == 1
    assert expected_message in output.err
    assert output.out == ""


def test_session_is_usable_after_error_while_streaming(submit):
    assert "late" in submit("SELECT if(range < 300000, 1, error('late')) FROM range(400000);").err
    assert submit("SELECT 1 AS a;").out == "a\n1\n"


def test_aborted_transaction_can_be_rolled_back(submit, session):
    submit("BEGIN; FROM networks; SELECT error('abort');")
    assert "networks" in list_completions(session, "FROM net")
    assert submit("ROLLBACK; SELECT count(*) AS n FROM networks;").out == "n\n0\n"


@pytest.mark.parametrize("text", [".quit", ".exit", "exit", "QUIT;"])
def test_quit_ends_input(submit, text):
    with pytest.raises(EOFError):
        submit(text)


def test_note_on_transient_objects_appears_once(submit):
    first_output = submit("CREATE TABLE a AS FROM range(2);")
    assert "2 rows affected" in first_output.err
    assert "table 'a' will not last" in first_output.err
    assert "will not last" not in submit("CREATE TABLE b (x INT);").err


def test_save_keeps_last_successful_select(submit, warehouse):
    submit("SELECT 1; SELECT 42 AS answer; SHOW TABLES; FROM missing;")
    submit('.save "my view";')
    assert warehouse.saved_views() == {"my view": "SELECT 42 AS answer"}


def test_save_rejects_select_of_table_in_memory(submit, warehouse):
    assert "only in memory" in submit("CREATE TABLE networks (a INT); FROM networks;\n.save best").err
    assert warehouse.saved_views() == {}


def test_describe_prints_comments(submit):
    output = submit(".describe Networks").out
    assert VIEWS["networks"].comment in output
    assert VIEWS["networks"].column_comments["is_lonn"] in output


@pytest.mark.parametrize("name", ["mine", "networks"])
def test_describe_prints_columns_of_own_table(submit, name):
    assert re.search(r"cost +DOUBLE", submit(f"CREATE TABLE {name} (cost DOUBLE);\n.describe {name}").out)


def test_views_lists_each_view_table_and_macro_once(submit, warehouse):
    warehouse.save_view("answer", "SELECT 42")
    submit("CREATE TABLE mine AS FROM networks; SHOW TABLES;")
    names = [line.split()[0] for line in submit(".views").out.splitlines()[1:]]
    assert names == [*VIEWS, "answer", "mine", *MACROS]


@pytest.mark.parametrize(
    ("text", "expected_first"),
    [
        ("FROM distr", "distribution"),
        ("FROM ans", "answer"),
        ("FROM my", '"my table"'),
        ('FROM "my t', '"my table"'),
        ("SELECT unit_c", "unit_cost"),
        ('SELECT ord| FROM "my table"', '"order"'),
        ("SELECT to| FROM answer", "total_cost"),
        ("SELECT get_f", "get_fitness"),
        ("SELECT is_| FROM networks", "is_lonn"),
        ("FROM networks; SELECT is_| FROM optimum; FROM landscapes", "is_proven"),
        ("SELECT o.is_| FROM networks n, optimum AS o", "is_proven"),
        ("SELECT 'it''s', is_| FROM optimum", "is_proven"),
        ("sele", "select"),
        ("SELE", "SELECT"),
        (".desc", "describe"),
        (".describe bas", "basins"),
        (".format j", "json"),
    ],
)
def test_completion_ranks_expected_name_first(session, submit, warehouse, text, expected_first):
    warehouse.save_view("answer", "SELECT 42 AS total_cost")
    submit('CREATE TABLE "my table" (unit_cost INT, "order" INT);')
    assert list_completions(session, text)[0] == expected_first


@pytest.mark.parametrize(
    ("prefix", "expected_names"), [("", ["it''s b", "other"]), ("it", ["it''s b"]), ("it''s ", ["it''s b"])]
)
def test_completion_in_string_gives_escaped_landscapes(session, monkeypatch, prefix, expected_names):
    monkeypatch.setattr(session.warehouse, "names", lambda: ["it's b", "other"])
    assert list_completions(session, f"FROM networks WHERE landscape = '{prefix}") == expected_names


def test_history_file_is_private(tmp_path):
    PersistentHistory(tmp_path / "history").append_string("SELECT 1;")
    assert (tmp_path / "history").stat().st_mode & 0o777 == 0o600


def test_history_works_without_writable_directory(write, capsys):
    history = PersistentHistory(write("", "file") / "history")
    history.append_string("SELECT 1;")
    assert history.get_strings() == ["SELECT 1;"]
    assert "history will not be saved" in capsys.readouterr().err


def test_history_path_ignores_relative_state_directory(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_STATE_HOME", "warehouse")
    assert get_history_path() == tmp_path / ".local/state/polyland/history"


def test_shell_runs_piped_script_like_sql(cli, monkeypatch):
    script = "CREATE TABLE t AS SELECT 1 AS a; FROM t; SELECT 2 AS b; FROM missing"
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(script.encode())))
    assert cli("shell", "--format", "csv") == cli("sql", script, "--format", "csv")


@pytest.mark.parametrize(
    ("query", "expected_warning"),
    [("SELECT count(*) FROM members;", "have no records"), ("FROM optimum WHERE landscape = 'vacum';", "Did you mean")],
)
def test_warning_appears_for_every_query(cli, paper, query, expected_warning):
    assert cli("sql", query * 3, "-w", paper.path).err.count(expected_warning) == 3
