"""The graph ``networks``: the best neutral networks by rank of fitness, with an arrow to each better neighbour."""

from collections.abc import Sequence

from polyland.presentation.figures.graphs import layout, model
from polyland.presentation.figures.graphs.model import Edge, FitnessAxis, Graph, Node, Symbol
from polyland.presentation.figures.style import FigureUnavailableError
from polyland.presentation.number_formats import format_distinct_numbers
from polyland.presentation.queries import Row
from polyland.presentation.report_data import ReportData

_BEST_NETWORK_COUNT = 30
_MAX_TICK_COUNT = 16
_NODE_AREA = 110
_EDGE_WIDTH = 0.6
_MAX_POLICY_LABEL_LENGTH = 16
_MAX_POLICY_LABEL_CHARACTERS = 300
"""The nodes are labelled by number if their policies are longer than this in all."""


def build_network_graph(report_data: ReportData) -> Graph:
    """Build the graph of the best networks, the best LONNs and the largest network."""
    report_data.manifest.coverage.require_networks(report_data.name)
    omission_reason = report_data.omissions.get("network_edges")
    if omission_reason:
        raise FigureUnavailableError(f"There is no graph of networks. {omission_reason}")
    row_limit = min(_BEST_NETWORK_COUNT, report_data.max_node_count)
    rows, node_sql = report_data.queries.run_file(
        "summary/networks", ["networks"], network_count=row_limit, lonn_count=row_limit // 2
    )
    numbers = [row["network"] for row in rows]
    edge_rows, edge_sql = report_data.queries.run_file("report/network_edges", ["network_edges"], networks=numbers)
    edges = [Edge(row["source"], row["target"], _EDGE_WIDTH) for row in edge_rows]

    fitness_by_level = {row["level"]: row["fitness"] for row in rows}
    y_by_level = {level: -rank for rank, level in enumerate(fitness_by_level)}
    y_by_number = {row["network"]: y_by_level[row["level"]] for row in rows}
    column_order = layout.sort_nodes_by_spring_layout(numbers, edges)
    x_values = layout.compute_x_values(column_order, y_by_number, dict.fromkeys(numbers, 4 * _NODE_AREA))
    policy_length = report_data.manifest.problem.length
    has_policy_labels = policy_length <= min(_MAX_POLICY_LABEL_LENGTH, _MAX_POLICY_LABEL_CHARACTERS / len(rows))
    nodes = []
    for row in rows:
        number = row["network"]
        label = row["representative"] if has_policy_labels else str(number)
        nodes.append(
            Node(number, x_values[number], y_by_number[number], row["fitness"], _NODE_AREA, _get_symbol(row), label)
        )

    notes = []
    network_count = report_data.manifest.count_rows("networks")
    if len(nodes) < network_count:
        notes.append(
            f"Part of the graph: {len(nodes):,} of {network_count:,} networks. "
            "They are the best, the best LONNs and the largest."
        )
    label_name = "smallest policy" if has_policy_labels else "number"
    return Graph(
        nodes=nodes,
        edges=edges,
        curvature=0.08,
        axis=_create_rank_axis(list(fitness_by_level.values())),
        legend=model.list_used_symbols(nodes),
        notes=notes,
        description=f"Neutral networks, by {label_name}. An arrow leads to a better, adjacent network.",
        queries=[node_sql, edge_sql],
    )


def _get_symbol(row: Row) -> Symbol:
    """Return the symbol of a global optimum, another LONN or another network."""
    if row["is_global"]:
        return model.GLOBAL_OPTIMUM_SYMBOL
    return model.OTHER_LONN_SYMBOL if row["is_lonn"] else model.NON_LONN_SYMBOL


def _create_rank_axis(fitness_values: Sequence[float]) -> FitnessAxis:
    """Return the axis on which ``fitness_values``, best first, are at 0, -1, -2 and so on."""
    rank_count = len(fitness_values)
    labels = format_distinct_numbers(fitness_values)
    ticks = [(-rank, labels[rank]) for rank in model.select_tick_indices(rank_count, _MAX_TICK_COUNT)]
    margin = max(0.4, 0.07 * rank_count)
    return FitnessAxis(1 - rank_count - margin, margin, "fitness (ranked, best at the top)", ticks)
