"""The summit (a superlevel set): the behaviours at or above a floor, and the floor that fits a budget.

That floor is lowered from the proven optimum, as far as random probes (Knuth 1975) estimate to fit. A floor is a
fitness. A *score floor* is signed, so that higher is better.
"""

import math
import shutil
from functools import cached_property
from pathlib import Path

import numpy as np

from polyland.errors import SettingError, format_option
from polyland.execution.pool import Pool
from polyland.kernels.behaviours.branch_and_bound import LEAF_COUNT_COLUMN, WORK_COLUMN
from polyland.problems.problem import evaluate_fitness
from polyland.problems.tabular.problem import TabularProblem
from polyland.problems.ties import get_threshold_margin, resolve_threshold
from polyland.routes.behaviours.branch_and_bound import BranchAndBound, SearchBudget
from polyland.routes.behaviours.checkpoints import BranchAndBoundResult
from polyland.routes.behaviours.leaves import ScoredLeaves, score_leaves
from polyland.routes.behaviours.tree import BehaviourTree, TooManyBehavioursError
from polyland.routes.optimum.search import Optimum, find_optimum
from polyland.routes.route import create_floor_above_optimum_error

_EXPLICIT_FLOOR_BUDGET = SearchBudget(max_work=2 * 10**11, max_leaves=20_000_000)
_SUGGESTED_FLOOR_BUDGET = SearchBudget(max_work=5 * 10**8, max_leaves=100_000)
"""For the floor that an error message suggests."""
_MAX_TOLERANCE = 1e-9

# The automatic floor is the lowest that probes estimate to take _TARGET_BUDGET_SHARE of the budget. Its distance from
# the optimum grows by _DISTANCE_GROWTH_FACTOR, and is then bisected to within the fraction _FLOOR_PRECISION.
_TARGET_BUDGET_SHARE = 0.8
_DISTANCE_GROWTH_FACTOR = 4
_FLOOR_PRECISION = 0.02
_MAX_FLOOR_ESTIMATES = 24
_ESTIMATES_PER_BUDGET = 75
_MAX_FLOOR_SEARCHES = 4
"""After that of the best level."""

# A search is not started if probes estimate that it exceeds its budget by _BUDGET_OVERRUN_FACTOR.
_BUDGET_OVERRUN_FACTOR = 10
_ESTIMATE_WORK = 2 * 10**8
_ROUGH_ESTIMATE_FACTOR = 10
"""An estimate with this many times less work suffices if it is this many times below its limit."""
_MAX_ESTIMATE_PROBES = 20_000
_MAX_ESTIMATE = 1e300
"""Estimates are clipped to this, so that their mean does not overflow."""


class SummitSearch:
    """Finds the automatic floor and the summit of one environment."""

    def __init__(self, environment: TabularProblem, pool: Pool) -> None:
        self._environment = environment
        self._pool = pool
        self._sign = environment.description.sign
        self.branch_and_bound = BranchAndBound(environment, pool)
        self._deepest_result: BranchAndBoundResult | None = None

    @cached_property
    def optimum(self) -> Optimum:
        """The best policy and the bound that ``Limits.proof_work`` allows."""
        return find_optimum(self._environment, self._pool, self._pool.limits.proof_work)

    def find_lowest_floor(self, budget: SearchBudget | None = None) -> float:
        """Return the fitness of the worst level down to which a search was found to fit ``budget``.

        Args:
            budget: For each search. The default is ``Limits.automatic_floor_work`` and ``automatic_floor_leaves``.

        Raises:
            TooManyBehavioursError: If even the best level exceeds the budget.
        """
        if budget is None:
            limits = self._pool.limits
            budget = SearchBudget(max_work=limits.automatic_floor_work, max_leaves=limits.automatic_floor_leaves)
        optimum = self.optimum
        has_finite_optimum = optimum.is_proven and math.isfinite(optimum.fitness)
        deepest_result = self._search_lowest_floor(budget) if has_finite_optimum else None
        if deepest_result is not None:
            self._deepest_result = deepest_result
            return self._evaluate_result_policy(deepest_result)

        finding = f"The optimum is {optimum.fitness!r}, proven"
        if not optimum.is_proven:
            finding = f"The search shows only that no policy is better than {optimum.bound:.6g}"
        raise TooManyBehavioursError(
            f"This problem has too many behaviours, and even its best level cannot be listed. {finding}. "
            "For estimates, run polyland sample, or Warehouse.sample, with the same source and settings."
        )

    def find_leaves(
        self, floor: float, max_behaviours: int | None, checkpoint_directory: Path | None = None
    ) -> ScoredLeaves:
        """Return the behaviours at or above ``floor``, scored.

        Args:
            max_behaviours: Replaces the default limit on the leaves. The limit on the work grows in proportion.
            checkpoint_directory: Where a long search saves its finished tasks, and finds those of an earlier run.

        Raises:
            SettingError: If no policy reaches ``floor``, or the problem's tolerance is too large for a summit.
            TooManyBehavioursError: If the search exceeds its budget. The message suggests a floor that does not.
        """
        environment = self._environment
        if (environment.description.tolerance or 0) > _MAX_TOLERANCE:
            raise SettingError(
                f"Under a tolerance above {_MAX_TOLERANCE}, levels depend on the values below the floor, so a summit "
                f"needs {format_option('route', 'records')}.",
                "tolerance",
            )
        score_floor = self._get_score_floor(floor)
        budget = _create_summit_budget(max_behaviours)
        result = self._deepest_result
        # The search for the automatic floor has every leaf above the bounds that it pruned.
        if result is None or result.best_pruned_bound >= score_floor or result.leaf_count > budget.max_leaves:
            result = self._search_summit(score_floor, budget, checkpoint_directory)
        if result is None:
            if checkpoint_directory is not None:
                shutil.rmtree(checkpoint_directory, ignore_errors=True)
            raise self._create_floor_too_deep_error(floor, budget)

        leaves = self._score_leaves_above_floor(result, floor)
        if leaves is None:
            raise create_floor_above_optimum_error(floor, self.optimum.fitness if self.optimum.is_proven else None)
        return leaves

    def _evaluate_result_policy(self, result: BranchAndBoundResult) -> float:
        """Return the fitness of ``result.policy``. Unlike ``result.score``, it includes no rounding margin."""
        return float(evaluate_fitness(self._environment, result.policy[np.newaxis])[0])

    def _get_score_floor(self, floor: float) -> float:
        """Return the score that a search must reach down to, so that rounding hides no policy at ``floor``."""
        score_floor = self._sign * floor
        if self._environment.has_rounding_error:
            score_floor -= get_threshold_margin(floor, self._environment.relative_error)
        return score_floor

    def _search_lowest_floor(self, budget: SearchBudget) -> BranchAndBoundResult | None:
        """Return the search of the lowest floor that was found to fit ``budget``, or None if the first did not.

        After the best level, probes choose the floor, so that one long search usually suffices. A search that fails
        halves the work for the later ones. The floor is final once its search has taken half of that work.
        """
        deepest_result = self._search_summit(self._get_score_floor(self.optimum.fitness), budget, None)
        if deepest_result is None:
            return None
        failed_floor = -math.inf
        for _ in range(_MAX_FLOOR_SEARCHES):
            highest_untried_floor = deepest_result.best_pruned_bound
            if highest_untried_floor <= failed_floor or 2 * deepest_result.work > budget.max_work:
                break
            if failed_floor == -math.inf:
                score_floor = self._estimate_lowest_floor(highest_untried_floor, budget)
            else:
                # The probes have underestimated. A failure costs the most, so this goes only a third of the way down.
                score_floor = min(highest_untried_floor, (2 * highest_untried_floor + failed_floor) / 3)
            result = self._search_summit(score_floor, budget, None)
            if result is None:
                failed_floor = score_floor
                budget = budget._replace(max_work=budget.max_work // 2)
            else:
                deepest_result = result
        return deepest_result

    def _estimate_lowest_floor(self, upper_floor: float, budget: SearchBudget) -> float:
        """Return the lowest score floor that is estimated to fit ``budget``, and at most ``upper_floor``."""
        optimum_score = self._sign * self.optimum.fitness
        probe_work = budget.max_work // _ESTIMATES_PER_BUDGET
        lower_floor = -math.inf
        for _ in range(_MAX_FLOOR_ESTIMATES):
            distance = optimum_score - upper_floor
            if upper_floor - lower_floor <= _FLOOR_PRECISION * distance:
                break
            score_floor = max(optimum_score - _DISTANCE_GROWTH_FACTOR * distance, (upper_floor + lower_floor) / 2)
            if self._is_estimated_to_fit(score_floor, budget, _TARGET_BUDGET_SHARE, probe_work):
                upper_floor = score_floor
            else:
                lower_floor = score_floor
        return upper_floor

    def _search_summit(
        self, score_floor: float, budget: SearchBudget, checkpoint_directory: Path | None
    ) -> BranchAndBoundResult | None:
        """Search above ``score_floor``. Return None if that exceeds ``budget``, or is estimated to exceed it by far."""
        result = self.branch_and_bound.search_serially(score_floor)
        if result is not None and result.leaf_count <= budget.max_leaves:
            return result
        if not self._is_estimated_to_fit(score_floor, budget, _BUDGET_OVERRUN_FACTOR, _ESTIMATE_WORK):
            return None
        return self.branch_and_bound.search_above_floor(score_floor, budget, checkpoint_directory)

    def _is_estimated_to_fit(self, score_floor: float, budget: SearchBudget, max_share: float, probe_work: int) -> bool:
        """Return whether a search is estimated to take at most ``max_share`` of ``budget``."""
        rough_share = self._estimate_budget_share(score_floor, budget, probe_work // _ROUGH_ESTIMATE_FACTOR)
        if _ROUGH_ESTIMATE_FACTOR * rough_share <= max_share:
            return True
        return self._estimate_budget_share(score_floor, budget, probe_work) <= max_share

    def _estimate_budget_share(self, score_floor: float, budget: SearchBudget, probe_work: int) -> float:
        """Return the share of ``budget`` that a search would take, as random probes within ``probe_work`` estimate it.

        By Markov's inequality, an unbiased estimate that is never negative seldom overestimates by much.
        """
        batches = self.branch_and_bound.run_probes(
            score_floor, max_work=probe_work, max_probes=_MAX_ESTIMATE_PROBES, seed=0, allows_relaxation=True
        )
        estimates = np.concatenate([batch_estimates for _, batch_estimates in batches])
        means = np.minimum(estimates, _MAX_ESTIMATE).mean(axis=0)
        leaf_share = means[LEAF_COUNT_COLUMN] / max(budget.max_leaves, 1)
        work_share = means[WORK_COLUMN] / max(budget.max_work, 1)
        return float(max(leaf_share, work_share))

    def _create_floor_too_deep_error(self, floor: float, budget: SearchBudget) -> TooManyBehavioursError:
        """Return the error for a ``floor`` that exceeds ``budget``. It runs a short search for a floor to suggest."""
        max_leaves = min(_SUGGESTED_FLOOR_BUDGET.max_leaves, budget.max_leaves)
        suggested_floor = self.find_lowest_floor(_SUGGESTED_FLOOR_BUDGET._replace(max_leaves=max_leaves))
        return TooManyBehavioursError(
            f"The floor {floor:.12g} is too deep: it would pass the limit of {budget.max_leaves:,} behaviours, or "
            f"of the work for them. {format_option('floor', suggested_floor)} works.",
            "floor",
        )

    def _score_leaves_above_floor(self, result: BranchAndBoundResult, floor: float) -> ScoredLeaves | None:
        """Score the leaves of ``result`` that are at or above ``floor``. Return None if there are none.

        The rounding margins admit a few leaves that are just below the floor. The tree is rebuilt without them.
        """
        environment = self._environment
        is_kept = np.ones(result.leaf_count, bool)
        while is_kept.any():
            tree = BehaviourTree.from_leaf_stream(environment, result.stream, is_kept)
            leaves = score_leaves(environment, tree, self._pool, floor)
            threshold = resolve_threshold(floor, leaves.level_fitness, self._sign, environment.relative_error)
            is_level_above_floor = environment.description.is_at_or_above(leaves.level_fitness, threshold)
            is_leaf_above_floor = is_level_above_floor[leaves.level[:-1]]
            if is_leaf_above_floor.all():
                return leaves
            is_kept[is_kept] = is_leaf_above_floor
        return None


def _create_summit_budget(max_behaviours: int | None) -> SearchBudget:
    """Return the budget for listing a summit of at most ``max_behaviours`` leaves, or the default for None."""
    if max_behaviours is None:
        return _EXPLICIT_FLOOR_BUDGET
    work_factor = max(1, max_behaviours // _EXPLICIT_FLOOR_BUDGET.max_leaves)
    return SearchBudget(max_work=_EXPLICIT_FLOOR_BUDGET.max_work * work_factor, max_leaves=max_behaviours)
