"""A landscape given as data: the fitness of all or some policies of a space."""

import hashlib
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, override

import numpy as np

from polyland.array_types import (
    FLOAT64_INTEGER_LIMIT,
    AnyArray,
    BoolArray,
    DigitArray,
    Float64Array,
    Int64Array,
    IntegerArray,
)
from polyland.environments.model import MAX_REWARD
from polyland.errors import LimitError, SourceError
from polyland.execution.progress import TrackedMap, map_without_progress
from polyland.kernels.cancellation import NO_CANCELLATION
from polyland.kernels.results import EvaluationResults
from polyland.problems import ties
from polyland.problems.fitness_ordering import FitnessOrdering, RankedFitnessOrdering, UniqueReturns
from polyland.problems.problem import Problem
from polyland.spaces.indexing import convert_digits_to_indices
from polyland.spaces.names import WILD_TYPE_KEY
from polyland.spaces.space import Space
from polyland.validation import validate_tolerance

MAX_ROW_COUNT = 1 << 28
REAL_DTYPE_KINDS = "biuf"
"""The values of ``dtype.kind`` that can hold a fitness: boolean, signed integer, unsigned integer and float."""


def check_table_size(space: Space, row_count: int) -> None:
    """Check that a table of ``row_count`` policies of ``space`` can be a landscape.

    Raises:
        LimitError: ``row_count`` is 0, or exceeds ``MAX_ROW_COUNT``.
        SourceError: The space has only one policy.
    """
    if not 0 < row_count <= MAX_ROW_COUNT:
        raise LimitError(f"A table must hold between 1 and {MAX_ROW_COUNT:,} policies, not {row_count:,}.")
    if space.size < 2:
        raise SourceError("The table's policies differ at no entry, so they do not form a landscape.")


def check_float_precision(fitness: Float64Array, count_distinct_source_values: Callable[[], int]) -> None:
    """Check that no distinct large integers became equal when they were converted to float64.

    Args:
        fitness: (row_count,) the converted values, without NaN.
        count_distinct_source_values: Counts the distinct values before the conversion. It is slow, so it is called
            only if some value is large enough to have been rounded.

    Raises:
        SourceError: The conversion merged distinct values.
    """
    max_magnitude = max(fitness.max(), -fitness.min())
    if max_magnitude >= FLOAT64_INTEGER_LIMIT and count_distinct_source_values() > np.unique(fitness).size:
        raise SourceError("Some fitness values differ only past their 15th digit, which floats would lose.")


def find_first_invalid_fitness(fitness: AnyArray) -> int | None:
    """Return the first row whose fitness is NaN or exceeds ``MAX_REWARD`` in magnitude, or None if there is none."""
    is_valid = np.abs(fitness) <= np.float64(MAX_REWARD)
    if is_valid.all():
        return None
    return int(is_valid.argmin())


@dataclass(eq=False)
class TableProblem(Problem):
    """A table with one row for each policy that is present, in index order. ``Problem`` documents shared fields."""

    space: Space
    fitness: Float64Array
    """(row_count,)"""
    present_indices: Int64Array | None = None
    """(row_count,) the index of each row's policy. None if no policy is missing."""
    completed: BoolArray | None = None
    """(row_count,) whether each policy completes the task, if the source says so."""
    minimise: bool = False
    tolerance: float | None = None
    direction_origin: str = ""
    present_policies: DigitArray | None = None
    labels: list[list[str]] = field(default_factory=list)
    """See ``ProblemDescription.labels``."""
    wild_type: str = ""
    """The letters that mutant labels start from."""
    unmeasured_count: int = 0
    value_rank: Int64Array | None = None
    """(row_count,) if distinct levels share a float64: the rank of each row's exact fitness, with 0 for the lowest."""
    untied_fitness: Float64Array | None = None
    """(row_count,) if values were tied because they differ only by rounding error: the source's values."""
    merged_value_count: int = 0
    kind = "table"
    is_data = True

    def __post_init__(self) -> None:
        check_table_size(self.space, self.fitness.size)
        invalid_row = find_first_invalid_fitness(self.fitness)
        if invalid_row is not None:
            policy_index = invalid_row if self.present_indices is None else int(self.present_indices[invalid_row])
            policy = self.space.format_index(policy_index)
            raise SourceError(f"The fitness of policy {policy} is {self.fitness[invalid_row]}, not a finite number.")
        # Adding zero converts -0.0 to 0.0, and makes a copy that the caller cannot modify.
        self.fitness = self.fitness + 0.0
        if self.fitness.size == self.space.size:
            self.present_indices = None
        self.completes = self.completed is not None

    def merge_tied_values(self, tolerance: float | None) -> TableProblem:
        """Return a table in which nearly equal fitness values are equal.

        Args:
            tolerance: The relative tolerance. None ties only the values that differ by rounding error.
        """
        if tolerance is None:
            tied_fitness, merged_count = ties.merge_tied_values(self.fitness, None, None)
            if not merged_count:
                return self
            return replace(self, fitness=tied_fitness, untied_fitness=self.fitness, merged_value_count=merged_count)
        tolerance = validate_tolerance(tolerance)
        tied_fitness, _ = ties.merge_tied_values(self.fitness, None, tolerance)
        # A positive tolerance ties the levels that share a float, so their exact ranks no longer apply.
        value_rank = self.value_rank if tolerance == 0 else None
        return replace(self, fitness=tied_fitness, tolerance=tolerance, value_rank=value_rank)

    @cached_property
    @override
    def digest(self) -> str:
        return self._compute_digest(self.fitness)

    @override
    def matches_digest(self, digest: str, is_stale: bool) -> bool:
        if digest == self.digest:
            return True
        if not is_stale or self.untied_fitness is None:
            return False
        # Earlier releases hashed the values without tying them.
        return digest == self._compute_digest(self.untied_fitness)

    def _compute_digest(self, fitness: Float64Array) -> str:
        """Hash the table with ``fitness`` as its values. Any change to the hashed bytes invalidates stored digests."""
        settings = (self.space.alphabets, self.space.neighbourhood, bool(self.minimise), self.tolerance or None)
        hasher = hashlib.sha256(json.dumps(settings).encode())
        for column in (fitness, self.present_indices, self.completed):
            if column is None:
                hasher.update(b"-")
            else:
                hasher.update(np.ascontiguousarray(column).data)
        for optional_column in (self.present_policies, self.value_rank):
            if optional_column is not None:
                hasher.update(optional_column.data)
        if self.labels:
            hasher.update(json.dumps(self.labels).encode())
        return hasher.hexdigest()

    @override
    def build_fitness_ordering(
        self,
        unique_returns: Iterable[UniqueReturns],
        tracked_map: TrackedMap = map_without_progress,
        floor: float | None = None,
    ) -> FitnessOrdering:
        sign = self.description.sign
        if self.value_rank is None:
            return FitnessOrdering(sign)
        keys: AnyArray
        keys, first_rows = np.unique(self.value_rank, return_index=True)
        level_by_key = np.arange(keys.size)
        fitness_by_level = self.fitness[first_rows]
        if sign > 0:  # The keys ascend with the fitness, and level 0 is the best.
            level_by_key = level_by_key[::-1]
            fitness_by_level = fitness_by_level[::-1]
        return RankedFitnessOrdering(sign, keys, level_by_key, fitness_by_level)

    @override
    def get_description_fields(self) -> dict[str, Any]:
        parameters = {WILD_TYPE_KEY: self.wild_type} if self.wild_type else {}
        return {"tolerance": self.tolerance, "labels": self.labels, "parameters": parameters}

    @override
    def evaluate_batch(self, policies: DigitArray, cancellation: Int64Array = NO_CANCELLATION) -> EvaluationResults:
        """Look policies up. A missing policy has the fitness NaN. The space must be small enough to index."""
        policy_indices = convert_digits_to_indices(self.space, policies)
        if self.present_indices is None:
            return self._get_results(policy_indices)
        # Omitting the last index keeps every insertion point within the table.
        rows = np.searchsorted(self.present_indices[:-1], policy_indices)
        results = self._get_results(rows)
        is_present = self.present_indices[rows] == policy_indices
        return results._replace(fitness=np.where(is_present, results.fitness, np.nan))

    @override
    def evaluate_index_range(
        self, first_index: int, policy_count: int, cancellation: Int64Array = NO_CANCELLATION
    ) -> tuple[IntegerArray, EvaluationResults]:
        """Return ``policy_count`` consecutive rows of the table, each as a run of its own."""
        run_bounds = np.arange(policy_count + 1, dtype=np.int32)
        return run_bounds, self._get_results(slice(first_index, first_index + policy_count))

    def _get_results(self, rows: IntegerArray | slice) -> EvaluationResults:
        """Return the results that the table holds in ``rows``."""
        completed = None if self.completed is None else self.completed[rows]
        results = EvaluationResults.from_fitness(self.fitness[rows], completed)
        if self.value_rank is None:
            return results
        keys: AnyArray = self.value_rank[rows]
        return results._replace(key=keys)
