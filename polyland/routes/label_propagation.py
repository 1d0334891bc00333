"""Label propagation in SQL: from the edges between components to each component's network.

It alternates hooking and pointer jumping, as in Shiloach and Vishkin (1982).

Example: the edges 1-3, 2-3 and 2-4 hook 3 to 1 and 4 to 2, which leaves the edge 1-2. A second round hooks 2 to 1, and
all four components have the label 1.
"""

from collections.abc import Iterable
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from polyland.array_types import Int64Array
from polyland.arrow_arrays import Columns, concatenate_chunks
from polyland.execution.progress import Progress
from polyland.execution.resources import Resources
from polyland.store import parquet
from polyland.store.database import Connection, acquire_connection, run_sql


class Labels(NamedTuple):
    """One row per component that is not the smallest of its network."""

    component: Int64Array
    label: Int64Array
    """The smallest component of that network."""


def compute_labels(edges: Iterable[Columns], scratch_directory: Path, resources: Resources) -> Labels:
    """Label each component with the smallest component that ``edges`` connect it to.

    Args:
        edges: Batches of the integer columns ``source`` and ``target``. They are always read to the end.
        scratch_directory: Where DuckDB may spill.
    """
    groups = (group for group in parquet.coalesce_groups(edges) if group["source"].size)
    # Two groups suffice to tell a small job, which can use the shared database, from a large one.
    first_groups = list(islice(groups, 2))
    if not first_groups:
        return Labels(component=np.zeros(0, np.int64), label=np.zeros(0, np.int64))
    min_edge_count = sum(group["source"].size for group in first_groups)
    with acquire_connection(scratch_directory, resources, min_edge_count) as connection:
        run_sql(connection, "labels/create_tables")
        edge_count = parquet.insert_groups(connection, "edges", chain(first_groups, groups))
        propagate_labels(connection, edge_count, resources.progress)
        labels = connection.sql("FROM labels").to_arrow_table()
        return Labels(component=concatenate_chunks(labels["component"]), label=concatenate_chunks(labels["label"]))


def propagate_labels(connection: Connection, edge_count: int, progress: Progress) -> int:
    """Fill the table ``labels`` from the table ``edges``, which has ``edge_count`` rows. Return the number of rounds.

    A root that does not hook in one round has only larger neighbours, and these all hook. So two rounds at least halve
    the number of roots that have an edge, whatever the network's diameter.
    """
    round_count = 0
    with progress("Propagating labels", edge_count, "edges") as advance:
        while edge_count:
            moved_count = _run_counting_statement(connection, "labels/hook")
            while moved_count:
                moved_count = _run_counting_statement(connection, "labels/jump")
            remaining_edge_count = _run_counting_statement(connection, "labels/merge")
            advance(edge_count - remaining_edge_count)
            edge_count = remaining_edge_count
            round_count += 1
    return round_count


def _run_counting_statement(connection: Connection, name: str) -> int:
    """Run the SQL file ``name``, and return the number of rows that its last statement wrote."""
    [(row_count,)] = run_sql(connection, name)
    return int(row_count)
