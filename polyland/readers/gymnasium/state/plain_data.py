"""Plain data: scalars and arrays, in built-in containers. Only such values are ever replaced by placeholders."""

from collections import Counter, defaultdict, deque
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from polyland.readers.gymnasium.draws.uniform import UniformDraw
from polyland.readers.gymnasium.state.placeholders import Placeholder

NUMBER_TYPES = frozenset({int, float, *(np.dtype(code).type for code in np.typecodes["AllInteger"] + "efd")})
SCALAR_TYPES = NUMBER_TYPES | {type(None), bool, str, bytes, np.bool_, np.str_, np.bytes_}
DICT_TYPES = frozenset({dict, defaultdict, Counter})
CONTAINER_TYPES = DICT_TYPES | {tuple, frozenset, list, set, deque, np.ndarray}

BYTES_PER_ELEMENT = 64
"""This many bytes of an array count as one element of a container, whose time and memory are about the same."""


class DataSummary(NamedTuple):
    """What a plain value consists of."""

    size: int
    """The number of elements, as a measure of the cost of comparing the value."""
    mutable_ids: set[int]
    """Of the mutable containers, and of the owners of the arrays' memory."""
    has_placeholder: bool


def summarise_plain_data(value: Any) -> DataSummary | None:
    """Return the summary of ``value``, or None if it holds anything but plain data, draws and placeholders."""
    size = 0
    mutable_ids: set[int] = set()
    has_placeholder = False
    pending = [value]
    while pending:
        node = pending.pop()
        node_type = type(node)
        if node_type is np.ndarray and not node.dtype.hasobject:
            size += node.nbytes // BYTES_PER_ELEMENT
            mutable_ids.add(id(node if node.base is None else node.base))
        elif node_type is UniformDraw or issubclass(node_type, Placeholder):
            has_placeholder = True
        elif node_type not in CONTAINER_TYPES:
            return None
        elif id(node) not in mutable_ids:
            if node_type not in (tuple, frozenset):
                mutable_ids.add(id(node))
            elements = _list_elements(node)
            size += len(elements)
            pending.extend([element for element in elements if type(element) not in SCALAR_TYPES])
    return DataSummary(size, mutable_ids, has_placeholder)


def _list_elements(container: Any) -> Any:
    """Return the elements of a container, or the keys and values of a dict."""
    if type(container) in DICT_TYPES:
        return [*container, *container.values()]
    return container.ravel() if type(container) is np.ndarray else container


def create_data_key(value: Any) -> Hashable:
    """Return a key that is equal for equal plain data without placeholders, whether or not it is frozen."""
    if type(value) in SCALAR_TYPES:
        key: Hashable = value
        return key
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.tobytes()
    if isinstance(value, dict):
        return dict, tuple(value), create_data_key(list(value.values()))
    if isinstance(value, set | frozenset):
        return frozenset(value)
    if SCALAR_TYPES.issuperset(map(type, value)):
        return isinstance(value, tuple), tuple(value)
    return isinstance(value, tuple), tuple([create_data_key(element) for element in value])
