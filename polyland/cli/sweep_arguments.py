"""Parses the arguments ``KEY=V1,V2,...`` of ``--sweep`` to the grid that the Python API takes."""

import ast
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import get_args

from polyland.errors import SettingError
from polyland.pipeline.sweep_grid import SweepKey
from polyland.validation import parse_integer

_TOKEN_PATTERN = r""""[^"]*"|(?<!\w)'[^']*'|."""
_OPENING_BRACKETS = ("(", "[", "{")
_CLOSING_BRACKETS = (")", "]", "}")
_QUOTED_TEXT_PATTERN = r""""[^"]*"|'[^']*'"""
_NUMBER_PATTERN = r"(?i)[+-]?(((0|[1-9]\d*)(\.\d*)?|\.\d+)(e[+-]?\d+)?|inf)"
"""Text with a leading zero, such as 007, is not a number."""
_BOOLEAN_BY_WORD = {"true": True, "false": False}


def parse_sweep_arguments(arguments: Iterable[str]) -> dict[str, list[object]]:
    """Return the values by key of the arguments of ``--sweep``.

    Raises:
        SettingError: If an argument is malformed, a key is repeated, or a value is not of its option's type.
    """
    values_by_key: dict[str, list[object]] = {}
    for argument in arguments:
        key_text, separator, values_text = argument.partition("=")
        if not separator:
            raise SettingError(f"--sweep takes KEY=V1,V2,..., not '{argument}'.", "sweep")
        key = SweepKey.parse(key_text.strip())
        if key.tag_key in values_by_key:
            raise SettingError(f"{key.tag_key} is swept twice. List all its values once.", "sweep")
        value_texts = _split_values(values_text)
        if "" in value_texts:
            raise SettingError(f"--sweep {argument} has an empty value.", "sweep")
        values_by_key[key.tag_key] = [_parse_value(key, text) for text in value_texts]
    return values_by_key


def _split_values(text: str) -> list[str]:
    """Split ``text`` at each comma that is outside quotes and brackets."""
    values = [""]
    bracket_depth = 0
    for token in re.findall(_TOKEN_PATTERN, text, re.DOTALL):
        if token == "," and bracket_depth == 0:
            values.append("")
            continue
        values[-1] += token
        if token in _OPENING_BRACKETS:
            bracket_depth += 1
        elif token in _CLOSING_BRACKETS:
            bracket_depth -= 1
    if bracket_depth:
        raise SettingError(f"The brackets in '{text}' do not match. Put such a value in double quotes.", "sweep")
    return [value.strip() for value in values]


def _parse_value(key: SweepKey, text: str) -> object:
    """Convert the text of one value to the type of ``key``. Text in quotes stays text."""
    if re.fullmatch(_QUOTED_TEXT_PATTERN, text):
        return text[1:-1]
    if key.declaration is None:
        return _parse_literal(text)

    value_types = get_args(key.declaration.value_type) or (key.declaration.value_type,)
    if text.lower() == "none" and type(None) in value_types:
        return None
    if bool in value_types:
        return _require_type(key, text, _BOOLEAN_BY_WORD.get(text.lower()), "true or false")
    if str in value_types:
        accepts_literal = int in value_types or text.startswith("[")
        return _parse_literal(text) if accepts_literal else text
    if int in value_types:
        return _require_type(key, text, parse_integer(text), "an integer")
    with suppress(ValueError):
        return float(text)
    return _require_type(key, text, None, "a number")


def _require_type(key: SweepKey, text: str, value: object, type_description: str) -> object:
    """Return the parsed ``value`` of ``text``, or raise ``SettingError`` if it is None."""
    if value is None:
        raise SettingError(f"Each value of --sweep {key.tag_key} must be {type_description}, not '{text}'.", "sweep")
    return value


def _parse_literal(text: str) -> object:
    """Convert a number, a boolean or a list to its value. Other text is unchanged."""
    if re.fullmatch(_NUMBER_PATTERN, text):
        integer = parse_integer(text) if text.lstrip("+-").isdigit() else None
        return float(text) if integer is None else integer
    if text.startswith(_OPENING_BRACKETS):
        with suppress(ValueError, SyntaxError, TypeError):
            return ast.literal_eval(text)
    return _BOOLEAN_BY_WORD.get(text.lower(), text)
