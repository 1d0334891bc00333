"""Copies one landscape to another warehouse: its data files under their own paths, and then its manifest."""

import re
import shutil
from dataclasses import replace

from polyland.errors import NameConflictError, StoreError, format_option
from polyland.execution.progress import Progress
from polyland.store import writing
from polyland.store.catalog import (
    Catalog,
    CatalogEntry,
    LandscapeSnapshot,
    UnreadableLandscape,
    format_corruption_message,
    retry_on_concurrent_write,
)
from polyland.store.files import (
    DATA_DIRECTORY_PATTERN,
    DATA_FILE_PATTERN,
    DataFile,
    check_file_integrity,
    compute_sha256,
    sync_to_disk,
)

_DATA_PATH_PATTERN = re.compile(f"{DATA_DIRECTORY_PATTERN.pattern}/{DATA_FILE_PATTERN.pattern}")


def validate_copy(snapshot: LandscapeSnapshot, target: Catalog, may_replace: bool) -> None:
    """Check that ``snapshot`` may be copied to ``target``. No data file is read.

    Raises:
        NameConflictError: If ``target`` has a different landscape of that name, which may not be replaced.
        StoreError: If the manifest lists an invalid file, or the directory in ``target`` cannot be written.
    """
    name = snapshot.name
    files = _list_files(snapshot)
    for file in files:
        _validate_source_file(snapshot, file)
    directory = target.get_directory(name)
    has_linked_directory = any((directory / file.path).parent.is_symlink() for file in files)
    if has_linked_directory or writing.is_foreign_path(target, name):
        raise StoreError(f"{directory} holds something that polyland did not write, so '{name}' cannot be copied.")

    entry = target.find_entry(name)
    if isinstance(entry, UnreadableLandscape) and entry.is_newer:
        raise StoreError(f"In {target.root}, {entry.message}")
    if entry is not None and not may_replace and not _has_same_manifest(snapshot, entry):
        raise NameConflictError(
            f"{target.root} already has a landscape '{name}', {_describe_difference(snapshot, entry)}. "
            f"Give {format_option('replace', True)} to overwrite it.",
            "replace",
        )


@retry_on_concurrent_write
def verify_source(source: Catalog, target: Catalog, name: str) -> None:
    """Raise ``StoreError`` if a file of ``name`` is corrupt in ``source``. One that is already copied is skipped."""
    snapshot = source.get_snapshot(name)
    if _has_same_manifest(snapshot, target.find_entry(name)):
        return
    for table in snapshot.manifest.tables:
        snapshot.get_verified_paths(table)


@retry_on_concurrent_write
def copy_landscape(source: Catalog, target: Catalog, name: str, may_replace: bool, progress: Progress) -> None:
    """Copy the files of ``name`` that are missing or corrupt in ``target``, and publish its manifest there."""
    with writing.lock_landscape(target, name, progress):
        snapshot = source.get_snapshot(name)
        validate_copy(snapshot, target, may_replace)
        with writing.open_landscape_directory(target, name) as directory:
            target_snapshot = replace(snapshot, directory=directory, limits=target.limits)
            files = [file for file in _list_files(snapshot) if check_file_integrity(directory, file)]
            with progress(f"Copying {name}", sum(file.byte_count for file in files), "bytes") as advance:
                for file in files:
                    _copy_file(snapshot, target_snapshot, file)
                    advance(file.byte_count)
            if files or not _has_same_manifest(snapshot, target.find_entry(name)):
                writing.publish_snapshot(target_snapshot)
            else:
                writing.delete_unreferenced_files(target_snapshot)


def _list_files(snapshot: LandscapeSnapshot) -> list[DataFile]:
    """Return the files of all tables."""
    return [file for files in snapshot.manifest.tables.values() for file in files]


def _validate_source_file(snapshot: LandscapeSnapshot, file: DataFile) -> None:
    """Raise ``StoreError`` unless ``file`` is named after its hash, and is a regular file of the landscape's directory.

    A manifest's checksum is no signature: anyone can write a manifest with any path.
    """
    match = _DATA_PATH_PATTERN.fullmatch(str(file.path))
    if not match or not str(file.sha256).startswith(match["hash"]):
        cause = f"its manifest lists {file.path!r}, which is not the path of a data file with that hash"
        raise StoreError(format_corruption_message(snapshot.name, cause))
    path = snapshot.directory / file.path
    is_link = path.is_symlink() or path.parent.is_symlink()
    if is_link or (path.exists() and not path.is_file()):
        raise StoreError(f"'{snapshot.name}' cannot be copied: {file.path} is a symbolic link, or no regular file.")


def _has_same_manifest(snapshot: LandscapeSnapshot, entry: CatalogEntry | None) -> bool:
    """Return whether ``entry`` has the manifest of ``snapshot``. Their JSON is compared, in which NaN equals NaN."""
    return isinstance(entry, LandscapeSnapshot) and entry.manifest.to_json() == snapshot.manifest.to_json()


def _describe_difference(snapshot: LandscapeSnapshot, entry: CatalogEntry) -> str:
    """Return a relative clause that says how ``entry`` differs from ``snapshot``."""
    if isinstance(entry, UnreadableLandscape):
        return "which is unreadable"
    if entry.manifest.problem.digest != snapshot.manifest.problem.digest:
        return "which is of another problem"
    if replace(entry.manifest, tags=snapshot.manifest.tags).to_json() == snapshot.manifest.to_json():
        return "which has other tags"
    return "which has other results or another provenance"


def _copy_file(snapshot: LandscapeSnapshot, target_snapshot: LandscapeSnapshot, file: DataFile) -> None:
    """Copy one data file, and give the copy its final name once it is on disk and matches its hash."""
    target_path = target_snapshot.directory / file.path
    stage = writing.create_stage(target_path.parent, target_snapshot.limits)
    temporary_path = stage.create_temporary_path()
    shutil.copyfile(snapshot.directory / file.path, temporary_path)
    sync_to_disk(temporary_path)
    if compute_sha256(temporary_path) != file.sha256:
        raise StoreError(format_corruption_message(snapshot.name, f"{file.path} does not match its hash"))
    temporary_path.replace(target_path)
