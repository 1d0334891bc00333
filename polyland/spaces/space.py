"""The search space: alphabets, neighbourhood and index arithmetic. It loads without numpy.

A policy has one letter for each entry. A *digit* is a letter's index in its entry's alphabet. A policy's *index* is
its digits read as a mixed-radix number, with the first entry most significant.
"""

import math
import operator
import re
import string
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from polyland.errors import SettingError, SourceError
from polyland.spaces import counts
from polyland.spaces.move_rules import LetterGraph, build_letter_graph, validate_move_rule, validate_radix

_ACCENTED_CODE_POINTS = range(0xC0, 0x17E)
_ACCENTED_LETTERS = "".join(chr(code_point) for code_point in _ACCENTED_CODE_POINTS if chr(code_point).isalpha())
DEFAULT_ALPHABET = string.digits + string.ascii_lowercase + string.ascii_uppercase + _ACCENTED_LETTERS

MAX_LETTERS = 250
"""The maximum size of an alphabet. A digit is a uint8, whose highest values are reserved as sentinels."""
MAX_INDEX = 1 << 63
"""The exclusive upper bound of a policy index that fits an int64."""
WILDCARD_LETTER = "_"
"""In a pattern it matches every letter, unless it is itself in the entry's alphabet."""


def find_digit(alphabet: str, letter: str) -> int:
    """Return the index of ``letter`` in ``alphabet``, else the index of its other case, else -1."""
    if letter in alphabet:
        return alphabet.find(letter)
    return alphabet.find(letter.swapcase())


class Shift(NamedTuple):
    """Adds ``step`` to one entry's digit, modulo the radix. It is a move for the digits in an inclusive range."""

    entry: int
    step: int
    first_digit: int
    last_digit: int


class Move(NamedTuple):
    """Adds ``step`` to the digit at ``stride``, for the digits in an inclusive range. The digit does not wrap around.

    Each unordered pair of neighbours is exactly one such move.
    """

    stride: int
    radix: int
    step: int
    first_digit: int
    last_digit: int


def _normalise_neighbourhood(neighbourhood: object, entry_count: int) -> str:
    """Validate the move rules, and return one rule if all entries have the same."""
    rule_names = str(neighbourhood).split() or [""]
    rules = [validate_move_rule(name) for name in rule_names]
    if len(rules) not in (1, entry_count):
        raise SettingError(f"There are {len(rules)} move rules for {entry_count} entries.", "neighbourhood")
    if len(set(rules)) == 1:
        return rules[0]
    return " ".join(rules)


def _validate_alphabet(alphabet: str) -> None:
    """Raise ``SourceError`` unless ``alphabet`` consists of distinct printable characters that are not separators."""
    has_duplicates = len(set(alphabet)) < len(alphabet)
    if has_duplicates or not 1 <= len(alphabet) <= MAX_LETTERS:
        raise SourceError(f"The alphabet '{alphabet}' must hold 1 to {MAX_LETTERS} letters, none twice.")
    if re.search(r"[\s,]", alphabet) or not alphabet.isprintable():
        raise SourceError(f"The alphabet {alphabet!r} holds a space, comma or control character.")


@dataclass(frozen=True)
class Space:
    """An alphabet and a move rule for each entry.

    >>> space = Space(("NESW", "abc"), "turn")
    >>> space.size, space.format_index(5), space.letter_graphs[0].distances[1], space.degree
    (12, 'Ec', (1, 0, 1, 2), 4)
    """

    alphabets: tuple[str, ...]
    neighbourhood: str = "any"
    """One move rule for all entries, or a space-separated rule for each."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "neighbourhood", _normalise_neighbourhood(self.neighbourhood, self.length))
        for alphabet in set(self.alphabets):
            _validate_alphabet(alphabet)
        for rule, radix in set(zip(self.move_rule_names, self.radices, strict=True)):
            validate_radix(rule, radix)

    @classmethod
    def parse(cls, alphabet: str, length: int, neighbourhood: str = "any") -> Space:
        """Create a space from the text of its alphabets.

        Args:
            alphabet: One alphabet for all entries (``NESW`` or ``N,E,S,W``), or one for each (``AC GT``).
            length: The number of entries.
            neighbourhood: One move rule for all entries, or a space-separated rule for each.

        Raises:
            SourceError: An alphabet is invalid, or their number is neither 1 nor ``length``.
        """
        alphabets = alphabet.replace(",", " ").split()
        is_list_of_letters = all(len(token) == 1 for token in alphabets)
        if is_list_of_letters:
            alphabets = ["".join(alphabets)]
        if len(alphabets) == 1:
            return cls(tuple(alphabets * length), neighbourhood)
        if len(alphabets) != length:
            raise SourceError(f"'{alphabet}' gives {len(alphabets)} alphabets, but a policy has {length} entries.")
        return cls(tuple(alphabets), neighbourhood)

    @property
    def alphabet(self) -> str:
        """The alphabets in the text form that ``parse`` accepts."""
        return self.alphabets[0] if self.is_uniform else " ".join(self.alphabets)

    @property
    def is_uniform(self) -> bool:
        """Whether all entries have the same alphabet."""
        return len(set(self.alphabets)) == 1

    @property
    def length(self) -> int:
        """The number of entries of a policy."""
        return len(self.alphabets)

    @cached_property
    def radices(self) -> tuple[int, ...]:
        """By entry: the size of its alphabet."""
        return tuple(len(alphabet) for alphabet in self.alphabets)

    @cached_property
    def size(self) -> int:
        """The number of policies."""
        return math.prod(radix**entry_count for radix, entry_count in Counter(self.radices).items())

    @cached_property
    def strides(self) -> tuple[int, ...]:
        """By entry: the weight of its digit in the index. Their memory is quadratic in ``length``."""
        reversed_strides = tuple(accumulate(reversed(self.radices[1:]), operator.mul, initial=1))
        return reversed_strides[::-1]

    @property
    def size_expression(self) -> str:
        """The size for display: a power such as ``4^18`` if all radices are equal, else a number."""
        if len(set(self.radices)) == 1:
            return f"{self.radices[0]}^{self.length}"
        return counts.format_count(self.size)

    @cached_property
    def move_rule_names(self) -> list[str]:
        """By entry: the name of its move rule."""
        rules = self.neighbourhood.split()
        return rules * self.length if len(rules) == 1 else rules

    @cached_property
    def letter_graphs(self) -> list[LetterGraph]:
        """By entry: the moves and the distances between its digits."""
        return [build_letter_graph(rule, radix) for rule, radix in zip(self.move_rule_names, self.radices, strict=True)]

    @cached_property
    def shifts(self) -> list[Shift]:
        """Every shift that is a move for some policy, in ascending order of entry. No two give the same move."""
        shifts = []
        for entry, graph in enumerate(self.letter_graphs):
            for step, first_digit, last_digit in graph.shift_ranges:
                shifts.append(Shift(entry, step, first_digit, last_digit))
        return shifts

    @cached_property
    def degree(self) -> int:
        """The maximum number of neighbours of a policy."""
        return sum(max(graph.degrees) for graph in self.letter_graphs)

    @cached_property
    def is_regular(self) -> bool:
        """Whether every shift is a move for every policy, so that each has ``degree`` neighbours."""
        return all(shift.last_digit - shift.first_digit + 1 == self.radices[shift.entry] for shift in self.shifts)

    def iterate_moves(self) -> Iterator[Move]:
        """Yield every move, in descending order of entry, which is ascending order of stride."""
        for entry in reversed(range(self.length)):
            for step, first_digit, last_digit in self.letter_graphs[entry].ascending_ranges:
                yield Move(self.strides[entry], self.radices[entry], step, first_digit, last_digit)

    def get_aligned_block_size(self, max_size: int) -> int:
        """Return the size of the largest aligned block of at most ``max_size`` policies, for ``max_size >= 1``.

        An aligned block consists of all policies that have a given prefix. Their indices are consecutive.
        """
        block_size = 1
        for radix in reversed(self.radices):
            if block_size * radix > max_size:
                break
            block_size *= radix
        return block_size

    def convert_index_to_digits(self, index: int) -> list[int]:
        """Return the digits of the policy with the given index."""
        digits = []
        for radix in reversed(self.radices):
            index, digit = divmod(index, radix)
            digits.append(digit)
        return digits[::-1]

    def convert_digits_to_index(self, digits: Iterable[int]) -> int:
        """Return the index of a policy. ``digits`` must be Python integers, which do not overflow."""
        index = 0
        for digit, radix in zip(digits, self.radices, strict=True):
            index = index * radix + digit
        return index

    def format_digits(self, digits: Iterable[int]) -> str:
        """Return the letters of the policy with the given digits."""
        return "".join(alphabet[digit] for alphabet, digit in zip(self.alphabets, digits, strict=True))

    def parse_digits(self, policy: str) -> list[int]:
        """Return the digits of the policy with the given letters.

        Raises:
            SourceError: ``policy`` has the wrong length, or a letter is not in its entry's alphabet in either case.
        """
        if len(policy) != self.length:
            raise SourceError(f"A policy here has {self.length} letters, but '{policy}' has {len(policy)}.")
        digits = []
        for entry, (letter, alphabet) in enumerate(zip(policy, self.alphabets, strict=True)):
            digit = find_digit(alphabet, letter)
            if digit < 0:
                raise SourceError(f"Letter {entry + 1} of '{policy}' is '{letter}', but must be one of {alphabet}.")
            digits.append(digit)
        return digits

    def format_index(self, index: int) -> str:
        """Return the letters of the policy with the given index."""
        return self.format_digits(self.convert_index_to_digits(index))

    def parse_index(self, policy: str) -> int:
        """Return the index of the policy with the given letters. It raises as ``parse_digits`` does."""
        return self.convert_digits_to_index(self.parse_digits(policy))

    def fill_wildcards(self, pattern: str) -> str:
        """Replace each wildcard by the first letter of its entry. A pattern of the wrong length is not changed."""
        if len(pattern) != self.length:
            return pattern
        letters = list(pattern)
        for entry, alphabet in enumerate(self.alphabets):
            if letters[entry] == WILDCARD_LETTER and WILDCARD_LETTER not in alphabet:
                letters[entry] = alphabet[0]
        return "".join(letters)
