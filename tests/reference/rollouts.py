"""Rolls out a policy with weights in a Gymnasium environment, in plain Python."""

import math

import numpy as np


def apply_layer(weight_rows, inputs, has_bias):
    if has_bias:
        inputs = [*inputs, 1]
    outputs = []
    for weights in weight_rows:
        outputs.append(sum(weight * value for weight, value in zip(weights, inputs, strict=True)))
    return outputs


def compute_episode_return(env, weights, seed, hidden=0, bias=False):
    observation, _ = env.reset(seed=seed)
    action_space = env.action_space
    hidden_weights, output_weights = np.split(weights, [hidden * (observation.size + bias)])
    episode_return = 0.0
    while True:
        inputs = observation.tolist()
        if hidden:
            sums = apply_layer(hidden_weights.reshape(hidden, -1).tolist(), inputs, bias)
            inputs = [math.tanh(value) for value in sums]
        scores = apply_layer(output_weights.reshape(-1, len(inputs) + bias).tolist(), inputs, bias)
        if action_space.shape:
            action = np.clip(scores, action_space.low, action_space.high).astype(np.float32)
        else:
            action = int(np.argmax([0, *scores]))
        observation, reward, terminated, truncated, _ = env.step(action)
        episode_return += float(reward)
        if terminated or truncated:
            return episode_return
