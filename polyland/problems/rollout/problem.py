"""A task's weights as a search space.

On a lattice, each weight takes the midpoints of ``levels`` equal cells of [-weight_range, weight_range]. Without a
lattice, a weight takes any value in that range, and the space can only be sampled.
"""

import hashlib
import json
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property
from typing import Any, override

import numpy as np

from polyland.array_types import Float64Array, Int64Array, PolicyArray
from polyland.defaults import DEFAULT_SAMPLES
from polyland.environments.model import MAX_REWARD
from polyland.errors import LimitError, SettingError, SourceError, format_option
from polyland.kernels.cancellation import CANCEL_FLAG_INDEX, NO_CANCELLATION
from polyland.kernels.results import EvaluationResults
from polyland.options import ProblemOptions
from polyland.problems.description import CONTINUOUS_SIZE, SLICE_KEY, ProblemDescription
from polyland.problems.problem import FloatProblem, Problem
from polyland.problems.rollout.task import Rollouts, RolloutTask
from polyland.problems.rollout.weight_slice import WeightSlice, compute_slice_points
from polyland.problems.table.problem import TableProblem
from polyland.problems.ties import merge_tied_values
from polyland.spaces import counts
from polyland.spaces.space import DEFAULT_ALPHABET, MAX_LETTERS, Space
from polyland.validation import validate_finite_number, validate_integer, validate_tolerance

# Times are estimates of one core's work, if every episode reached its horizon.
MAX_LATTICE_SIZE = 1 << 28
MAX_LATTICE_NANOSECONDS = 10**16
_DEFAULT_LATTICE_SIZE = 1 << 20
_DEFAULT_LATTICE_NANOSECONDS = 10**10
_MAX_DEFAULT_LATTICE_NANOSECONDS = 3 * 10**11
"""Without the option ``levels``, even the coarsest lattice is refused above this time."""
_MIN_LATTICE_RESOLUTION = 2
_MAX_DEFAULT_SLICE_RESOLUTION = 21
_ROOT_ROUNDING_ERROR = 1e-9

_DEFAULT_SAMPLE_NANOSECONDS = 10**11
_MIN_DEFAULT_SAMPLES = 200

_BATCH_NANOSECONDS = 5 * 10**8
_MIN_BATCH_SIZE = 8
_MAX_BATCH_SIZE = 1 << 13

_DIGEST_PREFIX_LENGTH = 32
"""For user code, so many digits of a lattice's digest come from the fingerprint. The rest hash its fitness values."""


def compute_lattice_points(parameters: Mapping[str, str]) -> Float64Array:
    """Return the weight, or the coordinate on a slice, of each digit of a lattice with these stored ``parameters``."""
    resolution = int(parameters["levels"])
    weight_range = float(parameters["weight range"])
    if SLICE_KEY in parameters:
        return compute_slice_points(parameters[SLICE_KEY], resolution, weight_range)
    return (2 * np.arange(resolution) + 1 - resolution) / resolution * weight_range


def compute_mean_returns(returns: Float64Array) -> Float64Array:
    """Return the fitness of each row of the (policy_count, episode_count) ``returns``."""
    # Sorting makes the sum independent of the order of the episodes. Adding zero converts -0.0 to 0.0.
    return np.asarray(np.sort(returns, axis=1).sum(axis=1) / returns.shape[1] + 0.0)


class WeightProblem(FloatProblem):
    """A rollout task as a problem. A policy is uint8 digits on a lattice, or else float64 weights."""

    kind = "weights"

    def __init__(self, task: RolloutTask, options: ProblemOptions) -> None:
        """Create the problem.

        Raises:
            SettingError: an option is invalid.
            LimitError: the lattice is to be enumerated, and is too large.
        """
        self.task = task
        self.minimise = bool(options.minimise)
        self.is_user_code = task.is_user_code
        self.is_deterministic_by_construction = task.is_builtin_kernel
        self.has_unseeded_draws = task.has_unseeded_draws
        self.evaluated_lattice: EvaluatedLattice | None = None
        self.weight_range = _validate_weight_range(options.weight_range)
        self.tolerance = None if options.tolerance is None else validate_tolerance(options.tolerance)
        affordable_sample_count = _DEFAULT_SAMPLE_NANOSECONDS / task.nanoseconds_per_policy
        self.default_sample_count = int(np.clip(affordable_sample_count, _MIN_DEFAULT_SAMPLES, DEFAULT_SAMPLES))
        self.lattice_resolution = _choose_lattice_resolution(task, options)
        """The number of values of each weight, or 0 if weights are continuous."""
        alphabet = DEFAULT_ALPHABET[: self.lattice_resolution or 1]
        self.space = Space((alphabet,) * task.weight_count, options.neighbourhood or "step")
        self._lattice_points = np.zeros(0)
        if self.lattice_resolution:
            self._lattice_points = compute_lattice_points(self.get_description_fields()["parameters"])
        if options.sample_seed is None:
            _check_lattice_size(self.space, task, has_explicit_resolution=bool(options.levels))

    @cached_property
    @override
    def digest(self) -> str:
        return self._compute_digest(self.task.compute_identity())

    @property
    def legacy_digest(self) -> str:
        """The digest from earlier releases, which did not hash the task's identity."""
        return self._compute_digest(None)

    def _compute_digest(self, task_identity: object) -> str:
        """Return the hash of ``task_identity`` and of the options. The hashed JSON must not change."""
        space = self.space
        content = (task_identity, self.get_description_fields(), space.neighbourhood, space.length, self.minimise)
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()

    @override
    def matches_digest(self, digest: str, is_stale: bool) -> bool:
        """Return whether ``digest`` is this lattice's, its problem's or, if ``is_stale``, the legacy digest.

        For user code a match is provisional: only an ``EvaluatedLattice`` can confirm stored exact results.
        """
        if digest.startswith(self.digest[:_DIGEST_PREFIX_LENGTH]):
            return True
        return is_stale and digest == self.legacy_digest

    @override
    def use_workers(self, worker_count: int) -> AbstractContextManager[None]:
        return self.task.use_workers(worker_count)

    @override
    def get_description_fields(self) -> dict[str, Any]:
        parameters = self.task.parameters | {"weight range": repr(self.weight_range).removesuffix(".0")}
        fields = {"horizon": self.task.horizon, "tolerance": self.tolerance, "parameters": parameters}
        if self.lattice_resolution:
            parameters["levels"] = str(self.lattice_resolution)
            return fields
        return fields | {"size_exact": CONTINUOUS_SIZE}

    @property
    @override
    def has_rounding_error(self) -> bool:
        if self.tolerance is None:
            return not self.task.has_integer_rewards
        return self.tolerance > 0

    @override
    def sample_policies(self, rng: np.random.Generator, policy_count: int) -> PolicyArray:
        if self.lattice_resolution:
            return super().sample_policies(rng, policy_count)
        return rng.uniform(-self.weight_range, self.weight_range, (policy_count, self.space.length))

    @property
    @override
    def batch_size(self) -> int:
        affordable_count = _BATCH_NANOSECONDS / self.task.nanoseconds_per_policy
        return int(np.clip(affordable_count, _MIN_BATCH_SIZE, _MAX_BATCH_SIZE))

    def roll_out(self, policies: PolicyArray, cancellation: Int64Array = NO_CANCELLATION) -> Rollouts:
        """Run every episode of the (policy_count, weight_count) ``policies``, which are uint8 digits or weights."""
        if policies.dtype != np.uint8:
            return self.task.roll_out(policies, cancellation)
        if self.task.horizon is None or self.task.weight_slice:
            return self.task.roll_out(self._lattice_points[policies], cancellation)
        # A lattice's weights are summed as integers and then scaled, so that scores which cancel are exactly 0.
        integer_weights = 2.0 * policies + 1 - self.lattice_resolution
        weight_scale = self.weight_range / self.lattice_resolution
        return self.task.roll_out(integer_weights, cancellation, weight_scale)

    @override
    def evaluate_batch(self, policies: PolicyArray, cancellation: Int64Array = NO_CANCELLATION) -> EvaluationResults:
        """Return the mean return of each policy.

        Raises:
            KeyboardInterrupt: ``cancellation`` was set, so the returns are incomplete and must not be stored.
            SourceError: a return is NaN, or its magnitude exceeds ``MAX_REWARD``.
        """
        returns, magnitudes = self.roll_out(policies, cancellation)
        if cancellation[CANCEL_FLAG_INDEX]:
            raise KeyboardInterrupt
        self._check_returns(policies, returns)
        return self.create_results(compute_mean_returns(returns), magnitudes.mean(axis=1))

    def _check_returns(self, policies: PolicyArray, returns: Float64Array) -> None:
        """Raise SourceError, naming the first such policy, if a return is NaN or too large."""
        is_valid = abs(returns) <= MAX_REWARD
        if is_valid.all():
            return
        row, episode = np.argwhere(~is_valid)[0]
        policy = policies[row]
        if self.lattice_resolution:
            policy_text = "".join(DEFAULT_ALPHABET[digit] for digit in policy)
            weights = self._lattice_points[policy]
            noun = "coordinates" if self.task.weight_slice else "weights"
            subject = f"The policy {policy_text}, with the {noun} {weights.tolist()},"
        else:
            subject = f"The policy with the weights {policy.tolist()}"
        raise SourceError(f"{subject} has the return {returns[row, episode]} in episode {episode}.")


def _validate_weight_range(value: object) -> float:
    """Return the option ``weight_range`` as a positive float. The default is 1."""
    weight_range = validate_finite_number("weight_range", 1 if value is None else value)
    if weight_range <= 0:
        raise SettingError(f"{format_option('weight_range')} must be above 0, not {weight_range}.", "weight_range")
    return weight_range


def _choose_lattice_resolution(task: RolloutTask, options: ProblemOptions) -> int:
    """Return the option ``levels``. By default return 0 for sampling, and else the finest affordable resolution."""
    if options.levels is not None:
        return validate_integer("levels", options.levels, minimum=_MIN_LATTICE_RESOLUTION, maximum=MAX_LETTERS)
    if options.sample_seed is not None and task.weight_slice is None:
        return 0
    affordable_size = min(_DEFAULT_LATTICE_NANOSECONDS / task.nanoseconds_per_policy, _DEFAULT_LATTICE_SIZE)
    resolution = affordable_size ** (1 / task.weight_count) + _ROOT_ROUNDING_ERROR
    max_resolution = _MAX_DEFAULT_SLICE_RESOLUTION if task.weight_slice else MAX_LETTERS
    return int(np.clip(resolution, _MIN_LATTICE_RESOLUTION, max_resolution))


def _check_lattice_size(space: Space, task: RolloutTask, has_explicit_resolution: bool) -> None:
    """Raise LimitError if the lattice ``space`` has too many policies to enumerate."""
    if has_explicit_resolution:
        max_nanoseconds = MAX_LATTICE_NANOSECONDS
        limit_name = "the limit for this task"
    else:
        max_nanoseconds = _MAX_DEFAULT_LATTICE_NANOSECONDS
        limit_name = f"the limit without {format_option('levels')}"
    max_size = min(MAX_LATTICE_SIZE, max_nanoseconds // task.nanoseconds_per_policy)
    if space.size > max_size:
        raise LimitError(
            f"A lattice of {space.size_expression} = {counts.format_count(space.size)} policies is too large: "
            f"{limit_name} is {max_size:,.0f}. "
            "For estimates, run polyland sample, or Warehouse.sample, with the same source.",
            "levels",
        )


class EvaluatedLattice(TableProblem):
    """The fitness of every policy of a lattice, as a table whose values are already tied."""

    kind = "weights"
    is_data = False

    def __init__(self, problem: WeightProblem, fitness: Float64Array, scale: Float64Array | None) -> None:
        """Tie the values of ``fitness``.

        Args:
            problem: the problem that was evaluated.
            fitness: (space.size,) in index order.
            scale: (space.size,), or None if ``problem`` has no rounding error.
        """
        tolerance = problem.tolerance if problem.has_rounding_error else 0
        tied_fitness, merged_count = merge_tied_values(fitness, scale, tolerance)
        super().__init__(
            problem.space, tied_fitness, minimise=problem.minimise, direction_origin=problem.direction_origin
        )
        self._problem = problem
        self.task = problem.task
        self.merged_value_count = merged_count if problem.tolerance is None else 0

    @cached_property
    @override
    def digest(self) -> str:
        if not self._problem.is_user_code:
            return self._problem.digest
        fitness_digest = hashlib.sha256(self.fitness.data).hexdigest()
        return self._problem.digest[:_DIGEST_PREFIX_LENGTH] + fitness_digest[_DIGEST_PREFIX_LENGTH:]

    @override
    def matches_digest(self, digest: str, is_stale: bool) -> bool:
        """Return whether ``digest`` is this lattice's, or one that hashes no fitness values.

        A landscape with a digest of the second kind was sampled or is stale, and is computed again.
        """
        if digest in (self._problem.digest, self.digest):
            return True
        return is_stale and digest == self._problem.legacy_digest

    @cached_property
    @override
    def description(self) -> ProblemDescription:
        return replace(self._problem.description, digest=self.digest)

    @property
    @override
    def batch_size(self) -> int:
        return self._problem.batch_size


def get_weight_slice(problem: Problem) -> WeightSlice | None:
    """Return the slice that ``problem`` spans, or None for any other problem."""
    return problem.task.weight_slice if isinstance(problem, WeightProblem | EvaluatedLattice) else None
