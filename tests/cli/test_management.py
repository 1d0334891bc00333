"""The commands ``tag``, ``rename``, ``copy`` and ``remove``."""

import io
import shutil
import subprocess
import sys

import pytest

from polyland import Warehouse
from polyland.store.catalog import UNFINISHED_MARKER_NAME
from tests.helpers import read_directory_contents
from tests.store.test_format import FIXTURE_DIRECTORY

NAMES = ["cheese-slip=0.1", "cheese-slip=0.2", "gridworld-4"]
FIRST, SECOND, PLAIN = NAMES

pytestmark = pytest.mark.filterwarnings("ignore::polyland.PolylandWarning")


class TerminalInput(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def store_landscapes(warehouse):
    for name in NAMES:
        shutil.copytree(FIXTURE_DIRECTORY / "format-1/table", warehouse.path / name)


def read_nonempty_tags(warehouse):
    tags_by_name = {name: warehouse[name].snapshot.manifest.tags for name in warehouse.names()}
    return {name: tags for name, tags in tags_by_name.items() if tags}


@pytest.mark.parametrize(
    ("arguments", "expected_names", "expected_tags"),
    [
        ([PLAIN, "a=1", "b=x=y"], [PLAIN], {"a": "1", "b": "x=y"}),
        ([PLAIN, FIRST, "study=pilot"], [PLAIN, FIRST], {"study": "pilot"}),
        ([PLAIN, "cheese-slip=*", "slip=0.1"], NAMES, {"slip": "0.1"}),
        (["--all", "note=why?"], NAMES, {"note": "why?"}),
        ([PLAIN, "--tag", FIRST], [PLAIN], {"cheese-slip": "0.1"}),
    ],
)
def test_tag_tells_names_from_tags(cli, warehouse, arguments, expected_names, expected_tags):
    assert cli("tag", *arguments).code == 0
    assert read_nonempty_tags(warehouse) == dict.fromkeys(expected_names, expected_tags)


def test_tag_accepts_a_key_in_use_that_resembles_a_name(cli, warehouse):
    warehouse.tag(FIRST, {"cheese": "old"})
    assert cli("tag", FIRST, "cheese=new").code == 0
    assert read_nonempty_tags(warehouse) == {FIRST: {"cheese": "new"}}


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (["tag", FIRST, "cheese-slip=0.25", "a=1"], "Did you mean 'cheese-slip=0.2'"),
        (["tag", FIRST, "chese-slip=0.2"], "mistyped name"),
        (["tag", FIRST, "gridworld=4", "a=1"], "mistyped name"),
        (["tag", FIRST, "lake-size=*", "a=1"], "mistyped name"),
        (["tag", "cheese-slip=0.3", "a=1"], "No landscape named 'cheese-slip=0.3'"),
        (["tag", FIRST, "b=2", "--tag", "a=1"], "No landscape named 'b=2'"),
        (["tag", FIRST, "a=1", SECOND], "Names come before tags"),
        (["tag", "--all", FIRST], "not both"),
        (["tag", FIRST, "a=1", "a=2"], "two values"),
        (["tag", FIRST, "a=1", "--remove", "a"], "both set and given to --remove"),
        (["tag"], "Give the name"),
        (["rename", FIRST, SECOND], "already stored"),
        (["copy", "--to", "backup"], "Give the name"),
        (["copy", FIRST, "--to", "warehouse"], "--to must be another warehouse"),
        (["remove"], "Give the name"),
        (["remove", FIRST, "gridworld-5"], "Did you mean 'gridworld-4'"),
        (["remove", FIRST, "lake-*", "--yes"], "matches 'lake-*'"),
        (["remove", FIRST, "--all", "--yes"], "not both"),
        (["remove", "cheese-*"], "Give --yes to remove 2 landscapes"),
        (["remove", "--all"], "Give --yes to remove 3 landscapes"),
    ],
)
def test_rejected_command_changes_nothing(cli, warehouse, monkeypatch, arguments, expected_text):
    monkeypatch.setattr(sys, "stdin", io.StringIO("y\n"))
    expected_contents = read_directory_contents(warehouse.path)
    result = cli(*arguments)
    assert result.code == 1
    assert expected_text in result.err
    assert read_directory_contents(warehouse.path) == expected_contents


def test_tag_without_tags_prints_them(cli, warehouse):
    warehouse.tag(FIRST, {"study": "[bold]"})
    rows = [line.split() for line in cli("tag", FIRST, SECOND).out.splitlines()]
    assert rows == [["landscape", "key", "value"], [FIRST, "study", "[bold]"]]


def test_tag_removes_a_key_and_notes_one_that_no_landscape_has(cli, warehouse):
    warehouse.tag(FIRST, {"study": "pilot", "seed": 1})
    result = cli("tag", "--all", "--remove", "seed", "--remove", "studie")
    assert read_nonempty_tags(warehouse) == {FIRST: {"study": "pilot"}}
    assert "Did you mean 'study'" in result.err


def test_rename_renames_the_landscape(cli, warehouse):
    cli("rename", PLAIN, "other")
    assert warehouse.names() == [FIRST, SECOND, "other"]


def test_copy_replaces_only_with_the_option(cli, warehouse):
    cli("copy", "cheese-*", "--to", "backup")
    assert Warehouse("backup").names() == [FIRST, SECOND]
    warehouse.tag(FIRST, {"study": "pilot"})
    assert "Give --replace" in cli("copy", "--all", "--to", "backup").err
    cli("copy", "--all", "--to", "backup", "--replace")
    assert read_nonempty_tags(Warehouse("backup")) == {FIRST: {"study": "pilot"}}


@pytest.mark.parametrize(("answer", "expected_names"), [("y\n", [PLAIN]), ("n\n", NAMES), ("\n", NAMES), ("", NAMES)])
def test_remove_lists_the_matches_and_follows_the_answer(cli, warehouse, monkeypatch, answer, expected_names):
    monkeypatch.setattr(sys, "stdin", TerminalInput(answer))
    result = cli("remove", "cheese-*")
    assert result.err.startswith(f"{FIRST}\n{SECOND}\nRemove 2 landscapes")
    assert warehouse.names() == expected_names


def test_remove_all_with_yes_does_not_ask(cli, warehouse):
    cli("remove", "--all", "--yes")
    assert warehouse.names() == []


def test_remove_reads_a_stored_name_with_a_wildcard_as_that_name(cli, warehouse):
    warehouse.rename(PLAIN, "cheese-*")
    cli("remove", "cheese-*")
    assert warehouse.names() == [FIRST, SECOND]


@pytest.mark.parametrize("name", ["unfinished", "cheese-*"])
def test_remove_deletes_the_files_of_an_unfinished_ingest(cli, warehouse, name):
    directory = warehouse.rename(PLAIN, name).snapshot.directory
    (directory / "manifest.json").rename(directory / UNFINISHED_MARKER_NAME)
    cli("remove", name)
    assert not directory.exists()
    assert warehouse.names() == [FIRST, SECOND]


def test_management_does_not_load_numba(warehouse):
    script = (
        "import sys, polyland; warehouse = polyland.Warehouse(sys.argv[1]); warehouse.tag('*', {'a': 1}); "
        "warehouse.rename('gridworld-4', 'x'); warehouse.copy('x', 'backup'); print('numba' in sys.modules)"
    )
    command = [sys.executable, "-c", script, warehouse.path]
    assert subprocess.check_output(command, cwd=warehouse.path.parent, text=True) == "False\n"
