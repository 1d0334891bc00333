"""Step functions, finite memory, MiniGrid and Blackjack."""

import math
import os
from fractions import Fraction
from itertools import product
from random import Random

import gymnasium
import numpy as np
import pytest
from hypothesis import given

from polyland import Environment, LimitError, PolylandError, SettingError, Warehouse
from polyland.environments.transforms import add_memory
from polyland.limits import Limits
from polyland.readers.simulator import Simulator, explore_simulator
from tests.helpers import assert_matches_reference, fetch_rows, fetch_value, open_temporary_warehouse
from tests.reference.landscape import ReferenceLandscape
from tests.reference.problems import Model, evaluate_model
from tests.strategies import models

IS_EXTENDED_RUN = "POLYLAND_MODELS" in os.environ
MINIGRID_SAMPLE_SIZE = 198 if IS_EXTENDED_RUN else 8
BLACKJACK_EPISODE_COUNT = 10**6 if IS_EXTENDED_RUN else 10_000
MEMORY_SIZE = 2
CHEESE_MAZE = "view: 4\nstart: any\nhorizon: 30\n.....\n.#.#.\n.#G#.\n"


def build_memory_product(model):
    """Return the reference model with ``MEMORY_SIZE`` memory states. ``model`` has no final rewards."""
    memory_states = range(MEMORY_SIZE)
    outcomes = []
    observations = []
    start_probabilities = []
    for state, memory_state in product(range(len(model.observations)), memory_states):
        outcomes_by_action = []
        for action_outcomes, next_memory_state in product(model.outcomes[state], memory_states):
            outcomes_by_action.append(
                [
                    outcome._replace(next_state=MEMORY_SIZE * outcome.next_state + next_memory_state)
                    for outcome in action_outcomes
                ]
            )
        outcomes.append(outcomes_by_action)
        observations.append(MEMORY_SIZE * model.observations[state] + memory_state)
        start_probabilities.append(model.start_probabilities[state] if memory_state == 0 else 0)
    return Model(
        outcomes=outcomes,
        observations=observations,
        start_probabilities=start_probabilities,
        final_rewards=[0] * len(observations),
        horizon=model.horizon,
        discount=Fraction(1),
        actions="0123456789ab"[: MEMORY_SIZE * len(model.actions)],
    )


def explore_model(model):
    """Return the undiscounted ``Environment`` of ``model``, built from a step function whose states are strings."""
    state_names = [f"s{state}" for state in range(len(model.observations))]

    def simulate_step(state_name, action):
        outcomes = model.outcomes[state_names.index(state_name)][action]
        return [outcome._replace(next_state=state_names[outcome.next_state]) for outcome in outcomes]

    return Environment.from_step(
        simulate_step,
        dict(zip(state_names, model.start_probabilities, strict=True)),
        actions=len(model.actions),
        horizon=model.horizon,
        observe=lambda state_name: model.observations[state_names.index(state_name)],
        observations=range(max(model.observations) + 1),
    )


@given(models(is_stochastic=True, max_policy_count=6))
def test_simulator_with_memory_matches_product_model(model):
    product_model = build_memory_product(model)
    reference = ReferenceLandscape(evaluate_model(product_model), product_model.alphabets, "any")

    with open_temporary_warehouse() as warehouse:
        landscape = warehouse.ingest(explore_model(model), "memory", memory=MEMORY_SIZE)

        assert_matches_reference(landscape, reference, tolerance=1e-9)


@pytest.fixture
def lift_landscape(warehouse):
    """Return the landscape of a lift with unboundedly many floors. One action's name contains HTML markup."""

    def simulate_step(floor, action):
        if action == "<b>up":
            return 1, floor + 1, floor, False
        if floor == 0:
            return []
        return 1, floor - 1, floor, False

    environment = Environment.from_step(simulate_step, 0, actions=["down", "<b>up"], horizon=3)
    return warehouse.ingest(environment, "lift")


def test_action_without_outcomes_is_masked(lift_landscape):
    assert lift_landscape.problem.space.alphabets == ("1", "01", "01")


def test_unbounded_simulator_is_explored_to_horizon(lift_landscape):
    assert lift_landscape.summary().best == 3


def test_explain_command_uses_simulator_states(cli, lift_landscape):
    result = cli("explain", lift_landscape.name, "111")

    assert "0 -> 1 -> 2 -> 3" in result.out


def test_report_escapes_action_names(lift_landscape, tmp_path):
    report_path = lift_landscape.report(tmp_path / "page.html")

    assert "&lt;b&gt;up" in report_path.read_text()


@pytest.mark.parametrize(
    ("step", "message_pattern"),
    [
        (lambda state, action: [(0.5, state, 0, False)], r"step\('origin', 0\) sum to 0.5"),
        (lambda state, action: (state, 0, False), "must give outcomes"),
        (lambda state, action: [(1, [state], 0, False)], "hashable"),
        (lambda state, action: [], "No action has an outcome"),
    ],
)
def test_from_step_rejects_invalid_outcomes(step, message_pattern):
    with pytest.raises(PolylandError, match=message_pattern):
        Environment.from_step(step, "origin", actions=2, horizon=100)


@pytest.mark.parametrize(("keyword", "value"), [("discount", None), ("tolerance", "a"), ("minimise", np.ones(2))])
def test_from_step_rejects_setting_of_wrong_type(keyword, value):
    def simulate_step(state, action):
        return [(1, state, action, True)]

    with pytest.raises(SettingError, match=keyword):
        Environment.from_step(simulate_step, 0, actions=2, horizon=1, **{keyword: value})


def test_exploration_stops_at_state_limit():
    def extend_history(history, action):
        return [(1, (history, action), 0, False)]

    simulator = Simulator(step=extend_history, start="origin", actions=2, horizon=100, max_states=500)

    with pytest.raises(LimitError, match="stopped at 500 states"):
        explore_simulator(simulator, Environment)


def test_cheese_maze_landscape_without_memory(warehouse):
    summary = warehouse.ingest(CHEESE_MAZE, "cheese").summary()

    assert summary.best == -19
    assert summary.networks == 5


def test_cheese_maze_summit_with_memory(warehouse):
    summary = warehouse.ingest(CHEESE_MAZE, "cheese", memory=2, floor=-4.55).summary()

    assert summary.best == -4.3
    assert summary.networks == 42
    assert summary.lonns == 4


@pytest.fixture
def large_alphabet_landscape(warehouse):
    """Return a landscape with 70 letters, more than ASCII has letters and digits. The last action is the best."""
    action_count = 35
    rewards = np.zeros((1, action_count))
    rewards[0, -1] = 1
    environment = Environment.from_arrays(np.zeros((1, action_count), int), rewards, horizon=1)
    return warehouse.ingest(add_memory(environment, 2), "large", route="behaviours")


def test_explain_parses_non_ascii_policy(large_alphabet_landscape):
    best_policy = fetch_rows(large_alphabet_landscape.networks)[0]["representative"]

    explanation = large_alphabet_landscape.explain(best_policy)

    assert not best_policy.isascii()
    assert explanation.choices == {"0: 0, memory 0": "y, remember 0"}


@pytest.mark.usefixtures("large_alphabet_landscape")
def test_non_ascii_patterns_match_every_policy(warehouse):
    match_count = fetch_value(warehouse.sql("SELECT count(*) FROM policies JOIN behaviours ON policy LIKE pattern"))

    assert match_count == 70**2


def run_minigrid_rollout(env, seed, model, policy):
    """Return the final reward of ``policy`` in MiniGrid, and check that equal images have equal entries."""
    transitions = model.transitions
    observation, _ = env.reset(seed=seed)
    state = 0
    entry_by_image = {}
    while True:
        entry = model.observation[state]
        assert entry_by_image.setdefault(observation["image"].tobytes(), entry) == entry
        action = int(policy[entry])
        observation, reward, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            return reward
        (state,) = transitions.target[transitions.choice == state * model.action_count + action]


@pytest.fixture(scope="module")
def ingest_minigrid():
    """Return a function that ingests a MiniGrid task, or gives the landscape from an earlier call."""
    with open_temporary_warehouse() as module_warehouse:

        def ingest_task(task_name, seed):
            if task_name not in module_warehouse:
                module_warehouse.ingest(f"gym:MiniGrid-{task_name}-v0", task_name, seed=seed)
            return module_warehouse[task_name]

        yield ingest_task


@pytest.mark.parametrize(
    ("task_name", "expected_best", "expected_network_count"), [("Empty-5x5", 0.955, 328), ("DoorKey-5x5", 0.9604, 1121)]
)
def test_minigrid_landscape_is_pinned(ingest_minigrid, task_name, expected_best, expected_network_count):
    landscape = ingest_minigrid(task_name, seed=0)

    assert landscape.summary().best == expected_best
    assert len(landscape.networks) == expected_network_count


@pytest.mark.parametrize(("task_name", "seed"), [("Empty-5x5", 0), ("DoorKey-5x5", 0), ("LavaGapS5", 3)])
def test_minigrid_fitness_equals_reward_of_rollout(ingest_minigrid, task_name, seed):
    landscape = ingest_minigrid(task_name, seed)
    model = landscape.snapshot.load_environment()
    env = gymnasium.make(f"MiniGrid-{task_name}-v0")
    networks = fetch_rows(landscape.networks)
    sampled_networks = Random(0).choices(networks, k=MINIGRID_SAMPLE_SIZE)

    for network in [networks[0], networks[-1], *sampled_networks]:
        reward = run_minigrid_rollout(env, seed, model, network["representative"])
        assert reward == pytest.approx(network["fitness"], abs=1e-12)


@pytest.mark.parametrize(
    ("source", "options", "message_pattern"),
    [
        ("gym:minigrid:MiniGrid-Empty-5x5-v0", {"horizon": 101}, "ends after 100 steps"),
        ("gym:FrozenLake-v1", {"seed": 1}, "seed= does not apply"),
        ("vacuum", {"memory": 100}, "250 letters"),
    ],
)
def test_ingest_rejects_unsupported_task_or_option(warehouse, source, options, message_pattern):
    with pytest.raises(PolylandError, match=message_pattern):
        warehouse.ingest(source, **options)


def run_blackjack_rollout(env, action_by_observation):
    """Return the reward of one hand."""
    observation, _ = env.reset()
    while True:
        total, dealer_card, is_soft = observation
        softness = "soft" if is_soft else "hard"
        action = action_by_observation[f"{softness} {total} against {dealer_card}"]
        observation, reward, terminated, _, _ = env.step(action)
        if terminated:
            return reward


@pytest.mark.parametrize("settings", [{}, {"sab": False, "natural": True}], ids=["default", "natural bonus"])
def test_blackjack_optimum_agrees_with_mean_reward_of_rollouts(tmp_path, settings):
    warehouse = Warehouse(tmp_path, limits=Limits(optimum_probe_work=10**7))  # The optimum's share is not tested here.
    landscape = warehouse.sample("gym:Blackjack-v1", samples=100, set=settings)
    fitness, policy = landscape.snapshot.manifest.details["sample"]["optimum"]
    observation_names = landscape.snapshot.load_environment().names.observations
    action_by_observation = {name: int(letter) for name, letter in zip(observation_names, policy, strict=True)}
    env = gymnasium.make("Blackjack-v1", **settings).unwrapped
    env.reset(seed=0)

    rewards = [run_blackjack_rollout(env, action_by_observation) for _ in range(BLACKJACK_EPISODE_COUNT)]

    standard_error = np.std(rewards) / math.sqrt(len(rewards))
    assert abs(fitness - np.mean(rewards)) < 3 * standard_error
    assert landscape.problem.tolerance is None
