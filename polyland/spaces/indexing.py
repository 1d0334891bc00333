"""Converts between the digits of policies and their indices, in batches.

The space must have fewer than 2^63 policies, unless only small indices are converted to digits.
"""

from collections.abc import Iterator

import numpy as np

from polyland.array_types import AnyArray, DigitArray, Int64Array, IntegerArray
from polyland.spaces.space import Space

_MAX_BATCH_SIZE = 1 << 16


def convert_indices_to_digits(space: Space, indices: IntegerArray) -> DigitArray:
    """Return the (policy_count, entry_count) digits of the policies with the (policy_count,) ``indices``."""
    digits = np.empty((indices.size, space.length), np.uint8)
    for entry in reversed(range(space.length)):
        indices, digits[:, entry] = np.divmod(indices, space.radices[entry])
    return digits


def convert_digits_to_indices(space: Space, digits: DigitArray) -> Int64Array:
    """Return the (policy_count,) indices of the policies with the (policy_count, entry_count) ``digits``."""
    return np.asarray(digits @ np.array(space.strides))


def iterate_policy_batches(space: Space, first_index: int, policy_count: int) -> Iterator[DigitArray]:
    """Yield the digits of an aligned block of policies, in index order.

    Args:
        space: The policy space.
        first_index: The index of the block's first policy.
        policy_count: The size of the block. See ``Space.get_aligned_block_size``.

    Yields:
        Arrays of shape (batch_size, entry_count). Each batch is an aligned block itself.
    """
    batch_size = space.get_aligned_block_size(min(policy_count, _MAX_BATCH_SIZE))
    suffixes = convert_indices_to_digits(space, np.arange(batch_size))
    batch_starts = np.arange(first_index, first_index + policy_count, batch_size)
    for prefix in convert_indices_to_digits(space, batch_starts):
        yield suffixes + prefix


def view_as_byte_strings(digits: IntegerArray) -> AnyArray:
    """Return each row of (policy_count, entry_count) uint8 digits as one byte string. They sort in index order."""
    return np.ascontiguousarray(digits).view(f"S{digits.shape[1]}").ravel()
