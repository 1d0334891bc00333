"""The commands of the shell that are not SQL, such as ``.describe``."""

from collections.abc import Callable
from typing import NamedTuple

from polyland.cli import terminal
from polyland.cli.options import OutputFormat
from polyland.cli.shell.catalog import RelationInfo, list_columns, list_relations
from polyland.cli.shell.parsing import DotCommand, parse_input, validate_unicode
from polyland.cli.shell.session import Session
from polyland.errors import PolylandError, format_suggestion
from polyland.store.schema import MACROS
from polyland.validation import parse_integer

_QUIT_NAMES = ("quit", "exit")
_MAX_ROW_LIMIT = 1_000_000


class CommandDefinition(NamedTuple):
    """The function of a command, which takes the session and the argument, and its line in ``.help``."""

    run: Callable[[Session, str], None]
    parameter: str
    description: str


def run_input(session: Session, text: str) -> None:
    """Run the statements and commands of ``text`` in order. After a syntax error or an unknown command, none runs.

    Raises:
        EOFError: At ``.quit``, as at the end of the input.
    """
    validate_unicode(text)
    items = parse_input(text)
    for item in items:
        if isinstance(item, DotCommand):
            _validate_command(item)
        else:
            session.check_syntax(item)
    for item in items:
        if isinstance(item, DotCommand):
            _get_definition(item.name).run(session, _unquote_argument(item.argument))
        else:
            session.run_script(item)


def _get_definition(name: str) -> CommandDefinition:
    """Return the definition of the command ``name``, or raise ``PolylandError``."""
    if name in _QUIT_NAMES:
        return COMMANDS["quit"]
    if name not in COMMANDS:
        suggestion = format_suggestion(f".{name}", [f".{known_name}" for known_name in COMMANDS])
        raise PolylandError(f"There is no command .{name}.{suggestion} .help lists the commands.")
    return COMMANDS[name]


def _validate_command(command: DotCommand) -> None:
    """Raise ``PolylandError`` if ``command`` is unknown, lacks a required argument or has a surplus one."""
    parameter = _get_definition(command.name).parameter
    if command.argument and not parameter:
        raise PolylandError(f".{command.name} takes no argument; got '{command.argument}'.")
    if parameter and not parameter.startswith("[") and not command.argument:
        raise PolylandError(f".{command.name} needs an argument: .{command.name} {parameter}")


def _unquote_argument(argument: str) -> str:
    """Return ``argument`` without the SQL quotes around it, if it has any."""
    quote = argument[:1]
    if len(argument) > 1 and quote in "\"'" and argument.endswith(quote):
        return argument[1:-1].replace(quote * 2, quote)
    return argument


def _print_help(session: Session, argument: str) -> None:
    """Print the commands and the keys."""
    rows = [(f".{name} {command.parameter}", command.description) for name, command in COMMANDS.items()]
    rows.append(("Enter", "Run the input if it ends with a semicolon, and else start a new line."))
    rows.append(("Tab", "Complete a name. Inside a string, complete a landscape."))
    rows.append(("Up, Ctrl-R", "Recall or search the history."))
    rows.append(("Ctrl-C", "Cancel the running query, or clear the input."))
    terminal.print_table(["input", "effect"], rows)


def _print_views(session: Session, argument: str) -> None:
    """Print the views, the user's tables and the macros, with their comments."""
    rows = list_relations(session)
    rows += [RelationInfo(name, "macro", comment) for name, comment in MACROS.items()]
    terminal.print_table(["name", "kind", "comment"], rows)


def _describe_relation(session: Session, name: str) -> None:
    """Print the comment of the view, table or macro ``name``, and its columns with their types and comments."""
    if name.lower() in MACROS:
        terminal.print_line(MACROS[name.lower()])
        return
    relations = list_relations(session)
    for relation in relations:
        if relation.name.lower() == name.lower():
            columns = list_columns(session, relation)
            terminal.print_line(f"{relation.name}: {relation.comment or relation.kind}")
            terminal.print_table(["column", "type", "comment"], columns)
            return
    suggestion = format_suggestion(name, [*[relation.name for relation in relations], *MACROS])
    raise PolylandError(f"There is no view, table or macro named '{name}'.{suggestion}")


def _set_format(session: Session, format_name: str) -> None:
    """Set the output format or, if ``format_name`` is empty, print it."""
    if not format_name:
        terminal.print_line(session.output_format.value)
    elif format_name.lower() in OutputFormat:
        session.output_format = OutputFormat(format_name.lower())
    else:
        suggestion = format_suggestion(format_name, OutputFormat)
        raise PolylandError(f".format takes one of {', '.join(OutputFormat)}; got '{format_name}'.{suggestion}")


def _set_row_limit(session: Session, limit_text: str) -> None:
    """Set the row limit of the table format or, if ``limit_text`` is empty, print it."""
    if not limit_text:
        terminal.print_line(str(session.max_table_rows))
        return
    row_limit = parse_integer(limit_text)
    if row_limit is None or not 1 <= row_limit <= _MAX_ROW_LIMIT:
        raise PolylandError(f".rows takes an integer from 1 to {_MAX_ROW_LIMIT:,}; got '{limit_text}'.")
    session.max_table_rows = row_limit


def _save_last_select(session: Session, name: str) -> None:
    """Keep the session's last successful SELECT as the view ``name``, and print its text."""
    if session.last_select is None:
        raise PolylandError(".save keeps the last SELECT, and none has succeeded yet.")
    session.save_view(name, session.last_select)
    terminal.print_line(session.last_select, "dim")


def _quit_shell(session: Session, argument: str) -> None:
    """End the input."""
    raise EOFError


COMMANDS = {
    "help": CommandDefinition(_print_help, "", "Print this list."),
    "views": CommandDefinition(_print_views, "", "List the views, your tables and the macros."),
    "describe": CommandDefinition(_describe_relation, "VIEW", "List the columns of a view or table, with comments."),
    "format": CommandDefinition(_set_format, "[table|csv|json]", "Set or print the output format."),
    "rows": CommandDefinition(_set_row_limit, "[N]", "Set or print the row limit of the table format."),
    "save": CommandDefinition(_save_last_select, "NAME", "Keep the last SELECT as a view of the warehouse."),
    "quit": CommandDefinition(_quit_shell, "", "Leave, as do exit and Ctrl-D."),
}
