"""Runs tasks on an executor, a bounded number at a time."""

from collections import deque
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import batched

from polyland.array_types import Int64Array
from polyland.execution.progress import Advance, Progress
from polyland.execution.resources import Resources
from polyland.kernels.cancellation import CANCEL_FLAG_INDEX, PROGRESS_INDEX, create_cancellation_token
from polyland.limits import Limits

_PENDING_TASKS_PER_WORKER = 4
_MIN_TASKS_PER_PENDING_SLOT = 4
"""Items share a task only while that leaves this many tasks for each pending slot, which balances the load."""


def _do_nothing() -> None:
    """Do nothing, as a default callback."""


def _apply_to_items[Item, Result](task: Callable[[Item], Result], items: tuple[Item, ...]) -> list[Result]:
    """Apply ``task`` to each item, on a worker."""
    return [task(item) for item in items]


class _ProgressCounter:
    """Reports the size of the finished items or, if that is larger, the count that kernels keep in the token."""

    def __init__(self, advance: Advance, total: int, cancellation: Int64Array) -> None:
        self._advance = advance
        self._total = total
        self._cancellation = cancellation
        self._initial_kernel_count = int(cancellation[PROGRESS_INDEX])
        self._reported_count = 0
        self.finished_count = 0

    def report_progress(self) -> None:
        """Report the work since the last report."""
        kernel_count = int(self._cancellation[PROGRESS_INDEX]) - self._initial_kernel_count
        count = max(self.finished_count, kernel_count, self._reported_count)
        count = min(count, self._total)
        self._advance(count - self._reported_count)
        self._reported_count = count


@dataclass(frozen=True)
class Pool:
    """An executor of threads or Dask workers, with what its tasks share."""

    executor: Executor
    worker_count: int
    progress: Progress
    limits: Limits
    max_items_per_task: int = 1
    """Above 1 where sending a task is expensive."""
    check_workers: Callable[[], None] = _do_nothing
    """Raises if no worker is left to finish a task."""
    cancellation: Int64Array = field(default_factory=create_cancellation_token)
    """Set when the pool closes. Long kernels poll it, so that Ctrl-C need not wait for them."""

    def map[Item, Result](
        self, task: Callable[[Item], Result], items: Collection[Item], on_poll: Callable[[], None] = _do_nothing
    ) -> Iterator[Result]:
        """Yield ``task(item)`` for each item, in order. While a result is awaited, ``on_poll`` is called regularly."""
        max_pending_count = _PENDING_TASKS_PER_WORKER * self.worker_count
        balanced_size = len(items) // (_MIN_TASKS_PER_PENDING_SLOT * max_pending_count)
        items_per_task = max(1, min(self.max_items_per_task, balanced_size))
        pending: deque[Future[list[Result]]] = deque()
        for batch in batched(items, items_per_task, strict=False):
            if len(pending) == max_pending_count:
                yield from self._wait_for_result(pending.popleft(), on_poll)
            pending.append(self.executor.submit(_apply_to_items, task, batch))
        while pending:
            yield from self._wait_for_result(pending.popleft(), on_poll)

    def _wait_for_result[Result](self, future: Future[Result], on_poll: Callable[[], None]) -> Result:
        """Wait for a task, and check meanwhile that it can still finish."""
        while not wait([future], self.limits.poll_seconds).done:
            on_poll()
            self.check_workers()
        return future.result()

    def map_with_progress[Item, Result](
        self,
        label: str,
        unit: str,
        task: Callable[[Item], Result],
        items: Collection[Item],
        get_size: Callable[[Item], int],
    ) -> Iterator[Result]:
        """Yield ``task(item)`` for each item, in order, and report progress.

        Args:
            label: The name of the step.
            unit: What the work is counted in, such as "policies".
            task: Runs on a worker.
            items: The arguments of ``task``.
            get_size: Gives an item's amount of work, in ``unit``.
        """
        total = sum(get_size(item) for item in items)
        with self.progress(label, total, unit) as advance:
            counter = _ProgressCounter(advance, total, self.cancellation)
            for item, result in zip(items, self.map(task, items, counter.report_progress), strict=True):
                counter.finished_count += get_size(item)
                counter.report_progress()
                yield result

    def run_task[Result](self, task: Callable[[], Result]) -> Result:
        """Run one long task off the main thread, so that the main thread can handle Ctrl-C."""
        return self.executor.submit(task).result()


@contextmanager
def open_thread_pool(resources: Resources) -> Iterator[Pool]:
    """Yield a pool of local threads. On exit, pending tasks are dropped and running kernels are cancelled."""
    pool = Pool(
        executor=ThreadPoolExecutor(resources.thread_count),
        worker_count=resources.thread_count,
        progress=resources.progress,
        limits=resources.limits,
    )
    try:
        yield pool
    finally:
        pool.cancellation[CANCEL_FLAG_INDEX] = 1
        pool.executor.shutdown(cancel_futures=True)


def split_range(end: int, max_size: int, start: int = 0) -> list[range]:
    """Split ``range(start, end)`` into consecutive ranges of at most ``max_size``."""
    return [range(first, min(first + max_size, end)) for first in range(start, end, max_size)]
