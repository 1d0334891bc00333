"""The command that writes files for other tools."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from polyland.cli import options, terminal
from polyland.cli.options import open_warehouse, select_names
from polyland.errors import PolylandError


def export_landscapes(
    arguments: Annotated[
        list[str],
        Argument(
            metavar="[NAME]... FOLDER",
            help="Stored landscapes, or quoted patterns such as 'nk-*'; then the output directory.",
            show_default=False,
        ),
    ],
    is_all: options.AllOption = False,
    file_format: Annotated[
        str, Option("--format", metavar="parquet|csv|graphml", help="graphml writes the graphs.")
    ] = "parquet",
    view_names: Annotated[
        list[str] | None, Option("--view", help="Only this view, however large. May be repeated.")
    ] = None,
    warehouse_path: options.WarehouseOption = None,
    workers: options.WorkersOption = None,
    memory_limit: options.MemoryLimitOption = None,
) -> None:
    """Write landscapes as plain files. No file is overwritten.

    One name gives one file per view. Several names, a pattern or --all give a Hive-partitioned dataset.

    Example: polyland export maze-2 out --format csv
    """
    *names_and_patterns, directory_text = arguments
    output_directory = Path(directory_text)
    if not names_and_patterns and not is_all:
        raise PolylandError("Give names, a quoted pattern such as 'nk-*' or --all, and then the output directory.")
    warehouse = open_warehouse(warehouse_path, workers, memory_limit)
    if len(names_and_patterns) > 1 and directory_text in warehouse.names():
        raise PolylandError(
            f"The last argument is the output directory, but '{directory_text}' is a landscape. "
            f"Add a directory, or write ./{directory_text}."
        )
    names = select_names(warehouse, names_and_patterns, is_all)
    # A pattern never equals a name that it matches, so the layout does not depend on the number of matches.
    if len(names_and_patterns) == 1 and names == names_and_patterns:
        result = warehouse[names[0]].export(output_directory, file_format, view_names or ())
    else:
        result = warehouse.export(names, output_directory, file_format, view_names or ())
    for path in result.files:
        terminal.print_line(str(path))
    for note in result.notes:
        terminal.print_warning(f"Note: {note}")
