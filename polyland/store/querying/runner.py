"""Runs a user's statements on one connection, and creates the views and macros that each needs just before it.

That is possible only in the default context. A transaction may be read-only or bound to another database, and after USE
a name can mean anything. So everything is created before such a statement, and nothing while that context lasts.
"""

import warnings
from contextlib import suppress

import duckdb

from polyland.errors import PolylandWarning, SettingError
from polyland.execution.resources import Resources
from polyland.store.catalog import Catalog, retry_on_concurrent_write
from polyland.store.database import Connection, Relation, open_connection
from polyland.store.querying import saved_views, statements
from polyland.store.querying.creation import ObjectCreator, read_connection_state
from polyland.store.querying.statements import Parameters


class QueryRunner:
    """Runs statements one at a time. Each sees the landscapes and the saved views that are stored when it starts."""

    def __init__(self, catalog: Catalog, connection: Connection) -> None:
        self.connection = connection
        self._catalog = catalog
        self._is_in_transaction = False
        self._definition_inputs: set[str] = set()
        """The names in the user's own views and macros. They are kept up to date, since any statement may use them."""

    def run_script(self, script: str, parameters: Parameters = None) -> Relation:
        """Run the statements of ``script``, and return the result of the last, to which ``parameters`` belong."""
        *earlier_statements, last_statement = statements.split_statements(script) or [script]
        for statement in earlier_statements:
            relation = self.run_statement(statement)
            if relation is not None:
                relation.materialize()
        return self.run_statement(last_statement, parameters)

    def run_statement(self, statement: str, parameters: Parameters = None) -> Relation:
        """Run one statement. A SELECT gives a relation that is not fetched yet; one without a result gives None."""
        statement = statements.strip_terminator(statement)
        for name in statements.find_landscape_names(statement, parameters):
            if not self._catalog.contains(name):
                warnings.warn(self._catalog.format_unknown_name_message(name), PolylandWarning, stacklevel=2)

        if self._is_in_transaction:
            self._is_in_transaction = not statements.ends_transaction(statement)
            relation = self.connection.sql(statement, params=parameters)
        else:
            relation = self._prepare_and_run(statement, parameters)
            self._is_in_transaction = statements.begins_transaction(statement)
        if statements.is_definition(statement):
            self._definition_inputs |= statements.list_possible_inputs(statement)
        return relation

    @retry_on_concurrent_write
    def create_all_views(self) -> None:
        """Create every built-in view, macro and saved view, with their comments. The connection must be new."""
        ObjectCreator(self._catalog, self.connection, read_connection_state(self.connection)).create_all()

    def save_view(self, name: str, query: str) -> None:
        """Store one SELECT as a view of the warehouse, provided that it is valid on a new connection.

        Raises:
            SettingError: If ``name`` is invalid, or ``query`` is not one SELECT or reads the view itself.
            duckdb.Error: If ``query`` is invalid.
        """
        view_name = saved_views.validate_view_name(name)
        query = saved_views.validate_view_query(self.connection, query)
        query_by_name = saved_views.read_views(self._catalog.root) | {view_name: query}
        input_names = saved_views.list_input_names(self.connection, query)
        for input_name in saved_views.sort_views(self.connection, query_by_name, input_names):
            if input_name.lower() == view_name.lower():
                raise SettingError(f"The view '{name}' would read itself. Choose another name.", "name")
        unsaved_names = input_names & read_connection_state(self.connection).user_names
        if unsaved_names:
            raise SettingError(
                f"A saved view cannot read '{min(unsaved_names)}', which exists only in memory.", "query"
            )
        with open_connection(self._catalog.root, Resources()) as connection:
            QueryRunner(self._catalog, connection).run_statement(query)
        saved_views.write_view(self._catalog.root, view_name, query)

    @retry_on_concurrent_write
    def _prepare_and_run(self, statement: str, parameters: Parameters) -> Relation:
        """Create what ``statement`` needs, and run it."""
        state = read_connection_state(self.connection)
        if not state.is_default_context:
            return self.connection.sql(statement, params=parameters)
        creator = ObjectCreator(self._catalog, self.connection, state)
        created_name = statements.find_created_name(statement)
        if created_name is not None:
            creator.release_name(created_name)

        narrowed_text = statement
        names = statements.find_names(statement)
        if not statements.is_definition(statement):
            narrowed_text, names = creator.narrower.narrow_statement(statement, parameters)
        if statements.reads_catalog(statement) or statements.changes_context(statement):
            creator.create_all()
        creator.create_named(names | self._definition_inputs)
        with suppress(duckdb.CatalogException, duckdb.BinderException):
            return self.connection.sql(narrowed_text, params=parameters)

        # A statement that fails to bind has no effect. It runs again as it was written, so that no error comes from
        # the narrowing, and beside the views of similar names, so that DuckDB can suggest one.
        creator.create_similar(statements.find_names(statement))
        return self.connection.sql(statement, params=parameters)
