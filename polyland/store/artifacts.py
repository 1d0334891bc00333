"""The declarations of a landscape's stored results, and the checks for staleness and corruption.

docs/development.md lists the steps to add a stored result.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol

from polyland.problems.description import ProblemDescription
from polyland.store import versions


class _Manifest(Protocol):
    """The members of ``Manifest`` that an artifact reads. ``manifest.py`` imports this module, not the reverse."""

    @property
    def problem(self) -> ProblemDescription:
        """The stored problem."""

    @property
    def route(self) -> str | None:
        """The route that found the networks, if any."""

    @property
    def tables(self) -> Mapping[str, object]:
        """The files, by table name."""

    @property
    def details(self) -> Mapping[str, object]:
        """The settings of each build, by artifact name."""

    @property
    def versions(self) -> Mapping[str, int]:
        """The version of each build, by artifact name."""


class _Snapshot(Protocol):
    """The members of ``LandscapeSnapshot`` that an artifact reads."""

    @property
    def manifest(self) -> _Manifest:
        """The published manifest."""

    def is_corrupt(self, *tables: str) -> bool:
        """Return whether a file of one of ``tables`` is missing or does not match its hash."""


@dataclass(frozen=True)
class Artifact:
    """One stored result of a landscape: its tables, its dependencies and its required version."""

    name: str
    """The command that builds it, and its key in ``Manifest.details`` and ``Manifest.versions``."""
    tables: tuple[str, ...]
    """Every table that it can store."""
    dependencies: tuple[Artifact, ...] = ()
    """The artifacts that must not be stale when it is built."""
    is_derived: bool = False
    """Whether it refers to rows of its dependencies, so that its tables are dropped when those are recomputed."""
    marker_table: str | None = None
    """For a derived artifact, a table that every build stores. Its absence shows that the tables were dropped."""

    def get_required_version(self, problem: ProblemDescription) -> int:
        """Return the oldest version whose build is still correct for ``problem``."""
        return versions.get_required_version(self.name, problem)

    def was_built(self, manifest: _Manifest) -> bool:
        """Return whether ``manifest`` records a build, whatever the state of its tables."""
        if self is INGEST:
            # A manifest of format 1 has no details for the ingest.
            return bool(manifest.route)
        return self.name in manifest.details

    def is_stale(self, manifest: _Manifest) -> bool:
        """Return whether it was built before a fix that can change it."""
        if not self.was_built(manifest):
            return False
        stored_version = manifest.versions.get(self.name, versions.INITIAL_VERSION)
        return stored_version < self.get_required_version(manifest.problem)

    def find_corrupt_tables(self, snapshot: _Snapshot) -> list[str]:
        """Return its tables that have a missing or corrupt file. This hashes the files."""
        return [table for table in self.tables if snapshot.is_corrupt(table)]

    def needs_rebuild(self, snapshot: _Snapshot) -> bool:
        """Return whether it was built, and is now stale, dropped or corrupt. This hashes the files."""
        manifest = snapshot.manifest
        if not self.was_built(manifest):
            return False
        was_dropped = self.marker_table is not None and self.marker_table not in manifest.tables
        return was_dropped or self.is_stale(manifest) or snapshot.is_corrupt(*self.tables)


INGEST = Artifact(
    name="ingest",
    tables=("environment", "slice", "policies", "neighbours", "members", "behaviours", "distribution", "networks"),
)
ANALYSE = Artifact(
    name="analyse",
    tables=("network_edges", "basins", "lon_edges", "metrics", "barriers", "attraction", "escape_edges", "funnels"),
    dependencies=(INGEST,),
    is_derived=True,
    marker_table="basins",
)
OPTIMISE = Artifact(name="optimise", tables=())
"""Its policy and its bound are in the manifest's details."""
STOCHASTIC = Artifact(name="stochastic", tables=("gradient_runs",), dependencies=(INGEST, OPTIMISE))
"""``optimise --stochastic`` builds it. Its runs are rows of the view ``search_runs``."""
SAMPLE = Artifact(name="sample", tables=("estimates", "sampled_metrics", "neutrality_profile"))
SAMPLED_LON = Artifact(
    name="sampled_lon", tables=("sampled_optima", "sampled_lon_edges", "sampled_funnels", "sampled_lon_metrics")
)
"""``sample --lon-runs`` builds it."""
SEARCH = Artifact(name="search", tables=("search_runs",), dependencies=(INGEST,))

ARTIFACTS = (INGEST, ANALYSE, OPTIMISE, SAMPLE, SAMPLED_LON, SEARCH, STOCHASTIC)
"""Every artifact, each after its dependencies."""


def find_artifacts_by_tables(tables: Iterable[str]) -> list[Artifact]:
    """Return the artifacts that store at least one of ``tables``."""
    table_names = set(tables)
    return [artifact for artifact in ARTIFACTS if not table_names.isdisjoint(artifact.tables)]


def list_derived_tables(dependency: Artifact) -> list[str]:
    """Return the tables of other artifacts that become invalid when ``dependency`` is recomputed."""
    tables: list[str] = []
    for artifact in ARTIFACTS:
        if artifact.is_derived and dependency in artifact.dependencies:
            tables.extend(artifact.tables)
    return tables
