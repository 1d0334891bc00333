"""Finds the parts of a Parquet dataset, and the columns that their Hive directories encode. It loads without Arrow."""

from pathlib import Path
from urllib.parse import unquote

from polyland.errors import SourceError

_PARQUET_SUFFIXES = (".parquet", ".pq")
_OTHER_DATA_SUFFIXES = (".csv", ".tsv", ".gz", ".xlsx", ".orc", ".avro", ".feather", ".arrow")
_MAGIC_BYTES = b"PAR1"
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def is_parquet_file(path: Path) -> bool:
    """Return whether ``path`` is a regular file with a Parquet suffix or with Parquet's magic bytes."""
    if not path.is_file():  # Reading from a pipe would consume its data.
        return False
    if path.suffix.lower() in _PARQUET_SUFFIXES:
        return True
    with open(path, "rb") as file:
        magic_bytes = file.read(len(_MAGIC_BYTES))
        next_byte = file.read(1)
    # Text may begin with the same letters, but continues with a printable character.
    return magic_bytes == _MAGIC_BYTES and next_byte < b" "


def list_parts(directory: Path) -> list[Path]:
    """Return the Parquet files below ``directory``, sorted. Hidden files and documentation are skipped.

    Raises:
        SourceError: The directory has both Parquet parts and another file that may hold rows.
    """
    parts = []
    other_files = []
    for path in sorted(directory.rglob("*", recurse_symlinks=True)):
        if not path.is_file() or _is_hidden(path.relative_to(directory)):
            continue
        if is_parquet_file(path):
            parts.append(path)
        else:
            other_files.append(path)
    if not parts:
        return []
    for path in other_files:
        if _may_contain_rows(path):
            raise SourceError(
                f"{path.name}, in this directory, may hold rows but is not a Parquet file. "
                "Convert it, or move it out of the directory."
            )
    return parts


def parse_partition_values(part: Path, root: Path) -> dict[str, str | None]:
    """Return the values in the directory names ``column=value`` between ``root`` and ``part``, by column.

    A value remains text, so 01 keeps its zero. Hive's marker for NULL becomes None.
    """
    value_by_column: dict[str, str | None] = {}
    for directory_name in part.relative_to(root).parts[:-1]:
        column, equals_sign, value = directory_name.partition("=")
        if equals_sign:
            value_by_column[unquote(column)] = None if value == _HIVE_NULL else unquote(value)
    return value_by_column


def _is_hidden(relative_path: Path) -> bool:
    """Return whether a path is marked as temporary or as metadata, by a leading dot or underscore in any name."""
    return any(name.startswith((".", "_")) and "=" not in name for name in relative_path.parts)


def _may_contain_rows(path: Path) -> bool:
    """Return whether a file has another data format, or may be a truncated part: empty and without a suffix."""
    if path.suffix:
        return path.suffix.lower() in _OTHER_DATA_SUFFIXES
    return path.stat().st_size == 0
