"""Finds a behaviour's neighbours of another fitness: one better neighbour, or all the worse ones.

Each leaf has a rank, and each node the minimum rank below it. From a leaf, a search enters the neighbouring siblings of
each of its ancestors, follows the leaf's own pattern there, and skips the subtrees that contain no lower rank.

Example: from the leaf AB_, it visits A?_ for each neighbour of B, then ?B_ for each neighbour of A.
"""

from typing import NamedTuple

import numpy as np

from polyland.array_types import BoolArray, DigitArray, Float64Array, Int32Array, Int64Array, IntegerArray
from polyland.kernels.behaviours.neutral_neighbours import are_neighbours, descend_fixed_entries
from polyland.kernels.behaviours.tree import TreeArrays, advance_to_next_leaf, seek_leaf, split_slot
from polyland.kernels.cancellation import CANCEL_FLAG_INDEX
from polyland.kernels.compiler import compile_inline, compile_kernel, to_int64
from polyland.kernels.connected_components import register_pair
from polyland.kernels.constants import WILDCARD
from polyland.kernels.references import pass_by_reference

# The columns of the stack (subtree, share) and of the matches (rank, share). Both are int64, so a share is bit-cast.
_SUBTREE = 0
_RANK = 0
_SHARE_BITS = 1

_ALL_BITS = -1
SHARED_BIT = 1
"""The bit of every network that has no bit of its own."""


@pass_by_reference
class SubtreeRanks(NamedTuple):
    """The ranks that direct the search for neighbours."""

    leaf_rank: IntegerArray  # (leaf_count + 1,) the last is the sentinel leaf's
    min_rank: IntegerArray  # (node_count,)
    is_uniform: BoolArray  # (node_count,) where the search may report the entire subtree as one match
    network_mask: Int64Array  # (node_count,) the bits of the networks below the node. Empty if the ranks are levels


@pass_by_reference
class WorseNeighbourBuffer(NamedTuple):
    """The inputs by network, and the outputs, of ``collect_worse_neighbours``."""

    score: Float64Array  # (network_count + 1,) normalised
    last_tied_network: IntegerArray  # (network_count + 1,) the last network of the same fitness
    network_bit: Int64Array  # (network_count + 1,) SHARED_BIT, or a bit of the network's own
    pending_mask: Int64Array  # (network_count + 1,) the bits of the worse networks that are still searched for
    needs_sums: bool  # if not, a network's own bit is cleared from pending_mask at the first edge from it
    recent_pairs: Int64Array  # (RECENT_PAIR_COUNT,) the cache of register_pair
    edges: Int32Array  # (capacity, 2) worse network, better network
    sums: Float64Array  # (2,) per policy of the space: the count of those pairs, and their squared score differences


@compile_inline
def _view_float_as_bits(value: float) -> int:
    """Return the bits of a float64 as an int64."""
    return int(np.float64(value).view(np.int64))


@compile_inline
def _view_bits_as_float(bits: int) -> float:
    """Return the float64 that has the bits of an int64."""
    return float(np.int64(bits).view(np.float64))


@compile_inline
def _compute_share(tree: TreeArrays, slot: int) -> float:
    """Return the share of the policy space that matches the subtree in ``slot``."""
    share = 1.0
    while slot >= 0:
        node, _ = split_slot(tree, slot)
        share /= tree.radix[tree.entry[node]]
        slot = tree.node_slot[node]
    return share


@compile_inline
def _find_lower_ranked_neighbours(
    tree: TreeArrays,
    ranks: SubtreeRanks,
    slot: int,
    rank_limit: int,
    pending_mask: int,
    policy: DigitArray,
    stack: Int64Array,
    matches: Int64Array,
) -> int:
    """Find a leaf's neighbours whose rank is less than ``rank_limit``, until ``matches`` is full.

    Args:
        slot: The slot of the leaf.
        pending_mask: A node whose ``network_mask`` has none of these bits is skipped. -1 skips none.
        policy: (entry_count,) the pattern of the leaf.
        stack: ((entry_count + 1) * action_count, 3) scratch space.
        matches: (capacity, 2) receives each neighbour's rank, and the share of the space that matches the leaf and has
            a neighbour there. With a capacity of 1 the share is relative to the leaf.

    Returns:
        The number of matches.
    """
    match_count = 0
    leaf_share = _compute_share(tree, slot) if matches.shape[0] > 1 else 1.0
    while slot >= 0 and match_count < matches.shape[0]:
        node, action = split_slot(tree, slot)
        stack_size = 0
        for other_action in range(tree.action_count):
            if are_neighbours(tree, node, action, other_action):
                stack[stack_size, _SUBTREE] = tree.child[node * tree.action_count + other_action]
                stack[stack_size, _SHARE_BITS] = _view_float_as_bits(leaf_share)
                stack_size += 1
        while stack_size and match_count < matches.shape[0]:
            stack_size -= 1
            subtree = descend_fixed_entries(tree, policy, stack[stack_size, _SUBTREE])
            share_bits = stack[stack_size, _SHARE_BITS]
            rank = ranks.leaf_rank[~subtree] if subtree < 0 else ranks.min_rank[subtree]
            if rank >= rank_limit:
                continue
            if pending_mask != _ALL_BITS and subtree >= 0 and not ranks.network_mask[subtree] & pending_mask:
                continue
            if subtree < 0 or ranks.is_uniform[subtree]:
                matches[match_count, _RANK] = rank
                matches[match_count, _SHARE_BITS] = share_bits
                match_count += 1
                continue
            child_share = _view_bits_as_float(share_bits) / tree.radix[tree.entry[subtree]]
            child_share_bits = _view_float_as_bits(child_share)
            for child_action in range(tree.action_count):
                stack[stack_size, _SUBTREE] = tree.child[subtree * tree.action_count + child_action]
                stack[stack_size, _SHARE_BITS] = child_share_bits
                stack_size += 1
        slot = tree.node_slot[node]
    return match_count


@compile_kernel
def flag_better_neighbours(
    tree: TreeArrays,
    ranks: SubtreeRanks,
    first_leaf: int,
    component: Int32Array,
    policy: DigitArray,
    stack: Int64Array,
    matches: Int64Array,
    has_better: BoolArray,
    cancellation: Int64Array,
) -> None:
    """Flag the component of each leaf that has a better neighbour.

    Args:
        ranks: Fitness levels, of which 0 is the best.
        component: (checked_leaf_count,) the component of each leaf to check, from ``first_leaf`` on.
        policy: (entry_count,) scratch space.
        stack: ((entry_count + 1) * action_count, 3) scratch space.
        matches: (1, 2) scratch space.
        has_better: (component_count,) updated in place.
    """
    slot, _ = seek_leaf(tree, first_leaf, policy, WILDCARD)
    for offset in range(component.size):
        if offset > 0:
            slot, _ = advance_to_next_leaf(tree, slot, policy, 0, WILDCARD)
        rank = to_int64(ranks.leaf_rank[first_leaf + offset])
        if rank == 0 or has_better[component[offset]] or cancellation[CANCEL_FLAG_INDEX]:
            continue
        if _find_lower_ranked_neighbours(tree, ranks, slot, rank, _ALL_BITS, policy, stack, matches) > 0:
            has_better[component[offset]] = True


@compile_kernel
def collect_worse_neighbours(
    tree: TreeArrays,
    ranks: SubtreeRanks,
    first_leaf: int,
    end_leaf: int,
    policy: DigitArray,
    stack: Int64Array,
    matches: Int64Array,
    output: WorseNeighbourBuffer,
    cancellation: Int64Array,
) -> tuple[int, int]:
    """Collect the edges to the worse neighbours of the leaves in ``range(first_leaf, end_leaf)``.

    Args:
        ranks: Negated network numbers, so that a worse network has a lower rank.
        policy: (entry_count,) scratch space.
        stack: ((entry_count + 1) * action_count, 3) scratch space.
        matches: (leaf_count + 1, 2) scratch space.
        output: Its ``edges`` are overwritten, its ``sums`` are incremented, and its ``pending_mask`` is updated.

    Returns:
        The first leaf that was not processed, because ``output.edges`` might overflow, and the number of edges.
    """
    edge_count = 0
    slot, _ = seek_leaf(tree, first_leaf, policy, WILDCARD)
    for leaf in range(first_leaf, end_leaf):
        if cancellation[CANCEL_FLAG_INDEX] or edge_count + matches.shape[0] > output.edges.shape[0]:
            return leaf, edge_count
        if leaf > first_leaf:
            slot, _ = advance_to_next_leaf(tree, slot, policy, 0, WILDCARD)
        network = -ranks.leaf_rank[leaf]
        pending_mask = output.pending_mask[network]
        if not pending_mask:
            continue
        rank_limit = -output.last_tied_network[network]
        match_count = _find_lower_ranked_neighbours(tree, ranks, slot, rank_limit, pending_mask, policy, stack, matches)
        share_sum = 0.0
        squared_difference_sum = 0.0
        for index in range(match_count):
            worse_network = -matches[index, _RANK]
            share = _view_bits_as_float(matches[index, _SHARE_BITS])
            score_difference = output.score[network] - output.score[worse_network]
            share_sum += share
            squared_difference_sum += share * score_difference**2
            if register_pair(output.recent_pairs, worse_network, network):
                output.edges[edge_count, 0] = worse_network
                output.edges[edge_count, 1] = network
                edge_count += 1
            own_bit = output.network_bit[worse_network] & ~SHARED_BIT
            if not output.needs_sums and output.pending_mask[network] & own_bit:
                # Threads share the masks without a lock. A lost update only repeats a search.
                output.pending_mask[network] &= ~own_bit
        output.sums[0] += share_sum
        output.sums[1] += squared_difference_sum
    return end_leaf, edge_count
