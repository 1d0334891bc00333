"""Reads a sheet of an .xlsx workbook as the tab-separated text that it displays."""

import csv
import io
import warnings
from pathlib import Path
from typing import Any

lazy import openpyxl

from polyland.errors import SettingError, SourceError, format_option
from polyland.options import ProblemOptions
from polyland.readers.tables.columns import select_columns
from polyland.readers.tables.header_detection import ParsedRow, find_header

type CellValues = list[list[Any]]
"""The values of a sheet, by row and then by column. An empty cell is None, and rows may differ in length."""

_FORMULA_DATA_TYPE = "f"
_NUMERIC_DATA_TYPE = "n"
_HEADERLESS_COLUMN_INDICES = (0, 1)


def read_workbook(path: Path, options: ProblemOptions) -> str:
    """Return the sheet that holds the table, as tab-separated text. A merged range repeats its value in each cell.

    Raises:
        SourceError: openpyxl is missing, the workbook is corrupt, or a formula has no stored result.
        SettingError: Several sheets could hold the table, and the setting ``sheet`` does not select one.
    """
    workbook = _load_workbook(path, read_only=True, data_only=True)
    values_by_title = {sheet.title: _read_values(sheet) for sheet in workbook.worksheets}
    text_by_title = {title: _format_values(values) for title, values in values_by_title.items()}
    title = _choose_sheet(text_by_title, options)
    values = values_by_title[title]
    header = find_header(text_by_title[title], options)
    # A merged cell is empty, and a formula that was never computed is empty or 0. A sheet with neither value needs no
    # second, slower pass.
    if not _has_empty_or_zero_cell(values, header):
        return text_by_title[title]

    sheet = _load_workbook(path, read_only=False, data_only=False)[title]
    used_columns = list(_HEADERLESS_COLUMN_INDICES)
    if header.named_role_count:
        used_columns = select_columns(header.cells, options).indices
    _check_formulas(path, sheet, header.row_number, used_columns)
    _fill_merged_cells(values, sheet, header.row_number)
    return _format_values(values)


def _load_workbook(path: Path, read_only: bool, data_only: bool) -> openpyxl.Workbook:
    """Open a workbook. With ``data_only``, a formula's cell holds its stored result instead of the formula."""
    try:
        load_workbook = openpyxl.load_workbook  # The first use of the name performs the import.
    except ImportError:
        raise SourceError('openpyxl is not installed. In the polyland directory, run: pip install ".[excel]"') from None
    try:
        with warnings.catch_warnings(action="ignore"):
            return load_workbook(io.BytesIO(path.read_bytes()), read_only=read_only, data_only=data_only)
    except Exception as error:  # A corrupt workbook may raise any exception.
        raise SourceError(f"This is not a readable workbook: {error}") from None


def _read_values(sheet: Any) -> CellValues:
    """Return the values of a sheet that was opened read-only."""
    sheet.reset_dimensions()  # Some writers store wrong dimensions, and the rows beyond them would be lost.
    try:
        with warnings.catch_warnings(action="ignore"):
            return [list(row) for row in sheet.values]
    except Exception as error:  # A corrupt workbook may raise any exception.
        raise SourceError(f"This is not a readable workbook: {error}") from None


def _format_values(values: CellValues) -> str:
    """Return the values as tab-separated text."""
    text = io.StringIO()
    csv.writer(text, delimiter="\t").writerows(values)
    return text.getvalue()


def _choose_sheet(text_by_title: dict[str, str], options: ProblemOptions) -> str:
    """Return the title in the setting ``sheet``, or of the only sheet with a header, or of the only non-empty one."""
    if "sheet" in options.set:
        requested_title = str(options.set["sheet"])
        titles = [title for title in text_by_title if title == requested_title]
    else:
        titles = [
            title for title, text in text_by_title.items() if find_header(text, options).has_policy_and_fitness_headers
        ]
        if not titles:
            titles = [title for title, text in text_by_title.items() if text.strip()]
    if len(titles) != 1:
        setting = format_option("set", {"sheet": "NAME"})
        raise SettingError(f"Of the sheets {', '.join(text_by_title)}, choose one with {setting}.", "set")
    return titles[0]


def _has_empty_or_zero_cell(values: CellValues, header: ParsedRow) -> bool:
    """Return whether some cell below the header is absent, empty or zero."""
    column_count = len(header.cells)
    data_rows = values[header.row_number :]
    return any(len(row) < column_count or not all(row[:column_count]) for row in data_rows)


def _check_formulas(path: Path, sheet: Any, header_row_number: int, used_columns: list[int]) -> None:
    """Reject formulas in ``used_columns``, from 0, whose results are not in the file.

    Libraries that write formulas store no result, or store 0 for all and request a recalculation on load.
    """
    formula_cells: list[Any] = []
    for row in sheet.iter_rows(min_row=header_row_number + 1):
        formula_cells.extend(cell for cell in row if cell.data_type == _FORMULA_DATA_TYPE)
    used_cells = [cell for cell in formula_cells if cell.column - 1 in used_columns]
    if not used_cells:
        return
    result_sheet = _load_workbook(path, read_only=False, data_only=True)[sheet.title]
    all_results_are_zero = all(result_sheet[cell.coordinate].value == 0 for cell in formula_cells)
    has_placeholders = all_results_are_zero and sheet.parent.calculation.fullCalcOnLoad
    for cell in used_cells:
        result = result_sheet[cell.coordinate]
        # A result that is empty text has no value either, but its data type is text.
        has_no_result = result.value is None and result.data_type == _NUMERIC_DATA_TYPE
        if has_placeholders or has_no_result:
            raise SourceError(
                f"Cell {cell.coordinate} holds a formula whose result is not stored in the file. "
                "Open the workbook in a spreadsheet program, recalculate it and save it, or paste the values."
            )


def _fill_merged_cells(values: CellValues, sheet: Any, header_row_number: int) -> None:
    """Copy the value of each merged range below the header into all of its cells, in ``values``."""
    for merged_range in sheet.merged_cells.ranges:
        # The bounds of a range count from 1, and are inclusive.
        if not header_row_number < merged_range.min_row <= len(values):
            continue
        rows = values[merged_range.min_row - 1 : merged_range.max_row]
        first_column = merged_range.min_col - 1
        end_column = merged_range.max_col
        if first_column >= len(rows[0]):
            continue
        value = rows[0][first_column]
        for row in rows:
            row.extend([None] * (end_column - len(row)))
            row[first_column:end_column] = [value] * (end_column - first_column)
