-- One row per policy. Its letters are stored only where they do not follow from its index.
SELECT landscape, policy_index, coalesce(policy, policy_from_index) AS policy, fitness, completed
FROM stored
