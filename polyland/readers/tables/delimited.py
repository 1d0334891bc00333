"""Reads the cells of a CSV or TSV file as text, with the number of the row that each came from."""

import csv
import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from polyland.array_types import BoolArray, Int64Array
from polyland.errors import SourceError
from polyland.readers.tables.header_detection import MAX_SCANNED_CHARACTERS, ParsedRow, collapse_spaces

_BLOCK_BYTES = 1 << 24
_PADDING_CHARACTERS = ' \t\xa0"\x1a'
"""Spaces, tabs, no-break spaces, stray quotes and the DOS end-of-file character."""


class NumberedTable(NamedTuple):
    """Columns of text, and the number from 1 of each row in the file."""

    table: pa.Table
    row_numbers: Int64Array


class _RaggedRowCollector:
    """Collects the rows that Arrow cannot parse because their cell count differs from the header's."""

    def __init__(self) -> None:
        self.line_by_row_number: dict[int, str] = {}

    def collect_row(self, row: pyarrow.csv.InvalidRow) -> str:
        """Record ``row``, and tell Arrow to skip it."""
        self.line_by_row_number[row.number] = row.text
        return "skip"


def read_cells(text: str, header: ParsedRow, column_indices: list[int], fitness_index: int) -> NumberedTable:
    """Read some columns of the non-empty rows below the header, with their padding trimmed.

    Args:
        text: The content of the file.
        header: The result of ``find_header``.
        column_indices: The columns to return, in order.
        fitness_index: The fitness column, by which an unclosed quote is detected.

    Raises:
        SourceError: A row has more cells than the header, or an unclosed quote spans other rows.
    """
    table, row_numbers = _parse_rows(text, header)
    if '"' in text:
        _check_quotes(table, row_numbers, header.separator, fitness_index)
    selected_columns = [_trim_padding(table[index]) for index in column_indices]
    is_empty = _flag_empty_rows(selected_columns)
    # A row with a value in any other column is not empty. It is kept, so that it is reported rather than dropped.
    candidate_rows = np.flatnonzero(is_empty)
    candidate_columns = [_trim_padding(column) for column in table.take(candidate_rows).columns]
    is_empty[candidate_rows] = _flag_empty_rows(candidate_columns)

    is_kept = (row_numbers > header.row_number) & ~is_empty
    names = [header.cells[index] for index in column_indices]
    selected_table = pa.table(selected_columns, names=names)
    return NumberedTable(selected_table.filter(is_kept), row_numbers[is_kept])


def _parse_rows(text: str, header: ParsedRow) -> NumberedTable:
    """Parse every row as text, with as many columns as the header. Ragged rows above the header are dropped."""
    names = [str(index) for index in range(len(header.cells))]
    collector = _RaggedRowCollector()
    table = pyarrow.csv.read_csv(
        pa.BufferReader(collapse_spaces(text, header.separator).encode()),
        # Arrow reports the number of an invalid row only when it reads on one thread.
        read_options=pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=_BLOCK_BYTES),
        parse_options=pyarrow.csv.ParseOptions(
            delimiter=header.separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=collector.collect_row,
        ),
        convert_options=pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    ragged_lines = collector.line_by_row_number
    is_parsed = np.ones(table.num_rows + len(ragged_lines) + 1, bool)
    is_parsed[0] = False  # Row numbers start at 1.
    is_parsed[list(ragged_lines)] = False
    row_numbers = np.flatnonzero(is_parsed)

    ragged_numbers = [row_number for row_number in ragged_lines if row_number > header.row_number]
    if not ragged_numbers:
        return NumberedTable(table, row_numbers)
    ragged_rows = [_parse_ragged_row(ragged_lines[row_number], row_number, header) for row_number in ragged_numbers]
    ragged_columns = {}
    for index, name in enumerate(names):
        ragged_columns[name] = [cells[index] for cells in ragged_rows]
    table = pa.concat_tables([table, pa.table(ragged_columns)])
    row_numbers = np.append(row_numbers, ragged_numbers)
    file_order = np.argsort(row_numbers)
    return NumberedTable(table.take(file_order), row_numbers[file_order])


def _parse_ragged_row(line: str, row_number: int, header: ParsedRow) -> list[str]:
    """Pad a row that omits its last cells, or truncate one that has extra empty cells, to the header's width."""
    reader = csv.reader([line[:MAX_SCANNED_CHARACTERS]], delimiter=header.separator)
    cells = next(reader, [])
    column_count = len(header.cells)
    excess_cells = cells[column_count:]
    if "".join(excess_cells).strip():
        message = f"Row {row_number} has {len(cells)} cells, but the header has {column_count}."
        if header.separator == ",":
            message += " A decimal comma needs quotes or another separator."
        raise SourceError(message)
    padding = [""] * (column_count - len(cells))
    return cells[:column_count] + padding


def _check_quotes(table: pa.Table, row_numbers: Int64Array, separator: str, fitness_index: int) -> None:
    """Reject a quoted cell that spans lines if one of those lines has a number in the fitness column."""
    escaped_separator = re.escape(separator)
    cell_pattern = rf"[^{escaped_separator}\r\n]*{escaped_separator}"
    data_row_pattern = rf'[\r\n]({cell_pattern}){{{fitness_index}}}[ "]*[-+]?\.?\d'
    for column in table.columns:
        rows = np.flatnonzero(pc.match_substring_regex(column, data_row_pattern))
        if rows.size:
            raise SourceError(
                f"Row {row_numbers[rows[0]]} opens a quote that extends over the rows after it. Close or remove it."
            )


def _trim_padding(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Remove the padding from both ends of each cell."""
    return pc.utf8_trim(column, _PADDING_CHARACTERS)


def _flag_empty_rows(text_columns: list[pa.ChunkedArray]) -> BoolArray:
    """Return a mask of the rows that are empty in every column."""
    is_empty_by_column = [pc.equal(column, "").to_numpy() for column in text_columns]
    return np.asarray(np.logical_and.reduce(is_empty_by_column))
