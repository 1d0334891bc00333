"""The routes that an ingest can take, by the name that the option ``route`` and the manifest use."""

from collections.abc import Callable

from polyland.execution.pool import Pool
from polyland.problems.problem import Problem
from polyland.routes.records.route import RecordsRoute
from polyland.routes.route import Route, RouteScope
lazy from polyland.routes.behaviours.route import BehavioursRoute


def _create_behaviours_route(problem: Problem, scope: RouteScope, pool: Pool) -> Route:
    """Construct the behaviours route. This defers the import of its kernels, which a table does not need."""
    return BehavioursRoute(problem, scope, pool)


ROUTES: dict[str, Callable[[Problem, RouteScope, Pool], Route]] = {
    "records": RecordsRoute,
    "behaviours": _create_behaviours_route,
}
