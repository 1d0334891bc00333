"""A source as the user names it: its default name, and the format and text of its file."""

import gzip
import os
import re
import zlib
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from polyland.environments.builtin import BUILTIN_PROBLEM_NAMES
from polyland.errors import PolylandError, SourceError, format_suggestion
from polyland.execution.progress import Progress, ignore_progress
from polyland.limits import DEFAULT_LIMITS, Limits
from polyland.options import ProblemOptions
from polyland.problems.description import NK_KIND
from polyland.problems.nk import NK
from polyland.readers.tables.parquet_parts import is_parquet_file
from polyland.readers.text import decode_text
lazy from polyland.readers.tables.export_directories import find_exported_policies

GYMNASIUM_PREFIX = "gym:"
_UNSUPPORTED_SUFFIXES = (".xls", ".ods", ".zip", ".npz")


class SourceSpec:
    """A source and its options. Nothing is read until ``suffix`` or ``text`` is used.

    Attributes:
        value: The source as the user passed it.
        options: The options that define the problem.
        progress: Reports the progress of a slow reader.
        limits: Bounds the exploration of a Gymnasium environment.
        lowercase_value: ``value`` in lower case if it is a string, and otherwise empty.
        name: The default name of the landscape, if the source has one.
        label: The source, for the provenance.
        path: The file or directory. ``Path()`` if the source is not a path. For the directory of an export, it is
            the file of policies.
        tags: The tags that the reader has found in the source.
    """

    def __init__(
        self, value: Any, options: ProblemOptions, progress: Progress = ignore_progress, limits: Limits = DEFAULT_LIMITS
    ) -> None:
        self.value = value
        self.options = options
        self.progress = progress
        self.limits = limits
        self.lowercase_value = value.lower() if isinstance(value, str) else ""
        self.name: str | None = None
        self.label = type(value).__name__
        self.path = Path()
        self.tags: Mapping[str, str] = frozendict()
        if is_nk(self):
            self.name = NK_KIND
            self.label = f"built-in {NK_KIND}"
        elif is_builtin_name(self):
            self.name = self.lowercase_value
            self.label = f"built-in {self.lowercase_value}"
        elif is_gymnasium_id(self):
            self.name = re.split("[:/]", value)[-1]
            self.label = value
        elif is_map_text(self):
            self.label = "map"
        elif isinstance(value, str | os.PathLike):
            self.path = Path(os.path.expanduser(value))
            self.name = self._uncompressed_path.stem
            self.label = self.path.name
            with suppress(PolylandError, OSError):  # ``suffix`` raises it, when the source is read.
                self._resolve_export_directory()

    def _resolve_export_directory(self) -> None:
        """If the path is the directory of an export, replace it by the file of policies, and take the exported name."""
        if not self.path.is_dir():
            return
        exported_policies = find_exported_policies(self.path, self.options.encoding)
        if exported_policies is not None:
            self.path = exported_policies.path
            self.name = exported_policies.landscape_name

    @property
    def _is_gzipped(self) -> bool:
        """Whether the path ends in .gz."""
        return self.path.suffix.lower() == ".gz"

    @property
    def _uncompressed_path(self) -> Path:
        """The path without its .gz suffix."""
        return self.path.with_suffix("") if self._is_gzipped else self.path

    @cached_property
    def suffix(self) -> str | None:
        """The lower-case suffix that gives the file's format. None if the source is not a path.

        It is ``.parquet`` for a directory, and for a Parquet file of any name.

        Raises:
            SourceError: The file does not exist or has an unsupported format, or an export has no single table.
        """
        if not isinstance(self.value, str | os.PathLike):
            return None
        self._resolve_export_directory()
        if self.path.is_dir():
            return ".parquet"
        if not self.path.exists():
            sibling_paths = [str(path) for path in self.path.parent.glob("*")]
            suggestion = format_suggestion(str(self.path), [*BUILTIN_PROBLEM_NAMES, NK_KIND, *sibling_paths])
            raise SourceError(f"There is no such built-in problem or file.{suggestion}")
        suffix = self._uncompressed_path.suffix.lower()
        if suffix in _UNSUPPORTED_SUFFIXES:
            raise SourceError(f"A {suffix} file cannot be read. Save the table as CSV, TSV, .xlsx, Parquet or .npy.")
        if suffix == ".npy" and self._is_gzipped:
            raise SourceError("A gzipped .npy file cannot be read. Decompress it first.")
        return ".parquet" if is_parquet_file(self.path) else suffix

    @cached_property
    def text(self) -> str:
        """The content of the file, decompressed and decoded."""
        data = self.path.read_bytes()
        if self._is_gzipped:
            try:
                data = gzip.decompress(data)
            except (OSError, EOFError, zlib.error) as error:
                raise SourceError(f"This is not a readable gzip file: {error}") from None
        return decode_text(data, self.options.encoding)


def is_builtin_name(spec: SourceSpec) -> bool:
    """Return whether the source names a built-in problem."""
    return spec.lowercase_value in BUILTIN_PROBLEM_NAMES


def is_nk(spec: SourceSpec) -> bool:
    """Return whether the source is the name ``nk``, or an instance of ``NK``."""
    return spec.lowercase_value == NK_KIND or type(spec.value) is NK


def is_gymnasium_id(spec: SourceSpec) -> bool:
    """Return whether the source has the form ``gym:ID``."""
    return spec.lowercase_value.startswith(GYMNASIUM_PREFIX)


def is_map_text(spec: SourceSpec) -> bool:
    """Return whether the source is a string of several lines, which is the text of a map."""
    return "\n" in spec.lowercase_value
