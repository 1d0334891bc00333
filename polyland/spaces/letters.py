"""Converts batches of policies that are written as one letter per entry to digits."""

import numpy as np

from polyland.array_types import DigitArray, UInt32Array
from polyland.errors import PolylandError
from polyland.kernels.constants import WILDCARD
from polyland.spaces.messages import create_row_error
from polyland.spaces.space import WILDCARD_LETTER, Space


class LetterParser:
    """A lookup table from the code point of a letter to its digit, for each distinct alphabet.

    A code point that is not in the entry's alphabet maps to ``WILDCARD``.
    """

    def __init__(self, space: Space) -> None:
        self._space = space
        # Entries with equal alphabets share a column, since a table for emoji has over 100,000 rows.
        column_by_alphabet = {alphabet: column for column, alphabet in enumerate(dict.fromkeys(space.alphabets))}
        self._column_by_entry = np.array([column_by_alphabet[alphabet] for alphabet in space.alphabets])
        letters = WILDCARD_LETTER + "".join(column_by_alphabet)
        self._overflow_code_point = ord(max(letters)) + 1
        """The last row of the table, to which all larger code points are clipped."""
        self._digit_table = np.full((self._overflow_code_point + 1, len(column_by_alphabet)), WILDCARD, np.uint8)
        for alphabet, column in column_by_alphabet.items():
            code_points = [ord(letter) for letter in alphabet]
            self._digit_table[code_points, column] = range(len(alphabet))

    def parse(self, texts: list[str]) -> DigitArray:
        """Validate a user's policies, and return their C-contiguous (policy_count, entry_count) digits.

        A wildcard becomes its entry's first letter. Rows with wildcards or letters in the other case are parsed one
        at a time, which is slower.

        Raises:
            SettingError: A policy has the wrong length or an invalid letter. The message names its row.
        """
        space = self._space
        has_valid_length = np.array([len(text) == space.length for text in texts])
        code_points = np.array(texts, f"U{space.length}").view(np.uint32)
        clipped_code_points = np.minimum(code_points, self._overflow_code_point)
        digits = np.ascontiguousarray(self._look_up_digits(clipped_code_points))
        is_unresolved = ~has_valid_length | (digits == WILDCARD).any(axis=1)
        for row in np.flatnonzero(is_unresolved).tolist():
            try:
                digits[row] = space.parse_digits(space.fill_wildcards(texts[row]))
            except PolylandError as error:
                raise create_row_error(row, error, len(texts)) from None
        return digits

    def parse_stored(self, texts: list[str]) -> DigitArray:
        """Return the (policy_count, entry_count) digits of stored policies or patterns, without validation.

        A wildcard becomes the digit ``WILDCARD``.
        """
        code_points = np.frombuffer("".join(texts).encode("utf-32-le"), np.uint32)
        return self._look_up_digits(code_points)

    def _look_up_digits(self, code_points: UInt32Array) -> DigitArray:
        """Return the digits for the concatenated code points of several policies."""
        code_points_by_policy = code_points.reshape(-1, self._space.length)
        return np.asarray(self._digit_table[code_points_by_policy, self._column_by_entry])
