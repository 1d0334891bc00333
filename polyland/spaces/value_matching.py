"""Matches the forms in which a user writes an observation or an action to the environment's own value.

An array can be written as nested or flat tuples, or as its bytes. A tuple can be flattened. A dict can be written as
its (name, value) pairs in any order, or as a named tuple. A form is decoded against a *template*: one of the
environment's values, which supplies the structure, the shapes and the dtypes.
"""

from collections.abc import Container, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from polyland.array_types import AnyArray
from polyland.errors import SettingError
from polyland.spaces.names import format_name
from polyland.spaces.value_keys import create_value_key

_PAIR_LENGTH = 2
_MAX_VALUE_TEXT_LENGTH = 80


class _StructureMismatchError(Exception):
    """A value does not have the structure of a template."""


class KeyDecoder:
    """Converts any form of one of ``values`` to its key, the result of ``create_value_key``."""

    def __init__(self, values: Iterable[object]) -> None:
        template_by_structure = {_describe_structure(value): value for value in values}
        self._templates = list(template_by_structure.values())

    def find_keys(self, value: object, known_keys: Container[Hashable]) -> list[Hashable]:
        """Return the members of ``known_keys`` that ``value`` can denote. An exact match excludes all others.

        Raises:
            SettingError: ``value`` is a positional tuple, where every template has a dict.
        """
        exact_key = create_value_key(value)
        if _is_known_key(exact_key, known_keys):
            return [exact_key]
        keys = []
        order_errors = []
        for template in self._templates:
            try:
                key = _decode_key(value, template)
            except _StructureMismatchError:
                continue
            except SettingError as error:
                order_errors.append(error)
                continue
            if _is_known_key(key, known_keys) and key not in keys:
                keys.append(key)
        if order_errors and len(order_errors) == len(self._templates):
            raise order_errors[0]
        return keys


class ValueMatcher:
    """Finds the index of a value in a list of observations or of actions, by any of its forms or by its name."""

    def __init__(self, values: Sequence[object], names: Iterable[tuple[str, int]]) -> None:
        """Index ``values``, and the (name, index) pairs ``names``."""
        self._decoder = KeyDecoder(values)
        self._are_values_strings = all(isinstance(value, str) for value in values)
        self._indices_by_key: dict[Hashable, list[int]] = {}
        for index, value in enumerate(values):
            self._indices_by_key.setdefault(create_value_key(value), []).append(index)
        self._indices_by_name: dict[str, list[int]] = {}
        for name, index in names:
            self._indices_by_name.setdefault(name, []).append(index)

    def find_indices(self, value: object) -> list[int]:
        """Return the indices of the values that ``value`` can denote or, if there are none, of those that it names.

        Only a string is a name, unless the values are strings themselves, which may stand for objects of any type.
        """
        indices = []
        for key in self._decoder.find_keys(value, self._indices_by_key):
            indices.extend(self._indices_by_key[key])
        if not indices and (self._are_values_strings or isinstance(value, str)):
            return self._indices_by_name.get(format_name(value), [])
        return indices


def format_value(value: object) -> str:
    """Return an observation or an action on one short line, for an error message."""
    text = " ".join(repr(value).split())
    if len(text) <= _MAX_VALUE_TEXT_LENGTH:
        return text
    return f"{text[:_MAX_VALUE_TEXT_LENGTH]}..."


def _is_known_key(key: Hashable, known_keys: Container[Hashable]) -> bool:
    """Return whether ``key``, which may be unhashable, is in ``known_keys``."""
    try:
        return key in known_keys
    except TypeError:
        return False


def _describe_structure(value: object) -> Hashable:
    """Return a description that is equal for values that can serve as each other's template."""
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.str, value.shape
    if isinstance(value, Mapping):
        return frozenset((name, _describe_structure(item)) for name, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(_describe_structure(item) for item in value)
    return None


def _decode_key(value: Any, template: object) -> Hashable:
    """Return the key of ``value``, read as a form of a value that has the structure of ``template``."""
    if hasattr(value, "tolist"):  # An array or a scalar of numpy, or a tensor of another library.
        value = value.tolist()
    if isinstance(template, Mapping):
        return _decode_mapping(value, template)
    if isinstance(template, list | tuple):
        return _decode_sequence(value, template)
    if isinstance(template, np.ndarray | np.generic):
        return _decode_array(value, np.asarray(template))
    return _decode_scalar(value)


def _decode_scalar(value: object) -> Hashable:
    """Decode a scalar, which may be the only element of a sequence."""
    key = create_value_key(value)
    while isinstance(key, tuple) and len(key) == 1:
        (key,) = key
    return key


def _decode_array(value: object, template: AnyArray) -> Hashable:
    """Decode an array from its bytes, from a flat sequence or from nested sequences."""
    if isinstance(value, bytes):
        if len(value) != template.nbytes or template.dtype.hasobject:
            raise _StructureMismatchError
        return create_value_key(np.frombuffer(value, template.dtype).reshape(template.shape))
    if template.size == 1:
        return _restore_nesting(iter([_decode_scalar(value)]), create_value_key(template))
    if _is_flat_sequence(value):
        return _decode_flat_sequence(value, template)
    return create_value_key(value)


def _decode_sequence(value: object, template: Sequence[object]) -> Hashable:
    """Decode a tuple item by item, or from its flattened form."""
    if not isinstance(value, list | tuple):
        raise _StructureMismatchError
    if len(value) == len(template):
        return tuple(_decode_key(item, item_template) for item, item_template in zip(value, template, strict=True))
    if not _is_flat_sequence(value):
        raise _StructureMismatchError
    if _contains_mapping(template):
        raise _create_order_error(value)
    return _decode_flat_sequence(value, template)


def _decode_mapping(value: object, template: Mapping[Any, object]) -> Hashable:
    """Decode a dict from its named items, and ignore those that ``template`` lacks."""
    item_by_name = _find_named_items(value)
    if item_by_name is not None and template.keys() <= item_by_name.keys():
        return create_value_key({name: _decode_key(item_by_name[name], template[name]) for name in template})
    if isinstance(value, Mapping) or hasattr(value, "_asdict"):
        raise _StructureMismatchError
    if len(template) == 1:
        ((name, item_template),) = template.items()
        if _is_array_form(value, item_template):
            return ((name, _decode_key(value, item_template)),)
    has_string_names = item_by_name is not None and all(isinstance(name, str) for name in item_by_name)
    if isinstance(value, tuple) and not has_string_names:
        raise _create_order_error(value)
    raise _StructureMismatchError


def _find_named_items(value: Any) -> Mapping[Any, object] | None:
    """Return the items of a mapping, of a named tuple or of (name, value) pairs. Return None for other values."""
    if isinstance(value, Mapping):
        return value
    if hasattr(value, "_asdict"):
        return dict(value._asdict())
    if not isinstance(value, tuple | frozenset):
        return None
    for pair in value:
        if not isinstance(pair, tuple) or len(pair) != _PAIR_LENGTH or not isinstance(pair[0], str | int):
            return None
    return dict(value)


def _is_array_form(value: object, template: object) -> bool:
    """Return whether ``template`` is an array, and ``value`` is bytes or a sequence with its length or its size."""
    if not isinstance(template, np.ndarray) or template.ndim == 0:
        return False
    return isinstance(value, bytes) or (
        isinstance(value, list | tuple) and len(value) in (len(template), template.size)
    )


def _create_order_error(value: object) -> SettingError:
    """Return the error for the positional tuple ``value``, which stands for a dict."""
    return SettingError(
        f"{format_value(value)} is a positional tuple, but the environment uses a dict, whose items have no certain "
        "order. Give the policy as a function of the observation, or use (name, value) pairs.",
        "policies",
    )


def _contains_mapping(value: object) -> bool:
    """Return whether ``value`` is a mapping, or a sequence with one at any depth."""
    if isinstance(value, list | tuple):
        return any(_contains_mapping(item) for item in value)
    return isinstance(value, Mapping)


def _is_flat_sequence(value: object) -> bool:
    """Return whether ``value`` is a list or a tuple of scalars."""
    if not isinstance(value, list | tuple):
        return False
    return not any(isinstance(item, list | tuple | np.ndarray | Mapping) for item in value)


def _decode_flat_sequence(value: Any, template: object) -> Hashable:
    """Return the scalars of ``value`` with the nesting of ``template``."""
    template_key = create_value_key(template)
    if len(value) != _count_scalars(template_key):
        raise _StructureMismatchError
    return _restore_nesting(map(create_value_key, value), template_key)


def _count_scalars(key: Hashable) -> int:
    """Return the number of scalars in the nested tuples of ``key``."""
    return sum(map(_count_scalars, key)) if isinstance(key, tuple) else 1


def _restore_nesting(scalars: Iterator[Hashable], template_key: Hashable) -> Hashable:
    """Return ``template_key`` with each of its scalars replaced by the next of ``scalars``."""
    if isinstance(template_key, tuple):
        return tuple(_restore_nesting(scalars, item) for item in template_key)
    return next(scalars)
