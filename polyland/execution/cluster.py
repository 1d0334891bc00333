"""A pool of Dask workers, which run the same tasks as local threads do."""

import os
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from pathlib import Path

lazy import distributed

from polyland.errors import PolylandError, SettingError
from polyland.execution.pool import Pool
from polyland.execution.resources import Resources
from polyland.limits import Limits
from polyland.version import __version__

_PARTITIONS_PER_TASK = 4
_WORKER_RESTART_TIMEOUT_SECONDS = 30
"""How long to wait for a worker after the last one has died."""


def _create_client(address: str, timeout_seconds: float) -> distributed.Client:
    """Connect to the scheduler at ``address``."""
    try:
        return distributed.Client(address, timeout=timeout_seconds, set_as_default=False)
    except ImportError:
        raise PolylandError('Dask is not installed. In the polyland directory, run: pip install ".[cluster]"') from None
    except (OSError, ValueError, RuntimeError) as error:
        raise SettingError(f"No Dask scheduler answers at {address}: {error}", "cluster") from None


@contextmanager
def connect_to_cluster(address: str, limits: Limits) -> Iterator[distributed.Client]:
    """Yield a client of the scheduler at ``address``, once that has a worker.

    Raises:
        PolylandError: If there is no scheduler or no worker, or if the cluster fails within the context.
    """
    timeout_seconds = limits.connect_timeout_seconds
    client = _create_client(address, timeout_seconds)
    try:
        try:
            client.wait_for_workers(1, timeout=timeout_seconds)
        except TimeoutError:
            raise PolylandError(f"The scheduler at {address} has no workers. Run: dask worker {address}") from None
        yield client
    except (distributed.KilledWorker, distributed.comm.CommClosedError, CancelledError) as error:
        raise PolylandError(f"The cluster failed, and the same command resumes: {error}") from None
    finally:
        client.close(timeout=timeout_seconds)


def validate_worker(probe_path: str, expected_version: str) -> str | None:
    """Return why this worker is unusable, or None. It runs on each worker, where it reads and touches a file."""
    if expected_version != __version__:
        return f"has polyland {__version__}, not {expected_version}"
    try:
        Path(probe_path).read_bytes()
        Path(probe_path).touch()
    except OSError:
        return "cannot read and write the warehouse, which must be on a shared file system, at the same path"
    return None


class _WorkerWatchdog:
    """Detects a cluster that has had no worker for too long."""

    def __init__(self, client: distributed.Client) -> None:
        self._client = client
        self._last_worker_time = time.monotonic()

    def check_workers(self) -> None:
        """Raise PolylandError once the cluster has been empty for the restart timeout."""
        if self._client.nthreads():
            self._last_worker_time = time.monotonic()
        elif time.monotonic() - self._last_worker_time > _WORKER_RESTART_TIMEOUT_SECONDS:
            raise PolylandError("The cluster has no workers left. Start some, and the same command resumes.", "cluster")


def create_cluster_pool(client: distributed.Client, directory: Path, resources: Resources) -> Pool:
    """Return a pool of the cluster's workers.

    Raises:
        PolylandError: Unless every worker has this release, and can read and write in ``directory``.
    """
    with tempfile.NamedTemporaryFile(dir=directory, prefix=".cluster-", delete_on_close=False) as probe_file:
        os.chmod(probe_file.name, 0o666)
        error_by_worker = client.run(validate_worker, probe_file.name, __version__, on_error="return")
    for worker, error in error_by_worker.items():
        if error is not None:
            cause = error if isinstance(error, str) else f"cannot run polyland ({error})"
            raise PolylandError(f"The Dask worker {worker} {cause}.")
    return Pool(
        executor=client.get_executor(pure=False),
        worker_count=sum(client.nthreads().values()),
        progress=resources.progress,
        limits=resources.limits,
        max_items_per_task=_PARTITIONS_PER_TASK,
        check_workers=_WorkerWatchdog(client).check_workers,
    )
