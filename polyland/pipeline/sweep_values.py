"""The values of a sweep: their canonical form, their text in a tag, and their part of a landscape's name.

The command line and Python give the same canonical value for the same number, so either resumes the other's sweep.
"""

import hashlib
import math
import os
import re
from collections.abc import Iterable, Mapping
from fractions import Fraction

lazy import numpy as np

from polyland.errors import SettingError
from polyland.store.tags import MAX_TAG_LENGTH

_SHORT_DECIMAL_DIGITS = 10
_ROUNDING_TOLERANCE = 1e-14
"""A float within this relative distance of a short decimal is that decimal, after a few rounding errors."""
_ZERO_TOLERANCE = 1e-12
"""A long float below this share of every other value's magnitude is a rounding error of 0."""
_MAX_EXACT_INTEGER = 2**53
_HASH_LENGTH = 8
_MAX_VALUE_BYTES = 40
_MAX_NAME_BYTES = 160
_UNSAFE_CHARACTERS_PATTERN = r"[^\w.+-]+"


def normalise_values(key: str, values: Iterable[object]) -> list[object]:
    """Return ``values`` as plain Python data, without the rounding noise of ``arange`` and ``linspace``.

    Raises:
        SettingError: If a value has no stable text, from which a landscape could be named.
    """
    normalised_values = [_normalise_value(key, value) for value in values]
    numbers = sorted((value for value in normalised_values if isinstance(value, int | float)), key=abs)
    if len(numbers) > 1:
        # A range that passes through 0 gives a value such as 5.551115123125783e-17.
        smallest = numbers[0]
        is_negligible = abs(smallest) < _ZERO_TOLERANCE * abs(numbers[1])
        if is_negligible and math.isfinite(numbers[1]) and smallest != _round_to_short_decimal(smallest):
            normalised_values[normalised_values.index(smallest)] = 0
    return normalised_values


def _normalise_value(key: str, value: object) -> object:
    """Return ``value`` as plain Python data. A float loses its rounding noise, and an integral one becomes an int."""
    if isinstance(value, float | np.floating):
        # The text of a float32 is the shortest that identifies it, such as 0.1.
        return _normalise_float(float(str(value)))
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if value is None or isinstance(value, str | int | Fraction | list | tuple | dict):
        return value
    raise SettingError(
        f"A value of {key} must be text, a number, a boolean, None or a list of those, not {value!r}.", "sweep"
    )


def _normalise_float(number: float) -> int | float:
    """Return 0.3 for 0.30000000000000004, and 2 for 2.0. A number such as 1/3 is unchanged."""
    short_decimal = _round_to_short_decimal(number)
    if math.isclose(number, short_decimal, rel_tol=_ROUNDING_TOLERANCE):
        number = short_decimal
    if number.is_integer() and abs(number) < _MAX_EXACT_INTEGER:
        return int(number)
    return number


def _round_to_short_decimal(number: float) -> float:
    """Round ``number`` to ``_SHORT_DECIMAL_DIGITS`` significant digits."""
    return float(f"{number:.{_SHORT_DECIMAL_DIGITS}g}")


def format_value(value: object) -> str:
    """Return the text of a normalised value, for its tag."""
    text = str(value)
    if value is None or isinstance(value, bool):
        return text.lower()
    if not text.isprintable():
        text = repr(text)
    return _shorten_text(text, MAX_TAG_LENGTH)


def format_landscape_name(prefix: str, text_by_key: Mapping[str, str]) -> str:
    """Return the name of one combination, such as ``cheese-slip=0.1-horizon=30``."""
    assignments = [f"{_format_name_part(key)}={_format_name_part(text)}" for key, text in text_by_key.items()]
    return _shorten_text("-".join([prefix, *assignments]), _MAX_NAME_BYTES)


def _format_name_part(text: str) -> str:
    """Return ``text`` without the characters that a path, a pattern or a shell would interpret."""
    safe_text = re.sub(_UNSAFE_CHARACTERS_PATTERN, "_", text)
    if safe_text != text:
        safe_text = f"{safe_text.strip('_')}~{_compute_short_hash(text)}"
    return _shorten_text(safe_text, _MAX_VALUE_BYTES)


def _shorten_text(text: str, max_byte_count: int) -> str:
    """Return ``text`` if it fits in ``max_byte_count`` bytes, and otherwise its start and a hash of all of it."""
    encoded_text = text.encode(errors="backslashreplace")
    if len(encoded_text) <= max_byte_count:
        return text
    suffix = f"~{_compute_short_hash(text)}"
    return encoded_text[: max_byte_count - len(suffix)].decode(errors="ignore") + suffix


def _compute_short_hash(text: str) -> str:
    """Return the first hexadecimal digits of the SHA-256 digest of ``text``."""
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:_HASH_LENGTH]
