-- Hooking: one row per component that has a smaller neighbour, pointing to the smallest. The pointers form a forest.
CREATE OR REPLACE TEMP TABLE hooks AS
SELECT greatest(source, target) AS component, min(least(source, target)) AS label
FROM edges
WHERE source <> target
GROUP BY ALL
