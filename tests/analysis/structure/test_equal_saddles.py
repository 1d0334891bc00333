"""Tests the saddle between LONNs of equal fitness. ``test_analyse`` also compares it with the reference."""

from random import Random

import pytest

from tests.helpers import read_view
from tests.reference.landscape import ReferenceLandscape
from tests.reference.problems import PolicyResult, list_policies

EQUAL_COLUMNS = "equal_saddle, equal_joins, equal_note"
LINE = {"policy": list("abcde"), "fitness": [5.0, 2.0, 5.0, 1.0, 7.0]}
LINE_OPTIONS = {"alphabet": "abcde", "neighbourhood": "step"}


def read_equal_saddles(landscape):
    landscape.analyse()
    return read_view(landscape, "barriers", f"network, {EQUAL_COLUMNS}")


def test_analyse_gives_saddle_between_equal_lonns(warehouse):
    assert read_equal_saddles(warehouse.ingest(LINE, "line", **LINE_OPTIONS)) == [
        {"network": 1, "equal_saddle": None, "equal_joins": None, "equal_note": "No other LONN is equal."},
        {"network": 2, "equal_saddle": 2, "equal_joins": 3, "equal_note": None},
        {"network": 3, "equal_saddle": 2, "equal_joins": 2, "equal_note": None},
    ]


def test_analyse_of_summit_notes_equal_saddle_below_floor(warehouse):
    rows = read_equal_saddles(warehouse.ingest(LINE, "summit", floor=3, **LINE_OPTIONS))
    assert [row["equal_note"] for row in rows[1:]] == ["The saddle is below the floor."] * 2


def test_analyse_notes_equal_lonns_without_path(warehouse):
    table = {"policy": list("abde"), "fitness": [5.0, 2.0, 5.0, 1.0]}
    rows = read_equal_saddles(warehouse.ingest(table, "gap", **LINE_OPTIONS))
    assert [row["equal_note"] for row in rows] == ["No path leads to an equal LONN."] * 2


@pytest.mark.parametrize("minimise", [False, True])
def test_equal_saddles_match_reference_with_many_tied_lonns(warehouse, minimise):
    generator = Random(minimise)
    alphabets = ["abcdefghijklmnopqr"] * 2
    results = {policy: PolicyResult(float(generator.randrange(14))) for policy in list_policies(alphabets)}
    table = {"policy": list(results), "fitness": [result.fitness for result in results.values()]}
    landscape = warehouse.ingest(table, "grid", alphabet=alphabets[0], neighbourhood="step", minimise=minimise)
    landscape.analyse()
    expected = ReferenceLandscape(results, alphabets, "step", minimise).list_barriers()
    assert read_view(landscape, "barriers", "network, saddle, joins, equal_saddle, equal_joins") == expected


def test_analyse_command_prints_equal_saddle_of_global_optima(warehouse, cli):
    warehouse.ingest(LINE | {"fitness": [7.0, 2.5, 7.0, 1.0, 5.0]}, "line", **LINE_OPTIONS)
    rows = [line.split() for line in cli("analyse", "line").out.splitlines()]
    assert ["1", "7", "Nothing", "is", "better.", "2.5", "2"] in rows


def test_report_has_equal_saddles(warehouse, tmp_path):
    warehouse.ingest(LINE, "line", **LINE_OPTIONS)
    assert "equal saddle" in warehouse.report(["line"], tmp_path / "page.html").read_text()
