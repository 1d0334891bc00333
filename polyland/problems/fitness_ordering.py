"""The one comparison of fitness: tied, better or worse.

A fitness ordering converts results to scores. Equal scores are tied, and a higher score is better. If the floats have
no rounding error, the score is the signed fitness. Otherwise the unique returns are ranked, exactly or with a
tolerance. In both cases only the set of results matters, so no evaluation order, route or partitioning can change a
level.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, override

import numpy as np

from polyland.array_types import Float64Array, Int64Array, IntegerArray, PolicyArray
from polyland.kernels.results import EvaluationResults
from polyland.problems.ties import merge_tied_values

_MIN_MERGE_ROWS = 1 << 20
"""``UniqueReturns.merge`` buffers at least this many rows before it removes duplicates."""


class UniqueReturns(NamedTuple):
    """One row for each distinct key, in ascending order of key.

    Of the results that share a key, the row holds the one with the smallest scale, whose float has the smallest error
    bound, and among those the one with the lowest fitness.
    """

    key: IntegerArray
    fitness: Float64Array
    scale: Float64Array
    policy: PolicyArray  # (row_count, entry_count)

    @classmethod
    def from_results(
        cls, results: EvaluationResults, get_policies: Callable[[Int64Array], PolicyArray]
    ) -> UniqueReturns:
        """Return the unique returns among ``results``.

        Args:
            results: rows with keys and scales.
            get_policies: takes row numbers of ``results``, and returns the policies of those rows.
        """
        rows = _select_unique_rows(results.key, results.scale, results.fitness)
        return cls(
            key=results.key[rows], fitness=results.fitness[rows], scale=results.scale[rows], policy=get_policies(rows)
        )

    @classmethod
    def merge(cls, batches: Iterable[UniqueReturns]) -> UniqueReturns:
        """Return the union of one or more ``batches``. Memory is proportional to the number of distinct keys."""
        pending_batches: list[UniqueReturns] = []
        pending_row_count = 0
        for batch in batches:
            pending_batches.append(batch)
            pending_row_count += batch.key.size
            # The first pending batch is the union so far. Merging only when it has doubled amortises the cost.
            if pending_row_count > 2 * pending_batches[0].key.size + _MIN_MERGE_ROWS:
                pending_batches = [cls._merge_at_once(pending_batches)]
                pending_row_count = pending_batches[0].key.size
        return cls._merge_at_once(pending_batches)

    @classmethod
    def _merge_at_once(cls, batches: list[UniqueReturns]) -> UniqueReturns:
        """Concatenate ``batches``, and remove the duplicate keys."""
        key = np.concatenate([batch.key for batch in batches])
        fitness = np.concatenate([batch.fitness for batch in batches])
        scale = np.concatenate([batch.scale for batch in batches])
        policy = np.concatenate([batch.policy for batch in batches])
        rows = _select_unique_rows(key, scale, fitness)
        return cls(key=key[rows], fitness=fitness[rows], scale=scale[rows], policy=policy[rows])


def _select_unique_rows(key: IntegerArray, scale: Float64Array, fitness: Float64Array) -> Int64Array:
    """Return, for each distinct ``key`` in ascending order, the row with the lowest (``scale``, ``fitness``)."""
    rows = np.argsort(key)
    # The complement of the first key differs from it, so row 0 starts a group.
    group_starts = np.flatnonzero(np.diff(key[rows], prepend=~key[rows[:1]]))
    for column in (scale, fitness):
        values = column[rows]
        group_sizes = np.diff(group_starts, append=rows.size)
        group_minima = np.minimum.reduceat(values, group_starts)
        minimal_indices = np.flatnonzero(values == np.repeat(group_minima, group_sizes))
        rows = rows[minimal_indices]
        group_starts = np.searchsorted(minimal_indices, group_starts)
    return rows[group_starts]


@dataclass(frozen=True)
class FitnessOrdering:
    """The ordering of floats that have no rounding error. A score is the fitness times ``sign``."""

    sign: int
    """1 if higher fitness is better, else -1."""

    def compute_scores(self, results: EvaluationResults) -> Float64Array:
        """Return the score of each row of ``results``."""
        return self._apply_sign(results.fitness)

    def convert_to_fitness(self, scores: Float64Array) -> Float64Array:
        """Return the fitness of the level of each of ``scores``."""
        return self._apply_sign(scores)

    def _apply_sign(self, values: Float64Array) -> Float64Array:
        """Return ``values`` times the sign. Unlike a negation, the subtraction never produces -0.0."""
        return values if self.sign > 0 else 0.0 - values


@dataclass(frozen=True)
class RankedFitnessOrdering(FitnessOrdering):
    """The ordering of a known set of keys. A score is minus the rank, and the best rank is 0."""

    key: IntegerArray  # (key_count,) ascending
    rank: Int64Array  # (key_count,)
    fitness_by_rank: Float64Array  # (level_count,)

    @override
    def compute_scores(self, results: EvaluationResults) -> Float64Array:
        # A binary search for sorted keys has better cache locality than one for each row.
        unique_keys, unique_index_by_row = np.unique(results.key, return_inverse=True)
        unique_scores = 0.0 - self.rank[np.searchsorted(self.key, unique_keys)]
        return np.asarray(unique_scores[unique_index_by_row])

    @override
    def convert_to_fitness(self, scores: Float64Array) -> Float64Array:
        ranks = (-scores).astype(np.int64)
        return np.asarray(self.fitness_by_rank[ranks])


def build_tolerance_ordering(
    unique_returns: UniqueReturns, sign: int, tolerance: float | None
) -> RankedFitnessOrdering:
    """Rank ``unique_returns`` by their floats.

    Args:
        unique_returns: every result that the ordering will be asked to score.
        sign: 1 if higher fitness is better, else -1.
        tolerance: the relative width of a level. None ties only values that differ by rounding error.
    """
    tied_fitness = merge_tied_values(unique_returns.fitness, unique_returns.scale, tolerance).fitness
    loss_by_rank, rank = np.unique(-sign * tied_fitness, return_inverse=True)
    fitness_by_rank = -sign * loss_by_rank + 0.0  # Adding zero converts -0.0 to 0.0.
    return RankedFitnessOrdering(sign=sign, key=unique_returns.key, rank=rank, fitness_by_rank=fitness_by_rank)
