"""Upper bounds on the score of every policy that completes a pattern.

The *regret bound* is cheap. Let V be the optimal value of an agent that observes its state and the time step. Any
policy scores V at the start, minus the regrets of its choices, weighted by their occupancy (Kakade and Langford 2002).
No regret is negative, so the choices that a pattern has fixed give a bound, which gains one term per expanded state.

The *relaxation bound* is tight: it is the one that proves the optimum (``kernels.optimum.relaxation``). It needs value
iteration, and is computed only where the regret bound has not pruned.

Before a long search, ``filter_letters`` removes each letter whose relaxation bound is below the floor whatever the
other entries hold. An entry with one letter left is *forced*. It is fixed in every later relaxation, which tightens it.

Example: the goal is 3 steps away, so V is -3. A first step the wrong way has the regret 2, and bounds the score by -5.
"""

import math
from typing import NamedTuple

from polyland.array_types import BoolArray, DigitArray, Float64Array, Int64Array
from polyland.kernels.compiler import compile_inline, compile_kernel
from polyland.kernels.constants import WILDCARD
from polyland.kernels.episodes.returns import evaluate_policy
from polyland.kernels.episodes.traversal import (
    KernelModel,
    RolloutWorkspace,
    enqueue_start_states,
    expand_reachable_states,
    has_pending_state,
)
from polyland.kernels.optimum.relaxation import (
    FIRST_SWEEP_INDEX,
    NEXT_FIRST_SWEEP_INDEX,
    CompactModel,
    Relaxation,
    call_bound_kernel,
)
from polyland.kernels.references import pass_by_reference
from polyland.kernels.results import EvaluationResults

_WORK_PER_EXPANSION = 16


@pass_by_reference
class Bounds(NamedTuple):
    """The precomputed inputs of both bounds, for a model of S states and A actions.

    Scores are signed, so that higher is better. Each row of values ends with the terminal state, whose value is 0.
    """

    sign: float
    radix: Int64Array  # (entry_count,)
    compact_model: CompactModel
    expected_reward: Float64Array  # (S * A,) signed, by choice
    optimal_values: Float64Array  # (row_count, S + 1) V, by the number of remaining steps
    max_step_increase: float  # what each step past the last row of optimal_values can add to V
    root_bound: float  # V at the start
    rounding_margin: float  # the largest rounding error of a bound
    leaf_relative_margin: float  # the same for a policy's score, per unit of its scale
    uses_relaxation: BoolArray  # (entry_count,) whether the relaxation bound is worth computing once the entry is fixed
    reuses_values: bool  # whether a relaxation starts from the values of an ancestor
    leaf_work_per_state: int  # the work that is counted for a leaf's evaluation, per state that it reaches
    letter_bound: Float64Array  # (entry_count, A) the bound that removed a letter, and infinity for the others
    forced_pattern: DigitArray  # (entry_count,) the letter of each forced entry, and wildcards


@pass_by_reference
class BranchAndBoundState(NamedTuple):
    """One thread's position in the tree. Depth d is the position after d entries were fixed."""

    policy: DigitArray  # (entry_count,) the current pattern
    queue_ends: Int64Array  # (entry_count + 1, 2) the traversal's head and tail, by depth
    regret: Float64Array  # (entry_count + 1,) by depth
    occupancy: Float64Array  # (S,) by index in the path: the discounted probability of the first trajectory found to it
    relaxed_pattern: DigitArray  # (entry_count,) the current pattern, with the forced entries
    values: Float64Array  # (row_count, P) those of the root and of relaxed ancestors
    first_sweep: Int64Array  # (row_count,) with a finite horizon, the sweep at which a bound can start from each row
    value_row: Int64Array  # (entry_count + 1,) by depth, the last valid row of values
    relaxation: Relaxation
    work_counter: Int64Array  # (1,) roughly, the transitions read. It is the relaxation's
    traversal: RolloutWorkspace
    evaluation: RolloutWorkspace
    leaf_results: EvaluationResults  # (1,) of the latest leaf


@compile_inline
def _compute_relaxation_bound(bounds: Bounds, search: BranchAndBoundState, depth: int, floor: float) -> float:
    """Compute the relaxation bound of the pattern ``search.policy``, which has ``depth`` fixed entries.

    The forced entries count as fixed. The iteration may start from the values of the nearest ancestor that has them.
    """
    relaxation = search.relaxation
    values = relaxation.values
    row = search.value_row[depth - 1]
    if bounds.reuses_values:
        relaxation.warm_start[FIRST_SWEEP_INDEX] = search.first_sweep[row]
        for pair in range(values.size):
            values[pair] = search.values[row, pair]
    for entry in range(search.policy.size):
        # The wildcard is the largest digit.
        search.relaxed_pattern[entry] = min(search.policy[entry], bounds.forced_pattern[entry])
    search.work_counter[0] += search.policy.size + 2 * values.size
    threshold = floor - 2 * bounds.rounding_margin
    bound = call_bound_kernel(bounds.compact_model, relaxation, search.relaxed_pattern, threshold)
    if bounds.reuses_values and row + 1 < search.values.shape[0]:
        search.value_row[depth] = row + 1
        search.first_sweep[row + 1] = relaxation.warm_start[NEXT_FIRST_SWEEP_INDEX]
        for pair in range(values.size):
            search.values[row + 1, pair] = values[pair]
    return bound + bounds.rounding_margin


@compile_kernel
def filter_letters(bounds: Bounds, search: BranchAndBoundState, floor: float, max_work: int) -> None:
    """Fill ``bounds.letter_bound`` and ``bounds.forced_pattern`` for ``floor``, until nothing more is forced.

    A policy that has a removed letter scores at most the largest finite ``letter_bound``.

    Args:
        search: Its ``policy`` must be all wildcards.
        max_work: The filter stops after this work. What it has removed until then is valid.
    """
    has_forced_entry = True
    while has_forced_entry:
        has_forced_entry = False
        for entry in range(search.policy.size):
            if bounds.forced_pattern[entry] != WILDCARD or not bounds.uses_relaxation[entry]:
                continue
            kept_count = 0
            kept_letter = 0
            for letter in range(bounds.radix[entry]):
                if bounds.letter_bound[entry, letter] < floor:
                    continue
                search.policy[entry] = letter
                bound = _compute_relaxation_bound(bounds, search, 1, floor)
                if bound < floor:
                    bounds.letter_bound[entry, letter] = bound
                else:
                    kept_count += 1
                    kept_letter = letter
            search.policy[entry] = WILDCARD
            if kept_count == 1:
                bounds.forced_pattern[entry] = kept_letter
                has_forced_entry = True
            if search.work_counter[0] > max_work:
                return


@compile_inline
def _get_optimal_value(model: KernelModel, bounds: Bounds, remaining_steps: int, state: int) -> float:
    """Return V of ``state``, extrapolated from above where ``remaining_steps`` is past the last stored row."""
    row = min(remaining_steps, bounds.optimal_values.shape[0] - 1)
    is_nonterminal = state != model.observation.size
    # The flag is a factor, which keeps a branch out of the loop over transitions.
    extrapolation = (remaining_steps - row) * bounds.max_step_increase * is_nonterminal
    return float(bounds.optimal_values[row, state] + extrapolation)


@compile_inline
def reset_search(model: KernelModel, bounds: Bounds, search: BranchAndBoundState) -> None:
    """Move ``search`` to the root of the tree, where every entry is a wildcard."""
    for entry in range(search.policy.size):
        search.policy[entry] = WILDCARD
    search.queue_ends[0, 0] = 0
    search.queue_ends[0, 1] = enqueue_start_states(search.traversal, model.start_states)
    search.regret[0] = 0.0
    for index in range(model.start_states.size):
        search.occupancy[index] = model.start_probability[index]


@compile_inline
def get_branch_entry(model: KernelModel, search: BranchAndBoundState, depth: int) -> int:
    """Return the entry on which the node at ``depth`` branches: that of the state at which the traversal paused."""
    head = search.queue_ends[depth, 0]
    return int(model.observation[search.traversal.path[head]])


@compile_inline
def is_leaf(model: KernelModel, search: BranchAndBoundState, depth: int) -> bool:
    """Return whether the traversal is complete at ``depth``, so that no episode reads a wildcard entry."""
    return not has_pending_state(model, search.traversal, search.queue_ends[depth, 0], search.queue_ends[depth, 1])


@compile_inline
def descend_and_bound(
    model: KernelModel, bounds: Bounds, search: BranchAndBoundState, depth: int, floor: float, allows_relaxation: bool
) -> float:
    """Continue the traversal from ``depth`` to the next depth, and bound the score there.

    Args:
        search: Its ``policy`` must already fix the branch entry of ``depth``.
        floor: A bound below this score is returned at once, without being tightened.
        allows_relaxation: Whether the relaxation bound may be computed.

    Returns:
        An upper bound that includes the rounding margin. At a leaf it is the score plus that margin.
    """
    entry = get_branch_entry(model, search, depth)
    letter_bound = bounds.letter_bound[entry, search.policy[entry]]
    if letter_bound < floor:
        return float(letter_bound)

    traversal = search.traversal
    regret = search.regret[depth]
    previous_head = search.queue_ends[depth, 0]
    next_new_index = search.queue_ends[depth, 1]
    head, tail = expand_reachable_states(model, traversal, search.policy, previous_head, next_new_index)
    for index in range(previous_head, head):
        choice = traversal.choice[index]
        remaining_steps = model.horizon - traversal.depth[index]
        future_value = 0.0
        for transition in range(model.transition_offsets[choice], model.transition_offsets[choice + 1]):
            target_value = _get_optimal_value(model, bounds, remaining_steps - 1, model.target[transition])
            future_value += model.probability[transition] * target_value
            # The traversal enqueued the new states in the order of these transitions.
            if next_new_index < tail and traversal.path[next_new_index] == model.target[transition]:
                discounted_occupancy = search.occupancy[index] * model.discount
                search.occupancy[next_new_index] = discounted_occupancy * model.probability[transition]
                next_new_index += 1
        state_value = _get_optimal_value(model, bounds, remaining_steps, traversal.path[index])
        choice_regret = state_value - bounds.expected_reward[choice] - model.discount * future_value
        regret += search.occupancy[index] * choice_regret
    search.queue_ends[depth + 1, 0] = head
    search.queue_ends[depth + 1, 1] = tail
    search.regret[depth + 1] = regret
    search.work_counter[0] += _WORK_PER_EXPANSION * (1 + head - previous_head)

    bound = bounds.root_bound - regret + bounds.rounding_margin
    if bound < floor:
        return float(bound)
    if is_leaf(model, search, depth + 1):
        evaluate_policy(model, search.evaluation, search.policy, search.leaf_results, 0)
        search.work_counter[0] += bounds.leaf_work_per_state * tail
        score = bounds.sign * search.leaf_results.fitness[0]
        if score == -math.inf:
            return -math.inf
        return float(score + bounds.leaf_relative_margin * search.leaf_results.scale[0])
    search.value_row[depth + 1] = search.value_row[depth]
    if allows_relaxation and bounds.uses_relaxation[entry] and bounds.forced_pattern[entry] == WILDCARD:
        bound = min(bound, _compute_relaxation_bound(bounds, search, depth + 1, floor))
    return float(bound)
