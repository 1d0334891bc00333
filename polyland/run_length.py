"""Run-length encoding of arrays. A run is a maximal sequence of consecutive equal rows."""

import numpy as np
from numpy.typing import NDArray

from polyland.array_types import AnyArray, BoolArray, Int64Array, IntegerArray


def flag_run_starts(*columns: AnyArray) -> BoolArray:
    """Return a mask of the rows that start a run.

    Args:
        *columns: Arrays of shape (row_count,), with at least one row. Two rows are equal if they are in every column.
    """
    is_run_start = np.zeros(columns[0].size, bool)
    is_run_start[0] = True
    for column in columns:
        is_run_start[1:] |= column[1:] != column[:-1]
    return is_run_start


def find_run_starts(*columns: AnyArray) -> Int64Array:
    """Return the indices of the rows that start a run. The columns are as for ``flag_run_starts``."""
    return np.flatnonzero(flag_run_starts(*columns))


def expand_runs[T: np.generic](bounds: IntegerArray, values: NDArray[T]) -> NDArray[T]:
    """Repeat each run's value once for each of its rows.

    Args:
        bounds: (run_count + 1,) the first row of each run, from 0, followed by the row count.
        values: (run_count,) the value of each run.

    Returns:
        An array of shape (row_count,). It is ``values`` itself, not a copy, if every run has one row.
    """
    row_count = bounds[-1]
    if values.size == row_count:
        return values
    return np.repeat(values, np.diff(bounds))
