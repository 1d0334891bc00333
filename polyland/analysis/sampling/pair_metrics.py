"""Estimates the neutrality and the autocorrelation from sampled pairs of neighbours. The notes here are stored."""

import math

import numpy as np

from polyland.analysis.sampling.intervals import compute_wilson_interval
from polyland.analysis.sampling.samplers import PROFILE_STEPS
from polyland.analysis.structure.metrics import INFINITE_FITNESS_NOTE, MetricValue
from polyland.analysis.summary import MIN_EFFECTIVE_SAMPLES
from polyland.array_types import Float64Array
from polyland.problems.fitness_ordering import FitnessOrdering
from polyland.store.details import ProfilePointJson

CONTINUOUS_NEUTRALITY = MetricValue("neutrality", None, note="It depends on the step: see neutrality_profile.")
"""The only sampled metric of a continuous space."""


def estimate_neutrality_profile(scores: Float64Array) -> list[ProfilePointJson]:
    """Estimate the probability that a perturbation of each size leaves the fitness unchanged.

    Args:
        scores: (sample_count, 1 + len(PROFILE_STEPS)) the score of some weights, and those of their perturbations.
    """
    sample_count = len(scores)
    neutral_counts = (scores[:, 1:] == scores[:, :1]).sum(axis=0).tolist()
    rows = []
    for step, neutral_count in zip(PROFILE_STEPS, neutral_counts, strict=True):
        low, high = compute_wilson_interval(neutral_count, sample_count)
        rows.append(ProfilePointJson(step=step, neutrality=neutral_count / sample_count, low=low, high=high))
    return rows


def estimate_pair_metrics(scores: Float64Array, ordering: FitnessOrdering) -> list[MetricValue]:
    """Estimate ``neutrality``, ``non_neutral_share`` and ``autocorrelation``, with their standard errors.

    Args:
        scores: (pair_count, 2) the scores of uniformly random ordered pairs of neighbours.
        ordering: Converts those scores to fitness values.
    """
    pair_count = len(scores)
    non_neutral_count = int(np.sum(scores[:, 0] != scores[:, 1]))
    if non_neutral_count < MIN_EFFECTIVE_SAMPLES:
        note = _format_small_count_note(pair_count, non_neutral_count, "unequal")
        return [MetricValue(name, None, note=note) for name in ("neutrality", "non_neutral_share", "autocorrelation")]

    source_fitness, target_fitness = ordering.convert_to_fitness(scores).T
    autocorrelation = _estimate_autocorrelation(source_fitness, target_fitness)
    return [*_estimate_neutrality(pair_count, non_neutral_count), autocorrelation]


def _estimate_neutrality(pair_count: int, non_neutral_count: int) -> list[MetricValue]:
    """Return ``neutrality`` and its complement, which are NULL if too few pairs are neutral."""
    neutral_count = pair_count - non_neutral_count
    if neutral_count < MIN_EFFECTIVE_SAMPLES:
        note = _format_small_count_note(pair_count, neutral_count, "equal")
        return [MetricValue("neutrality", None, note=note), MetricValue("non_neutral_share", None, note=note)]
    share = non_neutral_count / pair_count
    standard_error = math.sqrt(share * (1 - share) / pair_count)
    return [
        MetricValue("neutrality", 1 - share, stderr=standard_error),
        MetricValue("non_neutral_share", share, stderr=standard_error),
    ]


def _estimate_autocorrelation(source_fitness: Float64Array, target_fitness: Float64Array) -> MetricValue:
    """Return a ratio estimate of the autocorrelation, with its standard error by the delta method."""
    if np.isinf(source_fitness).any() or np.isinf(target_fitness).any():
        return MetricValue("autocorrelation", None, note=INFINITE_FITNESS_NOTE)
    scale = abs(source_fitness - target_fitness).max()
    if not scale:
        return MetricValue("autocorrelation", None, note="The variation is too small for floats.")
    # Shifted and scaled, the squares neither overflow nor lose their precision.
    origin = source_fitness[0]
    source = (source_fitness - origin) / scale
    target = (target_fitness - origin) / scale
    mean = np.mean([source, target])
    squared_difference = (source - target) ** 2
    squared_deviation = (source - mean) ** 2 + (target - mean) ** 2
    ratio = float(squared_difference.mean() / squared_deviation.mean())
    residual = squared_difference - ratio * squared_deviation
    standard_error = float(residual.std() / squared_deviation.mean() / source.size**0.5)
    return MetricValue("autocorrelation", 1 - ratio, stderr=standard_error)


def _format_small_count_note(pair_count: int, observed_count: int, relation: str) -> str:
    """Explain that too few pairs had the ``relation``, which is "equal" or "unequal"."""
    cause = "too few for an estimate" if observed_count else "no variation"
    return f"Of {pair_count:,} sampled pairs of neighbours, {observed_count} had {relation} fitness: {cause}."
