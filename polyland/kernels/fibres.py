"""Finds the equal fibres of an array: the vectors along one axis, with the other indices fixed."""

import numpy as np

from polyland.array_types import Int32Array
from polyland.kernels.compiler import compile_kernel, to_int64
from polyland.kernels.random_numbers import mix_bits

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@compile_kernel
def label_fibres(
    values: Int32Array, length: int, stride: int, slots: Int32Array, first_index: Int32Array, label: Int32Array
) -> int:
    """Give equal fibres equal labels, from 0 in order of appearance, and return the count of labels.

    Args:
        values: Flattened from the shape (outer_count, length, stride). A fibre runs along the second axis.
        slots: Zeros. A hash table whose size is a power of two, above the count of fibres.
        first_index: Receives, by label, the index in ``values`` at which its first fibre starts.
        label: (outer_count * stride,) receives each fibre's label.
    """
    label_count = 0
    fibre = 0
    for block_start in range(0, values.size, length * stride):
        for start in range(block_start, block_start + stride):
            code = np.uint64(0)
            for offset in range(0, length * stride, stride):
                code = code * _HASH_MULTIPLIER + np.uint64(values[np.uint64(start + offset)])
            slot = to_int64(mix_bits(code)) & (slots.size - 1)
            while slots[slot]:
                candidate_start = first_index[slots[slot] - 1]
                difference = 0
                for offset in range(0, length * stride, stride):
                    difference |= values[np.uint64(start + offset)] ^ values[np.uint64(candidate_start + offset)]
                if not difference:
                    break
                slot = (slot + 1) & (slots.size - 1)
            if not slots[slot]:
                first_index[label_count] = start
                label_count += 1
                slots[slot] = label_count
            label[fibre] = slots[slot] - 1
            fibre += 1
    return label_count
