"""Compares the search for the optimum with PAYNT's, on public and on seeded random POMDPs.

Solver time excludes start-up, reading the file and loading kernels, on both sides. PAYNT's is its "synthesis time".
Set ``PAYNT`` to its executable if that is not on the path.
"""

import itertools
import os
import re
import statistics
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.measure import (
    create_temporary_directory,
    print_header,
    print_row,
    print_timing,
    run_for_median,
    run_in_empty_warehouse,
    time_call,
)
from polyland.execution.pool import open_thread_pool
from polyland.execution.resources import Resources
from polyland.options import ProblemOptions
from polyland.readers.loader import load_source
from polyland.readers.pomdp.declarations import PomdpFile, parse_values
from polyland.readers.pomdp.tables import ProbabilityTableReader, RewardTable, convert_to_distribution
from polyland.routes.optimum.search import optimise_policy

POMDP_DIRECTORY = Path(__file__).parents[2] / "shared" / "data" / "pomdp"
PROVABLE_CASES = [
    ("4x3", 2),
    ("cheese", 2),
    ("tiger.original", 3),
    ("loadunload", 3),
    ("network", 3),
    ("hallway.original", 1),
]
HARD_CASES = [("hallway2.original", 1), ("cit", 1), ("tag_avoid", 1), ("hallway.original", 2)]
DEFAULT_INGEST_TASKS = [
    "Taxi-v4",
    "Blackjack-v1",
    "CliffWalkingSlippery-v1",
    "MiniGrid-Empty-8x8-v0",
    "MiniGrid-FourRooms-v0",
    "MiniGrid-DoorKey-6x6-v0",
]
PAYNT_TIME_LIMIT = 60
MIN_PAYNT_SECONDS = 0.5
HARD_TIME_LIMIT = 10
RANDOM_CASE_COUNT = 10
PROBABILITY_UNITS = 100


class PayntResult(NamedTuple):
    """PAYNT's solver time, its best fitness or None, and whether it has finished."""

    seconds: float
    fitness: float | None
    is_proven: bool


def run_paynt(text, memory_size):
    """Run PAYNT on the text of a POMDP file, for at most ``PAYNT_TIME_LIMIT`` seconds of synthesis."""
    with create_temporary_directory() as directory:
        (directory / "sketch.templ").write_text(text)
        arguments = [directory, "--fsc-memory-size", str(memory_size), "--timeout", str(PAYNT_TIME_LIMIT)]
        output = subprocess.run([os.environ.get("PAYNT", "paynt"), *arguments], capture_output=True, text=True).stdout
    seconds = re.search(r"synthesis time: ([\d.]+)", output)
    if seconds is None:
        return None
    fitness = re.search(r"(?m)^optimum: (\S+)", output)
    return PayntResult(float(seconds[1]), float(fitness[1]) if fitness else None, "explored: 100 %" in output)


def rewrite_pomdp(text):
    """Return the same POMDP with numbers for names, one value to a line, and expected rewards."""
    file = PomdpFile(text)
    reader = ProbabilityTableReader(file)
    transition_table = reader.read_table("T", file.states)
    observation_table = reader.read_table("O", file.observations)
    reward_table = RewardTable(file)
    start = convert_to_distribution(file.read_start_distribution(), "start")
    discount = parse_values(file.find_last_statement("discount")).item()
    lines = [f"discount: {discount}", "values: reward"]
    lines += [f"states: {len(file.states)}", f"actions: {len(file.actions)}", f"observations: {len(file.observations)}"]
    lines.append("start: " + " ".join(f"{float(start.get(state, 0)):.17f}" for state in range(len(file.states))))
    observation_lines = []
    reward_lines = []
    for action, state in itertools.product(range(len(file.actions)), range(len(file.states))):
        expected_reward = 0
        for target, probability in transition_table[action, state].items():
            lines.append(f"T: {action} : {state} : {target} {float(probability):.17f}")
            for observation, observation_probability in observation_table[action, target].items():
                reward = reward_table.get_reward(action, state, target, observation)
                expected_reward += float(probability * observation_probability) * reward
        for observation, probability in observation_table[action, state].items():
            observation_lines.append(f"O: {action} : {state} : {observation} {float(probability):.17f}")
        reward_lines.append(f"R: {action} : {state} : * : * {expected_reward:.17f}")
    return "\n".join(lines + observation_lines + reward_lines) + "\n"


def run_paynt_on_file(path, memory_size):
    """Run PAYNT on a file or, if it cannot read that, on a plainer form of it."""
    return run_paynt(path.read_text(), memory_size) or run_paynt(rewrite_pomdp(path.read_text()), memory_size)


def run_polyland(path, memory_size, time_limit):
    """Return the solver time and the ``Optimum``, on all cores."""
    environment = load_source(path, ProblemOptions(memory=memory_size)).problem
    with open_thread_pool(Resources()) as pool:
        return time_call(optimise_policy, environment, pool, time_limit, None, lambda fitness, bound: None)


def create_random_pomdp(seed):
    """Return the text of a random POMDP of 8 to 16 states, 3 actions and 3 to 5 observations, with sparse rows."""
    generator = np.random.default_rng(seed)
    state_count = generator.integers(8, 17)
    observation_count = generator.integers(3, 6)
    action_count = 3
    lines = ["discount: 0.95", "values: reward", f"states: {state_count}", f"actions: {action_count}"]
    lines += [f"observations: {observation_count}", "start: 1.0" + " 0.0" * (state_count - 1)]

    def draw_row(column_count, support_size):
        """Return some columns, with probabilities in hundredths."""
        counts = 1 + generator.multinomial(PROBABILITY_UNITS - support_size, generator.dirichlet(np.ones(support_size)))
        return zip(generator.choice(column_count, support_size, replace=False), counts / PROBABILITY_UNITS, strict=True)

    for action, state in itertools.product(range(action_count), range(state_count)):
        lines += [f"T: {action} : {state} : {target} {probability}" for target, probability in draw_row(state_count, 3)]
    for state in range(state_count):
        lines += [f"O: * : {state} : {column} {probability}" for column, probability in draw_row(observation_count, 2)]
    for action, state in itertools.product(range(action_count), range(state_count)):
        lines.append(f"R: {action} : {state} : * : * {generator.integers(10)}")
    return "\n".join(lines) + "\n"


def print_comparison(label, path, memory_size, paynt_result):
    """Print one row, and return the ratio of the solver times."""
    seconds, optimum = run_polyland(path, memory_size, PAYNT_TIME_LIMIT)
    fitness_text = f"{optimum.fitness:.9f}" + ("" if optimum.is_proven else ", unproven")
    if paynt_result is None:
        print_row(label, memory_size, fitness_text, f"{seconds:.3f} s", "cannot read it", "", "")
        return None
    prefix = "" if paynt_result.is_proven else "over "
    ratio = paynt_result.seconds / seconds
    paynt_cells = [paynt_result.fitness, f"{prefix}{paynt_result.seconds:.2f} s", f"{prefix}{ratio:.0f}x"]
    print_row(label, memory_size, fitness_text, f"{seconds:.3f} s", *paynt_cells)
    return ratio


def compare_proofs():
    """Print the solver times of the public files, and of the first random POMDPs that PAYNT proves in time."""
    run_polyland(POMDP_DIRECTORY / "cheese.pomdp", 2, PAYNT_TIME_LIMIT)  # This loads the kernels.
    print_header("POMDP", "memory", "optimum", "polyland", "PAYNT's best", "PAYNT", "ratio")
    ratios = []
    for name, memory_size in PROVABLE_CASES:
        path = POMDP_DIRECTORY / f"{name}.pomdp"
        ratios.append(print_comparison(name, path, memory_size, run_paynt_on_file(path, memory_size)))
    random_ratios = []
    seeds = itertools.count()
    with create_temporary_directory() as directory:
        while len(random_ratios) < RANDOM_CASE_COUNT:
            seed = next(seeds)
            path = directory / "random.pomdp"
            path.write_text(create_random_pomdp(seed))
            paynt_result = run_paynt(path.read_text(), 2)
            if paynt_result.is_proven and paynt_result.seconds >= MIN_PAYNT_SECONDS:
                random_ratios.append(print_comparison(f"random, seed {seed}", path, 2, paynt_result))
    mean_ratio = statistics.geometric_mean(ratio for ratio in ratios + random_ratios if ratio)
    print(f"\nThe geometric mean of the ratios is {mean_ratio:.0f}.")


def compare_anytime_results():
    """Print the best fitness and the bound after a short search, beside PAYNT's best after a long one."""
    run_polyland(POMDP_DIRECTORY / "cheese.pomdp", 2, PAYNT_TIME_LIMIT)
    print_header(
        "POMDP", "memory", f"best after {HARD_TIME_LIMIT} s", "bound", "gap", f"PAYNT after {PAYNT_TIME_LIMIT} s"
    )
    for name, memory_size in HARD_CASES:
        path = POMDP_DIRECTORY / f"{name}.pomdp"
        _, optimum = run_polyland(path, memory_size, HARD_TIME_LIMIT)
        paynt_result = run_paynt_on_file(path, memory_size)
        paynt_text = "cannot read it" if paynt_result is None else paynt_result.fitness
        gap = abs(optimum.bound - optimum.fitness)
        print_row(name, memory_size, f"{optimum.fitness:.6f}", f"{optimum.bound:.6f}", f"{gap:.4f}", paynt_text)


def time_optimise_commands():
    """Print the time of the whole command for each provable file."""
    print_header("command", "time")
    for name, memory_size in PROVABLE_CASES:
        arguments = ["optimise", POMDP_DIRECTORY / f"{name}.pomdp", "--memory", memory_size]
        result = run_for_median(run_in_empty_warehouse, *arguments)
        print_row(f"`optimise {name}.pomdp --memory {memory_size}`", f"{result.seconds:.2f} s")


def time_default_ingests():
    """Print the time and memory of ``ingest`` with no options, on each public file and on Gymnasium's tasks."""
    print_header("`ingest`", "time", "memory")
    for name in dict(PROVABLE_CASES + HARD_CASES):
        print_timing(f"`{name}.pomdp`", run_in_empty_warehouse("ingest", POMDP_DIRECTORY / f"{name}.pomdp"))
    result = run_in_empty_warehouse("ingest", POMDP_DIRECTORY / "cheese.pomdp", "--memory", 2)
    print_timing("`cheese.pomdp --memory 2`", result)
    for task in DEFAULT_INGEST_TASKS:
        print_timing(f"`gym:{task}`", run_in_empty_warehouse("ingest", f"gym:{task}"))
