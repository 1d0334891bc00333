"""The forward pass and the rollouts of a multilayer perceptron (MLP) of any depth.

One policy runs at a time, so that its weights stay in the cache. Its episodes run side by side, one in each lane, and
a finished episode's lane is reused or dropped at once. The units of a layer are computed in the blocks of ``simd``.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from polyland.array_types import Float64Array, FloatArray, Int64Array
from polyland.kernels.cancellation import CANCEL_FLAG_INDEX
from polyland.kernels.compiler import compile_inline, compile_kernel
from polyland.kernels.numba_internals import call_kernel
from polyland.kernels.weights.rollouts import (
    Lanes,
    copy_into_lane,
    start_episode,
    store_episode_result,
    track_rounding_error,
)
from polyland.kernels.weights.simd import BLOCK_BYTES, activate_block, compute_dot, get_block_size, multiply_blocks


class PackedMLP(NamedTuple):
    """The weights of one MLP in the layout of the kernel, and its scratch space. Padding is always 0.

    For each block of its units, a hidden layer has one block of weights for each input, and then one of biases. For
    each score, the last layer has the padded row of weights, and then a block that starts with the bias.
    """

    weights: FloatArray  # (block_count * block_size,)
    layer_sizes: Int64Array  # (layer_count + 1,) the number of inputs, and then the outputs of each layer
    is_relu: bool
    activations: FloatArray  # (2, lanes, padded width) the inputs and the outputs of a layer, alternately
    action_low: Float64Array  # as in PolicyArchitecture
    action_high: Float64Array


def _allocate_aligned(size: int, dtype: str) -> FloatArray:
    """Return ``size`` zeros that start at a multiple of ``BLOCK_BYTES``, so that no load spans two cache lines."""
    buffer = np.zeros(size + BLOCK_BYTES, dtype)
    start = -buffer.ctypes.data % BLOCK_BYTES // buffer.itemsize
    return buffer[start : start + size]


def allocate_mlp(
    layer_sizes: tuple[int, ...], activation: str, dtype: str, action_bounds: tuple[Float64Array, ...], lane_count: int
) -> PackedMLP:
    """Return an MLP whose weights are all 0. ``action_bounds`` is (action_low, action_high)."""
    block_size = BLOCK_BYTES // np.dtype(dtype).itemsize
    block_counts = [-(-size // block_size) for size in layer_sizes]
    weight_block_count = layer_sizes[-1] * (block_counts[-2] + 1)
    for input_index, output_index in pairwise(range(len(layer_sizes) - 1)):
        weight_block_count += block_counts[output_index] * (layer_sizes[input_index] + 1)
    width = max(block_counts) * block_size
    action_low, action_high = action_bounds
    return PackedMLP(
        weights=_allocate_aligned(weight_block_count * block_size, dtype),
        layer_sizes=np.array(layer_sizes, np.int64),
        is_relu=activation == "relu",
        activations=_allocate_aligned(2 * lane_count * width, dtype).reshape(2, lane_count, width),
        action_low=action_low,
        action_high=action_high,
    )


@compile_inline
def _count_blocks(value_count: int, block_size: int) -> int:
    """Return the number of blocks that hold ``value_count`` values."""
    return (value_count + block_size - 1) // block_size


@compile_kernel
def pack_weights(policy: Float64Array, weights: FloatArray, layer_sizes: Int64Array) -> None:
    """Copy ``policy``, which has each layer's weight matrix row by row and then its bias, to ``PackedMLP.weights``."""
    block_size = get_block_size(weights)
    last_layer = layer_sizes.size - 2
    source_start = 0
    target_start = 0
    for layer in range(last_layer + 1):
        input_count = layer_sizes[layer]
        output_count = layer_sizes[layer + 1]
        bias_start = source_start + output_count * input_count
        padded_input_count = _count_blocks(input_count, block_size) * block_size
        for row in range(output_count):
            if layer == last_layer:
                row_start = target_start + row * (padded_input_count + block_size)
                stride = 1
                bias_index = row_start + padded_input_count
            else:
                row_start = target_start + row // block_size * (input_count + 1) * block_size + row % block_size
                stride = block_size
                bias_index = row_start + input_count * block_size
            for column in range(input_count):
                weights[row_start + column * stride] = policy[source_start + row * input_count + column]
            weights[bias_index] = policy[bias_start + row]
        source_start = bias_start + output_count
        target_start += _count_blocks(output_count, block_size) * (input_count + 1) * block_size


@compile_kernel
def compute_mlp_actions(
    weights: FloatArray,
    layer_sizes: Int64Array,
    is_relu: bool,
    activations: FloatArray,
    action_low: Float64Array,
    action_high: Float64Array,
    observation: Float64Array,
    action: Float64Array,
    lane_count: int,
) -> None:
    """Compute each lane's action, from the fields of a ``PackedMLP`` and the arrays of ``Lanes``.

    A discrete action is the index of the first highest score, in row 0. A continuous action is its clipped score.
    """
    block_size = get_block_size(weights)
    last_layer = layer_sizes.size - 2
    for row in range(layer_sizes[0]):
        for lane in range(lane_count):
            activations[0, lane, row] = observation[row, lane]

    first_block = 0
    for layer in range(last_layer):
        input_count = layer_sizes[layer]
        inputs = activations[layer & 1]
        outputs = activations[(layer + 1) & 1]
        for block in range(_count_blocks(layer_sizes[layer + 1], block_size)):
            # Two lanes give the processor enough independent sums to hide the latency of a multiplication.
            for lane in range(0, lane_count - 1, 2):
                input_pair = (inputs[lane], inputs[lane + 1])
                output_pair = (outputs[lane], outputs[lane + 1])
                multiply_blocks(weights, first_block, input_pair, input_count, output_pair, block)
            if lane_count & 1:
                lane = lane_count - 1
                multiply_blocks(weights, first_block, (inputs[lane],), input_count, (outputs[lane],), block)
            for lane in range(lane_count):
                activate_block(outputs[lane], block, is_relu)
            first_block += input_count + 1

    inputs = activations[last_layer & 1]
    block_count = _count_blocks(layer_sizes[last_layer], block_size)
    for lane in range(lane_count):
        best_score = -np.inf
        best_action = 0
        for row in range(layer_sizes[last_layer + 1]):
            row_block = first_block + row * (block_count + 1)
            bias = weights[(row_block + block_count) * block_size]
            score = compute_dot(weights, row_block, inputs[lane], block_count) + bias
            if action_low.size:
                action[row, lane] = min(max(score, action_low[row]), action_high[row])
            # A conditional expression compiles to a select. A branch here would be hard to predict.
            best_action = row if score > best_score else best_action
            best_score = max(best_score, score)
        if not action_low.size:
            action[0, lane] = best_action


@compile_inline
def _move_lane(lanes: Lanes, source: int, target: int) -> None:
    """Copy the episode in lane ``source`` to lane ``target``."""
    copy_into_lane(lanes.state, target, lanes.state[:, source])
    copy_into_lane(lanes.observation, target, lanes.observation[:, source])
    lanes.total_reward[target] = lanes.total_reward[source]
    lanes.compensation[target] = lanes.compensation[source]
    lanes.magnitude[target] = lanes.magnitude[source]
    lanes.remaining_steps[target] = lanes.remaining_steps[source]
    lanes.rollout_index[target] = lanes.rollout_index[source]


@compile_kernel
def run_mlp_rollouts(
    mlp: PackedMLP,
    lanes: Lanes,
    step_address: int,
    step_parameter: float,
    start_states: Float64Array,
    start_observations: Float64Array,
    horizon: int,
    policies: Float64Array,
    returns: Float64Array,
    magnitudes: Float64Array,
    cancellation: Int64Array,
) -> None:
    """Roll out every policy from every start state. ``run_rollouts`` documents the parameters."""
    episode_count = start_states.shape[0]
    for policy in range(policies.shape[0]):
        pack_weights(policies[policy], mlp.weights, mlp.layer_sizes)
        episode = 0
        lane_count = 0
        while (lane_count or episode < episode_count) and not cancellation[CANCEL_FLAG_INDEX]:
            while episode < episode_count and lane_count < lanes.reward.size:
                start_episode(lanes, lane_count, start_states[episode], start_observations[episode], horizon)
                lanes.rollout_index[lane_count] = policy * episode_count + episode
                episode += 1
                lane_count += 1
            compute_mlp_actions(
                mlp.weights,
                mlp.layer_sizes,
                mlp.is_relu,
                mlp.activations,
                mlp.action_low,
                mlp.action_high,
                lanes.observation,
                lanes.action,
                lane_count,
            )
            step_arrays = (lanes.state, lanes.action, lanes.observation, lanes.reward, lanes.terminated)
            call_kernel(step_address, (*step_arrays, step_parameter, lane_count))
            track_rounding_error(lanes, lane_count)
            # In descending order, the last lane has already been updated when it replaces a finished one.
            for lane in range(lane_count - 1, -1, -1):
                lanes.total_reward[lane] += lanes.reward[lane]
                lanes.remaining_steps[lane] -= 1
                if lanes.terminated[lane] or not lanes.remaining_steps[lane]:
                    store_episode_result(lanes, lane, True, returns, magnitudes)
                    lane_count -= 1
                    _move_lane(lanes, lane_count, lane)
