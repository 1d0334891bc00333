-- One row per edge between two of the listed networks.
WITH listed AS (
    SELECT unnest($networks) AS network
)
SELECT source, target
FROM network_edges
WHERE source IN (FROM listed) AND target IN (FROM listed)
ORDER BY source, target
