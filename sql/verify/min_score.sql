-- One row: the lowest score in the stored distribution. A score is $sign * fitness, and is always maximised.
SELECT min($sign * fitness) AS min_score
FROM distribution
