"""Runs whole jobs on the workers of a Dask cluster.

The client prepares each job, so the workers need neither the user's files nor the user's objects.
"""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from pathlib import Path

lazy import distributed

from polyland.errors import PolylandError, use_option_formatter
from polyland.execution import cluster
from polyland.execution.pool import Pool
from polyland.execution.progress import ignore_progress
from polyland.execution.resources import Resources
from polyland.pipeline.jobs import DeferredOptionFormatter, Job, JobResult, PreparedJob, capture_failure

_PENDING_JOBS_PER_WORKER = 2
_WORKER_LOCK = threading.Lock()
"""A worker runs one job at a time, with all its threads. Warnings and the option formatter are process-wide."""

type _PendingJobs[Value] = dict[Future[tuple[JobResult[Value], DeferredOptionFormatter]], JobResult[Value]]
"""By future, the result of the job's preparation."""


def run_jobs_on_cluster[Value](
    jobs: Sequence[Job[Value]], resources: Resources, shared_directory: Path
) -> Iterator[JobResult[Value]]:
    """Run ``jobs`` on ``resources.cluster``, and yield their results in the order of completion.

    A job that is not portable runs in this process, with ``resources``.

    Raises:
        PolylandError: If the cluster fails, or a worker cannot write to ``shared_directory``.
    """
    assert resources.cluster
    worker_resources = replace(resources, cluster=None, progress=ignore_progress)
    with cluster.connect_to_cluster(resources.cluster, resources.limits) as client:
        shared_directory.mkdir(parents=True, exist_ok=True)
        pool = cluster.create_cluster_pool(client, shared_directory, resources)
        max_pending_count = _PENDING_JOBS_PER_WORKER * len(client.nthreads())
        pending_jobs: _PendingJobs[Value] = {}
        for job_index, job in enumerate(jobs):
            result: JobResult[Value] = JobResult(job_index)
            with capture_failure(result, job.calls_user_code):
                prepared_job = job.prepare(resources)
                if not prepared_job.is_portable:
                    result.value = prepared_job.run(resources)
            if result.error is not None or not prepared_job.is_portable:
                yield result
                continue
            pending_jobs[pool.executor.submit(_run_on_worker, prepared_job, result, worker_resources)] = result
            yield from _collect_results(pending_jobs, max_pending_count - 1, pool)
        yield from _collect_results(pending_jobs, 0, pool)


def _collect_results[Value](
    pending_jobs: _PendingJobs[Value], max_remaining_count: int, pool: Pool
) -> Iterator[JobResult[Value]]:
    """Remove finished jobs from ``pending_jobs`` and yield their results, until ``max_remaining_count`` are left."""
    while len(pending_jobs) > max_remaining_count:
        finished_futures = wait(pending_jobs, pool.limits.poll_seconds, FIRST_COMPLETED).done
        if not finished_futures:
            pool.check_workers()
        for future in finished_futures:
            result = pending_jobs.pop(future)
            try:
                result, option_formatter = future.result()
                option_formatter.render_options(result)
            except distributed.KilledWorker:
                result.error = PolylandError("Each Dask worker that ran this job died. It may need more memory.")
            yield result


def _run_on_worker[Value](
    job: PreparedJob[Value], result: JobResult[Value], resources: Resources
) -> tuple[JobResult[Value], DeferredOptionFormatter]:
    """Run ``job`` into ``result``, with the threads of this worker."""
    resources = replace(resources, workers=distributed.get_worker().state.nthreads)
    option_formatter = DeferredOptionFormatter()
    with _WORKER_LOCK, use_option_formatter(option_formatter), capture_failure(result):
        result.value = job.run(resources)
    return result, option_formatter
