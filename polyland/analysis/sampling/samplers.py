"""Draws and evaluates samples of a problem's policies, in chunks that depend only on the seed and the chunk's start."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from polyland.analysis.sampling.sample_size import choose_chunk_size
from polyland.array_types import DigitArray, Float64Array, Int64Array, PolicyArray
from polyland.execution.pool import Pool, split_range
from polyland.kernels.constants import WILDCARD
from polyland.kernels.episodes.probes import ProbeTrace, ProposalDistribution, WeightedSamples, run_importance_probes
from polyland.kernels.episodes.returns import allocate_evaluation_workspace
from polyland.kernels.episodes.traversal import KernelModel
from polyland.kernels.random_numbers import generate_seeds
from polyland.kernels.results import EvaluationResults
from polyland.problems.fitness_ordering import UniqueReturns
from polyland.problems.problem import Problem
from polyland.problems.tabular.problem import get_tabular_problem

PROFILE_STEPS = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6)
"""The perturbation sizes of the neutrality profile."""

# The identifiers of the random streams. Changing one changes every estimate.
_PAIR_STREAM = 0
_POLICY_STREAM = 1
_FIRST_PROBE_STREAM = 2

_DIGITS_PER_BATCH = 1 << 22
_GREEDY_ACTION_WEIGHT = 12.0
_MAX_VALUE_ITERATION_WORK = 10**8


class SampleBatch(NamedTuple):
    """Weighted evaluation results, sorted by ``sample_index``."""

    sample_index: Int64Array
    """(row_count,) the independent sample that produced each row."""
    results: EvaluationResults
    weight: Float64Array
    """(row_count,)"""
    get_policies: Callable[[Int64Array], PolicyArray]
    """Returns the policies of some rows."""


type BatchSampler = Callable[[range], SampleBatch]
"""Draws the samples of one chunk, with the same result on every call."""


@dataclass(frozen=True)
class Sampler:
    """The sampling methods for one problem and seed. A ``chunk`` is a range of sample numbers."""

    problem: Problem
    seed: int
    pool: Pool

    @cached_property
    def chunk_size(self) -> int:
        """The number of samples in one task."""
        return choose_chunk_size(self.problem)

    def split_samples(self, sample_count: int) -> list[range]:
        """Split the sample numbers into chunks of ``chunk_size``."""
        return split_range(sample_count, self.chunk_size)

    def find_unique_returns(self, batch: SampleBatch) -> UniqueReturns:
        """Return the unique returns of a batch.

        Only a tabular problem's fitness ordering needs the policies, to recompute nearly equal returns exactly.
        """
        if get_tabular_problem(self.problem):
            return UniqueReturns.from_results(batch.results, batch.get_policies)
        return UniqueReturns.from_results(batch.results, _create_empty_policies)

    def sample_uniformly(self, chunk: range) -> SampleBatch:
        """Evaluate one uniformly random policy per sample."""
        return self._evaluate_generated(partial(self._generate_uniform_policies, chunk))

    def sample_neighbour_pairs(self, chunk: range) -> SampleBatch:
        """Evaluate one uniformly random ordered pair of neighbours per sample, as two consecutive rows."""
        return self._evaluate_generated(partial(self._generate_neighbour_pairs, chunk))

    def sample_perturbations(self, chunk: range) -> SampleBatch:
        """Evaluate uniformly random weights per sample, followed by one perturbation for each of ``PROFILE_STEPS``."""
        return self._evaluate_generated(partial(self._generate_perturbations, chunk))

    def sample_by_importance(self, model: KernelModel, proposal: ProposalDistribution, chunk: range) -> SampleBatch:
        """Run one probe of the behaviour tree per sample. The model must be deterministic, with one start state."""
        capacity = len(chunk) * (model.entry_count * model.action_count + 1)
        samples = WeightedSamples(
            sample_index=np.empty(capacity, np.int64),
            score=np.empty(capacity),
            completed=np.empty(capacity, bool),
            weight=np.empty(capacity),
        )
        trace = ProbeTrace(
            patterns=np.full((len(chunk), model.entry_count), WILDCARD, np.uint8),
            entry=np.empty(capacity, np.int32),
            action=np.empty(capacity, np.uint8),
        )
        random_state = generate_seeds(self.seed, _FIRST_PROBE_STREAM + chunk.start, 1)
        open_actions = np.empty(model.action_count, np.int64)
        workspace = allocate_evaluation_workspace(model)
        row_count = run_importance_probes(model, workspace, proposal, random_state, trace, open_actions, samples)

        sample_index = samples.sample_index[:row_count]
        get_policies = partial(_reconstruct_policies, trace, sample_index)
        if model.has_rounding_error:
            # The fitness ordering needs each result's key and scale, which only the evaluator computes.
            batch_count = row_count * model.entry_count // _DIGITS_PER_BATCH + 1
            row_batches = np.array_split(np.arange(row_count), batch_count)
            batch_results = [self._evaluate_policies(get_policies(rows)) for rows in row_batches]
            results = EvaluationResults.concatenate(batch_results)
        else:
            fitness = proposal.sign * samples.score[:row_count] + 0.0  # Adding 0.0 converts -0.0 to 0.0.
            results = EvaluationResults.from_fitness(fitness, samples.completed[:row_count])
        return SampleBatch(
            sample_index=sample_index, results=results, weight=samples.weight[:row_count], get_policies=get_policies
        )

    def _create_generator(self, stream: int, chunk: range) -> np.random.Generator:
        """Return the random number generator of one stream and chunk."""
        return np.random.default_rng([self.seed, stream, chunk.start])

    def _generate_uniform_policies(self, chunk: range) -> PolicyArray:
        """Return one uniformly random policy per sample."""
        return self.problem.sample_policies(self._create_generator(_POLICY_STREAM, chunk), len(chunk))

    def _generate_neighbour_pairs(self, chunk: range) -> DigitArray:
        """Return two rows per sample: a policy, and the result of a random move."""
        generator = self._create_generator(_PAIR_STREAM, chunk)
        space = self.problem.space
        shifts = np.array(space.shifts)
        rows = np.arange(len(chunk))
        policies = self.problem.sample_policies(generator, len(chunk))
        moves = generator.choice(shifts, len(chunk))
        entry, step, min_digit, max_digit = moves.T  # These are views, which follow the updates of moves.
        # Rejection sampling: redraw both the policy and the move wherever the move does not apply to the policy.
        while True:
            digit = policies[rows, entry]
            rejected = np.flatnonzero((digit < min_digit) | (digit > max_digit))
            if not rejected.size:
                break
            policies[rejected] = self.problem.sample_policies(generator, rejected.size)
            moves[rejected] = generator.choice(shifts, rejected.size)
        pairs = np.repeat(policies, 2, axis=0)
        pairs[2 * rows + 1, entry] = (digit + step) % np.array(space.radices)[entry]
        return pairs

    def _generate_perturbations(self, chunk: range) -> PolicyArray:
        """Return, per sample, random weights and then copies in which one weight differs by each profile step."""
        generator = self._create_generator(_PAIR_STREAM, chunk)
        policies = self.problem.sample_policies(generator, len(chunk))
        entry_count = policies.shape[1]
        entry = generator.integers(entry_count, size=len(chunk))
        direction = generator.choice([-1, 1], len(chunk))
        offsets = np.zeros((len(chunk), 1 + len(PROFILE_STEPS), entry_count))
        offsets[np.arange(len(chunk)), 1:, entry] = np.outer(direction, PROFILE_STEPS)
        return np.asarray(policies[:, None] + offsets).reshape(-1, entry_count)

    def _evaluate_policies(self, policies: PolicyArray) -> EvaluationResults:
        """Evaluate policies, with the pool's cancellation token."""
        return self.problem.evaluate_batch(policies, self.pool.cancellation)

    def _evaluate_generated(self, generate_policies: Callable[[], PolicyArray]) -> SampleBatch:
        """Evaluate generated policies with unit weights. They are regenerated on request, to keep the batch small."""
        results = self._evaluate_policies(generate_policies())
        row_count = results.fitness.size
        return SampleBatch(
            sample_index=np.arange(row_count),
            results=results,
            weight=np.ones(row_count),
            get_policies=lambda rows: generate_policies()[rows],
        )


def _create_empty_policies(rows: Int64Array) -> DigitArray:
    """Return a placeholder policy of length 0 for each row."""
    return np.zeros((rows.size, 0), np.uint8)


def _reconstruct_policies(trace: ProbeTrace, sample_index: Int64Array, rows: Int64Array) -> DigitArray:
    """Return the policies of some weighted samples, with digit 0 in place of each wildcard."""
    digits = trace.patterns[sample_index[rows]] % WILDCARD
    digits[np.arange(rows.size), trace.entry[rows]] = trace.action[rows]
    return digits


def compute_action_weights(model: KernelModel, sign: int) -> Float64Array:
    """Return proposal weights that prefer the greedy actions of value iteration on the fully observed model.

    They affect only the variance: the estimates are unbiased however poor the proposal is.

    Args:
        model: A deterministic model.
        sign: Converts a fitness to a score, which is maximised.

    Returns:
        The weights, of the shape (state_count * action_count,).
    """
    state_value = np.append(sign * model.final_reward, 0)  # The last element is the terminal state.
    backup_count = min(model.horizon, state_value.size, 1 + _MAX_VALUE_ITERATION_WORK // model.target.size)
    for _ in range(backup_count):
        action_value = sign * model.reward + model.discount * state_value[model.target]
        action_value = action_value.reshape(-1, model.action_count)
        state_value[:-1] = action_value.max(axis=1)
    is_greedy = action_value == state_value[:-1, None]
    return np.where(is_greedy, _GREEDY_ACTION_WEIGHT, 1.0).ravel()
