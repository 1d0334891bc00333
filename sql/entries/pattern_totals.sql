-- The totals of each entry and letter, the wildcard included, over patterns.
-- The share of an optimal pattern can underflow, so these are weighted apart, relative to the largest of them.
WITH optimal_patterns AS (
    SELECT
        landscape,
        pattern,
        fitness,
        list_sum(
            list_transform(
                list_zip(string_split(pattern, ''), list_resize(alphabets, length, alphabets[1])),
                lambda pair: if(contains(pair[2], pair[1]), log2(length(pair[2])), 0)
            )
        ) AS fixed_bits
    FROM patterns
    JOIN spaces USING (landscape)
    WHERE is_optimal
),

weighted_patterns AS (
    SELECT landscape, pattern, fitness, weight, 0::DOUBLE AS optimal_weight
    FROM patterns
    UNION ALL
    SELECT landscape, pattern, fitness, 0, pow(2, min(fixed_bits) OVER (PARTITION BY landscape) - fixed_bits)
    FROM optimal_patterns
),

pattern_letters AS (
    SELECT
        * EXCLUDE (pattern),
        if(isfinite(fitness), fitness * weight, 0) AS weighted_fitness,
        unnest(range(length(pattern))) AS entry,
        unnest(string_split(pattern, '')) AS letter
    FROM weighted_patterns
)

SELECT
    landscape,
    entry,
    letter,
    fsum(weight) AS weight,
    fsum(weighted_fitness) AS fitness_sum,
    fsum(optimal_weight) AS optimal_weight,
    min(fitness) AS min_fitness,
    max(fitness) AS max_fitness
FROM pattern_letters
GROUP BY ALL
