"""Reads a table from a data frame in memory."""

from contextlib import suppress
from typing import Any

import pyarrow as pa

from polyland.errors import SourceError
from polyland.options import ProblemOptions
from polyland.problems.table.problem import TableProblem
from polyland.readers.tables.assembly import build_table_problem
from polyland.readers.tables.columns import list_columns_to_read
from polyland.spaces.cells import format_cell, list_frame_columns


def read_frame(frame: Any, options: ProblemOptions) -> TableProblem:
    """Read the table in a pandas or polars frame, an Arrow table, a DuckDB relation or a dict of columns.

    Raises:
        SourceError: ``frame`` cannot be converted to an Arrow table, or its rows are invalid.
        SettingError: The options do not identify the columns, or do not resolve an ambiguity.
    """
    try:
        data = _convert_frame(frame, options)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise SourceError(
            f"This {type(frame).__name__} cannot be read as a table ({error}). "
            "Give columns named policy and fitness, or a numpy array of every policy's fitness."
        ) from None
    column_indices = list_columns_to_read(data.column_names, options)
    return build_table_problem(data.select(column_indices), options).problem


def _convert_frame(frame: Any, options: ProblemOptions) -> pa.Table:
    """Convert a frame to Arrow. The unused columns of a pandas frame or a dict may hold anything, and are skipped."""
    is_pandas_frame = hasattr(frame, "iloc") and hasattr(frame, "columns")
    if is_pandas_frame:
        named_columns = list_frame_columns(frame, is_index_level_included=lambda name: True)
    elif isinstance(frame, dict):
        named_columns = list(frame.items())
    else:
        return pa.table(frame)

    header = [str(name) for name, _ in named_columns]
    has_factors = len(options.policy_column or ()) > 1 or "factors" in options.set
    names = []
    arrays = []
    for index in list_columns_to_read(header, options):
        _, values = named_columns[index]
        names.append(header[index])
        arrays.append(_convert_column(values, has_factors))
    return pa.table(arrays, names=names)


def _convert_column(values: Any, has_factors: bool) -> pa.Array:
    """Convert one column to Arrow.

    Mixed types, and a factor's tuples or intervals, as in a grid search's parameters, become the text that a CSV file
    would hold.
    """
    with suppress(pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
        column = values if isinstance(values, pa.Array | pa.ChunkedArray) else pa.array(values)
        if not (has_factors and _is_composite_type(column.type)):
            return column
    return pa.array([format_cell(value) for value in values], pa.string())


def _is_composite_type(data_type: pa.DataType) -> bool:
    """Return whether a column's values are lists, structs or of an extension type, such as pandas' intervals."""
    value_type = data_type.value_type if pa.types.is_dictionary(data_type) else data_type
    return pa.types.is_nested(value_type) or isinstance(value_type, pa.BaseExtensionType)
