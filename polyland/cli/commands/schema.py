"""The command that gives other DuckDB clients the views."""

import sys

from polyland.cli import options, terminal
from polyland.cli.options import open_warehouse


def print_schema(warehouse_path: options.WarehouseOption = None) -> None:
    """Print an SQL script that creates the views and macros in any DuckDB client, with no Python.

    Example: polyland schema > views.sql && duckdb -init views.sql
    """
    warehouse = open_warehouse(warehouse_path)
    if not warehouse.path.exists():
        terminal.print_warning(f"Note: there is no warehouse at {warehouse.path}, so every view is empty.")
    sys.stdout.write(warehouse.schema())
    terminal.print_warning("Note: these views are of this moment. Run polyland schema again after a change.")
