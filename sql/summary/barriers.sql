-- One row for each of the $row_limit best LONNs, with its barrier.
SELECT network, fitness, saddle, joins, note, equal_saddle, equal_joins, equal_note
FROM barriers
JOIN networks USING (network)
WHERE is_lonn
ORDER BY network
LIMIT $row_limit
