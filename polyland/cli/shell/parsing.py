"""Separates the shell's commands from SQL, and decides when input is complete."""

import re
from typing import NamedTuple

import duckdb

from polyland.errors import PolylandError

_COMMAND_LINE_PATTERN = re.compile(
    r"^[ \t]*(?:\.(?P<name>[a-z]\w*)(?P<argument>.*)|(?P<bare_name>exit|quit|help)[ \t;\r]*)$",
    re.MULTILINE | re.IGNORECASE,
)


class DotCommand(NamedTuple):
    """A line such as ``.describe networks``. ``name`` is in lower case, without the dot."""

    name: str
    argument: str


def validate_unicode(text: str) -> None:
    """Raise ``PolylandError`` if ``text`` has a surrogate escape, as Python decodes an invalid byte of input."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise PolylandError(f"Character {error.start + 1} of the query is not valid UTF-8.") from None


def parse_input(text: str) -> list[str | DotCommand]:
    """Split ``text`` into commands and the SQL scripts between them. A line inside a statement is never a command."""
    items: list[str | DotCommand] = []
    script_start = 0
    for match in _COMMAND_LINE_PATTERN.finditer(text):
        script = text[script_start : match.start()]
        if not _ends_between_statements(script):
            continue
        name = match["name"] or match["bare_name"]
        argument = match["argument"] or ""
        items.append(script)
        items.append(DotCommand(name.lower(), argument.strip().removesuffix(";").strip()))
        script_start = match.end()
    items.append(text[script_start:])
    return items


def is_input_complete(text: str) -> bool:
    """Return whether ``text`` leaves no statement, string or comment open."""
    last_script = parse_input(text)[-1]
    assert isinstance(last_script, str)
    return _ends_between_statements(last_script)


def _ends_between_statements(script: str) -> bool:
    """Return whether a semicolon on a line after ``script`` would be a token, and would end an empty statement."""
    encoded_script = f"{script}\n;".encode(errors="replace")
    tokens = duckdb.tokenize(encoded_script.decode())
    offsets = [offset for offset, token_type in tokens if token_type != duckdb.token_type.comment]
    if offsets[-1:] != [len(encoded_script) - 1]:
        return False
    return len(offsets) == 1 or encoded_script.startswith(b";", offsets[-2])


def find_open_string(text: str) -> str | None:
    """Return what follows the opening quote of the string literal in which ``text`` ends, or else None."""
    encoded_text = text.encode(errors="replace")
    tokens = duckdb.tokenize(encoded_text.decode())
    if not tokens:
        return None
    offset, _ = tokens[-1]
    last_token = encoded_text[offset:].decode()
    if last_token.startswith("'") and last_token.count("'") % 2 == 1:
        return last_token[1:]
    return None
