"""Walks the values of the varying variables, for a key that compares them by value and a snapshot that restores them.

In a key, an object of the constant graph stands for its identity, and a second reference to another mutable object
for the order in which that was first reached. Each attribute is its ``Field``, followed by the key of its value.
"""

from collections.abc import Callable, Container, Hashable, Iterable
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from polyland.readers.gymnasium.draws.uniform import UniformDraw
from polyland.readers.gymnasium.state.caches import Cache
from polyland.readers.gymnasium.state.counters import Counter
from polyland.readers.gymnasium.state.fields import Field, FieldRegistry, FieldTable
from polyland.readers.gymnasium.state.frozen import FROZEN_TYPES
from polyland.readers.gymnasium.state.object_graph import VaryingNamespace
from polyland.readers.gymnasium.state.objects import (
    MISSING,
    AttributeView,
    Namespace,
    ObjectLayout,
    get_layout,
    list_elements,
    write_array,
    write_dict,
    write_variables,
)
from polyland.readers.gymnasium.state.placeholders import UNREAD_TYPES, Placeholder
from polyland.readers.gymnasium.state.plain_data import SCALAR_TYPES

_FLOAT_TYPES = frozenset({float, np.float16, np.float32, np.float64})
_SELF_KEYED_TYPES = SCALAR_TYPES - _FLOAT_TYPES
_POINTER_BYTES = 8
_INSTANCE_LAYOUT = ObjectLayout(has_dict=True)
_MAX_FLAT_INSTANCES = 100_000
_SHARED = object()
_CONSTANT = object()
"""Tags in a key."""

type Snapshot = list[tuple[Callable[[Any, Any], None], Any, Any]]
"""For each mutable object: the function that writes its content, the object, and the content."""


def restore_snapshot(snapshot: Snapshot) -> None:
    """Give every object of ``snapshot`` its recorded content."""
    for write_content, target, content in snapshot:
        write_content(target, content)


class CapturedState(NamedTuple):
    """The result of one walk."""

    key: Hashable
    snapshot: Snapshot
    byte_count: int
    """Roughly the size of the containers' content."""


class _FlatInstance(NamedTuple):
    """The result of walking an instance that holds only scalars, such as one wall of a map."""

    instance: Any
    key: Hashable
    snapshot_entry: tuple[Callable[[Any, Any], None], dict[str, Any], dict[str, Any]]

    def is_unchanged(self) -> bool:
        """Return whether the attributes still have the recorded values."""
        _, attributes, value_by_name = self.snapshot_entry
        return _SELF_KEYED_TYPES.issuperset(map(type, attributes.values())) and attributes == value_by_name


class StateWalker:
    """Captures the state as it is. A subclass replaces values by placeholders.

    Args:
        registry: The fields.
        constant_ids: The identities of the objects that never change.
        frozen_ids: The identities of the read-only tables.

    Attributes:
        index_by_id: The mutable objects that the last walk has reached, and the owners of its arrays' memory.
        incomparable_values: The draws and iterators that it has reached.
    """

    def __init__(self, registry: FieldRegistry, constant_ids: Container[int], frozen_ids: Container[int]) -> None:
        self._registry = registry
        self._constant_ids = constant_ids
        self._frozen_ids = frozen_ids
        self.index_by_id: dict[int, int] = {}
        self.incomparable_values: list[Any] = []
        self._snapshot: Snapshot = []
        self._byte_count = 0
        self._flat_instances: dict[int, _FlatInstance] = {}
        self._opaque_objects: dict[int, Any] = {}
        """Keeps alive the objects whose identity is in a key."""

    def capture_state(self, namespaces: Iterable[VaryingNamespace]) -> CapturedState:
        """Return the key and the snapshot of some variables, and of everything that they reach."""
        self.index_by_id = {}
        self.incomparable_values = []
        self._snapshot = []
        self._byte_count = 0
        key: list[Hashable] = []
        for namespace, fields, names in namespaces:
            self._walk_variables(namespace, fields, names, key)
        return CapturedState(tuple(key), self._snapshot, self._byte_count)

    def select_fields(self, fields: FieldTable) -> FieldTable:
        """Return the fields whose hypotheses this walk applies to the variables that have ``fields``."""
        return fields

    def replace_value(self, value: Any, field: Field) -> Any:
        """Return ``value``, or the placeholder that stands for it in the snapshot."""
        return value

    def create_placeholder_key(self, placeholder: Any) -> Hashable:
        """Return the key of a placeholder that this walk has not just created for an unread value."""
        if type(placeholder) is Counter:
            return Counter, placeholder.intercept, placeholder.slope
        return Placeholder, id(placeholder if type(placeholder) is Cache else placeholder.field)

    def _walk_variables(self, namespace: Namespace, fields: FieldTable, names: Any, key: list[Hashable]) -> None:
        """Record the variables ``names`` of ``namespace``, and append them to ``key``."""
        value_by_name = {name: namespace.get(name, MISSING) for name in names}
        self._snapshot.append((write_variables, namespace, value_by_name))
        self._walk_values(value_by_name, fields, key)

    def _walk_values(self, value_by_name: dict[str, Any], fields: FieldTable, key: list[Hashable]) -> None:
        """Put placeholders into ``value_by_name``, and append each field and the key of its value to ``key``."""
        fields = self.select_fields(fields)
        for name, value in value_by_name.items():
            field = fields[name]
            if type(value) in field.plain_types:
                key += (field, value)
            elif value is MISSING:
                key += (field, _CONSTANT)
            else:
                replacement = self.replace_value(value, field)
                value_by_name[name] = replacement
                if type(replacement) in UNREAD_TYPES and replacement is not value:
                    key += (field, Placeholder)
                else:
                    key += (field, self._walk_value(replacement))

    def _walk_value(self, value: Any) -> Hashable:
        """Return the key of ``value``, and record the mutable objects in it."""
        value_type = type(value)
        if value_type in _SELF_KEYED_TYPES:
            key: Hashable = value
            return key
        if value_type in _FLOAT_TYPES:
            return float(value) if value == value else (_CONSTANT, "nan")
        value_id = id(value)
        if value_id in self._flat_instances:
            flat_instance = self._flat_instances[value_id]
            if value_id not in self.index_by_id and flat_instance.is_unchanged():
                self.index_by_id[value_id] = len(self.index_by_id)
                self._snapshot.append(flat_instance.snapshot_entry)
                return flat_instance.key
        if value_id in self._constant_ids or value_id in self._frozen_ids or value_type in FROZEN_TYPES:
            return _CONSTANT, value_id
        if value_type is tuple:
            return self._walk_elements(value)
        if value_id in self.index_by_id:
            return _SHARED, self.index_by_id[value_id]
        if issubclass(value_type, Placeholder):
            if value_type in UNREAD_TYPES:
                self.index_by_id[value_id] = len(self.index_by_id)
            return self.create_placeholder_key(value)
        if value_type is np.ndarray:
            self.index_by_id[value_id] = len(self.index_by_id)
            self._snapshot.append((write_array, value, value.copy()))
            return self._walk_array(value)
        if value_type is UniformDraw:
            self.incomparable_values.append(value)
            return None
        return self._walk_object(value)

    def _walk_elements(self, elements: Any) -> tuple[Hashable, ...]:
        """Return the keys of the elements of a sequence."""
        self._byte_count += _POINTER_BYTES * len(elements)
        if _SELF_KEYED_TYPES.issuperset(map(type, elements)):
            return tuple(elements)
        return tuple([None if element is None else self._walk_value(element) for element in elements])

    def _walk_object(self, value: Any) -> Hashable:
        """Return the key of an object that this walk reaches for the first time."""
        value_type: Any = type(value)
        layout = get_layout(value_type)
        if layout.is_opaque:
            return self._create_opaque_key(value)
        container_type, is_immutable_container, has_dict, slot_names, reference_names, is_iterator = layout
        self.index_by_id[id(value)] = len(self.index_by_id)
        key: list[Hashable] = [value.__code__ if value_type is FunctionType else value_type]
        if container_type is not None:
            self._snapshot.append((container_type.write_content, value, container_type.copy_content(value)))
        if container_type is not None or is_immutable_container:
            key.append(self._walk_container(value))
        if has_dict:
            attributes = object.__getattribute__(value, "__dict__")
            value_by_name = attributes.copy()
            self._snapshot.append((write_dict, attributes, value_by_name))
            self._walk_values(value_by_name, self._registry.get_fields(value_type, value_type.__name__), key)
        if slot_names:
            fields = self._registry.get_fields((value_type, "slots"), value_type.__name__)
            self._walk_variables(AttributeView(value, slot_names), fields, slot_names, key)
        if reference_names:
            key.append(getattr(value, "__name__", None))
            key.append(self._walk_elements([getattr(value, name) for name in reference_names]))
        if is_iterator:
            self.incomparable_values.append(value)
        if layout == _INSTANCE_LAYOUT:
            return self._remember_flat_instance(value, tuple(key))
        return tuple(key)

    def _remember_flat_instance(self, instance: Any, key: tuple[Hashable, ...]) -> Hashable:
        """Keep the result for an instance that has just been walked, if it holds only scalars. Return ``key``."""
        snapshot_entry = self._snapshot[-1]
        _, attributes, value_by_name = snapshot_entry
        if attributes is vars(instance) and _SELF_KEYED_TYPES.issuperset(map(type, value_by_name.values())):
            if len(self._flat_instances) >= _MAX_FLAT_INSTANCES:
                self._flat_instances.clear()
            self._flat_instances[id(instance)] = _FlatInstance(instance, key, snapshot_entry)
        return key

    def _walk_container(self, container: Any) -> Hashable:
        """Return the key of a container's content."""
        if isinstance(container, np.ndarray):
            return self._walk_array(container)
        element_keys = self._walk_elements(list_elements(container))
        return frozenset(element_keys) if isinstance(container, set | frozenset) else element_keys

    def _walk_array(self, array: Any) -> Hashable:
        """Return the key of an array. That of a view says which memory it shares."""
        self._byte_count += array.nbytes
        content = self._walk_elements(list_elements(array)) if array.dtype.hasobject else np.ndarray.tobytes(array)
        base = array.base
        if not isinstance(base, np.ndarray):
            return array.dtype.char, array.shape, content
        offset = array.__array_interface__["data"][0] - base.__array_interface__["data"][0]
        return array.dtype, array.shape, array.strides, offset, self._walk_value(base)

    def _create_opaque_key(self, value: Any) -> Hashable:
        """Return the key of an object whose content is not known: its value if it has one, and else its identity."""
        value_type: Any = type(value)
        if value_type.__hash__ is not None and value_type.__eq__ is not object.__eq__:
            return value_type, value
        self._opaque_objects[id(value)] = value
        return _CONSTANT, id(value)
