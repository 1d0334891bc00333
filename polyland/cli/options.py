"""The arguments and options that several commands share, other than those that ``polyland.options`` declares."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from polyland.cli.progress import bars
from polyland.errors import PolylandError
from polyland.options import PROBLEM_OPTIONS, HelpPanel
from polyland.validation import parse_integer
lazy from polyland.warehouse import Warehouse


class OutputFormat(StrEnum):
    """The values of ``--format`` for commands that print rows."""

    TABLE = "table"
    CSV = "csv"
    JSON = "json"


def _parse_integer_argument(text: str) -> int:
    """Parse the argument of an integer option, or raise a usage error."""
    number = parse_integer(text)
    if number is None:
        raise BadParameter(f"'{text}' is not an integer.")
    return number


def create_integer_option(*flags: str, help: str, panel: HelpPanel = HelpPanel.GENERAL) -> Any:
    """Create a typer option that also accepts an integer in scientific notation, such as 1e6."""
    return Option(*flags, parser=_parse_integer_argument, metavar="INTEGER", help=help, rich_help_panel=panel.value)


# These are plain aliases, not ``type`` statements, because typer reads the ``Annotated`` metadata directly.
NameArgument = Annotated[str, Argument(help="A stored landscape.", show_default=False)]
NamesArgument = Annotated[
    list[str] | None, Argument(help="Stored landscapes, or quoted patterns such as 'nk-*'.", show_default=False)
]
AllOption = Annotated[bool, Option("--all", help="Every stored landscape.")]
TagOption = Annotated[
    list[str] | None, Option("--tag", metavar="KEY=VALUE", help="A tag for the landscape. May be repeated.")
]
NameOption = Annotated[str | None, Option("--name", help="Default: the built-in name, file stem or Gymnasium id.")]
WarehouseOption = Annotated[
    Path | None, Option("--warehouse", "-w", help="The warehouse. Default: $POLYLAND_WAREHOUSE, else ./warehouse.")
]
FormatOption = Annotated[OutputFormat, Option("--format", case_sensitive=False, help="How to print the rows.")]
WorkersOption = Annotated[
    int | None, create_integer_option(help="Threads, for DuckDB too. Default: all cores.", panel=HelpPanel.MACHINE)
]
MemoryLimitOption = Annotated[
    str | None,
    Option(
        help="DuckDB's memory, such as 2GB. Past it, DuckDB spills to disk.", rich_help_panel=HelpPanel.MACHINE.value
    ),
]
EncodingOption = Annotated[str | None, Option(help=PROBLEM_OPTIONS["encoding"].info.help)]
ActivationOption = Annotated[str | None, Option(metavar="tanh|relu", help=PROBLEM_OPTIONS["activation"].info.help)]
ReadingOption = Annotated[
    str | None, Option(metavar="letters|indices|values", help="How to read a policy that has two readings.")
]


def open_warehouse(path: Path | None, workers: int | None = None, memory_limit: str | None = None) -> Warehouse:
    """Open the warehouse that the shared options select, with progress bars."""
    return Warehouse(path, workers=workers, memory_limit=memory_limit, progress=bars)


def select_names(warehouse: Warehouse, names_and_patterns: list[str] | None, is_all: bool) -> list[str]:
    """Return the names that a ``NamesArgument`` or an ``AllOption`` selects. There is at least one."""
    if names_and_patterns and is_all:
        raise PolylandError("Give names or --all, not both.")
    if names_and_patterns:
        return warehouse.names(*names_and_patterns)
    if not is_all:
        raise PolylandError("Give the name of a landscape, a quoted pattern such as 'nk-*', or --all.")
    names = warehouse.names()
    if not names:
        raise PolylandError(f"Nothing is stored in {warehouse.path}.")
    return names


def parse_tags(assignments: list[str] | None) -> dict[str, str]:
    """Return the value by key of arguments of the form KEY=VALUE."""
    tags: dict[str, str] = {}
    for assignment in assignments or ():
        key, separator, value = assignment.partition("=")
        if not separator:
            raise PolylandError(f"A tag is written KEY=VALUE, not '{assignment}'.")
        key = key.strip()
        value = value.strip()
        if tags.get(key, value) != value:
            raise PolylandError(f"The tag '{key}' has two values: '{tags[key]}' and '{value}'.")
        tags[key] = value
    return tags
