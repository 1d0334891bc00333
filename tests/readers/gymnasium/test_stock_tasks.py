"""Gymnasium's own tasks, with wrappers and subclasses."""

import math
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.envs.toy_text import FrozenLakeEnv
from gymnasium.spaces import Discrete

from polyland import PolylandError
from tests.helpers import fetch_column, fetch_rows, read_view
from tests.readers.gymnasium.helpers import load_model

SMALL_LAKE_GOAL = 15
LARGE_LAKE_GOAL = 63
CLIFF_GOAL = 47
LAKE_DOWN = 1
LAKE_RIGHT = 2


class BiasedLake(FrozenLakeEnv):
    """Always takes the last of the outcomes that ``P`` lists."""

    def step(self, action):
        _, self.s, reward, terminated = self.P[self.s][action][-1]
        return self.s, reward, terminated, False, {}


class BonusLake(FrozenLakeEnv):
    """Adds a reward that ``P`` does not list, at a goal that random rollouts rarely reach."""

    def __init__(self, bonus):
        super().__init__(map_name="8x8", is_slippery=False)
        self.bonus = bonus

    def step(self, action):
        state, reward, terminated, truncated, info = super().step(action)
        if state == LARGE_LAKE_GOAL:
            reward += self.bonus
        return state, reward, terminated, truncated, info


class OffsetSpacesEnv(gymnasium.Env):
    """Has the states 5 and 6, and the actions -1 and 0."""

    observation_space = Discrete(2, start=5)
    action_space = Discrete(2, start=-1)

    def __init__(self):
        self.P = {
            5: {-1: [(1, 5, 0, False)], 0: [(1, 6, 5, False)]},
            6: {-1: [(1, 5, 0, False)], 0: [(1, 6, 6, True)]},
        }

    def reset(self, *, seed=None, options=None):
        self.s = 5
        return self.s, {}

    def step(self, action):
        ((_, self.s, reward, terminated),) = self.P[self.s][action]
        return self.s, reward, terminated, False, {}


class TerminationBonus(gymnasium.Wrapper):
    def step(self, action):
        state, reward, terminated, truncated, info = self.env.step(action)
        if terminated:
            reward += 100
        return state, reward, terminated, truncated, info


class GoalStateBonus(gymnasium.RewardWrapper):
    def reward(self, reward):
        return reward + 100 if self.unwrapped.s == CLIFF_GOAL else reward


class GoalVisitCounter(gymnasium.RewardWrapper):
    visit_count = 0

    def reward(self, reward):
        is_at_goal = self.unwrapped.s == SMALL_LAKE_GOAL
        self.visit_count += int(is_at_goal)
        return reward


class RareActionNoise(gymnasium.ActionWrapper):
    def action(self, action):
        return 0 if self.np_random.random() < 1e-9 else action


def create_deterministic_lake(**settings):
    return gymnasium.make("FrozenLake-v1", is_slippery=False, **settings)


def run_rollout(env, policy, discount):
    """Return the discounted return of one episode of ``policy``."""
    state, _ = env.reset()
    episode_return = 0
    weight = 1
    while True:
        state, reward, terminated, truncated, _ = env.step(int(policy[state]))
        episode_return += weight * reward
        weight *= discount
        if terminated or truncated:
            return episode_return


def test_deterministic_lake_has_two_networks(cli, warehouse):
    successful_policy_count = 3_211_264

    result = cli("ingest", "gym:FrozenLake-v1", "--set", "is_slippery=False")

    assert result.code == 0
    assert read_view(warehouse["FrozenLake-v1"], "networks", "fitness, size, is_lonn", order=None) == [
        {"fitness": 1, "size": successful_policy_count, "is_lonn": True},
        {"fitness": 0, "size": 4**16 - successful_policy_count, "is_lonn": False},
    ]


def test_slippery_lake_has_exact_landscape(cli, warehouse):
    # No episode acts in the four holes or in the goal, so their five entries are wildcards.
    wildcard_policy_count = 4**5

    result = cli("ingest", "gym:FrozenLake-v1")

    landscape = warehouse["FrozenLake-v1"]
    summary = landscape.summary()
    best_level, *_, worst_level = fetch_rows(landscape.distribution.project("fitness, size"))
    assert result.code == 0
    assert "tolerance" not in result.out
    assert summary.networks == 225_500
    assert summary.level_count == 198_180
    assert summary.lonns == 1
    assert summary.best == pytest.approx(0.740164897758703, abs=1e-13)
    assert best_level["size"] == 2 * wildcard_policy_count
    assert worst_level == {"fitness": 0, "size": 2_503_024 * wildcard_policy_count}


@pytest.mark.parametrize("discount", [1, 0.9])
def test_fitness_agrees_with_mean_return_of_rollouts(warehouse, discount):
    rollout_count = 2000
    settings = {"desc": ["SFF", "FHF", "SFG"], "max_episode_steps": 8}
    landscape = warehouse.ingest("gym:FrozenLake-v1", set=settings, discount=discount)
    best_policy = fetch_column(landscape.networks, "representative")[0]
    env = gymnasium.make("FrozenLake-v1", **settings)
    env.reset(seed=0)

    for policy in (best_policy, "1" * 9, "2" * 9):
        returns = [run_rollout(env, policy, discount) for _ in range(rollout_count)]
        standard_error = np.std(returns) / math.sqrt(rollout_count)
        assert abs(landscape.explain(policy).fitness - np.mean(returns)) < 4 * standard_error


def test_cliff_returns_agent_to_start_without_ending_episode(warehouse):
    landscape = warehouse.ingest("gym:CliffWalking-v1", horizon=3)

    assert fetch_column(landscape.distribution, "fitness") == [-3, -102, -300]


@pytest.mark.parametrize(
    ("identifier", "settings", "message_pattern"),
    [
        ("FrozenLake-v1", {"success_rate": "1.5"}, "negative"),
        ("FrozenLake-v1", {"desc": '["FF", "FG"]'}, "start probabilities"),
        ("FrozenLake-v1", {"is_slippery": "flase"}, "true or false"),
        ("FrozenLake-v1", {"slippery": "false"}, "slippery"),
        ("FrozenLak-v1", {}, "FrozenLake"),
    ],
)
def test_ingest_rejects_invalid_id_or_settings(warehouse, identifier, settings, message_pattern):
    with pytest.raises(PolylandError, match=message_pattern):
        warehouse.ingest(f"gym:{identifier}", set=settings)


def test_subclass_that_ignores_probabilities_has_own_model(warehouse):
    # The last outcome of an action is the move to its left, so this lake is deterministic.
    assert warehouse.ingest(BiasedLake(), "biased", horizon=6).summary().best == 1


def test_subclass_reward_at_rare_goal_is_counted(warehouse):
    assert warehouse.ingest(BonusLake(bonus=9), "bonus", horizon=14).summary().best == 10


def test_spaces_may_start_at_nonzero_values(warehouse):
    env = wrappers.TransformReward(OffsetSpacesEnv(), lambda reward: 2 * reward)

    landscape = warehouse.ingest(env, "offset", horizon=2)

    assert [row["fitness"] for row in read_view(landscape, "policies")] == [0, 0, 10, 22]


def test_reward_transform_is_applied(warehouse):
    env = wrappers.TransformReward(create_deterministic_lake(map_name="8x8"), lambda reward: 10 * reward)

    landscape = warehouse.ingest(env, "scaled", horizon=14)

    assert landscape.summary().best == 10


@pytest.mark.parametrize("wrapper_class", [TerminationBonus, GoalStateBonus])
def test_custom_reward_wrapper_is_applied(warehouse, wrapper_class):
    env = wrapper_class(gymnasium.make("CliffWalking-v1"))

    landscape = warehouse.ingest(env, "bonus", horizon=15)

    assert landscape.summary().best == 87


@pytest.mark.parametrize("wrapper_class", [TerminationBonus, GoalStateBonus])
def test_wrapped_env_is_usable_after_ingest(warehouse, wrapper_class):
    env = wrapper_class(gymnasium.make("CliffWalking-v1"))
    warehouse.ingest(env, "bonus", horizon=1)

    env.reset()
    state, reward, *_ = env.step(0)

    assert state == 24
    assert reward == -1


def test_default_horizon_is_lowest_step_limit(warehouse):
    env = wrappers.TimeLimit(create_deterministic_lake(max_episode_steps=5), 50)

    assert warehouse.ingest(env, "limited").problem.horizon == 5


def test_observation_and_action_transforms_are_applied(warehouse):
    env = create_deterministic_lake(desc=["SF", "FF", "FG"])
    env = wrappers.TransformObservation(env, lambda state: state % 2, Discrete(2))
    env = wrappers.TransformAction(env, lambda action: [LAKE_DOWN, LAKE_RIGHT][action], Discrete(2))

    landscape = warehouse.ingest(env, "transformed")

    assert read_view(landscape, "policies") == [
        {"policy_index": 0, "policy": "00", "fitness": 0, "completed": None},
        {"policy_index": 1, "policy": "01", "fitness": 0, "completed": None},
        {"policy_index": 2, "policy": "10", "fitness": 1, "completed": None},
        {"policy_index": 3, "policy": "11", "fitness": 0, "completed": None},
    ]


def test_one_hot_observations_have_one_entry_each(warehouse):
    env = wrappers.FlattenObservation(create_deterministic_lake(desc=["SFG"]))

    assert warehouse.ingest(env, "flattened").problem.length == 3


def test_rare_action_noise_is_counted(warehouse):
    env = RareActionNoise(create_deterministic_lake(desc=["SG"], max_episode_steps=1))

    assert warehouse.ingest(env, "noisy").summary().best == 1 - 1e-9


@pytest.mark.parametrize("create_wrapper", [GoalVisitCounter, wrappers.Autoreset, wrappers.RecordEpisodeStatistics])
def test_wrapper_that_changes_no_episode_changes_no_landscape(warehouse, create_wrapper):
    env = wrappers.ClipReward(create_wrapper(create_deterministic_lake()), 0, 1)

    assert warehouse.ingest(env, "wrapped").summary().best_size == 3_211_264


def test_time_aware_observation_has_entry_for_each_time(warehouse):
    env = wrappers.TimeAwareObservation(create_deterministic_lake(desc=["SG"], max_episode_steps=3))

    landscape = warehouse.ingest(env, "timed")

    assert len(landscape.get_policy()) >= 3
    assert landscape.summary().best == 1


def test_policy_arrows_are_drawn_for_wrapped_lake(warehouse, tmp_path):
    landscape = warehouse.ingest(wrappers.ClipReward(create_deterministic_lake(), 0, 1), "wrapped")

    assert landscape.plot("policy", tmp_path / "arrows.svg").exists()


def test_action_mask_applies_to_enumerated_taxi():
    expected_model = load_model("gym:Taxi-v4", set={"action_mask": True})

    model = load_model("gym:Taxi-v4", set={"action_mask": True, "fickle_passenger": True}, horizon=3)

    assert model.space == expected_model.space


def test_missing_gymnasium_error_gives_install_command(warehouse, monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnasium", None)

    with pytest.raises(PolylandError, match=r'pip install "\.\[gym\]"'):
        warehouse.ingest("gym:FrozenLake-v1")
