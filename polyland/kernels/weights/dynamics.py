"""What the classic control tasks share. Each task's module has a step kernel, from its equations of motion.

A step kernel advances one episode in each lane by one step. All have the same parameters, so that ``run_rollouts`` can
call any of them by its address:

    state: (state_size, lanes) float64, updated in place.
    action: (score_count, lanes) float64. A discrete action is its index, in row 0.
    observation: (observation_size, lanes) float64 output, rounded to 32 bits as in Gymnasium.
    reward: (lanes,) float64 output.
    terminated: (lanes,) bool output.
    one float: the task's only adjustable parameter.
    lane_count: the number of lanes in use.

The operations have the order and the precision of Gymnasium's, and sines equal the C library's. Do not rearrange a
formula: an unstable system amplifies a difference in the last bit until it decides the episode.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from polyland.kernels.compiler import compile_inline

to_float32 = cast(Callable[[Any], float], np.float32)
"""Rounds to 32 bits. An operation on two such values is also rounded to 32 bits."""


@compile_inline
def clip_value(value: float, minimum: float, maximum: float) -> float:
    """Return ``value`` limited to the interval [``minimum``, ``maximum``]."""
    return min(max(value, minimum), maximum)
