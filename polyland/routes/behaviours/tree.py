"""Builds an environment's behaviour tree, and decodes its leaves to patterns and policies."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyland.array_types import BoolArray, DigitArray, Int32Array, Int64Array, IntegerArray
from polyland.errors import LimitError, format_option
from polyland.execution.pool import Pool, split_range
from polyland.kernels.behaviours import tree as kernels
from polyland.kernels.behaviours.branch_and_bound import build_tree_from_leaves
from polyland.kernels.constants import WILDCARD
from polyland.kernels.episodes.traversal import KernelModel, allocate_workspace
from polyland.problems.tabular.problem import TabularProblem
from polyland.spaces.distance_tables import build_distance_tables
from polyland.spaces.space import Space

MAX_BEHAVIOURS_LIMIT = 1_000_000_000
"""The largest value of ``max_behaviours``. Slots and leaves are int32."""
SLOT_COUNT_LIMIT = 2**31

_LEAVES_PER_TASK = 1 << 18
_DIGITS_PER_TASK = 1 << 23
_TRAVERSAL_TASK_COUNT = 256
_STACK_WIDTH = 3


class TooManyBehavioursError(LimitError):
    """The behaviours that were requested exceed a limit on their number, or on the work to enumerate them."""


def allocate_tree(space: Space, leaf_count: int, node_count: int) -> kernels.TreeArrays:
    """Allocate a tree over ``space``. Every slot holds the sentinel leaf, and the nodes are uninitialised."""
    radix = np.array(space.radices)
    action_count = max(space.radices)
    distance_tables = build_distance_tables(space)
    if radix.min() == action_count:
        # With a single radix, a pattern's size key is its number of fixed entries.
        size_key = np.ones_like(radix)
    else:
        # With several, it is a hash of the number of fixed entries of each radix.
        size_key = np.random.default_rng(0).integers(1 << 62, size=action_count + 1)[radix]
    return kernels.TreeArrays(
        child=np.full(node_count * action_count, ~leaf_count, np.int32),
        entry=np.empty(node_count, np.int32),
        node_slot=np.empty(node_count, np.int32),
        sparse_leaf_slot=np.empty(leaf_count // kernels.LEAF_INDEX_STRIDE + 1, np.int32),
        leaf_count=leaf_count,
        action_count=action_count,
        radix=radix,
        size_key=size_key,
        move_table_index=distance_tables.table_index,
        is_move=distance_tables.distances == 1,
    )


def append_sentinel_leaf[Scalar: np.generic[Any]](leaf_values: NDArray[Scalar], sentinel_value: int) -> NDArray[Scalar]:
    """Return ``leaf_values`` with one more element, of the same dtype, for the sentinel leaf."""
    return np.append(leaf_values, np.array(sentinel_value, leaf_values.dtype))


@dataclass(frozen=True)
class BehaviourTree:
    """The behaviour tree of an environment, complete or pruned to a summit."""

    model: KernelModel
    arrays: kernels.TreeArrays

    @classmethod
    def from_environment(cls, environment: TabularProblem, max_behaviours: int, pool: Pool) -> BehaviourTree:
        """Build the complete tree. A first pass counts it, in constant memory.

        Raises:
            TooManyBehavioursError: If it has more than ``max_behaviours`` leaves.
        """
        model = environment.evaluator.model
        space = environment.space
        with pool.progress("Counting behaviours", None, ""):
            start_entries = set(model.observation[model.start_states].tolist())
            min_leaf_count = math.prod(space.radices[entry] for entry in start_entries)
            if min_leaf_count > max_behaviours:
                raise _create_too_many_behaviours_error(max_behaviours)
            leaf_count, node_count = _enumerate_tree(model, allocate_tree(space, 0, 0), max_behaviours, pool)
            if leaf_count > max_behaviours or node_count * model.action_count >= SLOT_COUNT_LIMIT:
                raise _create_too_many_behaviours_error(max_behaviours)
            arrays = allocate_tree(space, leaf_count, node_count)
            _enumerate_tree(model, arrays, max_behaviours, pool)
        return cls(model, arrays)

    @classmethod
    def from_leaf_stream(cls, environment: TabularProblem, stream: Int32Array, is_kept: BoolArray) -> BehaviourTree:
        """Build the tree of some of the leaves that branch and bound wrote. ``is_kept`` has one flag per leaf."""
        branch_count = stream.size - is_kept.size  # Each leaf has one header. There are no more nodes than branches.
        arrays = allocate_tree(environment.space, int(is_kept.sum()), branch_count)
        branches, slots = np.empty((2, environment.space.length), np.int64)
        node_count = build_tree_from_leaves(stream, is_kept, branches, slots, arrays)
        trimmed_arrays = arrays._replace(
            child=arrays.child[: node_count * arrays.action_count],
            entry=arrays.entry[:node_count],
            node_slot=arrays.node_slot[:node_count],
        )
        return cls(environment.evaluator.model, trimmed_arrays)

    @property
    def leaf_count(self) -> int:
        """The number of behaviours, without the sentinel leaf."""
        return self.arrays.leaf_count

    @property
    def node_count(self) -> int:
        """The number of internal nodes."""
        return self.arrays.entry.size

    @property
    def children(self) -> Int32Array:
        """(node_count, action_count) the subtree in each slot."""
        return self.arrays.child.reshape(-1, self.arrays.action_count)

    @property
    def chunk_size(self) -> int:
        """The number of leaves whose patterns one task holds in memory."""
        return min(self.leaf_count, _LEAVES_PER_TASK, _DIGITS_PER_TASK // self.model.entry_count)

    @property
    def leaf_chunks(self) -> list[range]:
        """All leaves, in ranges of at most ``chunk_size``."""
        return split_range(self.leaf_count, self.chunk_size)

    @property
    def traversal_chunks(self) -> list[range]:
        """All leaves, in ranges for tasks that hold no patterns in memory. Long policies get no more of them."""
        return split_range(self.leaf_count, max(self.chunk_size, self.leaf_count // _TRAVERSAL_TASK_COUNT))

    def get_digits(self, leaves: range | Int64Array, wildcard_digit: int) -> DigitArray:
        """Return the pattern of each leaf, with ``wildcard_digit`` at the entries that the behaviour never reads."""
        patterns, _ = self.decode_leaves(leaves, wildcard_digit)
        return patterns

    def decode_leaves(self, leaves: range | Int64Array, wildcard_digit: int) -> tuple[DigitArray, Int64Array]:
        """Return the patterns of ``get_digits``, of shape (len(leaves), entry_count), and each leaf's size key."""
        leaf_numbers = np.arange(leaves.start, leaves.stop) if isinstance(leaves, range) else leaves
        policy = np.empty(self.model.entry_count, np.uint8)
        patterns = np.empty((len(leaves), self.model.entry_count), np.uint8)
        size_keys = np.empty(len(leaves), np.int64)
        kernels.decode_leaves(self.arrays, leaf_numbers, wildcard_digit, policy, patterns, size_keys)
        return patterns, size_keys

    def reduce_subtrees[Integer: np.integer[Any]](
        self, leaf_class: IntegerArray, class_values: NDArray[Integer], operation: int
    ) -> NDArray[Integer]:
        """Return, for each node, a reduction of ``class_values[leaf_class[leaf]]`` over the leaves below it.

        Args:
            leaf_class: (leaf_count + 1,) the last is the sentinel leaf's.
            operation: SUM, BITWISE_OR or MINIMUM, of ``polyland.kernels.behaviours.tree``.
        """
        node_values = np.empty(self.node_count, class_values.dtype)
        kernels.reduce_leaf_values(self.children, leaf_class, class_values, operation, node_values)
        return node_values

    def allocate_traversal_buffers(self) -> tuple[DigitArray, Int64Array]:
        """Return a pattern of wildcards, and a stack that is deep enough for any descent."""
        entry_count = self.model.entry_count
        policy = np.full(entry_count, WILDCARD, np.uint8)
        stack = np.empty(((entry_count + 1) * self.model.action_count, _STACK_WIDTH), np.int64)
        return policy, stack

    def to_lookup_model(self, leaf_values: IntegerArray) -> KernelModel:
        """Return the tree as an environment whose states are the nodes.

        A policy's return in it is the element of ``leaf_values`` for the policy's leaf, or 0 for the sentinel leaf.
        """
        child = self.arrays.child
        is_leaf = child < 0
        terminal_state = self.node_count
        return self.model._replace(
            target=np.where(is_leaf, terminal_state, child).astype(np.uint32),
            reward=np.where(is_leaf, append_sentinel_leaf(leaf_values, 0)[np.maximum(~child, 0)], 0.0),
            observation=self.arrays.entry.astype(np.uint32),
            final_reward=np.zeros(self.node_count),
            start_states=np.zeros(1, np.uint32),
            start_probability=np.ones(1),
            horizon=self.model.entry_count,
            discount=1.0,
            is_deterministic=True,
            has_rounding_error=False,
        )


def _enumerate_tree(model: KernelModel, arrays: kernels.TreeArrays, max_leaves: int, pool: Pool) -> tuple[int, int]:
    """Run the kernel ``build_tree`` on a worker thread, and return the numbers of leaves and of nodes."""
    workspace = allocate_workspace(model)
    policy = np.full(model.entry_count, WILDCARD, np.uint8)
    stack = np.empty((model.entry_count, _STACK_WIDTH), np.int64)
    return pool.run_task(
        lambda: kernels.build_tree(model, workspace, policy, stack, arrays, max_leaves, pool.cancellation)
    )


def _create_too_many_behaviours_error(max_behaviours: int) -> TooManyBehavioursError:
    """Return the error for a complete tree of more than ``max_behaviours`` leaves."""
    return TooManyBehavioursError(
        f"This problem has more than {max_behaviours:,} behaviours. Give {format_option('floor')} for its summit or a "
        f"shorter {format_option('horizon')}, estimate it with sample, or raise {format_option('max_behaviours')}.",
        "max_behaviours",
    )
