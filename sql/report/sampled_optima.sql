-- One row per sampled optimum, as the input of funnel_nodes.sql.
SELECT optimum, level, fitness, visit_count AS size
FROM sampled_optima
