"""Reads the metadata and the extra columns of a table that polyland itself exported.

An export carries its landscape's row of the ``landscapes`` view: in the footer of a Parquet file, or in the sidecar,
which is the exported view itself. With it, the export reads back as the same landscape with no options.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from polyland.array_types import BoolArray, Int64Array
from polyland.errors import SettingError, SourceError, format_option
from polyland.options import ProblemOptions
from polyland.problems.table.problem import TableProblem
from polyland.readers.tables import columns
from polyland.readers.tables.sidecars import FORMULA_ESCAPE, list_sidecar_paths, read_sidecar_rows
from polyland.spaces.export_layout import CHECKSUM_COLUMN_NAME, ENTRY_NAMES_COLUMN_NAME, FOOTER_KEY, LEVEL_COLUMN_NAME
from polyland.spaces.names import WILD_TYPE_KEY, normalise_column_name
from polyland.validation import validate_integer

_CHECKSUM_MODULUS = 97
"""As in fitness_checksum.sql."""
_CHECKSUM_RELATIVE_TOLERANCE = 1e-9
_LEVEL_PATTERN = r"^\d{1,18}$"
_LEVEL_BELOW_FLOOR = 10**18
"""Replaces the missing level of a policy below the floor. It is worse than any level that the pattern matches."""


@dataclass(frozen=True)
class ExportMetadata:
    """The row of the ``landscapes`` view that accompanies an export."""

    row: Mapping[str, Any]
    """The values by column name. Those from a CSV sidecar are all text."""
    is_derived: bool = False
    """Whether another program is known to have rewritten the table and copied its metadata."""

    @property
    def direction(self) -> str:
        """``maximise`` or ``minimise``."""
        return str(self.row["direction"])

    def apply_to_options(self, options: ProblemOptions) -> ProblemOptions:
        """Return ``options`` with the export's neighbourhood, alphabet and length, where it specifies none."""
        values = {
            "neighbourhood": self.row["neighbourhood"],
            "alphabet": self.row["alphabet"],
            "length": validate_integer("length", self.row["length"]),
        }
        values |= options.get_specified(*values)
        return replace(
            options, neighbourhood=values["neighbourhood"], alphabet=values["alphabet"], length=values["length"]
        )

    def restore_labels(self, table: TableProblem) -> None:
        """Set the table's labels and wild type to the export's, if it has no labels and the alphabets are equal."""
        column_name = "labels" if self.row.get("labels") else ENTRY_NAMES_COLUMN_NAME
        if table.labels or not self.row.get(column_name) or table.space.alphabet != self.row["alphabet"]:
            return
        labels = self._parse_json(column_name)
        if not _is_valid_labels(labels, table.space.alphabets):
            raise SourceError(f"The column {column_name} of the exported landscapes does not match its alphabet.")
        table.labels = labels
        if column_name == "labels" and self.row.get("parameters"):
            table.wild_type = self._parse_json("parameters").get(WILD_TYPE_KEY, "")

    def read_tags(self) -> dict[str, str]:
        """Return the exported tags. An export from before format 5 has none.

        Raises:
            SourceError: The column ``tags`` has been edited, and no longer maps text to text.
        """
        tags = self.row.get("tags") or {}
        if isinstance(tags, str):
            tags = self._parse_json("tags")
        elif isinstance(tags, list):
            # Arrow and pandas hold a MAP as (key, value) pairs, and other programs as structs.
            pairs: list[Any] = [item.values() if isinstance(item, dict) else item for item in tags]
            tags = dict(pairs)
        if not isinstance(tags, dict) or not all(isinstance(value, str) for value in tags.values()):
            raise SourceError(f"The column tags of the exported landscapes must map keys to text, not {tags!r}.")
        return tags

    def _parse_json(self, column_name: str) -> Any:
        """Return the value of a column of JSON text, or raise SourceError."""
        try:
            return json.loads(self.row[column_name])
        except ValueError as error:
            raise SourceError(f"The column {column_name} of the exported landscapes is not JSON: {error}.") from None

    def matches_fitness(self, table: TableProblem, fitness_column_name: str) -> bool:
        """Return whether the table's fitness is the one that was exported, by the export's checksum if it has one."""
        if self.is_derived or normalise_column_name(fitness_column_name) != "fitness":
            return False
        policy_indices = np.arange(table.fitness.size) if table.present_indices is None else table.present_indices
        terms = table.fitness * (policy_indices % _CHECKSUM_MODULUS + 1)
        actual_checksum = terms.sum()
        checksum_text = str(self.row.get(CHECKSUM_COLUMN_NAME, actual_checksum))
        try:
            expected_checksum = float(checksum_text.replace(",", "."))  # A spreadsheet may save a decimal comma.
        except ValueError:
            return False
        tolerance = _CHECKSUM_RELATIVE_TOLERANCE * abs(terms).sum()
        return bool(abs(expected_checksum - actual_checksum) <= tolerance)


def _is_valid_labels(labels: Any, alphabets: Sequence[str]) -> bool:
    """Return whether ``labels`` holds, for each entry, a list of its name and the text of each letter's value."""
    if not isinstance(labels, list) or len(labels) != len(alphabets):
        return False
    for texts, alphabet in zip(labels, alphabets, strict=True):
        if not isinstance(texts, list) or [type(text) for text in texts] != [str] * (1 + len(alphabet)):
            return False
    return True


def read_parquet_metadata(file_metadata: pq.FileMetaData) -> ExportMetadata | None:
    """Return the export metadata in a Parquet footer, or None if it has none."""
    key_values = file_metadata.metadata or {}
    row = json.loads(key_values.get(FOOTER_KEY.encode(), "null"))
    if row is None:
        return None
    # Other writers copy the metadata to a table that they derive. An export without a checksum was written by DuckDB,
    # which does not copy it, so such metadata in another writer's file marks a derived table.
    is_derived = CHECKSUM_COLUMN_NAME not in row and "DuckDB" not in file_metadata.created_by
    return ExportMetadata(row=row, is_derived=is_derived)


def read_sidecar_metadata(path: Path, view: pa.Table, encoding: str | None) -> ExportMetadata | None:
    """Return the metadata of a file of policies from the exported view ``landscapes`` beside it, if there is one.

    Args:
        path: The file of policies.
        view: Its columns. The first row names the landscape to look up.
        encoding: The encoding of a CSV sidecar.
    """
    if not view.num_rows:
        return None
    landscape_name = str(_get_view_column(view, "landscape")[0].as_py())
    for sidecar_path in list_sidecar_paths(path, landscape_name):
        for row in read_sidecar_rows(sidecar_path, encoding):
            if row["landscape"] == landscape_name:
                # Until landscapes.parquet had the checksum, the footer that a rewritten file lacks was its only copy.
                is_derived = sidecar_path.suffix == ".parquet" and CHECKSUM_COLUMN_NAME not in row
                return ExportMetadata(row=row, is_derived=is_derived)
    return None


def remove_formula_escapes(view: pa.Table) -> pa.Table:
    """Remove the leading apostrophe that a CSV export adds to some cells. Every column must be text."""
    for index, column in enumerate(view.columns):
        unescaped = pc.replace_substring_regex(column, f"^{FORMULA_ESCAPE}", "")
        view = view.set_column(index, view.column_names[index], unescaped)
    return view


def check_policies_view(view: pa.Table, metadata: ExportMetadata | None, options: ProblemOptions) -> None:
    """Check that rows of the ``policies`` view belong to one landscape, whose direction is known.

    Raises:
        SourceError: The rows belong to several landscapes.
        SettingError: There is neither ``metadata`` nor the option ``minimise``.
    """
    landscape_names = pc.unique(_get_view_column(view, "landscape"))
    if len(landscape_names) > 1:
        raise SourceError(
            f"The table holds policies of several landscapes: its column landscape has '{landscape_names[0]}' and "
            f"'{landscape_names[1]}'. Give one landscape at a time."
        )
    if metadata is None and options.minimise is None:
        raise SettingError(
            "These policies come from polyland, but not with their direction, neighbourhood and action order. "
            f"Keep an export's landscapes.parquet or landscapes.csv, with its row '{landscape_names[0]}', beside them, "
            f"or give {format_option('minimise', True)} or {format_option('minimise', False)}, "
            f"{format_option('neighbourhood')} and {format_option('alphabet')}.",
            "minimise",
        )


def read_completed_flags(view: pa.Table) -> BoolArray | None:
    """Return the column ``completed`` of the ``policies`` view, or None unless every cell is true or false."""
    text = _get_view_column(view, "completed").cast(pa.string()).fill_null("")
    lowercase_text = pc.ascii_lower(text)
    is_boolean = pc.is_in(lowercase_text, pa.array(["true", "false"]))
    if not pc.all(is_boolean).as_py():
        return None
    return np.asarray(pc.equal(lowercase_text, "true").to_numpy())


def read_tie_breakers(view: pa.Table, metadata: ExportMetadata) -> Int64Array | None:
    """Return, for each row, an integer that increases with its exact fitness.

    An export has the column ``level`` only if distinct levels share a float64. Without it, the result is None.
    """
    if LEVEL_COLUMN_NAME not in view.column_names:
        return None
    text = view[LEVEL_COLUMN_NAME].cast(pa.string()).fill_null("")
    text = pc.replace_substring_regex(text, r"\.0$", "")  # pandas writes integers as floats if one is missing.
    has_level = pc.match_substring_regex(text, _LEVEL_PATTERN)
    if not pc.any(has_level).as_py():  # In a dataset, another landscape may need the column.
        return None
    level_text = pc.if_else(has_level, text, str(_LEVEL_BELOW_FLOOR))
    levels = np.asarray(level_text.cast(pa.int64()).to_numpy())
    # A lower level is better.
    return levels if metadata.direction == "minimise" else -levels


def _get_view_column(view: pa.Table, name: str) -> pa.ChunkedArray:
    """Return a column of the ``policies`` view by its normalised name."""
    return view[columns.find_view_columns(view.column_names)[name]]
