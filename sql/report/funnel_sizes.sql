-- One row for each of the $row_limit best sinks in $funnel_view: the optima in its funnel, and those in no other.
WITH funnel_rows AS (
    SELECT optimum, sink, count(*) OVER (PARTITION BY optimum) AS sink_count
    FROM query_table($funnel_view) AS funnel_view (landscape, optimum, sink)
)
SELECT
    sink,
    any_value(fitness) AS fitness,
    count(*) AS optimum_count,
    count(*) FILTER (sink_count = 1) AS exclusive_count,
    count(*) OVER () AS funnel_count
FROM funnel_rows
JOIN lon_optima ON lon_optima.optimum = funnel_rows.sink
GROUP BY sink
ORDER BY sink
LIMIT $row_limit
