"""Acrobot: Sutton (1996), two equal links with a torque at the joint between them.

The state is the upper link's angle from straight down, the lower link's angle relative to the upper, and their two
angular velocities. The observation is the cosine and sine of each angle, and then the velocities. The actions 0, 1 and
2 apply the torques -1, 0 and 1. Units are kilograms, metres, seconds and radians.
"""

import math

from polyland.array_types import BoolArray, Float64Array
from polyland.kernels.compiler import compile_inline, compile_kernel
from polyland.kernels.weights.dynamics import clip_value, to_float32
from polyland.kernels.weights.trigonometry import apply_sinusoid

_GRAVITY = 9.8
_LINK_MASS = 1.0
_LINK_LENGTH = 1.0
_CENTRE_OF_MASS = 0.5
"""The distance of a link's centre of mass from its pivot."""
_LINK_INERTIA = 1.0
"""About the centre of mass."""
_COUPLING = _LINK_MASS * _LINK_LENGTH * _CENTRE_OF_MASS
_MAX_UPPER_SPEED = 4 * math.pi
_MAX_LOWER_SPEED = 9 * math.pi
_GOAL_HEIGHT = 1.0

_TIME_STEP = 0.2
_RUNGE_KUTTA_STAGES = ((0.0, 1.0), (_TIME_STEP / 2, 2.0), (_TIME_STEP / 2, 2.0), (_TIME_STEP, 1.0))
"""The time offset and the weight of each stage of the classical fourth-order method."""
_RUNGE_KUTTA_WEIGHT_SUM = 6.0

# A row of the state array is the sum of a section, a quantity and a link. The last two sections are scratch space.
_STATE_SIZE = 4
_DERIVATIVE = _STATE_SIZE
_DERIVATIVE_SUM = 2 * _STATE_SIZE
_ANGLE = 0
_VELOCITY = 2
_UPPER = 0
_LOWER = 1
_LINK_COUNT = 2
_FIRST_VELOCITY_OBSERVATION = 4

# The rows of a stage's sines and cosines. A kernel cannot allocate, so they borrow the observation array.
_UPPER_LEVER = 0
_LOWER_LEVER = 1
"""A link's lever is the cosine of its angle from the horizontal."""
_LOWER_COSINE = 2
_LOWER_SINE = 3
_SINUSOID_COUNT = 4

SCRATCH_ROW_COUNT = 2 * _STATE_SIZE
"""The rows that ``step_acrobot`` needs after the state: one stage's derivatives, and their weighted sum."""


@compile_inline
def _compute_accelerations(
    sinusoids: Float64Array, lane: int, upper_velocity: float, lower_velocity: float, torque: float
) -> tuple[float, float]:
    """Return the angular accelerations of the upper and the lower link."""
    sine = sinusoids[_LOWER_SINE, lane]
    cosine = sinusoids[_LOWER_COSINE, lane]
    squared_centre = _CENTRE_OF_MASS * _CENTRE_OF_MASS

    # The mass matrix. Sutton's d1 and d2 are total_inertia and coupled_inertia.
    squared_lower_radius = _LINK_LENGTH * _LINK_LENGTH + squared_centre + 2 * _LINK_LENGTH * _CENTRE_OF_MASS * cosine
    total_inertia = _LINK_MASS * squared_centre + _LINK_MASS * squared_lower_radius + _LINK_INERTIA + _LINK_INERTIA
    coupled_inertia = _LINK_MASS * squared_centre + _COUPLING * cosine + _LINK_INERTIA
    lower_inertia = _LINK_MASS * squared_centre + _LINK_INERTIA

    # The torques of gravity and of the motion. Sutton's phi1 and phi2 are upper_bias_torque and lower_gravity_torque.
    lower_mass_moment = _LINK_MASS * _CENTRE_OF_MASS
    upper_mass_moment = _LINK_MASS * _CENTRE_OF_MASS + _LINK_MASS * _LINK_LENGTH
    lower_gravity_torque = lower_mass_moment * _GRAVITY * sinusoids[_LOWER_LEVER, lane]
    upper_gravity_torque = upper_mass_moment * _GRAVITY * sinusoids[_UPPER_LEVER, lane]
    upper_centrifugal_torque = -_COUPLING * (lower_velocity * lower_velocity) * sine
    lower_centrifugal_torque = _COUPLING * (upper_velocity * upper_velocity) * sine
    coriolis_torque = 2 * _COUPLING * lower_velocity * upper_velocity * sine
    upper_bias_torque = upper_centrifugal_torque - coriolis_torque + upper_gravity_torque + lower_gravity_torque

    reaction_torque = coupled_inertia / total_inertia * upper_bias_torque
    net_torque = torque + reaction_torque - lower_centrifugal_torque - lower_gravity_torque
    lower_acceleration = net_torque / (lower_inertia - coupled_inertia * coupled_inertia / total_inertia)
    upper_acceleration = -(coupled_inertia * lower_acceleration + upper_bias_torque) / total_inertia
    return upper_acceleration, lower_acceleration


@compile_inline
def _extrapolate_variable(state: Float64Array, row: int, lane: int, time_offset: float) -> float:
    """Return the state variable in ``row`` after ``time_offset``, along the previous stage's derivative."""
    return float(state[row, lane] + time_offset * state[_DERIVATIVE + row, lane])


@compile_inline
def _compute_stage_derivatives(
    state: Float64Array, action: Float64Array, sinusoids: Float64Array, time_offset: float, lane_count: int
) -> None:
    """Replace the derivatives of the previous Runge-Kutta stage in ``state`` by those of the next."""
    for lane in range(lane_count):
        upper_angle = _extrapolate_variable(state, _ANGLE + _UPPER, lane, time_offset)
        lower_angle = _extrapolate_variable(state, _ANGLE + _LOWER, lane, time_offset)
        sinusoids[_UPPER_LEVER, lane] = upper_angle - math.pi / 2
        sinusoids[_LOWER_LEVER, lane] = upper_angle + lower_angle - math.pi / 2
        sinusoids[_LOWER_COSINE, lane] = lower_angle
        sinusoids[_LOWER_SINE, lane] = lower_angle
    for row in range(_SINUSOID_COUNT):
        apply_sinusoid(sinusoids[row], lane_count, row != _LOWER_SINE)
    for link_index in range(_LINK_COUNT):
        for lane in range(lane_count):
            velocity = _extrapolate_variable(state, _VELOCITY + link_index, lane, time_offset)
            state[_DERIVATIVE + _ANGLE + link_index, lane] = velocity
    for lane in range(lane_count):
        upper_velocity = state[_DERIVATIVE + _ANGLE + _UPPER, lane]
        lower_velocity = state[_DERIVATIVE + _ANGLE + _LOWER, lane]
        upper_acceleration, lower_acceleration = _compute_accelerations(
            sinusoids, lane, upper_velocity, lower_velocity, action[0, lane] - 1
        )
        state[_DERIVATIVE + _VELOCITY + _UPPER, lane] = upper_acceleration
        state[_DERIVATIVE + _VELOCITY + _LOWER, lane] = lower_acceleration


@compile_inline
def _wrap_angle(angle: float) -> float:
    """Return the equivalent angle in [-pi, pi], by repeated subtraction as in Gymnasium."""
    while abs(angle) > math.pi:
        angle -= math.copysign(2 * math.pi, angle)
    return angle


@compile_inline
def _advance_link(
    state: Float64Array, observation: Float64Array, link_index: int, max_speed: float, lane_count: int
) -> None:
    """Apply the summed derivatives to one link, and fill its observations, which are not rounded yet."""
    step_size = _TIME_STEP / _RUNGE_KUTTA_WEIGHT_SUM
    angle_row = _ANGLE + link_index
    velocity_row = _VELOCITY + link_index
    cosines = observation[2 * link_index]
    sines = observation[2 * link_index + 1]
    for lane in range(lane_count):
        angle = _wrap_angle(state[angle_row, lane] + step_size * state[_DERIVATIVE_SUM + angle_row, lane])
        state[angle_row, lane] = angle
        cosines[lane] = angle
        sines[lane] = angle
    apply_sinusoid(cosines, lane_count, True)
    apply_sinusoid(sines, lane_count, False)
    for lane in range(lane_count):
        velocity = state[velocity_row, lane] + step_size * state[_DERIVATIVE_SUM + velocity_row, lane]
        velocity = clip_value(velocity, -max_speed, max_speed)
        state[velocity_row, lane] = velocity
        observation[_FIRST_VELOCITY_OBSERVATION + link_index, lane] = velocity


@compile_kernel
def step_acrobot(
    state: Float64Array,
    action: Float64Array,
    observation: Float64Array,
    reward: Float64Array,
    terminated: BoolArray,
    unused_parameter: float,
    lane_count: int,
) -> None:
    """Advance each lane by one Runge-Kutta step. ``dynamics`` documents the parameters.

    The reward is -1, or 0 for the step that lifts the tip above the goal height.
    """
    for row in range(_STATE_SIZE, _STATE_SIZE + SCRATCH_ROW_COUNT):
        state[row, :lane_count] = 0.0
    # The lanes are the inner loops, so that they vectorise.
    for time_offset, weight in _RUNGE_KUTTA_STAGES:
        _compute_stage_derivatives(state, action, observation, time_offset, lane_count)
        for row in range(_STATE_SIZE):
            for lane in range(lane_count):
                state[_DERIVATIVE_SUM + row, lane] += weight * state[_DERIVATIVE + row, lane]
    _advance_link(state, observation, _UPPER, _MAX_UPPER_SPEED, lane_count)
    _advance_link(state, observation, _LOWER, _MAX_LOWER_SPEED, lane_count)
    for lane in range(lane_count):
        joint_height = -observation[2 * _UPPER, lane]
        is_at_goal = False
        if joint_height + _LINK_LENGTH > _GOAL_HEIGHT:  # Otherwise the goal is out of reach, at any lower angle.
            tip_height = joint_height - math.cos(state[_ANGLE + _LOWER, lane] + state[_ANGLE + _UPPER, lane])
            is_at_goal = tip_height > _GOAL_HEIGHT
        terminated[lane] = is_at_goal
        reward[lane] = 0.0 if is_at_goal else -1.0
    for row in range(observation.shape[0]):
        for lane in range(lane_count):
            observation[row, lane] = to_float32(observation[row, lane])
