"""Random numbers for kernels: SplitMix64 (Steele, Lea and Flood 2014).

The generator's state is a (1,) uint64 array that the caller owns. Each draw advances it in place.
"""

import numpy as np

from polyland.array_types import UInt64Array
from polyland.kernels.compiler import compile_inline, to_int64

_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)
_FIRST_MULTIPLIER = np.uint64(0xBF58476D1CE4E5B9)
_SECOND_MULTIPLIER = np.uint64(0x94D049BB133111EB)
_FIRST_SHIFT = np.uint64(30)
_SECOND_SHIFT = np.uint64(27)
_THIRD_SHIFT = np.uint64(31)

_SIGNIFICAND_BITS = 53
_DISCARDED_BITS = np.uint64(64 - _SIGNIFICAND_BITS)
_UNIFORM_SPACING = 2.0**-_SIGNIFICAND_BITS
_HALF_WORD_BITS = 32
_HALF_WORD_MASK = np.uint64(0xFFFFFFFF)


def generate_seeds(seed: int, stream: int, task_count: int) -> UInt64Array:
    """Return one generator state for each task, so that no result depends on which thread runs which task.

    Args:
        seed: the user's seed.
        stream: distinguishes independent uses of one ``seed``.
        task_count: the length of the result.
    """
    states = np.random.SeedSequence([seed, stream]).generate_state(task_count, np.uint64)
    return np.asarray(states, np.uint64)


@compile_inline
def mix_bits(bits: np.uint64) -> np.uint64:
    """Return the generator's output for a state. This bijection also serves as a hash function."""
    bits = (bits ^ (bits >> _FIRST_SHIFT)) * _FIRST_MULTIPLIER
    bits = (bits ^ (bits >> _SECOND_SHIFT)) * _SECOND_MULTIPLIER
    return bits ^ (bits >> _THIRD_SHIFT)


@compile_inline
def draw_word(random_state: UInt64Array) -> np.uint64:
    """Return 64 uniformly random bits."""
    random_state[0] += _GOLDEN_GAMMA
    return mix_bits(random_state[0])


@compile_inline
def draw_uniform(random_state: UInt64Array) -> float:
    """Return a uniformly random float in [0, 1)."""
    significand = to_int64(draw_word(random_state) >> _DISCARDED_BITS)
    return significand * _UNIFORM_SPACING


@compile_inline
def draw_integer(random_state: UInt64Array, bound: int) -> int:
    """Return a uniformly random integer in [0, ``bound``)."""
    return int(draw_uniform(random_state) * bound)


@compile_inline
def draw_integer_pair(random_state: UInt64Array, first_bound: int, second_bound: int) -> tuple[int, int]:
    """Return random integers in [0, ``first_bound``) and [0, ``second_bound``), from the two halves of one word.

    The bounds must be far below 2^32, so that the bias of a 32-bit draw is negligible.
    """
    bits = draw_word(random_state)
    high_half = to_int64(bits >> np.uint64(_HALF_WORD_BITS))
    low_half = to_int64(bits & _HALF_WORD_MASK)
    return (high_half * first_bound) >> _HALF_WORD_BITS, (low_half * second_bound) >> _HALF_WORD_BITS
