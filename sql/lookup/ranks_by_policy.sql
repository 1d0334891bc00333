-- One row for each requested policy that a ranked table contains, with its rank. stored_rows scans the policies table.
-- A table is ranked if its space is too large to index. Its policy_index is then the rank among its rows.
SELECT requested.request_index, stored_rows.policy_index AS stored_value
FROM stored_rows
JOIN requested ON stored_rows.policy = requested.lookup_key
