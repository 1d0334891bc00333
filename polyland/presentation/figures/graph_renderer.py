"""Draws a ``Graph`` with matplotlib."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch, Patch
from matplotlib.path import Path
from matplotlib.transforms import Bbox

from polyland.array_types import Float64Array
from polyland.presentation.figures import style
from polyland.presentation.figures.graphs.model import Graph, Node, Symbol
from polyland.presentation.figures.style import Drawing

_MARKERS = {"circle": "o", "square": "s", "diamond": "D", "star": "*"}
_POINTS_PER_INCH = 72
_FULL_TURN_DEGREES = 360
_FIRST_SECTOR_DEGREES = 90
_NODE_ZORDER = 3
_LABEL_ZORDER = 4
_NOTE_WIDTH_CHARACTERS = 100
_MAX_SPARSE_EDGE_COUNT = 100
_ARROWHEAD_SCALE = 9
_ARROWHEAD_RADIUS_POINTS = 3
_LABEL_GAPS_POINTS = (2, 9, 18, 30)
"""The distances from a node at which its label is tried. Beyond the first, a line joins them."""
_LABEL_DIRECTIONS = ((0, 1), (1, 0), (-1, 0), (1, 1), (-1, 1), (0, -1), (1, -1), (-1, -1))
_LABEL_BACKGROUND = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 0.4}


class _Circles(NamedTuple):
    """The circles around the nodes, in pixels, with shapes (node_count, 2) and (node_count,)."""

    centres: Float64Array
    radii: Float64Array

    def compute_distances(self, box_centre: Float64Array, half_size: Float64Array) -> Float64Array:
        """Compute the distance from the outline of a box to the outline of each circle."""
        gaps = np.maximum(abs(self.centres - box_centre) - half_size, 0)
        distances: Float64Array = np.linalg.norm(gaps, axis=1) - self.radii
        return distances


def draw_graph(graph: Graph, user_axes: Axes | None) -> Drawing:
    """Draw ``graph``, with its notes under it."""
    height = 2.6 if len(graph.nodes) == 1 else 5
    figure, axes = style.prepare_axes(user_axes, height=height, width=8)
    _draw_edges(axes, graph)
    for stem in graph.stems:
        linestyle = ":" if stem.is_dotted else "-"
        axes.plot(stem.x_values, stem.y_values, color=stem.colour, linewidth=0.7, linestyle=linestyle)
    for node in graph.nodes:
        _draw_node(axes, node)

    axes.set(xlim=(-0.06, 1.06), ylim=(graph.axis.bottom, graph.axis.top), xticks=[], ylabel=graph.axis.label)
    if graph.axis.ticks:
        positions, labels = zip(*graph.axis.ticks, strict=True)
        axes.set_yticks(positions, labels)
    axes.spines["bottom"].set_visible(False)
    style.add_side_legend(axes, [_create_legend_handle(symbol) for symbol in graph.legend])
    wrapped_notes = [textwrap.fill(note, _NOTE_WIDTH_CHARACTERS) for note in graph.notes]
    axes.set_xlabel("\n".join(wrapped_notes), loc="left", fontsize=8)
    _draw_labels(axes, graph)
    return Drawing(figure, " ".join([graph.description, *graph.notes]), graph.queries)


def _compute_radius(node: Node) -> float:
    """Compute the radius in points of the circle around a node's marker."""
    corner_factor = math.sqrt(2) if node.symbol.marker in ("square", "diamond") else 1
    return corner_factor * math.sqrt(node.area) / 2


def _draw_edges(axes: Axes, graph: Graph) -> None:
    """Draw the edges as lines, or as arrows that end at the outline of their targets."""
    node_by_number = {node.number: node for node in graph.nodes}
    position_by_number = {node.number: (node.x, node.y) for node in graph.nodes}
    segments = [(position_by_number[edge.source], position_by_number[edge.target]) for edge in graph.edges]
    if not graph.curvature:
        widths = [edge.width for edge in graph.edges]
        axes.add_collection(LineCollection(segments, linewidths=widths, colors=style.DARK_GREY, alpha=0.3, zorder=1))
        return
    for edge, (start, end) in zip(graph.edges, segments, strict=True):
        arrow = FancyArrowPatch(
            start,
            end,
            arrowstyle="-|>",
            connectionstyle=f"arc3,rad={graph.curvature}",
            mutation_scale=_ARROWHEAD_SCALE,
            shrinkA=0,
            shrinkB=_compute_radius(node_by_number[edge.target]),
            linewidth=edge.width,
            color=style.DARK_GREY,
            alpha=0.6 if len(graph.edges) <= _MAX_SPARSE_EDGE_COUNT else 0.15,
            in_layout=False,
        )
        axes.add_artist(arrow)


def _draw_node(axes: Axes, node: Node) -> None:
    """Draw one outlined marker, with an equal sector of each of its colours."""
    colours = node.symbol.colours
    markers = axes.scatter(
        [node.x] * len(colours),
        [node.y] * len(colours),
        s=node.area,
        c=colours,
        marker=_MARKERS[node.symbol.marker],
        edgecolors=style.NEAR_BLACK,
        linewidths=style.MARKER_EDGE_WIDTH / min(len(colours), 2),
        zorder=_NODE_ZORDER,
    )
    if len(colours) == 1:
        return
    sector_degrees = _FULL_TURN_DEGREES / len(colours)
    sectors = []
    for index in range(len(colours)):
        start_degrees = _FIRST_SECTOR_DEGREES + index * sector_degrees
        wedge = Path.wedge(start_degrees, start_degrees + sector_degrees)
        sectors.append(Path(0.5 * np.asarray(wedge.vertices), wedge.codes))
    markers.set_paths(sectors)


def _create_legend_handle(symbol: Symbol) -> Artist:
    """Return ``symbol`` as an entry of a legend."""
    if symbol.marker == "patch":
        return Patch(facecolor=symbol.colours[0], label=symbol.label)
    return Line2D(
        [],
        [],
        linestyle="",
        marker=_MARKERS[symbol.marker],
        markerfacecolor=symbol.colours[0],
        markerfacecoloralt=symbol.colours[-1],
        fillstyle="left" if len(symbol.colours) > 1 else "full",
        color=style.NEAR_BLACK,
        markersize=11 if symbol.marker == "star" else 7,
        markeredgewidth=style.MARKER_EDGE_WIDTH,
        label=symbol.label,
    )


def _draw_labels(axes: Axes, graph: Graph) -> None:
    """Draw each label, best node first, where it covers nothing and is nearest to its own node, or omit it."""
    root_figure = axes.get_figure(root=True)
    assert root_figure is not None
    layout_engine = root_figure.get_layout_engine()
    if layout_engine is not None:
        layout_engine.execute(root_figure)
    pixels_per_point = root_figure.dpi / _POINTS_PER_INCH
    centres = axes.transData.transform([(node.x, node.y) for node in graph.nodes])
    radii = np.array([_compute_radius(node) for node in graph.nodes]) * pixels_per_point
    circles = _Circles(centres, radii)
    obstacles = _list_obstacles(graph, circles, pixels_per_point)
    # In a tree, a label beside or below its node could lie on another node's stem.
    directions = _LABEL_DIRECTIONS[:1] if graph.stems else _LABEL_DIRECTIONS

    for index, (node, centre) in enumerate(zip(graph.nodes, centres, strict=True)):
        if not node.label:
            continue
        text_options: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": 7, "in_layout": False}
        probe = axes.text(node.x, node.y, node.label, **text_options)
        half_size = np.array(probe.get_window_extent().size) / 2 + pixels_per_point
        probe.remove()
        position = _find_label_position(circles, index, directions, half_size, obstacles, axes.bbox, pixels_per_point)
        if position is None:
            continue
        offset, is_distant = position
        obstacles.append(Bbox([centre + offset - half_size, centre + offset + half_size]))
        leader = {"arrowstyle": "-", "linewidth": 0.5, "linestyle": ":", "shrinkA": 0, "shrinkB": _compute_radius(node)}
        axes.annotate(
            node.label,
            xy=(node.x, node.y),
            xytext=tuple(offset / pixels_per_point),
            textcoords="offset points",
            zorder=_LABEL_ZORDER,
            bbox=_LABEL_BACKGROUND,
            arrowprops=leader if is_distant else None,
            **text_options,
        )


def _list_obstacles(graph: Graph, circles: _Circles, pixels_per_point: float) -> list[Bbox]:
    """Return the box in pixels of each node and arrowhead."""
    centres = circles.centres
    radii = circles.radii
    boxes = [Bbox([centre - radius, centre + radius]) for centre, radius in zip(centres, radii, strict=True)]
    if not graph.curvature:
        return boxes
    index_by_number = {node.number: index for index, node in enumerate(graph.nodes)}
    head_radius = _ARROWHEAD_RADIUS_POINTS * pixels_per_point
    for edge in graph.edges:
        target_index = index_by_number[edge.target]
        delta_x, delta_y = centres[target_index] - centres[index_by_number[edge.source]]
        # The curve arrives from the direction of its control point.
        angle = math.atan2(-delta_y / 2 - graph.curvature * delta_x, -delta_x / 2 + graph.curvature * delta_y)
        direction = np.array([math.cos(angle), math.sin(angle)])
        head_centre = centres[target_index] + (radii[target_index] + head_radius) * direction
        boxes.append(Bbox([head_centre - head_radius, head_centre + head_radius]))
    return boxes


def _find_label_position(
    circles: _Circles,
    node_index: int,
    directions: Sequence[tuple[int, int]],
    half_size: Float64Array,
    obstacles: Sequence[Bbox],
    frame: Bbox,
    pixels_per_point: float,
) -> tuple[Float64Array, bool] | None:
    """Return the offset of a label from its node and whether it needs a leader line, or None if no position is free.

    Args:
        circles: All nodes. All lengths are in pixels.
        node_index: The labelled node, to which the label must be nearer than to any other.
        directions: The (x, y) signs of the offsets to try, in order.
        half_size: Half of the label's (width, height).
        obstacles: The boxes that the label must not overlap.
        frame: The box that must contain it.
        pixels_per_point: The scale of ``_LABEL_GAPS_POINTS``.
    """
    centre = circles.centres[node_index]
    radius = circles.radii[node_index]
    for gap_index, gap in enumerate(_LABEL_GAPS_POINTS):
        for direction in directions:
            offset = np.array(direction) * (radius + gap * pixels_per_point + half_size)
            box = Bbox([centre + offset - half_size, centre + offset + half_size])
            is_inside = frame.contains(*box.min) and frame.contains(*box.max)
            distances = circles.compute_distances(centre + offset, half_size)
            is_nearest = np.count_nonzero(distances <= distances[node_index]) == 1
            if is_inside and is_nearest and not box.count_overlaps(obstacles):
                return offset, gap_index > 0
    return None
