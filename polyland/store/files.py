"""Immutable files, named after their content, that appear completely or not at all."""

import errno
import hashlib
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from socket import gethostname
from typing import Any, NamedTuple
lazy from concurrent.futures import ThreadPoolExecutor

from polyland.limits import DEFAULT_LIMITS, Limits

DATA_DIRECTORY_PATTERN = re.compile(r"data-[0-9a-f]{16}")
DATA_FILE_PATTERN = re.compile(r"(?P<table>[a-z_]+)-(?P<part>\d{6,})-(?P<hash>[0-9a-f]{16})\.(parquet|json)")
_HASH_CHUNK_BYTES = 1 << 16
_MIN_CONCURRENT_HASH_BYTES = 1 << 20
_STAGING_DIRECTORY_PREFIX = "polyland-unfinished"
_SYNC_UNSUPPORTED_ERRORS = (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS, errno.EBADF)


class DataFile(NamedTuple):
    """A manifest's entry for one stored file."""

    path: str
    """Relative to the landscape's directory."""
    row_count: int
    byte_count: int
    sha256: str

    def to_json(self) -> dict[str, Any]:
        """Return the stored form. Its keys are part of the storage format."""
        return {"path": self.path, "rows": self.row_count, "bytes": self.byte_count, "sha256": self.sha256}

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> DataFile:
        """Create the entry from its stored form."""
        return cls(path=values["path"], row_count=values["rows"], byte_count=values["bytes"], sha256=values["sha256"])

    @classmethod
    def from_path(cls, path: Path, row_count: int, sha256: str) -> DataFile:
        """Create the entry of a file in a landscape's data directory."""
        return cls(path=get_relative_path(path), row_count=row_count, byte_count=path.stat().st_size, sha256=sha256)


type FilesByTable = dict[str, list[DataFile]]


def get_relative_path(path: Path) -> str:
    """Return a data file's path as a manifest lists it."""
    return f"{path.parent.name}/{path.name}"


def compute_sha256(path: Path | str) -> str:
    """Return the hexadecimal SHA-256 digest of a file."""
    digest = hashlib.sha256()
    # hashlib.file_digest clears a large buffer for each file, which takes longer than hashing a small one.
    with open(path, "rb", buffering=0) as file:
        for chunk in iter(partial(file.read, _HASH_CHUNK_BYTES), b""):
            digest.update(chunk)
    return digest.hexdigest()


def verify_named_hash(path: Path) -> tuple[int, str] | None:
    """Return the part number and the digest of a data file whose content matches the hash in its name, else None."""
    match = DATA_FILE_PATTERN.fullmatch(path.name)
    if not match:
        return None
    digest = compute_sha256(path)
    if not digest.startswith(match["hash"]):
        return None
    return int(match["part"]), digest


def check_file_integrity(landscape_directory: Path, file: DataFile, verify_hash: bool = True) -> str | None:
    """Return the integrity error of a stored file, or None. Without ``verify_hash``, only its size is checked."""
    path = f"{landscape_directory}/{file.path}"
    try:
        is_intact = os.stat(path).st_size == file.byte_count
        if is_intact and verify_hash:
            is_intact = compute_sha256(path) == file.sha256
    except FileNotFoundError:
        return f"{file.path} is missing"
    except OSError as error:
        return f"{file.path} cannot be read ({error.strerror})"
    return None if is_intact else f"{file.path} does not match its hash"


def sync_to_disk(path: Path) -> None:
    """Flush a file, or the entries of a directory, to disk."""
    is_posix = os.name == "posix"
    if not is_posix and not path.is_file():
        return
    descriptor = os.open(path, os.O_RDONLY if is_posix else os.O_RDWR)
    try:
        os.fsync(descriptor)
    except OSError as error:
        # Some network file systems cannot sync a directory, and persist its entries by themselves.
        if error.errno not in _SYNC_UNSUPPORTED_ERRORS or not path.is_dir():
            raise
    finally:
        os.close(descriptor)


def _sync_and_hash(path: Path) -> str:
    """Flush a file to disk, and return its SHA-256 digest. A large file is hashed while the disk is busy."""
    if path.stat().st_size < _MIN_CONCURRENT_HASH_BYTES:
        sync_to_disk(path)
        return compute_sha256(path)
    with ThreadPoolExecutor(1) as executor:
        digest_future = executor.submit(compute_sha256, path)
        sync_to_disk(path)
        return digest_future.result()


def create_scratch_path(parent: Path, prefix: str) -> Path:
    """Return an unused path in ``parent`` whose name holds this host and process id. Nothing is created on disk."""
    return parent / f"{prefix}-{gethostname()}-{os.getpid()}-{uuid.uuid4().hex[:8]}"


def _is_process_running(process_id: int) -> bool:
    """Return whether a process of any user has this id."""
    try:
        os.kill(process_id, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True


def delete_orphaned_directories(parent: Path, prefix: str) -> None:
    """Delete the directories from ``create_scratch_path`` whose process, on this host, has ended."""
    if os.name != "posix":
        return
    host_prefix = re.escape(f"{prefix}-{gethostname()}")
    for directory in parent.glob(f"{prefix}-*"):
        match = re.fullmatch(rf"{host_prefix}-(\d+)-[0-9a-f]{{8}}", directory.name)
        if match and not _is_process_running(int(match[1])):
            shutil.rmtree(directory, ignore_errors=True)


@contextmanager
def create_staging_directory(parent: Path) -> Iterator[Path]:
    """Yield a temporary directory for unfinished output, inside a user's directory ``parent``.

    If the process is killed, the directory stays visible, and the next writer deletes it.
    """
    delete_orphaned_directories(parent, _STAGING_DIRECTORY_PREFIX)
    staging_directory = create_scratch_path(parent.absolute(), _STAGING_DIRECTORY_PREFIX)
    staging_directory.mkdir(parents=True)
    try:
        yield staging_directory
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


@dataclass(frozen=True)
class Stage:
    """The data directory for one problem's files. Readers see none of them until a manifest lists them."""

    directory: Path
    limits: Limits = DEFAULT_LIMITS

    @property
    def scratch_directory(self) -> Path:
        """The directory for temporary files. It is deleted when the stage closes."""
        return self.directory / ".scratch"

    def create_temporary_path(self) -> Path:
        """Return an unused path in the scratch directory."""
        return self.scratch_directory / uuid.uuid4().hex

    def write_file(self, table: str, writer: Callable[[Path], int], part: int = 0, suffix: str = "parquet") -> DataFile:
        """Write one part of a table, and give it its final name once it is complete and on disk.

        Args:
            table: The name of the stored table.
            writer: Writes the file at the path that it is given, and returns its row count.
            part: The number of the file within the table.
            suffix: ``parquet`` or ``json``.
        """
        temporary_path = self.create_temporary_path()
        row_count = writer(temporary_path)
        digest = _sync_and_hash(temporary_path)
        path = temporary_path.replace(self.directory / f"{table}-{part:06d}-{digest[:16]}.{suffix}")
        return DataFile.from_path(path, row_count, digest)

    def get_path(self, file: DataFile) -> str:
        """Return the absolute path of a file of this stage."""
        return f"{self.directory.parent}/{file.path}"

    def find_finished_parts(self, table: str, get_row_count: Callable[[int], int]) -> dict[int, DataFile]:
        """Return the intact files of ``table`` that earlier runs left, by part number.

        ``get_row_count`` gives the row count of a part number.
        """
        file_by_part = {}
        for path in self.directory.glob(f"{table}-*"):
            verified = verify_named_hash(path)
            if verified:
                part, digest = verified
                file_by_part[part] = DataFile.from_path(path, get_row_count(part), digest)
        return file_by_part
