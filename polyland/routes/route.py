"""The interface of a route: an algorithm that contracts a landscape to components and the edges between them.

A *component* is a connected set of policies of one fitness. An *edge* connects two components of one fitness that
contain neighbouring policies. The neutral networks are the connected components of that graph. ``routes.networks``
computes, numbers and stores them in the same way for every route.

To add a route:

1. Implement ``Route``. Its constructor validates the problem, and ``contract_landscape`` finds the components.
2. Implement ``Contraction``, through which ``compute_and_store_networks`` reads the components and the edges.
3. Register the route in ``ROUTES``, in ``polyland/pipeline/routes.py``.

The components need not be maximal. At one extreme each policy is a component; at the other there are no edges.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from polyland.array_types import BoolArray, CountArray, Float64Array, Int64Array, IntegerArray
from polyland.arrow_arrays import Columns
from polyland.errors import SettingError
from polyland.execution.pool import Pool
from polyland.execution.resources import Resources
from polyland.problems.problem import Problem
from polyland.store.files import FilesByTable, Stage


class RouteScope(NamedTuple):
    """How much of the landscape is requested."""

    floor: float | None = None
    max_behaviours: int | None = None
    """With neither this nor a floor, a route may choose a floor."""
    checkpoint_directory: Path | None = None
    """Where a long search saves its finished tasks."""
    max_work: int | None = None
    """If a route may choose a floor: the predicted work that its behaviours may take. None limits only their count."""


@dataclass(frozen=True)
class RouteContext:
    """Where a route runs and writes, and what it is to store beside the networks."""

    stage: Stage
    pool: Pool
    resources: Resources
    requested_tables: frozenset[str]
    """A subset of ``policies``, ``members`` and ``behaviours``. A route stores those that it can."""
    part_size: int | None = None
    """The most policies or behaviours that are contracted in memory as one part. It does not affect the networks."""
    cluster: Pool | None = None


class Components(NamedTuple):
    """Arrays of shape (component_count,), in the order of the components' smallest members.

    The caller may modify the last three arrays in place.
    """

    score: Float64Array
    """Equal scores are tied, and a higher one is better. Below the floor it is minus infinity."""
    size: CountArray
    """The number of policies, in the dtype of ``sizes.get_count_dtype``."""
    completing_count: CountArray | None
    """None if the problem has no notion of completion."""
    has_better: BoolArray
    """Whether some member has a better neighbour."""


class Contraction(Protocol):
    """A landscape as components and edges.

    ``compute_and_store_networks`` first exhausts ``iterate_edges`` and then calls ``collect_components``, once each.
    It calls the other methods afterwards, and ``get_smallest_members`` from several threads.
    """

    def iterate_edges(self) -> Iterator[Columns]:
        """Yield the edges in batches, as the integer columns ``source`` and ``target``. Duplicates are allowed."""

    def collect_components(self) -> Components:
        """Return the components. ``has_better`` may depend on what ``iterate_edges`` found."""

    def convert_to_fitness(self, scores: Float64Array) -> Float64Array:
        """Return the fitness of each of ``scores``."""

    def get_smallest_members(self, components: Int64Array) -> Columns:
        """Return each component's smallest member, as the column ``policy_index`` or ``representative``."""

    def store_tables(self, component_network: IntegerArray) -> FilesByTable:
        """Store the route's own tables, given each component's network, which is 0 below the floor.

        They must include ``members`` if the context requests it, and ``neighbours`` for a table whose space is too
        large to index. If they lack a requested ``policies``, the pipeline stores it.
        """


class Route(Protocol):
    """An algorithm that contracts a problem's landscape. See the module's docstring for how to add one."""

    problem: Problem
    floor: float | None
    """The requested floor, or the one that the route chose. None for the complete landscape."""

    def __init__(self, problem: Problem, scope: RouteScope, pool: Pool) -> None:
        """Raise a ``PolylandError`` if the route cannot handle ``problem``. Nothing has been stored at this point."""

    def contract_landscape(self, context: RouteContext) -> Contraction:
        """Evaluate the landscape and contract it to components."""


def create_floor_above_optimum_error(floor: float, optimum: float | None) -> SettingError:
    """Return the error for a ``floor`` that no policy reaches. ``optimum`` is None if it is not known."""
    optimum_text = "not known" if optimum is None else repr(optimum).removesuffix(".0")
    return SettingError(f"No policy reaches the floor {floor:.12g}. The optimum is {optimum_text}.", "floor")
