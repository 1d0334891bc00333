"""Decides what an ingest must compute, from its options and from what is stored. Planning writes nothing.

A floor is the worst fitness that a summit (a superlevel set) keeps. An ingest distinguishes three:

- the *stored* floor is that of the summit that is already in the warehouse;
- the *requested* floor is what the route is asked for: the option ``floor``, unless the stored landscape goes deeper
  and is kept. None requests the complete landscape;
- the *effective* floor is what the route delivers. It differs from the requested floor only if that is None and the
  complete landscape is too large, in which case the route chooses a floor automatically.
"""

import warnings
from dataclasses import dataclass, replace

from polyland.errors import LimitError, PolylandWarning, format_option
from polyland.execution.pool import Pool
from polyland.pipeline import publishing
from polyland.pipeline.options import IngestOptions
from polyland.problems.problem import Problem
from polyland.problems.tabular.problem import get_tabular_problem
from polyland.readers.loader import LoadedSource
from polyland.store.artifacts import ARTIFACTS, INGEST, list_derived_tables
from polyland.store.catalog import Catalog, CatalogEntry, LandscapeSnapshot, UnreadableLandscape
from polyland.store.manifest import Manifest
lazy from polyland.routes.behaviours.affordability import are_records_affordable

MAX_DEFAULT_RECORD_COUNT = 1 << 24
"""The largest space of an environment whose records are stored by default, if their predicted work allows."""
MAX_RECORD_COUNT = 1 << 40


@dataclass(frozen=True, kw_only=True)
class IngestPlan:
    """The work of one ingest. It is valid for as long as ``catalog_entry`` is what the catalog holds."""

    catalog_entry: CatalogEntry | None
    """What was stored under the landscape's name at the time of planning."""
    snapshot: LandscapeSnapshot | None
    """``catalog_entry``, if it holds the same problem."""
    base_manifest: Manifest
    """The manifest to which the new tables are added. It lists only the stored tables that remain valid."""
    needs_records: bool
    route_names: list[str]
    """The routes to run, in order. Empty if the stored networks suffice."""
    requested_floor: float | None
    stored_floor: float | None
    """The floor of an intact stored summit that an automatic floor must improve on, or None if there is none."""
    max_work: int | None
    """The predicted work within which the route chooses the extent, or None if the options or the store decide it."""


def plan_ingest(catalog: Catalog, source: LoadedSource, name: str, options: IngestOptions, pool: Pool) -> IngestPlan:
    """Plan the ingest of ``source`` as the landscape ``name``.

    Raises:
        StoreError: If the name holds another problem and ``options.replace`` is not set.
        LimitError: If records are needed for more than ``MAX_RECORD_COUNT`` policies.
    """
    problem = source.problem
    entry = catalog.find_entry(name)
    # The files under a corrupt manifest are recognised by the digest, which user code has only after its evaluation.
    # The ingest plans again at that point, and rejects the name then if the files belong to another problem.
    is_digest_provisional = problem.is_user_code and isinstance(entry, UnreadableLandscape)
    snapshot = publishing.match_entry(catalog, entry, problem, may_replace=options.replace or is_digest_provisional)

    manifest = snapshot.manifest if snapshot else publishing.create_manifest(source)
    if manifest.problem.digest != problem.digest:
        manifest = _mark_independent_artifacts_stale(manifest)
    requested_floor = _resolve_requested_floor(manifest, options)
    is_outdated = INGEST.is_stale(manifest) or manifest.problem != problem.description

    invalid_tables = []
    if is_outdated or requested_floor != manifest.floor:
        recomputed_tables = [*INGEST.tables, *list_derived_tables(INGEST)]
        invalid_tables = [table for table in recomputed_tables if table in manifest.tables]
        manifest = replace(manifest, provenance=publishing.create_manifest(source).provenance)
    elif snapshot:
        invalid_tables = INGEST.find_corrupt_tables(snapshot)
    base_manifest = replace(manifest.remove_tables(*invalid_tables), problem=problem.description)

    stored_floor = None
    if snapshot and requested_floor is None and not is_outdated:
        stored_floor = _find_intact_floor(snapshot)

    selects_records, main_route_name = _choose_records_and_route(manifest, problem, options, requested_floor, pool)
    needs_records = selects_records or manifest.has_records
    route_names = _list_routes_to_run(
        base_manifest,
        main_route_name=main_route_name,
        is_route_explicit=options.route is not None,
        required_tables=_list_required_tables(problem, needs_records),
        invalid_tables=invalid_tables,
    )
    # A stored complete landscape is recomputed in full, whatever that takes.
    is_work_limited = options.is_extent_automatic and manifest.coverage.kind != "complete"
    return IngestPlan(
        catalog_entry=entry,
        snapshot=snapshot,
        base_manifest=base_manifest,
        needs_records=needs_records,
        route_names=route_names,
        requested_floor=requested_floor,
        stored_floor=stored_floor,
        max_work=pool.limits.automatic_ingest_work if is_work_limited else None,
    )


def _mark_independent_artifacts_stale(manifest: Manifest) -> Manifest:
    """Mark the artifacts that outlive an ingest as stale, because they were built under another digest."""
    names = [artifact.name for artifact in ARTIFACTS if artifact is not INGEST and not artifact.is_derived]
    return manifest.mark_stale(*names)


def _resolve_requested_floor(manifest: Manifest, options: IngestOptions) -> float | None:
    """Return the floor to use: ``options.floor``, or the stored floor if that must be kept or reused.

    An ingest can extend a stored summit, but only ``replace`` shrinks it.
    """
    if not INGEST.was_built(manifest):
        return options.floor

    if options.floor is None:
        # Without an option that could reach deeper, the route would only choose the same automatic floor again.
        was_automatic = manifest.is_floor_automatic
        may_reach_deeper = options.max_behaviours is not None or options.route is not None
        if was_automatic and not may_reach_deeper:
            return manifest.floor
        return None

    sign = manifest.problem.sign
    is_at_least_as_deep = manifest.floor is not None and sign * options.floor <= sign * manifest.floor
    if is_at_least_as_deep or options.replace:
        return options.floor

    warnings.warn(
        "The stored landscape goes deeper than this floor, and is kept. "
        f"Give {format_option('replace', True)} to keep only a fitness of {options.floor:.12g} or better.",
        PolylandWarning,
        stacklevel=1,
    )
    return manifest.floor


def _find_intact_floor(snapshot: LandscapeSnapshot) -> float | None:
    """Return the floor of a stored summit, or None if the landscape is complete or has a corrupt table."""
    if snapshot.manifest.floor is None or INGEST.find_corrupt_tables(snapshot):
        return None
    return snapshot.manifest.floor


def _choose_records_and_route(
    manifest: Manifest, problem: Problem, options: IngestOptions, requested_floor: float | None, pool: Pool
) -> tuple[bool, str]:
    """Return whether the options select records, and the name of the route that finds the networks."""
    environment = get_tabular_problem(problem)
    is_environment = environment is not None
    is_small_and_complete = problem.space.size <= MAX_DEFAULT_RECORD_COUNT and requested_floor is None
    defaults_to_records = (is_small_and_complete or not is_environment) and options.records is not False
    if defaults_to_records and environment is not None and options.is_extent_automatic and not manifest.has_records:
        defaults_to_records = are_records_affordable(environment, pool)
    selects_records = defaults_to_records or bool(options.records) or options.route == "records"

    if selects_records and problem.space.size > MAX_RECORD_COUNT and not problem.is_data:
        advice = "Without them, the behaviours route gives the same networks." if is_environment else "Use sample."
        raise LimitError(
            f"{problem.space.size_expression} policies are too many for records: the limit is 2^40. {advice}", "records"
        )

    default_route_name = "records" if defaults_to_records else "behaviours"
    return selects_records, options.route or default_route_name


def _list_required_tables(problem: Problem, needs_records: bool) -> list[str]:
    """Return the tables that the landscape must have after the ingest, whichever route stores them."""
    tables = ["networks", "distribution"]
    if needs_records:
        tables += ["policies", "members"]
    if problem.present_policies is not None:
        tables.append("neighbours")
    return tables


def _list_routes_to_run(
    base_manifest: Manifest,
    *,
    main_route_name: str,
    is_route_explicit: bool,
    required_tables: list[str],
    invalid_tables: list[str],
) -> list[str]:
    """Return the names of the routes to run, in order.

    The main route runs if a required table is missing, or if the user named it and its result is not stored. The
    behaviours route also runs to replace a ``behaviours`` table that became invalid.
    """
    if main_route_name == "behaviours":
        has_route_result = "behaviours" in base_manifest.tables
    else:
        has_route_result = base_manifest.route == main_route_name
    is_table_missing = any(table not in base_manifest.tables for table in required_tables)
    needs_main_route = is_table_missing or (is_route_explicit and not has_route_result)

    route_names = []
    if "behaviours" in invalid_tables:
        route_names.append("behaviours")
    if needs_main_route and main_route_name not in route_names:
        route_names.append(main_route_name)
    return route_names
