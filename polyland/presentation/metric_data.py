"""Reads the metrics of many landscapes with one query."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

from polyland.analysis.summary import MetricRow
from polyland.store.catalog import LandscapeSnapshot
from polyland.store.database import Connection, Relation
from polyland.store.schema import METRIC_TABLES
from polyland.store.views import create_views


class LandscapeMetrics(NamedTuple):
    """A landscape, and its rows of the view ``metrics`` by the metric's name."""

    snapshot: LandscapeSnapshot
    exact: dict[str, MetricRow]
    sampled: dict[str, MetricRow]


def query_metrics(connection: Connection, snapshots: Sequence[LandscapeSnapshot]) -> Relation:
    """Create the view ``metrics`` on ``connection``, over only ``snapshots``, and return its rows."""
    create_views(connection, snapshots, ["metrics"])
    return connection.sql("FROM metrics")


def read_landscape_metrics(connection: Connection, snapshots: Sequence[LandscapeSnapshot]) -> list[LandscapeMetrics]:
    """Read the metrics of each of ``snapshots``, in order. The caller reports what is partial, absent or stale."""
    metrics_by_name = {snapshot.name: LandscapeMetrics(snapshot, {}, {}) for snapshot in snapshots}
    snapshots_with_metrics = [snapshot for snapshot in snapshots if snapshot.manifest.tables.keys() & METRIC_TABLES]
    with warnings.catch_warnings(action="ignore"):
        relation = query_metrics(connection, snapshots_with_metrics)
        rows = relation.project("landscape, method, metric, value, stderr, note").fetchall()
    for landscape_name, method, metric_name, value, stderr, note in rows:
        metrics = metrics_by_name[landscape_name]
        row_by_metric = metrics.exact if method == "exact" else metrics.sampled
        row_by_metric[metric_name] = MetricRow(metric_name, value, stderr, note, method == "exact")
    return list(metrics_by_name.values())
