import math
from fractions import Fraction

import numpy as np
import pytest

from polyland import Environment
from polyland.errors import LimitError
from polyland.problems.stochastic.evaluator import StochasticEvaluator
from tests.helpers import create_environment
from tests.stochastic_models import compute_reference_fitness, create_corridor, create_random_model, draw_policies

SETTINGS = [(6, Fraction(1)), (5, Fraction(9, 10)), (None, Fraction(9, 10)), (None, Fraction(1))]


@pytest.mark.parametrize(("horizon", "discount"), SETTINGS)
def test_fitness_equals_fraction_reference(horizon, discount):
    for seed in range(15):
        model = create_random_model(seed, horizon, discount)
        policies = draw_policies(seed, 6)
        expected = [float(compute_reference_fitness(model, policy)) for policy in policies]
        evaluator = StochasticEvaluator(create_environment(model))
        assert evaluator.compute_fitness(policies).tolist() == pytest.approx(expected, rel=1e-12, abs=1e-13)
        assert evaluator.compute_gradients(policies).fitness.tolist() == pytest.approx(expected, rel=1e-12, abs=1e-13)


@pytest.mark.parametrize(("horizon", "discount"), SETTINGS)
def test_gradient_equals_exact_finite_difference(horizon, discount):
    step = Fraction(1, 10**12)
    for seed in range(4):
        model = create_random_model(seed, horizon, discount)
        policy = (draw_policies(seed, 1)[0] + np.array([0.25, 0.25, 0.5])) / 2
        fitness = compute_reference_fitness(model, policy)
        expected = np.zeros((3, 3))
        for entry, action in np.ndindex(3, 3):
            moved_policy = [list(map(Fraction, row)) for row in policy]
            moved_policy[entry] = [(1 - step) * probability for probability in moved_policy[entry]]
            moved_policy[entry][action] += step
            expected[entry, action] = (compute_reference_fitness(model, moved_policy) - fitness) / step
        result = StochasticEvaluator(create_environment(model)).compute_gradients(policy[None])
        assert result.gradient[0] == pytest.approx(expected, abs=1e-8)


def test_gradient_with_checkpoints_equals_that_of_infinite_horizon():
    policy = np.array([[[0.999, 0.001]]])
    finite = StochasticEvaluator(create_corridor(horizon=100_003)).compute_gradients(policy)
    infinite = StochasticEvaluator(create_corridor()).compute_gradients(policy)
    assert finite.gradient == pytest.approx(infinite.gradient, rel=1e-8)


@pytest.mark.parametrize("right", [0.3, 1e-20])
def test_total_reward_equals_closed_form(right):
    fitness = StochasticEvaluator(create_corridor()).compute_fitness(np.array([[[1 - right, right]]]))
    assert fitness.item() == pytest.approx(-2 * (2 - right) / (right * (1 - right)), rel=1e-13)


@pytest.mark.parametrize(("reward", "minimise", "expected"), [(-1, False, -math.inf), (1, True, math.inf)])
def test_improper_policy_has_worst_infinity_and_no_gradient(reward, minimise, expected):
    evaluator = StochasticEvaluator(create_corridor(reward, minimise=minimise))
    result = evaluator.compute_gradients(np.array([[[0.0, 1.0]]]))
    assert result.fitness.item() == expected
    assert np.isnan(result.gradient).all()


def test_exit_probability_below_float_range_is_refused():
    with pytest.raises(LimitError, match="below 1e-150"):
        StochasticEvaluator(create_corridor()).compute_fitness(np.array([[[1, 1e-320]]]))


def test_long_random_walk_is_solved_without_dense_matrix():
    length = 20_000
    states = np.arange(length + 1)
    next_states = np.column_stack([np.maximum(states - 1, 0), np.minimum(states + 1, length)])
    walk = Environment.from_arrays(next_states, -1, terminal=[length], observations=np.zeros(length + 1, int))
    fitness = StochasticEvaluator(walk).compute_fitness(np.full((1, 1, 2), 0.5))
    assert fitness.item() == pytest.approx(-length * (length + 1), rel=1e-11)
