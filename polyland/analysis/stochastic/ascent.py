"""Projected gradient ascent on the exact fitness, for a batch of stochastic policies at once.

Each entry moves along its gradient divided by its occupancy, which is its mean advantage, and is then projected on its
simplex. So the boundary is reached in finitely many steps. The step size is that of Barzilai and Borwein (1988), and
shrinks until the fitness improves.

During the ascent each action keeps a tiny probability. Otherwise an entry that the policy has stopped visiting would
have no gradient, and a run could stop at a point that a softmax policy would leave.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from polyland.array_types import AnyArray, BoolArray, Float64Array, Int64Array
from polyland.problems.stochastic.evaluator import StochasticEvaluator

MAX_EVALUATIONS = 20_000
_MIN_PROBABILITY = 1e-15
_ROUNDED_PROBABILITY = 1e-13
"""A smaller probability becomes 0 at the end, unless that worsens the fitness."""
_RELATIVE_NOISE = 1e-14
"""A smaller relative change of fitness is rounding error."""
_ADVANTAGE_TOLERANCE = 1e-12
"""A run has converged when no advantage exceeds this share of its fitness per step."""
_MAX_STALLED_EVALUATIONS = 40
_SUFFICIENT_INCREASE = 1e-4
_FIRST_MOVE = 0.05
"""The change of probability in the first step."""
_MAX_MOVE = 1e6
_STEP_FACTOR = 4
_MAX_STEP_GROWTH = 1000
_SHORT_STEP_RATIO = 0.8
_SUPPORT_ATTEMPTS = 12


class AscentRuns(NamedTuple):
    """The results of a batch of runs."""

    policies: Float64Array  # (run_count, entry_count, action_count)
    fitness: Float64Array  # (run_count,)
    evaluation_counts: Int64Array  # (run_count,)
    is_converged: BoolArray  # (run_count,)


class _Points(NamedTuple):
    """The policies of the active runs. A score is a fitness, negated if that is minimised."""

    policies: Float64Array
    scores: Float64Array  # (run_count,) -inf where the fitness is NaN
    advantages: Float64Array  # like ``policies``; -inf for an action that must keep the probability 0
    occupancy: Float64Array  # (run_count, entry_count, 1)

    def select_runs(self, rows: AnyArray) -> _Points:
        """Return a copy of the runs that ``rows`` selects."""
        return _Points._make(array[rows] for array in self)

    @property
    def finite_advantages(self) -> Float64Array:
        """``advantages``, with 0 in place of -inf."""
        return np.where(np.isfinite(self.advantages), self.advantages, 0)


def _evaluate_points(evaluator: StochasticEvaluator, policies: Float64Array) -> _Points:
    """Evaluate ``policies``. An entry whose gradient is not defined gets the advantages 0, and so does not move."""
    result = evaluator.compute_gradients(policies)
    occupancy = np.nan_to_num(result.occupancy, posinf=0)[:, :, None]
    with np.errstate(all="ignore"):
        advantages = evaluator.sign * result.gradient / occupancy
    advantages = np.nan_to_num(advantages, posinf=0, neginf=-np.inf)
    advantages[:, ~evaluator.actions.is_allowed] = -np.inf
    scores = np.where(np.isnan(result.fitness), -np.inf, evaluator.sign * result.fitness)
    return _Points(policies, scores, advantages, occupancy)


def _project_on_simplex(points: Float64Array) -> Float64Array:
    """Return the nearest distribution to each vector along the last axis (Held, Wolfe and Crowder 1974)."""
    shifted = points - points.max(axis=-1, keepdims=True)
    descending = np.sort(shifted, axis=-1)[..., ::-1]
    thresholds = (descending.cumsum(axis=-1) - 1) / np.arange(1, points.shape[-1] + 1)
    return np.asarray(np.maximum(shifted - thresholds.max(axis=-1, keepdims=True), 0))


def _normalise_entries(weights: Float64Array) -> Float64Array:
    """Return ``weights`` divided by their sums along the last axis."""
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def _sum_by_run(values: Float64Array) -> Float64Array:
    """Return the sum over all axes but the first."""
    return np.asarray(values.reshape(len(values), -1).sum(axis=1))


def draw_start_policies(evaluator: StochasticEvaluator, runs: range, fallback: Float64Array) -> Float64Array:
    """Draw a uniform policy for each of ``runs``, whose number is its seed.

    With a total reward, one action can make the fitness of every interior policy infinite. Such a start is redrawn
    with ever fewer actions besides those of the (entry_count, action_count) ``fallback``.
    """
    is_allowed = evaluator.actions.is_allowed
    generators = [np.random.default_rng(run) for run in runs]
    weights = np.array([generator.exponential(size=is_allowed.shape) for generator in generators]) * is_allowed
    policies = _normalise_entries(weights)
    rows = np.arange(len(runs))
    for attempt in range(1, _SUPPORT_ATTEMPTS + 1):
        rows = rows[~np.isfinite(evaluator.compute_gradients(policies[rows]).fitness)]
        if not rows.size:
            break
        kept_share = 1 - attempt / _SUPPORT_ATTEMPTS
        for row in rows.tolist():
            is_kept = (generators[row].random(is_allowed.shape) < kept_share) | (fallback > 0)
            policies[row] = _normalise_entries(weights[row] * is_kept)
    return policies


def run_gradient_ascent(
    evaluator: StochasticEvaluator,
    start_policies: Float64Array,
    on_step: Callable[[Float64Array], bool],
) -> AscentRuns:
    """Ascend from at most ``evaluator.batch_size`` policies, until each has converged.

    Args:
        evaluator: The model.
        start_policies: (run_count, entry_count, action_count).
        on_step: Called before each step with the (run_count,) scores. The ascent stops if it returns True.
    """
    run_count = len(start_policies)
    points = _evaluate_points(evaluator, start_policies.copy())
    step_sizes = _FIRST_MOVE / _compute_advantage_scale(points)
    evaluation_counts = np.ones(run_count, np.int64)
    stalled_counts = np.zeros(run_count, np.int64)
    is_converged = np.isinf(points.scores)
    while not on_step(points.scores):
        rows = np.flatnonzero(~is_converged & (evaluation_counts < MAX_EVALUATIONS))
        if not rows.size:
            break
        current = points.select_runs(rows)
        step_sizes[rows] = np.minimum(step_sizes[rows], _MAX_MOVE / _compute_advantage_scale(current))
        trial = _evaluate_points(evaluator, _take_step(current, step_sizes[rows]))
        evaluation_counts[rows] += 1

        moves = trial.policies - current.policies
        noise = _RELATIVE_NOISE * abs(current.scores)
        gains = trial.scores - current.scores
        predicted_gains = _sum_by_run(current.occupancy * current.finite_advantages * moves)
        is_accepted = gains >= _SUFFICIENT_INCREASE * predicted_gains - noise
        next_sizes = _estimate_step_sizes(current, trial, step_sizes[rows])
        step_sizes[rows] = np.where(is_accepted, next_sizes, step_sizes[rows] / _STEP_FACTOR)
        for array, trial_array in zip(points, trial, strict=True):
            array[rows[is_accepted]] = trial_array[is_accepted]

        stalled_counts[rows] = np.where(is_accepted & (gains > noise), 0, stalled_counts[rows] + 1)
        is_stalled = stalled_counts[rows] >= _MAX_STALLED_EVALUATIONS
        is_converged[rows] = is_stalled | (is_accepted & _flag_stationary(trial))

    policies, scores = _round_small_probabilities(evaluator, points)
    return AscentRuns(policies, evaluator.sign * scores + 0.0, evaluation_counts + 1, is_converged)


def _compute_advantage_scale(points: _Points) -> Float64Array:
    """Return each run's largest finite advantage in magnitude, or 1 if all are negligible."""
    scale = abs(points.finite_advantages).max(axis=(1, 2))
    return np.where(scale > np.sqrt(np.finfo(np.float64).tiny), scale, 1.0)


def _take_step(points: _Points, step_sizes: Float64Array) -> Float64Array:
    """Return the policies after one projected step. An action of positive probability keeps ``_MIN_PROBABILITY``."""
    projected = _project_on_simplex(points.policies + step_sizes[:, None, None] * points.advantages)
    return _normalise_entries(np.maximum(projected, _MIN_PROBABILITY * (points.policies > 0)))


def _estimate_step_sizes(current: _Points, trial: _Points, step_sizes: Float64Array) -> Float64Array:
    """Return the inverse of the curvature along the last step or, where that is not positive, a larger step size.

    Of the two estimates of Barzilai and Borwein, the short one is used if they disagree (Zhou, Gao and Dai 2006).
    """
    moves = trial.policies - current.policies
    is_free = np.minimum(current.policies, trial.policies) > _ROUNDED_PROBABILITY
    with np.errstate(all="ignore"):
        changes = current.occupancy * current.finite_advantages - trial.occupancy * trial.finite_advantages
        mean_changes = (changes * is_free).sum(axis=2, keepdims=True) / is_free.sum(axis=2, keepdims=True)
        change_norms = np.where(is_free & (current.occupancy > 0), (changes - mean_changes) ** 2 / current.occupancy, 0)
        curvatures = _sum_by_run(moves * changes)
        long_sizes = _sum_by_run(current.occupancy * moves**2) / curvatures
        short_sizes = curvatures / _sum_by_run(change_norms)
    estimates = np.where(short_sizes < _SHORT_STEP_RATIO * long_sizes, short_sizes, long_sizes)
    return np.where(estimates > 0, np.minimum(estimates, _MAX_STEP_GROWTH * step_sizes), _STEP_FACTOR * step_sizes)


def _flag_stationary(points: _Points) -> BoolArray:
    """Flag the runs in which no action has an advantage beyond the tolerance."""
    step_counts = _sum_by_run(points.occupancy)
    with np.errstate(invalid="ignore"):
        return np.asarray(points.advantages.max(axis=(1, 2)) * step_counts <= _ADVANTAGE_TOLERANCE * abs(points.scores))


def _round_small_probabilities(evaluator: StochasticEvaluator, points: _Points) -> tuple[Float64Array, Float64Array]:
    """Return the policies with their smallest probabilities set to 0 where that does no harm, and their scores."""
    rounded_policies = _normalise_entries(np.where(points.policies < _ROUNDED_PROBABILITY, 0, points.policies))
    rounded = _evaluate_points(evaluator, rounded_policies)
    is_kept = rounded.scores >= points.scores - _ADVANTAGE_TOLERANCE * abs(points.scores)
    policies = np.where(is_kept[:, None, None], rounded_policies, points.policies)
    return policies, np.where(is_kept, rounded.scores, points.scores)
