"""Samples a problem, and publishes the estimates."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from polyland.analysis.sampling.estimation import LandscapeEstimate, estimate_landscape
from polyland.analysis.sampling.sample_size import choose_sample_count
from polyland.analysis.structure.metrics import MetricValue, store_metrics
from polyland.errors import SourceError, format_option
from polyland.execution.pool import Pool, open_thread_pool
from polyland.execution.resources import Resources
from polyland.pipeline import publishing
from polyland.pipeline.lattice import evaluate_lattice
from polyland.problems.rollout.problem import WeightProblem
from polyland.readers.loader import LoadedSource
from polyland.store import parquet, writing
from polyland.store.artifacts import INGEST, SAMPLE
from polyland.store.catalog import Catalog, LandscapeSnapshot
from polyland.store.files import Stage
from polyland.store.manifest import Manifest
from polyland.validation import validate_integer

MAX_SAMPLE_COUNT = 10**9


def sample_source(
    catalog: Catalog,
    resources: Resources,
    source: LoadedSource,
    name: str,
    *,
    sample_count: int | None,
    seed: int,
    may_replace: bool = False,
) -> LandscapeSnapshot:
    """Estimate the fitness distribution of ``source``, and store it in the landscape ``name``.

    The landscape's lock is held only for publishing, not for sampling.

    Args:
        catalog: The warehouse.
        resources: The threads and the progress reporter.
        source: The problem to sample.
        name: A new landscape, or a stored one of the same problem.
        sample_count: The number of policies to draw. None selects the problem's default.
        seed: The seed of the random streams.
        may_replace: Whether another problem under ``name`` may be replaced.

    Returns:
        The landscape as published.

    Raises:
        PolylandError: If the source is a table, a setting is invalid, or the name holds another problem.
    """
    problem = source.problem
    if problem.is_data:
        raise SourceError(
            "A table has nothing left to estimate. polyland ingest gives its exact figures, and "
            f"{format_option('lon_runs')} alone samples its LON."
        )
    if sample_count is None:
        sample_count = choose_sample_count(problem, resources.limits)
    sample_count = validate_integer("samples", sample_count, maximum=MAX_SAMPLE_COUNT)
    seed = validate_integer("seed", seed, minimum=0)

    with open_thread_pool(resources) as pool:
        source = confirm_user_code(catalog, pool, source, name, may_replace=may_replace)
        with source.problem.use_workers(pool.worker_count):
            estimate = estimate_landscape(source.problem, sample_count, seed, pool)
    add_results = partial(_add_sample_results, estimate)
    return publish_estimates(catalog, resources, source, name, add_results, may_replace=may_replace)


def confirm_user_code(
    catalog: Catalog, pool: Pool, source: LoadedSource, name: str, *, may_replace: bool
) -> LoadedSource:
    """Check that ``source`` may be stored under ``name``, and return the source to sample.

    Estimates are stored beside exact results only if the user's code still produces those: its full digest matches.
    So such a lattice is evaluated in full, and is returned as a table.
    """
    problem = source.problem
    snapshot = publishing.match_entry(catalog, catalog.find_entry(name), problem, may_replace=may_replace)
    has_exact_results = snapshot is not None and INGEST.was_built(snapshot.manifest)
    if has_exact_results and isinstance(problem, WeightProblem) and problem.is_user_code:
        source = source._replace(problem=evaluate_lattice(problem, pool))
        publishing.match_entry(catalog, catalog.find_entry(name), source.problem, may_replace=may_replace)
    return source


def publish_estimates(
    catalog: Catalog,
    resources: Resources,
    source: LoadedSource,
    name: str,
    add_results: Callable[[Manifest, Stage], Manifest],
    *,
    may_replace: bool,
) -> LandscapeSnapshot:
    """Lock the landscape ``name``, create it if necessary, and publish the manifest that ``add_results`` returns."""
    problem = source.problem
    with writing.lock_landscape(catalog, name, resources.progress):
        # Another writer may have changed the landscape during the sampling.
        snapshot = publishing.match_entry(catalog, catalog.find_entry(name), problem, may_replace=may_replace)
        manifest = snapshot.manifest if snapshot else publishing.create_manifest(source)
        if not INGEST.was_built(manifest):
            manifest = replace(manifest, problem=problem.description)
        stage_key = publishing.compute_stage_key(catalog.limits, problem.description, manifest.floor)
        with writing.open_stage(catalog, name, stage_key) as stage:
            manifest = publishing.add_environment_file(manifest, source, stage)
            manifest = publishing.add_recovered_runs(manifest, catalog, name, stage)
            manifest = add_results(manifest, stage)
            return writing.publish_manifest(name, stage, manifest)


def _add_sample_results(estimate: LandscapeEstimate, manifest: Manifest, stage: Stage) -> Manifest:
    """Write the tables of a sample to ``stage``, and return ``manifest`` with them."""
    optimum = estimate.details.get("optimum")
    # The view ``metrics`` has one row ``best_fitness``. The sample supplies it, unless the analysis already does.
    is_optimum_in_analysis = "metrics" in manifest.tables and not manifest.has_sampled_best_fitness
    details = estimate.details.copy()
    details["lists_optimum"] = False
    metrics = list(estimate.metrics)
    if optimum and not is_optimum_in_analysis:
        details["lists_optimum"] = True
        best_fitness = float(optimum[0])
        metrics.append(MetricValue("best_fitness", best_fitness, method="exact"))

    (estimates_file,) = parquet.stage_table(stage, "estimates", estimate.columns)
    tables = {
        "estimates": [estimates_file],
        "sampled_metrics": store_metrics(stage, "sampled_metrics", metrics, "sampled"),
    }
    profile_rows = estimate.details.get("profile")
    if profile_rows:
        profile_file = stage.write_file("neutrality_profile", lambda path: parquet.write_rows(path, profile_rows))
        tables["neutrality_profile"] = [profile_file]
    manifest = manifest.add_tables(tables, {"sample": details})
    return manifest.mark_current(SAMPLE.name)
