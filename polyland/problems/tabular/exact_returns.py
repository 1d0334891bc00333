"""Returns in exact arithmetic, and the fitness levels that follow from them.

A return is rational. Its residue modulo one prime distinguishes it from every other return, except with a probability
of 1 in 3e18 for each pair. Floats order the levels, except where they lie within rounding error of each other. There,
the residues modulo enough primes determine each return exactly, by the Chinese remainder theorem and, for an infinite
horizon, by rational reconstruction (see ``modular_arithmetic``).

Work and cost are rough counts of multiplications.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from polyland.array_types import BoolArray, DigitArray, Float64Array, Int64Array
from polyland.environments.rationals import Rationals
from polyland.errors import LimitError, format_option
from polyland.execution.progress import TrackedMap, map_without_progress
from polyland.kernels.cancellation import create_cancellation_token
from polyland.kernels.constants import INFINITE_HORIZON
from polyland.kernels.episodes.residues import ResidueModel
from polyland.kernels.episodes.returns import allocate_evaluation_workspace, check_digit_array, evaluate_policy_batch
from polyland.kernels.episodes.traversal import KernelModel
from polyland.kernels.results import EvaluationResults
from polyland.problems.fitness_ordering import RankedFitnessOrdering, UniqueReturns
from polyland.problems.tabular.complexity import EvaluationComplexity
from polyland.problems.tabular.modular_arithmetic import (
    MONTGOMERY_RADIX,
    PRIME_BITS,
    ChineseRemainderBasis,
    generate_primes,
    reconstruct_fraction,
    recover_fraction,
)

MAX_PRIMES = 4096
MAX_WORK = 10**12

KEY_PRIME = generate_primes(1)[0]
"""The key of a result is its return modulo this prime."""

MAX_CORRECTLY_ROUNDED_LEVELS = 1000
"""So many of the best levels get correctly rounded floats, or as many as ``_CORRECT_ROUNDING_WORK`` allows."""
_CORRECT_ROUNDING_WORK = 3 * 10**7

_CANCELLATION_LIMITS = ((10_000, MAX_WORK), (1000, 3 * 10**9))
"""Pairs (ratio, work). Returns ``ratio`` times smaller than their scale are computed exactly, if ``work`` suffices."""

_WORK_PER_TASK = 3 * 10**7
_MIN_TASK_TO_CONVERSION_RATIO = 4
"""Each task converts the model for every prime. Its policies must take at least this many times that work."""
_FRACTION_CONVERSION_COST = 100
"""Of converting one fraction to a residue."""
_COMBINATION_COST = 30
"""Of combining a return's residues, per squared number of primes."""

_SPARE_BITS = 3
"""For the sign of a return, and for the rounding of the logarithms that count its bits."""
_UNDERFLOW_ERROR = 1e-300


@dataclass(frozen=True)
class RationalModel:
    """A model's numbers as fractions, aligned with the arrays of ``KernelModel``."""

    probability: Rationals
    reward: Rationals
    final_reward: Rationals
    start_probability: Rationals
    discount: Fraction

    def to_residue_model(self, prime: int = KEY_PRIME) -> ResidueModel:
        """Return the numbers modulo ``prime``, in Montgomery form."""
        discount = self.discount.numerator * MONTGOMERY_RADIX * pow(self.discount.denominator, -1, prime) % prime
        return ResidueModel(
            prime=np.uint64(prime),
            prime_inverse=np.uint64(pow(prime, -1, MONTGOMERY_RADIX)),
            one=np.uint64(MONTGOMERY_RADIX % prime),
            conversion_factor=np.uint64(MONTGOMERY_RADIX**2 % prime),
            discount=np.uint64(discount),
            probability=self.probability.compute_residues(prime, MONTGOMERY_RADIX),
            reward=self.reward.compute_residues(prime, MONTGOMERY_RADIX),
            final_reward=self.final_reward.compute_residues(prime, MONTGOMERY_RADIX),
            start_probability=self.start_probability.compute_residues(prime, MONTGOMERY_RADIX),
        )


class _FactoredDenominator(NamedTuple):
    """The integer factor * base^exponent, which may be too large to compute."""

    factor: int
    base: int
    exponent: int


@dataclass(frozen=True)
class ExactReturnSolver:
    """Computes returns as fractions, and orders results by them."""

    model: KernelModel
    rational_model: RationalModel
    complexity: EvaluationComplexity
    max_absolute_return: float

    @property
    def relative_error(self) -> float:
        """Times a result's scale, this bounds the rounding error of its float."""
        return self.complexity.relative_error

    def compute_error_bound(self, scale: Float64Array | float) -> Float64Array:
        """Return a bound on the error of a float return, for one ``scale`` or an array of them."""
        underflow_error = _UNDERFLOW_ERROR * max(self.max_absolute_return, 1)
        return np.asarray(self.relative_error * scale + underflow_error)

    @property
    def _has_infinite_horizon(self) -> bool:
        """Whether returns solve a linear system, and so have no common denominator."""
        return self.model.horizon == INFINITE_HORIZON

    @cached_property
    def _denominator(self) -> _FactoredDenominator:
        """The common denominator of all returns or, for an infinite horizon, a bound on each return's denominator."""
        fractions = self.rational_model
        reward_denominator = fractions.reward.denominator * fractions.final_reward.denominator
        return _FactoredDenominator(
            factor=fractions.start_probability.denominator * reward_denominator,
            base=fractions.probability.denominator * fractions.discount.denominator,
            exponent=self.complexity.node_count + 1 if self._has_infinite_horizon else self.model.horizon,
        )

    @cached_property
    def _prime_count(self) -> int:
        """The number of primes whose residues determine a return."""
        denominator = self._denominator
        bit_count = math.log2(denominator.factor) + denominator.exponent * math.log2(denominator.base)
        if self._has_infinite_horizon:
            bit_count *= 2  # The denominator is unknown too.
        bit_count += math.log2(self.max_absolute_return + 1)
        return int(bit_count + _SPARE_BITS) // PRIME_BITS + 1

    @cached_property
    def _basis(self) -> ChineseRemainderBasis:
        """The primes, and the coefficients that combine their residues."""
        return ChineseRemainderBasis(self._prime_count)

    @property
    def _return_cost(self) -> int:
        """The cost of one exact return."""
        return self._prime_count * (self.complexity.work + _COMBINATION_COST * self._prime_count)

    @property
    def _conversion_cost(self) -> int:
        """The cost of converting the model to residues modulo every prime."""
        fraction_count = len(self.rational_model.probability.distinct) + len(self.rational_model.reward.distinct)
        return self._prime_count * fraction_count * _FRACTION_CONVERSION_COST

    def can_compute(self, policy_count: int, max_work: int = MAX_WORK) -> bool:
        """Return whether the exact returns of ``policy_count`` policies are within ``MAX_PRIMES`` and ``max_work``."""
        return self._prime_count <= MAX_PRIMES and policy_count * self._return_cost <= max_work

    def compute_returns(self, policies: DigitArray, tracked_map: TrackedMap = map_without_progress) -> list[Fraction]:
        """Return the exact return of each policy.

        Args:
            policies: (policy_count, entry_count) C-contiguous digits, of finite fitness.
            tracked_map: runs the tasks into which the policies are split.

        Raises:
            LimitError: ``can_compute`` is false for this many policies.
        """
        policy_count = len(policies)
        if not policy_count:
            return []
        check_digit_array(self.model, policies)
        if not self.can_compute(policy_count):
            raise LimitError(
                f"{policy_count:,} returns are within rounding error of each other, and have too many digits to "
                f"compare exactly. Give a shorter {format_option('horizon')}, or a {format_option('tolerance')} under "
                "which they are tied.",
                "tolerance",
            )
        task_work = max(_WORK_PER_TASK, _MIN_TASK_TO_CONVERSION_RATIO * self._conversion_cost)
        batch_size = max(1, task_work // self._return_cost)
        batches = [policies[start : start + batch_size] for start in range(0, policy_count, batch_size)]
        denominator = self._denominator.factor * self._denominator.base**self._denominator.exponent
        compute_batch = partial(self._compute_batch_returns, basis=self._basis, denominator=denominator)
        returns: list[Fraction] = []
        for batch_returns in tracked_map("Ordering close returns exactly", "levels", compute_batch, batches, len):
            returns.extend(batch_returns)
        return returns

    def _compute_batch_returns(
        self, policies: DigitArray, basis: ChineseRemainderBasis, denominator: int
    ) -> list[Fraction]:
        """Evaluate ``policies`` modulo each prime of ``basis``, and return the fractions that have those residues."""
        residues = np.empty((len(basis.primes), len(policies)), np.uint64)
        results = EvaluationResults.allocate(len(policies), has_rounding_error=True)
        workspace = allocate_evaluation_workspace(self.model)
        cancellation = create_cancellation_token()
        for prime, prime_residues in zip(basis.primes, residues, strict=True):
            model = self.model._replace(residues=self.rational_model.to_residue_model(prime))
            evaluate_policy_batch(model, workspace, policies, results._replace(key=prime_residues), cancellation)
        check_fitness_range(results.fitness)
        convert_to_fraction = reconstruct_fraction if self._has_infinite_horizon else recover_fraction
        combined_residues = basis.combine_residues(residues)
        return [convert_to_fraction(residue, basis.modulus, denominator) for residue in combined_residues]

    def build_fitness_ordering(
        self, unique_returns: UniqueReturns, sign: int, tracked_map: TrackedMap, floor: float | None
    ) -> RankedFitnessOrdering:
        """Rank ``unique_returns`` in the order of their exact values. Each key is one level.

        Args:
            unique_returns: every finite result that the ordering will be asked to score.
            sign: 1 if higher fitness is better, else -1.
            tracked_map: runs the tasks that compute exact returns.
            floor: a level within rounding error of it gets a correctly rounded float, which decides its side.

        Raises:
            LimitError: the returns that floats cannot order are too expensive to compute exactly.
        """
        is_zero = unique_returns.key == 0
        fitness = np.where(is_zero, 0.0, unique_returns.fitness)
        error = np.where(is_zero, 0.0, self.compute_error_bound(unique_returns.scale))
        # A loss is minus the score. Sorting by its lower bound makes overlapping error intervals adjacent.
        row_by_rank = np.argsort(-sign * fitness - error)
        loss = -sign * fitness[row_by_rank]
        error = error[row_by_rank]

        needs_exact = _mark_overlapping_intervals(loss, error)
        for min_ratio, max_work in _CANCELLATION_LIMITS:
            has_cancellation = unique_returns.scale[row_by_rank] > min_ratio * abs(loss)
            if self.can_compute(int(np.count_nonzero(needs_exact | has_cancellation)), max_work):
                needs_exact |= has_cancellation
        if floor is not None:
            needs_exact |= abs(fitness[row_by_rank] - floor) <= error
        needs_exact[: self._count_correctly_rounded_levels()] = True

        exact_ranks = np.flatnonzero(needs_exact)
        exact_rows = row_by_rank[exact_ranks]
        exact_returns = self._compute_row_returns(unique_returns, exact_rows, tracked_map)
        rounded_returns = [float(exact_return) for exact_return in exact_returns]
        fitness[exact_rows] = rounded_returns
        # The groups of overlapping intervals are disjoint, so one sort leaves each group within its own ranks.
        # The float comes first in a sort key because it compares faster than the fraction.
        sort_keys = list(zip(rounded_returns, exact_returns, strict=True))
        best_first = sorted(range(exact_rows.size), key=sort_keys.__getitem__, reverse=sign > 0)
        row_by_rank[exact_ranks] = exact_rows[best_first]
        return RankedFitnessOrdering(
            sign=sign,
            key=unique_returns.key,
            rank=np.argsort(row_by_rank),
            fitness_by_rank=fitness[row_by_rank] + 0.0,  # Adding zero converts -0.0 to 0.0.
        )

    def _count_correctly_rounded_levels(self) -> int:
        """Return how many of the best levels are computed exactly, even if their floats already order them."""
        if self._prime_count > MAX_PRIMES or self._conversion_cost > _CORRECT_ROUNDING_WORK:
            return 0
        return min(MAX_CORRECTLY_ROUNDED_LEVELS, _CORRECT_ROUNDING_WORK // self._return_cost)

    def _compute_row_returns(
        self, unique_returns: UniqueReturns, rows: Int64Array, tracked_map: TrackedMap
    ) -> list[Fraction]:
        """Return the exact returns of ``rows``. The key 0 is the return 0, and needs no computation."""
        is_nonzero = unique_returns.key[rows] != 0
        nonzero_returns = self.compute_returns(unique_returns.policy[rows[is_nonzero]], tracked_map)
        returns = [Fraction(0)] * rows.size
        for index, exact_return in zip(np.flatnonzero(is_nonzero).tolist(), nonzero_returns, strict=True):
            returns[index] = exact_return
        return returns


def check_fitness_range(fitness: Float64Array) -> None:
    """Raise ``LimitError`` if any ``fitness`` is NaN, by which a kernel reports that floats cannot hold a return."""
    if np.isnan(fitness).any():
        raise LimitError(
            "The episodes of some policy are too long, on average, for its total reward to be computed in floats. "
            f"Give a finite {format_option('horizon')}, or {format_option('discount')}.",
            "horizon",
        )


def _mark_overlapping_intervals(centres: Float64Array, radii: Float64Array) -> BoolArray:
    """Return which of the intervals ``centres`` +- ``radii``, sorted by their lower bounds, overlap another."""
    max_upper_bounds = np.maximum.accumulate(centres + radii)
    starts_group = np.append(True, (centres - radii)[1:] > max_upper_bounds[:-1])
    ends_group = np.append(starts_group[1:], True)
    is_isolated: BoolArray = starts_group & ends_group
    return ~is_isolated
