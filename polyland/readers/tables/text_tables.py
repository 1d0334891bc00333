"""Reads a table from delimited text, or from a workbook by way of the text that it displays."""

import csv
from pathlib import Path

import pyarrow as pa

from polyland.errors import SourceError
from polyland.options import ProblemOptions
from polyland.readers.tables import columns
from polyland.readers.tables.assembly import TaggedTable, build_table_problem
from polyland.readers.tables.delimited import read_cells
from polyland.readers.tables.exports import read_sidecar_metadata, remove_formula_escapes
from polyland.readers.tables.header_detection import find_header
from polyland.readers.tables.workbook import read_workbook


def read_delimited_text(text: str, path: Path, options: ProblemOptions) -> TaggedTable:
    """Read the table in the text of a CSV, TSV or similar file.

    Args:
        text: The decoded content of the file.
        path: The file. If it is an export, its metadata is read from the same directory.
        options: The options that define the problem.

    Raises:
        SourceError: The text is empty, malformed or ambiguous.
        SettingError: The options do not identify the columns, or do not resolve an ambiguity.
    """
    try:
        header = find_header(text, options)
        if not header.cells:
            raise SourceError("The file is empty.")
        column_indices = columns.list_columns_to_read(header.cells, options)
        fitness_index = columns.select_columns(header.cells, options).fitness_index
        data, row_numbers = read_cells(text, header, column_indices, fitness_index)
    except (pa.ArrowException, csv.Error) as error:
        raise SourceError(f"This is not a readable table: {error}") from None
    export_metadata = None
    if columns.is_policies_view(data.column_names):
        data = remove_formula_escapes(data)
        export_metadata = read_sidecar_metadata(path, data, options.encoding)
    return build_table_problem(
        data, options, export_metadata=export_metadata, row_numbers=row_numbers, separator=header.separator
    )


def read_excel(path: Path, options: ProblemOptions) -> TaggedTable:
    """Read the table in one sheet of an .xlsx workbook."""
    text = read_workbook(path, options)
    return read_delimited_text(text, path, options)
