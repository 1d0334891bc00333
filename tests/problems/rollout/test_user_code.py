"""Problems that are defined by a user's code: their identity, their worker processes and their reproducibility."""

import os
import sys
from unittest import mock

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.classic_control import MountainCarEnv
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box, Discrete
from gymnasium.utils import EzPickle
from gymnasium.wrappers import TransformReward

from polyland import Dynamics, PolylandWarning, SettingError, SourceError, StoreError, Warehouse
from polyland.limits import Limits
from tests.helpers import fetch_column, fetch_value, read_view

LATTICE_OPTIONS = {"length": 4, "levels": 8}
REWARD_SCALE = 1.0


# These two functions are 0 almost everywhere, so they have the same fingerprint.
def reward_high_corner(weights):
    return np.where((weights > 0.5).all(axis=1), 1.0, 0.0)


def reward_low_corner(weights):
    return np.where((weights < -0.5).all(axis=1), 100.0, 0.0)


class OneStepEnv(gymnasium.Env, EzPickle):
    """An episode has one step. Like a MuJoCo task, the environment is pickled as its constructor's arguments."""

    observation_space = Box(-1, 1, (2,))
    action_space = Discrete(2)

    def __init__(self, model_file=None):
        EzPickle.__init__(self)
        self.gravity = 1.0

    def reset(self, *, seed=None, options=None):
        return np.array([1, -0.5], np.float32), {}

    def step(self, action):
        return np.zeros(2, np.float32), self.compute_reward(action), True, False, {}

    def compute_reward(self, action):
        return action * self.gravity * REWARD_SCALE


def ingest_one_step_task(warehouse, source, levels=4, **options):
    return warehouse.ingest(source, "x", levels=levels, episodes=1, horizon=1, **options)


@pytest.fixture
def one_step_id(monkeypatch):
    """Register ``OneStepEnv`` with Gymnasium, and return its id."""
    env_id = "OneStep-v0"
    monkeypatch.setitem(gymnasium.registry, env_id, EnvSpec(env_id, OneStepEnv))
    return env_id


def test_replace_evaluates_function_with_same_fingerprint(warehouse):
    warehouse.ingest(reward_high_corner, "f", **LATTICE_OPTIONS)
    landscape = warehouse.ingest(reward_low_corner, "f", replace=True, **LATTICE_OPTIONS)
    assert landscape.summary().best == 100


@pytest.mark.parametrize("method_name", ["ingest", "sample"])
def test_different_function_with_same_fingerprint_requires_replace(warehouse, method_name):
    warehouse.ingest(reward_high_corner, "f", **LATTICE_OPTIONS)
    with pytest.raises(StoreError, match="another problem"):
        getattr(warehouse, method_name)(reward_low_corner, "f", **LATTICE_OPTIONS)
    assert warehouse["f"].summary().best == 1


def test_ingest_of_unchanged_function_keeps_search_runs(warehouse):
    warehouse.ingest(reward_high_corner, "f", **LATTICE_OPTIONS).search("random", runs=3)
    landscape = warehouse.ingest(reward_high_corner, "f", **LATTICE_OPTIONS)
    assert len(landscape.search_runs) == 3


def test_ingest_recomputes_estimates_of_sampled_function(warehouse):
    warehouse.sample(reward_high_corner, "f", samples=5000, **LATTICE_OPTIONS)
    landscape = warehouse.ingest(reward_low_corner, "f", **LATTICE_OPTIONS)
    assert fetch_column(landscape.estimates, "fitness") == [100, 0]


def test_resumed_ingest_reuses_no_result_of_earlier_function(tmp_path):
    warehouse = Warehouse(tmp_path, limits=Limits(partition_size=512))
    with (
        mock.patch("polyland.store.writing.publish_manifest", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        warehouse.ingest(reward_high_corner, "f", **LATTICE_OPTIONS)
    landscape = warehouse.ingest(reward_low_corner, "f", **LATTICE_OPTIONS)
    assert fetch_value(landscape.policies.aggregate("sum(fitness)")) == 1600


def test_replace_evaluates_edited_gymnasium_module(warehouse, monkeypatch, one_step_id):
    source = f"gym:{__name__}:{one_step_id}"
    ingest_one_step_task(warehouse, source)
    monkeypatch.setattr(OneStepEnv, "compute_reward", lambda self, action: 7 * action)
    assert ingest_one_step_task(warehouse, source, replace=True).summary().best == 7


@pytest.mark.skipif(sys.platform != "linux", reason="Workers are forked only on Linux.")
@pytest.mark.filterwarnings("error::polyland.PolylandWarning")
def test_forked_workers_keep_attributes_and_module_globals(warehouse, monkeypatch):
    monkeypatch.setattr(f"{__name__}.REWARD_SCALE", 5.0)
    env = OneStepEnv()
    env.gravity = 3.0
    assert ingest_one_step_task(warehouse, env, workers=2).summary().best == 15


def test_workers_are_not_used_if_pickled_copy_differs(warehouse, monkeypatch):
    monkeypatch.setattr("polyland.problems.rollout.workers.CAN_FORK", False)  # As on macOS and Windows.
    env = OneStepEnv()
    env.gravity = 3.0
    with pytest.warns(PolylandWarning, match="runs on one core"):
        landscape = ingest_one_step_task(warehouse, env, workers=2)
    assert landscape.summary().best == 3


@pytest.mark.parametrize(("worker_count", "allowed_child_counts"), [(1, [0]), (3, [1, 2, 3])])
def test_workers_option_bounds_process_count(tmp_path, worker_count, allowed_child_counts):
    class ProcessLoggingEnv(OneStepEnv):
        def compute_reward(self, action):
            (tmp_path / f"{os.getpid()}.pid").touch()
            return action

    ingest_one_step_task(Warehouse(tmp_path / "warehouse", workers=worker_count), ProcessLoggingEnv())
    child_process_ids = {int(path.stem) for path in tmp_path.glob("*.pid")} - {os.getpid()}
    assert len(child_process_ids) in allowed_child_counts


@pytest.mark.parametrize(("method_name", "options"), [("ingest", {"levels": 40}), ("sample", {"samples": 2000})])
def test_task_with_rare_noise_is_rejected(warehouse, method_name, options):
    class NoisyEnv(OneStepEnv):
        generator = np.random.default_rng(3)

        def compute_reward(self, action):
            has_bonus = self.generator.random() < 0.004
            return action + int(has_bonus)

    with pytest.raises(SourceError, match="evaluated again"):
        getattr(warehouse, method_name)(NoisyEnv(), "x", episodes=1, horizon=1, **options)
    assert warehouse.names() == []


def test_noise_that_creates_no_new_fitness_value_is_rejected(warehouse):
    class NoisyEnv(OneStepEnv):
        def __init__(self):
            self.generator = np.random.default_rng(3)

        def compute_reward(self, action):
            is_flipped = self.generator.random() < 0.002
            return 1 - action if is_flipped else action

    with pytest.raises(SourceError, match="evaluated again"):
        ingest_one_step_task(warehouse, NoisyEnv(), levels=50, workers=1)


@pytest.mark.filterwarnings("ignore:.*distinct values were merged:polyland.PolylandWarning")
def test_scaling_gymnasium_rewards_by_a_tenth_keeps_networks(warehouse):
    options = {"levels": 4, "episodes": 3, "horizon": 60}
    scaled_env = TransformReward(gymnasium.make("CartPole-v1"), lambda reward: 0.1 * reward)
    builtin_landscape = warehouse.ingest("gym:CartPole-v1", **options)
    scaled_landscape = warehouse.ingest(scaled_env, "scaled", **options)
    columns = "policy_index, network"
    assert read_view(scaled_landscape, "members", columns) == read_view(builtin_landscape, "members", columns)


def create_oscillator(positive_reward, negative_reward):
    """Return dynamics whose observation oscillates, and whose two actions have the two rewards."""

    def advance_state(state, action):
        state[0] += 1
        state[1] = np.sin(state[0])
        reward = positive_reward if action else negative_reward
        return reward, False

    return Dynamics(
        advance_state, lambda seed: [seed, 0], actions=2, horizon=400, observe=lambda state: (state[1], 1.0)
    )


def test_scaling_cancelling_compiled_rewards_by_a_tenth_keeps_levels(warehouse):
    integer_landscape = warehouse.ingest(create_oscillator(3.0, -1.0), "integers", levels=12)
    scaled_landscape = warehouse.ingest(create_oscillator(0.3, -0.1), "tenths", levels=12)
    columns = "network, size, level"
    assert read_view(scaled_landscape, "networks", columns) == read_view(integer_landscape, "networks", columns)


def test_integer_box_actions_are_rounded(warehouse):
    class IntegerActionEnv(OneStepEnv):
        action_space = Box(-3, 3, (1,), np.int64)

        def compute_reward(self, action):
            return action[0]

    # The scores are 0.75 - 0.125 = 0.625 for the weights (0.75, 0.25), and -0.625 for their negatives.
    landscape = ingest_one_step_task(warehouse, IntegerActionEnv())
    assert fetch_column(landscape.evaluate(["32", "01"]), "fitness") == [1, -1]


@pytest.mark.parametrize("task_id", ["CartPole-v1", "FrozenLake-v1"])
def test_ingest_rejects_vector_reward(warehouse, task_id):
    env = TransformReward(gymnasium.make(task_id), lambda reward: np.array([reward, 1.0]))
    with pytest.raises(SourceError, match="TransformReward"):
        warehouse.ingest(env, "x")


def test_exception_in_step_becomes_source_error(warehouse):
    env = TransformReward(gymnasium.make("CartPole-v1"), lambda reward: reward / 0)
    with pytest.raises(SourceError, match="ZeroDivisionError"):
        warehouse.ingest(env, "x")


@pytest.mark.parametrize(("hidden_size", "resolution"), [(None, 10), (1, 6)], ids=["linear", "hidden"])
def test_scores_that_cancel_on_lattice_are_exactly_zero(warehouse, hidden_size, resolution):
    def reward_action(state, action):
        return float(action), True

    dynamics = Dynamics(reward_action, lambda seed: [1, 1, 1, 1], actions=2, horizon=1)
    landscape = warehouse.ingest(dynamics, "x", levels=resolution, hidden=hidden_size, episodes=1)

    integer_weights = np.arange(1 - resolution, resolution, 2)
    weight_sums = sum(np.meshgrid(integer_weights, integer_weights, integer_weights, integer_weights))
    expected_count = np.count_nonzero(weight_sums > 0)
    if hidden_size:
        expected_count *= resolution  # By symmetry, each output weight gives equally many positive scores.
    assert landscape.summary().best_size == expected_count


def test_patched_gymnasium_class_is_not_replaced_by_kernel(warehouse, monkeypatch):
    options = {"levels": 3, "episodes": 2}
    builtin_best = warehouse.ingest("gym:MountainCar-v0", "builtin", **options).summary().best
    original_step = MountainCarEnv.step

    def step_with_bonus(self, action):
        observation, reward, terminated, truncated, info = original_step(self, action)
        bonus = 100 if terminated else 0
        return observation, reward + bonus, terminated, truncated, info

    monkeypatch.setattr(MountainCarEnv, "step", step_with_bonus)
    assert warehouse.ingest("gym:MountainCar-v0", "patched", **options).summary().best == builtin_best + 100


def increment_third_variable(state, action):
    state[2] += 1
    return 0.0, False


def test_ingest_rejects_random_function(warehouse):
    def draw_fitness(policies):
        return np.random.default_rng().random(len(policies))

    with pytest.raises(SourceError, match="not reproducible"):
        warehouse.ingest(draw_fitness, "x", alphabet="01", length=4)


def test_ingest_rejects_dynamics_with_unseeded_start(warehouse):
    dynamics = Dynamics(increment_third_variable, lambda seed: np.random.default_rng().random(3), actions=2, horizon=5)
    with pytest.raises(SourceError, match="different states for the same seed"):
        warehouse.ingest(dynamics, "x")


def test_ingest_rejects_dynamics_with_out_of_bounds_index(warehouse):
    dynamics = Dynamics(increment_third_variable, lambda seed: [1, 1], actions=2, horizon=5)
    with pytest.raises(SourceError, match="IndexError"):
        warehouse.ingest(dynamics, "x")


def test_ingest_rejects_decimal_comma_in_setting(warehouse):
    with pytest.raises(SettingError, match="g must be one number, with a decimal point, not '9,81'"):
        warehouse.ingest("gym:Pendulum-v1", set={"g": "9,81"})


@pytest.mark.parametrize("template", ["{}/model.xml", "['{}/model.xml']"])
def test_manifest_omits_directory_of_path_in_setting(warehouse, tmp_path, one_step_id, template):
    ingest_one_step_task(warehouse, f"gym:{one_step_id}", set={"model_file": template.format(tmp_path / "private")})
    manifest_text = (warehouse.path / "x" / "manifest.json").read_text()
    assert "model.xml" in manifest_text
    assert "private" not in manifest_text
