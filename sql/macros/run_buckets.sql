-- One row per run of members and bucket that it touches, so that an equality join finds the run of an index.
-- A run's buckets have 2^shift indices, which is 1 to 16 times its length. So it touches at most two, and few share one.
SELECT
    landscape AS stored_landscape,
    network AS stored_network,
    first_index AS stored_first_index,
    first_index + policies - 1 AS stored_last_index,
    4 * ceil(log2(policies) / 4)::BIGINT AS stored_shift,
    unnest(range(first_index >> stored_shift, (stored_last_index >> stored_shift) + 1)) AS stored_bucket
FROM stored
