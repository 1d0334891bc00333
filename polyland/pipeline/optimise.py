"""Searches for the best policy of a tabular problem, and publishes it with a bound."""

import threading
import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from polyland.errors import LimitError, PolylandWarning, SourceError, format_option
from polyland.execution.pool import open_thread_pool
from polyland.execution.progress import report_status
from polyland.execution.resources import Resources
from polyland.pipeline import publishing
from polyland.pipeline.fallback import describe_large_nk, is_large_nk
from polyland.pipeline.ingest import ingest_source
from polyland.pipeline.options import IngestOptions
from polyland.problems.description import NK_KIND
from polyland.problems.tabular.problem import TabularProblem, get_tabular_problem
from polyland.readers.loader import LoadedSource
from polyland.routes.behaviours.precompilation import precompile_optimum_kernels
from polyland.routes.optimum.search import optimise_policy
from polyland.store import writing
from polyland.store.artifacts import INGEST, OPTIMISE
from polyland.store.best_policy import (
    BestPolicy,
    compute_gap,
    find_searched_best_policy,
    list_search_artifacts,
    merge_best_policies,
)
from polyland.store.catalog import Catalog, LandscapeSnapshot
from polyland.store.details import OptimiseDetails
from polyland.store.manifest import Manifest

INTERRUPTION_MESSAGE = "The search was interrupted. The best policy so far is kept."


def optimise_source(
    catalog: Catalog,
    resources: Resources,
    source: LoadedSource,
    name: str,
    *,
    time_limit_seconds: float,
    may_replace: bool = False,
    on_progress: Callable[[float, float], None] | None = None,
    interruption: threading.Event | None = None,
) -> LandscapeSnapshot:
    """Search for the best policy of ``source``, and store it in the landscape ``name`` unless that has a better one.

    There is no search if the landscape has networks or a proven optimum. The lock is held only for publishing.
    A small NK landscape is ingested instead.

    Args:
        catalog: The warehouse.
        resources: The threads and the progress reporter.
        source: The problem to optimise.
        name: A new landscape, or a stored one of the same problem.
        time_limit_seconds: The time after which the search stops.
        may_replace: Whether another problem under ``name`` may be replaced.
        on_progress: Called during the search with the best fitness and the bound.
        interruption: Set if Ctrl-C ends the search.

    Returns:
        The landscape as published.

    Raises:
        PolylandError: If the source has no tabular model, or the name holds another problem.
    """
    if source.problem.kind == NK_KIND and not is_large_nk(source.problem):
        return ingest_source(catalog, resources, source, name, IngestOptions(replace=may_replace))
    environment = _require_tabular_problem(source)
    snapshot = publishing.match_entry(catalog, catalog.find_entry(name), environment, may_replace=may_replace)
    if snapshot is not None and INGEST.was_built(snapshot.manifest):
        return snapshot

    result = None if snapshot is None else _find_current_best_policy(snapshot.manifest, environment)
    if result is None or not result.is_proven:
        stored_best = None if snapshot is None else find_searched_best_policy(snapshot.manifest)
        result = _run_search(environment, resources, time_limit_seconds, stored_best, on_progress, interruption)

    with writing.lock_landscape(catalog, name, resources.progress):
        # Another writer may have changed the landscape during the search.
        snapshot = publishing.match_entry(catalog, catalog.find_entry(name), environment, may_replace=may_replace)
        if snapshot is not None and INGEST.was_built(snapshot.manifest):
            return snapshot
        manifest = snapshot.manifest if snapshot else publishing.create_manifest(source)
        manifest = _add_result(manifest, environment, result, time_limit_seconds)
        stage_key = publishing.compute_stage_key(catalog.limits, environment.description)
        with writing.open_stage(catalog, name, stage_key) as stage:
            manifest = publishing.add_environment_file(manifest, source, stage)
            manifest = publishing.add_recovered_runs(manifest, catalog, name, stage)
            return writing.publish_manifest(name, stage, manifest)


def _require_tabular_problem(source: LoadedSource) -> TabularProblem:
    """Return the tabular model of ``source``, or raise ``PolylandError`` if it has none."""
    if is_large_nk(source.problem):
        raise LimitError(
            f"optimise finds the optimum of nk only by enumeration. {describe_large_nk(source.problem)} "
            f"sample with {format_option('lon_runs', 100)} searches for good policies."
        )
    environment = get_tabular_problem(source.problem)
    if environment is None:
        raise SourceError(
            f"optimise needs a tabular model or a table, and this source is of kind '{source.problem.kind}'. "
            f"ingest gives the optimum of a lattice of weights, with {format_option('levels')}, and sample the best "
            "fitness seen."
        )
    return environment


def _find_current_best_policy(manifest: Manifest, environment: TabularProblem) -> BestPolicy | None:
    """Return the stored best policy, or None if there is none whose fitness and bound are up to date."""
    is_stale = any(artifact.is_stale(manifest) for artifact in list_search_artifacts(manifest))
    if is_stale or manifest.problem.digest != environment.digest:
        return None
    return find_searched_best_policy(manifest)


def _run_search(
    environment: TabularProblem,
    resources: Resources,
    time_limit_seconds: float,
    stored_best: BestPolicy | None,
    on_progress: Callable[[float, float], None] | None,
    interruption: threading.Event | None,
) -> BestPolicy:
    """Search from the policy of ``stored_best``, if any, and report the best fitness, the bound and the gap."""
    initial_policy = None
    if stored_best is not None:
        initial_policy = np.array(environment.space.parse_digits(stored_best.policy), np.uint8)

    with open_thread_pool(resources) as pool, resources.progress("Optimising", None, "") as advance:

        def report_progress(fitness: float, bound: float) -> None:
            """Pass the state of the search to the progress reporter and to ``on_progress``."""
            report_status(advance, f"best {fitness:.9g}, bound {bound:.9g}, gap {compute_gap(fitness, bound):.3g}")
            if on_progress is not None:
                on_progress(fitness, bound)

        precompile_optimum_kernels(environment, pool)
        optimum = optimise_policy(environment, pool, time_limit_seconds, initial_policy, report_progress)

    if optimum.was_interrupted:
        warnings.warn(INTERRUPTION_MESSAGE, PolylandWarning, stacklevel=1)
        if interruption is not None:
            interruption.set()
    policy = environment.space.format_digits(optimum.policy)
    return BestPolicy(policy, float(optimum.fitness), float(optimum.bound), bool(optimum.is_proven))


def _add_result(
    manifest: Manifest, environment: TabularProblem, result: BestPolicy, time_limit_seconds: float
) -> Manifest:
    """Return ``manifest`` with the better policy and the tighter bound, of its own and of ``result``."""
    stored_best = _find_current_best_policy(manifest, environment)
    if stored_best is not None:
        result = merge_best_policies([stored_best, result], environment.description.sign)
    details: OptimiseDetails = {"time_limit": time_limit_seconds}
    if result.is_proven:
        details["optimum"] = [result.fitness, result.policy]
    else:
        details["best"] = [result.fitness, result.policy]
        details["bound"] = result.bound
    manifest = replace(manifest, problem=environment.description)
    manifest = manifest.add_tables({}, {"optimise": details})
    return manifest.mark_current(OPTIMISE.name)
