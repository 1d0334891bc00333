"""Seeded networks, and a plain Gymnasium loop, for the tests of trained policies."""

from itertools import pairwise

import gymnasium
import numpy as np


def create_layers(layer_sizes, seed=0, dtype=np.float32):
    """Return the random (weight, bias) of each layer."""
    rng = np.random.default_rng(seed)
    layers = []
    for input_count, output_count in pairwise(layer_sizes):
        weight = rng.normal(0, 2 * input_count**-0.5, (output_count, input_count))
        layers.append((weight.astype(dtype), rng.normal(0, 0.05, output_count).astype(dtype)))
    return layers


def compute_loop_returns(task_id, layers, activation="tanh", seeds=range(3), horizon=100):
    """Return the return of each episode of a network, with numpy's forward pass."""
    environment = gymnasium.make(task_id, max_episode_steps=horizon)
    action_space = environment.action_space
    returns = []
    for seed in seeds:
        observation, _ = environment.reset(seed=seed)
        episode_return = 0
        is_done = False
        while not is_done:
            values = observation
            for weight, bias in layers[:-1]:
                values = weight @ values + bias
                values = np.tanh(values) if activation == "tanh" else np.maximum(values, 0)
            scores = layers[-1][0] @ values + layers[-1][1]
            if isinstance(action_space, gymnasium.spaces.Discrete):
                action = int(scores.argmax())
            else:
                action = scores.clip(action_space.low, action_space.high).astype(np.float32)
            observation, reward, is_terminated, is_truncated, _ = environment.step(action)
            episode_return += float(reward)
            is_done = is_terminated or is_truncated
        returns.append(episode_return)
    return returns


def compute_linear_action(weights, observation):
    """Return 1 if the weighted sum of the observation is positive, and otherwise 0."""
    return int(weights @ observation > 0)
