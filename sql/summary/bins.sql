-- One row per outcome and equal-width bin, best first. The bin count is $bin_count; NULL means one bin per level.
-- The row of the policies below a summit's floor comes last.
WITH fitness_range AS (
    SELECT min(fitness) AS minimum, max(fitness) AS maximum
    FROM distribution
    WHERE isfinite(fitness)
),
binned AS (
    SELECT
        distribution.*,
        CASE
            -- An infinite fitness has a bin of its own.
            WHEN isinf(fitness) THEN -1
            -- The maximum belongs to the last bin.
            ELSE least(floor((fitness - minimum) / nullif(maximum - minimum, 0) * $bin_count), $bin_count - 1)
        END AS bin_index
    FROM distribution
    CROSS JOIN fitness_range
)
SELECT min(fitness) AS lowest, max(fitness) AS highest, outcome, sum(size_exact::BIGNUM)::VARCHAR AS size_exact
FROM binned
GROUP BY outcome, if($bin_count IS NULL, level, bin_index)
ORDER BY min(level), outcome = 'non-completing'
