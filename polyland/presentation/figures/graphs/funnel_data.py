"""Reads the best part of a compressed monotonic LON, exact or sampled, for the figures of funnels."""

from typing import NamedTuple

from polyland.presentation.figures.graphs.model import WeightedEdge
from polyland.presentation.queries import QueryRunner


class FunnelViews(NamedTuple):
    """Where one kind of LON is stored."""

    funnels: str
    edges: str
    optima_query: str
    optima_views: tuple[str, ...]
    """The views that ``optima_query`` reads."""


EXACT_VIEWS = FunnelViews("funnels", "escape_edges", "report/exact_optima", ("networks", "basins"))
SAMPLED_VIEWS = FunnelViews("sampled_funnels", "sampled_lon_edges", "report/sampled_optima", ("sampled_optima",))


class FunnelNode(NamedTuple):
    """Equal optima that edges join."""

    number: int
    """That of its smallest optimum."""
    fitness: float
    size: float
    """The expected size of its basins, or its visit count if it is sampled."""
    is_best: bool
    sinks: list[int]
    funnel_size: int
    """For a sink, the number of optima in its whole funnel. Otherwise 0."""

    @property
    def is_sink(self) -> bool:
        """Whether no edge leads to a better node."""
        return self.funnel_size > 0


class FunnelGraph(NamedTuple):
    """The best nodes, best first, with all their improving edges, and the size of the whole graph."""

    nodes: list[FunnelNode]
    edges: list[WeightedEdge]
    total_node_count: int
    total_sink_count: int
    queries: list[str]


def read_funnel_graph(queries: QueryRunner, views: FunnelViews, max_node_count: int) -> FunnelGraph | None:
    """Read up to ``max_node_count`` nodes from ``views``. Return None if no fitness is finite."""
    view_names = [views.funnels, *views.optima_views]
    steps = {"lon_optima": views.optima_query}
    node_rows, node_sql = queries.run_file(
        "report/funnel_nodes", view_names, steps, funnel_view=views.funnels, row_limit=max_node_count
    )
    if not node_rows:
        return None
    nodes = [
        FunnelNode(row["node"], row["fitness"], row["size"], row["is_best"], row["sinks"], row["funnel_size"])
        for row in node_rows
    ]
    edge_rows, edge_sql = queries.run_file(
        "report/funnel_edges",
        [*view_names, views.edges],
        steps,
        funnel_view=views.funnels,
        edge_view=views.edges,
        nodes=[node.number for node in nodes],
    )
    return FunnelGraph(
        nodes=nodes,
        edges=[WeightedEdge(**row) for row in edge_rows],
        total_node_count=node_rows[0]["node_count"],
        total_sink_count=node_rows[0]["sink_count"],
        queries=[node_sql, edge_sql],
    )
