-- One row for each requested policy index that has a record, with its fitness. stored_rows scans the policies table.
SELECT requested.request_index, stored_rows.fitness AS stored_value
FROM stored_rows
JOIN requested ON stored_rows.policy_index = requested.lookup_key
