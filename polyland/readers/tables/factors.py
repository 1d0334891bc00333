"""Reads a table that has one column, a factor, for each entry. Each distinct value of a factor becomes one letter."""

import pyarrow as pa

from polyland.array_types import BoolArray
from polyland.errors import SettingError, format_option
from polyland.readers.tables.context import TableContext
from polyland.readers.tables.factor_values import Factor, read_factor
from polyland.readers.tables.summary_rows import check_empty_factor_cells, check_factor_summary_rows
from polyland.spaces.names import normalise_column_name
from polyland.spaces.space import DEFAULT_ALPHABET, Space
from polyland.validation import validate_choice


def read_factors(context: TableContext, data: pa.Table, is_measured: BoolArray) -> tuple[Space, list[Factor]]:
    """Read each column as a factor, and return the space that they span together with the factors.

    Args:
        context: The table's options and row numbers. A column named in ``ordered`` gets the neighbourhood ``step``.
        data: The policy columns.
        is_measured: (row_count,) whether each row has a fitness.

    Raises:
        SettingError: An option does not apply to factors, or a value is ambiguous.
        SourceError: A value is invalid, or a row is a total or a note.
        LimitError: A column has more values than an alphabet can have letters.
    """
    options = context.options
    for option_name in ("alphabet", "length"):
        if options.get_specified(option_name):
            raise SettingError(f"{format_option(option_name)} does not apply to a column for each entry.", option_name)
    names = [name.strip() for name in data.column_names]
    normalised_names = [normalise_column_name(name) for name in names]
    ordered_names = set()
    for name in options.ordered or ():
        ordered_names.add(validate_choice("ordered column", normalise_column_name(name), normalised_names, "ordered"))

    factors = []
    move_rules = []
    for name, column in zip(names, data.columns, strict=True):
        is_ordered = normalise_column_name(name) in ordered_names
        factors.append(read_factor(context, name, column, is_ordered))
        move_rules.append("step" if is_ordered else options.neighbourhood or "any")
    check_factor_summary_rows(context, factors)
    check_empty_factor_cells(context, factors, is_measured)
    alphabets = tuple(_choose_alphabet(factor.values) for factor in factors)
    return Space(alphabets, " ".join(move_rules)), factors


def _choose_alphabet(values: list[str]) -> str:
    """Return the values themselves if each is one letter or digit, and otherwise a prefix of the default alphabet."""
    if all(len(value) == 1 and value.isalnum() for value in values):
        return "".join(values)
    return DEFAULT_ALPHABET[: len(values)]
