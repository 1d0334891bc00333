"""Estimates the fitness distribution, the neutrality and the autocorrelation of a problem of any size."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from polyland.analysis.sampling.distribution import estimate_distribution
from polyland.analysis.sampling.estimator import PolicyClass, ShareEstimator
from polyland.analysis.sampling.optimum_estimator import OptimumEstimator, OptimumProof, prove_optimum
from polyland.analysis.sampling.ordering import build_sample_ordering
from polyland.analysis.sampling.pair_metrics import (
    CONTINUOUS_NEUTRALITY,
    estimate_neutrality_profile,
    estimate_pair_metrics,
)
from polyland.analysis.sampling.samplers import (
    PROFILE_STEPS,
    BatchSampler,
    SampleBatch,
    Sampler,
    compute_action_weights,
)
from polyland.analysis.structure.metrics import MetricValue
from polyland.array_types import Int64Array, PolicyArray
from polyland.arrow_arrays import Columns
from polyland.execution.pool import Pool, split_range
from polyland.kernels.episodes.probes import ProposalDistribution
from polyland.kernels.results import EvaluationResults
from polyland.problems.fitness_ordering import FitnessOrdering, UniqueReturns
from polyland.problems.problem import Problem
from polyland.problems.reproducibility import check_reproducible
from polyland.problems.tabular.problem import TabularProblem, get_tabular_problem
from polyland.store.details import SampleDetails

MAX_PAIR_COUNT = 250_000
_MIN_PROFILE_SAMPLE_COUNT = 200
_SAMPLES_PER_PROFILE_SAMPLE = 5
_MAX_PILOT_PAIR_COUNT = 10_000
_MIN_DOMINANT_SHARE = 0.1
"""The modal class is dominant if it has at least this share of the pilot sample."""
_MAX_RETAINED_SAMPLES = 1 << 22


class LandscapeEstimate(NamedTuple):
    """Everything that ``sample`` stores."""

    columns: Columns
    """The ``estimates`` table."""
    metrics: list[MetricValue]
    details: SampleDetails
    """The JSON object for the manifest."""


class _PairSample(NamedTuple):
    """Sampled policies, each followed by its neighbour or, in a continuous space, by its perturbations."""

    pair_count: int
    batches: list[SampleBatch]
    results: EvaluationResults
    """The results of all the batches."""


class _SamplingPlan(NamedTuple):
    """How the main sample is drawn."""

    sample_batch: BatchSampler
    is_uniform: bool
    dominant_result: EvaluationResults | None = None
    """One row of the dominant class, if there is one."""


def estimate_landscape(problem: Problem, sample_count: int, seed: int, pool: Pool) -> LandscapeEstimate:
    """Estimate a problem's fitness distribution and its metrics of neighbour pairs.

    The result depends only on ``problem``, ``sample_count``, ``seed`` and the pool's limits.

    Raises:
        LimitError: If the sample has too many distinct fitness values.
    """
    sampler = Sampler(problem, seed, pool)
    pairs = _sample_pairs(sampler, sample_count)
    plan = _plan_sampling(sampler, sample_count, pairs)
    environment = get_tabular_problem(problem)
    proof = prove_optimum(environment, pool) if environment else OptimumProof(details={}, estimator=None)

    unique_returns = _iterate_unique_returns(sampler, sample_count, plan, pairs, proof.estimator)
    ordering = build_sample_ordering(problem, unique_returns, proof.estimator, pool)
    distribution = estimate_distribution(_create_estimator(sampler, sample_count, plan, ordering), proof.estimator)
    if not problem.is_deterministic_by_construction:
        _check_reproducibility(sampler, sample_count, plan.sample_batch)

    details: SampleDetails = {
        "samples": sample_count,
        "seed": seed,
        "method": "uniform" if plan.is_uniform else "importance",
        "pairs": pairs.pair_count,
        "bars": distribution.bars,
    }
    if "optimum" in proof.details:
        details["optimum"] = proof.details["optimum"]
    if "bound" in proof.details:
        details["bound"] = proof.details["bound"]
    if "best" in proof.details:
        details["best"] = proof.details["best"]
    pair_scores = ordering.compute_scores(pairs.results).reshape(pairs.pair_count, -1)
    if problem.description.is_continuous:
        details["profile"] = estimate_neutrality_profile(pair_scores)
        metrics = [CONTINUOUS_NEUTRALITY]
    else:
        metrics = estimate_pair_metrics(pair_scores, ordering)
    return LandscapeEstimate(distribution.columns, metrics, details)


def _sample_pairs(sampler: Sampler, sample_count: int) -> _PairSample:
    """Draw and evaluate the pairs of neighbours or, in a continuous space, the perturbations."""
    pair_count = min(sample_count, MAX_PAIR_COUNT)
    if sampler.problem.description.is_continuous:
        # Each of these samples takes several evaluations, so there are fewer of them.
        pair_count = min(pair_count, max(_MIN_PROFILE_SAMPLE_COUNT, sample_count // _SAMPLES_PER_PROFILE_SAMPLE))
        rows_per_sample = 1 + len(PROFILE_STEPS)
        chunks = split_range(pair_count, max(1, sampler.problem.batch_size // rows_per_sample))
        sample_batch = sampler.sample_perturbations
    else:
        chunks = sampler.split_samples(pair_count)
        sample_batch = sampler.sample_neighbour_pairs
    batches = list(sampler.pool.map_with_progress("Sampling neighbours", "pairs", sample_batch, chunks, len))
    results = EvaluationResults.concatenate([batch.results for batch in batches])
    return _PairSample(pair_count, batches, results)


def _plan_sampling(sampler: Sampler, sample_count: int, pairs: _PairSample) -> _SamplingPlan:
    """Choose importance sampling if each policy has one trajectory, which probes require, and else uniform sampling."""
    environment = get_tabular_problem(sampler.problem)
    if environment is not None and environment.has_single_trajectory:
        first_of_each_pair = slice(0, 2 * _MAX_PILOT_PAIR_COUNT, 2)
        return _plan_importance_sampling(sampler, environment, pairs.results.select_rows(first_of_each_pair))
    if sample_count <= _MAX_RETAINED_SAMPLES:
        # The sample is read several times, and the cache evaluates it once.
        return _SamplingPlan(cache(sampler.sample_uniformly), is_uniform=True)
    return _SamplingPlan(sampler.sample_uniformly, is_uniform=True)


def _plan_importance_sampling(sampler: Sampler, environment: TabularProblem, pilot: EvaluationResults) -> _SamplingPlan:
    """Build the proposal distribution from a pilot sample.

    The weights of guided probes do not sum to 1. So probes are guided only if there is a dominant class, whose share
    is the complement of the others'.
    """
    model = environment.evaluator.model
    sign = environment.description.sign
    fitness_key = pilot.key if model.has_rounding_error else pilot.fitness
    classes = list(zip(fitness_key.tolist(), pilot.completed.tolist(), strict=True))
    modal_class, modal_count = Counter(classes).most_common(1)[0]
    modal_key, modal_completed = modal_class

    dominant_result = None
    dominant_score = math.nan
    if modal_count >= _MIN_DOMINANT_SHARE * len(classes):
        dominant_result = pilot.select_rows(np.array([classes.index(modal_class)]))
        action_weight = compute_action_weights(model, sign)
        if not model.has_rounding_error:  # Otherwise the kernel cannot recognise the class by its float score.
            dominant_score = float(sign * modal_key)
    else:
        action_weight = np.ones(model.target.size)
    proposal = ProposalDistribution(
        action_weight=action_weight,
        completes=environment.completes,
        sign=float(sign),
        dominant_score=dominant_score,
        dominant_completed=modal_completed,
    )
    sample_batch = partial(sampler.sample_by_importance, model, proposal)
    return _SamplingPlan(sample_batch, is_uniform=False, dominant_result=dominant_result)


def _iterate_unique_returns(
    sampler: Sampler,
    sample_count: int,
    plan: _SamplingPlan,
    pairs: _PairSample,
    optimum_estimator: OptimumEstimator | None,
) -> Iterator[UniqueReturns]:
    """Yield the unique returns of the optimum, the pairs and the main sample.

    Only a problem with rounding errors consumes this generator, so the others skip a pass over the sample.
    """

    def find_chunk_returns(chunk: range) -> UniqueReturns:
        """Return the unique returns of one chunk of the main sample."""
        return sampler.find_unique_returns(plan.sample_batch(chunk))

    if optimum_estimator is not None:
        yield optimum_estimator.get_unique_returns()
    yield from sampler.pool.map(sampler.find_unique_returns, pairs.batches)
    chunks = sampler.split_samples(sample_count)
    yield from sampler.pool.map_with_progress("Finding fitness levels", "samples", find_chunk_returns, chunks, len)


def _create_estimator(
    sampler: Sampler, sample_count: int, plan: _SamplingPlan, ordering: FitnessOrdering
) -> ShareEstimator:
    """Create the estimator of the main sample."""
    dominant_class = None
    if plan.dominant_result is not None:
        dominant_score = ordering.compute_scores(plan.dominant_result).item()
        dominant_class = PolicyClass(dominant_score, plan.dominant_result.completed.item())
    return ShareEstimator(
        sampler=sampler,
        sample_count=sample_count,
        sample_batch=plan.sample_batch,
        ordering=ordering,
        is_uniform=plan.is_uniform,
        dominant_class=dominant_class,
    )


def _check_reproducibility(sampler: Sampler, sample_count: int, sample_batch: BatchSampler) -> None:
    """Check that policies from the first ``_MAX_RETAINED_SAMPLES`` of a uniform sample evaluate the same again."""
    chunk_size = sampler.chunk_size
    chunks = sampler.split_samples(sample_count)[: _MAX_RETAINED_SAMPLES // chunk_size]
    batches = list(sampler.pool.map(sample_batch, chunks))

    def get_policies(rows: Int64Array) -> PolicyArray:
        """Return the policies of some sorted rows of the concatenated batches."""
        batch_index, offset = np.divmod(rows, chunk_size)
        parts = [batches[index].get_policies(offset[batch_index == index]) for index in np.unique(batch_index)]
        return np.concatenate(parts)

    fitness = np.concatenate([batch.results.fitness for batch in batches])
    check_reproducible(sampler.problem, fitness, get_policies, sampler.pool.progress)
