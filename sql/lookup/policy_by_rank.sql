-- At most one row: the letters of the policy whose index is $rank.
SELECT policy
FROM policies
WHERE policy_index = $rank
