"""Samples the LON of an NK landscape with lonkit, and prints its CPU time and its counts as JSON.

    $LONKIT_PYTHON -P benchmarks/lonkit_lons.py TABLES.npz RUN_COUNT STALL SEED

It runs in an environment of its own that has lonkit 0.9 or later, and does not import polyland. The problem is lonkit's
own ``NKLandscape``, with its incremental evaluation. Only its tables and its perturbation are replaced.
"""

import json
import math
import sys
import time

import numpy as np
from lonkit.discrete import ILSSampler, ILSSamplerConfig, NKLandscape


class SharedLandscape(NKLandscape):
    """lonkit's NK problem on the given tables, with best-improvement climbs."""

    def __init__(self, interactions, contributions):
        self._interactions = interactions
        entry_count, column_count = interactions.shape
        super().__init__(entry_count, column_count - 1, instance_seed=0, first_improvement=False)
        self.tables = contributions

    def _build_neighbors(self, rng):
        """Return the other entries that each contribution reads."""
        return self._interactions[:, 1:].tolist()

    def perturb(self, solution, rng):
        """Return a uniformly random policy 1 or 2 flips away. lonkit's own always makes 2."""
        single_flip_share = self.n / (self.n + math.comb(self.n, 2))
        self.n_perturbation_flips = 1 if rng.random() < single_flip_share else 2
        return super().perturb(solution, rng)


def sample_lon(tables_path, run_count, stall, seed):
    """Return the time to sample and build the LON, and the counts of its trace."""
    with np.load(tables_path) as tables:
        problem = SharedLandscape(tables["interactions"], tables["contributions"])
    sampler = ILSSampler(ILSSamplerConfig(n_runs=run_count, n_iter_no_change=stall, seed=seed))
    start_time = time.process_time()
    result = sampler.sample(problem)
    lon = sampler.sample_to_lon(result)
    seconds = time.process_time() - start_time
    records = result.raw_records
    optima = {record[key] for record in records for key in ("current_id", "new_id")}
    best_record = max(records, key=lambda record: record["new_fitness"])
    return {
        "seconds": seconds,
        "transitions": len(records),
        "optima": len(optima),
        "accepted_optima": lon.n_vertices,
        "best_policy": best_record["new_id"],
        "best_fitness": best_record["new_fitness"],
    }


if __name__ == "__main__":
    path, *numbers = sys.argv[1:]
    print(json.dumps(sample_lon(path, *map(int, numbers))))
