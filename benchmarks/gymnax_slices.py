"""Measures gymnax on the networks of a slice, on all cores. Prints JSON. ``slices.py`` runs it.

    $GYMNAX_PYTHON -P benchmarks/gymnax_slices.py TASK FILE

FILE is a .npz of ``weights`` (policy_count, weight_count), in PyTorch's order, and ``layer_sizes``. Like
``gymnax_rollouts.py``, this runs on Python 3.14. It tries a fixed-length scan and a loop that stops with the last
episode of a batch, each at several batch sizes, and reports the fastest. Compilation is not timed.
"""

import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise, product

import gymnax
import jax
import jax.numpy as jnp
import numpy as np

EPISODE_COUNT = 10
BATCH_SIZES = (1, 7, 63)
"""Each divides 441, so that one compilation serves every batch."""
REPEAT_COUNT = 3


def split_layers(weights, layer_sizes):
    """Return the (weight, bias) of each layer of one flat policy."""
    layers = []
    start = 0
    for input_count, output_count in pairwise(layer_sizes):
        end = start + input_count * output_count
        layers.append((weights[start:end].reshape(output_count, input_count), weights[end : end + output_count]))
        start = end + output_count
    return layers


def compute_policy_returns(task, layer_sizes, stops_early, weights):
    """Return the (EPISODE_COUNT,) returns of one policy."""
    environment, parameters = gymnax.make(task)
    layers = split_layers(weights, layer_sizes)
    keys = jax.random.split(jax.random.key(0), EPISODE_COUNT)
    step_episodes = jax.vmap(environment.step_env, in_axes=(0, 0, 0, None))

    def apply_step(carry):
        """Advance every episode by one step. The steps after an episode's end add no reward."""
        values, states, returns, is_done, step = carry
        for weight, bias in layers[:-1]:
            values = jnp.tanh(values @ weight.T + bias)
        actions = jnp.argmax(values @ layers[-1][0].T + layers[-1][1], axis=1)
        observations, states, rewards, *end_flags, _info = step_episodes(keys, states, actions, parameters)
        returns = returns + rewards * ~is_done
        return observations, states, returns, is_done | jnp.any(jnp.array(end_flags), axis=0), step + 1

    observations, states = jax.vmap(environment.reset_env, in_axes=(0, None))(keys, parameters)
    carry = (observations, states, jnp.zeros(EPISODE_COUNT), jnp.zeros(EPISODE_COUNT, bool), 0)
    horizon = parameters.max_steps_in_episode
    if stops_early:
        carry = jax.lax.while_loop(lambda carry: ~carry[3].all() & (carry[4] < horizon), apply_step, carry)
    else:
        carry, _ = jax.lax.scan(lambda carry, _: (apply_step(carry), None), carry, length=horizon)
    return carry[2]


def measure_variant(task, weights, layer_sizes, stops_early, batch_size):
    """Return the least wall and CPU time of ``REPEAT_COUNT`` rollouts of all policies, and their mean return."""
    compute_returns = jax.jit(jax.vmap(partial(compute_policy_returns, task, layer_sizes, stops_early)))
    batches = np.split(weights, range(batch_size, len(weights), batch_size))
    np.asarray(compute_returns(batches[0]))
    wall_seconds = []
    cpu_seconds = []
    with ThreadPoolExecutor(os.cpu_count()) as executor:
        for _ in range(REPEAT_COUNT):
            start_time = time.perf_counter()
            start_cpu_time = time.process_time()
            returns = np.concatenate(list(executor.map(lambda batch: np.asarray(compute_returns(batch)), batches)))
            wall_seconds.append(time.perf_counter() - start_time)
            cpu_seconds.append(time.process_time() - start_cpu_time)
    return {
        "seconds": min(wall_seconds),
        "cpu_seconds": min(cpu_seconds),
        "mean": float(returns.mean()),
        "variant": f"{'while_loop' if stops_early else 'scan'}, batches of {batch_size}",
    }


def main():
    """Measure the task and the policies that the command line names."""
    task, path = sys.argv[1:]
    with np.load(path) as archive:
        weights = archive["weights"].astype(np.float32)
        layer_sizes = archive["layer_sizes"].tolist()
    results = []
    for stops_early, batch_size in product((False, True), BATCH_SIZES):
        results.append(measure_variant(task, weights, layer_sizes, stops_early, batch_size))
    print(json.dumps(results))


if __name__ == "__main__":
    main()
