"""Runs branch and bound over an environment's behaviour tree: within a budget, on all cores, and resumably.

A budget counts work and leaves, and the tasks do not depend on the number of workers. So the same searches succeed, and
the same ones exceed their budget, on every machine.
"""

import hashlib
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from polyland.array_types import DigitArray, Float64Array, Int32Array, Int64Array
from polyland.execution.pool import Pool, split_range
from polyland.kernels.behaviours import branch_and_bound as kernels
from polyland.kernels.behaviours.bounds import Bounds, BranchAndBoundState, filter_letters
from polyland.kernels.constants import WILDCARD
from polyland.kernels.episodes.returns import allocate_evaluation_workspace
from polyland.kernels.optimum.relaxation import NEXT_FIRST_SWEEP_INDEX
from polyland.kernels.random_numbers import generate_seeds
from polyland.kernels.results import EvaluationResults
from polyland.problems.tabular.problem import TabularProblem
from polyland.routes.behaviours.bounds import compute_bounds
from polyland.routes.behaviours.checkpoints import BranchAndBoundResult, load_checkpoint, save_checkpoint
from polyland.routes.behaviours.tree import SLOT_COUNT_LIMIT
from polyland.routes.optimum.compact_model import allocate_relaxation
from polyland.routes.optimum.root import allocate_value_rows, solve_root

_UNLIMITED = 1 << 62

# A leaf stream has this many items for each leaf of the budget, and for each entry.
_STREAM_ITEMS_PER_LEAF = 8
_STREAM_ITEMS_PER_ENTRY = 64

# The search for the roots of the tasks deepens by 1 + depth // _SPLIT_DEPTH_DIVISOR. Its budget is a multiple of
# Limits.serial_search_work and of Limits.search_task_count.
_SPLIT_DEPTH_DIVISOR = 8
_SPLIT_WORK_FACTOR = 10
_SPLIT_LEAF_FACTOR = 16

_MAX_FILTER_WORK = 2 * 10**8
"""For removing letters, at one floor. A model is not filtered if one pass over its letters may take more."""
_WARM_BOUND_WORK_PER_TERM = 100
"""The typical work of a bound that starts from the root's values."""

# Each task of probes has its own random stream, so these values affect the estimates.
_PILOT_PROBE_COUNT = 4
_WORK_PER_PROBE_TASK = 3 * 10**7
_MAX_PROBES_PER_TASK = 4096


class SearchBudget(NamedTuple):
    """The limits of one search. Work is, roughly, the number of transitions read."""

    max_work: int
    max_leaves: int


@dataclass(frozen=True)
class _ParallelSearch:
    """What the tasks of one parallel search share."""

    floor: float
    bounds: Bounds
    budget: SearchBudget
    totals: Int64Array
    """(2,) as in ``SearchTask``."""
    checkpoint_directory: Path | None
    checkpoint_start_time: float
    """A task that finishes after this value of ``time.monotonic`` is saved."""


class BranchAndBound:
    """The searches of one environment. Each floor is a score: a fitness that is signed, so that higher is better."""

    def __init__(self, environment: TabularProblem, pool: Pool) -> None:
        self._model = environment.evaluator.model
        self._root = solve_root(environment)
        self._bounds = compute_bounds(environment, self._root)
        self._pool = pool
        self._filtered_bounds_by_floor: dict[float, Bounds] = {}

    @property
    def root_bound(self) -> float:
        """An upper bound on the score of every policy."""
        return min(self._bounds.root_bound, self._root.bound + self._bounds.rounding_margin)

    @property
    def serial_budget(self) -> SearchBudget:
        """The budget within which a search is not worth splitting into tasks."""
        limits = self._pool.limits
        return SearchBudget(max_work=limits.serial_search_work, max_leaves=limits.serial_search_leaves)

    def search_serially(self, floor: float) -> BranchAndBoundResult | None:
        """Return the leaves that may be at or above ``floor``, or None if the search exceeds ``serial_budget``.

        Letters are removed only if the search is too large without that.
        """
        result = self._search_tree(self._bounds, floor, self.serial_budget)
        if result is not None:
            return result
        bounds = self._get_filtered_bounds(floor)
        return None if bounds is self._bounds else self._search_tree(bounds, floor, self.serial_budget)

    def search_above_floor(
        self, floor: float, budget: SearchBudget, checkpoint_directory: Path | None = None
    ) -> BranchAndBoundResult | None:
        """Find every leaf that may be at or above ``floor``, on all workers.

        Args:
            checkpoint_directory: Where a long search saves its finished tasks, and finds those of an earlier run.

        Returns:
            The leaves, or None if the search exceeds ``budget``.
        """
        bounds = self._get_filtered_bounds(floor)
        task_roots = self._find_task_roots(bounds, floor)
        search = _ParallelSearch(
            floor=floor,
            bounds=bounds,
            budget=budget,
            totals=np.zeros(2, np.int64),
            checkpoint_directory=checkpoint_directory,
            checkpoint_start_time=time.monotonic() + self._pool.limits.checkpoint_after_seconds,
        )
        task = partial(self._run_or_resume_task, search)
        prefixes = _decode_prefixes(task_roots.stream)
        results = []
        work = 0
        leaf_count = 0
        for result in self._pool.map_with_progress("Searching the summit", "subtrees", task, prefixes, lambda _: 1):
            if result is not None:
                results.append(result)
                work += result.work
                leaf_count += result.leaf_count
            if result is None or work > budget.max_work or leaf_count > budget.max_leaves:
                # The running tasks now exceed the budget too, and return.
                search.totals[kernels.TOTAL_WORK_INDEX] = _UNLIMITED
                return None
        return _merge_results(results, task_roots.best_pruned_bound)

    def run_probes(
        self,
        floor: float,
        max_work: int,
        max_probes: int,
        seed: int,
        allows_relaxation: bool,
        proposal: Float64Array | None = None,
    ) -> Iterator[tuple[DigitArray, Float64Array]]:
        """Run as many random probes of the pruned tree as ``max_work`` allows, up to ``max_probes``, and at least 4.

        Args:
            allows_relaxation: Whether to prune by the relaxation bound too.
            proposal: (entry_count, action_count) positive weights of the branches. Without them, the probes are made to
                predict ``search_above_floor``: they remove the same letters, and favour the branches of large subtrees.

        Returns:
            Batches of the probes' patterns, of shape (probe_count, entry_count), and of their estimates, of shape
            (probe_count, 3): the share of the policies above the floor, the number of leaves, and the work.
        """
        bounds = self._get_filtered_bounds(floor) if proposal is None else self._bounds
        task = partial(self._run_probe_kernel, bounds, floor, seed, allows_relaxation, proposal)
        _, _, pilot_work = self._pool.run_task(lambda: task(range(_PILOT_PROBE_COUNT)))
        work_per_probe = pilot_work // _PILOT_PROBE_COUNT + 1
        probe_count = max(_PILOT_PROBE_COUNT, min(max_probes, max_work // work_per_probe))
        probes_per_task = max(1, min(_WORK_PER_PROBE_TASK // work_per_probe, _MAX_PROBES_PER_TASK))
        batches = self._pool.map_with_progress(
            "Probing the summit", "probes", task, split_range(probe_count, probes_per_task), len
        )
        return ((patterns, estimates) for patterns, estimates, _ in batches)

    def _get_filtered_bounds(self, floor: float) -> Bounds:
        """Return the bounds without the letters that cannot reach ``floor``, where finding them is cheap."""
        letter_count = int(self._bounds.radix[self._bounds.uses_relaxation].sum())
        bound_work = int(self._root.relaxation.work_counter[0])
        if self._bounds.reuses_values:
            bound_work = min(bound_work, _WARM_BOUND_WORK_PER_TERM * self._root.model.term_row.size)
        if not 0 < letter_count * bound_work <= _MAX_FILTER_WORK:
            return self._bounds
        if floor not in self._filtered_bounds_by_floor:
            bounds = self._bounds._replace(
                letter_bound=self._bounds.letter_bound.copy(), forced_pattern=self._bounds.forced_pattern.copy()
            )
            self._pool.run_task(lambda: filter_letters(bounds, self._allocate_state(), float(floor), _MAX_FILTER_WORK))
            self._filtered_bounds_by_floor[floor] = bounds
        return self._filtered_bounds_by_floor[floor]

    def _search_tree(
        self, bounds: Bounds, floor: float, budget: SearchBudget, max_depth: int = _UNLIMITED
    ) -> BranchAndBoundResult | None:
        """Search the entire tree on one thread.

        Args:
            max_depth: A node of this depth is kept as if it were a leaf.

        Returns:
            The leaves whose bound reaches the floor, or None if the search exceeds ``budget``.
        """
        task = kernels.SearchTask(
            floor=float(floor),
            prefix=np.zeros(0, np.uint8),
            max_depth=max_depth,
            max_work=budget.max_work,
            max_leaves=budget.max_leaves,
            totals=np.zeros(2, np.int64),
        )
        result = self._pool.run_task(lambda: self._run_search_kernel(bounds, task))
        if result is None or result.leaf_count > budget.max_leaves:
            return None
        # A bound does not cover the policies with a removed letter, whether or not the search reached that letter.
        best_removed_bound = bounds.letter_bound.max(initial=-math.inf, where=bounds.letter_bound < floor)
        return result._replace(best_pruned_bound=max(result.best_pruned_bound, float(best_removed_bound)))

    def _allocate_state(self) -> BranchAndBoundState:
        """Allocate the scratch space of one search."""
        model = self._model
        state_count = model.observation.size
        relaxation = allocate_relaxation(self._root.model, self._root.values)
        values = allocate_value_rows(self._root, model.entry_count + 1, self._bounds.reuses_values)
        return BranchAndBoundState(
            policy=np.full(model.entry_count, WILDCARD, np.uint8),
            queue_ends=np.empty((model.entry_count + 1, 2), np.int64),
            regret=np.empty(model.entry_count + 1),
            occupancy=np.empty(state_count),
            relaxed_pattern=np.empty(model.entry_count, np.uint8),
            values=values,
            first_sweep=np.full(len(values), self._root.relaxation.warm_start[NEXT_FIRST_SWEEP_INDEX]),
            value_row=np.zeros(model.entry_count + 1, np.int64),
            relaxation=relaxation,
            work_counter=relaxation.work_counter,
            traversal=allocate_evaluation_workspace(model),
            evaluation=allocate_evaluation_workspace(model),
            leaf_results=EvaluationResults.allocate(1, True),
        )

    def _run_search_kernel(self, bounds: Bounds, task: kernels.SearchTask) -> BranchAndBoundResult | None:
        """Search one subtree on the calling thread. Return None if the budget is exceeded or the pool is cancelled."""
        model = self._model
        state = self._allocate_state()
        stream_capacity = _STREAM_ITEMS_PER_LEAF * task.max_leaves + _STREAM_ITEMS_PER_ENTRY * model.entry_count
        output = kernels.LeafBuffer(
            stream=np.empty(min(stream_capacity, SLOT_COUNT_LIMIT // model.action_count), np.int32),
            counts=np.zeros(2, np.int64),
            scores=np.empty(2),
            policy=np.zeros(model.entry_count, np.uint8),
        )
        is_finished = kernels.search_subtree(model, bounds, state, task, output, self._pool.cancellation)
        if not is_finished:
            return None
        stream_length, leaf_count = output.counts.tolist()
        best_pruned_bound, score = output.scores.tolist()
        return BranchAndBoundResult(
            stream=output.stream[:stream_length].copy(),
            leaf_count=leaf_count,
            work=int(state.work_counter[0]),
            best_pruned_bound=best_pruned_bound,
            score=score,
            policy=output.policy,
        )

    def _find_task_roots(self, bounds: Bounds, floor: float) -> BranchAndBoundResult:
        """Truncate the pruned tree at a depth that gives enough tasks. Each leaf of the result is one task."""
        limits = self._pool.limits
        depth = 1
        task_roots = self._search_tree(
            bounds, floor, SearchBudget(max_work=_UNLIMITED, max_leaves=kernels.BRANCH_RADIX), depth
        )
        assert task_roots is not None, "The root has fewer than BRANCH_RADIX branches."
        budget = SearchBudget(
            max_work=_SPLIT_WORK_FACTOR * limits.serial_search_work,
            max_leaves=_SPLIT_LEAF_FACTOR * limits.search_task_count,
        )
        while task_roots.leaf_count < limits.search_task_count and depth < self._model.entry_count:
            depth += 1 + depth // _SPLIT_DEPTH_DIVISOR
            deeper_roots = self._search_tree(bounds, floor, budget, depth)
            if deeper_roots is None:
                break
            task_roots = deeper_roots
        return task_roots

    def _run_or_resume_task(self, search: _ParallelSearch, prefix: DigitArray) -> BranchAndBoundResult | None:
        """Return the result of the subtree to which the branches ``prefix`` lead, from its checkpoint if it has one."""
        task = kernels.SearchTask(
            floor=float(search.floor),
            prefix=prefix,
            max_depth=_UNLIMITED,
            max_work=search.budget.max_work,
            max_leaves=search.budget.max_leaves,
            totals=search.totals,
        )
        if search.checkpoint_directory is None:
            return self._run_search_kernel(search.bounds, task)
        # The prefix identifies the subtree in any release. A task's number would depend on how tight the bounds are.
        checkpoint_path = search.checkpoint_directory / f"{hashlib.sha256(prefix.tobytes()).hexdigest()}.npz"
        saved_result = load_checkpoint(checkpoint_path)
        if saved_result is not None:
            return saved_result
        result = self._run_search_kernel(search.bounds, task)
        if result is not None and time.monotonic() > search.checkpoint_start_time:
            save_checkpoint(checkpoint_path, result)
        return result

    def _run_probe_kernel(
        self,
        bounds: Bounds,
        floor: float,
        seed: int,
        allows_relaxation: bool,
        proposal: Float64Array | None,
        probes: range,
    ) -> tuple[DigitArray, Float64Array, int]:
        """Run the probes numbered ``probes``. Return their patterns, their estimates and the work that they took."""
        state = self._allocate_state()
        random_state = generate_seeds(seed, probes.start, 1)
        patterns = np.empty((len(probes), self._model.entry_count), np.uint8)
        estimates = np.empty((len(probes), 3))
        kernels.probe_tree(
            self._model,
            bounds,
            state,
            float(floor),
            allows_relaxation,
            np.ones(bounds.letter_bound.shape) if proposal is None else proposal,
            proposal is None,
            random_state,
            patterns,
            estimates,
        )
        return patterns, estimates, int(state.work_counter[0])


def _decode_prefixes(stream: Int32Array) -> list[DigitArray]:
    """Return, for each leaf of a leaf stream, the digits of its branches from the root down."""
    prefixes = []
    digits: list[int] = []
    for item in stream.tolist():
        if item < 0:
            shared_depth = ~item
            digits = digits[:shared_depth]
            prefixes.append(digits)
        else:
            digits.append(item % kernels.BRANCH_RADIX)
    return [np.array(prefix, np.uint8) for prefix in prefixes]


def _merge_results(results: list[BranchAndBoundResult], best_pruned_bound: float) -> BranchAndBoundResult:
    """Concatenate the results of consecutive subtrees. ``best_pruned_bound`` is that of the tree above them."""
    if not results:
        return BranchAndBoundResult(
            stream=np.zeros(0, np.int32),
            leaf_count=0,
            work=0,
            best_pruned_bound=best_pruned_bound,
            score=math.inf,
            policy=np.zeros(0, np.uint8),
        )
    worst = min(results, key=lambda result: result.score)
    return BranchAndBoundResult(
        stream=np.concatenate([result.stream for result in results]),
        leaf_count=sum(result.leaf_count for result in results),
        work=sum(result.work for result in results),
        best_pruned_bound=max(best_pruned_bound, *(result.best_pruned_bound for result in results)),
        score=worst.score,
        policy=worst.policy,
    )
