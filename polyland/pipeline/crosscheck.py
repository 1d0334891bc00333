"""Recomputes a landscape's networks by the route that did not find them, and compares the two results."""

import tempfile
from dataclasses import replace
from pathlib import Path

from polyland.execution.pool import open_thread_pool
from polyland.execution.resources import Resources
from polyland.pipeline.routes import ROUTES
from polyland.problems.tabular.problem import TabularProblem
from polyland.routes.networks import compute_and_store_networks
from polyland.routes.route import RouteContext, RouteScope
from polyland.store.catalog import LandscapeSnapshot
from polyland.store.database import Connection, escape_path, open_connection, run_sql
from polyland.store.files import Stage
from polyland.store.views import build_landscape_query

_COMPARED_VIEWS = ("distribution", "networks")


def compare_with_other_route(
    snapshot: LandscapeSnapshot, environment: TabularProblem, resources: Resources
) -> list[str]:
    """Recompute a landscape that has records in a temporary directory, and compare the results.

    Returns:
        One message for each table that differs.

    Raises:
        TooManyBehavioursError: If the other route is the behaviours route, and the problem exceeds its limit.
    """
    with tempfile.TemporaryDirectory() as temporary_name:
        temporary_directory = Path(temporary_name)
        recomputed = _recompute_by_other_route(snapshot, environment, resources, temporary_directory)
        with open_connection(temporary_directory, resources) as connection:
            differing_tables = _find_differing_tables(connection, snapshot, recomputed)
    return [f"the two routes give different {table}" for table in differing_tables]


def _recompute_by_other_route(
    snapshot: LandscapeSnapshot, environment: TabularProblem, resources: Resources, temporary_directory: Path
) -> LandscapeSnapshot:
    """Run the other route at the stored floor, and return its tables as an unpublished landscape."""
    manifest = snapshot.manifest
    landscape_directory = temporary_directory / "recomputed"
    stage = Stage(landscape_directory / "data")
    stage.scratch_directory.mkdir(parents=True)

    route_class = next(route_class for name, route_class in ROUTES.items() if name != manifest.route)
    scope = RouteScope(floor=manifest.floor, max_behaviours=resources.limits.default_max_behaviours)
    with open_thread_pool(resources) as pool:
        context = RouteContext(stage=stage, pool=pool, resources=resources, requested_tables=frozenset(["members"]))
        tables, _ = compute_and_store_networks(route_class(environment, scope, pool), context)

    # The views convert policy indices to text only for a landscape that lists the table ``policies``, even if empty.
    recomputed_manifest = replace(manifest, tables=tables | {"policies": []})
    return LandscapeSnapshot("recomputed", landscape_directory, recomputed_manifest)


def _find_differing_tables(
    connection: Connection, stored: LandscapeSnapshot, recomputed: LandscapeSnapshot
) -> list[str]:
    """Return the names of the compared tables whose rows differ between the two landscapes."""
    differing_tables = []
    for view_name in _COMPARED_VIEWS:
        # A view from ``create_views`` would warn that each of the two landscapes is a summit.
        stored_rows = connection.sql(build_landscape_query(connection, stored, view_name))
        recomputed_rows = connection.sql(build_landscape_query(connection, recomputed, view_name))
        stored_rows.union(recomputed_rows).create_view(view_name)  # This is UNION ALL.
        ((mismatch_count,),) = run_sql(connection, "verify/view", view_name=view_name)
        if mismatch_count:
            differing_tables.append(view_name)

    stored_path = escape_path(stored.get_paths("members")[0])
    recomputed_path = escape_path(recomputed.get_paths("members")[0])
    ((mismatch_count,),) = run_sql(
        connection, "verify/members", stored_path=stored_path, recomputed_path=recomputed_path
    )
    if mismatch_count:
        differing_tables.append("members")
    return differing_tables
