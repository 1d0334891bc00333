"""The commands that run the user's SQL."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from polyland.cli import options, terminal
from polyland.cli.options import OutputFormat, open_warehouse
from polyland.errors import PolylandError
from polyland.readers.text import decode_text
lazy from polyland.cli.shell.dot_commands import run_input
lazy from polyland.cli.shell.prompt import run_prompt_loop
lazy from polyland.cli.shell.session import Session
lazy from polyland.warehouse import Warehouse


def run_query(
    query: Annotated[str | None, Argument(help="DuckDB SQL. Default: read it from stdin.", show_default=False)] = None,
    query_path: Annotated[Path | None, Option("--file", "-f", help="Read the query from this file.")] = None,
    name_to_save: Annotated[
        str | None, Option("--save", metavar="NAME", help="Keep the query, one SELECT, as a view of the warehouse.")
    ] = None,
    name_to_drop: Annotated[str | None, Option("--drop", metavar="NAME", help="Delete a saved view.")] = None,
    encoding: options.EncodingOption = None,
    output_format: options.FormatOption = OutputFormat.TABLE,
    warehouse_path: options.WarehouseOption = None,
    workers: options.WorkersOption = None,
    memory_limit: options.MemoryLimitOption = None,
) -> None:
    """Run SQL over the views, which span the whole warehouse, and print each result. SHOW TABLES lists them.

    Example: polyland sql "SELECT landscape, fitness, size FROM networks WHERE is_lonn"
    """
    warehouse = open_warehouse(warehouse_path, workers, memory_limit)
    if name_to_drop is not None:
        if query is not None or query_path is not None or name_to_save is not None:
            raise PolylandError("--drop takes no query, --file or --save.")
        warehouse.remove_view(name_to_drop)
        terminal.print_line(f"Deleted the view '{name_to_drop}' from {warehouse.path}.")
        return
    script = _read_query(query, query_path, encoding)
    if name_to_save is not None:
        Session(warehouse, output_format).save_view(name_to_save, script)
        return
    _note_missing_warehouse(warehouse)
    session = Session(warehouse, output_format)
    session.check_syntax(script)
    session.run_script(script)
    session.note_transient_objects()


def open_shell(
    output_format: options.FormatOption = OutputFormat.TABLE,
    warehouse_path: options.WarehouseOption = None,
    workers: options.WorkersOption = None,
    memory_limit: options.MemoryLimitOption = None,
) -> None:
    """Open an interactive SQL prompt over the views, with history and completion. .help lists its commands.

    Example: polyland shell
    """
    warehouse = open_warehouse(warehouse_path, workers, memory_limit)
    _note_missing_warehouse(warehouse)
    session = Session(warehouse, output_format, is_interactive=sys.stdin.isatty())
    if session.is_interactive:
        run_prompt_loop(session)
        return
    with suppress(EOFError):
        run_input(session, decode_text(sys.stdin.buffer.read(), None))
    session.note_transient_objects()


def _note_missing_warehouse(warehouse: Warehouse) -> None:
    """Print a note if the warehouse directory does not exist."""
    if not warehouse.path.exists():
        terminal.print_warning(f"Note: there is no warehouse at {warehouse.path}, so every view is empty.")


def _read_query(query: str | None, query_path: Path | None, encoding: str | None) -> str:
    """Return the text of the query from the argument, the file or stdin."""
    if query_path and query:
        raise PolylandError("Give a query or --file, not both.")
    if query_path:
        query = decode_text(query_path.read_bytes(), encoding)
    elif query == "-" or (query is None and not sys.stdin.isatty()):
        query = decode_text(sys.stdin.buffer.read(), encoding)
    if not query or not query.strip():
        raise PolylandError("There is no query. Give one as an argument, with --file, or on stdin.")
    return query
