"""The base class of the objects that stand in for an attribute's value, and the placeholder of an unread value."""

import math
import sys
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from polyland.readers.gymnasium.state.fields import Field, Hypothesis

_ARITHMETIC_OPERATIONS = "add sub mul truediv floordiv mod pow and or xor lshift rshift matmul"
_UNARY_OPERATIONS = "neg pos abs invert round floor ceil trunc"
_CONVERSIONS = "bool int float complex index hash len iter reversed contains repr str format bytes call array"
_ITEM_OPERATIONS = "getitem setitem delitem"
_COMPARISONS = "lt le gt ge eq ne"
_MUTATOR_NAMES = frozenset({"add", "append", "appendleft", "clear", "discard", "extend", "fill", "insert", "update"})
"""Methods that return None."""
_MUTABLE_OPERAND_TYPES = (list, set, dict, deque, bytearray)
_LOOKUP_ERROR_NAMES = frozenset({"KeyError", "IndexError", "LookupError", "Exception"})
_ACCESSOR_NAMES = frozenset({"astype", "copy", "count", "max", "mean", "min", "sum", "tolist"})


class Placeholder:
    """Any operation refutes the placeholder's hypothesis, unless a subclass defines it."""

    __slots__ = ("field",)
    hypotheses: tuple[Hypothesis, ...]
    field: Field

    def refute(self, *_: Any, **__: Any) -> NoReturn:
        """Restart the exploration without the hypothesis."""
        self.field.refute(*self.hypotheses)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        # isinstance reads this whenever the real type does not match.
        self.refute()

    def __getattr__(self, name: str) -> Any:
        self.refute()

    def __deepcopy__(self, memo: object) -> Placeholder:
        return self

    def __copy__(self) -> Placeholder:
        return self


class UnreadValue(Placeholder):
    """An unknown value. Computing with it gives another unknown value, and writing into it has no effect.

    Python can test identity without calling a method, so no two values share a placeholder, and an element is read
    only from a container that holds nothing that code would test with ``is``.
    """

    __slots__ = ()
    hypotheses = (Hypothesis.UNREAD,)

    def __init__(self, field: Field) -> None:
        self.field = field

    def derive_value(self, *operands: Any, **_: Any) -> UnreadValue:
        """Return the unknown result of an operation."""
        return UnreadValue(self.field)

    def derive_reflected_value(self, left_operand: Any) -> UnreadValue:
        """Return the result of an operation on the right. In ``items += value``, that would modify ``items``."""
        if issubclass(type(left_operand), _MUTABLE_OPERAND_TYPES):
            self.refute()
        return self.derive_value(left_operand)

    def ignore_write(self, *values: Any, **named_values: Any) -> None:
        """Accept an operation that only stores ``values``."""
        if holds_singleton([*values, *named_values.values()]):
            self.field.record_singleton_element()

    def __setitem__(self, key: object, value: object) -> None:
        self.ignore_write(value)

    def __getitem__(self, key: object) -> UnreadValue:
        # Code that handles a failed look-up depends on which keys exist.
        if not _LOOKUP_ERROR_NAMES.isdisjoint(sys._getframe(1).f_code.co_names):
            self.refute()
        return self.get(key, 0)

    def get(self, key: object, default: object = None) -> UnreadValue:
        """Return an unknown element."""
        self.ignore_write(default)
        self.field.record_element_read()
        return UnreadValue(self.field)

    setdefault = get

    def __getattr__(self, name: str) -> Any:
        if name in _MUTATOR_NAMES:
            return self.ignore_write
        if name not in _ACCESSOR_NAMES:
            self.refute()
        return self.derive_value

    def __array_ufunc__(self, ufunc: object, method: str, *operands: Any, **keywords: Any) -> UnreadValue:
        if method != "__call__" or keywords:  # It may write into a real array.
            self.refute()
        return UnreadValue(self.field)


class UnreadMapping(UnreadValue):
    """An unknown dict."""

    __slots__ = ()


class UnreadInteger(UnreadValue):
    """An unknown integer within a loop, which may count attempts against a limit of infinity."""

    __slots__ = ()

    def derive_value(self, *operands: Any, **__: Any) -> UnreadValue:
        """Return the unknown result of an operation, which is an integer only if the operands are."""
        if all(type(operand) is int for operand in operands):
            return UnreadInteger(self.field)
        return UnreadValue(self.field)

    def __gt__(self, other: Any) -> Any:
        return False if type(other) is float and other == math.inf else UnreadValue(self.field)

    def __lt__(self, other: Any) -> Any:
        return True if type(other) is float and other == math.inf else UnreadValue(self.field)

    __ge__ = __gt__
    __le__ = __lt__


class UntouchedValue(Placeholder):
    """A container that a loop neither reads nor modifies. A caller of the loop may hold the real one."""

    __slots__ = ()
    hypotheses = (Hypothesis.UNREAD,)

    def __init__(self, field: Field) -> None:
        self.field = field


UNREAD_TYPES = frozenset({UnreadValue, UnreadMapping, UnreadInteger, UntouchedValue})


def holds_singleton(elements: Any) -> bool:
    """Return whether ``elements``, or a container among them, holds a value that code may test with ``is``."""
    for element in elements:
        element_type = type(element)
        if issubclass(element_type, dict):
            is_singleton = holds_singleton(dict.values(element))
        elif issubclass(element_type, (list, tuple, deque)):
            is_singleton = holds_singleton(element)
        else:
            is_singleton = element_type is bool or not _is_numeric_or_unknown(element)
        if is_singleton:
            return True
    return False


def _is_numeric_or_unknown(value: Any) -> bool:
    """Return whether ``value`` is a number, an array of numbers, a set or a placeholder."""
    if type(value) is np.ndarray:
        return not value.dtype.hasobject
    return issubclass(type(value), (int, float, np.generic, set, Placeholder))


def _define_operations(class_object: type, names: str, method: Callable[..., Any], prefix: str = "") -> None:
    """Define ``method`` as the special method of each of the space-separated ``names``."""
    for name in names.split():
        setattr(class_object, f"__{prefix}{name}__", method)


def _derive_value(value: UnreadValue, *operands: Any) -> UnreadValue:
    """Call ``derive_value``, which a subclass may override."""
    return value.derive_value(*operands)


for _names in (_ARITHMETIC_OPERATIONS, _UNARY_OPERATIONS, _CONVERSIONS, _ITEM_OPERATIONS, _COMPARISONS, "array_ufunc"):
    _define_operations(Placeholder, _names, Placeholder.refute)
_define_operations(Placeholder, _ARITHMETIC_OPERATIONS, Placeholder.refute, prefix="r")
for _names in (_ARITHMETIC_OPERATIONS, _UNARY_OPERATIONS, _COMPARISONS):
    _define_operations(UnreadValue, _names, _derive_value)
_define_operations(UnreadValue, _ARITHMETIC_OPERATIONS, UnreadValue.derive_reflected_value, prefix="r")

# A pattern of a match statement tests these registrations before it calls any method.
Sequence.register(Placeholder)
Mapping.register(UnreadMapping)
