-- One row for each object that is in no database file, and so ends with the connection: its kind and name.
WITH objects AS (
    SELECT database_name, schema_name, 'table' AS kind, table_name AS name FROM duckdb_tables()
    UNION ALL
    SELECT database_name, schema_name, 'view', view_name FROM duckdb_views() WHERE NOT internal
    UNION ALL
    SELECT database_name, schema_name, 'macro', function_name FROM duckdb_functions()
    WHERE NOT internal AND function_type IN ('macro', 'table_macro')
    UNION ALL
    SELECT database_name, schema_name, 'type', type_name FROM duckdb_types() WHERE NOT internal
    UNION ALL
    SELECT database_name, schema_name, 'sequence', sequence_name FROM duckdb_sequences()
    UNION ALL
    SELECT database_name, schema_name, 'schema', schema_name FROM duckdb_schemas() WHERE schema_name <> 'main'
    AND NOT internal
)
SELECT DISTINCT kind, name
FROM objects
JOIN duckdb_databases() AS databases USING (database_name)
-- The schema polyland holds what the views need internally.
WHERE databases.path IS NULL AND schema_name <> 'polyland'
ORDER BY kind, name
