-- The stored fitness of a policy: that of its record, or else of its behaviour.
-- The last branch has no rows. It makes DuckDB validate the policy even where both tables are empty.
CREATE OR REPLACE MACRO get_fitness(landscape_name, policy_text) AS (
    WITH polyland_request AS MATERIALIZED (FROM polyland.parse_policy(landscape_name, policy_text))
    SELECT max(stored_fitness)
    FROM (
        SELECT stored_fitness
        FROM polyland_request
        JOIN polyland.records ON stored_landscape = request_landscape AND stored_index = request_index
        WHERE stored_landscape = landscape_name
        UNION ALL
        SELECT stored_fitness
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
