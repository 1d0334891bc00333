"""``ingest --sweep`` and ``--tag``, and the commands that take patterns."""

import csv
import json

import numpy as np
import pytest

from polyland import SettingError
from polyland.cli.sweep_arguments import parse_sweep_arguments

CORRIDOR = "view: 4\nhorizon: 6\nS.G\n"


@pytest.mark.parametrize(
    ("argument", "expected_grid"),
    [
        ("slip=0, 0.10,1e-3", {"slip": [0, 0.1, 0.001]}),
        ("horizon=1e2,inf", {"horizon": [100, np.inf]}),
        ("weight-range=2", {"weight_range": [2]}),
        ("memory=none,2", {"memory": [None, 2]}),
        ("trim=True,false", {"trim": [True, False]}),
        ("alphabet=10,012", {"alphabet": ["10", "012"]}),
        ('sheet="a,b","1.10",007,it\'s,Bob\'s', {"sheet": ["a,b", "1.10", "007", "it's", "Bob's"]}),
        ('desc=["SF","HG"],["S]"]', {"desc": [["SF", "HG"], ["S]"]]}),
    ],
)
def test_sweep_argument_is_parsed_as_its_option(argument, expected_grid):
    assert parse_sweep_arguments([argument]) == expected_grid


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["slip"], "takes KEY=V1"),
        (["slip=0,,1"], "empty value"),
        (["slip=0", "slip=1"], "swept twice"),
        (["memory=1.5"], "an integer"),
        (["discount=high"], "a number"),
        (["trim=maybe"], "true or false"),
        (["desc=[1,2"], "do not match"),
    ],
)
def test_malformed_sweep_argument_is_rejected(arguments, expected_message):
    with pytest.raises(SettingError, match=expected_message):
        parse_sweep_arguments(arguments)


def test_python_resumes_sweep_of_command(cli, warehouse, write):
    path = write(CORRIDOR, "c.txt")
    cli("ingest", path, "--sweep", "slip=0.00,0.30", "--sweep", "discount=1")
    outcomes = warehouse.sweep(path, {"slip": [0.0, 0.1 + 0.2], "discount": [1.0]})
    assert [outcome.name for outcome in outcomes] == ["c-slip=0-discount=1", "c-slip=0.3-discount=1"]
    assert len(warehouse.names()) == 2


def test_sweep_reports_unreadable_source_once_and_stores_the_others(cli, warehouse):
    result = cli("ingest", "missing.txt", "vacuum", "--sweep", "horizon=3,4")
    assert result.code == 1
    assert len(result.err.splitlines()) == 1
    assert "Stored 2 of 4 combinations." in result.out
    assert warehouse.names() == ["vacuum-horizon=3", "vacuum-horizon=4"]


@pytest.mark.parametrize("command", [["ingest"], ["optimise"], ["sample", "--samples", "50"]])
def test_command_stores_and_prints_tags(cli, command):
    assert "Tags: a=[red]1, b=x=y" in cli(*command, "vacuum", "--tag", "b=x=y", "--tag", "a=[red]1").out


@pytest.fixture
def swept_cli(cli, warehouse):
    """Return ``cli`` on two swept landscapes, and one with only a best policy that sorts before them."""
    warehouse.sweep("vacuum", {"horizon": [4, 5]})
    warehouse.optimise("vacuum", "best")
    return cli


def test_list_prints_tags_of_matching_landscapes(swept_cli):
    _, *lines = swept_cli("list", "vacuum-*").out.splitlines()
    assert [line.split()[-1] for line in lines] == ["horizon=4", "horizon=5"]


def test_analyse_continues_after_failure(swept_cli, warehouse):
    result = swept_cli("analyse", "--all")
    assert result.code == 1
    assert "'best' has only a best policy" in result.err
    header, *lines = result.out.partition("\n\n")[0].splitlines()
    rows = [dict(zip(header.split(), line.split(), strict=True)) for line in lines]
    expected_counts = {name: str(warehouse[name].summary().networks) for name in warehouse.names("vacuum-*")}
    assert {row["landscape"]: row["networks"] for row in rows} == expected_counts


def test_search_of_pattern_equals_search_of_each_name(swept_cli):
    arguments = ["--algorithm", "random", "--runs", "5", "--format", "json"]
    rows = json.loads(swept_cli("search", "vacuum-*", *arguments).out)
    (expected_row,) = json.loads(swept_cli("search", "vacuum-horizon=5", *arguments).out)
    assert len(rows) == 2
    assert rows[1] == {"landscape": "vacuum-horizon=5", **expected_row}


def test_verify_checks_only_matching_landscapes(swept_cli):
    rows = csv.DictReader(swept_cli("verify", "*=5", "best", "--format", "csv").out.splitlines())
    assert [row["landscape"] for row in rows] == ["vacuum-horizon=5", "best"]


def test_report_of_pattern_shows_escaped_tags(cli, warehouse, tmp_path):
    warehouse.optimise("vacuum", tags={"note": "<b>"})
    cli("report", "vac*")
    assert "Tags: note=&lt;b&gt;" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["vacuum-*", "lon"], "draws one landscape; got 2"),
        (["best", "map", "--tag", "a"], "--tag applies only to the figure 'sweep'"),
        (["vacuum-*", "sweep", "--metric", "lons"], "Did you mean 'lonns'"),
        (["vacuum-*", "sweep", "--tag", "horizn"], "Did you mean 'horizon'"),
        (["best", "sweep"], "No tag varies"),
    ],
)
def test_plot_rejects_invalid_arguments(swept_cli, arguments, expected_message):
    result = swept_cli("plot", *arguments, "-o", "figure.png")
    assert result.code == 1
    assert expected_message in result.err
