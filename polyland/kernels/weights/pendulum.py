"""Pendulum: a uniform rod of unit mass and length, with a torque at its pivot. Units are seconds and radians.

The state is the angle, which is 0 when the rod is upright, and the angular velocity. The observation is the angle's
cosine and sine, and the angular velocity.
"""

import math

from polyland.array_types import BoolArray, Float64Array
from polyland.kernels.compiler import compile_kernel
from polyland.kernels.weights.dynamics import clip_value, to_float32

_INVERSE_INERTIA = 3
"""The rod's moment of inertia about its pivot is 1/3."""
_CENTRE_OF_MASS = 0.5
_TIME_STEP = 0.05
_MAX_ANGULAR_SPEED = 8.0
_VELOCITY_COST = 0.1
_TORQUE_COST = 0.001


@compile_kernel
def step_pendulum(
    state: Float64Array,
    action: Float64Array,
    observation: Float64Array,
    reward: Float64Array,
    terminated: BoolArray,
    gravity: float,
    lane_count: int,
) -> None:
    """Advance each lane by one semi-implicit Euler step. ``dynamics`` documents the parameters.

    The action is the torque. The reward is minus a quadratic cost, and no episode terminates.
    """
    for lane in range(lane_count):
        angle = state[0, lane]
        angular_velocity = state[1, lane]
        torque = to_float32(action[0, lane])

        normalised_angle = (angle + math.pi) % (2 * math.pi) - math.pi
        angle_cost = normalised_angle * normalised_angle
        velocity_cost = _VELOCITY_COST * (angular_velocity * angular_velocity)
        torque_cost = to_float32(_TORQUE_COST) * (torque * torque)
        reward[lane] = -(angle_cost + velocity_cost + torque_cost)
        terminated[lane] = False

        gravity_acceleration = _INVERSE_INERTIA * gravity * _CENTRE_OF_MASS * math.sin(angle)
        torque_acceleration = to_float32(_INVERSE_INERTIA) * torque
        angular_velocity += (gravity_acceleration + torque_acceleration) * _TIME_STEP
        angular_velocity = clip_value(angular_velocity, -_MAX_ANGULAR_SPEED, _MAX_ANGULAR_SPEED)
        state[0, lane] = angle + angular_velocity * _TIME_STEP
        state[1, lane] = angular_velocity
    for lane in range(lane_count):
        angle = state[0, lane]
        observation[0, lane] = to_float32(math.cos(angle))
        observation[1, lane] = to_float32(math.sin(angle))
        observation[2, lane] = to_float32(state[1, lane])
