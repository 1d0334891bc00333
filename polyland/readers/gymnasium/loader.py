"""Creates a Gymnasium environment, and decides whether its policies are tabular or weights."""

import ast
import inspect
import os
import re
import warnings
import weakref
from collections.abc import Mapping
from contextlib import redirect_stdout
from dataclasses import replace
from importlib import import_module
from numbers import Real
from pathlib import PureWindowsPath
from types import ModuleType
from typing import Any

from polyland.errors import SettingError, SourceError
from polyland.execution.progress import Progress
from polyland.limits import Limits
from polyland.options import ProblemOptions
from polyland.problems.problem import Problem
from polyland.readers.gymnasium.finite_spaces import get_space_kind, is_real_box
from polyland.readers.gymnasium.wrappers import get_base_env
from polyland.validation import validate_bool, validate_choice
lazy from polyland.readers.gymnasium.tabular import ACTION_MASK_KEY, read_tabular_env
lazy from polyland.readers.gymnasium.weights import load_gymnasium_weights

_WEIGHT_POLICY_OPTIONS = ("levels", "weight_range", "bias", "hidden", "around", "through", "policy")
_MINIGRID_ID_PATTERN = re.compile("(minigrid:)?MiniGrid", re.IGNORECASE)
_QUOTED_PATH_PATTERN = re.compile(r"""(?P<quote>['"])(?P<path>(?:~|[A-Za-z]:)?[/\\].*?)(?P=quote)""")
_VALUE_BY_WORD = {
    "true": True,
    "yes": True,
    "on": True,
    "false": False,
    "no": False,
    "off": False,
    "none": None,
    "null": None,
}


def load_from_id(identifier: str, options: ProblemOptions, progress: Progress, limits: Limits) -> Problem:
    """Create the environment that is registered as ``identifier``, with ``options.set`` as its arguments, and read it.

    Raises:
        SourceError: If a package is missing, or if the environment cannot be created or read.
        SettingError: If an argument or an option is invalid.
    """
    arguments = {key: _parse_argument(value) for key, value in options.set.items() if key != ACTION_MASK_KEY}
    env = _create_env(identifier, arguments)
    for key, parameter in inspect.signature(type(env.unwrapped)).parameters.items():
        if key in arguments:
            _validate_argument_type(key, arguments[key], parameter.default, options.set[key])
    remaining_settings = {key: value for key, value in options.set.items() if key == ACTION_MASK_KEY}
    return load_from_instance(env, replace(options, set=remaining_settings), progress, limits, arguments, identifier)


def load_from_instance(
    env: Any,
    options: ProblemOptions,
    progress: Progress,
    limits: Limits,
    arguments: Mapping[str, Any] | None = None,
    identifier: str | None = None,
) -> Problem:
    """Read a Gymnasium environment as a tabular problem or, if its observations are continuous, as one of weights.

    Args:
        env: The environment, with its wrappers.
        options: The ingest options. ``set`` may hold only "action_mask".
        progress: Reports the exploration.
        limits: Bounds the exploration.
        arguments: The arguments with which ``load_from_id`` created ``env``. They are stored as its parameters.
        identifier: The id from which ``load_from_id`` created ``env``.

    Raises:
        SourceError: If the returns of ``env`` cannot be computed.
        SettingError: If an option is invalid or does not apply.
    """
    if hasattr(env, "single_action_space"):
        raise SourceError("A vector environment is not supported. Give one of its environments.")
    for key in options.set:
        validate_choice("setting of an environment instance", key, [ACTION_MASK_KEY], "set")
    parameters = {key: _format_argument(value) for key, value in (arguments or {}).items()}
    is_masked = validate_bool(ACTION_MASK_KEY, _parse_argument(options.set.get(ACTION_MASK_KEY, False)))
    options = replace(options, set={})
    if is_masked:
        parameters[ACTION_MASK_KEY] = "True"
    elif _has_weight_policies(env, options):
        return load_gymnasium_weights(env, options, parameters, identifier)
    return read_tabular_env(env, options, parameters, progress, limits)


def _has_weight_policies(env: Any, options: ProblemOptions) -> bool:
    """Return whether a policy is the weights of a controller, and not one action for each observation."""
    if get_space_kind(env.observation_space) != "Box":
        return False
    if options.get_specified(*_WEIGHT_POLICY_OPTIONS) or is_real_box(env.action_space):
        return True
    # A wrapper may give floats, such as a one-hot vector, for the finitely many states of a table P.
    return is_real_box(env.observation_space) and not hasattr(get_base_env(env), "P")


def _create_env(identifier: str, arguments: dict[str, Any]) -> Any:
    """Call ``gymnasium.make``, and convert any failure to ``SourceError``."""
    gymnasium = _import_extra("gymnasium", "Gymnasium", "gym")
    if _MINIGRID_ID_PATTERN.match(identifier):
        # Importing MiniGrid registers its ids. It also imports pygame, which prints a banner.
        with redirect_stdout(None), warnings.catch_warnings(action="ignore"):
            _import_extra("minigrid", "MiniGrid", "minigrid")
    make_arguments = {"disable_env_checker": True} | arguments
    try:
        # An invalid model, such as a map with no start, may warn here. The model's validation reports the cause.
        with warnings.catch_warnings(action="ignore"):
            env = gymnasium.make(identifier, **make_arguments)
    except Exception as error:  # An environment's constructor may raise anything.
        message = str(error).partition(" was raised from")[0]
        raise SourceError(
            f"Gymnasium cannot make {identifier} with the settings {arguments}. {type(error).__name__}: {message}"
        ) from None
    if env is not env.unwrapped:
        # A problem of weights runs its rollouts on env later, so env is closed only when it is garbage-collected.
        weakref.finalize(env, env.unwrapped.close)
    return env


def _import_extra(module_name: str, package_name: str, extra_name: str) -> ModuleType:
    """Import an optional dependency, or raise ``SourceError`` with the command that installs it."""
    try:
        return import_module(module_name)
    except ImportError:
        raise SourceError(
            f'{package_name} is not installed. In the polyland directory, run: pip install ".[{extra_name}]"'
        ) from None


def _parse_argument(value: Any) -> Any:
    """Convert command-line text, such as true, 0.5 or ["SF", "HG"], to a value. Other text, such as 8x8, is kept."""
    if not isinstance(value, str):
        return value
    if value.lower() in _VALUE_BY_WORD:
        return _VALUE_BY_WORD[value.lower()]
    try:
        return ast.literal_eval(value)
    except ValueError, SyntaxError, TypeError:
        return value


def _validate_argument_type(key: str, value: Any, default: Any, raw_value: Any) -> None:
    """Reject a non-boolean ``value`` for a boolean ``default``, and a decimal comma, which parses as a tuple."""
    if isinstance(default, bool):
        if value not in (True, False):
            raise SettingError(f"{key} must be true or false, not '{raw_value}'.", "set")
        return
    has_decimal_comma = isinstance(raw_value, str) and isinstance(value, tuple) and "(" not in raw_value
    if isinstance(default, Real) and has_decimal_comma:
        raise SettingError(f"{key} must be one number, with a decimal point, not '{raw_value}'.", "set")


def _format_argument(value: Any) -> str:
    """Format an argument for storage. An absolute path is cut to its last component, since warehouses are shared."""
    text = str(value)
    if not isinstance(value, str | os.PathLike):
        return _QUOTED_PATH_PATTERN.sub(_shorten_quoted_path, text)
    path = PureWindowsPath(text)  # It accepts both separators.
    is_absolute = bool(path.root) or text.startswith("~")
    return path.name if is_absolute else text


def _shorten_quoted_path(match: re.Match[str]) -> str:
    """Return the last component of the matched path, in quotes."""
    return repr(PureWindowsPath(match["path"]).name)
