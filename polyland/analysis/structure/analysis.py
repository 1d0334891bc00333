"""Computes and stages the global structure of a landscape: the graph of networks, the basins, the LONs and the metrics.

A result that exceeds its limit, or needs records that the landscape lacks, is omitted, and the reason is stored.
"""

from collections.abc import Callable, Iterator
from copy import copy
from functools import cached_property, partial, wraps
from typing import Any

import numpy as np
import pyarrow as pa

from polyland.analysis.structure.attraction_table import store_attraction
from polyland.analysis.structure.barriers import compute_barrier_columns
from polyland.analysis.structure.clustering import compute_mean_clustering
from polyland.analysis.structure.distances import compute_optimum_distances
from polyland.analysis.structure.epistasis import compute_cycle_statistics
from polyland.analysis.structure.errors import AnalysisLimitError, UndefinedMetricError
from polyland.analysis.structure.funnels import MonotonicLon, WeightedEdges
from polyland.analysis.structure.metrics import METRICS, Metric, MetricValue, store_metrics
from polyland.analysis.structure.network_graph import (
    BehaviourScan,
    NeighbourScan,
    NeighbourStatistics,
    NetworkEdges,
    RecordScan,
)
from polyland.analysis.structure.policy_records import PolicyRecords
from polyland.analysis.structure.reach import compute_reach, convert_to_limbs
from polyland.array_types import AnyArray, Float64Array, Int64Array, IntegerArray
from polyland.arrow_arrays import Columns
from polyland.execution.pool import Pool
from polyland.execution.resources import Resources
from polyland.routes.behaviours.route import BehavioursRoute
from polyland.routes.behaviours.tree import TooManyBehavioursError
from polyland.routes.networks import compute_and_store_networks
from polyland.routes.route import RouteContext, RouteScope
from polyland.routes.sizes import create_exact_count_columns, get_count_dtype
from polyland.spaces.counts import parse_count
from polyland.store import parquet
from polyland.store.catalog import LandscapeSnapshot
from polyland.store.database import Connection, store_query_result
from polyland.store.files import FilesByTable, Stage
from polyland.store.metric_definitions import FUNNEL_METRICS
from polyland.store.networks import NetworkArrays
from polyland.store.views import create_landscape_views

# Importing scipy is slow, and a landscape with one LONN or without records does not need it.
lazy from polyland.analysis.structure.basins import Basins
lazy from polyland.analysis.structure.local_optima_networks import Attraction

UNFINISHED_REASON = "The analysis has not finished. Run it again."
_QUALIFIED_COUNT_METRICS = ("networks", "lonns")
"""The metrics whose note says that they count only the summit."""
_SELF_LOOP = WeightedEdges(source=np.zeros(1, np.int32), target=np.zeros(1, np.int32), weight=np.ones(1))
"""The LON and the escape edges of a landscape with one LONN."""


def _cache_outcome[Value](method: Callable[[StructureAnalysis], Value]) -> Callable[[StructureAnalysis], Value]:
    """Run a method only once. Later calls return its value, or raise its ``AnalysisLimitError`` again."""

    @wraps(method)
    def get_outcome(analysis: StructureAnalysis) -> Value:
        """Return the value, computed if necessary."""
        outcomes = analysis.outcome_by_method
        if method not in outcomes:
            try:
                outcomes[method] = method(analysis)
            except AnalysisLimitError as error:
                # A copy has no traceback, which would keep the arrays of the failed attempt in memory.
                outcomes[method] = copy(error)
        outcome: Value | AnalysisLimitError = outcomes[method]
        if isinstance(outcome, AnalysisLimitError):
            raise copy(outcome)
        return outcome

    return get_outcome


class StructureAnalysis:
    """One run of ``analyse``. It is also the ``MetricInputs`` of the metrics.

    Each property raises the ``AnalysisLimitError`` of the first input that is unavailable.

    Attributes:
        omission_reasons: Why a result is absent, by the name of its table, column or metric.
        unfinished_results: The names of the results that ``run`` has neither computed nor omitted yet.
    """

    def __init__(
        self,
        snapshot: LandscapeSnapshot,
        stage: Stage,
        pool: Pool,
        resources: Resources,
        connection: Connection,
        escape_distance: int,
    ) -> None:
        self._snapshot = snapshot
        self._manifest = snapshot.manifest
        self._stage = stage
        self._pool = pool
        self._resources = resources
        self._connection = connection
        self._escape_distance = escape_distance
        self.problem = snapshot.manifest.problem
        self.networks = NetworkArrays.from_snapshot(snapshot)
        self.outcome_by_method: dict[object, Any] = {}
        self.omission_reasons: dict[str, str] = {}
        self._tables: FilesByTable = {}
        self._neighbour_statistics: NeighbourStatistics | None = None
        self._basin_columns: dict[str, AnyArray | pa.Array] = {"network": self.networks.lonns}
        self._metric_by_name: dict[str, MetricValue] = {}
        self._metrics = list(METRICS)
        if self._manifest.has_sampled_best_fitness:
            # The sample already contributes this metric to the view.
            self._metrics = [metric for metric in METRICS if metric.name != "best_fitness"]
        self.unfinished_results = [name for name, _ in self._list_builders()]
        self.result_count = len(self.unfinished_results)

    def _list_builders(self) -> list[tuple[str, Callable[[], object]]]:
        """Return the name and the builder of each result, in the order of computation."""
        return [
            ("network_edges", self._store_network_edges),
            ("barriers", self._store_barriers),
            ("reach", self._compute_reach),
            ("expected_size", self._compute_expected_sizes),
            ("escape_edges", lambda: self._store_lonn_edges("escape_edges", self._escape_edges)),
            ("funnels", self._store_funnels),
            ("attraction", self._store_attraction),
            ("lon_edges", lambda: self._store_lonn_edges("lon_edges", self.lon)),
            *((metric.name, partial(self._compute_metric, metric)) for metric in self._metrics),
        ]

    def run(self, before_result: Callable[[], None]) -> None:
        """Compute every result that the limits allow, and call ``before_result`` before each."""
        for name, build_result in self._list_builders():
            before_result()
            try:
                build_result()
            except AnalysisLimitError as error:
                self.omission_reasons[name] = str(error)
            self.unfinished_results.pop(0)

    def stage_tables(self) -> FilesByTable:
        """Write the tables that gather several results, as far as those are finished, and return all staged files."""
        values = []
        for metric in self._metrics:
            note = self.omission_reasons.get(metric.name, UNFINISHED_REASON)
            values.append(self._metric_by_name.get(metric.name, MetricValue(metric.name, None, note=note)))
        self._tables["metrics"] = store_metrics(self._stage, "metrics", values, "exact")
        self._write_table("basins", self._basin_columns)
        return dict(self._tables)

    @property
    def records(self) -> PolicyRecords:
        """The records of the complete landscape."""
        self._require_complete_landscape()
        return self._stored_records

    @property
    def neighbour_statistics(self) -> NeighbourStatistics:
        """The count and the squared score differences of the non-neutral pairs, and each network's degree."""
        self._require_complete_landscape()
        if self._neighbour_statistics is None:
            raise AnalysisLimitError(self.omission_reasons["network_edges"])
        return self._neighbour_statistics

    @cached_property
    def cycle_statistics(self) -> Float64Array:
        """The counts of double-mutant cycles by epistasis type, and gamma's sums, for a complete landscape."""
        return compute_cycle_statistics(self.records, self.networks, self._snapshot.load_environment(), self._pool)

    @cached_property
    def optimum_distances(self) -> IntegerArray:
        """Each row's distance to the nearest global optimum."""
        with self._resources.progress("Measuring distances to the optimum", None, ""):
            return compute_optimum_distances(self.records, self.networks)

    @property
    @_cache_outcome
    def lon(self) -> WeightedEdges:
        """The edges of the LON, between indices of ``networks.lonns``."""
        return _SELF_LOOP if self._has_single_basin else self._attraction.compute_lon()

    @property
    def lon_clustering(self) -> float:
        """The mean of the LONNs' clustering coefficients in the LON."""
        return compute_mean_clustering(self.lon, self.networks.lonns.size, self._pool)

    @cached_property
    def monotonic_lon(self) -> MonotonicLon:
        """The compressed monotonic LON of the escape edges."""
        level = self.networks.level[self.networks.lonns]
        return MonotonicLon(level, self._escape_edges, self._stage.scratch_directory, self._resources)

    @property
    @_cache_outcome
    def _escape_edges(self) -> WeightedEdges:
        """The escape edges, between indices of ``networks.lonns``."""
        return _SELF_LOOP if self._has_single_basin else self._attraction.compute_escape_edges(self._escape_distance)

    @property
    @_cache_outcome
    def _basins(self) -> Basins:
        """The lumped chain of hill climbing."""
        return Basins(self.records, self.networks, self._pool)

    @property
    @_cache_outcome
    def _attraction(self) -> Attraction:
        """The probabilities of hill climbing."""
        return Attraction(self._basins, self._pool)

    @property
    def _has_single_basin(self) -> bool:
        """Whether all hill climbing ends in one LONN, on a complete landscape with records."""
        return self.networks.lonns.size == 1 and self._manifest.floor is None and self._manifest.has_records

    @cached_property
    def _stored_records(self) -> PolicyRecords:
        """The records, which for a summit are only those at or above the floor."""
        max_policy_count = self._resources.limits.max_analysed_policies
        if self.problem.size > max_policy_count:
            raise AnalysisLimitError(
                f"This needs every policy's record in memory, and the limit is {max_policy_count:,} policies. "
                "A smaller problem, ingested with records, has it."
            )
        if not self._manifest.has_records:
            raise AnalysisLimitError("This needs records. Ingest again with records, then analyse.")
        return PolicyRecords.read(self._snapshot)

    def _require_complete_landscape(self) -> None:
        """Raise ``AnalysisLimitError`` if the landscape is only a summit."""
        if self._manifest.floor is not None:
            raise AnalysisLimitError("This depends on the policies below the floor.")

    @_cache_outcome
    def _store_network_edges(self) -> NetworkEdges:
        """Scan the records, or else the behaviours, and store and return the graph of networks."""
        scan: NeighbourScan
        try:
            scan = RecordScan(self._stored_records, self.networks, self._resources.progress)
        except AnalysisLimitError:
            scan = self._create_behaviour_scan()
        return self._store_scanned_edges(scan)

    def _store_barriers(self) -> None:
        """Store the saddles of the LONNs."""
        edges = self._store_network_edges()
        has_floor = self._manifest.floor is not None
        self._write_table("barriers", compute_barrier_columns(self.networks, edges, self.problem.sign, has_floor))

    def _compute_reach(self) -> None:
        """Add the reach to the columns of the basins."""
        self._require_complete_landscape()
        reach = compute_reach(self.networks, self._read_size_limbs(), self._store_network_edges(), self._pool)
        self._basin_columns |= create_exact_count_columns("reach", reach)

    def _compute_expected_sizes(self) -> None:
        """Add the expected sizes to the columns of the basins."""
        if self._has_single_basin:
            self._basin_columns["expected_size"] = np.full(1, float(self.problem.size))
        else:
            self._basin_columns["expected_size"] = self._basins.expected_size

    def _store_attraction(self) -> None:
        """Store each policy's positive probabilities."""
        attraction = None if self._has_single_basin else self._attraction
        files = store_attraction(attraction, self.records, self.networks.lonns, self._stage, self._pool)
        self._tables["attraction"] = files

    def _store_funnels(self) -> None:
        """Store the sinks that each LONN reaches."""
        rows = self.monotonic_lon.compute_funnels()
        lonns = self.networks.lonns
        columns = {"network": lonns[rows.optimum], "sink": lonns[rows.sink], "node": lonns[rows.node]}
        self._write_table("funnels", columns)

    def _store_lonn_edges(self, table: str, edges: WeightedEdges) -> None:
        """Stage a table of edges, whose ends index ``networks.lonns``."""
        lonns = self.networks.lonns.astype(np.int32)
        self._write_table(table, {"source": lonns[edges.source], "target": lonns[edges.target], "weight": edges.weight})

    def _create_behaviour_scan(self) -> BehaviourScan:
        """Rebuild the behaviour tree, and stage the ``behaviours`` table if the landscape lacks it."""
        limits = self._resources.limits
        environment = self._snapshot.load_environment()
        if environment is None:
            raise AnalysisLimitError(
                f"The table has more than {limits.max_analysed_policies:,} policies, which is the limit."
            )
        scope = RouteScope(self._manifest.floor, limits.max_analysed_behaviours)
        try:
            route = BehavioursRoute(environment, scope, self._pool)
        except TooManyBehavioursError:
            raise AnalysisLimitError(
                f"There are more than {limits.max_analysed_behaviours:,} behaviours, which is the limit."
            ) from None

        paths = self._snapshot.get_verified_paths("behaviours")
        if not paths:
            context = RouteContext(self._stage, self._pool, self._resources, frozenset(["behaviours"]))
            route_tables, _ = compute_and_store_networks(route, context)
            self._tables["behaviours"] = route_tables["behaviours"]
            paths = [self._stage.get_path(file) for file in route_tables["behaviours"]]
        leaf_network = parquet.read_columns(paths, "network")[0].astype(np.int32)
        is_summit = self._manifest.floor is not None
        return BehaviourScan(
            self.problem.space, route.tree, leaf_network, self.networks, self._pool, is_summit=is_summit
        )

    def _store_scanned_edges(self, scan: NeighbourScan) -> NetworkEdges:
        """Run a scan, keep its statistics, and store and return its distinct edges."""
        max_edge_count = self._resources.limits.max_network_edges
        edge_count = _insert_edges(self._connection, scan, max_edge_count)
        self._neighbour_statistics = scan.compute_statistics()
        if edge_count > max_edge_count:
            raise AnalysisLimitError(
                f"The graph of networks has more than {max_edge_count:,} edges, which is the limit."
            )
        with self._resources.progress("Sorting the graph of networks", None, ""):
            files = store_query_result(self._connection, self._stage, "network_edges", "structure/edges")
        self._tables["network_edges"] = files
        self._connection.execute("DROP TABLE unsorted_edges")
        source, target = parquet.read_columns([self._stage.get_path(file) for file in files], "source", "target")
        assert (source[1:] >= source[:-1]).all(), "the DAG traversals require edges that are sorted by source"
        return NetworkEdges(source, target)

    def _read_size_limbs(self) -> Int64Array:
        """Return the size of each network as limbs, after a row of zeros for the unused number 0."""
        if get_count_dtype(self.problem.size) is not object:
            # The total is below 2^53, so one limb holds every sum.
            (sizes,) = parquet.read_columns(self._snapshot.get_paths("networks"), "size")
            return np.append(0, sizes).astype(np.int64)[:, None]
        create_landscape_views(self._connection, self._snapshot, ["networks"])
        rows = self._connection.execute("SELECT size_exact FROM networks").fetchall()
        exact_sizes = [parse_count(size_exact) for (size_exact,) in rows]
        return convert_to_limbs([0, *exact_sizes], self.problem.size)

    def _compute_metric(self, metric: Metric) -> None:
        """Compute a metric's value, or a NULL value whose note says why it is undefined."""
        try:
            value = float(metric.compute_value(self))
        except UndefinedMetricError as error:
            self._metric_by_name[metric.name] = MetricValue(metric.name, None, note=str(error))
            return
        note = None
        if metric.name in _QUALIFIED_COUNT_METRICS:
            note = self._manifest.coverage.count_qualifier.strip() or None
        if metric.name in FUNNEL_METRICS:
            note = f"at escape distance {self._escape_distance}"
        self._metric_by_name[metric.name] = MetricValue(metric.name, value, note=note)

    def _write_table(self, table: str, columns: Columns) -> None:
        """Stage a table as one file."""
        self._tables[table] = parquet.stage_table(self._stage, table, columns)


def _insert_edges(connection: Connection, scan: NeighbourScan, max_edge_count: int) -> int:
    """Load the edges of a scan into the new SQL table ``unsorted_edges``, and return their count, with duplicates.

    The edges beyond ``max_edge_count`` are only counted. The scan still completes, because metrics need its statistics.
    """
    connection.execute("CREATE TEMP TABLE unsorted_edges (source INTEGER, target INTEGER)")
    edge_count = 0

    def iterate_groups() -> Iterator[Columns]:
        """Yield the batches that are within the limit, as columns."""
        nonlocal edge_count
        for edges in scan.iterate_edges():
            edge_count += len(edges)
            if edge_count <= max_edge_count:
                yield {"source": edges[:, 0], "target": edges[:, 1]}

    parquet.insert_groups(connection, "unsorted_edges", parquet.coalesce_groups(iterate_groups()))
    return edge_count
