"""A landscape's records, one partition at a time.

A partition is a block of policies that share their first entries. A policy's neighbours in other partitions are then at
its own offset. A table with missing policies is one partition, whose rows carry their indices.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from polyland.array_types import AnyArray, BoolArray, Float64Array, Int64Array, IntegerArray
from polyland.arrow_arrays import Columns, allocate_from_arrow_pool
from polyland.execution.pool import split_range
from polyland.kernels.connected_components import find_present_pairs
from polyland.kernels.results import EvaluationResults
from polyland.limits import Limits
from polyland.problems.description import ProblemDescription
from polyland.problems.fitness_ordering import FitnessOrdering
from polyland.problems.problem import Problem
from polyland.problems.table.problem import TableProblem
from polyland.routes import sizes
from polyland.routes.route import create_floor_above_optimum_error
from polyland.run_length import flag_run_starts
from polyland.spaces.policy_columns import format_policy_column
from polyland.spaces.space import Move, Space
from polyland.store import parquet
from polyland.store.files import DataFile, Stage
lazy from polyland.kernels.episodes.records import expand_runs_into, fill_consecutive_indices

_LARGE_SPACE_SIZE = 1 << 28
_LARGE_SPACE_PARTITION_SIZE = 1 << 24


class NeighbourSpans(NamedTuple):
    """Pairs of rows: ``left[k] + i`` is a neighbour of ``right[k] + i`` for each i below ``width``."""

    left: Int64Array
    right: Int64Array
    width: int


def compute_neighbour_spans(move: Move, row_count: int, present_indices: IntegerArray | None) -> NeighbourSpans:
    """Return the pairs of rows that ``move`` connects.

    Args:
        present_indices: (row_count,) the ascending policy index of each row, or None if row i is policy i.
    """
    block_size = move.stride * move.radix
    first_offset = move.first_digit * move.stride
    width = (move.last_digit - move.first_digit + 1) * move.stride
    index_change = move.step * move.stride
    if present_indices is None:
        span_starts = np.arange(first_offset, row_count, block_size)
        return NeighbourSpans(left=span_starts, right=span_starts + index_change, width=width)
    left, right = np.empty((2, row_count), np.int64)
    pair_count = find_present_pairs(present_indices, block_size, first_offset, width, index_change, left, right)
    return NeighbourSpans(left=left[:pair_count], right=right[:pair_count], width=1)


def iterate_pair_batches(pairs: IntegerArray, batch_size: int) -> Iterator[NeighbourSpans]:
    """Yield ``pairs`` of rows, of shape (pair_count, 2), ``batch_size`` at a time. There is at least one batch."""
    batches = split_range(len(pairs), batch_size)
    if not batches:
        batches = [range(0)]
    for batch in batches:
        left, right = pairs[batch.start : batch.stop].T.astype(np.int64, order="C")
        yield NeighbourSpans(left=left, right=right, width=1)


def get_partition_size(problem: ProblemDescription, limits: Limits) -> int:
    """Return the number of policies in a partition.

    It is small enough to occupy several cores early, and large enough that a huge space has few files.
    """
    space = problem.space
    max_size = limits.partition_size if space.size <= _LARGE_SPACE_SIZE else _LARGE_SPACE_PARTITION_SIZE
    return space.get_aligned_block_size(max_size)


class EvaluatedRuns(NamedTuple):
    """A range of policies as its problem evaluated it, run-length encoded."""

    bounds: IntegerArray  # (run_count + 1,)
    results: EvaluationResults  # by run


class ScoredRuns(NamedTuple):
    """The rows of a partition, run-length encoded by score and completion."""

    bounds: IntegerArray  # (run_count + 1,)
    score: Float64Array  # (run_count,)
    completed: BoolArray  # (run_count,)


def _merge_equal_runs(bounds: IntegerArray, score: Float64Array, completed: BoolArray) -> ScoredRuns:
    """Return the maximal runs, by merging adjacent runs that are equal."""
    is_run_start = flag_run_starts(score, completed)
    if is_run_start.all():
        return ScoredRuns(bounds=bounds, score=score, completed=completed)
    starts = np.flatnonzero(is_run_start)
    return ScoredRuns(bounds=np.append(bounds[starts], bounds[-1]), score=score[starts], completed=completed[starts])


def _decode_rows(bounds: IntegerArray, run_values: AnyArray, rows: range, buffer: AnyArray) -> AnyArray:
    """Return ``rows`` of a run-length encoded column, in the dtype of ``buffer``, which may hold the result."""
    if run_values.size == bounds[-1]:
        return run_values[rows.start : rows.stop].astype(buffer.dtype, copy=False)
    output = buffer[: len(rows)]
    expand_runs_into(bounds, run_values, rows.start, output)
    return output


@dataclass(frozen=True)
class Partitions:
    """Evaluates and writes the partitions of one problem. ``preparation.prepare_partitions`` fills in the fields."""

    problem: Problem
    ordering: FitnessOrdering
    limits: Limits
    floor: float | None = None
    cached_runs: dict[int, EvaluatedRuns] = field(default_factory=dict)
    """By partition, for a small problem: what was evaluated to build ``ordering``, so that it is evaluated once."""
    neighbour_pairs: IntegerArray | None = None
    """(pair_count, 2) all pairs of neighbouring rows, where the space is too large to index."""

    @property
    def space(self) -> Space:
        """The problem's policy space."""
        return self.problem.space

    @property
    def present_indices(self) -> IntegerArray | None:
        """The ascending policy index of each row, or None if no policy is missing."""
        return self.problem.present_indices

    @cached_property
    def partition_size(self) -> int:
        """The number of rows in each partition."""
        if self.present_indices is not None:
            return self.present_indices.size
        return get_partition_size(self.problem.description, self.limits)

    @property
    def partition_count(self) -> int:
        """The number of partitions."""
        return self.space.size // self.partition_size if self.present_indices is None else 1

    @property
    def row_group_size(self) -> int:
        """The number of records written at once. A table's records do not repeat, so a long group gains nothing."""
        if isinstance(self.problem, TableProblem):
            return parquet.get_small_group_size(self.space.length)
        return parquet.ROW_GROUP_SIZE

    def get_policy_indices(self, partition: int | IntegerArray, rows: IntegerArray) -> IntegerArray:
        """Return the policy index of each of ``rows``. ``partition`` is one number for all of them, or one per row."""
        if self.present_indices is not None:
            return self.present_indices[rows]
        return np.add(rows, partition * self.partition_size, dtype=sizes.get_index_dtype(self.space.size))

    def evaluate_partition(self, partition: int, cancellation: Int64Array) -> ScoredRuns:
        """Return the scores of a partition. They are incomplete if ``cancellation`` was set meanwhile."""
        if partition in self.cached_runs:
            bounds, results = self.cached_runs[partition]
        else:
            first_index = partition * self.partition_size
            bounds, results = self.problem.evaluate_index_range(first_index, self.partition_size, cancellation)
        score = self.ordering.compute_scores(results)
        if self.present_indices is not None:  # No step gains from runs in a table with missing policies.
            return ScoredRuns(bounds=bounds, score=score, completed=results.completed)
        return _merge_equal_runs(bounds, score, results.completed)

    def check_floor(self, best_score: float) -> None:
        """Raise ``SettingError`` if ``best_score``, the best of the landscape, is below the floor."""
        optimum = float(self.ordering.convert_to_fitness(np.array([best_score]))[0])
        if self.floor is not None and not self.problem.description.is_at_or_above(optimum, self.floor):
            raise create_floor_above_optimum_error(self.floor, optimum)

    def mask_below_floor(self, runs: ScoredRuns) -> ScoredRuns:
        """Return ``runs`` with every policy below the floor as non-completing, with the score minus infinity."""
        if self.floor is None:
            return runs
        is_kept = self.problem.description.is_at_or_above(self.ordering.convert_to_fitness(runs.score), self.floor)
        return _merge_equal_runs(runs.bounds, np.where(is_kept, runs.score, -np.inf), runs.completed & is_kept)

    def write_records(self, stage: Stage, partition: int, runs: ScoredRuns) -> DataFile:
        """Write the records of a partition as one file of the table ``policies``."""
        groups = self._iterate_record_groups(partition, runs)
        return stage.write_file(
            "policies", lambda path: parquet.write_row_groups(path, groups, ["policy_index"]), partition
        )

    def _iterate_record_groups(self, partition: int, runs: ScoredRuns) -> Iterator[Columns]:
        """Yield a partition's records, one row group at a time. Each group overwrites the previous one's buffers."""
        group_size = min(self.partition_size, self.row_group_size)
        index_buffer = allocate_from_arrow_pool(group_size, np.int64)
        fitness_buffer = allocate_from_arrow_pool(group_size, self.problem.fitness_dtype)
        # The flags are stored as 0 and 1, because pyarrow writes booleans five times slower than integers.
        completed_buffer = allocate_from_arrow_pool(group_size, np.uint32)
        run_fitness = self.ordering.convert_to_fitness(runs.score)
        present_policies = self.problem.present_policies
        for rows in split_range(self.partition_size, group_size):
            columns: dict[str, Any] = {}
            if self.present_indices is None:
                fill_consecutive_indices(partition * self.partition_size + rows.start, index_buffer)
                columns["policy_index"] = index_buffer[: len(rows)]
            else:
                columns["policy_index"] = self.present_indices[rows.start : rows.stop]
            columns["fitness"] = _decode_rows(runs.bounds, run_fitness, rows, fitness_buffer)
            if present_policies is not None:
                columns["policy"] = format_policy_column(self.space, present_policies[rows.start : rows.stop])
            if self.problem.completes:
                columns["completed"] = _decode_rows(runs.bounds, runs.completed, rows, completed_buffer)
            yield columns

    def create_member_columns(self, partition: int, bounds: IntegerArray, networks: IntegerArray) -> Columns:
        """Return a partition's rows of the table ``members``: the maximal runs of consecutive policies in one network.

        Args:
            bounds: (run_count + 1,) runs of rows.
            networks: (run_count,) the network of each run. Runs of network 0 are below the floor, and are omitted.
        """
        first_indices = self.get_policy_indices(partition, bounds[:-1])
        if self.present_indices is None:
            is_run_start = flag_run_starts(networks)
        else:
            # The difference between index and row changes after each missing policy, which must end a run.
            is_run_start = flag_run_starts(networks, first_indices - bounds[:-1])
        if not is_run_start.all():
            first_indices = first_indices[is_run_start]
            networks = networks[is_run_start]
            bounds = bounds[np.append(is_run_start, True)]
        run_lengths = parquet.view_as_unsigned(np.diff(bounds).astype(np.int32, copy=False))
        columns = {"first_index": first_indices, "policies": run_lengths, "network": networks}
        if networks.all():
            return columns
        is_kept = networks > 0
        return {name: column[is_kept] for name, column in columns.items()}
