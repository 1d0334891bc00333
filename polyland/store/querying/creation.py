"""Creates the built-in views, the macros and the saved views on a connection that also holds the user's own objects.

A view is known to be polyland's by its comment, which is lost if the user replaces the view.
"""

from difflib import get_close_matches
from typing import NamedTuple

from polyland.store import views
from polyland.store.catalog import Catalog
from polyland.store.database import Connection, quote_identifier, quote_literal, run_sql
from polyland.store.querying import saved_views, statements
from polyland.store.querying.narrowing import StatementNarrower
from polyland.store.schema import MACROS, VIEWS

_MAX_COMPARED_NAMES = 200
_SCHEMA_PREFIX = "memory.main."
_SAVED_VIEW_COMMENT = "A saved view of the warehouse."


class ConnectionState(NamedTuple):
    """What determines the meaning of a name in the next statement. Every name is in lower case."""

    is_default_context: bool
    """Whether the search path is the initial one."""
    has_default_collation: bool
    user_names: set[str]
    """The user's tables and views in memory, the temporary ones included. One hides a view of its name."""
    taken_names: set[str]
    """Those that are not temporary, so that no view can have their name."""
    saved_view_names: set[str]


def read_connection_state(connection: Connection) -> ConnectionState:
    """Read the state from DuckDB's catalog and settings."""
    ((is_default_context, has_default_collation, objects),) = run_sql(connection, "shell/connection_state")
    state = ConnectionState(is_default_context, has_default_collation, set(), set(), set())
    for name, is_temporary, comment in objects or ():
        if comment == _SAVED_VIEW_COMMENT:
            state.saved_view_names.add(name)
        elif name not in VIEWS or comment != VIEWS[name].comment:
            state.user_names.add(name)
            if not is_temporary:
                state.taken_names.add(name)
    return state


class ObjectCreator:
    """Creates views and macros for one statement, each at most once, and none whose name the user has taken."""

    def __init__(self, catalog: Catalog, connection: Connection, state: ConnectionState) -> None:
        narrowed_names = set() if state.has_default_collation else VIEWS.keys() - state.user_names
        self.narrower = StatementNarrower(catalog, connection, narrowed_names)
        self._connection = connection
        self._taken_names = set(state.taken_names)
        self._created_names: set[str] = set()
        self._query_by_name = saved_views.read_views(catalog.root)
        self._all_names = {*VIEWS, *MACROS, *map(str.lower, self._query_by_name)}
        for removed_name in state.saved_view_names - self._all_names:
            self._drop_view(removed_name)

    def release_name(self, name: str) -> None:
        """Let the user's next statement take ``name``, by dropping the built-in or saved view that has it."""
        if name in self._all_names - self._taken_names:
            self._drop_view(name)
        self._taken_names.add(name)

    def create_all(self) -> None:
        """Create every view and macro, with the comments of their columns."""
        self.create_named(self._all_names, is_narrowed=False)
        for statement in views.build_comment_statements(VIEWS.keys() - self._taken_names, prefix=_SCHEMA_PREFIX):
            self._connection.execute(statement)

    def create_similar(self, names: set[str]) -> None:
        """Create the views and macros that have one of ``names``, or a name close to one."""
        similar_names = set(names)
        for name in sorted(names)[:_MAX_COMPARED_NAMES]:
            similar_names.update(get_close_matches(name, self._all_names, n=1))
        self.create_named(similar_names)

    def create_named(self, names: set[str], is_narrowed: bool = True) -> None:
        """Create the views and macros among ``names``, which are in lower case, and those that they read."""
        self._create_built_in(names)
        for name in saved_views.sort_views(self._connection, self._query_by_name, names - self._taken_names):
            if name.lower() not in self._taken_names | self._created_names:
                self._created_names.add(name.lower())
                self._create_saved_view(name, is_narrowed)

    def _create_built_in(self, names: set[str]) -> None:
        """Create the built-in views and the macros among ``names``."""
        new_names = names - self._created_names
        for view_name in VIEWS:
            if view_name in new_names and view_name not in self._taken_names:
                views.create_views(self._connection, self.narrower.all_entries, [view_name])
                self._created_names.add(view_name)
        if not new_names.isdisjoint(MACROS):
            views.create_macros(self._connection, self.narrower.all_entries)
            self._created_names.update(MACROS)

    def _create_saved_view(self, name: str, is_narrowed: bool) -> None:
        """Create a saved view whose saved inputs exist. One that is invalid gets a warning."""
        self._drop_view(name)
        with saved_views.warn_if_invalid(name):
            query = saved_views.validate_view_query(self._connection, self._query_by_name[name])
            input_names = saved_views.list_input_names(self._connection, query)
            if statements.reads_catalog(query):
                input_names = {*VIEWS, *MACROS}
            elif is_narrowed:
                query, input_names = self.narrower.narrow_statement(query)
            self._create_built_in(input_names)
            self._connection.execute(saved_views.build_view_statement(name, query))
            comment = quote_literal(_SAVED_VIEW_COMMENT)
            self._connection.execute(f"COMMENT ON VIEW {_SCHEMA_PREFIX}{quote_identifier(name)} IS {comment}")

    def _drop_view(self, name: str) -> None:
        """Drop a view that polyland created, if it exists."""
        self._connection.execute(f"DROP VIEW IF EXISTS {_SCHEMA_PREFIX}{quote_identifier(name)}")
