"""Tasks whose step function is a numba kernel."""

from functools import partial
from typing import NamedTuple, override

import numpy as np

from polyland.array_types import AnyArray, Float64Array, Int64Array
from polyland.kernels.cancellation import CANCEL_FLAG_INDEX, NO_CANCELLATION
from polyland.kernels.numba_internals import get_kernel_address
from polyland.kernels.weights.mlp import run_mlp_rollouts
from polyland.kernels.weights.rollouts import Lanes, allocate_lanes, run_rollouts
from polyland.problems.rollout.config import RolloutConfig
from polyland.problems.rollout.step_kernels import BUILTIN_KERNEL_BY_KEY, BuiltinKernel, UserKernel
from polyland.problems.rollout.task import PolicyFunction, PolicyModel, Rollouts, RolloutTask


class StepResult(NamedTuple):
    """The outcome of one step from one state."""

    state: Float64Array
    observation: Float64Array
    reward: float
    terminated: bool


class NumbaRollout(RolloutTask):
    """Rolls out policies in compiled code, many episodes side by side."""

    def __init__(
        self,
        *,
        config: RolloutConfig,
        kernel: str | UserKernel,
        kernel_parameter: float,
        start_states: Float64Array,
        start_observations: Float64Array,
        parameters: dict[str, str],
    ) -> None:
        """Create a task.

        Args:
            config: the architecture, the episode count and the horizon.
            kernel: a key of ``BUILTIN_KERNEL_BY_KEY``, or a user's kernel. A key keeps the pickled task small.
            kernel_parameter: the float that the step kernel takes.
            start_states: (episode_count, state_size), with the kernel's scratch rows.
            start_observations: (episode_count, observation_size).
            parameters: stored in the problem's description, with those of ``config``.
        """
        self._config = config
        self._kernel = kernel
        self._kernel_parameter = float(kernel_parameter)
        self._start_states = start_states
        self._start_observations = start_observations
        self.weight_count = config.weight_count
        self.horizon = config.horizon
        self.nanoseconds_per_policy = config.estimate_policy_nanoseconds(self._step_kernel.step_nanoseconds)
        self._task_parameters = parameters
        self.parameters = parameters | config.parameters
        self.is_user_code = isinstance(kernel, UserKernel)
        self.is_builtin_kernel = not self.is_user_code
        self.has_integer_rewards = self._step_kernel.has_integer_rewards

    @property
    def _step_kernel(self) -> BuiltinKernel | UserKernel:
        """The step kernel and its properties."""
        if isinstance(self._kernel, UserKernel):
            return self._kernel
        return BUILTIN_KERNEL_BY_KEY[self._kernel]

    @override
    def compute_identity(self) -> object:
        if self.is_user_code:
            return super().compute_identity()
        return [self._kernel, self._kernel_parameter, self._start_states.tolist()]

    @override
    def replace_policy(self, model: PolicyModel) -> NumbaRollout:
        return NumbaRollout(
            config=self._config.replace_policy(model),
            kernel=self._kernel,
            kernel_parameter=self._kernel_parameter,
            start_states=self._start_states,
            start_observations=self._start_observations,
            parameters=self._task_parameters,
        )

    def simulate_step(self, state: Float64Array, action: AnyArray) -> StepResult:
        """Return the outcome of one step. ``state`` and ``action`` are one-dimensional, and are not modified."""
        lanes = allocate_lanes(self._config.architecture, self._start_states.shape[1], lane_count=1)
        lanes.state[: state.size, 0] = state
        lanes.action[: action.size, 0] = action
        self._step_kernel.kernel(*self._get_step_arguments(lanes))
        return StepResult(
            state=lanes.state[: state.size, 0],
            observation=lanes.observation[:, 0],
            reward=lanes.reward[0],
            terminated=lanes.terminated[0],
        )

    @override
    def roll_out(
        self, weights: Float64Array, cancellation: Int64Array = NO_CANCELLATION, weight_scale: float = 1.0
    ) -> Rollouts:
        episode_count, state_size = self._start_states.shape
        lanes = allocate_lanes(self._config.architecture, state_size)
        rollouts = Rollouts.allocate(len(weights), episode_count)
        model = self._config.model
        if isinstance(model, PolicyFunction):
            for row, episode in np.ndindex(rollouts.returns.shape):
                if not cancellation[CANCEL_FLAG_INDEX]:
                    rewards = self._run_function_episode(model, weights[row] * weight_scale, episode, lanes)
                    rollouts.store_episode(row, episode, rewards)
            return rollouts
        if model is None:
            run_kernel = partial(
                run_rollouts,
                self._config.architecture,
                weight_scale=weight_scale,
                is_compensated=not self.has_integer_rewards,
            )
        else:
            run_kernel = partial(run_mlp_rollouts, self._config.allocate_mlp(lanes.reward.size))
            if weight_scale != 1:
                weights = weights * weight_scale
        run_kernel(
            lanes=lanes,
            step_address=get_kernel_address(self._step_kernel.kernel, *self._get_step_arguments(lanes)),
            step_parameter=self._kernel_parameter,
            start_states=self._start_states,
            start_observations=self._start_observations,
            horizon=self._config.horizon,
            policies=np.ascontiguousarray(weights, float),
            returns=rollouts.returns,
            magnitudes=rollouts.magnitudes,
            cancellation=cancellation,
        )
        return rollouts

    def _run_function_episode(
        self, policy: PolicyFunction, weights: Float64Array, episode: int, lanes: Lanes
    ) -> list[float]:
        """Return the rewards of one episode in the first of ``lanes``, with the actions of a Python function."""
        architecture = self._config.architecture
        is_discrete = architecture.has_discrete_actions
        actions = range(architecture.score_count + 1) if is_discrete else (architecture.score_count,)
        step_arguments = (*self._get_step_arguments(lanes)[:-1], 1)
        lanes.state[:, 0] = self._start_states[episode]
        lanes.observation[:, 0] = self._start_observations[episode]
        rewards = []
        for _ in range(self._config.horizon):
            action = policy.compute_action(weights, lanes.observation[:, 0].copy(), actions)
            if not is_discrete:
                action = action.clip(architecture.action_low, architecture.action_high)
            lanes.action[:, 0] = action
            self._step_kernel.kernel(*step_arguments)
            rewards.append(lanes.reward.item(0))
            if lanes.terminated[0]:
                break
        return rewards

    def _get_step_arguments(self, lanes: Lanes) -> tuple[object, ...]:
        """Return the arguments with which the step kernel advances all of ``lanes``."""
        arrays = (lanes.state, lanes.action, lanes.observation, lanes.reward, lanes.terminated)
        lane_count = lanes.reward.size
        return (*arrays, self._kernel_parameter, lane_count)
