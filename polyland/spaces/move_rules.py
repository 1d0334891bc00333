"""The move rules. Each defines a connected graph on the digits of one entry. This module loads without numpy.

Under ``any``, ``turn`` and ``step``, a distance depends only on the difference of two digits. Under ``simplex-K``, a
digit is a distribution over actions in multiples of 1/K, and a move shifts 1/K between two actions.

Example: ``simplex-2`` with six digits has three actions. The digits are the weights (2, 0, 0), (0, 2, 0), (0, 0, 2),
(1, 1, 0), (1, 0, 1) and (0, 1, 1), so the neighbours of digit 0 are the digits 3 and 4.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations_with_replacement
from typing import NamedTuple

from polyland.errors import SettingError
from polyland.validation import validate_choice

type DistanceMatrix = tuple[tuple[int, ...], ...]

_DIFFERENCE_RULES: dict[str, Callable[[int, int], int]] = {
    "any": lambda difference, radix: min(difference, 1),
    "turn": lambda difference, radix: min(difference, radix - difference),
    "step": lambda difference, radix: difference,
}
"""By move rule: the distance, in moves, between two digits of the given absolute difference and radix."""

_SIMPLEX_PREFIX = "simplex-"
_SIMPLEX_PATTERN = _SIMPLEX_PREFIX + "[1-9][0-9]{0,2}"


class DigitRange(NamedTuple):
    """Adding ``step`` is a move for each digit from ``first_digit`` to ``last_digit``, inclusive."""

    step: int
    first_digit: int
    last_digit: int


@dataclass(frozen=True, eq=False)
class LetterGraph:
    """The moves between the digits of one entry. ``build_letter_graph`` shares one instance among equal entries."""

    distances: DistanceMatrix
    """By two digits: their distance in moves."""

    @cached_property
    def degrees(self) -> list[int]:
        """By digit: the number of its neighbours."""
        return [row.count(1) for row in self.distances]

    @cached_property
    def diameter(self) -> int:
        """The maximum distance between two digits."""
        return max(max(row) for row in self.distances)

    @cached_property
    def shift_ranges(self) -> list[DigitRange]:
        """Each ordered pair of neighbours once, as additions modulo the radix, in ascending order."""
        radix = len(self.distances)
        digits_by_step = defaultdict(list)
        for digit, row in enumerate(self.distances):
            for neighbour, distance in enumerate(row):
                if distance == 1:
                    digits_by_step[(neighbour - digit) % radix].append(digit)
        ranges = []
        for step, digits in sorted(digits_by_step.items()):
            ranges.extend(_group_consecutive_digits(step, digits))
        return ranges

    @cached_property
    def ascending_ranges(self) -> list[DigitRange]:
        """Each unordered pair of neighbours once, as the additions that do not wrap around, in ascending order."""
        radix = len(self.distances)
        ranges = []
        for step, first_digit, last_digit in self.shift_ranges:
            last_ascending_digit = min(last_digit, radix - 1 - step)
            if first_digit <= last_ascending_digit:
                ranges.append(DigitRange(step, first_digit, last_ascending_digit))
        return ranges


def _group_consecutive_digits(step: int, digits: list[int]) -> list[DigitRange]:
    """Return the maximal ranges that cover the ascending ``digits``."""
    ranges: list[DigitRange] = []
    for digit in digits:
        if ranges and ranges[-1].last_digit == digit - 1:
            ranges[-1] = DigitRange(step, ranges[-1].first_digit, digit)
        else:
            ranges.append(DigitRange(step, digit, digit))
    return ranges


def format_simplex_rule(resolution: int) -> str:
    """Return the name of the rule whose moves shift 1 / ``resolution``. At resolution 1, that rule is ``any``."""
    return "any" if resolution == 1 else f"{_SIMPLEX_PREFIX}{resolution}"


def validate_move_rule(rule: str) -> str:
    """Return the canonical name of ``rule``, or raise ``SettingError``."""
    if re.fullmatch(_SIMPLEX_PATTERN, rule):
        return rule
    return validate_choice("neighbourhood", rule, _DIFFERENCE_RULES)


def validate_radix(rule: str, radix: int) -> None:
    """Raise ``SettingError`` if ``rule`` is not defined for an alphabet of ``radix`` letters."""
    if rule not in _DIFFERENCE_RULES:
        _find_action_count(rule, radix)


def count_simplex_points(action_count: int, resolution: int) -> int:
    """Return the number of distributions over ``action_count`` actions in multiples of 1 / ``resolution``."""
    return math.comb(resolution + action_count - 1, resolution)


def list_simplex_points(action_count: int, resolution: int) -> list[tuple[int, ...]]:
    """Return the tuples of ``action_count`` non-negative weights that sum to ``resolution``, in the order of digits."""
    points = []
    for actions in combinations_with_replacement(range(action_count), resolution):
        weight_by_action = Counter(actions)
        points.append(tuple(weight_by_action[action] for action in range(action_count)))
    return sort_simplex_points(points)


def sort_simplex_points(points: list[tuple[int, ...]]) -> list[tuple[int, ...]]:
    """Return the vertices and then the other points, each in descending lexicographic order.

    Stored digits depend on this order. It is preserved when an action of weight 0 is removed, so the rule's name and
    an entry's radix determine the entry's moves, whichever actions are masked.
    """
    return sorted(points, key=lambda weights: (max(weights) == sum(weights), weights), reverse=True)


def _parse_resolution(rule: str) -> int:
    """Return the K of the rule ``simplex-K``."""
    return int(rule.removeprefix(_SIMPLEX_PREFIX))


def _find_action_count(rule: str, radix: int) -> int:
    """Return the number of actions that have ``radix`` distributions under the simplex rule ``rule``."""
    resolution = _parse_resolution(rule)
    for action_count in range(1, radix + 1):
        if count_simplex_points(action_count, resolution) == radix:
            return action_count
    raise SettingError(
        f"The neighbourhood {rule} needs one letter for each distribution in multiples of 1/{resolution}, and no "
        f"number of actions has {radix} of them.",
        "neighbourhood",
    )


def _compute_simplex_distances(rule: str, radix: int) -> DistanceMatrix:
    """Return the total variation distance between each two distributions, times the resolution."""
    resolution = _parse_resolution(rule)
    points = list_simplex_points(_find_action_count(rule, radix), resolution)
    rows = []
    for source in points:
        shared_weights = [sum(map(min, source, target, strict=True)) for target in points]
        rows.append(tuple(resolution - shared_weight for shared_weight in shared_weights))
    return tuple(rows)


def _compute_difference_distances(rule: str, radix: int) -> DistanceMatrix:
    """Return the distance between each two digits, under a rule that depends only on their difference."""
    compute_distance = _DIFFERENCE_RULES[rule]
    by_difference = tuple(compute_distance(difference, radix) for difference in range(radix))
    return tuple(by_difference[digit:0:-1] + by_difference[: radix - digit] for digit in range(radix))


@cache
def build_letter_graph(rule: str, radix: int) -> LetterGraph:
    """Return the graph of the validated ``rule`` on ``radix`` digits."""
    if rule in _DIFFERENCE_RULES:
        return LetterGraph(_compute_difference_distances(rule, radix))
    return LetterGraph(_compute_simplex_distances(rule, radix))
