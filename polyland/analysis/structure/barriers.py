"""Each LONN's saddles: the best possible worst fitness on a path from it to a better network, and to an equal LONN.

Example: on the line 5, 2, 5, 1, 7, both LONNs of fitness 5 have the saddle 1 and the equal saddle 2.
"""

from itertools import groupby
from typing import NamedTuple

import numpy as np

from polyland.analysis.structure.network_graph import NetworkEdges
from polyland.array_types import Int32Array, IntegerArray
from polyland.arrow_arrays import Columns, create_dictionary_array, create_nullable_array
from polyland.kernels.dag_traversal import build_barrier_tree
from polyland.store.networks import NetworkArrays
from polyland.store.schema import GLOBAL_OPTIMUM_NOTE, NO_EQUAL_LONN_NOTE

# These notes are stored.
_DISCONNECTED_NOTE = "No path leads to anything better."
_DISCONNECTED_EQUAL_NOTE = "No path leads to an equal LONN."
_BELOW_FLOOR_NOTE = "The saddle is below the floor."

type _LonnsByLevel = dict[int, list[int]]
"""For one component: by level, the one or two lowest numbers of its LONNs of that level."""


class _Saddles(NamedTuple):
    """For each network, the LONN that it joins and a network of the level at which it does. Both are 0 if none."""

    target: Int32Array  # (network_count + 1,)
    saddle_network: Int32Array  # (network_count + 1,)


def compute_barrier_columns(networks: NetworkArrays, edges: NetworkEdges, sign: int, has_floor: bool) -> Columns:
    """Compute the columns of the ``barriers`` table, which has one row per LONN.

    Args:
        sign: Converts a score to a fitness.
        has_floor: Whether the networks are only the summit, in which case a saddle may lie below the floor.
    """
    lonns = networks.lonns
    level = networks.level
    merge_target, saddle_network, merged_roots = np.zeros((3, level.size), np.int32)
    parent = np.arange(level.size, dtype=np.int32)
    build_barrier_tree(edges.source, edges.target, level, parent, merge_target, saddle_network, merged_roots)
    merges = _Saddles(merge_target, saddle_network)

    has_equal = np.bincount(level[lonns])[level[lonns]] > 1
    better = _find_better_saddles(merges, level, lonns[has_equal])
    equal = _find_equal_saddles(merges, level, lonns, lonns[has_equal])
    fitness = sign * networks.score + 0.0  # Adding 0.0 converts -0.0 to 0.0.
    has_saddle = better.target[lonns] > 0
    has_equal_saddle = equal.target[lonns] > 0
    is_suboptimal = level[lonns] > 0
    notes = [GLOBAL_OPTIMUM_NOTE, _BELOW_FLOOR_NOTE if has_floor else _DISCONNECTED_NOTE]
    equal_notes = [NO_EQUAL_LONN_NOTE, _BELOW_FLOOR_NOTE if has_floor else _DISCONNECTED_EQUAL_NOTE]
    return {
        "network": lonns,
        "saddle": create_nullable_array(fitness[better.saddle_network[lonns]], has_saddle),
        "joins": create_nullable_array(better.target[lonns], has_saddle),
        "note": create_dictionary_array(is_suboptimal.astype(np.int32), notes, ~has_saddle),
        "equal_saddle": create_nullable_array(fitness[equal.saddle_network[lonns]], has_equal_saddle),
        "equal_joins": create_nullable_array(equal.target[lonns], has_equal_saddle),
        "equal_note": create_dictionary_array(has_equal.astype(np.int32), equal_notes, ~has_equal_saddle),
    }


def _find_better_saddles(merges: _Saddles, level: Int32Array, tied_lonns: IntegerArray) -> _Saddles:
    """Return where each LONN first joins a better one. One that merges into an equal LONN inherits that one's result.

    Args:
        merges: The barrier tree.
        level: (network_count + 1,) each network's fitness rank.
        tied_lonns: The LONNs that share their level with another, in ascending order.
    """
    target = merges.target.copy()
    saddle_network = merges.saddle_network.copy()
    for lonn in tied_lonns.tolist():
        root = target[lonn]
        if root and level[root] == level[lonn]:
            target[lonn] = target[root]
            saddle_network[lonn] = saddle_network[root]
    return _Saddles(target, saddle_network)


def _find_equal_saddles(merges: _Saddles, level: Int32Array, lonns: IntegerArray, tied_lonns: IntegerArray) -> _Saddles:
    """Replay the barrier tree, and return where each LONN first shares a component with another of its level.

    The arguments are as for ``_find_better_saddles``, and ``lonns`` are all the LONNs.
    """
    equal = _Saddles(np.zeros_like(merges.target), np.zeros_like(merges.target))
    if not tied_lonns.size:
        return equal
    lonns_by_root: dict[int, _LonnsByLevel] = {}
    for lonn, lonn_level in zip(tied_lonns.tolist(), level[tied_lonns].tolist(), strict=True):
        lonns_by_root[lonn] = {lonn_level: [lonn]}

    # The merges of one level share their saddle network, and their targets are the roots after all of those merges.
    merged_lonns = lonns[merges.target[lonns] > 0]
    order = np.lexsort([merges.target[merged_lonns], merges.saddle_network[merged_lonns]])
    merged_lonns = merged_lonns[order]
    rows = np.stack([merges.saddle_network[merged_lonns], merges.target[merged_lonns], merged_lonns], axis=1)
    for (saddle_network, root), merge_rows in groupby(rows.tolist(), lambda row: row[:2]):
        components = [lonns_by_root.pop(lonn, {}) for _, _, lonn in merge_rows]
        components.append(lonns_by_root.get(root, {}))
        lonns_by_root[root], equal_by_lonn = _merge_components(components)
        for lonn, equal_lonn in equal_by_lonn.items():
            equal.target[lonn] = equal_lonn
            equal.saddle_network[lonn] = saddle_network
    return equal


def _merge_components(components: list[_LonnsByLevel]) -> tuple[_LonnsByLevel, dict[int, int]]:
    """Merge ``components`` into the largest, so that each item moves a logarithmic number of times.

    Returns:
        The merged component and, for each LONN that was alone on its level and no longer is, the lowest other LONN.
    """
    *smaller_components, merged = sorted(components, key=len)
    level_by_paired_lonn = {}
    for component in smaller_components:
        for level, level_lonns in component.items():
            if level not in merged:
                merged[level] = level_lonns
                continue
            for side in (level_lonns, merged[level]):
                if len(side) == 1:
                    level_by_paired_lonn[side[0]] = level
            merged[level] = sorted(level_lonns + merged[level])[:2]

    equal_by_lonn = {}
    for lonn, level in level_by_paired_lonn.items():
        lowest, second_lowest = merged[level]
        equal_by_lonn[lonn] = second_lowest if lonn == lowest else lowest
    return merged, equal_by_lonn
