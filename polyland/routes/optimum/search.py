"""Finds the best policy of a tabular environment, and a bound on the optimum, by anytime branch and bound.

Each thread works in short slices. Most search a subtree depth first, which is how a proof is completed. Some run local
search, for a better incumbent, and some expand the open node with the best bound, which narrows the gap.
"""

import heapq
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, wait
from typing import NamedTuple

import numpy as np

from polyland.array_types import DigitArray
from polyland.environments.transforms import get_memory_size
from polyland.execution.pool import Pool
from polyland.kernels.cancellation import CANCEL_FLAG_INDEX
from polyland.kernels.constants import WILDCARD
from polyland.kernels.optimum.depth_first import SearchProblem
from polyland.limits import Limits
from polyland.problems.problem import evaluate_fitness
from polyland.problems.tabular.problem import TabularProblem
from polyland.routes.optimum.local_search import LocalSearch
from polyland.routes.optimum.root import solve_root
from polyland.routes.optimum.subtree import OpenNode, SubtreeSearch

# A slice grows with the work so far, so that a small problem pays little for the strategies that it does not need.
_SLICE_WORK_DIVISOR = 8
_MAX_SLICE_GROWTH = 20
_LOCAL_SEARCH_SHARE = 0.15
_BEST_FIRST_SHARE = 0.1
_BEST_FIRST_OVERHEAD_WORK = 50_000
"""The work that takes as long as the interpreter does for one node."""
_MAX_QUEUED_BYTES = 2 * 10**8
_NODE_OVERHEAD_BYTES = 150
_IDLE_SECONDS = 0.001


class Optimum(NamedTuple):
    """The best policy that a search has found."""

    policy: DigitArray
    """(entry_count,)"""
    fitness: float
    """Of ``policy``, as every route computes it."""
    bound: float
    """No policy is better than this. It equals ``fitness`` if the optimum is proven."""
    is_proven: bool
    was_interrupted: bool = False


def find_optimum(environment: TabularProblem, pool: Pool, max_work: int) -> Optimum:
    """Search on one thread within ``max_work``, so that every machine gives the same result.

    With no work at all, there is only a first policy and a first bound, which count as no proof.
    """

    def run_search() -> _Search:
        """Return the search, once it is finished or out of work."""
        search = _Search(environment, None, pool.limits)
        _Worker(search).run(lambda: search.work >= max_work or bool(pool.cancellation[CANCEL_FLAG_INDEX]))
        return search

    with pool.progress("Proving the optimum", None, ""):
        optimum = pool.run_task(run_search).get_result()
    return optimum._replace(is_proven=optimum.is_proven and max_work > 0)


def optimise_policy(
    environment: TabularProblem,
    pool: Pool,
    time_limit_seconds: float,
    initial_policy: DigitArray | None,
    report_progress: Callable[[float, float], None],
) -> Optimum:
    """Search on all workers until the optimum is proven, the time is up, or the user presses Ctrl-C.

    The time starts once there is a first policy and the kernels are loaded.

    Args:
        initial_policy: (entry_count,) a known policy. The result is at least as good.
        report_progress: Called on this thread, a few times a second, with the best fitness and the bound.
    """
    search = pool.run_task(lambda: _Search(environment, initial_policy, pool.limits))
    serial_work = pool.limits.optimum_serial_work
    stop_event = threading.Event()
    first_worker = _Worker(search)
    futures = [pool.executor.submit(first_worker.run, lambda: search.work >= serial_work or stop_event.is_set())]
    was_interrupted = False
    try:
        report_progress(*search.get_fitness_and_bound())
        futures[0].result()
        deadline = time.monotonic() + time_limit_seconds
        if not search.is_finished:
            workers = [first_worker, *(_Worker(search) for _ in range(pool.worker_count - 1))]
            futures = [pool.executor.submit(worker.run, stop_event.is_set) for worker in workers]
        while time.monotonic() < deadline:
            timeout = min(pool.limits.poll_seconds, deadline - time.monotonic())
            if wait(futures, timeout, FIRST_EXCEPTION).done:
                break
            report_progress(*search.get_fitness_and_bound())
    except KeyboardInterrupt:
        was_interrupted = True
    finally:
        stop_event.set()
    for future in futures:
        future.result()
    return search.get_result()._replace(was_interrupted=was_interrupted)


class _Search:
    """What the threads share. They change it only under ``lock``."""

    def __init__(self, environment: TabularProblem, initial_policy: DigitArray | None, limits: Limits) -> None:
        self.limits = limits
        self._environment = environment
        self.root = solve_root(environment)
        self.problem = SearchProblem(
            model=environment.evaluator.model,
            compact_model=self.root.model,
            sign=float(environment.description.sign),
            radix=np.array(environment.space.radices),
            memory_size=get_memory_size(environment),
            evaluation_work=environment.estimate_evaluation_work(),
            best_score=np.full(1, -math.inf),
        )
        self.lock = threading.RLock()
        self.best_policy = self.root.policies[0]
        self.best_score = -math.inf
        for policy in self.root.policies if initial_policy is None else [initial_policy, *self.root.policies]:
            self.offer_policy(policy)

        wildcards = np.full(environment.space.length, WILDCARD, np.uint8)
        self.queue = [OpenNode(-self.root.bound, wildcards.tobytes())]
        """A heap."""
        self.bound_by_subtree: dict[SubtreeSearch, float] = {}
        """The open bound of each search, as of the end of its last slice."""
        self.work = 0
        self.local_search: LocalSearch | None = None
        self.local_search_lock = threading.Lock()
        self.local_search_work = 0
        self.best_first_work = 0

    @property
    def threshold(self) -> float:
        """A node whose bound is at most this is pruned."""
        return self.best_score + self.root.model.pruning_offset

    @property
    def open_bound(self) -> float:
        """The best bound of a node that is left."""
        with self.lock:
            queued_bound = -self.queue[0].negated_bound if self.queue else -math.inf
            return max([queued_bound, *self.bound_by_subtree.values()])

    @property
    def is_finished(self) -> bool:
        """Whether the best policy is proven to be optimal."""
        return self.open_bound <= self.threshold

    def offer_policy(self, policy: DigitArray, score: float | None = None) -> None:
        """Keep a copy of ``policy`` if it is the best so far. It is evaluated unless ``score`` is given."""
        if score is None:
            score = self.problem.sign * self._environment.evaluate_batch(policy[None]).fitness.item()
        with self.lock:
            if score > self.best_score:
                self.best_score = score
                self.best_policy = policy.copy()
            self.problem.best_score[0] = max(self.problem.best_score[0], self.best_score)

    def get_fitness_and_bound(self) -> tuple[float, float]:
        """Return the best fitness and the bound, in the problem's own direction."""
        with self.lock:
            bound = self.best_score if self.is_finished else self.open_bound + self.root.model.margin
            return self.problem.sign * self.best_score + 0.0, self.problem.sign * bound + 0.0

    def get_result(self) -> Optimum:
        """Return the result, once every thread has stopped."""
        fitness = evaluate_fitness(self._environment, self.best_policy[None]).item()
        _, bound = self.get_fitness_and_bound()
        return Optimum(self.best_policy, fitness, fitness if self.is_finished else bound, self.is_finished)


class _Worker:
    """One thread of a search."""

    def __init__(self, search: _Search) -> None:
        self._search = search
        self._depth_first = SubtreeSearch(search.problem, search.root)
        self._best_first = SubtreeSearch(search.problem, search.root)

    def run(self, should_stop: Callable[[], bool]) -> None:
        """Run slices until the search is finished, or ``should_stop`` returns True."""
        search = self._search
        min_work = search.limits.optimum_slice_work
        while not (search.is_finished or should_stop()):
            slice_work = min(max(search.work // _SLICE_WORK_DIVISOR, min_work), _MAX_SLICE_GROWTH * min_work)
            needs_local_search = search.local_search_work <= _LOCAL_SEARCH_SHARE * search.work
            if needs_local_search and search.local_search_lock.acquire(blocking=False):
                try:
                    work = self._run_local_search(slice_work)
                finally:
                    search.local_search_lock.release()
            elif self._needs_best_first():
                work = self._run_best_first(slice_work)
            else:
                work = self._run_depth_first(slice_work)
            with search.lock:
                search.work += work
            if work == 0:
                time.sleep(_IDLE_SECONDS)

    def _run_local_search(self, max_work: int) -> int:
        """Run one slice of local search, and return its work."""
        search = self._search
        if search.local_search is None:
            search.local_search = LocalSearch(search.root, search.problem.radix, search.best_policy)
        local_search = search.local_search
        initial_work = local_search.work
        local_search.advance(max_work, search.best_score)
        work = local_search.work - initial_work + 1
        if local_search.score > search.threshold:
            search.offer_policy(local_search.policy)
            work += search.problem.evaluation_work
        search.local_search_work += work
        return work

    def _needs_best_first(self) -> bool:
        """Return whether the search is long enough for its gap to matter, and the queue has space."""
        search = self._search
        queued_bytes = len(search.queue) * (search.problem.radix.size + _NODE_OVERHEAD_BYTES)
        is_due = search.best_first_work < _BEST_FIRST_SHARE * (search.work - search.limits.optimum_best_first_work)
        return is_due and queued_bytes < _MAX_QUEUED_BYTES

    def _run_best_first(self, max_work: int) -> int:
        """Expand the nodes with the best bounds, one at a time, and return the work."""
        search = self._search
        work = 0
        while work < max_work:
            with search.lock:
                if not search.queue or self._depth_first.open_bound >= -search.queue[0].negated_bound:
                    self._publish(self._depth_first, self._depth_first.take_shallowest_nodes())
            if not self._start_next_node(self._best_first):
                break
            work += self._best_first.advance(0) + _BEST_FIRST_OVERHEAD_WORK
            self._publish(self._best_first, self._best_first.take_all_nodes())
        with search.lock:
            search.best_first_work += work + _BEST_FIRST_OVERHEAD_WORK
        return work

    def _run_depth_first(self, max_work: int) -> int:
        """Search this thread's subtree, and then further ones from the queue. Return the work."""
        subtree = self._depth_first
        work = 0
        while work < max_work:
            if subtree.is_finished and not self._start_next_node(subtree):
                break
            work += subtree.advance(max_work - work)
            with self._search.lock:
                # An empty queue would leave the other threads idle.
                self._publish(subtree, [] if self._search.queue else subtree.take_shallowest_nodes())
        return work

    def _start_next_node(self, subtree: SubtreeSearch) -> bool:
        """Move the best node from the queue to ``subtree``, and return whether there was one worth searching."""
        search = self._search
        with search.lock:
            if search.queue and -search.queue[0].negated_bound <= search.threshold:
                search.queue.clear()
            if not search.queue:
                return False
            subtree.start_subtree(heapq.heappop(search.queue))
            search.bound_by_subtree[subtree] = subtree.open_bound
            return True

    def _publish(self, subtree: SubtreeSearch, nodes: list[OpenNode]) -> None:
        """Share the best policy and the bound of ``subtree``, and queue the ``nodes`` that were taken from it."""
        search = self._search
        with search.lock:
            search.offer_policy(subtree.stack.best_policy, float(subtree.stack.best_score[0]))
            for node in nodes:
                heapq.heappush(search.queue, node)
            search.bound_by_subtree[subtree] = subtree.open_bound
