-- edges: one row per pair of neighbouring components of equal fitness, in any order. Duplicates and self-loops are allowed.
-- labels: one row per component that is not the smallest of its network. Its label is that smallest component.
CREATE TEMP TABLE edges (source BIGINT, target BIGINT);
CREATE TEMP TABLE labels (component BIGINT, label BIGINT);
