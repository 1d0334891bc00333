"""The default size of a sample, and the size of its tasks, from the predicted work of one evaluation."""

from polyland.limits import Limits
from polyland.problems.problem import Problem
from polyland.problems.tabular.problem import get_tabular_problem
from polyland.routes.work import predict_evaluation_work

_EVALUATIONS_PER_SAMPLE = 3
"""A policy for the distribution, and a pair of neighbours."""
_MIN_DEFAULT_SAMPLE_COUNT = 100
_MAX_CHUNK_WORK = 5 * 10**8


def choose_sample_count(problem: Problem, limits: Limits) -> int:
    """Return the problem's default sample size, reduced for a tabular model to fit ``Limits.default_sample_work``."""
    environment = get_tabular_problem(problem)
    if environment is None:
        return problem.default_sample_count
    sample_work = _EVALUATIONS_PER_SAMPLE * predict_evaluation_work(environment)
    affordable_count = max(limits.default_sample_work // sample_work, _MIN_DEFAULT_SAMPLE_COUNT)
    # Two significant digits keep the count readable.
    rounding_unit = 10 ** (len(str(affordable_count)) - 2)
    return min(problem.default_sample_count, int(affordable_count - affordable_count % rounding_unit))


def choose_chunk_size(problem: Problem) -> int:
    """Return the number of samples in one task. A slow tabular model gets fewer, so that all workers have tasks."""
    environment = get_tabular_problem(problem)
    if environment is None:
        return problem.batch_size
    affordable_count = _MAX_CHUNK_WORK // predict_evaluation_work(environment)
    return min(problem.batch_size, max(1, affordable_count))
