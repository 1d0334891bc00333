"""The interface of a task that rolls out policies with weights. This module does not import numba."""

import math
from abc import abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, Protocol

import numpy as np

from polyland.array_types import AnyArray, Float64Array, FloatArray, Int64Array
from polyland.errors import SettingError, SourceError, format_option
from polyland.kernels.cancellation import NO_CANCELLATION
from polyland.problems.rollout.mlp import MLPArchitecture
from polyland.problems.rollout.weight_slice import WeightSlice

_FINGERPRINT_NANOSECONDS = 10**9
_MIN_FINGERPRINT_POLICIES = 4
_MAX_FINGERPRINT_POLICIES = 64
_FINGERPRINT_SEED = 0
_FINGERPRINT_DIGITS = 9


class Rollouts(NamedTuple):
    """The result of each episode of each policy."""

    returns: Float64Array  # (policy_count, episode_count)
    magnitudes: Float64Array  # (policy_count, episode_count) the sum of the absolute rewards

    @classmethod
    def allocate(cls, policy_count: int, episode_count: int) -> Rollouts:
        """Return zeroed results."""
        shape = (policy_count, episode_count)
        return cls(returns=np.zeros(shape), magnitudes=np.zeros(shape))

    def store_episode(self, row: int, episode: int, rewards: list[float]) -> None:
        """Set the return and the magnitude of one episode of the policy ``row``, from its ``rewards``."""
        magnitude = sum(map(abs, rewards))
        # fsum is correctly rounded, but raises on overflow and on infinities of both signs.
        self.returns[row, episode] = math.fsum(rewards) if math.isfinite(magnitude) else sum(rewards)
        self.magnitudes[row, episode] = magnitude


class PolicyFunction(NamedTuple):
    """A user's ``function(weights, observation) -> action``."""

    function: Callable[[FloatArray, Any], Any]
    trained_weights: FloatArray
    """(weight_count,) a vector that the function accepts. Every other has its dtype."""

    @property
    def weight_count(self) -> int:
        """The length of a vector of weights."""
        return self.trained_weights.size

    def compute_action(self, weights: Float64Array, observation: object, actions: range | tuple[int, ...]) -> Any:
        """Call the function on a copy of ``weights``, and validate its action.

        Args:
            weights: (weight_count,).
            observation: passed on unchanged.
            actions: the valid discrete actions, or the shape of a continuous action.

        Returns:
            An integer, or a float array of the shape ``actions``.
        """
        try:
            action = self.function(weights.astype(self.trained_weights.dtype), observation)
            values: AnyArray = np.asarray(action, np.float64)
        except Exception as error:  # The user's function may raise any exception.
            message = f"The function {format_option('policy')} failed: {type(error).__name__}: {error}"
            raise SourceError(message, "policy") from error
        if isinstance(actions, range):
            if values.size == 1 and values.item() in actions:
                return int(values.item())
            expected = f"an integer from {actions.start} to {actions.stop - 1}"
        else:
            if values.size == math.prod(actions) and np.isfinite(values).all():
                return values.reshape(actions)
            expected = f"finite numbers of the shape {actions}"
        raise SourceError(f"The function {format_option('policy')} returned {action!r}; expected {expected}.", "policy")


type PolicyModel = MLPArchitecture | PolicyFunction
"""How flat weights define a policy, where they are not those of ``PolicyArchitecture``."""


class RolloutTask(Protocol):
    """A task subclasses this, sets the attributes that have no default, and implements ``roll_out``."""

    weight_count: int
    """The number of weights of a policy."""
    nanoseconds_per_policy: float
    """Roughly the maximum time of one policy. It is not measured, so that every machine chooses the same defaults."""
    parameters: dict[str, str]
    """Stored in the problem's description, and so part of its digest."""
    horizon: int | None
    """None for a function of the weights, which has no steps."""
    is_user_code: bool = True
    """Whether the returns come from code that can be edited."""
    is_builtin_kernel: bool = False
    has_integer_rewards: bool = False
    """Whether the rewards of an episode are integers of one sign, so that their sum is exact."""
    has_unseeded_draws: bool = False
    """Whether the task was observed to draw random numbers that no seed controls."""
    weight_slice: WeightSlice | None = None
    """If not None, the task takes the coordinates of this slice instead of weights."""

    @abstractmethod
    def roll_out(
        self, weights: Float64Array, cancellation: Int64Array = NO_CANCELLATION, weight_scale: float = 1.0
    ) -> Rollouts:
        """Run every episode of each policy.

        Args:
            weights: (policy_count, weight_count).
            cancellation: if its flag is set, the results are incomplete, or KeyboardInterrupt is raised.
            weight_scale: multiplies every weight.
        """

    def compute_identity(self) -> object:
        """Return a JSON value that, with ``parameters``, distinguishes this task from others. It is part of the digest.

        The default is a fingerprint: the returns of some fixed policies. Different fingerprints prove that the code
        differs, but equal fingerprints do not prove that it is the same.
        """
        affordable_count = _FINGERPRINT_NANOSECONDS / self.nanoseconds_per_policy
        policy_count = int(np.clip(affordable_count, _MIN_FINGERPRINT_POLICIES, _MAX_FINGERPRINT_POLICIES))
        returns = self.compute_returns(self.draw_test_policies(_FINGERPRINT_SEED, policy_count))
        return [f"{episode_return:.{_FINGERPRINT_DIGITS}g}" for episode_return in returns.ravel()]

    def draw_test_policies(self, seed: int, policy_count: int) -> Float64Array:
        """Return (policy_count, weight_count) weights, uniform in [-1, 1), that depend only on ``seed``."""
        return np.random.default_rng(seed).uniform(-1, 1, (policy_count, self.weight_count))

    def compute_returns(self, weights: Float64Array, cancellation: Int64Array = NO_CANCELLATION) -> Float64Array:
        """Return the (policy_count, episode_count) returns of (policy_count, weight_count) ``weights``."""
        return self.roll_out(weights, cancellation).returns

    def replace_policy(self, model: PolicyModel) -> RolloutTask:
        """Return a task with the same episodes, whose weights are those of ``model``."""
        raise SettingError("This task has no observations, so it cannot run a network.", "policies")

    def use_workers(self, worker_count: int) -> AbstractContextManager[None]:
        """Return a context in which ``roll_out`` may use ``worker_count`` processes, given a cancellation token."""
        return nullcontext()
