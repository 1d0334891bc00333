-- Gives each hooked component the label of its root, and leaves one edge per pair of roots that are still adjacent.
-- The result is the number of those edges.
UPDATE labels
SET label = hooks.label
FROM hooks
WHERE labels.label = hooks.component;

INSERT INTO labels
FROM hooks;

CREATE OR REPLACE TEMP TABLE edges AS
WITH relabelled AS (
    SELECT
        coalesce(source_hooks.label, edges.source) AS source_root,
        coalesce(target_hooks.label, edges.target) AS target_root
    FROM edges
    LEFT JOIN hooks AS source_hooks ON source_hooks.component = edges.source
    LEFT JOIN hooks AS target_hooks ON target_hooks.component = edges.target
)
SELECT DISTINCT least(source_root, target_root) AS source, greatest(source_root, target_root) AS target
FROM relabelled
WHERE source_root <> target_root
