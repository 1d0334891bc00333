-- One row per behaviour, or per policy of a table that is too large to index, with its weight in a mean.
SELECT stored_behaviours.landscape, pattern, stored_behaviours.fitness, share AS weight, is_global IS NOT NULL AS is_optimal
FROM stored_behaviours
LEFT JOIN (FROM stored_networks WHERE is_global) AS optima USING (landscape, network)
UNION ALL
SELECT landscape, policy, ranked_records.fitness, 1, ranked_records.fitness = best.fitness
FROM ranked_records
JOIN (FROM stored_networks WHERE network = 1) AS best USING (landscape)
