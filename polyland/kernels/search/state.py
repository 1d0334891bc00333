"""The input of the search kernels, and the state of a run."""

from typing import NamedTuple

import numpy as np

from polyland.array_types import BoolArray, DigitArray, Float64Array, Int32Array, Int64Array, UInt64Array
from polyland.kernels.nk import NKArrays
from polyland.kernels.references import pass_by_reference
from polyland.kernels.results import EvaluationResults

POPULATION_SIZE = 50
BEST_ROW = 2 * POPULATION_SIZE
"""The row of a run's best policy. The rows before it hold two generations, or one parent and one child."""
OPTIMUM_ROW = BEST_ROW + 1
"""The row of an optimal policy. It is filled only if ``SearchProblem.target_score`` is NaN."""
NK_ROW = OPTIMUM_ROW + 1
"""The row of the last policy that was evaluated on an NK landscape. It is all zeros at first."""
ROW_COUNT = NK_ROW + 1
POSITION_SIZE = 3
DIGITS_PER_WORD = 8
NO_CALLBACK = 0

# The sources of scores. An external one is evaluated in Python.
TABLE_SOURCE = 0
MODEL_SOURCE = 1
NK_SOURCE = 2
EXTERNAL_SOURCE = 3


@pass_by_reference
class MoveTable(NamedTuple):
    """The moves of the space, sorted by entry. An entry is *mutable* if it has a move."""

    radices: Int64Array
    """(entry_count,)"""
    entries: Int64Array
    """(move_count,) The entry that the move changes."""
    steps: Int64Array
    """(move_count,) The value that the move adds to the digit, modulo the radix."""
    digit_ranges: Int64Array
    """(move_count, 2) The first and the last digit to which the move applies."""
    entry_offsets: Int64Array
    """(mutable_entry_count + 1,) The index of each mutable entry's first move, and then the move count."""
    no_mutation_probabilities: Float64Array
    """(mutable_entry_count + 1,) At index n: the probability that a mutation changes none of n entries."""
    geometric_scale: float
    """1 / log(1 - mutation rate). Times the logarithm of a uniform draw, it gives a geometric variate."""


@pass_by_reference
class ScoreTable(NamedTuple):
    """Precomputed scores. It is empty unless it is the source of the scores."""

    scores: Float64Array = np.empty(0)
    """(row_count,)"""
    row_keys: Int64Array = np.empty(0, np.int64)
    """(row_count,) The sorted policy indices or hashes. Empty if the row number is the policy index."""
    letter_hashes: Int64Array = np.empty((0, 0), np.int64)
    """(entry_count, max_radix) For a ranked table: a policy's key is the sum of these over its digits."""
    ranked_policies: DigitArray = np.empty((0, 0), np.uint8)
    """(row_count, entry_count) For a ranked table: its policies, in the order of their ranks."""
    rank_by_row: Int64Array = np.empty(0, np.int64)
    """(row_count,) For a ranked table."""


@pass_by_reference
class TieRule(NamedTuple):
    """How evaluated scores are compared. By default they are compared as they are."""

    has_rounding_error: bool = False
    """If true, a comparison also reads the keys and the scales of the results."""
    relative_tolerance: float = 0.0
    """Times a result's scale, plus ``absolute_tolerance``: the maximum distance from its score to its level."""
    absolute_tolerance: float = 0.0
    max_ulps: int = 0
    """If not 0, the tolerance is instead so many ULPs of the scale, but at most ``absolute_tolerance``."""
    level_fitness: Float64Array = np.empty(0)
    """If not empty: the sorted fitness values to which an evaluated fitness is rounded, towards zero."""


@pass_by_reference
class SearchProblem(NamedTuple):
    """The constant input of all runs of one search."""

    moves: MoveTable
    score_source: int
    score_table: ScoreTable
    nk: NKArrays
    tie_rule: TieRule
    sign: float
    """An evaluated fitness times this is a score."""
    target_score: float
    """The score at which a run succeeds. NaN denotes the exact level of the policy in ``OPTIMUM_ROW``."""
    budget: int


class RunState(NamedTuple):
    """One thread's workspace, and the state of its current run. A mutable scalar is an array of shape (1,)."""

    random_state: UInt64Array
    evaluation_count: Int64Array
    is_solved: BoolArray
    position: Int64Array
    """(POSITION_SIZE,) The variables that an algorithm keeps between evaluations."""
    move_order: Int64Array
    """(move_count,) The hill climber's permutation of the moves."""
    policy_words: UInt64Array
    """(ROW_COUNT, word_count) The policies, with ``DIGITS_PER_WORD`` digits in each word."""
    policies: DigitArray
    """(ROW_COUNT, DIGITS_PER_WORD * word_count) A view of the memory of ``policy_words``."""
    results: EvaluationResults
    """(ROW_COUNT,) Its column ``fitness`` holds scores."""
    nk_columns: Int32Array
    """(contribution_count,) The columns of the policy in ``NK_ROW``."""
    nk_total: Int64Array
    """The total of that policy."""
    comparison_callback: int
    """The address of a C function that returns whether one row's exact score is at least another's, or 0."""
    cancellation: Int64Array
