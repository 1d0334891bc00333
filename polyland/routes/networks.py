"""From a route's components and edges to the stored networks and the distribution.

Example: the components 0 to 3 have the scores 5, 9, 5 and 5, and one edge connects 0 and 3. Component 1 is network 1,
on level 1. Components 0 and 3 are network 2, and component 2 is network 3, both on level 2.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyland.array_types import Float64Array, Int64Array, IntegerArray
from polyland.arrow_arrays import Columns
from polyland.execution.pool import split_range
from polyland.problems.description import ProblemDescription
from polyland.routes import sizes
from polyland.routes.distribution import write_distribution
from polyland.routes.label_propagation import Labels, compute_labels
from polyland.routes.numbered_networks import NumberedNetworks
from polyland.routes.route import Components, Contraction, Route, RouteContext
from polyland.run_length import flag_run_starts
from polyland.store import parquet
from polyland.store.database import prepare_small_job_database
from polyland.store.details import IngestDetails
from polyland.store.files import FilesByTable

_NETWORKS_PER_FILE = 1 << 18
"""So that all cores share the writing."""
_SORT_KEY_BITS = 62
_BYTE_SPLIT_COLUMNS = ("network", "fitness", "level", "policy_index")


def compute_and_store_networks(route: Route, context: RouteContext) -> tuple[FilesByTable, IngestDetails]:
    """Run ``route``, and store the distribution, the networks and the route's own tables.

    Returns:
        The files by table, and the details for the manifest that ``polyland list`` shows.
    """
    problem = route.problem.description
    context.pool.executor.submit(prepare_small_job_database)
    contraction = route.contract_landscape(context)
    labels = compute_labels(contraction.iterate_edges(), context.stage.scratch_directory, context.resources)
    with context.resources.progress("Numbering networks", None, ""):
        components = contraction.collect_components()
        networks = _number_networks(contraction, components, labels)

        # These two tables are written in the background, while the route stores its own.
        executor = context.pool.executor
        distribution_writer = partial(write_distribution, problem, context, networks)
        distribution_future = executor.submit(context.stage.write_file, "distribution", distribution_writer)
        network_futures = []
        for part, rows in enumerate(split_range(networks.network_count, _NETWORKS_PER_FILE)):
            network_writer = partial(_write_networks, problem, contraction, networks, rows)
            network_futures.append(executor.submit(context.stage.write_file, "networks", network_writer, part))

        component_network = _map_components_to_networks(components.score.size, networks, labels)
    tables = contraction.store_tables(component_network)
    tables["distribution"] = [distribution_future.result()]
    tables["networks"] = [future.result() for future in network_futures]
    details: IngestDetails = {
        "best_fitness": float(networks.fitness[0]),
        "networks": networks.network_count,
        "lonns": int(np.count_nonzero(networks.is_lonn)),
    }
    return tables, details


def sort_by_descending_score(scores: Float64Array, rows: Int64Array) -> tuple[Int64Array, Float64Array]:
    """Sort some rows by descending score, stably.

    numpy sorts integers ten times faster than it argsorts. So each row number is packed below a quantised score, and
    the exact sort, if one is needed, gets input that is almost sorted.

    Args:
        scores: (row_count,) finite at ``rows``.
        rows: Ascending indices into ``scores``, at least one.

    Returns:
        The sorted rows, and their scores.
    """
    row_bits = int(rows[-1]).bit_length()
    selected_scores = scores if rows.size == scores.size else scores[rows]
    max_score = selected_scores.max()
    max_gap = max_score - selected_scores.min()
    gaps = max_score - selected_scores
    if max_gap:
        gaps /= max_gap
    gaps *= 2.0 ** (_SORT_KEY_BITS - row_bits)

    keys = gaps.view(np.int64)
    np.copyto(keys, gaps, casting="unsafe")  # Truncates to integers in place.
    keys <<= row_bits
    keys |= rows
    keys.sort()
    keys &= (1 << row_bits) - 1
    sorted_rows = keys

    sorted_scores = _gather_rows(scores, sorted_rows)
    _repair_order(sorted_rows, sorted_scores)
    return sorted_rows, sorted_scores


def _repair_order(rows: Int64Array, scores: Float64Array) -> None:
    """Sort both arrays by descending score, stably and in place. Only the range that is out of order is sorted."""
    inversions = np.flatnonzero(scores[1:] > scores[:-1])
    if not inversions.size:
        return
    first_unsorted = inversions[0]
    end_unsorted = inversions[-1] + 2
    # The prefix and the suffix are sorted. The range extends into them as far as its own scores reach.
    start = np.count_nonzero(scores[:first_unsorted] >= scores[first_unsorted:].max())
    end = end_unsorted + np.count_nonzero(scores[end_unsorted:] > scores[:end_unsorted].min())
    exact_order = np.argsort(-scores[start:end], kind="stable")
    rows[start:end] = rows[start:end][exact_order]
    scores[start:end] = scores[start:end][exact_order]


def _gather_rows[Scalar: np.generic[Any]](column: NDArray[Scalar], rows: Int64Array) -> NDArray[Scalar]:
    """Return ``column[rows]``, for valid ``rows``. Omitting the bounds check halves the time of a random gather."""
    return column.take(rows, mode="clip")


def _number_networks(contraction: Contraction, components: Components, labels: Labels) -> NumberedNetworks:
    """Merge each labelled component into its label, in place, and order the resulting networks."""
    for column in (components.size, components.completing_count, components.has_better):
        if column is not None:
            np.add.at(column, labels.label, column[labels.component])  # For booleans, addition is logical or.
    is_root = components.score > -np.inf
    is_root[labels.component] = False
    roots, scores = sort_by_descending_score(components.score, np.flatnonzero(is_root))
    return NumberedNetworks(
        root_component=roots,
        level=np.cumsum(flag_run_starts(scores), dtype=sizes.get_index_dtype(roots.size)),
        fitness=contraction.convert_to_fitness(scores),
        size=_gather_rows(components.size, roots),
        completing_count=None if components.completing_count is None else components.completing_count[roots],
        is_lonn=~_gather_rows(components.has_better, roots),
    )


def _map_components_to_networks(component_count: int, networks: NumberedNetworks, labels: Labels) -> IntegerArray:
    """Return each component's network number, which is 0 below the floor."""
    dtype = sizes.get_index_dtype(component_count)
    component_network = np.zeros(component_count, dtype)
    component_network[networks.root_component] = np.arange(1, networks.network_count + 1, dtype=dtype)
    component_network[labels.component] = component_network[labels.label]
    return component_network


def _write_networks(
    problem: ProblemDescription, contraction: Contraction, networks: NumberedNetworks, file_rows: range, path: Path
) -> int:
    """Write ``file_rows`` of the table ``networks`` to ``path``, and return their number."""
    groups = _iterate_network_groups(problem, contraction, networks, file_rows)
    return parquet.write_row_groups(path, groups, ["network"], byte_split_columns=_BYTE_SPLIT_COLUMNS)


def _iterate_network_groups(
    problem: ProblemDescription, contraction: Contraction, networks: NumberedNetworks, file_rows: range
) -> Iterator[Columns]:
    """Yield ``file_rows`` of the table ``networks``, one row group at a time."""
    for group in split_range(file_rows.stop, parquet.get_small_group_size(problem.length), file_rows.start):
        rows = slice(group.start, group.stop)
        size = networks.size[rows]
        level = networks.level[rows]
        columns = {
            "network": np.arange(group.start + 1, group.stop + 1, dtype=level.dtype),
            "fitness": networks.fitness[rows],
            **sizes.create_size_columns(size, problem.size),
            "is_lonn": networks.is_lonn[rows],
            "is_global": level == 1,
            "level": level,
            **contraction.get_smallest_members(networks.root_component[rows]),
        }
        if networks.completing_count is not None:
            columns["completing_share"] = (networks.completing_count[rows] / size).astype(float)
        yield columns
