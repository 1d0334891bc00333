"""Evaluates NK landscapes. Contributions are integers, so a total is exact in any order of summation.

Contribution ``i`` reads the entries ``interactions[i]``. Their digits, with the first most significant, give its
*column* in ``contributions[i]``. A policy's *total* is the sum of its contributions.
"""

from typing import NamedTuple

from polyland.array_types import DigitArray, Float64Array, Int32Array, Int64Array
from polyland.kernels.compiler import compile_inline, compile_kernel, to_int64


class NKArrays(NamedTuple):
    """The tables of one landscape, and the reverse index from an entry to the contributions that read it."""

    interactions: Int32Array  # (n, k + 1) the entries that each contribution reads
    contributions: Int64Array  # (n, 2^(k + 1))
    reader_offsets: Int32Array  # (n + 1,) the range of each entry in the next two arrays
    readers: Int32Array  # (n * (k + 1),) the contributions that read each entry
    reader_masks: Int32Array  # (n * (k + 1),) the entry's bit in the column of that contribution
    denominator: float
    """The fitness is the total divided by this."""


@compile_inline
def compute_total(arrays: NKArrays, policy: DigitArray, columns: Int32Array) -> int:
    """Return the total of the (n,) ``policy``, and write the column of each contribution to the (n,) ``columns``."""
    total = 0
    for contribution in range(arrays.interactions.shape[0]):
        column = 0
        for position in range(arrays.interactions.shape[1]):
            column = 2 * column + to_int64(policy[arrays.interactions[contribution, position]])
        columns[contribution] = column
        total += arrays.contributions[contribution, column]
    return total


@compile_inline
def compute_flip_delta(arrays: NKArrays, columns: Int32Array, entry: int) -> int:
    """Return the change of the total if ``entry`` is flipped in the policy that has the (n,) ``columns``."""
    delta = 0
    for index in range(arrays.reader_offsets[entry], arrays.reader_offsets[entry + 1]):
        contribution = arrays.readers[index]
        column = columns[contribution]
        delta += arrays.contributions[contribution, column ^ arrays.reader_masks[index]]
        delta -= arrays.contributions[contribution, column]
    return delta


@compile_inline
def apply_flip(arrays: NKArrays, policy: DigitArray, columns: Int32Array, entry: int) -> None:
    """Flip ``entry`` in the (n,) ``policy``, and update its (n,) ``columns``."""
    policy[entry] ^= 1
    for index in range(arrays.reader_offsets[entry], arrays.reader_offsets[entry + 1]):
        columns[arrays.readers[index]] ^= arrays.reader_masks[index]


@compile_kernel
def evaluate_policies(arrays: NKArrays, policies: DigitArray, columns: Int32Array, fitness: Float64Array) -> None:
    """Write the (policy_count,) ``fitness`` of the (policy_count, n) ``policies``. ``columns`` is (n,) scratch."""
    for row in range(policies.shape[0]):
        fitness[row] = compute_total(arrays, policies[row], columns) / arrays.denominator


@compile_kernel
def evaluate_aligned_block(arrays: NKArrays, policy: DigitArray, columns: Int32Array, fitness: Float64Array) -> None:
    """Write the ``fitness`` of an aligned block, in index order. It is traversed by a Gray code, one flip a policy.

    Args:
        arrays: The landscape.
        policy: (n,) the first policy of the block. It is overwritten.
        columns: (n,) scratch.
        fitness: (policy_count,) the result. Its size is a power of two.
    """
    total = compute_total(arrays, policy, columns)
    fitness[0] = total / arrays.denominator
    for step in range(1, fitness.size):
        bit = 0
        while (step >> bit) & 1 == 0:
            bit += 1
        entry = policy.size - 1 - bit
        total += compute_flip_delta(arrays, columns, entry)
        apply_flip(arrays, policy, columns, entry)
        fitness[step ^ (step >> 1)] = total / arrays.denominator
