-- One row per landscape in which two levels have the same fitness as a double.
SELECT landscape
FROM networks
GROUP BY landscape
HAVING count(DISTINCT fitness) < max(level)
