-- One row: the expected number of policies from which hill climbing ends in a global optimum.
SELECT sum(expected_size ORDER BY network) AS expected_size
FROM basins
JOIN networks USING (network)
WHERE is_global
