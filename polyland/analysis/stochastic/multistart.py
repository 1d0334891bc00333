"""Runs gradient ascent from many starts on a thread pool, and groups the runs by the fitness that they reach."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from typing import Any, NamedTuple

import numpy as np

from polyland.analysis.stochastic.ascent import AscentRuns, draw_start_policies, run_gradient_ascent
from polyland.array_types import BoolArray, Float64Array
from polyland.execution.pool import Pool, split_range
from polyland.problems.stochastic.evaluator import StochasticEvaluator
from polyland.store.details import GradientOptimumJson

_MAX_RUNS_PER_TASK = 64
_SAME_OPTIMUM_TOLERANCE = 1e-7
"""Runs whose fitness differs by less than this share have reached the same optimum."""


class MultistartResult(NamedTuple):
    """The runs of a search."""

    runs: AscentRuns
    """From the random starts, in the order of their seeds. Those that the time limit prevented are absent."""
    refinements: list[AscentRuns]
    """From the known policies. They do not count in the shares of the optima."""
    was_interrupted: bool


class MultistartSearch:
    """One search. Until ``deadline``, a value of ``time.monotonic``, its result does not depend on the workers.

    Args:
        evaluator: The model.
        known_policies: At least one (entry_count, action_count) policy, from each of which a further run starts.
        deadline: When the runs stop. The first batch of starts is evaluated in any case.
    """

    def __init__(self, evaluator: StochasticEvaluator, known_policies: list[Float64Array], deadline: float) -> None:
        self._evaluator = evaluator
        self._known_policies = known_policies
        self._deadline = deadline
        self._stop_event = threading.Event()
        self._lock = threading.Lock()
        self._best_score = -math.inf

    def run_starts(self, start_count: int, pool: Pool, report_progress: Callable[[float], None]) -> MultistartResult:
        """Run ``start_count`` starts, and call ``report_progress`` with the best fitness. Ctrl-C ends the runs."""
        first_batch, *other_batches = split_range(start_count, min(_MAX_RUNS_PER_TASK, self._evaluator.batch_size))
        run_futures = [pool.executor.submit(self._ascend_from_seeds, first_batch)]
        refinement_futures = [pool.executor.submit(self._ascend, policy[None]) for policy in self._known_policies]
        run_futures += [pool.executor.submit(self._ascend_from_seeds, runs) for runs in other_batches]
        futures: list[Future[Any]] = [*run_futures, *refinement_futures]
        was_interrupted = False
        try:
            while True:
                done, pending = wait(futures, pool.limits.poll_seconds, FIRST_EXCEPTION)
                report_progress(self._evaluator.sign * self._best_score)
                if not pending or any(future.exception() for future in done):
                    break
        except KeyboardInterrupt:
            was_interrupted = True
        finally:
            self._stop_event.set()
        results = [future.result() for future in run_futures]
        batches = [result for result in results if result is not None]
        runs = AscentRuns._make(np.concatenate(arrays) for arrays in zip(*batches, strict=True))
        return MultistartResult(runs, [future.result() for future in refinement_futures], was_interrupted)

    def _should_stop(self) -> bool:
        """Return whether the search was stopped, or has passed its deadline."""
        return self._stop_event.is_set() or time.monotonic() >= self._deadline

    def _ascend_from_seeds(self, runs: range) -> AscentRuns | None:
        """Return the runs from the seeds ``runs``, or None if the search stopped before they began."""
        if runs.start > 0 and self._should_stop():
            return None
        return self._ascend(draw_start_policies(self._evaluator, runs, self._known_policies[0]))

    def _ascend(self, start_policies: Float64Array) -> AscentRuns:
        """Return the runs from ``start_policies``."""
        return run_gradient_ascent(self._evaluator, start_policies, self._record_step)

    def _record_step(self, scores: Float64Array) -> bool:
        """Record the best of ``scores``, and return whether the runs must stop."""
        with self._lock:
            self._best_score = max(self._best_score, float(scores.max()))
        return self._should_stop()


def flag_same_optimum(fitness: Float64Array, optimum: float) -> BoolArray:
    """Flag each of ``fitness`` that equals ``optimum`` within the accuracy of a run."""
    return np.isclose(fitness, optimum, rtol=_SAME_OPTIMUM_TOLERANCE, atol=0)


def group_optima(runs: AscentRuns, sign: int) -> list[GradientOptimumJson]:
    """Return the distinct fitness values of the converged ``runs``, best first. Runs are numbered from 1."""
    rows = np.argsort(-sign * runs.fitness, kind="stable")
    rows = rows[runs.is_converged[rows]]
    optima: list[GradientOptimumJson] = []
    while rows.size:
        fitness = float(runs.fitness[rows[0]])
        is_member = flag_same_optimum(runs.fitness[rows], fitness)
        optima.append({"fitness": fitness, "runs": int(is_member.sum()), "best_run": int(rows[0]) + 1})
        rows = rows[~is_member]
    return optima
