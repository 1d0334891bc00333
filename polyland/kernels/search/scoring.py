"""Scores and compares the policies in the rows of a ``RunState``, and tracks the best one."""

import math

import numpy as np

from polyland.array_types import DigitArray, Float64Array, Int64Array
from polyland.kernels.cancellation import CANCEL_FLAG_INDEX
from polyland.kernels.compiler import compile_inline, compile_kernel, to_int64
from polyland.kernels.episodes.returns import evaluate_policy
from polyland.kernels.episodes.traversal import KernelModel, RolloutWorkspace
from polyland.kernels.nk import NKArrays, apply_flip, compute_flip_delta, compute_total
from polyland.kernels.numba_internals import count_trailing_zeros, invoke_callback
from polyland.kernels.results import EvaluationResults
from polyland.kernels.search.state import (
    BEST_ROW,
    DIGITS_PER_WORD,
    NK_ROW,
    NK_SOURCE,
    OPTIMUM_ROW,
    TABLE_SOURCE,
    RunState,
    ScoreTable,
    SearchProblem,
)

NO_ROW = -1
_BITS_PER_DIGIT = 8
_CONTRIBUTIONS_PER_FLIP = 6
"""Once the flips exceed the contributions divided by this, the rest of them would cost more than a full evaluation."""


@compile_inline
def _compute_tolerance(problem: SearchProblem, state: RunState, row: int) -> float:
    """Return the maximum distance between the score in ``row`` and the score of its level."""
    tie_rule = problem.tie_rule
    if not tie_rule.has_rounding_error:
        return 0.0
    if tie_rule.max_ulps:
        scale = state.results.scale[row]
        return float(min(tie_rule.max_ulps * (math.nextafter(scale, math.inf) - scale), tie_rule.absolute_tolerance))
    return float(tie_rule.relative_tolerance * state.results.scale[row] + tie_rule.absolute_tolerance)


@compile_inline
def is_at_least_as_good(problem: SearchProblem, state: RunState, row: int, other_row: int) -> bool:
    """Return whether the policy in ``row`` is better than the policy in ``other_row``, or is on the same level.

    Two scores within rounding error of each other are compared by the callback. Without one they are tied.
    """
    score = state.results.fitness[row]
    other_score = state.results.fitness[other_row]
    if not problem.tie_rule.has_rounding_error:
        return bool(score >= other_score)
    if state.results.key[row] == state.results.key[other_row]:
        return True
    tolerance = max(_compute_tolerance(problem, state, row), _compute_tolerance(problem, state, other_row))
    if abs(score - other_score) > tolerance:
        return bool(score >= other_score)
    if not state.comparison_callback:
        return True
    return bool(invoke_callback(state.comparison_callback, row, other_row))


@compile_inline
def copy_policy(state: RunState, source_row: int, target_row: int) -> None:
    """Copy the digits in ``source_row`` to ``target_row``."""
    for word_index in range(state.policy_words.shape[1]):
        state.policy_words[target_row, word_index] = state.policy_words[source_row, word_index]


@compile_inline
def copy_result(source: EvaluationResults, source_row: int, target: EvaluationResults, target_row: int) -> None:
    """Copy the score, the key and the scale in ``source_row`` of ``source`` to ``target_row`` of ``target``."""
    target.fitness[target_row] = source.fitness[source_row]
    target.key[target_row] = source.key[source_row]
    target.scale[target_row] = source.scale[source_row]


@compile_inline
def copy_scored_policy(state: RunState, source_row: int, target_row: int) -> None:
    """Copy the digits and the results in ``source_row`` to ``target_row``."""
    copy_policy(state, source_row, target_row)
    copy_result(state.results, source_row, state.results, target_row)


@compile_inline
def is_finished(problem: SearchProblem, state: RunState) -> bool:
    """Return whether the run has exhausted its budget, has reached the target or was cancelled."""
    is_budget_exhausted = state.evaluation_count[0] >= problem.budget
    return bool(is_budget_exhausted or state.is_solved[0] or state.cancellation[CANCEL_FLAG_INDEX])


@compile_inline
def find_table_row(table: ScoreTable, radices: Int64Array, policy: DigitArray) -> int:
    """Return the row of ``policy`` in ``table``, or ``NO_ROW`` if the table does not contain it."""
    key = 0
    for entry in range(radices.size):
        if table.letter_hashes.size:
            key = key + table.letter_hashes[entry, policy[entry]]
        else:
            key = key * radices[entry] + policy[entry]
    if not table.row_keys.size:
        return key

    low = 0
    high = table.row_keys.size - 1
    while low < high:
        middle = (low + high) // 2
        if table.row_keys[middle] < key:
            low = middle + 1
        else:
            high = middle
    return low if table.row_keys[low] == key else NO_ROW


@compile_inline
def load_table_policy(table: ScoreTable, radices: Int64Array, row: int, policy: DigitArray) -> None:
    """Overwrite ``policy`` with the policy in ``row`` of a table that has ``row_keys``."""
    if table.ranked_policies.size:
        for entry in range(radices.size):
            policy[entry] = table.ranked_policies[table.rank_by_row[row], entry]
        return
    policy_index = table.row_keys[row]
    for entry in range(radices.size - 1, -1, -1):
        policy[entry] = policy_index % radices[entry]
        policy_index //= radices[entry]


@compile_inline
def _evaluate_nk(arrays: NKArrays, state: RunState, row: int) -> float:
    """Return the fitness of the policy in ``row``, by flipping the entries in which the last policy differs."""
    words = state.policy_words
    last_policy = state.policies[NK_ROW]
    flip_count = 0
    for word_index in range(words.shape[1]):
        differences = words[row, word_index] ^ words[NK_ROW, word_index]
        while differences:
            entry = word_index * DIGITS_PER_WORD + count_trailing_zeros(differences) // _BITS_PER_DIGIT
            differences &= differences - np.uint64(1)
            flip_count += 1
            if flip_count * _CONTRIBUTIONS_PER_FLIP > state.nk_columns.size:
                copy_policy(state, row, NK_ROW)
                state.nk_total[0] = compute_total(arrays, last_policy, state.nk_columns)
                break
            state.nk_total[0] += compute_flip_delta(arrays, state.nk_columns, entry)
            apply_flip(arrays, last_policy, state.nk_columns, entry)
    return float(state.nk_total[0] / arrays.denominator)


@compile_kernel
def snap_to_level(level_fitness: Float64Array, fitness: float) -> float:
    """Return the nearest level's fitness in the direction of zero.

    Under a tolerance, a level's stored fitness is its value nearest to zero, so this finds the level of ``fitness``.

    Args:
        level_fitness: (level_count,) The stored fitness values, in ascending order. It must not be empty.
        fitness: The result of an evaluation.
    """
    low = 0
    high = level_fitness.size - 1
    while low < high:
        if fitness >= 0:
            middle = (low + high + 1) // 2
            if level_fitness[middle] <= fitness:
                low = middle
            else:
                high = middle - 1
        else:
            middle = (low + high) // 2
            if level_fitness[middle] >= fitness:
                high = middle
            else:
                low = middle + 1
    return float(level_fitness[low])


@compile_kernel
def _record_improvement(problem: SearchProblem, state: RunState, row: int) -> None:
    """Make the policy in ``row`` the run's best, and test it against the target. It is rare, so it is not inlined."""
    copy_scored_policy(state, row, to_int64(BEST_ROW))
    if math.isnan(problem.target_score):
        state.is_solved[0] = is_at_least_as_good(problem, state, row, to_int64(OPTIMUM_ROW))
    else:
        max_score = state.results.fitness[row] + _compute_tolerance(problem, state, row)
        state.is_solved[0] = max_score >= problem.target_score


@compile_inline
def compute_score(
    model: KernelModel, workspace: RolloutWorkspace, problem: SearchProblem, state: RunState, row: int
) -> None:
    """Score the policy in ``row``. One that a table lacks gets -inf. The source must not be external."""
    scores = state.results.fitness
    if problem.score_source == TABLE_SOURCE:
        table_row = find_table_row(problem.score_table, problem.moves.radices, state.policies[row])
        scores[row] = -math.inf if table_row == NO_ROW else problem.score_table.scores[table_row]
    elif problem.score_source == NK_SOURCE:
        scores[row] = problem.sign * _evaluate_nk(problem.nk, state, row)
    else:
        evaluate_policy(model, workspace, state.policies[row], state.results, row)
        fitness = scores[row]
        if problem.tie_rule.level_fitness.size:
            fitness = snap_to_level(problem.tie_rule.level_fitness, fitness)
        scores[row] = problem.sign * fitness


@compile_inline
def count_evaluation(problem: SearchProblem, state: RunState, row: int) -> None:
    """Count the evaluation of the policy in ``row``, and update the run's best policy."""
    state.evaluation_count[0] += 1
    is_first_evaluation = state.evaluation_count[0] == 1
    if is_first_evaluation or not is_at_least_as_good(problem, state, to_int64(BEST_ROW), row):
        _record_improvement(problem, state, row)
