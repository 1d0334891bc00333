"""Converts the floats of a draw's probabilities to fractions."""

import math
from bisect import bisect_left
from fractions import Fraction

from polyland.environments.rationals import parse_simple_fraction

_MAX_DENOMINATOR = 10**6
MAX_ULPS = 2


class ProbabilityParser:
    """Reads a probability as a simple fraction, or else as a probability that it has read before, up to rounding.

    A probability is often a difference, such as 1 - 0.99 or that of two cumulative sums. Its rounding error is then
    that of the larger operand. Equal probabilities must stay equal, since exact ties depend on it.
    """

    def __init__(self) -> None:
        self._fraction_by_operands: dict[tuple[float, float], Fraction] = {}
        self._irregular_values: list[float] = []
        """The sorted probabilities that are no simple fraction."""

    def parse_difference(self, upper: float, lower: float) -> Fraction:
        """Return the positive probability ``upper - lower``."""
        fraction = self._fraction_by_operands.get((upper, lower))
        if fraction is None:
            tolerance = MAX_ULPS * math.ulp(upper)
            value = upper - lower
            fraction = _find_simple_fraction(value, tolerance) or Fraction(self._intern_value(value, tolerance))
            self._fraction_by_operands[upper, lower] = fraction
        return fraction

    def parse_probability(self, value: float) -> Fraction:
        """Return the positive probability ``value``, which may be the rounded complement of another."""
        fraction = self._fraction_by_operands.get((value, math.inf))
        if fraction is None:
            fraction = _find_simple_fraction(value, math.ulp(1.0)) or Fraction(value)
            self._fraction_by_operands[value, math.inf] = fraction
        return fraction

    def _intern_value(self, value: float, tolerance: float) -> float:
        """Return an earlier value within ``tolerance`` of ``value``, or else record and return ``value``."""
        index = bisect_left(self._irregular_values, value - tolerance)
        if index == len(self._irregular_values) or self._irregular_values[index] > value + tolerance:
            self._irregular_values.insert(index, value)
        return self._irregular_values[index]


def _find_simple_fraction(value: float, tolerance: float) -> Fraction | None:
    """Return a positive ratio within ``tolerance`` of ``value``, or a short decimal that equals it, or else None."""
    ratio = Fraction(value).limit_denominator(_MAX_DENOMINATOR)
    if 0 < ratio < 1 and abs(float(ratio) - value) <= tolerance:
        return ratio
    return parse_simple_fraction(value)
