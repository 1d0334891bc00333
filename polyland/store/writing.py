"""Changes a landscape: under its lock, in a stage, and made visible by one rename of the manifest.

Whenever a writer dies, readers see the old manifest or the new one, and every file that it lists is complete.
"""

import errno
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from polyland.errors import SettingError, StoreError, format_option
from polyland.execution.progress import Progress
from polyland.limits import Limits
from polyland.store.catalog import (
    MANIFEST_FILE_NAME,
    UNFINISHED_MARKER_NAME,
    Catalog,
    LandscapeSnapshot,
    UnreadableLandscape,
    iterate_data_files,
    list_data_directories,
)
from polyland.store.database import SPILL_DIRECTORY_PREFIX
from polyland.store.files import Stage, delete_orphaned_directories, get_relative_path, sync_to_disk
from polyland.store.manifest import Manifest
from polyland.store.retention import superseded

_TEMPORARY_MANIFEST_NAME = ".polyland-manifest"
_RESUMABLE_TABLES = ("policies", "behaviours")
_READ_ONLY_ERRORS = (errno.EROFS, errno.EACCES, errno.EPERM)
_LOCKS_UNSUPPORTED_ERRORS = (None, errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP)


def _get_lock_path(catalog: Catalog, name: str) -> Path:
    """Return the path of a landscape's lock file, which lies outside its directory and so outlives a removal."""
    return catalog.root / ".locks" / f"{catalog.get_directory(name).name}.lock"


@contextmanager
def lock_landscape(catalog: Catalog, name: str, progress: Progress) -> Iterator[None]:
    """Hold the write lock of the landscape ``name``, waiting for any other writer.

    Raises:
        StoreError: If the warehouse is read-only, or its file system has no locks.
    """
    lock_path = _get_lock_path(catalog, name)
    lock = FileLock(lock_path)
    try:
        lock_path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        with progress(f"Waiting for another writer of {name}", None, ""):
            lock.acquire()
    except (OSError, NotImplementedError) as error:
        error_number = getattr(error, "errno", None)
        if error_number in _READ_ONLY_ERRORS:
            message = f"The warehouse {catalog.root} is read-only, and this stores results. Use a copy."
            raise StoreError(message) from None
        if error_number in _LOCKS_UNSUPPORTED_ERRORS:
            message = f"The file system of {catalog.root} has no locks, which writing needs. Use another."
            raise StoreError(message) from None
        raise
    try:
        yield
    finally:
        lock.release()


@contextmanager
def lock_both_names(catalog: Catalog, first_name: str, second_name: str, progress: Progress) -> Iterator[None]:
    """Hold the write locks of two names. Every caller acquires them in the same order, so none deadlocks."""
    lower_name, higher_name = sorted((first_name, second_name), key=lambda name: (name.casefold(), name))
    with ExitStack() as stack:
        stack.enter_context(lock_landscape(catalog, lower_name, progress))
        # On a file system that ignores case, two names can share one lock file.
        if not is_same_file(_get_lock_path(catalog, lower_name), _get_lock_path(catalog, higher_name)):
            stack.enter_context(lock_landscape(catalog, higher_name, progress))
        yield


def is_same_file(first_path: Path, second_path: Path) -> bool:
    """Return whether both paths exist, and refer to one file or directory."""
    return first_path.exists() and second_path.exists() and first_path.samefile(second_path)


def is_foreign_path(catalog: Catalog, name: str) -> bool:
    """Return whether the path of the landscape ``name`` is a file, or holds another program's manifest."""
    directory = catalog.get_directory(name)
    has_foreign_manifest = (directory / MANIFEST_FILE_NAME).exists() and catalog.find_entry(name) is None
    return directory.is_file() or has_foreign_manifest


@contextmanager
def open_landscape_directory(catalog: Catalog, name: str) -> Iterator[Path]:
    """Yield the directory of a landscape whose lock the caller holds. A new one is created, and marked as unfinished.

    Finished files outlive a failure, so that a rerun resumes. After a SettingError they are deleted, since no rerun
    has the same options.
    """
    directory = catalog.get_directory(name)
    try:
        directory.mkdir(exist_ok=True)
        if catalog.find_entry(name) is None:
            _mark_unfinished(directory)
        yield directory
    except SettingError:
        entry = catalog.find_entry(name)
        if isinstance(entry, LandscapeSnapshot):
            delete_unreferenced_files(entry)
        elif entry is None:
            _delete_data_files(directory)
        raise
    finally:
        clean_landscape_directory(directory)


def create_stage(data_directory: Path, limits: Limits) -> Stage:
    """Create the stage ``data_directory``, with an empty scratch directory. Finished files in it stay."""
    stage = Stage(data_directory, limits)
    shutil.rmtree(stage.scratch_directory, ignore_errors=True)
    stage.scratch_directory.mkdir(parents=True, exist_ok=True)
    return stage


@contextmanager
def open_stage(catalog: Catalog, name: str, stage_key: str) -> Iterator[Stage]:
    """Yield the stage ``stage_key`` of a landscape whose lock the caller holds."""
    if is_foreign_path(catalog, name):
        advice = f"Choose another {format_option('name')}."
        raise StoreError(f"{catalog.get_directory(name)} holds something that polyland did not write. {advice}", "name")
    delete_orphaned_directories(catalog.root, SPILL_DIRECTORY_PREFIX)
    with open_landscape_directory(catalog, name) as directory:
        yield create_stage(directory / f"data-{stage_key}", catalog.limits)


def publish_manifest(name: str, stage: Stage, manifest: Manifest) -> LandscapeSnapshot:
    """Replace the landscape's manifest atomically, and delete the files that no reader needs. Requires the lock."""
    snapshot = LandscapeSnapshot(name, stage.directory.parent, manifest, stage.limits)
    publish_snapshot(snapshot)
    delete_expired_files(Catalog(snapshot.directory.parent, stage.limits))
    return snapshot


def publish_snapshot(snapshot: LandscapeSnapshot) -> None:
    """Make ``snapshot``, whose files are all written, the published state of its landscape. Requires the lock."""
    directory = snapshot.directory
    for path in (*list_data_directories(directory), directory, directory.parent):
        sync_to_disk(path)
    if snapshot.limits.retention_seconds:
        superseded.record_superseded_files(directory, snapshot.manifest)
    write_manifest(directory, snapshot.manifest)
    delete_unreferenced_files(snapshot)


def write_manifest(directory: Path, manifest: Manifest) -> None:
    """Replace the manifest in ``directory`` atomically, and change no other file. Requires the lock."""
    temporary_path = directory / _TEMPORARY_MANIFEST_NAME
    temporary_path.unlink(missing_ok=True)
    try:
        temporary_path.write_text(manifest.to_json(), encoding="ascii")
        sync_to_disk(temporary_path)
        temporary_path.replace(directory / MANIFEST_FILE_NAME)
    finally:
        temporary_path.unlink(missing_ok=True)
    sync_to_disk(directory)


def delete_expired_files(catalog: Catalog) -> None:
    """Delete the superseded files of other landscapes once their retention is over, unless a writer is busy there."""
    for name in superseded.list_expired_landscapes(catalog.root, catalog.limits.retention_seconds):
        with suppress(Timeout, OSError), FileLock(_get_lock_path(catalog, name), blocking=False):
            entry = catalog.find_entry(name)
            if isinstance(entry, LandscapeSnapshot):
                delete_unreferenced_files(entry)


def delete_unreferenced_files(snapshot: LandscapeSnapshot) -> None:
    """Delete the data files that the manifest does not list. Requires the lock.

    The parts of a table that this problem still lacks stay, for the ingest that began them to resume from. Files that
    were superseded recently stay too, for the readers of the previous manifest.
    """
    listed_paths = snapshot.manifest.list_paths()
    retained_paths = superseded.update_retained_files(
        snapshot.directory, listed_paths, snapshot.limits.retention_seconds
    )
    current_stage_names = {path.partition("/")[0] for path in listed_paths}
    resumable_prefixes = tuple(f"{table}-" for table in _RESUMABLE_TABLES if table not in snapshot.manifest.tables)
    for path in list(iterate_data_files(snapshot.directory)):
        relative_path = get_relative_path(path)
        is_resumable = path.parent.name in current_stage_names and path.name.startswith(resumable_prefixes)
        if relative_path not in listed_paths and relative_path not in retained_paths and not is_resumable:
            path.unlink()
    clean_landscape_directory(snapshot.directory)


def is_unfinished(catalog: Catalog, name: str) -> bool:
    """Return whether an unfinished ingest, copy or removal left its marker under ``name``, which may be any text."""
    try:
        return (catalog.get_directory(name) / UNFINISHED_MARKER_NAME).exists()
    except SettingError:
        return False


def validate_removal(catalog: Catalog, name: str) -> None:
    """Raise ``StoreError`` if nothing is stored or unfinished under ``name``, or a later release wrote it."""
    entry = catalog.find_entry(name)
    if entry is None and not is_unfinished(catalog, name):
        raise StoreError(catalog.format_unknown_name_message(name))
    if isinstance(entry, UnreadableLandscape) and entry.is_newer:
        raise StoreError(entry.message)


def remove_landscape(catalog: Catalog, name: str, progress: Progress) -> None:
    """Delete a landscape, or the remains of an unfinished one. Other files in its directory stay.

    Raises:
        StoreError: If there is no such landscape, or a later release wrote it.
    """
    directory = catalog.get_directory(name)
    validate_removal(catalog, name)
    with lock_landscape(catalog, name, progress):
        # The previous holder of the lock may have renamed the landscape.
        validate_removal(catalog, name)
        if catalog.find_entry(name) is not None:
            _mark_unfinished(directory)
            (directory / MANIFEST_FILE_NAME).unlink(missing_ok=True)
            sync_to_disk(directory)
        _delete_data_files(directory)
        superseded.delete_retention_record(directory)
        clean_landscape_directory(directory)


def _mark_unfinished(directory: Path) -> None:
    """Record on disk that the landscape's directory lacks its manifest on purpose."""
    (directory / UNFINISHED_MARKER_NAME).touch()
    sync_to_disk(directory)


def _delete_data_files(directory: Path) -> None:
    """Delete every data file of a landscape."""
    for path in list(iterate_data_files(directory)):
        path.unlink()


def clean_landscape_directory(directory: Path) -> None:
    """Delete temporary files, the unfinished marker once it is obsolete, and empty directories."""
    for data_directory in list_data_directories(directory):
        shutil.rmtree(Stage(data_directory).scratch_directory, ignore_errors=True)
        with suppress(OSError):
            data_directory.rmdir()
    with suppress(OSError):
        (directory / _TEMPORARY_MANIFEST_NAME).unlink(missing_ok=True)
        if (directory / MANIFEST_FILE_NAME).exists() or not any(iterate_data_files(directory)):
            (directory / UNFINISHED_MARKER_NAME).unlink(missing_ok=True)
        directory.rmdir()
