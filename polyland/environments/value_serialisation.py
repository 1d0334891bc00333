"""The tagged JSON form of an observation or an action, which preserves its structure, dtypes and shapes.

None, booleans, integers, floats and strings are JSON scalars. Every other value is an object with the key "type".
A subclass, such as a named tuple or an ``IntEnum``, is stored as its base type.

>>> serialise_value((3, "left"))
{'type': 'tuple', 'items': [3, 'left']}
"""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from polyland.array_types import AnyArray
from polyland.errors import SourceError


def serialise_value(value: object) -> Any:
    """Return the JSON form of ``value``.

    Raises:
        SourceError: If ``value`` is not a scalar or an array, or a tuple, list or dict of those.
    """
    match value:
        case np.ndarray():
            return _serialise_array(value)
        case np.generic():
            return {"type": "scalar", "array": _serialise_array(np.asarray(value))}
        case None | int() | float() | str():
            return _convert_to_base_type(value)
        case bytes():
            return {"type": "bytes", "base64": b64encode(value).decode()}
        case tuple():
            return {"type": "tuple", "items": [serialise_value(item) for item in value]}
        case list():
            return {"type": "list", "items": [serialise_value(item) for item in value]}
        case Mapping():
            return {"type": "dict", "items": [serialise_value(pair) for pair in value.items()]}
    raise SourceError(
        "An observation or an action must be a scalar or an array, or a tuple, list or dict of those; "
        f"got a {type(value).__name__}."
    )


def deserialise_value(document: Any) -> Any:
    """Invert ``serialise_value``."""
    if not isinstance(document, dict):
        return document
    match document["type"]:
        case "array":
            return _deserialise_array(document)
        case "scalar":
            return _deserialise_array(document["array"])[()]
        case "bytes":
            return b64decode(document["base64"])
        case "tuple":
            return tuple(deserialise_value(item) for item in document["items"])
        case "dict":
            return dict(deserialise_value(pair) for pair in document["items"])
        case _:
            return [deserialise_value(item) for item in document["items"]]


def _convert_to_base_type(value: float | str | None) -> float | str | None:
    """Return the built-in scalar that equals ``value``, which may be an instance of a subclass."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return str.__str__(value)
    return int(value) if isinstance(value, int) else float(value)


def _serialise_array(array: AnyArray) -> dict[str, Any]:
    """Return the dtype, the shape and the bytes of ``array`` or, if it holds references, its elements."""
    document: dict[str, Any] = {"type": "array", "shape": list(array.shape)}
    if array.dtype.hasobject:
        document["dtype"] = array.dtype.char
        document["items"] = [serialise_value(item) for item in array.flat]
    else:
        document["dtype"] = serialise_value(dtype_to_descr(array.dtype))
        document["base64"] = b64encode(array.tobytes()).decode()
    return document


def _deserialise_array(document: dict[str, Any]) -> AnyArray:
    """Invert ``_serialise_array``. The result is writable."""
    dtype = descr_to_dtype(deserialise_value(document["dtype"]))
    if "items" in document:
        array = np.empty(len(document["items"]), dtype)
        for index, item in enumerate(document["items"]):
            array[index] = deserialise_value(item)
    else:
        array = np.frombuffer(b64decode(document["base64"]), dtype).copy()
    return array.reshape(document["shape"])
