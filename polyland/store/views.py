"""Creates the public views and the macros from manifests.

A view is a union of branches: those of ``view_branches``, which read the files, and one without rows. That one fixes
the column types and, where a landscape is omitted or stale, reports it at query time (``view_availability``).
"""

from collections.abc import Iterable, Mapping, Sequence

from polyland.errors import StoreError
from polyland.spaces.counts import expand_power_product
from polyland.store import view_branches
from polyland.store.catalog import CatalogEntry, LandscapeSnapshot
from polyland.store.database import Connection, quote_literal, register_text_function
from polyland.store.macros import build_macro_statements
from polyland.store.scans import build_empty_query, union_queries
from polyland.store.schema import MACRO_INPUT_NAME, MACROS, VIEWS
from polyland.store.view_availability import ViewAvailabilityCheck, find_view_error, has_view_rows, install_check_branch


class UnavailableViewError(StoreError):
    """A query asks only for landscapes that a view omits, or for one whose files are corrupt."""


def create_views(connection: Connection, entries: Sequence[CatalogEntry], view_names: Iterable[str]) -> None:
    """Create or replace views that span ``entries``. A corrupt landscape fails only the queries that read it."""
    for view_name in view_names:
        check = ViewAvailabilityCheck(view_name, entries)
        first_branch = _create_first_branch(connection, check)
        _register_functions(connection, view_name, check.included_snapshots)
        connection.execute(build_view_statement(view_name, first_branch, check.included_snapshots))
        connection.execute(f"COMMENT ON VIEW memory.main.{view_name} IS {quote_literal(check.schema.comment)}")


def create_macros(connection: Connection, entries: Sequence[CatalogEntry]) -> None:
    """Create or replace the macros, over ``entries``."""
    check = ViewAvailabilityCheck(MACRO_INPUT_NAME, entries)
    first_branch = _create_first_branch(connection, check)
    for statement in build_macro_statements(check.included_snapshots, first_branch):
        connection.execute(statement)


def build_view_statement(view_name: str, first_branch: str, snapshots: list[LandscapeSnapshot]) -> str:
    """Return the statement that creates a view: ``first_branch``, and the rows that each of ``snapshots`` has."""
    return f"CREATE OR REPLACE VIEW {view_name} AS {_build_union(view_name, first_branch, snapshots)}"


def _build_union(view_name: str, first_branch: str, snapshots: list[LandscapeSnapshot]) -> str:
    """Return the union of ``first_branch`` and the rows that each of ``snapshots`` has in the view."""
    return union_queries([first_branch, *view_branches.build_data_branches(view_name, snapshots)])


def build_comment_statements(
    view_names: Iterable[str], caveat_by_view: Mapping[str, str] = frozendict(), prefix: str = ""
) -> list[str]:
    """Return the statements that put comments on the named views, on their columns, and on the macros.

    A view's caveat, if it has one, follows its comment. ``prefix`` qualifies each name.
    """
    statements = []
    for view_name in view_names:
        schema = VIEWS[view_name]
        view_comment = f"{schema.comment} {caveat_by_view.get(view_name, '')}".rstrip()
        statements.append(f"COMMENT ON VIEW {prefix}{view_name} IS {quote_literal(view_comment)}")
        for column_name, comment in schema.column_comments.items():
            statements.append(f"COMMENT ON COLUMN {prefix}{view_name}.{column_name} IS {quote_literal(comment)}")
    for macro_name, comment in MACROS.items():
        statements.append(f"COMMENT ON MACRO {prefix}{macro_name} IS {quote_literal(comment)}")
    return statements


def build_narrowed_query(
    connection: Connection,
    view_name: str,
    entries: Sequence[CatalogEntry],
    *,
    is_all_read: bool,
    index_ranges: Sequence[range] | None,
) -> str:
    """Register a view's functions on ``connection``, and return its SQL over ``entries``.

    Args:
        connection: The connection that will run the query.
        view_name: A key of ``VIEWS``.
        entries: The landscapes. They must be all those that are stored, unless ``is_all_read`` is true.
        is_all_read: Whether the query is known to ask for each of them. They are then checked now, not at query time.
        index_ranges: If given, ``members`` holds only these disjoint ranges of ``policy_index``.

    Raises:
        UnavailableViewError: If the check fails now.
    """
    check = ViewAvailabilityCheck(view_name, entries)
    if is_all_read:
        first_branch = build_empty_query(check.schema.columns)
        error = check.check_query([entry.name for entry in entries]) if entries else None
        if error:
            raise UnavailableViewError(error)
    else:
        first_branch = _create_first_branch(connection, check)
    snapshots = check.included_snapshots
    if view_name == "members" and index_ranges is not None:
        return union_queries([first_branch, view_branches.build_member_range_branch(snapshots, index_ranges)])
    _register_functions(connection, view_name, snapshots)
    return _build_union(view_name, first_branch, snapshots)


def build_landscape_query(connection: Connection, snapshot: LandscapeSnapshot, view_name: str) -> str:
    """Verify a view's files, register its functions on ``connection``, and return its SQL for one landscape.

    Raises:
        StoreError: If one of the view's files is missing or corrupt.
    """
    error = find_view_error(view_name, snapshot)
    if error:
        raise StoreError(error)
    snapshots = [snapshot] if has_view_rows(view_name, snapshot) else []
    _register_functions(connection, view_name, snapshots)
    return _build_union(view_name, build_empty_query(VIEWS[view_name].columns), snapshots)


def create_landscape_views(connection: Connection, snapshot: LandscapeSnapshot, view_names: Sequence[str]) -> None:
    """Create or replace temporary views over one landscape, after verifying their files."""
    for view_name in view_names:
        query = build_landscape_query(connection, snapshot, view_name)
        connection.execute(f"CREATE OR REPLACE TEMP VIEW {view_name} AS {query}")


def _create_first_branch(connection: Connection, check: ViewAvailabilityCheck) -> str:
    """Return the branch that has no rows. It runs ``check`` at query time, if some query needs that."""
    if check.needs_query_check:
        return install_check_branch(connection, check)
    return build_empty_query(check.schema.columns)


def _register_functions(connection: Connection, view_name: str, snapshots: list[LandscapeSnapshot]) -> None:
    """Register the Python functions that the view's branches for ``snapshots`` call."""
    if view_branches.select_power_product_snapshots(view_name, snapshots):
        register_text_function(connection, view_branches.EXPAND_POWERS_FUNCTION, expand_power_product)
