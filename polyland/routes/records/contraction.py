"""Contracts a partition to components, and finds the edges between the components of two partitions.

Most partitions of a reinforcement-learning landscape have the same scores as another. So the work is memoised by a hash
of the scores, the *content key*, in a scratch file that every worker can read.

Example: the scores 5, 5, 7, 7 over two binary entries do not depend on the last entry. So each pair of policies counts
as one row, and there are two components of size 2, of which the first has a better neighbour.
"""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from polyland.array_types import BoolArray, Float64Array, Int32Array, Int64Array
from polyland.kernels import connected_components as kernels
from polyland.routes.records.partitions import (
    NeighbourSpans,
    Partitions,
    ScoredRuns,
    compute_neighbour_spans,
    iterate_pair_batches,
)
from polyland.run_length import expand_runs, find_run_starts
from polyland.spaces.space import Move
from polyland.store.files import Stage

_LISTED_PAIRS_PER_BATCH = 1 << 22
_MAX_PADDED_POLICIES_PER_ROW = 2
"""A table that holds at least half of its space is padded to all of it, which spares the search for each neighbour."""
_MIN_ROWS_PER_SEARCHED_RUN = 16
"""Where runs are longer than this on average, a binary search for each run is faster than expanding them."""


class PartitionComponents(NamedTuple):
    """The components of one partition, numbered from 0 in the order of their smallest members."""

    run_bounds: Int32Array  # (run_count + 1,) runs of rows in one component
    run_component: Int32Array  # (run_count,)
    edges: Int32Array  # (edge_count, 2) between components of different parts
    first_row: Int32Array  # (component_count,) the row of the smallest member
    score: Float64Array  # (component_count,)
    size: Int32Array  # (component_count,)
    completing_count: Int32Array  # (component_count,)
    has_better: BoolArray  # (component_count,) within the partition

    @property
    def component_count(self) -> int:
        """The number of components."""
        return self.size.size

    def look_up_components(self, rows: Int32Array) -> Int32Array:
        """Return the component of each of ``rows``."""
        return self.run_component[np.searchsorted(self.run_bounds, rows, "right") - 1]


class CrossPartitionEdges(NamedTuple):
    """The adjacency between the components of two neighbouring partitions, each in its own numbering."""

    edges: Int32Array  # (edge_count, 2) a left and a right component of equal score
    improvable_left: Int64Array  # the left components that have a better neighbour on the right, but none on the left
    improvable_right: Int64Array  # the converse


@dataclass(frozen=True)
class PartitionContractor:
    """Contracts partitions. It can be pickled, to run on a cluster."""

    partitions: Partitions
    stage: Stage
    part_size: int
    """Union-find stays within aligned blocks of at most this many policies. Edges connect the blocks."""

    def store_components(self, runs: ScoredRuns) -> str:
        """Contract ``runs`` to a scratch file, unless equal runs were contracted before. Return their content key."""
        digest = hashlib.sha256()
        for column in runs:
            digest.update(np.ascontiguousarray(column).data)
        key = digest.hexdigest()
        path = self._get_path(key)
        if not path.exists():
            temporary_path = self.stage.create_temporary_path()
            with open(temporary_path, "wb") as file:
                for array in self.compute_components(runs):
                    np.save(file, array)
            temporary_path.replace(path)
        return key

    def load_components(self, key: str) -> PartitionComponents:
        """Read the components that ``store_components`` stored under ``key``."""
        with open(self._get_path(key), "rb") as file:
            arrays = [np.load(file) for _ in PartitionComponents._fields]
        return PartitionComponents(*arrays)

    def find_cross_partition_edges(self, keys: tuple[str, str]) -> CrossPartitionEdges:
        """Compare two neighbouring partitions row by row, given their content keys."""
        left_key, right_key = keys
        left = self.load_components(left_key)
        right = self.load_components(right_key)
        # Both sides are constant from one run start of either to the next, so those rows stand for all the others.
        run_starts = np.concatenate([left.run_bounds[:-1], right.run_bounds[:-1]])
        if run_starts.size * _MIN_ROWS_PER_SEARCHED_RUN < left.run_bounds[-1]:
            left_components = left.look_up_components(run_starts)
            right_components = right.look_up_components(run_starts)
        else:
            left_components = expand_runs(left.run_bounds, left.run_component)
            right_components = expand_runs(right.run_bounds, right.run_component)
        left_has_better = np.zeros(left.component_count, bool)
        right_has_better = np.zeros(right.component_count, bool)
        first_row = np.zeros(1, np.int64)
        edges = _find_neutral_edges(
            components=(left_components, right_components),
            scores=(left.score, right.score),
            has_better=(left_has_better, right_has_better),
            spans=NeighbourSpans(left=first_row, right=first_row, width=left_components.size),
        )
        return CrossPartitionEdges(
            edges=edges,
            improvable_left=np.flatnonzero(left_has_better & ~left.has_better),
            improvable_right=np.flatnonzero(right_has_better & ~right.has_better),
        )

    def compute_components(self, runs: ScoredRuns) -> PartitionComponents:
        """Contract the partition whose scores are ``runs``, in memory."""
        policies_per_row = self._compute_policies_per_row(runs)
        row_count = self.partitions.partition_size // policies_per_row
        bounds = runs.bounds // policies_per_row if policies_per_row > 1 else runs.bounds
        moves_within_parts, moves_between_parts = self._list_moves(policies_per_row)

        score = expand_runs(bounds, runs.score)
        # Until it is labelled, row_component is the union-find forest.
        row_component, row_has_better = self._union_rows(score, moves_within_parts)
        first_row = np.empty(row_count, np.int32)
        component_count = kernels.label_components(row_component, first_row)
        first_row = first_row[:component_count]

        if component_count < row_count:
            score = score[first_row]
        size, completing_count = np.zeros((2, component_count), np.int32)
        has_better = np.zeros(component_count, bool)
        kernels.aggregate_components(
            row_component, expand_runs(bounds, runs.completed), row_has_better, size, completing_count, has_better
        )
        edge_batches = [np.empty((0, 2), np.int32)]
        for move in moves_between_parts:
            spans = compute_neighbour_spans(move, row_count, self.partitions.present_indices)
            edges = _find_neutral_edges((row_component, row_component), (score, score), (has_better, has_better), spans)
            edge_batches.append(edges)

        run_bounds, run_component = self._encode_runs(row_component, component_count)
        if policies_per_row > 1:
            for counted_in_rows in (run_bounds, first_row, size, completing_count):
                counted_in_rows *= policies_per_row
        return PartitionComponents(
            run_bounds=run_bounds,
            run_component=run_component,
            edges=np.concatenate(edge_batches),
            first_row=first_row,
            score=score,
            size=size,
            completing_count=completing_count,
            has_better=has_better,
        )

    def _get_path(self, key: str) -> Path:
        """Return the scratch file of a content key."""
        return self.stage.scratch_directory / f"{key}.components"

    def _compute_policies_per_row(self, runs: ScoredRuns) -> int:
        """Return the size of the largest aligned blocks on which ``runs`` is constant, up to ``part_size``.

        Such a block spans trailing entries that change no score. So it is connected, and can count as one row.
        """
        if self.partitions.present_indices is not None or runs.score.size == self.partitions.partition_size:
            return 1
        space = self.partitions.space
        common_divisor = int(np.gcd.reduce(runs.bounds))
        block_sizes = (space.size, *space.strides)
        return max(size for size in block_sizes if common_divisor % size == 0 and size <= self.part_size)

    def _union_rows(self, score: Float64Array, moves: list[Move]) -> tuple[Int32Array, BoolArray]:
        """Return the union-find forest of the rows under ``moves``, and whether each row has a better neighbour."""
        partitions = self.partitions
        if partitions.neighbour_pairs is not None:
            return _union_spans(score, iterate_pair_batches(partitions.neighbour_pairs, _LISTED_PAIRS_PER_BATCH))
        present_indices = partitions.present_indices
        policy_count = partitions.space.size
        if present_indices is None or policy_count > _MAX_PADDED_POLICIES_PER_ROW * score.size:
            return _union_spans(score, (compute_neighbour_spans(move, score.size, present_indices) for move in moves))

        # NaN is neither equal to, better than nor worse than any score, so the padding connects and flags nothing.
        padded_score = np.full(policy_count, np.nan)
        padded_score[present_indices] = score
        all_spans = (compute_neighbour_spans(move, policy_count, None) for move in moves)
        parent_by_policy, has_better_by_policy = _union_spans(padded_score, all_spans)
        row_by_policy = np.empty(policy_count, np.int32)
        row_by_policy[present_indices] = np.arange(score.size, dtype=np.int32)
        return row_by_policy[parent_by_policy[present_indices]], has_better_by_policy[present_indices]

    def _list_moves(self, policies_per_row: int) -> tuple[list[Move], list[Move]]:
        """Return the moves between a partition's rows: those within a part, and those between parts."""
        partitions = self.partitions
        if partitions.neighbour_pairs is not None:
            return [], []
        present_indices = partitions.present_indices
        moves_within_parts = []
        moves_between_parts = []
        for move in partitions.space.iterate_moves():
            stays_in_partition = present_indices is not None or move.stride < partitions.partition_size
            if move.stride < policies_per_row or not stays_in_partition:
                continue
            row_move = move._replace(stride=move.stride // policies_per_row)
            if move.stride * move.radix <= self.part_size:
                moves_within_parts.append(row_move)
            else:
                moves_between_parts.append(row_move)
        return moves_within_parts, moves_between_parts

    def _encode_runs(self, row_component: Int32Array, component_count: int) -> tuple[Int32Array, Int32Array]:
        """Return the bounds and the component of each run. In a table with missing policies, each row is a run."""
        row_count = row_component.size
        if self.partitions.present_indices is not None or component_count == row_count:
            return np.arange(row_count + 1, dtype=np.int32), row_component
        run_starts = find_run_starts(row_component)
        return np.append(run_starts, row_count).astype(np.int32), row_component[run_starts]


def _union_spans(score: Float64Array, all_spans: Iterable[NeighbourSpans]) -> tuple[Int32Array, BoolArray]:
    """Run the kernel ``union_neutral_neighbours`` on each of ``all_spans``. Return its forest and its flags."""
    parent = np.arange(score.size, dtype=np.int32)
    has_better = np.zeros(score.size, bool)
    for spans in all_spans:
        kernels.union_neutral_neighbours(score, spans.left, spans.right, spans.width, parent, has_better)
    return parent, has_better


def _find_neutral_edges(
    components: tuple[Int32Array, Int32Array],
    scores: tuple[Float64Array, Float64Array],
    has_better: tuple[BoolArray, BoolArray],
    spans: NeighbourSpans,
) -> Int32Array:
    """Run the kernel ``find_neutral_edges``, which updates ``has_better``. Return the (edge_count, 2) edges."""
    edges = np.empty((spans.left.size * spans.width, 2), np.int32)
    recent_pairs = np.zeros(kernels.RECENT_PAIR_COUNT, np.int64)
    edge_count = kernels.find_neutral_edges(
        components, scores, has_better, spans.left, spans.right, spans.width, recent_pairs, edges
    )
    return edges[:edge_count].copy()
