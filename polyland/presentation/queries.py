"""Runs the queries of the figures and the report. The text that runs is the text that the page shows."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from polyland.store.catalog import LandscapeSnapshot
from polyland.store.database import Connection, load_sql, quote_literal
from polyland.store.views import build_landscape_query

type Row = dict[str, Any]
type Parameter = int | str | Sequence[float] | None

_MAX_COPIED_ROWS = 10_000
_FILE_PATTERN = re.compile(r"(?P<comment>(--.*\n)*)(?P<with>WITH )?(?P<body>(?s:.*))")


class QueryResult(NamedTuple):
    """The rows of a query, by column name, and its SQL."""

    rows: list[Row]
    sql: str


def format_view_query(landscape_name: str, view_name: str) -> str:
    """Return the SQL for all of one landscape's rows in a view."""
    return f"FROM {view_name} WHERE landscape = {quote_literal(landscape_name)}"


def format_query(
    landscape_name: str,
    file_name: str,
    view_names: Sequence[str],
    steps: Mapping[str, str] = frozendict(),
    **parameters: Parameter,
) -> str:
    """Return ``sql/<file_name>.sql`` as a statement that gives one landscape's result on the warehouse's views.

    Args:
        landscape_name: The landscape.
        file_name: A query that expects views of one landscape.
        view_names: The views that it reads. A common table expression of the same name narrows each of them.
        steps: The file of each further common table expression that it reads, by name.
        parameters: The value of each ``$name``, which is written as a literal.
    """
    text = _load_with_literals(file_name, parameters)
    parts = _FILE_PATTERN.fullmatch(text)
    assert parts is not None
    expressions = [f"{name} AS NOT MATERIALIZED ({format_view_query(landscape_name, name)})" for name in view_names]
    for step_name, step_file_name in steps.items():
        step_text = textwrap.indent(_load_with_literals(step_file_name, parameters), "    ")
        expressions.append(f"{step_name} AS (\n{step_text})")
    separator = ",\n" if parts["with"] else "\n"
    # A command line would take a leading "--" for an option, so the comment becomes a block.
    comment = "\n  ".join(line.removeprefix("--") for line in parts["comment"].splitlines())
    return f"/*{comment} */\nWITH {',\n'.join(expressions)}{separator}{parts['body'].rstrip()}"


def _load_with_literals(file_name: str, parameters: Mapping[str, Parameter]) -> str:
    """Return the text of ``sql/<file_name>.sql``, with a literal for each parameter."""
    return re.sub(r"\$(\w+)", lambda match: _format_literal(parameters[match[1]]), load_sql(file_name))


def _format_literal(value: Parameter) -> str:
    """Return a parameter as SQL."""
    if value is None:
        return "NULL"
    if isinstance(value, str):
        return quote_literal(value)
    return str(value) if isinstance(value, int) else str(list(value))


class QueryRunner:
    """Runs queries of one landscape on one connection, on which it creates each view once."""

    def __init__(self, connection: Connection, snapshot: LandscapeSnapshot) -> None:
        self._connection = connection
        self._snapshot = snapshot
        self._created_view_names: set[str] = set()

    def run_file(
        self,
        file_name: str,
        view_names: Sequence[str],
        steps: Mapping[str, str] = frozendict(),
        **parameters: Parameter,
    ) -> QueryResult:
        """Run the statement of ``format_query``."""
        return self._run_text(format_query(self._snapshot.name, file_name, view_names, steps, **parameters), view_names)

    def read_view(self, view_name: str, condition: str = "") -> QueryResult:
        """Read the landscape's rows of a view. ``condition`` is SQL that follows ``AND``."""
        sql = format_view_query(self._snapshot.name, view_name)
        return self._run_text(f"{sql} AND {condition}" if condition else sql, [view_name])

    def _run_text(self, sql: str, view_names: Sequence[str]) -> QueryResult:
        """Run ``sql``, which reads the named views."""
        for view_name in view_names:
            if view_name not in self._created_view_names:
                self._create_view(view_name)
        cursor = self._connection.execute(sql)
        column_names = [column[0] for column in cursor.description]
        return QueryResult([dict(zip(column_names, row, strict=True)) for row in cursor.fetchall()], sql)

    def _create_view(self, view_name: str) -> None:
        """Create a view. Most queries scan ``networks``, and are planned faster on a copy of it, if that is small."""
        is_copied = view_name == "networks" and self._snapshot.manifest.count_rows(view_name) <= _MAX_COPIED_ROWS
        query = build_landscape_query(self._connection, self._snapshot, view_name)
        self._connection.execute(f"CREATE TEMP {'TABLE' if is_copied else 'VIEW'} {view_name} AS {query}")
        self._created_view_names.add(view_name)
