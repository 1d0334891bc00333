"""In-memory DuckDB connections, and the SQL files that run on them."""

import glob
import os
import tempfile
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import duckdb

from polyland.errors import StoreError
from polyland.execution.resources import Resources
from polyland.store.files import DataFile, Stage, create_scratch_path

Connection = duckdb.DuckDBPyConnection
Relation = duckdb.DuckDBPyRelation

SPILL_DIRECTORY_PREFIX = ".spill"
LANDSCAPE_FROM_FILE_NAME = "url_decode(parse_path(filename)[-3])"
"""The SQL expression for the name of the landscape that a scanned data file belongs to."""
_MAX_SMALL_JOB_ROWS = 1 << 18


def open_connection(directory: Path, resources: Resources) -> Connection:
    """Open a new in-memory database. It spills below ``directory`` if that is writable, and DuckDB cleans up."""
    spill_parent = directory if os.access(directory, os.W_OK) else Path(tempfile.gettempdir())
    config: dict[str, Any] = {
        "threads": resources.thread_count,
        "temp_directory": str(create_scratch_path(spill_parent, SPILL_DIRECTORY_PREFIX)),
        "autoinstall_known_extensions": False,
        "python_enable_replacements": False,
        "parquet_metadata_cache": True,
    }
    if resources.memory_limit is not None:
        config["memory_limit"] = resources.memory_limit
    connection = duckdb.connect(config=config)
    # Even disabling it raises in a Jupyter kernel that lacks ipywidgets, where it is disabled already.
    with suppress(duckdb.InvalidInputException):
        connection.execute("SET enable_progress_bar = false")
    return connection


def acquire_connection(directory: Path, resources: Resources, row_count: int) -> Connection:
    """Return a connection for a job on ``row_count`` rows, which may create only temporary tables and views.

    A new database takes longer to open than a small job takes to run, so small jobs share one.
    """
    if row_count <= _MAX_SMALL_JOB_ROWS and not resources.memory_limit:
        return _get_small_job_database(os.getpid()).cursor()
    return open_connection(directory, resources)


def prepare_small_job_database() -> None:
    """Open the database for small jobs ahead of its first use. DuckDB releases the GIL meanwhile."""
    _get_small_job_database(os.getpid())


@cache
def _get_small_job_database(process_id: int) -> Connection:
    """Return this process's database for small jobs. It keeps no thread, so the process can still fork safely."""
    connection = open_connection(Path(tempfile.gettempdir()), Resources(workers=1))
    connection.execute("SET async_threads = 0")
    return connection


class SharedConnection(threading.local):
    """The connection behind the relations of one warehouse, so that they can be joined. Each thread has its own."""

    def __init__(self, directory: Path, resources: Resources) -> None:
        self._directory = directory
        self._resources = resources
        self._connection: Connection | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._directory, self._resources)

    def get_connection(self) -> Connection:
        """Return the connection. If it is still streaming a result, it is left to its reader and a new one opens."""
        if self._connection:
            with suppress(duckdb.Error):
                self._connection.execute("SELECT 1").fetchall()
                return self._connection
        self._connection = open_connection(self._directory, self._resources)
        return self._connection


def register_text_function(connection: Connection, name: str, function: Callable[..., Any], **options: Any) -> None:
    """Make a Python function from VARCHAR to VARCHAR callable in SQL, replacing any function of that name.

    ``options`` are those of DuckDB's ``create_function``.
    """
    with suppress(duckdb.InvalidInputException):
        connection.remove_function(name)
    text_type = connection.type("VARCHAR")
    connection.create_function(name, function, [text_type], text_type, **options)


@cache
def load_sql(name: str) -> str:
    """Return the text of ``sql/<name>.sql``."""
    return files("polyland.sql").joinpath(f"{name}.sql").read_text(encoding="utf-8")


def run_sql(connection: Connection, name: str, **parameters: Any) -> list[tuple[Any, ...]]:
    """Run ``sql/<name>.sql`` with named parameters, and return the rows of its last statement."""
    return connection.execute(load_sql(name), parameters).fetchall()


def store_query_result(
    connection: Connection, stage: Stage, table: str, name: str, **parameters: Any
) -> list[DataFile]:
    """Write the rows of the query ``sql/<name>.sql`` to ``stage``, as the only file of ``table``."""
    statement = f"COPY ({load_sql(name)}) TO $path (FORMAT parquet, PARQUET_VERSION v2, DICTIONARY_SIZE_LIMIT 256)"

    def copy_rows(path: Path) -> int:
        """Write the file, and return its row count."""
        ((row_count,),) = connection.execute(statement, parameters | {"path": str(path)}).fetchall()
        return int(row_count)

    return [stage.write_file(table, copy_rows)]


def quote_literal(value: str | Iterable[str]) -> str:
    """Return a string, or a list of strings, as an SQL literal. CREATE VIEW takes no bound parameters."""
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    return "[" + ", ".join(map(quote_literal, value)) + "]"


def quote_identifier(name: str) -> str:
    """Return ``name`` as a quoted SQL identifier."""
    return '"' + name.replace('"', '""') + '"'


def escape_path(path: str) -> str:
    """Return ``path`` escaped so that DuckDB, which reads a path as a glob, matches only that file.

    DuckDB also splits a glob at each backslash, and takes a glob with no match literally.

    Raises:
        StoreError: If a path with a backslash would match other files.
    """
    if os.sep == "\\" or "\\" not in path:
        return glob.escape(path)
    if glob.has_magic(path) and glob.glob(path.replace("\\", "/")):
        raise StoreError(f"DuckDB would read {path} as a pattern for other files. Rename the warehouse.")
    return path


def build_scan_query(
    paths: Iterable[str], column_types: dict[str, str], row_count: int | None = None, has_row_positions: bool = False
) -> str:
    """Return SQL that reads stored files, with the column ``landscape`` first. A column that a file lacks is NULL.

    With the schema given, DuckDB opens no file to bind the query, and a filter on ``landscape`` prunes the files.

    Args:
        paths: One or more data files.
        column_types: The SQL type of each column to read.
        row_count: The rows in all the files, for the query planner.
        has_row_positions: Whether to add ``file_part``, the file's number in its table, and ``file_row_number``.
    """
    schema_entries = []
    for name, sql_type in column_types.items():
        quoted_name = quote_literal(name)
        schema_entries.append(
            f"{quoted_name}: {{name: {quoted_name}, type: {quote_literal(sql_type)}, default_value: NULL}}"
        )
    options = [
        "filename = true",
        "hive_partitioning = false",
        f"schema = MAP {{{', '.join(schema_entries)}}}",
        # Otherwise the planner takes landscape for a unique key, and joins two views on it alone before a third.
        "column_statistics = {filename: {distinct_count: 1}}",
    ]
    if row_count is not None:
        options.append(f"explicit_cardinality = {row_count}")
    columns = [f"{LANDSCAPE_FROM_FILE_NAME} AS landscape", "* EXCLUDE (filename)"]
    if has_row_positions:
        columns += ["split_part(parse_filename(filename), '-', 2)::BIGINT AS file_part", "file_row_number"]
    path_list = quote_literal(map(escape_path, paths))
    return f"SELECT {', '.join(columns)} FROM read_parquet({path_list}, {', '.join(options)})"
