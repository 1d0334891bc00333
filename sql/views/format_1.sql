-- One row per stored row of networks or distribution, with the level that format 1 lacks. There, no two share a double.
SELECT * EXCLUDE (row_position) REPLACE (dense_rank() OVER (PARTITION BY landscape ORDER BY sign * fitness DESC) AS level)
FROM (SELECT *, row_number() OVER () AS row_position FROM files, direction)
ORDER BY row_position
