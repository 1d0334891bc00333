"""The infinite horizon without a discount: which models have a total reward, and what an infinite fitness does."""

import math
from dataclasses import replace
from fractions import Fraction
from random import Random

import numpy as np
import pytest

from polyland import Environment, LimitError, SettingError
from polyland.options import ProblemOptions
from polyland.problems.problem import evaluate_fitness
from polyland.readers.loader import load_source
from tests.helpers import (
    assert_matches_reference,
    create_environment,
    fetch_column,
    fetch_rows,
    open_temporary_warehouse,
)
from tests.reference.problems import Model, Outcome, compute_excursion_reward, list_policies, list_rewarded_classes
from tests.strategies import EnvironmentCase
from tests.textbook_models import GAMBLER_OPTIMUM, GRID_OPTIMUM, create_gambler, create_russell_norvig_grid

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

REWARD_SETS = ([0, 0, 0, -1], [0, 0, -1, -2, 1], [-3, Fraction(-1, 10), -2, 1], [-1, -1, 0, 1])
CORRIDOR_LENGTH = 9


def generate_model(seed):
    """Return a fully observed model of 4 states and 2 actions, and whether its rewards are costs."""
    rng = Random(seed)
    minimise = rng.random() < 0.5
    rewards = [-reward if minimise else reward for reward in rng.choice(REWARD_SETS)]
    weight_lists = rng.choice([[[1]], [[1], [1], [1, 1], [1, 2], [0, 1]]])

    def generate_outcomes():
        weights = rng.choice(weight_lists)
        return [
            Outcome(Fraction(weight, sum(weights)), rng.randrange(4), rng.choice(rewards), rng.random() < 0.2)
            for weight in weights
        ]

    model = Model(
        outcomes=[[generate_outcomes(), generate_outcomes()] for _ in range(4)],
        observations=[0, 1, 2, 3],
        start_probabilities=rng.choice([[1, 0, 0, 0], [Fraction(1, 3), 0, Fraction(2, 3), 0]]),
        final_rewards=[0, 5, 0, 0],
        horizon=None,
        discount=Fraction(1),
        actions="ab",
    )
    return model, minimise


def compute_max_excursion_gain(model, minimise):
    """Return the best gain of a recurrent class with a reward, under any policy; or -1 if there is no such class."""
    gains = []
    for policy in list_policies(model.alphabets):
        for states in list_rewarded_classes(model, policy):
            reward = compute_excursion_reward(model, policy, states)
            gains.append(-reward if minimise else reward)
    return max(gains, default=-1)


def create_corridor(sign=1, **settings):
    """Each state can move on at its own cost, with or without a slip. Only the first can go back, and so get stuck."""

    def step(state, action):
        reward = -sign * (1 + state**2 / 10)
        ends = state == CORRIDOR_LENGTH - 1
        if action == "R":
            return [(1, state + 1, reward, ends)]
        if state == 0:
            return [(1, state, reward, False)]
        return [(0.5, state + 1, reward, ends), (0.5, state, reward, False)]

    return Environment.from_step(step, 0, actions="LR", minimise=sign < 0, **settings)


def test_model_is_accepted_exactly_if_every_rewarded_cycle_loses():
    gain_signs = set()
    for seed in range(300):
        model, minimise = generate_model(seed)
        max_gain = compute_max_excursion_gain(model, minimise)
        gain_signs.add(np.sign(max_gain))
        if max_gain < 0:
            create_environment(model, minimise=minimise)
            continue
        with pytest.raises(SettingError, match="can gain for ever" if max_gain else "need not converge"):
            create_environment(model, minimise=minimise)
    assert gain_signs == {-1, 0, 1}


@pytest.mark.parametrize("tolerance", [None, 1e-9])
def test_fitness_matches_reference(tolerance):
    fitness_values = set()
    for seed in range(150):
        model, minimise = generate_model(seed)
        if compute_max_excursion_gain(model, minimise) >= 0:
            continue
        case = EnvironmentCase(model, minimise=minimise)
        policies = np.array(list(np.ndindex(2, 2, 2, 2)), np.uint8)
        actual = evaluate_fitness(replace(case.environment, tolerance=tolerance), policies).tolist()
        expected = [float(fitness) for fitness in case.reference.fitness]
        assert actual == (expected if tolerance is None else pytest.approx(expected))
        fitness_values.update(expected)
    assert fitness_values > {-math.inf, 0, math.inf}


@pytest.mark.parametrize("route", ["records", "behaviours"])
def test_networks_match_reference(route):
    with open_temporary_warehouse(partition_size=4) as warehouse:
        for seed in range(16):
            model, minimise = generate_model(seed)
            if compute_max_excursion_gain(model, minimise) < 0:
                case = EnvironmentCase(model._replace(observations=[0, 1, 2, seed % 4]), minimise=minimise)
                landscape = warehouse.ingest(case.environment, f"model-{seed}", route=route)
                assert_matches_reference(landscape, case.reference, tolerance=1e-9)


def test_gaining_cycle_is_named():
    def step(state, action):
        return 1, "well", 1 if (state, action) == ("well", "draw") else 0, action == "leave"

    with pytest.raises(SettingError, match="state well, action draw can gain for ever"):
        Environment.from_step(step, "gate", actions=["leave", "draw"])


@pytest.mark.parametrize("branch_count", [1, 10])
def test_unbounded_simulator_without_horizon_is_rejected(branch_count):
    def step(state, action):
        return 1, state * branch_count + action + 1, -1, False

    with pytest.raises(SettingError, match="no step limit, and still reaches new states"):
        Environment.from_step(step, 0, actions=max(branch_count, 2))


def test_total_beyond_float_range_is_rejected():
    def step(state, action):
        return [(0.01, state + 1, -1, state == 199), (0.99, max(state - 1, 0), -1, False)]

    environment = Environment.from_step(step, 0, actions=2)

    with pytest.raises(LimitError, match="too long, on average"):
        environment.evaluate([[0] * 200])


def test_bold_play_reaches_gamblers_optimum():
    bold_policy = [min(capital, 100 - capital) - 1 for capital in range(1, 100)]
    assert create_gambler().evaluate([bold_policy]).fitness.tolist() == [pytest.approx(GAMBLER_OPTIMUM)]


def test_grid_has_published_optimum(warehouse):
    landscape = warehouse.ingest(create_russell_norvig_grid(), "grid", route="behaviours")
    summary = landscape.summary()
    assert summary.best == pytest.approx(GRID_OPTIMUM, rel=1e-12)
    assert summary.bins[-1].lowest == summary.bins[-1].highest == -math.inf


def test_cliff_walking_has_infinite_horizon_by_default():
    cliff = load_source("gym:CliffWalking-v1", ProblemOptions()).problem
    always_up = [0] * 48
    along_the_edge = [0] * 24 + [1] * 11 + [2] + [0] * 12
    assert evaluate_fitness(cliff, np.array([always_up, along_the_edge], np.uint8)).tolist() == [-math.inf, -13]


@pytest.mark.parametrize("sign", [1, -1])
class TestInfiniteFitness:
    @pytest.fixture
    def landscape(self, warehouse, sign):
        return warehouse.ingest(create_corridor(sign), "corridor")

    def test_bins_separate_the_infinite_level(self, landscape, sign):
        *finite_bins, last_bin = landscape.summary().bins
        assert (last_bin.lowest, last_bin.highest, last_bin.size) == (-sign * math.inf, -sign * math.inf, 256)
        assert len(finite_bins) > 10
        assert all(math.isfinite(fitness_bin.lowest + fitness_bin.highest) for fitness_bin in finite_bins)

    def test_regret_is_infinite(self, landscape, sign):
        explanation = landscape.explain("L" * CORRIDOR_LENGTH)
        assert (explanation.fitness, explanation.regret) == (-sign * math.inf, math.inf)
        assert explanation.better_share == 0.5

    def test_only_metrics_of_differences_are_null(self, landscape):
        landscape.analyse()
        rows = fetch_rows(landscape.metrics.filter("value IS NULL OR NOT isfinite(value)"))
        expected_names = {"autocorrelation", "fdc", "gamma", "roughness_slope", "magnitude_epistasis"}
        undefined_with_one_lonn = {"lon_density", "global_sink_strength"}
        assert {row["metric"] for row in rows} == expected_names | undefined_with_one_lonn
        assert {row["metric"] for row in rows if "infinite fitness" in row["note"]} == expected_names

    def test_sample_estimates_the_infinite_level(self, warehouse, sign):
        landscape = warehouse.sample(create_corridor(sign), "sampled", samples=2000)
        *finite_bins, last_bin = landscape.summary().bins
        assert last_bin.lowest == last_bin.highest == -sign * math.inf
        assert last_bin.share == pytest.approx(0.5, abs=0.05)
        assert all(math.isfinite(fitness_bin.lowest + fitness_bin.highest) for fitness_bin in finite_bins)
        assert fetch_column(landscape.metrics.filter("metric = 'autocorrelation'"), "value") == [None]

    def test_search_leaves_the_infinite_level(self, warehouse, sign):
        landscape = warehouse.ingest(create_corridor(sign), "corridor", route="behaviours")
        landscape.search(runs=5, budget=10_000)
        assert set(fetch_column(landscape.search_runs, "best_fitness")) == {landscape.summary().best}


@pytest.mark.parametrize("all_fail", [False, True])
def test_commands_print_no_nan(warehouse, cli, tmp_path, all_fail):
    environment = Environment.from_arrays([[0, 1], [1, 0]], -1) if all_fail else create_corridor()
    warehouse.ingest(environment, "x")
    commands = [
        ("analyse", "x"),
        ("search", "x", "--runs", 2),
        ("show", "x"),
        ("list",),
        ("explain", "x", environment.actions[0] * environment.space.length),
        ("verify", "x"),
        ("export", "x", "tables", "--format", "csv"),
        ("export", "x", "graphs", "--format", "graphml"),
    ]
    for command in commands:
        result = cli(*command)
        assert result.code == 0, result.err
        assert "nan" not in result.out.lower()
    assert "-inf" in warehouse["x"].report(tmp_path / "report.html").read_text()
