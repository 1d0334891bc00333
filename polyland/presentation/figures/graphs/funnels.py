"""The graphs ``funnels`` and ``sampled-funnels``: the compressed monotonic LON on a fitness axis."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from polyland.errors import format_option
from polyland.presentation.figures import style
from polyland.presentation.figures.graphs import layout, model
from polyland.presentation.figures.graphs.funnel_data import (
    EXACT_VIEWS,
    SAMPLED_VIEWS,
    FunnelGraph,
    FunnelNode,
    read_funnel_graph,
)
from polyland.presentation.figures.graphs.model import Edge, Graph, Node, Symbol
from polyland.presentation.figures.style import FigureUnavailableError
from polyland.presentation.number_formats import format_plural
from polyland.presentation.report_data import ReportData

_FUNNEL_COLOURS = (style.ORANGE, style.BLUE, style.GREEN, style.PURPLE, style.SKY_BLUE, style.VERMILION)
_OTHER_FUNNEL_COLOUR = style.LIGHT_GREY
_MIN_NODE_AREA = 45
_MAX_NODE_AREA = 260
_STAR_AREA_FACTOR = 2.4
"""A star looks smaller than a circle of the same nominal area."""


class _Wording(NamedTuple):
    """The terms that differ between an exact and a sampled LON."""

    item_kind: str
    optimum: str
    optima: str
    best_sink: str
    other_sink: str
    area: str
    caveats: tuple[str, ...]


_EXACT_WORDING = _Wording(
    item_kind="network",
    optimum="LONN",
    optima="LONNs",
    best_sink="global sink",
    other_sink="other sink",
    area="the expected size of its basins",
    caveats=(),
)
_SAMPLED_WORDING = _Wording(
    item_kind="optimum",
    optimum="optimum",
    optima="optima",
    best_sink="best sink found",
    other_sink="other sink found",
    area="its visit count",
    caveats=(
        "An estimate, from a sample. An optimum on a plateau may have an exit that was not found.",
        "Optima that no run accepted are not drawn.",
    ),
)


def build_exact_funnels(report_data: ReportData) -> Graph:
    """Build the funnels of the escape edges."""
    snapshot = report_data.analysed_snapshot
    if EXACT_VIEWS.funnels not in snapshot.manifest.tables:
        reason = report_data.omissions.get(EXACT_VIEWS.funnels, "They need the complete landscape, with records.")
        message = f"There are no exact funnels to draw. {reason}"
        if SAMPLED_VIEWS.funnels in snapshot.manifest.tables:
            message += " The figure 'sampled-funnels' draws the sampled ones."
        raise FigureUnavailableError(message)
    graph = read_funnel_graph(report_data.queries, EXACT_VIEWS, report_data.max_node_count)
    return _build_graph(graph, _EXACT_WORDING, is_maximised=snapshot.manifest.problem.sign > 0)


def build_sampled_funnels(report_data: ReportData) -> Graph:
    """Build the funnels of the sampled LON."""
    snapshot = report_data.snapshot
    if SAMPLED_VIEWS.funnels not in snapshot.manifest.tables:
        reason = f"sample with {format_option('lon_runs', 100)} stores them."
        if "sampled_lon" in snapshot.manifest.details:
            reason = snapshot.manifest.details["sampled_lon"].get("funnels_left_out", reason)
        raise FigureUnavailableError(f"'{snapshot.name}' has no sampled funnels. {reason}")
    graph = read_funnel_graph(report_data.unanalysed_queries, SAMPLED_VIEWS, report_data.max_node_count)
    return _build_graph(graph, _SAMPLED_WORDING, is_maximised=snapshot.manifest.problem.sign > 0)


def _build_graph(graph: FunnelGraph | None, wording: _Wording, is_maximised: bool) -> Graph:
    """Lay out and style ``graph``."""
    if graph is None:
        raise FigureUnavailableError(style.INFINITE_FITNESS_MESSAGE)
    sinks = [node for node in graph.nodes if node.is_sink]
    colour_by_sink = {sink.number: colour for sink, colour in zip(sinks, _FUNNEL_COLOURS, strict=False)}
    areas = model.compute_node_areas({node.number: node.size for node in graph.nodes}, _MIN_NODE_AREA, _MAX_NODE_AREA)
    for sink in sinks:
        if sink.is_best:
            areas[sink.number] *= _STAR_AREA_FACTOR
    edges = model.select_heaviest_edges(graph.edges)
    fitness_by_number = {node.number: node.fitness for node in graph.nodes}
    x_values = layout.compute_x_values(_sort_nodes_by_funnel(graph.nodes, edges), fitness_by_number, areas)
    nodes = []
    for node in graph.nodes:
        number = node.number
        label = str(number) if number in colour_by_sink else ""
        symbol = _create_symbol(node, colour_by_sink)
        nodes.append(Node(number, x_values[number], node.fitness, node.fitness, areas[number], symbol, label))

    notes = list(wording.caveats)
    if len(nodes) < graph.total_node_count:
        notes.append(
            f"Part of the graph: the best {len(nodes):,} of {graph.total_node_count:,} nodes, "
            f"with {len(sinks):,} of {format_plural(graph.total_sink_count, 'sink')}."
        )
    description = (
        f"The compressed monotonic LON, with {format_plural(graph.total_sink_count, 'funnel')}. A node is the equal "
        f"{wording.optima} that edges join, and its area is {wording.area}. Edges lead upwards, and wider ones are "
        "heavier. A node in several funnels has a sector of each colour. Horizontal positions have no meaning."
    )
    return Graph(
        item_kind=wording.item_kind,
        nodes=nodes,
        edges=edges,
        axis=model.create_fitness_axis(list(fitness_by_number.values()), is_maximised),
        legend=_create_legend(graph, colour_by_sink, wording),
        notes=notes + model.list_edge_notes(len(edges), len(graph.edges)),
        description=description,
        queries=graph.queries,
    )


def _sort_nodes_by_funnel(nodes: Sequence[FunnelNode], edges: Sequence[Edge]) -> list[int]:
    """Return the nodes grouped by the sink that their heaviest edges lead to, with each sink amid its group."""
    heaviest_target_by_source = {edge.source: edge.target for edge in reversed(edges)}
    main_sink_by_number: dict[int, int] = {}
    for node in nodes:
        target = heaviest_target_by_source.get(node.number)
        main_sink_by_number[node.number] = node.number if target is None else main_sink_by_number[target]

    spring_order = layout.sort_nodes_by_spring_layout(main_sink_by_number, edges)
    members_by_sink = defaultdict(list)
    for number in spring_order:
        members_by_sink[main_sink_by_number[number]].append(number)
    sorted_numbers = []
    for sink in spring_order:
        if sink in members_by_sink:
            group = [number for number in members_by_sink[sink] if number != sink]
            group.insert(len(group) // 2, sink)
            sorted_numbers.extend(group)
    return sorted_numbers


def _create_symbol(node: FunnelNode, colour_by_sink: Mapping[int, str]) -> Symbol:
    """Return a star or a square for a sink, and else a circle with a sector for each of the node's funnels."""
    colours = [colour for sink, colour in colour_by_sink.items() if sink in node.sinks]
    # The funnels without a colour share one sector, or two if the node would otherwise look undivided.
    max_other_count = 1 if colours else 2
    colours += [_OTHER_FUNNEL_COLOUR] * min(len(node.sinks) - len(colours), max_other_count)
    if node.is_sink:
        return Symbol("", "star" if node.is_best else "square", colours[:1])
    return Symbol("", "circle", colours)


def _create_legend(graph: FunnelGraph, colour_by_sink: Mapping[int, str], wording: _Wording) -> list[Symbol]:
    """Return a symbol for each kind of node that is drawn, and one for each colour."""
    sinks = [node for node in graph.nodes if node.is_sink]
    symbols = [Symbol(wording.best_sink, "star", ["white"])]
    if not all(sink.is_best for sink in sinks):
        symbols.append(Symbol(wording.other_sink, "square", ["white"]))
    if any(len(node.sinks) == 1 and not node.is_sink for node in graph.nodes):
        symbols.append(Symbol("in one funnel", "circle", ["white"]))
    if any(len(node.sinks) > 1 for node in graph.nodes):
        symbols.append(Symbol("in several funnels", "circle", ["white", style.GREY]))

    for sink in sinks[: len(colour_by_sink)]:
        label = f"funnel {sink.number}: {format_plural(sink.funnel_size, wording.optimum, wording.optima)}"
        symbols.append(Symbol(label, "patch", [colour_by_sink[sink.number]]))
    if len(sinks) > len(colour_by_sink):
        symbols.append(Symbol("any other funnel", "patch", [_OTHER_FUNNEL_COLOUR]))
    return symbols
