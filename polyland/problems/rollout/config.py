"""The validated options of a task with episodes, whether a kernel or Gymnasium runs them."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from polyland.environments.model import MAX_HORIZON
from polyland.errors import SettingError, SourceError, format_option
from polyland.kernels.weights.mlp import PackedMLP, allocate_mlp
from polyland.kernels.weights.policy import PolicyArchitecture
from polyland.options import NETWORK_OPTIONS, SLICE_OPTIONS, WEIGHT_OPTIONS, ProblemOptions
from polyland.problems.rollout.mlp import MLPArchitecture
from polyland.problems.rollout.task import PolicyModel
from polyland.validation import validate_integer

DEFAULT_EPISODES = 10
MAX_EPISODES = 10_000
MAX_HIDDEN_SIZE = 1024
_NANOSECONDS_PER_HIDDEN_UNIT = 15
_NANOSECONDS_PER_MLP_LAYER = 30
_NANOSECONDS_PER_MLP_WEIGHT = 0.04
_POLICY_FUNCTION_NANOSECONDS = 5000
_MAX_EPISODE_SEED = 2**62

type ActionSpec = int | tuple[ArrayLike, ArrayLike]
"""The number of discrete actions, or the bounds (low, high) of continuous actions."""


@dataclass(frozen=True)
class RolloutConfig:
    """The policy architecture, and the number and maximum length of the episodes that evaluate a policy."""

    architecture: PolicyArchitecture
    episode_count: int
    horizon: int
    episode_seed: int = 0
    """The seed of the first episode."""
    model: PolicyModel | None = None
    """If not None, it defines the policy, and ``architecture`` describes only the observations and the actions."""

    @classmethod
    def from_options(
        cls, options: ProblemOptions, observation_size: int, actions: ActionSpec, default_horizon: object
    ) -> RolloutConfig:
        """Validate ``options`` for a task.

        Args:
            options: the user's options.
            observation_size: the number of values in an observation.
            actions: the task's actions, not yet validated.
            default_horizon: the task's own step limit, not yet validated, or None.

        Raises:
            SettingError: an option is invalid or does not apply, or there is no horizon.
        """
        options.reject_other_options("a policy with weights", *WEIGHT_OPTIONS, *NETWORK_OPTIONS, *SLICE_OPTIONS)
        horizon = default_horizon if options.horizon is None else options.horizon
        if horizon is None:
            raise SettingError(f"This task has no step limit. Give {format_option('horizon')}.", "horizon")
        episode_count = DEFAULT_EPISODES if options.episodes is None else options.episodes
        episode_seed = 0 if options.episode_seed is None else options.episode_seed
        return cls(
            architecture=_build_architecture(options, observation_size, actions),
            episode_count=validate_integer("episodes", episode_count, maximum=MAX_EPISODES),
            horizon=validate_integer("horizon", horizon, maximum=MAX_HORIZON),
            episode_seed=validate_integer("episode_seed", episode_seed, minimum=0, maximum=_MAX_EPISODE_SEED),
        )

    def replace_policy(self, model: PolicyModel) -> RolloutConfig:
        """Return the configuration for ``model``, or raise SourceError if it is an MLP that does not fit the task."""
        if isinstance(model, MLPArchitecture):
            _validate_layer_sizes(model.layer_sizes, self.architecture)
        return replace(self, architecture=self.architecture._replace(hidden_size=0, has_bias=False), model=model)

    def allocate_mlp(self, lane_count: int) -> PackedMLP:
        """Return the kernel's arrays for ``model``, which must be an MLP."""
        assert isinstance(self.model, MLPArchitecture)
        action_bounds = (self.architecture.action_low, self.architecture.action_high)
        return allocate_mlp(self.model.layer_sizes, self.model.activation, self.model.dtype, action_bounds, lane_count)

    @property
    def weight_count(self) -> int:
        """The number of weights of a policy."""
        return (self.model or self.architecture).weight_count

    @property
    def episode_seeds(self) -> range:
        """The seed of each episode."""
        return range(self.episode_seed, self.episode_seed + self.episode_count)

    @property
    def parameters(self) -> dict[str, str]:
        """The settings as they are stored in a problem's description. Those that are 0 or false are omitted."""
        value_by_key = {
            "episodes": self.episode_count,
            "hidden": self.architecture.hidden_size,
            "bias": self.architecture.has_bias,
            "episode seed": self.episode_seed,
            "network": isinstance(self.model, MLPArchitecture) and self.model.label,
        }
        return {key: str(value) for key, value in value_by_key.items() if value}

    def estimate_policy_nanoseconds(self, step_nanoseconds: float) -> float:
        """Estimate the time of one policy whose episodes all reach the horizon, from that of a linear policy's step."""
        policy_nanoseconds: float
        if self.model is None:
            policy_nanoseconds = _NANOSECONDS_PER_HIDDEN_UNIT * self.architecture.hidden_size
        elif isinstance(self.model, MLPArchitecture):
            policy_nanoseconds = _NANOSECONDS_PER_MLP_WEIGHT * self.model.weight_count
            policy_nanoseconds += _NANOSECONDS_PER_MLP_LAYER * (len(self.model.layer_sizes) - 1)
        else:
            policy_nanoseconds = _POLICY_FUNCTION_NANOSECONDS
        return self.episode_count * self.horizon * (step_nanoseconds + policy_nanoseconds)


def _validate_layer_sizes(layer_sizes: tuple[int, ...], task: PolicyArchitecture) -> None:
    """Raise SourceError unless the first layer takes an observation of ``task``, and the last scores its actions."""
    if layer_sizes[0] != task.observation_size:
        raise SourceError(
            f"The weight of the first layer has the shape {(layer_sizes[1], layer_sizes[0])}; expected "
            f"{(layer_sizes[1], task.observation_size)}, since an observation has {task.observation_size} values."
        )
    action_count = task.score_count + task.has_discrete_actions
    if layer_sizes[-1] != action_count:
        raise SourceError(
            f"The weight of the last layer has the shape {(layer_sizes[-1], layer_sizes[-2])}; expected "
            f"{(action_count, layer_sizes[-2])}, with one row for each action."
        )


def _build_architecture(options: ProblemOptions, observation_size: int, actions: ActionSpec) -> PolicyArchitecture:
    """Validate ``actions`` and the option ``hidden``, and return the layout of the weights."""
    if isinstance(actions, tuple):
        action_low, action_high = np.broadcast_arrays(*(np.ravel(bound) for bound in actions))
        score_count = len(action_low)
    else:
        action_low = np.zeros(0)
        action_high = np.zeros(0)
        score_count = validate_integer("actions", actions, minimum=2) - 1
    return PolicyArchitecture(
        observation_size=observation_size,
        hidden_size=validate_integer("hidden", options.hidden or 0, minimum=0, maximum=MAX_HIDDEN_SIZE),
        score_count=score_count,
        has_bias=bool(options.bias),
        action_low=np.array(action_low, float),
        action_high=np.array(action_high, float),
    )
