"""Read-only copies of large tables. A state refers to one by identity, so its size costs a step nothing."""

from collections.abc import Hashable
from typing import Any, NoReturn

import numpy as np

from polyland.readers.gymnasium.state.fields import Field, Hypothesis
from polyland.readers.gymnasium.state.plain_data import BYTES_PER_ELEMENT, SCALAR_TYPES, DataSummary, create_data_key

_MIN_FROZEN_SIZE = 64


class _FrozenContainer:
    """Any modification refutes the hypothesis under which the field's value was frozen."""

    __slots__ = ()
    field: Field
    hypothesis: Hypothesis
    plain_type: type

    def refute(self, *_: Any, **__: Any) -> NoReturn:
        """Restart the exploration with the real value."""
        self.field.refute(self.hypothesis)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return self.plain_type, (self.plain_type(self),)  # A copy can be modified.


class _FrozenList(_FrozenContainer, list[Any]):
    __slots__ = ("field", "hypothesis")
    plain_type = list


class _FrozenDict(_FrozenContainer, dict[Any, Any]):
    __slots__ = ("field", "hypothesis")
    plain_type = dict


class _FrozenSet(_FrozenContainer, set[Any]):
    __slots__ = ("field", "hypothesis")
    plain_type = set


_MUTATOR_NAMES = """
    __setitem__ __delitem__ __iadd__ __imul__ __ior__ __iand__ __isub__ __ixor__ add append clear difference_update
    discard extend insert intersection_update pop popitem remove reverse setdefault sort
    symmetric_difference_update update
"""
_FROZEN_TYPE_BY_PLAIN_TYPE: dict[type, Any] = {list: _FrozenList, dict: _FrozenDict, set: _FrozenSet}
for _frozen_type in _FROZEN_TYPE_BY_PLAIN_TYPE.values():
    for _name in _MUTATOR_NAMES.split():
        if hasattr(_frozen_type, _name):
            setattr(_frozen_type, _name, _FrozenContainer.refute)

FROZEN_TYPES = frozenset(_FROZEN_TYPE_BY_PLAIN_TYPE.values())


class _UnfreezableError(Exception):
    """The value holds a container that has no read-only form."""


def is_large_table(summary: DataSummary) -> bool:
    """Return whether a value with this summary is worth freezing."""
    return summary.size >= _MIN_FROZEN_SIZE and not summary.has_placeholder


def freeze_value(value: Any, field: Field, hypothesis: Hypothesis) -> Any | None:
    """Return a read-only copy of plain data, whose modification refutes ``hypothesis``, or None if there is none."""
    try:
        return _copy_read_only(value, field, hypothesis)
    except _UnfreezableError, RecursionError:
        return None


def _copy_read_only(value: Any, field: Field, hypothesis: Hypothesis) -> Any:
    """Return a deep copy of ``value`` that consists of frozen containers and read-only arrays."""
    value_type = type(value)
    if value_type in SCALAR_TYPES or value_type is frozenset:
        return value
    if value_type is np.ndarray:
        array = value.copy()
        array.flags.writeable = False
        return array
    if value_type is dict:
        elements: Any = {key: _copy_read_only(element, field, hypothesis) for key, element in value.items()}
    elif value_type not in (tuple, list, set):
        raise _UnfreezableError
    elif SCALAR_TYPES.issuperset(map(type, value)):
        elements = value
    else:
        elements = [_copy_read_only(element, field, hypothesis) for element in value]
    if value_type is tuple:
        return tuple(elements)
    container = _FROZEN_TYPE_BY_PLAIN_TYPE[value_type](elements)
    container.field = field
    container.hypothesis = hypothesis
    return container


class FrozenTables:
    """The read-only copies of one environment's tables.

    Attributes:
        ids: The identities of the copies.
        byte_count: Roughly the total size of the copies.
    """

    def __init__(self) -> None:
        self.ids: set[int] = set()
        self.byte_count = 0
        self._copy_by_key: dict[tuple[Field, Hashable], Any] = {}
        self._lists: list[tuple[Field, list[Any], list[Any]]] = []

    def freeze_table(self, value: Any, summary: DataSummary, field: Field) -> Any | None:
        """Return a new read-only copy of a large table, or None if it cannot have one."""
        table = freeze_value(value, field, Hypothesis.FROZEN)
        if table is None:
            return None
        self.ids.add(id(table))
        self.byte_count += summary.size * BYTES_PER_ELEMENT
        if isinstance(table, list):
            self._lists.append((field, table, list(table)))
        return table

    def intern_table(self, value: Any, summary: DataSummary, field: Field) -> Any | None:
        """Return the result of ``freeze_table``, which is the same object for the equal tables of one field."""
        key = (field, create_data_key(value))
        if key not in self._copy_by_key:
            self._copy_by_key[key] = self.freeze_table(value, summary, field)
        return self._copy_by_key[key]

    def check_tables(self) -> None:
        """Refute the hypothesis of a list that compiled code, such as ``heapq``, has modified behind its methods."""
        for field, table, elements in self._lists:
            if Hypothesis.FROZEN in field.applied_hypotheses and list(map(id, table)) != list(map(id, elements)):
                field.refute(Hypothesis.FROZEN)
