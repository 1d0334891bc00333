"""Parses a matrix with one cell per entry, and infers its reading.

A policy has one reading. Numbers can be *indices*, which count an entry's actions from 0, or *values*: weights, a
factor's own values, or actions by name. If both readings are valid and they differ, the input is rejected.

Example: for a factor with the values 1, 2 and 3, the number 1 is index 1 (the value 2) or the value 1, and is rejected.
The number 0 can only be an index, and 3 only a value.
"""

from functools import cached_property

import numpy as np

from polyland.array_types import AnyArray, DigitArray, PolicyArray
from polyland.errors import SettingError, format_option
from polyland.spaces import cells
from polyland.spaces.entry_values import EntryValues
from polyland.spaces.letters import LetterParser
from polyland.spaces.messages import create_row_error, format_truncated_list
from polyland.spaces.protocols import CodecProblem
from polyland.spaces.trimming import EntrySelector


class MatrixParser:
    """Parses matrices of cells. The first matrix that is valid under only one reading sets it for later calls."""

    def __init__(self, problem: CodecProblem, entry_values: EntryValues, entry_selector: EntrySelector) -> None:
        self._problem = problem
        self._entry_values = entry_values
        self._entry_selector = entry_selector
        self.inferred_reading: str | None = None

    @cached_property
    def letter_parser(self) -> LetterParser:
        """The parser for the reading ``letters``."""
        return LetterParser(self._problem.space)

    def parse(self, matrix: AnyArray, reading: str | None) -> PolicyArray:
        """Return (policy_count, entry_count) uint8 digits, or float64 weights.

        Args:
            matrix: Numbers or strings, with one row for each policy. A row may have the length before trimming.
            reading: ``letters``, ``indices`` or ``values``. None infers one of the last two.

        Raises:
            SettingError: The shape or a cell is invalid, or the reading is ambiguous.
        """
        matrix = self._select_entries(matrix)
        if self._problem.kind == "weights":
            return self._parse_weights(cells.convert_to_numbers(matrix), reading or self.inferred_reading)
        is_numeric = matrix.dtype.kind in cells.NUMERIC_DTYPE_KINDS
        if reading is None and is_numeric and not self._entry_values.has_ambiguous_numbers:
            reading = "indices"
        return self.parse_digits(matrix, reading, alternative_reading="indices")

    def parse_digits(self, matrix: AnyArray, reading: str | None, alternative_reading: str) -> DigitArray:
        """Return the digits of a (policy_count, entry_count) matrix.

        If ``reading`` is None, use whichever of ``alternative_reading`` and ``values`` is valid.
        """
        candidate_readings = (alternative_reading, "values")
        if reading is None and self.inferred_reading in candidate_readings:
            reading = self.inferred_reading
        if reading is not None:
            return self._apply_reading(matrix, reading)

        digits_by_reading = {}
        error_messages = []
        for candidate_reading in candidate_readings:
            try:
                digits_by_reading[candidate_reading] = self._apply_reading(matrix, candidate_reading)
            except SettingError as error:
                error_messages.append(f"As {candidate_reading}: {error}")
        if not digits_by_reading:
            raise SettingError(" ".join(error_messages), "policies")
        if len(digits_by_reading) == 1:
            self.inferred_reading, digits = digits_by_reading.popitem()
            return digits
        digits = digits_by_reading[alternative_reading]
        self._check_readings_agree(matrix, alternative_reading, digits, digits_by_reading["values"])
        return digits

    def _select_entries(self, matrix: AnyArray) -> AnyArray:
        """Remove the columns of the entries that ``trim`` dropped, and validate the shape."""
        if matrix.ndim == 2:
            positions = self._entry_selector.select_positions(matrix.shape[1])
            if positions:
                matrix = matrix[:, positions]
        length = self._problem.space.length
        if matrix.shape[1:] != (length,):
            expected_length = f"{length} entries"
            if self._problem.untrimmed_length:
                expected_length += f", or {self._problem.untrimmed_length} before trimming"
            raise SettingError(
                f"A policy here has {expected_length}, but the array has shape {matrix.shape}.", "policies"
            )
        return matrix

    def _apply_reading(self, matrix: AnyArray, reading: str) -> DigitArray:
        """Return the digits of ``matrix`` under ``reading``."""
        if reading == "indices":
            return self._entry_values.parse_indices(matrix)
        if reading == "values":
            return self._entry_values.parse_values(matrix)
        texts = ["".join(map(str, row)) for row in matrix.tolist()]
        return self.letter_parser.parse(texts)

    def _check_readings_agree(
        self, matrix: AnyArray, alternative_reading: str, alternative_digits: DigitArray, value_digits: DigitArray
    ) -> None:
        """Raise ``SettingError`` for the first row whose digits differ between the two readings."""
        ambiguous_rows = np.flatnonzero((alternative_digits != value_digits).any(axis=1))
        if not ambiguous_rows.size:
            return
        row = ambiguous_rows[0]
        row_text = format_truncated_list([str(cell) for cell in matrix[row]])
        alternative_policy = self._entry_values.format_values(alternative_digits[row])
        value_policy = self._entry_values.format_values(value_digits[row])
        raise SettingError(
            f"{row_text} has two readings. As {alternative_reading} it means {alternative_policy}, and as values "
            f"{value_policy}. Give {format_option('reading', alternative_reading)} or "
            f"{format_option('reading', 'values')}.",
            "reading",
        )

    def _parse_weights(self, numbers: AnyArray, reading: str | None) -> PolicyArray:
        """Return digits if ``numbers`` are read as coordinates on the lattice, else float64 weights."""
        if reading in ("indices", "letters"):
            if self._problem.is_continuous:
                raise SettingError(
                    f"This landscape has no lattice, so {format_option('reading')} must be values.", "reading"
                )
            return self._entry_values.parse_indices(numbers)

        weights = numbers.astype(float)
        non_finite_rows = np.flatnonzero(~np.isfinite(weights).all(axis=1))
        if non_finite_rows.size:
            raise create_row_error(int(non_finite_rows[0]), "a weight is not a finite number.", len(weights))
        could_be_indices = ((weights >= 0) & (weights == weights.round())).all()
        if reading is None and could_be_indices and not self._problem.is_continuous:
            row_text = format_truncated_list([f"{weight:g}" for weight in weights[0]])
            raise SettingError(
                f"{row_text} can be levels of the lattice, counted from 0, or weights. "
                f"Give {format_option('reading', 'indices')} for levels, "
                f"or {format_option('reading', 'values')} for weights.",
                "reading",
            )
        self.inferred_reading = "values"
        return weights
