-- One row per entry and letter, from the totals of the policies that have that letter there.
-- A total whose letter is not in the alphabet is of the wildcard, and is divided equally among the letters.
WITH sums AS (
    SELECT
        letters.*,
        fsum(weight / if(totals.letter = letters.letter, 1, radix)) AS weight,
        fsum(fitness_sum / if(totals.letter = letters.letter, 1, radix)) AS fitness_sum,
        fsum(optimal_weight / if(totals.letter = letters.letter, 1, radix)) AS optimal_weight,
        min(min_fitness) AS min_fitness,
        max(max_fitness) AS max_fitness
    FROM letters
    LEFT JOIN totals
        ON totals.landscape = letters.landscape
        AND totals.entry = letters.entry
        AND (totals.letter = letters.letter OR NOT contains(alphabet, totals.letter))
    GROUP BY ALL
)

SELECT
    landscape,
    entry,
    letter,
    observation,
    action,
    CASE
        WHEN NOT has_every_fitness THEN NULL
        WHEN isinf(min_fitness) THEN min_fitness
        WHEN isinf(max_fitness) THEN max_fitness
        -- The bounds keep rounding error out of the mean of equal values.
        ELSE least(greatest(fitness_sum / weight, min_fitness), max_fitness)
    END AS mean_fitness,
    if(sign < 0, min_fitness, max_fitness) AS best_fitness,
    coalesce(optimal_weight, 0) / fsum(optimal_weight) OVER (PARTITION BY landscape, entry) AS optimal_share
FROM sums
ORDER BY landscape, entry, digit
