-- One row per listed network and side: the count of its better or worse neighbours, and the $item_count best of them.
WITH pairs AS (
    SELECT source AS number, 'better' AS side, target AS neighbour
    FROM network_edges
    WHERE source IN (SELECT network FROM listed)
    UNION ALL
    SELECT target, 'worse', source
    FROM network_edges
    WHERE target IN (SELECT network FROM listed)
)
SELECT number, side, count(*) AS total_count, min(neighbour, $item_count) AS targets
FROM pairs
GROUP BY number, side
