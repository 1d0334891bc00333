"""Two-sided 95% confidence intervals."""

import math
from functools import cache

type Interval = tuple[float, float]
"""A lower and an upper confidence limit."""

NORMAL_QUANTILE = 1.959963984540054
"""The 97.5% quantile of the standard normal distribution."""
RULE_OF_THREE = 3.0
"""An event that occurred in none of n trials has a probability below RULE_OF_THREE / n, with 95% confidence."""

_TAIL_PROBABILITY = 0.025
_CONTINUITY_CORRECTION = 0.5
_SELECTION_RANGE = 3
"""From this multiple of a minimum count on, selection by that minimum has no effect on an interval."""
_BISECTION_STEPS = 40
_POISSON_TRUNCATION_FACTOR = 3
"""The Poisson series is summed up to this multiple of the observed count."""

# The skewness corrections are calibrated against the exact distributions of open grids.
_LOWER_SKEW = 1.0
_UPPER_SKEW = 8.0


def compute_wilson_interval(success_count: float, trial_count: int) -> Interval:
    """Compute Wilson's score interval for a binomial proportion."""
    squared_quantile = NORMAL_QUANTILE * NORMAL_QUANTILE
    centre = success_count + squared_quantile / 2
    variance = success_count * (trial_count - success_count) / trial_count
    half_width = NORMAL_QUANTILE * math.sqrt(variance + squared_quantile / 4)
    denominator = trial_count + squared_quantile
    low = (centre - half_width) / denominator if success_count else 0.0
    high = (centre + half_width) / denominator if success_count < trial_count else 1.0
    return low, high


def compute_log_symmetric_interval(mean: float, relative_error: float) -> Interval:
    """Compute an interval that is symmetric in the logarithm, for the mean of non-negative, right-skewed values.

    Args:
        mean: The sample mean.
        relative_error: Its standard error, divided by the mean.
    """
    low = mean * math.exp(-NORMAL_QUANTILE * relative_error)
    high = mean * math.exp(NORMAL_QUANTILE * relative_error)
    return low, high


def compute_selected_interval(count: int, trial_count: int, min_count: int) -> Interval:
    """Compute the interval of a proportion that is reported only if its ``count`` reaches ``min_count``.

    A class whose expected count is below ``min_count`` is selected only when its count is unusually high. The lower
    limit is therefore conditional on the selection.
    """
    # Without the continuity correction, the coverage of Wilson's interval is below 95% for some proportions.
    low = 0.0
    if count:
        low, _ = compute_wilson_interval(count - _CONTINUITY_CORRECTION, trial_count)
    high = 1.0
    if count < trial_count:
        _, high = compute_wilson_interval(count + _CONTINUITY_CORRECTION, trial_count)
    if min_count <= count < _SELECTION_RANGE * min_count:
        low = min(low, _find_lowest_mean(count, min_count) / trial_count)
    return low, high


@cache
def _find_lowest_mean(count: int, min_count: int) -> float:
    """Find the Poisson mean at which P(X >= count | X >= min_count) is ``_TAIL_PROBABILITY``, by bisection."""
    low = 0.0
    high = float(count)
    for _ in range(_BISECTION_STEPS):
        mean = (low + high) / 2
        terms = [1.0]  # The probabilities from min_count on, relative to the first.
        for value in range(min_count + 1, _POISSON_TRUNCATION_FACTOR * count):
            terms.append(terms[-1] * mean / value)
        if sum(terms[count - min_count :]) > _TAIL_PROBABILITY * sum(terms):
            high = mean
        else:
            low = mean
    return low


def compute_importance_interval(mean: float, relative_error: float, effective_sample_size: float) -> Interval:
    """Compute the interval of a mean of importance weights.

    A sample that lacks the rare large weights underestimates both the mean and its error, so the interval is widened.
    As in an Edgeworth expansion, that effect decreases with the square root of ``effective_sample_size``.
    """
    skew = 1 / math.sqrt(max(effective_sample_size, 1))
    low, _ = compute_log_symmetric_interval(mean, relative_error * (1 + _LOWER_SKEW * skew))
    _, high = compute_log_symmetric_interval(mean, relative_error * (1 + _UPPER_SKEW * skew))
    return low, high
