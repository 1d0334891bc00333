"""Reads a file of policies into a form that ``PolicyCodec.parse`` accepts."""

import csv
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from polyland.errors import SettingError, SourceError
from polyland.readers.tables.parquet_parts import is_parquet_file
from polyland.readers.text import decode_text
from polyland.spaces.cells import parse_decimal, split_values
from polyland.spaces.codec import PolicyCodec

_UNSUPPORTED_SUFFIXES = (".xlsx", ".xls", ".ods", ".gz", ".zip")
_MAX_TITLE_LINES = 100
_MAX_HEADER_CHARACTERS = 100_000
_PADDING_CHARACTERS = ' ,;\t\xa0"'
_DOS_END_OF_FILE = "\x1a"
_SEPARATORS = ",;\t|"
_SEPARATORS_COMMA_LAST = ";\t|,"
"""In order of preference, for a line that may contain several. A comma can also be part of a name."""


class _HeaderLocation(NamedTuple):
    """The index of a header among the non-empty lines, and the separator of its cells."""

    line_index: int
    separator: str


def read_policy_file(path: Path, codec: PolicyCodec, encoding: str | None) -> Any:
    """Read the policies in a .npy, Parquet or text file.

    Args:
        path: The file. A text file may be a pipe.
        codec: The codec of the landscape, which distinguishes a header from a policy.
        encoding: The encoding of a text file. None means UTF-8.

    Returns:
        A numpy array, an Arrow table, a dict of columns (for text with a header) or a list of lines. Lines above a
        header are a title, and are skipped.

    Raises:
        SourceError: The file is unreadable, or its first line can be both a header and a policy.
    """
    suffix = path.suffix.lower()
    if suffix in _UNSUPPORTED_SUFFIXES:
        raise SourceError(f"Policies cannot be read from a {suffix} file. Save them as CSV, Parquet or .npy.")
    try:
        if suffix == ".npy":
            return np.load(path, allow_pickle=False)
        if is_parquet_file(path):
            with open(path, "rb") as file:
                return pq.ParquetFile(file).read()
    except (ValueError, EOFError, pa.ArrowException) as error:
        raise SourceError(f"{path.name} is not a readable array or table of policies: {error}") from None
    return _read_text_file(path, codec, encoding)


def _read_text_file(path: Path, codec: PolicyCodec, encoding: str | None) -> list[str] | dict[str, list[str]]:
    """Return the columns of a text file if it has a header, and otherwise its non-empty lines."""
    text = decode_text(path.read_bytes(), encoding)
    text = text.replace(_DOS_END_OF_FILE, "")
    lines = [line for line in text.splitlines() if line.strip(_PADDING_CHARACTERS)]
    header = _find_header(lines, codec, path.name)
    if header is None:
        return [_strip_line(line, codec) for line in lines]
    return _read_columns(lines[header.line_index :], header.separator)


def _find_header(lines: list[str], codec: PolicyCodec, file_name: str) -> _HeaderLocation | None:
    """Return the location of the header, or None if no header precedes the first policy."""
    for line_index, line in enumerate(lines[:_MAX_TITLE_LINES]):
        is_first_line = line_index == 0
        separator = _find_header_separator(line, codec)
        is_policy = _is_policy(line, codec)
        # A policy can spell a column's name, such as SEQ, and a factor's value can be one.
        prefers_policy = is_policy and (line.isupper() or codec.has_factors)
        if separator and not prefers_policy:
            return _HeaderLocation(line_index, separator)
        if is_policy:
            if is_first_line and len(lines) > 1 and (separator or _is_column_numbers(line)):
                raise SourceError(
                    f"The first line of {file_name}, '{line.strip()}', can be a header or a policy. "
                    "Remove it if it is a header. Otherwise move it down the file."
                )
            return None
        if is_first_line:
            separator = _find_entry_header_separator(lines, codec)
            if separator:
                return _HeaderLocation(line_index, separator)
    return None


def _strip_line(line: str, codec: PolicyCodec) -> str:
    """Remove the empty cells around a policy, except where they can be a factor's empty value."""
    if codec.has_factors:
        cell_count = len(split_values(line))
        if cell_count > 1 and cell_count == len(codec.entry_positions):
            return line
    return line.strip(_PADDING_CHARACTERS)


def _is_policy(line: str, codec: PolicyCodec) -> bool:
    """Return whether ``line`` parses as a policy, or would if the user specified its ``reading``."""
    try:
        codec.copy().parse([_strip_line(line, codec)])
    except SettingError as error:
        return error.setting == "reading"
    return True


def _find_entry_header_separator(lines: list[str], codec: PolicyCodec) -> str | None:
    """Return the separator of the first line, which is not a policy, if it names each column of the second line."""
    if len(lines) < 2:
        return None
    first_line = lines[0]
    separators = [separator for separator in _SEPARATORS_COMMA_LAST if separator in first_line]
    names = split_values(first_line)
    first_row = split_values(lines[1])
    if not separators or not all(names) or len(names) != len(first_row):
        return None
    has_only_words = all(parse_decimal(name) is None for name in names)
    names_entries = codec.headers.find_entry_columns(names) is not None or _is_column_numbers(first_line)
    if names_entries:
        return separators[0]
    if has_only_words and all(parse_decimal(cell) is not None for cell in first_row):
        return separators[0]
    return None


def _is_column_numbers(line: str) -> bool:
    """Return whether ``line`` is the header 0,1,2,... that pandas writes for the columns of an array."""
    cells = split_values(line)
    column_numbers = [str(index) for index in range(len(cells))]
    return len(cells) > 1 and cells == column_numbers


def _find_header_separator(line: str, codec: PolicyCodec) -> str | None:
    """Return the separator under which ``line`` names every entry or a column of policies, if there is one."""
    names_by_separator = {}
    for separator in _SEPARATORS:
        reader = csv.reader([line[:_MAX_HEADER_CHARACTERS]], delimiter=separator)
        names_by_separator[separator] = [name.strip() for name in next(reader)]
    # The separator that gives the most cells is tried first. A single cell is a header under any separator, and the
    # rows below it may contain commas, so | wins a tie.
    separators = sorted(
        _SEPARATORS, key=lambda separator: (len(names_by_separator[separator]), separator == "|"), reverse=True
    )
    for separator in separators:
        names = names_by_separator[separator]
        is_numeric = all(name.isdecimal() for name in names)
        if codec.headers.find_entry_columns(names) and not is_numeric:
            return separator
        if codec.headers.find_policy_column(names) is not None:
            return separator
    return None


def _read_columns(lines: list[str], separator: str) -> dict[str, list[str]]:
    """Split a header line and its rows into columns. Of two columns with one name, the first is kept."""
    try:
        # A quoted cell may span lines, so each line gets its line break back.
        header, *rows = csv.reader((f"{line}\n" for line in lines), delimiter=separator)
    except csv.Error as error:
        raise SourceError(f"This is not a readable table of policies: {error}") from None
    for row_number, row in enumerate(rows, 1):
        excess_cells = row[len(header) :]
        if "".join(excess_cells).strip():
            raise SourceError(f"Row {row_number} has {len(row)} cells, but the header has {len(header)}.")
    columns: dict[str, list[str]] = {}
    for column_index, name in enumerate(header):
        cells = [row[column_index] if column_index < len(row) else "" for row in rows]
        # An export writes an apostrophe before text that a spreadsheet would evaluate as a formula.
        values = [cell.strip().removeprefix("'") for cell in cells]
        columns.setdefault(name.strip(), values)
    return columns
