-- One row: the number of fitness values at which the stored records and the stored distribution disagree.
-- Records whose score, $sign * fitness, is below $min_score form one group with a NULL fitness, as in the
-- distribution of a summit. $min_score is NULL for a complete landscape.
WITH floored_records AS (
    SELECT if($sign * fitness < $min_score::DOUBLE, NULL, fitness) AS fitness, completed
    FROM policies
),
record_counts AS (
    SELECT
        fitness,
        count(*) AS policy_count,
        count(*) FILTER (NOT completed AND fitness IS NOT NULL) AS non_completing_count
    FROM floored_records
    GROUP BY fitness
),
distribution_counts AS (
    SELECT
        fitness,
        sum(size) AS policy_count,
        coalesce(sum(size) FILTER (outcome = 'non-completing'), 0) AS non_completing_count
    FROM distribution
    GROUP BY fitness
)
SELECT count(*) AS mismatch_count
FROM record_counts
FULL JOIN distribution_counts ON record_counts.fitness IS NOT DISTINCT FROM distribution_counts.fitness
WHERE (record_counts.policy_count, record_counts.non_completing_count)
    IS DISTINCT FROM (distribution_counts.policy_count, distribution_counts.non_completing_count)
