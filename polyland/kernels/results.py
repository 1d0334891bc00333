"""The results of evaluating policies. This module does not import numba."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from polyland.array_types import AnyArray, BoolArray, Float64Array, IntegerArray


class EvaluationResults(NamedTuple):
    """Columns with one row per policy. ``key`` and ``scale`` are empty if the fitness has no rounding error."""

    fitness: Float64Array
    completed: BoolArray
    """Whether the episode terminated within the horizon."""
    key: AnyArray
    """Equal for equal fitness: its residue modulo a prime or the bits of its float (uint64), or a table's level."""
    scale: Float64Array
    """The sum of the absolute values of the fitness's terms. Rounding error is proportional to it."""

    @classmethod
    def allocate(cls, row_count: int, has_rounding_error: bool) -> EvaluationResults:
        """Return ``row_count`` rows of zeros, with ``key`` and ``scale`` only if ``has_rounding_error``."""
        key_count = row_count if has_rounding_error else 0
        return cls(
            fitness=np.zeros(row_count),
            completed=np.zeros(row_count, bool),
            key=np.zeros(key_count, np.uint64),
            scale=np.zeros(key_count),
        )

    @classmethod
    def from_fitness(cls, fitness: AnyArray, completed: BoolArray | None = None) -> EvaluationResults:
        """Return results whose fitness is treated as exact.

        Args:
            fitness: (policy_count,) numbers, which are converted to float64.
            completed: (policy_count,). By default no policy has completed.
        """
        if completed is None:
            completed = np.zeros(fitness.size, bool)
        return cls(
            fitness=np.asarray(fitness, np.float64), completed=completed, key=np.zeros(0, np.uint64), scale=np.zeros(0)
        )

    def select_rows(self, rows: IntegerArray | BoolArray | slice) -> EvaluationResults:
        """Return the rows that ``rows`` indexes. Empty columns stay empty."""
        return EvaluationResults._make(column[rows] if column.size else column for column in self)

    def copy_first_rows(self, row_count: int) -> EvaluationResults:
        """Return a copy of the first ``row_count`` rows, so that the full arrays can be freed."""
        return EvaluationResults._make(column[:row_count].copy() for column in self)

    @classmethod
    def concatenate(cls, batches: Sequence[EvaluationResults]) -> EvaluationResults:
        """Return the rows of one or more ``batches``, in order."""
        return cls(
            fitness=np.concatenate([batch.fitness for batch in batches]),
            completed=np.concatenate([batch.completed for batch in batches]),
            key=np.concatenate([batch.key for batch in batches]),
            scale=np.concatenate([batch.scale for batch in batches]),
        )
