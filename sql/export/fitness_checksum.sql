-- One row per landscape: a checksum by which ingest detects whether an exported fitness column has been changed since.
SELECT landscape, kahan_sum(if(isinf(fitness), 0, fitness) * (policy_index % 97 + 1)) AS fitness_check
FROM policies
GROUP BY landscape
