"""The text format of maps, their settings, and the generator of perfect mazes."""

import re

import numpy as np
import pytest
from scipy import ndimage

from polyland import Environment, PolylandError, perfect_maze
from polyland.environments.builtin import BUILTIN_PROBLEM_NAMES
from polyland.options import ProblemOptions
from polyland.readers.loader import load_source

GRIDWORLD_1 = "S..\n#.#\n#.o\n"


def load_problem(source, **options):
    return load_source(source, ProblemOptions(**options)).problem


@pytest.fixture(scope="module", params=BUILTIN_PROBLEM_NAMES)
def builtin_problem(request):
    return load_problem(request.param)


def test_builtin_problem_survives_json_round_trip(builtin_problem):
    restored_problem = Environment.from_json(builtin_problem.json_text)

    assert restored_problem.description == builtin_problem.description


def test_builtin_problem_has_integer_returns(builtin_problem):
    assert builtin_problem.has_integer_returns


def test_builtin_problem_has_read_only_transitions(builtin_problem):
    assert not builtin_problem.transitions.target.flags.writeable


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        pytest.param(GRIDWORLD_1.lower(), "utf-8", id="lower case"),
        pytest.param(GRIDWORLD_1.upper(), "utf-8", id="upper case"),
        pytest.param(GRIDWORLD_1.replace("\n", "\r\n"), "utf-8-sig", id="CRLF and byte order mark"),
        pytest.param(GRIDWORLD_1.replace("\n", "\r"), "utf-16", id="CR and UTF-16"),
        pytest.param(GRIDWORLD_1.replace("\n", "  \n\n"), "utf-8", id="trailing spaces"),
        pytest.param("\n\n" + GRIDWORLD_1 + "\n \n", "utf-8", id="empty lines"),
        pytest.param("  S..\n  #.#\n  #.o", "utf-8", id="indent"),
        pytest.param("#####\n#S..#\n##.##\n##.o#\n#####", "utf-8", id="outer wall"),
        pytest.param("#####\n#S  #\n## ##\n## o#\n#####", "utf-8", id="spaces as free cells"),
        pytest.param("S . .\n# . #\n# . o", "utf-8", id="space separators"),
        pytest.param("S;.;.\n#;.;#\n#;.;o\n;;", "utf-8", id="semicolon separators"),
        pytest.param("S\t.\t.\n#\t.\t#\n#\t.\to", "utf-8", id="tab separators"),
        pytest.param("Café garden, first try\n" + GRIDWORLD_1, "cp1252", id="title"),
        pytest.param("Horizon : 15\nNEIGHBORHOOD = Turn\n\n" + GRIDWORLD_1, "utf-8", id="default settings"),
    ],
)
def test_each_text_format_gives_same_problem(write, text, encoding):
    path = write(text, encoding=encoding)

    problem = load_problem(path, encoding=encoding)

    assert problem.description == load_problem("gridworld-1").description


@pytest.mark.parametrize(
    ("text", "message_pattern"),
    [
        ("", "no rows"),
        ("..G", "no start"),
        ("\nS.G\n.S.", "several starts.*line 2, column 1.*line 3, column 2"),
        ("start: any\nooo", "start: any needs a free cell without a goal or fruit"),
        ("start: any\n#G#", "start: any needs a free cell without a goal or fruit"),
        ("SGG", "several goals"),
        ("S..", "no goal or fruit"),
        ("S.G\n..o", "both a goal .G at line 1, column 3. and fruit .o at line 2, column 3"),
        ("S..\n..\n..G", "Ragged rows: at line 2, column 3"),
        ("horizon: 9\n  S.x\n  ..G", "'x' at line 2, column 5"),
        ("xyz\nS.G", "'x' at line 1, column 1"),
        ("S  .\n...G", "outer wall"),
        ("horizon: soon\nS.G", "horizon= must be .*, not 'soon'"),
        ("horizn: 5\nS.G", "line 1.*Did you mean 'horizon'"),
        ("horizon: 5\nhorizon: 6\nS.G", "second time"),
        ("distance: path\nS#G", "unreachable"),
        ("S" + "o" * 20, "limit"),
    ],
)
def test_invalid_map_is_rejected(write, text, message_pattern):
    with pytest.raises(PolylandError, match=message_pattern):
        load_problem(write(text))


@pytest.mark.parametrize(
    ("text", "message_pattern"),
    [
        pytest.param("S" + "." * 19 + "o", "at least 20 actions.*horizon=20", id="distant fruit"),
        pytest.param("S" + "." * 14 + "o", "would flatten.*From 16", id="fruit at the last step"),
        pytest.param("S" + "." * 100 + "G", "horizon=101", id="distant goal"),
        pytest.param("G...S" + "." * 60, "horizon=126", id="goal after a detour"),
    ],
)
def test_insufficient_default_horizon_is_rejected(write, text, message_pattern):
    with pytest.raises(PolylandError, match=message_pattern):
        load_problem(write(text))


def test_suggested_horizon_is_minimum_at_which_some_policy_completes(warehouse, write):
    rows = ["S" + "." * 100 + "#", "#" * 100 + "..", "#" * 101 + ".", "#" * 100 + "G."]
    path = write("\n".join(rows))
    with pytest.raises(PolylandError, match="horizon=") as error_info:
        warehouse.ingest(path)
    suggested_horizon = int(re.search(r"horizon=(\d+)", str(error_info.value))[1])

    sufficient_landscape = warehouse.ingest(path, "sufficient", horizon=suggested_horizon)
    insufficient_landscape = warehouse.ingest(path, "insufficient", horizon=suggested_horizon - 1)

    assert len(sufficient_landscape.policies.filter("completed")) > 0
    assert len(insufficient_landscape.policies.filter("completed")) == 0


def test_setting_without_colon_is_not_read_as_title(write):
    problem = load_problem(write("Horizon 40\nheading,south\nS.G"))

    assert problem.horizon == 40
    assert problem.parameters["heading"] == "south"


@pytest.mark.parametrize(("options", "expected_horizon"), [({}, 3), ({"horizon": 4}, 4)])
def test_specified_horizon_may_be_insufficient(write, options, expected_horizon):
    problem = load_problem(write("horizon: 3\nS.....o"), **options)

    assert problem.horizon == expected_horizon


def test_ingest_accepts_unreachable_goal(cli, write):
    result = cli("ingest", write("S.#G"))

    assert result.code == 0
    assert "Nothing completes" in result.out


def test_start_and_goal_may_lie_in_outer_wall(write):
    walled_maze = load_problem(write("#S###\n#   #\n###E#"))
    cropped_maze = load_problem(write("S##\n...\n##G"))

    assert walled_maze.digest == cropped_maze.digest


@pytest.mark.parametrize(
    ("text", "options", "expected_fitness"),
    [
        # A step east succeeds with probability 0.8, and a slip to either side hits a wall.
        pytest.param("view: cell\nslip: 0.2\nSG", {"discount": 0.5}, -1 / (1 - 0.5 * 0.2), id="gridworld slip"),
        pytest.param("start: any\n..o\n", {}, 1.5, id="uniform start"),
        pytest.param("slip: 0.5\nSG", {"horizon": 2}, 0.5 * 1 + 0.25 * 0 + 0.25 * -1, id="maze slip"),
    ],
)
def test_stochastic_map_has_analytic_optimum(warehouse, text, options, expected_fitness):
    landscape = warehouse.ingest(text, "stochastic", **options)

    assert landscape.summary().best == expected_fitness


def test_perfect_maze_repeats_for_same_seed():
    assert perfect_maze(seed=1) == perfect_maze(seed=1)


def test_perfect_maze_differs_between_seeds():
    assert perfect_maze(seed=1) != perfect_maze(seed=2)


@pytest.mark.parametrize("seed", range(20))
def test_perfect_maze_is_spanning_tree_with_start_and_goal(seed):
    text = perfect_maze(7, 11, seed=seed)

    is_free = np.array([list(row) for row in text.split()]) != "#"
    _, component_count = ndimage.label(is_free)
    vertical_edge_count = (is_free[1:] & is_free[:-1]).sum()
    horizontal_edge_count = (is_free[:, 1:] & is_free[:, :-1]).sum()
    assert component_count == 1
    assert vertical_edge_count + horizontal_edge_count == is_free.sum() - 1
    assert is_free[::2, ::2].all()
    assert text.startswith("S")
    assert text.count("G") == 1


def test_perfect_maze_rejects_even_side():
    with pytest.raises(PolylandError, match="odd"):
        perfect_maze(8, 9, seed=0)
