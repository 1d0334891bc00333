"""The resources of a job: threads, memory, cluster, progress reporter and limits."""

import os
import re
from dataclasses import dataclass

from polyland.errors import SettingError
from polyland.execution.progress import Progress, ignore_progress
from polyland.limits import DEFAULT_LIMITS, Limits
from polyland.validation import validate_integer

MAX_WORKERS = 1024
_MEMORY_SIZE_PATTERN = r"\d+(\.\d+)? ?[KMGT]i?B"


@dataclass(frozen=True)
class Resources:
    """The threads, memory and cluster of a job, with its progress reporter and its limits."""

    workers: int | None = None
    """The number of threads. None means one for each core."""
    memory_limit: str | None = None
    """DuckDB's memory, such as "2GB"."""
    cluster: str | None = None
    """The address of a Dask scheduler."""
    progress: Progress = ignore_progress
    limits: Limits = DEFAULT_LIMITS

    def __post_init__(self) -> None:
        if self.workers is not None:
            object.__setattr__(self, "workers", validate_integer("workers", self.workers, maximum=MAX_WORKERS))
        if self.memory_limit is not None and not re.fullmatch(_MEMORY_SIZE_PATTERN, self.memory_limit, re.IGNORECASE):
            raise SettingError(
                f"The memory limit must be a size such as 500MB or 4GiB, not '{self.memory_limit}'.", "memory_limit"
            )

    @property
    def thread_count(self) -> int:
        """``workers`` or, by default, the number of cores that this process may use."""
        return self.workers or os.process_cpu_count() or 1
