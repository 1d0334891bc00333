"""Distinguishes built-in tasks, which are Gymnasium's own and unmodified, from code that a user can have edited."""

import importlib.util
import inspect
import os
import sys
from numbers import Real
from typing import Any

from polyland.readers.gymnasium.wrappers import get_base_env, list_layers, list_modifying_wrappers

_CONSTANT_TYPES = (Real, str, tuple, list, dict)


def is_builtin_task(env: Any, identifier: str | None) -> bool:
    """Return whether ``env`` depends only on Gymnasium's own classes and on literal settings, and on no user's file.

    Args:
        env: a Gymnasium environment.
        identifier: the registered id from which ``env`` was created, or None if the user gave the object.
    """
    if identifier is None or env.spec.additional_wrappers:
        return False
    has_builtin_layers = all(type(layer).__module__.startswith("gymnasium.") for layer in list_layers(env))
    has_literal_settings = all(_is_literal_setting(value) for value in env.spec.kwargs.values())
    return has_builtin_layers and has_literal_settings and is_unpatched(type(env.unwrapped))


def is_stock_toy_text(env: Any, class_names: tuple[str, ...]) -> bool:
    """Return whether ``env`` is one of Gymnasium's toy-text ``class_names``, with none of the user's code."""
    base_env = get_base_env(env)
    env_class = type(base_env)
    if not env_class.__module__.startswith("gymnasium.envs.toy_text.") or env_class.__name__ not in class_names:
        return False
    has_replaced_method = any(callable(value) for value in vars(base_env).values())
    return not has_replaced_method and not list_modifying_wrappers(env) and is_unpatched(env_class)


def _is_literal_setting(value: object) -> bool:
    """Return whether ``value`` is None, a number, a string that is not an existing path, or a sequence of those."""
    if isinstance(value, tuple | list):
        return all(_is_literal_setting(element) for element in value)
    if isinstance(value, str):
        return not os.path.exists(os.path.expanduser(value))
    return value is None or isinstance(value, Real)


def is_unpatched(env_class: type) -> bool:
    """Return whether ``env_class``, and the functions and constants of its module, equal those of a fresh import."""
    module = sys.modules[env_class.__module__]
    module_spec = module.__spec__
    if module_spec is None or module_spec.loader is None:
        return False
    fresh_module = importlib.util.module_from_spec(module_spec)
    module_spec.loader.exec_module(fresh_module)
    if _summarise_members(module) != _summarise_members(fresh_module):
        return False
    fresh_class = getattr(fresh_module, env_class.__name__, object)
    return _summarise_members(env_class) == _summarise_members(fresh_class)


def _summarise_members(namespace: object) -> dict[str, object]:
    """Return a comparable value for each member of a module or class.

    That is a function's code object, a constant's ``repr``, or else the name of the member's type.
    """
    summary_by_name: dict[str, object] = {}
    for name, member in vars(namespace).items():
        if inspect.isfunction(member):
            summary_by_name[name] = member.__code__
        elif name.startswith("__") or name == "metadata":
            continue
        elif isinstance(member, _CONSTANT_TYPES):
            summary_by_name[name] = repr(member)
        else:
            summary_by_name[name] = type(member).__name__
    return summary_by_name
