"""Funnels by plain searches. An optimum is any sortable key, and a lower level is better."""

import networkx as nx


def find_nodes(level, edges):
    """Return, by optimum, the smallest optimum that edges between equals join it to."""
    graph = nx.Graph((source, target) for source, target in edges if level[source] == level[target])
    graph.add_nodes_from(level)
    return {optimum: min(component) for component in nx.connected_components(graph) for optimum in component}


def find_funnels(level, edges):
    """Return the sorted rows (optimum, sink, node)."""
    node = find_nodes(level, edges)
    graph = nx.DiGraph((node[source], node[target]) for source, target in edges if level[target] < level[source])
    graph.add_nodes_from(node.values())
    rows = []
    for sink in graph:
        if not graph.out_degree(sink):
            funnel = nx.ancestors(graph, sink) | {sink}
            rows += [(optimum, sink, node[optimum]) for optimum in level if node[optimum] in funnel]
    return sorted(rows)


def compute_global_sink_strength(level, weight_by_edge):
    """Return the global sinks' share of the improving weight into sinks, or None if there is no such weight."""
    in_sink = {optimum for optimum, sink, node in find_funnels(level, weight_by_edge) if sink == node}
    total_weight = 0
    global_weight = 0
    for (source, target), weight in weight_by_edge.items():
        if target in in_sink and level[target] < level[source]:
            total_weight += weight
            if level[target] == min(level.values()):
                global_weight += weight
    return global_weight / total_weight if total_weight else None
