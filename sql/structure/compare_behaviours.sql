-- One row per pair of networks and pattern size: the count of such patterns in which their behaviours overlap.
-- Input: leaf_overlaps (network_a, network_b, size_key), with one row per pattern. size_key identifies its size.
-- Network 0 represents the policies below a summit's floor, and sorts last.
SELECT network_a, network_b, size_key, count(*) AS pattern_count
FROM leaf_overlaps
GROUP BY network_a, network_b, size_key
ORDER BY network_a = 0, network_a, network_b = 0, network_b
