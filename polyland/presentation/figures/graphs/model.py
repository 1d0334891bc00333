"""A graph as positions, styles and text, and the styles that all graphs share."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from polyland.presentation.figures import style

MAX_OUT_EDGES = 3

_MIN_EDGE_WIDTH = 0.5
_EDGE_WIDTH_RANGE = 2.2


class Symbol(NamedTuple):
    """A marker, with its label in the legend."""

    label: str
    marker: str
    """``circle``, ``square``, ``diamond``, ``star`` or ``triangle``; in a legend also ``patch``."""
    colours: Sequence[str]
    """A circle with several has an equal sector of each."""


GLOBAL_OPTIMUM_SYMBOL = Symbol("global optimum", "square", [style.ORANGE])
OTHER_LONN_SYMBOL = Symbol("other LONN", "diamond", [style.SKY_BLUE])
NON_LONN_SYMBOL = Symbol("not a LONN", "circle", [style.LIGHT_GREY])


class Node(NamedTuple):
    """A network, a sampled optimum or a landscape, at a position in data coordinates."""

    number: int
    x: float
    y: float
    fitness: float
    area: float
    """In square points."""
    symbol: Symbol
    label: str
    """Empty for a node without one. A renderer omits a label that has no free position."""


class WeightedEdge(NamedTuple):
    """An edge between two node numbers."""

    source: int
    target: int
    weight: float


class Edge(NamedTuple):
    """A drawn edge, with its width in points."""

    source: int
    target: int
    width: float


class Stem(NamedTuple):
    """A polyline that belongs to the node ``number``, or to none."""

    number: int | None
    x_values: Sequence[float]
    y_values: Sequence[float]
    is_dotted: bool = False
    colour: str = style.DARK_GREY


class FitnessAxis(NamedTuple):
    """The vertical axis, which has the best fitness at the top."""

    bottom: float
    top: float
    label: str = "fitness"
    ticks: Sequence[tuple[float, str]] = ()
    """The position and the label of each tick. If there are none, the renderer chooses them."""


@dataclass(frozen=True, kw_only=True)
class Graph:
    """Everything that a renderer draws. Every x is in [0, 1]."""

    item_kind: str = "network"
    """What a node's number refers to: a ``network``, a sampled ``optimum`` or a ``landscape``."""
    nodes: Sequence[Node]
    """Best first."""
    edges: Sequence[Edge] = ()
    curvature: float = 0
    """If positive, edges are arrows, whose control point is this share of their length to their right. Else lines."""
    stems: Sequence[Stem] = ()
    axis: FitnessAxis
    legend: Sequence[Symbol]
    notes: Sequence[str]
    """What the graph omits, and whether it is an estimate. They are drawn in the picture."""
    description: str
    queries: Sequence[str]


def create_fitness_axis(fitness: Sequence[float], is_maximised: bool) -> FitnessAxis:
    """Return an axis that spans ``fitness``, with margins for markers and labels."""
    lowest = min(fitness)
    highest = max(fitness)
    fitness_span = highest - lowest
    if not fitness_span:
        fitness_span = abs(highest) / 10 or 1
    bottom_margin = 0.1 * fitness_span
    top_margin = 0.16 * fitness_span
    if is_maximised:
        return FitnessAxis(lowest - bottom_margin, highest + top_margin)
    return FitnessAxis(highest + bottom_margin, lowest - top_margin)


def select_tick_indices(value_count: int, max_tick_count: int) -> list[int]:
    """Return the indices of the values that get a tick: the first, the last, and evenly spaced ones between them."""
    step = math.ceil(value_count / max_tick_count)
    return [*range(0, value_count - step, step), value_count - 1]


def compute_node_areas(sizes: Mapping[int, float], min_area: float, max_area: float) -> dict[int, float]:
    """Compute each node's area in square points: proportional to its size, but at least ``min_area``."""
    largest_size = max(sizes.values())
    areas = {}
    for number, size in sizes.items():
        # A reach may exceed the range of a float, so the division comes first.
        relative_size = size / largest_size
        areas[number] = max(min_area, max_area * relative_size)
    return areas


def select_heaviest_edges(edges: Sequence[WeightedEdge]) -> list[Edge]:
    """Return the ``MAX_OUT_EDGES`` heaviest edges from each source, heaviest first, with widths by weight."""
    edges_by_source = defaultdict(list)
    for edge in sorted(edges, key=lambda edge: -edge.weight):
        edges_by_source[edge.source].append(edge)
    max_weight = max((edge.weight for edge in edges), default=1)
    selected_edges = []
    for out_edges in edges_by_source.values():
        for edge in out_edges[:MAX_OUT_EDGES]:
            width = _MIN_EDGE_WIDTH + _EDGE_WIDTH_RANGE * edge.weight / max_weight
            selected_edges.append(Edge(edge.source, edge.target, round(width, 2)))
    return selected_edges


def list_edge_notes(drawn_edge_count: int, edge_count: int) -> list[str]:
    """Return a note on the edges that ``select_heaviest_edges`` omitted, if there are any."""
    if drawn_edge_count == edge_count:
        return []
    return [
        f"Only the {MAX_OUT_EDGES} heaviest edges from each node are drawn: "
        f"{drawn_edge_count:,} of the {edge_count:,} between these nodes."
    ]


def list_used_symbols(nodes: Sequence[Node]) -> list[Symbol]:
    """Return the distinct symbols of ``nodes``, in order of first use, but with those of LONNs first."""
    symbols = {node.symbol.label: node.symbol for node in nodes}.values()
    return sorted(symbols, key=lambda symbol: symbol == NON_LONN_SYMBOL)
