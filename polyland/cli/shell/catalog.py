"""The views, tables and columns that a session can query, for help and completion."""

import warnings
from typing import NamedTuple

from polyland.cli.shell.session import Session
from polyland.errors import PolylandWarning
from polyland.store.database import quote_identifier, run_sql
from polyland.store.schema import VIEWS

BUILTIN_VIEW_KIND = "view"
SAVED_VIEW_KIND = "saved view"
TABLE_KIND = "your table"


class RelationInfo(NamedTuple):
    """A view or a table. The comment of a saved view is its query."""

    name: str
    kind: str
    comment: str


class ColumnInfo(NamedTuple):
    """A column of a view or a table."""

    name: str
    sql_type: str
    comment: str


def list_builtin_views() -> list[RelationInfo]:
    """Return the views that every warehouse has."""
    return [RelationInfo(name, BUILTIN_VIEW_KIND, view.comment) for name, view in VIEWS.items()]


def list_relations(session: Session) -> list[RelationInfo]:
    """Return the built-in views, the saved views, and the tables and views that the user has created."""
    relations = list_builtin_views()
    for name, query in session.warehouse.saved_views().items():
        relations.append(RelationInfo(name, SAVED_VIEW_KIND, " ".join(query.split())))
    relation_by_name = {relation.name.lower(): relation for relation in relations}
    for name, kind, comment in run_sql(session.runner.connection, "shell/relations"):
        # The runner creates views too, but no table. A table hides the view of its name.
        if kind == "table" or name.lower() not in relation_by_name:
            relation_by_name[name.lower()] = RelationInfo(name, f"your {kind}", comment)
    return list(relation_by_name.values())


def list_columns(session: Session, relation: RelationInfo) -> list[ColumnInfo]:
    """Return the columns of ``relation``. A view that is not built in is bound, but not run."""
    if relation.kind == BUILTIN_VIEW_KIND:
        view = VIEWS[relation.name]
        column_types = {"landscape": "VARCHAR"} | view.columns
        return [ColumnInfo(name, sql_type, view.column_comments[name]) for name, sql_type in column_types.items()]
    query = f"FROM {quote_identifier(relation.name)}"
    if relation.kind == TABLE_KIND:
        result = session.runner.connection.sql(query)
    else:
        with warnings.catch_warnings(action="ignore", category=PolylandWarning):
            result = session.runner.run_statement(query)
    return [ColumnInfo(name, str(sql_type), "") for name, sql_type in zip(result.columns, result.types, strict=True)]
