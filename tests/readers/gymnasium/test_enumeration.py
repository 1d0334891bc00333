"""Environments whose models come from running their own code."""

import dataclasses
import os
import random
from fractions import Fraction
from itertools import accumulate, product

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from gymnasium.envs.toy_text import BlackjackEnv, FrozenLakeEnv, TaxiEnv
from gymnasium.envs.toy_text.utils import categorical_sample
from hypothesis import given
from hypothesis import strategies as st

from polyland import LimitError, SettingError, SourceError
from polyland.environments.transforms import compute_state_depths
from polyland.limits import Limits
from tests.readers.gymnasium.environments import CREATE_ENV_BY_NAME, LoggingCorridor, TargetGrid
from tests.readers.gymnasium.helpers import compute_best_fitness, load_model, measure_deviation, tabulate_transitions
from tests.reference.problems import evaluate_model
from tests.strategies import models

IS_EXTENDED_RUN = "POLYLAND_MODELS" in os.environ
POLICY_COUNT = 20 if IS_EXTENDED_RUN else 4
EPISODE_COUNT = 4000 if IS_EXTENDED_RUN else 300
FICKLE_STEP_COUNT = 10**6 if IS_EXTENDED_RUN else 30_000
MAX_STANDARD_ERRORS = 4.5
LAKE_DOWN = 1


def create_plain_lake(**settings):
    return gymnasium.make("FrozenLake-v1", is_slippery=False, **settings)


@pytest.mark.parametrize("name", CREATE_ENV_BY_NAME)
def test_fitness_agrees_with_real_episodes(name):
    env = CREATE_ENV_BY_NAME[name]()
    model = load_model(env)
    policies = model.sample_policies(np.random.default_rng(0), POLICY_COUNT)
    np.random.seed(0)
    random.seed(0)
    env.action_space.seed(0)
    env.np_random = np.random.default_rng(0)

    deviations = [measure_deviation(env, model, digits, EPISODE_COUNT) for digits in policies]

    assert max(deviations) < MAX_STANDARD_ERRORS


def draw_by_choice(generator, probabilities):
    return generator.choice(len(probabilities), p=probabilities)


def draw_by_cumulative_array(generator, probabilities):
    return categorical_sample(probabilities, generator)


def draw_by_cumulative_loop(generator, probabilities):
    draw = generator.uniform(-1, 1)
    return next(index for index, total in enumerate(accumulate(probabilities)) if (draw + 1) / 2 < total)


def draw_by_rejection(generator, probabilities):
    while True:
        index = generator.integers(len(probabilities))
        if generator.random() < probabilities[index]:
            return index


def draw_by_python_choices(generator, probabilities):
    return random.choices(range(len(probabilities)), probabilities)[0]


def draw_by_multinomial(generator, probabilities):
    return np.random.multinomial(1, probabilities).argmax()


DRAW_FUNCTIONS = [
    draw_by_choice,
    draw_by_cumulative_array,
    draw_by_cumulative_loop,
    draw_by_rejection,
    draw_by_python_choices,
    draw_by_multinomial,
]


class ModelEnv(gymnasium.Env):
    """Simulates a reference model, and counts its own steps."""

    def __init__(self, model, draw_index):
        self.model = model
        self.draw_index = draw_index
        self.observation_space = spaces.Discrete(max(model.observations) + 1)
        self.action_space = spaces.Discrete(len(model.actions))

    def reset(self, *, seed=None, options=None):
        self.state = self.draw_index(self.np_random, [float(value) for value in self.model.start_probabilities])
        self.step_count = 0
        return self.model.observations[self.state], {}

    def step(self, action):
        outcomes = self.model.outcomes[self.state][action]
        index = self.draw_index(self.np_random, [float(outcome.probability) for outcome in outcomes])
        _, self.state, reward, ends = outcomes[index]
        self.step_count += 1
        return self.model.observations[self.state], float(reward), ends, self.step_count >= self.model.horizon, {}


@given(models(is_stochastic=True, max_policy_count=27), st.sampled_from(DRAW_FUNCTIONS))
def test_enumerated_fitness_equals_reference(model, draw_index):
    model = model._replace(
        final_rewards=[0] * len(model.observations), discount=Fraction(1), horizon=min(model.horizon, 5)
    )
    policies = np.array(list(product(range(len(model.actions)), repeat=max(model.observations) + 1)), np.uint8)
    expected_fitness = [float(result.fitness) for result in evaluate_model(model).values()]

    fitness = load_model(ModelEnv(model, draw_index)).evaluate_batch(policies).fitness

    assert fitness.tolist() == pytest.approx(expected_fitness, rel=1e-12, abs=1e-12)


@pytest.mark.parametrize(
    ("identifier", "settings"),
    [
        ("FrozenLake-v1", {}),
        ("FrozenLake-v1", {"is_slippery": False}),
        ("FrozenLake-v1", {"success_rate": 0.7312345678912345, "reward_schedule": (10, -5, -0.1)}),
        ("FrozenLake-v1", {"desc": ["SFH", "FSF", "HFG"]}),
        ("FrozenLake8x8-v1", {}),
        ("CliffWalking-v1", {}),
        ("CliffWalkingSlippery-v1", {}),
        ("Taxi-v4", {}),
        ("Taxi-v4", {"is_rainy": True}),
    ],
)
def test_enumeration_equals_table(identifier, settings):
    env = gymnasium.make(identifier, **settings)
    table_model = load_model(env, horizon=100)
    reachable_states = compute_state_depths(table_model)

    model = load_model(gymnasium.Wrapper(env), horizon=100)

    assert model.start.tolist() == pytest.approx(table_model.start.tolist(), rel=1e-15)
    assert tabulate_transitions(model, reachable_states) == pytest.approx(
        tabulate_transitions(table_model, reachable_states), rel=1e-15
    )


def test_enumeration_keeps_ties_of_table(warehouse):
    env = gymnasium.make("FrozenLake-v1", desc=["SFF", "FHF", "FFG"], success_rate=0.7312345678912345)
    table_landscape = warehouse.ingest(env, "table", horizon=8)

    landscape = warehouse.ingest(gymnasium.Wrapper(env), "enumerated", horizon=8)

    assert landscape.summary().level_count == table_landscape.summary().level_count


def test_fickle_taxi_agrees_with_simulated_steps():
    env = gymnasium.make("Taxi-v4", fickle_passenger=True)
    model = load_model(env)
    taxi = env.unwrapped
    env.reset(seed=0)
    digits = [choose_taxi_action(taxi, state) for state in range(500)]

    deviation = measure_deviation(env, model, digits, FICKLE_STEP_COUNT // 13)

    assert deviation < MAX_STANDARD_ERRORS
    assert model.state_count > 500


def choose_taxi_action(taxi, state):
    """Return the first action of a shortest delivery, if the passenger keeps the destination."""
    paths = [(state, None)]
    visited_states = {state}
    for source, first_action in paths:
        for action, ((_, target, _, terminated),) in taxi.P[source].items():
            path_action = action if first_action is None else first_action
            if terminated:
                return path_action
            if target not in visited_states:
                visited_states.add(target)
                paths.append((target, path_action))
    return 0


class DealtBlackjack(BlackjackEnv):
    """Deals given cards to the player, and a given first card to the dealer."""

    def __init__(self, player_cards, dealer_card, **rules):
        super().__init__(**rules)
        self.first_cards = (player_cards, dealer_card)

    def reset(self, seed=None, options=None):
        player_cards, dealer_card = self.first_cards
        self.player = list(player_cards)
        self.dealer = [dealer_card, min(int(self.np_random.integers(1, 14)), 10)]
        return self._get_obs(), {}


@pytest.mark.parametrize(
    ("player_cards", "dealer_card", "rules"),
    [
        ((10, 9), 10, {"sab": True}),
        ((10, 7), 8, {"sab": False, "natural": True}),
        ((1, 10), 10, {"sab": True}),
        ((1, 10), 10, {"sab": False, "natural": True}),
    ],
)
def test_blackjack_rules_equal_enumeration(player_cards, dealer_card, rules):
    env = DealtBlackjack(player_cards, dealer_card, **rules)
    model = load_model(env, horizon=1 if player_cards == (1, 10) else None)  # Every policy below sticks on 21.
    rule_model = load_model("gym:Blackjack-v1", set=rules)
    total, _, is_soft = env.reset()[0]
    (entry,) = [
        index for index, value in enumerate(rule_model.values.observations) if value == (total, dealer_card, is_soft)
    ]
    start = rule_model.start * (rule_model.observation == entry)
    dealt_rule_model = dataclasses.replace(rule_model, start=start / start.sum())

    for stick_total in (17, 19, 20):
        fitness = evaluate_threshold_policy(model, stick_total)
        assert fitness == pytest.approx(evaluate_threshold_policy(dealt_rule_model, stick_total), abs=1e-14)


def evaluate_threshold_policy(model, stick_total):
    digits = [total < stick_total for total, _, _ in model.values.observations]
    return model.evaluate_batch(np.array([digits], np.uint8)).fitness.item()


class FixedStartTaxi(TaxiEnv):
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.s = self.encode(0, 0, 0, 1)
        return self.s, {}


def test_subclass_reset_overrides_start_distribution(warehouse):
    landscape = warehouse.sample(FixedStartTaxi(), "taxi", horizon=200, samples=10)

    assert landscape.explain(landscape.get_policy()).fitness == 11


class DownPenalty(gymnasium.RewardWrapper):
    def reward(self, reward):
        return reward - 0.1 if self.unwrapped.lastaction == LAKE_DOWN else reward


def test_wrapper_may_read_last_action(warehouse):
    assert compute_best_fitness(warehouse, DownPenalty(create_plain_lake())) == 0.7


class ThreeCells(gymnasium.Env):
    observation_space = spaces.Box(0, 2, (1,), np.int64)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.at = 0
        return np.array([0]), {}

    def step(self, action):
        self.at += action
        return np.array([self.at]), -1, self.at == 2, False, {}


def test_integer_box_is_tabular(warehouse):
    assert compute_best_fitness(warehouse, ThreeCells(), horizon=5) == -2


def test_option_of_weights_makes_integer_box_weights(warehouse):
    assert warehouse.ingest(ThreeCells(), "cells", horizon=5, levels=2).problem.kind == "weights"


class SteadierLake(FrozenLakeEnv):
    def step(self, action):
        if self.np_random.random() < 0.1:
            _, self.s, reward, terminated = self.P[self.s][action][1]
            return self.s, reward, terminated, False, {}
        return super().step(action)


def test_subclass_step_overrides_table():
    expected_model = load_model("gym:FrozenLake-v1", set={"success_rate": 0.4})
    states = compute_state_depths(expected_model)

    model = load_model(SteadierLake(), horizon=100)

    assert tabulate_transitions(model, states) == pytest.approx(tabulate_transitions(expected_model, states))


class WaitingPassengerReset(gymnasium.Wrapper):
    def reset(self, **keywords):
        while True:
            state, info = self.env.reset(**keywords)
            keywords.pop("seed", None)
            if 60 <= state < 80:
                return state, info


def test_wrapper_may_retry_reset():
    env = gymnasium.make("Taxi-v4")
    expected_start = env.unwrapped.initial_state_distrib * (np.arange(500) // 20 == 3)

    model = load_model(WaitingPassengerReset(env))

    assert model.start.tolist() == pytest.approx((expected_start / expected_start.sum()).tolist(), rel=1e-14)


class PotentialShaping(gymnasium.Wrapper):
    def reset(self, **keywords):
        state, info = self.env.reset(**keywords)
        self.potential = state / 10
        return state, info

    def step(self, action):
        state, reward, terminated, truncated, info = self.env.step(action)
        previous_potential = self.potential
        self.potential = 0 if terminated or truncated else state / 10
        return state, reward + self.potential - previous_potential, terminated, truncated, info


def test_potential_based_shaping_changes_no_return():
    env = gymnasium.make("FrozenLake-v1", max_episode_steps=12)
    model = load_model(env)
    policies = model.sample_policies(np.random.default_rng(0), 50)

    fitness = load_model(PotentialShaping(env)).evaluate_batch(policies).fitness

    assert fitness == pytest.approx(model.evaluate_batch(policies).fitness, abs=1e-14)


def test_rejection_loop_is_renormalised():
    model = load_model(TargetGrid(size=4), horizon=3)

    assert model.start[model.start > 0].tolist() == [1 / (16 * 15)] * (16 * 15)


def test_entries_are_sorted_by_value():
    model = load_model(TargetGrid(size=2), horizon=3)

    assert model.names.observations[:2] == ["{agent: (0, 0), target: (0, 0)}", "{agent: (0, 0), target: (0, 1)}"]


def test_counter_log_and_statistics_add_no_states():
    model = load_model(LoggingCorridor(), Limits(max_explored_states=20))

    assert model.state_count == 5
    assert model.horizon == 40


def test_horizon_beyond_own_step_limit_is_rejected():
    with pytest.raises(SettingError, match="ends after 40 steps"):
        load_model(LoggingCorridor(), horizon=41)


def test_horizon_overrides_inner_time_limit():
    model = load_model(DownPenalty(create_plain_lake()), horizon="inf", discount=0.9)

    assert model.state_count == 16


class TruncationPenalty(gymnasium.Wrapper):
    def step(self, action):
        state, reward, terminated, truncated, info = self.env.step(action)
        return state, reward - truncated, terminated, truncated, info


def test_truncation_penalty_is_counted():
    model = load_model(TruncationPenalty(create_plain_lake(desc=["SFG"], max_episode_steps=5)))

    fitness = model.evaluate_batch(np.array([[0, 0, 0], [2, 2, 0]], np.uint8)).fitness

    assert fitness.tolist() == [-1, 1]


def test_sticky_action_is_state():
    env = wrappers.StickyAction(create_plain_lake(desc=["SF", "HG"], max_episode_steps=2), 0.25)

    fitness = load_model(env).evaluate_batch(np.array([[2, 1, 0, 0]], np.uint8)).fitness

    assert fitness.item() == 0.75


class NoveltyBonus(gymnasium.Wrapper):
    """Has a dict that looks like a cache, but is state."""

    def reset(self, **keywords):
        self.is_visited = {}
        return self.env.reset(**keywords)

    def step(self, action):
        state, _, terminated, truncated, info = self.env.step(action)
        is_new = state not in self.is_visited
        if is_new:
            self.is_visited[state] = True
        return state, is_new, terminated, truncated, info


def test_dict_of_visits_is_state(warehouse):
    env = NoveltyBonus(create_plain_lake(desc=["SFFH"], max_episode_steps=9))

    assert compute_best_fitness(warehouse, env) == 3


class LongCorridor(gymnasium.Env):
    """Has a large map, in which the second action toggles a door."""

    observation_space = spaces.Discrete(2)
    action_space = spaces.Discrete(2)

    def __init__(self, create_map):
        self.is_closed = create_map([0] * 5000)

    def reset(self, *, seed=None, options=None):
        self.close_door()
        self.position = 0
        return 1, {}

    def close_door(self):
        if not self.is_closed[1]:
            self.is_closed[1] = 1

    def step(self, action):
        if action == 1 and self.position == 0:
            self.is_closed[1] ^= 1
        elif not self.is_closed[self.position + 1]:
            self.position += 1
        return int(self.is_closed[self.position + 1]), -1, self.position == 3, False, {}


@pytest.mark.parametrize("create_map", [list, np.array, lambda cells: dict(enumerate(cells))])
def test_change_to_large_table_is_state(warehouse, create_map):
    assert compute_best_fitness(warehouse, LongCorridor(create_map), horizon=9) == -4


class SeededMap(gymnasium.Env):
    observation_space = spaces.Discrete(1)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.generator = np.random.default_rng(5)
        return 0, {}

    def step(self, action):
        return 0, action * self.generator.normal(), False, False, {}


def test_generator_with_constant_seed_is_deterministic():
    expected_fitness = np.random.default_rng(5).normal(size=3).sum()

    fitness = load_model(SeededMap(), horizon=3).evaluate_batch(np.array([[1]], np.uint8)).fitness

    assert fitness.item() == pytest.approx(expected_fitness)


def test_exploration_leaves_environment_and_generators_unchanged():
    env = wrappers.RecordEpisodeStatistics(wrappers.TimeLimit(CREATE_ENV_BY_NAME["cached walk"]().unwrapped, 8))
    env = wrappers.TransformReward(env, lambda reward: reward + random.random() * 0 + np.random.randint(1))
    twin = wrappers.TimeLimit(CREATE_ENV_BY_NAME["cached walk"]().unwrapped, 8)
    for instance in (env, twin):
        instance.action_space.seed(1)
        instance.reset()
        instance.step(0)
    global_states = repr((random.getstate(), np.random.get_state(), random.random, np.random.default_rng))

    load_model(env)

    assert repr((random.getstate(), np.random.get_state(), random.random, np.random.default_rng)) == global_states
    assert env.unwrapped.next_cell_cache == twin.unwrapped.next_cell_cache
    assert [env.step(1)[:4] for _ in range(7)] == [twin.step(1)[:4] for _ in range(7)]


class CustomStep(gymnasium.Env):
    """Runs ``compute_reward(env, action)`` in each step."""

    observation_space = spaces.Discrete(1)
    action_space = spaces.Discrete(2)

    def __init__(self, compute_reward):
        self.compute_reward = compute_reward

    def reset(self, *, seed=None, options=None):
        self.history = []
        return 0, {}

    def step(self, action):
        return 0, self.compute_reward(self, action), False, False, {}


def count_alternations(env, action):
    env.history.append(int(action))
    return sum(first != second for first, second in zip(env.history, env.history[1:], strict=False))


def test_state_limit_names_attribute():
    with pytest.raises(LimitError, match=r"limit of 300 states.*CustomStep\.history makes the most states"):
        load_model(CustomStep(count_alternations), Limits(max_explored_states=300), horizon=50)


@pytest.mark.parametrize(
    "compute_reward",
    [
        lambda env, action: env.np_random.permutation(52)[0],
        lambda env, action: env.np_random.integers(2**31),
        lambda env, action: env.np_random.integers(10, size=3).sum(),
    ],
)
def test_branch_limit_names_line(compute_reward):
    with pytest.raises(LimitError, match=r"more than 500 branches.*test_enumeration\.py, line \d+ \(lambda"):
        load_model(CustomStep(compute_reward), Limits(max_branches=500), horizon=2)


def test_projected_work_is_refused_early():
    limits = Limits(max_branches=500, max_total_branches=5000)

    with pytest.raises(LimitError, match=r"projected 5,000 calls of step, 10\d for each"):
        load_model(CustomStep(store_draw), limits, horizon=50)


def store_draw(env, action):
    previous_draw = env.history[0] if env.history else 0
    env.history = [env.np_random.integers(100)]
    return previous_draw


def swallow_errors(env, action):
    try:
        return env.np_random.poisson(2)
    except BaseException:
        return 0


@pytest.mark.parametrize(
    ("compute_reward", "message_pattern"),
    [
        (lambda env, action: env.np_random.normal(), r"normal\(\), called at test_enumeration\.py, line \d+"),
        (lambda env, action: random.gauss(), r"gauss\(\), called at test_enumeration\.py, line \d+"),
        (lambda env, action: np.random.rand(), r"uniform draw at test_enumeration\.py, line \d+"),
        (lambda env, action: np.exp(env.np_random.random()), "used as a real number"),
        (lambda env, action: env.np_random.random() < env.np_random.random(), "used as a real number"),
        (swallow_errors, r"poisson\(\)"),
        (lambda env, action: os.urandom(1)[0], "cannot see|depends on those before"),
        (lambda env, action: np.random.PCG64().random_raw() % 2, "cannot be replaced"),
        (lambda env, action: 1 / int(action), r"ZeroDivisionError at test_enumeration\.py, line \d+"),
        (lambda env, action: None, "needs one real number"),
    ],
)
def test_invalid_step_is_rejected_with_cause(compute_reward, message_pattern):
    with pytest.raises(SourceError, match=message_pattern):
        load_model(CustomStep(compute_reward), horizon=2)


def test_state_that_survives_reset_is_rejected():
    env = wrappers.NormalizeReward(create_plain_lake(desc=["SG"], max_episode_steps=3, reward_schedule=(1, 0, -1)))

    with pytest.raises(SourceError, match=r"earlier episodes|those before it"):
        load_model(env)


def test_iterator_in_state_is_rejected():
    env = CustomStep(lambda env, action: next(env.rewards))
    env.rewards = iter(range(10**9))

    with pytest.raises(SourceError, match=r"CustomStep\.rewards holds an iterator"):
        load_model(env, horizon=2)
