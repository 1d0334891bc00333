"""A tabular model as linear maps from a stochastic policy to the weights and the rewards of its Markov chain."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from polyland.array_types import Float64Array, Int64Array
from polyland.environments import rationals
from polyland.environments.model import TabularModel
from polyland.environments.transforms import compute_state_depths
from polyland.problems.stochastic.actions import ActionSet


class ChainModel(NamedTuple):
    """The reachable states of a model. A column of each matrix is ``entry * action_count + action``."""

    edges: Int64Array  # (edge_count, 2) the source and the target, which some action connects
    edge_matrix: csr_array  # (edge_count, column_count) the discount times the probability of each edge
    exit_matrix: csr_array  # (state_count, column_count) 1 minus the sum of those weights
    reward_matrix: csr_array  # (state_count, column_count) the expected reward
    entries: Int64Array  # (state_count,) the entry that each state reads
    start: Float64Array  # (state_count,)
    final_reward: Float64Array  # (state_count,)

    @property
    def state_count(self) -> int:
        """The number of reachable states."""
        return self.entries.size

    def reorder_states(self, order: Int64Array) -> ChainModel:
        """Return the model whose state i is the state ``order[i]``."""
        return ChainModel(
            edges=np.argsort(order)[self.edges],
            edge_matrix=self.edge_matrix,
            exit_matrix=self.exit_matrix[order],
            reward_matrix=self.reward_matrix[order],
            entries=self.entries[order],
            start=self.start[order],
            final_reward=self.final_reward[order],
        )


def build_chain_model(model: TabularModel, actions: ActionSet) -> ChainModel:
    """Return the chain model of ``model``. As in ``PolicyEvaluator``, each distribution is normalised."""
    states = np.array(sorted(compute_state_depths(model)))
    action_count = actions.pure_letters.size
    action_by_letter = np.full(model.action_count, -1)
    action_by_letter[actions.pure_letters] = np.arange(action_count)
    all_sources, all_letters = np.divmod(model.transitions.choice, model.action_count)
    is_used = (model.transitions.probability > 0) & (action_by_letter[all_letters] >= 0) & np.isin(all_sources, states)
    transitions = model.transitions.select_rows(is_used)

    entries = model.observation[states]
    sources = np.searchsorted(states, all_sources[is_used])
    columns = entries[sources] * action_count + action_by_letter[all_letters[is_used]]
    column_count = model.space.length * action_count
    probability = transitions.probability / transitions.sum_probabilities(model.choice_count)[transitions.choice]
    discount_complement = float(1 - rationals.parse_discount(model.discount))
    exit_weights = probability * np.where(transitions.ends, 1, discount_complement)

    continues = ~transitions.ends
    targets = np.searchsorted(states, transitions.target[continues])
    edge_keys, edge_indices = np.unique(sources[continues] * states.size + targets, return_inverse=True)
    edge_weights = model.discount * probability[continues]
    state_shape = (states.size, column_count)
    return ChainModel(
        edges=np.column_stack(np.divmod(edge_keys, states.size)),
        edge_matrix=csr_array((edge_weights, (edge_indices, columns[continues])), (edge_keys.size, column_count)),
        exit_matrix=csr_array((exit_weights, (sources, columns)), state_shape),
        reward_matrix=csr_array((probability * transitions.reward, (sources, columns)), state_shape),
        entries=entries,
        start=model.start[states] / model.start.sum(),
        final_reward=model.final_reward[states],
    )
