"""Builds the tables of a landscape's results."""

from collections.abc import Mapping, Sequence
from typing import Any

from polyland.analysis.search.runtimes import MIN_SUCCESSES_FOR_INTERVAL, Runtime
from polyland.analysis.summary import (
    Barrier,
    Basin,
    EstimatedBin,
    MetricRow,
    Network,
    OverviewRow,
    ProfilePoint,
    SampledOptimum,
    Summary,
)
from polyland.presentation.formatting import format_omissions
from polyland.presentation.number_formats import (
    BELOW_FLOOR_LABEL,
    format_estimated_percent,
    format_fitness_range,
    format_number,
    format_percent,
    format_share,
    format_target,
)
from polyland.presentation.view_models.table import Table
from polyland.spaces.counts import format_count, format_serialised_count
from polyland.store.coverage import Coverage
from polyland.store.metric_definitions import FUNNEL_METRICS

NETWORK_HEADERS = ("network", "fitness", "size", "share", "optimum")
NUMERIC_NETWORK_HEADERS = ("network", "fitness", "size", "share")

_OVERVIEW_HEADERS = ("landscape", "kind", "policies", "best", "networks", "LONNs", "method")
_BASIN_HEADERS = ("LONN", "fitness", "size", "reach", "reach share", "expected size", "expected share")
_BASIN_NOTE = (
    "Reach counts the policies with a path to the LONN that never worsens. "
    "Expected size counts those from which best-improvement hill climbing ends there."
)
_RUNTIME_NOTE = (
    "In brackets: 95% intervals. Expected evaluations are all evaluations, of failed runs too, divided by the "
    "successes: the cost of restarting whenever the budget is exhausted."
)
_MAX_POLICY_CELL_LENGTH = 24
_ELLIPSIS = "..."
_MAX_COMPLEMENT_SHARE = 1e-4
"""Below this non-neutral share, neutrality is displayed as 1 minus that share, since its own digits are all nines."""
_MIN_EVALUATIONS_WITHOUT_DECIMALS = 100


def build_overview_table(rows: Sequence[tuple[Any, ...]]) -> Table:
    """Build the list of landscapes from rows fetched from ``Warehouse.overview``."""
    return Table(
        title="Landscapes",
        headers=_OVERVIEW_HEADERS,
        rows=[_format_overview_row(row) for row in rows],
        numeric_headers=("policies", "best", "networks", "LONNs"),
    )


def _format_overview_row(row: tuple[Any, ...]) -> list[str]:
    """Return the cells, under ``_OVERVIEW_HEADERS``, of a row fetched from ``Warehouse.overview``."""
    overview = OverviewRow(*row)
    result_cells = ["", "", ""]
    if overview.best_fitness is not None:
        result_cells[0] = format_number(overview.best_fitness)
    elif overview.best_found is not None:
        result_cells[0] = f"{format_number(overview.best_found)} (unproven)"
    if overview.network_count is not None:
        result_cells[1:] = [f"{overview.network_count:,}", f"{overview.lonn_count:,}"]
    method = Coverage(overview.coverage_kind, overview.floor, overview.is_slice).label
    if overview.has_records:
        method += ", records"
    if overview.is_stale:
        method += ", stale"
    return [overview.landscape, overview.kind, format_serialised_count(overview.size_exact), *result_cells, method]


def build_distribution_table(summary: Summary, policy_count: int) -> Table:
    """Build the exact fitness distribution of a space of ``policy_count`` policies, best first."""
    largest_size = max(fitness_bin.size for fitness_bin in summary.bins)
    rows = []
    bar_lengths: list[float | None] = []
    for fitness_bin in summary.bins:
        fitness = format_fitness_range(fitness_bin.lowest, fitness_bin.highest)
        rows.append([fitness, fitness_bin.outcome, *_format_size_cells(fitness_bin.size, policy_count)])
        bar_lengths.append(fitness_bin.size / largest_size)
    if summary.below_floor_size:
        rows.append([BELOW_FLOOR_LABEL, "below-floor", *_format_size_cells(summary.below_floor_size, policy_count)])
        bar_lengths.append(None)

    return Table(
        title="Distribution",
        subtitle=f"{summary.level_count:,} levels, binned" if summary.is_binned else "",
        headers=("fitness", "outcome", "size", "share"),
        rows=rows,
        numeric_headers=("fitness", "size", "share"),
        bar_lengths=bar_lengths,
    )


def build_estimates_table(bins: Sequence[EstimatedBin]) -> Table:
    """Build the estimated fitness distribution."""
    largest_share = max(fitness_bin.share for fitness_bin in bins)
    is_binned = any(fitness_bin.lowest != fitness_bin.highest for fitness_bin in bins)
    return Table(
        title="Estimated distribution",
        subtitle="binned" if is_binned else "",
        headers=("fitness", "outcome", "share", "95% interval"),
        rows=[_format_estimate_row(fitness_bin) for fitness_bin in bins],
        numeric_headers=("fitness", "share"),
        bar_lengths=[fitness_bin.share / largest_share for fitness_bin in bins],
    )


def _format_estimate_row(fitness_bin: EstimatedBin) -> list[str]:
    """Return the fitness, outcome, share and interval cells of an estimated bin."""
    interval = "too few effective samples"
    if fitness_bin.interval:
        low, high = (format_percent(bound) for bound in fitness_bin.interval)
        # Near 100%, both bounds may have the same text.
        interval = low if low == high else f"{low} to {high}"
    fitness = format_fitness_range(fitness_bin.lowest, fitness_bin.highest)
    return [fitness, fitness_bin.outcome, format_estimated_percent(fitness_bin.share), interval]


def build_profile_table(profile: Sequence[ProfilePoint]) -> Table:
    """Build the neutrality profile, with one row per step size."""
    rows = []
    for point in profile:
        interval = f"{format_percent(point.low)} to {format_percent(point.high)}"
        rows.append([f"{point.step:g}", f"~{format_percent(point.neutrality)}", interval])
    return Table(title="Neutrality profile", headers=("step", "neutrality", "95% interval"), rows=rows)


def build_sampled_optima_table(optima: Sequence[SampledOptimum], optimum_count: int) -> Table:
    """Build the table of the best of the ``optimum_count`` optima of a sampled LON."""
    rows = []
    for optimum in optima:
        plateau = "yes" if optimum.is_on_plateau else "no"
        fitness = format_number(optimum.fitness)
        rows.append(
            [str(optimum.optimum), fitness, f"{optimum.visit_count:,}", plateau, truncate_policy(optimum.policy)]
        )
    return Table(
        title="Sampled optima, an estimate",
        subtitle=format_top_count(len(rows), optimum_count),
        headers=("optimum", "fitness", "visits", "on a plateau", "policy"),
        rows=rows,
        numeric_headers=("optimum", "fitness", "visits"),
    )


def build_networks_table(summary: Summary, policy_count: int) -> Table:
    """Build the table of the best neutral networks in a space of ``policy_count`` policies."""
    rows = [
        [*format_network_row(network, policy_count), truncate_policy(network.representative)]
        for network in summary.top_networks
    ]
    return Table(
        title=f"Neutral networks{summary.coverage.count_qualifier}",
        subtitle=format_top_count(len(rows), summary.networks),
        headers=(*NETWORK_HEADERS, "smallest policy"),
        rows=rows,
        numeric_headers=NUMERIC_NETWORK_HEADERS,
    )


def format_network_row(network: Network, policy_count: int) -> list[str]:
    """Return the cells, under ``NETWORK_HEADERS``, of a network in a space of ``policy_count`` policies."""
    optimum = ""
    if network.is_global:
        optimum = "LONN, global"
    elif network.is_lonn:
        optimum = "LONN"
    size_cells = _format_size_cells(network.size, policy_count)
    return [str(network.number), format_number(network.fitness), *size_cells, optimum]


def truncate_policy(policy: str) -> str:
    """Truncate ``policy`` to ``_MAX_POLICY_CELL_LENGTH`` characters, including an ellipsis."""
    if len(policy) <= _MAX_POLICY_CELL_LENGTH:
        return policy
    return policy[: _MAX_POLICY_CELL_LENGTH - len(_ELLIPSIS)] + _ELLIPSIS


def build_metrics_table(
    metrics: Sequence[MetricRow], method: str, coverage: Coverage, definitions: Mapping[str, str] | None = None
) -> Table:
    """Build the table of a landscape's metrics.

    Args:
        metrics: All the metrics of one method.
        method: "exact" or "sampled".
        coverage: The landscape's coverage. A summit's floor limits only the exact metrics.
        definitions: The text of a third column, by metric name. If it is None, the table has two columns.
    """
    title = f"Metrics ({method})"
    if method == "exact":
        title += coverage.count_qualifier
    headers = ["metric", "value"]
    if definitions is not None:
        headers.append("definition")

    metrics_by_name = {metric.name: metric for metric in metrics}
    rows = []
    for metric in metrics:
        row = [metric.name, format_metric_value(metric.name, metrics_by_name)]
        if definitions is not None:
            row.append(definitions[metric.name])
        rows.append(row)
    return Table(title=title, headers=headers, rows=rows)


def format_metric_value(name: str, metrics_by_name: Mapping[str, MetricRow]) -> str:
    """Format the value of the metric ``name``, or the reason why it has none.

    Args:
        name: The metric to format.
        metrics_by_name: All the metrics of one method, since neutrality is formatted from ``non_neutral_share``.
    """
    metric = metrics_by_name[name]
    if metric.value is None:
        return f"NULL. {metric.note}"
    if name == "best_fitness":
        return format_number(metric.value)
    if metric.stderr is not None:
        return f"{metric.value:.6g} (standard error {metric.stderr:.2g})"
    if name == "neutrality":
        non_neutral_share = metrics_by_name["non_neutral_share"].value
        if non_neutral_share is not None and 0 < non_neutral_share < _MAX_COMPLEMENT_SHARE:
            return f"1 - {non_neutral_share:.4g}"
    text = f"{metric.value:,.0f}" if metric.value % 1 == 0 else f"{metric.value:.6g}"
    if name in FUNNEL_METRICS and metric.note and not metric.is_exact:
        return f"{text}. {metric.note}"
    return text


def build_basins_table(
    basins: Sequence[Basin], lonn_count: int, policy_count: int, omissions: Mapping[str, str] | None = None
) -> Table:
    """Build the table of the basins of the best LONNs.

    Args:
        basins: The basins to list.
        lonn_count: The number of LONNs in the landscape.
        policy_count: The size of the policy space.
        omissions: The reason for each result that the analysis omitted, for the notes.
    """
    return Table(
        title="Basins",
        subtitle=format_top_count(len(basins), lonn_count),
        headers=_BASIN_HEADERS,
        rows=[_format_basin_row(basin, policy_count) for basin in basins],
        notes=[_BASIN_NOTE, *format_omissions(omissions or {})],
        numeric_headers=_BASIN_HEADERS,
    )


def _format_basin_row(basin: Basin, policy_count: int) -> list[str]:
    """Return the cells under ``_BASIN_HEADERS``. The cells of an omitted result are empty."""
    reach_cells = ["", ""]
    if basin.reach is not None:
        reach_cells = _format_size_cells(basin.reach, policy_count)
    expected_cells = ["", ""]
    if basin.expected_size is not None:
        expected_cells = [f"{basin.expected_size:,.1f}", format_percent(basin.expected_size / policy_count)]
    return [str(basin.network), format_number(basin.fitness), format_count(basin.size), *reach_cells, *expected_cells]


def build_barriers_table(barriers: Sequence[Barrier], lonn_count: int) -> Table:
    """Build the table of the barriers of the best of ``lonn_count`` LONNs. Equal saddles are shown if any is tied."""
    has_equal_lonns = any(barrier.has_equal for barrier in barriers)
    headers = ["LONN", "fitness", "saddle", "joins"]
    if has_equal_lonns:
        headers += ["equal saddle", "equal LONN"]
    rows = []
    for barrier in barriers:
        row = [str(barrier.network), format_number(barrier.fitness)]
        row += _format_saddle_cells(barrier.saddle, barrier.joins, barrier.note)
        if has_equal_lonns:
            equal_note = barrier.equal_note if barrier.has_equal else None
            row += _format_saddle_cells(barrier.equal_saddle, barrier.equal_joins, equal_note)
        rows.append(row)
    return Table(
        title="Barriers",
        subtitle=format_top_count(len(barriers), lonn_count),
        headers=tuple(headers),
        rows=rows,
        numeric_headers=("LONN", "fitness"),
    )


def _format_saddle_cells(saddle: float | None, joined_lonn: int | None, note: str | None) -> list[str]:
    """Return the cells of a saddle and of the LONN that it joins. Without a saddle, ``note`` fills the first."""
    if saddle is None:
        return [note or "", ""]
    return [format_number(saddle), str(joined_lonn)]


def build_runtimes_table(runtimes: Sequence[Runtime]) -> Table:
    """Build the table of search results, with one row per algorithm."""
    return Table(
        title="Search",
        headers=("algorithm", "target", "budget", "solved", "success rate", "expected evaluations"),
        rows=[_format_runtime_row(runtime) for runtime in runtimes],
        notes=[_RUNTIME_NOTE],
        numeric_headers=("target", "budget", "solved"),
    )


def _format_runtime_row(runtime: Runtime) -> list[str]:
    """Return the cells of one algorithm's search results."""
    success_interval = f"{format_percent(runtime.success_low)} to {format_percent(runtime.success_high)}"
    return [
        runtime.algorithm,
        format_target(runtime.target),
        "unknown" if runtime.budget is None else f"{runtime.budget:,}",
        f"{runtime.successes:,}/{runtime.runs:,}",
        f"{format_percent(runtime.success_rate)} ({success_interval})",
        _format_expected_evaluations(runtime),
    ]


def _format_expected_evaluations(runtime: Runtime) -> str:
    """Format the expected evaluations with their 95% interval, or with the reason why there is none."""
    expected = runtime.expected_evaluations
    low = runtime.expected_low
    high = runtime.expected_high
    if expected is None:
        return f"no success (over {low:,.0f})"
    if low and high:
        number_format = ",.0f" if low >= _MIN_EVALUATIONS_WITHOUT_DECIMALS else ",.2f"
        return f"{expected:{number_format}} ({low:{number_format}} to {high:{number_format}})"
    reason = "too few successes" if runtime.successes < MIN_SUCCESSES_FOR_INTERVAL else "no variation"
    return f"{expected:,.0f} ({reason} for an interval)"


def _format_size_cells(size: int, policy_count: int) -> list[str]:
    """Return a cell with ``size``, and a cell with its share of ``policy_count``."""
    return [format_count(size), format_share(size, policy_count)]


def format_top_count(row_count: int, total_count: int) -> str:
    """Return the subtitle of a table that lists ``row_count`` of ``total_count`` items, or "" if it lists all."""
    if row_count < total_count:
        return f"top {row_count} of {total_count:,}"
    return ""
