"""The neighbourhood graph of a landscape's records, and the classes that lie within some moves of each row."""

import threading
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse

from polyland.analysis.structure.errors import AnalysisLimitError
from polyland.analysis.structure.policy_records import PolicyRecords
from polyland.array_types import Int32Array
from polyland.kernels.basins.neighbourhoods import (
    BallWorkspace,
    NeighbourGraph,
    RowGroups,
    sort_rows_by_label,
    sum_ball_shares,
)
from polyland.spaces.space import Space

_RESULTS_PER_CALL = 1 << 19


def group_rows(label: Int32Array, label_count: int) -> RowGroups:
    """Sort the rows by ``label`` (row_count,), whose values are below ``label_count``."""
    offsets = np.append(0, np.bincount(label, minlength=label_count).cumsum())
    rows = np.empty(label.size, np.int32)
    sort_rows_by_label(label, offsets.copy(), rows)
    return RowGroups(offsets, rows)


class Neighbourhoods:
    """The neighbours of every row. Where policies are missing, a path of moves passes only through present ones.

    Attributes:
        graph: The form that kernels take.

    Raises:
        AnalysisLimitError: If policies are missing, and the others have more than ``max_listed_moves`` moves.
    """

    def __init__(self, records: PolicyRecords, max_listed_moves: int) -> None:
        self._records = records
        self.row_count = records.row_count
        self.max_degree = records.space.degree
        self.mean_degree = float(records.degree.mean())
        if records.indices is None:
            self.graph = _build_complete_graph(records.space)
            return
        if records.degree.sum() > max_listed_moves:
            raise AnalysisLimitError(f"The table has more than {max_listed_moves:,} moves, which is the limit.")
        self.max_degree = int(records.degree.max())
        source = np.repeat(np.arange(self.row_count, dtype=np.int32), records.degree)
        self.graph = NeighbourGraph(
            radices=np.zeros(0, np.int64),
            move_offsets=self._adjacency.indptr.astype(np.int64),
            row_deltas=(self._adjacency.indices - source).astype(np.int32),
        )

    @cached_property
    def _adjacency(self) -> sparse.csr_array:
        """The adjacency matrix, where policies are missing."""
        spans = [np.stack([left, right]).astype(np.int32) for left, right, _ in self._records.iterate_spans()]
        pairs = np.concatenate([np.zeros((2, 0), np.int32), *spans], axis=1)
        source, target = np.concatenate([pairs, pairs[::-1]], axis=1)
        shape = (self.row_count, self.row_count)
        return sparse.csr_array((np.ones(source.size, bool), (source, target)), shape=shape)

    def predict_search_work(self, centres: Int32Array, radius: int) -> float:
        """Return a bound on the moves that the searches of ``radius`` around ``centres`` try.

        A search tries each walk of that length at most once, and each move of the landscape at most once.
        """
        move_count = float(self._records.degree.sum())
        if self._records.indices is None:
            return centres.size * float(min(self.max_degree**radius, move_count))
        walk_count = self._records.degree.astype(float)
        for _ in range(radius - 1):
            walk_count = np.minimum(self._adjacency @ walk_count, move_count)
        return float(walk_count[centres].sum())


def _build_complete_graph(space: Space) -> NeighbourGraph:
    """List the moves of each letter of a complete space."""
    move_counts = [0]
    row_deltas = []
    for stride, letter_graph in zip(space.strides[::-1], space.letter_graphs[::-1], strict=True):
        source_digit, target_digit = np.nonzero(np.array(letter_graph.distances) == 1)
        row_deltas.append((target_digit - source_digit) * stride)
        move_counts += letter_graph.degrees
    return NeighbourGraph(
        radices=np.array(space.radices[::-1], np.int64),
        move_offsets=np.cumsum(move_counts),
        row_deltas=np.concatenate(row_deltas).astype(np.int32),
    )


class BallSearch(threading.local):
    """Finds the classes of the rows that are 1 to ``radius`` moves from given rows. Each thread has its own buffers.

    Args:
        row_class: (row_count,) each row's class, which is below ``class_count``.
    """

    def __init__(self, neighbourhoods: Neighbourhoods, row_class: Int32Array, class_count: int, radius: int) -> None:
        self._graph = neighbourhoods.graph
        self._row_class = row_class
        self._class_count = class_count
        self._radius = radius
        capacity = class_count + _RESULTS_PER_CALL
        self._workspace = BallWorkspace(
            neighbours=np.empty(neighbourhoods.max_degree, np.int32),
            queue=np.empty(neighbourhoods.row_count + neighbourhoods.max_degree, np.int32),
            last_centre=np.zeros(neighbourhoods.row_count, np.int32),
            share_by_class=np.zeros(class_count),
            source=np.empty(capacity, np.int32),
            target=np.empty(capacity, np.int32),
            share=np.empty(capacity),
        )

    def iterate_shares(self, centres: Int32Array) -> Iterator[tuple[int, sparse.csr_array]]:
        """Sum each class's share of the rows around a centre, by the class of the centre.

        Args:
            centres: Rows that are sorted by class, none of which was a centre before.

        Yields:
            A class, and a matrix of the sums: a row for each class from that one on, and a column for every class.
        """
        workspace = self._workspace
        while centres.size:
            centre_count, result_count = sum_ball_shares(self._graph, centres, self._row_class, self._radius, workspace)
            centres = centres[centre_count:]
            source = workspace.source[:result_count]
            offsets = np.searchsorted(source, np.arange(source[0], source[-1] + 2, dtype=np.int32)).astype(np.int32)
            arrays = (workspace.share[:result_count].copy(), workspace.target[:result_count].copy(), offsets)
            yield int(source[0]), sparse.csr_array(arrays, shape=(offsets.size - 1, self._class_count))
