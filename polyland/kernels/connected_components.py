"""Contracts neighbouring policies of equal score to components, and finds the edges between components.

Neighbours are passed as *spans*: row ``left[k] + i`` is a neighbour of row ``right[k] + i`` for each i below ``width``.

Invariant: in the union-find forest ``parent``, a node's parent is never larger than the node. A root is thus its
component's smallest member, and components are numbered in that order. Paths are halved as in Tarjan and
van Leeuwen (1984).

Example: the scores 1, 1, 2, 1 in a line give the components 0, 0, 1, 2, of which 0 and 2 have a better neighbour.
"""

import numpy as np

from polyland.array_types import BoolArray, FloatArray, Int32Array, Int64Array, IntegerArray
from polyland.kernels.compiler import compile_inline, compile_kernel

RECENT_PAIR_COUNT = 1 << 12
"""The size of the direct-mapped cache of ``register_pair``."""

_HASH_MULTIPLIER = 40503
"""2^16 divided by the golden ratio, for Fibonacci hashing."""


@compile_inline
def find_root(parent: IntegerArray, node: int) -> int:
    """Return the root of ``node`` in the union-find forest ``parent``, and halve the path to it."""
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@compile_inline
def register_pair(recent_pairs: Int64Array, first: int, second: int) -> bool:
    """Insert an ordered pair of 32-bit integers into a cache, and return whether it was absent.

    The result is True for a new pair, and False for most duplicates. SQL drops the remaining duplicates.

    Args:
        recent_pairs: (RECENT_PAIR_COUNT,) the cache, which starts as zeros.
    """
    key = (np.int64(first) << 32) + second + 1  # The key 0 marks an empty slot.
    slot = (first * _HASH_MULTIPLIER + second) & (RECENT_PAIR_COUNT - 1)
    if recent_pairs[slot] == key:
        return False
    recent_pairs[slot] = key
    return True


@compile_kernel
def union_neutral_neighbours(
    score: FloatArray, left: Int64Array, right: Int64Array, width: int, parent: Int32Array, has_better: BoolArray
) -> None:
    """Union the neighbours of equal score, and flag each row that has a better neighbour.

    Args:
        score: (row_count,) higher is better.
        left: (span_count,) the first row of each span.
        right: (span_count,) the neighbour of that row.
        width: The number of rows in a span.
        parent: (row_count,) the union-find forest, updated in place.
        has_better: (row_count,) updated in place.
    """
    for span in range(left.size):
        # Unsigned indices spare numba's check for negative ones.
        left_start = np.uint64(left[span])
        right_start = np.uint64(right[span])
        tie_count = 0
        for offset in range(np.uint64(width)):  # This loop has no branch, so it is vectorised.
            left_row = left_start + np.uint64(offset)
            right_row = right_start + np.uint64(offset)
            left_score = score[left_row]
            right_score = score[right_row]
            has_better[left_row] |= left_score < right_score
            has_better[right_row] |= right_score < left_score
            tie_count += left_score == right_score
        if tie_count == 0:
            continue
        for offset in range(width):
            left_row = left_start + np.uint64(offset)
            right_row = right_start + np.uint64(offset)
            if score[left_row] == score[right_row] and parent[left_row] != parent[right_row]:
                left_root = find_root(parent, parent[left_row])
                right_root = find_root(parent, parent[right_row])
                root = min(left_root, right_root)
                parent[max(left_root, right_root)] = root
                parent[left_row] = root
                parent[right_row] = root


@compile_kernel
def label_components(parent: Int32Array, roots: Int32Array) -> int:
    """Label the components of a union-find forest, and return their count.

    Args:
        parent: (node_count,) the forest. It is overwritten with each node's component.
        roots: (node_count,) its first rows receive each component's root.
    """
    component_count = 0
    for node in range(parent.size):
        if parent[node] == node:
            roots[component_count] = node
            parent[node] = component_count
            component_count += 1
        else:
            parent[node] = parent[parent[node]]  # The parent is smaller, so it has its label already.
    return component_count


@compile_kernel
def find_neutral_edges(
    components: tuple[Int32Array, Int32Array],
    scores: tuple[FloatArray, FloatArray],
    has_better: tuple[BoolArray, BoolArray],
    left: Int64Array,
    right: Int64Array,
    width: int,
    recent_pairs: Int64Array,
    edges: Int32Array,
) -> int:
    """Write an edge for the neighbouring components of equal score, and flag the worse one of the other pairs.

    Each tuple holds the array of the left side of the spans, then that of the right side.

    Args:
        components: (row_count,) each row's component.
        scores: (component_count,) higher is better.
        has_better: (component_count,) updated in place.
        left: (span_count,) the first row of each span.
        right: (span_count,) the neighbour of that row.
        width: The number of rows in a span.
        recent_pairs: (RECENT_PAIR_COUNT,) the cache of ``register_pair``, which drops most duplicate edges.
        edges: (span_count * width, 2) receives the left and the right component.

    Returns:
        The number of edges.
    """
    left_components, right_components = components
    left_scores, right_scores = scores
    left_has_better, right_has_better = has_better
    edge_count = 0
    for span in range(left.size):
        for offset in range(width):
            left_component = left_components[np.uint64(left[span] + offset)]
            right_component = right_components[np.uint64(right[span] + offset)]
            if left_scores[left_component] < right_scores[right_component]:
                left_has_better[left_component] = True
            elif left_scores[left_component] > right_scores[right_component]:
                right_has_better[right_component] = True
            elif register_pair(recent_pairs, left_component, right_component):
                edges[edge_count, 0] = left_component
                edges[edge_count, 1] = right_component
                edge_count += 1
    return edge_count


@compile_kernel
def aggregate_components(
    row_component: Int32Array,
    row_completed: BoolArray,
    row_has_better: BoolArray,
    size: Int32Array,
    completing_count: Int32Array,
    has_better: BoolArray,
) -> None:
    """Accumulate the first three arrays, of shape (row_count,), into the last three, of shape (component_count,)."""
    for row in range(row_component.size):
        component = row_component[row]
        size[component] += 1
        completing_count[component] += row_completed[row]
        has_better[component] |= row_has_better[row]


@compile_kernel
def find_present_pairs(
    indices: IntegerArray,
    block_size: int,
    first_offset: int,
    width: int,
    index_change: int,
    left: Int64Array,
    right: Int64Array,
) -> int:
    """Find the pairs of rows that one move connects, in a table with missing policies.

    Args:
        indices: (row_count,) the policy index of each row, ascending.
        block_size: The number of consecutive policies that share the entries before the one that the move changes.
        first_offset: The offset, in such a block, of the first policy to which the move applies.
        width: The number of consecutive policies in each block to which it applies.
        index_change: What the move adds to a policy index.
        left: (row_count,) receives the row before the move.
        right: (row_count,) receives the row after the move.

    Returns:
        The number of pairs.
    """
    pair_count = 0
    neighbour_row = 0
    block_end = 0
    span_start = 0
    for row in range(indices.size):
        if indices[row] >= block_end:
            block_start = indices[row] // block_size * block_size
            block_end = block_start + block_size
            span_start = block_start + first_offset
        # As an unsigned integer, a negative offset exceeds the width, so one comparison checks both bounds.
        if np.uint64(indices[row] - span_start) < np.uint64(width):
            neighbour_index = indices[row] + index_change
            while neighbour_row < indices.size - 1 and indices[neighbour_row] < neighbour_index:
                neighbour_row += 1
            # The pair is always written, and counted only if it is present. A branch here would be unpredictable.
            left[pair_count] = row
            right[pair_count] = neighbour_row
            pair_count += indices[neighbour_row] == neighbour_index
    return pair_count
