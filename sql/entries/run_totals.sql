-- The totals of each entry and letter over runs of policies, in time that follows the runs and not the policies.
-- The index is split into blocks of block_size. The entries above that stride depend only on the block, and the others
-- only on the offset in it. So the runs are first merged in each of those two ways, which leaves few.
WITH sized_runs AS NOT MATERIALIZED (
    SELECT runs.*, block_size, if(isfinite(fitness), fitness, 0) AS finite_fitness
    FROM runs
    JOIN spaces USING (landscape)
),

run_blocks AS (
    SELECT *, unnest(range(first_index - first_index % block_size, first_index + run_length, block_size)) AS block_start
    FROM sized_runs
),

projected_runs AS (
    SELECT
        * REPLACE (block_start AS first_index, 1 AS run_length),
        true AS is_by_block,
        least(first_index + run_length - block_start, block_size) - greatest(first_index - block_start, 0)
            AS multiplicity
    FROM run_blocks
    UNION ALL BY NAME
    SELECT * REPLACE (first_index % block_size AS first_index), false AS is_by_block, 1 AS multiplicity
    FROM sized_runs
),

merged_runs AS (
    SELECT
        landscape,
        is_by_block,
        first_index,
        first_index + run_length AS run_end,
        sum(multiplicity)::DOUBLE AS weight,
        fsum(multiplicity * finite_fitness) AS fitness_sum,
        sum(if(is_optimal, multiplicity, 0))::DOUBLE AS optimal_weight,
        min(fitness) AS min_fitness,
        max(fitness) AS max_fitness
    FROM projected_runs
    GROUP BY ALL
),

entry_strides AS (
    SELECT *, length(alphabet) AS radix, stride >= block_size AS is_by_block
    FROM (
        SELECT
            landscape,
            block_size,
            unnest(range(length)) AS entry,
            unnest(list_resize(alphabets, length, alphabets[1])) AS alphabet,
            unnest(strides) AS stride
        FROM spaces
    )
),

run_digits AS (
    SELECT
        *,
        stride * radix AS period,
        unnest(range(first_index // stride, least((run_end - 1) // stride + 1, first_index // stride + radix))) % radix
            AS digit
    FROM merged_runs
    JOIN entry_strides USING (landscape, is_by_block)
),

digit_counts AS (
    -- Of the indices below x, x // period * stride + clamp(x % period - digit * stride, 0, stride) have the digit.
    SELECT
        *,
        (run_end // period - first_index // period) * stride
            + least(greatest(run_end % period - digit * stride, 0), stride)
            - least(greatest(first_index % period - digit * stride, 0), stride) AS policy_count
    FROM run_digits
)

SELECT
    landscape,
    entry,
    any_value(alphabet)[digit + 1] AS letter,
    fsum(weight * policy_count) AS weight,
    fsum(fitness_sum * policy_count) AS fitness_sum,
    fsum(optimal_weight * policy_count) AS optimal_weight,
    min(min_fitness) AS min_fitness,
    max(max_fitness) AS max_fitness
FROM digit_counts
GROUP BY landscape, entry, digit
