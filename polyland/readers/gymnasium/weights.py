"""Loads a Gymnasium environment with Box observations as a problem whose policies are weights.

An unmodified classic control task runs as a built-in kernel. Gymnasium itself rolls out any other task.
"""

import copy
import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
lazy from gymnasium.spaces import Box, Discrete

from polyland.array_types import Float64Array
from polyland.errors import SettingError, SourceError
from polyland.options import ProblemOptions
from polyland.problems.rollout.config import ActionSpec, RolloutConfig
from polyland.problems.rollout.numba_rollout import NumbaRollout
from polyland.problems.rollout.problem import WeightProblem
from polyland.problems.rollout.slice_task import apply_slice_options
from polyland.problems.rollout.step_kernels import BUILTIN_KERNEL_BY_KEY
from polyland.readers.gymnasium import wrappers
from polyland.readers.gymnasium.builtin_tasks import is_builtin_task, is_unpatched
from polyland.readers.gymnasium.rollout import GymnasiumRollout

MAX_OBSERVATION_SIZE = 2048

_COMPARISON_STEP_COUNT = 150
_MAX_KERNEL_DEVIATION = 1e-9
_ACTION_REPEAT_COUNT = 8
"""The comparison holds each random action for this many steps, so that it reaches states far from the start."""

_TRANSIENT_ATTRIBUTES = (
    "state",
    "steps_beyond_terminated",
    "last_u",
    "render_mode",
    "spec",
    "_np_random",
    "_np_random_seed",
    "isopen",
)
"""Attributes of a classic control task that do not affect the dynamics of a new episode."""
_RENDERING_ATTRIBUTE_PREFIXES = ("screen", "clock", "surf")


class _KernelBinding(NamedTuple):
    """The built-in kernel of one Gymnasium class."""

    kernel_key: str
    parameter_attribute: str | None
    """The one attribute of the environment that the kernel takes as its parameter."""


_BINDING_BY_CLASS_NAME = {
    "CartPoleEnv": _KernelBinding("cart_pole", "_sutton_barto_reward"),
    "MountainCarEnv": _KernelBinding("mountain_car", "goal_velocity"),
    "Continuous_MountainCarEnv": _KernelBinding("mountain_car_continuous", "goal_velocity"),
    "PendulumEnv": _KernelBinding("pendulum", "g"),
    "AcrobotEnv": _KernelBinding("acrobot", None),
}


def load_gymnasium_weights(
    env: Any, options: ProblemOptions, parameters: dict[str, str], identifier: str | None
) -> WeightProblem:
    """Return the problem of optimising a policy's weights in ``env``.

    Args:
        env: a Gymnasium environment with Box observations.
        options: the user's options.
        parameters: stored in the problem's description.
        identifier: the registered id from which ``env`` was created, or None if the user gave the object.

    Raises:
        SourceError: the observation or action space is not supported, or the returns are not reproducible.
        SettingError: an option is invalid, or the horizon exceeds a step limit that Gymnasium would enforce.
    """
    observation_size = _validate_observation_space(env.observation_space)
    actions = _convert_action_space(env.action_space)
    step_limit = wrappers.get_step_limit(env)
    config = RolloutConfig.from_options(options, observation_size, actions, step_limit)
    parameters = parameters | {"task": identifier or type(env.unwrapped).__name__}
    # A user's policy function gets the environment's own observations.
    compiled_task = _create_compiled_task(env, config, parameters) if options.policy is None else None
    if compiled_task is not None:
        return WeightProblem(apply_slice_options(compiled_task, options), options)
    if step_limit and config.horizon > step_limit:
        raise SettingError(
            f"This task ends after {step_limit} steps, but the horizon is {config.horizon}. "
            "For more, set max_episode_steps.",
            "horizon",
        )
    task = GymnasiumRollout(env, config, parameters, is_user_code=not is_builtin_task(env, identifier))
    return WeightProblem(apply_slice_options(task, options), options)


def _validate_observation_space(observation_space: Any) -> int:
    """Return the number of values in an observation. Raise SourceError for an image, or for too many values."""
    shape = observation_space.shape
    observation_size: int = math.prod(shape)
    is_image = len(shape) > 2 or (len(shape) == 2 and observation_space.dtype == np.uint8)
    if is_image or observation_size > MAX_OBSERVATION_SIZE:
        raise SourceError(
            f"Image observations are not supported, nor more than {MAX_OBSERVATION_SIZE:,} numbers. "
            f"These have the shape {shape}."
        )
    return observation_size


def _convert_action_space(action_space: object) -> ActionSpec:
    """Return the bounds of a Box, or the size of a Discrete space. Raise SourceError for any other space."""
    if isinstance(action_space, Box):
        return action_space.low, action_space.high
    if isinstance(action_space, Discrete):
        return int(action_space.n)
    raise SourceError(f"A policy with weights needs Discrete or Box actions, not {action_space}.")


def _create_compiled_task(env: Any, config: RolloutConfig, parameters: dict[str, str]) -> NumbaRollout | None:
    """Return the task on a built-in kernel, or None unless one agrees with the installed Gymnasium and the settings."""
    binding = _find_kernel_binding(env)
    if binding is None:
        return None
    unwrapped_env = copy.deepcopy(env.unwrapped)
    start_states, start_observations = _reset_episodes(unwrapped_env, config.episode_seeds)
    kernel_parameter = getattr(unwrapped_env, binding.parameter_attribute) if binding.parameter_attribute else 0
    if not isinstance(kernel_parameter, Real):
        return None
    scratch_row_count = BUILTIN_KERNEL_BY_KEY[binding.kernel_key].scratch_row_count
    task = NumbaRollout(
        config=config,
        kernel=binding.kernel_key,
        kernel_parameter=float(kernel_parameter),
        start_states=np.pad(start_states, ((0, 0), (0, scratch_row_count))),
        start_observations=start_observations,
        parameters=parameters,
    )
    deviation = measure_kernel_deviation(unwrapped_env, task, _COMPARISON_STEP_COUNT)
    return task if deviation <= _MAX_KERNEL_DEVIATION else None


def _find_kernel_binding(env: Any) -> _KernelBinding | None:
    """Return the kernel of ``env``, or None unless it is a classic control task that nothing has modified."""
    env_class = type(env.unwrapped)
    binding = _BINDING_BY_CLASS_NAME.get(env_class.__name__)
    if binding is None or wrappers.list_modifying_wrappers(env):
        return None
    if not env_class.__module__.startswith("gymnasium.envs.classic_control") or not is_unpatched(env_class):
        return None
    if not _has_default_attributes(env.unwrapped, binding.parameter_attribute):
        return None
    return binding


def _has_default_attributes(unwrapped_env: Any, parameter_attribute: str | None) -> bool:
    """Return whether every attribute that affects the dynamics, except ``parameter_attribute``, has its default."""
    default_env = type(unwrapped_env)()
    ignored_names = (*_TRANSIENT_ATTRIBUTES, parameter_attribute)
    for name in vars(unwrapped_env):
        if name in ignored_names or name.startswith(_RENDERING_ATTRIBUTE_PREFIXES):
            continue
        if not np.array_equal(getattr(unwrapped_env, name), getattr(default_env, name, ())):
            return False
    return True


def _reset_episodes(unwrapped_env: Any, seeds: range) -> tuple[Float64Array, Float64Array]:
    """Return the first states and the first observations, with one row for each of ``seeds``."""
    states = []
    observations = []
    for seed in seeds:
        observation, _ = unwrapped_env.reset(seed=seed)
        states.append(unwrapped_env.state)
        observations.append(observation)
    return np.array(states, float), np.array(observations, float)


def measure_kernel_deviation(unwrapped_env: Any, task: NumbaRollout, step_count: int) -> float:
    """Return the maximum absolute difference between a step of the kernel and the same step in Gymnasium.

    The state, observation, reward and termination flag are compared, over ``step_count`` seeded random actions.
    The result is NaN if any compared value is NaN. ``unwrapped_env`` is reset and stepped.
    """
    action_space = unwrapped_env.action_space
    action_space.seed(0)
    actions = [action_space.sample() for _ in range(step_count // _ACTION_REPEAT_COUNT + 1)]
    max_deviation = 0.0
    terminated = True
    for step in range(step_count):
        if terminated:
            unwrapped_env.reset(seed=step)
        action = actions[step // _ACTION_REPEAT_COUNT]
        kernel_result = task.simulate_step(np.array(unwrapped_env.state, float), np.ravel(action))
        observation, reward, terminated, _, _ = unwrapped_env.step(action)
        expected_values = np.hstack([unwrapped_env.state, observation, reward, terminated])
        deviation = abs(np.hstack(kernel_result) - expected_values).max()
        max_deviation = np.maximum(max_deviation, deviation)  # Unlike max, it propagates NaN.
    return float(max_deviation)
