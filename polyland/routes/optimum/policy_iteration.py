"""Solves the fully observed model for an infinite horizon, by policy iteration with sparse linear solves.

Without a discount a policy's equations can be singular, so every class gets one more action, which stops. The first
policy always stops, and strict improvements never close a cycle. Stopping is worth 0 where an agent can stay for ever
without a reward, and is prohibitively costly elsewhere. An extra action can only raise the values, which stay a bound.
"""

import math
from typing import Any, NamedTuple

import numpy as np
lazy from scipy import sparse
lazy from scipy.sparse.linalg import splu

from polyland.array_types import BoolArray, Float64Array, Int64Array
from polyland.environments.end_components import ChoiceGraph, find_end_components
from polyland.errors import LimitError, format_option
from polyland.kernels.optimum.relaxation import CompactModel
from polyland.routes.optimum.compact_model import MAX_RELATIVE_MARGIN

_STOP = -1
_STOP_COST_FACTOR = 1e12
"""Times the largest reward."""
_FINITE_SHARE_OF_STOP_COST = 1e-3
"""A value beyond this share of the cost of stopping stands for infinity."""
_LOOKAHEAD_SWEEPS = 50
"""Sweeps of value iteration between two solves. They are far cheaper, and carry an improvement that many steps."""
_MAX_WORK = 5 * 10**9
_RELATIVE_IMPROVEMENT = 1e-14
_MAX_STEP_COUNT = 1e12
"""Beyond this expected length of an episode, a solve has too few correct digits."""


class ObservedSolution(NamedTuple):
    """The optimum of an agent that observes its state."""

    values: Float64Array
    """(P,) Q."""
    letters: Int64Array
    """(C,) an optimal letter of each class."""
    value_magnitude: float
    step_count: float
    """The largest expected, discounted length of an episode under ``letters`` or, with no discount, any tied policy."""
    error: float
    """By how much ``values`` may be too low. It is infinite if that is unknown."""


def solve_observed_model(model: CompactModel) -> ObservedSolution:
    """Return the solution.

    Raises:
        LimitError: Policy iteration has not converged within its work limit, and there is no discount.
    """
    letter_count = model.letter_count
    pair_count = model.final_values.size
    class_count = pair_count // letter_count
    row_offsets = model.term_offsets[model.group_offsets[:-1]]
    columns = model.term_row[: row_offsets[-1]] // letter_count
    weights = sparse.csr_array(
        (model.term_weight[: columns.size], columns, row_offsets), (pair_count, class_count), copy=True
    )
    weights.sum_duplicates()
    rewards = model.reward[:-1]

    is_undiscounted = model.max_future_weight == math.inf
    is_idle_pair = np.zeros(pair_count, bool)
    if is_undiscounted:
        is_idle_pair = _flag_idle_pairs(weights, rewards, letter_count)
    idle_letters = is_idle_pair.reshape(-1, letter_count)
    stop_cost = _STOP_COST_FACTOR * np.abs(rewards).max()
    stop_values = np.where(idle_letters.any(axis=1), 0.0, -stop_cost)
    letters = np.full(class_count, _STOP if is_undiscounted else 0)

    class_values, step_count, is_converged = _iterate_policies(weights, rewards, letters, stop_values)
    if is_undiscounted and not is_converged and step_count < math.inf:
        raise LimitError(
            "Policy iteration has not converged for the undiscounted infinite horizon. "
            f"Give a finite {format_option('horizon')}, or {format_option('discount')}.",
            "horizon",
        )

    values = rewards + weights @ class_values
    is_finite = np.abs(class_values) <= stop_cost * _FINITE_SHARE_OF_STOP_COST
    value_magnitude = float(np.abs(class_values[is_finite]).max(initial=0))
    advantages = values.reshape(class_count, letter_count) - class_values[:, None]
    residual = advantages[is_finite].max(initial=0)
    if is_undiscounted and is_converged:
        is_tied = is_finite[:, None] & (advantages >= -MAX_RELATIVE_MARGIN * value_magnitude)
        step_count += _count_tied_steps(weights, model.can_end, is_tied)
    residual_weight = step_count if is_undiscounted else 1 + model.max_future_weight
    return ObservedSolution(
        values=values,
        letters=np.where(letters == _STOP, idle_letters.argmax(axis=1), letters),
        value_magnitude=value_magnitude,
        step_count=step_count,
        error=residual * residual_weight if step_count < math.inf else math.inf,
    )


def _iterate_policies(
    weights: Any, rewards: Float64Array, letters: Int64Array, stop_values: Float64Array
) -> tuple[Float64Array, float, bool]:
    """Improve ``letters`` in place. Return their values, their longest expected episode and whether they converged.

    If an episode is too long for a solve, its length is returned as infinite, with the values of the previous policy.
    """
    class_values = np.zeros(letters.size)
    for _ in range(_MAX_WORK // (_LOOKAHEAD_SWEEPS * (weights.nnz + 4 * rewards.size)) + 1):
        try:
            next_values, step_counts = _evaluate_letters(weights, rewards, letters, stop_values)
        except RuntimeError:  # The matrix is singular in floats.
            return class_values, math.inf, False
        if not np.all((step_counts > 0) & (step_counts < _MAX_STEP_COUNT)):
            return class_values, math.inf, False
        class_values = next_values
        if not _improve_letters(weights, rewards, letters, class_values, step_counts):
            return class_values, float(step_counts.max()), True
    return class_values, float(step_counts.max()), False


def _count_tied_steps(weights: Any, can_end: BoolArray, is_tied: BoolArray) -> float:
    """Return the largest expected number of steps by the pairs that the (C, L) ``is_tied`` flags, or infinity.

    Each such step can hide a gain below the rounding error, and 2^60 of them can hide any. Steps within an end
    component do not count, since no cycle gains.
    """
    class_count, letter_count = is_tied.shape
    pairs = np.repeat(np.arange(is_tied.size), np.diff(weights.indptr))
    graph = ChoiceGraph(class_count, letter_count, pairs, weights.indices)
    is_internal = find_end_components(graph, is_tied.ravel() & ~can_end).is_internal
    step_rewards = (is_tied.ravel() & ~is_internal).astype(float)
    tied_weights = sparse.diags_array(is_tied.ravel().astype(float)) @ weights
    letters = np.full(class_count, _STOP)
    step_counts, _, is_converged = _iterate_policies(tied_weights, step_rewards, letters, np.zeros(class_count))
    return float(step_counts.max()) if is_converged else math.inf


def _flag_idle_pairs(weights: Any, rewards: Float64Array, letter_count: int) -> BoolArray:
    """Flag the pairs after which an agent can avoid every reward for ever."""
    is_idle_pair: BoolArray = rewards == 0
    while True:
        is_busy_class = ~is_idle_pair.reshape(-1, letter_count).any(axis=1)
        next_flags = is_idle_pair & (weights @ is_busy_class.astype(float) == 0)
        if np.array_equal(next_flags, is_idle_pair):
            return is_idle_pair
        is_idle_pair = next_flags


def _evaluate_letters(
    weights: Any, rewards: Float64Array, letters: Int64Array, stop_values: Float64Array
) -> tuple[Float64Array, Float64Array]:
    """Return the value and the expected, discounted number of steps of each class, under one letter for each."""
    class_count = letters.size
    is_acting = letters != _STOP
    pairs = np.arange(class_count) * (rewards.size // class_count) + letters.clip(min=0)
    chain = sparse.diags_array(is_acting.astype(float)) @ weights[pairs]
    factorisation = splu(sparse.csc_array(sparse.eye_array(class_count) - chain))
    values = factorisation.solve(np.where(is_acting, rewards[pairs], stop_values))
    return values, factorisation.solve(np.ones(class_count))


def _improve_letters(
    weights: Any, rewards: Float64Array, letters: Int64Array, class_values: Float64Array, step_counts: Float64Array
) -> bool:
    """Change ``letters`` wherever value iteration from ``class_values`` finds a better one. Return whether any is."""
    rounding_factor = _RELATIVE_IMPROVEMENT * math.sqrt(step_counts.max())
    reward_magnitude = np.abs(rewards).max()
    for sweep in range(_LOOKAHEAD_SWEEPS):
        pair_values = (rewards + weights @ class_values).reshape(letters.size, -1)
        best_values = pair_values.max(axis=1)
        is_improved = best_values - class_values > rounding_factor * (np.abs(class_values) + reward_magnitude)
        if not is_improved.any():
            return sweep > 0
        letters[is_improved] = pair_values[is_improved].argmax(axis=1)
        class_values = np.where(is_improved, best_values, class_values)
    return True
