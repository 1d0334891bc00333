"""Each policy's distance, in moves through the complete space, to the nearest global optimum."""

import math
from itertools import groupby
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from polyland.analysis.structure.errors import AnalysisLimitError
from polyland.analysis.structure.policy_records import PolicyRecords
from polyland.array_types import Int32Array, Int64Array, IntegerArray
from polyland.kernels.neighbour_pairs import relax_distances
from polyland.routes.records.partitions import compute_neighbour_spans
from polyland.spaces.distance_tables import build_distance_tables
from polyland.spaces.space import Space
from polyland.store.networks import NetworkArrays

MAX_DISTANCE_WORK = 10**10
_MAX_DENSE_SPACE_SIZE = 1 << 28
_INFINITE_DISTANCE = 30_000
"""Exceeds every distance, and can still be incremented in int16."""


def compute_optimum_distances(records: PolicyRecords, networks: NetworkArrays) -> IntegerArray:
    """Return each row's distance to the nearest global optimum, by the cheaper of two algorithms.

    Raises:
        AnalysisLimitError: If policies are missing, and the work of both algorithms exceeds ``MAX_DISTANCE_WORK``.
    """
    space = records.space
    optimal_rows = np.flatnonzero(networks.level[records.network] == 0)
    if records.indices is None:
        return _compute_distance_transform(space, optimal_rows)

    transform_work = space.size * space.degree // 2 if space.size <= _MAX_DENSE_SPACE_SIZE else math.inf
    pairwise_work = records.row_count * optimal_rows.size * space.length
    if transform_work < min(MAX_DISTANCE_WORK, pairwise_work):
        return _compute_distance_transform(space, records.indices[optimal_rows])[records.indices]
    if pairwise_work > MAX_DISTANCE_WORK:
        raise AnalysisLimitError(
            f"{optimal_rows.size:,} optima among {records.row_count:,} policies are past the limit for fdc."
        )
    return _compute_pairwise_distances(records, optimal_rows)


def _compute_distance_transform(space: Space, optimal_indices: Int64Array) -> NDArray[np.int16]:
    """Return the distance of every policy of the space.

    A distance is a sum over the entries, so the transform is separable: the moves of one entry are relaxed on their
    own, as many times as the diameter of that entry's alphabet.
    """
    distance = np.full(space.size, _INFINITE_DISTANCE, np.int16)
    distance[optimal_indices] = 0
    diameter_by_stride: dict[int, int] = {}
    for stride, graph in zip(space.strides, space.letter_graphs, strict=True):
        # An entry with one letter has no moves, and repeats the stride of the preceding entry.
        diameter_by_stride.setdefault(stride, graph.diameter)

    for stride, group in groupby(space.iterate_moves(), attrgetter("stride")):
        entry_moves = list(group)
        for _ in range(diameter_by_stride[stride]):
            for move in entry_moves:
                left, right, width = compute_neighbour_spans(move, space.size, None)
                relax_distances(left, right, width, distance)
    return distance


def _compute_pairwise_distances(records: PolicyRecords, optimal_rows: Int64Array) -> Int32Array:
    """Return the distance of each row, by comparing it with each optimum.

    A row's distance is that of the modal policy, corrected at the entries where the row has another letter.
    """
    space = records.space
    policies = records.present_policies
    table_index, letter_distance = build_distance_tables(space)
    modal_policy = policies.modal_digits.astype(np.int16)
    optima = [policies.get_digits(range(row, row + 1))[0].astype(np.int16) for row in optimal_rows.tolist()]

    min_distance = np.full(records.row_count, _INFINITE_DISTANCE, np.int32)
    for batch in policies.batches:
        rows = slice(batch.start, batch.stop)
        digits = policies.get_digits(batch)
        row, entry = np.nonzero(digits != policies.modal_digits)
        mutated_digits = digits[row, entry]
        mutated_tables = table_index[entry]
        for optimum in optima:
            modal_distance = letter_distance[table_index, modal_policy, optimum]
            correction = letter_distance[mutated_tables, mutated_digits, optimum[entry]] - modal_distance[entry]
            distance = modal_distance.sum() + np.bincount(row, correction, len(batch))
            min_distance[rows] = np.minimum(min_distance[rows], distance)
    return min_distance
