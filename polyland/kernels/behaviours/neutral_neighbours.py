"""Unions the behaviours that are neutral neighbours, without comparing every pair.

Two patterns contain neighbouring policies exactly when they conflict at one entry, with neighbouring actions. That
entry is where their paths in the tree diverge. So it is enough to descend each pair of neighbouring sibling subtrees
together, giving both the same action wherever either branches.

Each fitness level has a bit. A descent stops where the two subtrees have no bit in common, and drops a bit whose leaves
are already one component on both sides. That keeps the cost of a large plateau below the square of its size.

Example: A_x and B_x diverge at entry 1 and conflict nowhere else, so they contain neighbours. A_x and B_y conflict
twice.
"""

from typing import NamedTuple

from polyland.array_types import DigitArray, Int32Array, Int64Array, IntegerArray
from polyland.kernels.behaviours.tree import TreeArrays
from polyland.kernels.cancellation import CANCEL_FLAG_INDEX
from polyland.kernels.compiler import compile_inline, compile_kernel, to_int64
from polyland.kernels.connected_components import find_root
from polyland.kernels.constants import WILDCARD
from polyland.kernels.references import pass_by_reference

_ALL_BITS = -1
_NO_ROOT = -1

# The columns of the stack of ``union_neutral_leaves``.
_BRANCHING_NODE = 0
_OTHER_SUBTREE = 1
_PENDING_MASK = 2


@pass_by_reference
class SubtreeLevelMasks(NamedTuple):
    """Bit masks of the fitness levels that occur in each subtree."""

    leaf_level: IntegerArray  # (leaf_count + 1,) the last is the sentinel leaf's
    level_bit: IntegerArray  # (level_count + 1,) rare levels may share a bit
    plateau_mask: int  # the bits, each of a single level, for which connected_mask is maintained
    leaf_count: Int32Array  # (node_count,) the leaves below the node, with sentinel leaves
    level_mask: IntegerArray  # (node_count,) the bits of those leaves
    connected_mask: IntegerArray  # (node_count,) the bits whose leaves below the node are known to be one component


@pass_by_reference
class Forest(NamedTuple):
    """A union-find forest over leaves or, if ``leaf_component`` is not empty, over their components."""

    parent: Int32Array  # (leaf_count,) or (component_count,)
    leaf_component: Int32Array  # (leaf_count,) or empty


@compile_inline
def are_neighbours(tree: TreeArrays, node: int, action: int, other_action: int) -> bool:
    """Return whether one move changes ``action`` to ``other_action`` at the entry of ``node``."""
    table_index = tree.move_table_index[tree.entry[node]]
    return bool(tree.is_move[table_index, action, other_action])


@compile_inline
def descend_fixed_entries(tree: TreeArrays, policy: DigitArray, subtree: int) -> int:
    """Descend from ``subtree`` along the pattern ``policy``. Return the leaf, or the first node at a wildcard entry."""
    while subtree >= 0 and policy[tree.entry[subtree]] != WILDCARD:
        subtree = tree.child[subtree * tree.action_count + policy[tree.entry[subtree]]]
    return subtree


@compile_inline
def _get_level_mask(masks: SubtreeLevelMasks, subtree: int) -> int:
    """Return the bits of the levels that occur in ``subtree``."""
    return int(masks.level_bit[masks.leaf_level[~subtree]] if subtree < 0 else masks.level_mask[subtree])


@compile_inline
def _get_connected_mask(masks: SubtreeLevelMasks, subtree: int) -> int:
    """Return the plateau bits whose leaves in ``subtree`` are known to be one component."""
    return int(masks.plateau_mask if subtree < 0 else masks.connected_mask[subtree])


@compile_inline
def _get_first_action(tree: TreeArrays, node: int) -> int:
    """Return the action of ``node`` that a search tries first. The others follow cyclically.

    It is 1 if only that of the first two leads to a leaf. Otherwise each search would follow a chain of 0s to its end.
    """
    first_slot = node * tree.action_count
    return int((tree.child[first_slot] >= 0) & (tree.child[first_slot + 1] < 0))


@compile_inline
def _get_next_action(tree: TreeArrays, action: int) -> int:
    """Return the action after ``action``, cyclically."""
    return action + 1 if action + 1 < tree.action_count else 0


@compile_inline
def _find_level_root(tree: TreeArrays, masks: SubtreeLevelMasks, forest: Forest, subtree: int, bit: int) -> int:
    """Return the root in ``forest`` of a leaf of ``subtree`` that has ``bit``."""
    while subtree >= 0:
        first_slot = subtree * tree.action_count
        action = _get_first_action(tree, subtree)
        while not _get_level_mask(masks, tree.child[first_slot + action]) & bit:
            action = _get_next_action(tree, action)
        subtree = tree.child[first_slot + action]
    element = forest.leaf_component[~subtree] if forest.leaf_component.size else ~subtree
    return find_root(forest.parent, element)


@compile_inline
def union_neutral_leaves(
    tree: TreeArrays,
    masks: SubtreeLevelMasks,
    forest: Forest,
    policy: DigitArray,
    stack: Int64Array,
    left: int,
    right: int,
    cancellation: Int64Array,
) -> None:
    """Union each pair of leaves of one level, from the subtrees ``left`` and ``right``, whose patterns are compatible.

    Args:
        policy: (entry_count,) a pattern that both leaves must match. It is restored unless the call is cancelled.
        stack: (at least entry_count, 3) scratch space.
    """
    depth = 0
    pending_mask = _ALL_BITS
    while not cancellation[CANCEL_FLAG_INDEX]:
        left = descend_fixed_entries(tree, policy, left)
        right = descend_fixed_entries(tree, policy, right)
        pending_mask &= _get_level_mask(masks, left) & _get_level_mask(masks, right)
        if left < 0 and right < 0:
            # Rare levels share bits, so the levels themselves are compared too.
            if pending_mask and masks.leaf_level[~left] == masks.leaf_level[~right]:
                left_root = _find_level_root(tree, masks, forest, left, pending_mask)
                right_root = _find_level_root(tree, masks, forest, right, pending_mask)
                forest.parent[max(left_root, right_root)] = min(left_root, right_root)
        elif pending_mask:
            connected_mask = pending_mask & _get_connected_mask(masks, left) & _get_connected_mask(masks, right)
            while connected_mask:
                bit = connected_mask & -connected_mask  # The lowest set bit.
                connected_mask ^= bit
                left_root = _find_level_root(tree, masks, forest, left, bit)
                right_root = _find_level_root(tree, masks, forest, right, bit)
                if left_root == right_root:
                    pending_mask ^= bit
            if pending_mask:
                # Branch on the smaller subtree that is not a leaf.
                if left < 0 or (right >= 0 and masks.leaf_count[right] < masks.leaf_count[left]):
                    left, right = right, left
                stack[depth, _BRANCHING_NODE] = left
                stack[depth, _OTHER_SUBTREE] = right
                stack[depth, _PENDING_MASK] = pending_mask
                policy[tree.entry[left]] = _get_first_action(tree, left)
                depth += 1
                continue

        # Backtrack to the deepest node that has an untried action.
        while depth:
            left = stack[depth - 1, _BRANCHING_NODE]
            entry = tree.entry[left]
            policy[entry] = _get_next_action(tree, policy[entry])
            if policy[entry] != _get_first_action(tree, left):
                break
            policy[entry] = WILDCARD
            depth -= 1
        if not depth:
            return
        right = stack[depth - 1, _OTHER_SUBTREE]
        pending_mask = stack[depth - 1, _PENDING_MASK]


@compile_inline
def _is_one_component(
    tree: TreeArrays, masks: SubtreeLevelMasks, forest: Forest, stack: Int64Array, node: int, bit: int
) -> bool:
    """Return whether all leaves below ``node`` that have the plateau bit ``bit`` have one root in ``forest``."""
    common_root = _NO_ROOT
    stack[0, 0] = node
    stack_size = 1
    while stack_size:
        stack_size -= 1
        first_slot = stack[stack_size, 0] * tree.action_count
        for slot in range(first_slot, first_slot + tree.action_count):
            child = tree.child[slot]
            if not _get_level_mask(masks, child) & bit:
                continue
            if _get_connected_mask(masks, child) & bit:
                root = _find_level_root(tree, masks, forest, child, bit)
                if common_root >= 0 and root != common_root:
                    return False
                common_root = root
            else:
                stack[stack_size, 0] = child
                stack_size += 1
    return True


@compile_kernel
def contract_subtrees(
    tree: TreeArrays,
    masks: SubtreeLevelMasks,
    forest: Forest,
    policy: DigitArray,
    stack: Int64Array,
    subtrees: Int32Array,
    contracted_size: int,
    cancellation: Int64Array,
) -> None:
    """Union the neutral neighbours within each of ``subtrees``, bottom up, and update ``masks.connected_mask``.

    Args:
        policy: (entry_count,) scratch space, which must be all wildcards.
        stack: ((entry_count + 1) * action_count, 3) scratch space.
        subtrees: (subtree_count,) the root nodes of disjoint subtrees.
        contracted_size: Subtrees of at most this many leaves were contracted by an earlier call, and are skipped.
    """
    for subtree in subtrees:
        # Each node has action_count children, so the leaves give the number of nodes.
        node_count = (masks.leaf_count[subtree] - 1) // (tree.action_count - 1)
        for node in range(subtree + node_count - 1, subtree - 1, -1):
            if masks.leaf_count[node] <= contracted_size:
                continue
            first_slot = node * tree.action_count
            for action in range(tree.action_count):
                for other_action in range(action + 1, tree.action_count):
                    if are_neighbours(tree, node, action, other_action):
                        left = to_int64(tree.child[first_slot + action])
                        right = to_int64(tree.child[first_slot + other_action])
                        union_neutral_leaves(tree, masks, forest, policy, stack, left, right, cancellation)
            unchecked_mask = masks.level_mask[node] & masks.plateau_mask
            while unchecked_mask:
                bit = unchecked_mask & -unchecked_mask  # The lowest set bit.
                unchecked_mask ^= bit
                if _is_one_component(tree, masks, forest, stack, node, bit):
                    masks.connected_mask[node] |= bit
