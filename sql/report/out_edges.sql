-- One row per optimum up to number $last_number: the count of its edges in $edge_view, and the $item_count heaviest.
SELECT
    source AS number,
    count(*) AS total_count,
    list(target ORDER BY weight DESC, target)[:$item_count] AS targets,
    list(weight ORDER BY weight DESC)[:$item_count] AS weights
FROM query_table($edge_view) AS edges (landscape, source, target, weight)
WHERE source <= $last_number
GROUP BY source
