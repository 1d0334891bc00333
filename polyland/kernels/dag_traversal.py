"""Kernels that traverse a directed acyclic graph whose edges lead to better nodes, and whose sinks are the LONNs.

The graph is an edge list, in the parameters ``source`` and ``target`` (edge_count,) int32.

Invariant: all the edges out of a node precede every edge into it. That is a topological order (Kahn 1962), which
sorting by the worse network gives.

Example: with the edges 3 -> 1, 4 -> 2 and 4 -> 3 and the LONNs 1 and 2, node 3 reaches the LONN 1, and node 4 reaches
both.
"""

import numpy as np

from polyland.array_types import BoolArray, Int32Array, Int64Array, UInt64Array
from polyland.kernels.compiler import compile_kernel
from polyland.kernels.connected_components import find_root

BITS_PER_BYTE = 8
BYTES_PER_WORD = 8
_BYTE_MASK = 0xFF


@compile_kernel
def propagate_bitsets(source: Int32Array, target: Int32Array, bitsets: UInt64Array, is_nonempty: BoolArray) -> None:
    """Replace each node's bitset by the union of the bitsets of all the nodes that are reachable from it.

    Args:
        bitsets: (node_count, word_count), updated in place.
        is_nonempty: (node_count,) whether a node's bitset has a set bit, updated in place.
    """
    for edge in range(source.size):
        if is_nonempty[target[edge]]:
            source_bitset = bitsets[source[edge]]
            target_bitset = bitsets[target[edge]]
            is_nonempty[source[edge]] = True
            for word_index in range(source_bitset.size):
                source_bitset[word_index] |= target_bitset[word_index]


@compile_kernel
def accumulate_byte_histograms(
    bitsets: UInt64Array, nodes: Int64Array, weights: Int64Array, histograms: Int64Array
) -> None:
    """Build a weighted histogram of the values of each byte of the bitsets.

    Args:
        bitsets: (node_count, word_count).
        nodes: (selected_count,) the nodes to include.
        weights: (node_count, limb_count) each node's weight, as a multiple-precision integer.
        histograms: (limb_count, 8 * word_count, 256) accumulates the weights, by byte index and byte value. Words that
            are zero are skipped, so the bin of the value 0 is incomplete.
    """
    for limb in range(weights.shape[1]):
        histogram = histograms[limb]
        for node in nodes:
            weight = weights[node, limb]
            if not weight:
                continue
            for word_index in range(bitsets.shape[1]):
                word = bitsets[node, word_index]
                if not word:
                    continue
                for byte_index in range(BYTES_PER_WORD):
                    byte = (word >> np.uint64(BITS_PER_BYTE * byte_index)) & np.uint64(_BYTE_MASK)
                    histogram[BYTES_PER_WORD * word_index + byte_index, byte] += weight


@compile_kernel
def build_barrier_tree(
    source: Int32Array,
    target: Int32Array,
    level: Int32Array,
    parent: Int32Array,
    merge_target: Int32Array,
    saddle: Int32Array,
    merged_roots: Int32Array,
) -> None:
    """Build the barrier tree (Flamm et al. 2002), by merging the components of the superlevel sets, best level first.

    All the arrays after the edge list have the shape (network_count + 1,).

    Args:
        level: Each network's fitness rank.
        parent: The union-find forest. On entry each network is its own parent.
        merge_target: Zeros on entry. Receives the best network of the first component that contains both the network
            and one with a lower number, and stays 0 if there is none.
        saddle: Zeros on entry. Receives a network of the level at which that component forms.
        merged_roots: A buffer for the roots that are merged at the current level.
    """
    merged_count = 0
    for edge in range(source.size):
        source_root = find_root(parent, source[edge])
        target_root = find_root(parent, target[edge])
        if source_root != target_root:
            worse_root = max(source_root, target_root)
            parent[worse_root] = min(source_root, target_root)
            merged_roots[merged_count] = worse_root
            merged_count += 1
        is_last_of_level = edge + 1 == source.size or level[source[edge + 1]] != level[source[edge]]
        if is_last_of_level:
            for network in merged_roots[:merged_count]:
                merge_target[network] = find_root(parent, network)
                saddle[network] = source[edge]
            merged_count = 0
