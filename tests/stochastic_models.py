"""Models with known stochastic optima, and seeded random models with an exact reference."""

import math
import random
from fractions import Fraction

import numpy as np

from polyland import Environment
from tests.reference.problems import Model, Outcome, evaluate_model

CHEESE_MAP = "view: 4\nstart: any\nhorizon: 30\n.....\n.#.#.\n.#G#.\n"
CORRIDOR_OPTIMUM = -(6 + 4 * math.sqrt(2))


def create_corridor(reward=-1, **settings):
    """Return Sutton and Barto's short corridor (example 13.1), whose second state swaps the actions."""
    next_states = [[0, 1], [2, 0], [1, 3], [3, 3]]
    return Environment.from_arrays(next_states, reward, terminal=[3], observations=[0] * 4, actions="LR", **settings)


def create_random_model(seed, horizon, discount):
    """Return a model of 5 states, 3 entries and 3 actions. With a total reward, only a final step gains."""
    generator = random.Random(seed)
    is_total_reward = horizon is None and discount == 1

    def draw_outcome(probability):
        is_terminal = generator.random() < 0.15
        rewards = [0, 0, 0, -1] if is_total_reward and not is_terminal else [-2, 0, 1, 3]
        return Outcome(probability, generator.randrange(5), Fraction(generator.choice(rewards)), is_terminal)

    def draw_outcomes():
        probabilities = generator.choice([[Fraction(1)], [Fraction(1, 4), Fraction(3, 4)]])
        return [draw_outcome(probability) for probability in probabilities]

    return Model(
        outcomes=[[draw_outcomes() for _ in range(3)] for _ in range(5)],
        observations=[0, 1, 2, 0, 1],
        start_probabilities=[Fraction(1, 2), Fraction(1, 2), 0, 0, 0],
        final_rewards=[generator.randrange(3) for _ in range(5)],
        horizon=horizon,
        discount=discount,
        actions="abc",
    )


def draw_policies(seed, policy_count):
    """Return policies of a random model in multiples of 1/2, so that many lie on the boundary."""
    return np.random.default_rng(seed).multinomial(2, [1 / 3] * 3, (policy_count, 3)) / 2


def compute_reference_fitness(model, policy):
    """Return the exact fitness, from the model whose only action is the mixture that ``policy`` gives."""
    mixed_outcomes = []
    for entry, outcomes_by_action in zip(model.observations, model.outcomes, strict=True):
        mixture = []
        for weight, outcomes in zip(map(Fraction, policy[entry]), outcomes_by_action, strict=True):
            mixture += [outcome._replace(probability=weight * outcome.probability) for outcome in outcomes if weight]
        mixed_outcomes.append([mixture])
    (result,) = evaluate_model(model._replace(outcomes=mixed_outcomes, actions="a")).values()
    return result.fitness
