"""The command that searches for the best policy."""

from typing import Annotated

import typer
from typer import Argument, Option

from polyland.cli import interrupts, options, startup, terminal
from polyland.cli.declared_options import expand_keywords
from polyland.cli.options import OutputFormat, open_warehouse
from polyland.cli.progress import bars
from polyland.defaults import DEFAULT_STARTS, DEFAULT_TIME_LIMIT_SECONDS
from polyland.options import PROBLEM_OPTIONS
from polyland.pipeline.options import INGEST_OPTIONS, OptimiseKeywords
lazy from polyland.cli import display


class _CommandKeywords(OptimiseKeywords, total=False):
    """The keywords of ``Warehouse.optimise`` that come from declared options."""

    replace: bool


@expand_keywords([INGEST_OPTIONS["replace"], *PROBLEM_OPTIONS.values()])
def optimise_source(
    source: Annotated[
        str, Argument(help="A built-in name, a map, gym:ID, a POMDP file or a table.", show_default=False)
    ],
    *,
    time_limit: Annotated[
        float, Option(metavar="SECONDS", help="When the search stops. Ctrl-C also keeps the best policy so far.")
    ] = DEFAULT_TIME_LIMIT_SECONDS,
    is_stochastic: Annotated[
        bool, Option("--stochastic", help="Also search all stochastic policies, by exact policy gradient.")
    ] = False,
    starts: Annotated[
        int | None, Option(metavar="N", help=f"The random starts of --stochastic. Default: {DEFAULT_STARTS}.")
    ] = None,
    name: options.NameOption = None,
    tag_arguments: options.TagOption = None,
    keywords: _CommandKeywords,
    output_format: options.FormatOption = OutputFormat.TABLE,
    warehouse_path: options.WarehouseOption = None,
    workers: options.WorkersOption = None,
    memory_limit: options.MemoryLimitOption = None,
) -> None:
    """Find the best policy and a bound on the optimum, and store them.

    Example: polyland optimise gym:Taxi-v4 --time-limit 10
    """
    tags = options.parse_tags(tag_arguments)
    with bars("Working", None, ""):
        startup.initialise_arrow_without_pandas()
        warehouse = open_warehouse(warehouse_path, workers, memory_limit)
        landscape = warehouse.optimise(
            source,
            name,
            time_limit=time_limit,
            stochastic=is_stochastic,
            starts=starts,
            tags=tags,
            on_progress=_protect_result,
            **keywords,
        )
    if output_format is OutputFormat.TABLE:
        display.print_optimum(landscape)
    else:
        terminal.print_relation(landscape.optimum, output_format)
    if interrupts.was_interrupted():
        raise typer.Exit(interrupts.INTERRUPT_EXIT_CODE)


def _protect_result(_fitness: float, _bound: float) -> None:
    """Let Ctrl-C store the best policy, now that the search has one."""
    interrupts.suspend_exit_timeout()
