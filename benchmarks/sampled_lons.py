"""Compares sampled LONs with lonkit's, on the same NK landscapes and with the same algorithm, on one thread each.

    LONKIT_PYTHON=path/to/python python -m benchmarks.sampled_lons

The times are CPU times, after the imports and one warm-up call. polyland's includes the funnels and the storage.
"""

import json
import math
import os
import time
from pathlib import Path

import numpy as np

from benchmarks.measure import create_temporary_directory, print_header, print_row, run_python
from polyland import NK, Warehouse

LONKIT_PYTHON_VARIABLE = "LONKIT_PYTHON"
LONKIT_SCRIPT_PATH = Path(__file__).with_name("lonkit_lons.py")
ENTRY_COUNT = 64
INTERACTION_COUNT = 4
RUN_COUNT = 100
STALL = 100
SEEDS = (1, 2, 3)


def sample_with_lonkit(problem, seed, directory):
    """Return the JSON object that ``lonkit_lons.py`` prints for ``problem``."""
    tables_path = directory / "tables.npz"
    contributions = problem.contributions * (problem.n / problem.denominator)
    np.savez(tables_path, interactions=problem.interactions, contributions=contributions)
    interpreter = os.environ[LONKIT_PYTHON_VARIABLE]
    process = run_python("-P", LONKIT_SCRIPT_PATH, tables_path, RUN_COUNT, STALL, seed, interpreter=interpreter)
    result = json.loads(process.output)
    best_policy = np.array([problem.space.parse_digits(result["best_policy"])], np.uint8)
    if not math.isclose(problem.evaluate_batch(best_policy).fitness[0], result["best_fitness"]):
        raise RuntimeError("lonkit evaluated another landscape.")
    return result


def sample_with_polyland(warehouse, seed):
    """Return the time of ``Warehouse.sample``, and the same counts as lonkit's."""
    start_time = time.process_time()
    problem = NK(ENTRY_COUNT, INTERACTION_COUNT, seed=seed)
    landscape = warehouse.sample(problem, f"nk-{seed}", lon_runs=RUN_COUNT, lon_stall=STALL, seed=seed)
    seconds = time.process_time() - start_time
    counts = landscape.sampled_optima.aggregate("sum(perturbation_count), count(*), count_if(perturbation_count > 0)")
    ((transition_count, optimum_count, accepted_count),) = counts.fetchall()
    return {
        "seconds": seconds,
        "transitions": transition_count,
        "optima": optimum_count,
        "accepted_optima": accepted_count,
    }


def compare_sampled_lons():
    """Print a row for each seed. Each pair of values is polyland's and then lonkit's."""
    if not os.environ.get(LONKIT_PYTHON_VARIABLE):
        print(f"Skipped: set {LONKIT_PYTHON_VARIABLE} to the interpreter of an environment that has lonkit.")
        return
    print_header("seed", "polyland", "lonkit", "ratio", "transitions", "optima seen", "optima accepted")
    with create_temporary_directory() as directory:
        warehouse = Warehouse(directory / "warehouse", workers=1)
        sample_with_polyland(warehouse, seed=0)
        for seed in SEEDS:
            ours = sample_with_polyland(warehouse, seed)
            theirs = sample_with_lonkit(NK(ENTRY_COUNT, INTERACTION_COUNT, seed=seed), seed, directory)
            counts = [f"{ours[key]:,}, {theirs[key]:,}" for key in ("transitions", "optima", "accepted_optima")]
            ratio = theirs["seconds"] / ours["seconds"]
            print_row(seed, f"{ours['seconds']:.3f} s", f"{theirs['seconds']:.1f} s", f"{ratio:.0f}x", *counts)


if __name__ == "__main__":
    compare_sampled_lons()
