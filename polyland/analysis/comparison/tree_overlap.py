"""Compares the networks of two environments by intersecting their behaviour trees.

The intersection of two leaves is a pattern, whose size depends on how many entries of each radix it fixes. A size key
holds those counts, as the digits of one mixed-radix integer.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from polyland.analysis.comparison.alignment import Alignment
from polyland.analysis.lookup.fitness_lookup import NO_NETWORK, FitnessLookup
from polyland.array_types import Int64Array
from polyland.arrow_arrays import Columns, concatenate_chunks, create_nullable_array, create_table
from polyland.errors import LimitError
from polyland.execution.pool import Pool
from polyland.execution.progress import Progress
from polyland.kernels.behaviours.overlap import find_leaf_overlaps
from polyland.kernels.behaviours.tree import TreeArrays
from polyland.problems.tabular.problem import TabularProblem
from polyland.routes import sizes
from polyland.routes.behaviours.route import BehavioursRoute
from polyland.routes.behaviours.tree import MAX_BEHAVIOURS_LIMIT, BehaviourTree
from polyland.routes.route import RouteScope
from polyland.run_length import find_run_starts
from polyland.spaces.space import Space
from polyland.store import parquet
from polyland.store.catalog import LandscapeSnapshot
from polyland.store.database import Connection, load_sql

MAX_OVERLAPS = 2 * 10**9
_OVERLAPS_PER_BATCH = 1 << 20
_STACK_FRAME_SIZE = 4
_SIZE_KEY_BOUND = 2**63


class LabelledTree(NamedTuple):
    """A behaviour tree with the network of each leaf."""

    tree: BehaviourTree
    leaf_network: Int64Array
    """(leaf_count + 1,) the last element is for the sentinel leaf, which represents the policies below the floor."""


class _SizeKeyCodec:
    """Encodes and decodes the size keys of a space."""

    def __init__(self, space: Space) -> None:
        self._radices = space.radices
        self._entry_count_by_radix = Counter(space.radices)
        self._stride_by_radix = {}
        key_count = 1
        for radix, entry_count in self._entry_count_by_radix.items():
            self._stride_by_radix[radix] = key_count
            key_count *= entry_count + 1
        if key_count >= _SIZE_KEY_BOUND:
            raise LimitError(
                f"The entries have {len(self._stride_by_radix)} different numbers of letters, too many to be compared."
            )

    def encode_entries(self) -> Int64Array:
        """Return what fixing each entry adds to a size key."""
        return np.array([self._stride_by_radix[radix] for radix in self._radices])

    def decode_keys(self, size_keys: Int64Array) -> sizes.PatternSizes:
        """Return the pattern size of each key."""
        wildcard_counts = []
        for radix, entry_count in self._entry_count_by_radix.items():
            fixed_count = size_keys // self._stride_by_radix[radix] % (entry_count + 1)
            wildcard_counts.append(entry_count - fixed_count)
        return sizes.PatternSizes(list(self._entry_count_by_radix), np.stack(wildcard_counts, axis=1))


def build_labelled_tree(
    connection: Connection, snapshot: LandscapeSnapshot, environment: TabularProblem, pool: Pool
) -> LabelledTree:
    """Rebuild a landscape's behaviour tree, and read each leaf's network from its behaviours or else its records."""
    tree = BehavioursRoute(environment, RouteScope(snapshot.manifest.floor, MAX_BEHAVIOURS_LIMIT), pool).tree
    paths = snapshot.get_verified_paths("behaviours")
    if paths:
        (leaf_network,) = parquet.read_columns(paths, "network")
    else:
        lookup = FitnessLookup(snapshot, environment)
        network_chunks = []
        for leaves in tree.leaf_chunks:
            representatives = tree.get_digits(leaves, 0)
            network_chunks.append(lookup.rank_policies(connection, representatives).network)
        leaf_network = np.concatenate(network_chunks)
    return LabelledTree(tree, np.append(leaf_network, NO_NETWORK).astype(np.int64))


def compare_trees(
    connection: Connection,
    space: Space,
    first: LabelledTree,
    second: LabelledTree,
    alignment: Alignment | None,
    pool: Pool,
) -> pa.Table:
    """Count the policies that each pair of networks shares.

    Args:
        space: The policy space of ``first``.
        alignment: Maps the space of ``second`` to it. None if they are the same.

    Returns:
        The columns ``network_a``, ``network_b``, ``size`` and ``size_exact``.

    Raises:
        LimitError: If a size key exceeds 63 bits, or the leaves have more than ``MAX_OVERLAPS`` intersections.
    """
    codec = _SizeKeyCodec(space)
    first_arrays = first.tree.arrays._replace(size_key=codec.encode_entries())
    second_arrays = second.tree.arrays
    if alignment is not None:
        second_arrays = alignment.relabel_tree(second_arrays)
    connection.execute("CREATE TEMP TABLE leaf_overlaps (network_a BIGINT, network_b BIGINT, size_key BIGINT)")
    overlaps = _iterate_overlaps(first, second, first_arrays, second_arrays, pool.progress)
    parquet.insert_groups(connection, "leaf_overlaps", overlaps)
    pattern_counts = connection.sql(load_sql("structure/compare_behaviours")).to_arrow_table()
    return _sum_pattern_sizes(pattern_counts, codec, space)


def _iterate_overlaps(
    first: LabelledTree, second: LabelledTree, first_arrays: TreeArrays, second_arrays: TreeArrays, progress: Progress
) -> Iterator[Columns]:
    """Yield batches of the table ``leaf_overlaps``. The arrays are those of the two trees, over one policy space."""
    policy, _ = first.tree.allocate_traversal_buffers()
    stack = np.zeros((policy.size + 1, _STACK_FRAME_SIZE), np.int64)
    buffer = np.empty((_OVERLAPS_PER_BATCH, 3), np.int64)
    stack_top = 0
    total_count = 0
    with progress("Comparing behaviours", None, "patterns") as advance:
        while stack_top >= 0:
            overlap_count, stack_top = find_leaf_overlaps(first_arrays, second_arrays, policy, stack, stack_top, buffer)
            total_count += overlap_count
            if total_count > MAX_OVERLAPS:
                raise LimitError(f"The behaviours overlap in more than {MAX_OVERLAPS:,} patterns, which is the limit.")
            first_leaf, second_leaf, size_key = buffer[:overlap_count].T
            yield {
                "network_a": first.leaf_network[first_leaf],
                "network_b": second.leaf_network[second_leaf],
                "size_key": size_key.copy(),
            }
            advance(overlap_count)


def _sum_pattern_sizes(pattern_counts: pa.Table, codec: _SizeKeyCodec, space: Space) -> pa.Table:
    """Convert the counts of patterns, sorted by pair of networks, to each pair's exact count of policies."""
    first_network = concatenate_chunks(pattern_counts["network_a"])
    second_network = concatenate_chunks(pattern_counts["network_b"])
    size_key = concatenate_chunks(pattern_counts["size_key"])
    pattern_count = concatenate_chunks(pattern_counts["pattern_count"])

    # Descending keys put smaller patterns first, so PatternSizes can compute each size from the preceding one.
    negated_keys, size_class = np.unique(-size_key, return_inverse=True)
    pattern_sizes = codec.decode_keys(-negated_keys)
    policy_count = pattern_sizes.count_policies(size_class, pattern_count, sizes.get_count_dtype(space.size))
    pair_starts = find_run_starts(first_network, second_network)
    shared_count = np.add.reduceat(policy_count, pair_starts)

    first_network = first_network[pair_starts]
    second_network = second_network[pair_starts]
    columns = {
        "network_a": create_nullable_array(first_network, first_network > NO_NETWORK),
        "network_b": create_nullable_array(second_network, second_network > NO_NETWORK),
    }
    return create_table(columns | sizes.create_exact_count_columns("size", shared_count.tolist()))
