"""Writes the SQL script that gives any DuckDB client the views of a warehouse, with no Python behind them.

Plain SQL cannot warn at query time. So the script leaves out what is unreadable now, says in each view's comment what
that view omits, and checks the hash of every file when it runs. It is one transaction: if a file fails, no view exists.
"""

import json
import warnings
from collections.abc import Sequence
from datetime import UTC, datetime

from polyland.errors import PolylandWarning
from polyland.execution.resources import Resources
from polyland.spaces.counts import expand_power_product
from polyland.store import view_branches, views
from polyland.store.catalog import Catalog, LandscapeSnapshot, retry_on_concurrent_write
from polyland.store.database import Connection, escape_path, load_sql, open_connection, quote_literal
from polyland.store.macros import build_macro_statements
from polyland.store.querying import saved_views
from polyland.store.scans import build_empty_query, build_table_scan, prepend_ctes
from polyland.store.schema import MACRO_INPUT, MACRO_INPUT_NAME, VIEWS
from polyland.store.view_availability import ViewAvailabilityCheck, has_view_rows
from polyland.version import __version__


@retry_on_concurrent_write
def build_schema_script(catalog: Catalog, resources: Resources) -> str:
    """Return the script. A corrupt landscape, or an invalid saved view, is left out of it with a warning."""
    snapshots = _select_intact_snapshots(catalog)
    statements = []
    with open_connection(catalog.root, resources) as connection:
        statements += _build_function_statements(connection, snapshots)
        for view_name, schema in VIEWS.items():
            included_snapshots = [snapshot for snapshot in snapshots if has_view_rows(view_name, snapshot)]
            first_branch = build_empty_query(schema.columns)
            statements.append(views.build_view_statement(view_name, first_branch, included_snapshots))
        macro_snapshots = [snapshot for snapshot in snapshots if has_view_rows(MACRO_INPUT_NAME, snapshot)]
        statements += build_macro_statements(macro_snapshots, build_empty_query(MACRO_INPUT.columns))
        saved_statements = _build_saved_view_statements(connection, catalog, statements)

    landscape_names = [snapshot.name for snapshot in snapshots]
    caveat_by_view = {name: ViewAvailabilityCheck(name, snapshots).describe_caveats(landscape_names) for name in VIEWS}
    comment_statements = views.build_comment_statements(VIEWS, caveat_by_view)
    transaction = ["BEGIN", *_build_hash_statements(snapshots), *statements, *comment_statements, "COMMIT"]
    header = (
        f"-- The views of a polyland warehouse as it was at {datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC, for DuckDB 2.0 "
        f"or later. Written by polyland {__version__}.\n"
        "-- They show no later change: for that, run polyland schema again. If a file has changed, this script fails.\n"
        "-- SELECT view_name, comment FROM duckdb_views() says which landscapes a view omits or holds only in part.\n"
    )
    return header + "".join(f"{statement.rstrip()};\n" for statement in [*transaction, *saved_statements])


def _select_intact_snapshots(catalog: Catalog) -> list[LandscapeSnapshot]:
    """Return the landscapes whose files all match their hashes, and warn about the others and about stale ones."""
    snapshots = []
    for entry in catalog.list_entries():
        if not isinstance(entry, LandscapeSnapshot):
            message = f"Omitted from the schema: {entry.message}"
        elif entry.is_corrupt(*entry.manifest.tables):
            message = f"Omitted from the schema: '{entry.name}' is corrupt. polyland verify names the files."
        else:
            message = entry.staleness_message
            snapshots.append(entry)
        if message:
            warnings.warn(message, PolylandWarning, stacklevel=1)
    return snapshots


def _build_hash_statements(snapshots: Sequence[LandscapeSnapshot]) -> list[str]:
    """Return the statement that fails unless every file has its hash, or none if there is no file."""
    expected_files = []
    for snapshot in snapshots:
        for table, files in snapshot.manifest.tables.items():
            for path, file in zip(snapshot.get_paths(table), files, strict=True):
                expected_files.append({"filename": path, "hash": file.sha256})
    if not expected_files:
        return []
    paths = quote_literal(escape_path(file["filename"]) for file in expected_files)
    structure = quote_literal('[{"filename": "VARCHAR", "hash": "VARCHAR"}]')
    expected_json = quote_literal(json.dumps(expected_files))
    ctes = {
        "expected": f"SELECT unnest(from_json({expected_json}, {structure}), recursive := true)",
        "actual": f"SELECT filename, sha256(content) AS hash FROM read_blob({paths})",
    }
    return [f"SET VARIABLE polyland_verified_files = ({prepend_ctes(ctes, load_sql('verify/hashes'))})"]


def _build_function_statements(connection: Connection, snapshots: list[LandscapeSnapshot]) -> list[str]:
    """Return the statements that stand for the Python function of the view ``behaviours``, if that calls it.

    DuckDB cannot multiply long integers, so the script lists the digits of every stored product of powers.
    """
    power_snapshots = view_branches.select_power_product_snapshots("behaviours", snapshots)
    scan = build_table_scan(power_snapshots, ["behaviours"], {"size_exact": "VARCHAR"})
    if not any(has_view_rows("behaviours", snapshot) for snapshot in power_snapshots):
        return []
    rows = connection.execute(
        f"SELECT DISTINCT size_exact FROM ({scan}) WHERE size_exact LIKE '%^%' ORDER BY 1"
    ).fetchall()
    products = [product for (product,) in rows]
    digits = [expand_power_product(product) for product in products]
    return [
        "CREATE SCHEMA IF NOT EXISTS polyland",
        f"CREATE OR REPLACE TABLE polyland.powers AS SELECT unnest({quote_literal(products)}::VARCHAR[]) AS product, "
        f"unnest({quote_literal(digits)}::VARCHAR[]) AS digits",
        f"CREATE OR REPLACE MACRO {view_branches.EXPAND_POWERS_FUNCTION}(size_text) AS "
        "coalesce((SELECT digits FROM polyland.powers WHERE product = size_text), size_text)",
    ]


def _build_saved_view_statements(connection: Connection, catalog: Catalog, built_in_statements: list[str]) -> list[str]:
    """Return the statements that create the saved views which are valid now, each after those that it reads."""
    query_by_name = saved_views.read_views(catalog.root)
    if not query_by_name:
        return []
    for statement in built_in_statements:
        connection.execute(statement)
    statements = []
    for name in saved_views.sort_views(connection, query_by_name, {name.lower() for name in query_by_name}):
        with saved_views.warn_if_invalid(name):
            query = saved_views.validate_view_query(connection, query_by_name[name])
            statement = saved_views.build_view_statement(name, query)
            connection.execute(statement)
            statements.append(statement)
    return statements
