"""The kernel cache, and the private parts of numba on which the compiler relies."""

import os
import re
import shutil
import subprocess
import sys

import numba
import numpy as np
import pytest

from polyland.kernels.compiler import compile_inline
from tests.helpers import ROOT

# The kernel reaches its callee through two imports, of which the second spans several lines.
CALLER_SOURCE = """
from sample_kernels.compiler import compile_kernel
from sample_kernels.nested.intermediate import get_constant

@compile_kernel
def call_callee():
    return get_constant()

@compile_kernel
def get_first_element(values):
    return values[0]
"""
INTERMEDIATE_SOURCE = """
from sample_kernels.nested.callee import (
    get_constant,
)
"""
CALLEE_TEMPLATE = """
from sample_kernels.compiler import compile_inline

@compile_inline
def get_constant():
    return {constant}
"""


class KernelPackage:
    """A package in a temporary directory, with its own copy of the compiler and so its own cache."""

    def __init__(self, parent_directory):
        self.directory = parent_directory / "sample_kernels"
        (self.directory / "nested").mkdir(parents=True)
        shutil.copy(ROOT / "polyland/kernels/compiler.py", self.directory)
        (self.directory / "caller.py").write_text(CALLER_SOURCE)
        (self.directory / "nested/intermediate.py").write_text(INTERMEDIATE_SOURCE)
        self.write_callee(constant=1)

    def write_callee(self, constant):
        (self.directory / "nested/callee.py").write_text(CALLEE_TEMPLATE.format(constant=constant))

    def evaluate_in_subprocess(self, expression, **environment_variables):
        """Return what a new process prints for ``expression``."""
        program = f"from numpy import array; from sample_kernels.caller import *; print({expression})"
        output = subprocess.check_output(
            [sys.executable, "-B", "-c", program],
            cwd=self.directory.parent,
            env=os.environ | environment_variables,
            text=True,
        )
        return output.strip()

    def list_cache_files(self, suffix):
        return list(self.directory.rglob(f"*.{suffix}"))


@pytest.fixture
def package(tmp_path):
    return KernelPackage(tmp_path)


def test_cached_kernel_is_recompiled_when_indirect_callee_changes(package):
    assert package.evaluate_in_subprocess("call_callee()") == "1"
    package.write_callee(constant=2)
    assert package.evaluate_in_subprocess("call_callee()") == "2"
    assert len(package.list_cache_files("nbi")) == 2


def test_cached_kernel_is_reused_when_unrelated_module_changes(package):
    package.evaluate_in_subprocess("call_callee()")
    (package.directory / "unrelated.py").write_text("value = 1")
    assert package.evaluate_in_subprocess("call_callee()") == "1"
    assert len(package.list_cache_files("nbi")) == 1


def test_kernel_runs_without_writable_cache_directory(package):
    blocking_file = package.directory / "__pycache__"
    blocking_file.write_text("a file, so no directory can be created at this path")
    output = package.evaluate_in_subprocess("call_callee()", HOME=str(blocking_file), XDG_CACHE_HOME=str(blocking_file))
    assert output == "1"


@pytest.mark.parametrize("suffix", ["nbi", "nbc"], ids=["index", "data"])
def test_corrupt_cache_file_is_rebuilt(package, suffix):
    package.evaluate_in_subprocess("call_callee()")
    (cache_path,) = package.list_cache_files(suffix)
    truncated_bytes = cache_path.read_bytes()[:40]
    cache_path.write_bytes(truncated_bytes)
    assert package.evaluate_in_subprocess("call_callee()") == "1"
    assert cache_path.read_bytes() != truncated_bytes


def test_cache_entry_of_another_signature_is_not_loaded(package):
    expression = "get_first_element(array([7])), get_first_element(array([0.5]))"
    package.evaluate_in_subprocess(expression)
    integer_entry, float_entry = sorted(package.list_cache_files("nbc"))
    float_entry.write_bytes(integer_entry.read_bytes())
    assert package.evaluate_in_subprocess(expression) == "7 0.5"


def test_installed_numba_is_below_declared_upper_bound():
    (minor_version_bound,) = re.findall(r'"numba>=[\d.]+,<0\.(\d+)"', (ROOT / "pyproject.toml").read_text())
    assert numba.version_info.short < (0, int(minor_version_bound))


def test_compiled_function_cannot_allocate():
    allocate_array = compile_inline(lambda: np.zeros(3).size)
    # The message depends on whether this process has already compiled np.zeros with reference counting.
    with pytest.raises(numba.NumbaError, match=r"NRT|Only accept returning of array"):
        allocate_array.compile(())


def test_inline_function_has_no_machine_code_of_its_own():
    add_one = compile_inline(lambda number: number + 1)
    assert numba.njit(lambda number: add_one(number))(1) == 2
    (overload,) = add_one.overloads.values()
    assert overload.fndesc.llvm_func_name not in overload.library.get_asm_str()


def test_inline_function_is_compiled_once_for_all_signed_integers():
    double_number = compile_inline(lambda number: 2 * number)

    @numba.njit
    def sum_doubles(narrow_integer):
        return double_number(narrow_integer) + double_number(3) + double_number(narrow_integer + 1)

    assert sum_doubles(np.int32(1)) == 12
    assert double_number.signatures == [(numba.int64,)]
