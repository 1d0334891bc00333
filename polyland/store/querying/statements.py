"""Static analysis of the text of a user's query."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import duckdb

from polyland.store.schema import MACROS, VIEWS

type Parameters = Mapping[str, Any] | Sequence[Any] | None

_VALUE_OR_COMMENT_PATTERN = re.compile(r"'(?:[^']|'')*'|--[^\n]*|/\*.*?\*/|\?|\$\w+", re.DOTALL)
_COMMENT_PATTERN = re.compile(r"--[^\n]*|/\*.*?\*/", re.DOTALL)
_UNICODE_SPACE_PATTERN = re.compile(r"[^\S\x00-\x7f]")
_PLACEHOLDER = r"<\d+>"
_LANDSCAPE_FILTER_PATTERN = re.compile(
    rf'\blandscape"?\s*==?\s*{_PLACEHOLDER}'
    rf'|\blandscape"?\s*in\s*[(\[](?:[\s,]|{_PLACEHOLDER})+'
    rf'|{_PLACEHOLDER}\s*==?\s*(?:\w+\.)?"?landscape\b'
    rf"|\b(?:{'|'.join(MACROS)})\s*\(\s*{_PLACEHOLDER}\s*,"
)
_QUERY_START_PATTERN = re.compile(rb"(select|from|with)\b", re.IGNORECASE)
_DEPTH_CHANGE_BY_BYTE = {ord("("): 1, ord(")"): -1}
_QUOTED_NAME_PATTERN = re.compile(r'"((?:[^"]|"")+)"')
_CATALOG_PATTERN = re.compile(
    r"\b(show|pragma|(export|copy\s+from)\s+database|information_schema|(duckdb|sqlite|pg|pragma)_\w+|query(_table)?\s*(?=\())\b"
)
_SEARCH_PATH_PATTERN = re.compile(r"\s*(use\b|set\b.*\b(schema|search_path)\b)", re.DOTALL)
_CREATE = r"create(?:\s+or\s+replace)?"
_DEFINITION_PATTERN = re.compile(rf"\s*(prepare|{_CREATE}\s+(temp(orary)?\s+)?(recursive\s+)?(view|macro|function))\b")
_CREATED_NAME_PATTERN = re.compile(
    rf"\s*(?:{_CREATE}\s+(?:table|view)\s+(?:if\s+not\s+exists\s+)?+|alter\b.*\brename\s+to\s+)"
    r'(?:memory\.)?+(?:main\.)?+(?:(?P<word>\w++)|"(?P<quoted>(?:[^"]|"")++)")(?!\s*\.)',
    re.DOTALL,
)


def _tokenise(text: str) -> list[tuple[int, duckdb.token_type]]:
    """Return the byte offset and the type of each token.

    DuckDB's parser takes a no-break space and its like for white space, but its tokeniser does not.
    """
    plain_text = _UNICODE_SPACE_PATTERN.sub(lambda match: " " * len(match[0].encode()), text)
    return duckdb.tokenize(plain_text)


def strip_terminator(query: str) -> str:
    """Return ``query`` without its last semicolon and the comments after it, on which a DuckDB relation fails."""
    encoded_query = query.encode()
    for offset, token_type in reversed(_tokenise(query)):
        is_semicolon = encoded_query[offset : offset + 1] == b";"
        if token_type != duckdb.token_type.comment and not is_semicolon:
            break
        encoded_query = encoded_query[:offset]
    return encoded_query.decode()


def split_statements(script: str) -> list[str]:
    """Return the text of each statement of ``script``, without its semicolon. Nothing is parsed or run."""
    encoded_script = script.encode()
    statements = []
    start = 0
    for offset, _ in _tokenise(script):
        if encoded_script[offset : offset + 1] == b";":
            statements.append(encoded_script[start:offset].decode())
            start = offset + 1
    statements.append(encoded_script[start:].decode())
    return [statement.strip() for statement in statements if _has_code(statement)]


def _has_code(statement: str) -> bool:
    """Return whether ``statement`` holds more than comments and white space."""
    return any(token_type != duckdb.token_type.comment for _, token_type in _tokenise(statement))


def is_single_select(query: str) -> bool:
    """Return whether ``query`` is one SELECT, which leaves its connection unchanged."""
    statement_types = [statement.type for statement in duckdb.extract_statements(query)]
    return statement_types == [duckdb.StatementType.SELECT]


def split_at_query(statement: str) -> tuple[str, str, str]:
    """Return the text before a statement's first query, the query, and the text after it.

    The query of ``COPY (FROM networks) TO 'a.csv'`` is ``FROM networks``. Whether it is a valid one is not checked.
    """
    encoded_statement = statement.encode()
    start = None
    end = len(encoded_statement)
    depth = 0
    for offset, token_type in _tokenise(statement):
        if start is None and token_type == duckdb.token_type.keyword:
            start = offset if _QUERY_START_PATTERN.match(encoded_statement, offset) else None
        elif start is not None and token_type == duckdb.token_type.operator:
            depth += _DEPTH_CHANGE_BY_BYTE.get(encoded_statement[offset], 0)
        if depth < 0:
            end = offset
            break
    if start is None:
        return statement, "", ""
    return encoded_statement[:start].decode(), encoded_statement[start:end].decode(), encoded_statement[end:].decode()


def find_names(statement: str) -> set[str]:
    """Return, in lower case, whatever may be the name of a view or a macro: each word, and each quoted identifier."""
    text = statement.lower()
    quoted_names = {name.replace('""', '"') for name in _QUOTED_NAME_PATTERN.findall(text)}
    return quoted_names | set(re.findall(r"\w+", text))


def reads_catalog(statement: str) -> bool:
    """Return whether ``statement`` may list the views, or read one whose name it computes."""
    return _CATALOG_PATTERN.search(_remove_values_and_comments(statement)) is not None


def list_possible_inputs(statement: str) -> set[str]:
    """Return the result of ``find_names`` and, if ``statement`` may compute a name, every built-in one."""
    if reads_catalog(statement):
        return find_names(statement) | {*VIEWS, *MACROS}
    return find_names(statement)


def begins_transaction(statement: str) -> bool:
    """Return whether ``statement`` begins a transaction."""
    return re.match(r"\s*(begin|start)\b", _remove_values_and_comments(statement)) is not None


def ends_transaction(statement: str) -> bool:
    """Return whether ``statement`` ends a transaction."""
    return re.match(r"\s*(commit|end|rollback|abort)\b", _remove_values_and_comments(statement)) is not None


def changes_context(statement: str) -> bool:
    """Return whether ``statement`` begins a transaction, or may change the search path."""
    return (
        begins_transaction(statement) or _SEARCH_PATH_PATTERN.match(_remove_values_and_comments(statement)) is not None
    )


def is_definition(statement: str) -> bool:
    """Return whether ``statement`` stores a query that later statements run."""
    return _DEFINITION_PATTERN.match(_remove_values_and_comments(statement)) is not None


def find_created_name(statement: str) -> str | None:
    """Return, in lower case, the name that ``statement`` gives a table or view in the main schema, if it gives one."""
    match = _CREATED_NAME_PATTERN.match(_COMMENT_PATTERN.sub(" ", statement).lower())
    if match is None:
        return None
    return match["word"] or match["quoted"].replace('""', '"')


def _remove_values_and_comments(statement: str) -> str:
    """Return ``statement`` in lower case, without its string literals, parameters and comments."""
    return _VALUE_OR_COMMENT_PATTERN.sub(" ", statement).lower()


def index_parameters(parameters: Parameters) -> Mapping[str, Any]:
    """Return the parameters by name. Positional ones are named by their number, from 1."""
    if isinstance(parameters, Mapping):
        return parameters
    return {str(number): value for number, value in enumerate(parameters or (), 1)}


class _ValueExtractor:
    """Replaces the string literals and the parameters of a query by placeholders ``<index>`` into ``values``."""

    def __init__(self, parameters: Parameters) -> None:
        self.values: list[Any] = []
        self._positional_count = 0
        self._parameter_by_name = index_parameters(parameters)

    def replace_token(self, match: re.Match[str]) -> str:
        """Return the placeholder of a value, or a space for a comment."""
        token = match[0]
        if token.startswith(("--", "/*")):
            return " "
        value: Any
        if token.startswith("'"):
            value = token[1:-1].replace("''", "'")
        elif token == "?":
            self._positional_count += 1
            value = self._parameter_by_name.get(str(self._positional_count))
        else:
            value = self._parameter_by_name.get(token.removeprefix("$"))
        self.values.append(value)
        return f"<{len(self.values) - 1}>"


def find_landscape_names(query: str, parameters: Parameters) -> list[str]:
    """Return the distinct names that ``query`` compares the column ``landscape`` with, as literals or parameters."""
    extractor = _ValueExtractor(parameters)
    template = _VALUE_OR_COMMENT_PATTERN.sub(extractor.replace_token, query).lower()
    template = re.sub(rf"{_PLACEHOLDER}\s*\|\|", "", template)  # An operand of a concatenation is not a complete name.
    names = []
    for filter_text in _LANDSCAPE_FILTER_PATTERN.findall(template):
        for index in re.findall(r"<(\d+)>", filter_text):
            value = extractor.values[int(index)]
            if isinstance(value, str):
                names.append(value)
    return list(dict.fromkeys(names))
