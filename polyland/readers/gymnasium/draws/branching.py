"""Finds every outcome of a call that draws random numbers, and its exact probability.

A *run* is one execution of the call. Each draw is a *decision* among finitely many options. The runs visit the tree of
decisions depth first: a run replays the decisions of the previous one, up to the last that has an untried option.

A rejection loop makes that tree infinite. A *merge point* in the loop (see ``loops``) ends a run whose state an earlier
run has had there. The merge points then form a Markov chain, whose absorption probabilities are the result.
"""

import math
import random
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NoReturn

from polyland.errors import PolylandError
from polyland.readers.gymnasium.draws.probabilities import ProbabilityParser
from polyland.readers.gymnasium.signals import EnumerationLimitError, NotEnumerableError, RunAborted
from polyland.readers.gymnasium.user_code import describe_current_line

CERTAIN = Fraction(1)

_MAX_DECISION_COUNT = 10_000
"""In one run."""
_LOOP_SEARCH_DEPTH = 12
"""Merge points cost time, so only a run with more decisions than this looks for a loop."""
_PROJECTION_RUN_COUNT = 5000
_MIN_PROJECTED_PROBABILITY = 1e-9
"""If the first ``_PROJECTION_RUN_COUNT`` runs are less probable in all, the call is refused at once."""

type Options = tuple[Sequence[Any], list[Fraction] | Fraction]
"""The values of a draw, and the probability of each or their common probability."""


@dataclass(slots=True)
class _Decision:
    """One draw of the current run."""

    values: Sequence[Any]
    probabilities: list[Fraction] | Fraction
    index: int


class _MergePoint:
    """A state of the call at a merge point, or its start."""

    def __init__(self) -> None:
        self.successors: dict[Any, Fraction] = {}
        """The probability of each next merge point, or outcome."""


class Brancher:
    """Makes the decisions of the runs.

    Args:
        max_run_count: The maximum number of runs of one call.
        find_loops: Called within a draw, to install merge points in the loops that enclose it.

    Attributes:
        run_number: Changes with every run.
    """

    def __init__(self, max_run_count: int, find_loops: Callable[[], None]) -> None:
        self.max_run_count = max_run_count
        self.probability_parser = ProbabilityParser()
        self.run_number = 0
        self._find_loops = find_loops
        self._decisions: list[_Decision] = []
        self._position = 0
        self._probability = CERTAIN
        """Of the decisions since the last merge point."""
        self._probability_before_merge_point = 1.0
        self._merge_point = _MergePoint()
        self._merge_point_by_key: dict[Hashable, _MergePoint] = {}
        self._is_merged = False
        self._failure: PolylandError | None = None
        self._is_over_limit = False
        self._merge_pass_count = 0
        self._sampler: random.Random | None = None

    @property
    def decision_prefix(self) -> tuple[int, ...]:
        """The index of the option of each decision so far, which identifies this point of the run."""
        return tuple(decision.index for decision in self._decisions[: self._position])

    @property
    def run_probability(self) -> float:
        """The probability of the current run's decisions."""
        return self._probability_before_merge_point * float(self._probability)

    def enumerate_outcomes[Outcome: Hashable](self, call: Callable[[], Outcome]) -> dict[Outcome, Fraction]:
        """Return the probability of each result of ``call``, which must first restore the state that it starts from.

        Raises:
            NotEnumerableError: A draw has no finite set of outcomes, or the call never returns.
            EnumerationLimitError: The call needs too many runs.
        """
        self._decisions = []
        self._merge_point_by_key = {}
        self._is_over_limit = False
        self._merge_pass_count = 0
        start = _MergePoint()
        run_count = 0
        total_probability = 0.0
        while True:
            self._merge_point = start
            outcome = self._run_call(call)
            if not self._is_merged:
                self._add_successor(outcome)
            if not self._advance_decisions():
                break
            run_count += 1
            if total_probability < _MIN_PROJECTED_PROBABILITY:
                total_probability += self.run_probability
            is_hopeless = run_count == _PROJECTION_RUN_COUNT and total_probability < _MIN_PROJECTED_PROBABILITY
            # The next run reports an excess from within a draw, where the stack gives its location.
            self._is_over_limit = is_hopeless or max(run_count, self._merge_pass_count // 2) >= self.max_run_count
        if not self._merge_point_by_key:
            return start.successors
        return _solve_absorption([start, *self._merge_point_by_key.values()])

    def sample_outcome[Outcome](self, call: Callable[[], Outcome], sampler: random.Random) -> Outcome:
        """Run ``call`` once, with each decision uniform among its options, and return its result."""
        self._decisions = []
        self._sampler = sampler
        try:
            outcome: Outcome = self._run_call(call)
        finally:
            self._sampler = None
        return outcome

    def _run_call(self, call: Callable[[], Any]) -> Any:
        """Return the result of one run, or None if it was merged with an earlier one."""
        self.run_number += 1
        self._position = 0
        self._probability = CERTAIN
        self._probability_before_merge_point = 1.0
        self._is_merged = False
        outcome = None
        try:
            outcome = call()
        except RunAborted:
            if not (self._is_merged or self._failure):
                raise
        self.raise_if_failed()
        if self._position < len(self._decisions):
            raise NotEnumerableError(
                "The environment made different draws when it was run twice from one state, so it has state or "
                "randomness that polyland cannot see."
            )
        return outcome

    def raise_if_failed(self) -> None:
        """Raise the error with which a draw aborted the run, if one did."""
        if self._failure is not None:
            raise self._failure from None

    def raise_if_aborted(self) -> None:
        """Abort the run again, if the user's code has caught the exception that aborted it."""
        if self._is_merged or self._failure is not None:
            raise RunAborted

    def _add_successor(self, successor: Any) -> None:
        """Record that the run went from its last merge point to ``successor``."""
        successors = self._merge_point.successors
        if successor in successors:
            successors[successor] += self._probability
        else:
            successors[successor] = self._probability

    def _advance_decisions(self) -> bool:
        """Select the next branch, and return whether there is one."""
        decisions = self._decisions
        while decisions:
            decision = decisions[-1]
            decision.index += 1
            if decision.index < len(decision.values):
                return True
            decisions.pop()
        return False

    def decide(self, list_options: Callable[..., Options], *arguments: Any) -> Any:
        """Return the value of one draw in this run. ``list_options(*arguments)`` is not called during a replay."""
        position = self._position
        if position == len(self._decisions):
            self._append_decision(*list_options(*arguments))
        elif self._is_over_limit and position + 1 == len(self._decisions):
            self.check_branch_count(math.inf)
        self._position = position + 1
        decision = self._decisions[position]
        probability = decision.probabilities
        if isinstance(probability, list):
            probability = probability[decision.index]
        if self._probability is CERTAIN:
            self._probability = probability
        else:
            self._probability *= probability
        return decision.values[decision.index]

    def _append_decision(self, values: Sequence[Any], probabilities: list[Fraction] | Fraction) -> None:
        """Add a decision beyond those that are replayed."""
        self.raise_if_aborted()
        if self._position > _LOOP_SEARCH_DEPTH:
            self._find_loops()
        if self._position >= _MAX_DECISION_COUNT:
            self._fail_at_limit(f"makes more than {_MAX_DECISION_COUNT:,} draws in one branch")
        index = self._sampler.randrange(len(values)) if self._sampler else 0
        self._decisions.append(_Decision(values, probabilities, index))

    def enter_merge_point(self, key: Hashable) -> None:
        """Pass a merge point in the state ``key``. End the run if an earlier one has continued from that state."""
        self.raise_if_aborted()
        if self._sampler:
            return
        self._merge_pass_count += 1
        is_replay = self._position < len(self._decisions)
        merge_point = self._merge_point_by_key.get(key)
        is_known = merge_point is not None
        if merge_point is None:
            merge_point = _MergePoint()
            self._merge_point_by_key[key] = merge_point
        if not is_replay:
            self._add_successor(merge_point)
            if is_known:
                self._is_merged = True
                raise RunAborted
        self._merge_point = merge_point
        self._probability_before_merge_point *= float(self._probability)
        self._probability = CERTAIN

    def fail(self, error: PolylandError) -> NoReturn:
        """Abort the run, and make the enumeration raise ``error``."""
        self._failure = self._failure or error
        raise RunAborted

    def check_branch_count(self, branch_count: float) -> None:
        """Abort the enumeration at the current draw if it has too many branches."""
        if branch_count > self.max_run_count:
            self._fail_at_limit(f"has more than {self.max_run_count:,} branches")

    def _fail_at_limit(self, cause: str) -> NoReturn:
        """Abort the enumeration at the current draw. ``cause`` is a verb phrase about the call."""
        message = f"One call of reset or step {cause}, the limit. It was drawing at {describe_current_line()}."
        self.fail(EnumerationLimitError(message))


def _solve_absorption(merge_points: list[_MergePoint]) -> dict[Any, Fraction]:
    """Return the probability of each outcome from the first merge point, by eliminating the others, last first.

    Raises:
        NotEnumerableError: Some merge point leads to no outcome.
    """
    predecessors: dict[_MergePoint, dict[_MergePoint, None]] = {merge_point: {} for merge_point in merge_points}
    for merge_point in merge_points:
        _register_predecessor(merge_point, merge_point.successors, predecessors)

    for merge_point in reversed(merge_points[1:]):
        successors = merge_point.successors
        if successors.pop(merge_point, None):
            if not successors:
                raise NotEnumerableError("A loop in reset or step rejects every outcome of its draw, so it never ends.")
            exit_probability = sum(successors.values())
            for successor in successors:
                successors[successor] /= exit_probability
        for predecessor in predecessors.pop(merge_point):
            if predecessor not in predecessors:
                continue
            entry_probability = predecessor.successors.pop(merge_point)
            for successor, probability in successors.items():
                previous_probability = predecessor.successors.get(successor, 0)
                predecessor.successors[successor] = previous_probability + entry_probability * probability
            _register_predecessor(predecessor, successors, predecessors)
    return merge_points[0].successors


def _register_predecessor(
    predecessor: _MergePoint, successors: dict[Any, Fraction], predecessors: dict[_MergePoint, dict[_MergePoint, None]]
) -> None:
    """Add ``predecessor`` to the ordered set of each merge point among ``successors``."""
    for successor in successors:
        if type(successor) is _MergePoint:
            predecessors[successor][predecessor] = None
