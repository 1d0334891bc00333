"""The policies that a landscape holds, and the structure in which kernels look up their neighbours."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polyland.array_types import DigitArray, Int32Array, Int64Array, IntegerArray
from polyland.kernels import double_mutant_cycles
from polyland.spaces.distance_tables import build_distance_tables
from polyland.spaces.indexing import convert_indices_to_digits
from polyland.spaces.space import Space

_LETTERS_PER_BATCH = 1 << 22
_MODE_SAMPLE_SIZE = 1000
_PAIR_BUFFER_SIZE = 1 << 24
_MAX_DIRECT_SLOT_COUNT = 1 << 26
"""The largest space that gets a direct-address table, with one slot for each index, instead of a hash table."""
_MAX_DIRECT_SLOTS_PER_ROW = 16
_MIN_HASH_SLOTS_PER_ROW = 4
"""A power of two, since the size of the hash table must be one."""
_EMPTY_SLOT = -1
_CODE_WORD_COUNT = 2
"""The 64-bit words in a policy's code."""
_ZOBRIST_SEED = 0
_NEIGHBOUR_BUFFER_COLUMN_COUNT = 3


@dataclass(frozen=True)
class PresentPolicies:
    """A set of policies of a space, numbered as rows in index order."""

    space: Space
    indices: IntegerArray | None
    """(row_count,) the sorted indices of the policies. None for the entire space."""
    policies: DigitArray | None = None
    """(row_count, entry_count) the digits, if the space is too large to index. ``indices`` are then ranks."""

    @property
    def row_count(self) -> int:
        """The number of policies."""
        return self.space.size if self.indices is None else self.indices.size

    @cached_property
    def batches(self) -> list[range]:
        """Consecutive ranges that cover the rows. For an entire space, they are aligned blocks."""
        batch_size = max(1, _LETTERS_PER_BATCH // self.space.length)
        if self.indices is None:
            batch_size = self.space.get_aligned_block_size(batch_size)
        row_count = self.row_count
        return [range(start, min(start + batch_size, row_count)) for start in range(0, row_count, batch_size)]

    @cached_property
    def _suffix_digits(self) -> DigitArray:
        """The digits of the first block of an entire space. Every other block adds a constant prefix to them."""
        block_size = len(self.batches[0])
        return convert_indices_to_digits(self.space, np.arange(block_size))

    def get_digits(self, batch: range) -> DigitArray:
        """Return the digits of a range of rows, of shape (len(batch), entry_count).

        For an entire space, ``batch`` must be one of ``batches``.
        """
        if self.policies is not None:
            return self.policies[batch.start : batch.stop]
        if self.indices is not None:
            return convert_indices_to_digits(self.space, self.indices[batch.start : batch.stop])
        prefix_digits = convert_indices_to_digits(self.space, np.array([batch.start]))
        return np.asarray(self._suffix_digits + prefix_digits)

    @cached_property
    def modal_digits(self) -> DigitArray:
        """(entry_count,) the most frequent digit of each entry, in an evenly spaced sample of the rows."""
        if self.indices is None:
            return np.zeros(self.space.length, np.uint8)
        rows = np.linspace(0, self.row_count - 1, _MODE_SAMPLE_SIZE).astype(np.int64)
        if self.policies is None:
            digits = convert_indices_to_digits(self.space, self.indices[rows])
        else:
            digits = self.policies[rows]
        return np.array([np.bincount(entry_digits).argmax() for entry_digits in digits.T], np.uint8)

    @cached_property
    def lookup(self) -> double_mutant_cycles.NeighbourLookup:
        """The structure in which kernels find a policy's row and its neighbours. See ``double_mutant_cycles``."""
        letter_codes = self._compute_letter_codes()
        move_offsets, code_deltas = self._compute_descending_moves(letter_codes)
        slots, row_codes = self._create_slots()
        lookup = double_mutant_cycles.NeighbourLookup(
            letter_codes=letter_codes,
            move_offsets=move_offsets,
            code_deltas=code_deltas,
            slots=slots,
            row_codes=row_codes,
        )
        uses_hash_table = row_codes.size > 0
        if uses_hash_table:
            for batch in self.batches:
                double_mutant_cycles.insert_rows(lookup, self.get_digits(batch), batch.start)
        return lookup

    def _compute_letter_codes(self) -> Int64Array:
        """Return the term that each letter adds to a policy's code, of shape (entry_count, max_radix, 2).

        The code is the policy's index, or a 128-bit Zobrist hash if the space is too large to index.
        """
        max_radix = max(self.space.radices)
        shape = (self.space.length, max_radix, _CODE_WORD_COUNT)
        if self.policies is not None:
            rng = np.random.default_rng(_ZOBRIST_SEED)
            return rng.integers(-(2**63), 2**63, shape)
        letter_codes = np.zeros(shape, np.int64)
        letter_codes[:, :, 0] = np.outer(self.space.strides, np.arange(max_radix))
        return letter_codes

    def _rank_letters(self) -> Int64Array:
        """Return ranks of shape (entry_count, max_radix): the modal letter first, and then the others by digit.

        The padding after a short alphabet ranks last, so no descending move leads to it.
        """
        radices = np.array(self.space.radices)
        max_radix = max(self.space.radices)
        digits = np.arange(max_radix)
        is_in_alphabet = digits < radices[:, None]
        is_modal = digits == self.modal_digits[:, None]
        letter_ranks = np.where(is_in_alphabet, digits, max_radix)
        letter_ranks[is_modal] = -1
        return letter_ranks

    def _compute_descending_moves(self, letter_codes: Int64Array) -> tuple[Int64Array, Int64Array]:
        """List the moves from each letter to the neighbouring letters of a lower rank.

        Returns:
            The offset of each letter's moves, of shape (entry_count * max_radix + 1,), and the term that each move
            adds to a policy's code, of shape (move_count, 2).
        """
        entry_count, max_radix, _ = letter_codes.shape
        table_index, distances = build_distance_tables(self.space)
        letter_ranks = self._rank_letters()

        # The axes are (entry, source digit, target digit).
        is_descending_move = letter_ranks[:, :, None] > letter_ranks[:, None, :]
        is_descending_move &= (distances == 1)[table_index]
        entries, source_digits, target_digits = np.nonzero(is_descending_move)

        source_letters = entries * max_radix + source_digits
        move_offsets = np.searchsorted(source_letters, np.arange(entry_count * max_radix + 1))
        code_deltas = letter_codes[entries, target_digits] - letter_codes[entries, source_digits]
        return move_offsets, code_deltas

    def _create_slots(self) -> tuple[Int32Array, Int64Array]:
        """Return ``slots`` and ``row_codes`` for a ``NeighbourLookup``.

        An entire space needs neither, since the index is the row. A dense subset gets a direct-address table, which
        is filled here. A sparse subset gets an empty hash table.
        """
        no_row_codes = np.zeros((0, _CODE_WORD_COUNT), np.int64)
        if self.indices is None:
            return np.zeros(0, np.int32), no_row_codes
        max_direct_size = min(_MAX_DIRECT_SLOT_COUNT, _MAX_DIRECT_SLOTS_PER_ROW * self.row_count)
        if self.space.size <= max_direct_size:
            slots = np.full(self.space.size, _EMPTY_SLOT, np.int32)
            slots[self.indices] = np.arange(self.row_count)
            return slots, no_row_codes
        slot_count = _MIN_HASH_SLOTS_PER_ROW << self.row_count.bit_length()
        slots = np.full(slot_count, _EMPTY_SLOT, np.int32)
        return slots, np.empty((self.row_count, _CODE_WORD_COUNT), np.int64)

    def allocate_neighbour_buffer(self) -> Int64Array:
        """Allocate the workspace in which a kernel lists the neighbours of one policy."""
        return np.empty((self.space.degree + 1, _NEIGHBOUR_BUFFER_COLUMN_COUNT), np.int64)

    def find_neighbour_pairs(self, batch: range) -> Int32Array:
        """Return the pairs of a row in ``batch`` and a neighbouring row whose differing letter has a lower rank.

        The result has the shape (pair_count, 2). Over all batches, each pair occurs once. ``lookup`` must use a hash
        table, as it does for a space that is too large to index.
        """
        degree = self.space.degree
        pair_buffer = np.empty((max(degree, _PAIR_BUFFER_SIZE), 2), np.int32)
        neighbour_buffer = self.allocate_neighbour_buffer()
        rows_per_call = len(pair_buffer) // degree
        pair_arrays = []
        for start in range(batch.start, batch.stop, rows_per_call):
            end = min(start + rows_per_call, batch.stop)
            digits = self.get_digits(range(start, end))
            pair_count = double_mutant_cycles.find_neighbour_pairs(
                self.lookup, digits, start, neighbour_buffer, pair_buffer
            )
            pair_arrays.append(pair_buffer[:pair_count].copy())
        return np.concatenate(pair_arrays)
