"""A tabular model as a problem: its digest, its evaluator and its tie rule."""

import hashlib
import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Self, override

import numpy as np

from polyland.array_types import DigitArray, Int64Array, IntegerArray
from polyland.environments.model import ModelValues, TabularModel
from polyland.environments.serialisation import append_unhashed_keys, deserialise_model, serialise_model
from polyland.environments.transforms import find_acting_entries
from polyland.environments.values import resolve_model_values
from polyland.execution.progress import TrackedMap, map_without_progress
from polyland.kernels.cancellation import NO_CANCELLATION
from polyland.kernels.results import EvaluationResults
from polyland.problems.fitness_ordering import (
    FitnessOrdering,
    RankedFitnessOrdering,
    UniqueReturns,
    build_tolerance_ordering,
)
from polyland.problems.problem import Problem
lazy from polyland.problems.tabular.evaluator import PolicyEvaluator
lazy from polyland.problems.tabular.exact_returns import check_fitness_range

_FLOAT32_INTEGER_LIMIT = 2**24
"""A float32 represents every integer below this magnitude exactly."""


class TabularProblem(TabularModel, Problem):
    """A model with the interface of ``Problem``. It adds no fields, and loads numba only when it first evaluates."""

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Create the problem whose ``json_text`` is ``text``."""
        return deserialise_model(text, cls)

    @cached_property
    def _hashed_json_text(self) -> str:
        """The JSON text without the keys that affect no fitness."""
        return serialise_model(self)

    @property
    def json_text(self) -> str:
        """The JSON text that is stored with a landscape."""
        return append_unhashed_keys(self._hashed_json_text, self)

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the JSON text, without the keys that affect no fitness."""
        return _hash_text(self._hashed_json_text)

    @cached_property
    def resolved_values(self) -> ModelValues | None:
        """``values`` or their defaults. None if an earlier release stored the model without the values it needs."""
        return resolve_model_values(self)

    def find_acting_entries(self, action_by_entry: Mapping[int, int] | None) -> list[int]:
        """Return the sorted entries that an episode can read, under a partial policy or, for None, under any."""
        entries: list[int] = find_acting_entries(self, action_by_entry).tolist()
        return entries

    @override
    def matches_digest(self, digest: str, is_stale: bool) -> bool:
        if digest == self.digest:
            return True
        if not is_stale:
            return False
        # Formats before 3 stored, and hashed, only the floats of the probabilities.
        legacy_json = serialise_model(self, ["exact_probabilities"])
        return digest == _hash_text(legacy_json)

    @override
    def get_description_fields(self) -> dict[str, Any]:
        return {
            "horizon": None if self.horizon == math.inf else self.horizon,
            "discount": self.discount,
            "tolerance": self.tolerance,
            "parameters": self.parameters,
            "untrimmed_length": self.untrimmed_length,
        }

    @property
    @override
    def relative_error(self) -> float:
        # Two computed returns of one level can err in opposite directions.
        return 2 * self.evaluator.relative_error

    @property
    @override
    def fitness_dtype(self) -> type[np.floating[Any]]:
        if not self.has_rounding_error and self.max_absolute_return < _FLOAT32_INTEGER_LIMIT:
            return np.float32
        return np.float64

    @cached_property
    def evaluator(self) -> PolicyEvaluator:
        """The model in the form that the kernels evaluate."""
        return PolicyEvaluator.from_model(self)

    def estimate_evaluation_work(self) -> int:
        """Return roughly the number of multiplications for one policy. It is the same on every machine."""
        return self.evaluator.evaluation_work

    @override
    def evaluate_batch(self, policies: DigitArray, cancellation: Int64Array = NO_CANCELLATION) -> EvaluationResults:
        return self.evaluator.evaluate_batch(policies, cancellation)

    @override
    def evaluate_index_range(
        self, first_index: int, policy_count: int, cancellation: Int64Array = NO_CANCELLATION
    ) -> tuple[IntegerArray, EvaluationResults]:
        return self.evaluator.evaluate_index_range(first_index, policy_count, cancellation)

    @override
    def build_fitness_ordering(
        self,
        unique_returns: Iterable[UniqueReturns],
        tracked_map: TrackedMap = map_without_progress,
        floor: float | None = None,
    ) -> FitnessOrdering:
        sign = self.description.sign
        if not self.has_rounding_error:
            return FitnessOrdering(sign)
        merged_returns = UniqueReturns.merge(unique_returns)
        if np.isfinite(merged_returns.fitness).all():
            return self._rank_finite_returns(merged_returns, tracked_map, floor)
        check_fitness_range(merged_returns.fitness)
        # The worst infinity has one key, and is the last level.
        (infinite_row,) = np.flatnonzero(np.isinf(merged_returns.fitness))
        finite_returns = UniqueReturns._make(np.delete(column, infinite_row, axis=0) for column in merged_returns)
        rank = np.zeros(0, np.int64)
        fitness_by_rank = np.zeros(0)
        if finite_returns.key.size:
            finite_ordering = self._rank_finite_returns(finite_returns, tracked_map, floor)
            rank = finite_ordering.rank
            fitness_by_rank = finite_ordering.fitness_by_rank
        return RankedFitnessOrdering(
            sign=sign,
            key=merged_returns.key,
            rank=np.insert(rank, infinite_row, fitness_by_rank.size),
            fitness_by_rank=np.append(fitness_by_rank, -sign * math.inf),
        )

    def _rank_finite_returns(
        self, unique_returns: UniqueReturns, tracked_map: TrackedMap, floor: float | None
    ) -> RankedFitnessOrdering:
        """Rank ``unique_returns`` exactly or, if the model has one, by its tolerance."""
        sign = self.description.sign
        exact_solver = self.evaluator.exact_solver
        if exact_solver:
            return exact_solver.build_fitness_ordering(unique_returns, sign, tracked_map, floor)
        return build_tolerance_ordering(unique_returns, sign, self.tolerance)


def get_tabular_problem(problem: Problem) -> TabularProblem | None:
    """Return ``problem`` if it has states and transitions, which the behaviour tree needs; otherwise None."""
    return problem if isinstance(problem, TabularProblem) else None


def _hash_text(text: str) -> str:
    """Return the SHA-256 of ``text``, in hexadecimal."""
    return hashlib.sha256(text.encode()).hexdigest()
