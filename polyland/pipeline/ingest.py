"""Runs an ingest: plan, validate, lock, compute and publish. ``polyland.pipeline.plan`` defines the three floors.

- Everything that can be rejected in advance is rejected before the warehouse is modified.
- An interrupted ingest resumes from its checkpoints and from the finished files in its stage.
- Concurrent ingests of one name are serialised by the landscape's lock, and the later one reuses the earlier's result.

An ingest plans once, before it takes the lock. It plans again in only two cases: another writer changed the landscape
before the lock was acquired, or the problem is user code, whose digest is known only after its evaluation.
"""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from polyland.analysis.direction_check import check_direction
from polyland.errors import PolylandWarning, SettingError, format_option
from polyland.execution import cluster
from polyland.execution.pool import Pool, open_thread_pool
from polyland.execution.resources import Resources
from polyland.pipeline import publishing
from polyland.pipeline.lattice import evaluate_lattice
from polyland.pipeline.options import IngestOptions
from polyland.pipeline.plan import IngestPlan, plan_ingest
from polyland.pipeline.routes import ROUTES
from polyland.pipeline.warning_groups import issue_warning
from polyland.problems.description import describe_merged_values
from polyland.problems.rollout.problem import EvaluatedLattice, WeightProblem
from polyland.readers.loader import LoadedSource
from polyland.routes.networks import compute_and_store_networks
from polyland.routes.records.route import store_records
from polyland.routes.route import Route, RouteContext, RouteScope
from polyland.store import writing
from polyland.store.artifacts import INGEST
from polyland.store.catalog import Catalog, LandscapeSnapshot
from polyland.store.files import Stage
from polyland.store.manifest import Manifest

_CHECKPOINT_DIRECTORY_NAME = ".searches"


def ingest_source(
    catalog: Catalog, resources: Resources, source: LoadedSource, name: str, options: IngestOptions
) -> LandscapeSnapshot:
    """Store ``source`` as the landscape ``name``, computing only the tables that are missing, stale or corrupt.

    Returns:
        The landscape as published.

    Raises:
        PolylandError: If the ingest is rejected. The stored landscape is then unchanged.
    """
    with open_thread_pool(resources) as pool:
        ingest = _Ingest(catalog=catalog, resources=resources, pool=pool, source=source, name=name, options=options)
        return ingest.run()


class _Ingest:
    """The state and the steps of one ingest."""

    def __init__(
        self,
        *,
        catalog: Catalog,
        resources: Resources,
        pool: Pool,
        source: LoadedSource,
        name: str,
        options: IngestOptions,
    ) -> None:
        self._catalog = catalog
        self._resources = resources
        self._pool = pool
        self._source = source
        self._name = name
        self._options = options
        self._cluster_pool: Pool | None = None
        self._route_by_name_and_floor: dict[tuple[str, float | None], Route] = {}

    def run(self) -> LandscapeSnapshot:
        """Run the steps in order, and return the landscape as published."""
        plan = self._create_plan()
        self._validate_plan(plan)

        with self._acquire_cluster_and_lock():
            plan = self._recheck_plan_under_lock(plan)
            plan = self._evaluate_weights(plan)
            effective_floor = self._resolve_effective_floor(plan)
            if plan.snapshot and self._is_already_stored(plan, effective_floor):
                writing.delete_unreferenced_files(plan.snapshot)
                return publishing.update_environment_values(self._catalog, plan.snapshot, self._source)
            snapshot = self._compute_and_publish(plan, effective_floor)

        self._delete_checkpoints(effective_floor)
        self._warn_about_result(snapshot, _is_floor_automatic(plan, effective_floor))
        return snapshot

    def _create_plan(self) -> IngestPlan:
        """Plan the ingest against the present state of the catalog."""
        return plan_ingest(self._catalog, self._source, self._name, self._options, self._pool)

    def _validate_plan(self, plan: IngestPlan) -> None:
        """Raise every error that can be detected before the warehouse is modified."""
        if self._resources.cluster and (self._source.problem.is_data or not plan.needs_records):
            raise SettingError(
                f"{format_option('cluster')} evaluates an environment's records. "
                f"Give {format_option('route', 'records')}, or omit {format_option('cluster')}.",
                "cluster",
            )
        if plan.snapshot is None:
            check_direction(self._catalog, self._resources, self._source)
        if plan.route_names:
            # A route's constructor rejects a problem or a floor that it cannot handle.
            self._prepare_route(plan, plan.route_names[0], plan.requested_floor)

    @contextmanager
    def _acquire_cluster_and_lock(self) -> Iterator[None]:
        """Connect to the cluster, if there is one, and hold the landscape's lock.

        The connection comes first, so that a wrong address is rejected before the lock creates the warehouse. The
        workers are validated afterwards, because they must write to that directory.
        """
        resources = self._resources
        with ExitStack() as stack:
            client = None
            if resources.cluster:
                client = stack.enter_context(cluster.connect_to_cluster(resources.cluster, resources.limits))
            stack.enter_context(writing.lock_landscape(self._catalog, self._name, resources.progress))
            if client is not None:
                self._cluster_pool = cluster.create_cluster_pool(client, self._catalog.root, resources)
            yield

    def _recheck_plan_under_lock(self, plan: IngestPlan) -> IngestPlan:
        """Return ``plan``, or a new plan if another writer changed the landscape before the lock was acquired."""
        if self._catalog.find_entry(self._name) == plan.catalog_entry:
            return plan
        return self._create_plan()

    def _evaluate_weights(self, plan: IngestPlan) -> IngestPlan:
        """Replace a lattice of weights by the table of its fitness values, and return the plan for that table.

        User code is always evaluated and then planned again, because only its fitness values complete its digest.
        """
        problem = self._source.problem
        if not isinstance(problem, WeightProblem):
            return plan
        if not problem.is_user_code and not plan.route_names:
            return plan

        lattice = evaluate_lattice(problem, self._pool, self._cluster_pool, self._get_checkpoint_directory(None))
        self._source = self._source._replace(problem=lattice)
        # The prepared routes refer to the unevaluated problem, and the cluster has no rollouts left to run.
        self._route_by_name_and_floor.clear()
        self._cluster_pool = None
        if problem.is_user_code:
            return self._create_plan()
        return plan

    def _resolve_effective_floor(self, plan: IngestPlan) -> float | None:
        """Return the floor that the first route delivers or, if no route runs, that of the stored landscape."""
        if not plan.route_names:
            return plan.base_manifest.floor
        return self._prepare_route(plan, plan.route_names[0], plan.requested_floor).floor

    def _is_already_stored(self, plan: IngestPlan, effective_floor: float | None) -> bool:
        """Return whether the stored landscape holds everything that the ingest would compute."""
        if plan.stored_floor is not None and effective_floor is not None:
            # The floor is automatic, and the stored summit may go at least as deep.
            description = self._source.problem.description
            if description.is_at_or_above(effective_floor, plan.stored_floor):
                return True
        if plan.snapshot is None or plan.route_names:
            return False
        return plan.snapshot.manifest == plan.base_manifest

    def _compute_and_publish(self, plan: IngestPlan, effective_floor: float | None) -> LandscapeSnapshot:
        """Write the missing tables to the stage, and publish the manifest that lists them."""
        problem = self._source.problem
        stage_key = publishing.compute_stage_key(self._catalog.limits, problem.description, effective_floor)
        with writing.open_stage(self._catalog, self._name, stage_key) as stage:
            context = self._create_route_context(plan, stage)
            manifest = publishing.add_environment_file(plan.base_manifest, self._source, stage)
            manifest = publishing.add_recovered_runs(manifest, self._catalog, self._name, stage)
            manifest = self._run_routes(plan, effective_floor, context, manifest)
            if plan.needs_records and not manifest.has_records:
                manifest = manifest.add_tables(store_records(problem, effective_floor, context))
            return writing.publish_manifest(self._name, stage, manifest)

    def _create_route_context(self, plan: IngestPlan, stage: Stage) -> RouteContext:
        """Create the context in which the routes write their tables."""
        requested_tables = {"behaviours"}
        if plan.needs_records:
            requested_tables |= {"policies", "members"}
        return RouteContext(
            stage=stage,
            pool=self._pool,
            resources=self._resources,
            requested_tables=frozenset(requested_tables),
            part_size=self._options.part_size,
            cluster=self._cluster_pool,
        )

    def _run_routes(
        self, plan: IngestPlan, effective_floor: float | None, context: RouteContext, manifest: Manifest
    ) -> Manifest:
        """Run the planned routes, and return ``manifest`` with their tables."""
        for route_index, route_name in enumerate(plan.route_names):
            # The first route determines the effective floor, and a later route must use the same one.
            route_floor = plan.requested_floor if route_index == 0 else effective_floor
            route = self._prepare_route(plan, route_name, route_floor)
            tables, details = compute_and_store_networks(route, context)
            details["is_floor_automatic"] = _is_floor_automatic(plan, effective_floor)
            details["merged_values"] = self._source.problem.merged_value_count
            manifest = manifest.add_tables(tables, {"ingest": details})
            manifest = replace(manifest, route=route_name, floor=effective_floor)
            manifest = manifest.remove_superseded_details()
            manifest = manifest.mark_current(INGEST.name)
        return manifest

    def _prepare_route(self, plan: IngestPlan, route_name: str, floor: float | None) -> Route:
        """Construct a route, or return the one already constructed: its constructor may run a long tree search."""
        key = (route_name, floor)
        if key not in self._route_by_name_and_floor:
            scope = RouteScope(
                floor=floor,
                max_behaviours=self._options.max_behaviours,
                checkpoint_directory=self._get_checkpoint_directory(floor),
                max_work=plan.max_work,
            )
            self._route_by_name_and_floor[key] = ROUTES[route_name](self._source.problem, scope, self._pool)
        return self._route_by_name_and_floor[key]

    def _get_checkpoint_directory(self, floor: float | None) -> Path:
        """Return the directory for the checkpoints of a search down to ``floor``. A lattice uses that of None."""
        stage_key = publishing.compute_stage_key(self._catalog.limits, self._source.problem.description, floor)
        return self._catalog.root / _CHECKPOINT_DIRECTORY_NAME / stage_key

    def _delete_checkpoints(self, effective_floor: float | None) -> None:
        """Delete the checkpoints that the published landscape has made redundant."""
        shutil.rmtree(self._get_checkpoint_directory(effective_floor), ignore_errors=True)
        if isinstance(self._source.problem, EvaluatedLattice):
            shutil.rmtree(self._get_checkpoint_directory(None), ignore_errors=True)

    def _warn_about_result(self, snapshot: LandscapeSnapshot, is_floor_automatic: bool) -> None:
        """Warn if distinct fitness values were merged, or if only a summit could be stored."""
        messages = []
        merged_value_count = self._source.problem.merged_value_count
        if merged_value_count:
            messages.append(describe_merged_values(merged_value_count))
        if is_floor_automatic:
            messages.append(f"'{self._name}' has too many behaviours. {snapshot.manifest.coverage.warning_text}")
        for message in messages:
            issue_warning(PolylandWarning(message))


def _is_floor_automatic(plan: IngestPlan, effective_floor: float | None) -> bool:
    """Return whether the route chose a floor although the complete landscape was requested."""
    return plan.requested_floor is None and effective_floor is not None
