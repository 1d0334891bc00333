"""The user's own views, which a warehouse keeps as one file each, ``.views/<name>.sql``."""

import json
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

import duckdb

from polyland.errors import PolylandWarning, SettingError, StoreError, format_suggestion
from polyland.store.database import Connection, quote_identifier, quote_literal
from polyland.store.files import create_staging_directory, sync_to_disk
from polyland.store.querying import statements, syntax_tree
from polyland.store.schema import VIEWS
from polyland.validation import validate_type

_DIRECTORY_NAME = ".views"
_MAX_FILE_NAME_BYTES = 200
_RESERVED_CHARACTER_PATTERN = r'[%<>:"|?*/\\.]'


def validate_view_name(name: object) -> str:
    """Return ``name``, provided that it can name a saved view."""
    if not isinstance(name, str) or not name.strip() or not name.isprintable():
        raise SettingError(f"{name!r} cannot name a view. A name is text with no control character.", "name")
    if name.lower() in VIEWS:
        raise SettingError(f"'{name}' is a built-in view. Choose another name.", "name")
    if len(_encode_name(name).encode()) > _MAX_FILE_NAME_BYTES:
        raise SettingError(f"A view's name may take at most {_MAX_FILE_NAME_BYTES} bytes.", "name")
    return name


def validate_view_query(connection: Connection, query: object) -> str:
    """Return ``query`` without its semicolon, provided that it is one SELECT. It is only parsed."""
    validate_type("query", query, str, "text")
    query_text, *other_statements = statements.split_statements(str(query)) or [""]
    query_text = statements.strip_terminator(query_text).strip()
    if other_statements or syntax_tree.parse_select(connection, query_text) is None:
        raise SettingError(
            "A saved view is exactly one SELECT, with valid syntax. A PIVOT in it must list its values with IN.",
            "query",
        )
    return query_text


def list_input_names(connection: Connection, query: str) -> set[str]:
    """Return the names, in lower case, of the tables, views and polyland macros that a SELECT refers to."""
    tree = syntax_tree.parse_select(connection, query)
    if tree is None:
        return set()
    return syntax_tree.list_input_names(tree)


def sort_views(connection: Connection, query_by_name: dict[str, str], requested_names: set[str]) -> list[str]:
    """Return the saved views among ``requested_names``, which are in lower case, each after those that it reads."""
    unvisited_names = {name.lower(): name for name in query_by_name}
    sorted_names = []

    def visit_views(names: set[str]) -> None:
        """Append the unvisited views among ``names``, after their inputs."""
        for lower_case_name in sorted(names & unvisited_names.keys()):
            name = unvisited_names.pop(lower_case_name, None)
            if name is not None:
                visit_views(list_input_names(connection, query_by_name[name]))
                sorted_names.append(name)

    visit_views(requested_names)
    return sorted_names


def build_view_statement(name: str, query: str) -> str:
    """Return the statement that creates a saved view, on one line.

    The query is passed as text to ``query``, which runs only a single SELECT. So whatever a file holds, no other
    statement runs, and no line of it is a dot command to DuckDB's own shell.
    """
    query_literal = f"{quote_literal(json.dumps(query))}::JSON ->> '$'"
    return f"CREATE OR REPLACE VIEW {quote_identifier(name)} AS FROM query({query_literal})"


@contextmanager
def warn_if_invalid(name: str) -> Iterator[None]:
    """Turn an error in the creation of the saved view ``name`` into a warning, since other views still work."""
    try:
        yield
    except duckdb.InterruptException:
        raise
    except (SettingError, duckdb.Error) as error:
        cause, _, _ = str(error).partition("\n")
        warnings.warn(f"The saved view '{name}' is omitted. {cause}", PolylandWarning, stacklevel=1)


def read_views(warehouse_directory: Path) -> dict[str, str]:
    """Return the query of each saved view, by name. The queries are not validated."""
    query_by_name = {}
    for name, path in _list_files(warehouse_directory).items():
        query_by_name[name] = path.read_text(encoding="utf-8-sig", errors="replace")
    return query_by_name


def write_view(warehouse_directory: Path, name: str, query: str) -> None:
    """Store a view atomically. As in SQL, a name that differs only in letter case is the same name."""
    directory = warehouse_directory / _DIRECTORY_NAME
    path = _find_file(warehouse_directory, name) or directory / f"{_encode_name(name)}.sql"
    with create_staging_directory(directory) as staging_directory:
        staged_path = staging_directory / "view"
        staged_path.write_text(query, encoding="utf-8", newline="")
        sync_to_disk(staged_path)
        staged_path.replace(path)
    sync_to_disk(directory)


def remove_view(warehouse_directory: Path, name: str) -> None:
    """Delete a saved view, or raise ``StoreError`` if there is none of this name."""
    path = _find_file(warehouse_directory, validate_view_name(name))
    if path is None:
        suggestion = format_suggestion(name, _list_files(warehouse_directory))
        raise StoreError(f"No view named '{name}' is saved in {warehouse_directory}.{suggestion}", "name")
    path.unlink()


def _encode_name(name: str) -> str:
    """Return ``name`` with the characters that a file name may not hold percent-encoded."""
    return re.sub(_RESERVED_CHARACTER_PATTERN, lambda match: f"%{ord(match[0]):02X}", name)


def _list_files(warehouse_directory: Path) -> dict[str, Path]:
    """Return the file of each saved view, by name. A file that has the name of a built-in view gets a warning."""
    path_by_name = {}
    for path in sorted((warehouse_directory / _DIRECTORY_NAME).glob("*.sql")):
        name = unquote(path.stem)
        if name.lower() in VIEWS:
            message = f"The saved view '{name}' is omitted, since that is now a built-in view. Rename {path}."
            warnings.warn(message, PolylandWarning, stacklevel=1)
        elif path.is_file() and name.isprintable():
            path_by_name[name] = path
    return path_by_name


def _find_file(warehouse_directory: Path, name: str) -> Path | None:
    """Return the file of the saved view ``name``, in any letter case, or None."""
    for saved_name, path in _list_files(warehouse_directory).items():
        if saved_name.lower() == name.lower():
            return path
    return None
