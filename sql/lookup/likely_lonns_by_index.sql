-- One row for each requested policy index, with the LONN in which hill climbing from it most probably ends.
-- stored_rows scans the attraction table. Probabilities within the solver's error are tied, and the best LONN wins.
WITH likeliest AS (
    SELECT requested.request_index, stored_rows.network, stored_rows.probability
    FROM stored_rows
    JOIN requested ON stored_rows.policy_index = requested.lookup_key
    QUALIFY probability > max(probability) OVER (PARTITION BY request_index) - 1e-12
)
SELECT request_index, min(network) AS network, arg_min(probability, network) AS probability
FROM likeliest
GROUP BY request_index
