-- One row for each of the $row_limit best LONNs of finite fitness, with the count of all LONNs.
SELECT network, fitness, is_global, representative, expected_size, reach_exact, count(*) OVER () AS lonn_count
FROM basins
JOIN networks USING (network)
QUALIFY isfinite(fitness)
ORDER BY network
LIMIT $row_limit
