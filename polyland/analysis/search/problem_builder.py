"""Converts a stored landscape to the input of the search kernel: its moves, its scores, its tie rule and a target.

The kernel maximises a *score*, which has one of three sources:

- the policy's stored level, negated, if every policy has a stored network and a look-up is faster than evaluation;
- the stored record's fitness times the sign, for a summit or a ranked table that cannot be evaluated;
- evaluation of the problem, times the sign, with a tie rule that reproduces the landscape's levels.
"""

import math
import warnings
from dataclasses import replace

import numpy as np

from polyland.analysis.lookup.fitness_lookup import FitnessLookup
from polyland.analysis.lookup.weights import restore_weight_problem
from polyland.analysis.optimisation.optimum import read_optimum
from polyland.analysis.search.scorer import Scorer, build_score_table, create_scorer
from polyland.analysis.search.target import resolve_target
from polyland.array_types import DigitArray, Float64Array
from polyland.errors import PolylandWarning, StoreError, format_option
from polyland.kernels.search.state import EXTERNAL_SOURCE, SearchProblem, TieRule
from polyland.problems.description import NK_KIND
from polyland.problems.nk import NK
from polyland.problems.problem import Problem, evaluate_fitness
from polyland.store.catalog import LandscapeSnapshot

_MAX_TABLE_SIZE_WITHOUT_ROUNDING = 1 << 20
"""Up to this many records the score table fits the CPU cache, so a look-up is faster than one rollout."""
_MAX_TABLE_SIZE_WITH_ROUNDING = 1 << 24
"""Up to this many records a look-up is faster than any evaluation that has rounding error."""
_UNREACHABLE_LEVEL = -1


class SearchProblemBuilder:
    """Builds the ``SearchProblem`` for one landscape, target and budget.

    Args:
        snapshot: The landscape.
        target: The fitness at which a run succeeds. None is the optimum.
        budget: The maximum number of evaluations in a run.
        given_problem: The landscape's problem, if the caller has it. It is used only if the store lacks it.

    Attributes:
        optimal_policy: The letters of an optimal policy. Empty if the optimum is unknown.
        target: The fitness of the level that the argument ``target`` denotes.
        scorer: The source of the scores.
        search_problem: The kernel's input.

    Raises:
        StoreError: The landscape has neither networks nor a problem that can be restored.
        SettingError: ``target`` is None and the optimum is unknown.
    """

    def __init__(
        self, snapshot: LandscapeSnapshot, target: float | None, budget: int, given_problem: Problem | None = None
    ) -> None:
        self._manifest = snapshot.manifest
        self._sign = snapshot.manifest.problem.sign
        self._space = snapshot.manifest.problem.space
        environment = snapshot.load_environment()
        self._problem = environment or _restore_problem(snapshot, given_problem)
        self._lookup = FitnessLookup(snapshot, environment)

        optimum, self.optimal_policy = read_optimum(snapshot)
        resolved_target = resolve_target(snapshot, environment, target, optimum, self._lookup.network_fitness)
        self.target = resolved_target + 0.0  # Adding 0.0 converts -0.0 to 0.0.
        self._is_target_optimum = self.target == optimum
        if optimum is not None and self._sign * self.target > self._sign * optimum:
            warnings.warn(
                f"No run can meet the target {target}: the optimum is {optimum}.", PolylandWarning, stacklevel=1
            )

        target_score = self._sign * self.target
        if self._can_use_level_scores():
            self.scorer = self._create_level_scorer()
            target_score = self._compute_target_level_score()
        elif self._problem is None:
            self.scorer = self._create_record_scorer()
        else:
            self.scorer = self._create_evaluating_scorer(self._problem)
            if self._is_target_optimum and self.scorer.evaluator.exact_solver is not None:
                target_score = math.nan  # A worse level can have the optimum's float, so the comparison is exact.
        self.search_problem: SearchProblem = self.scorer.create_search_problem(target_score, budget)

    def get_batch_fitness(self, digits: DigitArray) -> Float64Array:
        """Return the fitness of the (policy_count, entry_count) ``digits`` that the runs have found."""
        if self.scorer.source != EXTERNAL_SOURCE:
            return self._lookup.get_batch_fitness(digits)
        assert self._problem is not None
        return evaluate_fitness(self._problem, self.scorer.convert_to_policies(digits))

    def _can_use_level_scores(self) -> bool:
        """Return whether every policy has an index and a stored network, and a look-up is the fastest source."""
        description = self._manifest.problem
        if self._manifest.floor is not None or description.is_ranked:
            return False
        if self._problem is None:
            return True
        has_rounding_error = self._problem.has_rounding_error
        max_size = _MAX_TABLE_SIZE_WITH_ROUNDING if has_rounding_error else _MAX_TABLE_SIZE_WITHOUT_ROUNDING
        return self._manifest.has_records and description.size <= max_size

    def _create_level_scorer(self) -> Scorer:
        """Return a scorer in whose table each policy's score is its level, negated."""
        members = self._lookup.load_policy_records()
        score_by_network = 0.0 - self._lookup.networks.level.astype(np.float64)
        score_table = build_score_table(self._space, score_by_network[members.network], members.indices, None)
        return Scorer(self._space, self._sign, score_table=score_table)

    def _compute_target_level_score(self) -> float:
        """Return the negated worst level that reaches the target. It is positive if no level does."""
        if self._is_target_optimum:
            return 0.0
        networks = self._lookup.networks
        successful_levels = networks.level[networks.score >= self._sign * self.target]
        return float(-successful_levels.max(initial=_UNREACHABLE_LEVEL))

    def _create_record_scorer(self) -> Scorer:
        """Return a scorer in whose table each policy's score is its stored fitness times the sign."""
        records = self._lookup.records
        scores = self._sign * records.fitness.astype(np.float64)
        score_table = build_score_table(self._space, scores, records.indices, records.digits)
        return Scorer(self._space, self._sign, score_table=score_table)

    def _create_evaluating_scorer(self, problem: Problem) -> Scorer:
        """Return a scorer that evaluates ``problem``. Under a tolerance, it uses the stored levels if it has all."""
        scorer = create_scorer(problem)
        has_tolerance = problem.has_rounding_error and scorer.evaluator.exact_solver is None
        if has_tolerance and self._manifest.coverage.kind == "complete":
            return replace(scorer, tie_rule=TieRule(level_fitness=self._lookup.level_fitness))
        return scorer


def _restore_problem(snapshot: LandscapeSnapshot, given_problem: Problem | None) -> Problem | None:
    """Return the problem of a landscape that has no tabular model, or None if its records are to be looked up."""
    description = snapshot.manifest.problem
    if description.kind == NK_KIND:
        return NK.from_description(description)
    if snapshot.manifest.coverage.has_networks:
        return None
    problem = given_problem
    if problem is None and description.kind == "weights":
        problem = restore_weight_problem(snapshot)
    if problem is None:
        raise StoreError(
            f"'{snapshot.name}' was sampled from code that is not stored. Give it again as "
            f"{format_option('source')}, with the options that defined the problem."
        )
    return problem
