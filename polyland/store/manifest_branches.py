"""Builds the queries of the views that have a row for every manifest: ``landscapes`` and ``features``."""

import json
from typing import Any

from polyland.store.best_policy import find_searched_best_policy
from polyland.store.catalog import LandscapeSnapshot
from polyland.store.database import load_sql
from polyland.store.metric_definitions import FUNNEL_METRICS, METRIC_DEFINITIONS, SAMPLED_METRICS
from polyland.store.scans import build_literal_query, build_table_scan, prepend_ctes
from polyland.store.schema import VIEWS

_MANIFEST_FEATURE_COLUMNS = {
    "tags": VIEWS["features"].columns["tags"],
    "coverage": "VARCHAR",
    "is_slice": "BOOLEAN",
    "escape_distance": "BIGINT",
    "sampled_escape_distance": "BIGINT",
    "manifest_networks": "BIGINT",
    "manifest_lonns": "BIGINT",
    "manifest_best_fitness": "DOUBLE",
}


def build_landscape_branches(snapshots: list[LandscapeSnapshot]) -> list[str]:
    """Return the query of the view ``landscapes``, as a list of one branch."""
    rows = [build_landscape_row(snapshot) for snapshot in snapshots]
    return [build_literal_query(rows, VIEWS["landscapes"].columns)]


def build_feature_branches(snapshots: list[LandscapeSnapshot]) -> list[str]:
    """Return the query of the view ``features``, as a list of one branch. An estimate never fills an exact column."""
    column_types = VIEWS["features"].columns
    metric_columns = []
    for name in METRIC_DEFINITIONS:
        metric_columns.append(_build_metric_column(name, "exact", name))
    for name in (*SAMPLED_METRICS, *FUNNEL_METRICS):
        metric_columns.append(_build_metric_column(name, "sampled", f"sampled_{name}"))
    metrics_scan = build_table_scan(snapshots, VIEWS["metrics"].tables, VIEWS["metrics"].columns)
    metric_lists = (
        "SELECT landscape, list(method || ' ' || metric) AS metric_keys, list(value) AS metric_values "
        f"FROM ({metrics_scan}) GROUP BY landscape"
    )
    manifest_rows = [_build_feature_row(snapshot) for snapshot in snapshots]
    ctes = {
        "manifests": build_literal_query(manifest_rows, _MANIFEST_FEATURE_COLUMNS),
        "metric_columns": f"SELECT landscape, {', '.join(metric_columns)} FROM ({metric_lists})",
    }
    query = prepend_ctes(ctes, load_sql("views/features"))
    return [f"SELECT landscape, {', '.join(column_types)} FROM ({query}) ORDER BY landscape"]


def _build_metric_column(metric: str, method: str, column_name: str) -> str:
    """Return the SQL that pivots one metric into the column ``column_name`` of ``features``."""
    sql_type = VIEWS["features"].columns[column_name]
    return f"metric_values[list_position(metric_keys, '{method} {metric}')]::{sql_type} AS {column_name}"


def _build_feature_row(snapshot: LandscapeSnapshot) -> dict[str, Any]:
    """Return the features that a manifest holds, by the names of ``_MANIFEST_FEATURE_COLUMNS``."""
    manifest = snapshot.manifest
    row: dict[str, Any] = {
        "landscape": snapshot.name,
        "tags": manifest.tags,
        "coverage": manifest.coverage.kind,
        "is_slice": manifest.coverage.is_slice,
    }
    if "escape_edges" in manifest.tables:
        row["escape_distance"] = manifest.details["analyse"]["escape_distance"]
    if "sampled_lon" in manifest.details:
        row["sampled_escape_distance"] = manifest.details["sampled_lon"]["escape_distance"]
    counts = manifest.details.get("ingest")
    if counts:
        row["manifest_networks"] = counts["networks"]
        row["manifest_lonns"] = counts["lonns"]
        row["manifest_best_fitness"] = counts["best_fitness"]
        return row
    best = find_searched_best_policy(manifest)
    if best and best.is_proven:
        row["manifest_best_fitness"] = best.fitness
    return row


def build_landscape_row(snapshot: LandscapeSnapshot) -> dict[str, Any]:
    """Return a landscape's row of the view ``landscapes``, by column name."""
    manifest = snapshot.manifest
    problem = manifest.problem
    tie_rule = "exact"
    if problem.tolerance:
        tie_rule = "tolerance"
    elif manifest.merged_value_count:
        tie_rule = "rounding"
    return {
        "landscape": snapshot.name,
        "kind": problem.kind,
        "length": problem.length,
        "size": float(problem.size_exact),
        "size_exact": problem.size_exact,
        "direction": problem.direction,
        "neighbourhood": problem.neighbourhood,
        "horizon": problem.horizon,
        "has_records": manifest.has_records,
        "is_estimated": not manifest.coverage.has_networks,
        "route": manifest.route,
        "alphabet": problem.alphabet,
        "discount": problem.discount,
        "tolerance": problem.tolerance,
        "parameters": json.dumps(problem.parameters, sort_keys=True),
        "source": manifest.provenance["source"],
        "problem_hash": problem.digest,
        "created": manifest.provenance["created"],
        "software": manifest.provenance["software"],
        "is_stale": bool(manifest.stale_artifact_names),
        "coverage": manifest.coverage.kind,
        "ties": tie_rule,
        "floor": manifest.floor,
        "labels": json.dumps(problem.labels) if problem.labels else None,
        "tags": manifest.tags,
        "is_slice": manifest.coverage.is_slice,
    }
