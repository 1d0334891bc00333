"""Rewrites a statement so that each view in it reads only the landscapes and the policies that its SELECT can use.

Such a reference is replaced by the view's own SQL over those alone. A query that names its landscapes then reads no
other manifest, and one that names policies skips the other rows. The rest of the text stays as it is.
"""

from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

import duckdb

from polyland.store import views
from polyland.store.catalog import Catalog, CatalogEntry, LandscapeSnapshot
from polyland.store.database import Connection, quote_identifier
from polyland.store.querying import restrictions, statements, syntax_tree
from polyland.store.querying.statements import Parameters
from polyland.store.querying.syntax_tree import SelectScope, ViewReference
from polyland.store.schema import RECORD_VIEWS

_MAX_LISTED_INDICES = 100_000
_MAX_LISTED_RANGES = 32


class NarrowedStatement(NamedTuple):
    """A statement with the same result as the original."""

    text: str
    input_names: set[str]
    """The names, in lower case, of the tables, views and macros that it may still refer to."""


class StatementNarrower:
    """Rewrites statements against one state of the warehouse.

    Args:
        catalog: The warehouse.
        connection: The connection that will run the statements.
        view_names: The built-in views that may be narrowed.
    """

    def __init__(self, catalog: Catalog, connection: Connection, view_names: Collection[str]) -> None:
        self._catalog = catalog
        self._connection = connection
        self._view_names = view_names

    @cached_property
    def all_entries(self) -> list[CatalogEntry]:
        """Every landscape. The manifests are read only if some statement needs them all."""
        return self._catalog.list_entries()

    def narrow_statement(self, statement: str, parameters: Parameters = None) -> NarrowedStatement:
        """Return ``statement`` with its views narrowed, after the checks and warnings for the landscapes that it names.

        Raises:
            duckdb.InvalidInputException: If a view has rows for none of the named landscapes, or one is corrupt.
        """
        prefix, query, suffix = statements.split_at_query(statement)
        tree = syntax_tree.parse_select(self._connection, query)
        if tree is None or "?" in prefix:
            return NarrowedStatement(statement, statements.find_names(statement))

        replacement_by_location = {}
        for scope in syntax_tree.read_select_scopes(tree, parameters, self._view_names):
            for reference in scope.references:
                view_query = self._build_view_query(scope, reference)
                if view_query is not None:
                    replacement_by_location[reference.location] = (
                        f"({view_query}) AS {quote_identifier(reference.alias)}"
                    )

        replaced_offsets = {location.start for location in replacement_by_location}
        input_names = syntax_tree.list_input_names(tree, replaced_offsets) | statements.find_names(f"{prefix} {suffix}")
        encoded_query = bytearray(query.encode())
        for location in sorted(replacement_by_location, key=lambda location: -location.start):
            encoded_query[location.start : location.stop] = replacement_by_location[location].encode()
        return NarrowedStatement(f"{prefix}{encoded_query.decode()}{suffix}", input_names)

    def _build_view_query(self, scope: SelectScope, reference: ViewReference) -> str | None:
        """Return the SQL that can stand for ``reference``, or None if it needs the whole view."""
        view_name = reference.view_name
        names = restrictions.find_landscape_restriction(scope, reference)
        has_index_condition = view_name in RECORD_VIEWS and restrictions.has_index_condition(scope, reference)
        if names is None and not has_index_condition:
            return None

        entries = self.all_entries if names is None else self._catalog.find_entries(sorted(names))
        index_ranges = None
        if has_index_condition:
            snapshots = [entry for entry in entries if isinstance(entry, LandscapeSnapshot)]
            index_ranges = restrictions.find_index_restriction(scope, reference, snapshots)
        try:
            view_query = views.build_narrowed_query(
                self._connection, view_name, entries, is_all_read=names is not None, index_ranges=index_ranges
            )
        except views.UnavailableViewError as error:
            raise duckdb.InvalidInputException(str(error)) from None
        if index_ranges is None or view_name == "members":
            return view_query
        return f"FROM ({view_query}) WHERE {_build_index_predicate(index_ranges)}"


def _build_index_predicate(index_ranges: restrictions.IndexRanges) -> str:
    """Return a predicate that holds at least for ``index_ranges``, in a form by which DuckDB skips pages."""
    if not index_ranges:
        # With a plain FALSE, DuckDB would also drop the branch that reports omitted landscapes.
        return "policy_index = -1"
    index_count = sum(len(indices) for indices in index_ranges)
    if index_count <= min(2 * len(index_ranges), _MAX_LISTED_INDICES):
        listed_indices: list[str] = []
        for indices in index_ranges:
            listed_indices += map(str, indices)
        return f"policy_index IN ({', '.join(listed_indices)})"
    listed_ranges = restrictions.coarsen_ranges(index_ranges, _MAX_LISTED_RANGES)
    return " OR ".join(f"policy_index BETWEEN {indices.start} AND {indices.stop - 1}" for indices in listed_ranges)
