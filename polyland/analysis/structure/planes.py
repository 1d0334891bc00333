"""The distinct planes of a complete space. A *plane* is the policies that differ from one only at two given entries.

Every double-mutant cycle lies in one plane, and planes whose levels are equal have equal cycles. On a landscape with
large plateaus few planes are distinct. They are found in two steps: the equal lines along the later entry, and then the
equal sequences of those lines along the earlier one.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from polyland.array_types import Int32Array, Int64Array
from polyland.kernels.fibres import label_fibres
from polyland.spaces.space import Space


class DistinctPlanes(NamedTuple):
    """The distinct planes of one pair of entries, sorted by ``multiplicity``."""

    space: Space
    """The space of the two entries."""
    first_row: Int64Array
    """(plane_count,) the smallest policy index of one such plane."""
    multiplicity: Int64Array
    """(plane_count,) how many planes are equal to it."""
    row_offsets: Int64Array
    """(space.size,) what each policy of ``space`` adds to ``first_row``."""


def iterate_distinct_planes(space: Space, row_label: Int32Array, entry: int) -> Iterator[DistinctPlanes]:
    """Yield the planes of ``entry`` and each earlier entry. ``row_label`` (space.size,) is equal for equal rows."""
    radix = space.radices[entry]
    stride = space.strides[entry]
    line, _ = find_equal_fibres(row_label, radix, stride)
    for earlier_entry in range(entry):
        earlier_radix = space.radices[earlier_entry]
        earlier_stride = space.strides[earlier_entry]
        plane, first_line = find_equal_fibres(line, earlier_radix, earlier_stride // radix)
        multiplicity = np.bincount(plane)
        order = np.argsort(multiplicity, kind="stable")
        block, offset = np.divmod(first_line[order].astype(np.int64), stride)
        rules = space.move_rule_names
        yield DistinctPlanes(
            space=Space(
                (space.alphabets[earlier_entry], space.alphabets[entry]), f"{rules[earlier_entry]} {rules[entry]}"
            ),
            first_row=block * radix * stride + offset,
            multiplicity=multiplicity[order],
            row_offsets=np.add.outer(np.arange(earlier_radix) * earlier_stride, np.arange(radix) * stride).ravel(),
        )


def find_equal_fibres(values: Int32Array, length: int, stride: int) -> tuple[Int32Array, Int32Array]:
    """Return each fibre's label, and by label the index in ``values`` at which its first fibre starts."""
    fibre_count = values.size // length
    slots = np.zeros(2 << (fibre_count - 1).bit_length(), np.int32)
    first_index = np.empty(fibre_count, np.int32)
    label = np.empty(fibre_count, np.int32)
    label_count = label_fibres(values, length, stride, slots, first_index, label)
    return label, first_index[:label_count]
