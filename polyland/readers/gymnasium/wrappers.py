"""Inspects the stack of wrappers around a Gymnasium environment."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Any

_PASSIVE_WRAPPER_NAMES = ("OrderEnforcing", "PassiveEnvChecker", "RenderCollection", "RecordVideo", "HumanRendering")
"""Gymnasium's own wrappers that only check or render."""
_TRANSPARENT_WRAPPER_NAMES = (*_PASSIVE_WRAPPER_NAMES, "TimeLimit", "RecordEpisodeStatistics")
"""Those that change no observation, action or reward."""
_FRAMEWORK_MODULE_PREFIXES = ("gymnasium.", "gym.")


def get_base_env(env: Any) -> Any:
    """Return the environment inside all the wrappers. A class that only imitates ``Env`` has none."""
    return getattr(env, "unwrapped", env)


def iterate_wrappers(env: Any) -> Iterator[Any]:
    """Yield the wrappers of ``env``, outermost first."""
    while env is not get_base_env(env):
        yield env
        env = env.env


def list_layers(env: Any) -> list[Any]:
    """Return the wrappers of ``env``, outermost first, and then the unwrapped environment."""
    return [*iterate_wrappers(env), get_base_env(env)]


def list_modifying_wrappers(env: Any) -> list[Any]:
    """Return the wrappers that may change an observation, an action or a reward, outermost first."""
    return [wrapper for wrapper in iterate_wrappers(env) if not _is_stock_wrapper(wrapper, _TRANSPARENT_WRAPPER_NAMES)]


def get_outermost_modifier(env: Any) -> Any:
    """Return the outermost modifying wrapper, or else the unwrapped environment."""
    return next(iter(list_modifying_wrappers(env)), get_base_env(env))


def get_step_limit(env: Any) -> int | None:
    """Return the lowest ``_max_episode_steps`` of any wrapper, or None if there is none."""
    step_limits = [vars(wrapper).get("_max_episode_steps") for wrapper in iterate_wrappers(env)]
    return min((int(step_limit) for step_limit in step_limits if step_limit is not None), default=None)


def get_outer_step_limit(env: Any) -> int | None:
    """Return the lowest limit of a ``TimeLimit`` outside all modifying wrappers. Inner ones may count other steps."""
    outermost_modifier = get_outermost_modifier(env)
    outer_wrappers = takewhile(lambda wrapper: wrapper is not outermost_modifier, iterate_wrappers(env))
    return min((wrapper._max_episode_steps for wrapper in outer_wrappers if is_time_limit(wrapper)), default=None)


def is_time_limit(wrapper: Any) -> bool:
    """Return whether ``wrapper`` is Gymnasium's own ``TimeLimit``."""
    return _is_stock_wrapper(wrapper, ("TimeLimit",))


def is_passive_wrapper(wrapper: Any) -> bool:
    """Return whether ``wrapper`` only checks or renders, so that removing it changes nothing that ``step`` returns."""
    return _is_stock_wrapper(wrapper, _PASSIVE_WRAPPER_NAMES)


def _is_stock_wrapper(wrapper: Any, class_names: tuple[str, ...]) -> bool:
    """Return whether the class of ``wrapper`` is one of Gymnasium's own ``class_names``."""
    wrapper_class = type(wrapper)
    return wrapper_class.__module__.startswith(_FRAMEWORK_MODULE_PREFIXES) and wrapper_class.__name__ in class_names
