-- One row per landscape: its counts of levels, networks, LONNs and global optima, its best fitness, and the number of
-- policies with that fitness.
SELECT
    landscape,
    max(level) AS levels,
    count(*) AS networks,
    count(*) FILTER (is_lonn) AS lonns,
    count(*) FILTER (is_global) AS global_optima,
    any_value(fitness) FILTER (is_global) AS best_fitness,
    sum(if(is_global, size_exact, NULL)::BIGNUM)::VARCHAR AS best_size
FROM networks
GROUP BY landscape
