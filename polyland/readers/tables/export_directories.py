"""Finds the file of policies in a directory that ``export`` wrote.

That is the directory of one landscape's files or, in a dataset, its root, the directory of a view, or a partition.
"""

import shlex
from pathlib import Path
from typing import NamedTuple

from polyland.errors import SourceError, format_option
from polyland.readers.tables.sidecars import SIDECAR_VIEW_NAME, parse_partition_name, read_sidecar_rows
from polyland.spaces.export_layout import PARTITION_PREFIX, PLACEHOLDER_NAME, TABLE_FORMATS, get_partition_path
from polyland.spaces.messages import format_truncated_list

_POLICIES_VIEW_NAME = "policies"


class ExportedPolicies(NamedTuple):
    """The file of one landscape's exported policies."""

    path: Path
    landscape_name: str


def find_exported_policies(directory: Path, encoding: str | None) -> ExportedPolicies | None:
    """Return the policies that ``directory`` denotes, or None if it is no part of an export.

    Raises:
        SourceError: The export has several landscapes, no policies, or policies in two formats.
    """
    directory = directory.resolve()
    partition_name = parse_partition_name(directory)
    if partition_name is not None:
        return _find_in_partition(directory, partition_name)
    if _list_partition_names(directory) and _is_dataset_view(directory):
        return _find_in_dataset(directory.parent, _list_partition_names(directory))
    landscape_names = _list_landscape_names(directory)
    if landscape_names:
        return _find_in_dataset(directory, landscape_names)
    return _find_in_single_export(directory, encoding)


def _list_partition_names(view_directory: Path) -> list[str]:
    """Return the landscapes that have a partition in ``view_directory``."""
    names = {parse_partition_name(path.parent) for path in view_directory.glob(f"{PARTITION_PREFIX}*/data.*")}
    return sorted(name for name in names if name and name != PLACEHOLDER_NAME)


def _list_landscape_names(root: Path) -> list[str]:
    """Return the landscapes of the dataset ``root``. Any other directory has none."""
    return _list_partition_names(root / SIDECAR_VIEW_NAME)


def _is_dataset_view(directory: Path) -> bool:
    """Return whether ``directory``, which has partitions, is the directory of a view in a dataset."""
    return (directory.parent / SIDECAR_VIEW_NAME).is_dir() or directory.name == _POLICIES_VIEW_NAME


def _find_in_partition(directory: Path, landscape_name: str) -> ExportedPolicies | None:
    """Return the policies of the landscape of a partition, which may belong to any view or have been moved."""
    if landscape_name == PLACEHOLDER_NAME:
        raise SourceError("This partition holds no landscape. It only makes other programs read the names as text.")
    paths = [directory / f"data.{file_format}" for file_format in TABLE_FORMATS]
    if not any(path.is_file() for path in paths):
        return None
    if len(list(directory.glob("[!._]*.parquet"))) > 1:  # Another program's partition, with several parts.
        return None
    if _is_dataset_view(directory.parent):
        return _find_in_dataset(directory.parent.parent, [landscape_name])
    return _select_file(paths, landscape_name)


def _find_in_dataset(root: Path, landscape_names: list[str]) -> ExportedPolicies:
    """Return the policies of the only one of ``landscape_names``, in the dataset ``root``."""
    view_directory = root / _POLICIES_VIEW_NAME
    if len(landscape_names) > 1:
        if not view_directory.is_dir():
            raise _create_no_policies_error(f"these {len(landscape_names):,} landscapes")
        pattern = f"{PARTITION_PREFIX}[!.]*"  # It excludes the placeholder.
        raise SourceError(
            f"This dataset holds {len(landscape_names):,} landscapes, and a source is one. Give a directory "
            f"{PARTITION_PREFIX}NAME, or all of them: polyland ingest {shlex.quote(str(view_directory))}/{pattern}"
        )
    (name,) = landscape_names
    return _select_file([get_partition_path(view_directory, name, file_format) for file_format in TABLE_FORMATS], name)


def _find_in_single_export(directory: Path, encoding: str | None) -> ExportedPolicies | None:
    """Return the policies in a directory with one file per view, or None if it has no sidecar."""
    sidecar_paths = [directory / f"{SIDECAR_VIEW_NAME}.{file_format}" for file_format in TABLE_FORMATS]
    names: set[str] = set()
    for path in filter(Path.is_file, sidecar_paths):
        names.update(str(row["landscape"]) for row in read_sidecar_rows(path, encoding))
    if not names:
        return None
    if len(names) > 1:
        name_list = format_truncated_list([repr(name) for name in sorted(names)])
        raise SourceError(f"The exported {SIDECAR_VIEW_NAME} has several rows: {name_list}. Give a file of policies.")
    paths = [directory / f"{_POLICIES_VIEW_NAME}.{file_format}" for file_format in TABLE_FORMATS]
    return _select_file(paths, names.pop())


def _select_file(candidate_paths: list[Path], landscape_name: str) -> ExportedPolicies:
    """Return the only one of ``candidate_paths`` that exists, or raise SourceError."""
    paths = [path for path in candidate_paths if path.is_file()]
    if not paths:
        raise _create_no_policies_error(f"'{landscape_name}'")
    if len(paths) > 1:
        raise SourceError(f"This export has both {paths[0].name} and {paths[1].name}. Give one of these files.")
    return ExportedPolicies(paths[0], landscape_name)


def _create_no_policies_error(subject: str) -> SourceError:
    """Return the error for an export that lacks the view ``policies`` of the landscapes ``subject``."""
    return SourceError(
        f"This export has no policies of {subject}, and only that view can be ingested. For a landscape with records, "
        f"export again with {format_option('views', _POLICIES_VIEW_NAME)}. "
        "polyland copy transfers any landscape to another warehouse."
    )
