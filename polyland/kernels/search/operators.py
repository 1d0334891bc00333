"""The operators of the search algorithms: initialisation, mutation, crossover and selection.

The order and the number of random draws determine the stored runs, so changing either changes the results of a seed.
"""

import math

import numpy as np

from polyland.array_types import DigitArray
from polyland.kernels.compiler import compile_inline
from polyland.kernels.random_numbers import draw_integer, draw_integer_pair, draw_uniform, draw_word
from polyland.kernels.search.scoring import is_at_least_as_good, load_table_policy
from polyland.kernels.search.state import POPULATION_SIZE, MoveTable, RunState, SearchProblem

_LOG_ARGUMENT_OFFSET = 1e-300
"""Keeps the logarithm of a uniform draw of 0 finite."""
_BITS_PER_BYTE = 8
_LOWEST_BIT_OF_EACH_BYTE = 0x0101010101010101
_BYTE_MASK = 0xFF


@compile_inline
def sample_policy(problem: SearchProblem, state: RunState, policy: DigitArray) -> None:
    """Overwrite ``policy`` with a uniformly random policy. In a table, it is one of those present."""
    table = problem.score_table
    radices = problem.moves.radices
    if table.ranked_policies.size:
        rank = draw_integer(state.random_state, table.row_keys.size)
        for entry in range(radices.size):
            policy[entry] = table.ranked_policies[rank, entry]
    elif table.row_keys.size:
        load_table_policy(table, radices, draw_integer(state.random_state, table.row_keys.size), policy)
    else:
        # One random word gives two digits. If the length is odd, the last entry takes the second of its pair.
        for entry in range(0, radices.size, 2):
            next_entry = min(entry + 1, radices.size - 1)
            digit, next_digit = draw_integer_pair(state.random_state, radices[entry], radices[next_entry])
            policy[entry] = digit
            policy[next_entry] = next_digit


@compile_inline
def try_move(moves: MoveTable, policy: DigitArray, move: int) -> bool:
    """Apply the move with the index ``move`` to ``policy`` if it applies to that digit, and return whether it did."""
    entry = moves.entries[move]
    if not moves.digit_ranges[move, 0] <= policy[entry] <= moves.digit_ranges[move, 1]:
        return False
    digit = policy[entry] + moves.steps[move]
    if digit >= moves.radices[entry]:
        digit -= moves.radices[entry]
    policy[entry] = digit
    return True


@compile_inline
def _apply_random_move(moves: MoveTable, state: RunState, policy: DigitArray, first_move: int, move_count: int) -> None:
    """Apply one of ``move_count`` consecutive moves, chosen uniformly among those that apply by rejection sampling."""
    while not try_move(moves, policy, first_move + draw_integer(state.random_state, move_count)):
        pass


@compile_inline
def mutate_one_entry(moves: MoveTable, state: RunState, policy: DigitArray) -> None:
    """Replace ``policy`` with a uniformly random neighbour."""
    _apply_random_move(moves, state, policy, 0, moves.entries.size)


@compile_inline
def mutate_each_entry(moves: MoveTable, state: RunState, policy: DigitArray) -> None:
    """Apply a random move to each mutable entry of ``policy``, independently with the probability 1 / their count.

    The number of unchanged entries before the next change is geometric, so one draw per change suffices.
    """
    mutable_entry_count = moves.entry_offsets.size - 1
    position = 0
    while True:
        uniform = draw_uniform(state.random_state)
        if uniform < moves.no_mutation_probabilities[mutable_entry_count - position]:
            return
        skipped_count = int(math.log(uniform + _LOG_ARGUMENT_OFFSET) * moves.geometric_scale)
        position = min(position + skipped_count, mutable_entry_count - 1)
        first_move = moves.entry_offsets[position]
        _apply_random_move(moves, state, policy, first_move, moves.entry_offsets[position + 1] - first_move)
        position += 1


@compile_inline
def apply_uniform_crossover(state: RunState, first_parent_row: int, second_parent_row: int, child_row: int) -> None:
    """Fill ``child_row`` with each digit from either parent, with equal probability.

    It processes eight digits at a time. The mask of a word takes one random bit from each byte, so one random word
    serves eight consecutive words.
    """
    words = state.policy_words
    random_bits = np.uint64(0)
    for word_index in range(words.shape[1]):
        if word_index % _BITS_PER_BYTE == 0:
            random_bits = draw_word(state.random_state)
        else:
            random_bits = random_bits >> np.uint64(1)
        mask = (random_bits & np.uint64(_LOWEST_BIT_OF_EACH_BYTE)) * np.uint64(_BYTE_MASK)
        first_parent_digits = words[first_parent_row, word_index] & mask
        second_parent_digits = words[second_parent_row, word_index] & ~mask
        words[child_row, word_index] = first_parent_digits | second_parent_digits


@compile_inline
def select_by_tournament(problem: SearchProblem, state: RunState, population_row: int) -> int:
    """Return the row of the better of two random members of the population that starts at ``population_row``.

    The first member wins a tie.
    """
    first_member, second_member = draw_integer_pair(state.random_state, POPULATION_SIZE, POPULATION_SIZE)
    first_row = population_row + first_member
    second_row = population_row + second_member
    is_first_winner = is_at_least_as_good(problem, state, first_row, second_row)
    # The outcome is unpredictable, so the selection is branch-free.
    return second_row + (first_row - second_row) * is_first_winner


@compile_inline
def select_elite(problem: SearchProblem, state: RunState, population_row: int) -> int:
    """Return the row of the first best member of the population that starts at ``population_row``."""
    elite_row = population_row
    for row in range(population_row + 1, population_row + POPULATION_SIZE):
        if not is_at_least_as_good(problem, state, elite_row, row):
            elite_row = row
    return elite_row
