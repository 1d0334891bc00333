"""The user's own SQL: its analysis, its execution, saved views, and the script for other DuckDB clients."""
