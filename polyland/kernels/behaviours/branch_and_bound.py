"""Branch and bound on the behaviour tree (Land and Doig 1960), and random probes of the pruned tree (Knuth 1975).

The search writes the leaves that it keeps as a *leaf stream*. A leaf starts with ``~depth``, the depth down to which it
shares the previous leaf's branches. One item ``entry * BRANCH_RADIX + digit`` follows for each further branch.

Example: the leaves 0:A 2:B and 0:A 2:C 1:A are ~0, 0:A, 2:B, ~1, 2:C, 1:A.
"""

import math
from typing import NamedTuple

from polyland.array_types import BoolArray, DigitArray, Float64Array, Int32Array, Int64Array, UInt64Array
from polyland.kernels.behaviours.bounds import (
    Bounds,
    BranchAndBoundState,
    descend_and_bound,
    get_branch_entry,
    is_leaf,
    reset_search,
)
from polyland.kernels.behaviours.tree import NO_SLOT, TreeArrays, insert_leaf
from polyland.kernels.cancellation import CANCEL_FLAG_INDEX
from polyland.kernels.compiler import compile_kernel, to_int64
from polyland.kernels.constants import WILDCARD
from polyland.kernels.episodes.traversal import KernelModel
from polyland.kernels.random_numbers import draw_uniform
from polyland.kernels.references import pass_by_reference

BRANCH_RADIX = 256

# The columns of a probe's estimates.
SHARE_COLUMN = 0
LEAF_COUNT_COLUMN = 1
WORK_COLUMN = 2

# The indices of ``SearchTask.totals``.
TOTAL_WORK_INDEX = 0
TOTAL_LEAF_COUNT_INDEX = 1

_WORK_PER_BUDGET_CHECK = 1 << 16
_MIN_GAP_WEIGHT = 0.1
"""A branch with no gap can still have a large subtree, of tied leaves."""


@pass_by_reference
class SearchTask(NamedTuple):
    """One subtree to search, and the budget that it shares with the other tasks."""

    floor: float  # a score
    prefix: DigitArray  # (depth,) the digits of the branches that lead to the subtree
    max_depth: int  # a node of this depth is written as if it were a leaf
    max_work: int
    max_leaves: int
    totals: Int64Array  # (2,) the work and the leaves of all tasks so far. Updates are unlocked, so some may be lost


@pass_by_reference
class LeafBuffer(NamedTuple):
    """The output of a search."""

    stream: Int32Array  # (capacity,) the leaf stream
    counts: Int64Array  # (2,) the stream's length, and its number of leaves
    scores: Float64Array  # (2,) the best pruned bound; the score of the worst leaf
    policy: DigitArray  # (entry_count,) the smallest member of that leaf


@compile_kernel
def search_subtree(
    model: KernelModel,
    bounds: Bounds,
    search: BranchAndBoundState,
    task: SearchTask,
    output: LeafBuffer,
    cancellation: Int64Array,
) -> bool:
    """Write to ``output`` each leaf below ``task.prefix`` whose bound reaches the floor, depth first.

    Args:
        search: This thread's scratch space. Its ``work_counter`` must start at 0.
        task: Its ``totals`` are incremented while the search runs.
        output: Its ``counts`` and ``scores`` are written only if the search finishes.
        cancellation: A token, polled together with the budget.

    Returns:
        Whether the search finished. It is False after a cancellation, past the budget, or if the stream is full.
    """
    reset_search(model, bounds, search)
    policy = search.policy
    floor = task.floor
    depth = to_int64(0)
    shared_depth = 0
    stream_length = 0
    leaf_count = 0
    reported_work = 0
    reported_leaf_count = 0
    best_pruned_bound = -math.inf
    leaf_score = math.inf
    while depth >= 0:
        # Take the next branch of this node, or backtrack.
        entry = get_branch_entry(model, search, depth)
        is_in_prefix = depth < task.prefix.size
        if policy[entry] == WILDCARD:
            policy[entry] = task.prefix[depth] if is_in_prefix else 0
        elif is_in_prefix or policy[entry] == bounds.radix[entry] - 1:
            policy[entry] = WILDCARD
            depth -= 1
            continue
        else:
            policy[entry] += 1
        shared_depth = min(shared_depth, depth)

        # Prune the branch, descend into it, or write it as a leaf.
        bound = descend_and_bound(model, bounds, search, depth, floor, depth >= task.prefix.size - 1)
        if bound < floor:
            best_pruned_bound = max(best_pruned_bound, bound)
        elif depth + 1 < task.max_depth and not is_leaf(model, search, depth + 1):
            depth += 1
        else:
            if stream_length + depth + 2 > output.stream.size:  # A leaf takes a header and up to depth + 1 branches.
                return False
            if bound < leaf_score:
                leaf_score = bound
                for index in range(policy.size):
                    output.policy[index] = policy[index] % WILDCARD  # A wildcard becomes the digit 0.
            output.stream[stream_length] = ~shared_depth
            stream_length += 1
            for branch_depth in range(shared_depth, depth + 1):
                entry = get_branch_entry(model, search, branch_depth)
                output.stream[stream_length] = entry * BRANCH_RADIX + policy[entry]
                stream_length += 1
            leaf_count += 1
            shared_depth = depth

        if search.work_counter[0] - reported_work > _WORK_PER_BUDGET_CHECK:
            task.totals[TOTAL_WORK_INDEX] += search.work_counter[0] - reported_work
            task.totals[TOTAL_LEAF_COUNT_INDEX] += leaf_count - reported_leaf_count
            reported_work = search.work_counter[0]
            reported_leaf_count = leaf_count
            exceeds_work = task.totals[TOTAL_WORK_INDEX] > task.max_work
            exceeds_leaves = task.totals[TOTAL_LEAF_COUNT_INDEX] > task.max_leaves
            if cancellation[CANCEL_FLAG_INDEX] or exceeds_work or exceeds_leaves:
                return False
    output.counts[0] = stream_length
    output.counts[1] = leaf_count
    output.scores[0] = best_pruned_bound
    output.scores[1] = leaf_score
    return True


@compile_kernel
def probe_tree(
    model: KernelModel,
    bounds: Bounds,
    search: BranchAndBoundState,
    floor: float,
    allows_relaxation: bool,
    proposal: Float64Array,
    predicts_search: bool,
    random_state: UInt64Array,
    patterns: DigitArray,
    estimates: Float64Array,
) -> None:
    """Run one probe per row of ``patterns``: a descent that takes a random unpruned branch at each depth.

    Args:
        floor: The score below which a branch is pruned.
        allows_relaxation: Whether the relaxation bound may be computed.
        proposal: (entry_count, action_count) positive weights. A branch is drawn in proportion to its weight.
        predicts_search: Whether the leaves and the work matter, and not the share. The weight then also grows with the
            branch's *gap*, its bound minus the floor. So does the size of its subtree, and the estimates vary less.
        random_state: (1,) the state of the generator, which is advanced.
        patterns: (probe_count, entry_count) receives the pattern at which each probe ends.
        estimates: (probe_count, 3) receives unbiased estimates of the share of policies that the search would keep,
            of its number of leaves and of its work.
    """
    policy = search.policy
    for probe in range(patterns.shape[0]):
        reset_search(model, bounds, search)
        depth = to_int64(0)
        share = 1.0
        node_count = 1.0  # At this depth. It becomes 0 where every branch is pruned.
        work = 0.0
        gap = bounds.root_bound + bounds.rounding_margin - floor
        while node_count != 0 and not is_leaf(model, search, depth):
            entry = get_branch_entry(model, search, depth)
            total_weight = 0.0
            chosen_digit = 0
            chosen_weight = 1.0
            chosen_gap = gap
            radix = bounds.radix[entry]
            # The extra iteration descends into the chosen branch again. A second call would be inlined a second time.
            for digit in range(radix + 1):
                is_candidate = digit < radix
                policy[entry] = digit if is_candidate else chosen_digit
                # The chosen branch is relaxed again only for its values, from which a search starts its descendants.
                is_relaxed = allows_relaxation and (is_candidate or (predicts_search and bounds.reuses_values))
                initial_work = search.work_counter[0]
                bound = descend_and_bound(model, bounds, search, depth, floor, is_relaxed)
                if not is_candidate:
                    break
                work += node_count * (search.work_counter[0] - initial_work)
                if bound < floor:
                    continue
                branch_gap = min(gap, bound - floor)
                weight = proposal[entry, digit]
                if predicts_search:
                    gap_ratio = branch_gap / gap if branch_gap < gap else 1.0
                    weight *= _MIN_GAP_WEIGHT + gap_ratio * gap_ratio
                # Weighted reservoir sampling.
                total_weight += weight
                if draw_uniform(random_state) * total_weight <= weight:
                    chosen_digit = digit
                    chosen_weight = weight
                    chosen_gap = branch_gap
            inverse_probability = total_weight / chosen_weight
            share *= inverse_probability / radix
            node_count *= inverse_probability
            gap = chosen_gap
            depth += 1
        estimates[probe, SHARE_COLUMN] = share
        estimates[probe, LEAF_COUNT_COLUMN] = node_count
        estimates[probe, WORK_COLUMN] = work
        for index in range(policy.size):
            patterns[probe, index] = policy[index]


@compile_kernel
def build_tree_from_leaves(
    stream: Int32Array, is_kept: BoolArray, branches: Int64Array, slots: Int64Array, tree: TreeArrays
) -> int:
    """Build the tree of some of the leaves of a leaf stream, and return its number of nodes.

    Args:
        stream: (item_count,) the leaf stream.
        is_kept: (leaves of the stream,) which leaves to insert.
        branches: (entry_count,) scratch space for the current leaf's stream item at each depth.
        slots: (entry_count,) scratch space for its slot at each depth.
        tree: Receives the nodes. Each of its slots must start as the sentinel leaf.
    """
    sentinel = ~tree.leaf_count
    position = 0
    stream_leaf = 0
    leaf_count = 0
    node_count = 0
    valid_slot_count = 0
    while position < stream.size:
        leaf_depth = ~stream[position]
        position += 1
        valid_slot_count = min(valid_slot_count, leaf_depth)
        while position < stream.size and stream[position] >= 0:
            branches[leaf_depth] = stream[position]
            leaf_depth += 1
            position += 1
        if is_kept[stream_leaf]:
            for depth in range(valid_slot_count, leaf_depth):
                if depth > 0:
                    slot = slots[depth - 1]
                    node = tree.child[slot]
                else:
                    slot = NO_SLOT
                    node = 0 if node_count else sentinel
                if node == sentinel:
                    node = node_count
                    node_count += 1
                    tree.entry[node] = branches[depth] // BRANCH_RADIX
                    tree.node_slot[node] = slot
                    if depth > 0:
                        tree.child[slot] = node
                slots[depth] = node * tree.action_count + branches[depth] % BRANCH_RADIX
            insert_leaf(tree, slots[leaf_depth - 1], leaf_count)
            leaf_count += 1
            valid_slot_count = leaf_depth
        stream_leaf += 1
    return node_count
