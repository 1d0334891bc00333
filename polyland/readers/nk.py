"""Reads the options of the source ``nk``, and names its landscapes."""

from typing import Any

from polyland.errors import SettingError, format_option
from polyland.options import ProblemOptions
from polyland.problems.nk import INTERACTION_SCHEMES, NK
from polyland.validation import validate_choice

_SETTING_KEYS = ("n", "k", "q", "p", "interactions", "seed")
NK_NAME_KEYS = (*_SETTING_KEYS, "minimise")
"""The settings that a default name determines."""


def read_nk_options(options: ProblemOptions) -> NK:
    """Return the landscape that ``options`` select.

    The seed of ``sample`` is also the default seed of the landscape. The ``set`` key ``seed`` separates the two.

    Raises:
        SettingError: An option is invalid, is repeated, or does not apply.
        LimitError: The tables are too large.
    """
    options.reject_other_options("nk", "set", "seed", "minimise")
    arguments: dict[str, Any] = options.get_specified("seed", "minimise")
    for key, value in options.set.items():
        name = validate_choice("setting", key, _SETTING_KEYS, "set")
        if name in arguments:
            raise SettingError(f"{name} is specified twice. Remove it from {format_option('set')}.", "set")
        arguments[name] = value
    arguments.setdefault("seed", options.sample_seed or 0)
    return NK(**arguments)


def format_nk_name(problem: NK) -> str:
    """Return the default name of a landscape, such as ``nk-n=16-k=2-seed=0``. No two problems share one."""
    parameters = problem.parameters
    if problem.interaction_scheme == INTERACTION_SCHEMES[0]:
        del parameters["interactions"]
    parts = [problem.kind, *(f"{key}={value}" for key, value in parameters.items())]
    if problem.minimise:
        parts.append("minimise")
    return "-".join(parts)
