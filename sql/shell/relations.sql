-- One row for each table or view that a query can name without a qualifier: its name, kind and comment.
WITH relations AS (
    SELECT database_name, schema_name, table_name AS name, 'table' AS kind, comment FROM duckdb_tables()
    UNION ALL
    SELECT database_name, schema_name, view_name, 'view', comment FROM duckdb_views() WHERE NOT internal
)
SELECT name, kind, coalesce(comment, '') AS comment
FROM relations
WHERE database_name = 'temp' OR (database_name = current_database() AND schema_name = current_schema())
ORDER BY name
