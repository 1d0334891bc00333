-- One row per node of the compressed monotonic LON, for the $row_limit best nodes of finite fitness, best first.
-- An edge only improves, so these rows include every node that they reach.
-- Input: lon_optima (optimum, level, fitness, size), and the view $funnel_view, which is exact or sampled.
WITH funnel_rows AS (
    FROM query_table($funnel_view) AS funnel_view (landscape, optimum, sink, node)
),
optimum_nodes AS (
    SELECT optimum, any_value(node) AS node, bool_or(sink = node) AS is_sink
    FROM funnel_rows
    GROUP BY optimum
),
nodes AS (
    SELECT node, min(level) AS level, min(fitness) AS fitness, sum(size) AS size, bool_or(is_sink) AS is_sink
    FROM optimum_nodes
    JOIN lon_optima USING (optimum)
    GROUP BY node
),
best_nodes AS (
    FROM nodes
    WHERE isfinite(fitness)
    ORDER BY level, size DESC, node
    LIMIT $row_limit
)
SELECT
    node,
    fitness,
    size::DOUBLE AS size,
    level = (SELECT min(level) FROM nodes) AS is_best,
    (SELECT list(sink ORDER BY sink) FROM funnel_rows WHERE funnel_rows.optimum = best_nodes.node) AS sinks,
    (SELECT count(*) FROM funnel_rows WHERE funnel_rows.sink = best_nodes.node) AS funnel_size,
    (SELECT count(*) FROM nodes) AS node_count,
    (SELECT count(*) FROM nodes WHERE is_sink) AS sink_count
FROM best_nodes
ORDER BY level, size DESC, node
