"""A landscape's neutral networks in memory, from which the tables ``networks`` and ``distribution`` are written."""

from typing import NamedTuple

from polyland.array_types import BoolArray, CountArray, Float64Array, Int64Array, IntegerArray


class NumberedNetworks(NamedTuple):
    """Arrays of shape (network_count,), ordered by level and then by smallest member. Row i is network i + 1."""

    root_component: Int64Array
    """The network's smallest component."""
    level: IntegerArray
    """The fitness rank, from 1 for the best."""
    fitness: Float64Array
    size: CountArray
    completing_count: CountArray | None
    is_lonn: BoolArray

    @property
    def network_count(self) -> int:
        """The number of networks."""
        return self.root_component.size
