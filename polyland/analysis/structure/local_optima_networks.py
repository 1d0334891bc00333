"""The results that follow from the probabilities of hill climbing: the attraction, the LON and the escape edges.

Let X hold each class's probability of ending in each LONN, and let S sum, over some rows of each class, each class's
share of the rows around them. The flow of the LON (Verel, Ochoa and Tomassini 2011) is X^T S X, with all rows and one
move. That of the escape edges (Verel et al. 2012) is S X, with the members of the LONNs and up to D moves. In this
module LONNs are counted from 0.

Example: on the line 2, 0, 2 with D = 2, the rows around the first LONN are the middle and the second LONN. So its
escape edges have the weights 0.25, to itself, and 0.75.
"""

import math
from collections.abc import Callable, Iterable

import numpy as np
from scipy import sparse

from polyland.analysis.structure.basins import Basins
from polyland.analysis.structure.errors import AnalysisLimitError
from polyland.analysis.structure.funnels import WeightedEdges
from polyland.analysis.structure.neighbourhoods import BallSearch, group_rows
from polyland.array_types import Float64Array, Int32Array, Int64Array, IntegerArray
from polyland.execution.pool import Pool, split_range

_MIN_DENSE_SHARE = 0.1
"""From this share of positive entries on, a dense product is faster."""


class Attraction:
    """Each policy's probability of ending in each LONN.

    Raises:
        AnalysisLimitError: As ``Basins.compute_probabilities`` does.
    """

    def __init__(self, basins: Basins, pool: Pool) -> None:
        self._basins = basins
        self._pool = pool
        self._probabilities = basins.compute_probabilities()
        self._lonn_count_by_class = np.diff(self._probabilities.indptr)
        self._class_size = np.bincount(basins.row_class)

    def count_probabilities(self) -> int:
        """Count the positive probabilities of all rows."""
        return int(self._class_size @ self._lonn_count_by_class)

    def select_rows(self, rows: range) -> tuple[Int64Array, IntegerArray, Float64Array]:
        """Return the row, the LONN and the value of each positive probability of ``rows``, sorted."""
        selected = self._probabilities[self._basins.row_class[rows.start : rows.stop]]
        row = np.repeat(np.arange(rows.start, rows.stop), np.diff(selected.indptr))
        return row, selected.indices, selected.data

    def compute_lon(self) -> WeightedEdges:
        """Compute the edges of the LON, sorted by source and target.

        Raises:
            AnalysisLimitError: If the predicted work or edge count exceeds its limit.
        """
        basins = self._basins
        # A neighbour is taken to reach as many LONNs as the row itself, and a class to border on as many as its rows.
        lonn_count = self._lonn_count_by_class.astype(float)
        moves_by_class = self._class_size * basins.neighbourhoods.mean_degree
        adjacent_lonn_count = np.minimum(moves_by_class * lonn_count, basins.lonn_count)
        work = float(lonn_count @ (adjacent_lonn_count + np.minimum(moves_by_class, basins.class_count)))
        # Most moves from a basin of one LONN lead to the same few others, so only the shared classes are judged.
        shared_classes = slice(basins.lonn_count, None)
        self._check_limits("the LON", work, float(lonn_count[shared_classes] @ adjacent_lonn_count[shared_classes]))

        def compute_flows(first_class: int, shares: sparse.csr_array) -> sparse.csr_array:
            """Return X^T S X for some rows of S."""
            source_probabilities = self._probabilities[first_class : first_class + shares.shape[0]]
            target_probabilities = shares @ self._probabilities
            if source_probabilities.nnz < _MIN_DENSE_SHARE * math.prod(source_probabilities.shape):
                return source_probabilities.T.tocsr() @ target_probabilities
            # One factor stays sparse, since the last digits of a BLAS product depend on its thread count.
            return sparse.csr_array(source_probabilities.T @ target_probabilities.toarray())

        centres = group_rows(basins.row_class, basins.class_count).rows
        work += float(moves_by_class.sum())
        flows = self._sum_flows("Computing the LON", centres, 1, work, compute_flows)
        return _list_edges(flows, basins.expected_size)

    def compute_escape_edges(self, distance: int) -> WeightedEdges:
        """Compute the escape edges over 1 to ``distance`` moves, sorted by source and target.

        Raises:
            AnalysisLimitError: If the predicted work or edge count exceeds its limit.
        """
        basins = self._basins
        centres = basins.lonn_members
        move_count = basins.neighbourhoods.predict_search_work(centres, distance)
        mean_lonn_count = self.count_probabilities() / basins.row_class.size
        flow_count = min(move_count * mean_lonn_count, basins.lonn_count * self._probabilities.nnz)
        work = move_count + flow_count
        self._check_limits(f"escape edges at distance {distance}", work, flow_count)

        def compute_flows(first_class: int, shares: sparse.csr_array) -> sparse.csr_array:
            """Return S X for some rows of S, with empty rows for the other LONNs."""
            flows = shares @ self._probabilities
            padding = (first_class, basins.lonn_count - first_class - shares.shape[0])
            arrays = (flows.data, flows.indices, np.pad(flows.indptr, padding, "edge"))
            return sparse.csr_array(arrays, shape=(basins.lonn_count, basins.lonn_count))

        flows = self._sum_flows("Computing the escape edges", centres, distance, work, compute_flows)
        return _list_edges(flows, np.bincount(basins.row_class[centres]))

    def _check_limits(self, result_name: str, work: float, flow_count: float) -> None:
        """Raise ``AnalysisLimitError`` if the work, or the edges that ``flow_count`` terms can form, are too many."""
        limits = self._pool.limits
        lonn_count = self._basins.lonn_count
        if work > limits.max_lon_work or min(flow_count, lonn_count**2) > limits.max_lon_edges:
            raise AnalysisLimitError(
                f"{lonn_count:,} LONNs among {self._basins.row_class.size:,} policies are past the limit "
                f"for {result_name}."
            )

    def _sum_flows(
        self,
        label: str,
        centres: Int32Array,
        radius: int,
        work: float,
        compute_flows: Callable[[int, sparse.csr_array], sparse.csr_array],
    ) -> sparse.csr_array:
        """Return the sum of ``compute_flows`` over the parts of S, for ``centres`` that are sorted by class."""
        basins = self._basins
        max_edge_count = self._pool.limits.max_lon_edges
        search = BallSearch(basins.neighbourhoods, basins.row_class, basins.class_count, radius)

        def sum_task_flows(positions: range) -> sparse.csr_array:
            """Sum the flows from a range of the centres."""
            parts = search.iterate_shares(centres[positions.start : positions.stop])
            return _sum_flow_matrices((compute_flows(first, shares) for first, shares in parts), max_edge_count)

        task_count = max(1, work / self._pool.limits.basin_work_per_task)
        tasks = split_range(centres.size, math.ceil(centres.size / task_count))
        task_flows = self._pool.map_with_progress(label, "policies", sum_task_flows, tasks, len)
        return _sum_flow_matrices(task_flows, max_edge_count)


def _sum_flow_matrices(matrices: Iterable[sparse.csr_array], max_edge_count: int) -> sparse.csr_array:
    """Sum one or more matrices. Only those of a similar size are added, so the time is not quadratic in their count.

    Raises:
        AnalysisLimitError: As soon as a partial sum has more than ``max_edge_count`` entries.
    """
    partial_sums: list[sparse.csr_array] = []
    for matrix in matrices:
        partial_sums.append(matrix)
        while len(partial_sums) > 1 and partial_sums[-2].nnz <= 2 * partial_sums[-1].nnz:
            partial_sums.append(partial_sums.pop() + partial_sums.pop())
        if partial_sums[0].nnz > max_edge_count:
            raise AnalysisLimitError(f"There are more than {max_edge_count:,} edges, which is the limit.")
    return sum(reversed(partial_sums[:-1]), partial_sums[-1])


def _list_edges(flows: sparse.csr_array, total_by_source: Float64Array | IntegerArray) -> WeightedEdges:
    """Return the flows as sorted edges, each divided by the total of its source."""
    # Transposing twice is a radix sort, which is faster than sort_indices.
    edges = flows.tocsc().tocsr().tocoo()
    return WeightedEdges(edges.row, edges.col, np.minimum(edges.data / total_by_source[edges.row], 1))
