-- One row for each of the $runs of $algorithm: its number, and the policy at which it ended.
SELECT run, best_policy
FROM search_runs
WHERE algorithm = $algorithm AND list_contains($runs::BIGINT[], run)
