"""The Markov chain that a policy induces in a stochastic model.

States of one class have the same transitions, so those that take the same digit have the same value. The chain has one
*node* for each reached pair of class and digit, and one transition for each pair of nodes.

Example: a POMDP with 284 hidden states, 28 observations and 4 actions has up to 7,952 states, but at most 1,136 nodes.
"""

import numpy as np

from polyland.kernels.compiler import compile_inline
from polyland.kernels.episodes.residues import ZERO, add_mod, multiply_mod
from polyland.kernels.episodes.traversal import KernelModel, RolloutWorkspace

# The rows of MarkovChain.values, scales and value_residues. Backward induction alternates between the last two.
REWARD_ROW = 0
FINAL_VALUE_ROW = 1
ALTERNATE_VALUE_ROW = 2


@compile_inline
def assign_nodes(model: KernelModel, workspace: RolloutWorkspace, expanded_count: int) -> int:
    """Give each of the first ``expanded_count`` states of the path its node, and return the number of nodes.

    Nodes are numbered in the order of their first state, and so by depth.
    """
    chain = workspace.chain
    node_count = 0
    for index in range(expanded_count):
        state = workspace.path[index]
        digit = workspace.choice[index] - state * model.action_count
        key = np.uint32(model.state_class[state] * model.action_count + digit)
        node = chain.node_by_key[key]
        if node >= node_count or chain.key[node] != key:
            node = np.uint32(node_count)
            chain.node_by_key[key] = node
            chain.key[node] = key
            chain.first_path_index[node] = index
            node_count += 1
        chain.node_by_state[state] = node
    return node_count


@compile_inline
def assign_final_values(
    model: KernelModel, workspace: RolloutWorkspace, node_count: int, expanded_count: int, reached_count: int
) -> bool:
    """Set each node's value at the horizon, and return whether any is non-zero.

    A state that is first reached at the horizon takes no digit. It gets a node of its own, from ``node_count`` on.
    """
    chain = workspace.chain
    ring = model.residues
    for index in range(expanded_count, reached_count):
        chain.node_by_state[workspace.path[index]] = node_count + index - expanded_count
    has_reward = False
    for index in range(reached_count):
        state = workspace.path[index]
        node = chain.node_by_state[state]
        final_reward = model.final_reward[state]
        chain.values[FINAL_VALUE_ROW, node] = final_reward
        chain.scales[FINAL_VALUE_ROW, node] = abs(final_reward)
        chain.value_residues[FINAL_VALUE_ROW, node] = ring.final_reward[state] if ring.prime else ZERO
        has_reward |= final_reward != 0
    return has_reward


@compile_inline
def build_transitions(model: KernelModel, workspace: RolloutWorkspace, node_count: int) -> bool:
    """Give each node its transitions and its expected reward, and return whether any reward is non-zero."""
    chain = workspace.chain
    ring = model.residues
    has_reward = False
    chain.transition_offsets[0] = 0
    for node in range(node_count):
        has_reward |= _build_node(model, workspace, node)
    for transition in range(chain.transition_offsets[node_count]):
        chain.weight[transition] *= model.discount
        chain.weight_residue[transition] = multiply_mod(ring, ring.discount, chain.weight_residue[transition])
    return has_reward


@compile_inline
def _build_node(model: KernelModel, workspace: RolloutWorkspace, node: int) -> bool:
    """Append the undiscounted transitions of ``node``, and return whether any of its rewards is non-zero."""
    chain = workspace.chain
    ring = model.residues
    choice = workspace.choice[chain.first_path_index[node]]
    first_slot = chain.transition_offsets[node]
    end_slot = first_slot
    expected_reward = 0.0
    scale = 0.0
    residue = ZERO
    termination_probability = 0.0
    has_reward = False
    for transition in range(model.transition_offsets[choice], model.transition_offsets[choice + 1]):
        probability = model.probability[transition]
        probability_residue = ring.probability[transition] if ring.prime else ZERO
        reward = model.reward[transition]
        expected_reward += probability * reward
        scale += probability * abs(reward)
        has_reward |= reward != 0
        if ring.prime:
            residue = add_mod(ring, residue, multiply_mod(ring, probability_residue, ring.reward[transition]))
        if model.target[transition] == model.observation.size:
            termination_probability += probability
            continue
        target = chain.node_by_state[model.target[transition]]
        slot = chain.slot_by_node[target]
        if first_slot <= slot < end_slot and chain.target[slot] == target:
            chain.weight[slot] += probability
            chain.weight_residue[slot] = add_mod(ring, chain.weight_residue[slot], probability_residue)
        else:
            chain.slot_by_node[target] = end_slot
            chain.target[end_slot] = target
            chain.weight[end_slot] = probability
            chain.weight_residue[end_slot] = probability_residue
            end_slot = np.uint32(end_slot + 1)
    chain.transition_offsets[node + 1] = end_slot
    chain.values[REWARD_ROW, node] = expected_reward
    chain.scales[REWARD_ROW, node] = scale
    chain.value_residues[REWARD_ROW, node] = residue
    chain.exit_weight[node] = model.discount_complement + model.discount * termination_probability
    chain.has_reward[node] = has_reward
    return has_reward
