"""Reads the best known policy of a landscape, and its optimum if that is proven."""

import warnings

import numpy as np

from polyland.array_types import DigitArray
from polyland.errors import PolylandWarning, SettingError
from polyland.execution.resources import Resources
from polyland.store.best_policy import BestPolicy, find_searched_best_policy
from polyland.store.catalog import LandscapeSnapshot
from polyland.store.database import acquire_connection
from polyland.store.views import build_landscape_query


def read_best_policy(snapshot: LandscapeSnapshot) -> BestPolicy | None:
    """Return the landscape's row of the view ``optimum`` that is not stochastic, or None if it has none."""
    if not snapshot.manifest.coverage.has_networks:
        return find_searched_best_policy(snapshot.manifest)
    with acquire_connection(snapshot.directory.parent, Resources(), 1) as connection:
        view = connection.sql(build_landscape_query(connection, snapshot, "optimum"))
        (row,) = view.filter("NOT is_stochastic").project("policy, fitness, bound, is_proven").fetchall()
    return BestPolicy(*row)


def read_optimum(snapshot: LandscapeSnapshot) -> tuple[float | None, str]:
    """Return the optimum and the letters of a policy that has it, or ``(None, "")`` if no optimum is proven."""
    best = read_best_policy(snapshot)
    if best is None or not best.is_proven:
        return None, ""
    return best.fitness, best.policy


def require_best_policy(snapshot: LandscapeSnapshot) -> DigitArray:
    """Return the (entry_count,) digits of the best known policy, with a warning if it is not proven optimal.

    Raises:
        SettingError: If no such policy is stored.
    """
    best = read_best_policy(snapshot)
    if best is None:
        advice = "Give a policy, or run optimise if it is a tabular problem."
        if "sampled_lon" in snapshot.manifest.details:
            advice = "Give a policy, such as the first of the view sampled_optima."
        raise SettingError(f"No optimal policy of '{snapshot.name}' is known. {advice}", "policy")
    if not best.is_proven:
        message = (
            f"This is the best policy found for '{snapshot.name}'. It is not proven optimal: the gap is {best.gap:.6g}."
        )
        warnings.warn(message, PolylandWarning, stacklevel=1)
    return np.array(snapshot.manifest.problem.space.parse_digits(best.policy), np.uint8)
