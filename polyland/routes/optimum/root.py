"""Solves the relaxation of the pattern that fixes nothing, which gives the first bound and the first policy."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polyland.array_types import DigitArray, Float64Array, Int64Array
from polyland.kernels.constants import INFINITE_HORIZON, WILDCARD
from polyland.kernels.optimum.branching import LetterScores, score_letters
from polyland.kernels.optimum.relaxation import CompactModel, Relaxation, compute_bound
from polyland.problems.tabular.problem import TabularProblem
from polyland.routes.optimum.compact_model import (
    MAX_DENSE_PAIRS,
    MAX_RELATIVE_MARGIN,
    allocate_relaxation,
    build_compact_model,
    set_margin,
)
lazy from polyland.routes.optimum.policy_iteration import ObservedSolution, solve_observed_model

_MAX_STORED_VALUES = 10**7
_MIN_OCCUPANCY = 1e-9


@dataclass(frozen=True)
class RootSolution:
    """The start of a search."""

    model: CompactModel
    state_classes: Int64Array
    """(state_count,) the class of each reachable state, and -1 for the others."""
    relaxation: Relaxation
    bound: float
    """On the score of every policy."""
    radix: Int64Array
    """(entry_count,)"""
    observed_policies: list[DigitArray]
    """The rounding of the fully observed solution, if that was computed."""

    @property
    def values(self) -> Float64Array:
        """(P,) from which the bound of any pattern can be iterated."""
        return self.relaxation.values

    @cached_property
    def policies(self) -> list[DigitArray]:
        """Roundings of the relaxed solution. A search above a given floor needs none, nor their kernel."""
        wildcards = np.full(self.radix.size, WILDCARD, np.uint8)
        letter_scores = allocate_letter_scores(self.model, self.radix.size)
        score_letters(self.model, self.relaxation, wildcards, letter_scores, _MIN_OCCUPANCY)
        return [*self.observed_policies, select_best_letters(letter_scores.scores, self.radix)]


def solve_root(environment: TabularProblem) -> RootSolution:
    """Build the compact model of ``environment``, set its rounding margin, and solve its relaxation."""
    model, state_classes = build_compact_model(environment)
    radix = np.array(environment.space.radices)
    values = np.zeros(model.final_values.size)
    observed_policies = []
    is_infinite = model.horizon == INFINITE_HORIZON
    is_undiscounted = is_infinite and model.max_future_weight == math.inf
    step_count = min(model.horizon, 1 + model.max_future_weight)
    if is_undiscounted or (is_infinite and values.size > MAX_DENSE_PAIRS):
        solution = solve_observed_model(model)
        values = solution.values
        observed_policies.append(_assign_class_letters(model, solution, radix))
    if is_undiscounted:
        model = set_margin(model, solution.value_magnitude, solution.step_count)
        model = model._replace(margin=model.margin + solution.error)
    else:
        model = set_margin(model, 0, step_count)

    relaxation = allocate_relaxation(model, values)
    wildcards = np.full(radix.size, WILDCARD, np.uint8)
    bound = compute_bound(model, relaxation, wildcards, -math.inf, 0.0)
    if not is_undiscounted:
        model = set_margin(model, max(np.abs(relaxation.values).max(), abs(bound)), step_count)
    model = model._replace(pruning_offset=_compute_pruning_offset(environment, model.margin, bound))
    return RootSolution(model, state_classes, relaxation, bound, radix, observed_policies)


def _compute_pruning_offset(environment: TabularProblem, margin: float, bound: float) -> float:
    """Return ``margin`` if it is negligible, so that ties are pruned. Else return ``-margin``, which prunes none."""
    model = environment.evaluator.model
    reward_magnitudes = np.abs(np.append(model.reward, model.final_reward))
    min_reward_magnitude = reward_magnitudes[reward_magnitudes > 0].min(initial=math.inf)
    scale = max(abs(bound), min_reward_magnitude)
    return margin if margin <= MAX_RELATIVE_MARGIN * scale else -margin


def _assign_class_letters(model: CompactModel, solution: ObservedSolution, radix: Int64Array) -> DigitArray:
    """Return the policy that gives each entry the optimal letter of one of its classes."""
    policy = np.zeros(radix.size, np.int64)
    policy[model.group_entry] = solution.letters[model.term_row[model.term_offsets[:-1]] // model.letter_count]
    # A letter beyond an entry's radix repeats its first action.
    return np.where(policy < radix, policy, 0).astype(np.uint8)


def select_best_letters(scores: Float64Array, radix: Int64Array) -> DigitArray:
    """Return the first valid letter of the highest score, for each row of the (entry_count, L) ``scores``."""
    is_valid = np.arange(scores.shape[1]) < radix[:, None]
    letters: DigitArray = np.where(is_valid, scores, -math.inf).argmax(axis=1).astype(np.uint8)
    return letters


def allocate_value_rows(root: RootSolution, depth_count: int, reuses_values: bool) -> Float64Array:
    """Return the rows in which a search keeps its nodes' values, as many as fit. The first holds those of the root."""
    row_count = 1
    if reuses_values:
        row_count = int(np.clip(_MAX_STORED_VALUES // root.values.size, 1, depth_count))
    rows = np.empty((row_count, root.values.size))
    rows[0] = root.values
    return rows


def allocate_letter_scores(model: CompactModel, entry_count: int) -> LetterScores:
    """Return one thread's scratch space for ``score_letters``."""
    return LetterScores(
        scores=np.zeros((entry_count, model.letter_count)),
        relaxed_score=np.zeros(entry_count),
        entry_occupancy=np.zeros(entry_count),
        occupancy=np.zeros(model.reward.size),
        residual=np.zeros(model.reward.size),
        queue=np.zeros(model.reward.size, np.uint32),
    )
