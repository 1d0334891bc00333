"""Contracts subtrees of behaviours to components, and finds the edges and the better neighbours between them."""

from functools import partial
from typing import Any

import numpy as np

from polyland.array_types import BoolArray, Int32Array, Int64Array, IntegerArray
from polyland.execution.pool import Pool
from polyland.kernels.behaviours import neutral_neighbours, non_neutral_neighbours
from polyland.kernels.behaviours.neutral_neighbours import Forest, SubtreeLevelMasks
from polyland.kernels.behaviours.non_neutral_neighbours import SubtreeRanks
from polyland.kernels.behaviours.tree import BITWISE_OR, MINIMUM, SUM
from polyland.kernels.connected_components import label_components
from polyland.routes.behaviours.tree import BehaviourTree

DEFAULT_PART_SIZE = 1 << 16

_MAX_SUBTREE_SIZE = 2**31 - 1
_SUBTREE_GROWTH_FACTOR = 8
_TASKS_PER_WORKER = 64

_EXCLUSIVE_BIT_COUNT = 32
_SHARED_BIT_COUNT = 64 - _EXCLUSIVE_BIT_COUNT
_COMPACT_MASK_BIT_COUNT = 16
_MIN_PLATEAU_SHARE = 1 / 200
"""A level with at least this share of the leaves is a plateau, whose connectivity is tracked in each subtree."""


class LeafComponents:
    """The components within each part of a behaviour tree, and the edges between them.

    A *part* is a maximal subtree of at most ``part_size`` leaves. Components are numbered by their first leaves.
    """

    leaf_component: Int32Array
    """(leaf_count,)"""
    first_leaf: Int32Array
    """(component_count,)"""
    edge_source: Int64Array
    """(edge_count,) with ``edge_target``, a spanning forest of each network's components."""
    edge_target: Int32Array

    def __init__(self, tree: BehaviourTree, level: IntegerArray, part_size: int, pool: Pool) -> None:
        """Contract ``tree``. ``level`` is as in ``ScoredLeaves``."""
        self._tree = tree
        self._level = level
        self._pool = pool
        masks = _compute_level_masks(tree, level)

        contracted_size = min(part_size, _MAX_SUBTREE_SIZE)
        leaf_forest = Forest(parent=np.arange(tree.leaf_count, dtype=np.int32), leaf_component=np.zeros(0, np.int32))
        self._union_within_subtrees("Contracting behaviours", masks, leaf_forest, 0, contracted_size)
        roots = np.empty(tree.leaf_count, np.int32)
        component_count = label_components(leaf_forest.parent, roots)
        self.leaf_component = leaf_forest.parent
        self.first_leaf = roots[:component_count].copy()

        # Ever larger subtrees follow, in one forest. The unions in the smaller ones spare them most of the search.
        forest = Forest(parent=np.arange(component_count, dtype=np.int32), leaf_component=self.leaf_component)
        root_size = masks.leaf_count[0]
        while contracted_size < root_size:
            max_size = min(contracted_size * _SUBTREE_GROWTH_FACTOR, _MAX_SUBTREE_SIZE)
            self._union_within_subtrees("Connecting behaviours", masks, forest, contracted_size, max_size)
            contracted_size = max_size
        self.edge_source = np.flatnonzero(forest.parent != np.arange(component_count))
        self.edge_target = forest.parent[self.edge_source]

    @property
    def component_count(self) -> int:
        """The number of components."""
        return self.first_leaf.size

    def flag_better_neighbours(self) -> BoolArray:
        """Return, for each component, whether one of its policies has a better neighbour."""
        tree = self._tree
        sentinel_level = int(self._level[-1])
        all_levels = np.arange(sentinel_level + 1).astype(self._level.dtype)
        ranks = SubtreeRanks(
            leaf_rank=self._level,
            min_rank=tree.reduce_subtrees(self._level, all_levels, MINIMUM),
            is_uniform=np.zeros(tree.node_count, bool),
            network_mask=np.zeros(0, np.int64),
        )
        has_better = np.zeros(self.component_count, bool)
        task = partial(self._flag_chunk, ranks, has_better)
        chunks = tree.traversal_chunks
        list(self._pool.map_with_progress("Finding better neighbours", "behaviours", task, chunks, len))
        return has_better

    def _flag_chunk(self, ranks: SubtreeRanks, has_better: BoolArray, leaves: range) -> None:
        """Set ``has_better`` for the component of each of ``leaves`` that has a better neighbour."""
        component = self.leaf_component[leaves.start : leaves.stop]
        policy, stack = self._tree.allocate_traversal_buffers()
        matches = np.empty((1, 2), np.int64)  # The search for a leaf stops at its first match.
        non_neutral_neighbours.flag_better_neighbours(
            self._tree.arrays,
            ranks,
            leaves.start,
            component,
            policy,
            stack,
            matches,
            has_better,
            self._pool.cancellation,
        )

    def _union_within_subtrees(
        self, progress_label: str, masks: SubtreeLevelMasks, forest: Forest, contracted_size: int, max_size: int
    ) -> None:
        """Union the neutral neighbours within each maximal subtree of at most ``max_size`` leaves.

        Subtrees of at most ``contracted_size`` leaves must be contracted already.
        """
        tree = self._tree
        pool = self._pool
        subtrees = _find_maximal_subtrees(tree, masks.leaf_count, max_size)
        subtrees = subtrees[masks.leaf_count[subtrees] > contracted_size]
        batch_count = max(1, min(subtrees.size, _TASKS_PER_WORKER * pool.worker_count))

        def contract_batch(batch: Int32Array) -> None:
            """Contract the subtrees of one task."""
            policy, stack = tree.allocate_traversal_buffers()
            neutral_neighbours.contract_subtrees(
                tree.arrays, masks, forest, policy, stack, batch, contracted_size, pool.cancellation
            )

        def count_leaves(batch: Int32Array) -> int:
            """Return the total leaf count of the subtrees in ``batch``."""
            return int(masks.leaf_count[batch].sum())

        batches = np.array_split(subtrees, batch_count)
        list(pool.map_with_progress(progress_label, "behaviours", contract_batch, batches, count_leaves))


def _find_maximal_subtrees(tree: BehaviourTree, subtree_sizes: Int32Array, max_size: int) -> Int32Array:
    """Return the nodes that have at most ``max_size`` leaves, and no ancestor that does."""
    oversized_nodes = np.flatnonzero(subtree_sizes > max_size)
    if oversized_nodes.size == 0:
        return np.zeros(1, np.int32)  # The root.
    children = tree.children[oversized_nodes].ravel()
    child_nodes = children[children >= 0]
    return child_nodes[subtree_sizes[child_nodes] <= max_size]


def _compute_level_masks(tree: BehaviourTree, level: IntegerArray) -> SubtreeLevelMasks:
    """Assign a bit to each level, and compute the mask of each subtree.

    The most frequent levels get a bit each. If there are more than 64 levels, the others share the remaining bits.
    """
    level_count = int(level[-1])
    leaves_per_level = np.zeros(level_count, np.int64)
    for leaves in tree.traversal_chunks:  # In chunks, because bincount copies its input to int64.
        chunk_counts = np.bincount(level[leaves.start : leaves.stop])
        leaves_per_level[: chunk_counts.size] += chunk_counts

    frequency_rank = np.argsort(np.argsort(-leaves_per_level, kind="stable"))
    has_exclusive_bit = frequency_rank < _EXCLUSIVE_BIT_COUNT
    shared_position = _EXCLUSIVE_BIT_COUNT + frequency_rank % _SHARED_BIT_COUNT
    bits = np.int64(1) << np.where(has_exclusive_bit, frequency_rank, shared_position)
    is_plateau = has_exclusive_bit & (leaves_per_level >= _MIN_PLATEAU_SHARE * tree.leaf_count)

    is_compact = level.dtype == np.uint8 and level_count < _COMPACT_MASK_BIT_COUNT
    mask_dtype: type[np.signedinteger[Any]] = np.int16 if is_compact else np.int64
    level_bit = np.append(bits, 0).astype(mask_dtype)  # The sentinel leaf has no bit.
    level_mask = tree.reduce_subtrees(level, level_bit, BITWISE_OR)
    return SubtreeLevelMasks(
        leaf_level=level,
        level_bit=level_bit,
        plateau_mask=int(bits[is_plateau].sum()),
        leaf_count=tree.reduce_subtrees(level, np.ones(level_count + 1, np.int32), SUM),
        level_mask=level_mask,
        connected_mask=np.zeros_like(level_mask),
    )
