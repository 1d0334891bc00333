"""Writes rows as Parquet or CSV files that need no polyland."""

from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from polyland.spaces.export_layout import FOOTER_KEY
from polyland.store.database import Connection, Relation, quote_identifier
from polyland.store.output.text import escape_formulas

ROW_GROUP_SIZE = 1 << 18
_UNIQUE_COLUMN_NAMES = ("policy", "policy_index", "neighbour_index")
"""Dictionary encoding makes these larger."""


def configure_connection(connection: Connection, file_format: str) -> None:
    """Prepare a dedicated connection for writing files of ``file_format``."""
    if file_format == "csv":
        # To keep rows in order, DuckDB's writers on several threads hold nearly all of them in memory.
        connection.execute("SET threads = 1")


def convert_to_csv_cells(relation: Relation) -> Relation:
    """Return the relation with each MAP as a JSON object, and with no text that a spreadsheet would evaluate."""
    expressions = []
    for name, column_type in zip(relation.columns, relation.types, strict=True):
        column = quote_identifier(name)
        expressions.append(f"to_json({column})::VARCHAR AS {column}" if column_type.id == "map" else column)
    return escape_formulas(relation.project(", ".join(expressions)))


def write_parquet(path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch], footer: str) -> None:
    """Write each batch as a row group, and ``footer`` under the metadata key ``FOOTER_KEY``."""
    dictionary_columns = [name for name in schema.names if name not in _UNIQUE_COLUMN_NAMES]
    with (
        open(path, "wb") as file,
        pq.ParquetWriter(
            file, schema, compression="zstd", use_dictionary=dictionary_columns, store_schema=False
        ) as writer,
    ):
        writer.add_key_value_metadata({FOOTER_KEY: footer})
        for batch in batches:
            writer.write_batch(batch)
