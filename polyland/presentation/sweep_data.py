"""Collects the points of the figure ``sweep``, and analyses the landscapes that need it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from polyland.execution.resources import Resources
from polyland.pipeline.stored_batch import analyse_batch
from polyland.presentation.metric_data import LandscapeMetrics, read_landscape_metrics
from polyland.presentation.sweep_layout import SweepLayout, plan_sweep_layout
from polyland.store.best_policy import find_searched_best_policy
from polyland.store.catalog import Catalog, LandscapeSnapshot, UnreadableLandscape, retry_on_concurrent_write
from polyland.store.database import open_connection
from polyland.store.metric_definitions import METRIC_DEFINITIONS
from polyland.validation import validate_choice

DEFAULT_METRIC = "lonns"


class ValueKind(Enum):
    """How far a value can be trusted. The value is its label in the legend."""

    EXACT = "exact"
    ESTIMATE = "estimate"
    PARTIAL = "partial: summit only"


class Measurement(NamedTuple):
    """The value of the metric for one landscape."""

    value: float
    kind: ValueKind = ValueKind.EXACT
    stderr: float | None = None


class SweepPoint(NamedTuple):
    """One landscape that has the tag of the x axis."""

    position: float
    line_values: tuple[str, ...]
    measurement: Measurement | None
    """None if the landscape is omitted, which leaves a gap in its line."""
    name: str


@dataclass(frozen=True, kw_only=True)
class SweepRequest:
    """The arguments of the figure, as the user passed them."""

    names: Sequence[str]
    metric: str | None
    x_key: str | None
    line_key: str | None


@dataclass(frozen=True, kw_only=True)
class SweepData:
    """Everything that the figure shows."""

    metric: str
    definition: str
    layout: SweepLayout
    points: Sequence[SweepPoint]
    omission_by_name: dict[str, str]
    """Why a landscape is not drawn."""
    stale_names: Sequence[str]


@retry_on_concurrent_write
def collect_sweep_data(catalog: Catalog, resources: Resources, request: SweepRequest) -> SweepData:
    """Analyse the requested landscapes where necessary, and read their points.

    Raises:
        SettingError: If the metric or a tag is invalid. Nothing has been analysed then.
    """
    metric_name = validate_choice("metric", request.metric or DEFAULT_METRIC, METRIC_DEFINITIONS)
    omission_by_name = {}
    snapshots = []
    for name in request.names:
        entry = catalog.find_entry(name)
        if isinstance(entry, LandscapeSnapshot):
            snapshots.append(entry)
        else:
            omission_by_name[name] = entry.message if isinstance(entry, UnreadableLandscape) else "It was removed."
    layout = plan_sweep_layout([snapshot.manifest for snapshot in snapshots], request.x_key, request.line_key)

    tagged_snapshots = [snapshot for snapshot in snapshots if layout.x_key in snapshot.manifest.tags]
    exact_names = [snapshot.name for snapshot in tagged_snapshots if snapshot.manifest.coverage.has_networks]
    for outcome in analyse_batch(catalog, resources, exact_names):
        if outcome.error is not None:
            omission_by_name[outcome.name] = f"The analysis failed: {outcome.error}"

    analysed_snapshots = [
        catalog.get_snapshot(snapshot.name) for snapshot in tagged_snapshots if snapshot.name not in omission_by_name
    ]
    with open_connection(catalog.root, resources) as connection:
        metrics_by_name = {item.snapshot.name: item for item in read_landscape_metrics(connection, analysed_snapshots)}
    landscapes = [metrics_by_name.get(snapshot.name, LandscapeMetrics(snapshot, {}, {})) for snapshot in snapshots]
    return build_sweep_data(landscapes, layout, metric_name, omission_by_name)


def build_sweep_data(
    landscapes: Sequence[LandscapeMetrics],
    layout: SweepLayout,
    metric_name: str,
    known_omissions: Mapping[str, str] = frozendict(),
) -> SweepData:
    """Build the points of one metric. ``known_omissions`` says, by name, why a landscape's metrics were not read."""
    points = []
    omission_by_name = dict(known_omissions)
    stale_names = []
    for landscape in landscapes:
        name = landscape.snapshot.name
        manifest = landscape.snapshot.manifest
        if layout.x_key not in manifest.tags:
            omission_by_name[name] = f"The tag {layout.x_key} is missing."
            continue
        measurement = None
        measurement_or_reason = known_omissions.get(name) or _find_measurement(landscape, metric_name)
        if isinstance(measurement_or_reason, str):
            omission_by_name[name] = measurement_or_reason
        else:
            measurement = measurement_or_reason
        if landscape.snapshot.staleness_message:
            stale_names.append(name)
        position = layout.position_by_value[manifest.tags[layout.x_key]]
        points.append(SweepPoint(position, layout.get_line_values(manifest), measurement, name))
    return SweepData(
        metric=metric_name,
        definition=METRIC_DEFINITIONS[metric_name],
        layout=layout,
        points=points,
        omission_by_name=omission_by_name,
        stale_names=stale_names,
    )


def _find_measurement(metrics: LandscapeMetrics, metric_name: str) -> Measurement | str:
    """Return the exact value of a metric, or else its estimate, or else the reason why it has neither."""
    manifest = metrics.snapshot.manifest
    exact_row = metrics.exact.get(metric_name)
    sampled_row = metrics.sampled.get(metric_name)
    is_optimum = metric_name == "best_fitness"
    best = find_searched_best_policy(manifest) if is_optimum else None
    if exact_row is not None and exact_row.value is not None:
        is_partial = manifest.floor is not None and not is_optimum
        measurement = Measurement(exact_row.value, ValueKind.PARTIAL if is_partial else ValueKind.EXACT)
    elif sampled_row is not None and sampled_row.value is not None:
        measurement = Measurement(sampled_row.value, ValueKind.ESTIMATE, sampled_row.stderr)
    elif best is not None and best.is_proven:
        measurement = Measurement(best.fitness)
    else:
        row = exact_row or sampled_row
        if row is not None:
            return f"The value is NULL. {row.note}"
        return "The optimum is not proven." if is_optimum else f"There are no networks ({manifest.coverage.label})."
    return measurement if math.isfinite(measurement.value) else "The value is infinite."
