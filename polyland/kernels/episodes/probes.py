"""Kernels for importance sampling over the behaviour tree.

A probe descends the tree of a deterministic environment. At each node it emits a weighted sample for every action that
determines the rest of the episode, and follows one of the other actions. Half the probes choose that action uniformly,
as Knuth (1975) does; the other half are guided by the proposal distribution. A sample's weight is the share of policies
that it represents, divided by the probability that this mixture reaches its node. So each class's weights are unbiased.

Example: of 4 actions, 3 hit a wall and 1 leads to a cell where 1 of 4 completes the task. The probe gives failure the
weight 3/4 at the first node and 3/16 at the second, where completion gets 1/16.
"""

import math
from typing import NamedTuple

from polyland.array_types import BoolArray, DigitArray, Float64Array, Int32Array, Int64Array, UInt8Array, UInt64Array
from polyland.kernels.compiler import compile_kernel
from polyland.kernels.episodes.returns import compute_episode_return
from polyland.kernels.episodes.traversal import KernelModel, RolloutWorkspace, run_rollout
from polyland.kernels.random_numbers import draw_uniform

_GUIDED_PROBABILITY = 0.5
"""The formula for a sample's weight assumes this equal mixture."""


class WeightedSamples(NamedTuple):
    """Arrays of the shape (row_count,), sorted by ``sample_index``."""

    sample_index: Int64Array  # the independent sample that produced the row: a probe produces several rows
    score: Float64Array
    completed: BoolArray
    weight: Float64Array


class ProbeTrace(NamedTuple):
    """The policies of weighted samples. Each is its probe's final pattern, with another action at one entry."""

    patterns: DigitArray  # (probe_count, entry_count) all wildcards on entry
    entry: Int32Array  # (row_count,)
    action: UInt8Array  # (row_count,)


class ProposalDistribution(NamedTuple):
    """How guided probes choose their actions, and how all probes classify an episode."""

    action_weight: Float64Array  # (state_count * action_count,) the unnormalised probability of each choice
    completes: bool  # whether termination means that the task was completed
    sign: float  # a score is sign * fitness
    dominant_score: float  # of the class whose share is the complement of the others', and needs no samples; or NaN
    dominant_completed: bool


@compile_kernel
def run_importance_probes(
    model: KernelModel,
    workspace: RolloutWorkspace,
    proposal: ProposalDistribution,
    random_state: UInt64Array,
    trace: ProbeTrace,
    open_actions: Int64Array,
    samples: WeightedSamples,
) -> int:
    """Run one probe for each row of ``trace.patterns``.

    Args:
        random_state: (1,) the generator's state.
        trace: Receives the policy of each weighted sample.
        open_actions: (action_count,) a buffer for the actions after which the rollout pauses at another wildcard.
        samples: Receives the weighted samples. A probe emits at most ``entry_count * action_count + 1``.

    Returns:
        The count of weighted samples written.
    """
    row_count = 0
    for probe_index in range(trace.patterns.shape[0]):
        policy = trace.patterns[probe_index]
        step = 0
        workspace.path[0] = model.start_states[0]
        is_guided = draw_uniform(random_state) < _GUIDED_PROBABILITY
        # The probability that each type of probe reaches the node, divided by the node's share of the policies.
        uniform_ratio = 1.0
        guided_ratio = 1.0
        while True:
            entry = model.observation[workspace.path[step]]
            first_choice = workspace.path[step] * model.action_count
            weight = 2 / ((uniform_ratio + guided_ratio) * model.action_count)
            open_count = 0
            open_weight = 0.0
            for action in range(model.action_count):
                policy[entry] = action
                step_count, visited_count = run_rollout(model, workspace, policy, step)
                if step_count < visited_count:
                    open_actions[open_count] = action
                    open_count += 1
                    open_weight += proposal.action_weight[first_choice + action]
                    continue
                fitness, terminated = compute_episode_return(model, workspace, step_count)
                score = proposal.sign * fitness + 0.0  # Adding 0.0 converts -0.0 to 0.0.
                completed = terminated and proposal.completes
                if weight and (score != proposal.dominant_score or completed != proposal.dominant_completed):
                    samples.sample_index[row_count] = probe_index
                    samples.score[row_count] = score
                    samples.completed[row_count] = completed
                    samples.weight[row_count] = weight
                    trace.entry[row_count] = entry
                    trace.action[row_count] = action
                    row_count += 1
            if not open_count:
                break

            # Inverse transform sampling of the action to follow.
            remainder = draw_uniform(random_state) * (open_weight if is_guided else float(open_count))
            for index in range(open_count):
                policy[entry] = open_actions[index]
                remainder -= proposal.action_weight[first_choice + open_actions[index]] if is_guided else 1.0
                if remainder < 0:
                    break
            uniform_ratio *= model.action_count / open_count
            guided_ratio *= model.action_count * proposal.action_weight[first_choice + policy[entry]] / open_weight
            step, _ = run_rollout(model, workspace, policy, step)
    return row_count


@compile_kernel
def accumulate_weight_moments(
    sample_index: Int64Array,
    class_index: Int64Array,
    weight: Float64Array,
    last_sample: Int64Array,
    sample_total: Float64Array,
    sums: Float64Array,
    norms: Float64Array,
) -> None:
    """Compute, for each class, the sum and the Euclidean norm of the samples' total weights.

    Norms are kept instead of sums of squares, because the square of a rare class's share would underflow.

    Args:
        sample_index: (row_count,) sorted.
        class_index: (row_count,).
        weight: (row_count,).
        last_sample: (class_count,) a buffer that is -1 on entry.
        sample_total: (class_count,) a buffer that is 0 on entry, for the total weight of ``last_sample``.
        sums: (class_count,) 0 on entry.
        norms: (class_count,) 0 on entry.
    """
    for row in range(sample_index.size):
        index = class_index[row]
        if last_sample[index] != sample_index[row]:
            norms[index] = math.hypot(norms[index], sample_total[index])
            last_sample[index] = sample_index[row]
            sample_total[index] = 0
        sample_total[index] += weight[row]
        sums[index] += weight[row]
    for index in range(norms.size):
        norms[index] = math.hypot(norms[index], sample_total[index])
