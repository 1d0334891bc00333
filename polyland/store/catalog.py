"""Finds the landscapes in a warehouse directory. It only reads, and takes no lock."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache, wraps
from pathlib import Path
from urllib.parse import quote, unquote

import duckdb

from polyland.environments.builtin import BUILTIN_PROBLEM_NAMES
from polyland.errors import SettingError, StoreError, format_suggestion
from polyland.limits import DEFAULT_LIMITS, Limits
from polyland.store.files import DATA_DIRECTORY_PATTERN, DATA_FILE_PATTERN, check_file_integrity
from polyland.store.manifest import FORMAT_VERSION, Manifest, NewerFormatError
lazy from polyland.problems.tabular.problem import TabularProblem

MANIFEST_FILE_NAME = "manifest.json"
UNFINISHED_MARKER_NAME = ".polyland-unfinished"
"""Marks a directory that lacks its manifest on purpose, so that a lost manifest is detected as corruption."""
MAX_NAME_BYTES = 200
_MAX_RETRY_COUNT = 10
_MAX_CACHED_MANIFEST_BYTES = 1 << 15
_LANDSCAPE_NAME_PATTERN = r"[^./\\ ]([^/\\]*[^/\\ ])?"
_RESERVED_CHARACTER_PATTERN = r'[%<>:"|?*]'


class ConcurrentModificationError(StoreError):
    """A file is gone because a writer has published since its manifest was read."""


def retry_on_concurrent_write[**Arguments, Result](read: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Decorate ``read`` so that it starts again if a writer replaces its files. Readers take no lock."""

    @wraps(read)
    def read_with_retries(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        """Call ``read``, and retry after a concurrent write. The error of the last attempt propagates."""
        for _ in range(_MAX_RETRY_COUNT):
            try:
                return read(*arguments, **keywords)
            except ConcurrentModificationError:
                continue
            except (duckdb.IOException, FileNotFoundError) as error:
                if not DATA_FILE_PATTERN.search(str(error)):
                    raise
        return read(*arguments, **keywords)

    return read_with_retries


@dataclass(frozen=True)
class LandscapeSnapshot:
    """A published landscape, as one manifest describes it."""

    name: str
    directory: Path
    manifest: Manifest
    limits: Limits = field(default=DEFAULT_LIMITS, compare=False)

    def get_paths(self, table: str) -> list[str]:
        """Return the absolute paths of a table's files, unverified. A table that is not stored has none."""
        return [f"{self.directory}/{file.path}" for file in self.manifest.tables.get(table, ())]

    def iterate_integrity_errors(self, table: str, verify_hashes: bool = True) -> Iterator[str]:
        """Yield a description of each missing or corrupt file of ``table``.

        Raises:
            ConcurrentModificationError: If a file fails because the landscape has been replaced or removed.
        """
        for file in self.manifest.tables.get(table, ()):
            error = check_file_integrity(self.directory, file, verify_hashes)
            if error is None:
                continue
            current_entry = _read_entry(self.directory, self.limits)
            if not isinstance(current_entry, UnreadableLandscape) and current_entry != self:
                raise ConcurrentModificationError(
                    f"'{self.name}' was replaced or removed while it was read. Try again."
                )
            yield error

    def is_corrupt(self, *tables: str) -> bool:
        """Return whether any file of the tables is missing or does not match its hash."""
        return any(any(self.iterate_integrity_errors(table)) for table in tables)

    @property
    def staleness_message(self) -> str:
        """The warning about results that a later fix has outdated, or "" if there are none."""
        stale_names = self.manifest.stale_artifact_names
        if not stale_names:
            return ""
        return (
            f"'{self.name}' is stale: a later fix can change its results of {' and '.join(stale_names)}. "
            "The same ingest or sample redoes them."
        )

    def get_verified_paths(self, table: str) -> list[str]:
        """Return the absolute paths of a table's files. Raise StoreError if one is missing or corrupt."""
        error = next(self.iterate_integrity_errors(table), None)
        if error:
            raise StoreError(format_corruption_message(self.name, error))
        return self.get_paths(table)

    def load_environment(self) -> TabularProblem | None:
        """Return the stored tabular problem, or None for any other kind of problem."""
        paths = self.get_verified_paths("environment")
        if not paths:
            return None
        return TabularProblem.from_json(Path(paths[0]).read_bytes())


@dataclass(frozen=True)
class UnreadableLandscape:
    """A landscape whose manifest is missing, corrupt, forbidden or of a newer format."""

    name: str
    directory: Path
    message: str
    is_newer: bool = False


type CatalogEntry = LandscapeSnapshot | UnreadableLandscape


def format_corruption_message(name: str, cause: str) -> str:
    """Return the message for the corrupt landscape ``name``, with how to repair it."""
    return f"'{name}' is corrupt: {cause}. Rerun the command that stored it, or remove it."


def list_data_directories(landscape_directory: Path) -> list[Path]:
    """Return the data directories of a landscape. Symbolic links are not followed."""
    candidates = landscape_directory.glob("data-*")
    return [path for path in candidates if DATA_DIRECTORY_PATTERN.fullmatch(path.name) and not path.is_symlink()]


def iterate_data_files(landscape_directory: Path) -> Iterator[Path]:
    """Yield the data files that polyland wrote for a landscape, whether or not its manifest lists them."""
    for data_directory in list_data_directories(landscape_directory):
        for path in data_directory.glob("*"):
            if DATA_FILE_PATTERN.fullmatch(path.name):
                yield path


@dataclass(frozen=True)
class Catalog:
    """The landscapes below the warehouse directory ``root``, which need not exist yet."""

    root: Path
    limits: Limits = DEFAULT_LIMITS

    def __post_init__(self) -> None:
        if self.root.exists() and not self.root.is_dir():
            raise StoreError(f"The warehouse {self.root} is a file, not a directory.")

    def get_directory(self, name: str) -> Path:
        """Return the directory of the landscape ``name``. Characters that a file system may forbid are percent-encoded.

        Raises:
            SettingError: If ``name`` cannot name a landscape.
        """
        if not isinstance(name, str):
            raise SettingError(f"A landscape's name is text, not a {type(name).__name__}.", "name")
        if not re.fullmatch(_LANDSCAPE_NAME_PATTERN, name) or not name.isprintable():
            raise SettingError(
                f"{name!r} cannot name a landscape. A name has no slash or control character, "
                "does not start with a dot, and does not start or end with a space.",
                "name",
            )
        encoded_name = re.sub(_RESERVED_CHARACTER_PATTERN, lambda match: quote(match[0]), name)
        if len(encoded_name.encode()) > MAX_NAME_BYTES:
            raise SettingError(f"A landscape's name may take at most {MAX_NAME_BYTES} bytes.", "name")
        return self.root / encoded_name

    def _list_directory_names(self) -> list[str]:
        """Return the sorted names in the warehouse directory."""
        return sorted(os.listdir(self.root)) if self.root.exists() else []

    def list_entries(self) -> list[CatalogEntry]:
        """Return every landscape, readable or not, in the order of their directory names."""
        entry_by_directory: dict[str, CatalogEntry | None] = {}
        directory_names = self._list_directory_names()
        # A landscape that is renamed meanwhile is gone under its old name, and appears in the next listing.
        for _ in range(_MAX_RETRY_COUNT):
            for name in directory_names:
                if name not in entry_by_directory:
                    entry_by_directory[name] = _read_entry(self.root / name, self.limits)
            directory_names = self._list_directory_names()
            if entry_by_directory.keys() >= set(directory_names):
                break
        entries = [entry_by_directory.get(name) for name in directory_names]
        return [entry for entry in entries if entry is not None]

    def find_entries(self, names: Iterable[str]) -> list[CatalogEntry]:
        """Return those of the named landscapes that are stored, readable or not. It accepts any text as a name."""
        entries = []
        for name in names:
            with suppress(SettingError):
                entries.append(self.find_entry(name))
        return [entry for entry in entries if entry is not None]

    def iterate_minimised(self) -> Iterator[LandscapeSnapshot]:
        """Yield the landscapes whose fitness is minimised.

        Each table of a batch asks for these, so an unchanged manifest of a maximised landscape is not read again.
        """
        for name in self._list_directory_names():
            manifest_path = f"{self.root}/{name}/{MANIFEST_FILE_NAME}"
            with suppress(OSError):
                status = os.stat(manifest_path)
                if not _is_minimised(manifest_path, status.st_ino, status.st_mtime_ns):
                    continue
                entry = _read_entry(self.root / name, self.limits)
                if isinstance(entry, LandscapeSnapshot):
                    yield entry

    def match_names(self, names_and_patterns: Iterable[str]) -> list[str]:
        """Replace each pattern by the stored names that it matches, in their order, and drop repeated names.

        In a pattern, ``*`` matches any text and ``?`` one character. A stored name is never read as a pattern.

        Raises:
            StoreError: If a name is not stored, or a pattern matches no landscape.
        """
        names = []
        stored_names = None
        for text in names_and_patterns:
            if not self.is_pattern(text):
                if self.find_entry(text) is None:
                    raise StoreError(self.format_unknown_name_message(text))
                names.append(text)
                continue
            if stored_names is None:
                stored_names = [entry.name for entry in self.list_entries()]
            # fnmatch would read a bracket as the start of a set of characters.
            pattern = text.replace("[", "[[]")
            matching_names = [name for name in stored_names if fnmatchcase(name, pattern)]
            if not matching_names:
                suggestion = format_suggestion(text, stored_names)
                raise StoreError(f"No landscape in {self.root} matches '{text}'.{suggestion}")
            names += matching_names
        return list(dict.fromkeys(names))

    def is_pattern(self, text: str) -> bool:
        """Return whether ``text`` has a wildcard, and is not itself the name of a landscape."""
        has_wildcard = isinstance(text, str) and ("*" in text or "?" in text)
        return has_wildcard and not self.contains(text)

    def contains(self, name: str) -> bool:
        """Return whether a landscape has this name. Unlike ``find_entry``, it accepts any text."""
        return bool(self.find_entries([name]))

    def find_entry(self, name: str) -> CatalogEntry | None:
        """Return the landscape ``name``, readable or not, or None if there is none."""
        return _read_entry(self.get_directory(name), self.limits)

    def get_snapshot(self, name: str) -> LandscapeSnapshot:
        """Return the landscape ``name`` as it is published now. Raise StoreError if it is absent or unreadable."""
        entry = self.find_entry(name)
        if entry is None:
            raise StoreError(self.format_unknown_name_message(name))
        if isinstance(entry, UnreadableLandscape):
            raise StoreError(entry.message)
        return entry

    def format_unknown_name_message(self, name: str) -> str:
        """Return the message for a name that is not stored, with the nearest stored or built-in name."""
        if name in BUILTIN_PROBLEM_NAMES:
            advice = f" Store it with: polyland ingest {name}"
        else:
            stored_names = [entry.name for entry in self.list_entries()]
            advice = format_suggestion(name, stored_names) or format_suggestion(name, BUILTIN_PROBLEM_NAMES)
        return f"No landscape named '{name}' is stored in {self.root}.{advice}"


@lru_cache(maxsize=1 << 16)
def _is_minimised(manifest_path: str, inode: int, modification_time: int) -> bool:
    """Return whether a manifest is of a minimised landscape. The last two arguments only key the cache."""
    entry = _read_entry(Path(manifest_path).parent, DEFAULT_LIMITS)
    return isinstance(entry, LandscapeSnapshot) and entry.manifest.problem.sign < 0


@lru_cache(maxsize=1 << 14)
def _parse_small_manifest(text: bytes) -> Manifest:
    """Parse a manifest. Every query reads them all, and most have not changed since the last."""
    return Manifest.from_json(text)


def _read_entry(directory: Path, limits: Limits) -> CatalogEntry | None:
    """Return the landscape in ``directory``, or None if that holds none."""
    entry = _read_entry_once(directory, limits)
    if isinstance(entry, UnreadableLandscape):
        # A writer may publish or remove between two system calls, so a failure must occur twice to count.
        return _read_entry_once(directory, limits)
    return entry


def _read_entry_once(directory: Path, limits: Limits) -> CatalogEntry | None:
    """Read the manifest in ``directory``. A failure counts as a landscape only if there are data files."""
    name = unquote(directory.name)
    is_newer = False
    try:
        with open(f"{directory}/{MANIFEST_FILE_NAME}", "rb", buffering=0) as file:
            text = file.read()
        manifest = _parse_small_manifest(text) if len(text) <= _MAX_CACHED_MANIFEST_BYTES else Manifest.from_json(text)
        return LandscapeSnapshot(name, directory, manifest, limits)
    except NotADirectoryError:
        return None
    except NewerFormatError as version:
        message = f"'{name}' has format {version}, but this release reads up to {FORMAT_VERSION}: upgrade polyland."
        is_newer = True
    except FileNotFoundError:
        if (directory / UNFINISHED_MARKER_NAME).exists():
            return None
        message = format_corruption_message(name, f"{MANIFEST_FILE_NAME} is missing")
    except ValueError:
        message = format_corruption_message(name, f"{MANIFEST_FILE_NAME} does not match its hash")
    except PermissionError:
        if name == "lost+found":
            return None
        return UnreadableLandscape(name, directory, f"'{name}' may not be read.")
    if not any(iterate_data_files(directory)):
        return None
    return UnreadableLandscape(name, directory, message, is_newer)
