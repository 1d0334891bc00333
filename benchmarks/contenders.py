"""Runs one contender on one table, in a process of its own, and prints its time and results as JSON.

    python -m benchmarks.contenders polyland|graphfla|script nk|neutral|peptides LENGTH SEED [basins]

Each contender first solves a tiny table, so that no import or compilation is timed. Inputs are generated before the
timer starts. The imports are lazy, so that a contender's peak memory includes only its own libraries.
"""

import json
import sys
import time
from collections import Counter
from contextlib import contextmanager

import numpy as np
lazy import pandas as pd
lazy import pyarrow as pa
lazy import pyarrow.parquet as pq
lazy from graphfla.landscape import BooleanLandscape, DNALandscape, ProteinLandscape
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components

from benchmarks.inputs import AMINO_ACIDS, TABLE_GENERATORS
from benchmarks.measure import create_temporary_directory, time_call
lazy from polyland import Warehouse

NUCLEOTIDES = "ACGT"
BASIN_STEP_LABELS = ("Lumping equal futures", "Solving for the basin sizes")


class StepTimer:
    """Adds up the seconds of each step that polyland reports as progress."""

    def __init__(self):
        self.seconds_by_label = Counter()

    @contextmanager
    def time_step(self, label, total, unit):
        """Time one step. This method is a ``Progress``."""
        start_time = time.perf_counter()
        yield lambda completed_count: None
        self.seconds_by_label[label] += time.perf_counter() - start_time


def list_digits(fitness):
    """Return the digits of every policy of a dense table, of shape (policy_count, entry_count)."""
    return np.indices(fitness.shape, np.int8).reshape(fitness.ndim, -1).T


def list_sequences(fitness):
    """Return every policy of a dense table as a DNA or protein sequence."""
    alphabet = NUCLEOTIDES if fitness.shape[0] == len(NUCLEOTIDES) else AMINO_ACIDS
    letters = np.frombuffer(alphabet.encode(), np.uint8)[list_digits(fitness)]
    sequences = np.ascontiguousarray(letters).view(f"S{fitness.ndim}").ravel()
    return sequences.astype(str).tolist()


def run_polyland(fitness, with_basins):
    """Time polyland's ingest of a dense table and, if ``with_basins``, its analysis."""
    source = fitness
    if fitness.shape[0] == len(AMINO_ACIDS):
        # Measurements come as rows of sequences, which both programs must parse.
        source = {"sequence": list_sequences(fitness), "fitness": fitness.ravel()}
    timer = StepTimer()
    with create_temporary_directory() as directory:
        start_time = time.perf_counter()
        landscape = Warehouse(directory, progress=timer.time_step).ingest(source, "x")
        result = {"seconds": time.perf_counter() - start_time}
        if with_basins:
            result["basin_seconds"], _ = time_call(landscape.analyse)
            result["greedy_seconds"] = sum(timer.seconds_by_label[label] for label in BASIN_STEP_LABELS)
            result["steps"] = timer.seconds_by_label
            ((total_reach,),) = landscape.basins.sum("reach").fetchall()
            result["reach"] = int(total_reach)
        ((network_count, lonn_count),) = landscape.networks.aggregate("count(*), count(*) FILTER (is_lonn)").fetchall()
    return result | {"networks": network_count, "lonns": lonn_count}


def run_graphfla(fitness, with_basins):
    """Time GraphFLA's construction of a landscape and, if ``with_basins``, of its two kinds of basin."""
    radix = fitness.shape[0]
    if radix == 2:
        landscape = BooleanLandscape()
        policies = pd.DataFrame(list_digits(fitness))
    else:
        landscape = DNALandscape() if radix == len(NUCLEOTIDES) else ProteinLandscape()
        policies = list_sequences(fitness)
    seconds, _ = time_call(landscape.build_from_data, policies, fitness.ravel(), verbose=False)
    result = {"seconds": seconds, "lonns": int(landscape.n_lo)}
    if with_basins:
        start_time = time.perf_counter()
        _ = landscape.basins  # The property computes them.
        result["greedy_seconds"] = time.perf_counter() - start_time
        result["reach"] = int(landscape.accessible_paths.sum())
        result["basin_seconds"] = time.perf_counter() - start_time
    return result


def compare_neighbours(fitness, policy_indices):
    """Return a mask of the policies that have a better neighbour, and the two ends of every neutral edge."""
    is_improvable = np.zeros(fitness.shape, bool)
    sources = []
    targets = []
    for axis, radix in enumerate(fitness.shape):
        fitness_by_digit = np.moveaxis(fitness, axis, 0)
        indices_by_digit = np.moveaxis(policy_indices, axis, 0)
        is_improvable_by_digit = np.moveaxis(is_improvable, axis, 0)
        for source_digit in range(radix):
            for target_digit in range(source_digit + 1, radix):
                source_fitness = fitness_by_digit[source_digit]
                target_fitness = fitness_by_digit[target_digit]
                is_improvable_by_digit[source_digit] |= source_fitness < target_fitness
                is_improvable_by_digit[target_digit] |= target_fitness < source_fitness
                is_neutral = source_fitness == target_fitness
                sources.append(indices_by_digit[source_digit][is_neutral])
                targets.append(indices_by_digit[target_digit][is_neutral])
    return is_improvable, np.concatenate(sources), np.concatenate(targets)


def run_script(fitness, with_basins):
    """Time a hand-written baseline, which writes the sorted networks and each policy's network to Parquet files."""
    start_time = time.perf_counter()
    policy_indices = np.arange(fitness.size, dtype=np.int32)
    is_improvable, sources, targets = compare_neighbours(fitness, policy_indices.reshape(fitness.shape))
    graph = coo_array((np.ones(sources.size, bool), (sources, targets)), shape=(fitness.size, fitness.size))
    network_count, component_by_policy = connected_components(graph, directed=False)

    # Of several assignments to one element the last wins, so the reversed order leaves each smallest index.
    representatives = np.empty(network_count, np.int32)
    representatives[component_by_policy[::-1]] = policy_indices[::-1]
    best_first = np.argsort(-fitness.ravel()[representatives], kind="stable")
    network_by_component = np.empty(network_count, np.int32)
    network_by_component[best_first] = np.arange(1, network_count + 1)
    improvable_counts = np.bincount(component_by_policy, is_improvable.ravel())
    columns = {
        "network": np.arange(1, network_count + 1),
        "fitness": fitness.ravel()[representatives[best_first]],
        "size": np.bincount(component_by_policy)[best_first],
        "is_lonn": (improvable_counts == 0)[best_first],
        "policy_index": representatives[best_first],
    }
    with create_temporary_directory() as directory:
        pq.write_table(pa.table(columns), f"{directory}/networks.parquet")
        members = pa.table({"network": network_by_component[component_by_policy]})
        pq.write_table(members, f"{directory}/members.parquet")
        seconds = time.perf_counter() - start_time
    return {"seconds": seconds, "networks": int(network_count), "lonns": int(columns["is_lonn"].sum())}


CONTENDERS = {"polyland": run_polyland, "graphfla": run_graphfla, "script": run_script}


def main():
    """Warm up and run the contender that the command line names."""
    contender_name, table_name, length, seed, *flags = sys.argv[1:]
    run_contender = CONTENDERS[contender_name]
    generate_table = TABLE_GENERATORS[table_name]
    with_basins = "basins" in flags
    warm_up_length = 3 if table_name == "peptides" else 6
    run_contender(generate_table(warm_up_length, seed=0), with_basins)
    result = run_contender(generate_table(int(length), seed=int(seed)), with_basins)
    print(json.dumps(result))


if __name__ == "__main__":
    main()
