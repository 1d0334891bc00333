"""Large primes, and the recovery of a fraction from its residues modulo them.

Example: a fraction has the denominator 9, and nine times it is 2 modulo 5 and 0 modulo 7. So it is 7/9.
"""

import math
from fractions import Fraction
from functools import cache

import numpy as np

from polyland.array_types import AnyArray, UInt64Array

PRIME_BITS = 61
"""Every prime of ``generate_primes`` lies between 2^61 and 2^62."""

MONTGOMERY_RADIX = 1 << 64
"""Kernels hold a residue multiplied by this factor."""

_PROTH_EXPONENT = 32
_FIRST_PROTH_MULTIPLIER = 777_777_777
_PROTH_WITNESS = 3


@cache
def generate_primes(prime_count: int) -> tuple[int, ...]:
    """Return the first ``prime_count`` of a fixed sequence of primes k * 2^32 + 1, proven by Proth's theorem."""
    primes: list[int] = []
    odd_multiplier = _FIRST_PROTH_MULTIPLIER
    while len(primes) < prime_count:
        candidate = (odd_multiplier << _PROTH_EXPONENT) + 1
        if pow(_PROTH_WITNESS, (candidate - 1) // 2, candidate) == candidate - 1:
            primes.append(candidate)
        odd_multiplier += 2
    return tuple(primes)


class ChineseRemainderBasis:
    """Combines residues modulo several primes into one residue modulo their product."""

    def __init__(self, prime_count: int) -> None:
        self.primes = generate_primes(prime_count)
        self.modulus = math.prod(self.primes)
        coefficients = []
        for prime in self.primes:
            cofactor = self.modulus // prime
            # The inverse includes the radix, so the coefficient also converts from Montgomery form.
            coefficients.append(cofactor * pow(cofactor * MONTGOMERY_RADIX, -1, prime))
        self._coefficients = np.array(coefficients, object)

    def combine_residues(self, residues: UInt64Array) -> list[int]:
        """Return one integer in [0, modulus) for each column of the (prime_count, value_count) Montgomery residues."""
        combined: AnyArray = self._coefficients @ residues.astype(object)
        return [residue % self.modulus for residue in combined]


def recover_fraction(residue: int, modulus: int, denominator: int) -> Fraction:
    """Return the fraction nearest to zero that has ``residue`` and is a multiple of 1 / ``denominator``."""
    half_modulus = modulus // 2
    numerator = (residue * denominator + half_modulus) % modulus - half_modulus
    return Fraction(numerator, denominator)


def reconstruct_fraction(residue: int, modulus: int, max_denominator: int) -> Fraction:
    """Return the fraction that has ``residue`` and a denominator of at most ``max_denominator``.

    This is rational reconstruction (Wang 1981): the extended Euclidean algorithm, stopped early.
    """
    max_numerator = modulus // (2 * max_denominator)
    previous_remainder = modulus
    remainder = residue
    previous_coefficient = 0
    coefficient = 1
    while remainder > max_numerator:
        quotient, next_remainder = divmod(previous_remainder, remainder)
        next_coefficient = previous_coefficient - quotient * coefficient
        previous_remainder = remainder
        remainder = next_remainder
        previous_coefficient = coefficient
        coefficient = next_coefficient
    return Fraction(remainder, coefficient)
