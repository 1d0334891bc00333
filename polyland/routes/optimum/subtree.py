"""One thread's depth-first search of a subtree, from which open nodes can be taken for other threads."""

import math
from typing import NamedTuple

import numpy as np

from polyland.array_types import DigitArray
from polyland.kernels.constants import INFINITE_HORIZON, WILDCARD
from polyland.kernels.episodes.returns import allocate_evaluation_workspace
from polyland.kernels.optimum.depth_first import FINISHED, SearchProblem, SearchStack, resume_search
from polyland.kernels.results import EvaluationResults
from polyland.routes.optimum.compact_model import allocate_relaxation
from polyland.routes.optimum.root import RootSolution, allocate_letter_scores, allocate_value_rows


class OpenNode(NamedTuple):
    """A subtree that remains to be searched. The best bound sorts first."""

    negated_bound: float
    pattern: bytes


class SubtreeSearch:
    """Wraps a ``SearchStack``."""

    def __init__(self, problem: SearchProblem, root: RootSolution) -> None:
        entry_count = problem.radix.size
        depth_count = entry_count + 1
        self._problem = problem
        self.stack = SearchStack(
            policy=np.empty(entry_count, np.uint8),
            depth=np.full(1, FINISHED, np.int64),
            branch_entry=np.zeros(depth_count, np.int64),
            letters=np.zeros((depth_count, root.model.letter_count), np.uint8),
            next_branch=np.zeros(depth_count, np.int64),
            branch_count=np.zeros(depth_count, np.int64),
            bound=np.zeros(depth_count),
            values=allocate_value_rows(root, depth_count, root.model.horizon == INFINITE_HORIZON),
            is_memory_used=np.zeros(problem.memory_size, bool),
            candidate=np.zeros(entry_count, np.uint8),
            best_policy=root.policies[0].copy(),
            best_score=np.full(1, -math.inf),
            relaxation=allocate_relaxation(root.model, root.values),
            letter_scores=allocate_letter_scores(root.model, entry_count),
            workspace=allocate_evaluation_workspace(problem.model),
            results=EvaluationResults.allocate(1, has_rounding_error=True),
        )

    @property
    def is_finished(self) -> bool:
        """Whether no node is left."""
        return bool(self.stack.depth[0] == FINISHED)

    @property
    def open_bound(self) -> float:
        """A bound on the score of every node that is left."""
        if self.is_finished:
            return -math.inf
        depth = self._find_shallowest_open_depth()
        return float(self.stack.bound[self.stack.depth[0] if depth is None else depth])

    def start_subtree(self, node: OpenNode) -> None:
        """Make ``node`` the root of the search."""
        self.stack.policy[:] = np.frombuffer(node.pattern, np.uint8)
        self.stack.bound[0] = -node.negated_bound
        self.stack.depth[0] = 0

    def advance(self, max_work: int) -> int:
        """Bound at least one node, continue for up to ``max_work``, and return the work done."""
        work_counter = self.stack.relaxation.work_counter
        initial_work = int(work_counter[0])
        resume_search(self._problem, self.stack, max_work)
        return int(work_counter[0]) - initial_work

    def take_shallowest_nodes(self) -> list[OpenNode]:
        """Remove and return the untried branches of the shallowest node that has any."""
        depth = self._find_shallowest_open_depth()
        if depth is None:
            return []
        stack = self.stack
        pattern: DigitArray = stack.policy.copy()
        pattern[stack.branch_entry[depth : stack.depth[0]]] = WILDCARD
        nodes = []
        for letter in stack.letters[depth, stack.next_branch[depth] : stack.branch_count[depth]]:
            pattern[stack.branch_entry[depth]] = letter
            nodes.append(OpenNode(-float(stack.bound[depth]), pattern.tobytes()))
        stack.branch_count[depth] = stack.next_branch[depth]
        return nodes

    def take_all_nodes(self) -> list[OpenNode]:
        """Remove and return every node that is left."""
        if self.is_finished:
            return []
        stack = self.stack
        nodes = [OpenNode(-float(stack.bound[stack.depth[0]]), stack.policy.tobytes())]
        while self._find_shallowest_open_depth() is not None:
            nodes.extend(self.take_shallowest_nodes())
        stack.depth[0] = FINISHED
        return nodes

    def _find_shallowest_open_depth(self) -> int | None:
        """Return the depth of the first ancestor of the next node that has an untried branch."""
        ancestors = slice(0, max(int(self.stack.depth[0]), 0))
        open_depths = np.flatnonzero(self.stack.next_branch[ancestors] < self.stack.branch_count[ancestors])
        return int(open_depths[0]) if open_depths.size else None
