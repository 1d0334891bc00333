-- One row per optimum and per sink that its node reaches, sorted.
-- Input: nodes (optimum, node), sinks (sink), and improving_edges (source, target) between nodes, which form no cycle.
-- Each round extends the funnels by one edge, backwards. UNION drops the pairs that an earlier round found.
WITH RECURSIVE funnel_nodes (node, sink) AS (
    SELECT sink, sink
    FROM sinks
    UNION
    SELECT improving_edges.source, funnel_nodes.sink
    FROM funnel_nodes
    JOIN improving_edges ON improving_edges.target = funnel_nodes.node
)
SELECT optimum, sink, node
FROM nodes
JOIN funnel_nodes USING (node)
ORDER BY optimum, sink
