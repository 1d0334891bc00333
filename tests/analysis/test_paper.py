"""The paper's instances, compared with the results of an independent implementation."""

import json

import pytest

from polyland.environments import builtin
from tests.helpers import SHARED, fetch_column, fetch_rows

# The (fitness, size) of each network, best first.
EXPECTED_NETWORKS = {
    "vacuum": [(3, 243), (4, 81), (10, 6237)],
    "maze-1": [(44, 243), (28, 27), (-8, 6291)],
    "maze-2": [(47, 243), (33, 27), (-6, 4536), (-10, 1755)],
    "maze-3": [(44, 27), (-8, 1755), (-10, 27), (-14, 216), (-16, 4536)],
    "maze-4": [(72, 27), (-3, 234), (-5, 117), (-6, 540), (-7, 3564), (-8, 1458), (-11, 117), (-12, 27), (-13, 477)],
    "maze-5": [
        *[(82, 9), (42, 6), (-2, 450), (-3, 6), (-3, 3), (-4, 144), (-5, 1476)],
        *[(-6, 3627), (-7, 540), (-8, 3), (-10, 6), (-12, 36), (-13, 18), (-14, 237)],
    ],
    "gridworld-1": [(4, 16), (15, 4080)],
    "gridworld-2": [(6, 16777216), (8, 1048576), (15, 68701650944)],
    "gridworld-3": [(6, 8192), (15, 16769024)],
    "gridworld-4": [(8, 2097152), (15, 68717379584)],
}
MAP_PROBLEM_NAMES = [name for name in builtin.BUILTIN_PROBLEM_NAMES if name not in ("vacuum", "sutton")]


def read_mismatches(cli, paper):
    """Return the rows of ``polyland paper`` whose computed and published values differ."""
    rows = json.loads(cli("paper", "--format", "json", "-w", paper.path).out)
    return [row for row in rows if not row["matches"]]


@pytest.mark.parametrize("name", builtin.PAPER_PROBLEM_NAMES)
def test_networks_have_expected_fitness_and_size(paper, name):
    networks = [(row["fitness"], row["size"]) for row in fetch_rows(paper[name].networks)]
    assert sorted(networks) == sorted(EXPECTED_NETWORKS[name])


@pytest.mark.parametrize("name", builtin.PAPER_PROBLEM_NAMES)
def test_networks_are_ordered_best_first(paper, name):
    expected_fitness = [fitness for fitness, _size in EXPECTED_NETWORKS[name]]
    assert fetch_column(paper[name].networks, "fitness") == expected_fitness


@pytest.mark.parametrize("name", builtin.PAPER_PROBLEM_NAMES)
def test_best_network_is_only_lonn(paper, name):
    is_best_lonn, *other_flags = fetch_column(paper[name].networks, "is_lonn")
    assert is_best_lonn is True
    assert set(other_flags) == {False}


def test_paper_differs_only_in_three_known_contradictions(cli, paper):
    mismatches = read_mismatches(cli, paper)
    assert [(row["instance"], row["computed"], row["published"]) for row in mismatches] == [
        ("gridworld-4", "0.0031%", "0.0003%"),
        ("gridworld-3", "6", "8"),
        ("gridworld-4", "15", "20"),
    ]


def test_paper_prints_each_contradiction_and_full_gridworld(cli, paper):
    reasons = [row["reason"] for row in read_mismatches(cli, paper)]
    result = cli("paper", "-w", paper.path)
    assert result.code == 0
    assert "gridworld-full" in result.out
    assert [reason in result.out for reason in reasons] == [True, True, True]


def test_verify_finds_that_both_routes_agree(paper):
    results = paper.verify()
    assert [result for result in results if not result.ok] == []
    assert sum("both routes" in result.checked for result in results) == 8


@pytest.mark.skipif(not SHARED.exists(), reason="needs the reference maps")
@pytest.mark.parametrize("name", MAP_PROBLEM_NAMES)
def test_builtin_map_equals_reference_map(paper, name):
    expected_rows = (SHARED / "paper/maps" / f"{name}.txt").read_text().split()
    assert paper[name].snapshot.load_environment().grid_layout.rows == expected_rows
