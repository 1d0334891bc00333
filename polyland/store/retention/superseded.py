"""Keeps the files of a replaced manifest for a short time, so that a reader which began before it can finish.

Readers take no lock, and a DuckDB relation opens its files only when it is fetched. So a writer records the files that
it supersedes, with the time, in ``.superseded/<landscape>.json``. A later writer deletes them. If that record is lost,
they are only deleted sooner. Every function that changes it requires the landscape's lock.
"""

import json
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from polyland.store.catalog import MANIFEST_FILE_NAME, iterate_data_files
from polyland.store.files import get_relative_path
from polyland.store.manifest import Manifest

_RECORD_DIRECTORY_NAME = ".superseded"

type _RetentionRecord = dict[str, float]
"""By relative path: when the file was superseded, in seconds since the epoch."""


def record_superseded_files(landscape_directory: Path, new_manifest: Manifest) -> None:
    """Record the files that the published manifest lists and ``new_manifest`` does not."""
    try:
        old_manifest = Manifest.from_json((landscape_directory / MANIFEST_FILE_NAME).read_bytes())
    except OSError, ValueError:
        return
    superseded_paths = old_manifest.list_paths() - new_manifest.list_paths()
    if superseded_paths:
        record = _read_record(landscape_directory) | dict.fromkeys(superseded_paths, time.time())
        _write_record(landscape_directory, record)


def update_retained_files(landscape_directory: Path, listed_paths: set[str], retention_seconds: float) -> set[str]:
    """Return the superseded files that must stay. Expired ones, and those in ``listed_paths``, leave the record."""
    record = _read_record(landscape_directory)
    retained_record = {}
    for path, superseded_time in record.items():
        if path not in listed_paths and not _is_expired(superseded_time, retention_seconds):
            retained_record[path] = superseded_time
    if retained_record != record or not record:
        _write_record(landscape_directory, retained_record)
    return set(retained_record)


def list_current_files(landscape_directory: Path) -> list[Path]:
    """Return a landscape's data files that are not known to be superseded."""
    record = _read_record(landscape_directory)
    return [path for path in iterate_data_files(landscape_directory) if get_relative_path(path) not in record]


def list_expired_landscapes(warehouse_directory: Path, retention_seconds: float) -> list[str]:
    """Return the names of the landscapes whose superseded files may all be deleted."""
    names = []
    for path in (warehouse_directory / _RECORD_DIRECTORY_NAME).glob("*.json"):
        with suppress(OSError):
            if _is_expired(path.stat().st_mtime, retention_seconds):
                names.append(unquote(path.stem))
    return names


def delete_superseded_files(landscape_directory: Path, listed_paths: set[str]) -> None:
    """Delete a landscape's superseded files at once, and then their record. Those in ``listed_paths`` stay."""
    superseded_paths = _read_record(landscape_directory).keys() - listed_paths
    for path in list(iterate_data_files(landscape_directory)):
        if get_relative_path(path) in superseded_paths:
            path.unlink()
    delete_retention_record(landscape_directory)


def delete_retention_record(landscape_directory: Path) -> None:
    """Delete the record of a landscape's superseded files, if it has one."""
    _get_record_path(landscape_directory).unlink(missing_ok=True)


def _is_expired(superseded_time: float, retention_seconds: float) -> bool:
    """Return whether the retention is over. A time far in the future, from a wrong clock, has expired too."""
    return abs(time.time() - superseded_time) >= retention_seconds


def _get_record_path(landscape_directory: Path) -> Path:
    """Return the path of a landscape's record."""
    return landscape_directory.parent / _RECORD_DIRECTORY_NAME / f"{landscape_directory.name}.json"


def _read_record(landscape_directory: Path) -> _RetentionRecord:
    """Return a landscape's record. One that is missing or corrupt is empty."""
    try:
        record = json.loads(_get_record_path(landscape_directory).read_bytes())
        return {path: float(superseded_time) for path, superseded_time in record.items()}
    except OSError, ValueError, TypeError, AttributeError:
        return {}


def _write_record(landscape_directory: Path, record: _RetentionRecord) -> None:
    """Write a landscape's record, or delete it if it is empty."""
    if not record:
        delete_retention_record(landscape_directory)
        return
    path = _get_record_path(landscape_directory)
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(record), encoding="ascii")
