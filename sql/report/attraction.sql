-- One row per listed network: the count of the LONNs in which hill climbing from a random member
-- can end, and the $item_count most likely, with their probabilities.
WITH totals AS (
    SELECT members.network AS number, attraction.network AS lonn, fsum(probability) AS total
    FROM members
    JOIN attraction USING (policy_index)
    WHERE members.network IN (SELECT network FROM listed)
    GROUP BY ALL
),
shares AS (
    SELECT number, lonn, total / sum(total) OVER (PARTITION BY number) AS weight
    FROM totals
)
SELECT
    number,
    count(*) AS total_count,
    list(lonn ORDER BY weight DESC, lonn)[:$item_count] AS targets,
    list(weight ORDER BY weight DESC)[:$item_count] AS weights
FROM shares
GROUP BY number
