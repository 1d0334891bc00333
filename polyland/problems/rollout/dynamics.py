"""A user's own task for policies with weights, as functions that numba compiles."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np

from polyland.array_types import Float64Array
from polyland.errors import SourceError
from polyland.options import ProblemOptions
from polyland.problems.rollout.config import RolloutConfig
from polyland.problems.rollout.numba_rollout import NumbaRollout
from polyland.problems.rollout.slice_task import apply_slice_options
from polyland.problems.rollout.step_kernels import UserKernel, compile_user_function, return_unchanged
from polyland.problems.rollout.task import RolloutTask


@dataclass(frozen=True)
class Dynamics:
    """Your own task for policies with weights, as functions that numba can compile.

    Args:
        step: ``step(state, action)`` updates the state, a float array, in place, and returns (reward, terminated).
        start: ``start(seed)`` returns the first state of the episode with that seed. It may be any Python function.
        actions: the number of actions, and ``step`` gets an integer; or a pair (low, high), and it gets a float array.
        horizon: the maximum number of steps of an episode.
        observe: ``observe(state)`` returns the policy's observation, as an array or a tuple. The default is the state.

    >>> def push(state, action):
    ...     state[0] += 1 if action else -1
    ...     return -abs(state[0]), False
    >>> walk = Dynamics(push, lambda seed: [seed + 1], actions=2, horizon=2)
    >>> warehouse.ingest(walk, "walk", levels=2, episodes=1).policies.project("policy, fitness").fetchall()
    [('0', -1.0), ('1', -5.0)]
    """

    step: Callable[..., Any]
    start: Callable[[int], Any]
    actions: int | tuple[Any, Any]
    horizon: int
    observe: Callable[..., Any] | None = None

    def create_task(self, options: ProblemOptions) -> RolloutTask:
        """Compile the functions, and check them on one step.

        Raises:
            SettingError: ``options``, ``actions`` or ``horizon`` is invalid.
            SourceError: a function cannot be compiled or fails, or ``start`` is not deterministic.
        """
        step = compile_user_function(self.step)
        observe = compile_user_function(self.observe or return_unchanged)
        # The options are validated before the user's code runs, when the observation size is still unknown.
        provisional_config = RolloutConfig.from_options(options, 1, self.actions, self.horizon)
        try:
            start_states = self._compute_start_states(provisional_config.episode_seeds)
            start_observations = np.array([observe(state) for state in start_states.copy()], float)
            config = RolloutConfig.from_options(options, start_observations.shape[1], self.actions, self.horizon)
            has_discrete_actions = config.architecture.has_discrete_actions
            task = NumbaRollout(
                config=config,
                kernel=UserKernel(step=step, observe=observe, has_discrete_actions=has_discrete_actions),
                kernel_parameter=0.0,
                start_states=start_states,
                start_observations=start_observations,
                parameters={},
            )
            task.simulate_step(start_states[0], np.zeros(1))
            # The kernel catches every exception, so only a direct call reveals an IndexError.
            zero_action = 0 if has_discrete_actions else np.zeros(config.architecture.score_count)
            with suppress(ArithmeticError):
                step(start_states[0].copy(), zero_action)
        except (numba.NumbaError, IndexError, TypeError, ValueError) as error:
            raise SourceError(
                f"These dynamics cannot be compiled or started: {type(error).__name__}: {error}"
            ) from None
        return apply_slice_options(task, options)

    def _compute_start_states(self, seeds: range) -> Float64Array:
        """Return the (episode_count, state_size) start states. Raise SourceError if a second call gives others."""
        start_states = self._call_start(seeds)
        if not np.array_equal(start_states, self._call_start(seeds), equal_nan=True):
            raise SourceError("start returns different states for the same seed, so fitness is not reproducible.")
        return start_states

    def _call_start(self, seeds: range) -> Float64Array:
        """Return ``start(seed)`` for each of ``seeds``, as flattened rows."""
        states = [self.start(seed) for seed in seeds]
        return np.array(states, float).reshape(len(seeds), -1)
