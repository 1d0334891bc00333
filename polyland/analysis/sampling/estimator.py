"""Estimates the share of each class of policies, with its confidence interval.

A class is a score and whether the task was completed. Its share is the mean, over the samples, of the weight that each
gives it (Horvitz and Thompson 1952). Example: the weights 0.5, 0, 0 and 0.5 give the share 0.25, and an effective
sample size of 2.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from polyland.analysis.sampling.intervals import (
    RULE_OF_THREE,
    Interval,
    compute_importance_interval,
    compute_selected_interval,
)
from polyland.analysis.sampling.samplers import BatchSampler, Sampler
from polyland.analysis.summary import MIN_EFFECTIVE_SAMPLES
from polyland.array_types import BoolArray, Float64Array
from polyland.errors import LimitError, format_option
from polyland.kernels.episodes.probes import WeightedSamples, accumulate_weight_moments
from polyland.problems.fitness_ordering import FitnessOrdering

MAX_DISTINCT_SCORES = 20_000_000
EFFECTIVE_SAMPLE_THRESHOLD = MIN_EFFECTIVE_SAMPLES - 1e-6
"""The effective sample size that an interval requires, less a tolerance for the rounding errors of the norms."""

_MAX_PROBE_WEIGHT = 2.0
"""The bound on the total weight of one probe: twice that of a uniform probe, whose weights sum to 1."""
_MIN_WEIGHT_VARIANCE = 1e-9
"""Weights whose relative variance is below this are constant, up to rounding errors."""
_MAX_UNMERGED_CHUNKS = 256

type ScoreTransform = Callable[[Float64Array], Float64Array]
"""Maps scores to the keys by which they are grouped."""


class PolicyClass(NamedTuple):
    """The policies that have one score and one completion flag."""

    score: float
    completed: bool


class ClassEstimate(NamedTuple):
    """The estimated share of one class."""

    score: float
    completed: bool
    share: float
    low: float
    """NaN, like ``high``, if the effective sample size is too small for an interval."""
    high: float
    effective_samples: float


class ClassEstimates(NamedTuple):
    """The fields of ``ClassEstimate`` as arrays of the shape (class_count,)."""

    score: Float64Array
    completed: BoolArray
    share: Float64Array
    low: Float64Array
    high: Float64Array
    effective_samples: Float64Array

    def match_class(self, score: float, completed: bool) -> BoolArray:
        """Return the mask of one class's row, which is all false if the class was not sampled."""
        return np.asarray((self.score == score) & (self.completed == completed))

    def replace_class(self, estimate: ClassEstimate) -> ClassEstimates:
        """Return the estimates with one class replaced or added, as the last row.

        The largest other class absorbs the difference, so that the sum of the shares does not change.
        """
        is_replaced = self.match_class(estimate.score, estimate.completed)
        is_kept = ~is_replaced
        columns = [np.append(column[is_kept], value) for column, value in zip(self, estimate, strict=True)]
        updated = ClassEstimates._make(columns)
        if is_kept.any():
            largest_row = updated.share[:-1].argmax()
            updated.share[largest_row] += self.share[is_replaced].sum() - estimate.share
        return updated


class _WeightMoments(NamedTuple):
    """The moments of the samples' weights, by distinct score. Column 0 is not completed, and column 1 completed."""

    score: Float64Array
    """(score_count,) sorted."""
    sums: Float64Array
    """(score_count, 2)"""
    norms: Float64Array
    """(score_count, 2) the Euclidean norms."""

    @classmethod
    def from_scores(cls, score: Float64Array) -> _WeightMoments:
        """Return zero moments for some distinct scores."""
        return cls(score, np.zeros((score.size, 2)), np.zeros((score.size, 2)))

    @classmethod
    def from_samples(cls, samples: WeightedSamples) -> _WeightMoments:
        """Accumulate the moments of one chunk."""
        score = np.unique(samples.score)
        class_index = 2 * np.searchsorted(score, samples.score) + samples.completed
        class_count = 2 * score.size
        last_sample = np.full(class_count, -1)
        sample_total, sums, norms = np.zeros((3, class_count))
        accumulate_weight_moments(
            samples.sample_index, class_index, samples.weight, last_sample, sample_total, sums, norms
        )
        return cls(score, sums.reshape(-1, 2), norms.reshape(-1, 2))


def _merge_moments(parts: list[_WeightMoments]) -> _WeightMoments:
    """Combine moments, or raise ``LimitError`` if they have more than ``MAX_DISTINCT_SCORES`` scores."""
    score, row = np.unique(np.concatenate([part.score for part in parts]), return_inverse=True)
    if score.size > MAX_DISTINCT_SCORES:
        raise LimitError(
            f"The sample has over {MAX_DISTINCT_SCORES:,} distinct values. Reduce {format_option('samples')}.",
            "samples",
        )
    merged = _WeightMoments.from_scores(score)
    np.add.at(merged.sums, row, np.concatenate([part.sums for part in parts]))
    np.hypot.at(merged.norms, row, np.concatenate([part.norms for part in parts]))
    return merged


def _accumulate_with_complement(samples: WeightedSamples, dominant_class: PolicyClass) -> _WeightMoments:
    """Accumulate the moments of each other class, and give the dominant class the moments of their union."""
    is_other = (samples.score != dominant_class.score) | (samples.completed != dominant_class.completed)
    other_samples = WeightedSamples._make(column[is_other] for column in samples)
    row_count = other_samples.sample_index.size
    complement = other_samples._replace(
        score=np.full(row_count, dominant_class.score), completed=np.full(row_count, dominant_class.completed)
    )
    return _merge_moments([_WeightMoments.from_samples(other_samples), _WeightMoments.from_samples(complement)])


@dataclass(frozen=True)
class ShareEstimator:
    """Estimates the shares of the classes from one reproducible sample."""

    sampler: Sampler
    sample_count: int
    sample_batch: BatchSampler
    ordering: FitnessOrdering
    is_uniform: bool
    """Whether every weight is 1, so that counts are binomial."""
    dominant_class: PolicyClass | None
    """The class whose share is estimated as the complement of the others', because its own weights vary far more."""

    def estimate_shares(self, transform: ScoreTransform = np.asarray) -> ClassEstimates:
        """Draw the sample, which is the same on every call, and estimate each class.

        Args:
            transform: Groups the scores, for example into bins. The estimates hold the transformed scores.

        Raises:
            LimitError: If the sample has more than ``MAX_DISTINCT_SCORES`` scores.
        """
        parts = []
        dominant_class = self.dominant_class
        if dominant_class is not None:
            dominant_score = transform(np.array([dominant_class.score]))
            dominant_class = dominant_class._replace(score=dominant_score[0])
            parts.append(_WeightMoments.from_scores(dominant_score))

        task = partial(self._accumulate_chunk, transform, dominant_class)
        chunks = self.sampler.split_samples(self.sample_count)
        for part in self.sampler.pool.map_with_progress("Sampling", "samples", task, chunks, len):
            if len(parts) > _MAX_UNMERGED_CHUNKS:
                parts = [_merge_moments([*parts, part])]
            else:
                parts.append(part)
        return self._convert_to_estimates(_merge_moments(parts), dominant_class)

    def _accumulate_chunk(
        self, transform: ScoreTransform, dominant_class: PolicyClass | None, chunk: range
    ) -> _WeightMoments:
        """Draw one chunk, and return the moments of its weights."""
        batch = self.sample_batch(chunk)
        samples = WeightedSamples(
            sample_index=batch.sample_index,
            score=transform(self.ordering.compute_scores(batch.results)),
            completed=batch.results.completed,
            weight=batch.weight,
        )
        if dominant_class is None:
            return _WeightMoments.from_samples(samples)
        return _accumulate_with_complement(samples, dominant_class)

    def _convert_to_estimates(self, moments: _WeightMoments, dominant_class: PolicyClass | None) -> ClassEstimates:
        """Return the estimate of the dominant class and of each class that has a positive weight."""
        dominant_mask = np.zeros(moments.sums.shape, bool)
        if dominant_class is not None:
            dominant_mask[:, int(dominant_class.completed)] = moments.score == dominant_class.score
        row, column = np.nonzero((moments.sums > 0) | dominant_mask)
        sums = moments.sums[row, column]
        norms = moments.norms[row, column]
        is_dominant = dominant_mask[row, column]

        share = sums / self.sample_count
        effective_samples = np.divide(sums, norms, out=np.zeros(share.size), where=norms > 0) ** 2
        has_interval = effective_samples >= EFFECTIVE_SAMPLE_THRESHOLD
        if self.sample_count >= MIN_EFFECTIVE_SAMPLES:
            has_interval |= is_dominant
        intervals = np.full((share.size, 2), np.nan)
        for index in np.flatnonzero(has_interval):
            intervals[index] = self._compute_interval(share[index], effective_samples[index])

        # So far the dominant class's row describes its complement.
        share[is_dominant] = 1 - share[is_dominant]
        intervals[is_dominant] = 1 - intervals[is_dominant, ::-1]
        effective_samples[is_dominant] = self.sample_count
        low, high = intervals.clip(0, 1).T
        return ClassEstimates(
            score=moments.score[row],
            completed=column > 0,
            share=share.clip(0, 1),
            low=low,
            high=high,
            effective_samples=effective_samples,
        )

    def _compute_interval(self, share: float, effective_sample_size: float) -> Interval:
        """Return the confidence interval of one share, by the method that suits the sampler."""
        if self.is_uniform:
            count = round(share * self.sample_count)
            return compute_selected_interval(count, self.sample_count, MIN_EFFECTIVE_SAMPLES)
        return compute_probe_interval(share, effective_sample_size, self.sample_count)


def compute_probe_interval(share: float, effective_sample_size: float, probe_count: int) -> Interval:
    """Compute the confidence interval of a share that is the mean weight of ``probe_count`` probes.

    The interval is widened for the outcomes that are so rare that every probe may have missed them.
    """
    unobserved_probability = RULE_OF_THREE / probe_count
    relative_variance = 1 / effective_sample_size - 1 / probe_count if effective_sample_size else 0
    relative_error = math.sqrt(max(relative_variance, 0))
    low, high = compute_importance_interval(share, relative_error, effective_sample_size)
    # If the weights are constant, or too few are effective, the sample says nothing about an unobserved weight.
    has_constant_weights = relative_variance * probe_count < _MIN_WEIGHT_VARIANCE
    if has_constant_weights or effective_sample_size < EFFECTIVE_SAMPLE_THRESHOLD:
        unobserved_weight = _MAX_PROBE_WEIGHT
    else:
        unobserved_weight = share
    return low * (1 - unobserved_probability), high + unobserved_probability * unobserved_weight
