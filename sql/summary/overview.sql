-- One row per landscape. The counts are NULL without networks, and best_fitness without a proof.
-- The fields of OverviewRow, in polyland/analysis/summary.py, follow the order of these columns.
SELECT
    landscape,
    kind,
    size_exact,
    direction,
    neighbourhood,
    horizon,
    has_records,
    is_estimated,
    best_fitness,
    networks,
    lonns,
    is_stale,
    coverage,
    floor,
    coalesce(best_fitness, unproven_fitness) AS best_found,
    is_slice
FROM landscapes
LEFT JOIN counts USING (landscape)
ORDER BY landscape
