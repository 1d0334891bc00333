"""Kernels that iterate over the neighbour pairs of an in-memory landscape, which has one row per policy.

Every kernel takes the pairs as spans, in the parameters ``left``, ``right`` (span_count,) int64 and ``width``: row
``left[k] + i`` is a neighbour of row ``right[k] + i`` for each i below ``width``. A kernel that selects pairs writes
them to ``pairs`` (capacity, 2) int32 and returns their count.

Rows are cast to uint64, so that numba omits its check for negative indices.
"""

import numpy as np
from numpy.typing import NDArray

from polyland.array_types import Float64Array, Int32Array, Int64Array
from polyland.kernels.compiler import compile_kernel
from polyland.kernels.connected_components import register_pair


@compile_kernel
def collect_network_edges(
    left: Int64Array,
    right: Int64Array,
    width: int,
    pairs: Int32Array,
    network: Int32Array,
    score: Float64Array,
    pair_sums: Float64Array,
    recent_pairs: Int64Array,
) -> int:
    """Collect the pairs of adjacent networks, and accumulate statistics of the non-neutral neighbour pairs.

    Args:
        pairs: Receives (worse network, better network). A pair can occur more than once.
        network: (row_count,) each row's network. A network with a lower number is never worse.
        score: (network_count + 1,) each network's score.
        pair_sums: (2,) accumulates the count of non-neutral pairs, and the sum of their squared score differences.
        recent_pairs: (RECENT_PAIR_COUNT,) the cache of ``register_pair``, which filters most duplicates.

    Returns:
        The count of pairs written.
    """
    pair_count = 0
    non_neutral_count = 0
    squared_difference_sum = 0.0
    for span in range(left.size):
        for offset in range(width):
            left_row = np.uint64(left[span] + offset)
            right_row = np.uint64(right[span] + offset)
            left_network = network[left_row]
            right_network = network[right_row]
            if left_network != right_network:
                non_neutral_count += 1
                squared_difference_sum += (score[left_network] - score[right_network]) ** 2
                worse_network = max(left_network, right_network)
                better_network = min(left_network, right_network)
                if register_pair(recent_pairs, worse_network, better_network):
                    pairs[pair_count, 0] = worse_network
                    pairs[pair_count, 1] = better_network
                    pair_count += 1
    pair_sums[0] += non_neutral_count
    pair_sums[1] += squared_difference_sum
    return pair_count


@compile_kernel
def relax_distances(left: Int64Array, right: Int64Array, width: int, distance: NDArray[np.int16]) -> None:
    """Relax every pair in both directions, as in the Bellman-Ford algorithm with unit weights.

    Args:
        distance: (row_count,) each value is lowered to at most one more than its neighbour's.
    """
    for span in range(left.size):
        for offset in range(width):
            left_row = np.uint64(left[span] + offset)
            right_row = np.uint64(right[span] + offset)
            left_distance = distance[left_row]
            right_distance = distance[right_row]
            distance[left_row] = min(left_distance, right_distance + 1)
            distance[right_row] = min(right_distance, left_distance + 1)
