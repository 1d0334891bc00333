"""Times gamma and the epistasis shares of a table of sequences, after its landscape is built. Prints JSON.

python -m benchmarks.epistasis polyland|graphfla FILE
"""

import json
import sys
import time

import pandas as pd
lazy from graphfla.analysis import classify_epistasis, gamma
lazy from graphfla.landscape import ProteinLandscape

from benchmarks.measure import create_temporary_directory
lazy from polyland import Warehouse
lazy from polyland.analysis.structure.epistasis import compute_cycle_statistics
lazy from polyland.analysis.structure.policy_records import PolicyRecords
lazy from polyland.execution.pool import open_thread_pool
lazy from polyland.execution.resources import Resources
lazy from polyland.kernels.double_mutant_cycles import EFFECT_PRODUCT_SUM, SQUARED_EFFECT_SUM
lazy from polyland.store.networks import NetworkArrays

WARM_UP_ROW_COUNT = 500


def time_polyland_cycles(table, directory, pool):
    """Ingest ``table``, and time the reading of its records and the sums over its double-mutant cycles."""
    snapshot = Warehouse(directory).ingest(table, "x", replace=True).snapshot
    start_time = time.perf_counter()
    records = PolicyRecords.read(snapshot)
    networks = NetworkArrays.from_snapshot(snapshot)
    environment = None  # A table has none.
    sums = compute_cycle_statistics(records, networks, environment, pool)
    return {"seconds": time.perf_counter() - start_time, "gamma": sums[EFFECT_PRODUCT_SUM] / sums[SQUARED_EFFECT_SUM]}


def run_polyland(table):
    """Return polyland's time and gamma."""
    with create_temporary_directory() as directory, open_thread_pool(Resources()) as pool:
        time_polyland_cycles(table[:WARM_UP_ROW_COUNT], directory, pool)  # This loads the kernels.
        return time_polyland_cycles(table, directory, pool)


def run_graphfla(table):
    """Return GraphFLA's time and gamma."""
    # These two statements perform the lazy import, which must not be timed.
    compute_gamma = gamma
    compute_shares = classify_epistasis
    landscape = ProteinLandscape()
    landscape.build_from_data(table.sequences, table.fitness, verbose=False)
    start_time = time.perf_counter()
    gamma_value = compute_gamma(landscape)
    compute_shares(landscape)
    return {"seconds": time.perf_counter() - start_time, "gamma": float(gamma_value)}


CONTENDERS = {"polyland": run_polyland, "graphfla": run_graphfla}


def main():
    """Run the contender that the command line names."""
    contender_name, path = sys.argv[1:]
    table = pd.read_csv(path, keep_default_na=False)
    print(json.dumps(CONTENDERS[contender_name](table)))


if __name__ == "__main__":
    main()
