"""Worker processes that roll out a task.

On Linux they are forked, so each has the user's objects and modules exactly as they are. On other platforms each gets a
pickled copy, which can differ. In both cases a worker must first reproduce some returns of the original task, or no
worker is used.
"""

import multiprocessing
import os
import signal
import sys
import threading
import time
import warnings
from abc import abstractmethod
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, wait
from contextlib import closing, contextmanager
from typing import Any, override

import numpy as np
lazy import loky

from polyland.array_types import Float64Array, Int64Array
from polyland.errors import PolylandWarning, SourceError, format_option
from polyland.kernels.cancellation import CANCEL_FLAG_INDEX, NO_CANCELLATION, PROGRESS_INDEX
from polyland.problems.rollout.task import Rollouts, RolloutTask

CAN_FORK = sys.platform == "linux"
_CANCELLATION_POLL_SECONDS = 0.2
_PARENT_POLL_SECONDS = 1
_START_TIMEOUT_SECONDS = 20
_TIMEOUT_FACTOR = 10
"""Once started, a worker may take this many times as long as the parent process for the test policies."""
_TEST_POLICY_SEED = 2
_TEST_POLICY_COUNT = 2

_worker_task: RolloutTask
"""Set in each worker process."""


class RolloutWorkers:
    """A pool of processes that each hold a copy of one task."""

    def __init__(self, task: RolloutTask, worker_count: int) -> None:
        self._task = task
        self._executor: Any  # loky has no type annotations.
        if CAN_FORK:
            self._executor = ProcessPoolExecutor(
                worker_count,
                mp_context=multiprocessing.get_context("fork"),
                initializer=_initialise_worker,
                initargs=(task,),
            )
        else:
            self._executor = loky.ProcessPoolExecutor(worker_count, initializer=_initialise_worker, initargs=(task,))

    def check_returns(self) -> None:
        """Raise an exception if a worker cannot start, times out, or computes other returns than the original task."""
        weights = self._task.draw_test_policies(_TEST_POLICY_SEED, _TEST_POLICY_COUNT)
        # Python warns that a fork beside threads can deadlock. The timeout covers that case.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            future = self._executor.submit(_roll_out_in_worker, weights)
        start_time = time.monotonic()
        expected_returns = self._task.compute_returns(weights)
        elapsed_seconds = time.monotonic() - start_time
        rollouts = future.result(timeout=_START_TIMEOUT_SECONDS + _TIMEOUT_FACTOR * elapsed_seconds)
        if not np.array_equal(rollouts.returns, expected_returns, equal_nan=True):
            raise ValueError("its copy gives other returns than the original")

    def roll_out(self, weights: Float64Array, cancellation: Int64Array, weight_scale: float) -> Rollouts:
        """Run ``RolloutTask.roll_out`` in one worker, and wait for its result.

        Raises:
            KeyboardInterrupt: ``cancellation`` was set.
            SourceError: a worker process died.
        """
        try:
            future = self._executor.submit(_roll_out_in_worker, weights, weight_scale)
            while not wait([future], timeout=_CANCELLATION_POLL_SECONDS).done:
                if cancellation[CANCEL_FLAG_INDEX]:
                    raise KeyboardInterrupt
            rollouts: Rollouts = future.result()
        except BrokenExecutor:
            raise SourceError(f"A worker process died in this task. {format_option('workers', 1)} uses none.") from None
        cancellation[PROGRESS_INDEX] += len(weights)
        return rollouts

    def close(self) -> None:
        """Kill the workers without waiting for their rollouts."""
        if CAN_FORK:
            self._executor.kill_workers()
        else:
            self._executor.shutdown(kill_workers=True)


class MultiprocessRolloutTask(RolloutTask):
    """A task that holds the GIL, and so rolls out in worker processes inside ``use_workers``."""

    _workers: RolloutWorkers | None = None

    @override
    @contextmanager
    def use_workers(self, worker_count: int) -> Iterator[None]:
        if worker_count == 1 or multiprocessing.current_process().daemon:  # A daemon process cannot have children.
            yield
            return
        with closing(RolloutWorkers(self, worker_count)) as workers:
            if _can_reproduce_task(workers):
                self._workers = workers
            try:
                yield
            finally:
                self._workers = None

    @override
    def roll_out(
        self, weights: Float64Array, cancellation: Int64Array = NO_CANCELLATION, weight_scale: float = 1.0
    ) -> Rollouts:
        if self._workers and cancellation is not NO_CANCELLATION:
            return self._workers.roll_out(weights, cancellation, weight_scale)
        return self._roll_out_in_process(weights, cancellation, weight_scale)

    @abstractmethod
    def _roll_out_in_process(self, weights: Float64Array, cancellation: Int64Array, weight_scale: float) -> Rollouts:
        """Implement ``roll_out`` on this process's objects."""


def _can_reproduce_task(workers: RolloutWorkers) -> bool:
    """Return whether ``workers`` pass ``check_returns``, and issue a warning if not."""
    try:
        workers.check_returns()
    except Exception as error:  # Pickling and the user's code may raise any exception.
        cause = str(error) or type(error).__name__
        message = f"This task runs on one core, because a worker process cannot reproduce it: {cause}."
        warnings.warn(message, PolylandWarning, stacklevel=1)
        return False
    return True


def _initialise_worker(task: RolloutTask) -> None:
    """Store ``task`` in this worker process, and leave Ctrl-C to the parent process."""
    global _worker_task
    _worker_task = task
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, args=(os.getppid(),), daemon=True).start()


def _exit_with_parent(parent_process_id: int) -> None:
    """Wait until the parent process has died, and then end this process."""
    while os.getppid() == parent_process_id:
        time.sleep(_PARENT_POLL_SECONDS)
    os._exit(1)


def _roll_out_in_worker(weights: Float64Array, weight_scale: float = 1.0) -> Rollouts:
    """Roll out ``weights`` on this worker's copy of the task."""
    return _worker_task.roll_out(weights, weight_scale=weight_scale)
