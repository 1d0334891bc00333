"""Finds and reads the sidecar of an export: its view ``landscapes``, as a file or as a partition of a dataset."""

import csv
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from polyland.errors import SourceError
from polyland.options import ProblemOptions
from polyland.readers.tables.delimited import read_cells
from polyland.readers.tables.header_detection import find_header
from polyland.readers.tables.parquet_parts import is_parquet_file
from polyland.readers.text import decode_text
from polyland.spaces.export_layout import PARTITION_PREFIX, TABLE_FORMATS, get_partition_path
from polyland.spaces.names import normalise_column_name

SIDECAR_VIEW_NAME = "landscapes"
FORMULA_ESCAPE = "'"
"""A CSV export writes it before text that a spreadsheet would evaluate as a formula."""
_REQUIRED_COLUMN_NAMES = frozenset({"landscape", "alphabet", "direction", "length", "neighbourhood"})


def parse_partition_name(directory: Path) -> str | None:
    """Return NAME for a directory ``landscape=NAME``, and otherwise None."""
    directory_name = directory.resolve().name
    if not directory_name.startswith(PARTITION_PREFIX):
        return None
    return unquote(directory_name.removeprefix(PARTITION_PREFIX))


def list_sidecar_paths(path: Path, landscape_name: str) -> list[Path]:
    """Return the existing files that may describe the policies in ``path``. Those of its own format come first."""
    directory = path.absolute().parent
    if parse_partition_name(directory) is not None:
        directory = directory.resolve().parent.parent
    file_formats = sorted(TABLE_FORMATS, key=lambda file_format: (file_format == "csv") == is_parquet_file(path))
    paths = []
    for file_format in file_formats:
        paths.append(directory / f"{SIDECAR_VIEW_NAME}.{file_format}")
        paths.append(get_partition_path(directory / SIDECAR_VIEW_NAME, landscape_name, file_format))
    return [sidecar_path for sidecar_path in paths if sidecar_path.is_file()]


def read_sidecar_rows(path: Path, encoding: str | None) -> list[dict[str, Any]]:
    """Return the rows of a sidecar by normalised column name, or no rows if the file is another kind of table.

    Raises:
        SourceError: The file is unreadable.
    """
    try:
        rows = _read_parquet_rows(path) if path.suffix == ".parquet" else _read_csv_rows(path, encoding)
    except (pa.ArrowException, csv.Error) as error:
        raise SourceError(f"{path} is not a readable table: {error}") from None
    partition_name = parse_partition_name(path.parent)
    if partition_name is not None:
        rows = [{"landscape": partition_name} | row for row in rows]
    return [row for row in rows if row.keys() >= _REQUIRED_COLUMN_NAMES]


def _read_parquet_rows(path: Path) -> list[dict[str, Any]]:
    """Return the rows of a Parquet file."""
    with open(path, "rb") as file:
        return list(pq.ParquetFile(file).read().to_pylist())


def _read_csv_rows(path: Path, encoding: str | None) -> list[dict[str, Any]]:
    """Return the rows of a CSV sidecar, with every cell as unescaped text."""
    text = decode_text(path.read_bytes(), encoding)
    # Two columns that the sidecar always has take the roles by which a header is detected.
    header = find_header(text, ProblemOptions(policy_column="alphabet", fitness_column="direction"))
    if not header.has_policy_and_fitness_headers:
        return []
    all_columns = list(range(len(header.cells)))
    table = read_cells(text, header, column_indices=all_columns, fitness_index=1).table
    rows = []
    for cells in table.to_pylist():
        rows.append({normalise_column_name(name): cell.removeprefix(FORMULA_ESCAPE) for name, cell in cells.items()})
    return rows
