"""MountainCar: Moore (1990), in the form of Sutton and Barto (1998), with discrete or continuous actions.

The state and the observation are the car's position and velocity. A time step has length 1.
"""

import math

import numpy as np

from polyland.array_types import BoolArray, Float64Array
from polyland.kernels.compiler import compile_kernel
from polyland.kernels.weights.dynamics import clip_value, to_float32
from polyland.kernels.weights.trigonometry import apply_sinusoid

_GRAVITY = 0.0025
_HILL_FREQUENCY = 3
"""The slope at a position is cos(_HILL_FREQUENCY * position)."""
_MIN_POSITION = -1.2
_MAX_POSITION = 0.6
_MAX_SPEED = 0.07

_DISCRETE_FORCE = 0.001
_DISCRETE_GOAL_POSITION = 0.5

_CONTINUOUS_POWER = 0.0015
_CONTINUOUS_GOAL_POSITION = 0.45
_CONTINUOUS_GOAL_REWARD = 100.0
_THROTTLE_COST = 0.1


@compile_kernel
def step_mountain_car(
    state: Float64Array,
    action: Float64Array,
    observation: Float64Array,
    reward: Float64Array,
    terminated: BoolArray,
    goal_velocity: float,
    lane_count: int,
) -> None:
    """Advance each lane by one step, with reward -1. ``dynamics`` documents the parameters.

    The actions 0, 1 and 2 push left, not at all and right. The goal must be reached at ``goal_velocity`` or more.
    """
    positions = state[0]
    velocities = state[1]
    # The loops use only bitwise operators, so that they vectorise.
    # A kernel cannot allocate, so the slopes borrow an output buffer, which is overwritten last.
    slopes = reward

    for lane in range(lane_count):
        slopes[lane] = _HILL_FREQUENCY * positions[lane]
    apply_sinusoid(slopes, lane_count, True)
    for lane in range(lane_count):
        engine_acceleration = (action[0, lane] - 1) * _DISCRETE_FORCE
        gravity_acceleration = slopes[lane] * -_GRAVITY
        acceleration = engine_acceleration + gravity_acceleration
        velocity = clip_value(velocities[lane] + acceleration, -_MAX_SPEED, _MAX_SPEED)
        position = clip_value(positions[lane] + velocity, _MIN_POSITION, _MAX_POSITION)
        hits_left_wall = (position == _MIN_POSITION) & (velocity < 0)
        positions[lane] = position
        velocities[lane] = 0.0 if hits_left_wall else velocity
    for lane in range(lane_count):
        position = positions[lane]
        velocity = velocities[lane]
        observation[0, lane] = to_float32(position)
        observation[1, lane] = to_float32(velocity)
        reward[lane] = -1.0
        terminated[lane] = (position >= _DISCRETE_GOAL_POSITION) & (velocity >= goal_velocity)


@compile_kernel
def step_mountain_car_continuous(
    state: Float64Array,
    action: Float64Array,
    observation: Float64Array,
    reward: Float64Array,
    terminated: BoolArray,
    goal_velocity: float,
    lane_count: int,
) -> None:
    """Advance each lane by one step, with a throttle in [-1, 1]. ``dynamics`` documents the parameters.

    Gymnasium holds this state in 32 bits, except for the start position, which has 64.
    """
    min_position = to_float32(_MIN_POSITION)
    max_position = to_float32(_MAX_POSITION)
    max_speed = to_float32(_MAX_SPEED)
    for lane in range(lane_count):
        old_position = state[0, lane]
        phase = _HILL_FREQUENCY * old_position
        if to_float32(old_position) == old_position:
            phase = np.float64(to_float32(phase))
        throttle = to_float32(action[0, lane])
        engine_acceleration = throttle * to_float32(_CONTINUOUS_POWER)
        gravity_deceleration = to_float32(_GRAVITY * math.cos(phase))
        acceleration = to_float32(engine_acceleration - gravity_deceleration)

        free_velocity = clip_value(to_float32(state[1, lane] + acceleration), -max_speed, max_speed)
        position = clip_value(to_float32(old_position + free_velocity), min_position, max_position)
        hits_left_wall = position == min_position and free_velocity < 0
        velocity = 0.0 if hits_left_wall else free_velocity
        state[0, lane] = position
        state[1, lane] = velocity
        observation[0, lane] = position
        observation[1, lane] = velocity

        is_at_goal = position >= to_float32(_CONTINUOUS_GOAL_POSITION) and velocity >= to_float32(goal_velocity)
        goal_reward = _CONTINUOUS_GOAL_REWARD if is_at_goal else 0.0
        terminated[lane] = is_at_goal
        reward[lane] = goal_reward - np.float64(throttle) * np.float64(throttle) * _THROTTLE_COST
