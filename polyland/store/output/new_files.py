"""Writes a set of new files into a user's directory: all of them or none, and never over an existing file."""

import errno
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import duckdb
import pyarrow as pa

from polyland.errors import StoreError
from polyland.execution.progress import Progress
from polyland.store.files import create_staging_directory, sync_to_disk

type FileWriter = Callable[[Path], object]

_NO_SPACE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def _translate_full_disk_errors(directory: Path) -> Iterator[None]:
    """Raise StoreError for a full disk. DuckDB and Arrow raise their own errors, with only the system's text."""
    try:
        yield
    except (OSError, duckdb.Error, pa.ArrowException) as error:
        if not any(os.strerror(error_number) in str(error) for error_number in _NO_SPACE_ERRORS):
            raise
        raise StoreError(f"The disk is full, or a quota is reached, at {directory}. Nothing was exported.") from None


def _create_file_exists_error(path: Path) -> StoreError:
    """Return the error for an output path that exists."""
    return StoreError(f"{path} already exists, and export never overwrites. Choose another directory.")


def write_new_files(directory: Path, writer_by_name: Mapping[str, FileWriter], progress: Progress) -> list[Path]:
    """Create the named files in ``directory``, and return their paths. None appears until all are complete.

    A writer may create a directory instead of a file.

    Raises:
        StoreError: If one of the files exists, or the disk is full.
    """
    if directory.exists() and not directory.is_dir():
        raise StoreError(f"{directory} is a file, not a directory.")
    for name in writer_by_name:
        if os.path.lexists(directory / name):
            raise _create_file_exists_error(directory / name)

    staging_parent = directory if directory.exists() else directory.parent
    with _translate_full_disk_errors(directory), create_staging_directory(staging_parent) as staging_directory:
        with progress("Exporting", len(writer_by_name), "views") as advance:
            for name, writer in writer_by_name.items():
                writer(staging_directory / name)
                advance(1)
        for path in staging_directory.rglob("*"):
            sync_to_disk(path)
        _move_staged_files(staging_directory, directory, list(writer_by_name))
    return [directory / name for name in writer_by_name]


def _move_staged_files(staging_directory: Path, directory: Path, names: list[str]) -> None:
    """Move the named files to ``directory``, unless a concurrent export has created one of them."""
    if not directory.exists():
        with suppress(OSError):  # A new directory appears in one step, unless a concurrent export has created it.
            staging_directory.rename(directory)
            return
    with ExitStack() as rollback:
        for name in sorted(names):  # Of two concurrent exports, the first to create the first name gets them all.
            path = directory / name
            try:
                if (staging_directory / name).is_dir():
                    path.mkdir()
                    rollback.callback(path.rmdir)
                else:
                    path.touch(exist_ok=False)
                    rollback.callback(path.unlink)
            except FileExistsError:
                raise _create_file_exists_error(path) from None
        for name in names:
            (staging_directory / name).replace(directory / name)
        rollback.pop_all()
