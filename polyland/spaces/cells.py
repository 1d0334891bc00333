"""Splits a user's policies into cells: a line into strings, a frame into columns, and rows into a matrix.

Frames are recognised by their attributes, so that neither pandas nor polars is imported.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Sized
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from polyland.array_types import AnyArray
from polyland.errors import SettingError
from polyland.spaces.messages import create_row_error
from polyland.spaces.names import DECIMAL_NUMBER_PATTERN, format_name

type Column = list[Any] | AnyArray

NUMERIC_DTYPE_KINDS = "iuf"
"""numpy's codes for signed integers, unsigned integers and floats."""

_SEPARATORS = ";\t|,"
"""In descending priority, so that a comma is part of a cell if the line has any other separator."""
_CELL_PADDING = ' \xa0"'
_NUMBER_LIST_PADDING = "[]() ,;\t\xa0"
_AMBIGUOUS_COMMA_PATTERN = r"[+-]?[1-9]\d{0,2},\d{3}"


def split_values(text: str) -> list[str]:
    """Split one line into cells at its separator of the highest priority, or else at whitespace."""
    for separator in _SEPARATORS:
        if separator in text:
            return [cell.strip(_CELL_PADDING) for cell in text.split(separator)]
    return text.split()


def split_numbers(text: str) -> list[str]:
    """Split one line into numbers, and replace decimal commas by points. The line may be in brackets."""
    text = text.strip(_NUMBER_LIST_PADDING)
    has_space_between_numbers = re.search(r"\d\s+[-+\d]", text)
    if has_space_between_numbers and not re.search(r"[;|]|,\s", text):
        cells = text.split()
    else:
        cells = split_values(text)
    return [cell.replace(",", ".") for cell in cells]


def parse_decimal(text: str) -> Decimal | None:
    """Return the number that ``text`` denotes.

    Return None if it is not a number, or if its comma can be either a decimal or a thousands separator.
    """
    if re.fullmatch(_AMBIGUOUS_COMMA_PATTERN, text):
        return None
    text = text.replace("−", "-").replace(",", ".")
    return Decimal(text) if re.fullmatch(DECIMAL_NUMBER_PATTERN, text) else None


def format_cell(cell: object) -> str:
    """Return ``cell`` as text without padding. None and NaN become the empty string."""
    is_missing = cell is None or (isinstance(cell, float | np.floating) and math.isnan(cell))
    return "" if is_missing else str(cell).strip()


def is_sequence(value: object) -> bool:
    """Return whether ``value`` is iterable and is not a string."""
    return bool(np.iterable(value)) and not isinstance(value, str)


def is_named_row(value: object) -> bool:
    """Return whether ``value`` is a mapping, a pandas Series or a named tuple."""
    return hasattr(value, "keys") or hasattr(value, "_asdict")


def convert_to_columns(policies: Any, is_index_level_included: Callable[[str], bool]) -> dict[str, Column] | None:
    """Return the columns by name if ``policies`` is a frame, a relation, a mapping or named rows, else None.

    Args:
        policies: A frame, a DuckDB relation, a mapping of columns, one named row, or a list of named rows.
        is_index_level_included: Given the name of a pandas index level, returns whether to treat it as a column.

    Raises:
        SettingError: A name is repeated, or the columns or rows are inconsistent.
    """
    if hasattr(policies, "iloc") and hasattr(policies, "columns"):
        return _convert_pandas_frame(policies, is_index_level_included)
    if hasattr(policies, "columns"):
        return _convert_arrow_table(pa.table(policies))
    if is_named_row(policies):
        return _convert_mapping(policies)
    if isinstance(policies, list) and policies and is_named_row(policies[0]):
        return _convert_named_rows(policies)
    return None


def list_frame_columns(frame: Any, is_index_level_included: Callable[[str], bool]) -> list[tuple[Any, Any]]:
    """Return ``(name, series)`` for the selected index levels of a pandas frame, and then for its columns.

    An index level is selected if its name passes ``is_index_level_included`` and is not also a column name.
    """
    named_series = []
    for name in frame.index.names:
        if name is not None and name not in frame.columns and is_index_level_included(str(name)):
            named_series.append((name, frame.index.get_level_values(name).to_series()))
    named_series.extend(frame.items())
    return named_series


def _convert_pandas_frame(frame: Any, is_index_level_included: Callable[[str], bool]) -> dict[str, Column]:
    """Convert a pandas frame without Arrow, which rejects a column of mixed types."""
    named_series = list_frame_columns(frame, is_index_level_included)
    return _collect_columns([(format_name(name), _convert_series(series)) for name, series in named_series])


def _convert_series(series: Any) -> Column:
    """Convert a pandas Series to a numeric array, or else to a list with None for missing values."""
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in NUMERIC_DTYPE_KINDS:
        return np.asarray(series.to_numpy())
    return [None if is_missing else value for value, is_missing in zip(series, series.isna(), strict=True)]


def _convert_arrow_table(table: pa.Table) -> dict[str, Column]:
    """Convert numeric columns to arrays, and the others to lists."""
    named_columns = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        is_numeric = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
        named_columns.append((name, column.to_numpy() if is_numeric else column.to_pylist()))
    return _collect_columns(named_columns)


def _convert_mapping(mapping: Any) -> dict[str, Column]:
    """Convert a mapping whose values are all columns, or all scalars. Scalars make one row."""
    value_by_name = _convert_row_to_dict(mapping)
    column_count = sum(is_sequence(value) for value in value_by_name.values())
    if column_count == 0:
        return {name: [value] for name, value in value_by_name.items()}
    if column_count < len(value_by_name):
        raise SettingError("The policies mix columns with single values. Give one row, or only columns.", "policies")
    named_columns = []
    for name, value in value_by_name.items():
        named_columns.append((name, value if isinstance(value, np.ndarray) else list(value)))
    return _collect_columns(named_columns)


def _convert_named_rows(named_rows: list[Any]) -> dict[str, Column]:
    """Transpose rows that all have the same names."""
    rows = [_convert_row_to_dict(row) if is_named_row(row) else {} for row in named_rows]
    names = rows[0].keys()
    for index, row in enumerate(rows):
        if row.keys() != names:
            raise create_row_error(index, "its names differ from those of the first row.", len(rows))
    columns: dict[str, Column] = {}
    for name in names:
        columns[name] = [row[name] for row in rows]
    return columns


def _convert_row_to_dict(row: Any) -> dict[str, Any]:
    """Return the values of a named row, by their formatted names."""
    items = row._asdict().items() if hasattr(row, "_asdict") else row.items()
    named_values = [(format_name(name), value) for name, value in items]
    _check_unique_names([name for name, _ in named_values])
    return dict(named_values)


def _check_unique_names(names: list[str]) -> None:
    """Raise ``SettingError`` if a column name is repeated."""
    for name, count in Counter(names).items():
        if count > 1:
            raise SettingError(f"The policies have {count} columns named '{name}'.", "policies")


def _collect_columns(named_columns: list[tuple[str, Column]]) -> dict[str, Column]:
    """Return the columns by name, after checking that the names are unique and the lengths are equal."""
    _check_unique_names([name for name, _ in named_columns])
    lengths = {len(column) for _, column in named_columns}
    if len(lengths) > 1:
        raise SettingError(f"The columns of the policies differ in length: {sorted(lengths)}.", "policies")
    return dict(named_columns)


def stack_columns(columns: list[Column]) -> AnyArray:
    """Return a (row_count, column_count) matrix: numeric if all columns have one numeric dtype, else of strings."""
    dtypes = {column.dtype if isinstance(column, np.ndarray) else None for column in columns}
    common_dtype = dtypes.pop() if len(dtypes) == 1 else None
    if common_dtype is not None and common_dtype.kind in NUMERIC_DTYPE_KINDS:
        return np.column_stack(columns)
    text_columns = []
    for column in columns:
        text_columns.append([format_cell(cell) for cell in column])
    return np.array(text_columns, str).T


def stack_rows(rows: Any) -> AnyArray:
    """Return a non-empty list or array of rows as a matrix of numbers or strings. A flat sequence is one row.

    Raises:
        SettingError: The rows do not form a rectangular array.
    """
    if not np.iterable(rows[0]):
        rows = [rows]
    if not isinstance(rows, np.ndarray):
        _check_row_lengths(rows)
    try:
        matrix = np.asarray(rows)
    except ValueError as error:
        raise SettingError(f"The policies are not a rectangular array: {error}", "policies") from None
    if matrix.dtype == object:
        format_cells = np.vectorize(format_cell, otypes=[str])
        return np.asarray(format_cells(matrix))
    return matrix


def _check_row_lengths(rows: list[Any]) -> None:
    """Raise ``SettingError`` unless every row is a sequence with the length of the first."""
    for index, row in enumerate(rows):
        if isinstance(row, str) or not isinstance(row, Sized):
            raise create_row_error(index, f"{row!r} is not a row of numbers.", len(rows))
        if len(row) != len(rows[0]):
            cause = f"there are {len(row)} numbers, where the first row has {len(rows[0])}."
            raise create_row_error(index, cause, len(rows))


def convert_to_numbers(matrix: AnyArray) -> AnyArray:
    """Convert a matrix of strings to float64, with ``True`` as 1 and ``False`` as 0. Return numbers unchanged.

    Raises:
        SettingError: A cell is not a number. The message names its row.
    """
    if matrix.dtype == bool or matrix.dtype.kind in NUMERIC_DTYPE_KINDS:
        return matrix
    matrix = np.where(matrix == "False", "0", matrix)
    matrix = np.where(matrix == "True", "1", matrix)
    numbers = np.empty(matrix.shape)
    for index, row in enumerate(matrix.tolist()):
        try:
            numbers[index] = row
        except TypeError, ValueError:
            raise create_row_error(index, f"{row!r} is not a row of numbers.", len(matrix)) from None
    return numbers
