"""Step counters as linear functions of the time t, which is the number of steps that the episode has taken.

A step is run with each comparison decided as at t = 0, and the clock records the first time at which any would differ.
The outcomes then hold for all earlier times. So a counter that only ends the episode adds no states.
"""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np

from polyland.environments.rationals import parse_number
from polyland.readers.gymnasium.state.fields import COUNTER_HYPOTHESES, Field
from polyland.readers.gymnasium.state.placeholders import Placeholder, UnreadValue

type _Coefficient = int | Fraction

_parse_float = lru_cache(maxsize=1024)(parse_number)


class Clock:
    """The time at which comparisons are decided.

    Attributes:
        time: 0, or the time of the last step.
        change_time: The earliest time at which a comparison so far would have another result than at time 0.
        compared_fields: The counters of all the comparisons that change at some time.
    """

    def __init__(self) -> None:
        self.time = 0
        self.change_time: float = math.inf
        self.compared_fields: set[Field] = set()


class Counter(Placeholder):
    """The number ``intercept + slope * t``, with a non-zero slope."""

    __slots__ = ("_clock", "intercept", "slope")
    hypotheses = COUNTER_HYPOTHESES
    __array_ufunc__ = None  # A numpy scalar then defers to the reflected operators.

    def __init__(self, field: Field, clock: Clock, intercept: _Coefficient, slope: _Coefficient) -> None:
        self.field = field
        self._clock = clock
        self.intercept = intercept
        self.slope = slope

    def _create_value(self, intercept: _Coefficient, slope: _Coefficient) -> Any:
        """Return another function of time, or a plain number if it is constant."""
        if slope == 0:
            return intercept if type(intercept) is int else float(intercept)
        return Counter(self.field, self._clock, intercept, slope)

    def _convert_constant(self, value: Any) -> _Coefficient:
        """Return an operand as an exact number, or refute the hypothesis if it is not a finite scalar."""
        value_type = type(value)
        if issubclass(value_type, int | np.integer):
            return int(value)
        if not (issubclass(value_type, float) and math.isfinite(value)):
            self.refute()
        return _parse_float(value)

    def __add__(self, other: Any) -> Any:
        other_type = type(other)
        if other_type is int:
            return Counter(self.field, self._clock, self.intercept + other, self.slope)
        if other_type is Counter:
            return self._create_value(self.intercept + other.intercept, self.slope + other.slope)
        if issubclass(other_type, UnreadValue):
            return other.derive_value(self)
        return self._create_value(self.intercept + self._convert_constant(other), self.slope)

    def __neg__(self) -> Counter:
        return Counter(self.field, self._clock, -self.intercept, -self.slope)

    def __sub__(self, other: Any) -> Any:
        return -(-self + other)

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __mul__(self, other: Any) -> Any:
        factor = self._convert_constant(other)
        return self._create_value(self.intercept * factor, self.slope * factor)

    def __truediv__(self, other: Any) -> Any:
        divisor = self._convert_constant(other)
        return self._create_value(Fraction(self.intercept, divisor), Fraction(self.slope, divisor))

    __radd__ = __add__
    __rmul__ = __mul__

    def _compare(self, other: Any, comparison: Callable[[Any, Any], bool]) -> bool:
        """Return the result at the clock's time, and record when the result first differs from that at time 0."""
        intercept = self.intercept
        slope = self.slope
        if type(other) is Counter:
            intercept -= other.intercept
            slope -= other.slope
            other = 0
        elif not issubclass(type(other), int | float | np.integer):
            self.refute()
        if type(intercept) is not int or type(slope) is not int:  # The real code would compare rounded floats.
            self.refute()
        if slope == 0 or not math.isfinite(other):
            return bool(comparison(intercept, other))

        clock = self._clock
        first_result = comparison(intercept, other)
        crossing_time = int((other - intercept) // slope)
        for time in (crossing_time, crossing_time + 1):
            if time > 0 and comparison(intercept + slope * time, other) != first_result:
                clock.change_time = min(clock.change_time, time)
                clock.compared_fields.add(self.field)
                break
        return bool(comparison(intercept + slope * clock.time, other))

    def __lt__(self, other: Any) -> bool:
        return self._compare(other, operator.lt)

    def __le__(self, other: Any) -> bool:
        return self._compare(other, operator.le)

    def __gt__(self, other: Any) -> bool:
        return self._compare(other, operator.gt)

    def __ge__(self, other: Any) -> bool:
        return self._compare(other, operator.ge)

    def __eq__(self, other: object) -> bool:
        return other is not None and self._compare(other, operator.eq)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __bool__(self) -> bool:
        return self != 0

    def __hash__(self) -> int:
        self.refute()
