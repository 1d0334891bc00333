"""Solves a batch of policies' Markov chains: by backward induction, or by elimination for an infinite horizon.

The argument ``policies`` has the shape (entry_count * action_count, policy_count).
"""

import math
from typing import NamedTuple

import numpy as np

from polyland.array_types import Float64Array, Int64Array
from polyland.errors import LimitError, format_option
from polyland.kernels.stochastic_chains import (
    FactorPattern,
    Factors,
    propagate_distribution,
    run_backward_induction,
    solve_occupancy,
    solve_values,
)
from polyland.problems.stochastic.chain import ChainModel
from polyland.problems.tabular.elimination_order import MAX_FACTOR_SIZE, find_minimum_degree_groups

_MAX_UNSEGMENTED_VALUES = 1 << 14
"""With more values per policy than this, only those at about sqrt(horizon) checkpoints are kept."""


class ChainSolution(NamedTuple):
    """The fitness of a batch of policies, with its derivatives."""

    fitness: Float64Array  # (policy_count,)
    occupancy: Float64Array  # (state_count, policy_count) the discounted number of visits
    derivatives: Float64Array  # like ``policies``, up to a constant for each entry


def _compute_start_value(chain: ChainModel, values: Float64Array) -> Float64Array:
    """Return the expectation of the (state_count, policy_count) ``values`` under the start distribution."""
    is_start = chain.start > 0
    return np.asarray((chain.start[is_start, None] * values[is_start]).sum(axis=0))


class InductionSolver:
    """The solver for a finite horizon.

    Attributes:
        size: Roughly the number of floats in memory for one policy.
        work: Roughly the number of multiplications for one policy.
    """

    def __init__(self, chain: ChainModel, horizon: int) -> None:
        self.chain = chain
        self._horizon = horizon
        self._segment_length = min(horizon, max(math.isqrt(horizon), _MAX_UNSEGMENTED_VALUES // chain.state_count))
        self.size = len(chain.edges) + chain.state_count * self._segment_length
        self.work = (len(chain.edges) + chain.state_count) * horizon

    def compute_fitness(self, policies: Float64Array) -> Float64Array:
        """Return the (policy_count,) fitness."""
        chain = self.chain
        values = np.empty((2, chain.state_count, policies.shape[1]))
        values[0] = chain.final_reward[:, None]
        rewards = chain.reward_matrix @ policies
        run_backward_induction(chain.edges, chain.edge_matrix @ policies, rewards, values, self._horizon)
        return _compute_start_value(chain, values[self._horizon % 2])

    def compute_solution(self, policies: Float64Array) -> ChainSolution:
        """Return the fitness and its derivatives. The values between two checkpoints are computed twice."""
        chain = self.chain
        weights = chain.edge_matrix @ policies
        rewards = chain.reward_matrix @ policies
        values = np.empty((self._segment_length + 1, *rewards.shape))
        values[0] = chain.final_reward[:, None]
        checkpoints = []
        for first_step in range(0, self._horizon, self._segment_length):
            step_count = min(self._segment_length, self._horizon - first_step)
            checkpoints.append((values[0].copy(), step_count))
            run_backward_induction(chain.edges, weights, rewards, values, step_count)
            values[0] = values[step_count]
        fitness = _compute_start_value(chain, values[0])

        distributions = np.zeros((2, *rewards.shape))
        distributions[0] = chain.start[:, None]
        occupancy = np.zeros_like(rewards)
        edge_derivatives = np.zeros_like(weights)
        for index, (checkpoint, step_count) in enumerate(reversed(checkpoints)):
            values[0] = checkpoint
            if index:
                run_backward_induction(chain.edges, weights, rewards, values, step_count)
            segment = values[:step_count]
            propagate_distribution(chain.edges, weights, segment, distributions, occupancy, edge_derivatives)
        derivatives = chain.reward_matrix.T @ occupancy + chain.edge_matrix.T @ edge_derivatives
        return ChainSolution(fitness, occupancy, derivatives)


class EliminationSolver:
    """The solver for an infinite horizon. It has the attributes of ``InductionSolver``.

    Raises:
        LimitError: A triangular factor exceeds ``MAX_FACTOR_SIZE``.
    """

    def __init__(self, chain: ChainModel) -> None:
        state_count = chain.state_count
        order, upper_pairs = _plan_elimination(chain)
        self.chain = chain.reorder_states(order)
        rows, columns = np.argsort(order)[upper_pairs]
        diagonal_keys = np.arange(state_count) * (state_count + 1)
        keys = np.sort(np.concatenate([rows * state_count + columns, columns * state_count + rows, diagonal_keys]))
        self._pattern = FactorPattern(
            offsets=np.searchsorted(keys, np.arange(state_count + 1) * state_count),
            columns=keys % state_count,
            diagonal=np.searchsorted(keys, diagonal_keys),
        )
        self._index_by_edge = np.searchsorted(keys, self.chain.edges @ np.array([state_count, 1]))
        self.size = keys.size
        self.work = keys.size + int((np.bincount(rows) ** 2).sum())

    def _solve_equations(self, policies: Float64Array) -> Factors:
        """Return the factors and the values."""
        chain = self.chain
        weights = np.zeros((self.size, policies.shape[1]))
        weights[self._index_by_edge] = chain.edge_matrix @ policies
        factors = Factors(weights, chain.exit_matrix @ policies, chain.reward_matrix @ policies)
        solve_values(self._pattern, factors, np.empty(chain.state_count, np.int64))
        return factors

    def compute_fitness(self, policies: Float64Array) -> Float64Array:
        """Return the (policy_count,) fitness."""
        return _compute_start_value(self.chain, self._solve_equations(policies).values)

    def compute_solution(self, policies: Float64Array) -> ChainSolution:
        """Return the fitness and its derivatives, which are not valid where an occupancy or a fitness is infinite."""
        chain = self.chain
        factors = self._solve_equations(policies)
        occupancy = np.repeat(chain.start[:, None], policies.shape[1], axis=1)
        solve_occupancy(self._pattern, factors.weights, occupancy)
        sources, targets = chain.edges.T
        # Subtracting the source's value here avoids the cancellation of two large terms in a long episode.
        with np.errstate(invalid="ignore", over="ignore"):
            visited_values = np.where(occupancy > 0, factors.values, 0)
            value_changes = np.where(occupancy[sources] > 0, factors.values[targets] - visited_values[sources], 0)
            derivatives = chain.edge_matrix.T @ (occupancy[sources] * value_changes)
            derivatives += chain.reward_matrix.T @ occupancy
            derivatives -= chain.exit_matrix.T @ (occupancy * visited_values)
        return ChainSolution(_compute_start_value(chain, factors.values), occupancy, derivatives)


def _plan_elimination(chain: ChainModel) -> tuple[Int64Array, Int64Array]:
    """Return the states in the order of minimum degree, and the (2, pair_count) states of the upper factor."""
    adjacency: dict[int, set[int]] = {state: set() for state in range(chain.state_count)}
    for source, target in chain.edges[chain.edges[:, 0] != chain.edges[:, 1]].tolist():
        adjacency[source].add(target)
        adjacency[target].add(source)
    order = []
    later_states = []
    pair_count = 0
    for group, neighbours in find_minimum_degree_groups(adjacency):
        clique = np.array([*group, *neighbours], np.int64)
        for index, state in enumerate(group):
            order.append(state)
            later_states.append(clique[index + 1 :])
            pair_count += later_states[-1].size
    if pair_count > MAX_FACTOR_SIZE:
        raise LimitError(
            f"With an infinite horizon, a stochastic policy of these {chain.state_count:,} states needs "
            f"{pair_count:,} coefficients. The limit is {MAX_FACTOR_SIZE:,}. Give a finite {format_option('horizon')}.",
            "horizon",
        )
    earlier_states = np.repeat(order, [states.size for states in later_states])
    return np.array(order), np.stack([earlier_states, np.concatenate(later_states)])
