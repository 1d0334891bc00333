-- One row: the number of networks that are global optima, and the number of their policies.
SELECT count(*) AS optimum_count, sum(size) AS policy_count
FROM networks
WHERE is_global
