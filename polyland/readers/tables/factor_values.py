"""Finds the distinct values of one factor column, and their order.

A spelling is a distinct text in the column. Several spellings can be one value: 10 and 10.0 are the value 10.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Container
from decimal import Decimal
from itertools import compress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from polyland.array_types import BoolArray, UInt8Array
from polyland.errors import LimitError, SettingError, SourceError, format_option
from polyland.options import ProblemOptions
from polyland.readers.tables.cell_values import UNICODE_MINUS_SIGN, convert_to_text, normalise_decimal_marks
from polyland.readers.tables.context import TableContext
from polyland.spaces.names import DECIMAL_NUMBER_PATTERN
from polyland.spaces.space import MAX_LETTERS
from polyland.validation import validate_choice

_MAX_SPELLINGS_PER_VALUE = 10
_MISSING_VALUE_MARKERS = ("", "na", "n/a", "nan", "none", "null")
_SPREADSHEET_ERROR_PATTERN = r"#(REF!|DIV/0!|VALUE!|NAME\?|NUM!|NULL!)"
_VERSION_PATTERN = r"\d+(\.\d+)?"
_ZERO_PADDED_PATTERN = r"[+-]?(0\d+(\.\d*)?|\d*\.\d*[1-9]0+)"
"""Such as 007 or 3.10. The zero is padding in a number, but significant in an identifier or a version."""


class Factor(NamedTuple):
    """One entry of the policies, read from its own column."""

    name: str
    values: list[str]
    """Sorted: the empty value, then the numbers, then other text."""
    digits: UInt8Array
    """(row_count,) the index of each row's value."""

    def flag_empty_cells(self) -> BoolArray:
        """Return a mask of the rows whose value is empty."""
        if self.values[0]:
            return np.zeros(self.digits.size, bool)
        return np.asarray(self.digits == 0)


def get_factor_type(options: ProblemOptions) -> str | None:
    """Return the validated setting ``factors``: ``numbers``, ``text``, or None if the type is to be inferred."""
    factor_type = options.set.get("factors")
    if factor_type is None:
        return None
    return validate_choice("kind of factors", factor_type, ("numbers", "text"), "set")


def read_factor(context: TableContext, name: str, column: pa.ChunkedArray, is_ordered: bool) -> Factor:
    """Parse the column of one factor into its distinct values, and the value of each row.

    Args:
        context: The table's options and row numbers.
        name: The column's name.
        column: Its cells, of any scalar type. NULL and NaN are the empty value.
        is_ordered: Whether the option ``ordered`` names it, so that every value must be a number.

    Raises:
        SettingError: Two spellings could be one value or two, or could sort in two orders.
        SourceError: A value is invalid.
        LimitError: There are more values than an alphabet can have letters.
    """
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    text = convert_to_text(column, f"entry {name}")
    encoded = pc.dictionary_encode(text)
    spellings = encoded.dictionary.to_pylist()
    spelling_by_row = encoded.indices.to_numpy()
    _check_value_count(name, len(spellings), _MAX_SPELLINGS_PER_VALUE * MAX_LETTERS)
    is_error = np.array([bool(re.fullmatch(_SPREADSHEET_ERROR_PATTERN, spelling)) for spelling in spellings])
    context.reject_rows(
        is_error[spelling_by_row], lambda row: f"the entry {name} is a spreadsheet's error, {text[row]}"
    )

    factor_type = get_factor_type(context.options)
    _, first_rows = np.unique(spelling_by_row, return_index=True)
    number_by_spelling = _normalise_numeric_spellings(context.select_rows(first_rows), spellings)
    if is_ordered:
        is_text = np.array([spelling not in number_by_spelling for spelling in spellings])
        context.reject_rows(
            is_text[spelling_by_row], lambda row: f"'{text[row]}' is not a number, and {name} is ordered"
        )
    elif factor_type == "text":
        number_by_spelling = {}

    value_by_spelling = _assign_values(name, spellings, number_by_spelling, factor_type, is_ordered)
    sorted_spellings = _sort_value_strings(spellings, number_by_spelling)
    values = list(dict.fromkeys(value_by_spelling[spelling] for spelling in sorted_spellings))
    _check_value_count(name, len(values), MAX_LETTERS)
    _check_near_duplicates(name, values)
    digit_by_spelling = np.array([values.index(value_by_spelling[spelling]) for spelling in spellings], np.uint8)
    return Factor(name=name, values=values, digits=digit_by_spelling[spelling_by_row])


def _check_value_count(name: str, value_count: int, maximum: int) -> None:
    """Raise LimitError if ``value_count`` exceeds ``maximum``."""
    if value_count > maximum:
        raise LimitError(f"The column {name} has {value_count:,} values, and an entry can have {MAX_LETTERS}.")


def _normalise_numeric_spellings(context: TableContext, spellings: list[str]) -> dict[str, str]:
    """Map each numeric spelling to its text with a decimal point. Map none if factors are unordered text.

    ``context`` has one row for each spelling: the first in which it occurs.
    """
    if get_factor_type(context.options) == "text" and not context.options.ordered:
        return {}
    signed_spellings = [spelling.replace(UNICODE_MINUS_SIGN, "-") for spelling in spellings]
    is_number = np.array([_is_decimal_number(spelling) for spelling in signed_spellings])
    if context.separator != ";" and _has_words(spellings, set(compress(spellings, is_number))):
        # Among words, a comma separates the items of a list, such as the layer sizes 64,64.
        is_number &= ["," not in spelling for spelling in spellings]
    if not is_number.any():
        return {}
    number_text = pa.array(signed_spellings, pa.large_string()).filter(is_number)
    number_text = normalise_decimal_marks(context.select_rows(is_number), number_text)
    numeric_spellings = compress(spellings, is_number)
    return dict(zip(numeric_spellings, number_text.to_pylist(), strict=True))


def _is_decimal_number(text: str) -> bool:
    """Return whether ``text`` is a number with a decimal point, a decimal comma or neither."""
    return re.fullmatch(DECIMAL_NUMBER_PATTERN, text.replace(",", ".")) is not None


def _is_zero_padded(number_text: str) -> bool:
    """Return whether a number has a leading or trailing zero that may be significant."""
    return re.fullmatch(_ZERO_PADDED_PATTERN, number_text) is not None


def _has_words(spellings: list[str], numeric_spellings: Container[str]) -> bool:
    """Return whether some spelling is neither a number nor a missing-value marker."""
    non_numeric_spellings = [spelling for spelling in spellings if spelling not in numeric_spellings]
    return any(spelling.lower() not in _MISSING_VALUE_MARKERS for spelling in non_numeric_spellings)


def _assign_values(
    name: str, spellings: list[str], number_by_spelling: dict[str, str], factor_type: str | None, is_ordered: bool
) -> dict[str, str]:
    """Map every spelling to its value: the canonical text of a number, or else the spelling itself."""
    canonical_by_spelling = _canonicalise_numbers(name, number_by_spelling, is_declared=factor_type == "numbers")
    if is_ordered:
        _check_version_order(name, list(canonical_by_spelling.values()))
    elif factor_type is None and _has_words(spellings, number_by_spelling):
        # Among words, a number keeps its spelling, unless it has several that must be merged.
        spelling_counts = Counter(canonical_by_spelling.values())
        canonical_by_spelling = {
            spelling: value for spelling, value in canonical_by_spelling.items() if spelling_counts[value] > 1
        }
    return {spelling: canonical_by_spelling.get(spelling, spelling) for spelling in spellings}


def _canonicalise_numbers(name: str, number_by_spelling: dict[str, str], is_declared: bool) -> dict[str, str]:
    """Map each numeric spelling to the one text of its number.

    10 and 10.0 are one value, but 3.1 and 3.10 may be two, unless the user declared that the factors are numbers.
    """
    spellings_by_number = defaultdict(list)
    for spelling, number_text in number_by_spelling.items():
        spellings_by_number[Decimal(number_text)].append(spelling)
    fraction_lengths = set()
    for number_text in number_by_spelling.values():
        _, _, fraction = number_text.partition(".")
        fraction_lengths.add(len(fraction))
    has_fixed_decimals = len(fraction_lengths) == 1

    canonical_by_spelling: dict[str, str] = {}
    for number, spellings in spellings_by_number.items():
        padded_spellings = [spelling for spelling in spellings if _is_zero_padded(number_by_spelling[spelling])]
        zero_may_be_significant = bool(padded_spellings) and not is_declared
        if zero_may_be_significant and len(spellings) > 1:
            padded_spelling = padded_spellings[0]
            other_spelling = next(spelling for spelling in spellings if spelling != padded_spelling)
            raise SettingError(
                f"The column {name} has '{other_spelling}' and '{padded_spelling}', which are one number but two "
                f"texts. Give {format_option('set', {'factors': 'numbers'})} or "
                f"{format_option('set', {'factors': 'text'})}.",
                "set",
            )
        if zero_may_be_significant and not has_fixed_decimals:
            canonical_text = number_by_spelling[padded_spellings[0]]
        else:
            canonical_text = _format_number(number)
        canonical_by_spelling |= dict.fromkeys(spellings, canonical_text)
    return canonical_by_spelling


def _format_number(number: Decimal) -> str:
    """Return the shortest text of a number, or its full digits if a float would round it."""
    value = float(number) + 0.0  # Adding zero converts -0.0 to 0.0.
    text = repr(value).removesuffix(".0")
    return text if Decimal(text) == number else str(number)


def _sort_value_strings(spellings: list[str], number_by_spelling: dict[str, str]) -> list[str]:
    """Return the empty spelling first, then the numbers by value, and then other text by code point."""
    empty = [spelling for spelling in spellings if not spelling]
    numbers = [spelling for spelling in spellings if spelling in number_by_spelling]
    words = [spelling for spelling in spellings if spelling and spelling not in number_by_spelling]
    numbers.sort(key=lambda spelling: Decimal(number_by_spelling[spelling]))
    words.sort()
    return empty + numbers + words


def _check_version_order(name: str, values: list[str]) -> None:
    """Reject values such as 3.9 and 3.10, which sort one way as numbers and another as versions."""
    padded_values = [value for value in values if "." in value and _is_zero_padded(value)]
    if not padded_values or not all(re.fullmatch(_VERSION_PATTERN, value) for value in values):
        return
    if sorted(values, key=_parse_version) != sorted(values, key=Decimal):
        raise SettingError(
            f"The ordered column {name} has '{padded_values[0]}', which can be a number or a version, and these sort "
            f"differently. For numbers, give {format_option('set', {'factors': 'numbers'})}.",
            "set",
        )


def _parse_version(text: str) -> list[int]:
    """Return the components of a version such as 3.10."""
    return [int(component) for component in text.split(".")]


def _check_near_duplicates(name: str, values: list[str]) -> None:
    """Reject values that differ only in letter case, in Unicode normalisation or by a final full stop."""
    counts = Counter(unicodedata.normalize("NFKC", value).lower().removesuffix(".") for value in values if value)
    for value, count in counts.items():
        if count > 1:
            raise SourceError(
                f"The column {name} has '{value}' in more than one letter case or spelling. Use only one."
            )
