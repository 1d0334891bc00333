"""Parses policies that are one string each: letters, a mutant label, or a list of numbers or values."""

import re

import numpy as np

from polyland.array_types import DigitArray, PolicyArray
from polyland.errors import SettingError
from polyland.spaces import cells
from polyland.spaces.matrix_parser import MatrixParser
from polyland.spaces.messages import create_row_error, format_truncated_list
from polyland.spaces.mutant_labels import expand_mutant_label
from polyland.spaces.protocols import CodecProblem
from polyland.spaces.trimming import EntrySelector

_NUMBER_LIST_PATTERN = r"[-+\d.eE\s,;|\[\]()]*"


class TextParser:
    """Detects the format of strings. It splits lists into cells, which ``matrix_parser`` then parses."""

    def __init__(
        self, problem: CodecProblem, reading: str | None, matrix_parser: MatrixParser, entry_selector: EntrySelector
    ) -> None:
        self._problem = problem
        self._space = problem.space
        self._reading = reading
        self._matrix_parser = matrix_parser
        self._entry_selector = entry_selector

    def parse(self, texts: list[str]) -> PolicyArray:
        """Return the (policy_count, entry_count) uint8 digits or float64 weights of a non-empty list of strings.

        Raises:
            SettingError: A string is not a valid policy, or its reading is ambiguous.
        """
        if self._reading == "letters":
            return self.parse_letters(texts)
        if self._problem.has_factors:
            return self._parse_factors(texts)
        if self._problem.has_mutant_labels:
            return self.parse_letters(self._expand_mutant_labels(texts))
        if self._is_number_list(texts[0]):
            matrix = cells.stack_rows([cells.split_numbers(text) for text in texts])
            return self._matrix_parser.parse(cells.convert_to_numbers(matrix), self._reading)
        return self.parse_letters(texts)

    def parse_letters(self, texts: list[str]) -> DigitArray:
        """Return the (policy_count, entry_count) digits of strings that have one letter per entry."""
        texts = self._select_entries(texts)
        try:
            return self._matrix_parser.letter_parser.parse(texts)
        except SettingError as error:
            if not self._problem.labels:
                raise
            entry_names = format_truncated_list([name for name, *_ in self._problem.labels])
            advice = f"Give a letter, or values with commas between, for: {entry_names}."
            raise SettingError(f"{error} {advice}", "policies") from None

    def _select_entries(self, texts: list[str]) -> list[str]:
        """Remove the letters of the entries that ``trim`` dropped, if the first string has the untrimmed length."""
        input_length = len(texts[0])
        positions = self._entry_selector.select_positions(input_length)
        if not positions:
            return texts
        trimmed_texts = []
        for text in texts:
            if len(text) == input_length:
                trimmed_texts.append("".join(text[position] for position in positions))
            else:
                trimmed_texts.append(text)
        return trimmed_texts

    def _is_number_list(self, text: str) -> bool:
        """Return whether ``text`` is a list of numbers, as opposed to one letter per entry."""
        if self._problem.is_continuous:
            return True
        if not re.fullmatch(_NUMBER_LIST_PATTERN, text) or not re.search(r"\d", text):
            return False
        if self._problem.kind == "weights" and self._space.length == 1:
            return True
        # An alphabet can contain any punctuation except a comma.
        could_be_letters = len(text) == self._space.length and not re.search(r"[\s,]", text)
        has_separator_or_point = re.search(r"[\s,;|.]", text) is not None
        return has_separator_or_point and not could_be_letters

    def _expand_mutant_labels(self, texts: list[str]) -> list[str]:
        """Convert each mutant label, and each list of separated letters, to one letter per entry."""
        expanded_texts = []
        for row, text in enumerate(texts):
            try:
                letters = expand_mutant_label(self._problem, text, self._reading)
            except SettingError as error:
                raise create_row_error(row, error, len(texts)) from None
            separated_letters = cells.split_values(letters)
            if len(separated_letters) == self._space.length:
                letters = "".join(separated_letters)
            expanded_texts.append(letters)
        return expanded_texts

    def _parse_factors(self, texts: list[str]) -> DigitArray:
        """Parse strings with separators as the factors' values, and the others as letters.

        Each format is parsed for all rows, with a valid placeholder in the rows of the other format. The row numbers
        in error messages therefore refer to ``texts``.
        """
        if self._space.length == 1:
            matrix = np.array(texts)[:, None]
            return self._matrix_parser.parse_digits(matrix, self._reading, alternative_reading="letters")

        rows = [cells.split_values(text) for text in texts]
        is_value_row = np.array([len(row) > 1 for row in rows])
        placeholder_letters = self._space.format_index(0)
        letter_texts = list(texts)
        for row in np.flatnonzero(is_value_row).tolist():
            letter_texts[row] = placeholder_letters
        digits = self.parse_letters(letter_texts)

        if is_value_row.any():
            placeholder_values = [first_value for _, first_value, *_ in self._problem.labels]
            value_rows = [row if len(row) > 1 else placeholder_values for row in rows]
            value_digits = self._matrix_parser.parse(cells.stack_rows(value_rows), self._reading or "values")
            digits[is_value_row] = value_digits[is_value_row]
        return digits
