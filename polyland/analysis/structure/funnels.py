"""The compressed monotonic LON and its funnels (Ochoa, Veerapen, Daolio and Tomassini 2017), exact or sampled.

The monotonic LON keeps the edges that never worsen. Equal optima that such edges join, in either direction, are
compressed to one node. A sink is a node with no edge to a better one, and its funnel is every optimum that reaches it.
In this module optima are counted from 0, and a node is named by its smallest optimum.

Example: with the levels 0, 1, 2, 2 and the edges 2 -> 0, 3 -> 1 and 2 -> 3, the optima 2 and 3 are the node 2. The
sinks are 0 and 1, and both funnels hold that node.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from polyland.analysis.structure.errors import AnalysisLimitError, UndefinedMetricError
from polyland.array_types import Float64Array, IntegerArray
from polyland.arrow_arrays import Columns, concatenate_chunks, create_table
from polyland.execution.resources import Resources
from polyland.routes.label_propagation import compute_labels
from polyland.store.database import acquire_connection, load_sql


class WeightedEdges(NamedTuple):
    """Weighted edges between optima."""

    source: IntegerArray
    target: IntegerArray
    weight: Float64Array


class FunnelRows(NamedTuple):
    """One row per optimum and per sink that it reaches, sorted by both."""

    optimum: IntegerArray
    sink: IntegerArray
    node: IntegerArray


class MonotonicLon:
    """The compressed monotonic LON of some optima.

    Args:
        level: (optimum_count,) each optimum's fitness rank. A lower rank is better.
        edges: The transitions between them. Those that worsen are ignored.
        scratch_directory: Where DuckDB may spill.

    Attributes:
        sinks: The nodes that have no edge to a better one, in increasing order.
    """

    def __init__(
        self, level: IntegerArray, edges: WeightedEdges, scratch_directory: Path, resources: Resources
    ) -> None:
        self._scratch_directory = scratch_directory
        self._resources = resources
        source_level = level[edges.source]
        target_level = level[edges.target]

        joins_equals = (source_level == target_level) & (edges.source != edges.target)
        equal_edges = {"source": edges.source[joins_equals], "target": edges.target[joins_equals]}
        labels = compute_labels([equal_edges], scratch_directory, resources)
        self._node = np.arange(level.size, dtype=np.int32)
        self._node[labels.component] = labels.label

        improves = target_level < source_level
        self._improving_edges = WeightedEdges(
            self._node[edges.source[improves]], self._node[edges.target[improves]], edges.weight[improves]
        )
        is_sink = self._node == np.arange(level.size)
        is_sink[self._improving_edges.source] = False
        self.sinks = np.flatnonzero(is_sink)
        self._is_global_sink = level[self.sinks] == level.min()

    def count_global_sinks(self) -> int:
        """Count the sinks of the best level."""
        return int(self._is_global_sink.sum())

    def compute_global_sink_strength(self) -> float:
        """Compute the global sinks' share of the weight of the improving edges into sinks.

        Raises:
            UndefinedMetricError: If no edge improves.
        """
        edges = self._improving_edges
        if not edges.source.size:
            raise UndefinedMetricError("No edge leads to a better optimum.")
        sink_strength = np.bincount(edges.target, edges.weight, self._node.size)[self.sinks]
        return float(sink_strength[self._is_global_sink].sum() / sink_strength.sum())

    def compute_funnels(self) -> FunnelRows:
        """Find the sinks that each optimum reaches, with a recursive query.

        Raises:
            AnalysisLimitError: If the query could exceed ``Limits.max_funnel_work``.
        """
        edges = self._improving_edges
        if not edges.source.size:
            return FunnelRows(np.arange(self._node.size), self._node, self._node)
        if self.sinks.size == 1:
            return FunnelRows(np.arange(self._node.size), np.repeat(self.sinks, self._node.size), self._node)
        entered_sink_count = int(np.isin(self.sinks, edges.target).sum())
        work = entered_sink_count * edges.source.size
        if work > self._resources.limits.max_funnel_work:
            raise AnalysisLimitError(
                f"{entered_sink_count:,} sinks over {edges.source.size:,} edges are past the limit for funnels."
            )

        inputs: dict[str, Columns] = {
            "nodes": {"optimum": np.arange(self._node.size, dtype=np.int32), "node": self._node},
            "sinks": {"sink": self.sinks.astype(np.int32)},
            "improving_edges": {"source": edges.source, "target": edges.target},
        }
        with (
            self._resources.progress("Finding the funnels", None, ""),
            acquire_connection(self._scratch_directory, self._resources, work) as connection,
        ):
            for name, columns in inputs.items():
                connection.register(name, create_table(columns))
            rows = connection.sql(load_sql("structure/funnels")).to_arrow_table()
        return FunnelRows(*(concatenate_chunks(rows[name]) for name in FunnelRows._fields))
