"""Calls ``reset`` and ``step``, in Gymnasium's form or in that of Gym before 0.26."""

import inspect
import traceback
from pathlib import Path
from typing import Any

import numpy as np

from polyland.errors import SourceError
from polyland.problems.table.problem import REAL_DTYPE_KINDS
from polyland.readers.gymnasium.signals import NotEnumerableError
from polyland.readers.gymnasium.user_code import is_own_path

_SCALAR_REWARD_TYPES = (int, float, np.integer, np.floating)
_STEP_RESULT_LENGTH = 5
_OLD_STEP_RESULT_LENGTH = 4


class EnvCaller:
    """Every call of the user's ``reset`` and ``step`` passes through here."""

    def __init__(self, env: Any) -> None:
        self._env = env
        parameters = inspect.signature(env.reset).parameters
        has_variable_keywords = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
        self._accepts_seed = "seed" in parameters or has_variable_keywords
        subspaces = getattr(env.observation_space, "spaces", None)
        self._is_pair_with_dict = isinstance(subspaces, tuple) and len(subspaces) == 2 and hasattr(subspaces[1], "keys")

    def reset(self, seed: int | None = None) -> Any:
        """Start an episode, and return its first observation. ``seed`` is passed on if ``reset`` accepts one."""
        if seed is not None and self._accepts_seed:
            result = self._env.reset(seed=seed)
        else:
            result = self._env.reset()
        has_info = type(result) is tuple and len(result) == 2 and isinstance(result[1], dict)
        if has_info and self._is_pair_with_dict:
            has_info = not self._env.observation_space.contains(result)
        return result[0] if has_info else result

    def step(self, action: Any) -> tuple[Any, Any, bool]:
        """Take ``action``, and return the observation, the reward and whether the episode has ended."""
        result = self._env.step(action)
        result_length = len(result) if isinstance(result, (tuple, list)) else 0
        if result_length == _STEP_RESULT_LENGTH:
            observation, reward, terminated, truncated, _ = result
            return observation, reward, bool(terminated or truncated)
        if result_length == _OLD_STEP_RESULT_LENGTH:
            observation, reward, done, _ = result
            return observation, reward, bool(done)
        raise SourceError(f"step must return (observation, reward, terminated, truncated, info), not {result!r}.")


def create_env_error(error: Exception) -> SourceError:
    """Return the error that reports an exception in the user's ``reset`` or ``step``."""
    frame_summaries = traceback.extract_tb(error.__traceback__)
    user_summaries = [summary for summary in frame_summaries if not is_own_path(summary.filename)]
    frame_summary = (user_summaries or frame_summaries)[-1]
    location = f"{Path(frame_summary.filename).name}, line {frame_summary.lineno}"
    message = f"The environment raised {type(error).__name__} at {location}: {error}"
    # A recursive redraw has no deepest branch. A TypeError names the type of a draw that a function does not accept.
    is_due_to_enumeration = isinstance(error, RecursionError) or "UniformDraw" in message
    return NotEnumerableError(message) if is_due_to_enumeration else SourceError(message)


def convert_reward(reward: object) -> float:
    """Return ``reward`` as a float. Raise SourceError unless it is one real number."""
    if isinstance(reward, _SCALAR_REWARD_TYPES):
        return float(reward)
    reward_array = np.asarray(reward)
    if reward_array.size != 1 or reward_array.dtype.kind not in REAL_DTYPE_KINDS:
        raise SourceError(
            f"step returned the reward {reward!r}, but a fitness needs one real number. "
            "Convert it, for example with gymnasium.wrappers.TransformReward."
        )
    return float(reward_array.item())
