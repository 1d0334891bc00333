"""Processes all leaves of a behaviour tree without decoding each pattern, for policies of many entries.

The kernels follow an Euler tour of the tree, which changes one entry of the pattern at each step. A step is a node and
an action, and the action ``action_count`` resets the node's entry to the wildcard.

A pattern is run-length encoded as the end and the digit of each run of equal digits.
Example: EEEN__ has the ends 3, 4 and 6, with the digits of E, N and the wildcard.
"""

from typing import NamedTuple

from polyland.array_types import DigitArray, Int32Array, Int64Array
from polyland.kernels.behaviours.tree import TreeArrays, split_slot
from polyland.kernels.cancellation import CANCEL_FLAG_INDEX
from polyland.kernels.compiler import compile_inline, compile_kernel, to_int64
from polyland.kernels.constants import WILDCARD
from polyland.kernels.episodes.returns import compute_episode_return
from polyland.kernels.episodes.traversal import KernelModel, RolloutWorkspace, run_rollout
from polyland.kernels.results import EvaluationResults

NO_LEAF = -1
_NO_NODE = -1


class PatternRuns(NamedTuple):
    """The run-length encoding of the pattern of each leaf."""

    offsets: Int32Array  # (leaf_count + 1,) the first run of each leaf
    end: Int32Array  # (run_count,) the entry after the run
    digit: DigitArray  # (run_count,)


@compile_inline
def _advance_tour(tree: TreeArrays, node: int, action: int) -> tuple[int, int]:
    """Return the step of the Euler tour after ``node`` and ``action``. After the last step its node is negative."""
    if action < tree.action_count:
        child = to_int64(tree.child[node * tree.action_count + action])
        if child >= 0:
            return child, 0
        return node, action + 1
    if node == 0:
        return _NO_NODE, 0
    parent, parent_action = split_slot(tree, tree.node_slot[node])
    return parent, parent_action + 1


@compile_kernel
def evaluate_leaves(
    tree: TreeArrays,
    model: KernelModel,
    workspace: RolloutWorkspace,
    policy: DigitArray,
    node_step: Int64Array,
    results: EvaluationResults,
    size_keys: Int64Array,
    cancellation: Int64Array,
) -> None:
    """Evaluate every leaf of a complete tree. Each rollout resumes at the step where its node's entry is first read.

    Args:
        model: Deterministic, with one start state and no rounding error.
        policy: (entry_count,) scratch space, which must start as all wildcards.
        node_step: (node_count,) scratch space, which must start as zeros.
        results: (leaf_count,) output.
        size_keys: (leaf_count,) output, as in ``decode_leaves``.
    """
    workspace.path[0] = model.start_states[0]
    size_key = 0
    node = 0
    action = 0
    while node >= 0 and not cancellation[CANCEL_FLAG_INDEX]:
        entry = tree.entry[node]
        if action == 0:
            size_key += tree.size_key[entry]
        if action == tree.action_count:
            size_key -= tree.size_key[entry]
            policy[entry] = WILDCARD
        elif action < tree.radix[entry]:
            policy[entry] = action
            step_count, _ = run_rollout(model, workspace, policy, node_step[node])
            child = tree.child[node * tree.action_count + action]
            if child >= 0:
                node_step[child] = step_count
            else:
                fitness, is_terminated = compute_episode_return(model, workspace, step_count)
                results.fitness[~child] = fitness + 0.0  # Adding zero converts -0.0 to 0.0.
                results.completed[~child] = is_terminated
                size_keys[~child] = size_key
        node, action = _advance_tour(tree, node, action)


@compile_inline
def _update_run_ends(policy: DigitArray, entry: int, run_ends: Int32Array, run_count: int) -> int:
    """Insert ``entry`` into the ascending ``run_ends`` if a run ends before it, or else remove it.

    Returns:
        The new ``run_count``.
    """
    if entry == 0 or entry == policy.size:
        return run_count
    index = 0
    while run_ends[index] < entry:
        index += 1
    is_run_end = policy[entry - 1] != policy[entry]
    if is_run_end == (run_ends[index] == entry):
        return run_count
    if is_run_end:
        for target in range(run_count, index, -1):
            run_ends[target] = run_ends[target - 1]
        run_ends[index] = entry
        return run_count + 1
    for target in range(index, run_count - 1):
        run_ends[target] = run_ends[target + 1]
    return run_count - 1


@compile_kernel
def encode_patterns(tree: TreeArrays, policy: DigitArray, run_ends: Int32Array, runs: PatternRuns) -> bool:
    """Fill ``runs`` with the pattern of every leaf. Return False, and stop, if they exceed its capacity.

    Args:
        policy: (entry_count,) scratch space, which must start as all wildcards.
        run_ends: (entry_count,) scratch space.
    """
    run_ends[0] = policy.size
    run_count = 1
    runs.offsets[0] = 0
    node = 0
    action = 0
    while node >= 0:
        entry = to_int64(tree.entry[node])
        policy[entry] = action if action < tree.action_count else WILDCARD
        run_count = _update_run_ends(policy, entry, run_ends, run_count)
        run_count = _update_run_ends(policy, entry + 1, run_ends, run_count)
        leaf = ~tree.child[node * tree.action_count + action] if action < tree.action_count else NO_LEAF
        if 0 <= leaf < tree.leaf_count:
            first_run = runs.offsets[leaf]
            if first_run + run_count > runs.end.size:
                return False
            for index in range(run_count):
                runs.end[first_run + index] = run_ends[index]
                runs.digit[first_run + index] = policy[run_ends[index] - 1]
            runs.offsets[leaf + 1] = first_run + run_count
        node, action = _advance_tour(tree, node, action)
    return True


@compile_inline
def _has_smaller_member(runs: PatternRuns, leaf: int, other_leaf: int) -> bool:
    """Return whether the smallest policy of ``leaf`` is lexicographically smaller than that of ``other_leaf``."""
    run = to_int64(runs.offsets[leaf])
    other_run = to_int64(runs.offsets[other_leaf])
    while run < runs.offsets[leaf + 1]:
        digit = 0 if runs.digit[run] == WILDCARD else runs.digit[run]
        other_digit = 0 if runs.digit[other_run] == WILDCARD else runs.digit[other_run]
        if digit != other_digit:
            return bool(digit < other_digit)
        common_end = min(runs.end[run], runs.end[other_run])
        if runs.end[run] == common_end:
            run += 1
        if runs.end[other_run] == common_end:
            other_run += 1
    return False


@compile_kernel
def find_smallest_leaves(runs: PatternRuns, leaf_component: Int32Array, smallest_leaf: Int64Array) -> None:
    """Find the leaf that contains the smallest policy of each component.

    Args:
        leaf_component: (leaf_count,)
        smallest_leaf: (component_count,) output, which must start as all ``NO_LEAF``.
    """
    for leaf in range(leaf_component.size):
        component = leaf_component[leaf]
        if smallest_leaf[component] == NO_LEAF or _has_smaller_member(runs, leaf, smallest_leaf[component]):
            smallest_leaf[component] = leaf
