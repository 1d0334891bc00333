"""Ties against exact fractions. POLYLAND_MODELS=500 runs each property on that many models."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polyland import Environment, LimitError, Warehouse
from polyland.environments import rationals
from tests.helpers import (
    assert_matches_reference,
    fetch_column,
    fetch_rows,
    fetch_value,
    open_temporary_warehouse,
    read_view,
)
from tests.reference.problems import Outcome
from tests.strategies import EnvironmentCase, models, neighbourhoods

SMALL_LAKE_SETTINGS = {"desc": ["SFF", "FHF", "FFG"]}
CANCELLING_REWARDS = [0, 10**15, -(10**15), Fraction(1, 10), Fraction(2, 10), Fraction(-3, 10), Fraction(1, 3)]
DISCOUNTS = [Fraction(1, 2), Fraction(1, 1000), Fraction(99, 100)]
LONG_HORIZON = 300


@st.composite
def ill_conditioned_cases(draw):
    """Draw models whose floats cannot order the returns: long horizons, tiny discounts and cancelling rewards."""
    horizon = draw(st.sampled_from([1, 4, 30, LONG_HORIZON, None]))
    model = draw(
        models(
            is_stochastic=draw(st.booleans()),
            max_policy_count=9 if horizon == LONG_HORIZON else 40,  # The reference is slow at a long horizon.
            rewards=draw(st.sampled_from([None, CANCELLING_REWARDS])),
        )
    )
    discounts = DISCOUNTS if horizon is None else [Fraction(1), *DISCOUNTS]
    return EnvironmentCase(
        model=model._replace(horizon=horizon, discount=draw(st.sampled_from(discounts))),
        neighbourhood=draw(neighbourhoods),
        minimise=draw(st.booleans()),
    )


def arbitrary_floats(maximum):
    """Return a strategy for fractions in (0, ``maximum``) that are floats with all their digits in use."""
    return st.integers(0, 1000).map(lambda seed: Fraction(maximum * np.random.default_rng(seed).random()))


@st.composite
def arbitrary_float_cases(draw):
    """Draw models in which every action slips to state 0, and whose numbers are not simple fractions."""
    model = draw(models(is_stochastic=True, max_policy_count=27))
    rewards = st.sampled_from([draw(arbitrary_floats(1)), -draw(arbitrary_floats(1)), 0])
    slip_probability = draw(arbitrary_floats(1 / 3))
    outcomes_by_state = []
    for outcomes_by_action in model.outcomes:
        state_outcomes = []
        for outcomes in outcomes_by_action:
            intended = outcomes[0]._replace(probability=1 - slip_probability, reward=draw(rewards))
            slip = Outcome(probability=slip_probability, next_state=0, reward=draw(rewards), is_terminal=False)
            state_outcomes.append([intended, slip])
        outcomes_by_state.append(state_outcomes)
    return EnvironmentCase(model._replace(outcomes=outcomes_by_state))


def read_tie_rule(warehouse):
    (row,) = fetch_rows(warehouse.sql("SELECT ties, tolerance FROM landscapes"))
    return row


@given(case=ill_conditioned_cases(), partition_size=st.sampled_from([1 << 22, 10]))
def test_networks_match_exact_reference_on_both_routes(case, partition_size):
    with open_temporary_warehouse(partition_size=partition_size) as warehouse:
        for route in ("records", "behaviours"):
            landscape = warehouse.ingest(case.environment, route, route=route)
            assert_matches_reference(landscape, case.reference, tolerance=1e-9)


@given(case=arbitrary_float_cases())
def test_networks_of_arbitrary_floats_match_exact_reference(case):
    with open_temporary_warehouse() as warehouse:
        assert_matches_reference(warehouse.ingest(case.environment, "x"), case.reference, tolerance=1e-9)


def test_tiny_discount_keeps_optimum(warehouse):
    settings = {"is_slippery": False, "reward_schedule": (1, -1, 0)}
    summary = warehouse.ingest("gym:FrozenLake-v1", set=settings, discount=0.001).summary()
    assert summary.best == 1e-15
    assert summary.networks == 18
    assert round(summary.bins[0].size / 4**16, 5) == 0.00073


@pytest.mark.parametrize("tolerance", [None, 1e-9])
def test_unreachable_large_reward_changes_no_tie(warehouse, tolerance):
    environment = Environment.from_arrays([[0, 0], [1, 1]], [[0, 1], [1e15, -1e15]], horizon=10, discount=0.9)
    summary = warehouse.ingest(environment, "x", tolerance=tolerance).summary()
    assert summary.best == pytest.approx(6.513215599, abs=1e-12)


@pytest.mark.parametrize("horizon", [20, 100, 1000])
def test_long_horizon_merges_no_levels(warehouse, horizon):
    landscape = warehouse.ingest("gym:FrozenLake-v1", "x", set=SMALL_LAKE_SETTINGS, horizon=horizon)
    assert len(landscape.networks) == 591
    assert fetch_value(landscape.networks.aggregate("max(level)")) == 252
    assert read_tie_rule(warehouse) == {"ties": "exact", "tolerance": None}


@pytest.mark.parametrize("horizon", [100, 10**6])
def test_thirds_with_ten_digits_sum_to_one(warehouse, horizon):
    third = 0.3333333333
    environment = Environment.from_arrays([[[third] * 3, [0.5, 0.5, 0]]] * 3, -1, horizon=horizon)
    landscape = warehouse.ingest(environment, "x")
    assert fetch_column(landscape.networks, "fitness") == [pytest.approx(-horizon)]


def test_no_level_is_wider_than_tolerance(warehouse):
    values = 1.009 ** np.arange(256)
    landscape = warehouse.ingest(values, "x", alphabet="01", length=8, tolerance=0.01)
    stored_fitness = np.array([record["fitness"] for record in read_view(landscape, "policies")])
    assert (stored_fitness <= values).all()
    assert (values - stored_fitness <= 0.01 * values).all()
    assert np.unique(stored_fitness).size < 200


def test_arbitrary_floats_are_compared_exactly(warehouse):
    rewards = [[np.pi, np.e], [np.e, np.pi], [np.sqrt(2), np.sqrt(2) + 1e-14]]
    environment = Environment.from_arrays([[1, 1], [2, 2], [2, 2]], rewards, horizon=3)
    assert warehouse.ingest(environment, "x").summary().level_count == 6
    assert read_tie_rule(warehouse) == {"ties": "exact", "tolerance": None}


@pytest.mark.parametrize(("tolerance", "expected_level_count"), [(None, 3), (1e-12, 3), (0.02, 2)])
def test_tolerance_applies_to_integer_returns_and_is_stored(warehouse, tolerance, expected_level_count):
    environment = Environment.from_arrays([[0, 0, 0]], [[100, 101, 200]], horizon=1)
    assert warehouse.ingest(environment, "x", tolerance=tolerance).summary().level_count == expected_level_count
    assert warehouse["x"].snapshot.load_environment().tolerance == tolerance


class TestLevelsThatShareAFloat:
    """Each of 9 entries adds a reward a thousand times smaller than the last, so 512 levels have fewer floats."""

    LEVEL_COUNT = 512
    LANDSCAPE_NAMES = ("with-records", "without-records")

    @pytest.fixture(scope="class")
    @classmethod
    def populated_warehouse(cls, tmp_path_factory):
        next_states = [[min(state + 1, 8)] * 2 for state in range(9)]
        environment = Environment.from_arrays(next_states, [[0, 1]] * 9, horizon=9, discount=0.001)
        warehouse = Warehouse(tmp_path_factory.mktemp("levels"))
        for name in cls.LANDSCAPE_NAMES:
            landscape = warehouse.ingest(environment, name, records=name == "with-records")
            landscape.analyse()
            landscape.search(runs=5, budget=2000)
        warehouse.sample(environment, "sampled", samples=20_000)
        return warehouse

    @pytest.mark.parametrize("name", LANDSCAPE_NAMES)
    def test_ingest_separates_levels(self, populated_warehouse, name):
        networks = populated_warehouse[name].networks
        assert fetch_value(networks.aggregate("max(level)")) == self.LEVEL_COUNT
        assert fetch_value(networks.aggregate("count(DISTINCT fitness)")) < self.LEVEL_COUNT
        assert len(networks.filter("is_global")) == 1

    @pytest.mark.parametrize("name", LANDSCAPE_NAMES)
    def test_explain_separates_second_level_from_optimum(self, populated_warehouse, name):
        assert not populated_warehouse[name].explain("111111110").is_global

    @pytest.mark.parametrize("name", LANDSCAPE_NAMES)
    def test_analyse_finds_edge_for_every_neighbour_pair(self, populated_warehouse, name):
        assert len(populated_warehouse[name].network_edges) == 9 * self.LEVEL_COUNT // 2

    def test_search_runs_do_not_depend_on_records(self, populated_warehouse):
        expected_runs = read_view(populated_warehouse["with-records"], "search_runs")
        assert expected_runs
        assert read_view(populated_warehouse["without-records"], "search_runs") == expected_runs

    def test_sample_separates_levels(self, populated_warehouse):
        assert len(populated_warehouse["sampled"].estimates) == self.LEVEL_COUNT

    def test_verify_accepts_every_landscape(self, populated_warehouse):
        assert [verdict.ok for verdict in populated_warehouse.verify()] == [True, True, True]


def test_ingest_rejects_returns_too_long_to_order(warehouse):
    environment = Environment.from_arrays([[0, 1], [1, 1]], [[1, 10], [0, 0]], horizon=10**6, discount=0.9)
    with pytest.raises(LimitError, match="tolerance="):
        warehouse.ingest(environment, "x")


@pytest.mark.parametrize(
    ("probabilities", "expected"),
    [
        ([1 / 3, 0.33333333333333337, 1 / 3], ["1/3"] * 3),
        ([0.9999, 1 - 0.9999], ["9999/10000", "1/10000"]),
        ([0.3333333333, 0.6666666667], ["0.3333333333", "0.6666666667"]),
        ([0.1428571429] * 3 + [0.5714285714], ["1/7"] * 3 + ["4/7"]),
        ([1 / np.pi, 1 - 1 / np.pi], [1 / np.pi, 1 - Fraction(1 / np.pi)]),
    ],
)
def test_parse_probabilities_returns_simple_fractions(probabilities, expected):
    fractions = rationals.parse_probabilities(np.array(probabilities), np.zeros(len(probabilities), int))
    assert fractions.to_list() == [Fraction(value) for value in expected]


def test_parse_probabilities_moves_no_value_beyond_rounding_error():
    for success_rate in np.random.default_rng(0).random(2000):
        slip_rate = (1 - success_rate) / 2
        probabilities = np.array([slip_rate, success_rate, slip_rate])
        fractions = rationals.parse_probabilities(probabilities, np.zeros(3, int))
        assert sum(fractions.to_list()) == 1
        assert abs(fractions.to_floats() - probabilities).max() <= 1e-15


@pytest.mark.parametrize("slip", [0.000127, 0.0001268961003167922])
def test_cheese_maze_network_count_does_not_depend_on_slip_digits(warehouse, slip):
    map_text = f"view: 4\nstart: any\nhorizon: 30\nslip: {slip}\n.....\n.#.#.\n.#G#.\n"
    assert warehouse.ingest(map_text, "cheese").summary().networks == 245


def test_discount_just_below_one_is_not_rounded_to_one(warehouse):
    environment = Environment.from_arrays([[0, 0]], [[1, 2]], discount=1 - 2**-52)
    assert warehouse.ingest(environment, "x").summary().best == 2.0**53


def test_observation_probabilities_with_many_digits_split_no_tie(warehouse, write):
    # Both actions have the same transitions and rewards, so every policy has the same fitness.
    pomdp_text = """discount: 0.9\nvalues: reward\nstates: 2\nactions: 2\nobservations: 2
    T: *\n0.3183098861837907 0.6816901138162093\n0.5772156649015329 0.4227843350984671
    O: 0\n0.7071067811865476 0.2928932188134524\n0.1353352832366127 0.8646647167633873
    O: 1\n0.4142135623730951 0.5857864376269049\n0.6931471805599453 0.3068528194400547
    R: * : 0 : * : * 1\n"""
    assert warehouse.ingest(write(pomdp_text, "model.pomdp")).summary().networks == 1
