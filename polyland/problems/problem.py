"""The interface of every kind of problem. The routes, the sampler and the store depend on nothing else."""

from abc import abstractmethod
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any, Protocol, override

import numpy as np

from polyland.array_types import DigitArray, Float64Array, Int64Array, IntegerArray, PolicyArray
from polyland.defaults import DEFAULT_SAMPLES
from polyland.execution.progress import TrackedMap, map_without_progress
from polyland.kernels.cancellation import NO_CANCELLATION
from polyland.kernels.results import EvaluationResults
from polyland.problems.description import ProblemDescription
from polyland.problems.fitness_ordering import FitnessOrdering, UniqueReturns, build_tolerance_ordering
from polyland.spaces import counts
from polyland.spaces.indexing import iterate_policy_batches
from polyland.spaces.space import Space

_LETTERS_PER_BATCH = 1 << 22
"""Bounds the batch size times the total size of the alphabets."""
_MAX_BATCH_SIZE = 1 << 13


class Problem(Protocol):
    """A policy space with a fitness function and a rule for ties.

    A subclass must define ``kind``, ``space``, ``digest`` and ``evaluate_batch``. The other members have defaults.
    """

    kind: str
    """The name of the kind of problem, such as ``table``. It is stored in the manifest."""
    space: Space
    minimise: bool = False
    completes: bool = False
    """Whether ``EvaluationResults.completed`` is meaningful."""
    present_indices: Int64Array | None = None
    """If some policies are missing: the sorted indices of those that are present."""
    present_policies: DigitArray | None = None
    """If the space is too large to index: the digits of the policies present, sorted. An index is then a rank."""
    unmeasured_count: int = 0
    """The number of policies that the source lists without a fitness."""
    direction_origin: str = ""
    """Where the direction came from (``default``, ``given`` or ``export``), if it is not part of the problem."""
    default_sample_count: int = DEFAULT_SAMPLES
    is_data: bool = False
    """Whether the problem consists of its records alone, with no model or code behind them."""
    is_user_code: bool = False
    """Whether the fitness comes from code that can be edited. Equal digests then do not prove equal problems."""
    is_deterministic_by_construction: bool = True
    """If not, some policies are evaluated twice before a result is published."""
    has_unseeded_draws: bool = False
    """Whether it was observed to draw random numbers that no seed controls. All policies are then evaluated twice."""
    merged_value_count: int = 0
    """The number of distinct values that were tied to another because they differ only by rounding error."""

    @cached_property
    @abstractmethod
    def digest(self) -> str:
        """The hash of everything that defines the problem. Two problems are the same if their digests are equal."""

    def matches_digest(self, digest: str, is_stale: bool) -> bool:
        """Return whether a stored landscape holds this problem.

        Args:
            digest: The digest in the landscape's manifest.
            is_stale: Whether the landscape is stale. If so, ``digest`` may have been computed by an earlier release.
        """
        return digest == self.digest

    def use_workers(self, worker_count: int) -> AbstractContextManager[None]:
        """Return a context in which ``evaluate_batch`` may use ``worker_count`` processes.

        Only calls that pass a cancellation token use the processes.
        """
        return nullcontext()

    @property
    def relative_error(self) -> float:
        """A bound on the difference between two floats of one level, relative to the scale of their fitness."""
        return 0.0

    @abstractmethod
    def evaluate_batch(self, policies: PolicyArray, cancellation: Int64Array = NO_CANCELLATION) -> EvaluationResults:
        """Evaluate a batch of policies.

        Args:
            policies: (policy_count, entry_count) uint8 digits, or float64 weights if the space is continuous.
            cancellation: A cancellation token. A long evaluation may return early once it is set.

        Returns:
            One row of results for each policy.
        """

    def evaluate_index_range(
        self, first_index: int, policy_count: int, cancellation: Int64Array = NO_CANCELLATION
    ) -> tuple[IntegerArray, EvaluationResults]:
        """Evaluate consecutive policies, and return the results run-length encoded.

        Args:
            first_index: The index of the first policy, a multiple of ``policy_count``.
            policy_count: The size of an aligned block; see ``Space.get_aligned_block_size``.
            cancellation: A cancellation token. A long evaluation may return early once it is set.

        Returns:
            The bounds of the runs, of shape (run_count + 1,) and from 0, and one row of results for each run.
        """
        batches = iterate_policy_batches(self.space, first_index, policy_count)
        batch_results = [self.evaluate_batch(policies, cancellation) for policies in batches]
        run_bounds = np.arange(policy_count + 1)
        return run_bounds, EvaluationResults.concatenate(batch_results)

    @property
    def has_rounding_error(self) -> bool:
        """Whether tied policies can have different floats. If so, results have keys, by which they are ranked."""
        return False

    def build_fitness_ordering(
        self,
        unique_returns: Iterable[UniqueReturns],
        tracked_map: TrackedMap = map_without_progress,
        floor: float | None = None,
    ) -> FitnessOrdering:
        """Build the ordering that groups results into levels.

        Args:
            unique_returns: The distinct results to order, in parts. It is consumed only if ``has_rounding_error``.
            tracked_map: Runs the tasks of a long ranking, and reports their progress.
            floor: The fitness floor, if there is one. A level within rounding error of it is computed exactly.
        """
        return FitnessOrdering(self.description.sign)

    @property
    def fitness_dtype(self) -> type[np.floating[Any]]:
        """The stored dtype. float32 is faster to write, and is used where it holds every possible fitness exactly."""
        return np.float64

    def sample_policies(self, rng: np.random.Generator, policy_count: int) -> PolicyArray:
        """Return uniformly random policies, of shape (policy_count, entry_count)."""
        radices = self.space.radices
        shape = (policy_count, len(radices))
        if len(set(radices)) == 1:  # A scalar bound is much faster than an array of bounds.
            return rng.integers(radices[0], size=shape, dtype=np.uint8)
        return rng.integers(np.array(radices), size=shape, dtype=np.uint8)

    @property
    def batch_size(self) -> int:
        """The number of sampled policies in one task."""
        letter_count = sum(self.space.radices)
        return int(np.clip(_LETTERS_PER_BATCH // letter_count, 1, _MAX_BATCH_SIZE))

    def get_description_fields(self) -> dict[str, Any]:
        """Return the fields that only some kinds of problem have, by their keys in ``ProblemDescription.to_json``."""
        return {}

    @cached_property
    def description(self) -> ProblemDescription:
        """The metadata that the manifest stores about this problem."""
        space = self.space
        policy_count = space.size if self.present_indices is None else self.present_indices.size
        common_fields = {
            "digest": self.digest,
            "kind": self.kind,
            "alphabet": space.alphabet,
            "length": space.length,
            "neighbourhood": space.neighbourhood,
            "direction": "minimise" if self.minimise else "maximise",
            "size_exact": counts.serialise_count(policy_count),
            "rounds": self.has_rounding_error,
        }
        return ProblemDescription.from_json(common_fields | self.get_description_fields())


def get_direction_origin(minimise: bool | None) -> str:
    """Return the ``Problem.direction_origin`` of the option ``minimise``, which is None if it was not specified."""
    return "default" if minimise is None else "given"


def evaluate_fitness(problem: Problem, policies: PolicyArray) -> Float64Array:
    """Return the fitness of a few policies, tied and rounded as in a landscape of only those policies.

    Args:
        problem: The problem that evaluates them.
        policies: (policy_count, entry_count) digits or weights.
    """
    results = problem.evaluate_batch(policies)
    unique_returns = []
    if problem.has_rounding_error:
        unique_returns.append(UniqueReturns.from_results(results, lambda rows: policies[rows]))
    ordering = problem.build_fitness_ordering(unique_returns)
    scores = ordering.compute_scores(results)
    return ordering.convert_to_fitness(scores)


class FloatProblem(Problem):
    """A problem that code evaluates in floating point. Its values are tied by ``ties.merge_tied_values``."""

    tolerance: float | None = None
    """The relative tolerance for ties. None ties values that differ only by rounding error, and 0 only equal ones."""

    @property
    @override
    def has_rounding_error(self) -> bool:
        return self.tolerance != 0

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
        return build_tolerance_ordering(UniqueReturns.merge(unique_returns), sign, self.tolerance)

    def create_results(self, fitness: Float64Array, scale: Float64Array) -> EvaluationResults:
        """Wrap fitness values as results, whose keys are the bits of the floats.

        Args:
            fitness: (policy_count,) the fitness of each policy.
            scale: (policy_count,) the sum of the magnitudes of the terms of each fitness.
        """
        results = EvaluationResults.from_fitness(fitness)
        if not self.has_rounding_error:
            return results
        return results._replace(key=fitness.view(np.uint64), scale=scale)
