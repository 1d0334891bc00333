-- One row: the settings that change what a name or a comparison means, and the tables and views that a name can mean.
SELECT
    current_database() = 'memory' AND current_setting('search_path') IN ('', 'main', 'memory.main'),
    current_setting('default_collation') <> '',
    list((lower(name), temporary, comment))
FROM (
    SELECT table_name AS name, temporary, comment, database_name, schema_name FROM duckdb_tables()
    UNION ALL
    SELECT view_name, temporary, comment, database_name, schema_name FROM duckdb_views() WHERE NOT internal
)
WHERE database_name IN ('memory', 'temp') AND schema_name = 'main'
