"""Builds the tables that have one or a few rows for each of many landscapes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from polyland.analysis.search.runtimes import Runtime
from polyland.analysis.summary import MetricRow
from polyland.presentation.metric_data import LandscapeMetrics
from polyland.presentation.view_models.table import Table
from polyland.presentation.view_models.tables import build_runtimes_table, format_metric_value
from polyland.store.coverage import SUMMIT_COUNT_CAVEAT

COMPARED_METRICS = ("networks", "lonns", "global_optima", "funnels", "neutrality", "autocorrelation", "fdc")
MISSING_CELL = "–"


def format_metric_cells(metric_names: Sequence[str], row_by_metric: Mapping[str, MetricRow]) -> list[str]:
    """Return one cell for each of ``metric_names``, with a dash for one that is absent or NULL."""
    cells = []
    for name in metric_names:
        has_value = name in row_by_metric and row_by_metric[name].value is not None
        cells.append(format_metric_value(name, row_by_metric) if has_value else MISSING_CELL)
    return cells


def build_analyses_table(landscapes: Sequence[LandscapeMetrics]) -> Table:
    """Build the table of the main exact metrics. The column ``method`` appears if a landscape is a summit."""
    metric_names = ("best_fitness", *COMPARED_METRICS)
    has_summit = any(landscape.snapshot.manifest.floor is not None for landscape in landscapes)
    rows = []
    for landscape in landscapes:
        row = [landscape.snapshot.name, *format_metric_cells(metric_names, landscape.exact)]
        if has_summit:
            row.append(landscape.snapshot.manifest.coverage.label)
        rows.append(row)

    headers = ["landscape", *metric_names]
    notes = ["The view features has every metric, and the view metrics says why one is missing."]
    if has_summit:
        headers.append("method")
        notes.append(SUMMIT_COUNT_CAVEAT)
    return Table(title="Metrics", headers=headers, rows=rows, notes=notes, numeric_headers=metric_names)


def build_searches_table(runtimes_by_name: Mapping[str, Sequence[Runtime]]) -> Table:
    """Build the table of search results, with one row per landscape and algorithm."""
    rows = []
    for name, runtimes in runtimes_by_name.items():
        rows += [[name, *row] for row in build_runtimes_table(runtimes).rows]
    table = build_runtimes_table([])
    return replace(table, headers=["landscape", *table.headers], rows=rows)
