"""The commands that add landscapes."""

from functools import partial
from typing import Annotated

import typer
from typer import Argument, Option

from polyland.cli import options, startup, terminal
from polyland.cli.declared_options import expand_keywords
from polyland.cli.error_messages import format_error_message
from polyland.cli.options import OutputFormat, open_warehouse
from polyland.cli.progress import bars
from polyland.cli.sweep_arguments import parse_sweep_arguments
from polyland.environments import builtin
from polyland.errors import PolylandError
from polyland.options import PROBLEM_OPTIONS, HelpPanel
from polyland.pipeline.failures import is_expected_error
from polyland.pipeline.options import INGEST_OPTIONS, IngestKeywords
lazy from polyland.cli import display
lazy from polyland.pipeline.batch import IngestOutcome
lazy from polyland.warehouse import Warehouse

_MAX_LISTED_FAILURE_COUNT = 10


def reproduce_paper(
    records: Annotated[
        bool, Option("--records", help="Also take the two 4^18 instances by records. This takes minutes.")
    ] = False,
    replace: Annotated[bool, Option("--replace", help=INGEST_OPTIONS["replace"].info.help)] = False,
    output_format: options.FormatOption = OutputFormat.TABLE,
    warehouse_path: options.WarehouseOption = None,
    workers: options.WorkersOption = None,
    memory_limit: options.MemoryLimitOption = None,
) -> None:
    """Reproduce Tables 1-4 of Stapelberg and Malan (2019), computed beside published.

    Example: polyland paper
    """
    warehouse = open_warehouse(warehouse_path, workers, memory_limit)
    comparisons = warehouse.paper(records=records, replace=replace)
    if output_format is OutputFormat.TABLE:
        display.print_paper_comparison(comparisons, warehouse[builtin.FULL_GRIDWORLD_NAME])
    else:
        terminal.print_rows([comparison.to_row() for comparison in comparisons], output_format)
    if any(not comparison.matches and not comparison.reason for comparison in comparisons):
        raise PolylandError("A computed figure differs from the paper for no known reason. Run polyland verify.")


@expand_keywords([*INGEST_OPTIONS.values(), *PROBLEM_OPTIONS.values()])
def ingest_sources(
    sources: Annotated[
        list[str], Argument(help="Built-in names, nk, maps, gym:ID, POMDP files or tables.", show_default=False)
    ],
    *,
    name: options.NameOption = None,
    tag_arguments: options.TagOption = None,
    sweep_arguments: Annotated[
        list[str] | None,
        Option(
            "--sweep",
            metavar="KEY=V1,V2,...",
            help="One tagged landscape for each value of an option or a --set key. Repeat it for all combinations.",
        ),
    ] = None,
    keywords: IngestKeywords,
    warehouse_path: options.WarehouseOption = None,
    workers: options.WorkersOption = None,
    memory_limit: options.MemoryLimitOption = None,
    cluster: Annotated[
        str | None,
        Option(
            metavar="ADDRESS",
            help="A Dask scheduler for the partitions of records, or the combinations of a sweep.",
            rich_help_panel=HelpPanel.MACHINE.value,
        ),
    ] = None,
) -> None:
    """Evaluate problems, and store their distributions, neutral networks and LONNs.

    Example: polyland ingest maze-2 --set distance=path --name maze-2-path
    """
    if name is not None and len(sources) > 1:
        raise PolylandError("--name names one landscape, but there are several sources.")

    tags = options.parse_tags(tag_arguments)
    grid = parse_sweep_arguments(sweep_arguments) if sweep_arguments else None
    if len(sources) > 1 or grid:
        with bars("Working", None, ""):
            startup.initialise_arrow_without_pandas()
            warehouse = open_warehouse(warehouse_path, workers, memory_limit)
            if grid and len(sources) == 1:
                ingest_all = partial(warehouse.sweep, sources[0], grid, name)
            else:
                ingest_all = partial(warehouse.ingest_many, sources, sweep=grid)
            on_outcome = partial(_print_failed_outcome, set())
            outcomes = ingest_all(tags=tags, cluster=cluster, on_outcome=on_outcome, **keywords)
        _print_batch_summary(warehouse, outcomes, "combinations" if grid else "sources")
        if any(outcome.error is not None for outcome in outcomes):
            raise typer.Exit(1)
        return

    (source,) = sources
    with bars("Ingesting", None, ""):
        startup.initialise_arrow_without_pandas()
        warehouse = open_warehouse(warehouse_path, workers, memory_limit)
        try:
            landscape = warehouse.ingest(source, name, tags=tags, cluster=cluster, **keywords)
        except Exception as error:
            if not is_expected_error(error):
                raise
            _print_source_error(source, error)
            raise typer.Exit(1) from None
    display.print_landscape(landscape)


def _print_source_error(source: object, error: Exception) -> None:
    """Print why ``source`` was not stored."""
    terminal.print_warning(f"Error: {source}: {format_error_message(error)}", "red")


def _format_outcome_label(outcome: IngestOutcome) -> str:
    """Return the source of ``outcome``, followed by its swept values."""
    assignments = [f"{key}={text}" for key, text in outcome.combination.items()]
    return " ".join([str(outcome.source), *assignments])


def _print_failed_outcome(printed_errors: set[tuple[str, str]], outcome: IngestOutcome) -> None:
    """Print the error of ``outcome``, if it has one, unless ``printed_errors`` has it for the same source."""
    source_and_message = (str(outcome.source), str(outcome.error))
    if outcome.error is not None and source_and_message not in printed_errors:
        printed_errors.add(source_and_message)
        _print_source_error(_format_outcome_label(outcome), outcome.error)


def _print_batch_summary(warehouse: Warehouse, outcomes: list[IngestOutcome], unit: str) -> None:
    """Print the overview of the landscapes that a batch stored, and the first of its ``unit`` that failed."""
    overview = warehouse.overview()
    name_index = overview.columns.index("landscape")
    row_by_name = {row[name_index]: row for row in overview.fetchall()}
    stored_names = dict.fromkeys(outcome.name for outcome in outcomes if outcome.name in row_by_name)
    display.print_overview([row_by_name[name] for name in stored_names])

    failure_labels = [_format_outcome_label(outcome) for outcome in outcomes if outcome.error is not None]
    message = f"Stored {len(outcomes) - len(failure_labels):,} of {len(outcomes):,} {unit}."
    if failure_labels:
        message += f" Failed: {', '.join(failure_labels[:_MAX_LISTED_FAILURE_COUNT])}"
    if len(failure_labels) > _MAX_LISTED_FAILURE_COUNT:
        message += ", ..."
    terminal.print_line(message)
