-- One row per policy, with its level: for an export in which two levels share one double.
SELECT policies.*, level
FROM policies
LEFT JOIN members USING (landscape, policy_index)
LEFT JOIN networks USING (landscape, network)
ORDER BY policy_index
