-- One row: the number of rows of the view $view_name, which spans two landscapes, that are not in both.
WITH row_occurrences AS (
    SELECT * EXCLUDE (landscape), count(*) AS occurrence_count
    FROM query_table($view_name)
    GROUP BY ALL
)
SELECT count(*) AS mismatch_count
FROM row_occurrences
WHERE occurrence_count <> 2
