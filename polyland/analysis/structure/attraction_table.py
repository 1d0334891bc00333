"""Writes the table ``attraction``, a part on each thread."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from polyland.analysis.structure.errors import AnalysisLimitError
from polyland.analysis.structure.policy_records import PolicyRecords
from polyland.array_types import Int64Array
from polyland.arrow_arrays import Columns
from polyland.execution.pool import Pool, split_range
from polyland.store import parquet
from polyland.store.files import DataFile, Stage
lazy from polyland.analysis.structure.local_optima_networks import Attraction

_GROUPS_PER_FILE = 4


def store_attraction(
    attraction: Attraction | None, records: PolicyRecords, lonns: Int64Array, stage: Stage, pool: Pool
) -> list[DataFile]:
    """Write each positive probability of each policy, sorted by policy and LONN, and return the files.

    Args:
        attraction: None if all hill climbing ends in the only LONN.
        lonns: (lonn_count,) the network of each LONN.

    Raises:
        AnalysisLimitError: If the table would exceed ``Limits.max_attraction_probabilities``.
    """
    probability_count = records.row_count if attraction is None else attraction.count_probabilities()
    max_count = pool.limits.max_attraction_probabilities
    if probability_count > max_count:
        raise AnalysisLimitError(f"The view would have {probability_count:,} rows, and the limit is {max_count:,}.")
    rows_per_group = max(1, parquet.ROW_GROUP_SIZE * records.row_count // probability_count)
    lonn_networks = lonns.astype(np.uint32)

    def iterate_groups(rows: range) -> Iterator[Columns]:
        """Yield the columns for the policies ``rows``."""
        for group in split_range(rows.stop, rows_per_group, rows.start):
            if attraction is None:
                row = np.arange(group.start, group.stop)
                network = np.repeat(lonn_networks, len(group))
                probability = np.ones(len(group))
            else:
                row, lonn, probability = attraction.select_rows(group)
                network = lonn_networks[lonn]
            policy_index = row if records.indices is None else records.indices[row].astype(np.int64)
            yield {"policy_index": policy_index, "network": network, "probability": probability}

    rows_per_file = _GROUPS_PER_FILE * rows_per_group

    def write_part(rows: range) -> DataFile:
        """Write the file for the policies ``rows``."""
        writer = partial(parquet.write_row_groups, groups=iterate_groups(rows), statistics_columns=["policy_index"])
        return stage.write_file("attraction", writer, rows.start // rows_per_file)

    parts = split_range(records.row_count, rows_per_file)
    return list(pool.map_with_progress("Storing the attraction", "policies", write_part, parts, len))
