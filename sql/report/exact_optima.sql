-- One row per LONN, as the input of funnel_nodes.sql. Its size is the expected size of its basin.
SELECT network AS optimum, level, fitness, expected_size AS size
FROM basins
JOIN networks USING (network)
