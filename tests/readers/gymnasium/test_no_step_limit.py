"""Enumerated environments in which an episode can go on for ever."""

import math

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Discrete

from polyland import SettingError
from tests.readers.gymnasium.helpers import load_model


class StoppingEnv(gymnasium.Env):
    """Action 1 ends the episode. A step's reward is ``compute_reward(action, time)``."""

    observation_space = Discrete(1)
    action_space = Discrete(2)

    def __init__(self, compute_reward):
        self.compute_reward = compute_reward

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        return 0, self.compute_reward(action, self.time), bool(action), False, {}


def test_default_fitness_is_total_reward():
    model = load_model(StoppingEnv(lambda action, time: -1))
    assert model.evaluate_batch(np.array([[0], [1]], np.uint8)).fitness.tolist() == [-math.inf, -1]


def test_reward_that_depends_on_time_needs_horizon():
    env = StoppingEnv(lambda action, time: 1 - 0.01 * time if action else 0)
    with pytest.raises(SettingError, match="no step limit, and its reward depends on time"):
        load_model(env)
