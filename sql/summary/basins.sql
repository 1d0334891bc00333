-- One row for each of the $row_limit best LONNs, with its basin.
SELECT network, fitness, is_global, size_exact, reach_exact, expected_size
FROM basins
JOIN networks USING (network)
WHERE is_lonn
ORDER BY network
LIMIT $row_limit
