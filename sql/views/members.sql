-- One row per policy, from runs of consecutive policies in one network.
-- Runs are first split into short chunks, so that no list is long.
WITH chunks AS (
    SELECT
        landscape,
        network,
        first_index + policies AS run_end,
        unnest(range(first_index, first_index + policies, 2048)) AS chunk_start
    FROM stored
)
SELECT landscape, unnest(range(chunk_start, least(chunk_start + 2048, run_end))) AS policy_index, network
FROM chunks
