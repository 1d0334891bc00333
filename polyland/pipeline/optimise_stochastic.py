"""Searches for the best stochastic policy of a tabular problem, and publishes it with a bound and with the runs."""

import math
import time
import warnings
from collections.abc import Callable

import numpy as np

from polyland.analysis.optimisation.optimum import read_best_policy
from polyland.analysis.stochastic.ascent import AscentRuns
from polyland.analysis.stochastic.multistart import MultistartResult, MultistartSearch, flag_same_optimum, group_optima
from polyland.analysis.stochastic.optima import decode_stored_policy, has_deterministic_optimum
from polyland.analysis.stochastic.policy_format import format_stochastic_policies, format_stochastic_policy
from polyland.array_types import Float64Array
from polyland.arrow_arrays import create_dictionary_array
from polyland.defaults import ROUNDING_TOLERANCE
from polyland.errors import LimitError, PolylandWarning, SourceError, StoreError, format_option
from polyland.execution.pool import open_thread_pool
from polyland.execution.progress import report_status
from polyland.execution.resources import Resources
from polyland.pipeline import publishing
from polyland.pipeline.optimise import INTERRUPTION_MESSAGE
from polyland.problems.stochastic.evaluator import StochasticEvaluator
from polyland.problems.tabular.problem import TabularProblem
from polyland.routes.optimum.root import solve_root
from polyland.store import parquet, writing
from polyland.store.artifacts import STOCHASTIC
from polyland.store.best_policy import GRADIENT_ALGORITHM, BestPolicy, find_stochastic_best_policy
from polyland.store.catalog import Catalog, LandscapeSnapshot
from polyland.store.details import StochasticDetails
from polyland.store.files import DataFile, Stage

_MAX_STORED_PROBABILITIES = 100_000_000


def optimise_stochastic_policy(
    catalog: Catalog,
    resources: Resources,
    snapshot: LandscapeSnapshot,
    *,
    start_count: int,
    time_limit_seconds: float,
    start_time: float,
    on_progress: Callable[[float, float], None] | None = None,
) -> LandscapeSnapshot:
    """Run gradient ascent on a landscape that has a tabular model and a best policy. The runs replace earlier ones.

    Args:
        catalog: The warehouse.
        resources: The threads and the progress reporter.
        snapshot: The landscape.
        start_count: The number of random starts.
        time_limit_seconds: The time after ``start_time`` at which the runs stop. They get at least half of it.
        start_time: A value of ``time.monotonic``.
        on_progress: Called during the search with the best fitness and the bound.

    Returns:
        The landscape as published. Its stochastic policy is at least as good as every policy that it had.
    """
    environment = snapshot.load_environment()
    if environment is None:
        raise SourceError(f"{format_option('stochastic', True)} needs a tabular model, and '{snapshot.name}' has none.")
    lattice_best = read_best_policy(snapshot)
    assert lattice_best is not None
    evaluator = StochasticEvaluator(environment)
    sign = evaluator.sign
    digits = np.array(environment.space.parse_digits(lattice_best.policy), np.uint8)
    known_policies = [evaluator.actions.convert_to_probabilities(digits)]
    _check_start_count(start_count, known_policies[0])
    stored_best = find_stochastic_best_policy(snapshot.manifest)
    if stored_best is not None:
        known_policies.append(decode_stored_policy(stored_best.policy))
    bound, proof_score = _compute_bound(environment, lattice_best)
    # This compiles the kernels. Neither that nor a slow first search may take the half that is left for the runs.
    evaluator.compute_gradients(known_policies[0][None])
    deadline = max(start_time + time_limit_seconds, time.monotonic() + time_limit_seconds / 2)

    with open_thread_pool(resources) as pool, resources.progress("Ascending", None, "") as advance:

        def report_progress(run_fitness: float) -> None:
            """Pass the state of the search to the progress reporter and to ``on_progress``."""
            fitness = sign * max(sign * run_fitness, sign * lattice_best.fitness)
            report_status(advance, f"best {fitness:.9g}, bound {bound:.9g}")
            if on_progress is not None:
                on_progress(fitness, bound)

        search = MultistartSearch(evaluator, known_policies, deadline)
        result = search.run_starts(start_count, pool, report_progress)

    policy, fitness = _select_best_policy(known_policies[0], lattice_best.fitness, result, sign)
    text = format_stochastic_policy(policy)
    with publishing.edit_landscape(catalog, snapshot.name, resources.progress) as (current, stage):
        # Another writer may have changed the landscape during the search.
        if current.manifest.problem.digest != snapshot.manifest.problem.digest:
            raise StoreError(f"'{snapshot.name}' was replaced by another problem during the search.")
        stored_best = find_stochastic_best_policy(current.manifest)
        is_stored_valid = not STOCHASTIC.is_stale(current.manifest)
        if stored_best is not None and is_stored_valid and sign * stored_best.fitness >= sign * fitness:
            text = stored_best.policy
            fitness = stored_best.fitness
        is_proven = sign * fitness >= proof_score
        details: StochasticDetails = {
            "time_limit": time_limit_seconds,
            "starts": start_count,
            "policy": text,
            "fitness": fitness,
            "bound": fitness if is_proven else sign * max(sign * bound, sign * fitness),
            "is_proven": is_proven,
            "optima": group_optima(result.runs, sign),
        }
        # A search in which no run converged must not erase the optima of an earlier one.
        is_earlier_kept = stored_best is not None and not STOCHASTIC.needs_rebuild(current) and not details["optima"]
        if is_earlier_kept and current.manifest.details["stochastic"]["optima"]:
            earlier = current.manifest.details["stochastic"]
            details.update(
                {"time_limit": earlier["time_limit"], "starts": earlier["starts"], "optima": earlier["optima"]}
            )
            files = current.manifest.tables["gradient_runs"]
        else:
            files = _write_runs(stage, result.runs, fitness)
        manifest = current.manifest.add_tables({"gradient_runs": files}, {"stochastic": details})
        published = writing.publish_manifest(current.name, stage, manifest.mark_current(STOCHASTIC.name))
    if result.was_interrupted:
        warnings.warn(INTERRUPTION_MESSAGE, PolylandWarning, stacklevel=1)
    elif not is_proven and not result.runs.is_converged.any():
        message = (
            f"No run of gradient ascent converged. A longer {format_option('time_limit')} may find a better policy."
        )
        warnings.warn(message, PolylandWarning, stacklevel=1)
    return published


def _check_start_count(start_count: int, policy: Float64Array) -> None:
    """Raise ``LimitError`` if ``start_count`` policies of the size of ``policy`` are too many to store."""
    max_start_count = _MAX_STORED_PROBABILITIES // policy.size
    if start_count > max_start_count:
        raise LimitError(
            f"A policy here has {policy.size:,} probabilities, so {format_option('starts')} can be at most "
            f"{max_start_count:,}; got {start_count:,}.",
            "starts",
        )


def _compute_bound(environment: TabularProblem, lattice_best: BestPolicy) -> tuple[float, float]:
    """Return a fitness that no stochastic policy exceeds, and the score from which a policy is proven optimal.

    The bound of branch and bound holds only for the policies of the landscape. That of its root holds for all.
    """
    sign = environment.description.sign
    if lattice_best.is_proven and has_deterministic_optimum(environment):
        return lattice_best.fitness, sign * lattice_best.fitness
    root = solve_root(environment)
    pruning_offset = root.model.pruning_offset
    # The offset is negative where the rounding error of the bound is too large to ignore.
    return float(sign * (root.bound + max(-pruning_offset, 0))), float(root.bound - pruning_offset)


def _select_best_policy(
    policy: Float64Array, fitness: float, result: MultistartResult, sign: int
) -> tuple[Float64Array, float]:
    """Return ``policy`` and its ``fitness``, unless a run of ``result`` is better by more than rounding error."""
    for runs in (result.runs, *result.refinements):
        row = (sign * runs.fitness).argmax()
        run_fitness = float(runs.fitness[row])
        if sign * run_fitness > sign * fitness and not math.isclose(run_fitness, fitness, rel_tol=ROUNDING_TOLERANCE):
            policy = runs.policies[row]
            fitness = run_fitness
    return policy, fitness


def _write_runs(stage: Stage, runs: AscentRuns, best_fitness: float) -> list[DataFile]:
    """Write ``runs`` with the columns of the view ``search_runs``. A run is solved if it reaches ``best_fitness``."""
    run_count = len(runs.fitness)
    columns = {
        "algorithm": create_dictionary_array(np.zeros(run_count, np.int32), [GRADIENT_ALGORITHM]),
        "run": np.arange(1, run_count + 1),
        "evaluations": runs.evaluation_counts,
        "best_fitness": runs.fitness,
        "solved": flag_same_optimum(runs.fitness, best_fitness),
        "best_policy": format_stochastic_policies(runs.policies).combine_chunks(),
    }
    return parquet.stage_table(stage, "gradient_runs", columns)
