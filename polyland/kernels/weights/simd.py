"""The SIMD operations of a dense layer, on blocks of ``BLOCK_BYTES`` of float32 or float64 values.

A block is one LLVM vector, which the compiler splits over several registers: four with AVX2. numba's own vectoriser
would keep the sums in memory. The order of the operations is fixed, so they do not depend on the processor.

tanh(x) is x P(x^2) / Q(x^2), with polynomials that were fitted in 70-digit arithmetic to minimise the largest relative
error up to saturation: 2.2e-8 for float32 and 6.6e-17 for float64. With rounding, the result is within 8 ULP.
"""

from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

BLOCK_BYTES = 128
_BITS_PER_BYTE = 8
_INDEX_TYPE = ir.IntType(32)


class _TanhParameters(NamedTuple):
    """The constants of the approximation of tanh, for one precision."""

    saturation: float
    """From this argument on, tanh is within one unit in the last place of 1."""
    numerator: tuple[float, ...]
    """The coefficients of P, from the constant term up."""
    denominator: tuple[float, ...]


_TANH_PARAMETERS_BY_BIT_WIDTH = {
    32: _TanhParameters(
        saturation=9.0,
        numerator=(1.0, 0.13383859997133477, 0.003498861166515193, 2.065935318272062e-05, 1.3417727649450391e-08),
        denominator=(1.0, 0.4671718120130846, 0.025889672573233, 0.0003290831308671645, 7.803757688605083e-07),
    ),
    64: _TanhParameters(
        saturation=19.0,
        numerator=(
            1.0,
            0.15181675702039452,
            0.005976417068224331,
            9.366714359780285e-05,
            6.839620485627932e-07,
            2.4461564439228396e-09,
            4.186384257340249e-12,
            3.0807606747708567e-15,
            7.473520194180694e-19,
            2.5294677120480927e-23,
        ),
        denominator=(
            1.0,
            0.4851500903537273,
            0.03435978051946812,
            0.000828502571176202,
            8.762169288422148e-06,
            4.4711726890137755e-08,
            1.1144224631538734e-10,
            1.276212392389264e-13,
            5.669590601702822e-17,
            6.2827289569343176e-21,
        ),
    ),
}


class BlockEmitter:
    """Emits LLVM instructions on blocks of one float type."""

    def __init__(self, context: Any, builder: Any, array_type: Any, block_bytes: int = BLOCK_BYTES) -> None:
        self._context = context
        self._builder = builder
        self._array_type = array_type
        self._bit_width = array_type.dtype.bitwidth
        self._alignment = self._bit_width // _BITS_PER_BYTE
        self._size = block_bytes // self._alignment
        self._block_type = ir.VectorType(context.get_value_type(array_type.dtype), self._size)

    def get_pointer(self, array: Any) -> Any:
        """Return the pointer to the first value of a contiguous array."""
        return self._context.make_array(self._array_type)(self._context, self._builder, array).data

    def load_block(self, array: Any, block_index: Any) -> Any:
        """Return the block of ``array`` at ``block_index``."""
        blocks = self._builder.bitcast(self.get_pointer(array), self._block_type.as_pointer())
        return self._builder.load(self._builder.gep(blocks, [block_index]), align=self._alignment)

    def store_block(self, block: Any, array: Any, block_index: Any) -> None:
        """Write ``block`` to ``array`` at ``block_index``."""
        blocks = self._builder.bitcast(self.get_pointer(array), self._block_type.as_pointer())
        self._builder.store(block, self._builder.gep(blocks, [block_index]), align=self._alignment)

    def create_constant(self, value: float) -> Any:
        """Return a block whose elements all equal ``value``."""
        return self._block_type([value] * self._size)

    def load_broadcast(self, array: Any, index: Any) -> Any:
        """Return a block whose elements all equal ``array[index]``."""
        value = self._builder.load(self._builder.gep(self.get_pointer(array), [index]))
        block = self._builder.insert_element(self.create_constant(0.0), value, _INDEX_TYPE(0))
        return self._select_elements(block, [0] * self._size)

    def call_intrinsic(self, name: str, *blocks: Any) -> Any:
        """Return the result of the elementwise LLVM intrinsic ``name``, such as ``fma``."""
        function_type = ir.FunctionType(self._block_type, [self._block_type] * len(blocks))
        full_name = f"llvm.{name}.v{self._size}f{self._bit_width}"
        function = cgutils.get_or_insert_function(self._builder.module, function_type, full_name)
        return self._builder.call(function, blocks)

    def sum_elements(self, block: Any) -> Any:
        """Return the pairwise sum of the elements of ``block``."""
        size = self._size
        while size > 1:
            size //= 2
            lower_half = self._select_elements(block, list(range(size)))
            upper_half = self._select_elements(block, list(range(size, 2 * size)))
            block = self._builder.fadd(lower_half, upper_half)
        return self._builder.extract_element(block, _INDEX_TYPE(0))

    def compute_relu(self, block: Any) -> Any:
        """Return ``block`` with 0 instead of each negative element."""
        # A comparison and a select would compile to a masked store, which is slow.
        return self.call_intrinsic("maxnum", block, self.create_constant(0.0))

    def compute_tanh(self, block: Any) -> Any:
        """Return the tanh of each element of ``block``."""
        builder = self._builder
        parameters = _TANH_PARAMETERS_BY_BIT_WIDTH[self._bit_width]
        upper = self.create_constant(parameters.saturation)
        lower = self.create_constant(-parameters.saturation)
        argument = builder.select(builder.fcmp_ordered("<", upper, block), upper, block)
        argument = builder.select(builder.fcmp_ordered(">", lower, argument), lower, argument)
        square = builder.fmul(argument, argument)
        numerator = builder.fmul(argument, self.evaluate_polynomial(parameters.numerator, square))
        return builder.fdiv(numerator, self.evaluate_polynomial(parameters.denominator, square))

    def evaluate_polynomial(self, coefficients: tuple[float, ...], block: Any) -> Any:
        """Return the value at each element of ``block``, by Horner's rule."""
        value = self.create_constant(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            value = self.call_intrinsic("fma", value, block, self.create_constant(coefficient))
        return value

    def shuffle_blocks(self, left: Any, right: Any, indices: list[int]) -> Any:
        """Return the vector of the elements at ``indices`` in the concatenation of ``left`` and ``right``."""
        mask = ir.VectorType(_INDEX_TYPE, len(indices))(indices)
        return self._builder.shuffle_vector(left, right, mask)

    def _select_elements(self, vector: Any, indices: list[int]) -> Any:
        """Return the vector of the elements of ``vector`` at ``indices``."""
        return self.shuffle_blocks(vector, vector, indices)


def _define_get_block_size(typing_context: Any, array: Any) -> Any:
    """Return the signature and the code generator of ``get_block_size``."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        """Emit a constant."""
        return context.get_constant(types.int64, BLOCK_BYTES * _BITS_PER_BYTE // array.dtype.bitwidth)

    return types.int64(array), generate_code


get_block_size: Any = intrinsic(_define_get_block_size)
"""``get_block_size(array)`` returns the number of values in a block. Unlike ``itemsize``, it is a constant."""


def _define_multiply_blocks(
    typing_context: Any, weights: Any, first_block: Any, inputs: Any, input_count: Any, outputs: Any, output_block: Any
) -> Any:
    """Return the signature and the code generator of ``multiply_blocks``."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        """Emit a loop over the inputs, with the sums in registers."""
        weight_array, first_index, input_tuple, count, output_tuple, output_index = values
        input_arrays = cgutils.unpack_tuple(builder, input_tuple)
        output_arrays = cgutils.unpack_tuple(builder, output_tuple)
        emitter = BlockEmitter(context, builder, weights)
        biases = emitter.load_block(weight_array, builder.add(first_index, count))
        sum_pointers = [cgutils.alloca_once_value(builder, biases) for _ in input_arrays]
        with cgutils.for_range(builder, count) as loop:
            weight_block = emitter.load_block(weight_array, builder.add(first_index, loop.index))
            for input_array, pointer in zip(input_arrays, sum_pointers, strict=True):
                input_block = emitter.load_broadcast(input_array, loop.index)
                builder.store(emitter.call_intrinsic("fma", weight_block, input_block, builder.load(pointer)), pointer)
        for output_array, pointer in zip(output_arrays, sum_pointers, strict=True):
            emitter.store_block(builder.load(pointer), output_array, output_index)
        return context.get_dummy_value()

    return types.none(weights, types.int64, inputs, types.int64, outputs, types.int64), generate_code


multiply_blocks: Any = intrinsic(_define_multiply_blocks)
"""``multiply_blocks(weights, first_block, inputs, input_count, outputs, output_block)`` computes one block of a layer.

``inputs`` and ``outputs`` are tuples with one array for each lane, and the lanes share each load of weights. From
``first_block`` on, ``weights`` has one block for each input, and then one of biases. The arrays are one-dimensional,
contiguous and of one dtype. No index is checked.
"""


def _define_activate_block(typing_context: Any, array: Any, block_index: Any, is_relu: Any) -> Any:
    """Return the signature and the code generator of ``activate_block``."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        """Emit one branch for each activation function."""
        array_value, index, relu_flag = values
        emitter = BlockEmitter(context, builder, array)
        with builder.if_else(relu_flag) as (relu_branch, tanh_branch):
            with relu_branch:
                emitter.store_block(emitter.compute_relu(emitter.load_block(array_value, index)), array_value, index)
            with tanh_branch:
                emitter.store_block(emitter.compute_tanh(emitter.load_block(array_value, index)), array_value, index)
        return context.get_dummy_value()

    return types.none(array, types.int64, types.boolean), generate_code


activate_block: Any = intrinsic(_define_activate_block)
"""``activate_block(array, block_index, is_relu)`` applies ReLU or tanh to one block of ``array``, in place."""


def _define_compute_dot(typing_context: Any, weights: Any, first_block: Any, inputs: Any, block_count: Any) -> Any:
    """Return the signature and the code generator of ``compute_dot``."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        """Emit a loop over the blocks, and the sum of the elements."""
        weight_array, first_index, input_array, count = values
        emitter = BlockEmitter(context, builder, weights)
        sums = cgutils.alloca_once_value(builder, emitter.create_constant(0.0))
        with cgutils.for_range(builder, count) as loop:
            weight_block = emitter.load_block(weight_array, builder.add(first_index, loop.index))
            input_block = emitter.load_block(input_array, loop.index)
            builder.store(emitter.call_intrinsic("fma", weight_block, input_block, builder.load(sums)), sums)
        return emitter.sum_elements(builder.load(sums))

    return weights.dtype(weights, types.int64, inputs, types.int64), generate_code


compute_dot: Any = intrinsic(_define_compute_dot)
"""``compute_dot(weights, first_block, inputs, block_count)`` returns the dot product of ``block_count`` blocks."""
