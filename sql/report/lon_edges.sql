-- One row per edge between two distinct LONNs up to number $last_network.
SELECT source, target, weight
FROM lon_edges
WHERE source <= $last_network AND target <= $last_network AND source != target
ORDER BY source, target
