"""Scores the letters of each entry by the relaxed solution, weighted by how often that reads the entry."""

import math
from typing import NamedTuple

import numpy as np

from polyland.array_types import DigitArray, Float64Array, UInt32Array
from polyland.kernels.compiler import compile_inline, compile_kernel
from polyland.kernels.constants import INFINITE_HORIZON
from polyland.kernels.optimum.relaxation import CompactModel, Relaxation, choose_letter, sum_group
from polyland.kernels.references import pass_by_reference

_MIN_PUSHED_OCCUPANCY = 1e-4
_PUSHES_PER_PAIR = 3
_MIN_PUSH_COUNT = 200
TIE_BREAK_MARGINS = 1000
"""At a finite horizon, a value that settles later loses up to this many margins, so ties go to the faster letter."""


@pass_by_reference
class LetterScores(NamedTuple):
    """One thread's scratch space, and the result of ``score_letters``."""

    scores: Float64Array  # (entry_count, L) the weighted value if every visit of the entry chose the letter
    relaxed_score: Float64Array  # (entry_count,) the same if each visit chose its own best letter
    entry_occupancy: Float64Array  # (entry_count,) the weight of the visits
    occupancy: Float64Array  # (P + 1,) the discounted number of visits of each pair
    residual: Float64Array  # (P + 1,) the occupancy that has not been pushed to the successors yet
    queue: UInt32Array  # (P + 1,) circular


@compile_inline
def _estimate_occupancy(
    model: CompactModel, relaxation: Relaxation, policy: DigitArray, letter_scores: LetterScores
) -> None:
    """Fill ``occupancy`` under the greedy choices, by pushing probability from the start until little is left."""
    occupancy = letter_scores.occupancy
    residual = letter_scores.residual
    queue = letter_scores.queue
    for pair in range(occupancy.size):
        occupancy[pair] = 0.0
        residual[pair] = 0.0
    queue[0] = occupancy.size - 1
    residual[occupancy.size - 1] = 1.0
    head = 0
    tail = 1
    work = 0
    while head < tail and head < _MIN_PUSH_COUNT + _PUSHES_PER_PAIR * occupancy.size:
        pair = queue[head % queue.size]
        head += 1
        mass = residual[pair]
        residual[pair] = 0.0
        occupancy[pair] += mass
        for group in range(model.group_offsets[pair], model.group_offsets[pair + 1]):
            letter = choose_letter(model, relaxation.next_values, policy, np.uint32(group))
            for term in range(model.term_offsets[group], model.term_offsets[group + 1]):
                target = np.uint32(model.term_row[term] + letter)
                was_queued = residual[target] >= _MIN_PUSHED_OCCUPANCY
                residual[target] += mass * model.term_weight[term]
                if not was_queued and residual[target] >= _MIN_PUSHED_OCCUPANCY:
                    queue[tail % queue.size] = target
                    tail += 1
                work += 4
    for pair in range(occupancy.size):
        occupancy[pair] += residual[pair]
    relaxation.work_counter[0] += work


@compile_inline
def _prepare_values(
    model: CompactModel, relaxation: Relaxation, policy: DigitArray, includes_inactive_pairs: bool
) -> None:
    """Copy the values to ``next_values``, with ties broken. The inactive pairs get one backup, if they are included."""
    values = relaxation.next_values
    last_sweep = 1.0
    if model.horizon != INFINITE_HORIZON:
        for pair in range(relaxation.values.size):
            last_sweep = max(last_sweep, relaxation.settling_sweep[pair])
    for pair in range(relaxation.values.size):
        delay = relaxation.settling_sweep[pair] / last_sweep
        value = relaxation.values[pair]
        if includes_inactive_pairs and not relaxation.is_active[pair]:
            value = model.reward[pair]
            for group in range(model.group_offsets[pair], model.group_offsets[pair + 1]):
                letter = choose_letter(model, relaxation.values, policy, np.uint32(group))
                value += sum_group(model, relaxation.values, np.uint32(group), letter)
            relaxation.values[pair] = value
        if delay > 0:  # The margin can be infinite.
            value -= TIE_BREAK_MARGINS * model.margin * delay
        values[pair] = value


@compile_kernel
def score_letters(
    model: CompactModel, relaxation: Relaxation, policy: DigitArray, letter_scores: LetterScores, min_occupancy: float
) -> None:
    """Fill ``letter_scores`` from the values that ``compute_bound`` has left for ``policy``.

    Args:
        policy: (entry_count,) digits and wildcards.
        min_occupancy: Is added to the occupancy of every pair, so that entries which are never read get scores too.
            Only if it is positive are the scores of the fixed entries valid.
    """
    _prepare_values(model, relaxation, policy, min_occupancy > 0)
    values = relaxation.next_values
    _estimate_occupancy(model, relaxation, policy, letter_scores)

    for entry in range(policy.size):
        letter_scores.relaxed_score[entry] = 0.0
        letter_scores.entry_occupancy[entry] = 0.0
        for letter in range(model.letter_count):
            letter_scores.scores[entry, letter] = 0.0
    work = policy.size * model.letter_count
    for pair in range(letter_scores.occupancy.size):
        mass = letter_scores.occupancy[pair] + min_occupancy
        if mass == 0:
            continue
        for group in range(model.group_offsets[pair], model.group_offsets[pair + 1]):
            entry = model.group_entry[group]
            best_value = -math.inf
            for letter in range(model.letter_count):
                value = sum_group(model, values, np.uint32(group), np.uint32(letter))
                letter_scores.scores[entry, letter] += mass * value
                best_value = max(best_value, value)
            letter_scores.relaxed_score[entry] += mass * best_value
            for term in range(model.term_offsets[group], model.term_offsets[group + 1]):
                letter_scores.entry_occupancy[entry] += mass * model.term_weight[term]
                work += model.letter_count
    relaxation.work_counter[0] += work
