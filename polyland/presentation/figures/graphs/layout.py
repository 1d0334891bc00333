"""The horizontal positions of a graph's nodes."""

from collections.abc import Iterable, Mapping, Sequence

import networkx as nx
import numpy as np

from polyland.presentation.figures.graphs.model import Edge

_LAYOUT_SEED = 1
_NOMINAL_WIDTH_POINTS = 380
_NOMINAL_HEIGHT_POINTS = 240
"""With the width, the approximate size of the area that the nodes span. Overlaps are judged in it."""
_NODE_GAP_POINTS = 3
_POSITION_DIGITS = 4


def sort_nodes_by_spring_layout(numbers: Iterable[int], edges: Sequence[Edge]) -> list[int]:
    """Return the nodes by their x coordinate in a seeded spring layout, which keeps adjacent nodes close."""
    graph = nx.Graph()
    graph.add_nodes_from(numbers)
    graph.add_edges_from((edge.source, edge.target) for edge in edges)
    positions = nx.spring_layout(graph, seed=_LAYOUT_SEED, method="force")
    return sorted(graph, key=lambda number: positions[number][0])


def compute_x_values(
    column_order: Sequence[int], y_by_number: Mapping[int, float], areas: Mapping[int, float]
) -> dict[int, float]:
    """Return an x in [0, 1] for each node: the nearest to its column at which it overlaps the earlier nodes least.

    Args:
        column_order: The node numbers, from left to right.
        y_by_number: Each node's y, best node first.
        areas: The area of each node's marker, in square points.
    """
    column_by_number = {number: column for column, number in enumerate(column_order)}
    y_values = np.array(list(y_by_number.values()))
    heights = _NOMINAL_HEIGHT_POINTS * (y_values - y_values.min()) / (np.ptp(y_values) or 1)
    radii = np.sqrt([areas[number] for number in y_by_number]) / 2
    candidates = np.linspace(0, 1, _NOMINAL_WIDTH_POINTS + 1)

    x_values = np.zeros(len(y_values))
    for index, number in enumerate(y_by_number):
        required_distances = radii[index] + radii[:index] + _NODE_GAP_POINTS
        y_distances = abs(heights[index] - heights[:index])
        is_near = y_distances < required_distances
        x_distances = _NOMINAL_WIDTH_POINTS * (candidates[:, None] - x_values[:index][is_near])
        distances = np.hypot(x_distances, y_distances[is_near])
        overlaps = (required_distances[is_near] - distances).max(axis=1, initial=0)
        preferred_x = (column_by_number[number] + 0.5) / len(y_values)
        ranking = np.lexsort((abs(candidates - preferred_x), overlaps))
        x_values[index] = candidates[ranking[0]]
    return dict(zip(y_by_number, x_values.round(_POSITION_DIGITS).tolist(), strict=True))
