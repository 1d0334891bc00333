"""Loads models, and runs real episodes to compare them with."""

import math

import numpy as np

from polyland.limits import DEFAULT_LIMITS
from polyland.options import ProblemOptions
from polyland.readers.loader import load_source
from polyland.spaces.value_keys import create_value_key


def load_model(source, limits=DEFAULT_LIMITS, **options):
    return load_source(source, ProblemOptions(**options), limits=limits).problem


def compute_best_fitness(warehouse, env, **options):
    return warehouse.ingest(env, "best", replace=True, **options).summary().best


def run_episode(env, choose_action):
    """Return the return of one episode, under either form of ``reset`` and ``step``."""
    result = env.reset()
    observation = result[0] if hasattr(env, "unwrapped") else result
    episode_return = 0
    while True:
        observation, reward, *endings, _ = env.step(choose_action(observation))
        episode_return += reward
        if any(endings):
            return episode_return


def measure_deviation(env, model, digits, episode_count):
    """Return the distance from a policy's fitness to the mean return of real episodes, in standard errors."""
    entries = zip(model.values.observations, digits, strict=True)
    action_by_key = {create_value_key(observation): model.values.actions[digit] for observation, digit in entries}
    returns = [run_episode(env, lambda value: action_by_key[create_value_key(value)]) for _ in range(episode_count)]
    (fitness,) = model.evaluate_batch(np.array([digits], np.uint8)).fitness
    # The second term allows for an outcome that is too rare to have occurred.
    standard_error = np.std(returns) / math.sqrt(episode_count) + np.abs(model.transitions.reward).max() / episode_count
    return abs(fitness - np.mean(returns)) / standard_error


def tabulate_transitions(model, states):
    """Return the probability of each (state, action, next state, reward, ends) from ``states``."""
    table = {}
    for choice, target, probability, reward, ends in model.transitions.iterate_rows():
        state, action = divmod(choice, model.action_count)
        if state in states and probability > 0:
            key = (state, action, target, reward, ends)
            table[key] = table.get(key, 0) + probability
    return table
