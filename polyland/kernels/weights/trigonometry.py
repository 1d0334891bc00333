"""Vectorised sines and cosines that have the same bits as the C library's.

An argument is split into a multiple of pi/128, whose sine and cosine are tabulated, and a small remainder. The angle
sum identity then gives the result as the sum of two floats, to within 0.002 units in the last place (ULP).

glibc's error is at most 0.55 ULP. So if a float is within 0.45 ULP of the exact result, glibc can return no other. That
is the rounding test of Ziv (1991). One argument in nine fails it, and is passed to the C library. With another C
library, whose bound may be larger, every argument is.
"""

import math
import platform
from decimal import Context, Decimal, localcontext
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from polyland.array_types import Float64Array
from polyland.kernels.compiler import compile_inline, compile_kernel
from polyland.kernels.numba_internals import count_trailing_zeros
from polyland.kernels.weights.simd import BlockEmitter

_IS_GLIBC = platform.libc_ver()[0] == "glibc"
_ROUNDING_TEST_FACTOR = 0.5 / 0.445
"""It scales a rounding error of 0.445 ULP to half an ULP."""
_MAX_ARGUMENT = 1024.0
_MIN_RESULT = 2.0**-30
"""Between these limits, the absolute error of the argument reduction, below 2^-94, is negligible."""

_MASK_BIT_COUNT = 64
_BLOCK_SIZE = 4
_BLOCK_BYTES = 8 * _BLOCK_SIZE
_WORD_TYPE = ir.IntType(_MASK_BIT_COUNT)

_SINE_SERIES = (-1 / 6, 1 / 120, -1 / 5040)
"""The Taylor coefficients of (sin(x) - x) / x^3, in x^2."""
_COSINE_SERIES = (-1 / 2, 1 / 24, -1 / 720)
"""The Taylor coefficients of (cos(x) - 1) / x^2, in x^2."""

_PI = Decimal("3.14159265358979323846264338327950288419716939937510")
_DECIMAL_CONTEXT = Context(prec=50)
_TAYLOR_TERM_COUNT = 20
_TABLE_SIZE = 256
_QUARTER_TURN = _TABLE_SIZE // 4
_ROUNDING_OFFSET = 1.5 * 2.0**52
"""Adding it rounds a float to an integer, which the low bits of the sum then hold."""


def _split_decimal(value: Decimal) -> tuple[float, float]:
    """Return the float that is nearest to ``value``, and its rounding error."""
    high = float(value)
    return high, float(_DECIMAL_CONTEXT.subtract(value, Decimal(high)))


def _compute_table(step: Decimal) -> Float64Array:
    """Return one block for each multiple of ``step``: the high and the low part of its sine, then of its cosine."""
    first_quadrant = []
    with localcontext(_DECIMAL_CONTEXT):
        for index in range(_QUARTER_TURN + 1):
            angle = index * step
            term = angle
            sine = angle
            for power in range(3, 2 * _TAYLOR_TERM_COUNT, 2):
                term *= -angle * angle / (power * (power - 1))
                sine += term
            first_quadrant.append(_split_decimal(sine))
    half_turn = np.array(first_quadrant + first_quadrant[-2:0:-1])
    sines = np.concatenate([half_turn, -half_turn])
    cosines = np.roll(sines, -_QUARTER_TURN, axis=0)
    return np.hstack([sines, cosines]).ravel()


_STEP = _DECIMAL_CONTEXT.divide(_PI, _TABLE_SIZE // 2)
_STEP_HIGH, _STEP_LOW = _split_decimal(_STEP)
_TABLE = _compute_table(_STEP)


def _gather_table_columns(emitter: BlockEmitter, builder: Any, table: Any, shifted_steps: Any, phase: Any) -> list[Any]:
    """Emit the loads of one block of ``table`` for each element of ``shifted_steps``, and return their transpose."""
    words = builder.bitcast(shifted_steps, ir.VectorType(_WORD_TYPE, _BLOCK_SIZE))
    rows = []
    for element in range(_BLOCK_SIZE):
        word = builder.add(builder.extract_element(words, _WORD_TYPE(element)), phase)
        rows.append(emitter.load_block(table, builder.and_(word, _WORD_TYPE(_TABLE_SIZE - 1))))
    columns = []
    for half_indices in ([0, 1, 4, 5], [2, 3, 6, 7]):
        even_rows = emitter.shuffle_blocks(rows[0], rows[2], half_indices)
        odd_rows = emitter.shuffle_blocks(rows[1], rows[3], half_indices)
        columns.append(emitter.shuffle_blocks(even_rows, odd_rows, [0, 4, 2, 6]))
        columns.append(emitter.shuffle_blocks(even_rows, odd_rows, [1, 5, 3, 7]))
    return columns


def _approximate_sine(emitter: BlockEmitter, builder: Any, table: Any, angle: Any, phase: Any) -> tuple[Any, Any]:
    """Emit the sine of the block ``angle`` plus ``phase`` table steps. Return it, and its rounding error."""
    multiply_add = partial(emitter.call_intrinsic, "fma")
    rounding_offset = emitter.create_constant(_ROUNDING_OFFSET)
    shifted_steps = multiply_add(angle, emitter.create_constant(1 / _STEP_HIGH), rounding_offset)
    step_count = builder.fsub(shifted_steps, rounding_offset)
    remainder_high = multiply_add(step_count, emitter.create_constant(-_STEP_HIGH), angle)  # This is exact.
    remainder_low = builder.fmul(step_count, emitter.create_constant(-_STEP_LOW))
    sine, sine_low, cosine, cosine_low = _gather_table_columns(emitter, builder, table, shifted_steps, phase)

    # The tails are sin(remainder) - remainder_high, and cos(remainder) - 1.
    remainder = builder.fadd(remainder_high, remainder_low)
    square = builder.fmul(remainder, remainder)
    cube = builder.fmul(square, remainder)
    sine_tail = multiply_add(emitter.evaluate_polynomial(_SINE_SERIES, square), cube, remainder_low)
    cosine_tail = builder.fmul(emitter.evaluate_polynomial(_COSINE_SERIES, square), square)

    # The leading terms, and their rounding error. The subtraction is exact, by Sterbenz's lemma or because sine is 0.
    leading_sum = multiply_add(cosine, remainder_high, sine)
    correction = multiply_add(cosine, remainder_high, builder.fsub(sine, leading_sum))
    correction = builder.fadd(correction, multiply_add(cosine_low, remainder, sine_low))
    correction = multiply_add(cosine, sine_tail, correction)
    correction = multiply_add(sine, cosine_tail, correction)
    result = builder.fadd(leading_sum, correction)
    return result, builder.fadd(builder.fsub(leading_sum, result), correction)


def _define_apply_to_block(typing_context: Any, angles: Any, block_index: Any, table: Any, phase: Any) -> Any:
    """Return the signature and the code generator of ``_apply_to_block``."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        """Emit the approximation and the rounding test."""
        angle_array, index, table_array, phase_value = values
        emitter = BlockEmitter(context, builder, angles, _BLOCK_BYTES)
        angle = emitter.load_block(angle_array, index)
        result, error = _approximate_sine(emitter, builder, table_array, angle, phase_value)
        perturbed_result = emitter.call_intrinsic("fma", error, emitter.create_constant(_ROUNDING_TEST_FACTOR), result)
        is_certain = builder.fcmp_ordered("==", perturbed_result, result)
        is_argument_small = builder.fcmp_ordered(
            "<", emitter.call_intrinsic("fabs", angle), emitter.create_constant(_MAX_ARGUMENT)
        )
        is_result_large = builder.fcmp_ordered(
            ">", emitter.call_intrinsic("fabs", result), emitter.create_constant(_MIN_RESULT)
        )
        is_certain = builder.and_(is_certain, builder.and_(is_argument_small, is_result_large))
        # Storing the unchanged angle would compile to a masked store, which is slow.
        emitter.store_block(builder.select(is_certain, result, builder.fneg(angle)), angle_array, index)
        return builder.zext(builder.bitcast(builder.not_(is_certain), ir.IntType(_BLOCK_SIZE)), _WORD_TYPE)

    return types.uint64(angles, types.int64, table, types.int64), generate_code


_apply_to_block: Any = intrinsic(_define_apply_to_block)
"""``_apply_to_block(angles, block_index, table, phase)`` replaces the angles of one block that pass the rounding test.

It negates the others, and returns their bit mask. The arrays are contiguous, and no index is checked.
"""


@compile_inline
def _call_library(angle: float, is_cosine: bool) -> float:
    """Return the C library's sine or cosine of ``angle``."""
    return math.cos(angle) if is_cosine else math.sin(angle)


@compile_kernel
def apply_sinusoid(angles: Float64Array, count: int, is_cosine: bool) -> None:
    """Replace each of the first ``count`` contiguous ``angles`` by its ``math.sin``, or by its ``math.cos``."""
    phase = _QUARTER_TURN if is_cosine else 0
    vectorised_count = count - count % _BLOCK_SIZE if _IS_GLIBC else 0
    for start in range(0, vectorised_count, _MASK_BIT_COUNT):
        pending_mask = np.uint64(0)
        for index in range(start, min(start + _MASK_BIT_COUNT, vectorised_count), _BLOCK_SIZE):
            block_mask = _apply_to_block(angles, index // _BLOCK_SIZE, _TABLE, phase)
            pending_mask |= block_mask << np.uint64(index - start)
        while pending_mask:
            index = start + count_trailing_zeros(pending_mask)
            pending_mask &= pending_mask - np.uint64(1)
            angles[index] = _call_library(-angles[index], is_cosine)
    for index in range(vectorised_count, count):
        angles[index] = _call_library(angles[index], is_cosine)
