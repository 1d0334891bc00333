-- One row per improving edge between the listed compressed nodes, with the total weight of its parts.
-- Input: lon_optima (optimum, level), and the views $funnel_view and $edge_view, which are exact or sampled.
WITH optimum_nodes AS (
    SELECT DISTINCT optimum, node, level
    FROM query_table($funnel_view) AS funnel_view (landscape, optimum, sink, node)
    JOIN lon_optima USING (optimum)
    WHERE node IN (SELECT unnest($nodes))
)
SELECT sources.node AS source, targets.node AS target, sum(weight ORDER BY weight)::DOUBLE AS weight
FROM query_table($edge_view) AS edges (landscape, source, target, weight)
JOIN optimum_nodes AS sources ON sources.optimum = edges.source
JOIN optimum_nodes AS targets ON targets.optimum = edges.target
WHERE targets.level < sources.level
GROUP BY sources.node, targets.node
ORDER BY sources.node, targets.node
