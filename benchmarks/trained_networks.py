"""Seeded 64x64 tanh networks that solve CartPole and Acrobot, distilled with numpy from linear controllers."""

from itertools import pairwise

import gymnasium
import numpy as np

from polyland import MLP

HIDDEN_SIZES = (64, 64)
TEACHER_BY_TASK = {
    "CartPole-v1": np.array([0.1, 0.5, 10, 2]),
    "Acrobot-v1": np.array([0, 0, 0, 0, -1, 1]),
}
"""A teacher takes the last action if its weights times the observation are positive, and otherwise the first."""
STEP_COUNT = 6000
EXPLORATION_PROBABILITY = 0.3
UPDATE_COUNT = 1500
BATCH_SIZE = 128
LEARNING_RATE = 0.05
MOMENTUM = 0.9


def collect_examples(task, rng):
    """Return the observations of a noisy teacher's episodes, the teacher's actions, and the number of actions."""
    environment = gymnasium.make(task)
    action_count = int(environment.action_space.n)
    observations = []
    actions = []
    is_done = True
    for step in range(STEP_COUNT):
        if is_done:
            observation, _ = environment.reset(seed=1000 + step)
        action = (action_count - 1) * int(TEACHER_BY_TASK[task] @ observation > 0)
        observations.append(observation)
        actions.append(action)
        if rng.random() < EXPLORATION_PROBABILITY:
            action = int(rng.integers(action_count))
        observation, _, is_terminated, is_truncated, _ = environment.step(action)
        is_done = is_terminated or is_truncated
    return np.array(observations), np.array(actions), action_count


def compute_gradients(layers, observations, actions):
    """Return the gradient of the mean cross-entropy for each (weight, bias) of ``layers``."""
    activations = [observations]
    for weight, bias in layers[:-1]:
        activations.append(np.tanh(activations[-1] @ weight.T + bias))
    scores = activations[-1] @ layers[-1][0].T + layers[-1][1]
    errors = np.exp(scores - scores.max(axis=1, keepdims=True))
    errors /= errors.sum(axis=1, keepdims=True)
    errors[np.arange(len(actions)), actions] -= 1
    errors /= len(actions)
    gradients = []
    for (weight, _), inputs in zip(reversed(layers), reversed(activations), strict=True):
        gradients.append((errors.T @ inputs, errors.sum(axis=0)))
        errors = errors @ weight * (1 - inputs**2)
    return gradients[::-1]


def train_network(task, seed):
    """Return a float32 network that imitates the teacher of ``task``, by gradient descent with momentum."""
    rng = np.random.default_rng(seed)
    observations, actions, action_count = collect_examples(task, rng)
    layers = []
    for input_count, output_count in pairwise((observations.shape[1], *HIDDEN_SIZES, action_count)):
        layers.append((rng.normal(0, input_count**-0.5, (output_count, input_count)), np.zeros(output_count)))
    parameters = [array for layer in layers for array in layer]
    velocities = [np.zeros_like(array) for array in parameters]
    for _ in range(UPDATE_COUNT):
        rows = rng.integers(STEP_COUNT, size=BATCH_SIZE)
        gradients = [array for layer in compute_gradients(layers, observations[rows], actions[rows]) for array in layer]
        for parameter, velocity, gradient in zip(parameters, velocities, gradients, strict=True):
            velocity *= MOMENTUM
            velocity += gradient
            parameter -= LEARNING_RATE * velocity
    return MLP([(weight.astype(np.float32), bias.astype(np.float32)) for weight, bias in layers])
