"""The evaluation of stochastic models on classes of states, and the sparse solve of an infinite horizon."""

from fractions import Fraction
from random import Random

import numpy as np
import pytest

from polyland import Environment, LimitError
from polyland.kernels.episodes.elimination import MAX_DIVISION_FREE_NODES
from polyland.problems.tabular.state_classes import find_state_classes
from tests.helpers import create_environment
from tests.reference.problems import (
    Model,
    Outcome,
    compute_total_reward,
    propagate_state_distribution,
    solve_infinite_horizon,
)

ACTIONS = "abc"
DISCOUNT_NEAR_ONE = Fraction(999_999, 1_000_000)


def generate_pomdp(rng, hidden_count, observation_count, horizon, discount):
    """Return a model with a state per hidden state and observation. Without a discount, no reward is positive."""
    state_count = hidden_count * observation_count
    rewards = [0, -1, Fraction(-3, 10)] if discount == 1 else [0, 1, Fraction(-3, 10)]
    outcomes = []
    for hidden_state in range(hidden_count):
        outcomes_by_action = []
        for _ in ACTIONS:
            # The first outcome leads on to the next hidden state, so that a policy reaches most of them.
            next_hidden_states = [(hidden_state + 1) % hidden_count, *rng.choices(range(hidden_count), k=2)]
            next_states = [
                hidden * observation_count + rng.randrange(observation_count) for hidden in next_hidden_states
            ]
            outcomes_by_action.append(
                [
                    Outcome(Fraction(weight, 6), next_state, rng.choice(rewards), weight == 1 and rng.random() < 0.2)
                    for weight, next_state in zip([3, 2, 1], next_states, strict=True)
                ]
            )
        outcomes += [outcomes_by_action] * observation_count
    return Model(
        outcomes=outcomes,
        observations=[state % observation_count for state in range(state_count)],
        start_probabilities=[Fraction(state < 3, 3) for state in range(state_count)],
        final_rewards=[state // observation_count % 2 for state in range(state_count)],
        horizon=horizon,
        discount=discount,
        actions=ACTIONS,
    )


def compute_reference_return(model, policy):
    if model.horizon is not None:
        return propagate_state_distribution(model, policy)[0]
    if model.discount == 1:
        return compute_total_reward(model, policy, minimise=False)
    return solve_infinite_horizon(model, policy)


def assert_return_is_exact(model, rng):
    """Compare a random policy's exact return with the reference, and its float with the error bound."""
    digits = [rng.randrange(len(ACTIONS)) for _ in model.alphabets]
    expected = compute_reference_return(model, "".join(ACTIONS[digit] for digit in digits))
    environment = create_environment(model)
    policies = np.array([digits], np.uint8)
    results = environment.evaluate_batch(policies)
    if isinstance(expected, float):
        assert results.fitness.item() == expected
        return
    solver = environment.evaluator.exact_solver
    assert solver.compute_returns(policies) == [expected]
    assert abs(Fraction(results.fitness.item()) - expected) <= solver.compute_error_bound(results.scale.item())


def create_random_walk(state_count, discount):
    """Return a ring on which action 0 moves either way and action 1 stays. State 0 gives the reward 1."""

    def step(state, action):
        next_states = [state, state] if action else [(state - 1) % state_count, (state + 1) % state_count]
        return [(0.5, next_state, int(state == 0), False) for next_state in next_states]

    return Environment.from_step(step, 0, actions=2, observe=lambda state: 0, discount=discount)


@pytest.mark.parametrize(
    ("horizon", "discount"),
    [(1, Fraction(1)), (4, Fraction(9, 10)), (None, Fraction(1, 2)), (None, DISCOUNT_NEAR_ONE), (None, Fraction(1))],
)
def test_pomdp_return_matches_reference(horizon, discount):
    rng = Random(0)
    for _ in range(12):
        assert_return_is_exact(generate_pomdp(rng, rng.randint(2, 4), 3, horizon, discount), rng)


@pytest.mark.parametrize(("hidden_count", "discount"), [(MAX_DIVISION_FREE_NODES + 4, DISCOUNT_NEAR_ONE), (70, 1)])
def test_large_chain_matches_reference(hidden_count, discount):
    rng = Random(1)
    assert_return_is_exact(generate_pomdp(rng, hidden_count, 1, None, Fraction(discount)), rng)


def test_state_classes_are_the_hidden_states():
    environment = create_environment(generate_pomdp(Random(2), 4, 3, None, Fraction(1, 2)))
    state_classes, first_states = find_state_classes(environment.evaluator.model)
    assert state_classes.tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 3]
    assert first_states.tolist() == [0, 3, 6, 9]


def test_sparse_model_needs_linear_memory():
    environment = create_random_walk(6000, discount=0.6)
    assert environment.evaluator.model.factor_size <= 2 * environment.state_count
    # On a line, the discounted number of visits to the origin is 1 / sqrt(1 - discount^2).
    assert environment.evaluate([[0], [1]]).fitness.tolist() == pytest.approx([1.25, 2.5], rel=1e-14)


def test_dense_factor_is_rejected(monkeypatch):
    monkeypatch.setattr("polyland.problems.tabular.elimination_order.MAX_FACTOR_SIZE", 44)
    environment = Environment.from_arrays(np.full((10, 2, 10), 0.1), np.arange(10), discount=0.5)
    with pytest.raises(LimitError, match="needs up to 45 coefficients"):
        environment.evaluate([[0] * 10])


@pytest.mark.parametrize("is_deterministic", [False, True])
def test_discount_near_one_changes_neither_work_nor_error(is_deterministic):
    transitions = [[0, 1], [1, 0]] if is_deterministic else [[[0.5, 0.5]] * 2] * 2
    usual, near_one = (Environment.from_arrays(transitions, 1, discount=discount) for discount in (0.9, 0.999999))
    assert near_one.estimate_evaluation_work() == usual.estimate_evaluation_work()
    assert near_one.relative_error == usual.relative_error
    assert near_one.evaluate([[1, 1]]).fitness.item() == pytest.approx(1e6, rel=1e-15)


def test_work_estimate_follows_the_actions_that_policies_take():
    # Together the actions connect the states densely, but under one policy each state has a single successor.
    targets = np.random.default_rng(0).integers(400, size=(400, 20))

    def step(state, action):
        return [(0.5, int(targets[state, action]), 1, False), (0.5, state, 0, False)]

    environment = Environment.from_step(step, 0, actions=20, discount=0.9)
    assert environment.evaluator.model.factor_size > 40_000
    assert environment.estimate_evaluation_work() < 100_000
