"""The decorators that compile kernels: serial, without the GIL, and cached on disk.

A kernel allocates nothing. It fills arrays that its caller owns, so it runs without numba's reference counting.

numba invalidates a cached function only when the function's own file changes. Here the cache key also covers every
kernel module that the file imports, directly or indirectly. Imports are detected by lines that begin with
``from polyland.kernels.MODULE import``, so kernel modules must import each other in that form.
"""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np

from polyland.errors import PolylandError
from polyland.kernels.numba_internals import (
    INLINE_PIPELINE,
    KERNEL_PIPELINE,
    NO_C_WRAPPER,
    NO_PYTHON_WRAPPER,
    NO_REFERENCE_COUNTING,
    Dispatcher,
    get_cache_directory,
    install_tolerant_cache,
    share_integer_overloads,
)

if numba.config.DISABLE_JIT:
    raise PolylandError("NUMBA_DISABLE_JIT is set, but polyland's kernels run only compiled. Unset it.")

to_int64 = cast(Callable[[Any], int], np.int64)
"""Casts to a signed 64-bit integer. Without it, numba unifies a signed and an unsigned integer to a float."""

_PACKAGE_DIRECTORY = Path(__file__).parent
_PACKAGE_NAME = __name__.rpartition(".")[0]
_IMPORT_PATTERN = re.compile(rf"^from {re.escape(_PACKAGE_NAME)}\.([\w.]+) import", re.MULTILINE)
_SOURCE_HASH_LENGTH = 8
_COMMON_OPTIONS = {"error_model": "numpy", **NO_REFERENCE_COUNTING, **NO_C_WRAPPER}


def compile_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile ``function``, on its first call, as a cached kernel that Python or another kernel can call."""
    # numba names a cache entry after the function. With the hash of the imported sources in that name, a caller
    # cannot go stale when a callee in another file changes.
    source_hash = _hash_sources(Path(function.__code__.co_filename))
    function.__qualname__ += f"_{source_hash}"
    kernel = numba.njit(nogil=True, **KERNEL_PIPELINE, **_COMMON_OPTIONS)(function)
    with suppress(RuntimeError):  # With no writable cache directory, each process compiles the kernel.
        install_tolerant_cache(kernel)
    return cast(Function, kernel)


def compile_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile ``function`` into each kernel that calls it. Python cannot call the result."""
    inline_function = numba.njit(forceinline=True, **INLINE_PIPELINE, **NO_PYTHON_WRAPPER, **_COMMON_OPTIONS)(function)
    share_integer_overloads(inline_function)
    return cast(Function, inline_function)


def get_python_function[Function: Callable[..., Any]](compiled_function: Function) -> Function:
    """Return the original of a kernel or inline function, which the interpreter runs without compiling it."""
    dispatcher: Dispatcher = compiled_function
    return cast(Function, dispatcher.py_func)


def is_cache_empty(kernel: Dispatcher) -> bool:
    """Return whether ``kernel`` is not compiled yet, and has an empty disk cache that another process could fill."""
    cache_directory = get_cache_directory(kernel)
    if cache_directory is None or kernel.overloads:
        return False
    index_files = cache_directory.glob(f"*.{kernel.py_func.__qualname__}-*.nbi")
    return not any(index_files)


@cache
def _hash_sources(module_path: Path) -> str:
    """Return a short hash of the module at ``module_path`` and of all the kernel modules that it depends on."""
    source_paths = set(_PACKAGE_DIRECTORY.glob("__init__.py"))
    pending_paths = [module_path]
    while pending_paths:
        path = pending_paths.pop()
        if path not in source_paths:
            source_paths.add(path)
            pending_paths.extend(_list_imported_paths(path))
    source_bytes = b"".join(path.read_bytes() for path in sorted(source_paths))
    return hashlib.sha256(source_bytes).hexdigest()[:_SOURCE_HASH_LENGTH]


@cache
def _list_imported_paths(module_path: Path) -> list[Path]:
    """Return the kernel modules that ``module_path`` imports directly. A subpackage counts as all of its modules."""
    imported_paths: list[Path] = []
    for module_name in _IMPORT_PATTERN.findall(module_path.read_text(encoding="utf-8")):
        path = _PACKAGE_DIRECTORY.joinpath(*module_name.split("."))
        if (path / "__init__.py").exists():
            imported_paths.extend(path.glob("*.py"))
        else:
            imported_paths.append(path.with_suffix(".py"))
    return imported_paths
