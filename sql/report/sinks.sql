-- One row per optimum up to number $last_number: the count of its sinks in $funnel_view, and the $item_count best.
SELECT number, count(*) AS total_count, min(sink, $item_count) AS targets, bool_or(sink = node) AS is_sink
FROM query_table($funnel_view) AS funnel_view (landscape, number, sink, node)
WHERE number <= $last_number
GROUP BY number
