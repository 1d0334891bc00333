"""The parts from which the queries of the views are assembled: scans of stored tables, literal rows and CTEs."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from polyland.limits import MIN_LONG_POLICY_LENGTH
from polyland.store.catalog import LandscapeSnapshot
from polyland.store.database import build_scan_query, load_sql, quote_literal

_PATTERN_RUN_COLUMNS = {"run_letters": "VARCHAR", "run_lengths": "INTEGER[]"}
"""The columns that a file of ``behaviours`` may have instead of ``pattern``."""


def build_table_scan(
    snapshots: Iterable[LandscapeSnapshot],
    tables: Sequence[str],
    column_types: dict[str, str],
    has_row_positions: bool = False,
) -> str:
    """Return a query over the files of ``tables`` in all ``snapshots``, with the column ``landscape`` first.

    ``has_row_positions`` is as for ``build_scan_query``. If there is no file, the query has no rows.
    """
    paths = []
    row_count = 0
    has_long_policies = False
    for snapshot in snapshots:
        has_long_policies |= snapshot.manifest.problem.length >= MIN_LONG_POLICY_LENGTH
        for table in tables:
            paths += snapshot.get_paths(table)
            row_count += snapshot.manifest.count_rows(table)
    if paths and has_long_policies and "pattern" in column_types:
        scan_query = build_scan_query(paths, column_types | _PATTERN_RUN_COLUMNS, row_count, has_row_positions)
        return prepend_ctes({"scanned": scan_query}, load_sql("views/run_length_patterns"))
    if paths:
        return build_scan_query(paths, column_types, row_count, has_row_positions)
    if has_row_positions:
        column_types = column_types | {"file_part": "BIGINT", "file_row_number": "BIGINT"}
    return build_empty_query(column_types)


def build_empty_query(column_types: Mapping[str, str]) -> str:
    """Return a query that has the column ``landscape``, the given columns, and no rows."""
    all_types = {"landscape": "VARCHAR", **column_types}
    columns = ", ".join(f"NULL::{sql_type} AS {name}" for name, sql_type in all_types.items())
    return f"SELECT {columns} LIMIT 0"


def build_literal_query(rows: Sequence[Mapping[str, Any]], column_types: Mapping[str, str]) -> str:
    """Return a query that holds ``rows`` as one JSON literal, which parses much faster than VALUES.

    Its first column is ``landscape``. A key that a row lacks is NULL.
    """
    rows_json = quote_literal(json.dumps(rows))
    structure_json = quote_literal(json.dumps([{"landscape": "VARCHAR", **column_types}]))
    return f"SELECT literal_row.* FROM (SELECT unnest(from_json({rows_json}, {structure_json})) AS literal_row)"


def prepend_ctes(query_by_alias: Mapping[str, str], query: str) -> str:
    """Return ``query`` with common table expressions. They are not materialised, so that filters reach the scans."""
    ctes = ", ".join(f"{alias} AS NOT MATERIALIZED ({cte}\n)" for alias, cte in query_by_alias.items())
    return f"WITH {ctes} FROM ({query}\n)"


def union_queries(queries: Iterable[str]) -> str:
    """Join the queries with UNION ALL. A line break follows each, since it may end in a comment."""
    return " UNION ALL ".join(f"({query}\n)" for query in queries)
