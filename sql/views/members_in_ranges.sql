-- The parts of the stored runs that lie in the disjoint ranges of indices from range_start to range_end - 1.
SELECT
    landscape,
    network,
    greatest(runs.first_index, range_start) AS first_index,
    least(runs.first_index + runs.policies, range_end) - greatest(runs.first_index, range_start) AS policies
FROM runs
JOIN ranges ON runs.first_index < range_end AND runs.first_index + runs.policies > range_start
