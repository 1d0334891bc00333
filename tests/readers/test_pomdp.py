"""The reader of POMDP and MDP files."""

import os
from random import Random

import pytest

from polyland import PolylandError
from polyland.options import ProblemOptions
from polyland.readers.loader import load_source
from tests.helpers import ROOT, read_view

TIGER_PATH = ROOT / "docs/tiger.POMDP"
TIGER = TIGER_PATH.read_text()
TIGER_DECLARATIONS, TIGER_TABLES = TIGER.split("\n\n")
MUTANT_COUNT = 10 * int(os.environ.get("POLYLAND_MODELS", 30))


@pytest.fixture
def load_text(write):
    """Return a function that writes a file and loads its problem."""

    def load_problem(text, file_name="model.POMDP", **options):
        return load_source(write(text, file_name), ProblemOptions(**options)).problem

    return load_problem


def edit_tiger(replacements):
    """Return the tiger's file with each key of ``replacements``, which must occur, replaced by its value."""
    text = TIGER
    for old_text, new_text in replacements.items():
        assert old_text in text
        text = text.replace(old_text, new_text)
    return text


def add_start_statement(statement):
    return f"{TIGER_DECLARATIONS}\n{statement}\n{TIGER_TABLES}"


def mutate_tokens(rng, tokens, vocabulary):
    """Return ``tokens`` after one to three random insertions, deletions or substitutions."""
    mutant = list(tokens)
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(mutant))
        inserted_tokens = rng.choices(vocabulary, k=rng.randint(0, 2))
        end = start + rng.randint(0, 2)
        mutant[start:end] = inserted_tokens
    return mutant


def test_tiger_landscape_without_memory(warehouse):
    landscape = warehouse.ingest(TIGER_PATH)

    summary = landscape.summary()
    assert landscape.problem.size == 27
    assert len(landscape.networks) == 15
    assert summary.lonns == 1
    assert summary.best == -20


def test_tiger_landscape_with_memory(warehouse):
    landscape = warehouse.ingest(TIGER_PATH, memory=2)

    assert landscape.problem.size == 46_656
    assert len(landscape.networks) == 1840
    assert landscape.networks.filter("is_lonn").project("size").fetchall() == [(576,)]


def test_explain_uses_names_from_file(warehouse):
    explanation = warehouse.ingest(TIGER_PATH).explain("021")

    assert explanation.choices == {
        "0: nothing yet": "listen",
        "1: hear-left": "open-right",
        "2: hear-right": "open-left",
    }


def test_explain_command_names_memory_states(cli, warehouse):
    warehouse.ingest(TIGER_PATH, "tiger", memory=2)

    result = cli("explain", "tiger", "111111")

    assert "hear-left, memory 1    listen, remember 1" in result.out


EQUIVALENT_TIGER_BY_CASE = {
    "CR line ends": edit_tiger({"\n": "\r"}),
    "other spacing and case": edit_tiger({": ": ":", " :": ":", "uniform": "UNIFORM", "T:": "t:"}),
    "other order and line breaks": "\n".join(
        [*reversed(TIGER_DECLARATIONS.splitlines()), TIGER_TABLES.replace("\n", " ")]
    ),
    "uniform start": add_start_statement("start: uniform"),
    "start probabilities": add_start_statement("start: .5 # half\n5e-1"),
    "start include": add_start_statement("start include: 0 right"),
    "start names": add_start_statement("start: left right"),
    "overridden transitions": edit_tiger(
        {"T: listen identity": "T: * : * : * 0.3\nT: 0 : * : * 0\nT: 0 : 0 : 0 1\nT: listen : right\n0 +1.0"}
    ),
    "reset and matrix": edit_tiger(
        {"T: open-left uniform": "T: open-left : * reset", "T: listen identity": "T: listen 1 0 0 1"}
    ),
    "rounded probabilities": edit_tiger({"O: * uniform": "O: * : * 0.499999 0.499999"}),
    "restated values": TIGER + "O: listen : left : hear-left 0.85\nR: 1 : 0 -100 -100 -100 -100\nR: 0 : * : 1 -1 -1",
}


@pytest.mark.parametrize("case", EQUIVALENT_TIGER_BY_CASE)
def test_equivalent_file_gives_same_digest(load_text, case):
    expected = load_text(TIGER, "tiger.txt")  # Without the suffix, the format is detected from the content.

    problem = load_text(EQUIVALENT_TIGER_BY_CASE[case])

    assert problem.digest == expected.digest


def test_state_count_may_exceed_digit_limit_of_int(load_text):
    count_text = "2".zfill(5000)

    problem = load_text(f"discount: 0.5 states: {count_text} actions: 2 T: * identity")

    assert problem.space.size == 4


@pytest.mark.parametrize("statement", ["start: right", "start: 1", "start exclude: left", "start: 0 1"])
def test_start_statement_selects_single_state(warehouse, load_text, statement):
    problem = load_text(add_start_statement(statement), horizon=1)

    assert warehouse.ingest(problem, "tiger").summary().best == 10


def test_mdp_of_costs_is_minimised(warehouse, write):
    declarations = "discount: 0.5 values: cost states: 2 actions: T R start: 0"
    tables = "T: T identity T: R : * : 1 1 R: T 3 3 0 0 R: R : 0 9 4"

    landscape = warehouse.ingest(write(f"{declarations}\n{tables}", "model.MDP"))

    assert read_view(landscape, "policies", "policy, fitness", order=None) == [
        {"policy": "TT", "fitness": 6},
        {"policy": "TR", "fitness": 6},
        {"policy": "RT", "fitness": 4},
        {"policy": "RR", "fitness": 4},
    ]
    assert landscape.summary().best == 4


@pytest.mark.parametrize(
    ("old_text", "new_text", "message_pattern"),
    [
        ("O: listen\n", "O listen\n", "Line 12: expected .*T:, O: or R:.* but found 'O'"),
        ("0.15 0.85", "0.15 0.8", "O: listen : right sum to 0.95"),
        ("0.15 0.85", "0.15", "Line 12: expected 4 numbers, but found 3"),
        ("T: open-left uniform\n", "", "T: open-left : left sum to 0"),
        ("R: listen", "R: listn", "Line 16: 'listn' is not one of the 3 actions. Did you mean 'listen'"),
        ("T: listen identity", "T: listen identify", "Line 8: expected numbers, uniform"),
        ("T: listen identity", "T: uniform", "Line 8: expected an action and then values.* ends after 'uniform'"),
        ("T: listen identity", "T: listen : identity", "Line 8: expected an action and then values"),
        ("O: * uniform", "O: uniform", "Line 11: expected an action and then values"),
        ("right : * : * -100", "right : * : *", "Line 18: expected an action and then values"),
        ("T: listen identity", "T: listen : * : * uniform", "Line 8: expected 1 number, but found 0"),
        ("values: reward", "start exclude: left right", "Line 3: start exclude: leaves no start state"),
        ("states: left right", "", "does not declare its states"),
        ("states: left right", "states: 1e99", "Line 4: expected the names"),
        ("0.95", "1", "no step limit"),
        ("values: reward", "values: gain", "Line 3: expected reward or cost"),
        (" * -100\nR: open-right : right : * : * -100\n", "", "the file ends"),
    ],
)
def test_malformed_file_is_rejected_with_cause(load_text, old_text, new_text, message_pattern):
    text = edit_tiger({old_text: new_text})

    with pytest.raises(PolylandError, match=message_pattern):
        load_text(text)


def test_mutated_file_loads_or_raises_polyland_error(load_text):
    rng = Random(0)
    tokens = TIGER.replace("\n", " \n ").split(" ")
    extra_tokens = ["start", "include", "reset", "-1", "99999", "1e999", "9" * 5000, "é", "\0", ".", "٣", "0"]
    descriptions = []
    rejected_count = 0

    for _ in range(MUTANT_COUNT):
        text = " ".join(mutate_tokens(rng, tokens, tokens + extra_tokens))
        try:
            descriptions.append(load_text(text).description)
        except PolylandError:
            rejected_count += 1

    assert len(descriptions) > 0
    assert rejected_count > 100
