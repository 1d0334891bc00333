-- One row per optimal policy. Networks are numbered from the best, so the global optima are 1 to $optimum_count.
SELECT policy
FROM policies
SEMI JOIN (FROM members WHERE network <= $optimum_count) USING (policy_index)
