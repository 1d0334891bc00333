"""The clustering coefficient of the LON (Watts and Strogatz 1998), which ignores its weights and self-loops.

Example: in a triangle with a fourth node attached to one corner, the coefficients are 1, 1, 1/3 and 0.
"""

import math

import numpy as np

from polyland.analysis.structure.errors import AnalysisLimitError
from polyland.analysis.structure.funnels import WeightedEdges
from polyland.array_types import Int64Array
from polyland.execution.pool import Pool, split_range
from polyland.kernels.basins.neighbourhoods import count_triangles


def compute_mean_clustering(lon: WeightedEdges, lonn_count: int, pool: Pool) -> float:
    """Return the mean share of the pairs of a LONN's neighbours that are joined. It is 0 for a LONN with no such pair.

    Args:
        lon: Sorted by source. For each edge it has the reverse edge.

    Raises:
        AnalysisLimitError: If the work exceeds ``Limits.max_lon_work``.
    """
    is_descending = lon.target < lon.source
    lower_neighbours = lon.target[is_descending].astype(np.int32)
    lower_degree = np.bincount(lon.source[is_descending], minlength=lonn_count)
    higher_degree = np.bincount(lower_neighbours, minlength=lonn_count)
    work = int(lower_degree @ higher_degree)
    if not work:
        return 0.0
    if work > pool.limits.max_lon_work:
        raise AnalysisLimitError(f"{lon.source.size:,} edges of the LON are past the limit for its clustering.")
    offsets = np.append(0, lower_degree.cumsum())

    def count_range_triangles(lonns: range) -> Int64Array:
        """Count, by LONN, the triangles whose highest LONN is in ``lonns``."""
        counts = np.zeros((2, lonn_count), np.int64)
        count_triangles(offsets, lower_neighbours, lonns.start, lonns.stop, counts)
        return np.asarray(counts[0])

    task_count = math.ceil(work / pool.limits.basin_work_per_task)
    tasks = split_range(lonn_count, math.ceil(lonn_count / task_count))
    triangle_count = sum(pool.map_with_progress("Counting triangles", "LONNs", count_range_triangles, tasks, len))
    degree = lower_degree + higher_degree
    pair_count = degree * (degree - 1) // 2
    return float(np.mean(triangle_count / np.maximum(pair_count, 1)))
