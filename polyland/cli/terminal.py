"""Writes results to stdout and messages to stderr. Text is never interpreted as markup."""

import csv
import io
import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple
lazy from concurrent.futures import ThreadPoolExecutor

from rich.console import Console
from rich.file_proxy import FileProxy
from rich.text import Text
lazy import duckdb

from polyland.cli.table_layout import CONTINUATION_MARK, TextColumn, lay_out_table
lazy from polyland.store.database import Relation
lazy from polyland.store.output.text import NUMERIC_TYPE_IDS, cast_to_text, convert_to_json, escape_formulas

MAX_TABLE_ROWS = 2000
"""The row limit of the table format. CSV and JSON have none."""

_UNWRAPPED_WIDTH = 100_000
_STREAM_BATCH_ROWS = 1 << 14
_CONTROL_CODES = (*range(0x09), *range(0x0B, 0x20), *range(0x7F, 0xA0))
"""The C0 and C1 control characters and DEL, except tab and line feed."""
_CONTROL_ESCAPES = {code: f"\\x{code:02x}" for code in _CONTROL_CODES}


class PrintedResult(NamedTuple):
    """How many rows of a query's result were printed, and whether it has more."""

    row_count: int
    is_truncated: bool = False


def create_console(stderr: bool = False) -> Console:
    """Create a console without markup, on stdout or, if ``stderr`` is true, on stderr."""
    stream = sys.stderr if stderr else sys.stdout
    # A pipe or a file has no width, and a wrapped number would be misread.
    width = None if stream.isatty() else _UNWRAPPED_WIDTH
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def print_line(text: str = "", style: str = "") -> None:
    """Print ``text`` to stdout in a Rich ``style``."""
    create_console().print(_escape_text(text, style))


def print_warning(text: str, style: str = "yellow") -> None:
    """Print ``text`` to stderr in a Rich ``style``, without wrapping."""
    escaped_text = _escape_text(text, style)
    if isinstance(sys.stderr, FileProxy):
        # Progress bars are displayed. Their proxy prints above them, where they do not overwrite the text.
        sys.stderr.write(f"{escaped_text.plain}\n")
        return
    create_console(stderr=True).print(escaped_text, soft_wrap=True)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[str]], numeric_headers: Iterable[str] = ()) -> None:
    """Print a table to stdout, within the terminal's width. The columns in ``numeric_headers`` are right-aligned."""
    right_aligned_headers = set(numeric_headers)
    columns = []
    for texts in zip(headers, *rows, strict=True):
        header, *cells = [text.translate(_CONTROL_ESCAPES).expandtabs() for text in texts]
        columns.append(TextColumn(header, cells, is_numeric=texts[0] in right_aligned_headers))
    console = create_console()
    blocks = lay_out_table(columns, console.width)
    for index, block in enumerate(blocks):
        if index > 0:
            print()
        console.print(Text("\n".join(block.header_lines), "bold"), soft_wrap=True)
        sys.stdout.writelines(f"{line}\n" for line in block.body_lines)
    sys.stdout.flush()
    if any(block.has_broken_value for block in blocks):
        print_line(f"A value that ends in {CONTINUATION_MARK} continues on the next line.", "yellow")


def print_relation(relation: Relation, output_format: str) -> None:
    """Print a query's result to stdout, as "json", "csv" or "table", and a note if it is truncated."""
    if print_result(relation, output_format, MAX_TABLE_ROWS).is_truncated:
        print_truncation_note(MAX_TABLE_ROWS)


def print_truncation_note(row_count: int) -> None:
    """Print that the preceding table has only the first ``row_count`` rows of a result."""
    print_line(f"These are the first {row_count:,} rows. --format csv or json gives them all.", "yellow")


def print_result(relation: Relation, output_format: str, max_table_rows: int) -> PrintedResult:
    """Print a query's result to stdout. A table has at most ``max_table_rows`` rows, and no more are computed."""
    if output_format == "json":
        return PrintedResult(_print_relation_as_json(relation))
    if output_format == "csv":
        return PrintedResult(_print_relation_as_csv(relation))
    return _print_relation_as_table(relation, max_table_rows)


def print_rows(rows: Sequence[Mapping[str, Any]], output_format: str) -> None:
    """Print JSON-serialisable rows as "csv" or "json", by the same rules as a query's result."""
    if not rows:
        print("[]" if output_format == "json" else "")
        return
    rows_json = json.dumps(rows)
    connection = duckdb.connect()
    ((structure_json,),) = connection.execute("SELECT json_structure(?)", [rows_json]).fetchall()
    relation = connection.sql("SELECT unnest(from_json(?, ?), recursive := true)", params=[rows_json, structure_json])
    print_relation(relation, output_format)


def _escape_text(text: str, style: str = "") -> Text:
    """Return ``text`` as Rich text, with its control characters replaced by hexadecimal escapes."""
    return Text(text.translate(_CONTROL_ESCAPES), style)


def _print_relation_as_json(relation: Relation) -> int:
    """Print a JSON array with one object to a line, and return the row count."""
    row_count = 0
    for columns in _stream_batches(convert_to_json(relation)):
        sys.stdout.write(",\n" if row_count else "[\n")
        sys.stdout.write(",\n".join(columns[0]))
        row_count += len(columns[0])
    print("\n]" if row_count else "[]")
    return row_count


def _print_relation_as_csv(relation: Relation) -> int:
    """Print CSV with a header row, escaping text that a spreadsheet would run as a formula. Return the row count."""
    escaped_relation = escape_formulas(relation)
    batches = _stream_batches(cast_to_text(escaped_relation))
    # The first rows are fetched before the header is written, so that a failing query prints nothing.
    first_columns: list[list[Any]] = next(batches, [[]])
    _print_csv_rows([escaped_relation.columns])
    row_count = 0
    for columns in chain([first_columns], batches):
        _print_csv_rows(zip(*columns, strict=True))
        row_count += len(columns[0])
    return row_count


def _print_csv_rows(rows: Iterable[Sequence[str | None]]) -> None:
    """Print rows as CSV with one write, since stdout may be unbuffered."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    sys.stdout.write(text.getvalue())


def _print_relation_as_table(relation: Relation, max_rows: int) -> PrintedResult:
    """Print the first ``max_rows`` rows as a table."""
    rows = cast_to_text(relation).limit(max_rows + 1).fetchall()
    numeric_headers = [
        name
        for name, column_type in zip(relation.columns, relation.types, strict=True)
        if column_type.id in NUMERIC_TYPE_IDS
    ]
    table_rows = [_replace_nulls(row) for row in rows[:max_rows]]
    print_table(relation.columns, table_rows, numeric_headers)
    return PrintedResult(len(table_rows), is_truncated=len(rows) > max_rows)


def _replace_nulls(row: Sequence[str | None]) -> list[str]:
    """Return the cells of ``row``, with "NULL" for None."""
    return ["NULL" if cell is None else cell for cell in row]


def _stream_batches(relation: Relation) -> Iterator[list[list[Any]]]:
    """Yield the columns of a text relation in batches. The relation's own iterator would materialise them all first."""
    # Arrow's reader runs no signal handler while it waits for a batch, so it waits in another thread.
    with relation.to_arrow_reader(_STREAM_BATCH_ROWS) as reader, ThreadPoolExecutor(1) as executor:
        while True:
            batch = executor.submit(next, reader, None).result()
            if batch is None:
                return
            if batch.num_rows:
                yield [column.to_pylist() for column in batch.columns]
