"""Builds the estimated fitness distribution: the ``estimates`` table, and the bars that display it."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from polyland.analysis.sampling.estimator import ClassEstimate, ClassEstimates, ShareEstimator
from polyland.analysis.sampling.optimum_estimator import OptimumEstimator
from polyland.analysis.summary import BIN_COUNT, MAX_UNBINNED_LEVELS
from polyland.array_types import Float64Array, Int32Array
from polyland.arrow_arrays import Columns, create_dictionary_array, create_nullable_array
from polyland.store.details import EstimatedBinJson

# The codes of the outcomes.
_BEST = 0
_SUBOPTIMAL = 1
_NON_COMPLETING = 2

_BEST_BIN_KEY = math.inf
"""The best score has a bin of its own, which sorts first."""
_INFINITE_BIN_KEY = -math.inf
"""So has the worst infinity, which sorts last."""


class EstimatedDistribution(NamedTuple):
    """The estimated shares of the fitness values."""

    columns: Columns
    """The ``estimates`` table, with one row per class."""
    bars: list[EstimatedBinJson]
    """One per class or, if there are many classes, one per bin and outcome."""


class _RankedEstimates(NamedTuple):
    """Estimates sorted by descending score. Of two classes with one score, the completing class is first."""

    estimates: ClassEstimates
    outcome: Int32Array
    """(class_count,) the outcome codes."""


class _BarData(NamedTuple):
    """The estimates that are displayed, with the fitness range of each."""

    ranked: _RankedEstimates
    min_fitness: Float64Array
    max_fitness: Float64Array


def estimate_distribution(
    estimator: ShareEstimator, optimum_estimator: OptimumEstimator | None
) -> EstimatedDistribution:
    """Estimate the fitness distribution.

    Args:
        estimator: The estimator of the main sample.
        optimum_estimator: Supplies the share of the optimum if the main sample cannot. None if no optimum is proven.
    """
    estimates = estimator.estimate_shares()
    optimum = None
    best_outcome_name = "best-seen"
    if optimum_estimator is not None:
        optimum = optimum_estimator.estimate_share(estimator, estimates)
        best_outcome_name = "optimal"
    outcome_names = (best_outcome_name, "sub-optimal", "non-completing")

    ranked = _build_sorted_estimates(estimates, optimum, estimator.sampler.problem.completes)
    fitness = estimator.ordering.convert_to_fitness(ranked.estimates.score)
    if fitness.size > MAX_UNBINNED_LEVELS:
        bar_data = _estimate_bins(estimator, optimum, fitness, best_score=ranked.estimates.score[0])
    else:
        bar_data = _BarData(ranked, min_fitness=fitness, max_fitness=fitness)
    columns = {
        "share": ranked.estimates.share,
        "low": create_nullable_array(ranked.estimates.low),
        "high": create_nullable_array(ranked.estimates.high),
        "effective_samples": ranked.estimates.effective_samples,
        "outcome": create_dictionary_array(ranked.outcome, outcome_names),
        "fitness": fitness,
    }
    return EstimatedDistribution(columns, _create_bars(bar_data, outcome_names))


def _build_sorted_estimates(
    estimates: ClassEstimates, optimum: ClassEstimate | None, completes: bool
) -> _RankedEstimates:
    """Insert the estimate of the optimum, assign the outcomes, and sort.

    ``completes`` is whether the problem distinguishes policies that complete the task.
    """
    if optimum is not None:
        estimates = estimates.replace_class(optimum)
    is_non_completing = completes & ~estimates.completed
    outcome = np.full(estimates.score.size, _SUBOPTIMAL, np.int32)
    outcome[estimates.score == estimates.score.max()] = _BEST
    outcome[is_non_completing] = _NON_COMPLETING
    order = np.lexsort([is_non_completing, -estimates.score])
    return _RankedEstimates(ClassEstimates._make(column[order] for column in estimates), outcome[order])


def _estimate_bins(
    estimator: ShareEstimator, optimum: ClassEstimate | None, fitness: Float64Array, best_score: float
) -> _BarData:
    """Estimate the shares of equal-width bins over the sampled ``fitness`` values, which are sorted best first.

    A bin's interval needs a second pass over the sample, because one probe may give weight to several of its values.
    """
    finite_fitness = fitness[np.isfinite(fitness)]
    bin_edges = np.linspace(finite_fitness.min(), finite_fitness.max(), BIN_COUNT + 1)
    estimates = estimator.estimate_shares(partial(_compute_bin_keys, estimator, bin_edges, best_score))
    if optimum is not None:
        optimum = optimum._replace(score=_BEST_BIN_KEY)
    ranked = _build_sorted_estimates(estimates, optimum, estimator.sampler.problem.completes)

    bin_key = ranked.estimates.score
    is_single_value = np.isinf(bin_key)
    single_fitness = np.where(bin_key == _BEST_BIN_KEY, fitness[0], fitness[-1])
    bin_index = np.where(is_single_value, 0, abs(bin_key)).astype(int)
    return _BarData(
        ranked,
        min_fitness=np.where(is_single_value, single_fitness, bin_edges[bin_index]),
        max_fitness=np.where(is_single_value, single_fitness, bin_edges[bin_index + 1]),
    )


def _compute_bin_keys(
    estimator: ShareEstimator, bin_edges: Float64Array, best_score: float, score: Float64Array
) -> Float64Array:
    """Return each score's bin index, signed so that a larger key is better, or the key of a bin of its own."""
    sign = estimator.sampler.problem.description.sign
    fitness = estimator.ordering.convert_to_fitness(score)
    bin_index = np.searchsorted(bin_edges[1:-1], fitness, "right")
    bin_key = np.where(np.isinf(fitness), _INFINITE_BIN_KEY, sign * bin_index)
    return np.where(score == best_score, _BEST_BIN_KEY, bin_key)


def _create_bars(data: _BarData, outcome_names: tuple[str, ...]) -> list[EstimatedBinJson]:
    """Convert the displayed estimates to JSON-compatible rows."""
    estimates = data.ranked.estimates
    bars = []
    for row, outcome in enumerate(data.ranked.outcome.tolist()):
        interval = None
        if not math.isnan(estimates.low[row]):
            interval = [estimates.low[row].item(), estimates.high[row].item()]
        bar = EstimatedBinJson(
            lowest=data.min_fitness[row].item(),
            highest=data.max_fitness[row].item(),
            outcome=outcome_names[outcome],
            share=estimates.share[row].item(),
            interval=interval,
        )
        bars.append(bar)
    return bars
