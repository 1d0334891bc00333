"""Allocates one thread's state for the search kernels, and the callbacks through which they call Python."""

import ctypes
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from functools import partial

import numpy as np

from polyland.analysis.search.scorer import Scorer
from polyland.array_types import Int64Array
from polyland.kernels.cancellation import NO_CANCELLATION
from polyland.kernels.results import EvaluationResults
from polyland.kernels.search.state import (
    DIGITS_PER_WORD,
    NO_CALLBACK,
    OPTIMUM_ROW,
    POSITION_SIZE,
    ROW_COUNT,
    RunState,
    SearchProblem,
)

_CallbackType = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)


@contextmanager
def open_callback(function: Callable[[int, int], object], problem: SearchProblem, state: RunState) -> Iterator[int]:
    """Yield an address at which a kernel can call ``function``, and get the truth value of its result.

    An exception cannot propagate through the kernel. It ends the run in ``state``, and is raised on exit.
    """
    errors: list[BaseException] = []

    def call_function(left: int, right: int) -> bool:
        """Call ``function``, and catch its exception."""
        try:
            return bool(function(left, right))
        except BaseException as error:
            errors.append(error)
            state.evaluation_count[0] = problem.budget
            return True

    callback = _CallbackType(call_function)
    address = ctypes.cast(callback, ctypes.c_void_p).value
    assert address is not None
    yield address
    if errors:
        raise errors[0]


class RunStateFactory:
    """Creates the states for all threads of one search. They share a cache of exact returns.

    Args:
        scorer: The source of the scores.
        problem: The kernel's input.
        optimal_policy: The letters of an optimal policy. It is needed only if ``problem.target_score`` is NaN.
    """

    def __init__(self, scorer: Scorer, problem: SearchProblem, optimal_policy: str = "") -> None:
        self._scorer = scorer
        self._problem = problem
        self._optimal_policy = optimal_policy
        self._exact_return_by_key: dict[int, Fraction] = {}

    @contextmanager
    def open_state(self, cancellation: Int64Array) -> Iterator[RunState]:
        """Yield a new state. Its callback address is valid only inside the ``with`` block."""
        state = self.allocate_state(cancellation)
        if math.isnan(self._problem.target_score):
            self._fill_optimum_row(state)
        if self._scorer.evaluator.exact_solver is None:
            yield state
            return
        with open_callback(partial(self._compare_exactly, state), self._problem, state) as address:
            yield state._replace(comparison_callback=address)

    def allocate_state(self, cancellation: Int64Array, batch_shape: tuple[int, ...] = ()) -> RunState:
        """Return a state that has no callback. Each array but ``cancellation`` gets the leading ``batch_shape``."""
        word_count = math.ceil(self._scorer.space.length / DIGITS_PER_WORD)
        policy_words = np.zeros((*batch_shape, ROW_COUNT, word_count), np.uint64)
        row_results = EvaluationResults.allocate(ROW_COUNT, True)
        nk_contributions = self._problem.nk.contributions
        return RunState(
            random_state=np.zeros((*batch_shape, 1), np.uint64),
            evaluation_count=np.zeros((*batch_shape, 1), np.int64),
            is_solved=np.zeros((*batch_shape, 1), bool),
            position=np.zeros((*batch_shape, POSITION_SIZE), np.int64),
            move_order=np.zeros((*batch_shape, self._problem.moves.entries.size), np.int64),
            policy_words=policy_words,
            policies=policy_words.view(np.uint8),
            results=EvaluationResults._make(np.tile(column, (*batch_shape, 1)) for column in row_results),
            nk_columns=np.zeros((*batch_shape, len(nk_contributions)), np.int32),
            nk_total=np.full((*batch_shape, 1), nk_contributions[:, 0].sum()),
            comparison_callback=NO_CALLBACK,
            cancellation=cancellation,
        )

    def _fill_optimum_row(self, state: RunState) -> None:
        """Write an optimal policy and its results to ``OPTIMUM_ROW``."""
        space = self._scorer.space
        digits = np.array([space.parse_digits(self._optimal_policy)], np.uint8)
        state.policies[OPTIMUM_ROW, : space.length] = digits[0]
        self._scorer.fill_scores(digits, state.results, np.array([OPTIMUM_ROW]), NO_CANCELLATION)

    def _compare_exactly(self, state: RunState, row: int, other_row: int) -> bool:
        """Return whether the exact score of ``row`` is at least that of ``other_row``."""
        return self._compute_exact_score(state, row) >= self._compute_exact_score(state, other_row)

    def _compute_exact_score(self, state: RunState, row: int) -> Fraction:
        """Return the exact return of the policy in ``row``, times the sign."""
        key = int(state.results.key[row])
        if key not in self._exact_return_by_key:
            exact_solver = self._scorer.evaluator.exact_solver
            assert exact_solver is not None
            digits = state.policies[row : row + 1, : self._scorer.space.length].copy()
            (self._exact_return_by_key[key],) = exact_solver.compute_returns(digits)
        return self._scorer.sign * self._exact_return_by_key[key]
