"""Parses a POMDP or MDP file into statements, by the grammar in ``grammar.lark``."""

import re
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken

from polyland.errors import SourceError

_DESCRIPTION_BY_TERMINAL = {
    "NUMBERS": "a number",
    "INDEX": "an index",
    "NAME": "a name",
    "ALL": "*",
    "COLON": "a colon",
    "TABLE": "T:, O: or R:",
    "KIND": "states:, actions: or observations:",
    "_DISCOUNT": "discount:",
    "_VALUES": "values:",
    "_START": "start:",
    "SELECTION": "include or exclude",
}
_EXAMPLE_BY_TABLE = {"t": "T: * uniform", "o": "O: * uniform", "r": "R: * : * : * : * 1"}
_KEYWORD_TERMINALS = ("KIND", "TABLE", "SELECTION")
_WORD_TERMINALS = ("NAME", "INDEX", "ALL")
_DOS_END_OF_FILE = "\x1a"
_MAX_QUOTED_LENGTH = 30


class Statement(NamedTuple):
    """One declaration or table entry. For ``T: listen : left 0.5 0.5``, the words are "listen" and "left"."""

    keyword: str
    """In lower case. "include" and "exclude" stand for those forms of ``start``."""
    line_number: int
    words: list[str]
    """The names, indices and wildcards (*) after the keyword."""
    numbers: list[str]
    """The numbers after the words, as text."""

    def create_error(self, cause: str) -> SourceError:
        """Create an error that gives this statement's line and then ``cause``."""
        return SourceError(f"Line {self.line_number}: {cause}.")


def parse_statements(text: str) -> list[Statement]:
    """Return the statements of a file, in order.

    Raises:
        SourceError: If there is a syntax error. The message gives its line and the tokens that were expected.
    """
    text = re.sub(r"\r\n?", "\n", text).rstrip(_DOS_END_OF_FILE)
    try:
        tree = _build_parser().parse(text)
    except (UnexpectedCharacters, UnexpectedToken) as error:
        raise SourceError(_format_syntax_error(error, text)) from None
    return [_convert_to_statement(child) for child in tree.children if isinstance(child, Tree)]


@cache
def _build_parser() -> Lark:
    """Compile the grammar to an LALR parser."""
    grammar = files("polyland.readers.pomdp").joinpath("grammar.lark").read_text(encoding="ascii")
    return Lark(grammar, start="file", parser="lalr")


def _format_syntax_error(error: UnexpectedCharacters | UnexpectedToken, text: str) -> str:
    """Describe the tokens that the parser expected, and what ``text`` has instead."""
    expected_terminals = error.allowed if isinstance(error, UnexpectedCharacters) else error.expected
    descriptions = [
        description for terminal, description in _DESCRIPTION_BY_TERMINAL.items() if terminal in expected_terminals
    ]
    if isinstance(error, UnexpectedToken) and error.token.type == "$END":
        actual_text = "the file ends"
    else:
        next_word = text[error.pos_in_stream :].split(maxsplit=1)[0]
        actual_text = f"found {next_word[:_MAX_QUOTED_LENGTH]!r}"
    return f"Line {error.line}: expected {', or '.join(descriptions)}, but {actual_text}."


def _convert_to_statement(tree: Tree[Token]) -> Statement:
    """Group a statement's tokens by type. Without a keyword token, the name of the grammar's rule is the keyword."""
    tokens = [child for child in tree.children if isinstance(child, Token)]
    keyword = str(tree.data)
    words = []
    numbers = []
    for token in tokens:
        if token.type in _KEYWORD_TERMINALS:
            keyword = token.lower()
        elif token.type in _WORD_TERMINALS:
            words.append(str(token))
        elif token.type == "NUMBERS":
            numbers.extend(token.split())
    statement = Statement(keyword=keyword, line_number=tokens[0].line or 0, words=words, numbers=numbers)
    if tree.data == "incomplete_entry":
        raise statement.create_error(
            f"expected an action and then values, such as '{_EXAMPLE_BY_TABLE[keyword]}', "
            f"but the statement ends after {words[-1][:_MAX_QUOTED_LENGTH]!r}"
        )
    return statement
