"""The exact fitness and gradient of stochastic policies.

The *gradient* at (entry, action) is the derivative of the fitness as that entry moves straight towards that action. It
is the sum, over the entry's states, of occupancy x advantage (the policy gradient theorem, Sutton et al. 2000). So its
mean under the policy is 0 in each entry, and the gradient by the logits of a softmax policy is ``policy * gradient``.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from polyland.array_types import Float64Array
from polyland.environments.model import TabularModel
from polyland.errors import LimitError
from polyland.kernels.stochastic_chains import MIN_PIVOT
from polyland.problems.stochastic.actions import ActionSet
from polyland.problems.stochastic.chain import build_chain_model
from polyland.problems.stochastic.solvers import EliminationSolver, InductionSolver

_MAX_BATCH_SIZE = 256
_MAX_BATCH_FLOATS = 1 << 21
_MAX_BATCH_WORK = 1 << 26
"""This keeps a call of a kernel short, so that a time limit and Ctrl-C take effect soon."""
_MIN_PROBABILITY = 1e-200
"""A smaller positive probability is raised to this, so that its product with a transition's does not underflow."""


class PolicyGradients(NamedTuple):
    """The fitness and the gradient of a batch of policies."""

    fitness: Float64Array
    """(policy_count,) NaN if a total reward is beyond the range of floats."""
    gradient: Float64Array
    """(policy_count, entry_count, action_count) 0 for a masked action. NaN if the fitness is infinite, and in an
    entry that an episode can read for ever."""
    occupancy: Float64Array
    """(policy_count, entry_count) the discounted number of times that each entry is read."""


class StochasticEvaluator:
    """Evaluates arrays of shape (policy_count, entry_count, action_count), whose entries are valid distributions.

    Attributes:
        actions: The actions of the last axis.
        sign: -1 if fitness is minimised, else 1.
        work: Roughly the number of multiplications for one policy.
        batch_size: The number of policies that are solved together.
    """

    def __init__(self, model: TabularModel) -> None:
        self.actions = ActionSet.from_model(model)
        self.sign = -1 if model.minimise else 1
        chain = build_chain_model(model, self.actions)
        self._solver: EliminationSolver | InductionSolver
        if model.horizon == math.inf:
            self._solver = EliminationSolver(chain)
        else:
            self._solver = InductionSolver(chain, int(model.horizon))
        self._is_allowed = self.actions.is_allowed
        self.work = self._solver.work + self._is_allowed.size
        size = self._solver.size + self._is_allowed.size
        self.batch_size = max(1, min(_MAX_BATCH_SIZE, _MAX_BATCH_FLOATS // size, _MAX_BATCH_WORK // self.work))
        coordinates = (self._solver.chain.entries, np.arange(chain.state_count))
        shape = (model.space.length, chain.state_count)
        self._entry_matrix = csr_array((np.ones(chain.state_count), coordinates), shape)

    def compute_fitness(self, policies: Float64Array) -> Float64Array:
        """Return the (policy_count,) fitness.

        Raises:
            LimitError: A total reward is beyond the range of floats.
        """
        fitness = np.empty(len(policies))
        for first_row in range(0, len(policies), self.batch_size):
            rows = slice(first_row, first_row + self.batch_size)
            fitness[rows] = self._solver.compute_fitness(_convert_to_columns(policies[rows]))
        if np.isnan(fitness).any():
            raise LimitError(
                f"A policy leaves a cycle with a positive probability below {MIN_PIVOT}, so its total reward cannot be "
                "computed. Round its smallest probabilities to 0, or give a finite horizon or a discount.",
                "policies",
            )
        return fitness + 0.0  # Adding 0.0 converts -0.0 to 0.0.

    def compute_gradients(self, policies: Float64Array) -> PolicyGradients:
        """Return the fitness and the gradient of at most ``batch_size`` policies."""
        solution = self._solver.compute_solution(_convert_to_columns(policies))
        occupancy = (self._entry_matrix @ solution.occupancy).T
        derivatives = solution.derivatives.T.reshape(policies.shape)
        with np.errstate(invalid="ignore"):
            mean = np.where(policies > 0, policies * derivatives, 0).sum(axis=2, keepdims=True)
            gradient = derivatives - mean
        gradient[np.isinf(occupancy)] = np.nan
        gradient[~np.isfinite(solution.fitness)] = np.nan
        gradient[:, ~self._is_allowed] = 0
        return PolicyGradients(solution.fitness + 0.0, gradient, occupancy)


def _convert_to_columns(policies: Float64Array) -> Float64Array:
    """Return the (entry_count * action_count, policy_count) probabilities."""
    columns = policies.reshape(len(policies), -1).T.copy()
    np.maximum(columns, _MIN_PROBABILITY, out=columns, where=columns > 0)
    return columns
