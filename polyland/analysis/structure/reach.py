"""Each LONN's reach: the count of policies that have a path to it along which the fitness never worsens.

This is the transitive closure by bitsets (Purdom 1970). Example: on the line 2, 0, 1 each LONN has a reach of 2.

Counts can exceed 64 bits. They are held as limbs: 32-bit digits in int64, lowest first, which add without a carry.
"""

from collections.abc import Iterable
from functools import partial

import numpy as np

from polyland.analysis.structure.errors import AnalysisLimitError
from polyland.analysis.structure.network_graph import NetworkEdges
from polyland.array_types import Int64Array
from polyland.execution.pool import Pool, split_range
from polyland.kernels.dag_traversal import BYTES_PER_WORD, accumulate_byte_histograms, propagate_bitsets
from polyland.store.networks import NetworkArrays

_LIMB_BITS = 32
_LIMB_BYTES = 4
_WORD_BITS = 64
_MAX_WORDS_PER_NODE = 16
_WORK_PER_NODE = 8
"""The cost of a node, relative to that of an edge."""
_BYTE_VALUE_COUNT = 256
_BITS_BY_BYTE_VALUE = np.unpackbits(
    np.arange(_BYTE_VALUE_COUNT, dtype=np.uint8)[:, None], axis=1, bitorder="little"
).astype(np.int64)
"""(256, 8) the bits of each byte value, lowest first."""


def convert_to_limbs(counts: Iterable[int], max_count: int) -> Int64Array:
    """Return counts of at most ``max_count`` as limbs, with one row per count."""
    limb_count = max_count.bit_length() // _LIMB_BITS + 1
    data = b"".join(count.to_bytes(_LIMB_BYTES * limb_count, "little") for count in counts)
    return np.frombuffer(data, "<u4").reshape(-1, limb_count).astype(np.int64)


def _convert_from_limbs(limbs: list[int]) -> int:
    """Return the value of some limbs, each of which may exceed 32 bits."""
    return sum(limb << (_LIMB_BITS * index) for index, limb in enumerate(limbs))


def compute_reach(networks: NetworkArrays, size_limbs: Int64Array, edges: NetworkEdges, pool: Pool) -> list[int]:
    """Compute the reach of each LONN.

    Args:
        size_limbs: (network_count + 1, limb_count) the size of each network.

    Raises:
        AnalysisLimitError: If the work exceeds ``Limits.max_reach_work``.
    """
    node_count = size_limbs.shape[0]
    lonns = networks.lonns
    # Most LONNs of a sparse table have at most one predecessor. The reach of such a LONN is its own size plus the
    # reach of that predecessor, which several LONNs may share. Node 0, of size 0, represents no predecessor.
    predecessor = np.zeros(node_count, edges.source.dtype)
    predecessor[edges.target] = edges.source
    has_many_predecessors = np.bincount(edges.target, minlength=node_count)[lonns] > 1
    queries, query_index = np.unique(np.where(has_many_predecessors, lonns, predecessor[lonns]), return_inverse=True)

    edge_count = edges.source.size
    if queries.size * (edge_count + _WORK_PER_NODE * node_count) > pool.limits.max_reach_work:
        raise AnalysisLimitError(f"{lonns.size:,} LONNs over {edge_count:,} edges are past the limit for reach.")

    words_per_node = int(np.clip(pool.limits.reach_words_per_task // node_count, 1, _MAX_WORDS_PER_NODE))
    query_blocks = []
    for block in split_range(queries.size, _WORD_BITS * words_per_node):
        query_blocks.append(queries[block.start : block.stop])
    task = partial(_sum_ancestor_sizes, size_limbs, edges)
    block_totals = pool.map_with_progress("Finding each LONN's reach", "networks", task, query_blocks, len)
    reach_limbs = np.concatenate(list(block_totals))[query_index]
    reach_limbs += np.where(has_many_predecessors[:, None], 0, size_limbs[lonns])
    return [_convert_from_limbs(limbs) for limbs in reach_limbs.tolist()]


def _sum_ancestor_sizes(size_limbs: Int64Array, edges: NetworkEdges, nodes: Int64Array) -> Int64Array:
    """Return, for each of ``nodes``, the total size of the node and its ancestors, as one row of limbs."""
    node_count, limb_count = size_limbs.shape
    word_count = (nodes.size + _WORD_BITS - 1) // _WORD_BITS
    bitsets = np.zeros((node_count, word_count), np.uint64)
    is_nonempty = np.zeros(node_count, bool)
    bit_index = np.arange(nodes.size, dtype=np.uint64)
    bitsets[nodes, bit_index // _WORD_BITS] = 1 << (bit_index % _WORD_BITS)
    is_nonempty[nodes] = True
    propagate_bitsets(edges.source, edges.target, bitsets, is_nonempty)

    histograms = np.zeros((limb_count, BYTES_PER_WORD * word_count, _BYTE_VALUE_COUNT), np.int64)
    accumulate_byte_histograms(bitsets, np.flatnonzero(is_nonempty), size_limbs, histograms)
    total_by_bit = (histograms @ _BITS_BY_BYTE_VALUE).reshape(limb_count, -1)
    return total_by_bit.T[: nodes.size]
