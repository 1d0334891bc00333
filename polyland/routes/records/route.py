"""The records route: evaluate every policy, contract each partition, and find the edges between partitions."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, override

import numpy as np
from numpy.typing import NDArray

from polyland.array_types import Float64Array, Int32Array, Int64Array, IntegerArray
from polyland.arrow_arrays import Columns
from polyland.execution.pool import Pool
from polyland.problems.problem import Problem
from polyland.routes import sizes
from polyland.routes.records.contraction import PartitionContractor
from polyland.routes.records.evaluation import contract_partitions, write_partitions
from polyland.routes.records.nk_limit import check_nk_network_limit
from polyland.routes.records.partitions import Partitions, compute_neighbour_spans
from polyland.routes.records.preparation import prepare_partitions
from polyland.routes.route import Components, Contraction, Route, RouteContext, RouteScope
from polyland.spaces.policy_columns import format_policy_column
from polyland.store import parquet
from polyland.store.files import FilesByTable, Stage


class RecordsRoute(Route):
    """The route that evaluates every policy. It takes any problem."""

    def __init__(self, problem: Problem, scope: RouteScope, pool: Pool) -> None:
        check_nk_network_limit(problem, scope.floor)
        self.problem = problem
        self.floor = scope.floor

    @override
    def contract_landscape(self, context: RouteContext) -> Contraction:
        return RecordsContraction(self.problem, self.floor, context)


class RecordsContraction(Contraction):
    """The components of all partitions, numbered consecutively in the order of the partitions."""

    def __init__(self, problem: Problem, floor: float | None, context: RouteContext) -> None:
        self._problem = problem
        self._context = context
        self._pool = context.cluster or context.pool
        self._partitions = prepare_partitions(problem, self._pool, floor)
        self._contractor = PartitionContractor(
            partitions=self._partitions, stage=context.stage, part_size=context.part_size or problem.space.size
        )
        self._contracted = contract_partitions(self._contractor, context)
        self._keys = self._contracted.content_keys

        self._offsets = np.cumsum([0, *self._contracted.component_counts])
        """(partition_count + 1,) the number of each partition's first component."""
        self._has_better_in_other_partition = np.zeros(self._offsets[-1], bool)
        """By component. ``iterate_edges`` fills it."""
        self._first_rows = np.zeros(0, np.int32)
        """By component, the row of its smallest member within its partition. ``collect_components`` fills it."""

    @override
    def iterate_edges(self) -> Iterator[Columns]:
        for partition, key in enumerate(self._keys):
            yield self._renumber_edges(self._contracted.get_components(key).edges, partition, partition)

        pairs_by_keys = _group_neighbouring_partitions(self._partitions, self._keys)
        with self._context.resources.progress("Connecting partitions", len(pairs_by_keys), "pairs") as advance:
            adjacencies = self._pool.map(self._contractor.find_cross_partition_edges, pairs_by_keys)
            for partition_pairs, adjacency in zip(pairs_by_keys.values(), adjacencies, strict=True):
                for left, right in partition_pairs:
                    self._has_better_in_other_partition[self._offsets[left] + adjacency.improvable_left] = True
                    self._has_better_in_other_partition[self._offsets[right] + adjacency.improvable_right] = True
                    yield self._renumber_edges(adjacency.edges, left, right)
                advance(1)

    @override
    def collect_components(self) -> Components:
        # Only these columns are kept, so that the runs and the edges of one partition at a time are in memory.
        scores = []
        component_sizes = []
        completing_counts = []
        has_better_flags = []
        first_rows = []
        for key in self._keys:
            components = self._contracted.get_components(key)
            scores.append(components.score)
            component_sizes.append(components.size)
            completing_counts.append(components.completing_count)
            has_better_flags.append(components.has_better)
            first_rows.append(components.first_row)
        self._first_rows = _concatenate_arrays(first_rows)

        count_dtype = sizes.get_count_dtype(self._problem.description.size)
        completing_count = None
        if self._problem.completes:
            completing_count = _concatenate_arrays(completing_counts).astype(count_dtype, copy=False)
        return Components(
            score=_concatenate_arrays(scores),
            size=_concatenate_arrays(component_sizes).astype(count_dtype, copy=False),
            completing_count=completing_count,
            has_better=_concatenate_arrays(has_better_flags) | self._has_better_in_other_partition,
        )

    @override
    def convert_to_fitness(self, scores: Float64Array) -> Float64Array:
        return self._partitions.ordering.convert_to_fitness(scores)

    @override
    def get_smallest_members(self, components: Int64Array) -> Columns:
        # Where no two policies are merged, component i is row i.
        has_only_singletons = len(self._keys) == 1 and self._first_rows.size == self._partitions.partition_size
        rows = components if has_only_singletons else self._first_rows[components]
        present_policies = self._problem.present_policies
        if present_policies is not None:
            return {"representative": format_policy_column(self._problem.space, present_policies[rows])}
        partition = np.searchsorted(self._offsets, components, "right") - 1 if len(self._keys) > 1 else 0
        return {"policy_index": parquet.view_as_unsigned(self._partitions.get_policy_indices(partition, rows))}

    @override
    def store_tables(self, component_network: IntegerArray) -> FilesByTable:
        stage = self._context.stage
        tables = store_members(stage, self._iterate_members(component_network))
        if self._partitions.neighbour_pairs is not None:
            tables |= _store_neighbours(stage, self._partitions.neighbour_pairs)
        return self._contracted.wait_for_records() | tables

    def _renumber_edges(self, edges: Int32Array, left_partition: int, right_partition: int) -> Columns:
        """Convert ``edges``, of shape (edge_count, 2), from the numbering of two partitions to the global one."""
        return {
            "source": edges[:, 0] + self._offsets[left_partition],
            "target": edges[:, 1] + self._offsets[right_partition],
        }

    def _iterate_members(self, component_network: IntegerArray) -> Iterator[Columns]:
        """Yield each partition's rows of the table ``members``."""
        for partition, key in enumerate(self._keys):
            components = self._contracted.get_components(key)
            networks = component_network[self._offsets[partition] : self._offsets[partition + 1]]
            # Components are numbered in row order. So if each has a single run, run i is component i.
            if components.run_component.size != components.component_count:
                networks = networks[components.run_component]
            yield self._partitions.create_member_columns(partition, components.run_bounds, networks)


def store_records(problem: Problem, floor: float | None, context: RouteContext) -> FilesByTable:
    """Store only the table ``policies``, for a landscape whose networks another route found."""
    pool = context.cluster or context.pool
    return write_partitions(prepare_partitions(problem, pool, floor), context.stage, pool)


def store_members(stage: Stage, members: Iterable[Columns]) -> FilesByTable:
    """Store the table ``members``, from batches of ``Partitions.create_member_columns``."""
    groups = parquet.coalesce_groups(members)
    writer = partial(parquet.write_row_groups, groups=groups, byte_split_columns=["network"])
    return {"members": [stage.write_file("members", writer)]}


def _store_neighbours(stage: Stage, pairs: IntegerArray) -> FilesByTable:
    """Store ``pairs``, of shape (pair_count, 2), as the table ``neighbours``."""
    columns = {"policy_index": pairs[:, 0], "neighbour_index": pairs[:, 1]}
    return {"neighbours": parquet.stage_table(stage, "neighbours", columns)}


def _concatenate_arrays[Scalar: np.generic[Any]](arrays: list[NDArray[Scalar]]) -> NDArray[Scalar]:
    """Concatenate ``arrays``. A single array is returned without a copy."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _group_neighbouring_partitions(
    partitions: Partitions, keys: list[str]
) -> dict[tuple[str, str], list[tuple[int, int]]]:
    """Return the pairs of neighbouring partitions, grouped by their content keys, with the smaller key on the left."""
    pairs_by_keys = defaultdict(list)
    for left, right in _iterate_neighbouring_partitions(partitions):
        if keys[left] > keys[right]:
            left, right = right, left
        pairs_by_keys[keys[left], keys[right]].append((left, right))
    return pairs_by_keys


def _iterate_neighbouring_partitions(partitions: Partitions) -> Iterator[tuple[int, int]]:
    """Yield each pair of partitions whose leading entries differ by one move."""
    if partitions.partition_count == 1:
        return
    for move in partitions.space.iterate_moves():
        if move.stride < partitions.partition_size:
            continue
        partition_move = move._replace(stride=move.stride // partitions.partition_size)
        spans = compute_neighbour_spans(partition_move, partitions.partition_count, None)
        for left_start, right_start in zip(spans.left.tolist(), spans.right.tolist(), strict=True):
            for offset in range(spans.width):
                yield left_start + offset, right_start + offset
