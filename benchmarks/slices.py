"""Compares a 21x21 slice around a trained 64x64 tanh network with gymnax, on the same 441 networks and all cores.

    GYMNAX_PYTHON=... python -m benchmarks.slices

gymnax draws its own starts, so the mean returns agree only roughly. Compilation is not timed.
"""

import json
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import gymnasium
import numpy as np

from benchmarks.measure import print_header, print_row, run_python
from benchmarks.peers import GYMNAX_PYTHON_VARIABLE, GYMNAX_SKIP_MESSAGE, has_gymnax_interpreter
from benchmarks.rollouts import EPISODE_COUNT, roll_out_batches
from benchmarks.trained_networks import TEACHER_BY_TASK, train_network
from polyland import Warehouse
from polyland.options import ProblemOptions
from polyland.problems.rollout.problem import compute_lattice_points
from polyland.readers.loader import load_source

LEVEL_COUNT = 21
REPEAT_COUNT = 9
"""gymnax gets the least time of 18 runs: three of each variant."""
GYMNAX_SCRIPT_PATH = Path(__file__).with_name("gymnax_slices.py")


def compute_loop_returns(task, network):
    """Return the return of each episode of ``network``, from a plain Gymnasium loop."""
    environment = gymnasium.make(task)
    returns = []
    for seed in range(EPISODE_COUNT):
        observation, _ = environment.reset(seed=seed)
        episode_return = 0
        is_done = False
        while not is_done:
            action = int(network.compute_scores(observation).argmax())
            observation, reward, is_terminated, is_truncated, _ = environment.step(action)
            episode_return += reward
            is_done = is_terminated or is_truncated
        returns.append(episode_return)
    return returns


def measure_times(function):
    """Call ``function`` once untimed, and return the least wall and CPU time of ``REPEAT_COUNT`` more calls."""
    function()
    wall_seconds = []
    cpu_seconds = []
    for _ in range(REPEAT_COUNT):
        start_time = time.perf_counter()
        start_cpu_time = time.process_time()
        function()
        wall_seconds.append(time.perf_counter() - start_time)
        cpu_seconds.append(time.process_time() - start_cpu_time)
    return {"seconds": min(wall_seconds), "cpu_seconds": min(cpu_seconds)}


def format_times(times):
    """Format a wall time and a CPU time."""
    return f"{times['seconds']:.2f} s ({times['cpu_seconds']:.2f} s CPU)"


def compare_slice(task, seed, directory):
    """Print the row of one trained network, after checking its returns against a plain Gymnasium loop."""
    network = train_network(task, seed)
    problem = load_source(f"gym:{task}", ProblemOptions(around=network, levels=LEVEL_COUNT)).problem
    (trained_returns,) = problem.task.compute_returns(np.zeros((1, 2)))
    assert trained_returns.tolist() == compute_loop_returns(task, network)

    coordinates = np.array(list(product(compute_lattice_points(problem.description.parameters), repeat=2)))
    with ThreadPoolExecutor(os.cpu_count()) as executor:
        times = measure_times(lambda: roll_out_batches(executor, problem.task.compute_returns, coordinates))
    mean_return = problem.task.compute_returns(coordinates).mean()
    ingest_times = measure_times(
        lambda: Warehouse(tempfile.mkdtemp(dir=directory)).ingest(f"gym:{task}", around=network, levels=LEVEL_COUNT)
    )

    path = Path(directory, "slice.npz")
    weights = problem.task.weight_slice.compute_weights(coordinates)
    np.savez(path, weights=weights, layer_sizes=network.architecture.layer_sizes)
    process = run_python("-P", GYMNAX_SCRIPT_PATH, task, path, interpreter=os.environ[GYMNAX_PYTHON_VARIABLE])
    gymnax_results = json.loads(process.output)
    fastest = min(gymnax_results, key=lambda result: result["seconds"])
    least_cpu_seconds = min(result["cpu_seconds"] for result in gymnax_results)
    print_row(
        f"{task}, seed {seed}",
        f"{trained_returns.mean():.1f}",
        f"{mean_return:.0f}, {fastest['mean']:.0f}",
        format_times(ingest_times),
        format_times(times),
        f"{format_times(fastest)}: {fastest['variant']}",
        f"{fastest['seconds'] / times['seconds']:.1f}x ({least_cpu_seconds / times['cpu_seconds']:.1f}x CPU)",
    )


def compare_slices():
    """Print the section ``slices``."""
    if not has_gymnax_interpreter():
        print(GYMNAX_SKIP_MESSAGE)
        return
    print_header("network", "its return", "slice means", "whole ingest", "polyland", "gymnax", "speed")
    with tempfile.TemporaryDirectory() as directory:
        for task in TEACHER_BY_TASK:
            compare_slice(task, 0, directory)


if __name__ == "__main__":
    compare_slices()
