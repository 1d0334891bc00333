"""The proven optimum of a sampled environment, and its share by probes of the tree that is pruned to that optimum.

Uniform probes (Knuth 1975) have heavy-tailed weights: most of the share lies in policies that visit few entries, which
they seldom reach, and a sample that misses them shows no sign of it. So pilot rounds first learn a proposal
distribution, by regressing the logarithm of the weight on each choice. Only the final round, which is independent of
the pilot rounds, contributes to the estimate.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from polyland.analysis.sampling.estimator import (
    EFFECTIVE_SAMPLE_THRESHOLD,
    ClassEstimate,
    ClassEstimates,
    ShareEstimator,
    compute_probe_interval,
)
from polyland.analysis.summary import MIN_EFFECTIVE_SAMPLES
from polyland.array_types import BoolArray, DigitArray, Float64Array
from polyland.execution.pool import Pool
from polyland.kernels.behaviours.branch_and_bound import SHARE_COLUMN
from polyland.kernels.constants import WILDCARD
from polyland.kernels.results import EvaluationResults
from polyland.problems.fitness_ordering import UniqueReturns
from polyland.problems.tabular.problem import TabularProblem
from polyland.routes.behaviours.summit import SummitSearch
from polyland.store.details import OptimumDetails

# The rounds are a trial, the pilot rounds if the trial shows the need, and the final round. Each has its own seed.
_TRIAL_ROUND = 0
_PILOT_ROUNDS = range(1, 4)
_FINAL_ROUND = 4
_ROUND_COUNT = 5

_TRIAL_PROBE_COUNT = 200
_PILOT_PROBE_COUNT = 1500
_PILOT_WORK = 4 * 10**8
_MIN_ADAPTED_PROBE_COUNT = 3000
_MAX_PROBE_COUNT = 50_000
_MIN_UNIFORM_EFFICIENCY = 0.8
"""Uniform probes suffice if the trial's effective sample size is at least this share of its probes."""
_SIGNIFICANCE_THRESHOLD = 2.5
"""In standard errors. Fitting the noise of hundreds of entries would add more variance than it removes."""
_MIN_PROPOSAL_WEIGHT = 0.05
"""Relative to an entry's most preferred letter. This bounds the growth of a policy's importance weight."""


class _ProbeResults(NamedTuple):
    """The probes of one round."""

    patterns: DigitArray
    """(probe_count, entry_count) the leaf that each probe reached."""
    weight: Float64Array
    """(probe_count,) each probe's unbiased estimate of the optimum's share."""


class OptimumProof(NamedTuple):
    """The result of an attempt to prove the optimum."""

    details: OptimumDetails
    """For the manifest: ``optimum``, which is a fitness and a policy, or else a ``bound`` and the ``best``."""
    estimator: OptimumEstimator | None
    """None if the optimum is not proven."""


def prove_optimum(environment: TabularProblem, pool: Pool) -> OptimumProof:
    """Try to prove the optimum of an environment by branch and bound, within ``Limits.proof_work``."""
    search = SummitSearch(environment, pool)
    policy, fitness, bound, is_proven, _ = search.optimum
    policy_details = [fitness, environment.space.format_digits(policy)]
    if not is_proven:
        return OptimumProof({"bound": bound, "best": policy_details}, None)
    estimator = OptimumEstimator(
        environment=environment,
        search=search,
        fitness=fitness,
        policy=policy,
        results=environment.evaluate_batch(policy[None]),
    )
    return OptimumProof({"optimum": policy_details}, estimator)


@dataclass(frozen=True)
class OptimumEstimator:
    """Estimates the share of the policies that attain a proven optimum."""

    environment: TabularProblem
    search: SummitSearch
    fitness: float
    policy: DigitArray
    """(entry_count,) an optimal policy."""
    results: EvaluationResults
    """The evaluation of that policy, as one row."""

    def get_unique_returns(self) -> UniqueReturns:
        """Return the optimum as unique returns, so that the fitness ordering contains it."""
        return UniqueReturns.from_results(self.results, lambda rows: self.policy[None][rows])

    def estimate_share(self, estimator: ShareEstimator, estimates: ClassEstimates) -> ClassEstimate | None:
        """Estimate the share of the optimum's class.

        Args:
            estimator: The estimator of the main sample.
            estimates: Its estimates.

        Returns:
            None if ``estimates`` has enough effective samples of the class, or has a better score.
        """
        score = estimator.ordering.compute_scores(self.results).item()
        completed = self.results.completed.item()
        sampled_effective_size = estimates.effective_samples[estimates.match_class(score, completed)]
        if (sampled_effective_size >= EFFECTIVE_SAMPLE_THRESHOLD).any() or estimates.score.max() > score:
            return None

        seed = estimator.sampler.seed
        proposal, min_probe_count = self._learn_proposal(seed)
        probe_count = int(np.clip(estimator.sample_count, min_probe_count, _MAX_PROBE_COUNT))
        max_work = estimator.sampler.pool.limits.optimum_probe_work
        weight = self._run_probes(proposal, probe_count, max_work, seed, _FINAL_ROUND).weight

        share = weight.mean()
        effective_size = _compute_effective_sample_size(weight)
        low = math.nan
        high = math.nan
        if effective_size >= MIN_EFFECTIVE_SAMPLES:
            low, high = compute_probe_interval(share, effective_size, weight.size)
            high = min(high, 1.0)
        return ClassEstimate(
            score=score, completed=completed, share=share, low=low, high=high, effective_samples=effective_size
        )

    def _learn_proposal(self, seed: int) -> tuple[Float64Array, int]:
        """Return a proposal (entry_count, letter_count), and the minimum probe count of the final round.

        A small trial shows whether the weights vary enough to need pilot rounds, and more probes than were requested.
        """
        space = self.environment.space
        proposal = np.ones((space.length, max(space.radices)))
        trial = self._run_probes(proposal, _TRIAL_PROBE_COUNT, _PILOT_WORK, seed, _TRIAL_ROUND)
        if _compute_effective_sample_size(trial.weight) >= _MIN_UNIFORM_EFFICIENCY * trial.weight.size:
            return proposal, _TRIAL_PROBE_COUNT
        for round_number in _PILOT_ROUNDS:
            pilot = self._run_probes(proposal, _PILOT_PROBE_COUNT, _PILOT_WORK, seed, round_number)
            proposal = _update_proposal(proposal, pilot)
        return proposal, _MIN_ADAPTED_PROBE_COUNT

    def _run_probes(
        self, proposal: Float64Array, probe_count: int, max_work: int, seed: int, round_number: int
    ) -> _ProbeResults:
        """Run one round of ``probe_count`` probes, or as many as ``max_work`` allows."""
        description = self.environment.description
        floor = description.sign * self.fitness
        is_aliased = self.environment.state_count > description.length
        round_seed = seed * _ROUND_COUNT + round_number
        batches = self.search.branch_and_bound.run_probes(
            floor, max_work, probe_count, round_seed, is_aliased, proposal
        )
        pattern_batches = []
        weight_batches = []
        for patterns, estimates in batches:
            share_estimate = estimates[:, SHARE_COLUMN]
            pattern_batches.append(patterns)
            weight_batches.append(share_estimate * self._is_optimal(patterns))
        return _ProbeResults(np.concatenate(pattern_batches), np.concatenate(weight_batches))

    def _is_optimal(self, patterns: DigitArray) -> BoolArray:
        """Return whether each pattern belongs to the optimum's class."""
        results = self.environment.evaluate_batch(patterns % WILDCARD)  # The modulo replaces each wildcard by digit 0.
        if self.environment.evaluator.exact_solver:
            has_optimal_fitness = results.key == self.results.key
        else:
            has_optimal_fitness = self.environment.description.is_at_or_above(results.fitness, self.fitness)
        return np.asarray(has_optimal_fitness & (results.completed == self.results.completed))


def _compute_effective_sample_size(weight: Float64Array) -> float:
    """Return Kish's effective sample size, or 0 if every weight is 0."""
    max_weight = weight.max()
    if not max_weight:
        return 0.0
    scaled_weight = weight / max_weight  # The square of a tiny share would underflow.
    return float(scaled_weight.sum() ** 2 / (scaled_weight @ scaled_weight))


def _update_proposal(proposal: Float64Array, probes: _ProbeResults) -> Float64Array:
    """Reweight each (entry, letter) by how far the mean log weight of the probes that chose it exceeds the entry's."""
    is_positive = probes.weight > 0
    if np.count_nonzero(is_positive) < MIN_EFFECTIVE_SAMPLES:
        return proposal
    patterns = probes.patterns[is_positive]
    log_weight = np.log(probes.weight[is_positive])
    log_weight -= log_weight.mean()

    probe, entry = np.nonzero(patterns != WILDCARD)
    choice = entry * proposal.shape[1] + patterns[probe, entry]
    choice_count = np.bincount(choice, minlength=proposal.size).reshape(proposal.shape)
    choice_sum = np.bincount(choice, log_weight[probe], proposal.size).reshape(proposal.shape)
    choice_mean = choice_sum / np.maximum(choice_count, 1)
    visit_count = np.maximum(choice_count.sum(axis=1, keepdims=True), 1)
    entry_mean = choice_sum.sum(axis=1, keepdims=True) / visit_count

    advantage = np.where(choice_count > 0, choice_mean - entry_mean, 0)
    standard_error = log_weight.std() * np.sqrt(1 / np.maximum(choice_count, 1) - 1 / visit_count)
    is_significant = (abs(advantage) > _SIGNIFICANCE_THRESHOLD * standard_error).any(axis=1, keepdims=True)
    updated = proposal * np.exp(advantage * is_significant)
    return np.asarray(np.maximum(updated / updated.max(axis=1, keepdims=True), _MIN_PROPOSAL_WEIGHT))
