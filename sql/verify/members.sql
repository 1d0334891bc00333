-- One row: the number of runs of members that are not in both of the files $stored_path and $recomputed_path.
WITH run_occurrences AS (
    SELECT first_index, policies, network, count(*) AS occurrence_count
    FROM read_parquet([$stored_path, $recomputed_path], hive_partitioning = false)
    GROUP BY ALL
)
SELECT count(*) AS mismatch_count
FROM run_occurrences
WHERE occurrence_count <> 2
