"""The commands that go beyond the networks: structure, figures, estimates and search."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from polyland.cli import options, terminal
from polyland.cli.declared_options import expand_keywords
from polyland.cli.error_messages import format_error_message
from polyland.cli.options import OutputFormat, create_integer_option, open_warehouse
from polyland.cli.progress import bars
from polyland.defaults import DEFAULT_BUDGET, DEFAULT_ESCAPE_DISTANCE, DEFAULT_RUNS
from polyland.errors import PolylandError
from polyland.options import PROBLEM_OPTIONS, HelpPanel, ProblemKeywords, ProblemOptions
from polyland.pipeline.options import INGEST_OPTIONS
from polyland.pipeline.warning_groups import merge_messages
from polyland.store.coverage import SAMPLED_LON_CAVEAT
lazy from polyland.cli import display
lazy from polyland.pipeline.stored_batch import AnalysisOutcome, SearchOutcome
lazy from polyland.presentation.formatting import format_omissions
lazy from polyland.presentation.output import validate_figure_kind

SeedOption = Annotated[
    int, create_integer_option(help="The same seed gives the same rows, whatever the number of workers.")
]


def analyse_landscapes(
    names: options.NamesArgument = None,
    is_all: options.AllOption = False,
    escape_distance: Annotated[
        int, typer.Option(metavar="D", help="An escape edge perturbs a LONN by 1 to D moves.")
    ] = DEFAULT_ESCAPE_DISTANCE,
    output_format: options.FormatOption = OutputFormat.TABLE,
    warehouse_path: options.WarehouseOption = None,
    workers: options.WorkersOption = None,
    memory_limit: options.MemoryLimitOption = None,
) -> None:
    """Compute the graph of networks, the basins, the LONs, the funnels and the metrics.

    Several landscapes are printed as one table. CSV and JSON give the metrics.

    Example: polyland analyse maze-5
    """
    warehouse = open_warehouse(warehouse_path, workers, memory_limit)
    selected_names = options.select_names(warehouse, names, is_all)
    if _is_single_name(names, selected_names):
        landscape = warehouse[selected_names[0]]
        with bars("Analysing", None, ""):
            omission_reasons = landscape.analyse(escape_distance=escape_distance)
        if output_format is OutputFormat.TABLE:
            display.print_analysis(landscape, omission_reasons)
            return
        for note in format_omissions(omission_reasons):
            terminal.print_warning(note)
        terminal.print_relation(landscape.metrics, output_format)
        return

    outcomes = warehouse.analyse(selected_names, escape_distance=escape_distance)
    analysed_names = [outcome.name for outcome in outcomes if outcome.error is None]
    if analysed_names and output_format is OutputFormat.TABLE:
        display.print_analyses(warehouse.read_metrics(analysed_names))
    elif analysed_names:
        terminal.print_relation(warehouse.query_metrics(analysed_names), output_format)
    for note in merge_messages((outcome.name, format_omissions(outcome.omissions)) for outcome in outcomes):
        terminal.print_warning(note)
    _report_failures(outcomes)


def _is_single_name(arguments: list[str] | None, selected_names: list[str]) -> bool:
    """Return whether the user named one landscape. The output for a pattern has one form, whatever it matches."""
    return len(selected_names) == 1 and arguments == selected_names


def _report_failures(outcomes: Sequence[AnalysisOutcome | SearchOutcome]) -> None:
    """Print each distinct error of ``outcomes`` once, and raise ``PolylandError`` if there is any."""
    messages_by_name = {outcome.name: [format_error_message(outcome.error)] for outcome in outcomes if outcome.error}
    for message in merge_messages(messages_by_name.items()):
        terminal.print_warning(f"Error: {message}", "red")
    if messages_by_name:
        raise PolylandError(f"{len(messages_by_name):,} of {len(outcomes):,} landscapes failed.")


def write_report(
    names: options.NamesArgument = None,
    is_all: options.AllOption = False,
    output_path: Annotated[Path, Option("--output", "-o", help="The HTML file.")] = Path("report.html"),
    warehouse_path: options.WarehouseOption = None,
    workers: options.WorkersOption = None,
    memory_limit: options.MemoryLimitOption = None,
) -> None:
    """Write one offline HTML page on which to explore landscapes, analysing first if necessary.

    A report of several opens on their features, by tag.

    Example: polyland report maze-2 maze-5 -o mazes.html
    """
    warehouse = open_warehouse(warehouse_path, workers, memory_limit)
    written_path = warehouse.report(options.select_names(warehouse, names, is_all), output_path)
    terminal.print_line(str(written_path))


def plot_figure(
    names: options.NamesArgument = None,
    *,
    kind: Annotated[
        str, Argument(help="Such as distribution, lon or sweep. An unknown one lists them all.", show_default=False)
    ],
    output_path: Annotated[Path, Option("--output", "-o", help="A .png, .svg or .pdf file.", show_default=False)],
    policy: Annotated[str | None, Option(help="For the kinds policy and gradient. Default: a best one.")] = None,
    tag: Annotated[
        str | None, Option(metavar="KEY", help="For the kind sweep: the x axis. Default: the tag that varies.")
    ] = None,
    metric: Annotated[str | None, Option(help="For the kind sweep: the y axis. Default: lonns.")] = None,
    by: Annotated[
        str | None,
        Option(metavar="KEY", help="For the kind sweep: one line for each value. Default: the other varying tags."),
    ] = None,
    is_all: options.AllOption = False,
    warehouse_path: options.WarehouseOption = None,
    workers: options.WorkersOption = None,
    memory_limit: options.MemoryLimitOption = None,
) -> None:
    """Write one figure: of one landscape or, with the kind sweep, of several. Its caption is in the file's metadata.

    Example: polyland plot maze-2 plateaus -o plateaus.png
    """
    warehouse = open_warehouse(warehouse_path, workers, memory_limit)
    kind = validate_figure_kind(kind)
    selected_names = options.select_names(warehouse, names, is_all)
    written_path = warehouse.plot(selected_names, kind, output_path, tag=tag, metric=metric, by=by, policy=policy)
    terminal.print_line(str(written_path))


_SAMPLED_PROBLEM_OPTIONS = [declaration for declaration in PROBLEM_OPTIONS.values() if declaration.name != "seed"]
"""``sample`` and ``search`` have their own ``--seed``."""


class _SampleKeywords(ProblemKeywords, total=False):
    """The keywords of ``Warehouse.sample`` that come from declared options."""

    replace: bool


@expand_keywords([INGEST_OPTIONS["replace"], *_SAMPLED_PROBLEM_OPTIONS])
def sample_source(
    source: Annotated[str, Argument(help="A built-in name, nk, a map, gym:ID or a POMDP file.", show_default=False)],
    *,
    sample_count: Annotated[
        int | None,
        create_integer_option("--samples", help="The sample size. Default: 100,000, or fewer for a slow task."),
    ] = None,
    lon_run_count: Annotated[
        int | None,
        create_integer_option(
            "--lon-runs",
            help="Sample the LON by this many runs of iterated local search, in place of the distribution.",
        ),
    ] = None,
    lon_stall: Annotated[
        int | None, create_integer_option(help="A run ends after this many climbs that do not improve. Default: 100.")
    ] = None,
    lon_drift: Annotated[
        int | None, create_integer_option(help="A climb ends after this many neutral moves. Default: 200.")
    ] = None,
    escape_distance: Annotated[
        int | None, create_integer_option(help="The maximum number of moves in a perturbation. Default: 2.")
    ] = None,
    seed: SeedOption = 0,
    name: options.NameOption = None,
    tag_arguments: options.TagOption = None,
    keywords: _SampleKeywords,
    output_format: options.FormatOption = OutputFormat.TABLE,
    warehouse_path: options.WarehouseOption = None,
    workers: options.WorkersOption = None,
    memory_limit: options.MemoryLimitOption = None,
) -> None:
    """Estimate the fitness distribution or the LON of a space that is too large for exact analysis.

    Example: polyland sample gridworld-full --samples 10000
    """
    tags = options.parse_tags(tag_arguments)
    with bars("Sampling", None, ""):
        warehouse = open_warehouse(warehouse_path, workers, memory_limit)
        landscape = warehouse.sample(
            source,
            name,
            samples=sample_count,
            lon_runs=lon_run_count,
            lon_stall=lon_stall,
            lon_drift=lon_drift,
            escape_distance=escape_distance,
            seed=seed,
            tags=tags,
            **keywords,
        )
    has_distribution = lon_run_count is None or sample_count is not None
    if output_format is OutputFormat.TABLE and has_distribution:
        display.print_estimates(landscape)
    elif output_format is OutputFormat.TABLE:
        display.print_sampled_lon(landscape)
    elif lon_run_count is not None:
        terminal.print_warning(f"Note: {SAMPLED_LON_CAVEAT}")
        terminal.print_relation(landscape.sampled_optima, output_format)
    else:
        terminal.print_relation(landscape.estimates, output_format)


@expand_keywords(option for option in _SAMPLED_PROBLEM_OPTIONS if option.info.panel is not HelpPanel.TABLES)
def search_landscape(
    names: options.NamesArgument = None,
    is_all: options.AllOption = False,
    algorithm_arguments: Annotated[
        list[str] | None,
        Option(
            "--algorithm", help="random, hill-climb, netcrawler, one-plus-one or ga. May be repeated. Default: all."
        ),
    ] = None,
    run_count: Annotated[
        int, create_integer_option("--runs", help="The number of runs of each algorithm.")
    ] = DEFAULT_RUNS,
    budget: Annotated[int, create_integer_option(help="The maximum evaluations in one run.")] = DEFAULT_BUDGET,
    seed: SeedOption = 0,
    target: Annotated[float | None, Option(help="The fitness that counts as success. Default: the optimum.")] = None,
    source: Annotated[
        str | None, Option(help="For a sample of your own environment: its gym:ID again, with the options of sample.")
    ] = None,
    *,
    keywords: ProblemKeywords,
    output_format: options.FormatOption = OutputFormat.TABLE,
    warehouse_path: options.WarehouseOption = None,
    workers: options.WorkersOption = None,
    memory_limit: options.MemoryLimitOption = None,
) -> None:
    """Run search algorithms on landscapes, and compare their success and cost.

    Example: polyland search maze-5 --algorithm netcrawler --runs 200
    """
    algorithms = []
    for argument in algorithm_arguments or ():
        algorithms.extend(argument.split(","))
    warehouse = open_warehouse(warehouse_path, workers, memory_limit)
    selected_names = options.select_names(warehouse, names, is_all)
    if _is_single_name(names, selected_names):
        landscape = warehouse[selected_names[0]]
        runtimes = landscape.search(
            algorithms, runs=run_count, budget=budget, seed=seed, target=target, source=source, **keywords
        )
        if output_format is OutputFormat.TABLE:
            display.print_runtimes(runtimes, landscape)
        else:
            terminal.print_rows([runtime.to_row() for runtime in runtimes], output_format)
        return

    if source is not None or ProblemOptions.from_keywords(keywords) != ProblemOptions():
        raise PolylandError("--source, and the options that define its problem, are for one landscape.")
    outcomes = warehouse.search(selected_names, algorithms, runs=run_count, budget=budget, seed=seed, target=target)
    if output_format is OutputFormat.TABLE:
        display.print_searches({outcome.name: outcome.runtimes for outcome in outcomes})
    else:
        rows = []
        for outcome in outcomes:
            rows += [{"landscape": outcome.name, **runtime.to_row()} for runtime in outcome.runtimes]
        terminal.print_rows(rows, output_format)
    _report_failures(outcomes)
