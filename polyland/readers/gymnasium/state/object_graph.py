"""The objects that an environment can reach before an episode starts, and a fast test of whether any has changed.

The graph covers attributes, containers and closures, and the classes and globals that the user's code names. It stops
at each variable whose hypothesis ``CONSTANT`` is refuted. Those *varying variables* hold the state.
"""

import builtins
import dis
import operator
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sized
from functools import cache
from itertools import repeat
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from polyland.readers.gymnasium.state.fields import Field, FieldRegistry, FieldTable, Hypothesis
from polyland.readers.gymnasium.state.objects import (
    MISSING,
    AttributeView,
    ContainerType,
    Namespace,
    get_layout,
    list_elements,
    write_variables,
)
from polyland.readers.gymnasium.state.plain_data import SCALAR_TYPES
from polyland.readers.gymnasium.user_code import UserCode

_CODE_TYPES = (FunctionType, type, ModuleType, property, staticmethod, classmethod)
_GLOBAL_OPERATIONS = frozenset({"LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL"})


class Variable(NamedTuple):
    """One attribute of one object, or one global, with its value when the graph was built."""

    namespace: Namespace
    field: Field
    value: Any


class Container(NamedTuple):
    """A mutable container, with its content when the graph was built."""

    value: Any
    container_type: ContainerType
    content: Any
    field: Field
    """The variable through which it was reached."""


class VaryingNamespace(NamedTuple):
    """The varying variables of one object."""

    namespace: Namespace
    fields: FieldTable
    names: list[str]


class _CodeNames(NamedTuple):
    """The names that a function and its nested functions use."""

    global_names: dict[str, None]
    attribute_names: dict[str, None]
    imported_names: set[str]


@cache
def _list_code_names(code: CodeType) -> _CodeNames:
    """Return the names in ``code``, as ordered sets."""
    instructions = list(dis.get_instructions(code))
    imported_names = {instruction.argval for instruction in instructions if instruction.opname == "IMPORT_NAME"}
    global_names = [instruction.argval for instruction in instructions if instruction.opname in _GLOBAL_OPERATIONS]
    names = _CodeNames(dict.fromkeys(global_names), dict.fromkeys(code.co_names), imported_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            nested_names = _list_code_names(constant)
            names.global_names.update(nested_names.global_names)
            names.attribute_names.update(nested_names.attribute_names)
            names.imported_names.update(nested_names.imported_names)
    return names


class ObjectGraph:
    """Walks everything that ``roots`` reach.

    Args:
        roots: The objects to start from.
        registry: The fields.
        user_code: The modules whose classes and globals are followed.
        boundary_ids: The identities of further objects at which the walk stops.

    Attributes:
        object_by_id: Every object in the graph.
        variables: The variables that are assumed to be constant.
        code_variables: Those of them that hold a function or a class. ``has_changed`` omits them.
        varying_namespaces: The variables that are not.
        containers: The mutable containers.
        iterator_fields: The variables that reach an iterator, whose position cannot be restored.
    """

    def __init__(
        self, roots: Iterable[Any], registry: FieldRegistry, user_code: UserCode, boundary_ids: Iterable[int] = ()
    ) -> None:
        self._registry = registry
        self._user_code = user_code
        self.object_by_id: dict[int, Any] = dict.fromkeys(boundary_ids)
        self.variables: list[Variable] = []
        self.code_variables: list[Variable] = []
        self.containers: list[Container] = []
        self.iterator_fields: list[Field] = []
        self._varying_namespace_by_id: dict[int, VaryingNamespace] = {}
        self._extensible_namespaces: list[tuple[Namespace, FieldTable, set[str]]] = []
        """Each namespace to which a variable can be added, with the names that are known."""
        self._visited_globals: set[tuple[int, str]] = set()

        root_field = registry.get_fields(None, "the")["environment"]
        self._pending = [(root, root_field) for root in roots]
        while self._pending:
            self._visit_object(*self._pending.pop())
        self.varying_namespaces = list(self._varying_namespace_by_id.values())

        self._prepare_change_test()

    def _prepare_change_test(self) -> None:
        """Build the columns of ``has_changed``. An instance with no varying variable is compared as one dict."""
        arrays = [container for container in self.containers if isinstance(container.value, np.ndarray)]
        self._arrays = [container.value for container in arrays]
        self._array_bytes = [container.content.tobytes() for container in arrays]
        collections = [container for container in self.containers if not isinstance(container.value, np.ndarray)]
        self._collections = [container.value for container in collections]
        self._collection_contents = [container.content for container in collections]

        self._sized_namespaces: list[Sized] = []
        constant_namespace_ids = set()
        for namespace, _, _ in self._extensible_namespaces:
            if isinstance(namespace, AttributeView) or id(namespace) in self._varying_namespace_by_id:
                self._sized_namespaces.append(_get_mapping(namespace))
            else:
                constant_namespace_ids.add(id(namespace))
                self._collections.append(namespace)
                self._collection_contents.append(namespace.copy())
        self._namespace_sizes = list(map(len, self._sized_namespaces))

        variables = [variable for variable in self.variables if id(variable.namespace) not in constant_namespace_ids]
        self._getters = [_get_mapping(variable.namespace).get for variable in variables]
        self._names = [variable.field.name for variable in variables]
        self._values = [variable.value for variable in variables]

    def _visit_object(self, value: Any, field: Field) -> None:
        """Record ``value``, which ``field`` reaches, and enqueue the objects that it holds."""
        value_type: Any = type(value)
        if value_type in SCALAR_TYPES or id(value) in self.object_by_id:
            return
        self.object_by_id[id(value)] = value
        if issubclass(value_type, type):
            self._visit_class(value)
            return

        layout = get_layout(value_type)
        if layout.container_type is not None:
            content = layout.container_type.copy_content(value)
            self.containers.append(Container(value, layout.container_type, content, field))
        if layout.container_type is not None or layout.is_immutable_container:
            elements = list_elements(value)
            self._pending.extend([(element, field) for element in elements if type(element) not in SCALAR_TYPES])
        if isinstance(value, np.ndarray):
            self._pending.append((value.base, field))
        if layout.is_iterator:
            self.iterator_fields.append(field)
        self._pending.extend((getattr(value, name), field) for name in layout.reference_names)
        if value_type is FunctionType:
            self._visit_function(value)
        elif layout.has_dict or layout.slot_names:
            self._visit_instance(value, layout.has_dict, layout.slot_names)
            self._pending.append((value_type, field))

    def _visit_instance(self, instance: Any, has_dict: bool, slot_names: tuple[str, ...]) -> None:
        """Record the attributes of an instance."""
        instance_type: Any = type(instance)
        if has_dict:
            fields = self._registry.get_fields(instance_type, instance_type.__name__)
            self._visit_namespace(object.__getattribute__(instance, "__dict__"), fields, is_code_skipped=False)
        if slot_names:
            slots = AttributeView(instance, slot_names)
            slot_fields = self._registry.get_fields((instance_type, "slots"), instance_type.__name__)
            for name in slot_names:
                self._visit_variable(slots, slot_fields, name, is_code_skipped=False)

    def _visit_class(self, class_object: type) -> None:
        """Record the variables and follow the methods of one of the user's classes."""
        if not self._user_code.includes_class(class_object):
            return
        fields = self._registry.get_fields((class_object, "class"), class_object.__name__)
        self._visit_namespace(AttributeView(class_object, ()), fields, is_code_skipped=True)
        self._pending.extend((base_class, fields["__bases__"]) for base_class in class_object.__bases__)

    def _visit_function(self, function: FunctionType) -> None:
        """Record the closure of a function and, if it is the user's, the globals that it names."""
        code = function.__code__
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if id(cell) not in self.object_by_id:
                self.object_by_id[id(cell)] = cell
                fields = self._registry.get_fields((code, name), f"{function.__name__}.{name}")
                self._visit_variable(AttributeView(cell, ()), fields, "cell_contents", is_code_skipped=True)
        function_fields = self._registry.get_fields(code, function.__name__)
        for name in vars(function):
            self._visit_variable(vars(function), function_fields, name, is_code_skipped=True)
        names = _list_code_names(code)
        self._visit_globals(function.__globals__, names.global_names, names.attribute_names, set())
        if names.imported_names and self._user_code.includes_module(function.__globals__):
            self._visit_imported_modules(names)

    def _visit_imported_modules(self, names: _CodeNames) -> None:
        """Record the globals that a function may use in the modules which it imports itself."""
        for module_name, module in list(sys.modules.items()):
            is_named = module_name in names.imported_names or module_name.rpartition(".")[2] in names.attribute_names
            if is_named and type(module) is ModuleType:
                defined_names = [name for name in names.attribute_names if name in vars(module)]
                self._visit_globals(vars(module), defined_names, names.attribute_names, set())

    def _visit_globals(
        self, module_globals: dict[str, Any], names: Iterable[str], attribute_names: Iterable[str], module_ids: set[int]
    ) -> None:
        """Record some globals of one of the user's modules, and the ``attribute_names`` of the modules among them."""
        if id(module_globals) in module_ids or not self._user_code.includes_module(module_globals):
            return
        module_ids.add(id(module_globals))
        fields = self._registry.get_fields(id(module_globals), str(module_globals.get("__name__")))
        for name in names:
            is_builtin = name not in module_globals and hasattr(builtins, name)
            if not is_builtin and (id(module_globals), name) not in self._visited_globals:
                self._visited_globals.add((id(module_globals), name))
                self._visit_variable(module_globals, fields, name, is_code_skipped=True)
            value = module_globals.get(name)
            if type(value) is ModuleType:
                defined_names = [name for name in attribute_names if name in vars(value)]
                self._visit_globals(vars(value), defined_names, attribute_names, module_ids)

    def _visit_namespace(self, namespace: Namespace, fields: FieldTable, *, is_code_skipped: bool) -> None:
        """Record every variable of ``namespace``, and those that are known to be added later."""
        varying_names = [name for name, field in fields.items() if Hypothesis.CONSTANT not in field.hypotheses]
        names = dict.fromkeys([*namespace, *varying_names])
        self._extensible_namespaces.append((namespace, fields, set(names)))
        for name in names:
            if not (is_code_skipped and name.startswith("__") and type(namespace.get(name, None)) is not FunctionType):
                self._visit_variable(namespace, fields, name, is_code_skipped=is_code_skipped)

    def _visit_variable(self, namespace: Namespace, fields: FieldTable, name: str, *, is_code_skipped: bool) -> None:
        """Record one variable. With ``is_code_skipped``, one that holds code is followed but not watched."""
        field = fields[name]
        if Hypothesis.CONSTANT not in field.hypotheses:
            default = VaryingNamespace(namespace, fields, [])
            self._varying_namespace_by_id.setdefault(id(namespace), default).names.append(name)
            return
        value = namespace.get(name, MISSING)
        self._pending.append((value, field))
        if is_code_skipped and issubclass(type(value), _CODE_TYPES):
            self.code_variables.append(Variable(namespace, field, value))
        else:
            self.variables.append(Variable(namespace, field, value))

    def has_changed(self) -> bool:
        """Return whether ``iterate_changed_fields`` may yield a field. The loops run in compiled code."""
        values = map(operator.call, self._getters, self._names, repeat(MISSING), strict=False)
        if not all(map(operator.is_, values, self._values, strict=False)):
            return True
        if self._arrays and list(map(np.ndarray.tobytes, self._arrays)) != self._array_bytes:
            return True
        namespace_sizes = list(map(len, self._sized_namespaces))
        if namespace_sizes != self._namespace_sizes:
            self._namespace_sizes = namespace_sizes
            if any(self._iterate_added_variables()):
                return True
        return not _are_equal(self._collections, self._collection_contents)

    def iterate_changed_fields(self) -> Iterator[Field]:
        """Yield the field of each variable that was assigned or added, and of each container that has changed."""
        for variable in [*self._iterate_assigned_variables(), *self._iterate_added_variables()]:
            yield variable.field
        for container in self._iterate_changed_containers():
            yield container.field

    def restore(self) -> None:
        """Undo every change to the objects of the graph, apart from those to its varying variables."""
        for variable in [*self._iterate_assigned_variables(), *self._iterate_added_variables()]:
            write_variables(variable.namespace, {variable.field.name: variable.value})
        for container in self._iterate_changed_containers():
            container.container_type.write_content(container.value, container.content)

    def _iterate_assigned_variables(self) -> Iterator[Variable]:
        """Yield the variables that hold another object than they did."""
        for variable in [*self.variables, *self.code_variables]:
            if variable.namespace.get(variable.field.name, MISSING) is not variable.value:
                yield variable

    def _iterate_added_variables(self) -> Iterator[Variable]:
        """Yield the variables that did not exist."""
        for namespace, fields, known_names in self._extensible_namespaces:
            for name in namespace:
                if name not in known_names and not name.startswith("__"):  # Python caches data under such names.
                    yield Variable(namespace, fields[name], MISSING)

    def _iterate_changed_containers(self) -> Iterator[Container]:
        """Yield the containers that hold other objects than they did, and the arrays that hold other numbers."""
        for container in self.containers:
            if isinstance(container.value, np.ndarray):
                is_equal = np.ndarray.tobytes(container.value) == container.content.tobytes()
            elif isinstance(container.value, list | dict | deque):
                elements = list_elements(container.value)
                old_elements = list_elements(container.content)
                is_equal = len(elements) == len(old_elements) and all(
                    map(operator.is_, elements, old_elements, strict=True)
                )
            else:
                is_equal = _are_equal(container.value, container.content)
            if not is_equal:
                yield container


def _get_mapping(namespace: Namespace) -> Any:
    """Return the fastest object that has the ``get`` of ``namespace``. That of a class is live and has a length."""
    if isinstance(namespace, AttributeView) and isinstance(namespace.owner, type):
        return vars(namespace.owner)
    return namespace


def _are_equal(first: Any, second: Any) -> bool:
    """Return whether two containers are equal. They are not if they differ in an array, which has no truth value."""
    try:
        return bool(first == second)
    except ValueError:
        return False
