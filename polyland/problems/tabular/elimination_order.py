"""Chooses the order in which a model's Bellman equations are eliminated, and bounds the size of their factors.

The order is that of minimum degree (Tinney and Walker 1967), in the undirected graph of the state classes under all
actions. A policy's chain has several nodes for a class, but no edge that this graph lacks. So one order and one bound
serve every policy.

Example: in a star, the leaves come first and nothing fills in. The centre first would connect every pair of leaves.
"""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from polyland.array_types import Int64Array
from polyland.errors import LimitError, format_option
from polyland.kernels.episodes.traversal import KernelModel

MAX_FACTOR_SIZE = 20_000_000
"""The maximum number of weights in the triangular factor. Each takes 20 bytes."""

_MAX_ADJACENCY_SIZE = 8_000_000
"""Bounds the memory of the ordering. The classes that remain when their sets hold more elements count as a clique."""
_MIN_DENSE_DEGREE = 128
_DENSE_SHARE = 0.25
"""The remaining classes count as a clique once each is adjacent to this share, and to ``_MIN_DENSE_DEGREE``."""


class EliminationOrder(NamedTuple):
    """An order of the state classes, with bounds that hold for every policy."""

    rank: Int64Array  # (class_count,) each class's position in the order
    factor_size: int  # the number of weights in either triangular factor
    update_count: int  # the number of multiplications


def compute_elimination_order(
    model: KernelModel, first_states: Int64Array, node_counts: Int64Array
) -> EliminationOrder:
    """Order the classes of ``model.state_class``.

    Args:
        model: a stochastic model.
        first_states: (class_count,) a state of each class.
        node_counts: (class_count,) the maximum number of nodes that a policy gives each class.

    Raises:
        LimitError: the factor could exceed ``MAX_FACTOR_SIZE``.
    """
    adjacency = _build_adjacency(model, first_states)
    weights = node_counts.tolist()
    order: list[int] = []
    factor_size = 0
    update_count = 0
    for group, neighbours in find_minimum_degree_groups(adjacency):
        order.extend(group)
        group_size = sum(weights[state_class] for state_class in group)
        neighbour_size = sum(weights[state_class] for state_class in neighbours)
        for row_length in range(neighbour_size, neighbour_size + group_size):
            factor_size += row_length
            update_count += row_length**2
    if factor_size > MAX_FACTOR_SIZE:
        raise LimitError(
            f"With an infinite horizon, the Bellman equation of these {model.observation.size:,} states needs up to "
            f"{factor_size:,} coefficients. The limit is {MAX_FACTOR_SIZE:,}. "
            f"Give a finite {format_option('horizon')}.",
            "horizon",
        )
    return EliminationOrder(rank=np.argsort(order), factor_size=factor_size, update_count=update_count)


def _build_adjacency(model: KernelModel, first_states: Int64Array) -> dict[int, set[int]]:
    """Return, for each class, the other classes to or from which some action leads."""
    class_count = first_states.size
    # The terminal state is treated as one more class, which is then dropped.
    class_by_target = np.append(model.state_class, class_count)
    state_offsets = model.transition_offsets[:: model.action_count].tolist()
    adjacency: dict[int, set[int]] = {state_class: set() for state_class in range(class_count)}
    for source, state in enumerate(first_states.tolist()):
        targets = model.target[state_offsets[state] : state_offsets[state + 1]]
        successors = set(class_by_target[targets].tolist()) - {source, class_count}
        adjacency[source] |= successors
        for successor in successors:
            adjacency[successor].add(source)
    return adjacency


def find_minimum_degree_groups(adjacency: dict[int, set[int]]) -> Iterator[tuple[list[int], set[int]]]:
    """Eliminate all classes from ``adjacency``. Yield each clique that goes at once, and its remaining neighbours."""
    heap = [(len(neighbours), state_class) for state_class, neighbours in adjacency.items()]
    heapq.heapify(heap)
    adjacency_size = sum(degree for degree, _ in heap)
    while adjacency:
        degree, pivot = heapq.heappop(heap)
        if pivot not in adjacency or len(adjacency[pivot]) != degree:
            continue  # The entry is stale.
        is_dense = degree >= max(_MIN_DENSE_DEGREE, _DENSE_SHARE * len(adjacency))
        if is_dense or adjacency_size > _MAX_ADJACENCY_SIZE:
            yield sorted(adjacency, key=lambda state_class: len(adjacency[state_class])), set()
            return

        clique = adjacency[pivot] | {pivot}
        adjacency_size -= sum(len(adjacency[member]) for member in clique)
        # A member with no neighbour outside the clique adds no further edge, and so goes with the pivot.
        group = sorted(member for member in clique if adjacency[member] <= clique)
        neighbours = clique.difference(group)
        for member in group:
            del adjacency[member]
        for member in neighbours:
            adjacent = adjacency[member]
            adjacent |= neighbours
            adjacent.difference_update(group, [member])
            adjacency_size += len(adjacent)
            heapq.heappush(heap, (len(adjacent), member))
        yield group, neighbours
