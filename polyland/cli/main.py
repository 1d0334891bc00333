"""The ``polyland`` command. Heavy libraries are imported lazily, by the subcommands that need them."""

import atexit
import gc
import io
import signal
import sys
import warnings
from collections.abc import Callable
from typing import Annotated

import typer

from polyland.cli import error_messages, interrupts, terminal
from polyland.cli.commands import analyses, export, ingests, management, optimisation, queries, schema, sql
from polyland.errors import PolylandWarning, use_option_formatter
from polyland.pipeline.failures import is_expected_error
from polyland.version import __version__

_ERROR_EXIT_CODE = 1
_GARBAGE_COLLECTION_THRESHOLD = 1_000_000

_COMMAND_BY_NAME: dict[str, Callable[..., None]] = {
    "paper": ingests.reproduce_paper,
    "ingest": ingests.ingest_sources,
    "optimise": optimisation.optimise_source,
    "list": queries.list_landscapes,
    "show": queries.show_landscape,
    "explain": queries.explain_policy,
    "evaluate": queries.evaluate_policies,
    "compare": queries.compare_landscapes,
    "sql": sql.run_query,
    "shell": sql.open_shell,
    "schema": schema.print_schema,
    "export": export.export_landscapes,
    "tag": management.tag_landscapes,
    "rename": management.rename_landscape,
    "copy": management.copy_landscapes,
    "remove": management.remove_landscapes,
    "analyse": analyses.analyse_landscapes,
    "report": analyses.write_report,
    "plot": analyses.plot_figure,
    "sample": analyses.sample_source,
    "search": analyses.search_landscape,
    "verify": queries.verify_landscapes,
}
"""The subcommands, in the order of ``--help``. Each function's docstring is its help text."""


def _print_version(is_requested: bool) -> None:
    """Print the version and exit, if ``--version`` is specified."""
    if is_requested:
        print(f"polyland {__version__}")
        raise typer.Exit


def _declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Declare the options that precede the subcommand. Their callbacks do the work."""


def create_app(first_argument: str = "") -> typer.Typer:
    """Create the typer application. If ``first_argument`` names a subcommand, the others are not built."""
    typer_app = typer.Typer(
        no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode="rich"
    )
    help_text = "Exact fitness landscapes of reinforcement-learning policies. Start with: polyland paper"
    typer_app.callback(help=help_text)(_declare_global_options)
    for name, command in _COMMAND_BY_NAME.items():
        if first_argument in _COMMAND_BY_NAME and name != first_argument:
            continue
        # A policy may begin with a negative weight, which would otherwise be parsed as an option.
        context_settings = {"ignore_unknown_options": command is queries.explain_policy}
        typer_app.command(name, context_settings=context_settings)(command)
    return typer_app


def _is_caused_by_interrupt(error: Exception) -> bool:
    """Return whether ``error`` results from Ctrl-C, which DuckDB and numba wrap in their own exceptions."""
    return interrupts.was_interrupted() or isinstance(error.__cause__ or error.__context__, KeyboardInterrupt)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    """Print a warning as a note, without its source location."""
    terminal.print_warning(f"Note: {message}")


def run() -> None:
    """Run the command line as the entry point of a dedicated process, with its process-wide settings."""
    signal.signal(signal.SIGINT, interrupts.handle_interrupt)
    # Imports and the compiler create long-lived objects. Scanning them for garbage, then and at exit, only costs time.
    gc.set_threshold(_GARBAGE_COLLECTION_THRESHOLD)
    atexit.register(gc.freeze)
    main()


def main(arguments: list[str] | None = None) -> None:
    """Run one command.

    Args:
        arguments: The command line without the program's name. The default is ``sys.argv[1:]``.

    Raises:
        SystemExit: With the command's exit code.
    """
    if arguments is None:
        arguments = sys.argv[1:]
    app = create_app(*arguments[:1])
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A pipe or a file gets UTF-8 under any locale. A terminal keeps its encoding.
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    with warnings.catch_warnings(), use_option_formatter(error_messages.format_cli_option):
        warnings.simplefilter("default", PolylandWarning)
        warnings.showwarning = _show_warning
        try:
            app(arguments, prog_name="polyland")
        except Exception as error:
            if _is_caused_by_interrupt(error):
                sys.exit(interrupts.INTERRUPT_EXIT_CODE)
            if not is_expected_error(error):
                raise
            terminal.print_warning(f"Error: {error_messages.format_error_message(error)}", "red")
            sys.exit(_ERROR_EXIT_CODE)
