"""A task that is restricted to a slice of its weights."""

from contextlib import AbstractContextManager
from typing import override

import numpy as np

from polyland.array_types import Float64Array, Int64Array
from polyland.kernels.cancellation import NO_CANCELLATION
from polyland.options import ProblemOptions
from polyland.problems.description import SLICE_KEY
from polyland.problems.rollout.task import PolicyFunction, PolicyModel, Rollouts, RolloutTask
from polyland.problems.rollout.weight_slice import WeightSlice, build_slice

_MAX_BATCH_WEIGHT_COUNT = 1 << 17
"""Bounds the number of points times the number of weights that are in memory at once."""


class SliceTask(RolloutTask):
    """A task whose "weights" are the coordinates of a slice."""

    def __init__(self, task: RolloutTask, weight_slice: WeightSlice) -> None:
        """Wrap ``task``, which takes the full weights of the points of ``weight_slice``."""
        self._task = task
        self._slice = weight_slice
        self.weight_slice = weight_slice
        self.weight_count = len(weight_slice.directions)
        self.nanoseconds_per_policy = task.nanoseconds_per_policy
        self.parameters = task.parameters | {SLICE_KEY: weight_slice.label}
        self.horizon = task.horizon
        self.is_user_code = task.is_user_code
        self.is_builtin_kernel = task.is_builtin_kernel
        self.has_integer_rewards = task.has_integer_rewards
        self.has_unseeded_draws = task.has_unseeded_draws

    @override
    def roll_out(
        self, weights: Float64Array, cancellation: Int64Array = NO_CANCELLATION, weight_scale: float = 1.0
    ) -> Rollouts:
        batch_size = max(1, _MAX_BATCH_WEIGHT_COUNT // self._task.weight_count)
        batches = []
        for coordinates in np.split(weights * weight_scale, range(batch_size, len(weights), batch_size)):
            batches.append(self._task.roll_out(self._slice.compute_weights(coordinates), cancellation))
        return Rollouts(
            returns=np.concatenate([batch.returns for batch in batches]),
            magnitudes=np.concatenate([batch.magnitudes for batch in batches]),
        )

    @override
    def compute_identity(self) -> object:
        task_identity = self._task.compute_identity() if self.is_builtin_kernel else super().compute_identity()
        return [task_identity, self._slice.digest]

    @override
    def use_workers(self, worker_count: int) -> AbstractContextManager[None]:
        return self._task.use_workers(worker_count)

    @override
    def replace_policy(self, model: PolicyModel) -> RolloutTask:
        return self._task.replace_policy(model)


def apply_slice_options(task: RolloutTask, options: ProblemOptions) -> RolloutTask:
    """Return ``task`` on the slice that ``options`` define, or unchanged if they define none."""
    weight_slice = build_slice(options)
    if weight_slice is None:
        return task
    model: PolicyModel
    if weight_slice.architecture is None:
        assert options.policy is not None
        model = PolicyFunction(options.policy, weight_slice.anchors[0].astype(weight_slice.dtype))
    else:
        model = weight_slice.architecture
    return SliceTask(task.replace_policy(model), weight_slice)
