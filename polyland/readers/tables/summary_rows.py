"""Rejects the totals, subtotals and notes that spreadsheets put among their rows, which would be read as policies."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from polyland.array_types import BoolArray
from polyland.errors import SourceError, format_option
from polyland.readers.tables.context import TableContext
from polyland.readers.tables.factor_values import Factor, get_factor_type

_TOTAL_WORDS = ("total", "totals", "grand total", "average", "avg")
_SUMMARY_WORDS = (*_TOTAL_WORDS, "sum", "mean", "median", "min", "max", "count", "stdev", "std", "sd")
_FACTOR_SUMMARY_WORDS = (*_SUMMARY_WORDS, "all")
_TOTAL_ENDINGS = ("total", "totals", "subtotal")
"""The last word of a label such as "Cu Total"."""
_FOOTER_ROW_COUNT = 3


def check_sequence_footer(text: pa.Array) -> None:
    """Reject a word such as SUM among the last sequences, unless other rows have each of its letters at that entry.

    Raises:
        SourceError: One of the last rows looks like a total.
    """
    if len(text) <= 1:
        return
    for cell in text[-_FOOTER_ROW_COUNT:].to_pylist():
        if _normalise_label(cell) in _SUMMARY_WORDS and not _has_letters_of_other_rows(cell, text):
            raise SourceError(
                f"The row '{cell}' looks like a total. "
                f"Remove it or, if it is a policy, give {format_option('alphabet')}."
            )


def check_factor_summary_rows(context: TableContext, factors: list[Factor]) -> None:
    """Reject a total or subtotal among rows of factors, unless the setting ``factors`` is given.

    A value such as avg or all is a valid value of a factor, unless each of its rows has an empty cell, or it labels
    the last row alone.

    Raises:
        SourceError: A row looks like a total.
    """
    if get_factor_type(context.options):
        return
    has_empty_cell = np.logical_or.reduce([factor.flag_empty_cells() for factor in factors])
    new_value_count = sum(_is_last_row_only(factor.digits == factor.digits[-1]) for factor in factors)
    advice = f"Remove it or, if it is a policy, give {format_option('set', {'factors': 'text'})}"
    for entry, factor in enumerate(factors):
        # A footer has its label in the first column, or else has several values that no other row has.
        may_hold_label = entry == 0 or new_value_count > 1
        for digit, value in enumerate(factor.values):
            label = _normalise_label(value)
            _, _, last_word = label.rpartition(" ")
            ends_in_total = last_word in _TOTAL_ENDINGS
            if not (ends_in_total or label in _FACTOR_SUMMARY_WORDS):
                continue
            has_value = factor.digits == digit
            is_total_label = ends_in_total or (may_hold_label and label in _TOTAL_WORDS)
            is_footer = is_total_label and _is_last_row_only(has_value)
            if is_footer or has_empty_cell[has_value].all():
                context.reject_rows(has_value, f"'{value}' looks like a total or another summary. {advice}")


def check_empty_factor_cells(context: TableContext, factors: list[Factor], is_measured: BoolArray) -> None:
    """Reject the empty cells of an empty column, a note or a total. Any other empty cell is a value of its factor.

    Args:
        context: The table's options and row numbers.
        factors: The factors.
        is_measured: (row_count,) whether each row has a fitness.

    Raises:
        SourceError: A column is empty, or a row looks like a note or a total.
    """
    for factor in factors:
        if factor.values == [""]:
            raise SourceError(f"The column {factor.name} is blank in every row.")
    is_empty_cell = np.stack([factor.flag_empty_cells() for factor in factors])
    if not is_empty_cell.any():
        return

    # A note has an empty cell, and a value that no measured row has.
    has_unmeasured_value = np.zeros(is_measured.size, bool)
    for factor in factors:
        measured_digits = factor.digits[is_measured]
        has_unmeasured_value |= ~np.isin(factor.digits, measured_digits)
    is_note = is_empty_cell.any(axis=0) & has_unmeasured_value
    context.reject_rows(is_note, "an entry and the fitness are blank, as in a note. Remove the row, or fill it in")

    is_empty_row = is_empty_cell.all(axis=0)
    other_rows_have_empty_cells = is_empty_cell[:, ~is_empty_row].any()
    if len(factors) > 1 and not other_rows_have_empty_cells:
        context.reject_rows(is_empty_row, "every entry is blank, as in a total. Remove the row, or fill it in")


def _normalise_label(text: str) -> str:
    """Return a cell in lower case, without the punctuation around a label such as "Total:"."""
    return text.lower().strip(".:")


def _is_last_row_only(mask: BoolArray) -> bool:
    """Return whether ``mask`` selects the last row and no other."""
    return bool(mask[-1] and mask.sum() == 1)


def _has_letters_of_other_rows(sequence: str, text: pa.Array) -> bool:
    """Return whether each letter of ``sequence`` occurs at the same entry in a different sequence of ``text``."""
    other_sequences = text.filter(pc.not_equal(text, sequence))
    for entry, letter in enumerate(sequence):
        other_letters = pc.utf8_slice_codeunits(other_sequences, start=entry, stop=entry + 1)
        if not pc.any(pc.equal(other_letters, letter)).as_py():
            return False
    return True
