"""Measures the episodes per second of uniformly random linear policies, on all cores. Prints JSON.

    python -m benchmarks.rollouts polyland|wrapped|loop TASK POLICY_COUNT SEED

Compilation is not timed. gymnax needs another interpreter, so its contender is the script ``gymnax_rollouts.py``.
"""

import json
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import numpy as np
lazy import gymnasium

lazy from polyland.kernels.cancellation import create_cancellation_token
lazy from polyland.options import ProblemOptions
lazy from polyland.readers.loader import load_source

EPISODE_COUNT = 10
"""The episodes for each policy, which is polyland's default."""
BATCH_COUNT = 16


def sample_weights(policy_count, weight_count, seed):
    """Return weights that are uniform in [-1, 1], of shape (policy_count, weight_count)."""
    return np.random.default_rng(seed).uniform(-1, 1, (policy_count, weight_count))


def roll_out_batches(executor, compute_returns, weights):
    """Return the returns of all policies, of shape (policy_count, EPISODE_COUNT), computed in parallel batches."""
    batches = np.array_split(weights, BATCH_COUNT)
    return np.concatenate(list(executor.map(compute_returns, batches)))


def measure_rate(executor, compute_returns, weights):
    """Roll out all policies twice, and return the episodes per second and the mean return of the second run."""
    roll_out_batches(executor, compute_returns, weights)
    start_time = time.perf_counter()
    mean_return = float(np.mean(roll_out_batches(executor, compute_returns, weights)))
    seconds = time.perf_counter() - start_time
    return {"rate": len(weights) * EPISODE_COUNT / seconds, "mean": mean_return}


def measure_source(source, policy_count, seed):
    """Measure polyland's rollouts of a source."""
    task = load_source(source, ProblemOptions(sample_seed=0)).problem.task
    cancellation = create_cancellation_token()
    weights = sample_weights(policy_count, task.weight_count, seed)
    worker_count = os.cpu_count()
    with task.use_workers(worker_count), ThreadPoolExecutor(worker_count) as executor:
        return measure_rate(executor, lambda batch: task.compute_returns(batch, cancellation), weights)


def measure_polyland(environment_id, policy_count, seed):
    """Measure polyland on a registered environment, for which it has a kernel."""
    return measure_source(f"gym:{environment_id}", policy_count, seed)


def create_wrapped_environment(environment_id):
    """Return an environment inside a wrapper that changes nothing, but prevents the use of a kernel."""
    return gymnasium.wrappers.TransformReward(gymnasium.make(environment_id), float)


def measure_wrapped(environment_id, policy_count, seed):
    """Measure polyland on a wrapped environment, which it steps through Gymnasium."""
    return measure_source(create_wrapped_environment(environment_id), policy_count, seed)


def compute_returns_in_loop(environment_id, weights):
    """Return the returns of linear policies, from a plain Gymnasium loop. Action 0 has the fixed score 0."""
    environment = create_wrapped_environment(environment_id)
    returns = np.zeros((len(weights), EPISODE_COUNT))
    for policy_index, episode_seed in np.ndindex(returns.shape):
        observation, _ = environment.reset(seed=episode_seed)
        matrix = np.vstack([np.zeros(observation.size), weights[policy_index].reshape(-1, observation.size)])
        episode_return = 0
        is_done = False
        while not is_done:
            action = int((matrix @ observation).argmax())
            observation, reward, is_terminated, is_truncated, _ = environment.step(action)
            episode_return += reward
            is_done = is_terminated or is_truncated
        returns[policy_index, episode_seed] = episode_return
    return returns


def measure_loop(environment_id, policy_count, seed):
    """Measure a plain Gymnasium loop, in one process for each core."""
    environment = create_wrapped_environment(environment_id)
    weight_count = (environment.action_space.n - 1) * environment.observation_space.shape[0]
    weights = sample_weights(policy_count, weight_count, seed)
    with ProcessPoolExecutor() as executor:
        return measure_rate(executor, partial(compute_returns_in_loop, environment_id), weights)


CONTENDERS = {"polyland": measure_polyland, "wrapped": measure_wrapped, "loop": measure_loop}


def main():
    """Run the contender that the command line names."""
    contender_name, environment_id, policy_count, seed = sys.argv[1:]
    result = CONTENDERS[contender_name](environment_id, int(policy_count), int(seed))
    print(json.dumps(result))


if __name__ == "__main__":
    main()
