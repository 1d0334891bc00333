-- One row per neutral network. Its smallest policy is stored as letters, or as an index.
SELECT
    landscape,
    network,
    fitness,
    size,
    coalesce(size_exact, size::BIGINT::VARCHAR) AS size_exact,
    share,
    completing_share,
    is_lonn,
    is_global,
    coalesce(representative, policy_from_index) AS representative,
    level
FROM stored
