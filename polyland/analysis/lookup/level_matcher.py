"""Maps the float of a newly evaluated policy to the fitness that its level has in a stored landscape."""

import math

import numpy as np

from polyland.array_types import Float64Array, PolicyArray
from polyland.problems.problem import Problem
from polyland.problems.tabular.problem import get_tabular_problem
from polyland.problems.ties import get_tie_width
from polyland.store.manifest import Manifest
lazy from polyland.kernels.search.scoring import snap_to_level


class LevelMatcher:
    """Gives all policies of one level the same float, in every call.

    It is the stored fitness if the level is stored. Otherwise it is the float of the level's first evaluation.

    Args:
        manifest: The manifest of the landscape.
        level_fitness: The distinct fitness values of the stored levels, in ascending order. It may be empty.
    """

    def __init__(self, manifest: Manifest, level_fitness: Float64Array) -> None:
        self._description = manifest.problem
        self._has_all_levels = manifest.coverage.kind == "complete"
        self._level_fitness = level_fitness
        self._fitness_by_key: dict[int, float] = {}

    def evaluate_policies(self, problem: Problem, policies: PolicyArray) -> Float64Array:
        """Return the (policy_count,) fitness of the (policy_count, entry_count) ``policies`` under ``problem``."""
        results = problem.evaluate_batch(policies)
        if not results.key.size:  # The floats have no rounding error.
            return results.fitness
        fitness = np.empty(len(policies))
        for row, key in enumerate(results.key.tolist()):
            if key not in self._fitness_by_key:
                raw_fitness = float(results.fitness[row])
                scale = float(results.scale[row])
                self._fitness_by_key[key] = self._match_level(problem, policies[row], raw_fitness, scale)
            fitness[row] = self._fitness_by_key[key]
        return fitness

    def _match_level(self, problem: Problem, policy: PolicyArray, fitness: float, scale: float) -> float:
        """Return the stored fitness of the level of ``policy``, whose evaluation gave ``fitness`` and ``scale``."""
        if math.isinf(fitness):
            return fitness
        environment = get_tabular_problem(problem)
        exact_solver = None if environment is None else environment.evaluator.exact_solver
        if exact_solver is not None:
            tie_width = float(2 * exact_solver.compute_error_bound(scale))
        elif environment is not None and self._has_all_levels:
            return snap_to_level(self._level_fitness, fitness)
        else:
            tie_width = float(get_tie_width(scale, self._description.tolerance))

        start = np.searchsorted(self._level_fitness, fitness - tie_width)
        end = np.searchsorted(self._level_fitness, fitness + tie_width, "right")
        candidates = self._level_fitness[start:end]
        if not candidates.size:
            return fitness

        worst_fitness = self._level_fitness[0 if self._description.sign > 0 else -1]
        could_be_below_floor = not self._has_all_levels and worst_fitness in candidates
        if exact_solver is not None and (candidates.size > 1 or could_be_below_floor):
            # Levels within rounding error of each other, or of a floor, are stored correctly rounded.
            (exact_return,) = exact_solver.compute_returns(policy[None])
            fitness = float(exact_return)
            if could_be_below_floor and not self._description.is_at_or_above(fitness, worst_fitness):
                return fitness
        nearest_index = abs(candidates - fitness).argmin()
        return float(candidates[nearest_index])
