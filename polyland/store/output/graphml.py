"""Exports the graph of networks and the LONs as GraphML."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import networkx as nx

from polyland.errors import StoreError
from polyland.execution.progress import Progress
from polyland.store.catalog import LandscapeSnapshot
from polyland.store.database import Connection, load_sql
from polyland.store.output.export import ExportResult
from polyland.store.output.new_files import FileWriter, write_new_files
from polyland.store.views import create_landscape_views
from polyland.validation import validate_choice

MAX_GRAPHML_EDGES = 2_000_000
_EDGE_VIEWS = ("network_edges", "lon_edges", "escape_edges")


def export_graphs(
    connection: Connection,
    snapshot: LandscapeSnapshot,
    directory: Path,
    requested_views: Sequence[str],
    progress: Progress,
) -> ExportResult:
    """Write one new file for each requested view of edges, by default all. The landscape must be analysed.

    Raises:
        StoreError: If no graph can be written.
    """
    create_landscape_views(connection, snapshot, ["networks", "basins", "funnels", *_EDGE_VIEWS])
    view_names = [validate_choice("graph", name, _EDGE_VIEWS) for name in requested_views]
    manifest = snapshot.manifest
    writers: dict[str, FileWriter] = {}
    notes = []
    for name in view_names or _EDGE_VIEWS:
        if name not in manifest.tables:
            reason = manifest.details["analyse"]["left_out"][name]
            notes.append(f"{name} was omitted. {reason}")
        elif manifest.count_rows(name) > MAX_GRAPHML_EDGES:
            notes.append(f"{name} was omitted: it has over {MAX_GRAPHML_EDGES:,} edges. Export it as Parquet or CSV.")
        else:
            writers[f"{name}.graphml"] = partial(_write_graph, connection, snapshot, name)
    if not writers:
        raise StoreError(" ".join(notes))
    return ExportResult(write_new_files(directory, writers, progress), notes)


def _write_graph(connection: Connection, snapshot: LandscapeSnapshot, view_name: str, path: Path) -> None:
    """Write the graph whose edges are the view's rows. Each column that is not NULL becomes an attribute."""
    manifest = snapshot.manifest
    graph = nx.DiGraph()
    graph.graph["name"] = snapshot.name
    graph.graph["direction"] = manifest.problem.direction
    graph.graph["neighbourhood"] = manifest.problem.neighbourhood
    graph.graph["coverage"] = manifest.coverage.label
    for key, value in manifest.tags.items():
        graph.graph[f"tags.{key}"] = value

    node_source = "networks"
    if view_name != "network_edges":
        node_source += " JOIN basins USING (landscape, network)"
        if "funnels" in manifest.tables:
            node_source += f" JOIN ({load_sql('structure/funnel_attributes')}) USING (landscape, network)"
        if "escape_edges" in manifest.tables:
            graph.graph["escape_distance"] = manifest.escape_distance
    nodes = connection.sql(f"SELECT * EXCLUDE (landscape) FROM {node_source} ORDER BY network")
    for node in nodes.to_arrow_table().to_pylist():
        node["policies"] = node.pop("size")  # Graph viewers take an attribute named size for a drawing size.
        attributes = {column: value for column, value in node.items() if value is not None}
        graph.add_node(node["network"], **attributes)

    edges = connection.sql(f"SELECT * EXCLUDE (landscape) FROM {view_name}")
    if "weight" in edges.columns:
        graph.add_weighted_edges_from(edges.fetchall())
    else:
        graph.add_edges_from(edges.fetchall())
    nx.write_graphml(graph, path, named_key_ids=True)
