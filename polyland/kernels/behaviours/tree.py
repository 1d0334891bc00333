"""The behaviour tree: branch on a policy entry the first time that an episode can read it.

Each leaf is a behaviour, the pattern of the entries fixed on the path to it. The patterns are disjoint, cover the
space, and each has one fitness. It is the decision tree of lazy evaluation, as in Runciman, Naylor and Lindblad (2008).

Example: in the corridor S.o, action W at the start hits the wall until the horizon, so W__ is a leaf. E leads to a
branch on the second entry, whose leaves include EE_, which terminates, and EW_, which loops.

Invariant: nodes and leaves are numbered depth first, so a subtree's nodes are one range, and so are its leaves.
"""

from typing import NamedTuple

import numpy as np

from polyland.array_types import BoolArray, DigitArray, Int32Array, Int64Array, IntegerArray
from polyland.kernels.cancellation import CANCEL_FLAG_INDEX
from polyland.kernels.compiler import compile_inline, compile_kernel, to_int64
from polyland.kernels.constants import WILDCARD
from polyland.kernels.episodes.traversal import (
    KernelModel,
    RolloutWorkspace,
    advance_traversal,
    enqueue_start_states,
    has_pending_state,
)
from polyland.kernels.references import pass_by_reference

# The reductions over the leaves of a subtree.
SUM = 0
BITWISE_OR = 1
MINIMUM = 2

NO_SLOT = -1
"""The slot of the root."""
LEAF_INDEX_STRIDE = 16
"""The sparse leaf index holds the slot of one leaf in this many."""

# The columns of the stack of ``build_tree``.
_NODE = 0
_HEAD = 1
_TAIL = 2


@pass_by_reference
class TreeArrays(NamedTuple):
    """A behaviour tree as kernels read it.

    A *slot* is ``node * action_count + action``. A *subtree* is a node, or ``~leaf``, which is negative. One more leaf,
    after the last, is the *sentinel leaf*. It fills each slot that is pruned, or whose action is masked.
    """

    child: Int32Array  # (node_count * action_count,) the subtree in each slot
    entry: Int32Array  # (node_count,) the policy entry that the node branches on
    node_slot: Int32Array  # (node_count,) the slot that holds the node
    sparse_leaf_slot: Int32Array  # the slot of every LEAF_INDEX_STRIDE-th leaf; advance_to_next_leaf finds the others
    leaf_count: int
    action_count: int
    radix: Int64Array  # (entry_count,)
    size_key: Int64Array  # (entry_count,) patterns have equal sizes if these have equal sums over their fixed entries
    move_table_index: Int64Array  # (entry_count,) the entry's index in is_move
    is_move: BoolArray  # (table_count, action_count, action_count) whether two actions are neighbours


@compile_inline
def insert_leaf(tree: TreeArrays, slot: int, leaf: int) -> None:
    """Put ``leaf`` in ``slot``, and in the sparse leaf index if it belongs there."""
    tree.child[slot] = ~leaf
    if leaf % LEAF_INDEX_STRIDE == 0:
        tree.sparse_leaf_slot[leaf // LEAF_INDEX_STRIDE] = slot


@compile_kernel
def build_tree(
    model: KernelModel,
    workspace: RolloutWorkspace,
    policy: DigitArray,
    stack: Int64Array,
    tree: TreeArrays,
    max_leaves: int,
    cancellation: Int64Array,
) -> tuple[int, int]:
    """Enumerate the behaviour tree depth first.

    Args:
        policy: (entry_count,) scratch space, which must start as all wildcards.
        stack: (entry_count, 3) scratch space for each open node, with the traversal's head and tail there.
        tree: Receives the tree. If its ``leaf_count`` is 0, the tree is only counted.
        max_leaves: The enumeration stops at the first leaf past this count.

    Returns:
        The number of leaves and the number of nodes.
    """
    stores_tree = tree.leaf_count > 0
    action_count = model.action_count
    head = 0
    tail = enqueue_start_states(workspace, model.start_states)
    depth = 0
    node_count = 0
    leaf_count = 0
    slot = NO_SLOT
    while leaf_count <= max_leaves and not cancellation[CANCEL_FLAG_INDEX]:
        head, tail = advance_traversal(model, workspace, policy, head, tail)
        if has_pending_state(model, workspace, head, tail):
            entry = model.observation[workspace.path[head]]
            if stores_tree:
                tree.entry[node_count] = entry
                tree.node_slot[node_count] = slot
                if slot >= 0:
                    tree.child[slot] = node_count
            stack[depth, _NODE] = node_count
            stack[depth, _HEAD] = head
            stack[depth, _TAIL] = tail
            policy[entry] = 0
            slot = node_count * action_count
            node_count += 1
            depth += 1
            continue
        if stores_tree:
            insert_leaf(tree, slot, leaf_count)
        leaf_count += 1

        # Backtrack to the deepest node that has an untried action.
        while depth:
            head = stack[depth - 1, _HEAD]
            entry = model.observation[workspace.path[head]]
            if policy[entry] < tree.radix[entry] - 1:
                break
            policy[entry] = WILDCARD
            depth -= 1
        if not depth:
            break
        policy[entry] += 1
        slot = stack[depth - 1, _NODE] * action_count + policy[entry]
        tail = stack[depth - 1, _TAIL]
    return leaf_count, node_count


@compile_inline
def split_slot(tree: TreeArrays, slot: int) -> tuple[int, int]:
    """Return the node and the action of ``slot``."""
    # An unsigned 32-bit division is faster than a signed 64-bit one.
    node = to_int64(np.uint32(slot) // np.uint32(tree.action_count))
    return node, slot - node * tree.action_count


@compile_inline
def advance_to_next_leaf(
    tree: TreeArrays, slot: int, policy: DigitArray, size_key: int, wildcard_digit: int
) -> tuple[int, int]:
    """Change ``policy`` from the pattern of the leaf in ``slot`` to that of the next leaf, which must exist.

    Args:
        size_key: That of the leaf in ``slot``.
        wildcard_digit: The value that ``policy`` has at the entries that are not fixed.

    Returns:
        The slot and the size key of the next leaf.
    """
    node, action = split_slot(tree, slot)
    while True:
        while action == tree.action_count - 1:
            policy[tree.entry[node]] = wildcard_digit
            size_key -= tree.size_key[tree.entry[node]]
            node, action = split_slot(tree, tree.node_slot[node])
        action += 1
        policy[tree.entry[node]] = action
        while tree.child[node * tree.action_count + action] >= 0:
            node = to_int64(tree.child[node * tree.action_count + action])
            action = 0
            policy[tree.entry[node]] = 0
            size_key += tree.size_key[tree.entry[node]]
        next_slot = node * tree.action_count + action
        if tree.child[next_slot] != ~tree.leaf_count:
            return next_slot, size_key


@compile_inline
def seek_leaf(tree: TreeArrays, leaf: int, policy: DigitArray, wildcard_digit: int) -> tuple[int, int]:
    """Set ``policy`` to the pattern of ``leaf``, with ``wildcard_digit`` at the entries that are not fixed.

    Returns:
        The leaf's slot and its size key, which is the sum of ``tree.size_key`` over its fixed entries.
    """
    for entry in range(policy.size):
        policy[entry] = wildcard_digit
    slot = to_int64(tree.sparse_leaf_slot[leaf // LEAF_INDEX_STRIDE])
    ancestor_slot = slot
    size_key = 0
    while ancestor_slot >= 0:
        node, action = split_slot(tree, ancestor_slot)
        policy[tree.entry[node]] = action
        size_key += tree.size_key[tree.entry[node]]
        ancestor_slot = to_int64(tree.node_slot[node])
    for _ in range(leaf % LEAF_INDEX_STRIDE):
        slot, size_key = advance_to_next_leaf(tree, slot, policy, size_key, wildcard_digit)
    return slot, size_key


@compile_kernel
def decode_leaves(
    tree: TreeArrays,
    leaves: Int64Array,
    wildcard_digit: int,
    policy: DigitArray,
    patterns: DigitArray,
    size_keys: Int64Array,
) -> None:
    """Write the pattern and the size key of each of ``leaves``. Consecutive leaves are fastest.

    Args:
        leaves: (row_count,) leaf numbers.
        wildcard_digit: The value to write at the entries that are not fixed.
        policy: (entry_count,) scratch space.
        patterns: (row_count, entry_count) output.
        size_keys: (row_count,) output.
    """
    slot = 0
    size_key = 0
    for row in range(leaves.size):
        if row and leaves[row] == leaves[row - 1] + 1:
            slot, size_key = advance_to_next_leaf(tree, slot, policy, size_key, wildcard_digit)
        else:
            slot, size_key = seek_leaf(tree, leaves[row], policy, wildcard_digit)
        size_keys[row] = size_key
        pattern = patterns[row]
        for entry in range(policy.size):
            pattern[entry] = policy[entry]


@compile_kernel
def update_smallest_members(policies: DigitArray, component: Int32Array, smallest_members: DigitArray) -> None:
    """Replace a component's smallest member by each of its ``policies`` that is lexicographically smaller.

    Args:
        policies: (row_count, entry_count) the candidates.
        component: (row_count,) the component of each candidate.
        smallest_members: (component_count, entry_count) updated in place.
    """
    entry_count = policies.shape[1]
    for row in range(component.size):
        policy = policies[row]
        smallest = smallest_members[component[row]]
        first_difference = 0
        while first_difference < entry_count and policy[first_difference] == smallest[first_difference]:
            first_difference += 1
        if first_difference < entry_count and policy[first_difference] < smallest[first_difference]:
            for entry in range(first_difference, entry_count):
                smallest[entry] = policy[entry]


@compile_kernel
def reduce_leaf_values(
    children: Int32Array,
    leaf_class: IntegerArray,
    class_values: IntegerArray,
    operation: int,
    node_values: IntegerArray,
) -> None:
    """Reduce the values of the leaves below each node.

    Args:
        children: (node_count, action_count) the subtree in each slot.
        leaf_class: (leaf_count + 1,) each leaf's index in ``class_values``. The last is the sentinel leaf's.
        class_values: (class_count,) in the dtype of ``node_values``.
        operation: SUM, BITWISE_OR or MINIMUM.
        node_values: (node_count,) output.
    """
    for node in range(node_values.size - 1, -1, -1):
        result = 0
        for action in range(children.shape[1]):
            child = children[node, action]
            value = class_values[leaf_class[~child]] if child < 0 else node_values[child]
            if action == 0 or operation == SUM:
                result += value
            elif operation == BITWISE_OR:
                result |= value
            elif value < result:
                result = value
        node_values[node] = result
