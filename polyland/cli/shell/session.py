"""Runs SQL scripts on one connection, and prints their results. ``sql`` and ``shell`` share it."""

import re
import sys
import time
import warnings

import duckdb

from polyland.cli import terminal
from polyland.cli.options import OutputFormat
from polyland.cli.shell.parsing import validate_unicode
from polyland.errors import PolylandWarning
from polyland.store.database import Relation, run_sql
from polyland.store.querying.statements import split_statements
from polyland.store.schema import MACROS, VIEWS
from polyland.warehouse import Warehouse

_DEFAULT_INTERACTIVE_ROWS = 40
_MAX_LISTED_OBJECTS = 5
_STATUS_COLUMNS = (["Count"], ["Success"])
"""The columns of the result of a statement that is no query, such as COPY or CREATE."""
_CREATING_TYPES = (duckdb.StatementType.CREATE, duckdb.StatementType.MULTI)
"""A statement with a PIVOT is of type MULTI, whether or not it creates a table."""
_METADATA_QUERY_PATTERN = re.compile(r"(?:show|describe|desc)\b", re.IGNORECASE)
"""DuckDB gives these statements the type SELECT."""


class Session:
    """One connection to a warehouse's views, and the settings by which results are printed.

    Attributes:
        is_interactive: Whether each statement is followed by its row count and time.
        max_table_rows: The row limit of the table format.
        last_select: The text of the last SELECT that succeeded, or None.
    """

    def __init__(self, warehouse: Warehouse, output_format: OutputFormat, is_interactive: bool = False) -> None:
        self.warehouse = warehouse
        self.runner = warehouse.create_query_runner()
        self.output_format = output_format
        self.is_interactive = is_interactive
        self.max_table_rows = _DEFAULT_INTERACTIVE_ROWS if is_interactive else terminal.MAX_TABLE_ROWS
        self.last_select: str | None = None
        self._has_printed_result = False
        self._has_noted_transient_objects = False
        self._unchecked_definitions: list[str] = []

    def check_syntax(self, script: str) -> None:
        """Parse ``script`` without running any of it, and raise its first syntax error."""
        validate_unicode(script)
        self.runner.connection.extract_statements(script)

    def run_script(self, script: str) -> None:
        """Run the statements of ``script`` in order, and print their results. The first error ends the script."""
        statements = split_statements(script)
        for number, statement in enumerate(statements, 1):
            # Entering the context resets the record of the warnings that were shown, which would suppress a repeat.
            with warnings.catch_warnings(action="default", category=PolylandWarning):
                self._run_statement(statement, is_last=number == len(statements))

    def _run_statement(self, statement: str, is_last: bool) -> None:
        """Run one statement. Outside the prompt, a status is printed only if it is all that a script gives."""
        start_time = time.perf_counter()
        statement_type = self.runner.connection.extract_statements(statement)[-1].type
        is_select = statement_type == duckdb.StatementType.SELECT
        relation = self.runner.run_statement(statement)
        if statement_type in _CREATING_TYPES:
            self._unchecked_definitions.append(statement)

        if relation is None:
            summary = "Done"
        elif is_select or relation.columns not in _STATUS_COLUMNS:
            summary = self._print_result(relation)
        else:
            summary = _format_status(relation)
            if is_last and not self.is_interactive and not self._has_printed_result:
                self._print_result(relation)

        if is_select and not _METADATA_QUERY_PATTERN.match(statement):
            self.last_select = statement
        if self.is_interactive:
            terminal.print_warning(f"{summary} ({time.perf_counter() - start_time:.3f} s)", "dim")

    def _print_result(self, relation: Relation) -> str:
        """Print the rows of ``relation``, and return a phrase with their count."""
        if self._has_printed_result and not self.is_interactive and self.output_format != OutputFormat.JSON:
            print()
        self._has_printed_result = True
        result = terminal.print_result(relation, self.output_format, self.max_table_rows)
        # The next message, on stderr, must not overtake the rows.
        sys.stdout.flush()
        if not result.is_truncated:
            return _format_row_count(result.row_count)
        if not self.is_interactive:
            terminal.print_truncation_note(result.row_count)
        return f"First {_format_row_count(result.row_count)} of more; .rows N sets the limit"

    def save_view(self, name: str, query: str) -> None:
        """Keep ``query`` as the view ``name`` of the warehouse, and say whether it replaced one."""
        validate_unicode(query)
        saved_names = {saved_name.lower() for saved_name in self.warehouse.saved_views()}
        self.runner.save_view(name, query)
        verb = "Replaced" if name.lower() in saved_names else "Saved"
        terminal.print_line(f"{verb} the view '{name}' in {self.warehouse.path}.")

    def note_transient_objects(self) -> None:
        """Name the objects that the user has created in memory, if there are any. A session does so once."""
        if self._has_noted_transient_objects or not self._unchecked_definitions:
            return
        descriptions = self._list_transient_objects()
        self._unchecked_definitions.clear()
        if not descriptions:
            return
        self._has_noted_transient_objects = True
        subject = ", ".join(descriptions[:_MAX_LISTED_OBJECTS])
        if len(descriptions) > _MAX_LISTED_OBJECTS:
            subject += f" and {len(descriptions) - _MAX_LISTED_OBJECTS} more"
        owner = "shell" if self.is_interactive else "command"
        save_command = ".save NAME" if self.is_interactive else "polyland sql --save NAME"
        terminal.print_warning(
            f"Note: {subject} will not last: what is created in memory ends with this {owner}. "
            f"{save_command} keeps a SELECT as a view, and COPY ... TO writes rows to a file."
        )

    def _list_transient_objects(self) -> list[str]:
        """Return the kind and name of each in-memory object that one of the unchecked statements has created."""
        definitions = "\n".join(self._unchecked_definitions).replace('""', '"')
        provided_names = {name.lower() for name in [*VIEWS, *MACROS, *self.warehouse.saved_views()]}
        descriptions = []
        for kind, name in run_sql(self.runner.connection, "shell/transient_objects"):
            pattern = rf"(?<!\w){re.escape(name)}(?!\w)"
            if name.lower() in provided_names:
                # The runner creates these for a statement that only reads them.
                pattern = rf'\b{kind}\s+"?{pattern}'
            if re.search(pattern, definitions, re.IGNORECASE):
                descriptions.append(f"{kind} '{name}'")
        return descriptions


def _format_row_count(row_count: int) -> str:
    """Return a phrase such as "1 row" or "2,000 rows"."""
    return "1 row" if row_count == 1 else f"{row_count:,} rows"


def _format_status(relation: Relation) -> str:
    """Return a phrase for the materialised result of a statement that is no query."""
    rows = relation.fetchall()
    if relation.columns == ["Count"] and rows:
        return f"{_format_row_count(rows[0][0])} affected"
    return "Done"
