"""Times ``analyse`` on NKq tables beside the same tables with their ties broken, and on a T-maze with memory."""

import numpy as np

from benchmarks.measure import (
    create_temporary_directory,
    print_header,
    print_row,
    print_timing,
    run_command,
    select_median,
    time_call,
)
from polyland import Warehouse

NKQ_CASES = ((16, 8), (18, 8), (18, 2))
"""The values of n and k."""
SEEDS = (1, 2, 3)
T_MAZE = "view: 4\nstart: any\nhorizon: 20\n...\n#.#\n#G#\n"


def time_analysis(warehouse, fitness, name):
    """Return the seconds that ``analyse`` takes on a new table, which must have no omitted result."""
    landscape = warehouse.ingest(fitness, name)
    seconds, omissions = time_call(landscape.analyse)
    assert not omissions, omissions
    return seconds


def time_nkq_pair(warehouse, length, interaction_count, seed):
    """Return the seconds for an NKq table at q=2, and for that table with its ties broken at random."""
    settings = {"n": length, "k": interaction_count, "q": 2, "seed": seed}
    source = warehouse.ingest("nk", set=settings)
    fitness = source.policies.order("policy_index").fetchnumpy()["fitness"].reshape([2] * length)
    # The noise is smaller than the gap between two levels, which is 1 / n.
    noise = np.random.default_rng(seed).random(fitness.shape) / (2 * length)
    tied_seconds = time_analysis(warehouse, fitness, f"{source.name}-tied")
    return tied_seconds, time_analysis(warehouse, fitness + noise, f"{source.name}-broken")


def compare_plateau_analyses():
    """Print the section ``plateaus``."""
    with create_temporary_directory() as directory:
        warehouse = Warehouse(directory)
        time_nkq_pair(warehouse, 10, 4, 0)
        print_header("NKq at q=2", "with ties", "ties broken", "ratios")
        for length, interaction_count in NKQ_CASES:
            pairs = [time_nkq_pair(warehouse, length, interaction_count, seed) for seed in SEEDS]
            tied_seconds, broken_seconds = select_median(pairs)
            ratios = ", ".join(f"{tied / broken:.1f}x" for tied, broken in pairs)
            print_row(f"n={length}, k={interaction_count}", f"{tied_seconds:.2f} s", f"{broken_seconds:.2f} s", ratios)
        print()
        print_header("command", "time", "memory")
        warehouse.ingest(T_MAZE, "t-maze", memory=2)
        print_timing("`analyse` of a T-maze with memory 2, 8^8 policies", run_command(directory, "analyse", "t-maze"))
