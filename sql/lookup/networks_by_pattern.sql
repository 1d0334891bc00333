-- One row for each requested pattern that is stored, with its network. stored_rows scans the behaviours table.
SELECT requested.request_index, stored_rows.network AS stored_value
FROM stored_rows
JOIN requested ON stored_rows.pattern = requested.lookup_key
