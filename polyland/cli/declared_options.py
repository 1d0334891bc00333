"""Derives the parameters of a typer command from the option declarations of ``polyland.options``."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from typing import Annotated, Any

from typer import Option

from polyland.cli.options import create_integer_option
from polyland.errors import PolylandError
from polyland.options import HelpPanel, OptionDeclaration, expand_signature

type Command = Callable[..., None]

_PLACEHOLDER_PARAMETER_NAME = "keywords"


def expand_keywords(declarations: Iterable[OptionDeclaration]) -> Callable[[Command], Command]:
    """Return a decorator that exposes a command's parameter ``keywords`` as one CLI option per declaration.

    typer sees the options at the position of that parameter, grouped by help panel. The command receives their values
    as one dict, in the form of the keyword arguments of the Python API.
    """
    panels = list(HelpPanel)
    cli_declarations = [declaration for declaration in declarations if not declaration.info.is_python_only]
    sorted_declarations = sorted(cli_declarations, key=lambda declaration: panels.index(declaration.info.panel))
    option_parameters = [_create_parameter(declaration) for declaration in sorted_declarations]

    def decorate_command(command: Command) -> Command:
        """Wrap ``command`` in a function that has the expanded signature."""

        @wraps(command)
        def run_command(**arguments: Any) -> None:
            """Collect the declared options into ``keywords``, and run the command."""
            keywords = {}
            for parameter in option_parameters:
                keywords[parameter.name] = arguments.pop(parameter.name)
            if "set" in keywords:
                keywords["set"] = _parse_assignments(keywords["set"] or ())
            command(**arguments, keywords=keywords)

        expand_signature(run_command, _PLACEHOLDER_PARAMETER_NAME, option_parameters)
        return run_command

    return decorate_command


def _create_parameter(declaration: OptionDeclaration) -> inspect.Parameter:
    """Create the annotated parameter from which typer builds the declared option."""
    info = declaration.info
    cli_type = info.cli_type or declaration.value_type
    flags = [info.flag] if info.flag else []
    if cli_type == int | None:
        option = create_integer_option(*flags, help=info.help, panel=info.panel)
    else:
        option = Option(*flags, help=info.help, metavar=info.metavar, rich_help_panel=info.panel.value)
    # The default of an option with its own ``cli_type``, such as the dict of ``set``, is not of that type.
    default = None if info.cli_type else declaration.default
    return declaration.to_parameter().replace(default=default, annotation=Annotated[cli_type, option])


def _parse_assignments(assignments: Sequence[str]) -> dict[str, str]:
    """Convert the ``KEY=VALUE`` arguments of ``--set`` to a dict."""
    value_by_key = {}
    for assignment in assignments:
        key, separator, value = assignment.partition("=")
        if not separator:
            raise PolylandError(f"--set takes KEY=VALUE, not '{assignment}'.")
        value_by_key[key.strip()] = value.strip()
    return value_by_key
