"""Decides which landscapes a view includes, and tells a query about those that are omitted, corrupt or stale."""

import warnings
from collections.abc import Sequence

lazy import pyarrow as pa

from polyland.errors import PolylandWarning
from polyland.store.artifacts import INGEST, OPTIMISE, STOCHASTIC, find_artifacts_by_tables
from polyland.store.best_policy import find_searched_best_policy, list_search_artifacts
from polyland.store.catalog import (
    CatalogEntry,
    ConcurrentModificationError,
    LandscapeSnapshot,
    format_corruption_message,
)
from polyland.store.coverage import SAMPLED_LON_CAVEAT
from polyland.store.database import Connection, register_text_function
from polyland.store.schema import MACRO_INPUT_NAME, MANIFEST_VIEWS, RECORD_VIEWS, SAMPLED_LON_VIEWS, get_view_schema

_MAX_LISTED_LANDSCAPES = 20
_HALF_VECTOR_SIZE = 1024
"""DuckDB passes a function vectors of 2,048 rows."""
_VIEWS_CUT_BY_FLOOR = ("networks", "members", "behaviours", "network_edges", "entries", "features", MACRO_INPUT_NAME)
_VIEWS_THAT_REPORT_OMISSIONS = (*RECORD_VIEWS, "distribution", "networks", "entries")
"""In the other views it is usual for a landscape to have no rows."""
_VIEWS_THAT_NEED_ROWS = (*RECORD_VIEWS, MACRO_INPUT_NAME)
"""A query on one of these fails if it asks only for landscapes that have no rows there."""


def has_view_rows(view_name: str, snapshot: LandscapeSnapshot) -> bool:
    """Return whether the landscape stores any table of the view, or has a row of it in its manifest."""
    if view_name == "optimum" and not snapshot.manifest.coverage.has_networks:
        return find_searched_best_policy(snapshot.manifest) is not None
    if view_name in ("entries", MACRO_INPUT_NAME):
        return snapshot.manifest.coverage.has_networks
    return view_name in MANIFEST_VIEWS or any(
        table in snapshot.manifest.tables for table in get_view_schema(view_name).tables
    )


def is_view_stale(view_name: str, snapshot: LandscapeSnapshot) -> bool:
    """Return whether a later fix has outdated the landscape's rows of the view."""
    artifacts = find_artifacts_by_tables(get_view_schema(view_name).tables)
    if view_name == "optimum" and not snapshot.manifest.coverage.has_networks:
        artifacts = list_search_artifacts(snapshot.manifest)
    if view_name == "optimum":
        artifacts.append(STOCHASTIC)
    if view_name == "features":
        artifacts += [INGEST, OPTIMISE]
    return any(artifact.is_stale(snapshot.manifest) for artifact in artifacts)


def find_view_error(view_name: str, entry: CatalogEntry, verify_hashes: bool = True) -> str | None:
    """Return why the landscape's rows of the view cannot be read, or None."""
    if not isinstance(entry, LandscapeSnapshot):
        return entry.message
    for table in get_view_schema(view_name).tables:
        for error in entry.iterate_integrity_errors(table, verify_hashes):
            return format_corruption_message(entry.name, error)
    return None


def format_missing_view_message(view_name: str, landscape_names: Sequence[str]) -> str:
    """Return why the landscapes have no rows in the view, and how they get them."""
    subject = ", ".join(f"'{name}'" for name in landscape_names[:_MAX_LISTED_LANDSCAPES])
    unlisted_count = len(landscape_names) - _MAX_LISTED_LANDSCAPES
    if unlisted_count > 0:
        subject += f" and {unlisted_count} more"
    verb = "have" if len(landscape_names) > 1 else "has"
    return f"{subject} {verb} {get_view_schema(view_name).missing_reason}."


def _format_row_warning(view_name: str, snapshot: LandscapeSnapshot) -> str:
    """Return the warning for a query that reads stale rows or a summit's rows, or "" for other rows."""
    sentences = []
    if is_view_stale(view_name, snapshot):
        sentences.append(snapshot.staleness_message)
    if snapshot.manifest.floor is not None and view_name in _VIEWS_CUT_BY_FLOOR:
        sentences.append(f"'{snapshot.name}': {snapshot.manifest.coverage.warning_text}")
    return " ".join(sentences)


def _select_deferred_names(view_name: str, entries: Sequence[CatalogEntry]) -> set[str]:
    """Return the landscapes that are not hashed until a query reads them.

    The smallest are hashed at once, up to a total of ``Limits.eager_hash_bytes``.
    """

    def count_view_bytes(snapshot: LandscapeSnapshot) -> int:
        """Return the size of the landscape's files that the view reads."""
        return sum(snapshot.manifest.count_bytes(table) for table in get_view_schema(view_name).tables)

    snapshots = [entry for entry in entries if isinstance(entry, LandscapeSnapshot)]
    deferred_names = set()
    total_byte_count = 0
    for snapshot in sorted(snapshots, key=count_view_bytes):
        total_byte_count += count_view_bytes(snapshot)
        if total_byte_count > snapshot.limits.eager_hash_bytes:
            deferred_names.add(snapshot.name)
    return deferred_names


class ViewAvailabilityCheck:
    """The state of each landscape in one view.

    Args:
        view_name: A key of ``VIEWS``, or ``MACRO_INPUT_NAME``.
        entries: The landscapes that the view is to span.
    """

    def __init__(self, view_name: str, entries: Sequence[CatalogEntry]) -> None:
        self.view_name = view_name
        self.schema = get_view_schema(view_name)
        self.included_snapshots: list[LandscapeSnapshot] = []
        self._names_without_rows: set[str] = set()
        self._error_by_name: dict[str, str] = {}
        self._caveat_by_name: dict[str, str] = {}
        self._unverified_by_name: dict[str, LandscapeSnapshot] = {}
        deferred_names = _select_deferred_names(view_name, entries)
        for entry in entries:
            self._add_entry(entry, is_deferred=entry.name in deferred_names)

    def _add_entry(self, entry: CatalogEntry, is_deferred: bool) -> None:
        """Classify one landscape as unreadable, without rows, or included."""
        error = find_view_error(self.view_name, entry, verify_hashes=not is_deferred)
        if error:
            self._error_by_name[entry.name] = error
            return
        assert isinstance(entry, LandscapeSnapshot)
        if not has_view_rows(self.view_name, entry):
            self._names_without_rows.add(entry.name)
            return
        self.included_snapshots.append(entry)
        caveat = _format_row_warning(self.view_name, entry)
        if caveat:
            self._caveat_by_name[entry.name] = caveat
        if is_deferred:
            self._unverified_by_name[entry.name] = entry

    @property
    def needs_query_check(self) -> bool:
        """Whether some query on the view needs an error, a warning or a verification."""
        if self.view_name in SAMPLED_LON_VIEWS and self.included_snapshots:
            return True
        return any((self._names_without_rows, self._error_by_name, self._caveat_by_name, self._unverified_by_name))

    def list_landscape_names(self) -> list[str]:
        """Return the names that a query's filter selects from.

        ``check_query`` gets one vector of them at a time, and must not take a vector for all that a wide query reads.
        So an included name recurs in every vector.
        """
        included_names = [snapshot.name for snapshot in self.included_snapshots]
        names = [*sorted(self._names_without_rows), *self._error_by_name, *included_names]
        if included_names:
            for index in range(0, len(names), _HALF_VECTOR_SIZE):
                names.insert(index, included_names[0])
        return names

    def _verify_deferred_files(self, requested_names: list[str]) -> str | None:
        """Hash the files of the requested landscapes that are not verified yet. Return the first error, if any."""
        for name in requested_names:
            snapshot = self._unverified_by_name.get(name)
            if snapshot is None:
                continue
            try:
                error = find_view_error(self.view_name, snapshot)
            except ConcurrentModificationError as modification:
                error = str(modification)
            if error:
                return error
            self._unverified_by_name.pop(name, None)
        return None

    def check_query(self, requested_names: list[str]) -> str | None:
        """Return why a query on these landscapes must fail, or None. What its result omits is a warning."""
        verification_error = self._verify_deferred_files(requested_names)
        if verification_error:
            return verification_error

        has_errors = any(name in self._error_by_name for name in requested_names)
        if self._is_all_omitted(requested_names) and (has_errors or self.view_name in _VIEWS_THAT_NEED_ROWS):
            return self._describe_omissions(requested_names)
        warning_message = self.describe_caveats(requested_names)
        if warning_message:
            warnings.warn(warning_message, PolylandWarning, stacklevel=1)
        return None

    def describe_caveats(self, requested_names: list[str]) -> str:
        """Return which of these landscapes the view omits, and which are stale or summits, or "" if there are none."""
        messages = []
        omission_message = self._describe_omissions(requested_names)
        if omission_message:
            messages.append(f"Omitted from {self.view_name}: {omission_message}")
        caveats = [self._caveat_by_name[name] for name in requested_names if name in self._caveat_by_name]
        messages += caveats[:_MAX_LISTED_LANDSCAPES]
        if len(caveats) > _MAX_LISTED_LANDSCAPES:
            messages.append(f"{len(caveats) - _MAX_LISTED_LANDSCAPES:,} more landscapes are stale or summits.")
        if self.view_name in SAMPLED_LON_VIEWS and not self._is_all_omitted(requested_names):
            messages.append(SAMPLED_LON_CAVEAT)
        return " ".join(messages)

    def _is_all_omitted(self, requested_names: list[str]) -> bool:
        """Return whether the view includes none of these landscapes."""
        return all(name in self._names_without_rows or name in self._error_by_name for name in requested_names)

    def _describe_omissions(self, requested_names: list[str]) -> str:
        """Return why the view omits some of these landscapes, or "" if it omits none or that is usual."""
        reasons = [self._error_by_name[name] for name in requested_names if name in self._error_by_name]
        names_without_rows = [name for name in requested_names if name in self._names_without_rows]
        is_reported = self.view_name in _VIEWS_THAT_REPORT_OMISSIONS or self._is_all_omitted(requested_names)
        if names_without_rows and is_reported:
            reasons.append(format_missing_view_message(self.view_name, names_without_rows))
        return " ".join(reasons)


def install_check_branch(connection: Connection, check: ViewAvailabilityCheck) -> str:
    """Return a branch of the view that has no rows, and that runs ``check`` whenever a query reads the view.

    The branch scans a table of all landscape names. DuckDB pushes the query's filter on ``landscape`` into that scan,
    so the registered function receives only the names that the query reads.
    """

    def check_vector(landscape_names: pa.ChunkedArray) -> pa.Array:
        """Return the error message, or NULL, for each row."""
        error = check.check_query(sorted(set(landscape_names.to_pylist())))
        if error:
            return pa.repeat(error, len(landscape_names))
        return pa.nulls(len(landscape_names), pa.string())

    table_name = f"polyland.{check.view_name}_names"
    function_name = f"polyland_check_{check.view_name}"
    connection.execute("CREATE SCHEMA IF NOT EXISTS polyland")
    connection.execute(f"CREATE OR REPLACE TABLE {table_name} (landscape VARCHAR)")
    joined_names = "/".join(check.list_landscape_names())  # No name has a slash, and one string binds quickly.
    connection.execute(f"INSERT INTO {table_name} SELECT unnest(string_split(?, '/'))", [joined_names])
    register_text_function(
        connection, function_name, check_vector, type="arrow", null_handling="special", side_effects=True
    )
    # error() raises for a message. For NULL the list becomes empty, and unnesting it gives no row.
    empty_list = f"list_filter([{function_name}(landscape)], lambda message: error(message))"
    no_rows = f"SELECT landscape, unnest({empty_list}) AS placeholder FROM {table_name}"
    column_types = check.schema.columns
    columns = ", ".join(f"placeholder::{sql_type} AS {name}" for name, sql_type in column_types.items())
    return f"SELECT landscape, {columns} FROM ({no_rows})"
