"""Kernels that find the neighbours and the double-mutant cycles among the rows of a landscape, by policy lookup.

A policy's code is a sum over its entries, so a move adds a constant to it. The code is the policy index, or else a
random sum of 128 bits (Zobrist 1970), held as two words: ``code`` and ``check_code``. Each entry's letters are ordered
with the modal letter first, and a row follows only the descending moves of that order. So each pair and each cycle is
visited once, and the cost of a long sequence depends only on its mutations.

Example: 11 finds 01 and 10, and then 00, which closes a cycle. With the fitness 0, 1, 1, 0 for 00, 01, 10, 11, each
move is beneficial in one background and deleterious in the other: reciprocal sign epistasis (Weinreich, Watson and
Chao 2005).
"""

from typing import NamedTuple

import numpy as np

from polyland.array_types import DigitArray, Float64Array, Int32Array, Int64Array, UInt64Array
from polyland.kernels.compiler import compile_inline, compile_kernel, to_int64

# The indices of the sums that ``accumulate_cycle_statistics`` writes.
CYCLE_COUNT = 0
MAGNITUDE_EPISTASIS_COUNT = 1
SIGN_EPISTASIS_COUNT = 2
RECIPROCAL_SIGN_EPISTASIS_COUNT = 3
EFFECT_PRODUCT_SUM = 4
"""The sum of the products of a move's effects in two neighbouring backgrounds: the numerator of gamma."""
SQUARED_EFFECT_SUM = 5
"""The matching sum of squared effects: the denominator of gamma."""
CYCLE_STATISTIC_COUNT = 6

# The columns of a neighbour buffer.
_ROW_COLUMN = 0
_MOVE_COLUMN = 1
_PRECEDING_COUNT_COLUMN = 2

_FIBONACCI_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_HASH_SHIFT = np.uint64(32)


class AdditivityCriterion(NamedTuple):
    """Decides whether a cycle is additive: by exact residues if there are any, else within a rounding error bound."""

    error_bound: Float64Array  # (row_count,), or empty for a bound of 0
    residue: UInt64Array  # (row_count,) the fitness modulo ``prime``, or empty
    prime: np.uint64


class NeighbourLookup(NamedTuple):
    """Maps policies to codes, and codes to rows."""

    letter_codes: Int64Array  # (entry_count, letter_count, 2) each letter's term of the code
    move_offsets: Int64Array  # (entry_count * letter_count + 1,) the index of each letter's first descending move
    code_deltas: Int64Array  # (move_count, 2) what each move adds to the code
    slots: Int32Array  # the row of each index, or -1; a hash table of rows; or empty, where the index is the row
    row_codes: Int64Array  # (row_count, 2) for a hash table, else empty


@compile_inline
def _hash_code(lookup: NeighbourLookup, code: int) -> int:
    """Return the first slot to probe for a code. The size of the hash table is a power of two."""
    return to_int64((np.uint64(code) * _FIBONACCI_HASH_MULTIPLIER) >> _HASH_SHIFT) & (lookup.slots.size - 1)


@compile_inline
def _find_row(lookup: NeighbourLookup, code: int, check_code: int) -> int:
    """Return the row of the policy that has a code, or -1 if the landscape lacks it."""
    if not lookup.row_codes.size:
        return to_int64(lookup.slots[np.uint64(code)]) if lookup.slots.size else code
    slot = _hash_code(lookup, code)
    row = lookup.slots[slot]
    while row >= 0 and (lookup.row_codes[row, 0] != code or lookup.row_codes[row, 1] != check_code):
        slot = (slot + 1) & (lookup.slots.size - 1)
        row = lookup.slots[slot]
    return to_int64(row)


@compile_inline
def _compute_code(lookup: NeighbourLookup, policy: DigitArray) -> tuple[int, int]:
    """Return both words of a policy's code."""
    code = 0
    check_code = 0
    for entry in range(policy.size):
        code += lookup.letter_codes[entry, policy[entry], 0]
        check_code += lookup.letter_codes[entry, policy[entry], 1]
    return code, check_code


@compile_kernel
def insert_rows(lookup: NeighbourLookup, policies: DigitArray, first_row: int) -> None:
    """Insert consecutive rows into the hash table, by linear probing.

    Args:
        policies: (policy_count, entry_count) the policies of the rows from ``first_row`` on.
    """
    for offset in range(policies.shape[0]):
        row = first_row + offset
        code, check_code = _compute_code(lookup, policies[offset])
        lookup.row_codes[row, 0] = code
        lookup.row_codes[row, 1] = check_code
        slot = _hash_code(lookup, code)
        while lookup.slots[slot] >= 0:
            slot = (slot + 1) & (lookup.slots.size - 1)
        lookup.slots[slot] = row


@compile_inline
def _find_lower_ranked_neighbours(
    lookup: NeighbourLookup, policy: DigitArray, code: int, check_code: int, neighbours: Int64Array
) -> int:
    """Write the present neighbours with a letter of lower rank to ``neighbours``, and return their count.

    The columns are the neighbour's row, the move, and the count of neighbours that differ at an earlier entry.
    """
    neighbour_count = 0
    for entry in range(policy.size):
        letter_index = entry * lookup.letter_codes.shape[1] + policy[entry]
        preceding_count = neighbour_count
        for move in range(lookup.move_offsets[letter_index], lookup.move_offsets[letter_index + 1]):
            row = _find_row(lookup, code + lookup.code_deltas[move, 0], check_code + lookup.code_deltas[move, 1])
            # Branch-free, because absent policies are unpredictable: the next write replaces an absent neighbour.
            neighbours[neighbour_count, _ROW_COLUMN] = row
            neighbours[neighbour_count, _MOVE_COLUMN] = move
            neighbours[neighbour_count, _PRECEDING_COUNT_COLUMN] = preceding_count
            neighbour_count += row >= 0
    return neighbour_count


@compile_kernel
def find_neighbour_pairs(
    lookup: NeighbourLookup, policies: DigitArray, first_row: int, neighbours: Int64Array, pairs: Int32Array
) -> int:
    """Write the pairs of each of ``policies`` and its neighbours that have a letter of lower rank.

    Args:
        lookup: Must have a hash table.
        policies: (policy_count, entry_count) the policies of the rows from ``first_row`` on.
        neighbours: (max_degree + 1, 3) a buffer.
        pairs: (policy_count * max_degree, 2) receives (lower row, upper row).

    Returns:
        The count of pairs written.
    """
    pair_count = 0
    for offset in range(policies.shape[0]):
        row = first_row + offset
        neighbour_count = _find_lower_ranked_neighbours(
            lookup, policies[offset], lookup.row_codes[row, 0], lookup.row_codes[row, 1], neighbours
        )
        for index in range(neighbour_count):
            pairs[pair_count, 0] = neighbours[index, _ROW_COLUMN]
            pairs[pair_count, 1] = row
            pair_count += 1
    return pair_count


@compile_kernel
def update_neighbourhood_maxima(
    left: Int64Array, right: Int64Array, width: int, values: Float64Array, maxima: Float64Array
) -> None:
    """Raise each row's maximum to the values of its neighbours.

    Args:
        left: (span_count,) row ``left[k] + i`` is a neighbour of row ``right[k] + i`` for each i below ``width``.
        values: (row_count,).
        maxima: (row_count,), updated in place.
    """
    for span in range(left.size):
        for offset in range(width):
            left_row = np.uint64(left[span] + offset)
            right_row = np.uint64(right[span] + offset)
            maxima[left_row] = max(maxima[left_row], values[right_row])
            maxima[right_row] = max(maxima[right_row], values[left_row])


@compile_inline
def _is_exactly_additive(
    criterion: AdditivityCriterion, top_row: int, left_row: int, right_row: int, bottom_row: int
) -> bool:
    """Return whether the residues of a cycle's two diagonals have equal sums modulo the prime."""
    residue = criterion.residue
    diagonal = residue[top_row] + residue[bottom_row]
    antidiagonal = residue[left_row] + residue[right_row]
    difference = max(diagonal, antidiagonal) - min(diagonal, antidiagonal)
    return bool((difference == 0) | (difference == criterion.prime))


@compile_kernel
def accumulate_cycle_statistics(
    lookup: NeighbourLookup,
    policies: DigitArray,
    first_row: int,
    score: Float64Array,
    level: Int32Array,
    criterion: AdditivityCriterion,
    effect_scale: float,
    neighbours: Int64Array,
    sums: Float64Array,
) -> None:
    """Classify and sum the double-mutant cycles whose top corner is one of some consecutive rows.

    The first move of a cycle leads from top to left, and from right to bottom. The second, at an earlier entry, leads
    from top to right, and from left to bottom.

    Args:
        lookup: If it is that of a complete space, the rows may be several copies of that space, one after another.
        policies: (policy_count, entry_count) the policies of the rows from ``first_row`` on.
        score: (row_count,) the signed fitness.
        level: (row_count,) the fitness rank, which decides the sign of an effect.
        effect_scale: Multiplies each effect, so that products neither overflow nor underflow.
        neighbours: (max_degree + 1, 3) a buffer.
        sums: (CYCLE_STATISTIC_COUNT,) is overwritten, at the indices that this module names.
    """
    cycle_count = 0
    magnitude_count = 0
    sign_count = 0
    reciprocal_count = 0
    product_sum = 0.0
    squared_sum = 0.0
    for offset in range(policies.shape[0]):
        top_row = first_row + offset
        top_score = score[top_row]
        top_level = level[top_row]
        code = top_row
        check_code = 0
        if lookup.slots.size:
            code, check_code = _compute_code(lookup, policies[offset])
        for left_index in range(_find_lower_ranked_neighbours(lookup, policies[offset], code, check_code, neighbours)):
            left_row = neighbours[left_index, _ROW_COLUMN]
            left_score = score[left_row]
            left_level = level[left_row]
            error_bound = 0.0
            if criterion.error_bound.size:
                # The neighbourhoods of two adjacent corners contain all four corners.
                error_bound = max(criterion.error_bound[top_row], criterion.error_bound[left_row])
            first_move = neighbours[left_index, _MOVE_COLUMN]
            left_code = code + lookup.code_deltas[first_move, 0]
            left_check_code = check_code + lookup.code_deltas[first_move, 1]

            for right_index in range(neighbours[left_index, _PRECEDING_COUNT_COLUMN]):
                # The unsigned casts omit numba's check for negative indices, and & and += avoid branches.
                second_move = np.uint64(neighbours[right_index, _MOVE_COLUMN])
                bottom_code = left_code + lookup.code_deltas[second_move, 0]
                bottom_check_code = left_check_code + lookup.code_deltas[second_move, 1]
                bottom_row = _find_row(lookup, bottom_code, bottom_check_code)
                if bottom_row < 0:
                    continue
                cycle_count += 1
                right_row = neighbours[right_index, _ROW_COLUMN]
                right_level = level[np.uint64(right_row)]
                bottom_level = level[np.uint64(bottom_row)]
                if (top_level == left_level) & (top_level == right_level) & (top_level == bottom_level):
                    continue
                right_score = score[np.uint64(right_row)]
                bottom_score = score[np.uint64(bottom_row)]

                sign_change_count = to_int64((top_level - left_level) * (right_level - bottom_level) < 0)
                sign_change_count += (top_level - right_level) * (left_level - bottom_level) < 0
                if criterion.residue.size:
                    is_additive = _is_exactly_additive(criterion, top_row, left_row, right_row, bottom_row)
                else:
                    is_additive = abs((top_score - left_score) - (right_score - bottom_score)) <= error_bound
                magnitude_count += (sign_change_count == 0) & (not is_additive)
                sign_count += sign_change_count == 1
                reciprocal_count += sign_change_count == 2

                first_effect = (top_score - left_score) * effect_scale
                first_parallel_effect = (right_score - bottom_score) * effect_scale
                second_effect = (top_score - right_score) * effect_scale
                second_parallel_effect = (left_score - bottom_score) * effect_scale
                product_sum += first_effect * first_parallel_effect + second_effect * second_parallel_effect
                first_squared = first_effect * first_effect + first_parallel_effect * first_parallel_effect
                second_squared = second_effect * second_effect + second_parallel_effect * second_parallel_effect
                squared_sum += 0.5 * (first_squared + second_squared)
    sums[CYCLE_COUNT] = cycle_count
    sums[MAGNITUDE_EPISTASIS_COUNT] = magnitude_count
    sums[SIGN_EPISTASIS_COUNT] = sign_count
    sums[RECIPROCAL_SIGN_EPISTASIS_COUNT] = reciprocal_count
    sums[EFFECT_PRODUCT_SUM] = product_sum
    sums[SQUARED_EFFECT_SUM] = squared_sum
