"""Builds the article with which a report of several landscapes opens: ``features``, by tag."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from matplotlib.colors import to_hex

from polyland.analysis.summary import MetricRow
from polyland.errors import SettingError
from polyland.execution.resources import Resources
from polyland.presentation.figures import style, sweep
from polyland.presentation.figures.graphs import model
from polyland.presentation.figures.graphs.model import Graph, Node, Stem, Symbol
from polyland.presentation.metric_data import LandscapeMetrics, read_landscape_metrics
from polyland.presentation.number_formats import format_plural
from polyland.presentation.queries import Row
from polyland.presentation.report.sections import Json, Source, TableSection, serialise_graph
from polyland.presentation.sweep_data import DEFAULT_METRIC, SweepData, ValueKind, build_sweep_data
from polyland.presentation.sweep_layout import SweepLayout, get_value_sort_key, list_varying_keys, plan_sweep_layout
from polyland.presentation.view_models.batches import COMPARED_METRICS, MISSING_CELL
from polyland.presentation.view_models.table import Table
from polyland.presentation.view_models.tables import format_metric_value
from polyland.store.catalog import LandscapeSnapshot
from polyland.store.coverage import SUMMIT_COUNT_CAVEAT
from polyland.store.database import open_connection, quote_literal
from polyland.store.metric_definitions import METRIC_DEFINITIONS
from polyland.store.views import create_views

_METRIC_NAMES = list(dict.fromkeys([DEFAULT_METRIC, "best_fitness", *COMPARED_METRICS, *METRIC_DEFINITIONS]))
_SAMPLED_PREFIX = "sampled_"
_MAX_CHART_POINTS = 30_000
"""The limit on the points of all charts together. The first metric is always drawn."""
_MAX_X_TICK_COUNT = 12
_POINT_AREA = 40
_MEAN_HALF_WIDTH = 0.12
"""Of the mark of a category's mean, in categories."""
_MARKER_BY_KIND = {ValueKind.EXACT: "circle", ValueKind.ESTIMATE: "square", ValueKind.PARTIAL: "triangle"}


@dataclass(frozen=True, kw_only=True)
class Overview:
    """The comparison of a report's landscapes. Landscape ``i`` has the item key ``landscape-i``, counting from 1."""

    features: TableSection
    charts: Sequence[Json]
    """A serialised graph for each ``tag`` that varies and each ``metric``, with its ``caption`` and x axis."""
    chart_note: str
    chart_source: Source


def build_overview(snapshots: Sequence[LandscapeSnapshot], resources: Resources) -> Overview:
    """Build the overview of analysed landscapes, which may come from several warehouses."""
    feature_rows: list[Row] = []
    metrics: list[LandscapeMetrics] = []
    feature_queries = []
    metric_queries = []
    for root, group in groupby(snapshots, key=lambda snapshot: snapshot.directory.parent):
        group_snapshots = list(group)
        snapshot_by_name = {snapshot.name: snapshot for snapshot in group_snapshots}
        distinct_snapshots = list(snapshot_by_name.values())
        condition = f"landscape IN ({', '.join(map(quote_literal, snapshot_by_name))})"
        feature_queries.append(f"FROM features WHERE {condition}")
        metric_queries.append(f"FROM metrics WHERE {condition}")
        # The table marks summits and stale landscapes itself.
        with open_connection(root, resources) as connection, warnings.catch_warnings(action="ignore"):
            create_views(connection, distinct_snapshots, ["features"])
            rows = connection.sql(feature_queries[-1]).to_arrow_table().to_pylist()
            metrics += read_landscape_metrics(connection, distinct_snapshots)
        row_by_name = {row["landscape"]: row for row in rows}
        feature_rows += [row_by_name[snapshot.name] for snapshot in group_snapshots]

    varying_keys = list_varying_keys([snapshot.manifest for snapshot in snapshots])
    number_by_name = {snapshot.name: index + 1 for index, snapshot in enumerate(snapshots)}
    charts: list[Json] = []
    if not varying_keys:
        chart_note = "No tag varies among these landscapes, so there is no chart. polyland tag adds tags."
    elif len(number_by_name) < len(metrics):
        chart_note = "Two warehouses have a landscape of the same name, so there is no chart."
    else:
        charts, chart_note = _build_charts(metrics, varying_keys, number_by_name)
    return Overview(
        features=_build_features_table(snapshots, feature_rows, varying_keys, Source(queries=feature_queries)),
        charts=charts,
        chart_note=chart_note,
        chart_source=Source(queries=metric_queries),
    )


def _build_features_table(
    snapshots: Sequence[LandscapeSnapshot], feature_rows: Sequence[Row], varying_keys: Sequence[str], source: Source
) -> TableSection:
    """Build the table of the tags and of every metric that some landscape has, sorted by tag."""
    all_keys = sorted({key for snapshot in snapshots for key in snapshot.manifest.tags})
    tag_keys = list(dict.fromkeys([*varying_keys, *all_keys]))
    column_names = [*_METRIC_NAMES, *(_SAMPLED_PREFIX + name for name in _METRIC_NAMES)]
    column_names = [name for name in column_names if any(row.get(name) is not None for row in feature_rows)]
    cells_by_key = {}
    for index, (snapshot, row) in enumerate(zip(snapshots, feature_rows, strict=True)):
        method = snapshot.manifest.coverage.label + (", stale" if snapshot.staleness_message else "")
        tag_cells = [snapshot.manifest.tags.get(key, "") for key in tag_keys]
        metric_cells = [_format_feature(row, name) for name in column_names]
        cells_by_key[f"landscape-{index + 1}"] = [snapshot.name, *tag_cells, method, *metric_cells]
    item_keys = sorted(
        cells_by_key, key=lambda key: [get_value_sort_key(cell) for cell in cells_by_key[key][1 : len(tag_keys) + 1]]
    )
    notes = [f"{MISSING_CELL} is NULL, and the view metrics says why. ~ marks an estimate."]
    if any(snapshot.manifest.floor is not None for snapshot in snapshots):
        notes.append(SUMMIT_COUNT_CAVEAT)
    table = Table(
        title="Features",
        headers=["landscape", *tag_keys, "method", *column_names],
        rows=[cells_by_key[key] for key in item_keys],
        notes=notes,
        numeric_headers=column_names,
    )
    return TableSection(table=table, source=source, item_keys=item_keys, is_open=True)


def _format_feature(row: Row, column_name: str) -> str:
    """Format one metric of a row of ``features``."""
    if row[column_name] is None:
        return MISSING_CELL
    prefix = _SAMPLED_PREFIX if column_name.startswith(_SAMPLED_PREFIX) else ""
    metric_name = column_name.removeprefix(prefix)
    names = (metric_name, "non_neutral_share")
    metrics = {name: MetricRow(name, row[prefix + name], None, None, is_exact=not prefix) for name in names}
    text = format_metric_value(metric_name, metrics)
    return f"~{text}" if prefix else text


def _build_charts(
    landscapes: Sequence[LandscapeMetrics], tag_keys: Sequence[str], number_by_name: Mapping[str, int]
) -> tuple[list[Json], str]:
    """Build the figure ``sweep`` for each tag and metric, and return them with a note on those omitted for size."""
    manifests = [landscape.snapshot.manifest for landscape in landscapes]
    layouts = []
    for key in tag_keys:
        try:
            layouts.append(plan_sweep_layout(manifests, key, None))
        except SettingError:
            # There are too many lines, so one line pools them.
            layouts.append(plan_sweep_layout(manifests, key, ""))
    charts: list[Json] = []
    for metric_name in dict.fromkeys([_select_initial_metric(landscapes, layouts[0]), *_METRIC_NAMES]):
        if charts and (len(charts) + len(layouts)) * len(landscapes) > _MAX_CHART_POINTS:
            metrics = format_plural(len({chart["metric"] for chart in charts}), "metric")
            return charts, f"To keep the page small, the chart offers only {metrics}. polyland plot draws any."
        for layout in layouts:
            data = build_sweep_data(landscapes, layout, metric_name)
            if any(point.measurement for point in data.points):
                charts.append(_build_chart(data, number_by_name))
    return charts, "" if charts else "No landscape has a metric, so there is no chart."


def _select_initial_metric(landscapes: Sequence[LandscapeMetrics], layout: SweepLayout) -> str:
    """Return the first metric that varies by more than rounding among ``landscapes``, or else the default one."""
    for metric_name in _METRIC_NAMES:
        points = build_sweep_data(landscapes, layout, metric_name).points
        values = [point.measurement.value for point in points if point.measurement]
        if values and not math.isclose(min(values), max(values)):
            return metric_name
    return DEFAULT_METRIC


def _build_chart(data: SweepData, number_by_name: Mapping[str, int]) -> Json:
    """Convert the lines of the figure ``sweep`` to a serialised graph."""
    layout = data.layout
    x_scale = _XScale(layout)
    lines = sweep.list_sweep_lines(data)
    nodes = []
    stems = []
    legend = []
    for line in lines:
        colour = to_hex(line.line_style.colour)
        if line.label:
            legend.append(Symbol(line.label, "patch", [colour]))
        for series_kind, means in line.means_by_kind.items():
            for run in _list_mean_runs(line, means, layout.is_numeric):
                x_values = [x_scale.normalise_position(position) for position, _mean in run]
                run_means = [mean for _position, mean in run]
                stems.append(Stem(None, x_values, run_means, series_kind is not ValueKind.EXACT, colour))
        for position, points in line.points_by_x.items():
            x = x_scale.normalise_position(position)
            for name, (value, kind, stderr) in points:
                symbol = Symbol("", _MARKER_BY_KIND[kind], [colour if kind is ValueKind.EXACT else "white"])
                nodes.append(Node(number_by_name[name], x, value, value, _POINT_AREA, symbol, ""))
                if stderr:
                    stems.append(Stem(number_by_name[name], [x, x], [value - stderr, value + stderr], colour=colour))
    kinds = sweep.list_value_kinds(data)
    if kinds != [ValueKind.EXACT]:
        for kind in kinds:
            colour = style.DARK_GREY if kind is ValueKind.EXACT else "white"
            legend.append(Symbol(kind.value, _MARKER_BY_KIND[kind], [colour]))

    y_values = [node.y for node in nodes] + [y for stem in stems for y in stem.y_values]
    graph = Graph(
        item_kind="landscape",
        nodes=sorted(nodes, key=lambda node: -node.y),
        stems=stems,
        axis=model.create_fitness_axis(y_values, is_maximised=True)._replace(label=data.metric),
        legend=legend,
        notes=[],
        description=sweep.format_sweep_caption(data, lines),
        queries=[],
    )
    tag_values = list(layout.position_by_value)
    tick_values = [tag_values[index] for index in model.select_tick_indices(len(tag_values), _MAX_X_TICK_COUNT)]
    x_ticks = [
        (x_scale.normalise_position(layout.position_by_value[value]), sweep.truncate_label(value))
        for value in tick_values
    ]
    x_label = sweep.truncate_label(layout.x_key) + (" (log scale)" if x_scale.is_logarithmic else "")
    x_axis = {"label": x_label, "ticks": x_ticks}
    return serialise_graph(graph) | {
        "tag": layout.x_key,
        "metric": data.metric,
        "caption": graph.description,
        "xAxis": x_axis,
    }


class _XScale:
    """Maps the positions of a sweep to [0, 1]."""

    def __init__(self, layout: SweepLayout) -> None:
        positions = list(layout.position_by_value.values())
        self.is_logarithmic = layout.is_numeric and sweep.is_geometric(positions)
        margin = 0 if layout.is_numeric else 0.5
        self._start = self._transform_position(positions[0] - margin)
        self._width = self._transform_position(positions[-1] + margin) - self._start or 1

    def normalise_position(self, position: float) -> float:
        """Return the x of ``position``."""
        return round((self._transform_position(position) - self._start) / self._width, 6)

    def _transform_position(self, position: float) -> float:
        """Return ``position``, or its logarithm on a logarithmic axis."""
        return math.log(position) if self.is_logarithmic else position


def _list_mean_runs(line: sweep.SweepLine, means: Sequence[float], is_numeric: bool) -> list[list[tuple[float, float]]]:
    """Return the (position, mean) pairs of each unbroken run of ``means`` or, for categories, of a mark for each."""
    position_means = list(zip(line.points_by_x, means, strict=True))
    if is_numeric:
        return [list(run) for is_gap, run in groupby(position_means, lambda pair: math.isnan(pair[1])) if not is_gap]
    if not line.has_replicates:
        return []
    return [
        [(position - _MEAN_HALF_WIDTH, mean), (position + _MEAN_HALF_WIDTH, mean)]
        for position, mean in position_means
        if not math.isnan(mean)
    ]
