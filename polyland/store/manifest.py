"""The manifest: the one mutable file of a landscape, which says what the landscape is and which files hold it."""

import hashlib
import json
from dataclasses import dataclass, field, replace
from typing import Any

from polyland.defaults import DEFAULT_ESCAPE_DISTANCE
from polyland.problems.description import SLICE_KEY, ProblemDescription
from polyland.store import older_formats
from polyland.store.artifacts import ANALYSE, ARTIFACTS, INGEST, SAMPLE, SAMPLED_LON
from polyland.store.coverage import Coverage
from polyland.store.details import ManifestDetails, Provenance
from polyland.store.files import DataFile, FilesByTable
from polyland.store.tags import Tags
from polyland.store.versions import INITIAL_VERSION, get_current_version

FORMAT_VERSION = 6


class NewerFormatError(Exception):
    """The manifest was written by a later release. The argument is its format version."""


@dataclass(frozen=True)
class Manifest:
    """A landscape's problem, files and results. The methods that change it return a new manifest."""

    problem: ProblemDescription
    provenance: Provenance
    route: str | None = None
    """Which route found the networks. None for a landscape that has only estimates or a best policy."""
    tables: FilesByTable = field(default_factory=dict)
    details: ManifestDetails = field(default_factory=ManifestDetails)
    versions: dict[str, int] = field(default_factory=dict)
    """By artifact name: the version of the code that built it."""
    floor: float | None = None
    """The worst fitness that a summit keeps."""
    tags: Tags = field(default_factory=dict)

    @property
    def has_records(self) -> bool:
        """Whether there is a stored row for each policy."""
        return "policies" in self.tables

    @property
    def merged_value_count(self) -> int:
        """How many distinct values were tied to another because they differ only by rounding."""
        ingest_details = self.details.get("ingest")
        return ingest_details.get("merged_values", 0) if ingest_details else 0

    @property
    def is_floor_automatic(self) -> bool:
        """Whether the floor was chosen to fit a budget, and not by the user."""
        ingest_details = self.details.get("ingest")
        return ingest_details.get("is_floor_automatic", False) if ingest_details else False

    @property
    def has_sampled_best_fitness(self) -> bool:
        """Whether the sample, and not the analysis, supplies the metric ``best_fitness``."""
        sample_details = self.details.get("sample")
        return sample_details.get("lists_optimum", False) if sample_details else False

    @property
    def escape_distance(self) -> int:
        """The escape distance of the last analysis, or else the default."""
        if "analyse" not in self.details:
            return DEFAULT_ESCAPE_DISTANCE
        return self.details["analyse"].get("escape_distance", DEFAULT_ESCAPE_DISTANCE)

    @property
    def has_levels(self) -> bool:
        """Whether the networks and the distribution were stored with their column ``level``."""
        return older_formats.has_level_column(self.versions.get(INGEST.name, INITIAL_VERSION))

    @property
    def coverage(self) -> Coverage:
        """How much of the landscape is known."""
        is_slice = SLICE_KEY in self.problem.parameters
        if not self.route and SAMPLED_LON.was_built(self) and not SAMPLE.was_built(self):
            return Coverage("sampled-lon", is_slice=is_slice)
        if not self.route:
            return Coverage("estimated" if SAMPLE.was_built(self) else "optimum", is_slice=is_slice)
        return Coverage("complete" if self.floor is None else "summit", self.floor, is_slice)

    @property
    def stale_artifact_names(self) -> list[str]:
        """The artifacts that a later fix has outdated."""
        return [artifact.name for artifact in ARTIFACTS if artifact.is_stale(self)]

    def has_complete_analysis(self, escape_distance: int | None) -> bool:
        """Return whether a finished analysis is stored that has used the records, if any, and ``escape_distance``.

        An ``escape_distance`` of None accepts any.
        """
        if ANALYSE.marker_table not in self.tables:
            return False
        details = self.details["analyse"]
        is_finished = not details.get("unfinished_count") and details["with_records"] == self.has_records
        return is_finished and escape_distance in (None, self.escape_distance)

    def count_rows(self, table: str) -> int:
        """Return the row count of a stored table, or 0 if it is not stored."""
        return sum(file.row_count for file in self.tables.get(table, ()))

    def count_bytes(self, table: str) -> int:
        """Return the size of a stored table's files, or 0 if it is not stored."""
        return sum(file.byte_count for file in self.tables.get(table, ()))

    def list_paths(self) -> set[str]:
        """Return the path of every file, relative to the landscape's directory."""
        paths: set[str] = set()
        for files in self.tables.values():
            paths.update(file.path for file in files)
        return paths

    def remove_tables(self, *tables: str) -> Manifest:
        """Return a copy without the named tables."""
        return replace(self, tables={name: files for name, files in self.tables.items() if name not in tables})

    def add_tables(self, tables: FilesByTable, details: ManifestDetails | None = None) -> Manifest:
        """Return a copy with these tables and these details, which replace any of the same name."""
        return replace(self, tables=self.tables | tables, details=self.details | (details or {}))

    def remove_superseded_details(self) -> Manifest:
        """Return a copy without the result of ``optimise`` and the record of a fallback, which networks supersede."""
        details = self.details.copy()
        details.pop("optimise", None)
        details.pop("fallback", None)
        return replace(self, details=details)

    def mark_current(self, artifact_name: str) -> Manifest:
        """Return a copy with the artifact recorded as built by this release."""
        return replace(self, versions=self.versions | {artifact_name: get_current_version()})

    def mark_stale(self, *artifact_names: str) -> Manifest:
        """Return a copy with the artifacts recorded as older than any release."""
        return replace(self, versions=self.versions | dict.fromkeys(artifact_names, 0))

    def to_json(self) -> str:
        """Return the stored text, with its checksum. Its keys are part of the storage format."""
        tables = {}
        for name, files in self.tables.items():
            tables[name] = [file.to_json() for file in files]
        body = {
            "format_version": FORMAT_VERSION,
            "problem": self.problem.to_json(),
            "tables": tables,
            "provenance": self.provenance,
            "route": self.route,
            "details": self.details,
            "versions": self.versions,
            "floor": self.floor,
            "tags": self.tags,
        }
        return _serialise_canonically(body | {"sha256": _compute_checksum(body)})

    @classmethod
    def from_json(cls, text: bytes) -> Manifest:
        """Parse the stored text of any format up to ``FORMAT_VERSION``.

        Raises:
            ValueError: If the text is not an intact manifest.
            NewerFormatError: If a later release wrote it.
        """
        body = json.loads(text)
        if not isinstance(body, dict) or not isinstance(body.get("format_version"), int):
            raise ValueError("no format version")
        if body["format_version"] > FORMAT_VERSION:
            raise NewerFormatError(body["format_version"])
        stored_checksum = body.pop("sha256", None)
        if stored_checksum != _compute_checksum(body):
            raise ValueError("wrong checksum")
        body = older_formats.add_missing_manifest_keys(body)
        tables = {}
        for name, files in body["tables"].items():
            tables[name] = [DataFile.from_json(file) for file in files]
        return cls(
            problem=ProblemDescription.from_json(body["problem"]),
            provenance=body["provenance"],
            route=body["route"],
            tables=tables,
            details=body["details"],
            versions=body["versions"],
            floor=body["floor"],
            tags=body["tags"],
        )


def _serialise_canonically(body: dict[str, Any]) -> str:
    """Return JSON with sorted keys and no spaces."""
    return json.dumps(body, sort_keys=True, separators=(",", ":"))


def _compute_checksum(body: dict[str, Any]) -> str:
    """Return the SHA-256 digest of the canonical JSON."""
    return hashlib.sha256(_serialise_canonically(body).encode()).hexdigest()
