"""Estimates the returns of tabular policies by rollouts, for an environment that cannot be enumerated."""

import hashlib
import json
import math
import random
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any, override

import numpy as np

from polyland.array_types import DigitArray, Float64Array, Int64Array
from polyland.defaults import DEFAULT_SAMPLES
from polyland.environments.model import MAX_OBSERVATIONS, MAX_REWARD, create_action_alphabet, validate_horizon
from polyland.errors import SettingError, SourceError, format_option
from polyland.kernels.cancellation import CANCEL_FLAG_INDEX, NO_CANCELLATION
from polyland.kernels.results import EvaluationResults
from polyland.options import ProblemOptions
from polyland.problems.problem import FloatProblem
from polyland.problems.rollout.config import DEFAULT_EPISODES, MAX_EPISODES
from polyland.problems.rollout.task import Rollouts
from polyland.problems.rollout.workers import MultiprocessRolloutTask
from polyland.readers.gymnasium.calls import convert_reward
from polyland.readers.gymnasium.finite_spaces import count_values, iterate_values
from polyland.readers.gymnasium.instrumentation import InstrumentedEnv, instrument_env
from polyland.readers.gymnasium.task import ObservationTable, TabularTask
from polyland.readers.gymnasium.wrappers import get_outer_step_limit
from polyland.spaces.space import Space
from polyland.validation import validate_integer, validate_tolerance

_STEP_NANOSECONDS = 20_000
_DEFAULT_SAMPLE_NANOSECONDS = 10**10
_MIN_DEFAULT_SAMPLES = 200
_BATCH_NANOSECONDS = 5 * 10**8
_MAX_BATCH_SIZE = 1 << 10
_PILOT_STEP_COUNT = 5000
_MAX_UNLIMITED_STEPS = 100_000
"""Without a step limit, an episode must end within this many steps."""
_NEGLIGIBLE_WEIGHT = 2.0**-53
"""A discounted episode is cut off once the discount has reduced the rewards by this factor."""


class _TabularRollout(MultiprocessRolloutTask):
    """Runs seeded episodes on the user's own environment. The "weights" of a policy are its action indices."""

    def __init__(self, task: TabularTask, options: ProblemOptions, parameters: dict[str, str]) -> None:
        self._task = task
        self.discount = 1.0 if options.discount is None else float(options.discount)
        self.horizon = _resolve_horizon(task.env, options.horizon, self.discount)
        self._max_step_count = self.horizon or _MAX_UNLIMITED_STEPS
        if self.horizon is None and self.discount < 1:
            self._max_step_count = math.ceil(math.log(_NEGLIGIBLE_WEIGHT, self.discount))
        self._episode_count = _resolve_episode_count(options.episodes, task.layout_seeds)
        self.parameters = parameters | {"episodes": str(self._episode_count)}

        self._observations = ObservationTable(task.select_observation)
        is_listed = task.select_observation is None and count_values(task.env.observation_space) <= MAX_OBSERVATIONS
        if is_listed:
            for observation in iterate_values(task.env.observation_space):
                self._observations.add_observation(observation)
        self._other_entry: int | None = None
        mean_step_count = self._run_pilot(is_listed)
        if not is_listed:
            self._other_entry = len(self._observations.keys)
            self.parameters["observations"] = f"{self._other_entry} seen"
        self.weight_count = len(self._observations.keys) + (not is_listed)
        self.nanoseconds_per_policy = mean_step_count * self._episode_count * _STEP_NANOSECONDS

    def _run_pilot(self, is_listed: bool) -> float:
        """Take random actions, add the observations unless they are listed, and return the mean episode length."""
        sampler = random.Random(0)

        def choose_action(observation: Any) -> int:
            """Return a random action index."""
            if not is_listed:
                self._observations.add_observation(observation)
            return sampler.randrange(len(self._task.actions))

        episode_count = 0
        step_count = 0
        with instrument_env(self._task) as instrumented:
            while step_count < _PILOT_STEP_COUNT:
                step_count += len(self._run_episode(instrumented, episode_count, choose_action))
                episode_count += 1
        return step_count / episode_count

    def _run_episode(self, instrumented: InstrumentedEnv, episode: int, choose_action: Any) -> list[float]:
        """Return the discounted rewards of one episode, in which ``choose_action`` maps an observation to an index."""
        instrumented.substitutes.seed_global_originals(episode)
        observation = instrumented.start_real_episode(episode)
        rewards = []
        weight = 1.0
        for _ in range(self._max_step_count):
            observation, reward, ends = instrumented.caller.step(self._task.create_action(choose_action(observation)))
            rewards.append(weight * (reward if type(reward) is float else convert_reward(reward)))
            weight *= self.discount
            if ends:
                return rewards
        if self.horizon is None and self.discount == 1:
            raise SettingError(
                f"An episode has not ended after {_MAX_UNLIMITED_STEPS:,} steps. Give a finite "
                f"{format_option('horizon')}, or {format_option('discount')}.",
                "horizon",
            )
        return rewards

    def _find_entry(self, observation: Any) -> int:
        """Return the policy entry of ``observation``."""
        entry = self._observations.find_index(observation)
        if entry is not None:
            return entry
        if self._other_entry is None:
            raise SourceError(f"The observation {observation!r} is not in {self._task.env.observation_space}.")
        return self._other_entry

    @override
    def draw_test_policies(self, seed: int, policy_count: int) -> Float64Array:
        shape = (policy_count, self.weight_count)
        return np.random.default_rng(seed).integers(len(self._task.actions), size=shape).astype(np.float64)

    @override
    def _roll_out_in_process(self, weights: Float64Array, cancellation: Int64Array, weight_scale: float) -> Rollouts:
        rollouts = Rollouts.allocate(len(weights), self._episode_count)
        with instrument_env(self._task) as instrumented:
            prepared_graph = instrumented.prepared_graph
            for row, policy in enumerate(weights.astype(np.uint8)):
                prepared_graph.restore()  # No policy inherits anything from the episodes of another.
                if cancellation[CANCEL_FLAG_INDEX]:
                    raise KeyboardInterrupt
                self._roll_out_policy(instrumented, policy.tobytes(), rollouts, row)
        return rollouts

    def _roll_out_policy(self, instrumented: InstrumentedEnv, policy: bytes, rollouts: Rollouts, row: int) -> None:
        """Fill one row of ``rollouts``. ``policy`` has the action index of each entry."""
        for episode in range(self._episode_count):
            rewards = self._run_episode(
                instrumented, episode, lambda observation: policy[self._find_entry(observation)]
            )
            magnitude = sum(map(abs, rewards))
            if not magnitude <= MAX_REWARD:
                raise SourceError(
                    f"Rewards must be finite numbers, at most {MAX_REWARD} in magnitude; got {magnitude}."
                )
            rollouts.returns[row, episode] = math.fsum(rewards)
            rollouts.magnitudes[row, episode] = magnitude


def _resolve_episode_count(requested_count: int | None, layout_seeds: range | None) -> int:
    """Return the number of episodes of a policy, which gives every layout equally many."""
    layout_count = 1 if layout_seeds is None else len(layout_seeds)
    if requested_count is None:
        requested_count = layout_count * math.ceil(DEFAULT_EPISODES / layout_count)
    episode_count = validate_integer("episodes", requested_count, maximum=MAX_EPISODES)
    if episode_count % layout_count != 0:
        raise SettingError(
            f"{format_option('episodes')} must be a multiple of the {layout_count} layouts, not {episode_count}.",
            "episodes",
        )
    return episode_count


def _resolve_horizon(env: Any, requested_horizon: object, discount: float) -> int | None:
    """Return the user's horizon or else the step limit, which is None if it is infinite."""
    horizon = get_outer_step_limit(env) if requested_horizon is None else requested_horizon
    valid_horizon = validate_horizon(horizon, discount)
    return None if valid_horizon == math.inf else int(valid_horizon)


class TabularRolloutProblem(FloatProblem):
    """Fitness is the mean return of fixed, seeded episodes: an estimate of the expected return."""

    kind = "rollouts"
    is_user_code = True
    is_deterministic_by_construction = False

    def __init__(self, task: TabularTask, options: ProblemOptions, parameters: dict[str, str]) -> None:
        self._rollout = _TabularRollout(task, options, parameters)
        self.tolerance = None if options.tolerance is None else validate_tolerance(options.tolerance)
        alphabet = create_action_alphabet(len(task.actions), None)
        self.space = Space((alphabet,) * self._rollout.weight_count, options.neighbourhood or "any")
        affordable_sample_count = _DEFAULT_SAMPLE_NANOSECONDS / self._rollout.nanoseconds_per_policy
        self.default_sample_count = int(np.clip(affordable_sample_count, _MIN_DEFAULT_SAMPLES, DEFAULT_SAMPLES))

    @cached_property
    @override
    def digest(self) -> str:
        content = (self._rollout.compute_identity(), self.get_description_fields(), self.space.neighbourhood)
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()

    @override
    def get_description_fields(self) -> dict[str, Any]:
        rollout = self._rollout
        parameters = rollout.parameters
        if rollout.discount != 1:
            parameters = parameters | {"discount": repr(rollout.discount)}
        return {"horizon": rollout.horizon, "tolerance": self.tolerance, "parameters": parameters}

    @override
    def use_workers(self, worker_count: int) -> AbstractContextManager[None]:
        return self._rollout.use_workers(worker_count)

    @property
    @override
    def batch_size(self) -> int:
        affordable_count = _BATCH_NANOSECONDS / self._rollout.nanoseconds_per_policy
        return int(np.clip(affordable_count, 1, min(_MAX_BATCH_SIZE, super().batch_size)))

    @override
    def evaluate_batch(self, policies: DigitArray, cancellation: Int64Array = NO_CANCELLATION) -> EvaluationResults:
        returns, magnitudes = self._rollout.roll_out(policies.astype(np.float64), cancellation)
        # Sorting makes the sum independent of the order of the episodes. Adding zero converts -0.0 to 0.0.
        fitness = np.sort(returns, axis=1).sum(axis=1) / returns.shape[1] + 0.0
        return self.create_results(fitness, magnitudes.mean(axis=1))
