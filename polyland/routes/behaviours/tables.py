"""Writes the tables that are derived from the leaves of a behaviour tree: ``behaviours`` and ``members``."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from polyland.array_types import Int32Array
from polyland.arrow_arrays import Columns, create_dictionary_array
from polyland.execution.pool import split_range
from polyland.kernels.behaviours.long_policies import PatternRuns
from polyland.kernels.constants import WILDCARD
from polyland.problems.fitness_ordering import FitnessOrdering
from polyland.routes.behaviours.leaves import ScoredLeaves
from polyland.routes.behaviours.long_policies import create_run_columns
from polyland.routes.records.partitions import Partitions
from polyland.routes.records.route import store_members
from polyland.routes.route import RouteContext
from polyland.store import parquet
from polyland.store.files import DataFile, FilesByTable

_CHUNKS_PER_FILE = 8
_ROW_GROUP_SIZE = 1 << 16
_RUN_ROW_GROUP_SIZE = 256
"""A query expands the patterns of one row group at a time, so this bounds its memory."""


def store_behaviours(
    leaves: ScoredLeaves,
    leaf_component: Int32Array,
    component_network: Int32Array,
    pattern_runs: PatternRuns | None,
    context: RouteContext,
) -> FilesByTable:
    """Store the table ``behaviours``, one row per leaf. Files that an interrupted run finished are reused.

    Args:
        leaf_component: (leaf_count,) each leaf's index in ``component_network``.
        component_network: (component_count,) each component's network.
        pattern_runs: If given, it is stored instead of the column ``pattern``, in one file.
    """
    writer = _BehaviourWriter(leaves, leaf_component, component_network, context)
    if pattern_runs is not None:
        return {"behaviours": [writer.write_runs(pattern_runs)]}
    files = context.pool.map_with_progress(
        "Writing behaviours", "files", writer.write_part, range(writer.part_count), lambda _: 1
    )
    return {"behaviours": list(files)}


def store_leaf_members(leaves: ScoredLeaves, leaf_network: Int32Array, context: RouteContext) -> FilesByTable:
    """Store the table ``members``, given each leaf's network.

    The evaluator runs on the tree itself, as a model in which a policy's return is its network.
    """
    pool = context.pool
    environment = leaves.environment
    partitions = Partitions(problem=environment, ordering=FitnessOrdering(1), limits=pool.limits)
    partition_size = partitions.partition_size
    network_lookup = replace(environment.evaluator, model=leaves.tree.to_lookup_model(leaf_network))

    def list_members(partition: int) -> Columns:
        """Return one partition's rows of the table."""
        first_index = partition * partition_size
        bounds, results = network_lookup.evaluate_index_range(first_index, partition_size, pool.cancellation)
        return partitions.create_member_columns(partition, bounds, results.fitness.astype(np.int32))

    members = pool.map_with_progress(
        "Listing members", "policies", list_members, range(partitions.partition_count), lambda _: partition_size
    )
    return store_members(context.stage, members)


class _BehaviourWriter:
    """Writes the files of the table ``behaviours``. Several threads may call ``write_part`` at once."""

    def __init__(
        self, leaves: ScoredLeaves, leaf_component: Int32Array, component_network: Int32Array, context: RouteContext
    ) -> None:
        self._leaves = leaves
        self._leaf_component = leaf_component
        self._component_network = component_network
        self._stage = context.stage
        self._size_columns = leaves.pattern_sizes.create_columns(leaves.environment.space)
        self._part_leaves = split_range(leaves.tree.leaf_count, _CHUNKS_PER_FILE * leaves.tree.chunk_size)
        part_row_counts = [len(part_leaves) for part_leaves in self._part_leaves]
        self._finished_files = self._stage.find_finished_parts("behaviours", lambda part: part_row_counts[part])

    @property
    def part_count(self) -> int:
        """The number of files."""
        return len(self._part_leaves)

    def write_part(self, part: int) -> DataFile:
        """Write the file numbered ``part``, unless an earlier run finished it."""
        if part in self._finished_files:
            return self._finished_files[part]
        groups = self._iterate_row_groups(self._part_leaves[part])
        return self._stage.write_file("behaviours", lambda path: parquet.write_row_groups(path, groups), part)

    def write_runs(self, pattern_runs: PatternRuns) -> DataFile:
        """Write all leaves to one file, with their patterns run-length encoded."""
        run_columns = create_run_columns(self._leaves.environment.space, pattern_runs)

        def create_group(group: range) -> Columns:
            """Return the rows of the leaves in ``group``."""
            group_runs = {name: column[group.start : group.stop] for name, column in run_columns.items()}
            return {**group_runs, **self._create_columns(group)}

        groups = map(create_group, split_range(self._leaves.tree.leaf_count, _RUN_ROW_GROUP_SIZE))
        return self._stage.write_file("behaviours", lambda path: parquet.write_row_groups(path, groups))

    def _iterate_row_groups(self, part_leaves: range) -> Iterator[Columns]:
        """Yield the rows of ``part_leaves``, in groups that never span two chunks."""
        for chunk in split_range(part_leaves.stop, self._leaves.tree.chunk_size, part_leaves.start):
            for group in split_range(chunk.stop, _ROW_GROUP_SIZE, chunk.start):
                patterns = self._leaves.format_patterns(self._leaves.tree.get_digits(group, WILDCARD))
                yield {"pattern": patterns, **self._create_columns(group)}

    def _create_columns(self, group: range) -> Columns:
        """Return the rows of the leaves in ``group``, without their patterns."""
        leaves = self._leaves
        rows = slice(group.start, group.stop)
        size_class = leaves.packed_class[rows].astype(np.int32) >> 1
        # A row group stores its entire dictionary, so the dictionary is cut to the classes that the group spans.
        first_class = size_class.min()
        size_dictionary = self._size_columns.size_exact[first_class : size_class.max() + 1]
        columns = {
            "fitness": leaves.level_fitness[leaves.level[rows]],
            "size": self._size_columns.size[size_class],
            "size_exact": create_dictionary_array(size_class - first_class, size_dictionary),
            "share": self._size_columns.share[size_class],
            "network": self._component_network[self._leaf_component[rows]],
        }
        if leaves.environment.completes:
            columns["completed"] = leaves.packed_class[rows] % 2 == 1
        return columns
