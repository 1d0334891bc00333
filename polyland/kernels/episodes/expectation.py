"""The expected return of one policy in a stochastic model: its float, its scale and its residue, in one pass.

A finite horizon takes backward induction over the policy's Markov chain (Puterman 1994, section 4.2). An infinite
horizon takes a solution of the Bellman equation, by ``elimination``.

Example: a state gives reward 1, then repeats with probability 1/2 or else terminates. Its values at horizons 1, 2 and 3
are 1, 1.5 and 1.75.
"""

import numpy as np

from polyland.array_types import DigitArray
from polyland.kernels.compiler import compile_inline
from polyland.kernels.constants import INFINITE_HORIZON
from polyland.kernels.episodes.chain import (
    ALTERNATE_VALUE_ROW,
    FINAL_VALUE_ROW,
    REWARD_ROW,
    assign_final_values,
    assign_nodes,
    build_transitions,
)
from polyland.kernels.episodes.elimination import solve_bellman_equation
from polyland.kernels.episodes.residues import ZERO, accumulate_product, add_mod, multiply_mod, reduce_accumulator
from polyland.kernels.episodes.traversal import (
    KernelModel,
    MarkovChain,
    RolloutWorkspace,
    enqueue_start_states,
    expand_reachable_states,
)

_UNSIGNED_ONE = np.uint32(1)


@compile_inline
def _build_chain(model: KernelModel, workspace: RolloutWorkspace, policy: DigitArray) -> tuple[int, bool]:
    """Fill ``workspace.chain`` for ``policy``. Return its number of nodes, and whether it has any reward."""
    start_count = enqueue_start_states(workspace, model.start_states)
    expanded_count, reached_count = expand_reachable_states(model, workspace, policy, 0, start_count)
    node_count = assign_nodes(model, workspace, expanded_count)
    has_reward = False
    if model.horizon != INFINITE_HORIZON:
        has_reward = assign_final_values(model, workspace, node_count, expanded_count, reached_count)
    has_reward |= build_transitions(model, workspace, node_count)
    return node_count, has_reward


@compile_inline
def compute_infinite_horizon_return(
    model: KernelModel, workspace: RolloutWorkspace, policy: DigitArray
) -> tuple[float, float, np.uint64]:
    """Return the expected return of ``policy``, its scale and its residue.

    Args:
        model: a stochastic model with an infinite horizon. If it has no residues, the residue is meaningless.
        workspace: overwritten.
        policy: (entry_count,) digits.
    """
    node_count, has_reward = _build_chain(model, workspace, policy)
    if not has_reward:
        return 0.0, 0.0, ZERO
    return solve_bellman_equation(model, workspace.chain, workspace.system, node_count)


@compile_inline
def compute_finite_horizon_return(
    model: KernelModel, workspace: RolloutWorkspace, policy: DigitArray
) -> tuple[float, float, np.uint64]:
    """Return the same values as ``compute_infinite_horizon_return``, for a model with a finite horizon."""
    node_count, has_reward = _build_chain(model, workspace, policy)
    if not has_reward:
        return 0.0, 0.0, ZERO
    # A constant argument specialises each inlined copy, which removes the test from the inner loop.
    if model.has_mixed_sign_rewards:
        return run_backward_induction(model, workspace, node_count, True)
    return run_backward_induction(model, workspace, node_count, False)


@compile_inline
def run_backward_induction(
    model: KernelModel, workspace: RolloutWorkspace, node_count: int, tracks_scale: bool
) -> tuple[float, float, np.uint64]:
    """Return the expected return at a finite horizon, its scale and its residue.

    Args:
        model: a stochastic model.
        workspace: holds the policy's Markov chain.
        node_count: the number of nodes of the chain that act before the horizon.
        tracks_scale: whether rewards can cancel. If not, the scale is the absolute value of the return.
    """
    chain = workspace.chain
    ring = model.residues
    row = FINAL_VALUE_ROW
    for step in range(model.horizon - 1, -1, -1):
        # The nodes are sorted by depth, so those that are reachable by this step come first.
        while workspace.depth[chain.first_path_index[node_count - 1]] > step:
            node_count -= 1
        next_step_row = row
        row = FINAL_VALUE_ROW + ALTERNATE_VALUE_ROW - row
        _apply_bellman_backup(model, chain, node_count, next_step_row, row, tracks_scale)

    value = 0.0
    scale = 0.0
    residue = ZERO
    for index in range(model.start_states.size):
        node = chain.node_by_state[model.start_states[index]]
        value += model.start_probability[index] * chain.values[row, node]
        scale += model.start_probability[index] * chain.scales[row, node]
        if ring.prime:
            weighted_residue = multiply_mod(ring, ring.start_probability[index], chain.value_residues[row, node])
            residue = add_mod(ring, residue, weighted_residue)
    if not tracks_scale:
        scale = abs(value)
    return value, scale, residue


@compile_inline
def _apply_bellman_backup(
    model: KernelModel, chain: MarkovChain, node_count: int, next_step_row: int, row: int, tracks_scale: bool
) -> None:
    """Compute the values of the first ``node_count`` nodes in ``row``, from those in ``next_step_row``."""
    ring = model.residues
    next_values = chain.values[next_step_row]
    next_scales = chain.scales[next_step_row]
    next_residues = chain.value_residues[next_step_row]
    transition = np.uint32(0)  # An unsigned index spares numba's check for negative indices.
    for node in range(node_count):
        value = chain.values[REWARD_ROW, node]
        scale = chain.scales[REWARD_ROW, node]
        high_word = chain.value_residues[REWARD_ROW, node]
        low_word = ZERO
        while transition < chain.transition_offsets[node + 1]:
            target = chain.target[transition]
            value += chain.weight[transition] * next_values[target]
            if tracks_scale:
                scale += chain.weight[transition] * next_scales[target]
            high_word, low_word = accumulate_product(
                ring, high_word, low_word, chain.weight_residue[transition], next_residues[target]
            )
            transition = np.uint32(transition + _UNSIGNED_ONE)
        chain.values[row, node] = value
        chain.value_residues[row, node] = reduce_accumulator(ring, high_word, low_word)
        if tracks_scale:
            chain.scales[row, node] = scale
