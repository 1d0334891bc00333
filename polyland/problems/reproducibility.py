"""Evaluates some policies a second time, on the user's own object, before a result is published."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from polyland.array_types import Float64Array, Int64Array, PolicyArray
from polyland.errors import SourceError
from polyland.execution.progress import Progress
from polyland.problems.problem import Problem

_EXTREME_VALUE_COUNT = 16
_RARE_VALUE_COUNT = 32
_RANDOM_ROW_FRACTION = 1 / 32
_MIN_RANDOM_ROW_COUNT = 32
_MAX_RANDOM_ROW_COUNT = 4096
_SELECTION_SEED = 0
_EXTRA_CHECK_SECONDS = 1.0
"""After the selected rows, all rows are checked in order for this long. That covers every row of a small problem."""
_FLOAT64_RELATIVE_TOLERANCE = 1e-12
_FLOAT32_RELATIVE_TOLERANCE = 1e-5


def check_reproducible(
    problem: Problem, fitness: Float64Array, get_policies: Callable[[Int64Array], PolicyArray], progress: Progress
) -> None:
    """Check that a second evaluation agrees with the first.

    Args:
        problem: Evaluates in this process.
        fitness: (row_count,) the first evaluation, before any values are tied.
        get_policies: Returns the policies at sorted row indices.
        progress: Reports the second evaluation.

    Raises:
        SourceError: The two evaluations of some policy differ by more than rounding error.
    """
    row_count = fitness.size
    batch_size = problem.batch_size
    required_rows = np.arange(row_count) if problem.has_unseeded_draws else _select_rows(fitness)
    checker = _RowChecker(
        problem=problem, fitness=fitness, get_policies=get_policies, tolerance=_compute_tolerance(fitness)
    )
    with progress("Checking that fitness is reproducible", required_rows.size, "policies") as advance:
        for start in range(0, required_rows.size, batch_size):
            batch_rows = required_rows[start : start + batch_size]
            checker.check_rows(batch_rows)
            advance(batch_rows.size)
        if required_rows.size < row_count:
            checker.check_until(time.monotonic() + _EXTRA_CHECK_SECONDS)


@dataclass(frozen=True)
class _RowChecker:
    """Compares a new evaluation of some rows with ``fitness``, within an absolute ``tolerance``."""

    problem: Problem
    fitness: Float64Array
    get_policies: Callable[[Int64Array], PolicyArray]
    tolerance: float

    def check_rows(self, rows: Int64Array) -> None:
        """Raise SourceError if the fitness of one of the sorted ``rows`` is not reproduced."""
        policies = self.get_policies(rows)
        expected = self.fitness[rows]
        actual = self.problem.evaluate_batch(policies).fitness
        mismatches = np.flatnonzero(abs(actual - expected) > self.tolerance)
        if not mismatches.size:
            return
        index = mismatches[0]
        policy = policies[index]
        policy_text = self.problem.space.format_digits(policy) if policy.dtype == np.uint8 else policy.tolist()
        raise SourceError(
            f"The policy {policy_text} had fitness {expected[index]}, and {actual[index]} when it was evaluated "
            "again, so fitness is not reproducible. The code may draw unseeded random numbers or keep state "
            "between calls, or a worker's copy of it may differ. Nothing was stored."
        )

    def check_until(self, deadline: float) -> None:
        """Check all rows in order, until ``time.monotonic`` passes ``deadline``."""
        row_count = self.fitness.size
        batch_size = self.problem.batch_size
        for start in range(0, row_count, batch_size):
            if time.monotonic() > deadline:
                return
            end = min(start + batch_size, row_count)
            self.check_rows(np.arange(start, end))


def _compute_tolerance(fitness: Float64Array) -> float:
    """Return the largest difference between two evaluations that counts as rounding error.

    Vectorised code may round differently in a batch of another size. The code is assumed to compute in float32 if
    every value is a float32 and some value is not an integer.
    """
    with np.errstate(over="ignore"):
        fits_float32 = (fitness == fitness.astype(np.float32)).all()
    is_float32 = fits_float32 and (fitness != fitness.round()).any()
    relative_tolerance = _FLOAT32_RELATIVE_TOLERANCE if is_float32 else _FLOAT64_RELATIVE_TOLERANCE
    return float(abs(fitness).max() * relative_tolerance)


def _select_rows(fitness: Float64Array) -> Int64Array:
    """Return sorted rows: one for each of the lowest, highest and rarest values, and a random sample.

    Noise is most likely to show in the rare values.
    """
    _, first_rows, row_counts = np.unique(fitness, return_index=True, return_counts=True)
    lowest_rows = first_rows[:_EXTREME_VALUE_COUNT]
    highest_rows = first_rows[-_EXTREME_VALUE_COUNT:]
    rarest_first = np.argsort(row_counts, kind="stable")
    rare_rows = first_rows[rarest_first[:_RARE_VALUE_COUNT]]

    sample_size = int(np.clip(fitness.size * _RANDOM_ROW_FRACTION, _MIN_RANDOM_ROW_COUNT, _MAX_RANDOM_ROW_COUNT))
    sample_size = min(sample_size, fitness.size)
    rng = np.random.default_rng(_SELECTION_SEED)
    random_rows = rng.choice(fitness.size, sample_size, replace=False)
    return np.unique(np.concatenate([lowest_rows, highest_rows, rare_rows, random_rows]))
