"""Runs many independent jobs, such as ingests or analyses, with one result for each.

A small job is mostly Python code, which threads cannot run in parallel, so many small jobs are distributed over
subprocesses. A subprocess reports only its successes. The parent runs every other job itself, in order and with all
threads, so the errors do not depend on the number of processes.
"""

import time
import traceback
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, zip_longest
from typing import Self

from polyland.errors import PolylandError, PolylandWarning, format_option, use_option_formatter
from polyland.execution.processes import run_in_subprocess
from polyland.execution.progress import ignore_progress
from polyland.execution.resources import Resources
from polyland.pipeline.failures import is_expected_error

MAX_SMALL_POLICY_COUNT = 1 << 20
"""A job on a larger problem runs in the parent, where it has all the cores and the memory."""
_MIN_SECONDS_PER_PROCESS = 1.5
"""The predicted run time that justifies the start-up of one subprocess."""
_BUSY_CPU_SHARE = 0.75
"""Subprocesses gain nothing for jobs whose own threads use this share of the cores."""
_TIMED_JOB_COUNT = 2
"""The fastest of this many recent jobs predicts the run time, so that imports and compilation do not count."""


@dataclass(frozen=True)
class PreparedJob[Value]:
    """A job whose input is loaded."""

    run: Callable[[Resources], Value]
    is_small: bool
    """Whether one thread, and its share of the memory, suffice."""
    is_portable: bool = True
    """Whether a pickled copy of ``run`` gives the same result in another process."""

    def get_self(self, _resources: Resources) -> Self:
        """Return this job, as the ``Job.prepare`` of one that has nothing to load."""
        return self


@dataclass(frozen=True)
class Job[Value]:
    """One job of a batch."""

    prepare: Callable[[Resources], PreparedJob[Value]]
    is_portable: bool = True
    """Whether a pickled copy of ``prepare`` gives the same result in a subprocess, at any point of the batch."""
    calls_user_code: bool = False
    """Whether an exception of any type may come from the user's code, and so is a failure of this job alone."""


@dataclass
class JobResult[Value]:
    """The value or the expected error of a job, and its warnings, which have not been issued."""

    job_index: int
    value: Value | None = None
    error: Exception | None = None
    warnings: list[Warning] = field(default_factory=list)


@contextmanager
def capture_failure[Value](result: JobResult[Value], calls_user_code: bool = False) -> Iterator[None]:
    """Record in ``result`` the warnings of the context, and an expected error or, with user code, any error."""
    with warnings.catch_warnings(record=True, action="always", category=PolylandWarning) as recorded_warnings:
        try:
            yield
        except Exception as error:
            if not calls_user_code and not is_expected_error(error):
                raise
            # The result keeps the traceback, which must not keep the arrays of the failed job alive.
            traceback.clear_frames(error.__traceback__)
            result.error = error
    result.warnings += [warning.category(str(warning.message)) for warning in recorded_warnings]


class DeferredOptionFormatter:
    """Formats option names as placeholders in another process, for the parent to render in its caller's style."""

    def __init__(self) -> None:
        self._option_by_placeholder: dict[str, tuple[str, object]] = {}

    def __call__(self, name: str, value: object) -> str:
        """Record an option, and return its placeholder."""
        placeholder = f"\0{len(self._option_by_placeholder)}\0"
        self._option_by_placeholder[placeholder] = (name, value)
        return placeholder

    def render_options[Value](self, result: JobResult[Value]) -> None:
        """Replace each placeholder in the messages of ``result`` by its option, as this process formats it."""
        exceptions: list[Exception] = [*result.warnings]
        if isinstance(result.error, PolylandError):
            exceptions.append(result.error)
        for exception in exceptions:
            message = str(exception)
            for placeholder, (name, value) in self._option_by_placeholder.items():
                message = message.replace(placeholder, format_option(name, value))
            exception.args = (message,)


def run_jobs[Value](jobs: Sequence[Job[Value]], resources: Resources) -> Generator[JobResult[Value]]:
    """Run ``jobs`` on this machine, and yield their results in the order of completion.

    The subprocesses start at once if there are many portable jobs, or else when the first jobs show that they pay.
    """
    portable_jobs = {job_index: job for job_index, job in enumerate(jobs) if job.is_portable}
    finished_indices = set()
    recent_seconds = deque([0.0] * _TIMED_JOB_COUNT, maxlen=_TIMED_JOB_COUNT)
    for job_index, job in enumerate(jobs):
        process_count = _choose_process_count(len(portable_jobs), min(recent_seconds), resources)
        if process_count > 1:
            for result in _run_in_subprocesses(portable_jobs, process_count, resources):
                finished_indices.add(result.job_index)
                yield result
            portable_jobs = {}
        if job_index in finished_indices:
            continue

        portable_jobs.pop(job_index, None)
        result = JobResult(job_index)
        start_time = time.monotonic()
        start_cpu_time = time.process_time()
        is_small = _run_in_parent(job, result, resources)
        elapsed_seconds = time.monotonic() - start_time
        cpu_seconds = time.process_time() - start_cpu_time
        has_idle_cores = cpu_seconds < _BUSY_CPU_SHARE * resources.thread_count * elapsed_seconds
        # Time spent waiting for a busy machine is no reason to start more processes.
        recent_seconds.append(min(elapsed_seconds, cpu_seconds) if is_small and has_idle_cores else 0.0)
        yield result


def _choose_process_count(job_count: int, seconds_per_job: float, resources: Resources) -> int:
    """Return the number of processes that ``job_count`` portable jobs justify."""
    if resources.cluster:
        return 1
    count_by_jobs = job_count // resources.limits.sources_per_process
    count_by_time = int(job_count * seconds_per_job / _MIN_SECONDS_PER_PROCESS)
    return min(resources.thread_count, job_count, max(count_by_jobs, count_by_time))


def _run_in_parent[Value](job: Job[Value], result: JobResult[Value], resources: Resources) -> bool:
    """Run ``job`` into ``result``, and return whether it was small and succeeded."""
    with capture_failure(result, job.calls_user_code):
        prepared_job = job.prepare(resources)
        result.value = prepared_job.run(resources)
    return result.error is None and prepared_job.is_small


def _run_in_subprocesses[Value](
    job_by_index: Mapping[int, Job[Value]], process_count: int, resources: Resources
) -> Iterator[JobResult[Value]]:
    """Distribute jobs over ``process_count`` subprocesses, and yield the successes."""
    subprocess_resources = replace(resources, workers=1, progress=ignore_progress)
    indexed_jobs = list(job_by_index.items())
    with ExitStack() as stack:
        report_streams = []
        for process_index in range(process_count):
            task = partial(_run_small_jobs, indexed_jobs[process_index::process_count], subprocess_resources)
            report_streams.append(stack.enter_context(run_in_subprocess(task)))
        # Reading the streams in turn keeps every subprocess from blocking on a full pipe.
        for report in chain.from_iterable(zip_longest(*report_streams)):
            if report is not None:
                result, option_formatter = report
                option_formatter.render_options(result)
                yield result


def _run_small_jobs[Value](
    indexed_jobs: list[tuple[int, Job[Value]]], resources: Resources
) -> Iterator[tuple[JobResult[Value], DeferredOptionFormatter] | None]:
    """Run the jobs of one subprocess. Yield the result of each, or None if it is left to the parent."""
    for job_index, job in indexed_jobs:
        result: JobResult[Value] = JobResult(job_index)
        option_formatter = DeferredOptionFormatter()
        with use_option_formatter(option_formatter), capture_failure(result):
            prepared_job = job.prepare(resources)
            if prepared_job.is_small:
                result.value = prepared_job.run(resources)
        if result.error is None and prepared_job.is_small:
            yield result, option_formatter
        else:
            yield None
