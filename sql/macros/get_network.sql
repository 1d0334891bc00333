-- The network of a policy: that of its run of members, or else of its behaviour.
-- The last branch has no rows. It makes DuckDB validate the policy even where both tables are empty.
CREATE OR REPLACE MACRO get_network(landscape_name, policy_text) AS (
    WITH polyland_request AS MATERIALIZED (FROM polyland.parse_policy(landscape_name, policy_text))
    SELECT max(stored_network)
    FROM (
        SELECT stored_network
        FROM (SELECT *, unnest(range(0, 33, 4)) AS request_shift FROM polyland_request) AS polyland_buckets
        JOIN polyland.run_buckets
            ON stored_landscape = request_landscape
            AND stored_shift = request_shift
            AND stored_bucket = request_index >> request_shift
            AND request_index BETWEEN stored_first_index AND stored_last_index
        WHERE stored_landscape = landscape_name
        UNION ALL
        SELECT stored_network
        FROM polyland_request
        JOIN polyland.pattern_blocks ON block_landscape = request_landscape AND request_policy LIKE block_pattern
        JOIN polyland.patterns
            ON stored_landscape = request_landscape AND stored_block = block_number AND request_policy LIKE stored_pattern
        WHERE stored_landscape = landscape_name AND block_landscape = landscape_name
        UNION ALL
        SELECT NULL
        FROM polyland_request
        WHERE request_policy = ''
    )
)
