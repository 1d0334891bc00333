"""Solves a ``LumpedChain`` block by block: for the LONNs in which each class ends, and for the sizes of the basins.

Let A count a block's internal moves, D be the diagonal of all its moves, and W the diagonal of its ``plateau_size``.
W (D - A) is symmetric and positive definite, so the conjugate gradient method (Hestenes and Stiefel 1952) applies, with
its diagonal as the preconditioner. The product is formed from differences of neighbouring values, so it keeps its
precision on a large plateau with few exits, where the solution is nearly constant.

Example: two classes that each have a move to the other and one exit have D - A = [[2, -1], [-1, 2]]. The first class's
exit, (1, 0), is taken with the probabilities (2/3, 1/3).
"""

from typing import NamedTuple

import numpy as np

from polyland.array_types import Float64Array, Int32Array, Int64Array
from polyland.kernels.basins.lumping import LumpedChain
from polyland.kernels.cancellation import CANCEL_FLAG_INDEX
from polyland.kernels.compiler import compile_inline, compile_kernel, to_int64

MIN_PROBABILITY = 1e-100
"""A probability below the solver's error must stay positive, because it decides whether an edge exists."""
NOT_CONVERGED = -1
MAX_LANE_COUNT = 4
"""The count of right-hand sides that are solved together. ``_multiply_block`` is unrolled for it."""
VECTOR_COUNT = 3
"""The solver's workspace has this many vectors and ``SCALAR_COUNT`` values per column, and ``WEIGHT_COUNT`` vectors."""
SCALAR_COUNT = 4
WEIGHT_COUNT = 3
_SQUARED_RELATIVE_RESIDUAL = 1e-30
_MAX_ITERATIONS_PER_CLASS = 10
_MIN_ITERATION_LIMIT = 100


class Absorption(NamedTuple):
    """A CSR matrix of each class's probability of ending in each LONN. The rows of a block have the same columns."""

    offsets: Int64Array  # (class_count + 1,)
    lonn: Int32Array  # (entry_count,)
    probability: Float64Array  # (entry_count,)


class BlockColumns(NamedTuple):
    """Some columns of a dense matrix that has a row for each class of a block."""

    values: Float64Array
    """The flattened matrix, from the first of those columns on."""
    row_stride: int
    lane_count: int
    """The count of columns, at most ``MAX_LANE_COUNT``."""


@compile_inline
def _count_moves(chain: LumpedChain, class_index: int) -> float:
    """Return the count of the moves that leave a class from one of its rows."""
    count = 0.0
    for transition in range(chain.transition_offsets[class_index], chain.transition_offsets[class_index + 1]):
        count += chain.move_count[transition]
    return count


@compile_inline
def _multiply_block(
    chain: LumpedChain, first_class: int, size: int, lane_count: int, vector: Float64Array, product: Float64Array
) -> None:
    """Write (D - A) ``vector`` to ``product``. Both are flattened from the shape (size, lane_count).

    The four sums stay in registers. With fewer lanes, the last one is repeated.
    """
    second_lane = np.uint64(min(1, lane_count - 1))
    third_lane = np.uint64(min(2, lane_count - 1))
    fourth_lane = np.uint64(lane_count - 1)
    for position in range(size):
        start = np.uint64(position * lane_count)
        first_sum = 0.0
        second_sum = 0.0
        third_sum = 0.0
        fourth_sum = 0.0
        exit_count = 0.0
        first_transition = np.uint64(chain.transition_offsets[first_class + position])
        end_transition = np.uint64(chain.transition_offsets[first_class + position + 1])
        for transition in range(first_transition, end_transition):
            target_position = chain.target[transition] - first_class
            move_count = float(chain.move_count[transition])
            if target_position < 0:
                exit_count += move_count
                continue
            target_start = np.uint64(target_position * lane_count)
            first_sum += move_count * (vector[start] - vector[target_start])
            second_sum += move_count * (vector[start + second_lane] - vector[target_start + second_lane])
            third_sum += move_count * (vector[start + third_lane] - vector[target_start + third_lane])
            fourth_sum += move_count * (vector[start + fourth_lane] - vector[target_start + fourth_lane])
        product[start] = first_sum + exit_count * vector[start]
        product[start + second_lane] = second_sum + exit_count * vector[start + second_lane]
        product[start + third_lane] = third_sum + exit_count * vector[start + third_lane]
        product[start + fourth_lane] = fourth_sum + exit_count * vector[start + fourth_lane]


@compile_inline
def _sum_products(
    weight: Float64Array, first: Float64Array, second: Float64Array, lane_count: int, total: Float64Array
) -> None:
    """Write each column's weighted inner product to ``total``. The vectors have the shape (weight.size, lane_count)."""
    for lane in range(lane_count):
        total[lane] = 0
    for position in range(weight.size):
        for lane in range(lane_count):
            index = np.uint64(position * lane_count + lane)
            total[np.uint64(lane)] += weight[position] * first[index] * second[index]


@compile_inline
def _update_direction(
    inverse_degree: Float64Array, residual: Float64Array, factor: Float64Array, direction: Float64Array
) -> None:
    """Set ``direction`` to the preconditioned residual, plus each column's ``factor`` times the last direction."""
    for position in range(inverse_degree.size):
        for lane in range(factor.size):
            index = np.uint64(position * factor.size + lane)
            direction[index] = inverse_degree[position] * residual[index] + factor[np.uint64(lane)] * direction[index]


@compile_inline
def _take_step(
    columns: BlockColumns, step: Float64Array, direction: Float64Array, product: Float64Array, residual: Float64Array
) -> None:
    """Add each column's ``step`` times ``direction`` to the solution, and update the residual."""
    for position in range(residual.size // step.size):
        for lane in range(step.size):
            index = np.uint64(position * step.size + lane)
            columns.values[np.uint64(position * columns.row_stride + lane)] += step[np.uint64(lane)] * direction[index]
            residual[index] -= step[np.uint64(lane)] * product[index]


@compile_kernel
def solve_block(
    chain: LumpedChain, block: int, columns: BlockColumns, workspace: Float64Array, cancellation: Int64Array
) -> int:
    """Overwrite non-negative ``columns`` with (D - A)^-1 ``columns``.

    Args:
        workspace: Has (size * VECTOR_COUNT + SCALAR_COUNT) * lane_count + size * WEIGHT_COUNT elements, or more.

    Returns:
        The count of iterations, or ``NOT_CONVERGED``.
    """
    first_class = to_int64(chain.block_offsets[block])
    size = to_int64(chain.block_offsets[block + 1]) - first_class
    lane_count = columns.lane_count
    length = size * lane_count
    residual = workspace[:length]
    direction = workspace[length : 2 * length]
    product = workspace[2 * length : 3 * length]
    scalars = workspace[VECTOR_COUNT * length :]
    squared_norm = scalars[:lane_count]
    threshold = scalars[lane_count : 2 * lane_count]
    factor = scalars[2 * lane_count : 3 * lane_count]
    total = scalars[3 * lane_count : 4 * lane_count]
    weights = scalars[SCALAR_COUNT * lane_count :]
    inverse_degree = weights[:size]
    weight = weights[size : 2 * size]
    residual_weight = weights[2 * size : 3 * size]

    for position in range(size):
        inverse_degree[position] = 1 / _count_moves(chain, first_class + position)
        weight[position] = chain.plateau_size[first_class + position]
        residual_weight[position] = weight[position] * inverse_degree[position]
        for lane in range(lane_count):
            residual[position * lane_count + lane] = columns.values[position * columns.row_stride + lane]
            direction[position * lane_count + lane] = 0
            columns.values[position * columns.row_stride + lane] = 0

    for iteration in range(_MIN_ITERATION_LIMIT + _MAX_ITERATIONS_PER_CLASS * size):
        _sum_products(residual_weight, residual, residual, lane_count, total)
        open_count = 0
        for lane in range(lane_count):
            if not iteration:
                threshold[lane] = _SQUARED_RELATIVE_RESIDUAL * total[lane]
                squared_norm[lane] = total[lane]
            is_open = total[lane] > threshold[lane]
            open_count += is_open
            # A converged column gets a step of 0 from here on.
            factor[lane] = total[lane] / squared_norm[lane] if is_open else 0
            squared_norm[lane] = total[lane] if is_open else 0
        if not open_count:
            return iteration
        if cancellation[CANCEL_FLAG_INDEX]:
            break

        _update_direction(inverse_degree, residual, factor, direction)
        _multiply_block(chain, first_class, size, lane_count, direction, product)
        _sum_products(weight, direction, product, lane_count, total)
        for lane in range(lane_count):
            factor[lane] = squared_norm[lane] / total[lane] if squared_norm[lane] else 0
        _take_step(columns, factor, direction, product, residual)
    return NOT_CONVERGED


@compile_kernel
def propagate_mass(
    chain: LumpedChain,
    lonn_count: int,
    mass: Float64Array,
    iteration_count: Int64Array,
    workspace: Float64Array,
    cancellation: Int64Array,
) -> bool:
    """Move the mass of every class to the LONNs, from the last block to the first. Return whether that converged.

    Args:
        mass: (class_count,) each class's count of rows on entry. Its first ``lonn_count`` receive the basin sizes.
        iteration_count: (block_count,) receives the iterations that the solver took for each block.
        workspace: As for ``solve_block`` of the largest block, with one column.
    """
    for block in range(chain.block_offsets.size - 2, lonn_count - 1, -1):
        first_class = chain.block_offsets[block]
        stop_class = chain.block_offsets[block + 1]
        # The transposed system is (D - A)^T y = mass. By the symmetry, y = W (D - A)^-1 W^-1 mass.
        for class_index in range(first_class, stop_class):
            mass[class_index] /= chain.plateau_size[class_index]
        columns = BlockColumns(mass[first_class:], to_int64(1), to_int64(1))
        iteration_count[block] = solve_block(chain, block, columns, workspace, cancellation)
        if iteration_count[block] == NOT_CONVERGED:
            return False
        for class_index in range(first_class, stop_class):
            mass_per_move = mass[class_index] * chain.plateau_size[class_index]
            for transition in range(chain.transition_offsets[class_index], chain.transition_offsets[class_index + 1]):
                if chain.target[transition] < first_class:
                    mass[chain.target[transition]] += mass_per_move * chain.move_count[transition]
    return True


@compile_kernel
def find_reachable_lonns(
    chain: LumpedChain,
    lonn_count: int,
    offsets: Int64Array,
    lonn: Int32Array,
    last_block: Int64Array,
    cancellation: Int64Array,
) -> bool:
    """Fill ``offsets`` and ``lonn`` of an ``Absorption``. Return False if ``lonn`` is too short, or if cancelled.

    Args:
        offsets: Filled on entry for the first ``lonn_count`` classes, as ``lonn`` is.
        last_block: (lonn_count + class_count,) zeros on entry: the last block that listed each LONN, and then the
            last block that read each class.
    """
    last_reader = last_block[lonn_count:]
    for block in range(lonn_count, chain.block_offsets.size - 1):
        first_class = chain.block_offsets[block]
        stop_class = chain.block_offsets[block + 1]
        start = offsets[first_class]
        end = start
        for transition in range(chain.transition_offsets[first_class], chain.transition_offsets[stop_class]):
            target = chain.target[transition]
            if target >= first_class or last_reader[target] == block:
                continue
            if cancellation[CANCEL_FLAG_INDEX]:
                return False
            last_reader[target] = block
            for entry in range(offsets[target], offsets[target + 1]):
                if last_block[lonn[entry]] != block:
                    if end == lonn.size:
                        return False
                    last_block[lonn[entry]] = block
                    lonn[end] = lonn[entry]
                    end += 1
        width = end - start
        block_end = start + width * (stop_class - first_class)
        if block_end > lonn.size:
            return False
        for entry in range(end, block_end):
            lonn[entry] = lonn[entry - width]
        for class_index in range(first_class, stop_class):
            offsets[class_index + 1] = offsets[class_index] + width
    return True


@compile_kernel
def sum_exit_probabilities(chain: LumpedChain, block: int, absorption: Absorption, column_by_lonn: Int64Array) -> None:
    """Fill a block's rows of ``absorption``, which are zero, with their right-hand sides: the sums over their exits.

    Args:
        column_by_lonn: (lonn_count,) a buffer.
    """
    first_class = chain.block_offsets[block]
    start = absorption.offsets[first_class]
    for entry in range(start, absorption.offsets[first_class + 1]):
        column_by_lonn[absorption.lonn[entry]] = entry - start
    for class_index in range(first_class, chain.block_offsets[block + 1]):
        row = absorption.probability[absorption.offsets[class_index] :]
        for transition in range(chain.transition_offsets[class_index], chain.transition_offsets[class_index + 1]):
            target = chain.target[transition]
            if target >= first_class:
                continue
            for entry in range(absorption.offsets[target], absorption.offsets[target + 1]):
                probability = max(absorption.probability[entry], MIN_PROBABILITY)
                row[column_by_lonn[absorption.lonn[entry]]] += chain.move_count[transition] * probability


@compile_kernel
def solve_blocks(
    chain: LumpedChain,
    first_block: int,
    stop_block: int,
    absorption: Absorption,
    column_by_lonn: Int64Array,
    workspace: Float64Array,
    cancellation: Int64Array,
) -> bool:
    """Compute the probabilities of consecutive blocks, given those of the earlier ones. Return whether all converged.

    Args:
        column_by_lonn: (lonn_count,) a buffer.
        workspace: As for ``solve_block`` of the largest of these blocks, with ``MAX_LANE_COUNT`` columns.
    """
    for block in range(first_block, stop_block):
        sum_exit_probabilities(chain, block, absorption, column_by_lonn)
        first_class = to_int64(chain.block_offsets[block])
        start = to_int64(absorption.offsets[first_class])
        width = to_int64(absorption.offsets[first_class + 1]) - start
        if chain.block_offsets[block + 1] == first_class + 1:
            move_count = _count_moves(chain, first_class)
            for entry in range(start, start + width):
                absorption.probability[entry] /= move_count
            continue
        for column in range(0, width, MAX_LANE_COUNT):
            columns = BlockColumns(absorption.probability[start + column :], width, min(MAX_LANE_COUNT, width - column))
            if solve_block(chain, block, columns, workspace, cancellation) == NOT_CONVERGED:
                return False
    return True
