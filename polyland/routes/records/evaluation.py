"""The pass over all partitions that evaluates them, writes their records and contracts them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple, Protocol, override

import numpy as np

from polyland.array_types import Int64Array
from polyland.errors import LimitError, format_option
from polyland.execution.pool import Pool
from polyland.kernels.cancellation import CANCEL_FLAG_INDEX
from polyland.problems.table.problem import TableProblem
from polyland.routes.records.contraction import PartitionComponents, PartitionContractor
from polyland.routes.records.partitions import Partitions
from polyland.routes.route import RouteContext
from polyland.store.files import DataFile, FilesByTable, Stage

_CACHED_PARTITION_COUNT = 2


class ContractedPartitions(Protocol):
    """The components and the records of every partition."""

    content_keys: list[str]
    """By partition. Partitions with equal keys have equal components."""
    component_counts: list[int]
    """By partition."""

    def get_components(self, key: str) -> PartitionComponents:
        """Return the components of the partitions that have the content key ``key``."""

    def wait_for_records(self) -> FilesByTable:
        """Return the table ``policies`` once it is written, or no table if it was not requested."""


def contract_partitions(contractor: PartitionContractor, context: RouteContext) -> ContractedPartitions:
    """Evaluate and contract every partition, and write the records if ``context`` requests them.

    Raises:
        SettingError: If no policy reaches the floor.
        LimitError: If the components exceed ``Limits.max_components``.
    """
    if contractor.partitions.partition_count > 1 or context.cluster:
        return _PartitionsOnDisk(contractor, context)
    return _PartitionInMemory(contractor, context)


def write_partitions(partitions: Partitions, stage: Stage, pool: Pool) -> FilesByTable:
    """Write the table ``policies``, without contracting the partitions."""
    results = _process_partitions(partitions, stage, pool, writes_records=True, contractor=None)
    return _collect_records(list(results))


class _PartitionInMemory(ContractedPartitions):
    """The only partition of a small landscape. Its records are written while its networks are found."""

    def __init__(self, contractor: PartitionContractor, context: RouteContext) -> None:
        partitions = contractor.partitions
        pool = context.pool
        runs = pool.run_task(lambda: partitions.evaluate_partition(0, pool.cancellation))
        partitions.check_floor(runs.score.max())
        self._records_future = None
        if "policies" in context.requested_tables:
            self._records_future = pool.executor.submit(partitions.write_records, context.stage, 0, runs)
        self._components = contractor.compute_components(partitions.mask_below_floor(runs))
        self.content_keys = [""]
        self.component_counts = [self._components.component_count]

    @override
    def get_components(self, key: str) -> PartitionComponents:
        return self._components

    @override
    def wait_for_records(self) -> FilesByTable:
        if self._records_future is None:
            return {}
        return {"policies": [self._records_future.result()]}


class _PartitionsOnDisk(ContractedPartitions):
    """Partitions that the workers of a pool or a cluster contracted to scratch files."""

    def __init__(self, contractor: PartitionContractor, context: RouteContext) -> None:
        partitions = contractor.partitions
        self._load_cached = lru_cache(maxsize=_CACHED_PARTITION_COUNT)(contractor.load_components)
        count_components = cache(lambda key: self.get_components(key).component_count)
        pool = context.cluster or context.pool
        writes_records = "policies" in context.requested_tables
        results = []
        self.component_counts = []
        total_count = 0
        for result in _process_partitions(partitions, context.stage, pool, writes_records, contractor):
            results.append(result)
            self.component_counts.append(count_components(result.content_key))
            total_count += self.component_counts[-1]
            _check_component_count(partitions, total_count)
        partitions.check_floor(max(result.best_score for result in results))
        self.content_keys = [result.content_key for result in results]
        self._tables = _collect_records(results)

    @override
    def get_components(self, key: str) -> PartitionComponents:
        return self._load_cached(key)

    @override
    def wait_for_records(self) -> FilesByTable:
        return self._tables


class _PartitionRequest(NamedTuple):
    """The input of a ``_PartitionTask``."""

    partition: int
    writes_records: bool


class _PartitionResult(NamedTuple):
    """The output of a ``_PartitionTask``. The last two fields are set only if it has a contractor."""

    records_file: DataFile | None
    content_key: str = ""
    best_score: float = -np.inf


@dataclass(frozen=True)
class _PartitionTask:
    """What a worker does with one partition. It can be pickled, to run in another process."""

    partitions: Partitions
    stage: Stage
    contractor: PartitionContractor | None
    cancellation: Int64Array

    def __call__(self, request: _PartitionRequest) -> _PartitionResult:
        if not request.writes_records and self.contractor is None:
            return _PartitionResult(records_file=None)
        runs = self.partitions.evaluate_partition(request.partition, self.cancellation)
        if self.cancellation[CANCEL_FLAG_INDEX]:
            raise KeyboardInterrupt  # The kernel returned early, so the runs are incomplete.
        records_file = None
        if request.writes_records:
            records_file = self.partitions.write_records(self.stage, request.partition, runs)
        if self.contractor is None:
            return _PartitionResult(records_file=records_file)
        content_key = self.contractor.store_components(self.partitions.mask_below_floor(runs))
        return _PartitionResult(records_file=records_file, content_key=content_key, best_score=runs.score.max())


def _process_partitions(
    partitions: Partitions, stage: Stage, pool: Pool, writes_records: bool, contractor: PartitionContractor | None
) -> Iterator[_PartitionResult]:
    """Yield the result of a ``_PartitionTask`` on each partition.

    Records that an interrupted run finished are not written again.
    """
    partition_size = partitions.partition_size
    finished_files = stage.find_finished_parts("policies", lambda _: partition_size) if writes_records else {}
    requests = [
        _PartitionRequest(partition, writes_records and partition not in finished_files)
        for partition in range(partitions.partition_count)
    ]
    task = _PartitionTask(partitions=partitions, stage=stage, contractor=contractor, cancellation=pool.cancellation)
    results = pool.map_with_progress("Evaluating", "policies", task, requests, lambda _: partition_size)
    for partition, result in enumerate(results):
        yield result._replace(records_file=finished_files.get(partition, result.records_file))


def _collect_records(results: list[_PartitionResult]) -> FilesByTable:
    """Return the table ``policies``, or no table if the records were not written."""
    files = [result.records_file for result in results if result.records_file is not None]
    return {"policies": files} if files else {}


def _check_component_count(partitions: Partitions, component_count: int) -> None:
    """Raise ``LimitError`` if ``component_count`` exceeds the limit. A table has a limit on its rows instead."""
    max_count = partitions.limits.max_components
    if component_count > max_count and not isinstance(partitions.problem, TableProblem):
        raise LimitError(
            f"The records contract to more than {max_count:,} components of equal fitness, which is the limit for "
            f"an ingest. Give a {format_option('floor')} near the optimum, or use sample.",
            "floor",
        )
