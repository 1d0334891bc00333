-- Pointer jumping: points each hooked component to its parent's parent. Each pass halves the distance to the root.
-- The result is the number of rows that changed.
UPDATE hooks
SET label = parents.label
FROM hooks AS parents
WHERE hooks.label = parents.component
