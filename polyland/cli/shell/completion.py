"""Completes names at the prompt. Nothing is read until the user presses Tab."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache

import duckdb
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from polyland.cli.options import OutputFormat
from polyland.cli.shell import catalog
from polyland.cli.shell.catalog import RelationInfo
from polyland.cli.shell.dot_commands import COMMANDS
from polyland.cli.shell.parsing import find_open_string, is_input_complete
from polyland.cli.shell.session import Session
from polyland.errors import PolylandError
from polyland.store.database import quote_identifier
from polyland.store.querying.statements import split_statements
from polyland.store.schema import MACROS

_COMMAND_PATTERN = re.compile(r"\s*\.(?P<name>\w*)(?:\s+(?P<argument>.*))?")
_RELATION_CONTEXT_PATTERN = re.compile(r"\b(?:from|join|describe|summarize|table|into|update|pivot)\s+$", re.IGNORECASE)
_QUALIFIER_PATTERN = re.compile(r'(?<!\w)(\w+)"?\.$')
_LOOKUP_ERRORS = (duckdb.Error, PolylandError, OSError)
"""An aborted transaction or an invalid saved view loses its completions. The next query reports the error."""

type Candidate = tuple[str, str]
"""A name, and its kind for the menu."""


class SqlCompleter(Completer):
    """Completes commands, views, tables, columns, macros and keywords, and landscapes inside a string literal."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._landscape_names: list[str] | None = None

    def clear_cache(self) -> None:
        """Make the next completion of a landscape list the warehouse again."""
        self._landscape_names = None

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        """Yield the completions at the cursor, the most relevant first."""
        line = document.current_line_before_cursor
        command_match = _COMMAND_PATTERN.fullmatch(line)
        if command_match and is_input_complete(document.text_before_cursor.removesuffix(line)):
            yield from self._complete_command(command_match["name"], command_match["argument"])
            return
        string_prefix = find_open_string(document.text_before_cursor)
        if string_prefix is None:
            yield from self._complete_identifier(document)
        else:
            yield from _match_prefix(string_prefix, self._list_landscapes())

    def _complete_command(self, name: str, argument: str | None) -> Iterator[Completion]:
        """Yield the completions of a command's name or, if ``argument`` is not None, of its argument."""
        if argument is None:
            yield from _match_prefix(name, [(known_name, "command") for known_name in COMMANDS])
        elif name == "format":
            yield from _match_prefix(argument, [(output_format.value, "format") for output_format in OutputFormat])
        elif name == "describe":
            yield from _match_prefix(argument, _list_table_expressions(self._list_relations()))

    def _complete_identifier(self, document: Document) -> Iterator[Completion]:
        """Yield the completions of the identifier or keyword before the cursor."""
        line = document.current_line_before_cursor
        if line.count('"') % 2 == 1:
            prefix = line[line.rindex('"') :]
        else:
            prefix = re.split(r"\W", line)[-1]
        context = document.text_before_cursor.removesuffix(prefix)
        relations = self._list_relations()
        statement = _find_current_statement(document)
        qualifier_match = _QUALIFIER_PATTERN.search(context)
        keywords: Iterable[str] = ()
        if qualifier_match:
            named_relations = _resolve_qualifier(qualifier_match[1], statement, relations)
            candidates = self._list_columns(named_relations or _find_named_relations(statement, relations))
        elif _RELATION_CONTEXT_PATTERN.search(context):
            candidates = _list_table_expressions(relations)
        else:
            candidates = self._list_columns(_find_named_relations(statement, relations))
            candidates += _list_table_expressions(relations)
            # The columns of the other views would have to be bound first, which reads the warehouse.
            declared_kinds = (catalog.BUILTIN_VIEW_KIND, catalog.TABLE_KIND)
            candidates += self._list_columns([relation for relation in relations if relation.kind in declared_kinds])
            keywords = _load_keywords()

        if prefix.startswith('"'):
            yield from _match_prefix(prefix, [(quote_identifier(name), kind) for name, kind in candidates])
            return
        keyword_candidates = [(keyword if prefix.islower() else keyword.upper(), "keyword") for keyword in keywords]
        identifiers = [(_quote_if_needed(name), kind) for name, kind in candidates]
        yield from _match_prefix(prefix, identifiers + keyword_candidates)

    def _list_landscapes(self) -> list[Candidate]:
        """Return the names of the landscapes, escaped for a string literal."""
        if self._landscape_names is None:
            self._landscape_names = []
            with suppress(*_LOOKUP_ERRORS):
                self._landscape_names = self._session.warehouse.names()
        return [(name.replace("'", "''"), "landscape") for name in self._landscape_names]

    def _list_relations(self) -> list[RelationInfo]:
        """Return the views and tables."""
        with suppress(*_LOOKUP_ERRORS):
            return catalog.list_relations(self._session)
        return catalog.list_builtin_views()

    def _list_columns(self, relations: Iterable[RelationInfo]) -> list[Candidate]:
        """Return the columns of ``relations``, in order."""
        candidates = []
        for relation in relations:
            with suppress(*_LOOKUP_ERRORS):
                for column in catalog.list_columns(self._session, relation):
                    candidates.append((column.name, f"column of {relation.name}"))
        return candidates


def _match_prefix(prefix: str, candidates: Iterable[Candidate]) -> Iterator[Completion]:
    """Yield each distinct candidate that starts with ``prefix``, in any letter case and after any opening quote."""
    folded_prefix = prefix.lower()
    matched_texts = set()
    for text, kind in candidates:
        is_match = text.lower().startswith((folded_prefix, f'"{folded_prefix}'))
        if is_match and text not in matched_texts:
            matched_texts.add(text)
            yield Completion(text, -len(prefix), display_meta=kind)


def _list_table_expressions(relations: Iterable[RelationInfo]) -> list[Candidate]:
    """Return the names of ``relations`` and of the macros."""
    candidates = [(relation.name, relation.kind) for relation in relations]
    return candidates + [(name, "macro") for name in MACROS]


def _find_current_statement(document: Document) -> str:
    """Return the statement that holds the cursor."""
    text = document.text.encode(errors="replace").decode()
    # A placeholder word makes the statement at the cursor count, even if it is empty so far.
    text_before_cursor = text[: document.cursor_position] + "_"
    statement_index = len(split_statements(text_before_cursor)) - 1
    statements = split_statements(text_before_cursor + text[document.cursor_position :])
    return statements[statement_index] if statements else ""


def _find_named_relations(statement: str, relations: Iterable[RelationInfo]) -> list[RelationInfo]:
    """Return those of ``relations`` whose name is a word of ``statement``."""
    return [
        relation
        for relation in relations
        if re.search(rf"(?<!\w){re.escape(relation.name)}(?!\w)", statement, re.IGNORECASE)
    ]


def _resolve_qualifier(qualifier: str, statement: str, relations: Iterable[RelationInfo]) -> list[RelationInfo]:
    """Return those of ``relations`` that have ``qualifier`` as their name, or as their alias in ``statement``."""
    resolved_relations = []
    for relation in relations:
        alias_pattern = rf'(?<!\w){re.escape(relation.name)}"?\s+(?:as\s+)?{qualifier}\b'
        if relation.name.lower() == qualifier.lower() or re.search(alias_pattern, statement, re.IGNORECASE):
            resolved_relations.append(relation)
    return resolved_relations


def _quote_if_needed(name: str) -> str:
    """Return ``name`` as an identifier, in quotes only if SQL requires them."""
    if name.isidentifier() and _load_keywords().get(name.lower()) not in ("reserved", "type_function"):
        return name
    return quote_identifier(name)


@cache
def _load_keywords() -> dict[str, str]:
    """Return the category of each of DuckDB's keywords, by the keyword in lower case."""
    result = duckdb.execute("SELECT keyword_name, keyword_category FROM duckdb_keywords() ORDER BY ALL")
    return dict(result.fetchall())
