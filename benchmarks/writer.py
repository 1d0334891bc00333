"""Measures pyarrow alone, writing precomputed columns of records on all cores. Prints its best rate as JSON.

python -m benchmarks.writer RECORD_COUNT FITNESS_DTYPE COMPLETED_DTYPE
"""

import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.measure import create_temporary_directory

ROWS_PER_GROUP = 1 << 20
GROUPS_PER_FILE = 16
ROWS_PER_FILE = ROWS_PER_GROUP * GROUPS_PER_FILE
TRIAL_FILE_COUNT = 8
CODECS = ("zstd", "lz4", "snappy")
MAX_BYTES_PER_RECORD = 0.01


class WriterSettings(NamedTuple):
    """The settings that are tuned."""

    codec: str
    use_dictionary: bool


class WriteResult(NamedTuple):
    """The speed and the compression of one measurement."""

    records_per_second: float
    bytes_per_record: float


def create_row_group(fitness_dtype, completed_dtype):
    """Return one row group of records with a constant fitness, in columns that are not nullable."""
    columns = {
        "policy_index": np.arange(ROWS_PER_GROUP),
        "fitness": np.full(ROWS_PER_GROUP, 15, fitness_dtype),
        "completed": np.zeros(ROWS_PER_GROUP, completed_dtype),
    }
    table = pa.table(columns)
    return table.cast(pa.schema([field.with_nullable(False) for field in table.schema]))


def write_file(row_group, settings, path):
    """Write ``GROUPS_PER_FILE`` copies of ``row_group`` to a Parquet file."""
    with pq.ParquetWriter(
        str(path),
        row_group.schema,
        compression=settings.codec,
        use_dictionary=["fitness"] if settings.use_dictionary else False,
        column_encoding={"policy_index": "DELTA_BINARY_PACKED"},
        write_statistics=False,
        write_batch_size=1 << 14,
        max_rows_per_page=ROWS_PER_GROUP,
    ) as writer:
        for _ in range(GROUPS_PER_FILE):
            writer.write_table(row_group)


def measure_writing(row_group, settings, file_count):
    """Write ``file_count`` files in parallel, and return their ``WriteResult``."""
    with create_temporary_directory() as directory, ThreadPoolExecutor(os.cpu_count()) as executor:
        paths = [directory / f"{index}.parquet" for index in range(file_count)]
        start_time = time.perf_counter()
        list(executor.map(partial(write_file, row_group, settings), paths))
        seconds = time.perf_counter() - start_time
        byte_count = sum(path.stat().st_size for path in paths)
    record_count = file_count * ROWS_PER_FILE
    return WriteResult(records_per_second=record_count / seconds, bytes_per_record=byte_count / record_count)


def find_best_settings(row_group):
    """Return the fastest settings of those that keep within ``MAX_BYTES_PER_RECORD``."""
    rate_by_settings = {}
    for codec, use_dictionary in product(CODECS, (False, True)):
        settings = WriterSettings(codec=codec, use_dictionary=use_dictionary)
        result = measure_writing(row_group, settings, TRIAL_FILE_COUNT)
        if result.bytes_per_record <= MAX_BYTES_PER_RECORD:
            rate_by_settings[settings] = result.records_per_second
    return max(rate_by_settings, key=rate_by_settings.get)


def main():
    """Tune the settings, and measure them on the number of records that the command line specifies."""
    record_count, fitness_dtype, completed_dtype = sys.argv[1:]
    row_group = create_row_group(fitness_dtype, completed_dtype)
    settings = find_best_settings(row_group)
    result = measure_writing(row_group, settings, int(record_count) // ROWS_PER_FILE)
    print(json.dumps({"rate": result.records_per_second, "settings": settings}))


if __name__ == "__main__":
    main()
