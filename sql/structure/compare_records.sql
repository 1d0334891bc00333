-- One row per pair of networks that share policies, with the count of those policies, from two landscapes' records.
-- Input: the views policies_a, members_a, policies_b and members_b. A network is NULL below a summit's floor.
WITH networks_by_policy_a AS (
    SELECT policy, network AS network_a
    FROM policies_a
    LEFT JOIN members_a USING (policy_index)
),
networks_by_policy_b AS (
    SELECT policy, network AS network_b
    FROM policies_b
    LEFT JOIN members_b USING (policy_index)
)
SELECT network_a, network_b, count(*)::DOUBLE AS size, count(*)::VARCHAR AS size_exact
FROM networks_by_policy_a
JOIN networks_by_policy_b USING (policy)
GROUP BY network_a, network_b
ORDER BY network_a, network_b
