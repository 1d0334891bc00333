"""Distinguishes the environment's own code from the libraries that it calls, and locates a call in it."""

import linecache
import os
import sys
import sysconfig
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

_PACKAGE_PATH_PREFIX = f"{Path(__file__).parents[2]}{os.sep}"
_FRAMEWORK_PACKAGES = frozenset({"gymnasium", "gym", "numpy", "polyland"})
_INSTALLATION_DIRECTORY_NAMES = frozenset({"site-packages", "dist-packages"})
_STANDARD_LIBRARY_PREFIX = f"{sysconfig.get_path('stdlib')}{os.sep}"


class UserCode:
    """The modules whose globals and classes can hold an environment's state.

    These are the packages that define the environment and its wrappers, and every module that is not installed.
    """

    def __init__(self, layers: Iterable[Any]) -> None:
        self._packages: set[str] = set()
        for layer in layers:
            self._packages.update(_get_package(base_class.__module__) for base_class in type(layer).__mro__)

    def includes_module(self, module_globals: Mapping[str, Any]) -> bool:
        """Return whether the module with the namespace ``module_globals`` is the user's."""
        package = _get_package(str(module_globals.get("__name__")))
        path = module_globals.get("__file__")
        if package in _FRAMEWORK_PACKAGES:
            return False
        if not isinstance(path, str):
            return package not in sys.stdlib_module_names
        if not _INSTALLATION_DIRECTORY_NAMES.isdisjoint(path.split(os.sep)):
            return package in self._packages
        return not path.startswith(_STANDARD_LIBRARY_PREFIX)

    def includes_class(self, class_object: type) -> bool:
        """Return whether one of the user's modules defines ``class_object``."""
        module = sys.modules.get(class_object.__module__)
        return self.includes_module(vars(module) if module else {"__name__": class_object.__module__})


def _get_package(module_name: str) -> str:
    """Return the name of the top-level package of a module."""
    return module_name.partition(".")[0]


def is_own_path(path: str) -> bool:
    """Return whether ``path`` is one of polyland's source files."""
    return path.startswith(_PACKAGE_PATH_PREFIX)


def list_foreign_frames() -> list[FrameType]:
    """Return the frames of the innermost call that polyland has made to other code, innermost first."""
    frames: list[FrameType] = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if not is_own_path(frame.f_code.co_filename):
            frames.append(frame)
        elif frames and frame.f_globals["__name__"].endswith(".calls"):
            break
        frame = frame.f_back
    return frames if frame is not None else []


def describe_current_line() -> str:
    """Return the location of the line that the environment is executing, outside numpy and Gymnasium if possible."""
    frames = list_foreign_frames()
    if not frames:
        return "the environment's state or result"
    for frame in frames:
        module_name = str(frame.f_globals.get("__name__"))
        is_library = _get_package(module_name) in _FRAMEWORK_PACKAGES or module_name == "random"
        if not is_library or module_name.startswith("gymnasium.envs"):
            return describe_instruction(frame.f_code, frame.f_lasti)
    return describe_instruction(frames[0].f_code, frames[0].f_lasti)


def describe_instruction(code: CodeType, offset: int) -> str:
    """Return the location of a bytecode offset, such as "grid.py, line 12 (x = rng.normal())"."""
    line_number = next(line for start, end, line in code.co_lines() if start <= offset < end)
    location = f"{Path(code.co_filename).name}, line {line_number}"
    source_text = linecache.getline(code.co_filename, line_number or 0).strip()
    return f"{location} ({source_text})" if source_text else location
