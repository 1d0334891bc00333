"""Refuses to enumerate an NK landscape whose neutral networks would exhaust memory.

A policy with no neutral neighbour is a network of its own. So the number of such policies, which a sample estimates in
a fraction of a second, is a lower bound on the number of networks, whatever ``q``, ``p`` and the floor are.
"""

import numpy as np

from polyland.errors import LimitError, format_option
from polyland.limits import DEFAULT_LIMITS
from polyland.problems.description import NK_KIND
from polyland.problems.problem import Problem

MAX_NETWORK_COUNT = DEFAULT_LIMITS.max_components
_SAMPLE_SIZE = 1 << 14
_SAMPLE_SEED = 0


def exceeds_nk_network_limit(problem: Problem, floor: float | None) -> bool:
    """Return whether ``problem`` is an NK landscape with an estimated network count above ``MAX_NETWORK_COUNT``."""
    if problem.kind != NK_KIND or problem.space.size <= MAX_NETWORK_COUNT:
        return False
    return estimate_singleton_share(problem, floor) * problem.space.size > MAX_NETWORK_COUNT


def check_nk_network_limit(problem: Problem, floor: float | None) -> None:
    """Raise ``LimitError`` if ``exceeds_nk_network_limit``."""
    if exceeds_nk_network_limit(problem, floor):
        raise LimitError(
            f"With n={problem.space.length} there are, by estimate, more than {MAX_NETWORK_COUNT:,} neutral networks, "
            f"which is the limit for an ingest. Reduce n, give a stricter {format_option('floor')}, or use sample.",
            "set",
        )


def estimate_singleton_share(problem: Problem, floor: float | None) -> float:
    """Estimate the share of a binary space's policies that reach ``floor`` and have no neutral neighbour."""
    generator = np.random.default_rng(_SAMPLE_SEED)
    policies = generator.integers(2, size=(_SAMPLE_SIZE, problem.space.length), dtype=np.uint8)
    fitness = problem.evaluate_batch(policies).fitness
    is_singleton = np.ones(_SAMPLE_SIZE, bool)
    for entry in range(problem.space.length):
        neighbours = policies.copy()
        neighbours[:, entry] ^= 1
        is_singleton &= problem.evaluate_batch(neighbours).fitness != fitness
    if floor is not None:
        is_singleton &= problem.description.is_at_or_above(fitness, floor)
    return float(is_singleton.mean())
