"""Compares real episodes with an explored graph, to catch state or randomness that the exploration cannot see.

That can be in a C extension, in a library's globals, in the clock, or left by earlier episodes. The check only ever
rejects a model: the evidence that a model is right is the exploration itself.
"""

import math
from itertools import count
from typing import Any

from polyland.readers.gymnasium.calls import convert_reward
from polyland.readers.gymnasium.draws.generators import PYTHON_RANDOM
from polyland.readers.gymnasium.instrumentation import InstrumentedEnv
from polyland.readers.gymnasium.signals import NotEnumerableError
from polyland.readers.gymnasium.task import TabularTask
from polyland.readers.gymnasium.transition_graph import TransitionGraph

_STEP_COUNT = 1000
_MAX_EPISODE_STEPS = 200
_MAX_COMPARED_OUTCOMES = 10**6
_REWARD_TOLERANCE = 1e-9


def check_real_episodes(
    instrumented: InstrumentedEnv, task: TabularTask, graph: TransitionGraph, horizon: float
) -> None:
    """Raise ``NotEnumerableError`` if an episode of random actions does something that ``graph`` rules out."""
    checker = _EpisodeChecker(instrumented, task, graph)
    max_step_count = int(min(horizon, graph.step_limit or math.inf, _MAX_EPISODE_STEPS))
    for episode in count():
        if checker.step_count >= _STEP_COUNT or checker.outcome_count >= _MAX_COMPARED_OUTCOMES:
            return
        mismatch = checker.find_mismatch(episode, max_step_count)
        if mismatch:
            raise NotEnumerableError(
                f"In real episode {episode + 1}, {mismatch}, which enumeration found to be impossible. The environment "
                "depends on earlier episodes, or has state or randomness that polyland cannot see, as in a C extension."
            )


class _EpisodeChecker:
    """Follows the set of states that agree with an episode so far."""

    def __init__(self, instrumented: InstrumentedEnv, task: TabularTask, graph: TransitionGraph) -> None:
        self._instrumented = instrumented
        self._task = task
        self._graph = graph
        self._sampler = PYTHON_RANDOM(0)
        self.step_count = 0
        self.outcome_count = 0
        self._starts_by_observation: dict[int | None, set[int]] = {}
        for state in graph.start:
            self._starts_by_observation.setdefault(graph.observation_indices[state], set()).add(state)

    def find_mismatch(self, episode: int, max_step_count: int) -> str:
        """Run one episode, and describe its first impossible result. Return "" if there is none."""
        observations = self._graph.observations
        observation = self._instrumented.start_real_episode(episode)
        states = self._starts_by_observation.get(observations.find_index(observation))
        if states is None:
            return "reset gave an observation"

        for time in range(max_step_count):
            action_index = self._sampler.choice(self._task.list_allowed_actions(observation))
            observation, reward, ends = self._instrumented.caller.step(self._task.create_action(action_index))
            self.step_count += 1
            states = self._find_next_states(states, action_index, time, (observation, convert_reward(reward), ends))
            if not states:
                return f"step {time + 1} had an outcome with the reward {reward}"
            if ends:
                break
        return ""

    def _find_next_states(
        self, states: set[int], action_index: int, time: int, result: tuple[Any, float, bool]
    ) -> set[int]:
        """Return the successors of ``states`` that agree with the observation, reward and ending in ``result``."""
        graph = self._graph
        observation, real_reward, ends = result
        observation_index = None if ends else graph.observations.find_index(observation)
        is_last_step = time + 1 == graph.step_limit
        next_states = set()
        for state in states:
            for target, reward, slope in graph.outcomes[state][action_index]:
                self.outcome_count += 1
                if ends != (is_last_step or graph.is_final[target]):
                    continue
                is_equal_reward = reward == real_reward
                if slope is not None:
                    is_equal_reward = math.isclose(reward + slope * time, real_reward, abs_tol=_REWARD_TOLERANCE)
                if is_equal_reward and (ends or graph.observation_indices[target] == observation_index):
                    next_states.add(target)
        return next_states
