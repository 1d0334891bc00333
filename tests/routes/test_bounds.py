"""Warm starts and removed letters, against every policy of models that are large enough for them to matter."""

import math
import random
from fractions import Fraction

import numpy as np
import pytest

from polyland.execution.pool import open_thread_pool
from polyland.execution.resources import Resources
from polyland.kernels.behaviours.branch_and_bound import LEAF_COUNT_COLUMN
from polyland.kernels.constants import WILDCARD
from polyland.limits import Limits
from polyland.options import ProblemOptions
from polyland.readers.loader import load_source
from polyland.routes.behaviours.branch_and_bound import BranchAndBound, SearchBudget
from polyland.routes.behaviours.tree import BehaviourTree
from tests.helpers import create_environment
from tests.reference.problems import Model, Outcome, evaluate_model

ENTRY_COUNT = 5
STATE_COUNT = 9
SHORT_HORIZON_SEEDS = (66, 89, 166)
"""With these, a warm start that miscounts its sweeps prunes a policy above the floor."""
BUDGET = SearchBudget(max_work=10**10, max_leaves=10**4)


def generate_model(seed):
    """Return an aliased model with step costs and several starts, whose horizon may end before the values settle."""
    generator = random.Random(seed)
    outcome_count = generator.choice([1, 1, 1, 2])
    outcomes = []
    for _ in range(STATE_COUNT):
        outcomes_by_action = []
        for _ in "abc":
            action_outcomes = []
            for _ in range(outcome_count):
                is_terminal = generator.random() < 0.15
                reward = generator.choice([-1, 0, 9] if is_terminal else [-1, -1, -3])
                next_state = generator.randrange(STATE_COUNT)
                action_outcomes.append(Outcome(Fraction(1, outcome_count), next_state, Fraction(reward), is_terminal))
            outcomes_by_action.append(action_outcomes)
        outcomes.append(outcomes_by_action)
    start_count = generator.choice([2, STATE_COUNT])
    return Model(
        outcomes=outcomes,
        observations=[state % ENTRY_COUNT for state in range(STATE_COUNT)],
        start_probabilities=[Fraction(state < start_count, start_count) for state in range(STATE_COUNT)],
        final_rewards=[generator.choice([0, 0, 20, -20]) for _ in range(STATE_COUNT)],
        horizon=generator.choice([2, 3, 4, 6, 12] if outcome_count == 1 else [2, 3, 5]),
        discount=Fraction(1),
        actions="abc",
    )


@pytest.fixture
def pool():
    with open_thread_pool(Resources(workers=1, limits=Limits(search_task_count=2))) as thread_pool:
        yield thread_pool


def flag_listed_policies(problem, result, policies):
    """Return, for each row of ``policies``, whether it matches a leaf of ``result``."""
    tree = BehaviourTree.from_leaf_stream(problem, result.stream, np.ones(result.leaf_count, bool))
    patterns = tree.get_digits(np.arange(result.leaf_count), WILDCARD)
    is_match = (patterns == WILDCARD) | (patterns == policies[:, np.newaxis])
    return is_match.all(axis=2).any(axis=1)


@pytest.mark.parametrize("seed", [*range(12), *SHORT_HORIZON_SEEDS])
def test_search_lists_policies_above_floor_and_bounds_the_others(pool, seed):
    model = generate_model(seed)
    results = evaluate_model(model)
    policies = np.array([["abc".index(letter) for letter in policy] for policy in results])
    fitness = np.array([float(result.fitness) for result in results.values()])
    problem = create_environment(model)
    search = BranchAndBound(problem, pool)
    for floor in np.unique(fitness)[::-1][:12]:
        result = search.search_above_floor(floor - 1e-9, BUDGET)
        is_listed = flag_listed_policies(problem, result, policies)
        assert is_listed.tolist() == (fitness >= floor).tolist()
        assert fitness[~is_listed].max(initial=-math.inf) <= result.best_pruned_bound + 1e-9


@pytest.mark.parametrize("seed", range(3))
def test_probes_estimate_leaf_count(pool, seed):
    model = generate_model(seed)
    floor = float(np.quantile([float(result.fitness) for result in evaluate_model(model).values()], 0.7)) - 1e-9
    search = BranchAndBound(create_environment(model), pool)
    batches = search.run_probes(floor, max_work=10**9, max_probes=10_000, seed=0, allows_relaxation=True)
    estimates = np.concatenate([batch_estimates for _, batch_estimates in batches])
    leaf_count = search.search_above_floor(floor, BUDGET).leaf_count
    assert estimates[:, LEAF_COUNT_COLUMN].mean() == pytest.approx(leaf_count, rel=0.1)


def test_best_level_of_large_lake_needs_little_work(pool):
    """Without removing letters it takes 9·10^9 units."""
    problem = load_source("gym:FrozenLake8x8-v1", ProblemOptions()).problem
    result = BranchAndBound(problem, pool).search_above_floor(0.89356838, SearchBudget(max_work=10**8, max_leaves=100))
    assert result.leaf_count == 64
