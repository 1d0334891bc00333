"""Arithmetic modulo a prime below 2^62, in which a rational return has no rounding error.

A number x is held in Montgomery form, as x * 2^64 modulo the prime (Montgomery 1985), so that a product needs no
division. Every residue that these functions take or return is a uint64 in that form, below the prime.

Example: modulo 7, one third is 5, and 5 + 5 + 5 = 1. In floats, a sum of fractions is exact only by coincidence.
"""

from typing import NamedTuple

import numpy as np

from polyland.array_types import UInt64Array
from polyland.kernels.compiler import compile_inline, to_int64
from polyland.kernels.numba_internals import multiply_wide
from polyland.kernels.references import pass_by_reference

ZERO = np.uint64(0)


@pass_by_reference
class ResidueModel(NamedTuple):
    """A model's numbers modulo a prime. The arrays correspond to those of ``KernelModel``."""

    prime: np.uint64  # 0 if no residues are computed
    prime_inverse: np.uint64  # modulo 2^64
    one: np.uint64  # 2^64 modulo the prime
    conversion_factor: np.uint64  # 2^128 modulo the prime: a product with it converts an integer to Montgomery form
    discount: np.uint64
    probability: UInt64Array
    reward: UInt64Array
    final_reward: UInt64Array
    start_probability: UInt64Array


NO_RESIDUES = ResidueModel(
    prime=ZERO,
    prime_inverse=ZERO,
    one=ZERO,
    conversion_factor=ZERO,
    discount=ZERO,
    probability=np.zeros(0, np.uint64),
    reward=np.zeros(0, np.uint64),
    final_reward=np.zeros(0, np.uint64),
    start_probability=np.zeros(0, np.uint64),
)
"""For a model whose floats are exact, or whose ties are decided by a tolerance."""


@compile_inline
def add_mod(ring: ResidueModel, left: np.uint64, right: np.uint64) -> np.uint64:
    """Return ``left + right`` modulo the prime."""
    total = left + right
    # Branch-free: if the total is below the prime, the difference wraps around to a larger word.
    return min(total, total - ring.prime)


@compile_inline
def subtract_mod(ring: ResidueModel, left: np.uint64, right: np.uint64) -> np.uint64:
    """Return ``left - right`` modulo the prime."""
    difference = left - right
    return min(difference, difference + ring.prime)


@compile_inline
def accumulate_product(
    ring: ResidueModel, high_word: np.uint64, low_word: np.uint64, left: np.uint64, right: np.uint64
) -> tuple[np.uint64, np.uint64]:
    """Add ``left * right`` to a 128-bit accumulator, and return its new high and low word.

    The accumulator starts as (a residue, 0). ``reduce_accumulator`` converts it back to a residue, so a sum of
    products takes only one reduction.
    """
    product_high, product_low = multiply_wide(left, right)
    new_low_word = low_word + product_low
    carry = np.uint64(new_low_word < product_low)
    return add_mod(ring, high_word, product_high + carry), new_low_word


@compile_inline
def reduce_accumulator(ring: ResidueModel, high_word: np.uint64, low_word: np.uint64) -> np.uint64:
    """Return the Montgomery reduction of a 128-bit value: the value divided by 2^64, modulo the prime."""
    correction, _ = multiply_wide(low_word * ring.prime_inverse, ring.prime)
    return subtract_mod(ring, high_word, correction)


@compile_inline
def multiply_mod(ring: ResidueModel, left: np.uint64, right: np.uint64) -> np.uint64:
    """Return ``left * right`` modulo the prime."""
    high_word, low_word = multiply_wide(left, right)
    return reduce_accumulator(ring, high_word, low_word)


@compile_inline
def convert_to_montgomery(ring: ResidueModel, integer_value: float) -> np.uint64:
    """Return the residue of ``integer_value``, a float of either sign that holds an integer."""
    residue = multiply_mod(ring, np.uint64(abs(integer_value)), ring.conversion_factor)
    return subtract_mod(ring, ZERO, residue) if integer_value < 0 else residue


@compile_inline
def sum_geometric_series(ring: ResidueModel, ratio: np.uint64, term_count: int) -> tuple[np.uint64, np.uint64]:
    """Return 1 + ratio + ... + ratio^(term_count - 1), and ratio^term_count, by repeated squaring."""
    total = ZERO
    power = ring.one
    # In iteration k, these are the sum of the first 2^k terms and ratio^(2^k).
    block_sum = ring.one
    block_ratio = ratio
    while term_count:
        if term_count & 1:
            total = add_mod(ring, total, multiply_mod(ring, power, block_sum))
            power = multiply_mod(ring, power, block_ratio)
        block_sum = add_mod(ring, block_sum, multiply_mod(ring, block_sum, block_ratio))
        block_ratio = multiply_mod(ring, block_ratio, block_ratio)
        term_count >>= 1
    return total, power


@compile_inline
def invert_mod(ring: ResidueModel, value: np.uint64) -> np.uint64:
    """Return ``1 / value`` modulo the prime, which by Fermat's little theorem is value^(prime - 2); or 0 for 0."""
    inverse = ring.one
    exponent = to_int64(ring.prime) - 2
    while exponent > 0:
        if exponent & 1:
            inverse = multiply_mod(ring, inverse, value)
        value = multiply_mod(ring, value, value)
        exponent >>= 1
    return inverse


@compile_inline
def divide_mod(ring: ResidueModel, dividend: np.uint64, divisor: np.uint64) -> np.uint64:
    """Return ``dividend / divisor`` modulo the prime."""
    return multiply_mod(ring, dividend, invert_mod(ring, divisor))
