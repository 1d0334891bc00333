-- One row per LONN of one landscape, with the sinks that it reaches as text, for a format that has no lists.
SELECT
    landscape,
    network,
    any_value(node) AS node,
    bool_or(sink = node) AS is_sink,
    count(*) AS sink_count,
    string_agg(sink, ' ' ORDER BY sink) AS sinks
FROM funnels
GROUP BY landscape, network
