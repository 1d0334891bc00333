"""The fast informed bound (Hauskrecht 2000) on the score of every policy that completes a pattern.

At a wildcard entry, the relaxed agent may choose its letter knowing the previous state and action. It does not learn
the current state, so the bound is tighter than that of an agent who sees everything. With Q(c, a) the value of letter
a in a state of class c, and e the entry that is read next:

    Q(c, a) = R(c, a) + discount * sum over e of max over the letters b that the pattern allows at e
                                   of sum over c' of P(c', e | c, a) Q(c', b)

A *pair* is a class and a letter. A *group* is the inner sum for one pair and one next entry, and a *term* is one of its
summands. For a complete policy the equation is its Bellman equation.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from polyland.array_types import BoolArray, DigitArray, Float64Array, Int64Array, UInt32Array
from polyland.kernels.compiler import compile_inline, compile_kernel, to_int64
from polyland.kernels.constants import INFINITE_HORIZON, WILDCARD
from polyland.kernels.numba_internals import call_float_kernel
from polyland.kernels.references import pass_by_reference

_ONE = np.uint32(1)
"""Unsigned indices spare numba's check for negative ones."""

_WORK_PER_EQUATION = 5
_MAX_WORK_PER_BOUND = 2 * 10**8
_MAX_SWEEPS = 1000
"""For an infinite horizon. Every iterate gives a bound, so these limits can only weaken it."""
_MIN_SWEEPS_BEFORE_SOLVE = 20
_MAX_LINEAR_SOLVES = 20
_MAX_ESTIMATE_FACTOR = 100.0
"""Where no linear solve is possible, the iteration is continued only for a change within this many sweeps."""
_STATIONARY_SWEEP_COUNT = 8
_MIN_INDUCTION_SWEEPS = 200
"""A finite horizon is followed at least this far, so that the values tell which letters are good."""

FIRST_SWEEP_INDEX = 0
NEXT_FIRST_SWEEP_INDEX = 1
"""The indices of ``Relaxation.warm_start``: the first sweep of this bound, and that of a narrower pattern's.

The values after k sweeps bound Q with k steps left, for every narrower pattern too. So they can replace that pattern's
first k sweeps. At sweep 0 the values are reset.
"""


@pass_by_reference
class CompactModel(NamedTuple):
    """A model of C classes and L letters, with P = C * L pairs. Pair P is the start. Higher values are better."""

    letter_count: int
    reward: Float64Array  # (P + 1,) expected
    final_values: Float64Array  # (P,) at the horizon
    group_offsets: UInt32Array  # (P + 2,) the first group of each pair
    group_entry: UInt32Array  # (group_count,)
    term_offsets: UInt32Array  # (group_count + 1,) the first term of each group
    term_row: UInt32Array  # (term_count,) the first pair of the next class
    term_weight: Float64Array  # (term_count,) the probability, times the discount except from the start
    entry_offsets: UInt32Array  # (C + 1,) the first of each class in class_entries
    class_entries: UInt32Array  # the entries that the states of each class read
    horizon: int
    min_change_weight: float  # a sweep that lowers every value by d shows that the limit is lower by d times this
    max_future_weight: float  # w / (1 - w), for the largest total weight w of a pair. Infinite without a discount
    updates_in_place: bool  # whether a sweep uses its own new values, which converges faster but cannot be extrapolated
    can_end: BoolArray  # (P,) whether a transition of the pair ends the episode
    margin: float  # the largest rounding error of a bound. It is infinite if that is unknown
    pruning_offset: float  # a node is pruned if its bound is at most the best score plus this


@pass_by_reference
class SweepPlan(NamedTuple):
    """The equations of one pattern, flattened so that a sweep is a tight loop. Equation 0 is that of the start.

    Only the *active* pairs have one: those that the pattern allows. A group with a fixed letter, or with one term,
    becomes plain summands. The others are *free* groups.
    """

    pairs: UInt32Array  # (P + 1,) by equation, as are the next three
    summand_ends: UInt32Array
    free_group_ends: UInt32Array
    closes_class: BoolArray  # whether it is the last pair of a class that reads a wildcard
    summand_index: UInt32Array  # (term_count,) into Relaxation.table
    summand_weight: Float64Array  # (term_count,)
    free_groups: UInt32Array  # (group_count,)
    summand_position: UInt32Array  # (2 P,) by index into the table: its latest summand, which merges repeated ones


@pass_by_reference
class Relaxation(NamedTuple):
    """One thread's scratch space for the bound."""

    table: Float64Array  # (2 P,) Q, and then the maximum of each class at the index of its first pair
    values: Float64Array  # (P,) a view of Q
    next_values: Float64Array  # (P + 1,)
    settling_sweep: Float64Array  # (P,) with a finite horizon, the last sweep that changed each value
    warm_start: Int64Array  # (2,) with a finite horizon. See ``FIRST_SWEEP_INDEX``
    is_active: BoolArray  # (P,)
    plan: SweepPlan
    matrix: Float64Array  # (P, P + 1) for policy iteration, or (0, 0) if that is too large or singular
    work_counter: Int64Array  # (1,) roughly, the terms read
    bound_kernel_address: int  # for ``call_bound_kernel``


@compile_inline
def sum_group(model: CompactModel, values: Float64Array, group: np.uint32, letter: np.uint32) -> float:
    """Return the value of a group if ``letter`` is chosen at its entry."""
    total = 0.0
    term = model.term_offsets[group]
    end_term = model.term_offsets[np.uint32(group + _ONE)]
    while term < end_term:
        total += model.term_weight[term] * values[np.uint32(model.term_row[term] + letter)]
        term = np.uint32(term + _ONE)
    return total


@compile_inline
def choose_letter(model: CompactModel, values: Float64Array, policy: DigitArray, group: np.uint32) -> np.uint32:
    """Return the letter that ``policy`` fixes for a group, or else the first best one."""
    best_letter = np.uint32(policy[model.group_entry[group]])
    if best_letter != WILDCARD:
        return best_letter
    best_value = -math.inf
    best_letter = np.uint32(0)
    for letter in range(model.letter_count):
        value = sum_group(model, values, group, np.uint32(letter))
        if value > best_value:
            best_value = value
            best_letter = np.uint32(letter)
    return best_letter


@compile_inline
def _maximise_group(model: CompactModel, values: Float64Array, group: np.uint32) -> float:
    """Return the value of a group under its best letter. Four letters share each pass over the terms."""
    first_term = model.term_offsets[group]
    end_term = model.term_offsets[np.uint32(group + _ONE)]
    best_value = -math.inf
    letter = np.uint32(0)
    while letter + 4 <= model.letter_count:
        first_total = 0.0
        second_total = 0.0
        third_total = 0.0
        fourth_total = 0.0
        for term in range(first_term, end_term):
            weight = model.term_weight[term]
            pair = np.uint64(model.term_row[term] + letter)
            first_total += weight * values[pair]
            second_total += weight * values[pair + np.uint64(1)]
            third_total += weight * values[pair + np.uint64(2)]
            fourth_total += weight * values[pair + np.uint64(3)]
        best_value = max(best_value, max(first_total, second_total), max(third_total, fourth_total))
        letter = np.uint32(letter + 4)
    while letter < model.letter_count:
        best_value = max(best_value, sum_group(model, values, group, letter))
        letter = np.uint32(letter + _ONE)
    return best_value


@compile_inline
def _activate_class(model: CompactModel, relaxation: Relaxation, policy: DigitArray, class_index: int) -> bool:
    """Set ``is_active`` for the pairs of one class, and return whether it reads a wildcard."""
    row = class_index * model.letter_count
    has_wildcard = False
    for index in range(model.entry_offsets[class_index], model.entry_offsets[class_index + 1]):
        has_wildcard |= policy[model.class_entries[index]] == WILDCARD
    for pair in range(row, row + model.letter_count):
        relaxation.is_active[pair] = has_wildcard
    if not has_wildcard:
        for index in range(model.entry_offsets[class_index], model.entry_offsets[class_index + 1]):
            relaxation.is_active[row + policy[model.class_entries[index]]] = True
    return has_wildcard


@compile_inline
def _update_class_maximum(model: CompactModel, relaxation: Relaxation, last_pair: np.uint32) -> None:
    """Store the best value of the class whose last pair is ``last_pair``."""
    row = np.uint64(last_pair + 1 - model.letter_count)
    best_value = relaxation.table[last_pair]
    for pair in range(row, np.uint64(last_pair)):
        best_value = max(best_value, relaxation.table[pair])
    relaxation.table[np.uint64(relaxation.values.size) + row] = best_value


@compile_inline
def _flatten_equations(model: CompactModel, plan: SweepPlan, policy: DigitArray, equation_count: int) -> int:
    """Fill the summands and the free groups of the equations in ``plan.pairs``, and return the work of one sweep."""
    pair_count = np.uint32(model.final_values.size)
    summand_count = np.uint32(0)
    free_group_count = np.uint32(0)
    free_term_count = 0
    for equation in range(equation_count):
        pair = plan.pairs[equation]
        first_summand = summand_count
        for group in range(model.group_offsets[pair], model.group_offsets[pair + _ONE]):
            first_term = model.term_offsets[group]
            end_term = model.term_offsets[np.uint32(group + _ONE)]
            letter = policy[model.group_entry[group]]
            if letter == WILDCARD and end_term > first_term + _ONE:
                plan.free_groups[free_group_count] = group
                free_group_count = np.uint32(free_group_count + _ONE)
                free_term_count += to_int64(end_term - first_term) + 1
                continue
            offset = pair_count if letter == WILDCARD else np.uint32(letter)
            for term in range(first_term, end_term):
                index = np.uint32(model.term_row[term] + offset)
                position = plan.summand_position[index]
                if first_summand <= position < summand_count and plan.summand_index[position] == index:
                    plan.summand_weight[position] += model.term_weight[term]
                else:
                    plan.summand_position[index] = summand_count
                    plan.summand_index[summand_count] = index
                    plan.summand_weight[summand_count] = model.term_weight[term]
                    summand_count = np.uint32(summand_count + _ONE)
        plan.summand_ends[equation] = summand_count
        plan.free_group_ends[equation] = free_group_count
    free_work = free_term_count * (1 + model.letter_count // 2)
    return to_int64(summand_count) + free_work + _WORK_PER_EQUATION * equation_count


@compile_inline
def _plan_sweeps(model: CompactModel, relaxation: Relaxation, policy: DigitArray) -> tuple[int, int]:
    """Fill ``relaxation.plan`` and the maxima for a pattern. Return the number of equations and the work of a sweep."""
    plan = relaxation.plan
    plan.pairs[0] = relaxation.values.size
    equation_count = 1
    for class_index in range(model.entry_offsets.size - 1):
        has_wildcard = _activate_class(model, relaxation, policy, class_index)
        for pair in range(class_index * model.letter_count, (class_index + 1) * model.letter_count):
            if relaxation.is_active[pair]:
                plan.pairs[equation_count] = pair
                plan.closes_class[equation_count] = False
                equation_count += 1
        if has_wildcard:
            plan.closes_class[equation_count - 1] = True
            _update_class_maximum(model, relaxation, plan.pairs[equation_count - 1])
    relaxation.work_counter[0] += 2 * (model.term_row.size + relaxation.values.size)
    return equation_count, _flatten_equations(model, plan, policy, equation_count)


@compile_inline
def _apply_sweep(
    model: CompactModel, relaxation: Relaxation, equation_count: int, sweep: int
) -> tuple[float, float, float]:
    """Apply sweep number ``sweep`` of value iteration.

    Returns:
        The value of the start before the sweep, and the smallest and the largest change of a pair's value.
    """
    plan = relaxation.plan
    table = relaxation.table
    min_change = math.inf
    max_change = -math.inf
    summand = np.uint32(0)
    free_group = np.uint32(0)
    for equation in range(np.uint64(equation_count)):
        pair = plan.pairs[equation]
        value = model.reward[pair]
        while summand < plan.summand_ends[equation]:
            value += plan.summand_weight[summand] * table[plan.summand_index[summand]]
            summand = np.uint32(summand + _ONE)
        while free_group < plan.free_group_ends[equation]:
            value += _maximise_group(model, table, plan.free_groups[free_group])
            free_group = np.uint32(free_group + _ONE)
        relaxation.next_values[equation] = value
        if equation == 0:
            continue
        change = value - table[pair]
        min_change = min(min_change, change)
        max_change = max(max_change, change)
        if model.updates_in_place:
            table[pair] = value
            if plan.closes_class[equation]:
                _update_class_maximum(model, relaxation, pair)

    if not model.updates_in_place:
        for equation in range(np.uint64(1), np.uint64(equation_count)):
            pair = plan.pairs[equation]
            value = relaxation.next_values[equation]
            if model.horizon != INFINITE_HORIZON and abs(value - table[pair]) > model.margin:
                relaxation.settling_sweep[pair] = sweep + 1
            table[pair] = value
            if plan.closes_class[equation]:
                _update_class_maximum(model, relaxation, pair)
    return relaxation.next_values[0], min_change, max_change


@compile_inline
def _evaluate_greedy_choices(model: CompactModel, relaxation: Relaxation, policy: DigitArray) -> None:
    """Replace the values by those of their greedy choices: one step of policy iteration, by Gaussian elimination."""
    matrix = relaxation.matrix
    values = relaxation.values
    pair_count = values.size
    for pair in range(pair_count):
        for column in range(pair_count):
            matrix[pair, column] = 0.0
        matrix[pair, pair] = 1.0
        if not relaxation.is_active[pair]:
            matrix[pair, pair_count] = values[pair]
            continue
        matrix[pair, pair_count] = model.reward[pair]
        for group in range(model.group_offsets[pair], model.group_offsets[pair + 1]):
            letter = choose_letter(model, values, policy, np.uint32(group))
            for term in range(model.term_offsets[group], model.term_offsets[group + 1]):
                matrix[pair, model.term_row[term] + letter] -= model.term_weight[term]

    # The matrix is diagonally dominant, so it needs no pivoting.
    work = 2 * pair_count * pair_count
    for pivot in range(pair_count):
        for row in range(pivot + 1, pair_count):
            if matrix[row, pivot] != 0:
                multiplier = matrix[row, pivot] / matrix[pivot, pivot]
                for column in range(np.uint64(pivot + 1), np.uint64(pair_count + 1)):
                    matrix[row, column] -= multiplier * matrix[pivot, column]
                work += (pair_count - pivot) // 2
    for row in range(pair_count - 1, -1, -1):
        total = matrix[row, pair_count]
        for column in range(row + 1, pair_count):
            total -= matrix[row, column] * values[column]
        values[row] = total / matrix[row, row]
    relaxation.work_counter[0] += work


@compile_kernel
def _bound_infinite_horizon(
    model: CompactModel, relaxation: Relaxation, policy: DigitArray, threshold: float, precision: float
) -> float:
    """Implement ``compute_bound`` by value iteration, with policy iteration where that converges slowly.

    With a discount, the changes of any sweep bound the limit (Porteus 1971). Without one, the values must start above
    their limit, and then stay above it.
    """
    pair_count = relaxation.values.size
    can_solve = relaxation.matrix.size > 0
    equation_count, sweep_work = _plan_sweeps(model, relaxation, policy)
    sweeps_per_solve = max(_MIN_SWEEPS_BEFORE_SOLVE, pair_count**3 // (12 * sweep_work))
    estimate_weight = model.max_future_weight if can_solve else min(model.max_future_weight, _MAX_ESTIMATE_FACTOR)
    end_work = relaxation.work_counter[0] + _MAX_WORK_PER_BOUND
    solve_count = 0
    bound = math.inf
    for sweep in range(_MAX_SWEEPS):
        start_value, min_change, max_change = _apply_sweep(model, relaxation, equation_count, sweep)
        relaxation.work_counter[0] += sweep_work
        if max_change <= 0:
            bound = min(bound, start_value + max_change * model.min_change_weight)
        elif model.max_future_weight < math.inf:
            bound = min(bound, start_value + max_change * (1 + model.max_future_weight))
        else:
            bound = min(bound, start_value)
        lower_estimate = start_value + min_change * (1 + (estimate_weight if min_change < 0 else 0))
        uncertainty = bound - lower_estimate
        is_decided = lower_estimate > threshold and uncertainty <= precision
        if bound <= threshold or is_decided or uncertainty <= model.margin / 4:
            break
        if solve_count == _MAX_LINEAR_SOLVES or relaxation.work_counter[0] > end_work:
            break
        if can_solve and sweep >= sweeps_per_solve:
            _evaluate_greedy_choices(model, relaxation, policy)
            _plan_sweeps(model, relaxation, policy)
            solve_count += 1
    return bound


@compile_kernel
def _bound_finite_horizon(
    model: CompactModel, relaxation: Relaxation, policy: DigitArray, threshold: float, precision: float
) -> float:
    """Implement ``compute_bound`` by backward induction. No later sweep can add more than the largest change so far."""
    values = relaxation.values
    first_sweep = relaxation.warm_start[FIRST_SWEEP_INDEX]
    if first_sweep == 0:
        for pair in range(values.size):
            values[pair] = model.final_values[pair]
            relaxation.settling_sweep[pair] = 0
    equation_count, sweep_work = _plan_sweeps(model, relaxation, policy)
    end_work = relaxation.work_counter[0] + _MAX_WORK_PER_BOUND
    bound = math.inf
    previous_start_value = math.inf
    stationary_count = 0
    for sweep in range(first_sweep, model.horizon + 1):
        start_value, min_change, max_change = _apply_sweep(model, relaxation, equation_count, sweep)
        relaxation.work_counter[0] += sweep_work
        # If no value fell, the new values also bound Q with one step less. A narrower pattern gets half of the sweeps.
        counted_sweeps = sweep + 1 if min_change < 0 else sweep
        relaxation.warm_start[NEXT_FIRST_SWEEP_INDEX] = counted_sweeps if 2 * sweep < model.horizon else 0
        remaining_sweeps = model.horizon - sweep
        remaining_increase = remaining_sweeps * max(max_change, 0)
        bound = min(bound, start_value + remaining_increase)
        stationary_count = stationary_count + 1 if abs(start_value - previous_start_value) <= model.margin else 0
        previous_start_value = start_value
        is_stationary = min_change >= 0 or stationary_count >= _STATIONARY_SWEEP_COUNT
        if bound <= threshold or (remaining_increase <= model.margin / 4 and is_stationary):
            break
        lower_estimate = start_value + remaining_sweeps * min(min_change, 0)
        is_decided = sweep >= _MIN_INDUCTION_SWEEPS and lower_estimate > threshold > -math.inf
        if is_decided or relaxation.work_counter[0] > end_work:
            break
    return bound


def select_bound_kernel(model: CompactModel) -> Callable[..., float]:
    """Return the kernel that implements ``compute_bound`` for the horizon of ``model``."""
    return _bound_infinite_horizon if model.horizon == INFINITE_HORIZON else _bound_finite_horizon


def compute_bound(
    model: CompactModel, relaxation: Relaxation, policy: DigitArray, threshold: float, precision: float
) -> float:
    """Return an upper bound, up to ``model.margin``, on the score of every policy that completes a pattern.

    Args:
        relaxation: With an infinite horizon its values are the starting point, such as those of a wider pattern.
            With a finite one they are too, if ``warm_start`` gives a first sweep.
        policy: (entry_count,) digits and wildcards.
        threshold: The iteration ends once the bound is at most this, or once it evidently will not be.
        precision: In the latter case, it still continues until the bound is within this of its limit.
    """
    return select_bound_kernel(model)(model, relaxation, policy, threshold, precision)


@compile_inline
def call_bound_kernel(model: CompactModel, relaxation: Relaxation, policy: DigitArray, threshold: float) -> float:
    """Run ``compute_bound`` with an infinite ``precision``, from compiled code and without compiling it again."""
    return float(call_float_kernel(relaxation.bound_kernel_address, (model, relaxation, policy, threshold, math.inf)))
