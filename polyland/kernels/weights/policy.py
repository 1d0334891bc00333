"""The forward pass of linear policies, and of policies with one hidden layer, in many lanes at once.

Each array has the lanes as its last axis, so that the sums vectorise.

Example: with two actions and the weights (1, -2), the observation (3, 1) scores 0 and 1, so action 1 is taken.
"""

import math
from typing import NamedTuple

from polyland.array_types import Float64Array
from polyland.kernels.compiler import compile_inline, compile_kernel


class PolicyArchitecture(NamedTuple):
    """The layout of a policy's weights: row by row, the hidden layer first. A row ends in its bias, if it has one."""

    observation_size: int
    hidden_size: int  # 0 for a linear policy
    score_count: int  # one for each continuous action, or for each discrete action but the first, whose score is 0
    has_bias: bool
    action_low: Float64Array  # (score_count,) the bounds of continuous actions; empty for discrete actions
    action_high: Float64Array

    @property
    def has_discrete_actions(self) -> bool:
        """Whether the action is the index of the highest score, and not the clipped scores."""
        return self.action_low.size == 0

    @property
    def weight_count(self) -> int:
        """The number of weights of a policy, biases included."""
        bias_count = int(self.has_bias)
        hidden_weight_count = self.hidden_size * (self.observation_size + bias_count)
        score_input_count = self.hidden_size or self.observation_size
        return hidden_weight_count + self.score_count * (score_input_count + bias_count)


@compile_inline
def _apply_linear_layer(
    weights: Float64Array,
    weight_index: int,
    inputs: Float64Array,
    has_bias: bool,
    weight_scale: float,
    outputs: Float64Array,
    lane_count: int,
) -> int:
    """Fill ``outputs`` from the layer whose weights begin at ``weight_index``. Return where the next layer's begin."""
    input_count = inputs.shape[0]
    for row in range(outputs.shape[0]):
        totals = outputs[row]
        for lane in range(lane_count):
            totals[lane] = 0.0
        for column in range(input_count):
            column_weights = weights[weight_index + column]
            column_inputs = inputs[column]
            for lane in range(lane_count):
                totals[lane] += column_weights[lane] * column_inputs[lane]
        weight_index += input_count
        if has_bias:
            biases = weights[weight_index]
            for lane in range(lane_count):
                totals[lane] += biases[lane]
            weight_index += 1
        if weight_scale != 1:
            for lane in range(lane_count):
                totals[lane] *= weight_scale
    return weight_index


@compile_inline
def _select_highest_score(action: Float64Array, lane_count: int) -> None:
    """Replace row 0 of the scores in ``action`` by the index of the best action. Action 0 scores 0, and wins ties."""
    # The rows become running maxima. The best action is then the number of them, with action 0's, below the last.
    # Unlike a search in each lane, these loops vectorise.
    first_scores = action[0]
    for lane in range(lane_count):
        first_scores[lane] = max(0.0, first_scores[lane])
    last_row = action.shape[0] - 1
    for row in range(last_row):
        for lane in range(lane_count):
            action[row + 1, lane] = max(action[row, lane], action[row + 1, lane])
    best_scores = action[last_row]
    for lane in range(lane_count):
        first_scores[lane] = int(best_scores[lane] > 0) + int(best_scores[lane] > first_scores[lane])
    for row in range(1, last_row):
        for lane in range(lane_count):
            first_scores[lane] += best_scores[lane] > action[row, lane]


@compile_kernel
def compute_actions(
    weights: Float64Array,
    observation: Float64Array,
    hidden_activations: Float64Array,
    action: Float64Array,
    has_bias: bool,
    weight_scale: float,
    action_low: Float64Array,
    action_high: Float64Array,
    lane_count: int,
) -> None:
    """Compute each lane's action. The parameters are plain arrays, because tuples are slow to pass from Python.

    Args:
        weights: (weight_count, lanes).
        observation: (observation_size, lanes).
        hidden_activations: (hidden_size, lanes) scratch space.
        action: (score_count, lanes) output. A discrete action is its index, in row 0.
        has_bias: see ``PolicyArchitecture``.
        weight_scale: multiplies every weight. It is applied after each sum.
        action_low: see ``PolicyArchitecture``.
        action_high: see ``PolicyArchitecture``.
        lane_count: the number of lanes in use.
    """
    hidden_size = hidden_activations.shape[0]
    weight_index = _apply_linear_layer(weights, 0, observation, has_bias, weight_scale, hidden_activations, lane_count)
    for row in range(hidden_size):
        for lane in range(lane_count):
            hidden_activations[row, lane] = math.tanh(hidden_activations[row, lane])

    is_discrete = action_low.size == 0
    score_inputs = hidden_activations if hidden_size else observation
    score_scale = 1.0 if is_discrete else weight_scale  # Which score is the highest does not depend on the scale.
    _apply_linear_layer(weights, weight_index, score_inputs, has_bias, score_scale, action, lane_count)

    if is_discrete:
        _select_highest_score(action, lane_count)
    else:
        for row in range(action_low.size):
            for lane in range(lane_count):
                action[row, lane] = min(max(action[row, lane], action_low[row]), action_high[row])
