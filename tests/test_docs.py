"""The manual names every command, option, view, column, figure and algorithm, and its examples run."""

import re
import shlex
import subprocess

import pytest
import typer

from polyland.analysis.search.runtimes import ALGORITHMS
from polyland.cli.main import create_app
from polyland.presentation.figures.kinds import FIGURE_KINDS
from polyland.store.schema import VIEWS
from tests.column_reference import render_column_reference
from tests.helpers import ROOT

MANUAL_PAGES = sorted(ROOT.glob("docs/*.md"))
PAGES = [ROOT / "README.md", *MANUAL_PAGES]
MANUAL_TEXT = "\n".join(page.read_text() for page in MANUAL_PAGES)
COMMANDS = typer.main.get_command(create_app()).commands


def read_code_blocks(page, language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL))


@pytest.mark.parametrize("command_name", COMMANDS)
def test_command_has_a_section_and_an_example(command_name):
    assert re.search(rf"^## .*`{command_name}\b", (ROOT / "docs/commands.md").read_text(), re.MULTILINE)
    assert f"Example: polyland {command_name}" in COMMANDS[command_name].help


@pytest.mark.parametrize("command_name", COMMANDS)
def test_every_option_of_a_command_is_documented(command_name):
    spellings = []
    for parameter in COMMANDS[command_name].params:
        spellings += parameter.opts + parameter.secondary_opts
    flags = [spelling for spelling in spellings if spelling.startswith("-")]
    assert "--warehouse" in flags
    assert [flag for flag in flags if f"`{flag}" not in MANUAL_TEXT] == []


def test_column_reference_is_that_of_the_declared_views():
    assert (ROOT / "docs/columns.md").read_text() == render_column_reference()


def test_every_view_is_in_the_overview_of_views():
    first_cells = re.findall(r"^\| (.*?) \|", (ROOT / "docs/views.md").read_text(), re.MULTILINE)
    assert [name for name in VIEWS if f"`{name}`" not in " ".join(first_cells)] == []


def test_every_figure_and_algorithm_is_documented():
    assert [name for name in [*FIGURE_KINDS, *ALGORITHMS] if f"| `{name}` |" not in MANUAL_TEXT] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_of_a_page_exist(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", [page for page in PAGES if page.name != "queries.md"], ids=lambda page: page.name)
def test_examples_of_a_page_run(page, cli):
    for line in read_code_blocks(page, "sh").splitlines():
        if line.startswith("polyland "):
            # The section findings of the benchmarks runs the study of memory and slip at its full size.
            arguments = shlex.split(line.replace("memory=1,2 --sweep slip", "memory=1 --sweep slip"), comments=True)
            result = cli(*arguments[1:])
            assert result.code == 0, (line, result.err)
        elif not line.startswith(("python3 -m venv", "source ")):
            subprocess.run(line, shell=True, check=True)
    script = read_code_blocks(page, "python")
    exec(script.replace("range(1000)", "range(5)"), {})
