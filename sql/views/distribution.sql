-- One row per level and outcome. The digits of a size are stored only where a DOUBLE may lose them.
SELECT landscape, fitness, outcome, size, coalesce(size_exact, size::BIGINT::VARCHAR) AS size_exact, share, level
FROM stored
