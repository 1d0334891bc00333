"""Writes arrays to Parquet, reads them back, and inserts them into DuckDB.

Files are opened by Python, because Arrow would read a path as a URI.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from polyland.array_types import AnyArray, DigitArray, IntegerArray
from polyland.arrow_arrays import Columns, concatenate_arrays, create_table
from polyland.spaces.policy_columns import parse_stored_policies
from polyland.spaces.space import Space
from polyland.store.database import Connection
from polyland.store.files import DataFile, Stage

ROW_GROUP_SIZE = 1 << 20
_INDEXED_PAGE_ROWS = 1 << 16
"""DuckDB skips pages by their minima and maxima, so a look-up decodes only this many rows."""
_SCAN_BATCH_SIZE = 1 << 17
_LETTERS_PER_SMALL_GROUP = 1 << 24
_LETTERS_PER_READ_BATCH = 1 << 22
_WRITE_BATCH_SIZE = 1 << 14


def get_small_group_size(policy_length: int = 1) -> int:
    """Return a row count that takes little memory, even if each row has a policy of ``policy_length`` letters."""
    return max(1, min(_SCAN_BATCH_SIZE, _LETTERS_PER_SMALL_GROUP // policy_length))


def read_policy_digits(space: Space, paths: Iterable[str]) -> DigitArray:
    """Return the column ``policy`` of stored files as digits of shape (rows, space.length)."""
    batch_size = 1 + _LETTERS_PER_READ_BATCH // space.length
    parts = []
    for path in paths:
        with open(path, "rb") as file:
            for batch in pq.ParquetFile(file).iter_batches(batch_size, columns=["policy"]):
                parts.append(parse_stored_policies(space, batch["policy"].to_pylist()))
    return np.concatenate(parts)


def view_as_unsigned(values: IntegerArray) -> IntegerArray:
    """Return non-negative integers as unsigned, so that they are stored without delta encoding.

    That suits values which follow no order.
    """
    return values.view(f"u{values.itemsize}")


def _choose_encodings(schema: pa.Schema, byte_split_columns: Collection[str]) -> dict[str, str]:
    """Return the Parquet encoding of each column that has a better one than plain.

    Signed integers mostly count upwards, so by default they are stored as differences. Other numbers are left to zstd,
    which on long runs is faster than a dictionary.
    """
    encodings = {}
    for field in schema:
        if field.name in byte_split_columns:
            encodings[field.name] = "BYTE_STREAM_SPLIT"
        elif pa.types.is_signed_integer(field.type):
            encodings[field.name] = "DELTA_BINARY_PACKED"
        elif pa.types.is_large_string(field.type):
            encodings[field.name] = "DELTA_BYTE_ARRAY"
    return encodings


def write_row_groups(
    path: Path,
    groups: Iterable[Columns],
    statistics_columns: list[str] | None = None,
    byte_split_columns: Collection[str] = (),
    nullable_columns: Collection[str] = (),
) -> int:
    """Write a Parquet file, and return its row count.

    Args:
        path: The new file.
        groups: One or more row groups of the same columns. Each is written before the next is requested.
        statistics_columns: The columns that get minima and maxima for each page, which cost time to compute.
        byte_split_columns: The columns whose high bytes repeat, such as sorted floats and permutations. They are stored
            as one stream for each byte, which takes half as long as delta encoding.
        nullable_columns: The columns that have nulls in a later group than the first.
    """
    tables = (create_table(group, nullable_columns) for group in groups)
    first_table = next(tables)
    schema = first_table.schema
    row_count = 0
    with (
        open(path, "wb") as file,
        pq.ParquetWriter(
            file,
            schema,
            compression="zstd",
            compression_level=1,
            use_dictionary=[field.name for field in schema if pa.types.is_dictionary(field.type)],
            column_encoding=_choose_encodings(schema, byte_split_columns),
            write_statistics=statistics_columns or False,
            write_batch_size=_WRITE_BATCH_SIZE,
            write_page_index=bool(statistics_columns),
            max_rows_per_page=_INDEXED_PAGE_ROWS if statistics_columns else ROW_GROUP_SIZE,
            store_schema=False,
        ) as writer,
    ):
        for table in chain([first_table], tables):
            writer.write_table(table, ROW_GROUP_SIZE)
            row_count += table.num_rows
    return row_count


def stage_table(stage: Stage, table: str, columns: Columns) -> list[DataFile]:
    """Write ``columns`` to ``stage`` as the only file of ``table``."""
    return [stage.write_file(table, lambda path: write_row_groups(path, [columns]))]


def write_rows(path: Path, rows: Sequence[Mapping[str, object]], metadata: dict[str, str] | None = None) -> int:
    """Write a few rows, which may hold None, as a Parquet file with ``metadata``. Return the row count."""
    with open(path, "wb") as file:
        pq.write_table(pa.Table.from_pylist(rows, metadata=metadata), file)
    return len(rows)


def read_column_names(path: str) -> list[str]:
    """Return the column names of a Parquet file."""
    with open(path, "rb") as file:
        return list(pq.read_schema(file).names)


def read_columns(paths: Iterable[str], *names: str) -> list[AnyArray]:
    """Return the named columns of stored files, each of shape (rows,).

    The columns must hold numbers or booleans without nulls. Files of different releases may differ in their dtypes.
    """
    chunks_by_name: dict[str, list[pa.Array]] = {name: [] for name in names}
    for path in paths:
        with open(path, "rb") as file:
            table = pq.ParquetFile(file).read(list(names))
        for name in names:
            chunks_by_name[name] += table[name].chunks
    return [concatenate_arrays(chunks_by_name[name]) for name in names]


def coalesce_groups(groups: Iterable[Columns], min_row_count: int = ROW_GROUP_SIZE) -> Iterator[Columns]:
    """Concatenate consecutive groups until each, except the last, has at least ``min_row_count`` rows."""
    pending_groups: list[Columns] = []
    pending_row_count = 0
    for group in groups:
        if pending_row_count >= min_row_count:
            yield _concatenate_groups(pending_groups)
            pending_groups = []
            pending_row_count = 0
        pending_groups.append(group)
        first_column = next(iter(group.values()))
        pending_row_count += len(first_column)
    if pending_groups:
        yield _concatenate_groups(pending_groups)


def _concatenate_groups(groups: list[Columns]) -> Columns:
    """Return the groups as one. A single group is not copied."""
    if len(groups) == 1:
        return groups[0]
    columns = {}
    for name in groups[0]:
        parts = [group[name] for group in groups]
        columns[name] = np.concatenate(parts) if isinstance(parts[0], np.ndarray) else pa.concat_arrays(parts)
    return columns


def insert_groups(connection: Connection, table_name: str, groups: Iterable[Columns]) -> int:
    """Append the groups to a DuckDB table, by column name, and return their row count."""
    row_count = 0
    for group in groups:
        table = create_table(group)
        if table.num_rows:
            connection.register("incoming", table.to_reader(_SCAN_BATCH_SIZE))
            connection.execute(f"INSERT INTO {table_name} BY NAME FROM incoming")
            row_count += table.num_rows
    connection.unregister("incoming")
    return row_count
