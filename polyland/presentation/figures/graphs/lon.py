"""The graph ``lon``: the local optima network on a fitness axis, with node areas proportional to basin sizes."""

from collections.abc import Sequence

from polyland.presentation.figures import style
from polyland.presentation.figures.graphs import layout, model
from polyland.presentation.figures.graphs.model import Graph, Node, WeightedEdge
from polyland.presentation.figures.style import FigureUnavailableError
from polyland.presentation.number_formats import format_count_share, format_expected_share
from polyland.presentation.queries import Row
from polyland.presentation.report_data import ReportData
from polyland.spaces.counts import parse_count

_MIN_NODE_AREA = 20
_MAX_NODE_AREA = 600
_MAX_LABEL_COUNT = 10
_MAX_POLICY_LABEL_LENGTH = 12

# Every node is a circle, so that the areas are comparable.
_GLOBAL_OPTIMUM_SYMBOL = model.GLOBAL_OPTIMUM_SYMBOL._replace(marker="circle")
_OTHER_LONN_SYMBOL = model.OTHER_LONN_SYMBOL._replace(marker="circle")


def build_lon_graph(report_data: ReportData) -> Graph:
    """Build the graph of the best LONNs, with the heaviest edges between them."""
    _require_basins(report_data)
    omissions = report_data.omissions
    rows, node_sql = report_data.queries.run_file(
        "report/lonns", ["networks", "basins"], row_limit=report_data.max_node_count
    )
    if not rows or not rows[0]["is_global"]:
        raise FigureUnavailableError(style.INFINITE_FITNESS_MESSAGE)
    queries = [node_sql]
    notes = []
    lonn_count = rows[0]["lonn_count"]
    if len(rows) < lonn_count:
        notes.append(f"Part of the graph: the best {len(rows):,} of {lonn_count:,} LONNs.")

    weighted_edges = []
    if "lon_edges" in omissions:
        notes.append(f"The edges are not computed. {omissions['lon_edges']}")
    else:
        edge_rows, edge_sql = report_data.queries.run_file(
            "report/lon_edges", ["lon_edges"], last_network=rows[-1]["network"]
        )
        weighted_edges = [WeightedEdge(**row) for row in edge_rows]
        queries.append(edge_sql)
    edges = model.select_heaviest_edges(weighted_edges)
    notes += model.list_edge_notes(len(edges), len(weighted_edges))

    has_expected_sizes = "expected_size" not in omissions
    nodes = _create_nodes(rows, edges, report_data.manifest.problem.size, has_expected_sizes)
    size_name = "expected size" if has_expected_sizes else "reach"
    description = f"LONNs, each with its basin's {size_name} as an area. A label gives it as a share of all policies."
    if edges:
        max_weight = max(edge.weight for edge in weighted_edges)
        description += f" Wider arrows are heavier, up to a weight of {max_weight:.2g}. Self-loops are not drawn."
    return Graph(
        nodes=nodes,
        edges=edges,
        curvature=0.12,
        axis=model.create_fitness_axis([node.y for node in nodes], report_data.manifest.problem.sign > 0),
        legend=model.list_used_symbols(nodes),
        notes=notes,
        description=description,
        queries=queries,
    )


def _require_basins(report_data: ReportData) -> None:
    """Raise StoreError if the landscape has no basins."""
    if report_data.manifest.floor is not None:
        raise FigureUnavailableError(
            "A summit has no LON, since basins include policies that are worse than the floor."
        )
    report_data.manifest.coverage.require_networks(report_data.name)
    omissions = report_data.omissions
    if "expected_size" in omissions and "reach" in omissions:
        raise FigureUnavailableError(f"There are no basins to draw. {omissions['reach']}")


def _create_nodes(
    rows: Sequence[Row], edges: Sequence[model.Edge], policy_count: int, has_expected_sizes: bool
) -> list[Node]:
    """Create a node for each row of ``report/lonns``. The best are labelled."""
    sizes = {}
    for row in rows:
        sizes[row["network"]] = row["expected_size"] if has_expected_sizes else parse_count(row["reach_exact"])
    areas = model.compute_node_areas(sizes, _MIN_NODE_AREA, _MAX_NODE_AREA)
    fitness_by_number = {row["network"]: row["fitness"] for row in rows}
    x_values = layout.compute_x_values(layout.sort_nodes_by_spring_layout(sizes, edges), fitness_by_number, areas)

    format_share = format_expected_share if has_expected_sizes else format_count_share
    nodes = []
    for index, row in enumerate(rows):
        number = row["network"]
        label = ""
        if index < _MAX_LABEL_COUNT:
            policy = row["representative"]
            name = policy if len(policy) <= _MAX_POLICY_LABEL_LENGTH else f"no. {number}"
            label = f"{name}\n{format_share(sizes[number], policy_count)}"
        symbol = _GLOBAL_OPTIMUM_SYMBOL if row["is_global"] else _OTHER_LONN_SYMBOL
        nodes.append(Node(number, x_values[number], row["fitness"], row["fitness"], areas[number], symbol, label))
    return nodes
