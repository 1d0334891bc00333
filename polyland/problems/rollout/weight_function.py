"""A user's function of weights, as a rollout task with one episode."""

from collections.abc import Callable
from typing import Any, override

from polyland.array_types import Float64Array, Int64Array
from polyland.errors import SettingError, format_option
from polyland.kernels.cancellation import NO_CANCELLATION
from polyland.options import WEIGHT_OPTIONS, ProblemOptions
from polyland.problems.function import call_fitness_function
from polyland.problems.problem import get_direction_origin
from polyland.problems.rollout.problem import WeightProblem
from polyland.problems.rollout.task import Rollouts, RolloutTask


class _WeightFunctionTask(RolloutTask):
    """A task whose only return is the value of a function."""

    nanoseconds_per_policy = 1000.0
    horizon = None

    def __init__(self, function: Callable[[Float64Array], Any], weight_count: int) -> None:
        self._function = function
        self.weight_count = weight_count
        self.parameters = {}

    @override
    def roll_out(
        self, weights: Float64Array, cancellation: Int64Array = NO_CANCELLATION, weight_scale: float = 1.0
    ) -> Rollouts:
        fitness = call_fitness_function(self._function, weights * weight_scale)
        returns = fitness.astype(float)[:, None]
        return Rollouts(returns=returns, magnitudes=abs(returns))


def load_weight_function(function: Callable[[Float64Array], Any], options: ProblemOptions) -> WeightProblem:
    """Return the problem of optimising ``function``.

    Args:
        function: takes (policy_count, weight_count) weights, and returns (policy_count,) fitness values.
        options: must specify ``length``, the number of weights.

    Raises:
        SettingError: ``length`` is missing, or an option is invalid or does not apply.
    """
    options.reject_other_options("a function of weights", *WEIGHT_OPTIONS, "length", "minimise")
    if options.length is None:
        raise SettingError(f"A function of weights needs {format_option('length')}, the number of weights.", "length")
    problem = WeightProblem(_WeightFunctionTask(function, options.length), options)
    problem.direction_origin = get_direction_origin(options.minimise)
    return problem
