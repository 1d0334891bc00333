"""Converts an observation or an action to a hashable key, which is equal for equal values."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np


def create_value_key(value: object) -> Hashable:
    """Return ``value`` as Python scalars in nested tuples. A mapping becomes its (name, value) pairs, sorted by name.

    >>> create_value_key({"target": np.array([2, 0]), "has_key": np.int64(1)})
    (('has_key', 1), ('target', (2, 0)))
    """
    if isinstance(value, np.ndarray) and value.ndim > 0 and not value.dtype.hasobject:
        return _convert_to_tuples(value.tolist(), value.ndim)
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return tuple((name, create_value_key(value[name])) for name in sorted(value, key=str))
    if isinstance(value, list | tuple):
        return tuple(create_value_key(element) for element in value)
    return value


def _convert_to_tuples(rows: list[Any], dimension_count: int) -> tuple[Any, ...]:
    """Return nested lists of scalars, ``dimension_count`` deep, as nested tuples."""
    if dimension_count == 1:
        return tuple(rows)
    if dimension_count == 2:
        return tuple(map(tuple, rows))
    return tuple([_convert_to_tuples(row, dimension_count - 1) for row in rows])
