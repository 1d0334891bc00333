"""Finds the optimal policy at the minimum distance, in moves, from a given policy."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from polyland.array_types import DigitArray, Int32Array
from polyland.arrow_arrays import convert_to_numpy
from polyland.kernels.constants import WILDCARD
from polyland.spaces.indexing import convert_indices_to_digits
from polyland.spaces.letters import LetterParser
from polyland.spaces.space import Space
from polyland.store.catalog import LandscapeSnapshot
from polyland.store.database import Connection, load_sql, run_sql
from polyland.store.views import create_landscape_views

_MAX_SCANNED_OPTIMAL_POLICIES = 1 << 26
_DIGITS_PER_BATCH = 1 << 22


class NearestOptimum(NamedTuple):
    """An optimal policy, and its distance from the query policy."""

    distance: int
    digits: DigitArray
    """Of shape (entry_count,)."""


def find_nearest_optimum(
    connection: Connection, snapshot: LandscapeSnapshot, digits: DigitArray
) -> NearestOptimum | None:
    """Return the nearest optimal policy. Of several at the same distance, return the one with the lowest index.

    Args:
        connection: The connection on which the landscape's views are created.
        snapshot: A landscape that has networks.
        digits: The query policy, of shape (entry_count,).

    Returns:
        None if the landscape has no behaviours and more than 2^26 optimal policies.
    """
    distance_table = _build_distance_table(snapshot.manifest.problem.space, digits)
    candidates = []
    for patterns in _iterate_optimal_patterns(connection, snapshot):
        distances = np.take_along_axis(distance_table, patterns, axis=0).sum(axis=1)
        min_distance = int(distances.min())
        nearest_patterns = patterns[distances == min_distance]
        nearest_policies = np.where(nearest_patterns == WILDCARD, digits, nearest_patterns)
        candidates.append((min_distance, min(nearest_policies.tolist())))
    if not candidates:
        return None
    distance, nearest_digits = min(candidates)
    return NearestOptimum(distance, np.array(nearest_digits, np.uint8))


def _build_distance_table(space: Space, digits: DigitArray) -> Int32Array:
    """Return the distance from ``digits``, by target digit and then by entry. The distance to a wildcard is 0."""
    distance_table = np.zeros((WILDCARD + 1, space.length), np.int32)
    for entry, source_digit in enumerate(digits.tolist()):
        radix = space.radices[entry]
        distance_table[:radix, entry] = space.letter_graphs[entry].distances[source_digit]
    return distance_table


def _iterate_optimal_patterns(connection: Connection, snapshot: LandscapeSnapshot) -> Iterator[DigitArray]:
    """Yield batches of digits, possibly with wildcards, that together match exactly the optimal policies."""
    problem = snapshot.manifest.problem
    batch_size = max(1, _DIGITS_PER_BATCH // problem.length)
    has_behaviours = "behaviours" in snapshot.manifest.tables
    view_names = ["networks", "behaviours"] if has_behaviours else ["networks", "members", "policies"]
    create_landscape_views(connection, snapshot, view_names)
    optimum_count, policy_count = run_sql(connection, "optimisation/optimum_counts")[0]

    if has_behaviours or problem.is_ranked:
        query = load_sql("optimisation/optimal_patterns" if has_behaviours else "optimisation/optimal_policies")
        patterns = connection.sql(query, params={"optimum_count": optimum_count})
        letter_parser = LetterParser(problem.space)
        for batch in patterns.to_arrow_reader(batch_size):
            yield letter_parser.parse_stored(batch.column(0).to_pylist())
    elif policy_count <= _MAX_SCANNED_OPTIMAL_POLICIES:
        members = connection.sql(f"SELECT policy_index FROM members WHERE network <= {optimum_count}")
        for batch in members.to_arrow_reader(batch_size):
            yield convert_indices_to_digits(problem.space, convert_to_numpy(batch["policy_index"]))
