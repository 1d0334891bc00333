-- One row per algorithm. The fields of _RunTotals, in polyland/analysis/search/runtimes.py, follow these columns.
-- residual_deviation gives the standard error of the ratio estimator, which divides all evaluations by the successes.
WITH ratios AS (
    SELECT algorithm, sum(evaluations) / greatest(count(*) FILTER (solved), 1) AS evaluations_per_success
    FROM search_runs
    GROUP BY algorithm
)
SELECT
    algorithm,
    count(*) AS run_count,
    count(*) FILTER (solved) AS success_count,
    sum(evaluations) AS evaluation_count,
    stddev_samp(evaluations - evaluations_per_success * solved::INTEGER) AS residual_deviation,
    $sign * max($sign * best_fitness) AS best_fitness
FROM search_runs
JOIN ratios USING (algorithm)
GROUP BY algorithm
