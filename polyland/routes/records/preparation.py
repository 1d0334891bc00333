"""What must be known before any partition is scored: the neighbours of a sparse table, the levels and the floor."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from polyland.array_types import DigitArray, Float64Array, Int64Array, IntegerArray
from polyland.errors import SourceError
from polyland.execution.pool import Pool, split_range
from polyland.execution.progress import map_without_progress
from polyland.kernels.results import EvaluationResults
from polyland.problems.description import NK_KIND
from polyland.problems.fitness_ordering import FitnessOrdering, RankedFitnessOrdering, UniqueReturns
from polyland.problems.problem import Problem
from polyland.problems.table.problem import TableProblem
from polyland.problems.ties import get_threshold_margin, resolve_threshold
from polyland.routes.records.partitions import EvaluatedRuns, Partitions, compute_neighbour_spans
from polyland.spaces.indexing import convert_indices_to_digits
lazy from polyland.problems.table.present_policies import PresentPolicies

_MAX_CACHED_POLICIES = 1 << 24
_CACHED_BLOCK_SIZE = 1 << 18
"""The most policies in one task of a cached evaluation, so that a single partition occupies all cores."""


def prepare_partitions(problem: Problem, pool: Pool, floor: float | None) -> Partitions:
    """Return the partitions of ``problem``, with its fitness ordering and its resolved ``floor``.

    A problem with rounding errors is evaluated in full, to find its unique returns.

    Raises:
        SourceError: If the problem is a table in which no two rows are neighbours.
    """
    unordered_partitions = Partitions(
        problem=problem,
        ordering=FitnessOrdering(1),
        limits=pool.limits,
        neighbour_pairs=_list_neighbour_pairs(problem, pool),
    )
    _check_has_neighbours(unordered_partitions)
    tracked_map = pool.map_with_progress if _is_local(pool) else map_without_progress
    unique_returns = _iterate_unique_returns(unordered_partitions, pool)
    ordering = problem.build_fitness_ordering(unique_returns, tracked_map, floor)
    resolved_floor = _resolve_floor(unordered_partitions, ordering, floor, pool)
    return replace(unordered_partitions, ordering=ordering, floor=resolved_floor)


def _is_local(pool: Pool) -> bool:
    """Return whether the pool's tasks run in this process. Only a cluster's pool batches its items."""
    return pool.max_items_per_task == 1


def _list_neighbour_pairs(problem: Problem, pool: Pool) -> IntegerArray | None:
    """Return all pairs of neighbouring rows if the space is too large to index, and otherwise None."""
    if problem.present_policies is None:
        return None
    present = PresentPolicies(problem.space, problem.present_indices, problem.present_policies)
    _ = present.lookup  # This cached property is computed once, before the workers share it.
    batches = pool.map_with_progress(
        "Finding neighbours", "policies", present.find_neighbour_pairs, present.batches, len
    )
    return np.concatenate(list(batches))


def _check_has_neighbours(partitions: Partitions) -> None:
    """Raise ``SourceError`` for a table of isolated rows, in which each would count as a local optimum."""
    if partitions.present_indices is None:
        return
    row_count = partitions.partition_size
    if partitions.neighbour_pairs is not None:
        has_neighbours = len(partitions.neighbour_pairs) > 0
    else:
        has_neighbours = any(
            compute_neighbour_spans(move, row_count, partitions.present_indices).left.size
            for move in partitions.space.iterate_moves()
        )
    if not has_neighbours:
        raise SourceError(
            f"No two of the {row_count:,} rows are neighbours, so they do not form a landscape. Neighbours differ at "
            "exactly one entry, which two permutations, for example, never do."
        )


def _resolve_floor(partitions: Partitions, ordering: FitnessOrdering, floor: float | None, pool: Pool) -> float | None:
    """Return the threshold that ``floor`` stands for among the problem's fitness values, where those are known."""
    if floor is None:
        return None
    problem = partitions.problem
    if isinstance(ordering, RankedFitnessOrdering):
        return resolve_threshold(floor, ordering.fitness_by_rank, ordering.sign, problem.relative_error)
    if isinstance(problem, TableProblem):
        return resolve_threshold(floor, problem.fitness, ordering.sign)
    if problem.kind == NK_KIND:
        block_size = partitions.partition_size
        task = partial(_find_fitness_near_floor, problem, block_size, floor)
        first_indices = range(0, problem.space.size, block_size)
        blocks = pool.map_with_progress("Resolving the floor", "policies", task, first_indices, lambda _: block_size)
        return resolve_threshold(floor, np.concatenate(list(blocks)), ordering.sign)
    return floor


def _find_fitness_near_floor(problem: Problem, block_size: int, floor: float, first_index: int) -> Float64Array:
    """Return the distinct fitness values that ``floor`` may denote, in the block that starts at ``first_index``."""
    _, results = problem.evaluate_index_range(first_index, block_size)
    is_nearby = abs(results.fitness - floor) <= get_threshold_margin(floor, relative_error=0)
    return np.unique(results.fitness[is_nearby])


def _iterate_unique_returns(partitions: Partitions, pool: Pool) -> Iterator[UniqueReturns]:
    """Evaluate every policy, and yield the unique returns of each block. Nothing runs unless it is iterated.

    For a small problem, ``partitions.cached_runs`` is filled after the last block.
    """
    space = partitions.space
    caches_runs = space.size <= _MAX_CACHED_POLICIES and _is_local(pool)
    block_size = partitions.partition_size
    if caches_runs:
        block_size = space.get_aligned_block_size(min(block_size, _CACHED_BLOCK_SIZE))
    task = partial(_evaluate_block, partitions.problem, block_size, caches_runs, pool.cancellation)
    first_indices = range(0, space.size, block_size)
    block_results = pool.map_with_progress(
        "Finding fitness levels", "policies", task, first_indices, lambda _: block_size
    )
    blocks = []
    for unique_returns, runs in block_results:
        yield unique_returns
        if runs is not None:
            blocks.append(runs)
    blocks_per_partition = partitions.partition_size // block_size
    for partition, block_range in enumerate(split_range(len(blocks), blocks_per_partition)):
        partition_blocks = blocks[block_range.start : block_range.stop]
        partitions.cached_runs[partition] = _concatenate_blocks(partition_blocks, block_size)


def _evaluate_block(
    problem: Problem, block_size: int, returns_runs: bool, cancellation: Int64Array, first_index: int
) -> tuple[UniqueReturns, EvaluatedRuns | None]:
    """Evaluate the block that starts at ``first_index``. Return its unique returns and, optionally, its runs."""
    bounds, results = problem.evaluate_index_range(first_index, block_size, cancellation)

    def get_first_policies(runs: IntegerArray) -> DigitArray:
        """Return the first policy of each of ``runs``."""
        return convert_indices_to_digits(problem.space, first_index + bounds[runs])

    unique_returns = UniqueReturns.from_results(results, get_first_policies)
    if returns_runs:
        return unique_returns, EvaluatedRuns(bounds=bounds, results=results)
    return unique_returns, None


def _concatenate_blocks(blocks: list[EvaluatedRuns], block_size: int) -> EvaluatedRuns:
    """Concatenate the runs of consecutive blocks of ``block_size`` policies."""
    run_starts = [block.bounds[:-1] + index * block_size for index, block in enumerate(blocks)]
    return EvaluatedRuns(
        bounds=np.concatenate([*run_starts, [len(blocks) * block_size]]),
        results=EvaluationResults.concatenate([block.results for block in blocks]),
    )
