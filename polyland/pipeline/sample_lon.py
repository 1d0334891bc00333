"""Samples a local optima network, and publishes it."""

import numpy as np

from polyland.analysis.lookup.fitness_lookup import FitnessLookup
from polyland.analysis.optimisation.optimum import read_optimum
from polyland.analysis.sampled_lon.funnels import SampledFunnels, find_sampled_funnels
from polyland.analysis.sampled_lon.network import SampledLon, build_sampled_lon
from polyland.analysis.sampled_lon.options import LonOptions
from polyland.analysis.sampled_lon.runs import run_local_searches
from polyland.analysis.search.scorer import Scorer, create_scorer
from polyland.analysis.structure.metrics import store_metrics
from polyland.execution.pool import open_thread_pool
from polyland.execution.resources import Resources
from polyland.pipeline import publishing
from polyland.pipeline.sample import confirm_user_code, publish_estimates
from polyland.problems.problem import Problem
from polyland.problems.ties import resolve_threshold
from polyland.readers.loader import LoadedSource
from polyland.store import parquet
from polyland.store.artifacts import SAMPLED_LON
from polyland.store.catalog import Catalog, LandscapeSnapshot
from polyland.store.details import SampledLonDetails
from polyland.store.files import DataFile, Stage
from polyland.store.manifest import Manifest


def sample_lon(
    catalog: Catalog,
    resources: Resources,
    source: LoadedSource,
    name: str,
    options: LonOptions,
    *,
    may_replace: bool = False,
) -> LandscapeSnapshot:
    """Sample the LON of ``source``, and store it in the landscape ``name`` in place of any earlier one.

    Returns:
        The landscape as published.

    Raises:
        PolylandError: If the work exceeds a limit, or the name holds another problem and ``may_replace`` is not set.
    """
    with open_thread_pool(resources) as pool:
        source = confirm_user_code(catalog, pool, source, name, may_replace=may_replace)
        problem = source.problem
        scorer = create_scorer(problem)
        trace = run_local_searches(scorer, options, pool)
        with resources.progress("Merging the optima", None, ""):
            lon = build_sampled_lon(problem, scorer, trace, pool)

    def add_results(manifest: Manifest, stage: Stage) -> Manifest:
        """Find the funnels, write the tables to ``stage``, and return ``manifest`` with them."""
        snapshot = publishing.match_entry(catalog, catalog.find_entry(name), problem, may_replace=may_replace)
        has_optimum = None if snapshot is None else _has_optimum(snapshot, problem, lon)
        funnels = find_sampled_funnels(lon, has_optimum, catalog.root, resources)
        details = _create_details(options, scorer, lon, funnels)
        tables = _write_tables(stage, scorer, lon, funnels)
        manifest = manifest.remove_tables(*SAMPLED_LON.tables).add_tables(tables, {"sampled_lon": details})
        return manifest.mark_current(SAMPLED_LON.name)

    return publish_estimates(catalog, resources, source, name, add_results, may_replace=may_replace)


def _has_optimum(snapshot: LandscapeSnapshot, problem: Problem, lon: SampledLon) -> bool | None:
    """Return whether the best level of ``lon`` is the landscape's optimum, or None if that is unknown."""
    optimum, _ = read_optimum(snapshot)
    if optimum is None:
        return None
    description = problem.description
    best_fitness = lon.fitness[:1]
    if description.tolerance:  # The stored fitness of a level depends on all of its values.
        best_fitness = FitnessLookup(snapshot, snapshot.load_environment()).get_batch_fitness(lon.policy[:1])
    threshold = resolve_threshold(optimum, best_fitness, description.sign, problem.relative_error)
    return bool(description.is_at_or_above(float(best_fitness[0]), threshold))


def _create_details(options: LonOptions, scorer: Scorer, lon: SampledLon, funnels: SampledFunnels) -> SampledLonDetails:
    """Return the JSON object for the manifest."""
    details: SampledLonDetails = {
        "runs": options.run_count,
        "stall": options.max_stalled_climbs,
        "drift": options.max_drift_steps,
        "escape_distance": options.escape_distance,
        "seed": options.seed,
        "funnels": funnels.sink_count,
        "continued_climbs": lon.continued_climb_count,
        "best": [float(lon.fitness[0]), scorer.format_policies(lon.policy[:1])[0].as_py()],
    }
    if funnels.omission_reason:
        details["funnels_left_out"] = funnels.omission_reason
    return details


def _write_tables(stage: Stage, scorer: Scorer, lon: SampledLon, funnels: SampledFunnels) -> dict[str, list[DataFile]]:
    """Write the tables of a sampled LON to ``stage``, and return their files."""
    optimum_columns = {
        "optimum": np.arange(1, lon.level.size + 1),
        "policy": scorer.format_policies(lon.policy),
        "fitness": lon.fitness,
        "visit_count": lon.visit_count,
        "level": lon.level,
        "perturbation_count": lon.perturbation_count,
        "is_on_plateau": lon.is_on_plateau,
    }
    edge_columns = {"source": lon.source + 1, "target": lon.target + 1, "transition_count": lon.transition_count}
    tables = {
        "sampled_optima": parquet.stage_table(stage, "sampled_optima", optimum_columns),
        "sampled_lon_edges": parquet.stage_table(stage, "sampled_lon_edges", edge_columns),
        "sampled_lon_metrics": store_metrics(stage, "sampled_lon_metrics", funnels.metrics, "sampled"),
    }
    if funnels.columns is not None:
        tables["sampled_funnels"] = parquet.stage_table(stage, "sampled_funnels", funnels.columns)
    return tables
