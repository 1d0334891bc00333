"""A draw from a continuous uniform distribution, as an interval that splits when it is compared with a threshold."""

import math
import operator
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from numbers import Real
from types import CodeType
from typing import Any, NoReturn

import numpy as np

from polyland.readers.gymnasium.draws.branching import Brancher, Options
from polyland.readers.gymnasium.draws.probabilities import MAX_ULPS, ProbabilityParser
from polyland.readers.gymnasium.signals import NotEnumerableError
from polyland.readers.gymnasium.user_code import describe_current_line, describe_instruction

_SCALAR_TERM_COUNT = 16
"""A scalar threshold is taken to be a sum of at most this many probabilities, each with one rounding error."""

_METHOD_BY_UFUNC = {
    np.less: ("__lt__", "__gt__"),
    np.less_equal: ("__le__", "__ge__"),
    np.greater: ("__gt__", "__lt__"),
    np.greater_equal: ("__ge__", "__le__"),
    np.add: ("__add__", "__radd__"),
    np.subtract: ("__sub__", "__rsub__"),
    np.multiply: ("__mul__", "__rmul__"),
    np.divide: ("__truediv__", "__rtruediv__"),
}
"""The method if the draw is the first operand, and if it is the second."""


@dataclass(slots=True)
class UniformVariable:
    """A variable that is uniform in [0, 1), and the interval to which this run's decisions confine it."""

    brancher: Brancher
    code: CodeType
    offset: int
    """With ``code``, the call that drew it."""
    lower: float = 0.0
    upper: float = 1.0

    def split(self, thresholds: Any, term_count: int) -> float:
        """Decide between which of ``thresholds``, a list or an array, the variable lies. Return a value from there."""
        parser = self.brancher.probability_parser
        arguments = (parser, self.lower, self.upper, thresholds, term_count)
        interval: tuple[float, float] = self.brancher.decide(_list_intervals, *arguments)
        self.lower, self.upper = interval
        return (self.lower + self.upper) / 2


def _list_intervals(parser: ProbabilityParser, lower: float, upper: float, thresholds: Any, term_count: int) -> Options:
    """Return the parts of an interval between ``thresholds``, with their conditional probabilities."""
    if isinstance(thresholds, np.ndarray):
        thresholds = thresholds.ravel().tolist()
    return _split_interval(parser, lower, upper, frozenset(thresholds), term_count)


@lru_cache(maxsize=64)
def _split_interval(
    parser: ProbabilityParser, lower: float, upper: float, thresholds: frozenset[float], term_count: int
) -> Options:
    """Return the result of ``_list_intervals``."""
    # A cumulative sum of probabilities can miss 1 by its rounding error. The gap is no outcome.
    upper_margin = term_count * sys.float_info.epsilon if upper == 1 else MAX_ULPS * math.ulp(upper)
    minimum = lower + MAX_ULPS * math.ulp(lower)
    bounds = [lower]
    for threshold in sorted(threshold for threshold in thresholds if minimum < threshold < upper):
        bounds.append(threshold)
        if threshold >= upper - upper_margin:
            break
    else:
        bounds.append(upper)

    intervals = list(pairwise(bounds))
    probabilities = [parser.parse_difference(end, start) for start, end in intervals]
    if lower > 0 or upper < 1:
        width = parser.parse_difference(upper, lower)
        probabilities = [probability / width for probability in probabilities]
    return intervals, probabilities


class UniformDraw:
    """The number ``shift + scale * variable``. It can be compared with constants, or rounded to an integer."""

    __slots__ = ("_scale", "_shift", "_variable")

    def __init__(self, variable: UniformVariable, shift: float = 0.0, scale: float = 1.0) -> None:
        self._variable = variable
        self._shift = shift
        self._scale = scale

    def reject_use(self, *_: Any, **__: Any) -> NoReturn:
        """Abort the enumeration, because the exact value of the draw matters."""
        variable = self._variable
        message = f"The uniform draw at {describe_instruction(variable.code, variable.offset)} is used as a real number"
        use_location = describe_current_line()
        if use_location not in message:
            message += f" in {use_location}"
        variable.brancher.fail(NotEnumerableError(f"{message}, so it has infinitely many outcomes."))

    def _compare(self, other: Any, comparison: Callable[[Any, Any], Any]) -> Any:
        """Return ``comparison(self, other)`` for a number or an array, after splitting the interval."""
        if other is self:  # searchsorted compares a key with itself.
            return False
        thresholds: Any
        value: float
        if type(other) is np.ndarray and other.dtype.kind in "biuf":
            thresholds = other
            if self._shift != 0 or self._scale != 1:
                thresholds = (other - self._shift) / self._scale
            term_count = max(other.size, _SCALAR_TERM_COUNT)
            if other.dtype.type is np.float32:
                term_count *= int(np.finfo(np.float32).eps / sys.float_info.epsilon)
            value = np.float64(self._variable.split(thresholds, term_count))
        else:
            thresholds = (self._convert_operand(other) - self._shift) / self._scale
            value = self._variable.split([thresholds], _SCALAR_TERM_COUNT)
        if self._scale < 0:
            return comparison(thresholds, value)
        return comparison(value, thresholds)

    def _convert_operand(self, other: Any) -> float:
        """Return ``other`` as a float, or reject the operation if it is not a real number."""
        if type(other) is not float and not isinstance(other, Real):
            self.reject_use()
        return float(other)

    def __lt__(self, other: Any) -> Any:
        return self._compare(other, operator.lt)

    def __gt__(self, other: Any) -> Any:
        return self._compare(other, operator.gt)

    # Equality has probability 0.
    __le__ = __lt__
    __ge__ = __gt__

    def __add__(self, other: Any) -> UniformDraw:
        return UniformDraw(self._variable, self._shift + self._convert_operand(other), self._scale)

    def __sub__(self, other: Any) -> UniformDraw:
        return self + -self._convert_operand(other)

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __neg__(self) -> Any:
        return self * -1

    def __mul__(self, other: Any) -> Any:
        factor = self._convert_operand(other)
        if factor == 0:
            return 0.0
        return UniformDraw(self._variable, self._shift * factor, self._scale * factor)

    def __truediv__(self, other: Any) -> UniformDraw:
        divisor = self._convert_operand(other)
        return UniformDraw(self._variable, self._shift / divisor, self._scale / divisor)

    __radd__ = __add__
    __rmul__ = __mul__

    def __floor__(self) -> int:
        minimum, maximum = sorted([self._shift, self._shift + self._scale])
        self._variable.brancher.check_branch_count(maximum - minimum)
        integers = np.arange(math.ceil(minimum), math.ceil(maximum))
        value = self._variable.split((integers - self._shift) / self._scale, _SCALAR_TERM_COUNT)
        return math.floor(self._shift + self._scale * value)

    def __ceil__(self) -> int:
        return math.floor(self) + 1

    def __int__(self) -> int:
        floor = math.floor(self)
        return floor if floor >= 0 else floor + 1

    __trunc__ = __int__

    def __round__(self, digit_count: int | None = None) -> float:
        if digit_count is None:
            return math.floor(self + 0.5)
        factor: float = 10**digit_count
        rounded_value: float = math.floor(self * factor + 0.5) / factor
        return rounded_value

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **keywords: Any) -> Any:
        if ufunc is np.floor:
            return np.float64(math.floor(self))
        if ufunc not in _METHOD_BY_UFUNC or method != "__call__" or keywords:
            self.reject_use()
        first_operand, second_operand = operands
        method_name, reflected_method_name = _METHOD_BY_UFUNC[ufunc]
        if first_operand is self:
            return getattr(self, method_name)(second_operand)
        return getattr(self, reflected_method_name)(first_operand)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        self.reject_use()


_REJECTED_OPERATIONS = "abs bool eq float floordiv format hash index mod ne pow repr rfloordiv rmod rpow rtruediv"
for _operation in _REJECTED_OPERATIONS.split():
    setattr(UniformDraw, f"__{_operation}__", UniformDraw.reject_use)
