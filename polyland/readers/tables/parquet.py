"""Reads a table from a Parquet file, or from a directory of parts that may be Hive-partitioned."""

from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from polyland.errors import SettingError, SourceError
from polyland.options import ProblemOptions
from polyland.readers.tables.assembly import TaggedTable, build_table_problem
from polyland.readers.tables.columns import is_policies_view, list_columns_to_read
from polyland.readers.tables.exports import read_parquet_metadata, read_sidecar_metadata
from polyland.readers.tables.parquet_parts import list_parts, parse_partition_values
from polyland.readers.tables.sidecars import parse_partition_name


class _Part(NamedTuple):
    """The selected columns of one Parquet file, and its footer."""

    table: pa.Table
    file_metadata: pq.FileMetaData


def read_parquet(path: Path, options: ProblemOptions) -> TaggedTable:
    """Read the table in a Parquet file or in a directory of parts.

    Raises:
        SourceError: There is no part, a part is unreadable, or the parts have different columns.
        SettingError: The options do not identify the columns of a single file.
    """
    part_paths = [path] if path.is_file() else list_parts(path)
    if not part_paths:
        raise SourceError("This directory holds no Parquet parts. Name the files in it.")
    parts = [_read_part(part_path, path, options) for part_path in part_paths]
    data = _concatenate_tables([part.table for part in parts])
    export_metadata = read_parquet_metadata(parts[-1].file_metadata)
    if export_metadata is None and is_policies_view(data.column_names):
        # pandas and polars drop the footer of a file that they rewrite.
        export_metadata = read_sidecar_metadata(path, data, encoding=None)
    return build_table_problem(data, options, export_metadata=export_metadata)


def _read_part(part_path: Path, root: Path, options: ProblemOptions) -> _Part:
    """Read one file, which is either ``root`` itself or a part below it."""
    is_single_file = part_path == root
    try:
        with open(part_path, "rb") as stream:
            file = pq.ParquetFile(stream)
            partition_values = parse_partition_values(part_path, root)
            landscape_name = _find_landscape_name(part_path, file)
            if landscape_name is not None:
                partition_values.setdefault("landscape", landscape_name)
            table = _read_columns(file, partition_values, options)
            return _Part(table=table, file_metadata=file.metadata)
    except (pa.ArrowException, SettingError) as error:
        if is_single_file and isinstance(error, SettingError):
            raise
        subject = part_path.name if is_single_file else f"{part_path.name}, in this directory,"
        raise SourceError(f"{subject} is not a readable Parquet file of policies: {error}") from None


def _find_landscape_name(path: Path, file: pq.ParquetFile) -> str | None:
    """Return the landscape of a file of an exported dataset, which lacks that column. None for any other file."""
    if not is_policies_view(["landscape", *file.schema_arrow.names]):
        return None
    export_metadata = read_parquet_metadata(file.metadata)
    if export_metadata is not None:
        return str(export_metadata.row["landscape"])
    return parse_partition_name(path.parent)


def _read_columns(file: pq.ParquetFile, partition_values: dict[str, str | None], options: ProblemOptions) -> pa.Table:
    """Read the columns that the problem needs. A partition value becomes a constant column of text."""
    stored_names = file.schema_arrow.names
    partition_names = [name for name in partition_values if name not in stored_names]
    names = stored_names + partition_names
    selected_names = [names[index] for index in list_columns_to_read(names, options)]
    table = file.read([name for name in selected_names if name in stored_names])
    for index, name in enumerate(selected_names):
        if name in partition_names:
            value = pa.scalar(partition_values[name], pa.string())
            table = table.add_column(index, name, pa.repeat(value, table.num_rows))
    return table


def _concatenate_tables(tables: list[pa.Table]) -> pa.Table:
    """Concatenate parts that have the same column names, promoting their types if those differ."""
    schemas = {table.schema for table in tables}
    if len(schemas) > 1:
        tables = [_widen_floats(table) for table in tables]
    headers = {tuple(table.column_names) for table in tables}
    promote_options = "permissive" if len(headers) == 1 else "none"
    try:
        return pa.concat_tables(tables, promote_options=promote_options)
    except pa.ArrowException as error:
        raise SourceError(f"The parts in this directory have different columns: {error}") from None


def _widen_floats(table: pa.Table) -> pa.Table:
    """Convert float32 columns through their shortest decimals, so that 0.1 equals the 0.1 of a float64 part."""
    for index, column in enumerate(table.columns):
        if column.type == pa.float32():
            decimals = column.cast(pa.string())
            table = table.set_column(index, table.column_names[index], decimals.cast(pa.float64()))
    return table
