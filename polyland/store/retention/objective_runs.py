"""The runs of a user's own optimiser. They cannot be recomputed, so each file also holds its own settings."""

import json
import shutil
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from polyland.store import older_formats, parquet
from polyland.store.details import SearchSettings
from polyland.store.files import DATA_FILE_PATTERN, DataFile, Stage, check_file_integrity, verify_named_hash
from polyland.store.retention.superseded import list_current_files

_OBJECTIVE_PART = 5
"""The part number of these files. Those before it belong to the built-in algorithms."""
_METADATA_KEY = "polyland_settings"


def write_objective_runs(stage: Stage, runs: list[dict[str, Any]], settings: SearchSettings) -> DataFile:
    """Write one algorithm's rows of ``search_runs``, with ``settings`` in the file's metadata."""
    metadata = {_METADATA_KEY: json.dumps(settings)}
    return stage.write_file("search_runs", lambda path: parquet.write_rows(path, runs, metadata), _OBJECTIVE_PART)


def copy_runs(landscape_directory: Path, file: DataFile, stage: Stage) -> DataFile:
    """Copy a file of runs to ``stage``, where a repair of that problem looks for it. A corrupt file is not copied."""
    match = DATA_FILE_PATTERN.search(file.path)
    if not match or check_file_integrity(landscape_directory, file):
        return file

    def copy_file(path: Path) -> int:
        """Copy the file, and return its row count."""
        shutil.copyfile(landscape_directory / file.path, path)
        return file.row_count

    return stage.write_file("search_runs", copy_file, int(match["part"]))


def recover_objective_runs(
    landscape_directory: Path, stage_directories: list[Path]
) -> tuple[dict[str, SearchSettings], list[DataFile]]:
    """Find the newest intact file of each algorithm in ``stage_directories``, without a manifest.

    Returns:
        The settings by algorithm, and the files in the order of the algorithms' names.
    """
    prefix = f"search_runs-{_OBJECTIVE_PART:06d}-"
    paths = []
    for path in list_current_files(landscape_directory):
        if path.parent in stage_directories and path.name.startswith(prefix):
            paths.append(path)
    settings_by_algorithm = {}
    file_by_algorithm = {}
    for path in sorted(paths, key=lambda path: path.stat().st_mtime_ns):
        verified = verify_named_hash(path)
        if not verified:
            continue
        _, digest = verified
        with open(path, "rb") as stream:
            table = pq.ParquetFile(stream).read()
        algorithm = table["algorithm"][0].as_py()
        settings_json = (table.schema.metadata or {}).get(_METADATA_KEY.encode())
        if settings_json:
            settings_by_algorithm[algorithm] = json.loads(settings_json)
        else:
            settings_by_algorithm[algorithm] = older_formats.create_unknown_run_settings(table.num_rows)
        file_by_algorithm[algorithm] = DataFile.from_path(path, table.num_rows, digest)
    return settings_by_algorithm, [file_by_algorithm[algorithm] for algorithm in sorted(file_by_algorithm)]
