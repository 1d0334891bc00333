"""Compares the enumeration of an environment with the speed of its own ``step``, and measures how it scales.

    python -m benchmarks.exploration NAME

This prints one environment's measurements as JSON.
"""

import json
import sys
import time

import gymnasium
import numpy as np
lazy import minigrid

from benchmarks.measure import print_header, print_row, run_python
from polyland.options import ProblemOptions
from polyland.readers.gymnasium.calls import EnvCaller
from polyland.readers.loader import load_source

BARE_SECONDS = 1
MOVES = np.array([(0, 1), (1, 0), (0, -1), (-1, 0)])


class WalledGrid(gymnasium.Env):
    """A grid with an array of walls, whose step uses numpy. It has about ``state_count`` states."""

    def __init__(self, state_count):
        self.size = round((state_count / 0.9) ** 0.5)
        self.walls = np.random.default_rng(0).random((self.size, self.size)) < 0.1
        self.walls[:2, :2] = False
        self.observation_space = gymnasium.spaces.Box(0, self.size - 1, (2,), np.int64)
        self.action_space = gymnasium.spaces.Discrete(len(MOVES))

    def reset(self, *, seed=None, options=None):
        """Start in the first corner."""
        super().reset(seed=seed)
        self.position = np.zeros(2, np.int64)
        return self.position // 2, {}

    def step(self, action):
        """Move unless a wall is in the way. The observation is the block of four cells."""
        target = np.clip(self.position + MOVES[action], 0, self.size - 1)
        if not self.walls[tuple(target)]:
            self.position = target
        return self.position // 2, -1.0, bool((self.position == self.size - 1).all()), False, {}


class Counter(gymnasium.Env):
    """The cheapest possible step, which makes the fixed cost of enumeration the largest."""

    def __init__(self, state_count):
        self.state_count = state_count
        self.observation_space = gymnasium.spaces.Discrete(state_count)
        self.action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        """Start at 0."""
        self.state = 0
        return 0, {}

    def step(self, action):
        """Append the action to the state, as a binary digit."""
        self.state = (2 * self.state + int(action)) % self.state_count
        return self.state, 1.0, False, False, {}


def create_lake(state_count):
    """Return a slippery lake without holes, in a wrapper that turns off the fast path."""
    size = round(state_count**0.5)
    rows = ["S" + "F" * (size - 1), *["F" * size] * (size - 2), "F" * (size - 1) + "G"]
    return gymnasium.Wrapper(gymnasium.make("FrozenLake-v1", desc=rows, max_episode_steps=-1))


def create_minigrid(name):
    """Return a MiniGrid task."""
    gymnasium.register_envs(minigrid)
    return gymnasium.make(f"MiniGrid-{name}-v0")


CREATE_ENV_BY_NAME = {
    "Taxi, fickle and rainy": lambda: gymnasium.make("Taxi-v4", fickle_passenger=True, is_rainy=True),
    "MiniGrid DoorKey-6x6": lambda: create_minigrid("DoorKey-6x6"),
    "grid of 10^4 cells": lambda: WalledGrid(10**4),
    "grid of 10^5 cells": lambda: WalledGrid(10**5),
    "wrapped lake of 10^4 cells": lambda: create_lake(10**4),
    "wrapped lake of 10^5 cells": lambda: create_lake(10**5),
    "one-line step, 10^4 states": lambda: Counter(10**4),
    "one-line step, 10^5 states": lambda: Counter(10**5),
}


def measure_bare_rate(env):
    """Return the steps per second of a loop of random actions."""
    actions = list(np.random.default_rng(0).integers(env.action_space.n, size=1000))
    env.reset(seed=0)
    step_count = 0
    start_time = time.perf_counter()
    while time.perf_counter() - start_time < BARE_SECONDS:
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        step_count += len(actions)
    return step_count / (time.perf_counter() - start_time)


def measure_environment(name):
    """Return the counts and times of building one environment's model."""
    env = CREATE_ENV_BY_NAME[name]()
    options = ProblemOptions(horizon=None if env.spec and env.spec.id != "FrozenLake-v1" else 10_000)
    load_source(Counter(2), ProblemOptions(horizon=1))  # The imports are not timed.
    step_count = 0
    run_step = EnvCaller.step

    def count_step(caller, action):
        """Count a call, and make it."""
        nonlocal step_count
        step_count += 1
        return run_step(caller, action)

    EnvCaller.step = count_step
    first_bare_rate = measure_bare_rate(CREATE_ENV_BY_NAME[name]())
    start_time = time.perf_counter()
    model = load_source(env, options).problem
    seconds = time.perf_counter() - start_time
    bare_rate = (first_bare_rate + measure_bare_rate(env)) / 2
    return {"states": model.state_count, "steps": step_count, "seconds": seconds, "bare_rate": bare_rate}


def compare_exploration():
    """Print the table of all the environments."""
    print_header("environment", "states", "steps", "time", "peak memory", "own step", "share of its rate")
    for name in CREATE_ENV_BY_NAME:
        result = run_python("-m", "benchmarks.exploration", name)
        values = json.loads(result.output.splitlines()[-1])
        print_row(
            name,
            f"{values['states']:,}",
            f"{values['steps']:,}",
            f"{values['seconds']:.2f} s",
            f"{result.megabytes:,.0f} MB",
            f"{1e6 / values['bare_rate']:.1f} µs",
            f"{values['steps'] / values['seconds'] / values['bare_rate']:.2f}",
        )


if __name__ == "__main__":
    print(json.dumps(measure_environment(sys.argv[1])))
