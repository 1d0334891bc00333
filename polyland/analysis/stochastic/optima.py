"""Reads the optima of stochastic policies that ``optimise`` has stored."""

import json
import math
import warnings
from typing import NamedTuple

import numpy as np

from polyland.analysis.optimisation.optimum import read_best_policy
from polyland.array_types import Float64Array
from polyland.defaults import ROUNDING_TOLERANCE
from polyland.environments.transforms import compute_state_depths
from polyland.errors import PolylandWarning, SettingError, format_option
from polyland.problems.tabular.problem import TabularProblem
from polyland.store.best_policy import GRADIENT_ALGORITHM, BestPolicy, find_stochastic_best_policy
from polyland.store.catalog import LandscapeSnapshot
from polyland.store.database import Connection, run_sql
from polyland.store.views import create_landscape_views


class StochasticOptimum(NamedTuple):
    """A fitness at which runs of gradient ascent have converged."""

    fitness: float
    runs: int
    share: float
    """Of all runs, including those that did not converge."""
    policy: Float64Array
    """(entry_count, action_count) the policy of the best of those runs."""


def decode_stored_policy(text: str) -> Float64Array:
    """Return the (entry_count, action_count) probabilities of a stochastic policy that a landscape stores."""
    return np.array(json.loads(text), np.float64)


def has_deterministic_optimum(environment: TabularProblem) -> bool:
    """Return whether the task is fully observed with an infinite horizon, where randomising never helps."""
    if environment.horizon != math.inf:
        return False
    entries = environment.observation[list(compute_state_depths(environment))]
    return np.unique(entries).size == entries.size


def read_stochastic_reference(snapshot: LandscapeSnapshot, environment: TabularProblem) -> BestPolicy | None:
    """Return the best known policy among all stochastic ones, or None if those have not been searched.

    Its ``policy`` may be letters, since each policy of the landscape is also a stochastic policy.
    """
    lattice_best = read_best_policy(snapshot)
    if lattice_best is not None and has_deterministic_optimum(environment) and lattice_best.is_proven:
        return lattice_best
    best = find_stochastic_best_policy(snapshot.manifest)
    if best is None or lattice_best is None:
        return best
    sign = snapshot.manifest.problem.sign
    if sign * lattice_best.fitness > sign * best.fitness:
        return best._replace(policy=lattice_best.policy, fitness=lattice_best.fitness)
    return best


def compute_regret(fitness: Float64Array, reference: BestPolicy, sign: int) -> Float64Array:
    """Return the difference of each ``fitness`` from ``reference``. It is 0 where that is only rounding error."""
    regret = np.zeros(len(fitness))
    differs = ~np.isclose(fitness, reference.fitness, rtol=ROUNDING_TOLERANCE, atol=0)
    regret[differs] = sign * (reference.fitness - fitness[differs])
    return np.maximum(regret, 0) if reference.is_proven else regret


def require_stochastic_policy(snapshot: LandscapeSnapshot) -> Float64Array:
    """Return the probabilities of the best stochastic policy found, with a warning if it is not proven optimal.

    Raises:
        SettingError: If no such policy is stored.
    """
    best = find_stochastic_best_policy(snapshot.manifest)
    if best is None:
        raise SettingError(
            f"No stochastic policy of '{snapshot.name}' is stored. "
            f"Optimise it with {format_option('stochastic', True)}.",
            "stochastic",
        )
    if not best.is_proven:
        message = f"This is the best stochastic policy found for '{snapshot.name}'. It is not proven optimal."
        warnings.warn(message, PolylandWarning, stacklevel=1)
    return decode_stored_policy(best.policy)


def read_stochastic_optima(connection: Connection, snapshot: LandscapeSnapshot) -> list[StochasticOptimum]:
    """Return the distinct optima of the stored runs, best first. There are none without runs."""
    details = snapshot.manifest.details.get("stochastic")
    if details is None or not details["optima"]:
        return []
    create_landscape_views(connection, snapshot, ["search_runs"])
    best_runs = [optimum["best_run"] for optimum in details["optima"]]
    text_by_run = dict(run_sql(connection, "optimisation/run_policies", algorithm=GRADIENT_ALGORITHM, runs=best_runs))
    run_count = snapshot.manifest.count_rows("gradient_runs")
    return [
        StochasticOptimum(
            fitness=optimum["fitness"],
            runs=optimum["runs"],
            share=optimum["runs"] / run_count,
            policy=decode_stored_policy(text_by_run[optimum["best_run"]]),
        )
        for optimum in details["optima"]
    ]
