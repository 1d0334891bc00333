"""An ingest with no options that can list neither the landscape nor its summit stores the optimum and estimates."""

from polyland.errors import PolylandWarning, format_option
from polyland.execution.resources import Resources
from polyland.limits import Limits
from polyland.pipeline import publishing
from polyland.pipeline.ingest import ingest_source
from polyland.pipeline.options import IngestOptions
from polyland.pipeline.plan import MAX_DEFAULT_RECORD_COUNT, MAX_RECORD_COUNT
from polyland.pipeline.warning_groups import issue_warning
from polyland.problems.nk import NK
from polyland.problems.problem import Problem
from polyland.readers.loader import LoadedSource
from polyland.routes.records.nk_limit import exceeds_nk_network_limit
from polyland.store import writing
from polyland.store.artifacts import INGEST, SAMPLE
from polyland.store.best_policy import find_searched_best_policy
from polyland.store.catalog import Catalog, LandscapeSnapshot
from polyland.store.details import FallbackDetails
lazy from polyland.pipeline.sample import sample_source
lazy from polyland.routes.behaviours.tree import TooManyBehavioursError


def ingest_or_estimate(
    catalog: Catalog, resources: Resources, source: LoadedSource, name: str, options: IngestOptions
) -> LandscapeSnapshot:
    """Ingest ``source``. If the options leave the extent open and no level can be listed, store estimates instead.

    Returns:
        The landscape as published.

    Raises:
        PolylandError: If the ingest is rejected. The stored landscape is then unchanged.
    """
    if not options.is_extent_automatic:
        return ingest_source(catalog, resources, source, name, options)

    if is_large_nk(source.problem):
        return _estimate_large_nk(catalog, resources, source, name, options)

    fallback = _create_fallback_details(resources.limits)
    entry = catalog.find_entry(name)
    was_attempted = isinstance(entry, LandscapeSnapshot) and entry.manifest.details.get("fallback") == fallback
    if was_attempted and publishing.match_entry(catalog, entry, source.problem, may_replace=options.replace):
        return _publish_fallback(catalog, resources, source, name, options)
    try:
        return ingest_source(catalog, resources, source, name, options)
    except TooManyBehavioursError:
        pass

    snapshot = publishing.match_entry(catalog, catalog.find_entry(name), source.problem, may_replace=options.replace)
    if snapshot is not None and INGEST.was_built(snapshot.manifest):
        # A summit with an explicit floor is stored. It stays, and is repaired if necessary.
        return ingest_source(catalog, resources, source, name, IngestOptions.from_manifest(snapshot.manifest))
    if snapshot is None or not SAMPLE.was_built(snapshot.manifest):
        sample_source(catalog, resources, source, name, sample_count=None, seed=0, may_replace=options.replace)
    elif find_searched_best_policy(snapshot.manifest) is None:
        # An earlier release stored this sample without the best policy of its search.
        settings = snapshot.manifest.details["sample"]
        sample_source(catalog, resources, source, name, sample_count=settings["samples"], seed=settings["seed"])
    snapshot = _publish_fallback(catalog, resources, source, name, options)
    message = (
        f"'{name}' has too many behaviours, and no level could be listed. Its best policy and estimates are stored."
    )
    issue_warning(PolylandWarning(message))
    return snapshot


def is_large_nk(problem: Problem) -> bool:
    """Return whether ``problem`` is an NK landscape that is enumerated only on request."""
    return isinstance(problem, NK) and problem.space.size > MAX_DEFAULT_RECORD_COUNT


def describe_large_nk(problem: Problem) -> str:
    """Return why the NK landscape ``problem`` is not enumerated, and the option that does so, if there is one."""
    max_length = MAX_DEFAULT_RECORD_COUNT.bit_length() - 1
    message = f"By default nk is enumerated up to n={max_length}; got n={problem.space.length}."
    if problem.space.size <= MAX_RECORD_COUNT and not exceeds_nk_network_limit(problem, floor=None):
        message += f" ingest with {format_option('records', True)} enumerates it."
    return message


def _estimate_large_nk(
    catalog: Catalog, resources: Resources, source: LoadedSource, name: str, options: IngestOptions
) -> LandscapeSnapshot:
    """Store estimates of an NK landscape, unless it has a sample or exact results already."""
    snapshot = publishing.match_entry(catalog, catalog.find_entry(name), source.problem, may_replace=options.replace)
    if snapshot is not None and INGEST.was_built(snapshot.manifest):
        return ingest_source(catalog, resources, source, name, IngestOptions.from_manifest(snapshot.manifest))
    if snapshot is None or not SAMPLE.was_built(snapshot.manifest):
        snapshot = sample_source(
            catalog, resources, source, name, sample_count=None, seed=0, may_replace=options.replace
        )
    issue_warning(PolylandWarning(f"'{name}' has only estimates. {describe_large_nk(source.problem)}"))
    return snapshot


def _create_fallback_details(limits: Limits) -> FallbackDetails:
    """Return the limits that decide whether an ingest falls back. Under other limits it tries again."""
    return {
        "behaviours": limits.default_max_behaviours,
        "work": limits.automatic_ingest_work,
        "floor_behaviours": limits.automatic_floor_leaves,
        "floor_work": limits.automatic_floor_work,
    }


def _publish_fallback(
    catalog: Catalog, resources: Resources, source: LoadedSource, name: str, options: IngestOptions
) -> LandscapeSnapshot:
    """Record in the sampled landscape ``name`` that the ingest fell back, and repair its model if that is corrupt."""
    with publishing.edit_landscape(catalog, name, resources.progress) as (snapshot, stage):
        # Another writer may have stored networks, or another problem, in the meantime.
        is_same_problem = publishing.match_entry(catalog, snapshot, source.problem, may_replace=options.replace)
        if not is_same_problem or INGEST.was_built(snapshot.manifest):
            return snapshot
        manifest = snapshot.manifest.add_tables({}, {"fallback": _create_fallback_details(resources.limits)})
        is_model_corrupt = snapshot.is_corrupt("environment")
        if is_model_corrupt:
            manifest = publishing.add_environment_file(manifest, source, stage)
        if manifest == snapshot.manifest and not is_model_corrupt:
            return snapshot
        return writing.publish_manifest(name, stage, manifest)
