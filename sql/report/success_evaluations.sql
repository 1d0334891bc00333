-- One row per algorithm with a successful run: quantiles of the evaluation counts of its successful runs.
SELECT algorithm, quantile_disc(evaluations, $quantiles::DOUBLE[]) AS evaluation_counts
FROM search_runs
WHERE solved
GROUP BY algorithm
