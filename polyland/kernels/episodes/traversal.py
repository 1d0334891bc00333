"""Traverses an environment under a policy.

In a deterministic environment with one start state, the traversal is the policy's rollout. Otherwise it is a
breadth-first search of the states that the policy can reach. Both record their states in ``workspace.path``. The
states before index ``head`` have acted, and those from ``head`` up to ``tail`` are pending.

A traversal pauses at a state whose policy entry is a wildcard, and can resume there, so the evaluator, the behaviour
tree, the probes and ``explain`` all use it. The visited states are a sparse set (Briggs and Torczon 1993), so
backtracking clears nothing.

Example: with the transitions 0 -> 1 -> 2 -> 1, the path is 0, 1, 2. If state 2's entry is a wildcard, the rollout
pauses with head = 2 and tail = 3. Once that entry is set, it finds state 1 on the path, and ends with head = tail = 3.
"""

from typing import NamedTuple

import numpy as np

from polyland.array_types import BoolArray, DigitArray, Float64Array, Int64Array, UInt8Array, UInt32Array, UInt64Array
from polyland.kernels.compiler import compile_inline, to_int64
from polyland.kernels.constants import INFINITE_HORIZON, WILDCARD
from polyland.kernels.episodes.residues import ResidueModel
from polyland.kernels.references import pass_by_reference

VALUE_ROW_COUNT = 3
"""The rows of ``MarkovChain.values``: the expected reward of one step, then the values at two consecutive steps."""

BITS_PER_WORD = 64


@pass_by_reference
class KernelModel(NamedTuple):
    """An environment of S states and A actions, as kernels read it.

    A choice is a state-action pair, numbered state * A + action. The target S means that the episode has terminated.
    In a deterministic environment each choice has one transition, so a choice also indexes the transitions.
    """

    transition_offsets: UInt32Array  # (S * A + 1,) the first transition of each choice
    target: UInt32Array  # (transition_count,)
    probability: Float64Array  # (transition_count,)
    reward: Float64Array  # (transition_count,)
    observation: UInt32Array  # (S,) the policy entry that each state reads
    final_reward: Float64Array  # (S,) the reward for being in the state at the horizon
    start_states: UInt32Array  # (start_count,)
    start_probability: Float64Array  # (start_count,)
    action_count: int
    entry_count: int
    horizon: int
    discount: float
    is_deterministic: bool
    has_rounding_error: bool  # whether floats can differ from the exact returns, so that results need keys and scales
    has_integer_returns: bool  # whether each episode's return is an integer that its float holds exactly
    has_mixed_sign_rewards: bool  # whether there are both positive and negative rewards, which can cancel
    residues: ResidueModel
    discount_complement: float  # 1 - discount, rounded after the subtraction
    worst_fitness: float  # -inf, or inf when minimising: the fitness of a policy that can pay a cost for ever
    state_class: UInt32Array  # (S,) numbered in the order of elimination; empty in a deterministic model
    factor_size: int  # the maximum number of weights that an elimination stores


@pass_by_reference
class MarkovChain(NamedTuple):
    """The Markov chain that a policy induces in a stochastic model. See ``chain``. There are at most S nodes."""

    node_by_state: UInt32Array  # (S + 1,) arbitrary for a state that is not on the path
    node_by_key: UInt32Array  # (S * A,) arbitrary for a key of no node
    key: UInt32Array  # (S + 1,) class * A + digit
    first_path_index: UInt32Array  # (S + 1,) of the node's first state
    slot_by_node: UInt32Array  # (S + 1,) the latest transition into the node
    transition_offsets: UInt32Array  # (S + 1,) each node's first transition; terminating transitions are omitted
    target: UInt32Array  # (transition_count,)
    weight: Float64Array  # (transition_count,) probability * discount
    weight_residue: UInt64Array  # (transition_count,)
    exit_weight: Float64Array  # (S + 1,) 1 minus the sum of the node's weights
    has_reward: BoolArray  # (S + 1,) whether any transition of the node has a non-zero reward
    values: Float64Array  # (VALUE_ROW_COUNT, S + 1)
    scales: Float64Array  # as values, for the absolute rewards
    value_residues: UInt64Array  # as values


@pass_by_reference
class LinearSystem(NamedTuple):
    """The scratch space of ``elimination``. The bit sets and the accumulator are zero between evaluations."""

    key_bits: UInt64Array  # the set of the nodes' keys
    node_by_row: UInt32Array  # (S + 1,)
    row_by_node: UInt32Array  # (S + 1,) a node's row, which is also its column
    column_bits: UInt64Array  # the set of the accumulator's non-zero columns
    accumulator: Float64Array  # (S + 1,) the weights of the current row
    accumulator_residues: UInt64Array  # (S + 1, 2) the two words of each weight's unreduced residue
    row_offsets: UInt32Array  # (S + 1,) each stored row's first weight
    column: UInt32Array  # (factor_size,)
    weight: Float64Array  # (factor_size,)
    weight_residue: UInt64Array  # (factor_size,)
    row_values: Float64Array  # (S + 1, 3) the reward, the scale and the exit weight
    row_residues: UInt64Array  # (S + 1, 2) of the reward and of the pivot
    row_flags: UInt8Array  # (S + 1,)
    update_count: Int64Array  # (1,) the number of weights that all eliminations so far have added to an accumulator


@pass_by_reference
class RolloutWorkspace(NamedTuple):
    """One thread's scratch space. The arrays from ``depth`` to ``cumulative_discount`` are aligned with ``path``."""

    evaluation_id: Int64Array  # (1,) incremented for each evaluation
    entry_read_by: Int64Array  # (entry_count,) the id of the latest evaluation that read the entry
    path_index: UInt32Array  # (S + 1,) each state's index in path; arbitrary for a state that is not on the path
    path: UInt32Array  # (S + 1,) the states, in the order of their first visit
    depth: UInt32Array  # the earliest step at which the state is reached
    choice: UInt32Array  # the policy's choice in the state
    discounted_reward: Float64Array  # the reward of that choice
    cumulative_return: Float64Array  # the return before that choice
    cumulative_discount: Float64Array  # discount^step
    chain: MarkovChain
    system: LinearSystem
    rounding_kernel_address: int  # of the kernel that evaluates a model with rounding error, or 0


def allocate_workspace(model: KernelModel) -> RolloutWorkspace:
    """Return a workspace for traversals only. To evaluate policies, use ``returns.allocate_evaluation_workspace``."""
    path_capacity = model.observation.size + 1
    path_index, path, depth, choice = np.zeros((4, path_capacity), np.uint32)
    return RolloutWorkspace(
        evaluation_id=np.zeros(1, np.int64),
        entry_read_by=np.zeros(model.entry_count, np.int64),
        path_index=path_index,
        path=path,
        depth=depth,
        choice=choice,
        discounted_reward=np.zeros(path_capacity),
        cumulative_return=np.zeros(path_capacity),
        cumulative_discount=np.ones(path_capacity),
        chain=_allocate_markov_chain(model),
        system=_allocate_linear_system(model),
        rounding_kernel_address=0,
    )


def _allocate_markov_chain(model: KernelModel) -> MarkovChain:
    """Return a chain with capacity for any policy of ``model``. For a deterministic model its arrays are empty."""
    node_capacity = 0 if model.is_deterministic else model.observation.size + 1
    transition_capacity = 0 if model.is_deterministic else model.target.size
    value_shape = (VALUE_ROW_COUNT, node_capacity)
    return MarkovChain(
        node_by_state=np.zeros(node_capacity, np.uint32),
        node_by_key=np.zeros(node_capacity * model.action_count, np.uint32),
        key=np.zeros(node_capacity, np.uint32),
        first_path_index=np.zeros(node_capacity, np.uint32),
        slot_by_node=np.zeros(node_capacity, np.uint32),
        transition_offsets=np.empty(node_capacity, np.uint32),
        target=np.empty(transition_capacity, np.uint32),
        weight=np.empty(transition_capacity),
        weight_residue=np.empty(transition_capacity, np.uint64),
        exit_weight=np.empty(node_capacity),
        has_reward=np.empty(node_capacity, bool),
        values=np.zeros(value_shape),
        scales=np.zeros(value_shape),
        value_residues=np.zeros(value_shape, np.uint64),
    )


def _allocate_linear_system(model: KernelModel) -> LinearSystem:
    """Return a system with capacity for any policy of ``model``. It has no rows unless a policy needs elimination."""
    needs_elimination = model.horizon == INFINITE_HORIZON and not model.is_deterministic
    row_capacity = model.observation.size + 1 if needs_elimination else 0
    return LinearSystem(
        key_bits=np.zeros(row_capacity * model.action_count // BITS_PER_WORD + 1, np.uint64),
        node_by_row=np.zeros(row_capacity, np.uint32),
        row_by_node=np.zeros(row_capacity, np.uint32),
        column_bits=np.zeros(row_capacity // BITS_PER_WORD + 1, np.uint64),
        accumulator=np.zeros(row_capacity),
        accumulator_residues=np.zeros((row_capacity, 2), np.uint64),
        row_offsets=np.zeros(row_capacity, np.uint32),
        column=np.empty(model.factor_size, np.uint32),
        weight=np.empty(model.factor_size),
        weight_residue=np.empty(model.factor_size, np.uint64),
        row_values=np.zeros((row_capacity, 3)),
        row_residues=np.zeros((row_capacity, 2), np.uint64),
        row_flags=np.zeros(row_capacity, np.uint8),
        update_count=np.zeros(1, np.int64),
    )


@compile_inline
def enqueue_start_states(workspace: RolloutWorkspace, start_states: UInt32Array) -> int:
    """Reset the path to ``start_states``, and return its tail."""
    for index in range(start_states.size):
        state = start_states[index]
        workspace.path_index[state] = index
        workspace.path[index] = state
        workspace.depth[index] = 0
    return start_states.size


@compile_inline
def run_rollout(model: KernelModel, workspace: RolloutWorkspace, policy: DigitArray, head: int) -> tuple[int, int]:
    """Continue a deterministic episode until it terminates, reaches the horizon, revisits a state or reads a wildcard.

    ``PolicyEvaluator.simulate_episode`` runs this function in the interpreter, so it must call no inline function.

    Args:
        model: a deterministic model.
        workspace: holds the episode up to step ``head``. For a new episode, set ``path[0]`` to the start state.
        policy: (entry_count,) digits or wildcards.
        head: the step from which to continue.

    Returns:
        The new head, which is the number of steps, and the new tail. They are equal unless a wildcard was read.
    """
    # Unsigned indices spare numba's check for negative indices.
    step = np.uint32(head)
    state = workspace.path[step]
    total = workspace.cumulative_return[step]
    discount = workspace.cumulative_discount[step]
    while policy[model.observation[state]] != WILDCARD:
        entry = model.observation[state]
        workspace.entry_read_by[entry] = workspace.evaluation_id[0]
        workspace.path_index[state] = step
        choice = np.uint32(state * model.action_count + policy[entry])
        workspace.choice[step] = choice
        discounted_reward = discount * model.reward[choice]
        workspace.discounted_reward[step] = discounted_reward

        step = np.uint32(step + 1)
        state = model.target[choice]
        total += discounted_reward
        discount *= model.discount
        workspace.path[step] = state
        workspace.cumulative_return[step] = total
        workspace.cumulative_discount[step] = discount

        # Bitwise operators make one branch of the four tests, which are hard to predict.
        earlier_step = workspace.path_index[state]
        is_revisit = (earlier_step < step) & (workspace.path[earlier_step] == state)
        if (state == model.observation.size) | (step == model.horizon) | is_revisit:
            return to_int64(step), to_int64(step)
    return to_int64(step), to_int64(step) + 1


@compile_inline
def expand_reachable_states(
    model: KernelModel, workspace: RolloutWorkspace, policy: DigitArray, head: int, tail: int
) -> tuple[int, int]:
    """Continue a breadth-first search of the reachable states, until none is pending or a wildcard is read.

    Args:
        model: any model.
        workspace: holds the search so far. For a new search, call ``enqueue_start_states``.
        policy: (entry_count,) digits or wildcards.
        head: the index in the path of the next state to expand.
        tail: the length of the path.

    Returns:
        The new head and tail. A state that is first reached at the horizon is on the path, but is not expanded.
    """
    terminal_state = model.observation.size
    while has_pending_state(model, workspace, head, tail):
        state = workspace.path[head]
        entry = model.observation[state]
        if policy[entry] == WILDCARD:
            break
        choice = np.uint32(state * model.action_count + policy[entry])
        workspace.entry_read_by[entry] = workspace.evaluation_id[0]
        workspace.choice[head] = choice
        for transition in range(model.transition_offsets[choice], model.transition_offsets[choice + 1]):
            target = model.target[transition]
            target_index = workspace.path_index[target]
            if target != terminal_state and (target_index >= tail or workspace.path[target_index] != target):
                workspace.depth[tail] = workspace.depth[head] + 1
                workspace.path_index[target] = tail
                workspace.path[tail] = target
                tail += 1
        head += 1
    return head, tail


@compile_inline
def advance_traversal(
    model: KernelModel, workspace: RolloutWorkspace, policy: DigitArray, head: int, tail: int
) -> tuple[int, int]:
    """Continue the traversal that suits ``model`` as far as ``policy`` is assigned. Return the new head and tail."""
    if model.is_deterministic and model.start_states.size == 1:
        return run_rollout(model, workspace, policy, head)
    return expand_reachable_states(model, workspace, policy, head, tail)


@compile_inline
def has_pending_state(model: KernelModel, workspace: RolloutWorkspace, head: int, tail: int) -> bool:
    """Return whether the state at ``head`` has yet to act. After a traversal, its entry is then a wildcard."""
    return bool(head < tail and workspace.depth[head] < model.horizon)
