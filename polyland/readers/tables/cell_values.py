"""Parses one column of a table as text, as fitness values or as policy indices."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from polyland.array_types import BoolArray, Float64Array, Int64Array
from polyland.environments.model import MAX_REWARD
from polyland.errors import SourceError, format_option
from polyland.options import build_declared_space
from polyland.problems.table.problem import check_float_precision
from polyland.readers.tables.context import TableContext
from polyland.spaces.names import DECIMAL_NUMBER_PATTERN
from polyland.spaces.space import MAX_INDEX, Space
from polyland.validation import validate_choice

UNICODE_MINUS_SIGN = "−"
_MISSING_FITNESS_MARKERS = ("", "na", "n/a", "nan", "#n/a")
_DECIMAL_MARKS = (".", ",")
_LEADING_DIGIT_GROUP_PATTERN = r"[+-]?[1-9]\d{0,2}"
"""The sign and the digits before the first thousands separator."""
_INDEX_PATTERN = r"^\d{1,19}(\.0*)?$"
_ZERO_FRACTION_PATTERN = r"\.0*$"


def convert_to_text(column: pa.ChunkedArray, column_label: str) -> pa.Array:
    """Convert a column of scalars to one ``large_string`` array, with whitespace trimmed and NULL as empty text.

    Args:
        column: The column, of any type.
        column_label: What error messages call the column, such as ``fitness``.

    Raises:
        SourceError: The column's type is nested, or its bytes are not valid text.
    """
    if pa.types.is_nested(column.type):
        raise SourceError(f"The {column_label} column holds values of type {column.type}, which cannot be read as one.")
    if pa.types.is_dictionary(column.type):  # Arrow cannot decode polars' dictionary type in one cast.
        column = column.cast(pa.dictionary(column.type.index_type, pa.large_string()))
    try:
        text = column.cast(pa.large_string()).fill_null("")
        text = pc.utf8_trim_whitespace(text)
        return text.combine_chunks()
    except pa.ArrowException as error:
        raise SourceError(f"The {column_label} column cannot be read as text: {error}") from None


def do_all_cells_match(text: pa.Array, pattern: str) -> bool:
    """Return whether ``text`` has at least one cell, and every cell contains a match of ``pattern``."""
    return bool(pc.all(pc.match_substring_regex(text, pattern)).as_py())


def read_fitness(context: TableContext, column: pa.ChunkedArray) -> Float64Array:
    """Return the fitness of each row, with NaN where it was not measured.

    Raises:
        SourceError: A value is not a finite number, no row has a value, or float64 would merge distinct values.
    """
    if not (pa.types.is_floating(column.type) or pa.types.is_integer(column.type)):
        column = _normalise_fitness_text(context, column)
    fitness: Float64Array = column.cast(pa.float64(), safe=False).fill_null(np.nan).to_numpy()
    context.reject_rows(
        abs(fitness) > MAX_REWARD, lambda row: f"the fitness {fitness[row]} is not a finite number below 1e100"
    )
    is_measured = ~np.isnan(fitness)
    if not is_measured.any():
        raise SourceError("No row has a fitness.")
    check_float_precision(fitness[is_measured], lambda: len(pc.unique(column.filter(is_measured))))
    return fitness


def normalise_decimal_marks(context: TableContext, text: pa.Array) -> pa.Array:
    """Return numbers as text with a decimal point and no thousands separators.

    The setting ``decimal`` names the decimal mark. Without it, the mark that occurs is taken as the decimal mark,
    unless it is unusual for the file's separator and could group thousands in every value that has it.

    Raises:
        SourceError: The decimal mark is ambiguous or inconsistent.
    """
    if "decimal" in context.options.set:
        decimal_mark = validate_choice("decimal mark", context.options.set["decimal"], _DECIMAL_MARKS, "set")
        return _apply_decimal_mark(context, text, decimal_mark)

    settings = [format_option("set", {"decimal": mark}) for mark in _DECIMAL_MARKS]
    advice = f"Say which is the decimal mark with {' or '.join(settings)}"
    has_point = _flag_cells_containing(text, ".")
    has_comma = _flag_cells_containing(text, ",")
    if has_point.any():
        context.reject_rows(
            has_comma, lambda row: f"'{text[row]}' has a comma, but the column also has points. {advice}"
        )
    uses_commas = has_comma.any()
    mark = "," if uses_commas else "."
    has_mark = has_comma if uses_commas else has_point
    conventional_mark = "," if context.separator == ";" else "."
    if mark != conventional_mark and has_mark.any():
        thousands_pattern = rf"^{_LEADING_DIGIT_GROUP_PATTERN}[{mark}]\d{{3}}$"
        if do_all_cells_match(text.filter(has_mark), thousands_pattern):
            context.reject_rows(has_mark, lambda row: f"'{text[row]}' could be a decimal or thousands. {advice}")
    return pc.replace_substring(text, ",", ".") if uses_commas else text


def read_policy_indices(context: TableContext, column: pa.ChunkedArray) -> tuple[Space, Int64Array]:
    """Return the space that the options declare, and the index of each row's policy in it.

    Raises:
        SettingError: ``alphabet`` or ``length`` is missing.
        SourceError: The space is too large to index, or a value is not an index of it.
    """
    space = build_declared_space(context.options, "A policy_index column")
    if space.size >= MAX_INDEX:
        raise SourceError(f"A space of {space.size_expression} policies has no indices. Give the policies as letters.")
    if not pa.types.is_integer(column.type) or column.null_count:
        text = convert_to_text(column, "policy index")
        context.reject_rows(pc.equal(text, ""), "the policy index is blank")
        is_integer = pc.match_substring_regex(text, _INDEX_PATTERN)
        context.reject_rows(
            pc.invert(is_integer), lambda row: f"the policy index '{text[row]}' is not a non-negative integer"
        )
        column = pc.replace_substring_regex(text, _ZERO_FRACTION_PATTERN, "").cast(pa.uint64())
    indices = column.to_numpy()
    is_out_of_range = (indices < 0) | (indices >= space.size)
    context.reject_rows(
        is_out_of_range, lambda row: f"the index {indices[row]} is outside the {space.size_expression} policies"
    )
    return space, indices.astype(np.int64)


def _normalise_fitness_text(context: TableContext, column: pa.ChunkedArray) -> pa.Array:
    """Return the cells of a non-numeric fitness column as text that Arrow can cast, with NULL for a missing value."""
    text = convert_to_text(column, "fitness")
    is_missing = pc.is_in(pc.ascii_lower(text), pa.array(_MISSING_FITNESS_MARKERS, pa.large_string()))
    number_text = pc.replace_substring(text, UNICODE_MINUS_SIGN, "-")
    number_text = normalise_decimal_marks(context, number_text)
    is_number = pc.match_substring_regex(number_text, DECIMAL_NUMBER_PATTERN)
    is_valid = pc.or_(is_missing, is_number)
    context.reject_rows(
        pc.invert(is_valid),
        lambda row: (
            f"the fitness '{text[row]}' is not a finite number in plain digits, sized from 1e-319 to 1e100. "
            "Leave a missing value blank, or write NA"
        ),
    )
    return pc.if_else(is_missing, None, number_text)


def _apply_decimal_mark(context: TableContext, text: pa.Array, decimal_mark: str) -> pa.Array:
    """Normalise numbers whose decimal mark is known. The other mark may occur only as a thousands separator."""
    thousands_mark = "," if decimal_mark == "." else "."
    grouped_pattern = rf"^{_LEADING_DIGIT_GROUP_PATTERN}([{thousands_mark}]\d{{3}})+([{decimal_mark}]\d*)?$"
    is_grouped = np.asarray(pc.match_substring_regex(text, grouped_pattern))
    has_thousands_mark = _flag_cells_containing(text, thousands_mark)
    context.reject_rows(
        has_thousands_mark & ~is_grouped, lambda row: f"'{text[row]}' does not use '{decimal_mark}' as its decimal mark"
    )
    ungrouped_text = pc.replace_substring(text, thousands_mark, "")
    return pc.replace_substring(ungrouped_text, ",", ".")


def _flag_cells_containing(text: pa.Array, substring: str) -> BoolArray:
    """Return a mask of the cells that contain ``substring``."""
    return np.asarray(pc.match_substring(text, substring).to_numpy(zero_copy_only=False))
