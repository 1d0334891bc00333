"""CartPole: Barto, Sutton and Anderson (1983), without friction. Units are kilograms, metres, seconds and radians.

The state and the observation are the cart's position and velocity, and the pole's angle and angular velocity.
Action 0 pushes left, and action 1 right.

Example: a cart at rest that is pushed right gains 0.195 m/s in one step, and its pole -0.293 rad/s.
"""

import math

from polyland.array_types import BoolArray, Float64Array
from polyland.kernels.compiler import compile_kernel
from polyland.kernels.weights.dynamics import to_float32

_GRAVITY = 9.8
_CART_MASS = 1.0
_POLE_MASS = 0.1
_TOTAL_MASS = _POLE_MASS + _CART_MASS
_POLE_HALF_LENGTH = 0.5
_POLE_MASS_MOMENT = _POLE_MASS * _POLE_HALF_LENGTH
_ROD_INERTIA_FACTOR = 4.0 / 3.0
"""A uniform rod's moment of inertia about its end, over its mass and its squared half length."""
_FORCE_MAGNITUDE = 10.0
_TIME_STEP = 0.02
_MAX_POSITION = 2.4
_MAX_ANGLE = 12 * 2 * math.pi / 360
_STATE_SIZE = 4


@compile_kernel
def step_cart_pole(
    state: Float64Array,
    action: Float64Array,
    observation: Float64Array,
    reward: Float64Array,
    terminated: BoolArray,
    has_sparse_reward: float,
    lane_count: int,
) -> None:
    """Advance each lane by one explicit Euler step. ``dynamics`` documents the parameters.

    The reward is 1 for each step or, if ``has_sparse_reward`` is non-zero, only -1 on termination.
    """
    positions = state[0]
    velocities = state[1]
    angles = state[2]
    angular_velocities = state[3]
    # The work is split into short loops over few arrays, so that all but the sines vectorise. A kernel cannot allocate,
    # so the intermediate values borrow output buffers, which are overwritten last. A lane's cart acceleration replaces
    # its sine.
    sines = observation[0]
    cosines = observation[1]
    cart_accelerations = sines
    angular_accelerations = reward

    for lane in range(lane_count):
        angle = angles[lane]
        sines[lane] = math.sin(angle)
        cosines[lane] = math.cos(angle)
    for lane in range(lane_count):
        sine = sines[lane]
        cosine = cosines[lane]
        force = 2 * _FORCE_MAGNITUDE * action[0, lane] - _FORCE_MAGNITUDE
        centrifugal_force = _POLE_MASS_MOMENT * (angular_velocities[lane] * angular_velocities[lane]) * sine
        free_acceleration = (force + centrifugal_force) / _TOTAL_MASS
        effective_length = _POLE_HALF_LENGTH * (_ROD_INERTIA_FACTOR - _POLE_MASS * (cosine * cosine) / _TOTAL_MASS)
        angular_acceleration = (_GRAVITY * sine - cosine * free_acceleration) / effective_length
        angular_accelerations[lane] = angular_acceleration
        cart_accelerations[lane] = free_acceleration - _POLE_MASS_MOMENT * angular_acceleration * cosine / _TOTAL_MASS
    for lane in range(lane_count):
        velocity = velocities[lane]
        positions[lane] += _TIME_STEP * velocity
        velocities[lane] = velocity + _TIME_STEP * cart_accelerations[lane]
    for lane in range(lane_count):
        angular_velocity = angular_velocities[lane]
        angles[lane] += _TIME_STEP * angular_velocity
        angular_velocities[lane] = angular_velocity + _TIME_STEP * angular_accelerations[lane]
    for lane in range(lane_count):
        # The bitwise operator and the product with a boolean keep the loop free of branches.
        terminated[lane] = (abs(positions[lane]) > _MAX_POSITION) | (abs(angles[lane]) > _MAX_ANGLE)
        reward[lane] = -1.0 * terminated[lane] if has_sparse_reward else 1.0
    for row in range(_STATE_SIZE):
        for lane in range(lane_count):
            observation[row, lane] = to_float32(state[row, lane])
