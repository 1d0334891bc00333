"""The graph of networks, and the statistics of neighbour pairs, from either records or a behaviour tree."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from polyland.analysis.structure.policy_records import PolicyRecords
from polyland.array_types import Float64Array, Int32Array, Int64Array
from polyland.execution.pool import Pool, split_range
from polyland.execution.progress import Progress
from polyland.kernels.behaviours import non_neutral_neighbours
from polyland.kernels.behaviours.tree import BITWISE_OR, MINIMUM
from polyland.kernels.cancellation import CANCEL_FLAG_INDEX
from polyland.kernels.connected_components import RECENT_PAIR_COUNT
from polyland.kernels.constants import WILDCARD
from polyland.kernels.neighbour_pairs import collect_network_edges
from polyland.routes.behaviours.tree import BehaviourTree, append_sentinel_leaf
from polyland.run_length import find_run_starts
from polyland.spaces.space import Space
from polyland.store.networks import NetworkArrays

_LEAVES_PER_TASK = 1 << 13
_OWN_BIT_COUNT = 62
_PROGRESS_LABEL = "Comparing neighbours"


class NetworkEdges(NamedTuple):
    """The distinct pairs of adjacent networks, sorted by ``source``, which is the worse network."""

    source: Int32Array
    target: Int32Array


class NeighbourStatistics(NamedTuple):
    """Sums over the neighbour pairs, each divided by the landscape's count of policies."""

    non_neutral_pairs: float
    """The count of unordered pairs of unequal fitness."""
    squared_difference_sum: float
    """The sum of those pairs' squared differences of the normalised score."""
    network_degree: Float64Array
    """(network_count + 1,) the total degree of each network's members."""


class NeighbourScan(Protocol):
    """One pass over the neighbour pairs of unequal fitness."""

    def iterate_edges(self) -> Iterator[Int32Array]:
        """Yield batches (edge_count, 2) of adjacent networks, the worse first. An edge can occur more than once."""

    def compute_statistics(self) -> NeighbourStatistics:
        """Return the pairs' count, squared score differences and degrees, once ``iterate_edges`` is exhausted."""


class RecordScan:
    """A ``NeighbourScan`` of the records."""

    def __init__(self, records: PolicyRecords, networks: NetworkArrays, progress: Progress) -> None:
        self._records = records
        self._networks = networks
        self._progress = progress
        self._pair_sums = np.zeros(2)

    def iterate_edges(self) -> Iterator[Int32Array]:
        """Yield the edges of one move at a time."""
        records = self._records
        recent_pairs = np.zeros(RECENT_PAIR_COUNT, np.int64)
        move_count = sum(len(graph.ascending_ranges) for graph in records.space.letter_graphs)
        with self._progress(_PROGRESS_LABEL, move_count, "moves") as advance:
            batches = records.iterate_pairs(
                collect_network_edges,
                records.network,
                self._networks.normalised_score,
                self._pair_sums,
                recent_pairs,
            )
            for edges in batches:
                yield edges
                advance(1)

    def compute_statistics(self) -> NeighbourStatistics:
        """Return the scanned pairs' count and squared score differences, and each network's degree."""
        records = self._records
        if records.indices is None and records.space.is_regular:
            network_degree = self._networks.share * records.space.degree
        else:
            network_degree = np.bincount(records.network, records.degree) / records.row_count
        non_neutral_pairs, squared_difference_sum = self._pair_sums / records.row_count
        return NeighbourStatistics(non_neutral_pairs, squared_difference_sum, network_degree)


class BehaviourScan:
    """A ``NeighbourScan`` of a behaviour tree. ``leaf_network`` (leaf_count,) gives each leaf's network.

    A summit has no statistics, so its scan stops searching for a large network once it has found one edge from it.
    """

    def __init__(
        self,
        space: Space,
        tree: BehaviourTree,
        leaf_network: Int32Array,
        networks: NetworkArrays,
        pool: Pool,
        *,
        is_summit: bool,
    ) -> None:
        self._space = space
        self._tree = tree
        self._leaf_network = leaf_network
        self._networks = networks
        self._pool = pool
        self._pair_sums = np.zeros(2)
        self._is_summit = is_summit
        self._network_bit = _assign_network_bits(leaf_network, networks.level.size)
        self._ranks = _compute_subtree_ranks(tree, leaf_network, self._network_bit)
        last_network_by_level = np.append(find_run_starts(networks.level)[1:] - 1, networks.level.size - 1)
        self._last_tied_network = last_network_by_level[networks.level]
        # Element n has the bits of the networks after n.
        later_bits = np.bitwise_or.accumulate(np.append(self._network_bit[1:], 0)[::-1])[::-1]
        self._pending_mask = later_bits[self._last_tied_network]

    def iterate_edges(self) -> Iterator[Int32Array]:
        """Yield the edges of one range of leaves at a time."""
        leaf_count = self._tree.leaf_count
        chunks = split_range(leaf_count, _LEAVES_PER_TASK)
        with self._pool.progress(_PROGRESS_LABEL, leaf_count, "behaviours") as advance:
            for leaves, (edges, pair_sums) in zip(chunks, self._pool.map(self._scan_leaves, chunks), strict=True):
                self._pair_sums += pair_sums
                yield edges
                advance(len(leaves))

    def compute_statistics(self) -> NeighbourStatistics:
        """Return the scanned pairs' count and squared score differences, and each network's degree."""
        if self._space.is_regular:
            network_degree = self._networks.share * self._space.degree
        else:
            network_degree = _compute_network_degrees(self._space, self._tree, self._leaf_network)
        non_neutral_pairs, squared_difference_sum = self._pair_sums
        return NeighbourStatistics(non_neutral_pairs, squared_difference_sum, network_degree)

    def _scan_leaves(self, leaves: range) -> tuple[Int32Array, Float64Array]:
        """Return the edges from the worse neighbours of some leaves, and the sums over those pairs."""
        tree = self._tree
        cancellation = self._pool.cancellation
        neighbour_buffer = np.empty((tree.leaf_count + 1, 2), np.int64)
        edge_buffer = np.empty((2 * tree.leaf_count + 2, 2), np.int32)
        recent_pairs = np.zeros(RECENT_PAIR_COUNT, np.int64)
        pair_sums = np.zeros(2)
        output = non_neutral_neighbours.WorseNeighbourBuffer(
            score=self._networks.normalised_score,
            last_tied_network=self._last_tied_network,
            network_bit=self._network_bit,
            pending_mask=self._pending_mask,
            needs_sums=not self._is_summit,
            recent_pairs=recent_pairs,
            edges=edge_buffer,
            sums=pair_sums,
        )
        batches = [edge_buffer[:0]]
        leaf = leaves.start
        # The kernel returns early when the edge buffer is full.
        while leaf < leaves.stop and not cancellation[CANCEL_FLAG_INDEX]:
            policy, stack = tree.allocate_traversal_buffers()
            leaf, edge_count = non_neutral_neighbours.collect_worse_neighbours(
                tree.arrays, self._ranks, leaf, leaves.stop, policy, stack, neighbour_buffer, output, cancellation
            )
            batches.append(edge_buffer[:edge_count].copy())
        return np.concatenate(batches), pair_sums


def _assign_network_bits(leaf_network: Int32Array, network_bound: int) -> Int64Array:
    """Return a bit for each number below ``network_bound``. The networks with the most leaves have their own."""
    leaf_counts = np.bincount(leaf_network, minlength=network_bound)
    largest_networks = np.argsort(-leaf_counts, kind="stable")[:_OWN_BIT_COUNT]
    network_bit = np.full(network_bound, non_neutral_neighbours.SHARED_BIT)
    network_bit[largest_networks] <<= 1 + np.arange(largest_networks.size)
    return network_bit


def _compute_subtree_ranks(
    tree: BehaviourTree, leaf_network: Int32Array, network_bit: Int64Array
) -> non_neutral_neighbours.SubtreeRanks:
    """Rank each leaf by its negated network number, so that worse ranks lower."""
    padded_network = append_sentinel_leaf(leaf_network, 0)
    network_numbers = np.arange(network_bit.size, dtype=np.int32)
    min_rank = tree.reduce_subtrees(padded_network, -network_numbers, MINIMUM)
    has_one_network = tree.reduce_subtrees(padded_network, network_numbers, MINIMUM) == -min_rank
    network_mask = tree.reduce_subtrees(padded_network, network_bit, BITWISE_OR)
    return non_neutral_neighbours.SubtreeRanks(-padded_network, min_rank, has_one_network, network_mask)


def _compute_network_degrees(space: Space, tree: BehaviourTree, leaf_network: Int32Array) -> Float64Array:
    """Return the total degree of each network's members, divided by the size of the space."""
    degree_by_digit = np.empty((space.length, WILDCARD + 1))
    for entry, radix in enumerate(space.radices):
        entry_degrees = space.letter_graphs[entry].degrees
        degree_by_digit[entry] = np.mean(entry_degrees)  # The column of the wildcard keeps this mean.
        degree_by_digit[entry, :radix] = entry_degrees

    network_degree = np.zeros(leaf_network.max() + 1)
    for leaves in tree.leaf_chunks:
        patterns = tree.get_digits(leaves, WILDCARD)
        share = np.where(patterns == WILDCARD, 1, 1 / np.array(space.radices)).prod(axis=1)
        mean_degree = degree_by_digit[np.arange(space.length), patterns].sum(axis=1)
        np.add.at(network_degree, leaf_network[leaves.start : leaves.stop], share * mean_degree)
    return network_degree
