"""A line or a plane through a stochastic policy. Each axis moves probability between two actions of one entry."""

from typing import NamedTuple

import numpy as np

from polyland.array_types import Float64Array
from polyland.errors import LimitError
from polyland.problems.stochastic.evaluator import StochasticEvaluator
from polyland.problems.tabular.problem import TabularProblem

_MAX_AXIS_COUNT = 2
_MAX_CANDIDATE_COUNT = 50
_MAX_WORK = 10**7
"""Of one policy. A figure evaluates some thousands."""
_PATH_STEP_COUNT = 150
_PATH_STEP_LENGTH = 0.015


class SliceAxis(NamedTuple):
    """The probability of ``action`` in ``entry``. ``other_action`` has the rest of ``mass``."""

    entry: int
    action: int
    other_action: int
    mass: float
    label: str


class ProbabilitySlice:
    """The slice along the most random entries of the (entry_count, action_count) ``policy``, then the most visited.

    A *point* has one probability for each axis.

    Raises:
        LimitError: The model is too large to evaluate a slice.
    """

    def __init__(self, environment: TabularProblem, policy: Float64Array) -> None:
        self._evaluator = StochasticEvaluator(environment)
        if self._evaluator.work > _MAX_WORK:
            raise LimitError(
                f"One policy takes {self._evaluator.work:,} multiplications. The limit for a slice is {_MAX_WORK:,}."
            )
        self._policy = policy
        self.sign = self._evaluator.sign
        self.axes = self._select_axes()
        self.centre = np.array([policy[axis.entry, axis.action] for axis in self.axes])

    def _select_axes(self) -> list[SliceAxis]:
        """Return an axis between the two likeliest actions of each selected entry. The gradient breaks ties."""
        actions = self._evaluator.actions
        result = self._evaluator.compute_gradients(self._policy[None])
        (occupancy,) = result.occupancy
        slopes = self.sign * np.nan_to_num(result.gradient[0])
        entries = np.lexsort([-occupancy, self._policy.max(axis=1), occupancy == 0])
        entries = entries[actions.is_allowed[entries].sum(axis=1) > 1]
        visited_count = np.count_nonzero(occupancy[entries])
        axes = []
        for entry in entries[: np.clip(visited_count, 1, _MAX_CANDIDATE_COUNT)].tolist():
            ranked_actions = np.lexsort([-slopes[entry], -self._policy[entry], ~actions.is_allowed[entry]])
            action, other_action = ranked_actions[:2].tolist()
            mass = float(self._policy[entry, action] + self._policy[entry, other_action])
            entry_name = actions.entry_names[entry]
            location = f"entry {entry_name}" if entry_name.isdecimal() else f"'{entry_name}'"
            label = (
                f"P(action {actions.action_names[action]}), against {actions.action_names[other_action]}, in {location}"
            )
            axes.append(SliceAxis(entry, action, other_action, mass, label))
        effective_axes = [axis for axis in axes if self._changes_fitness(axis, result.fitness.item())]
        return effective_axes[:_MAX_AXIS_COUNT] or axes[:1]

    def _changes_fitness(self, axis: SliceAxis, centre_fitness: float) -> bool:
        """Return whether either end of ``axis`` has another fitness than the policy. An absorbing state has not."""
        policies = np.repeat(self._policy[None], 2, axis=0)
        policies[:, axis.entry, axis.action] = [0, axis.mass]
        policies[:, axis.entry, axis.other_action] = [axis.mass, 0]
        return not np.allclose(self._evaluator.compute_fitness(policies), centre_fitness, rtol=1e-9, atol=0)

    def _create_policies(self, points: Float64Array) -> Float64Array:
        """Return the policy at each of the (point_count, axis_count) ``points``."""
        policies = np.repeat(self._policy[None], len(points), axis=0)
        for axis, probabilities in zip(self.axes, points.T, strict=True):
            policies[:, axis.entry, axis.action] = probabilities
            policies[:, axis.entry, axis.other_action] = axis.mass - probabilities
        return policies

    def compute_fitness(self, points: Float64Array) -> Float64Array:
        """Return the fitness at each of the (point_count, axis_count) ``points``."""
        batches = np.split(points, range(self._evaluator.batch_size, len(points), self._evaluator.batch_size))
        return np.concatenate([self._evaluator.compute_fitness(self._create_policies(batch)) for batch in batches])

    def trace_paths(self, starts: Float64Array) -> Float64Array:
        """Return the (start_count, step_count + 1, axis_count) points of projected gradient ascent within the slice."""
        masses = np.array([axis.mass for axis in self.axes])
        step_lengths = np.full((len(starts), 1), _PATH_STEP_LENGTH)
        points = starts
        path = [points]
        for _ in range(_PATH_STEP_COUNT):
            result = self._evaluator.compute_gradients(self._create_policies(points))
            gradient = np.where(np.isfinite(result.gradient), self.sign * result.gradient, 0)
            slopes = np.column_stack(
                [
                    gradient[:, axis.entry, axis.action] - gradient[:, axis.entry, axis.other_action]
                    for axis in self.axes
                ]
            )
            slopes[((points <= 0) & (slopes < 0)) | ((points >= masses) & (slopes > 0))] = 0
            norms = np.linalg.norm(slopes, axis=1, keepdims=True)
            trial_points = np.clip(points + step_lengths * slopes / np.where(norms > 0, norms, 1), 0, masses)
            is_better = (self.sign * self.compute_fitness(trial_points) > self.sign * result.fitness)[:, None]
            points = np.where(is_better, trial_points, points)
            step_lengths = np.where(is_better, step_lengths, step_lengths / 2)
            path.append(points)
        return np.stack(path, axis=1)
