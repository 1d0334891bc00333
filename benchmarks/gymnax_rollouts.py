"""Measures gymnax's episodes per second on uniformly random linear policies, on all cores. Prints JSON.

    $GYMNAX_PYTHON -P benchmarks/gymnax_rollouts.py TASK POLICY_COUNT SEED

gymnax 1.1 has no build for Python 3.15, where pip silently installs 0.0.9 instead. So this script runs in a separate
Python 3.14 environment. It must not import polyland or ``benchmarks``, or use the syntax of 3.15. Its method is that of
``rollouts.py``, with jit and vmap over policies and episodes, in gymnax's own float32.
"""

import json
import os
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import metadata

MIN_GYMNAX_VERSION = (1, 1)
EPISODE_COUNT = 10
BATCH_COUNT = 16


def check_gymnax_version():
    """Exit with a message unless this interpreter has gymnax 1.1 or later."""
    requirement = f"This benchmark requires gymnax 1.1 or later, on Python 3.14; {sys.executable} has"
    try:
        version = metadata.version("gymnax")
    except metadata.PackageNotFoundError:
        sys.exit(f"{requirement} no gymnax.")
    version_numbers = tuple(int(number) for number in re.findall(r"\d+", version))
    if version_numbers < MIN_GYMNAX_VERSION:
        sys.exit(f"{requirement} gymnax {version}.")


# The check precedes the imports, since an old gymnax may fail to import with a current jax.
check_gymnax_version()

import gymnax  # noqa: E402
import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import numpy as np  # noqa: E402


def compute_episode_return(environment, parameters, weights, key):
    """Return the return of one linear policy in one episode. Action 0 has the fixed score 0."""
    input_count = environment.observation_space(parameters).shape[0]
    matrix = jnp.vstack([jnp.zeros(input_count), weights.reshape(-1, input_count)])

    def apply_step(carry, _):
        """Advance by one step. A scan has a fixed length, so the steps after the episode's end add no reward."""
        observation, state, episode_return, is_done = carry
        action = jnp.argmax(matrix @ observation)
        observation, state, reward, *end_flags, _info = environment.step_env(key, state, action, parameters)
        episode_return = episode_return + reward * ~is_done
        is_done = is_done | jnp.any(jnp.array(end_flags))
        return (observation, state, episode_return, is_done), None

    observation, state = environment.reset_env(key, parameters)
    initial_carry = (observation, state, jnp.float32(0), jnp.bool_(False))
    final_carry, _ = jax.lax.scan(apply_step, initial_carry, None, length=parameters.max_steps_in_episode)
    _, _, episode_return, _ = final_carry
    return episode_return


def roll_out_batches(executor, compute_returns, weights, keys):
    """Return the returns of all policies, of shape (policy_count, EPISODE_COUNT), computed in parallel batches."""
    batches = np.array_split(weights, BATCH_COUNT)
    batch_returns = executor.map(lambda batch: np.asarray(compute_returns(batch, keys)), batches)
    return np.concatenate(list(batch_returns))


def measure_gymnax(environment_id, policy_count, seed):
    """Roll out all policies twice, and return the episodes per second and the mean return of the second run."""
    environment, parameters = gymnax.make(environment_id)
    weight_count = (environment.num_actions - 1) * environment.observation_space(parameters).shape[0]
    weights = np.random.default_rng(seed).uniform(-1, 1, (policy_count, weight_count)).astype(np.float32)
    keys = jax.random.split(jax.random.key(0), EPISODE_COUNT)
    compute_return = partial(compute_episode_return, environment, parameters)
    compute_policy_returns = jax.vmap(compute_return, in_axes=(None, 0))
    compute_returns = jax.jit(jax.vmap(compute_policy_returns, in_axes=(0, None)))
    with ThreadPoolExecutor(os.cpu_count()) as executor:
        roll_out_batches(executor, compute_returns, weights, keys)
        start_time = time.perf_counter()
        mean_return = float(np.mean(roll_out_batches(executor, compute_returns, weights, keys)))
        seconds = time.perf_counter() - start_time
    return {"rate": policy_count * EPISODE_COUNT / seconds, "mean": mean_return}


def main():
    """Measure the task that the command line names."""
    environment_id, policy_count, seed = sys.argv[1:]
    print(json.dumps(measure_gymnax(environment_id, int(policy_count), int(seed))))


if __name__ == "__main__":
    main()
