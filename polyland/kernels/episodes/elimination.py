"""Solves the Bellman equation of a policy's Markov chain by sparse state elimination.

A node's row states that its value is its reward plus the weighted values of other nodes. Its exit weight is 1 minus the
sum of those weights. Each row in turn is scattered into a dense accumulator, the earlier rows that it refers to are
substituted, and the rest is stored, so only the upper triangular factor takes memory. The last row is the start
distribution, and its reward is the return. A pivot is a sum of weights, and not 1 minus the node's own weight, so no
precision is lost to cancellation (Grassmann, Taksar and Heyman 1985).

A row that is left with no exit and no other node is the last of a recurrent class, which only a discount of 1 allows.

Example: a node gives reward 1, then repeats with probability 1/2 or else terminates. Its exit weight is 1/2, so its
value is 1 / (1/2).
"""

import math
from typing import NamedTuple

import numpy as np

from polyland.array_types import UInt64Array
from polyland.kernels.compiler import compile_inline, to_int64
from polyland.kernels.constants import MAX_TOTAL_REWARD
from polyland.kernels.episodes.chain import REWARD_ROW
from polyland.kernels.episodes.residues import (
    ZERO,
    ResidueModel,
    accumulate_product,
    add_mod,
    divide_mod,
    invert_mod,
    multiply_mod,
    reduce_accumulator,
    subtract_mod,
)
from polyland.kernels.episodes.traversal import BITS_PER_WORD, KernelModel, LinearSystem, MarkovChain
from polyland.kernels.numba_internals import count_trailing_zeros, multiply_wide

MAX_DIVISION_FREE_NODES = 32
"""In a chain up to this size, multiplying other rows by a pivot's residue costs less than inverting that residue."""

_MIN_PIVOT = 1e-150
"""Below this, weights that have underflowed could matter."""

# The columns of LinearSystem.row_values and row_residues.
_REWARD_COLUMN = 0
_SCALE_COLUMN = 1
_EXIT_COLUMN = 2
_PIVOT_COLUMN = 1

# The columns of LinearSystem.accumulator_residues.
_HIGH_WORD = 0
_LOW_WORD = 1

# Flags on the terms that are non-zero in exact arithmetic, even if their floats underflow.
_HAS_REWARD = 1
_HAS_EXIT = 2

_ONE_BIT = np.uint64(1)
_WORD_SHIFT = np.uint32(6)
_BIT_MASK = np.uint32(BITS_PER_WORD - 1)


class _RowTotals(NamedTuple):
    """The terms of the accumulated row, apart from its weights."""

    reward: float
    scale: float
    exit_weight: float
    flags: int
    reward_residue: np.uint64
    factor_residue: np.uint64  # all residues of the row have been multiplied by it


@compile_inline
def solve_bellman_equation(
    model: KernelModel, chain: MarkovChain, system: LinearSystem, node_count: int
) -> tuple[float, float, np.uint64]:
    """Return the expected return at an infinite horizon, its scale and its residue.

    The return is ``model.worst_fitness`` if a recurrent class has a reward, and NaN if floats cannot represent it.

    Args:
        model: a stochastic model.
        chain: the policy's Markov chain.
        system: overwritten.
        node_count: the number of nodes of the chain.
    """
    ring = model.residues
    _order_nodes(chain, system, node_count)
    word_count = node_count // BITS_PER_WORD + 1
    is_in_range = True
    row = 0
    while True:
        is_start_row = row == node_count
        totals = _load_start_row(model, chain, system) if is_start_row else _load_row(ring, chain, system, row)
        totals = _substitute_earlier_rows(ring, system, row, word_count, totals)
        if is_start_row:
            break
        pivot, pivot_residue = _store_weights(ring, system, row, word_count, totals)
        is_recurrent = not totals.flags & _HAS_EXIT and system.row_offsets[row] == system.row_offsets[row + 1]
        if is_recurrent:
            if totals.flags & _HAS_REWARD:
                return model.worst_fitness, 0.0, ZERO
            # The value is 0, as if the episode ended.
            totals = _RowTotals(0.0, 0.0, 1.0, _HAS_EXIT, ZERO, ring.one)
            pivot = 1.0
            pivot_residue = ring.one
        is_in_range &= pivot >= _MIN_PIVOT
        _store_totals(system, row, totals, pivot, pivot_residue)
        if node_count > MAX_DIVISION_FREE_NODES:
            _divide_residues_by_pivot(ring, system, row)
        row += 1

    if not (is_in_range and totals.scale <= MAX_TOTAL_REWARD):
        return math.nan, 0.0, ZERO
    return totals.reward, totals.scale, divide_mod(ring, totals.reward_residue, totals.factor_residue)


@compile_inline
def _set_bit(words: UInt64Array, index: np.uint32) -> None:
    """Add ``index`` to the bit set ``words``."""
    words[index >> _WORD_SHIFT] |= _ONE_BIT << np.uint64(index & _BIT_MASK)


@compile_inline
def _get_lowest_index(word_index: int, word: np.uint64) -> np.uint32:
    """Return the smallest index in the non-zero ``word``, which is at ``word_index`` of a bit set."""
    return np.uint32(word_index * BITS_PER_WORD + count_trailing_zeros(word))


@compile_inline
def _order_nodes(chain: MarkovChain, system: LinearSystem, node_count: int) -> None:
    """Assign the rows in ascending order of key, which is the model's order of elimination."""
    for node in range(node_count):
        _set_bit(system.key_bits, chain.key[node])
    row = 0
    word_index = 0
    while row < node_count:
        word = system.key_bits[word_index]
        system.key_bits[word_index] = ZERO
        while word:
            row_node = chain.node_by_key[_get_lowest_index(word_index, word)]
            system.node_by_row[row] = row_node
            system.row_by_node[row_node] = row
            row += 1
            word &= word - _ONE_BIT
        word_index += 1


@compile_inline
def _add_weight(
    ring: ResidueModel, system: LinearSystem, column: np.uint32, weight: float, left: np.uint64, right: np.uint64
) -> None:
    """Add ``weight``, whose residue is ``left * right``, to the accumulator at ``column``."""
    residues = system.accumulator_residues
    high_word, low_word = accumulate_product(
        ring, residues[column, _HIGH_WORD], residues[column, _LOW_WORD], left, right
    )
    residues[column, _HIGH_WORD] = high_word
    residues[column, _LOW_WORD] = low_word
    system.accumulator[column] += weight
    _set_bit(system.column_bits, column)


@compile_inline
def _remove_weight(ring: ResidueModel, system: LinearSystem, column: np.uint32) -> tuple[float, np.uint64]:
    """Return the accumulator's weight at ``column``, and its residue, and set both to 0."""
    residues = system.accumulator_residues
    weight = system.accumulator[column]
    residue = reduce_accumulator(ring, residues[column, _HIGH_WORD], residues[column, _LOW_WORD])
    system.accumulator[column] = 0.0
    residues[column, _HIGH_WORD] = ZERO
    residues[column, _LOW_WORD] = ZERO
    return weight, residue


@compile_inline
def _load_row(ring: ResidueModel, chain: MarkovChain, system: LinearSystem, row: int) -> _RowTotals:
    """Scatter the weights of ``row`` into the empty accumulator, and return its other terms."""
    node = system.node_by_row[row]
    for transition in range(chain.transition_offsets[node], chain.transition_offsets[node + 1]):
        column = system.row_by_node[chain.target[transition]]
        _add_weight(ring, system, column, chain.weight[transition], chain.weight_residue[transition], ring.one)
    exit_weight = chain.exit_weight[node]
    flags = _HAS_REWARD * chain.has_reward[node] + _HAS_EXIT * (exit_weight > 0)
    reward_residue = chain.value_residues[REWARD_ROW, node]
    return _RowTotals(
        chain.values[REWARD_ROW, node], chain.scales[REWARD_ROW, node], exit_weight, flags, reward_residue, ring.one
    )


@compile_inline
def _load_start_row(model: KernelModel, chain: MarkovChain, system: LinearSystem) -> _RowTotals:
    """Scatter the start distribution into the empty accumulator, and return its other terms."""
    ring = model.residues
    for index in range(model.start_states.size):
        column = system.row_by_node[chain.node_by_state[model.start_states[index]]]
        residue = ring.start_probability[index] if ring.prime else ZERO
        _add_weight(ring, system, column, model.start_probability[index], residue, ring.one)
    return _RowTotals(0.0, 0.0, 0.0, 0, ZERO, ring.one)


@compile_inline
def _substitute_earlier_rows(
    ring: ResidueModel, system: LinearSystem, row: int, word_count: int, totals: _RowTotals
) -> _RowTotals:
    """Replace each weight before column ``row`` by that multiple of its stored row, and return the new totals."""
    reward, scale, exit_weight, flags, reward_residue, factor_residue = totals
    word_index = 0
    while word_index * BITS_PER_WORD < row:
        word = system.column_bits[word_index]
        if not word:
            word_index += 1
            continue
        column = _get_lowest_index(word_index, word)
        if column >= row:
            break
        system.column_bits[word_index] = word & (word - _ONE_BIT)
        weight, residue = _remove_weight(ring, system, column)

        pivot_residue = system.row_residues[column, _PIVOT_COLUMN]
        if pivot_residue != ring.one:
            _multiply_accumulator_residues(ring, system, word_count, pivot_residue)
            reward_residue = multiply_mod(ring, reward_residue, pivot_residue)
            factor_residue = multiply_mod(ring, factor_residue, pivot_residue)
        for slot in range(system.row_offsets[column], system.row_offsets[column + 1]):
            product = weight * system.weight[slot]
            _add_weight(ring, system, system.column[slot], product, residue, system.weight_residue[slot])
        system.update_count[0] += system.row_offsets[column + 1] - system.row_offsets[column]
        reward += weight * system.row_values[column, _REWARD_COLUMN]
        scale += weight * system.row_values[column, _SCALE_COLUMN]
        exit_weight += weight * system.row_values[column, _EXIT_COLUMN]
        flags |= system.row_flags[column]
        reward_term = multiply_mod(ring, residue, system.row_residues[column, _REWARD_COLUMN])
        reward_residue = add_mod(ring, reward_residue, reward_term)
    return _RowTotals(reward, scale, exit_weight, flags, reward_residue, factor_residue)


@compile_inline
def _multiply_accumulator_residues(
    ring: ResidueModel, system: LinearSystem, word_count: int, factor: np.uint64
) -> None:
    """Multiply the residue of each weight in the accumulator by ``factor``."""
    residues = system.accumulator_residues
    for word_index in range(word_count):
        word = system.column_bits[word_index]
        while word:
            column = _get_lowest_index(word_index, word)
            residue = reduce_accumulator(ring, residues[column, _HIGH_WORD], residues[column, _LOW_WORD])
            high_word, low_word = multiply_wide(residue, factor)
            residues[column, _HIGH_WORD] = high_word
            residues[column, _LOW_WORD] = low_word
            word &= word - _ONE_BIT


@compile_inline
def _store_weights(
    ring: ResidueModel, system: LinearSystem, row: int, word_count: int, totals: _RowTotals
) -> tuple[float, np.uint64]:
    """Move the accumulator's weights of later nodes to ``row``, and return the pivot and its residue."""
    slot = to_int64(system.row_offsets[row])
    pivot = totals.exit_weight
    compensation = 0.0  # With Kahan's summation, the pivot's error does not grow with the length of the row.
    pivot_residue = totals.factor_residue
    for word_index in range(row // BITS_PER_WORD, word_count):
        word = system.column_bits[word_index]
        system.column_bits[word_index] = ZERO
        while word:
            column = _get_lowest_index(word_index, word)
            word &= word - _ONE_BIT
            weight, residue = _remove_weight(ring, system, column)
            if column == row:
                pivot_residue = subtract_mod(ring, pivot_residue, residue)
                continue
            system.column[slot] = column
            system.weight[slot] = weight
            system.weight_residue[slot] = residue
            slot += 1
            term = weight - compensation
            new_pivot = pivot + term
            compensation = (new_pivot - pivot) - term
            pivot = new_pivot
    system.row_offsets[row + 1] = slot
    return pivot, pivot_residue


@compile_inline
def _store_totals(system: LinearSystem, row: int, totals: _RowTotals, pivot: float, pivot_residue: np.uint64) -> None:
    """Store the other terms of ``row``, and divide all of its floats by ``pivot``."""
    for slot in range(system.row_offsets[row], system.row_offsets[row + 1]):
        system.weight[slot] /= pivot
    system.row_values[row, _REWARD_COLUMN] = totals.reward / pivot
    system.row_values[row, _SCALE_COLUMN] = totals.scale / pivot
    system.row_values[row, _EXIT_COLUMN] = totals.exit_weight / pivot
    system.row_flags[row] = totals.flags
    system.row_residues[row, _REWARD_COLUMN] = totals.reward_residue
    system.row_residues[row, _PIVOT_COLUMN] = pivot_residue


@compile_inline
def _divide_residues_by_pivot(ring: ResidueModel, system: LinearSystem, row: int) -> None:
    """Scale the residues of the stored ``row`` so that its pivot is 1."""
    inverse = invert_mod(ring, system.row_residues[row, _PIVOT_COLUMN])
    for slot in range(system.row_offsets[row], system.row_offsets[row + 1]):
        system.weight_residue[slot] = multiply_mod(ring, system.weight_residue[slot], inverse)
    system.row_residues[row, _REWARD_COLUMN] = multiply_mod(ring, system.row_residues[row, _REWARD_COLUMN], inverse)
    system.row_residues[row, _PIVOT_COLUMN] = ring.one
