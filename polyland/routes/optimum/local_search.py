"""Iterated local search over deterministic policies, which gives branch and bound its incumbents.

A move changes one entry. Moves are tried in the order of their advantage, which is their gain to first order. At a
local optimum, a few entries of the best policy so far are redrawn.
"""

import math
from collections.abc import Generator, Iterator

import numpy as np

from polyland.array_types import DigitArray, Int64Array
from polyland.kernels.optimum.branching import score_letters
from polyland.kernels.optimum.relaxation import compute_bound
from polyland.routes.optimum.compact_model import allocate_relaxation
from polyland.routes.optimum.root import RootSolution, allocate_letter_scores, select_best_letters

_SEED = 0
_RELATIVE_PRECISION = 1e-6
_MAX_FAILED_MOVES = 24
"""In a row, before a policy counts as a local optimum."""
_MAX_PERTURBED_ENTRIES = 4
_RESTART_PROBABILITY = 0.05
_MIN_OCCUPANCY = 1e-9
_PYTHON_OVERHEAD_WORK = 50_000
"""The work that takes as long as the interpreter does for one evaluation."""


class LocalSearch:
    """One thread's search. Its scores are estimates, so the caller evaluates what it finds.

    Attributes:
        policy: The current policy.
        score: Its estimated score.
    """

    def __init__(self, root: RootSolution, radix: Int64Array, policy: DigitArray) -> None:
        self._root = root
        self._model = root.model
        self._radix = radix
        self._relaxation = allocate_relaxation(root.model, root.values)
        self._letter_scores = allocate_letter_scores(root.model, radix.size)
        self._generator = np.random.default_rng(_SEED)
        magnitude = abs(root.bound) if math.isfinite(root.bound) else 1
        self._precision = max(_RELATIVE_PRECISION * magnitude, root.model.pruning_offset)
        self._values = root.values.copy()
        """Those of the current policy or, without a discount, of the root: they must then be an upper bound."""
        self.policy = policy
        self.score = -math.inf
        self._steps = self._iterate_steps()

    @property
    def work(self) -> int:
        """The work so far."""
        return int(self._relaxation.work_counter[0])

    def advance(self, work: int, min_score: float) -> None:
        """Search until ``work`` more is done, or until a local optimum scores above ``min_score``."""
        end_work = self.work + work
        for is_local_optimum in self._steps:
            if self.work >= end_work or (is_local_optimum and self.score > min_score + 2 * self._precision):
                return

    def _iterate_steps(self) -> Iterator[bool]:
        """Search for ever. Yield after each evaluation, and yield True at each local optimum."""
        base_policy = self.policy
        base_score = -math.inf
        policy = self.policy
        while True:
            self._try_policy(policy, -math.inf)
            yield False
            yield from self._climb()
            yield True
            if self.score >= base_score:
                base_policy = self.policy
                base_score = self.score
            if self._generator.random() < _RESTART_PROBABILITY:
                base_score = -math.inf
                policy = self._generator.integers(self._radix).astype(np.uint8)
            else:
                policy = self._perturb_policy(base_policy)

    def _try_policy(self, policy: DigitArray, min_score: float) -> bool:
        """Make ``policy`` the current one if it scores above ``min_score``, and return whether it does."""
        relaxation = self._relaxation
        relaxation.values[:] = self._values
        relaxation.work_counter[0] += _PYTHON_OVERHEAD_WORK
        score = compute_bound(self._model, relaxation, policy, min_score, self._precision)
        if score <= min_score:
            return False
        self.policy = policy
        self.score = score
        if self._model.max_future_weight < math.inf:
            self._values[:] = relaxation.values
        score_letters(self._model, relaxation, policy, self._letter_scores, _MIN_OCCUPANCY)
        return True

    def _climb(self) -> Generator[bool]:
        """Improve the current policy until no promising move does."""
        is_improved = True
        while is_improved:
            is_improved = False
            for policy in self._iterate_neighbours():
                is_improved = self._try_policy(policy, self.score + 2 * self._precision)
                yield False
                if is_improved:
                    break

    def _iterate_neighbours(self) -> Iterator[DigitArray]:
        """Yield the policy with every entry improved at once, and then those with one entry changed, best first."""
        scores = self._letter_scores.scores
        advantages = scores - scores[np.arange(self.policy.size), self.policy][:, None]
        advantages[np.arange(scores.shape[1]) >= self._radix[:, None]] = 0
        best_moves = np.argsort(-advantages, axis=None, kind="stable")[:_MAX_FAILED_MOVES]
        moves = best_moves[advantages.flat[best_moves] > self._precision].tolist()
        if len(moves) > 1:
            yield select_best_letters(scores, self._radix)
        for move in moves:
            entry, letter = divmod(move, scores.shape[1])
            policy = self.policy.copy()
            policy[entry] = letter
            yield policy

    def _perturb_policy(self, base_policy: DigitArray) -> DigitArray:
        """Return ``base_policy`` with new letters at a few entries, preferring those that are read often."""
        weights = np.sqrt(self._letter_scores.entry_occupancy)
        entry_count = self._generator.integers(_MAX_PERTURBED_ENTRIES) + 1
        entries = self._generator.choice(weights.size, entry_count, p=weights / weights.sum())
        policy = base_policy.copy()
        policy[entries] = self._generator.integers(self._radix[entries])
        return policy
