-- One row per ordered pair of neighbours, of a table that is too large to index and so stores each pair once.
-- The entry is the length of the two policies' common prefix, which is found by bisection.
WITH moves AS (
    SELECT
        pairs.*,
        left_record.policy AS left_policy,
        right_record.policy AS right_policy,
        list_reduce(
            [1::BIGINT << bit FOR bit IN range(16, -1, -1)],
            lambda prefix_length, step: if(
                prefix_length + step < length(left_policy)
                    AND starts_with(right_policy, left_policy[:prefix_length + step]),
                prefix_length + step,
                prefix_length
            ),
            0::BIGINT
        ) AS entry
    FROM pairs
    JOIN records AS left_record USING (landscape, policy_index)
    JOIN records AS right_record
        ON right_record.landscape = pairs.landscape AND right_record.policy_index = pairs.neighbour_index
)

SELECT
    landscape,
    if(is_reversed, moves.neighbour_index, moves.policy_index) AS policy_index,
    if(is_reversed, moves.policy_index, moves.neighbour_index) AS neighbour_index,
    entry,
    if(is_reversed, left_policy, right_policy)[entry + 1] AS letter
FROM (SELECT *, unnest([false, true]) AS is_reversed FROM moves) AS moves
