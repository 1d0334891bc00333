-- One row for each requested policy index that is in a network, with that network. stored_rows scans the members
-- table, which is run-length encoded: a row covers the indices from first_index to first_index + policies - 1.
SELECT requested.request_index, runs.network AS stored_value
FROM requested
ASOF JOIN (
    -- The join sorts its input, so the runs outside the range of the requested indices are filtered out first.
    FROM stored_rows
    WHERE first_index <= (SELECT max(lookup_key) FROM requested)
        AND first_index + policies > (SELECT min(lookup_key) FROM requested)
) AS runs ON requested.lookup_key >= runs.first_index
WHERE requested.lookup_key < runs.first_index + runs.policies
