"""Measures how often the 95% intervals of ``sample`` contain the exact share, over 100 seeds."""

from collections import Counter, defaultdict

import numpy as np

from benchmarks.inputs import format_open_grid
from benchmarks.measure import create_temporary_directory, print_header, print_row
from polyland import Warehouse

SEED_COUNT = 100
GRID_SIDE = 9
GRID_HORIZON = 100
GRID_ACTION_COUNT = 4
TAXI_OPTIMAL_FITNESS = 7.93
TAXI_OPTIMAL_SHARE = 5.2748e-236
"""From an independent count of Taxi's optimal policies."""
FITNESS_TOLERANCE = 1e-9
COEFFICIENT_BITS = 80
"""The width of one count in a packed polynomial."""
SATURATED = -1
"""The mate of a vertex that is inside a partial path, and so can take no more edges."""


def list_grid_edges(side):
    """Return the edges of a square grid as pairs of vertices, in row-major order."""
    vertex_count = side * side
    edges = []
    for vertex in range(vertex_count):
        if (vertex + 1) % side:
            edges.append((vertex, vertex + 1))
        if vertex + side < vertex_count:
            edges.append((vertex, vertex + side))
    return edges


def close_vertices(mates, vertices):
    """Return the state after ``vertices`` leave the frontier, or None if a partial path would end at one of them."""
    remaining_mates = dict(mates)
    for vertex in vertices:
        if remaining_mates.pop(vertex, SATURATED) != SATURATED:
            return None
    return tuple(sorted(remaining_mates.items()))


def count_paths(side):
    """Count the self-avoiding paths between opposite corners by length, by dynamic programming over a frontier.

    A state maps each used vertex of the frontier to its mate: the other end of its partial path, or ``SATURATED``.
    Its value is a polynomial, packed into one integer, whose coefficients are the counts by length. A virtual edge
    joins the two corners, so a path is a single cycle.
    """
    edges = list_grid_edges(side)
    last_edge_by_vertex = {}
    for edge in edges:
        last_edge_by_vertex |= dict.fromkeys(edge, edge)
    goal = side * side - 1
    initial_state = ((0, goal), (goal, 0))
    polynomial_by_state = {initial_state: 1}
    path_polynomial = 0
    for edge in edges:
        source, target = edge
        leaving_vertices = [vertex for vertex in edge if last_edge_by_vertex[vertex] == edge]
        next_polynomial_by_state = defaultdict(int)
        for state, polynomial in polynomial_by_state.items():
            mates = dict(state)
            source_mate = mates.get(source, source)
            target_mate = mates.get(target, target)
            polynomial_with_edge = polynomial << COEFFICIENT_BITS
            branches = [(mates, polynomial)]
            if source_mate == target:
                # The edge closes a cycle, which counts only if no other partial path remains.
                if all(mate == SATURATED or vertex in edge for vertex, mate in state):
                    path_polynomial += polynomial_with_edge
            elif SATURATED not in (source_mate, target_mate):
                joined_mates = mates | dict.fromkeys(edge, SATURATED)
                joined_mates |= {source_mate: target_mate, target_mate: source_mate}
                branches.append((joined_mates, polynomial_with_edge))
            for branch_mates, branch_polynomial in branches:
                next_state = close_vertices(branch_mates, leaving_vertices)
                if next_state is not None:
                    next_polynomial_by_state[next_state] += branch_polynomial
        polynomial_by_state = next_polynomial_by_state
    mask = (1 << COEFFICIENT_BITS) - 1
    return {length: (path_polynomial >> (COEFFICIENT_BITS * length)) & mask for length in range(side * side)}


def compute_grid_distribution():
    """Return the exact (fitness, share) rows of the open grid. A policy that follows no path scores the horizon."""
    rows = []
    for length, path_count in count_paths(GRID_SIDE).items():
        if path_count:
            rows.append((length, path_count / GRID_ACTION_COUNT**length))
    completing_share = sum(share for _, share in rows)
    rows.append((GRID_HORIZON, 1 - completing_share))
    return rows


def print_coverage(warehouse, label, source, exact_rows, **options):
    """Sample ``source`` with each seed, and print how many intervals contain their level's exact share.

    ``exact_rows`` are (fitness, share). An estimate whose fitness is near none of them is not counted.
    """
    exact_fitness, exact_share = np.array(exact_rows).T
    interval_counts = Counter()
    miss_counts = Counter()
    for seed in range(SEED_COUNT):
        estimates = warehouse.sample(source, label, seed=seed, **options).estimates.filter("low IS NOT NULL")
        for fitness, share, low, high in estimates.project("fitness, share, low, high").fetchall():
            distances = abs(exact_fitness - fitness)
            if distances.min() > FITNESS_TOLERANCE:
                continue
            # Levels can share a float. The estimate is then of the one whose share is nearest.
            candidate_levels = np.flatnonzero(distances == distances.min())
            share_errors = abs(exact_share[candidate_levels] - share)
            level = candidate_levels[share_errors.argmin()]
            interval_counts[level] += 1
            if not low <= exact_share[level] <= high:
                miss_counts[level] += 1
    interval_count = interval_counts.total()
    coverage = 1 - miss_counts.total() / interval_count
    max_miss_count = max(miss_counts.values(), default=0)
    print_row(label, len(interval_counts), f"{interval_count:,}", f"{coverage:.1%}", max_miss_count)


def measure_interval_coverage():
    """Print the section ``coverage``."""
    print_header(f"{SEED_COUNT} seeds", "levels", "intervals", "contain the exact share", "most misses of one level")
    grid = format_open_grid(GRID_SIDE, GRID_HORIZON)
    grid_rows = compute_grid_distribution()
    taxi_rows = [(TAXI_OPTIMAL_FITNESS, TAXI_OPTIMAL_SHARE)]
    with create_temporary_directory() as directory:
        warehouse = Warehouse(directory)
        lake_rows = warehouse.ingest("gym:FrozenLake-v1").distribution.project("fitness, share").fetchall()
        print_coverage(warehouse, "Taxi's optimum", "gym:Taxi-v4", taxi_rows, samples=5000)
        print_coverage(warehouse, "open 9x9 grid", grid, grid_rows)
        print_coverage(warehouse, "slippery 4x4 lake", "gym:FrozenLake-v1", lake_rows)
