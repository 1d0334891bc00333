"""A user's fitness function, as a problem that is sampled."""

import hashlib
import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any, override

import numpy as np

from polyland.array_types import AnyArray, DigitArray, Int64Array
from polyland.errors import SourceError
from polyland.kernels.cancellation import NO_CANCELLATION
from polyland.kernels.results import EvaluationResults
from polyland.options import TABLE_OPTIONS, ProblemOptions, build_declared_space
from polyland.problems.problem import FloatProblem
from polyland.problems.table.problem import REAL_DTYPE_KINDS, find_first_invalid_fitness
from polyland.validation import validate_tolerance

type FitnessFunction = Callable[[AnyArray], Any]
"""Maps policies of shape (policy_count, entry_count) to one fitness for each policy."""

_FUNCTION_CALL_LOCK = threading.RLock()
"""Serialises the calls, since a user's function need not be thread-safe."""
_DIGEST_POLICY_COUNT = 256
_DIGEST_SEED = 0


def call_fitness_function(function: FitnessFunction, policies: AnyArray) -> AnyArray:
    """Call a user's function under a lock, and validate the shape and dtype of its result.

    Args:
        function: The user's fitness function.
        policies: (policy_count, entry_count) int64 action numbers or float64 weights.

    Returns:
        A copy of the result, of shape (policy_count,), in the dtype that the function returned.

    Raises:
        SourceError: The result is not one number for each policy.
    """
    with _FUNCTION_CALL_LOCK:
        values = np.array(function(policies))
    expected_shape = (len(policies),)
    if values.shape != expected_shape or values.dtype.kind not in REAL_DTYPE_KINDS:
        raise SourceError(
            f"The function must return one number per policy, shape {expected_shape}, "
            f"but gave {values.dtype} of shape {values.shape}."
        )
    return values


class FunctionProblem(FloatProblem):
    """A fitness function that is evaluated on demand, on a space of any size."""

    kind = "function"
    is_user_code = True
    is_deterministic_by_construction = False

    def __init__(self, function: FitnessFunction, options: ProblemOptions) -> None:
        options.reject_other_options("a function that is sampled", *TABLE_OPTIONS)
        self._function = function
        self.space = build_declared_space(options, "A fitness function")
        self.minimise = bool(options.minimise)
        self.tolerance = None if options.tolerance is None else validate_tolerance(options.tolerance)

    @cached_property
    @override
    def digest(self) -> str:
        """The hash of the function's values at fixed policies.

        It distinguishes most functions, but not all, so a matching digest never causes a stored result to be reused.
        """
        rng = np.random.default_rng(_DIGEST_SEED)
        policies = self.sample_policies(rng, _DIGEST_POLICY_COUNT)
        fitness = self.evaluate_batch(policies).fitness
        # This text is a fixed format: any change to it invalidates stored digests.
        space_text = f"Space(alphabets={self.space.alphabets!r}, neighbourhood={self.space.neighbourhood!r})"
        text = f"({space_text}, {self.minimise!r}, {fitness.tolist()!r})"
        return hashlib.sha256(text.encode()).hexdigest()

    @override
    def get_description_fields(self) -> dict[str, Any]:
        return {"tolerance": self.tolerance}

    @override
    def evaluate_batch(self, policies: DigitArray, cancellation: Int64Array = NO_CANCELLATION) -> EvaluationResults:
        values = call_fitness_function(self._function, policies.astype(np.int64))
        fitness = values.astype(np.float64) + 0.0  # Adding zero converts -0.0 to 0.0.
        invalid_row = find_first_invalid_fitness(fitness)
        if invalid_row is not None:
            policy = policies[invalid_row].tolist()
            raise SourceError(f"The fitness of the policy {policy} is {fitness[invalid_row]}, not a finite number.")
        return self.create_results(fitness, abs(fitness))
