"""Builds the Markov chain of best-improvement hill climbing, with the rows that have equal futures lumped to classes.

The networks are visited from the best down, so every move leads to a row that has its class, or stays on a *plateau*: a
connected set of rows that have no better neighbour, in a network that is no LONN. The LONNs are the first classes.

- A row or a plateau from which all moves lead to one class belongs to that class.
- Rows with a better neighbour share a class if their moves lead to the same classes equally often.
- A plateau is split by colour refinement into its coarsest equitable partition, which is lumpable (Kemeny and Snell
  1960). Its classes form one *block*. Every other class is a block by itself.

Example: on the line 2, 0, 0, 0, 0, 0, 1 the first and the last 0 belong to the LONNs beside them. The middle three are
a plateau, whose rows all differ in their moves, so they form a block of three classes.
"""

from typing import NamedTuple

import numpy as np

from polyland.array_types import Int32Array, Int64Array, UInt64Array
from polyland.kernels.basins.neighbourhoods import NeighbourGraph, RowGroups, list_neighbours
from polyland.kernels.cancellation import CANCEL_FLAG_INDEX, PROGRESS_INDEX
from polyland.kernels.compiler import compile_inline, compile_kernel, to_int64
from polyland.kernels.random_numbers import mix_bits

UNASSIGNED = -1
"""The class of a row that has none yet. While its plateau is refined, a row has ``_FIRST_COLOUR`` minus its colour."""
_FIRST_COLOUR = -2
_MAX_REFINEMENT_ROUNDS = 64
"""A plateau that needs more rounds is long and thin, and is not lumped."""
_MAX_SCANNED_ROWS_PER_SORTED_ROW = 16
_HASH_SALT = 1 << 40
"""Keeps class 0 from having the hash 0."""

# The indices of ``LumpedChain.counts``.
CLASS_COUNT = 0
BLOCK_COUNT = 1


class LumpedChain(NamedTuple):
    """The classes, and the moves of one row of each. A move that stays in its class is omitted."""

    counts: Int64Array  # (2,) how many classes and blocks there are
    block_offsets: Int64Array  # (block_count + 1,) the first class of each block
    transition_offsets: Int64Array  # (class_count + 1,) the first transition of each class
    target: Int32Array  # (transition_count,) a class of the same or an earlier block
    move_count: Int32Array  # (transition_count,) how many moves lead there
    plateau_size: Int32Array  # (class_count,) the count of the plateau's rows in the class, or 1 outside a plateau


class LumpingWorkspace(NamedTuple):
    """The buffers of ``lump_rows``. A hash table's size is a power of two, at least twice its count of keys."""

    neighbours: Int32Array  # (max_degree,)
    transition_by_class: Int64Array  # (row_count,) a sparse set: the last transition that led to each class
    class_table: Int32Array  # a hash table of classes, by their transitions; 0 is an empty slot
    plateau: Int32Array  # (max_network_size,) the rows of the current plateau
    colour: Int32Array  # (max_network_size,) the next colour of each of those rows
    colour_table: Int32Array  # a hash table of 1 + colour, by signature; 0 is an empty slot
    signature: UInt64Array  # (max_network_size,) by colour: the hash of its rows' last colour and of their moves
    representative: Int32Array  # (max_network_size,) by colour: one of its rows


@compile_inline
def _hash_class(class_index: int) -> np.uint64:
    """Return a term of the hash of a multiset of classes or colours, which is the sum of such terms."""
    return mix_bits(np.uint64(class_index + _HASH_SALT))


@compile_inline
def _find_pending_transition(chain: LumpedChain, workspace: LumpingWorkspace, target: int, end: int) -> int:
    """Return the transition to ``target`` among those of the next class, which end at ``end``, or -1."""
    transition = workspace.transition_by_class[target]
    is_pending = chain.transition_offsets[chain.counts[CLASS_COUNT]] <= transition < end
    if is_pending and chain.target[transition] == target:
        return to_int64(transition)
    return -1


@compile_inline
def _add_pending_move(chain: LumpedChain, workspace: LumpingWorkspace, target: int, end: int) -> int:
    """Count a move among the transitions of the next class, which end at ``end``. Return their new end."""
    transition = _find_pending_transition(chain, workspace, target, end)
    if transition >= 0:
        chain.move_count[transition] += 1
        return end
    workspace.transition_by_class[target] = end
    chain.target[end] = target
    chain.move_count[end] = 1
    return end + 1


@compile_inline
def _append_class(chain: LumpedChain, end: int) -> None:
    """Make the pending transitions, which end at ``end``, a class."""
    chain.counts[CLASS_COUNT] += 1
    chain.transition_offsets[chain.counts[CLASS_COUNT]] = end


@compile_inline
def _append_block(chain: LumpedChain) -> None:
    """Make the classes after the last block a block."""
    chain.counts[BLOCK_COUNT] += 1
    chain.block_offsets[chain.counts[BLOCK_COUNT]] = chain.counts[CLASS_COUNT]


@compile_inline
def _equals_pending_class(chain: LumpedChain, workspace: LumpingWorkspace, candidate: int, end: int) -> bool:
    """Return whether the class ``candidate`` has exactly the pending transitions, which end at ``end``."""
    start = chain.transition_offsets[candidate]
    candidate_end = chain.transition_offsets[candidate + 1]
    if candidate_end - start != end - chain.transition_offsets[chain.counts[CLASS_COUNT]]:
        return False
    for transition in range(start, candidate_end):
        pending = _find_pending_transition(chain, workspace, to_int64(chain.target[transition]), end)
        if pending < 0 or chain.move_count[pending] != chain.move_count[transition]:
            return False
    return True


@compile_inline
def _classify_improving_row(
    graph: NeighbourGraph,
    row: int,
    level: Int32Array,
    row_class: Int32Array,
    chain: LumpedChain,
    workspace: LumpingWorkspace,
) -> int:
    """Return the class of ``row``, which is added if it is new, or ``UNASSIGNED`` if no neighbour is better."""
    neighbours = workspace.neighbours
    degree = list_neighbours(graph, row, neighbours)
    best_level = level[row]
    for index in range(degree):
        best_level = min(best_level, level[np.uint64(neighbours[index])])
    if best_level == level[row]:
        return UNASSIGNED

    new_class = to_int64(chain.counts[CLASS_COUNT])
    start = to_int64(chain.transition_offsets[new_class])
    end = start
    signature = np.uint64(0)
    for index in range(degree):
        neighbour = np.uint64(neighbours[index])
        if level[neighbour] == best_level:
            target = to_int64(row_class[neighbour])
            signature += _hash_class(target)
            end = _add_pending_move(chain, workspace, target, end)
    if end - start == 1:
        return to_int64(chain.target[start])

    slot_mask = workspace.class_table.size - 1
    slot = to_int64(signature) & slot_mask
    while workspace.class_table[slot]:
        candidate = to_int64(workspace.class_table[slot])
        if _equals_pending_class(chain, workspace, candidate, end):
            return candidate
        slot = (slot + 1) & slot_mask
    workspace.class_table[slot] = new_class
    chain.plateau_size[new_class] = 1
    _append_class(chain, end)
    _append_block(chain)
    return new_class


@compile_inline
def _collect_plateau(
    graph: NeighbourGraph, first_row: int, level: Int32Array, row_class: Int32Array, workspace: LumpingWorkspace
) -> tuple[int, int]:
    """List the plateau of ``first_row`` in the workspace, and give its rows the first colour.

    Returns:
        Its size, and the only class to which its exits lead, or else ``UNASSIGNED``.
    """
    plateau = workspace.plateau
    plateau[0] = first_row
    row_class[first_row] = _FIRST_COLOUR
    size = 1
    lowest_exit = row_class.size
    highest_exit = UNASSIGNED
    position = 0
    while position < size:
        for index in range(list_neighbours(graph, to_int64(plateau[position]), workspace.neighbours)):
            neighbour = np.uint64(workspace.neighbours[index])
            if level[neighbour] != level[first_row]:
                continue
            neighbour_class = to_int64(row_class[neighbour])
            if neighbour_class == UNASSIGNED:
                row_class[neighbour] = _FIRST_COLOUR
                plateau[size] = neighbour
                size += 1
            elif neighbour_class >= 0:
                lowest_exit = min(lowest_exit, neighbour_class)
                highest_exit = max(highest_exit, neighbour_class)
        position += 1
    return size, lowest_exit if lowest_exit == highest_exit else UNASSIGNED


@compile_inline
def _sort_plateau(network_rows: Int32Array, size: int, row_class: Int32Array, plateau: Int32Array) -> None:
    """Sort the rows of a plateau that is much of its network, so that passes over it read memory in order."""
    if size * _MAX_SCANNED_ROWS_PER_SORTED_ROW < network_rows.size:
        return
    position = 0
    for row in network_rows:
        if row_class[row] == _FIRST_COLOUR:
            plateau[position] = row
            position += 1


@compile_inline
def _refine_colours(
    graph: NeighbourGraph, size: int, level: Int32Array, row_class: Int32Array, workspace: LumpingWorkspace
) -> int:
    """Split the plateau's colours by the multiset of each row's neighbours, and return the new count of colours.

    Multisets are compared by a hash of 64 bits. A collision in one round is corrected by the next.
    """
    slot_count = 2
    while slot_count < 2 * size:
        slot_count *= 2
    for slot in range(slot_count):
        workspace.colour_table[slot] = 0
    colour_count = 0
    for position in range(size):
        row = to_int64(workspace.plateau[position])
        signature = mix_bits(_hash_class(to_int64(row_class[row])))
        for index in range(list_neighbours(graph, row, workspace.neighbours)):
            neighbour = np.uint64(workspace.neighbours[index])
            signature += _hash_class(to_int64(row_class[neighbour])) * np.uint64(level[neighbour] == level[row])
        slot = to_int64(signature) & (slot_count - 1)
        while workspace.colour_table[slot] and workspace.signature[workspace.colour_table[slot] - 1] != signature:
            slot = (slot + 1) & (slot_count - 1)
        if not workspace.colour_table[slot]:
            workspace.signature[colour_count] = signature
            workspace.representative[colour_count] = row
            colour_count += 1
            workspace.colour_table[slot] = colour_count
        workspace.colour[position] = workspace.colour_table[slot] - 1
    for position in range(size):
        row_class[workspace.plateau[position]] = _FIRST_COLOUR - workspace.colour[position]
    return colour_count


@compile_inline
def _colour_plateau(
    graph: NeighbourGraph,
    size: int,
    level: Int32Array,
    row_class: Int32Array,
    workspace: LumpingWorkspace,
    cancellation: Int64Array,
) -> int:
    """Refine the plateau's colours until they are stable, or give each row its own. Return the count of colours."""
    previous_count = 1
    for _ in range(_MAX_REFINEMENT_ROUNDS):
        colour_count = _refine_colours(graph, size, level, row_class, workspace)
        if colour_count == previous_count:
            return colour_count
        if 2 * colour_count > size or cancellation[CANCEL_FLAG_INDEX]:
            break
        previous_count = colour_count
    for position in range(size):
        workspace.colour[position] = position
        workspace.representative[position] = workspace.plateau[position]
    return size


@compile_inline
def _append_plateau(
    graph: NeighbourGraph,
    size: int,
    colour_count: int,
    level: Int32Array,
    row_class: Int32Array,
    chain: LumpedChain,
    workspace: LumpingWorkspace,
) -> bool:
    """Append the coloured plateau as a block, with a class for each colour. Return False if the chain is full."""
    first_class = to_int64(chain.counts[CLASS_COUNT])
    for position in range(size):
        class_index = first_class + workspace.colour[position]
        row_class[workspace.plateau[position]] = class_index
        chain.plateau_size[class_index] += 1
    for colour in range(colour_count):
        row = to_int64(workspace.representative[colour])
        end = to_int64(chain.transition_offsets[first_class + colour])
        if end + workspace.neighbours.size > chain.target.size:
            return False
        for index in range(list_neighbours(graph, row, workspace.neighbours)):
            neighbour = workspace.neighbours[index]
            if level[neighbour] == level[row] and row_class[neighbour] != row_class[row]:
                end = _add_pending_move(chain, workspace, to_int64(row_class[neighbour]), end)
        _append_class(chain, end)
    _append_block(chain)
    return True


@compile_kernel
def lump_rows(
    graph: NeighbourGraph,
    members: RowGroups,
    level: Int32Array,
    row_class: Int32Array,
    chain: LumpedChain,
    workspace: LumpingWorkspace,
    cancellation: Int64Array,
) -> bool:
    """Give every row a class, and append the new classes to ``chain``. Return False if it is full, or if cancelled.

    Args:
        members: The rows by network.
        level: (row_count,) each row's fitness rank. A lower rank is better.
        row_class: (row_count,) on entry, the class of each row of a LONN, and otherwise ``UNASSIGNED``.
        chain: Holds the LONNs on entry, each as a block. Its ``plateau_size`` is zero elsewhere.
    """
    for network in range(members.offsets.size - 1):
        rows = members.rows[members.offsets[network] : members.offsets[network + 1]]
        for row in rows:
            if row_class[row] != UNASSIGNED:
                continue
            free_count = chain.target.size - chain.transition_offsets[chain.counts[CLASS_COUNT]]
            if free_count < workspace.neighbours.size or cancellation[CANCEL_FLAG_INDEX]:
                return False
            row_class[row] = _classify_improving_row(graph, to_int64(row), level, row_class, chain, workspace)
            cancellation[PROGRESS_INDEX] += row_class[row] != UNASSIGNED

        for row in rows:
            if row_class[row] != UNASSIGNED:
                continue
            size, only_exit = _collect_plateau(graph, to_int64(row), level, row_class, workspace)
            if only_exit == UNASSIGNED:
                _sort_plateau(rows, size, row_class, workspace.plateau)
                colour_count = _colour_plateau(graph, size, level, row_class, workspace, cancellation)
                if not _append_plateau(graph, size, colour_count, level, row_class, chain, workspace):
                    return False
            else:
                for position in range(size):
                    row_class[workspace.plateau[position]] = only_exit
            cancellation[PROGRESS_INDEX] += size
    return True
