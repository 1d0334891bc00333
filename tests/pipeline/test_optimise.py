"""``optimise``, the view ``optimum``, and the commands on a landscape that has no networks."""

import json
import math
import signal
import subprocess
import sys

import numpy as np
import pytest

from polyland import PolylandWarning, SettingError, SourceError, StoreError, Warehouse
from polyland.limits import Limits
from polyland.routes.optimum.search import Optimum
from tests.helpers import ROOT, fetch_rows, read_view

CORRIDOR = "S.o\n"
"""Fitness is the number of steps to the fruit, and is minimised. EE_ takes 2, and any other policy the horizon, 15."""
TIGER = ROOT / "docs/tiger.POMDP"
TABLE = {"policy": ["00", "01", "10", "11"], "fitness": [1.0, 4.0, 0.5, 2.0]}


def create_result(letters, fitness, bound, is_proven=False, was_interrupted=False):
    digits = np.array(["NESW".index(letter) for letter in letters], np.uint8)
    return Optimum(digits, fitness, bound, is_proven, was_interrupted)


def create_row(policy, fitness, bound, is_proven):
    return {"policy": policy, "fitness": fitness, "bound": bound, "is_proven": is_proven, "is_stochastic": False}


@pytest.fixture
def script_search(monkeypatch):
    """Return a function that makes the searches give these results in turn, and returns their initial policies."""

    def install_results(*results):
        initial_policies = []

        def return_next_result(environment, pool, time_limit_seconds, initial_policy, report_progress):
            result = results[len(initial_policies)]
            initial_policies.append(None if initial_policy is None else environment.space.format_digits(initial_policy))
            result = result() if callable(result) else result
            report_progress(result.fitness, result.bound)
            return result

        monkeypatch.setattr("polyland.pipeline.optimise.optimise_policy", return_next_result)
        return initial_policies

    return install_results


@pytest.fixture
def unproven(warehouse, script_search):
    script_search(create_result("NNN", 15.0, 1.0))
    return warehouse.optimise(CORRIDOR, "corridor")


def test_optimise_proves_the_shortest_path(warehouse):
    (row,) = read_view(warehouse.optimise(CORRIDOR, "corridor"), "optimum")
    assert row == create_row(row["policy"], 2, 2, is_proven=True)
    assert row["policy"].startswith("EE")


def test_optimise_prints_the_policy_by_name(cli):
    result = cli("optimise", TIGER)
    assert result.code == 0
    assert "fitness    -20, proven optimal" in result.out  # Listening for ever costs 1 / (1 - 0.95).
    assert "gap        0" in result.out
    assert "0: nothing yet" in result.out
    assert "listen" in result.out


def test_optimise_lists_a_long_policy_without_names_by_entry(cli, write):
    result = cli("optimise", write("horizon: 60\nS" + "." * 48 + "o\n"))
    rows = [line.split() for line in result.out.splitlines() if line[:1].isdigit()]
    assert rows == [[str(entry), "E"] for entry in range(49)]


def test_optimise_prints_the_row_as_json(cli, write):
    (row,) = json.loads(cli("optimise", write(CORRIDOR), "--format", "json").out)
    assert row == {"landscape": "map"} | create_row(row["policy"], 2, 2, is_proven=True)


def test_optimise_gives_the_best_row_of_a_table(warehouse):
    assert read_view(warehouse.optimise(TABLE, "high"), "optimum") == [create_row("01", 4, 4, is_proven=True)]
    landscape = warehouse.optimise(TABLE, "low", minimise=True)
    assert read_view(landscape, "optimum") == [create_row("10", 0.5, 0.5, is_proven=True)]


def test_optimise_rejects_a_source_without_a_model(warehouse):
    with pytest.raises(SourceError, match="needs a tabular model or a table"):
        warehouse.optimise("gym:CartPole-v1", levels=2)
    assert warehouse.names() == []


@pytest.mark.parametrize("time_limit", [-1, math.nan, "soon"])
def test_optimise_rejects_an_invalid_time_limit(warehouse, time_limit):
    with pytest.raises(SettingError, match="time_limit"):
        warehouse.optimise("vacuum", time_limit=time_limit)


def test_optimise_replaces_another_problem_only_on_request(warehouse):
    warehouse.optimise(CORRIDOR, "corridor")
    with pytest.raises(StoreError, match="another problem"):
        warehouse.optimise("S..o\n", "corridor")
    assert warehouse.optimise("S..o\n", "corridor", replace=True).summary().best == 3


def test_rerun_keeps_the_better_policy_and_the_tighter_bound(warehouse, script_search):
    initial_policies = script_search(
        create_result("ENN", 9.0, 1.0), create_result("WNN", 15.0, 1.5), create_result("SNN", 8.0, 0.0)
    )
    rows = [read_view(warehouse.optimise(CORRIDOR, "corridor"), "optimum")[0] for _ in range(3)]
    assert initial_policies == [None, "ENN", "ENN"]
    assert rows[1] == create_row("ENN", 9, 1.5, is_proven=False)
    assert rows[2] == create_row("SNN", 8, 1.5, is_proven=False)


def test_result_of_a_concurrent_writer_is_kept_if_better(warehouse, script_search):
    def finish_after_another_writer():
        warehouse.optimise(CORRIDOR, "corridor")
        return create_result("NNN", 15.0, 1.0)

    script_search(finish_after_another_writer, create_result("EEN", 2.0, 2.0, is_proven=True))
    assert read_view(warehouse.optimise(CORRIDOR, "corridor"), "optimum") == [create_row("EEN", 2, 2, is_proven=True)]


@pytest.mark.parametrize("first_command", ["optimise", "ingest", "sample"])
def test_known_optimum_needs_no_search(warehouse, script_search, first_command):
    options = {"samples": 50} if first_command == "sample" else {}
    getattr(warehouse, first_command)(CORRIDOR, "corridor", **options)
    initial_policies = script_search()
    assert warehouse.optimise(CORRIDOR, "corridor").summary().best == 2
    assert initial_policies == []


def test_interrupted_search_stores_its_result_with_a_warning(warehouse, script_search):
    script_search(create_result("NNN", 15.0, 1.0, was_interrupted=True))
    with pytest.warns(PolylandWarning, match="interrupted"):
        landscape = warehouse.optimise(CORRIDOR, "corridor")
    assert read_view(landscape, "optimum") == [create_row("NNN", 15, 1, is_proven=False)]


SLOW_SEARCH_SCRIPT = """
import time
import numpy as np
from polyland.cli.main import run
from polyland.pipeline import optimise
from polyland.routes.optimum.search import Optimum

def search_until_interrupted(environment, pool, time_limit_seconds, initial_policy, report_progress):
    try:
        report_progress(15.0, 1.0)
        time.sleep(60)
    except KeyboardInterrupt:
        time.sleep(1)
    return Optimum(np.zeros(3, np.uint8), 15.0, 1.0, False, True)

optimise.optimise_policy = search_until_interrupted
run()
"""


def test_command_logs_the_gap_and_outlasts_the_exit_timeout_after_ctrl_c(warehouse, write):
    command = [sys.executable, "-c", SLOW_SEARCH_SCRIPT, "optimise", write(CORRIDOR), "-w", warehouse.path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        status_line = next(line for line in process.stderr if "gap" in line)
        process.send_signal(signal.SIGINT)
        stdout, _ = process.communicate()
    assert status_line.startswith("Optimising: best 15, bound 1, gap 14, ")
    assert process.returncode == 130
    assert "15, not proven optimal" in stdout
    assert warehouse["map"].summary().policy == "NNN"


def test_view_spans_every_way_to_an_optimum(warehouse):
    warehouse.ingest(CORRIDOR, "complete")
    warehouse.ingest(CORRIDOR, "summit", floor=2)
    warehouse.sample(CORRIDOR, "sampled", samples=50)
    warehouse.optimise(CORRIDOR, "optimised")
    warehouse.sample(lambda policies: policies.sum(axis=1), "function", alphabet="01", length=3, samples=50)
    rows = warehouse.sql("SELECT landscape, policy[:2], fitness, bound, is_proven FROM optimum ORDER BY ALL").fetchall()
    assert rows == [(name, "EE", 2, 2, True) for name in ("complete", "optimised", "sampled", "summit")]


def test_ingest_supersedes_an_unproven_policy(warehouse, unproven):
    warehouse.ingest(CORRIDOR, "corridor")
    assert read_view(unproven, "optimum") == [create_row("EEN", 2, 2, is_proven=True)]


def test_unproven_policy_is_not_treated_as_the_optimum(warehouse, unproven, cli):
    assert fetch_rows(unproven.evaluate(["EEN"]).project("fitness, regret")) == [{"fitness": 2, "regret": None}]
    assert warehouse.overview().project("best_fitness, best_found, coverage").fetchall() == [(None, 15, "optimum")]
    assert "15 (unproven)" in cli("list").out
    assert "fitness    15, not proven optimal" in cli("show", "corridor").out
    assert repr(unproven.summary()) == "<Summary: coverage best policy only, best found 15, bound 1, gap 14>"
    with pytest.raises(SettingError, match="not known"):
        unproven.search("random", runs=1)


def test_default_policy_warns_unless_proven(unproven):
    with pytest.warns(PolylandWarning, match="not proven optimal: the gap is 14"):
        assert unproven.get_policy() == {0: 0, 1: 0, 2: 0}
    with pytest.warns(PolylandWarning, match="not proven optimal"):
        assert unproven.explain().policy == "NNN"


@pytest.mark.parametrize("has_estimates", [False, True])
def test_readers_work_without_networks(warehouse, cli, tmp_path, has_estimates):
    landscape = warehouse.optimise(CORRIDOR, "corridor")
    if has_estimates:
        warehouse.sample(CORRIDOR, "corridor", samples=50)
    summary = landscape.summary()
    assert (summary.best, summary.bound, summary.gap, summary.is_proven, summary.lonns) == (2, 2, 0, True, None)
    assert landscape.explain("NNN").regret == 13
    assert "fitness    2, proven optimal" in cli("show", "corridor").out
    assert "The optimum is 2, proven" in landscape._repr_html_()
    assert warehouse.verify("corridor")[0].ok
    assert "optimum.csv" in [path.name for path in landscape.export(tmp_path / "files", "csv").files]
    assert "2, proven optimal" in landscape.report(tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    "arguments",
    [
        ["analyse", "corridor"],
        ["compare", "corridor", "corridor"],
        ["export", "corridor", "graphs", "--format", "graphml"],
        ["plot", "corridor", "histogram", "-o", "figure.png"],
        ["plot", "corridor", "plateaus", "-o", "figure.png"],
        ["plot", "corridor", "lon", "-o", "figure.png"],
    ],
    ids=" ".join,
)
def test_command_that_needs_more_than_a_policy_says_so(unproven, cli, arguments):
    result = cli(*arguments)
    assert result.code == 1
    assert "'corridor' has only a best policy and a bound." in result.err


def test_sample_shows_the_best_policy_of_its_search_and_the_gap(tmp_path, cli):
    landscape = Warehouse(tmp_path / "unproven", limits=Limits(proof_work=0)).sample("maze-2", samples=50)
    (row,) = read_view(landscape, "optimum")
    assert not row["is_proven"]
    assert row["fitness"] <= 47 <= row["bound"]
    assert f"gap        {row['bound'] - row['fitness']:.6g}" in cli("show", "maze-2", "-w", tmp_path / "unproven").out


@pytest.mark.parametrize(("bound", "expected_gap"), [(1.0, "inf"), (-math.inf, "inf"), (math.inf, "0")])
def test_infinite_fitness_and_bound_are_stored_and_printed(warehouse, script_search, cli, bound, expected_gap):
    script_search(create_result("NNN", math.inf, bound))
    landscape = warehouse.optimise(CORRIDOR, "corridor")
    assert read_view(landscape, "optimum") == [create_row("NNN", math.inf, bound, is_proven=False)]
    assert f"gap        {expected_gap}\n" in cli("show", "corridor").out
    assert json.loads(cli("show", "corridor", "--format", "json").out)[0]["fitness"] == "inf"
    assert "inf (unproven)" in cli("list").out
