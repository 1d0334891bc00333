-- One row for each of the $row_limit largest optimal behaviours, with the count of all optimal behaviours.
-- Networks are numbered best first, so the global optima are the first $global_optimum_count.
SELECT pattern, count(*) OVER () AS pattern_count
FROM behaviours
WHERE network <= $global_optimum_count
ORDER BY share DESC, pattern
LIMIT $row_limit
