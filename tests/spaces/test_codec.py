"""Every input form of a policy has one reading, or is rejected with an error that names both."""

import math
from collections import namedtuple

import numpy as np
import pandas as pd
import polars as pl
import pytest

from polyland import Environment, SettingError
from tests.spaces.landscapes import FACTORS, PEPTIDES, evaluate_fitness

FactorRow = namedtuple("FactorRow", "b a")


@pytest.fixture(scope="module")
def trimmed_lake(shared_warehouse):
    """Return a landscape of 11 entries, which had 16 before trimming."""
    return shared_warehouse.ingest("gym:FrozenLake-v1", set={"is_slippery": False}, trim=True, records=False)


@pytest.fixture(scope="module")
def named_cycle(shared_warehouse):
    """Return a landscape with the observations lo, mid and hi, where True has the rewards 1, 10 and 100."""

    def get_outcomes(state, action):
        next_state, reward = {"lo": ("mid", 1), "mid": ("hi", 10), "hi": ("lo", 100)}[state]
        return [(1, next_state, reward * action, False)]

    environment = Environment.from_step(get_outcomes, "lo", actions=[True, False], horizon=3)
    return shared_warehouse.ingest(environment, "cycle")


@pytest.fixture(scope="module", params=[None, "dose"], ids=["unordered", "ordered"])
def single_factor(shared_warehouse, tmp_path_factory, request):
    """Return a table whose only factor has the values 1, 2 and 5."""
    path = tmp_path_factory.mktemp("dose") / "dose.csv"
    path.write_text("dose,y\n1,10\n2,20\n5,50\n")
    options = {"ordered": request.param} if request.param else {}
    return shared_warehouse.ingest(path, f"dose-{request.param}", policy_column="dose", fitness_column="y", **options)


@pytest.fixture(scope="module")
def ambiguous_letters(shared_warehouse):
    """Return a table in which the letter 1 denotes the value 10, and 1 is also a value."""
    columns = {"dose": [1, 10, 50], "fitness": [1, 2, 3]}
    return shared_warehouse.ingest(columns, "ambiguous", policy_column="dose", ordered="dose")


@pytest.fixture(scope="module")
def numeric_actions():
    """Return an environment whose actions are the numbers 1, 2 and 3, each with itself as the reward."""
    return Environment.from_step(lambda state, action: [(1, 0, action, False)], 0, actions=[1, 2, 3], horizon=1)


def create_uniform_policy(form, length):
    return "1" * length if form == "letters" else [1] * length


@pytest.mark.parametrize("dtype", [np.int64, np.int32, np.uint8, np.float64, bool])
def test_environment_evaluate_accepts_any_numeric_dtype(dtype):
    environment = Environment.from_arrays([[0, 1], [0, 2], [2, 2]], -1, horizon=5, terminal=[2], discount=0.9)
    policies = np.asfortranarray([[1, 1, 0], [0, 0, 0]], dtype)
    assert environment.evaluate(policies).fitness.tolist() == pytest.approx([-1.9, -4.0951])


def test_evaluate_batch_rejects_dtype_other_than_uint8():
    environment = Environment.from_arrays([[0, 1], [1, 1]], -1, horizon=5, discount=0.9)
    with pytest.raises(TypeError, match="uint8"):
        environment.evaluate_batch(np.array([[1, 1]]))


def test_action_index_counts_masked_actions():
    environment = Environment.from_arrays([[0, 0, 0]], [[1, 2, 3]], allowed=[[0, 1, 1]], horizon=1)
    assert environment.evaluate(np.array([[1]], np.uint8)).fitness.tolist() == [2]


@pytest.mark.parametrize(
    ("policies", "expected_message"),
    [
        (["L" * 8, "LLL"], "Row 2: A policy here has 8 letters"),
        (["L" * 8, "L" * 9], "Row 2: A policy here has 8 letters"),
        (["L" * 8, "LLXLLLLL"], "Row 2: Letter 3"),
        (["L" * 8, "LL\N{SNOWMAN}LLLLL"], "Row 2: Letter 3"),
        ([[0] * 8, [0] * 7], "Row 2: there are 7 numbers"),
        (np.zeros((2, 7), int), "8 entries"),
    ],
)
def test_evaluate_rejects_malformed_policy_by_row(paper, policies, expected_message):
    with pytest.raises(SettingError, match=expected_message):
        paper["vacuum"].evaluate(policies)


@pytest.mark.parametrize("invalid_index", [3, -1, 0.5, 256, math.nan])
def test_evaluate_rejects_invalid_action_index_by_row(paper, invalid_index):
    policies = [[0] * 8, [0] * 7 + [invalid_index]]
    with pytest.raises(SettingError, match=r"Row 2: .* is not an action of entry 7"):
        paper["vacuum"].evaluate(policies)


@pytest.mark.parametrize("form", ["letters", "indices"])
def test_trimmed_landscape_accepts_original_and_trimmed_length(trimmed_lake, form):
    original_length_fitness = evaluate_fitness(trimmed_lake, [create_uniform_policy(form, 16)])
    assert original_length_fitness == evaluate_fitness(trimmed_lake, [create_uniform_policy(form, 11)])


@pytest.mark.parametrize("form", ["letters", "indices"])
@pytest.mark.parametrize("length", [15, 17, 64])
def test_trimmed_landscape_rejects_other_lengths(trimmed_lake, form, length):
    with pytest.raises(SettingError, match="11"):
        trimmed_lake.evaluate([create_uniform_policy(form, length)])


INTEGER_WEIGHTS = [[0, 0, 1, 1], [0.0, 0, 1, 1], "0,0,1,1"]


@pytest.mark.parametrize("policy", INTEGER_WEIGHTS)
def test_lattice_rejects_integers_without_reading(lattice, policy):
    with pytest.raises(SettingError, match="can be levels of the lattice, counted from 0, or weights"):
        lattice.evaluate([policy])


@pytest.mark.parametrize("policy", INTEGER_WEIGHTS)
@pytest.mark.parametrize(
    ("reading", "expected_weights"), [("indices", [-0.5, -0.5, 0.5, 0.5]), ("values", [0, 0, 1, 1])]
)
def test_lattice_parses_integers_under_explicit_reading(lattice, policy, reading, expected_weights):
    assert lattice.explain(policy, reading=reading).weights == expected_weights


def test_objective_keeps_reading_of_first_weights(lattice):
    objective = lattice.objective()
    unambiguous_fitness = objective([0, 0, 0.5, 0.5])
    assert objective([0, 0, 1, 1]) == unambiguous_fitness


@pytest.mark.parametrize(
    "policies",
    [
        pytest.param(FACTORS[:2], id="pandas"),
        pytest.param(FACTORS[["b", "a"]][:2], id="reordered-columns"),
        pytest.param(FACTORS[:2].astype(float), id="floats"),
        pytest.param(FACTORS[:2].set_axis([7, 3]), id="row-labels"),
        pytest.param(FACTORS[:2].set_index("a"), id="factor-as-index"),
        pytest.param(FACTORS[:2].set_index("a", drop=False), id="factor-as-index-and-column"),
        pytest.param(pl.from_pandas(FACTORS[:2]), id="polars"),
        pytest.param({"B": [1, 2], "A": [1, 1]}, id="upper-case-columns"),
        pytest.param([{"b": 1, "a": 1}, {"b": 2, "a": 1}], id="dicts"),
        pytest.param([FACTORS.iloc[0], FACTORS.iloc[1]], id="series"),
        pytest.param(["1,1", "1.0; 2"], id="text"),
    ],
)
def test_factors_match_by_name_and_value(factors, policies):
    assert evaluate_fitness(factors, policies) == [11, 12]


def test_frame_index_that_is_no_factor_is_ignored(factors):
    assert evaluate_fitness(factors, pd.DataFrame([[0, 1]]).rename_axis("run")) == [12]


def test_frame_without_every_factor_is_rejected(factors):
    with pytest.raises(SettingError, match="Missing: b"):
        factors.evaluate(FACTORS[["a", "y"]])


@pytest.mark.parametrize("conversion", [lambda view: view, lambda view: view.df(), lambda view: view.pl()])
def test_policies_view_is_accepted_as_relation_or_frame(factors, conversion):
    assert evaluate_fitness(factors, conversion(factors.policies)) == FACTORS["y"].tolist()


@pytest.mark.parametrize(
    ("policies", "expected_message"),
    [(["1,4"], "not a value of b"), (["WT"], "for: a, b"), (None, "strings or an array")],
)
def test_factors_reject_invalid_policies(factors, policies, expected_message):
    with pytest.raises(SettingError, match=expected_message):
        factors.evaluate(policies)


def test_ambiguous_array_is_rejected_with_both_readings(factors):
    with pytest.raises(SettingError, match=r"As indices it means \(2, 3\), and as values \(1, 2\)"):
        factors.evaluate(np.array([[1, 2]]))


@pytest.mark.parametrize(
    ("policy", "reading", "expected_fitness"),
    [([1, 2], "indices", 23), ([1, 2], "values", 12), ([0, 1], None, 12), ([3, 1], None, 31)],
)
def test_array_with_one_reading_is_accepted(factors, policy, reading, expected_fitness):
    assert evaluate_fitness(factors, [policy], reading=reading) == [expected_fitness]


@pytest.mark.parametrize("policy", [{"b": 2, "a": 1}, pd.Series({"b": 2, "a": 1}), FactorRow(b=2, a=1)])
def test_single_named_row_is_matched_by_name(factors, policy):
    assert evaluate_fitness(factors, policy) == [12]
    assert factors.explain(policy).fitness == 12


@pytest.mark.parametrize("policies", [["1"], pd.DataFrame({"dose": [1]})])
def test_evaluate_parses_single_factor_as_value(single_factor, policies):
    assert evaluate_fitness(single_factor, policies) == [10]


def test_explain_parses_integer_of_single_factor_as_value(single_factor):
    assert single_factor.explain(5).fitness == 50


def test_explain_rejects_ambiguous_integer_of_single_factor(single_factor):
    with pytest.raises(SettingError, match="two readings"):
        single_factor.explain(1)


def test_letter_that_is_also_a_value_is_rejected(ambiguous_letters):
    with pytest.raises(SettingError, match=r"As letters it means \(10\), and as values \(1\)"):
        ambiguous_letters.explain("1")


def test_policies_view_is_parsed_as_letters(ambiguous_letters):
    assert evaluate_fitness(ambiguous_letters, ambiguous_letters.policies) == [1, 2, 3]


def test_numeric_action_that_is_no_index_is_a_value(numeric_actions):
    assert numeric_actions.evaluate([[3]]).fitness.tolist() == [3]


def test_numeric_action_that_is_also_an_index_is_rejected(numeric_actions):
    with pytest.raises(SettingError, match="two readings"):
        numeric_actions.evaluate([[1]])


def test_labelled_series_of_policies_is_a_list(peptides):
    assert evaluate_fitness(peptides, pd.Series(PEPTIDES[:2], index=["first", "second"])) == [1, 2]


def test_series_with_one_policy_per_entry_is_a_list(warehouse):
    # The default labels 0, 1 and 2 of the Series are also the names of the observations.
    def get_outcomes(state, action):
        return [(1, (state + 1) % 3, (state + 1) * (action == "bb"), False)]

    ring = warehouse.ingest(Environment.from_step(get_outcomes, 0, actions=["a", "bb"], horizon=3), "ring")
    assert evaluate_fitness(ring, pd.Series(["000", "100", "111"])) == [0, 1, 6]


def test_observations_match_by_name(named_cycle):
    assert named_cycle.explain({"hi": True, "mid": False, "lo": False}).fitness == 100


def test_choices_of_explanation_are_accepted_in_any_order(named_cycle):
    choices = named_cycle.explain("110").choices
    assert named_cycle.explain(dict(reversed(choices.items()))).fitness == 100


@pytest.mark.parametrize("observation", [(1, "a"), FactorRow(1, "a"), frozenset({1, 2}), object()])
def test_observation_of_any_type_is_a_valid_key(observation):
    def get_outcomes(state, action):
        return [(1, state, action, False)]

    environment = Environment.from_step(get_outcomes, observation, actions=2, horizon=3)
    assert environment.evaluate({observation: 1}).fitness.tolist() == [3]


def test_misspelt_observation_is_rejected(named_cycle):
    with pytest.raises(SettingError, match=r"visits the observation 'hi'.*match no observation: 'high'"):
        named_cycle.explain({"high": True, "mid": False, "lo": False})


def test_boolean_actions_are_parsed_as_values(named_cycle):
    assert named_cycle.explain([True, True, True]).fitness == 111
