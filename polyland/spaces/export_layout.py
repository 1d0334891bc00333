"""The names of an export's files, directories and extra fields, which its writers and its readers share."""

import re
from pathlib import Path
from urllib.parse import quote

TABLE_FORMATS = ("parquet", "csv")
FOOTER_KEY = "polyland"
"""The key of a Parquet file's metadata that holds the landscape's row of ``landscapes``, as JSON."""
CHECKSUM_COLUMN_NAME = "fitness_check"
ENTRY_NAMES_COLUMN_NAME = "entry_names"
"""For an environment: the names of its observations and actions, in the format of ``landscapes.labels``."""
LEVEL_COLUMN_NAME = "level"
PARTITION_PREFIX = "landscape="
PLACEHOLDER_NAME = ".text"
"""The value of a partition without rows, which makes readers infer text. No landscape's name starts with a dot."""
_RESERVED_CHARACTER_PATTERN = r'[%<>:"|?*=\[\]/\\]'


def get_partition_path(view_directory: Path, landscape_name: str, file_format: str) -> Path:
    """Return the file of one landscape's rows in the dataset ``view_directory``."""
    encoded_name = re.sub(_RESERVED_CHARACTER_PATTERN, lambda match: quote(match[0], safe=""), landscape_name)
    return view_directory / f"{PARTITION_PREFIX}{encoded_name}" / f"data.{file_format}"
