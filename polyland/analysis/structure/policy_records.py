"""The records of a landscape, in memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from polyland.array_types import AnyArray, DigitArray, Int32Array, Int64Array
from polyland.problems.table.present_policies import PresentPolicies
from polyland.routes.records.partitions import compute_neighbour_spans, iterate_pair_batches
from polyland.spaces.space import Space
from polyland.store import parquet
from polyland.store.catalog import LandscapeSnapshot


@dataclass(frozen=True)
class PolicyRecords:
    """The records of a landscape, in memory, with one row per policy."""

    space: Space
    network: Int32Array
    """(row_count,) each row's network."""
    indices: Int64Array | None
    """(row_count,) each row's policy index, or None if the rows are the complete space."""
    listed_pairs: Int32Array | None = None
    """(pair_count, 2) the rows that are neighbours, where the space is too large to index."""
    read_digits: Callable[[], DigitArray] | None = None
    """Reads the policies of the rows, where the space is too large to index."""

    @classmethod
    def read(cls, snapshot: LandscapeSnapshot) -> PolicyRecords:
        """Read the records of a landscape that has them, expanding the run-length encoded ``members`` table."""
        problem = snapshot.manifest.problem
        run_start, run_length, run_network = parquet.read_columns(
            snapshot.get_verified_paths("members"), "first_index", "policies", "network"
        )
        run_length = run_length.astype(np.int32, copy=False)
        row_count = int(run_length.sum())
        indices = None
        if row_count != problem.space.size:
            indices = np.repeat(run_start - np.cumsum(run_length) + run_length, run_length) + np.arange(row_count)
        network = np.repeat(run_network.astype(np.int32), run_length)
        if indices is None or not problem.is_ranked:
            return cls(problem.space, network, indices)
        return cls(
            space=problem.space,
            network=network,
            indices=indices,
            listed_pairs=cls._read_neighbour_row_pairs(snapshot, indices),
            read_digits=partial(cls._read_stored_digits, snapshot),
        )

    @staticmethod
    def _read_neighbour_row_pairs(snapshot: LandscapeSnapshot, indices: Int64Array) -> Int32Array:
        """Return the stored neighbour pairs of which both policies are in ``indices``, as positions in it."""
        row_by_index = np.full(snapshot.manifest.problem.size, -1, np.int32)
        row_by_index[indices] = np.arange(indices.size)
        paths = snapshot.get_verified_paths("neighbours")
        pairs = row_by_index[np.stack(parquet.read_columns(paths, "policy_index", "neighbour_index"), axis=1)]
        return np.asarray(pairs[(pairs >= 0).all(axis=1)])

    @staticmethod
    def _read_stored_digits(snapshot: LandscapeSnapshot) -> DigitArray:
        """Return the digits of the stored policies."""
        return parquet.read_policy_digits(snapshot.manifest.problem.space, snapshot.get_verified_paths("policies"))

    @property
    def row_count(self) -> int:
        """The count of policies."""
        return self.network.size

    @cached_property
    def present_policies(self) -> PresentPolicies:
        """The policies, in the form in which kernels look them up."""
        digits = self.read_digits() if self.read_digits else None
        return PresentPolicies(self.space, self.indices, digits)

    @cached_property
    def degree(self) -> Int64Array:
        """Each row's count of neighbours, of the shape (row_count,)."""
        if self.indices is None and self.space.is_regular:
            return np.broadcast_to(self.space.degree, self.row_count)
        degree = np.zeros(self.row_count, np.int64)
        if self.indices is None:
            for entry, (radix, stride) in enumerate(zip(self.space.radices, self.space.strides, strict=True)):
                degree_by_digit = np.array(self.space.letter_graphs[entry].degrees)
                degree.reshape(-1, radix, stride)[:] += degree_by_digit[:, None]
            return degree
        for left, right, _ in self.iterate_spans():
            np.add.at(degree, np.append(left, right), 1)
        return degree

    def iterate_spans(self) -> Iterator[tuple[Int64Array, Int64Array, int]]:
        """Iterate over batches of neighbour pairs, as the ``left``, ``right`` and ``width`` that kernels take."""
        if self.listed_pairs is not None:
            return iterate_pair_batches(self.listed_pairs, self.row_count)
        return (compute_neighbour_spans(move, self.row_count, self.indices) for move in self.space.iterate_moves())

    def iterate_pairs(self, kernel: Callable[..., int], *arguments: AnyArray) -> Iterator[Int32Array]:
        """Run a ``collect_*`` kernel of ``polyland.kernels.neighbour_pairs`` on each batch of neighbour pairs.

        Args:
            kernel: The kernel that selects the pairs.
            *arguments: The kernel's arguments after ``pairs``.

        Yields:
            The selected pairs of one batch, of the shape (pair_count, 2).
        """
        buffer = np.empty((2 * self.row_count, 2), np.int32)
        for left, right, width in self.iterate_spans():
            pair_count = kernel(left, right, width, buffer, *arguments)
            yield buffer[:pair_count].copy()
