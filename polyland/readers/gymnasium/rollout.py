"""Tasks whose episodes Gymnasium itself rolls out."""

import pickle
import random
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, override

import numpy as np

from polyland.array_types import Float64Array, Int64Array
from polyland.errors import PolylandError, SourceError
from polyland.kernels.cancellation import CANCEL_FLAG_INDEX, NO_CANCELLATION
from polyland.kernels.numba_internals import get_entry_point
from polyland.kernels.weights.mlp import compute_mlp_actions, pack_weights
from polyland.kernels.weights.policy import compute_actions
from polyland.kernels.weights.rollouts import Lanes, allocate_lanes
from polyland.problems.rollout.config import RolloutConfig
from polyland.problems.rollout.task import PolicyFunction, PolicyModel, Rollouts
from polyland.problems.rollout.workers import MultiprocessRolloutTask
from polyland.readers.gymnasium.calls import convert_reward
from polyland.readers.gymnasium.wrappers import list_layers

_STEP_NANOSECONDS = 20_000
_TEST_POLICY_SEED = 1
_TEST_PERTURBATION = 0.1
_MAX_TEST_EPISODES = 2
_INTEGER_DTYPE_KINDS = "biu"

_ENVIRONMENT_LOCK = threading.Lock()
"""An environment is stateful, so only one thread may step it at a time."""


class GymnasiumRollout(MultiprocessRolloutTask):
    """Rolls out on the user's own environment object or, inside ``use_workers``, on copies of it."""

    def __init__(self, env: Any, config: RolloutConfig, parameters: dict[str, str], is_user_code: bool) -> None:
        """Create the task, and check on a few episodes that its returns are reproducible.

        Args:
            env: a Gymnasium environment with Box observations, and Discrete or Box actions.
            config: the architecture, the episode count and the horizon.
            parameters: stored in the problem's description, with those of ``config``.
            is_user_code: whether ``env`` depends on code or files that the user can edit.

        Raises:
            SourceError: an episode fails, or has different returns for the same policy and seed.
        """
        self._env = env
        self._config = config
        self.weight_count = config.weight_count
        self.horizon = config.horizon
        self.is_user_code = is_user_code
        self.nanoseconds_per_policy = config.estimate_policy_nanoseconds(_STEP_NANOSECONDS)
        self._task_parameters = parameters
        self.parameters = parameters | config.parameters
        self._check_reproducibility()

    @override
    def replace_policy(self, model: PolicyModel) -> GymnasiumRollout:
        is_user_code = self.is_user_code or isinstance(model, PolicyFunction)
        return GymnasiumRollout(self._env, self._config.replace_policy(model), self._task_parameters, is_user_code)

    @override
    def draw_test_policies(self, seed: int, policy_count: int) -> Float64Array:
        policies = super().draw_test_policies(seed, policy_count)
        model = self._config.model
        if isinstance(model, PolicyFunction):
            # A user's function need not accept arbitrary weights.
            return np.asarray(model.trained_weights * (1 + _TEST_PERTURBATION * policies))
        return policies

    def _check_reproducibility(self) -> None:
        """Roll out one policy before and after another, compare its returns, and set ``has_unseeded_draws``."""
        test_policies = self.draw_test_policies(_TEST_POLICY_SEED, policy_count=2)
        repeated_policy = test_policies[:1]
        intervening_policy = test_policies[1:]
        episode_count = min(_MAX_TEST_EPISODES, self._config.episode_count)

        first_returns = self._roll_out_episodes(repeated_policy, episode_count).returns
        first_generator_states = _serialise_generator_states(self._env)
        self._roll_out_episodes(intervening_policy, episode_count)
        second_returns = self._roll_out_episodes(repeated_policy, episode_count).returns
        self.has_unseeded_draws = _serialise_generator_states(self._env) != first_generator_states
        if not np.array_equal(first_returns, second_returns, equal_nan=True):
            raise SourceError(
                "One policy has different returns for the same seed, so fitness is not reproducible. A wrapper may "
                "keep state between episodes, or the task may draw random numbers that reset(seed=...) does not seed."
            )

    @override
    def _roll_out_in_process(self, weights: Float64Array, cancellation: Int64Array, weight_scale: float) -> Rollouts:
        return self._roll_out_episodes(weights, self._config.episode_count, cancellation, weight_scale)

    def _roll_out_episodes(
        self,
        weights: Float64Array,
        episode_count: int,
        cancellation: Int64Array = NO_CANCELLATION,
        weight_scale: float = 1.0,
    ) -> Rollouts:
        """Run the first ``episode_count`` episodes of each policy on this process's environment object."""
        with _ENVIRONMENT_LOCK:
            try:
                runner = _EpisodeRunner(self._env, self._config, weight_scale)
                return runner.roll_out(weights, episode_count, cancellation)
            except PolylandError:
                raise
            except Exception as error:  # The user's reset and step may raise any exception.
                raise SourceError(f"An episode of this task raised {type(error).__name__}: {error}") from error


class _EpisodeRunner:
    """Steps a Gymnasium environment with the actions of a policy kernel in one lane, or of a user's function."""

    def __init__(self, env: Any, config: RolloutConfig, weight_scale: float) -> None:
        architecture = config.architecture
        action_space = env.action_space
        lanes = allocate_lanes(architecture, state_size=0, lane_count=1)
        self._env = env
        self._config = config
        self._is_discrete = architecture.has_discrete_actions
        self._first_action = int(action_space.start) if self._is_discrete else 0
        self._action_dtype = action_space.dtype
        self._is_integer_box = not self._is_discrete and action_space.dtype.kind in _INTEGER_DTYPE_KINDS
        self._lanes = lanes
        self._weight_scale = weight_scale

        # Views of the lane, in the shapes that Gymnasium uses.
        self._observation = lanes.observation.reshape(env.observation_space.shape)
        self._action = lanes.action if self._is_discrete else lanes.action.reshape(action_space.shape)

    def roll_out(self, weights: Float64Array, episode_count: int, cancellation: Int64Array) -> Rollouts:
        """Run the first ``episode_count`` episodes of each of the (policy_count, weight_count) ``weights``."""
        rollouts = Rollouts.allocate(len(weights), episode_count)
        for row, policy_weights in enumerate(weights):
            compute_action = self._bind_weights(policy_weights)
            for episode, seed in enumerate(self._config.episode_seeds[:episode_count]):
                if cancellation[CANCEL_FLAG_INDEX]:
                    return rollouts
                rollouts.store_episode(row, episode, self._run_episode(compute_action, seed))
        return rollouts

    def _bind_weights(self, weights: Float64Array) -> Callable[[Any], Any]:
        """Return the function from an observation to the action of the policy with ``weights``."""
        model = self._config.model
        lanes = self._lanes
        if model is None:
            lanes.weights[:, 0] = weights
            return partial(self._compute_kernel_action, self._bind_linear_kernel(lanes))
        scaled_weights = weights * self._weight_scale
        if isinstance(model, PolicyFunction):
            return partial(self._compute_function_action, model, scaled_weights)
        mlp = self._config.allocate_mlp(lane_count=1)
        pack_weights(scaled_weights, mlp.weights, mlp.layer_sizes)
        kernel = partial(compute_mlp_actions, *mlp, lanes.observation, lanes.action, 1)
        return partial(self._compute_kernel_action, kernel)

    def _bind_linear_kernel(self, lanes: Lanes) -> Callable[[], None]:
        """Return ``compute_actions`` with its arguments."""
        architecture = self._config.architecture
        arguments = (
            lanes.weights,
            lanes.observation,
            lanes.hidden_activations,
            lanes.action,
            architecture.has_bias,
            self._weight_scale,
            architecture.action_low,
            architecture.action_high,
            lanes.reward.size,
        )
        # Type dispatch would cost a tenth of a fast environment's step.
        return partial(get_entry_point(compute_actions, *arguments), *arguments)

    def _compute_kernel_action(self, kernel: Callable[[], None], observation: Any) -> Any:
        """Return the action that ``kernel`` writes to the lane for ``observation``."""
        self._observation[...] = observation
        kernel()
        if self._is_discrete:
            return self._first_action + int(self._action.item(0))
        return self._convert_continuous_action(self._action)

    def _compute_function_action(self, policy: PolicyFunction, weights: Float64Array, observation: Any) -> Any:
        """Return the action of a user's function. A continuous one is clipped to its range."""
        if self._is_discrete:
            action_count = self._config.architecture.score_count + 1
            actions = range(self._first_action, self._first_action + action_count)
            return policy.compute_action(weights, observation, actions)
        action_space = self._env.action_space
        action = policy.compute_action(weights, observation, action_space.shape)
        return self._convert_continuous_action(action.clip(action_space.low, action_space.high))

    def _convert_continuous_action(self, action: Float64Array) -> Any:
        """Return the nearest value of the action space's dtype."""
        if self._is_integer_box:
            action = np.rint(action)
        return action.astype(self._action_dtype)

    def _run_episode(self, compute_action: Callable[[Any], Any], seed: int) -> list[float]:
        """Return the rewards of one episode of one policy."""
        observation = self._env.reset(seed=seed)[0]
        rewards = []
        for _ in range(self._config.horizon):
            observation, reward, terminated, truncated, _ = self._env.step(compute_action(observation))
            rewards.append(reward if type(reward) is float else convert_reward(reward))
            if terminated or truncated:
                break
        return rewards


def _serialise_generator_states(env: Any) -> list[bytes]:
    """Return the pickled states of the global random generators, and of those that ``env`` and its wrappers hold."""
    states: list[object] = [np.random.get_state(), random.getstate()]
    for layer in list_layers(env):
        for attribute in vars(layer).values():
            if isinstance(attribute, np.random.Generator):
                states.append(attribute.bit_generator.state)
            elif isinstance(attribute, np.random.RandomState):
                states.append(attribute.get_state())
            elif type(attribute) is random.Random:  # The subclass SystemRandom has no state.
                states.append(attribute.getstate())
    return [pickle.dumps(state) for state in states]
