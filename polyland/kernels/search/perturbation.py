"""The perturbation of iterated local search: a uniform draw from the policies that are 1 to D moves away."""

from typing import NamedTuple

from polyland.array_types import BoolArray, DigitArray, Float64Array, Int32Array, Int64Array, UInt8Array, UInt64Array
from polyland.kernels.compiler import compile_inline, compile_kernel
from polyland.kernels.random_numbers import draw_integer, draw_uniform
from polyland.kernels.search.operators import try_move
from polyland.kernels.search.scoring import NO_ROW, find_table_row, load_table_policy
from polyland.kernels.search.state import MoveTable, ScoreTable


class PerturbationWorkspace(NamedTuple):
    """The distances between digits, and one thread's scratch space."""

    max_distance: int
    graph_by_entry: Int64Array
    """(entry_count,) The index of each entry's matrix in ``digit_distances``."""
    digit_distances: UInt8Array
    """(graph_count, max_radix, max_radix)"""
    ball_sizes: Float64Array
    """(entry_count + 1, max_distance + 1) At [e, d]: the ways to change the entries from e on by at most d moves."""
    row_queue: Int32Array
    """(row_count,) Only for a table with missing policies."""
    is_row_queued: BoolArray
    """(row_count,) All false between perturbations."""


@compile_inline
def _count_ball_sizes(radices: Int64Array, workspace: PerturbationWorkspace, policy: DigitArray) -> None:
    """Fill ``workspace.ball_sizes`` for the centre ``policy``."""
    ball_sizes = workspace.ball_sizes
    for radius in range(workspace.max_distance + 1):
        ball_sizes[radices.size, radius] = 1.0
    for entry in range(radices.size - 1, -1, -1):
        graph = workspace.graph_by_entry[entry]
        for radius in range(workspace.max_distance + 1):
            size = 0.0
            for digit in range(radices[entry]):
                distance = workspace.digit_distances[graph, policy[entry], digit]
                if distance <= radius:
                    size += ball_sizes[entry + 1, radius - distance]
            ball_sizes[entry, radius] = size


@compile_inline
def _perturb_in_complete_space(
    radices: Int64Array, workspace: PerturbationWorkspace, random_state: UInt64Array, policy: DigitArray
) -> None:
    """Draw each digit in proportion to the number of its completions, and redraw if the result is the centre."""
    _count_ball_sizes(radices, workspace, policy)
    radius = workspace.max_distance
    while radius == workspace.max_distance:
        for entry in range(radices.size):
            graph = workspace.graph_by_entry[entry]
            centre_digit = policy[entry]
            threshold = draw_uniform(random_state) * workspace.ball_sizes[entry, radius]
            for digit in range(radices[entry]):
                distance = workspace.digit_distances[graph, centre_digit, digit]
                if distance <= radius:
                    threshold -= workspace.ball_sizes[entry + 1, radius - distance]
                    if threshold < 0:
                        policy[entry] = digit
                        radius -= distance
                        break
            if radius == 0:
                break


@compile_inline
def _perturb_among_present_policies(
    moves: MoveTable, table: ScoreTable, workspace: PerturbationWorkspace, random_state: UInt64Array, policy: DigitArray
) -> None:
    """List the ball by breadth-first search, and draw from it. A policy that has no neighbour is not changed."""
    queue = workspace.row_queue
    queue[0] = find_table_row(table, moves.radices, policy)
    workspace.is_row_queued[queue[0]] = True
    head = 0
    tail = 1
    for _ in range(workspace.max_distance):
        layer_end = tail
        while head < layer_end:
            load_table_policy(table, moves.radices, queue[head], policy)
            head += 1
            for move in range(moves.entries.size):
                digit = policy[moves.entries[move]]
                if try_move(moves, policy, move):
                    row = find_table_row(table, moves.radices, policy)
                    policy[moves.entries[move]] = digit
                    if row != NO_ROW and not workspace.is_row_queued[row]:
                        workspace.is_row_queued[row] = True
                        queue[tail] = row
                        tail += 1
    for index in range(tail):
        workspace.is_row_queued[queue[index]] = False
    if tail > 1:
        load_table_policy(table, moves.radices, queue[1 + draw_integer(random_state, tail - 1)], policy)


@compile_kernel
def perturb_policy(
    moves: MoveTable, table: ScoreTable, workspace: PerturbationWorkspace, random_state: UInt64Array, policy: DigitArray
) -> None:
    """Replace ``policy`` with a uniformly random other policy within ``workspace.max_distance`` moves.

    In a table with missing policies, only the moves between present policies count.
    """
    if table.row_keys.size:
        _perturb_among_present_policies(moves, table, workspace, random_state, policy)
    else:
        _perturb_in_complete_space(moves.radices, workspace, random_state, policy)
