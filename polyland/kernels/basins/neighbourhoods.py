"""Kernels that list a row's neighbours, and search the rows within some moves of it.

Example: on the line 0 - 1 - 2 - 3, the rows 1 to 2 moves from row 1 are 0, 2 and 3. Each has the share 1/3.
"""

from typing import NamedTuple

import numpy as np

from polyland.array_types import Float64Array, Int32Array, Int64Array
from polyland.kernels.compiler import compile_inline, compile_kernel, to_int64


class NeighbourGraph(NamedTuple):
    """What each move adds to a row's number: by entry and digit for a complete space, and otherwise by row."""

    radices: Int64Array  # (entry_count,) from the last entry to the first; empty if the moves are listed by row
    move_offsets: Int64Array  # (letter_count + 1,) or (row_count + 1,) the index of the first move of each
    row_deltas: Int32Array  # (move_count,)


class RowGroups(NamedTuple):
    """The rows, sorted by a label. Those with label k are ``rows[offsets[k] : offsets[k + 1]]``, in order."""

    offsets: Int64Array  # (label_count + 1,)
    rows: Int32Array  # (row_count,)


class BallWorkspace(NamedTuple):
    """The buffers of one thread for ``sum_ball_shares``."""

    neighbours: Int32Array  # (max_degree,)
    queue: Int32Array  # (row_count + max_degree,)
    last_centre: Int32Array  # (row_count,) 1 + the last centre whose search visited each row; zeros at first
    share_by_class: Float64Array  # (class_count,) zeros between calls
    source: Int32Array  # (capacity,) with a capacity above class_count. These three receive the results
    target: Int32Array  # (capacity,)
    share: Float64Array  # (capacity,)


@compile_inline
def _append_moves(graph: NeighbourGraph, row: int, list_index: int, neighbours: Int32Array, count: int) -> int:
    """Append the rows to which one list of moves leads, and return the new count of ``neighbours``."""
    for move in range(graph.move_offsets[list_index], graph.move_offsets[list_index + 1]):
        neighbours[np.uint64(count)] = row + graph.row_deltas[np.uint64(move)]
        count += 1
    return count


@compile_kernel
def list_neighbours(graph: NeighbourGraph, row: int, neighbours: Int32Array) -> int:
    """Write the neighbours of ``row`` to ``neighbours``, and return their count."""
    if not graph.radices.size:
        return _append_moves(graph, row, row, neighbours, 0)
    count = 0
    first_letter = 0
    remaining_digits = np.uint32(row)
    for radix in graph.radices:
        digit = to_int64(remaining_digits % np.uint32(radix))
        remaining_digits = np.uint32(remaining_digits // np.uint32(radix))
        count = _append_moves(graph, row, first_letter + digit, neighbours, count)
        first_letter += radix
    return count


@compile_kernel
def sort_rows_by_label(label: Int32Array, next_position: Int64Array, rows: Int32Array) -> None:
    """Run the second pass of a counting sort. ``next_position`` starts as the offsets of ``RowGroups``."""
    for row in range(label.size):
        rows[next_position[label[row]]] = row
        next_position[label[row]] += 1


@compile_inline
def _search_ball(graph: NeighbourGraph, centre: int, radius: int, workspace: BallWorkspace) -> int:
    """Write the rows 1 to ``radius`` moves from ``centre`` to the queue, breadth first, and return their count."""
    queue = workspace.queue
    last_centre = workspace.last_centre
    count = list_neighbours(graph, centre, queue)
    if radius == 1:
        return count
    mark = centre + 1
    last_centre[centre] = mark
    for index in range(count):
        last_centre[queue[index]] = mark
    expanded_count = 0
    for _ in range(radius - 1):
        frontier_end = count
        for index in range(expanded_count, frontier_end):
            for neighbour_index in range(list_neighbours(graph, to_int64(queue[index]), workspace.neighbours)):
                neighbour = np.uint64(workspace.neighbours[neighbour_index])
                # Branch-free: the next write replaces a row that was visited before.
                queue[np.uint64(count)] = neighbour
                count += last_centre[neighbour] != mark
                last_centre[neighbour] = mark
        expanded_count = frontier_end
    return count


@compile_kernel
def sum_ball_shares(
    graph: NeighbourGraph,
    centres: Int32Array,
    row_class: Int32Array,
    radius: int,
    workspace: BallWorkspace,
) -> tuple[int, int]:
    """Sum, by the class of a centre, each class's share of the rows that are 1 to ``radius`` moves from the centre.

    A centre with no neighbour counts as its own neighbour. The kernel returns early when the result buffers are full.

    Args:
        centres: Distinct rows, sorted by class. With a radius above 1, a workspace takes each row only once.
        row_class: (row_count,) each row's class.
        workspace: Receives one (source class, target class, summed share) for each positive sum.

    Returns:
        The count of finished centres, and the count of results.
    """
    share_by_class = workspace.share_by_class
    result_count = 0
    position = 0
    while position < centres.size and result_count + share_by_class.size < workspace.target.size:
        source_class = row_class[centres[position]]
        first_result = result_count
        while position < centres.size and row_class[centres[position]] == source_class:
            centre = to_int64(centres[position])
            position += 1
            ball_size = _search_ball(graph, centre, radius, workspace)
            if not ball_size:
                workspace.queue[0] = centre
                ball_size = 1
            share = 1 / ball_size
            for index in range(ball_size):
                target_class = np.uint64(row_class[np.uint64(workspace.queue[index])])
                workspace.target[np.uint64(result_count)] = target_class
                result_count += share_by_class[target_class] == 0
                share_by_class[target_class] += share
        for index in range(first_result, result_count):
            workspace.source[index] = source_class
            workspace.share[index] = share_by_class[workspace.target[index]]
            share_by_class[workspace.target[index]] = 0
    return position, result_count


@compile_kernel
def count_triangles(
    offsets: Int64Array, lower_neighbours: Int32Array, first_node: int, stop_node: int, triangle_count: Int64Array
) -> None:
    """Count each node's triangles in an undirected graph, among those whose highest node is in a range.

    Args:
        offsets: (node_count + 1,) the index of each node's first neighbour.
        lower_neighbours: (edge_count,) each node's neighbours that have a lower number.
        triangle_count: (2, node_count) zeros on entry. The first row receives the counts, and the second is a buffer.
    """
    total = triangle_count[0]
    is_adjacent = triangle_count[1]
    for highest in range(first_node, stop_node):
        for edge in range(offsets[highest], offsets[highest + 1]):
            is_adjacent[lower_neighbours[edge]] = 1
        for edge in range(offsets[highest], offsets[highest + 1]):
            middle = lower_neighbours[edge]
            count = 0
            for second_edge in range(offsets[middle], offsets[middle + 1]):
                lowest = np.uint64(lower_neighbours[np.uint64(second_edge)])
                closes_triangle = is_adjacent[lowest]
                total[lowest] += closes_triangle
                count += closes_triangle
            total[middle] += count
            total[highest] += count
        for edge in range(offsets[highest], offsets[highest + 1]):
            is_adjacent[lower_neighbours[edge]] = 0
