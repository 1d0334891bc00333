"""The declarations of a POMDP or MDP file: its states, actions and observations, and its start distribution.

Where two statements declare the same thing, the later one applies.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polyland.array_types import Float64Array
from polyland.environments.model import MAX_OBSERVATIONS
from polyland.errors import SourceError, format_suggestion
from polyland.readers.pomdp.parser import Statement, parse_statements
from polyland.spaces.space import MAX_LETTERS

type SparseRow = dict[int, float]
"""Probabilities by index. An absent index has probability 0."""

WILDCARD = "*"
_MAX_NAMES = MAX_OBSERVATIONS - 1
"""For states or observations. One policy entry is reserved for the start of an episode."""
_MAX_SUGGESTION_CANDIDATES = 1000


@dataclass(frozen=True)
class Domain:
    """The states, the actions or the observations of a file."""

    keyword: str
    """The keyword that declares them, such as "states"."""
    names: list[str]

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def index_by_name(self) -> dict[str, int]:
        """The inverse of ``names``."""
        return {name: index for index, name in enumerate(self.names)}

    def resolve_word(self, word: str, statement: Statement) -> Sequence[int]:
        """Return the indices that a name, an index or a wildcard in ``statement`` selects."""
        if word == WILDCARD:
            return range(len(self.names))
        if word in self.index_by_name:
            return [self.index_by_name[word]]
        # Unlike int(), float() accepts any number of digits.
        if word.isdecimal() and float(word) < len(self.names):
            return [int(float(word))]
        suggestion = format_suggestion(word, self.names[:_MAX_SUGGESTION_CANDIDATES])
        raise SourceError(
            f"Line {statement.line_number}: '{word}' is not one of the {len(self):,} {self.keyword}.{suggestion}"
        )


class PomdpFile:
    """The statements of a file, and the domains that they declare. An MDP has no observations."""

    def __init__(self, text: str) -> None:
        self._statements = parse_statements(text)
        self.states = self._read_required_domain("states", _MAX_NAMES)
        self.actions = self._read_required_domain("actions", MAX_LETTERS)
        self.observations = Domain("observations", [])
        declaration = self.find_last_statement("observations")
        if declaration is not None:
            self.observations = _parse_domain(declaration, _MAX_NAMES)

    @property
    def has_observations(self) -> bool:
        """Whether the file describes a POMDP, and not an MDP."""
        return len(self.observations) > 0

    def list_statements(self, *keywords: str) -> list[Statement]:
        """Return the statements that have one of ``keywords``, in order."""
        return [statement for statement in self._statements if statement.keyword in keywords]

    def find_last_statement(self, *keywords: str) -> Statement | None:
        """Return the last statement that has one of ``keywords``, or None."""
        for statement in reversed(self._statements):
            if statement.keyword in keywords:
                return statement
        return None

    def read_start_distribution(self) -> SparseRow:
        """Return the start probabilities, not yet validated. The default is uniform."""
        state_count = len(self.states)
        statement = self.find_last_statement("start", "include", "exclude")
        if statement is None or _is_uniform_start(statement):
            return dict.fromkeys(range(state_count), 1 / state_count)
        is_state_index = _is_single_integer(statement.numbers) and state_count > 1
        if statement.numbers and not is_state_index:
            return convert_to_sparse_row(parse_values(statement, state_count))

        listed_states: set[int] = set()
        for word in statement.words or statement.numbers:
            listed_states.update(self.states.resolve_word(word, statement))
        start_states = listed_states
        if statement.keyword == "exclude":
            start_states = set(range(state_count)) - listed_states
        if not start_states:
            raise statement.create_error("start exclude: leaves no start state")
        return {state: 1 / len(start_states) for state in sorted(start_states)}

    def _read_required_domain(self, keyword: str, max_size: int) -> Domain:
        """Parse the last declaration of ``keyword``, and raise ``SourceError`` if there is none."""
        declaration = self.find_last_statement(keyword)
        if declaration is None:
            raise SourceError(f"The file does not declare its {keyword}. Add a line such as {keyword}: 3")
        return _parse_domain(declaration, max_size)


def parse_values(statement: Statement, *shape: int) -> Float64Array:
    """Return the numbers of ``statement`` as an array of ``shape``, and raise ``SourceError`` if they do not fit."""
    expected_count = math.prod(shape)
    if len(statement.numbers) != expected_count:
        noun = "number" if expected_count == 1 else "numbers"
        raise statement.create_error(f"expected {expected_count:,} {noun}, but found {len(statement.numbers):,}")
    return np.array(statement.numbers, float).reshape(shape)


def convert_to_sparse_row(values: Float64Array) -> SparseRow:
    """Return the non-zero elements of a one-dimensional array."""
    return {index: values[index].item() for index in np.flatnonzero(values).tolist()}


def _parse_domain(declaration: Statement, max_size: int) -> Domain:
    """Parse a list of names, or a count of at most ``max_size``, whose names are the indices."""
    keyword = declaration.keyword
    if not declaration.numbers:
        if len(set(declaration.words)) < len(declaration.words):
            raise declaration.create_error(f"one of the {keyword} is named twice")
        return Domain(keyword, declaration.words)
    count_text = declaration.numbers[0]
    if not (_is_single_integer(declaration.numbers) and 0 < float(count_text) <= max_size):
        raise declaration.create_error(f"expected the names of the {keyword}, or their number, from 1 to {max_size:,}")
    count = int(float(count_text))  # Unlike int(), float() accepts any number of leading zeros.
    return Domain(keyword, [str(index) for index in range(count)])


def _is_single_integer(numbers: list[str]) -> bool:
    """Return whether ``numbers`` is one number, which has only digits."""
    return len(numbers) == 1 and numbers[0].isdecimal()


def _is_uniform_start(statement: Statement) -> bool:
    """Return whether ``statement`` is ``start: uniform``."""
    words = [word.lower() for word in statement.words]
    return statement.keyword == "start" and words == ["uniform"]
