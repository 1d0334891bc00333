"""Checks whether a little randomness in one entry improves a policy. If none does, a policy gradient stops there."""

import math
from typing import NamedTuple

import numpy as np

from polyland.array_types import DigitArray, Float64Array
from polyland.errors import LimitError
from polyland.problems.stochastic.evaluator import StochasticEvaluator
from polyland.problems.tabular.problem import TabularProblem

_MAX_WORK = 10**9
_MAX_ELIMINATED_STATES = 20_000
_RELATIVE_TOLERANCE = 1e-9
_PROBE_PROBABILITY = 1e-3
"""Where the gradient is not defined, this probability is moved to each action in turn."""


class Randomisation(NamedTuple):
    """The result of ``check_randomisation``."""

    gradient: Float64Array
    """(entry_count, action_count)."""
    action_by_entry: dict[int, int]
    """The entries that randomising improves, each with the action that gains most."""
    action_names: list[str]


def check_randomisation(environment: TabularProblem, digits: DigitArray) -> Randomisation | None:
    """Check the policy with the (entry_count,) ``digits``. Return None if that would take more than a few seconds."""
    if environment.horizon == math.inf:
        is_affordable = environment.state_count <= _MAX_ELIMINATED_STATES
    else:
        is_affordable = len(environment.transitions) * environment.horizon <= _MAX_WORK
    if not is_affordable:
        return None
    try:
        evaluator = StochasticEvaluator(environment)
        if evaluator.work > _MAX_WORK:
            return None
        return _find_improvements(evaluator, evaluator.actions.convert_to_probabilities(digits))
    except LimitError:
        return None


def _find_improvements(evaluator: StochasticEvaluator, policy: Float64Array) -> Randomisation | None:
    """Find the improvements of the (entry_count, action_count) ``policy``, or return None if that is too much work."""
    result = evaluator.compute_gradients(policy[None])
    (gradient,) = result.gradient
    score = evaluator.sign * result.fitness.item()
    slopes = evaluator.sign * gradient
    probes = np.argwhere(np.isnan(gradient) & (result.occupancy[0, :, None] > 0) & (policy < 1))
    if math.isnan(score) or len(probes) * evaluator.work > _MAX_WORK:
        return None
    for entry, action in probes.tolist():
        mixture = policy.copy()
        mixture[entry] *= 1 - _PROBE_PROBABILITY
        mixture[entry, action] += _PROBE_PROBABILITY
        mixture_score = evaluator.sign * evaluator.compute_fitness(mixture[None]).item()
        slopes[entry, action] = (mixture_score - score) / _PROBE_PROBABILITY

    magnitudes = abs(np.append(slopes, score))
    tolerance = _RELATIVE_TOLERANCE * magnitudes[np.isfinite(magnitudes)].max(initial=0)
    slopes[np.isnan(slopes)] = 0
    entries = np.flatnonzero(slopes.max(axis=1) > tolerance)
    action_by_entry = {entry: int(slopes[entry].argmax()) for entry in entries.tolist()}
    return Randomisation(gradient, action_by_entry, evaluator.actions.action_names)
