"""What the parsers of a table's columns share: the options, and the row numbers that error messages cite."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from polyland.array_types import BoolArray, Int64Array, IntegerArray
from polyland.errors import SourceError
from polyland.options import ProblemOptions


@dataclass(frozen=True)
class TableContext:
    """The options with which a table is read, and the origin of its rows."""

    options: ProblemOptions
    row_numbers: Int64Array
    """(row_count,) the number of each row in its source, from 1."""
    separator: str
    """The separator of a text file. Empty for any other source."""

    def select_rows(self, rows: IntegerArray | BoolArray) -> TableContext:
        """Return the context of a subset of the rows, given as indices or as a mask."""
        return replace(self, row_numbers=self.row_numbers[rows])

    def reject_rows(self, is_invalid: ArrayLike, reason: str | Callable[[int], str]) -> None:
        """Raise an error that cites the first invalid row, if there is one.

        Args:
            is_invalid: (row_count,) a numpy or Arrow mask.
            reason: A clause without a final full stop, or a function that returns one for a row index.

        Raises:
            SourceError: Some row is invalid.
        """
        invalid_rows = np.flatnonzero(is_invalid)
        if not invalid_rows.size:
            return
        row = int(invalid_rows[0])
        clause = reason if isinstance(reason, str) else reason(row)
        message = f"Row {self.row_numbers[row]}: {clause}."
        if invalid_rows.size > 1:
            message += f" It is the first of {invalid_rows.size:,} such rows."
        raise SourceError(message)
