"""The funnels of a sampled LON, and their metrics."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from polyland.analysis.sampled_lon.network import SampledLon
from polyland.analysis.structure.errors import AnalysisLimitError, UndefinedMetricError
from polyland.analysis.structure.funnels import MonotonicLon, WeightedEdges
from polyland.analysis.structure.metrics import MetricValue
from polyland.arrow_arrays import Columns
from polyland.execution.resources import Resources

_UNKNOWN_OPTIMUM_NOTE = "The optimum was not known when the LON was sampled."
_BEST_FOUND_NOTE = "Of the best sinks found, which may not be global."


class SampledFunnels(NamedTuple):
    """The funnels of the optima that a run accepted."""

    sink_count: int
    metrics: list[MetricValue]
    columns: Columns | None
    """The table ``sampled_funnels``, or None if it exceeds a limit."""
    omission_reason: str = ""


def find_sampled_funnels(
    lon: SampledLon, has_optimum: bool | None, scratch_directory: Path, resources: Resources
) -> SampledFunnels:
    """Find the funnels. An optimum that was only ever rejected has no known edge, so it is no sink, and is left out.

    Args:
        lon: The sampled LON.
        has_optimum: Whether its best level is the optimum. None if the optimum is unknown.
        scratch_directory: Where DuckDB may spill.
        resources: The threads and the limits.
    """
    # A rejected climb may be continued to a better optimum, so an improving edge does not show that one was accepted.
    is_accepted = (lon.perturbation_count > 0) | (lon.level == 1)
    is_accepted[lon.target[lon.level[lon.target] == lon.level[lon.source]]] = True
    is_monotonic = (lon.level[lon.target] <= lon.level[lon.source]) & is_accepted[lon.target]
    optima = np.flatnonzero(is_accepted)
    sources = lon.source[is_monotonic]
    edges = WeightedEdges(
        source=np.searchsorted(optima, sources),
        target=np.searchsorted(optima, lon.target[is_monotonic]),
        weight=lon.transition_count[is_monotonic] / lon.perturbation_count[sources],
    )
    monotonic_lon = MonotonicLon(lon.level[optima], edges, scratch_directory, resources)
    sink_count = monotonic_lon.sinks.size
    metrics = [MetricValue("funnels", float(sink_count)), *_list_global_metrics(monotonic_lon, has_optimum)]
    try:
        rows = monotonic_lon.compute_funnels()
    except AnalysisLimitError as error:
        return SampledFunnels(sink_count, metrics, None, str(error))
    numbers = optima + 1
    columns = {"optimum": numbers[rows.optimum], "sink": numbers[rows.sink], "node": numbers[rows.node]}
    return SampledFunnels(sink_count, metrics, columns)


def _list_global_metrics(monotonic_lon: MonotonicLon, has_optimum: bool | None) -> list[MetricValue]:
    """Return the metrics ``global_funnels`` and ``global_sink_strength``."""
    if has_optimum is False:
        note = "No run reached the optimum."
        return [MetricValue("global_funnels", 0.0, note), MetricValue("global_sink_strength", 0.0, note)]
    global_funnels = MetricValue("global_funnels", None, _UNKNOWN_OPTIMUM_NOTE)
    strength_note: str | None = _BEST_FOUND_NOTE
    if has_optimum:
        global_funnels = MetricValue("global_funnels", float(monotonic_lon.count_global_sinks()))
        strength_note = None
    try:
        strength = MetricValue("global_sink_strength", monotonic_lon.compute_global_sink_strength(), strength_note)
    except UndefinedMetricError as error:
        strength = MetricValue("global_sink_strength", None, str(error))
    return [global_funnels, strength]
