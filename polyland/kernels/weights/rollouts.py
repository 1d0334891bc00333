"""Rolls out many episodes of policies with weights side by side, one episode in each lane.

Each array has the lanes as its last axis, so that the arithmetic vectorises and the sines of different episodes overlap
in the processor. A lane whose episode has finished starts the next one at once.
"""

from typing import NamedTuple

import numpy as np

from polyland.array_types import BoolArray, Float64Array, Int64Array
from polyland.kernels.cancellation import CANCEL_FLAG_INDEX, PROGRESS_INDEX
from polyland.kernels.compiler import compile_inline, compile_kernel
from polyland.kernels.numba_internals import call_kernel
from polyland.kernels.weights.policy import PolicyArchitecture, compute_actions

DEFAULT_LANE_COUNT = 64
_POLICIES_PER_PROGRESS_REPORT = 64
_NO_ROLLOUT = -1


class Lanes(NamedTuple):
    """The state of the episodes in progress."""

    weights: Float64Array  # (weight_count, lanes)
    observation: Float64Array  # (observation_size, lanes)
    hidden_activations: Float64Array  # (hidden_size, lanes)
    action: Float64Array  # (score_count, lanes) a discrete action is in row 0
    state: Float64Array  # (state_size, lanes)
    reward: Float64Array  # (lanes,) of the latest step
    terminated: BoolArray  # (lanes,)
    total_reward: Float64Array  # (lanes,)
    compensation: Float64Array  # (lanes,) the sum of the rounding errors of total_reward
    magnitude: Float64Array  # (lanes,) the sum of the absolute rewards
    remaining_steps: Int64Array  # (lanes,) 0 once the episode has finished
    rollout_index: Int64Array  # (lanes,) policy * episode_count + episode, or _NO_ROLLOUT


def allocate_lanes(architecture: PolicyArchitecture, state_size: int, lane_count: int = DEFAULT_LANE_COUNT) -> Lanes:
    """Return ``lane_count`` zeroed lanes, for a task whose state has ``state_size`` variables."""
    return Lanes(
        weights=np.zeros((architecture.weight_count, lane_count)),
        observation=np.zeros((architecture.observation_size, lane_count)),
        hidden_activations=np.zeros((architecture.hidden_size, lane_count)),
        action=np.zeros((architecture.score_count, lane_count)),
        state=np.zeros((state_size, lane_count)),
        reward=np.zeros(lane_count),
        terminated=np.zeros(lane_count, bool),
        total_reward=np.zeros(lane_count),
        compensation=np.zeros(lane_count),
        magnitude=np.zeros(lane_count),
        remaining_steps=np.zeros(lane_count, np.int64),
        rollout_index=np.zeros(lane_count, np.int64),
    )


@compile_inline
def copy_into_lane(array: Float64Array, lane: int, values: Float64Array) -> None:
    """Copy ``values`` into column ``lane`` of ``array``. A slice assignment would allocate."""
    for row in range(values.size):
        array[row, lane] = values[row]


@compile_inline
def start_episode(lanes: Lanes, lane: int, state: Float64Array, observation: Float64Array, horizon: int) -> None:
    """Reset ``lane`` to an episode's first ``state`` and ``observation``."""
    copy_into_lane(lanes.state, lane, state)
    copy_into_lane(lanes.observation, lane, observation)
    lanes.total_reward[lane] = 0.0
    lanes.compensation[lane] = 0.0
    lanes.magnitude[lane] = 0.0
    lanes.remaining_steps[lane] = horizon


@compile_inline
def store_episode_result(
    lanes: Lanes, lane: int, is_compensated: bool, returns: Float64Array, magnitudes: Float64Array
) -> None:
    """Store the return and the magnitude of the finished episode in ``lane``, and mark the lane as idle."""
    policy, episode = divmod(lanes.rollout_index[lane], returns.shape[1])
    total_reward = lanes.total_reward[lane]
    returns[policy, episode] = total_reward + lanes.compensation[lane]
    magnitudes[policy, episode] = lanes.magnitude[lane] if is_compensated else abs(total_reward)
    lanes.rollout_index[lane] = _NO_ROLLOUT


@compile_inline
def track_rounding_error(lanes: Lanes, lane_count: int) -> None:
    """Accumulate the exact error of adding each reward to its total (Knuth's two-sum), and the reward's magnitude."""
    for lane in range(lane_count):
        total = lanes.total_reward[lane]
        reward = lanes.reward[lane]
        rounded_sum = total + reward
        rounded_reward = rounded_sum - total
        rounded_total = rounded_sum - rounded_reward
        lanes.compensation[lane] += (total - rounded_total) + (reward - rounded_reward)
        lanes.magnitude[lane] += abs(reward)


@compile_inline
def _step_until_episode_finishes(
    architecture: PolicyArchitecture,
    lanes: Lanes,
    step_address: int,
    step_parameter: float,
    weight_scale: float,
    is_compensated: bool,
    lane_count: int,
) -> None:
    """Step all lanes together, until an episode terminates or reaches its horizon in at least one of them."""
    min_remaining_steps = 1
    while min_remaining_steps:
        compute_actions(
            lanes.weights,
            lanes.observation,
            lanes.hidden_activations,
            lanes.action,
            architecture.has_bias,
            weight_scale,
            architecture.action_low,
            architecture.action_high,
            lane_count,
        )
        call_kernel(
            step_address,
            (lanes.state, lanes.action, lanes.observation, lanes.reward, lanes.terminated, step_parameter, lane_count),
        )
        if is_compensated:
            track_rounding_error(lanes, lane_count)
        for lane in range(lane_count):
            lanes.total_reward[lane] += lanes.reward[lane]
            # The product with a boolean keeps the loop free of branches, so that it vectorises.
            lanes.remaining_steps[lane] = (lanes.remaining_steps[lane] - 1) * (not lanes.terminated[lane])
            min_remaining_steps = min(min_remaining_steps, lanes.remaining_steps[lane])


@compile_kernel
def run_rollouts(
    architecture: PolicyArchitecture,
    lanes: Lanes,
    step_address: int,
    step_parameter: float,
    start_states: Float64Array,
    start_observations: Float64Array,
    horizon: int,
    policies: Float64Array,
    weight_scale: float,
    is_compensated: bool,
    returns: Float64Array,
    magnitudes: Float64Array,
    cancellation: Int64Array,
) -> None:
    """Roll out every policy from every start state.

    Args:
        architecture: the layout of the policies.
        lanes: scratch space, from ``allocate_lanes``.
        step_address: the address of a step kernel, as ``dynamics`` describes it.
        step_parameter: the float that the step kernel takes.
        start_states: (episode_count, state_size).
        start_observations: (episode_count, observation_size).
        horizon: the maximum number of steps of an episode.
        policies: (policy_count, weight_count).
        weight_scale: multiplies every weight.
        is_compensated: whether to use compensated summation. Integer rewards of one sign do not need it.
        returns: (policy_count, episode_count) output.
        magnitudes: (policy_count, episode_count) output: the sum of each episode's absolute rewards.
        cancellation: if its flag is set, the remaining outputs are left unfilled.
    """
    episode_count = start_states.shape[0]
    rollout_count = returns.size
    lane_count = min(lanes.remaining_steps.size, rollout_count)
    lanes.rollout_index[:] = _NO_ROLLOUT
    lanes.remaining_steps[:] = 0
    started_count = 0
    active_count = 0
    while not cancellation[CANCEL_FLAG_INDEX]:
        for lane in range(lane_count):
            if lanes.remaining_steps[lane]:
                continue
            if lanes.rollout_index[lane] != _NO_ROLLOUT:
                store_episode_result(lanes, lane, is_compensated, returns, magnitudes)
                active_count -= 1
            # Once all rollouts have started, an idle lane repeats the last one, and its result is discarded.
            policy, episode = divmod(min(started_count, rollout_count - 1), episode_count)
            if started_count < rollout_count:
                lanes.rollout_index[lane] = started_count
                started_count += 1
                active_count += 1
                if episode == 0 and (policy + 1) % _POLICIES_PER_PROGRESS_REPORT == 0:
                    cancellation[PROGRESS_INDEX] += _POLICIES_PER_PROGRESS_REPORT
            copy_into_lane(lanes.weights, lane, policies[policy])
            start_episode(lanes, lane, start_states[episode], start_observations[episode], horizon)
        if not active_count:
            return
        _step_until_episode_finishes(
            architecture, lanes, step_address, step_parameter, weight_scale, is_compensated, lane_count
        )
