-- One row per pair of adjacent networks, sorted. source is the worse network, and target the better.
-- Input: unsorted_edges (source, target), which may contain duplicates.
-- Each edge is packed into one 64-bit sort key. Duplicates are consecutive after the sort, so comparing a row with its
-- predecessor is cheaper than a hash-based DISTINCT.
WITH sorted_edges AS (
    SELECT (source::BIGINT << 32) + target AS packed_edge
    FROM unsorted_edges
    ORDER BY packed_edge
)
SELECT
    (packed_edge >> 32)::INTEGER AS source,
    (packed_edge & 4294967295)::INTEGER AS target -- The mask is 2^32 - 1.
FROM sorted_edges
QUALIFY packed_edge IS DISTINCT FROM lag(packed_edge) OVER ()
