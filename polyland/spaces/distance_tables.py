"""The distances between the letters of each entry, as arrays."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyland.array_types import Int64Array
from polyland.spaces.space import Space


class DistanceTables(NamedTuple):
    """One table for each distinct pair of move rule and radix, so that a long policy takes little memory."""

    table_index: Int64Array
    """(entry_count,) each entry's index in ``distances``."""
    distances: NDArray[np.int16]
    """(table_count, max_radix, max_radix) the distance in moves between two digits. It is 0 beyond the radix."""


def build_distance_tables(space: Space) -> DistanceTables:
    """Return the distance tables of ``space``."""
    index_by_graph = {graph: index for index, graph in enumerate(dict.fromkeys(space.letter_graphs))}
    max_radix = max(space.radices)
    distances = np.zeros((len(index_by_graph), max_radix, max_radix), np.int16)
    for graph, index in index_by_graph.items():
        radix = len(graph.distances)
        distances[index, :radix, :radix] = graph.distances
    table_index = np.array([index_by_graph[graph] for graph in space.letter_graphs])
    return DistanceTables(table_index, distances)
