"""How each type of Python object holds other objects, and how its content is copied and written back in place.

Restoring in place keeps every identity, so closures, bound methods and array views stay connected to the environment.
"""

import array
import enum
import functools
import io
import logging
import sys
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from types import BuiltinMethodType, CellType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

MISSING: Any = object()
"""The value of an attribute that is not set."""

_OPAQUE_TYPES = (type, ModuleType, enum.Enum, io.IOBase, logging.Logger, np.dtype, np.ufunc)
_OPAQUE_PACKAGES = ("matplotlib", "numba", "pygame", "threading", "multiprocessing", "typing")
_OPAQUE_CLASS_NAMES = ("EnvSpec", "WrapperSpec")
_REFERENCE_NAMES: dict[type, tuple[str, ...]] = {
    FunctionType: ("__closure__", "__defaults__", "__kwdefaults__"),
    MethodType: ("__self__", "__func__"),
    BuiltinMethodType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    property: ("fget", "fset"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}


class AttributeView:
    """The slots of an instance, the variables of a class or the content of a cell, with the interface of a dict."""

    def __init__(self, owner: Any, names: tuple[str, ...]) -> None:
        self.owner = owner
        self._names = names
        self._base_class: Any = type if isinstance(owner, type) else object

    def __iter__(self) -> Iterator[str]:
        return iter(tuple(vars(self.owner)) if self._base_class is type else self._names)

    def get(self, name: str, default: Any) -> Any:
        """Return the value of ``name``, or ``default`` if it is not set."""
        if self._base_class is type:
            return vars(self.owner).get(name, default)
        try:
            return object.__getattribute__(self.owner, name)
        except AttributeError, ValueError:  # An empty cell raises the latter.
            return default

    def __setitem__(self, name: str, value: Any) -> None:
        self._base_class.__setattr__(self.owner, name, value)

    def pop(self, name: str, default: None) -> None:
        """Delete ``name``, if it is set."""
        with suppress(AttributeError):
            self._base_class.__delattr__(self.owner, name)


type Namespace = dict[str, Any] | AttributeView


def write_variables(namespace: Namespace, value_by_name: dict[str, Any]) -> None:
    """Set the given variables of ``namespace``, and delete those whose value is ``MISSING``."""
    for name, value in value_by_name.items():
        if value is MISSING:
            namespace.pop(name, None)
        else:
            namespace[name] = value


class ContainerType(NamedTuple):
    """The operations on one kind of mutable container."""

    copy_content: Callable[[Any], Any]
    write_content: Callable[[Any, Any], None]


def write_dict(container: dict[Any, Any], content: dict[Any, Any]) -> None:
    """Replace the items of a dict, without calling any method that a subclass overrides."""
    dict.clear(container)
    dict.update(container, content)


def _write_by_update(container: Any, content: Any) -> None:
    """Replace the items of an ordered dict, or the elements of a set."""
    container.clear()
    container.update(content)


def _write_slice(container: Any, content: Any) -> None:
    """Replace the elements of a list, or of an array of the standard library."""
    container[:] = content


def _write_deque(container: deque[Any], content: deque[Any]) -> None:
    """Replace the elements of a deque."""
    container.clear()
    container.extend(content)


def write_array(container: Any, content: Any) -> None:
    """Replace the elements of a numpy array, unless it is read-only."""
    if container.flags.writeable:
        np.ndarray.__setitem__(container, ..., content)


_CONTAINER_TYPES: dict[type, ContainerType] = {
    np.ndarray: ContainerType(np.array, write_array),
    list: ContainerType(list.copy, _write_slice),
    OrderedDict: ContainerType(OrderedDict, _write_by_update),
    dict: ContainerType(dict.copy, write_dict),
    set: ContainerType(set.copy, _write_by_update),
    deque: ContainerType(deque, _write_deque),
    bytearray: ContainerType(bytearray, _write_slice),
    array.array: ContainerType(array.array.__copy__, _write_slice),
}


class ObjectLayout(NamedTuple):
    """Where the instances of one type hold other objects."""

    container_type: ContainerType | None = None
    is_immutable_container: bool = False
    has_dict: bool = False
    slot_names: tuple[str, ...] = ()
    reference_names: tuple[str, ...] = ()
    """Attributes that are not assigned after construction, such as the receiver of a method."""
    is_iterator: bool = False
    """Whether it is an iterator whose position cannot be read or restored, such as a generator."""

    @property
    def is_opaque(self) -> bool:
        """Whether nothing is known about the content."""
        return not any(self)


@cache
def get_layout(value_type: type) -> ObjectLayout:
    """Return the layout of ``value_type``. Types that hold no state of an episode, such as loggers, are opaque."""
    package = str(value_type.__module__).partition(".")[0]
    if (
        issubclass(value_type, _OPAQUE_TYPES)
        or package in _OPAQUE_PACKAGES
        or value_type.__name__ in _OPAQUE_CLASS_NAMES
    ):
        return ObjectLayout()
    container_types = [operations for base, operations in _CONTAINER_TYPES.items() if issubclass(value_type, base)]
    slot_names = ["cell_contents"] if value_type is CellType else []
    for base_class in value_type.__mro__:
        if "__slots__" in vars(base_class) and base_class.__module__ not in sys.stdlib_module_names:
            slot_names += [name for name, member in vars(base_class).items() if type(member) is MemberDescriptorType]
    return ObjectLayout(
        container_type=container_types[0] if container_types else None,
        is_immutable_container=issubclass(value_type, tuple | frozenset),
        has_dict=value_type.__dictoffset__ != 0,
        slot_names=tuple(slot_names),
        reference_names=_REFERENCE_NAMES.get(value_type, ()),
        is_iterator=hasattr(value_type, "__next__") and type(value_type.__next__) is not FunctionType,
    )


def list_elements(container: Any) -> Any:
    """Return the objects that a container holds: the keys and values of a dict, and none for an array of numbers."""
    if isinstance(container, dict):
        return [*dict.keys(container), *dict.values(container)]
    if isinstance(container, np.ndarray):
        return container.ravel().tolist() if container.dtype.hasobject else ()
    return container
