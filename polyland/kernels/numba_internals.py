"""Every use of numba's private or undocumented API. Check this module and ``references`` when numba is upgraded.

pyproject.toml bounds numba's version, and tests/kernels checks that these features still work.

| name                         | what it saves                              | how to switch it off                   |
|------------------------------|--------------------------------------------|----------------------------------------|
| ``NO_REFERENCE_COUNTING``    | atomic operations for each array passed    | make it empty                          |
| ``NO_C_WRAPPER``             | compile time                               | make it empty                          |
| ``NO_PYTHON_WRAPPER``        | compile time                               | make it empty                          |
| ``KERNEL_PIPELINE``          | compile time                               | make it empty                          |
| ``INLINE_PIPELINE``          | compile time                               | make it empty                          |
| ``install_tolerant_cache``   | start-up time; failures on a corrupt cache | call ``kernel.enable_caching()``       |
| ``share_integer_overloads``  | compile time                               | return at once                         |
| ``get_entry_point``          | type dispatch on each call from Python     | return ``kernel``                      |
| ``get_kernel_address`` and   | compiling a callee that is not used, and   | call the callee directly; for a step   |
| ``call_kernel``              | compiling its caller once for each callee  | kernel, pass it as an argument         |

The tolerant cache does not initialise numba's runtime, so switch it off together with ``NO_REFERENCE_COUNTING``.
``multiply_wide``, ``count_trailing_zeros`` and ``invoke_callback`` need only the documented ``intrinsic`` decorator.
docs/development.md has the measured gains.
"""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, override

from filelock import FileLock
from llvmlite import ir
from llvmlite.binding import parse_assembly
from numba import typeof, types
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import intrinsic

type Dispatcher = Any
"""What ``numba.njit`` returns. numba has no type annotations for it."""

NO_REFERENCE_COUNTING = {"_nrt": False}
"""Compiles without numba's runtime, whose reference counts cost more than a short episode. Nothing can be allocated."""

NO_C_WRAPPER = {"no_cfunc_wrapper": True}
"""Omits the wrapper through which a function is passed as a first-class value."""

NO_PYTHON_WRAPPER = {"no_cpython_wrapper": True}
"""Omits the wrapper through which Python calls a function. Only compiled code may then call it."""

_CACHE_LOCK_TIMEOUT_SECONDS = 10
_PYTHON_WRAPPER_PREFIX = "_ZN7cpython"
_ENVIRONMENT_PREFIX = "_ZN08NumbaEnv"
_WORD_BITS = 64


class _KernelLibrary(JITCodeLibrary):  # type: ignore[misc]
    """The LLVM module of a kernel, in which the Python wrapper is not optimised."""

    @override
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            # The Python wrapper is long, and spends its time in calls that unbox the arguments.
            if function.name.startswith(_PYTHON_WRAPPER_PREFIX):
                function.add_function_attribute("noinline")
                function.add_function_attribute("optnone")
            elif not function.is_declaration:
                pass_manager, pass_builder = self._codegen._function_pass_manager()
                pass_manager.run(function, pass_builder)


class _InlineLibrary(_KernelLibrary):
    """The LLVM module of an inline function. It is translated to machine code only as part of a kernel."""

    _final_module: Any

    @override
    def _optimize_final_module(self) -> None:
        """Leave inlining and the module passes to the kernel, which would otherwise repeat them."""

    @override
    def _finalize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # Caches the copy that callers link.
        # The execution engine gets only the variables in which numba stores the functions' environments.
        variable_names = [variable.name for variable in self._final_module.global_variables]
        environment_names = [name for name in variable_names if name.startswith(_ENVIRONMENT_PREFIX)]
        definitions = [f'@"{name}" = common global ptr null' for name in environment_names]
        self._final_module = parse_assembly("\n".join(definitions))
        super()._finalize_final_module()


class _KernelCompiler(Compiler):  # type: ignore[misc]
    """numba's default pipeline, which lowers into a ``library_class``."""

    library_class = _KernelLibrary

    @override
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = self.library_class(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class _InlineCompiler(_KernelCompiler):
    """The pipeline of an inline function."""

    library_class = _InlineLibrary


KERNEL_PIPELINE = {"pipeline_class": _KernelCompiler}
"""Leaves the Python wrapper of a kernel unoptimised."""

INLINE_PIPELINE = {"pipeline_class": _InlineCompiler}
"""Also optimises and emits the function only in its callers. It requires ``NO_PYTHON_WRAPPER`` and ``NO_C_WRAPPER``."""


class _TolerantCache(FunctionCache):  # type: ignore[misc]
    """numba's disk cache, in which a corrupt or unwritable entry costs only a compilation, and writers hold a lock."""

    @override
    def load_overload(self, signature: Any, target_context: Any) -> Any:
        # The base method first imports all of the compiler's registries, which takes a third of a second.
        try:
            overload = self._load_overload(signature, target_context)
            # A writer updates the index before the data file, which until then may hold another signature's code.
            if overload and overload.signature.args == tuple(signature):
                return overload
        except Exception:  # Unpickling corrupt bytes may raise any exception.
            with suppress(OSError):
                self.flush()
        return None

    @override
    def save_overload(self, signature: Any, overload: Any) -> None:
        lock_path = Path(self.cache_path) / "kernels.lock"
        with suppress(Exception), FileLock(lock_path, timeout=_CACHE_LOCK_TIMEOUT_SECONDS):
            super().save_overload(signature, overload)


def install_tolerant_cache(kernel: Dispatcher) -> None:
    """Cache the compiled code of ``kernel`` on disk.

    Raises:
        RuntimeError: no cache directory is writable.
    """
    kernel._cache = _TolerantCache(kernel.py_func)


def get_cache_directory(kernel: Dispatcher) -> Path | None:
    """Return the directory in which ``kernel`` is cached, or None if it has no cache."""
    cache_path = kernel.stats.cache_path
    return Path(cache_path) if cache_path else None


def share_integer_overloads(function: Dispatcher) -> None:
    """Compile ``function`` once for all signed integer arguments, not once for each width and each literal."""
    get_call_template = function.get_call_template

    def get_widened_call_template(argument_types: Any, keyword_types: Any) -> Any:
        """Resolve a call as if its signed integers were int64."""
        widened_types = tuple(_widen_type(argument_type) for argument_type in argument_types)
        return get_call_template(widened_types, keyword_types)

    function.get_call_template = get_widened_call_template


def _widen_type(numba_type: Any) -> Any:
    """Return int64 for a signed integer type, and the non-literal form of any other type."""
    non_literal_type = types.unliteral(numba_type)
    if isinstance(non_literal_type, types.Integer) and non_literal_type.signed:
        return types.int64
    return non_literal_type


def _get_only_overload(kernel: Dispatcher, example_arguments: tuple[Any, ...]) -> Any:
    """Return the one overload of ``kernel``. If it has none yet, compile or load it for ``example_arguments``."""
    if not kernel.overloads:
        kernel.compile(tuple(typeof(argument) for argument in example_arguments))
    return next(iter(kernel.overloads.values()))


def get_entry_point(kernel: Dispatcher, *example_arguments: Any) -> Callable[..., Any]:
    """Return a Python callable that runs ``kernel`` without dispatching on the argument types.

    Nothing checks the arguments of a call. They must have the types of ``example_arguments``.

    Raises:
        ValueError: ``kernel`` has been compiled for more than one signature.
    """
    kernel(*example_arguments)
    (overload,) = kernel.overloads.values()
    entry_point: Callable[..., Any] = overload.entry_point
    return entry_point


def get_kernel_address(kernel: Dispatcher, *example_arguments: Any) -> int:
    """Return the address of the machine code of ``kernel``, for ``call_kernel``.

    Args:
        kernel: a kernel that is only ever called with one signature.
        *example_arguments: values of that signature's types.
    """
    overload = _get_only_overload(kernel, example_arguments)
    return int(overload.library.get_pointer_to_function(overload.fndesc.llvm_func_name))


def _create_indirect_call(return_type: Any) -> Any:
    """Return an intrinsic that calls a kernel of ``return_type`` by its address."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        """Emit an indirect call in numba's own calling convention."""
        address_value, argument_tuple = values
        argument_types = tuple(signature.args[1])
        function_type = context.call_conv.get_function_type(return_type, argument_types)
        function = builder.inttoptr(address_value, function_type.as_pointer())
        argument_values = cgutils.unpack_tuple(builder, argument_tuple)
        _, result = context.call_conv.call_function(builder, function, return_type, argument_types, argument_values)
        return result

    def define_call(typing_context: Any, address: Any, arguments: Any) -> Any:
        """Return the signature and the code generator of the call."""
        return return_type(types.int64, arguments), generate_code

    return intrinsic(define_call)


call_kernel: Any = _create_indirect_call(types.none)
"""``call_kernel(address, arguments)`` calls the kernel at ``address`` with a tuple of arguments, unchecked.

The callee's code is not part of the caller's, so it need not be compiled until it is used.
"""

call_float_kernel: Any = _create_indirect_call(types.float64)
"""The same as ``call_kernel``, for a kernel that returns a float."""


def _define_multiply_wide(typing_context: Any, left: Any, right: Any) -> Any:
    """Return the signature and the code generator of ``multiply_wide``."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        """Emit a 128-bit multiplication."""
        word_type = ir.IntType(_WORD_BITS)
        wide_type = ir.IntType(2 * _WORD_BITS)
        left_value, right_value = values
        product = builder.mul(builder.zext(left_value, wide_type), builder.zext(right_value, wide_type))
        high_word = builder.trunc(builder.lshr(product, wide_type(_WORD_BITS)), word_type)
        low_word = builder.trunc(product, word_type)
        return context.make_tuple(builder, signature.return_type, [high_word, low_word])

    return types.UniTuple(types.uint64, 2)(types.uint64, types.uint64), generate_code


multiply_wide: Any = intrinsic(_define_multiply_wide)
"""``multiply_wide(left, right)`` returns the high and the low word of the product of two uint64 values."""


def _define_count_trailing_zeros(typing_context: Any, word: Any) -> Any:
    """Return the signature and the code generator of ``count_trailing_zeros``."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        """Emit LLVM's intrinsic, whose flag says that the word is not zero."""
        return builder.cttz(values[0], cgutils.true_bit)

    return types.int64(types.uint64), generate_code


count_trailing_zeros: Any = intrinsic(_define_count_trailing_zeros)
"""``count_trailing_zeros(word)`` returns the index of the lowest set bit of a non-zero uint64."""


def _define_invoke_callback(typing_context: Any, address: Any, left: Any, right: Any) -> Any:
    """Return the signature and the code generator of ``invoke_callback``."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        """Emit an indirect call in the C calling convention."""
        address_value, *argument_values = values
        word_type = ir.IntType(64)
        function_type = ir.FunctionType(word_type, [word_type, word_type])
        function = builder.inttoptr(address_value, function_type.as_pointer())
        return builder.call(function, argument_values)

    return types.int64(types.int64, types.int64, types.int64), generate_code


invoke_callback: Any = intrinsic(_define_invoke_callback)
"""``invoke_callback(address, left, right)`` calls the C function ``int64 (int64, int64)`` at ``address``."""
