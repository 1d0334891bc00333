"""The builder of each artifact, and the rules for when it runs. ``polyland.store.artifacts`` has the declarations.

The builders are imported lazily, so that checking an artifact that is up to date does not load numba.
"""

import threading
import time
from collections.abc import Callable

from polyland.errors import SourceError, StoreError, format_option
from polyland.execution.resources import Resources
from polyland.pipeline.tagging import add_source_tags
from polyland.store.artifacts import (
    ANALYSE,
    ARTIFACTS,
    INGEST,
    OPTIMISE,
    SAMPLE,
    SAMPLED_LON,
    SEARCH,
    STOCHASTIC,
    Artifact,
)
from polyland.store.catalog import Catalog, LandscapeSnapshot
lazy from polyland.analysis.sampled_lon.options import LonOptions
lazy from polyland.pipeline.analyse import analyse_landscape
lazy from polyland.pipeline.fallback import ingest_or_estimate
lazy from polyland.pipeline.ingest import ingest_source
lazy from polyland.pipeline.optimise import optimise_source
lazy from polyland.pipeline.optimise_stochastic import optimise_stochastic_policy
lazy from polyland.pipeline.options import IngestOptions
lazy from polyland.pipeline.restore import restore_source
lazy from polyland.pipeline.sample import sample_source
lazy from polyland.pipeline.sample_lon import sample_lon
lazy from polyland.pipeline.search import search_landscape
lazy from polyland.readers.loader import LoadedSource


class BuildContext:
    """The inputs of a builder.

    It is not a dataclass, which would evaluate the annotations and so import the readers.
    """

    def __init__(self, catalog: Catalog, resources: Resources, source: LoadedSource | None = None) -> None:
        self.catalog = catalog
        self.resources = resources
        self._source = source

    def get_source(self, snapshot: LandscapeSnapshot) -> LoadedSource:
        """Return the caller's source or, without one, the source restored from ``snapshot``.

        Raises:
            StoreError: If the stored files do not define the problem, as for user code.
        """
        source = self._source or restore_source(snapshot)
        if source is None:
            raise StoreError(snapshot.staleness_message)
        return source


type Builder = Callable[[BuildContext, LandscapeSnapshot], LandscapeSnapshot]
"""Builds one artifact with the settings that the manifest records, and returns the landscape as published."""


def _build_ingest(context: BuildContext, snapshot: LandscapeSnapshot) -> LandscapeSnapshot:
    """Ingest the problem again, with the stored route, floor and choice of records."""
    source = context.get_source(snapshot)
    options = IngestOptions.from_manifest(snapshot.manifest)
    return ingest_source(context.catalog, context.resources, source, snapshot.name, options)


def _build_analysis(context: BuildContext, snapshot: LandscapeSnapshot) -> LandscapeSnapshot:
    """Analyse the structure of the stored networks, at the stored escape distance."""
    return analyse_landscape(context.catalog, context.resources, snapshot.name, snapshot.manifest.escape_distance)


def _build_optimum(context: BuildContext, snapshot: LandscapeSnapshot) -> LandscapeSnapshot:
    """Search again from the stored policy, with the stored time limit."""
    time_limit_seconds = snapshot.manifest.details["optimise"]["time_limit"]
    source = context.get_source(snapshot)
    return optimise_source(
        context.catalog, context.resources, source, snapshot.name, time_limit_seconds=time_limit_seconds
    )


def _build_stochastic_optimum(context: BuildContext, snapshot: LandscapeSnapshot) -> LandscapeSnapshot:
    """Run gradient ascent again, with the stored starts and time limit."""
    details = snapshot.manifest.details["stochastic"]
    return optimise_stochastic_policy(
        context.catalog,
        context.resources,
        snapshot,
        start_count=details["starts"],
        time_limit_seconds=details["time_limit"],
        start_time=time.monotonic(),
    )


def _build_sample(context: BuildContext, snapshot: LandscapeSnapshot) -> LandscapeSnapshot:
    """Sample the problem again, with the stored sample count and seed."""
    settings = snapshot.manifest.details["sample"]
    source = context.get_source(snapshot)
    return sample_source(
        context.catalog,
        context.resources,
        source,
        snapshot.name,
        sample_count=settings["samples"],
        seed=settings["seed"],
    )


def _build_sampled_lon(context: BuildContext, snapshot: LandscapeSnapshot) -> LandscapeSnapshot:
    """Sample the LON again, with the stored options."""
    details = snapshot.manifest.details["sampled_lon"]
    options = LonOptions(
        run_count=details["runs"],
        max_stalled_climbs=details["stall"],
        max_drift_steps=details["drift"],
        escape_distance=details["escape_distance"],
        seed=details["seed"],
    )
    return sample_lon(context.catalog, context.resources, context.get_source(snapshot), snapshot.name, options)


def _build_search(context: BuildContext, snapshot: LandscapeSnapshot) -> LandscapeSnapshot:
    """Run each stored built-in algorithm again, with its stored settings."""
    return search_landscape(context.catalog, context.resources, snapshot.name, options=None)


BUILDERS: dict[Artifact, Builder] = {
    INGEST: _build_ingest,
    ANALYSE: _build_analysis,
    OPTIMISE: _build_optimum,
    SAMPLE: _build_sample,
    SAMPLED_LON: _build_sampled_lon,
    SEARCH: _build_search,
    STOCHASTIC: _build_stochastic_optimum,
}


def update_dependencies(artifact: Artifact, context: BuildContext, snapshot: LandscapeSnapshot) -> LandscapeSnapshot:
    """Rebuild the stale dependencies of ``artifact``, and return the landscape as it is afterwards.

    Their files are not hashed here. The code that reads a file reports its corruption.
    """
    for dependency in artifact.dependencies:
        if dependency.is_stale(snapshot.manifest):
            snapshot = BUILDERS[dependency](context, snapshot)
    return snapshot


def update_analysis(
    context: BuildContext, snapshot: LandscapeSnapshot, escape_distance: int | None
) -> LandscapeSnapshot:
    """Analyse the landscape unless its analysis is up to date, and return the landscape as it is afterwards.

    An ``escape_distance`` of None keeps the stored one.
    """
    snapshot = update_dependencies(ANALYSE, context, snapshot)
    if snapshot.manifest.has_complete_analysis(escape_distance) and not ANALYSE.needs_rebuild(snapshot):
        return snapshot
    distance = escape_distance or snapshot.manifest.escape_distance
    return analyse_landscape(context.catalog, context.resources, snapshot.name, distance)


def ingest_and_repair(
    catalog: Catalog, resources: Resources, source: LoadedSource, name: str, options: IngestOptions
) -> LandscapeSnapshot:
    """Ingest ``source``, then rebuild each other artifact of the landscape that is stale, dropped or corrupt.

    Returns:
        The landscape as published.
    """
    snapshot = ingest_or_estimate(catalog, resources, source, name, options)
    snapshot = add_source_tags(catalog, resources, source, snapshot)
    context = BuildContext(catalog, resources, source)
    for artifact in ARTIFACTS:
        if artifact is not INGEST and artifact.needs_rebuild(snapshot):
            snapshot = BUILDERS[artifact](context, snapshot)
    return snapshot


def sample_and_ingest_table(
    catalog: Catalog,
    resources: Resources,
    source: LoadedSource,
    name: str,
    *,
    sample_count: int | None,
    seed: int,
    lon_options: LonOptions | None,
    may_replace: bool,
) -> LandscapeSnapshot:
    """Estimate the distribution of ``source``, its LON, or both. A table is ingested before its LON is sampled.

    With ``lon_options``, the distribution is estimated only if there is a ``sample_count``.
    """
    if lon_options is not None:
        lon_options.check_limits(source.problem.description, resources.limits)
    if lon_options is None or sample_count is not None:
        snapshot = sample_source(
            catalog, resources, source, name, sample_count=sample_count, seed=seed, may_replace=may_replace
        )
    if lon_options is not None:
        if source.problem.is_data:
            ingest_and_repair(catalog, resources, source, name, IngestOptions(replace=may_replace))
        snapshot = sample_lon(catalog, resources, source, name, lon_options, may_replace=may_replace)
    return add_source_tags(catalog, resources, source, snapshot)


def optimise_and_repair(
    catalog: Catalog,
    resources: Resources,
    source: LoadedSource,
    name: str,
    *,
    time_limit_seconds: float,
    may_replace: bool,
    on_progress: Callable[[float, float], None] | None,
    start_count: int | None,
) -> LandscapeSnapshot:
    """Store the best policy of ``source``, and return the landscape as published. See ``optimise_source``.

    A table is ingested, which gives its best row. Stored networks that are stale or corrupt are rebuilt. With a
    ``start_count``, the search for a stochastic policy follows, and the first search gets half of the time limit.
    """
    start_time = time.monotonic()
    interruption = threading.Event()
    if start_count is not None and source.problem.is_data:
        raise SourceError(f"{format_option('stochastic', True)} needs a tabular model, and this source is a table.")
    if source.problem.is_data:
        return ingest_and_repair(catalog, resources, source, name, IngestOptions(replace=may_replace))
    snapshot = optimise_source(
        catalog,
        resources,
        source,
        name,
        time_limit_seconds=time_limit_seconds if start_count is None else time_limit_seconds / 2,
        may_replace=may_replace,
        on_progress=on_progress,
        interruption=interruption,
    )
    snapshot = add_source_tags(catalog, resources, source, snapshot)
    if INGEST.was_built(snapshot.manifest) and (INGEST.is_stale(snapshot.manifest) or snapshot.is_corrupt("networks")):
        snapshot = BUILDERS[INGEST](BuildContext(catalog, resources, source), snapshot)
    if start_count is None or interruption.is_set():
        return snapshot
    return optimise_stochastic_policy(
        catalog,
        resources,
        snapshot,
        start_count=start_count,
        time_limit_seconds=time_limit_seconds,
        start_time=start_time,
        on_progress=on_progress,
    )
