-- One row per level and outcome, best first. The input, network_outcomes, has one row per network and outcome.
-- A count of policies is in size or, where it may exceed 2^53, as text in size_exact. The other column is NULL.
SELECT
    level,
    any_value(fitness) AS fitness,
    is_non_completing,
    sum(size)::BIGINT AS size,
    sum(size_exact::BIGNUM)::VARCHAR AS size_exact
FROM network_outcomes
GROUP BY level, is_non_completing
ORDER BY level, is_non_completing
