-- One row per behaviour, of a landscape whose long sizes are stored as products of powers, such as 4^9990.
SELECT * EXCLUDE (policy_from_index) REPLACE (polyland_expand_powers(size_exact) AS size_exact)
FROM stored
