"""Values and occupancies of the Markov chains of stochastic policies.

All policies of a model share one graph, and differ in the weights of its edges. The last axis of every float array is
the policy, so each inner loop is vectorised. The weights include the discount.

An infinite horizon is solved by state elimination on a fixed sparsity pattern. A pivot is a sum of weights, and not 1
minus a state's own weight, so no precision is lost to cancellation (Grassmann, Taksar and Heyman 1985).
"""

import math
from typing import NamedTuple

from polyland.array_types import Float64Array, Int64Array
from polyland.kernels.compiler import compile_inline, compile_kernel

MIN_PIVOT = 1e-150
"""A state with a smaller positive probability of leaving its cycles gets the value NaN."""
_MIN_WEIGHT = 1e-300
"""A product of positive weights is raised to this, so that underflow never removes an edge."""


class FactorPattern(NamedTuple):
    """The compressed rows of both triangular factors. The columns of a row ascend, and include the diagonal."""

    offsets: Int64Array  # (state_count + 1,)
    columns: Int64Array  # (coefficient_count,)
    diagonal: Int64Array  # (state_count,) the index of each row's diagonal coefficient


class Factors(NamedTuple):
    """The Bellman equations of a batch of policies, which ``solve_values`` overwrites."""

    weights: Float64Array  # (coefficient_count, policy_count); afterwards the factors, with the pivots on the diagonal
    exit_weights: Float64Array  # (state_count, policy_count) 1 minus the sum of a row's weights
    values: Float64Array  # (state_count, policy_count) the rewards; afterwards the values


@compile_inline
def _multiply_weights(first: float, second: float) -> float:
    """Return the product of two non-negative weights, which is positive if both are."""
    minimum = _MIN_WEIGHT if min(first, second) > 0 else 0.0
    return max(first * second, minimum)


@compile_inline
def _weigh_value(weight: float, value: float) -> float:
    """Return ``weight * value``, which is 0 for a weight of 0 even if ``value`` is not finite."""
    return weight * value if weight > 0 else 0.0


@compile_kernel
def run_backward_induction(
    edges: Int64Array, weights: Float64Array, rewards: Float64Array, values: Float64Array, step_count: int
) -> None:
    """Apply ``step_count`` Bellman backups to ``values[0]``. The result of backup k is in row ``k % len(values)``.

    Args:
        edges: (edge_count, 2) the source and the target.
        weights: (edge_count, policy_count).
        rewards: (state_count, policy_count).
        values: (row_count, state_count, policy_count), with at least two rows.
        step_count: The number of backups.
    """
    policy_count = rewards.shape[1]
    for step in range(step_count):
        previous = values[step % len(values)]
        current = values[(step + 1) % len(values)]
        for state in range(len(rewards)):
            for policy in range(policy_count):
                current[state, policy] = rewards[state, policy]
        for edge in range(len(edges)):
            source_values = current[edges[edge, 0]]
            target_values = previous[edges[edge, 1]]
            for policy in range(policy_count):
                source_values[policy] += weights[edge, policy] * target_values[policy]


@compile_kernel
def propagate_distribution(
    edges: Int64Array,
    weights: Float64Array,
    values: Float64Array,
    distributions: Float64Array,
    occupancy: Float64Array,
    edge_derivatives: Float64Array,
) -> None:
    """Advance the discounted state distribution by one step for each row of ``values``, from the last to the first.

    Args:
        edges: (edge_count, 2) the source and the target.
        weights: (edge_count, policy_count).
        values: (step_count, state_count, policy_count) the values after each step.
        distributions: (2, state_count, policy_count) the distribution, and a row of zeros as a buffer.
        occupancy: (state_count, policy_count) accumulates the distributions.
        edge_derivatives: (edge_count, policy_count) accumulates the derivative of the return by each weight.
    """
    policy_count = weights.shape[1]
    current = distributions[0]
    following = distributions[1]
    for step in range(len(values) - 1, -1, -1):
        for edge in range(len(edges)):
            source = edges[edge, 0]
            target = edges[edge, 1]
            for policy in range(policy_count):
                following[target, policy] += current[source, policy] * weights[edge, policy]
                edge_derivatives[edge, policy] += current[source, policy] * values[step, target, policy]
        for state in range(len(current)):
            for policy in range(policy_count):
                occupancy[state, policy] += current[state, policy]
                current[state, policy] = following[state, policy]
                following[state, policy] = 0.0


@compile_inline
def _substitute_rows(pattern: FactorPattern, factors: Factors, state: int, index_by_column: Int64Array) -> None:
    """Substitute the equation of each earlier state that the equation of ``state`` refers to."""
    weights, exit_weights, values = factors
    policy_count = weights.shape[1]
    for index in range(pattern.offsets[state], pattern.offsets[state + 1]):
        index_by_column[pattern.columns[index]] = index
    for index in range(pattern.offsets[state], pattern.diagonal[state]):
        earlier = pattern.columns[index]
        for earlier_index in range(pattern.diagonal[earlier] + 1, pattern.offsets[earlier + 1]):
            sums = weights[index_by_column[pattern.columns[earlier_index]]]
            for policy in range(policy_count):
                sums[policy] += _multiply_weights(weights[index, policy], weights[earlier_index, policy])
        for policy in range(policy_count):
            exit_weights[state, policy] += _multiply_weights(weights[index, policy], exit_weights[earlier, policy])
            values[state, policy] += _weigh_value(weights[index, policy], values[earlier, policy])


@compile_inline
def _normalise_row(pattern: FactorPattern, factors: Factors, state: int) -> None:
    """Divide the equation of ``state`` by its pivot. A pivot of 0 marks the last state of a recurrent class."""
    weights, exit_weights, values = factors
    diagonal = pattern.diagonal[state]
    for policy in range(weights.shape[1]):
        pivot = exit_weights[state, policy]
        for index in range(diagonal + 1, pattern.offsets[state + 1]):
            pivot += weights[index, policy]
        weights[diagonal, policy] = pivot
        if pivot == 0:
            # The reward of one cycle is 0 or a loss, since the model is validated.
            exit_weights[state, policy] = 1.0
            values[state, policy] = _weigh_value(abs(values[state, policy]), values[state, policy] * math.inf)
            continue
        for index in range(diagonal + 1, pattern.offsets[state + 1]):
            weights[index, policy] /= pivot
        exit_weights[state, policy] /= pivot
        values[state, policy] = values[state, policy] / pivot if pivot >= MIN_PIVOT else math.nan


@compile_kernel
def solve_values(pattern: FactorPattern, factors: Factors, index_by_column: Int64Array) -> None:
    """Factorise and solve the Bellman equations in place. ``index_by_column`` is a buffer of shape (state_count,)."""
    state_count = len(pattern.diagonal)
    values = factors.values
    for state in range(state_count):
        _substitute_rows(pattern, factors, state, index_by_column)
        _normalise_row(pattern, factors, state)
    for state in range(state_count - 1, -1, -1):
        for index in range(pattern.diagonal[state] + 1, pattern.offsets[state + 1]):
            later = pattern.columns[index]
            for policy in range(values.shape[1]):
                values[state, policy] += _weigh_value(factors.weights[index, policy], values[later, policy])


@compile_kernel
def solve_occupancy(pattern: FactorPattern, weights: Float64Array, occupancy: Float64Array) -> None:
    """Replace the (state_count, policy_count) start probabilities by the discounted numbers of visits.

    ``weights`` are the factors from ``solve_values``. A recurrent state that is reached gets infinity.
    """
    state_count, policy_count = occupancy.shape
    for state in range(state_count):
        for index in range(pattern.diagonal[state] + 1, pattern.offsets[state + 1]):
            later = pattern.columns[index]
            for policy in range(policy_count):
                occupancy[later, policy] += _multiply_weights(weights[index, policy], occupancy[state, policy])
    for state in range(state_count - 1, -1, -1):
        for policy in range(policy_count):
            inverse_pivot = 1 / weights[pattern.diagonal[state], policy]
            occupancy[state, policy] = _weigh_value(occupancy[state, policy], inverse_pivot)
        for index in range(pattern.offsets[state], pattern.diagonal[state]):
            earlier = pattern.columns[index]
            for policy in range(policy_count):
                occupancy[earlier, policy] += _weigh_value(weights[index, policy], occupancy[state, policy])
