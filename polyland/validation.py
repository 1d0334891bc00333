"""Validators of option values. Each raises a ``SettingError`` that names the option and its value."""

import math
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any

from polyland.errors import SettingError, format_option, format_suggestion

_MAX_INTEGER_DIGITS = 100

_MAX_ESCAPE_DISTANCE = 32
"""Up to this distance, the number of policies in a ball fits a float in every space."""


def validate_choice(description: str, value: str, choices: Iterable[str], option_name: str | None = None) -> str:
    """Return ``value`` stripped and in lower case, provided that it is one of ``choices``.

    Args:
        description: What the message calls the value, such as "view".
        value: The user's text.
        choices: The valid values, in lower case.
        option_name: The error's ``setting``. The default is ``description``.
    """
    valid_values = list(choices)
    normalised_value = str(value).strip().lower()
    if normalised_value in valid_values:
        return normalised_value
    suggestion = format_suggestion(normalised_value, valid_values)
    message = f"Unknown {description} '{value}'.{suggestion} Choose from: {', '.join(valid_values)}."
    raise SettingError(message, option_name or description)


def parse_integer(value: object) -> int | None:
    """Return the integer that ``value`` prints as, such as 1000, 1000.0 or 1e3, or None if it is not an integer."""
    with suppress(InvalidOperation):
        number = Decimal(str(value))
        if number.is_finite() and number.adjusted() < _MAX_INTEGER_DIGITS and number == number.to_integral_value():
            return int(number)
    return None


def validate_integer(name: str, value: object, minimum: int = 1, maximum: int | None = None) -> int:
    """Return the value of the option ``name`` as an integer, provided that it lies within the inclusive bounds."""
    number = parse_integer(value)
    if number is None:
        raise SettingError(f"{format_option(name)} must be an integer, not '{value}'.", name)
    if number < minimum:
        raise SettingError(f"{format_option(name)} must be at least {minimum}, not {number}.", name)
    if maximum is not None and number > maximum:
        raise SettingError(f"{format_option(name)} must be at most {maximum:,}, not {number:,}.", name)
    return number


def validate_escape_distance(value: object) -> int:
    """Return the option ``escape_distance`` as an integer."""
    return validate_integer("escape_distance", value, maximum=_MAX_ESCAPE_DISTANCE)


def validate_bool(name: str, value: object) -> bool:
    """Return the value of the option ``name`` as a bool. A value that is merely truthy, such as "no", is refused."""
    is_scalar = getattr(value, "ndim", 0) == 0
    if not is_scalar or value not in (True, False):
        raise SettingError(f"{format_option(name)} must be True or False, not {value!r}.", name)
    return bool(value)


def validate_type(name: str, value: object, expected_type: type, type_description: str) -> None:
    """Check that the value of the option ``name`` is an instance of ``expected_type``, such as "a string"."""
    if not isinstance(value, expected_type):
        raise SettingError(f"{format_option(name)} must be {type_description}, not {value!r}.", name)


def validate_finite_number(name: str, value: Any) -> float:
    """Return the value of the option ``name`` as a finite float. Negative zero becomes zero."""
    with suppress(TypeError, ValueError):
        number = float(value)
        if math.isfinite(number):
            return number + 0.0
    raise SettingError(f"{format_option(name)} must be a finite number, not {value}.", name)


def validate_tolerance(tolerance: float) -> float:
    """Return a relative tolerance as a float, provided that it lies in [0, 1)."""
    if not 0 <= tolerance < 1:
        raise SettingError(f"The tolerance must be at least 0 and below 1, not {tolerance}.", "tolerance")
    return float(tolerance)
