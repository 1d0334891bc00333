"""Reads the data of one landscape for the figures and the report. Shared results are read on first use, and cached."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from polyland.analysis.lookup.fitness_lookup import FitnessLookup
from polyland.analysis.search.runtimes import Runtime, read_runtimes
from polyland.analysis.summary import MetricRow, Summary, read_summary
from polyland.array_types import BoolArray, Float64Array, Int64Array
from polyland.execution.resources import Resources
from polyland.pipeline.stored_batch import analyse_by_name
from polyland.presentation.queries import QueryRunner, format_view_query
from polyland.problems.tabular.problem import TabularProblem
from polyland.spaces.indexing import convert_indices_to_digits
from polyland.store.artifacts import INGEST
from polyland.store.catalog import Catalog, LandscapeSnapshot
from polyland.store.database import Connection, acquire_connection
from polyland.store.manifest import Manifest
from polyland.store.views import create_landscape_views
lazy from polyland.execution.pool import open_thread_pool
lazy from polyland.routes.behaviours.route import find_optimal_patterns
lazy from polyland.routes.behaviours.tree import TooManyBehavioursError

MAX_NODE_COUNT = 300

_MAX_PATTERNS = 8
_MAX_ENUMERATED_BEHAVIOURS = 2_000_000
"""The limit on the behaviours enumerated to find the optimal patterns of a landscape that stores none."""


class PolicyNetworks(NamedTuple):
    """The fitness and the neutral network of some policies. The arrays have the same shape."""

    fitness: Float64Array
    network: Int64Array
    """0 for a policy below a summit's floor."""
    is_lonn: BoolArray


class OptimalPatterns(NamedTuple):
    """The largest optimal patterns, and the number of all optimal patterns."""

    patterns: list[str]
    total_count: int
    queries: Sequence[str] = ()
    """Empty unless the patterns are stored."""
    are_representatives: bool = False
    """Whether ``patterns`` are instead the smallest policies of the global optima, which ``total_count`` counts."""


class Metrics(NamedTuple):
    """The rows of the view ``metrics``, by method ("exact" or "sampled") and then by name, and their SQL."""

    rows_by_method: dict[str, dict[str, MetricRow]]
    sql: str


@dataclass(frozen=True)
class ReportData:
    """The queries that the figures and the report make of one landscape."""

    catalog: Catalog
    name: str
    resources: Resources
    max_node_count: int = MAX_NODE_COUNT
    """The limit on the nodes of a graph."""
    policy: Any = None
    """The policy for the figure ``policy``, in any form that ``PolicyCodec`` parses. None selects a best policy."""

    @cached_property
    def snapshot(self) -> LandscapeSnapshot:
        """The landscape's snapshot. If the ingest is stale, the landscape is first ingested again and analysed."""
        if INGEST.is_stale(self.catalog.get_snapshot(self.name).manifest):
            return self.analysed_snapshot
        return self.catalog.get_snapshot(self.name)

    @property
    def manifest(self) -> Manifest:
        """The manifest of ``snapshot``."""
        return self.snapshot.manifest

    @cached_property
    def omissions(self) -> dict[str, str]:
        """The reason for each result that the analysis omitted. The first access analyses an exact landscape."""
        if not self.catalog.get_snapshot(self.name).manifest.coverage.has_networks:
            return {}
        return analyse_by_name(self.catalog, self.name, self.resources)

    @cached_property
    def analysed_snapshot(self) -> LandscapeSnapshot:
        """The landscape after its analysis."""
        _ = self.omissions  # Runs the analysis, once.
        return self.catalog.get_snapshot(self.name)

    @cached_property
    def environment(self) -> TabularProblem | None:
        """The stored tabular model, or None for another kind of problem."""
        return self.snapshot.load_environment()

    @cached_property
    def summary(self) -> Summary:
        """The summary of a complete landscape or a summit."""
        with self._acquire_connection() as connection:
            return read_summary(connection, self.snapshot)

    @property
    def lonn_count(self) -> int:
        """The number of LONNs. Only a manifest of format 1 lacks it."""
        details = self.manifest.details.get("ingest")
        return self.summary.lonns if details is None else details["lonns"]

    @cached_property
    def queries(self) -> QueryRunner:
        """Runs queries on the landscape after its analysis."""
        snapshot = self.analysed_snapshot
        return QueryRunner(self._acquire_connection(), snapshot)

    @cached_property
    def unanalysed_queries(self) -> QueryRunner:
        """Runs the queries that need no analysis."""
        return QueryRunner(self._acquire_connection(), self.snapshot)

    @cached_property
    def metrics(self) -> Metrics:
        """The exact and the sampled metrics."""
        rows, sql = self.queries.read_view("metrics")
        rows_by_method: dict[str, dict[str, MetricRow]] = {"exact": {}, "sampled": {}}
        for row in rows:
            name = row["metric"]
            is_exact = row["method"] == "exact"
            rows_by_method[row["method"]][name] = MetricRow(name, row["value"], row["stderr"], row["note"], is_exact)
        return Metrics(rows_by_method, sql)

    @cached_property
    def runtimes(self) -> list[Runtime]:
        """The results of each algorithm that has stored search runs."""
        with self._acquire_connection() as connection:
            return read_runtimes(connection, self.snapshot)

    @cached_property
    def optimal_patterns(self) -> OptimalPatterns:
        """The largest optimal patterns or, if there are none to list, the smallest policy of each global optimum."""
        if "behaviours" in self.manifest.tables:
            return self._read_optimal_patterns()
        if self.environment:
            with suppress(TooManyBehavioursError):
                return self._enumerate_optimal_patterns(self.environment)
        representatives = [network.representative for network in self.summary.top_networks if network.is_global]
        return OptimalPatterns(representatives[:_MAX_PATTERNS], self.summary.global_optima, are_representatives=True)

    def _read_optimal_patterns(self) -> OptimalPatterns:
        """Read the optimal patterns from the ``behaviours`` view."""
        rows, sql = self.unanalysed_queries.run_file(
            "report/patterns", ["behaviours"], global_optimum_count=self.summary.global_optima, row_limit=_MAX_PATTERNS
        )
        return OptimalPatterns([row["pattern"] for row in rows], rows[0]["pattern_count"], [sql])

    def _enumerate_optimal_patterns(self, environment: TabularProblem) -> OptimalPatterns:
        """Enumerate the behaviours of ``environment``, and return the optimal ones with the most wildcards."""
        with open_thread_pool(self.resources) as pool:
            patterns = find_optimal_patterns(environment, _MAX_ENUMERATED_BEHAVIOURS, pool)
        sorted_patterns = sorted(patterns, key=lambda pattern: (-pattern.count("_"), pattern))
        return OptimalPatterns(sorted_patterns[:_MAX_PATTERNS], len(patterns))

    def read_fitness_shares(self) -> tuple[Float64Array, Float64Array, str]:
        """Read the unbinned exact distribution or, if the landscape has none, its estimates.

        Returns:
            The fitness and the share of each row, both of shape (row_count,), and the SQL. The row below a floor is
            excluded.
        """
        view_name = "distribution" if self.manifest.coverage.has_networks else "estimates"
        sql = f"SELECT fitness, share {format_view_query(self.name, view_name)} AND fitness IS NOT NULL"
        with self._acquire_connection() as connection:
            create_landscape_views(connection, self.snapshot, [view_name])
            columns = connection.execute(sql).fetchnumpy()
        return np.asanyarray(columns["fitness"]), np.asanyarray(columns["share"]), sql

    def read_policy_networks(self, policy_indices: Int64Array) -> PolicyNetworks:
        """Read the fitness and the network of each policy, as arrays of the same shape as ``policy_indices``."""
        digits = convert_indices_to_digits(self.manifest.problem.space, policy_indices.ravel())
        with self._acquire_connection() as connection:
            ranking = FitnessLookup(self.snapshot, self.environment).rank_policies(connection, digits)
        shape = policy_indices.shape
        return PolicyNetworks(
            fitness=ranking.fitness.reshape(shape),
            network=ranking.network.reshape(shape),
            is_lonn=ranking.is_lonn.reshape(shape),
        )

    def _acquire_connection(self) -> Connection:
        """Acquire a connection that suits a query over the landscape's largest table."""
        manifest = self.catalog.get_snapshot(self.name).manifest
        row_count = max(map(manifest.count_rows, manifest.tables), default=0)
        return acquire_connection(self.catalog.root, self.resources, row_count)
