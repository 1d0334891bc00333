"""Passes named tuples to kernels by reference.

numba passes a tuple by value, as one argument for each scalar and seven or more for each array. A model and its
workspace then take hundreds of arguments at each call, and compiling those takes longer than the function's own code.

Here the Python wrapper of a kernel copies the fields into one struct on its stack, and compiled code passes the
address. The struct is immutable, so LLVM may hoist or repeat a load of a field as it would the use of an argument.
"""

from typing import Any, override

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, lower_getattr_generic, models, register_model, typeof_impl, unbox

_STRUCT_ALIGNMENT = 8


class _TupleReference(types.Type):  # type: ignore[misc]
    """The numba type of a named tuple that is passed by reference."""

    def __init__(self, tuple_name: str, type_by_field: dict[str, Any]) -> None:
        self.type_by_field = type_by_field
        fields = ", ".join(f"{field}: {field_type}" for field, field_type in type_by_field.items())
        super().__init__(f"{tuple_name}({fields})")  # numba compares types by this name.


class _TupleReferenceModel(models.PrimitiveModel):  # type: ignore[misc]
    """A pointer to the struct of the fields. That struct contains the struct of each nested reference."""

    def __init__(self, manager: Any, reference_type: _TupleReference) -> None:
        member_types = []
        for field_type in reference_type.type_by_field.values():
            field_model = manager.lookup(field_type)
            is_nested = isinstance(field_type, _TupleReference)
            member_types.append(field_model.struct_type if is_nested else field_model.get_value_type())
        self.struct_type = ir.LiteralStructType(member_types)
        super().__init__(manager, reference_type, self.struct_type.as_pointer())

    @override
    def from_argument(self, builder: Any, value: Any) -> Any:
        # These attributes let LLVM hoist a load out of a conditional.
        value.attributes.dereferenceable = cpu_target.target_context.get_abi_sizeof(self.struct_type)
        value.attributes.align = _STRUCT_ALIGNMENT
        return value


class _TupleReferenceAttributes(AttributeTemplate):  # type: ignore[misc]
    """Infers the type of a field."""

    key = _TupleReference

    def generic_resolve(self, reference_type: _TupleReference, field: str) -> Any:
        """Return the type of ``field``, or None if the tuple has no such field."""
        return reference_type.type_by_field.get(field)


def pass_by_reference[Tuple: type](tuple_class: Tuple) -> Tuple:
    """Make kernels take the instances of a named tuple by reference.

    Compiled code can read the fields of such a tuple and pass it on. It cannot index, unpack or return it to Python.
    """
    typeof_impl.register(tuple_class, _infer_reference_type)
    return tuple_class


def _infer_reference_type(named_tuple: Any, context: Any) -> _TupleReference | None:
    """Return the numba type of ``named_tuple``, or None if one of its fields has none."""
    type_by_field = {field: typeof_impl(value, context) for field, value in named_tuple._asdict().items()}
    if None in type_by_field.values():
        return None
    return _TupleReference(type(named_tuple).__name__, type_by_field)


def _load_field(context: Any, builder: Any, reference_type: _TupleReference, struct: Any, field: str) -> Any:
    """Emit the code of ``struct.field``."""
    field_index = list(reference_type.type_by_field).index(field)
    field_pointer = cgutils.gep_inbounds(builder, struct, 0, field_index)
    if isinstance(reference_type.type_by_field[field], _TupleReference):
        return field_pointer
    value = builder.load(field_pointer)
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


def _unbox_fields(reference_type: _TupleReference, python_tuple: Any, struct: Any, unboxer: Any) -> Any:
    """Emit code that copies the fields of ``python_tuple`` into ``struct``, and return its error flag."""
    builder = unboxer.builder
    has_error = cgutils.false_bit
    for field_index, field_type in enumerate(reference_type.type_by_field.values()):
        item = unboxer.pyapi.tuple_getitem(python_tuple, field_index)
        field_pointer = cgutils.gep_inbounds(builder, struct, 0, field_index)
        if isinstance(field_type, _TupleReference):
            has_field_error = _unbox_fields(field_type, item, field_pointer, unboxer)
        elif isinstance(field_type, types.Array):
            # The dispatcher has checked the type. numba's own unboxing checks it again, in ten times as much code.
            status = unboxer.pyapi.numba_array_adaptor(item, builder.bitcast(field_pointer, cgutils.voidptr_t))
            has_field_error = cgutils.is_not_null(builder, status)
        else:
            native_value = unboxer.unbox(field_type, item)
            builder.store(native_value.value, field_pointer)
            has_field_error = native_value.is_error
        has_error = builder.or_(has_error, has_field_error)
    return has_error


def _unbox_reference(reference_type: _TupleReference, python_tuple: Any, unboxer: Any) -> Any:
    """Emit code that copies ``python_tuple`` to the stack of the Python wrapper, and return the address."""
    # The kernel must not be inlined into the wrapper, where the struct is not yet invariant.
    wrapper_attributes = unboxer.builder.function.attributes
    wrapper_attributes.add("noinline")
    wrapper_attributes.add("optnone")
    struct_type = unboxer.context.data_model_manager[reference_type].struct_type
    with unboxer.builder.goto_entry_block():
        struct = unboxer.builder.alloca(struct_type)
    struct.align = _STRUCT_ALIGNMENT
    has_error = _unbox_fields(reference_type, python_tuple, struct, unboxer)
    return NativeValue(struct, is_error=has_error)


register_model(_TupleReference)(_TupleReferenceModel)
infer_getattr(_TupleReferenceAttributes)
lower_getattr_generic(_TupleReference)(_load_field)
unbox(_TupleReference)(_unbox_reference)
