"""The step kernels of compiled tasks: the built-in ones, and those compiled from a user's functions.

``polyland.kernels.weights.dynamics`` documents the parameters that every step kernel takes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numba
import numpy as np

from polyland.array_types import BoolArray, Float64Array
from polyland.kernels.weights import acrobot, cart_pole, mountain_car, pendulum


class BuiltinKernel(NamedTuple):
    """A step kernel that reproduces one of Gymnasium's classic control tasks."""

    kernel: Callable[..., None]
    step_nanoseconds: int
    has_integer_rewards: bool
    """Whether the rewards of an episode are integers of one sign."""
    scratch_row_count: int = 0
    """The number of rows that the kernel needs after those of the state."""


BUILTIN_KERNEL_BY_KEY = {
    "cart_pole": BuiltinKernel(cart_pole.step_cart_pole, step_nanoseconds=20, has_integer_rewards=True),
    "mountain_car": BuiltinKernel(mountain_car.step_mountain_car, step_nanoseconds=15, has_integer_rewards=True),
    "mountain_car_continuous": BuiltinKernel(
        mountain_car.step_mountain_car_continuous, step_nanoseconds=20, has_integer_rewards=False
    ),
    "pendulum": BuiltinKernel(pendulum.step_pendulum, step_nanoseconds=50, has_integer_rewards=False),
    "acrobot": BuiltinKernel(
        acrobot.step_acrobot,
        step_nanoseconds=250,
        has_integer_rewards=True,
        scratch_row_count=acrobot.SCRATCH_ROW_COUNT,
    ),
}
"""The keys are part of the digests of the built-in tasks, and must not change."""


@dataclass(frozen=True)
class UserKernel:
    """A step kernel that applies a user's compiled functions of one state to each lane."""

    step: Callable[..., Any]
    observe: Callable[..., Any]
    has_discrete_actions: bool

    step_nanoseconds = 30
    has_integer_rewards = False

    @cached_property
    def kernel(self) -> Callable[..., None]:
        """The compiled function that advances each lane by one step, with the user's ``step`` and ``observe``.

        It has reference counting, because the user's functions may allocate, and no disk cache.
        """
        # numba treats the variables of a closure as constants, and so can inline these functions.
        step = self.step
        observe = self.observe
        convert_action = numba.njit(_convert_discrete_action if self.has_discrete_actions else return_unchanged)

        def step_lanes(
            state: Float64Array,
            action: Float64Array,
            observation: Float64Array,
            reward: Float64Array,
            terminated: BoolArray,
            unused_parameter: float,
            lane_count: int,
        ) -> None:
            """Advance each lane by one step."""
            for lane in range(lane_count):
                try:
                    reward[lane], terminated[lane] = step(state[:, lane], convert_action(action[:, lane]))
                    for row, value in enumerate(observe(state[:, lane])):
                        observation[row, lane] = value
                except Exception:
                    # An exception cannot propagate through a call by address. A NaN return is reported with its policy.
                    reward[lane] = np.nan
                    terminated[lane] = True

        compiled_kernel: Callable[..., None] = numba.njit(nogil=True)(step_lanes)
        return compiled_kernel


def compile_user_function(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return ``function`` compiled with bounds checks, unless the user has already compiled it."""
    if numba.extending.is_jitted(function):
        return function
    compiled_function: Callable[..., Any] = numba.njit(boundscheck=True)(function)
    return compiled_function


def return_unchanged(values: Float64Array) -> Float64Array:
    """Return ``values``: the identity function, for numba to compile."""
    return values


def _convert_discrete_action(action: Float64Array) -> int:
    """Return the index of a discrete action, from one lane's column of the action array."""
    return int(action[0])
