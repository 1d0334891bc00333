-- One row per run of consecutive policies of one fitness. Records below a floor are in no network, and are runs of 1.
SELECT landscape, first_index, policies AS run_length, fitness, is_global AS is_optimal
FROM stored_members
JOIN stored_networks USING (landscape, network)
UNION ALL
SELECT landscape, policy_index, 1, fitness, false
FROM summit_records
JOIN (
    SELECT landscape, min(fitness) AS min_fitness, max(fitness) AS max_fitness
    FROM stored_networks
    GROUP BY landscape
) USING (landscape)
WHERE fitness NOT BETWEEN min_fitness AND max_fitness
