"""Converts a matrix of cells to digits under one given reading: as action indices, or as values."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from polyland.array_types import AnyArray, DigitArray, UInt8Array
from polyland.errors import SettingError
from polyland.spaces import cells
from polyland.spaces.messages import create_row_error, format_truncated_list
from polyland.spaces.protocols import CodecEnvironment, CodecProblem

INVALID_DIGIT = 255
"""The digit of a cell that matches no letter. It exceeds ``MAX_LETTERS``."""
_MAX_LISTED_VALUES = 20


class ValueTable:
    """The values that the letters of one entry denote.

    Attributes:
        values: By digit: the value as text.
        numbers: By digit: the value as a number, or None if it is not one.
    """

    def __init__(self, values: Sequence[str]) -> None:
        self.values = values
        self.numbers = [cells.parse_decimal(value) for value in values]
        self._lower_case_values = [value.lower() for value in values]

    @property
    def has_boolean_values(self) -> bool:
        """Whether ``True``, in any letter case, is one of the values."""
        return "true" in self._lower_case_values

    def find_digit(self, text: str) -> int:
        """Return the digit of the only value that matches ``text``, or ``INVALID_DIGIT``.

        The matches are tried in this order: equal text, equal number, equal text in lower case. ``None`` matches
        the empty value.
        """
        if self.values.count(text) == 1:
            return self.values.index(text)
        number = cells.parse_decimal(text)
        if number is not None and self.numbers.count(number) == 1:
            return self.numbers.index(number)
        if self._lower_case_values.count(text.lower()) == 1:
            return self._lower_case_values.index(text.lower())
        if text == "None" and "" in self.values:
            return self.values.index("")
        return INVALID_DIGIT


class EntryValues:
    """The action index and the value of each letter of each entry.

    An environment's action indices count all of its actions, including those that are masked at the entry. For
    other problems an action index is a digit. A value is the factor's value, else the action's name, else the letter.
    """

    def __init__(self, problem: CodecProblem, environment: CodecEnvironment | None) -> None:
        self._problem = problem
        self._space = problem.space
        self._environment = environment

    @cached_property
    def tables(self) -> list[ValueTable]:
        """By entry: its values. Unlabelled entries with equal alphabets share one table."""
        if self._problem.labels:
            return [ValueTable(values) for _, *values in self._problem.labels]
        name_by_letter = {}
        if self._environment is not None and self._environment.names is not None:
            name_by_letter = dict(zip(self._environment.actions, self._environment.names.actions, strict=True))
        table_by_alphabet = {}
        for alphabet in set(self._space.alphabets):
            table_by_alphabet[alphabet] = ValueTable([name_by_letter.get(letter, letter) for letter in alphabet])
        return [table_by_alphabet[alphabet] for alphabet in self._space.alphabets]

    @cached_property
    def has_ambiguous_numbers(self) -> bool:
        """Whether some value is a number that differs from its own action index."""
        for table, alphabet in set(zip(self.tables, self._space.alphabets, strict=True)):
            for number, action_index in zip(table.numbers, self.list_action_indices(alphabet), strict=True):
                if number is not None and number != action_index:
                    return True
        return False

    @cached_property
    def _digit_by_action_index(self) -> UInt8Array:
        """The digits, of shape (256, entry_count), with ``INVALID_DIGIT`` for an action that the entry lacks."""
        digit_table = np.full((INVALID_DIGIT + 1, self._space.length), INVALID_DIGIT, np.uint8)
        for entry, alphabet in enumerate(self._space.alphabets):
            digit_table[self.list_action_indices(alphabet), entry] = range(len(alphabet))
        return digit_table

    def list_action_indices(self, alphabet: str) -> list[int]:
        """Return the action index of each letter of one entry's ``alphabet``."""
        action_letters = alphabet if self._environment is None else self._environment.actions
        return [action_letters.index(letter) for letter in alphabet]

    def parse_indices(self, matrix: AnyArray) -> DigitArray:
        """Return the digits for a (policy_count, entry_count) matrix of action indices, as numbers or as text.

        Raises:
            SettingError: A cell is not an action index of its entry, or is a boolean where booleans are values.
        """
        if _has_boolean_cells(matrix) and any(table.has_boolean_values for table in set(self.tables)):
            raise SettingError("True and False are values of this problem, not indices.", "policies")
        numbers = cells.convert_to_numbers(matrix)
        with np.errstate(invalid="ignore"):
            action_indices = numbers.astype(np.uint8)
        action_indices[action_indices != numbers] = INVALID_DIGIT
        digits = np.take_along_axis(self._digit_by_action_index, action_indices, axis=0)
        if (digits == INVALID_DIGIT).any():
            row, entry = np.argwhere(digits == INVALID_DIGIT)[0]
            cause = f"{numbers[row, entry]:g} is not an action of entry {entry}, counting from 0."
            raise create_row_error(row, cause, len(numbers))
        return np.ascontiguousarray(digits)

    def parse_values(self, matrix: AnyArray) -> DigitArray:
        """Return the digits for a (policy_count, entry_count) matrix of values.

        Raises:
            SettingError: A cell is not a value of its entry.
        """
        digits = np.empty(matrix.shape, np.uint8)
        for entry, table in enumerate(self.tables):
            unique_cells, unique_index_by_row = np.unique(matrix[:, entry], return_inverse=True)
            unique_texts = [_format_value(cell) for cell in unique_cells]
            unique_digits = np.array([table.find_digit(text) for text in unique_texts])
            digits[:, entry] = unique_digits[unique_index_by_row]
            invalid_rows = np.flatnonzero(digits[:, entry] == INVALID_DIGIT)
            if invalid_rows.size:
                row = int(invalid_rows[0])
                text = unique_texts[unique_index_by_row[row]]
                valid_values = ", ".join(table.values[:_MAX_LISTED_VALUES])
                cause = f"{text!r} is not a value of {self._get_entry_name(entry)}: {valid_values}."
                raise create_row_error(row, cause, len(matrix))
        return digits

    def format_values(self, digits: DigitArray) -> str:
        """Return the first few values of the policy with the (entry_count,) ``digits``, for an error message."""
        values = [table.values[digit] for table, digit in zip(self.tables, digits.tolist(), strict=True)]
        return f"({format_truncated_list(values)})"

    def _get_entry_name(self, entry: int) -> str:
        """Return the name by which an error message refers to ``entry``."""
        if not self._problem.labels:
            return f"entry {entry}"
        name, *_ = self._problem.labels[entry]
        return name


def _has_boolean_cells(matrix: AnyArray) -> bool:
    """Return whether ``matrix`` is boolean, or contains the string ``True`` or ``False``."""
    if matrix.dtype.kind == "U":
        return bool(np.isin(matrix, ("True", "False")).any())
    return bool(matrix.dtype == bool)


def _format_value(cell: object) -> str:
    """Return a numpy scalar as text without padding. NaN and NaT become the empty string."""
    is_missing = cell != cell
    return "" if is_missing else str(cell).strip()
