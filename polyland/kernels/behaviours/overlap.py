"""Partitions a space into the patterns on which each of two behaviour trees has a single leaf.

Example: the leaves A_ and B_ of one tree, and _A and _B of another, overlap in AA, AB, BA and BB.
"""

from polyland.array_types import DigitArray, Int64Array
from polyland.kernels.behaviours.neutral_neighbours import descend_fixed_entries
from polyland.kernels.behaviours.tree import TreeArrays
from polyland.kernels.compiler import compile_kernel
from polyland.kernels.constants import WILDCARD

# The columns of the stack. The overlaps have the first three.
_LEFT = 0
_RIGHT = 1
_SIZE_KEY = 2
_ENTRY = 3

_FINISHED = -1


@compile_kernel
def find_leaf_overlaps(
    left_tree: TreeArrays,
    right_tree: TreeArrays,
    policy: DigitArray,
    stack: Int64Array,
    depth: int,
    overlaps: Int64Array,
) -> tuple[int, int]:
    """Enumerate the pairs of leaves that share policies, until ``overlaps`` is full. A further call resumes.

    Args:
        left_tree: Also supplies the radices and the size keys.
        policy: (entry_count,) the current pattern. It is all wildcards before the first call.
        stack: (entry_count + 1, 4) by depth: both subtrees, the size key so far, and the entry that was fixed last.
            Its first row is zeros before the first call.
        depth: 0 for the first call, and then what the previous call returned.
        overlaps: (capacity, 3) receives the left leaf, the right leaf and the size key of their common pattern.

    Returns:
        The number of overlaps written, and the ``depth`` to resume from, which is -1 after the last overlap.
    """
    overlap_count = 0
    while depth >= 0 and overlap_count < overlaps.shape[0]:
        left = descend_fixed_entries(left_tree, policy, stack[depth, _LEFT])
        right = descend_fixed_entries(right_tree, policy, stack[depth, _RIGHT])
        if left >= 0 or right >= 0:
            entry = left_tree.entry[left] if left >= 0 else right_tree.entry[right]
            depth += 1
            stack[depth, _LEFT] = left
            stack[depth, _RIGHT] = right
            stack[depth, _SIZE_KEY] = stack[depth - 1, _SIZE_KEY] + left_tree.size_key[entry]
            stack[depth, _ENTRY] = entry
            policy[entry] = 0
            continue
        overlaps[overlap_count, _LEFT] = ~left
        overlaps[overlap_count, _RIGHT] = ~right
        overlaps[overlap_count, _SIZE_KEY] = stack[depth, _SIZE_KEY]
        overlap_count += 1

        # Backtrack to the deepest entry that has an untried digit.
        while depth and policy[stack[depth, _ENTRY]] == left_tree.radix[stack[depth, _ENTRY]] - 1:
            policy[stack[depth, _ENTRY]] = WILDCARD
            depth -= 1
        if depth:
            policy[stack[depth, _ENTRY]] += 1
        else:
            depth = _FINISHED
    return overlap_count, depth
