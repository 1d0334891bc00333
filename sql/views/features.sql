-- One row per landscape. The manifest supplies the metrics that need no analysis, and metric_columns the others.
SELECT * REPLACE (
    coalesce(manifest_networks, networks) AS networks,
    coalesce(manifest_lonns, lonns) AS lonns,
    coalesce(manifest_best_fitness, best_fitness) AS best_fitness
)
FROM manifests
LEFT JOIN metric_columns USING (landscape)
