"""Ranks the returns of a sample. Where one exact return is expensive, close returns are ordered by their floats.

The keys still tell every two levels apart, so no share changes. Only rows within rounding error can swap.
"""

from collections.abc import Iterable

import numpy as np

from polyland.analysis.sampling.optimum_estimator import OptimumEstimator
from polyland.execution.pool import Pool
from polyland.problems.fitness_ordering import FitnessOrdering, RankedFitnessOrdering, UniqueReturns
from polyland.problems.problem import Problem
from polyland.problems.tabular.exact_returns import check_fitness_range
from polyland.problems.tabular.problem import get_tabular_problem


def build_sample_ordering(
    problem: Problem, unique_returns: Iterable[UniqueReturns], optimum: OptimumEstimator | None, pool: Pool
) -> FitnessOrdering:
    """Build the ordering of ``unique_returns``, which include those of ``optimum`` if that is proven."""
    environment = get_tabular_problem(problem)
    solver = None if environment is None else environment.evaluator.exact_solver
    if solver is None or solver.can_compute(1, pool.limits.max_sampled_return_work):
        return problem.build_fitness_ordering(unique_returns, pool.map_with_progress)

    returns = UniqueReturns.merge(unique_returns)
    check_fitness_range(returns.fitness)
    sign = problem.description.sign
    fitness = np.where(returns.key == 0, 0.0, returns.fitness)  # The key 0 is the return 0.
    is_optimum = np.zeros(fitness.size, bool)
    if optimum is not None:
        is_optimum = returns.key == optimum.get_unique_returns().key
        fitness[is_optimum] = optimum.fitness
    row_by_rank = np.lexsort([-sign * fitness, ~is_optimum])
    return RankedFitnessOrdering(
        sign=sign, key=returns.key, rank=np.argsort(row_by_rank), fitness_by_rank=fitness[row_by_rank]
    )
