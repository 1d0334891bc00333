"""The steps that all builders share: name resolution, the check for name conflicts, stage keys and provenance."""

import hashlib
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import duckdb
import numba
import pyarrow

from polyland.errors import NameConflictError, SettingError, StoreError, format_option
from polyland.execution.progress import Progress
from polyland.limits import Limits
from polyland.problems.description import SLICE_KEY, ProblemDescription
from polyland.problems.problem import Problem
from polyland.problems.rollout.problem import get_weight_slice
from polyland.problems.tabular.problem import get_tabular_problem
from polyland.readers.loader import LoadedSource
from polyland.routes.records.partitions import get_partition_size
from polyland.store import versions, writing
from polyland.store.artifacts import INGEST, SEARCH
from polyland.store.catalog import Catalog, CatalogEntry, LandscapeSnapshot, UnreadableLandscape
from polyland.store.details import Provenance
from polyland.store.files import Stage
from polyland.store.manifest import Manifest
from polyland.store.retention.objective_runs import copy_runs, recover_objective_runs
from polyland.store.retention.superseded import list_current_files
from polyland.version import __version__

_STAGE_KEY_LENGTH = 16
_PROBLEM_PREFIX_LENGTH = 8
"""The number of leading hexadecimal digits of a stage key that do not depend on the floor."""
_CONFLICT_DETAIL_KEYS = ("kind", "horizon", "neighbourhood")
"""A name conflict reports the first of these keys of ``ProblemDescription.to_json`` whose values differ."""


def compute_stage_key(
    limits: Limits, problem: ProblemDescription, floor: float | None = None, evaluator_version: int | None = None
) -> str:
    """Compute the key that names a stage's directory. Work resumes only from a stage with the same key.

    Args:
        limits: The limits that determine the partition size.
        problem: The problem whose digest the key covers.
        floor: The effective floor, or None for a complete landscape.
        evaluator_version: By default, the version that an ingest of ``problem`` requires.

    Returns:
        16 hexadecimal digits.
    """
    if evaluator_version is None:
        evaluator_version = INGEST.get_required_version(problem)
    partition_size = get_partition_size(problem, limits)
    problem_hash = hashlib.sha256(f"{problem.digest} {partition_size} {evaluator_version}".encode()).hexdigest()
    if floor is None:
        return problem_hash[:_STAGE_KEY_LENGTH]
    floor_hash = hashlib.sha256(repr(floor).encode()).hexdigest()
    return problem_hash[:_PROBLEM_PREFIX_LENGTH] + floor_hash[_PROBLEM_PREFIX_LENGTH:_STAGE_KEY_LENGTH]


def _find_stage_directories(limits: Limits, landscape_directory: Path, problem: ProblemDescription) -> list[Path]:
    """Return the data directories that hold current files of ``problem``, from any version and at any floor."""
    prefixes = []
    for version in range(versions.INITIAL_VERSION, versions.get_current_version() + 1):
        stage_key = compute_stage_key(limits, problem, evaluator_version=version)
        prefixes.append(f"data-{stage_key[:_PROBLEM_PREFIX_LENGTH]}")
    directories = {path.parent for path in list_current_files(landscape_directory)}
    return sorted(directory for directory in directories if directory.name.startswith(tuple(prefixes)))


def resolve_landscape_name(source: LoadedSource, name: str | None) -> str:
    """Return ``name`` or, if it is None, the default name of ``source``.

    Raises:
        SettingError: If the source has no default name either.
    """
    if name is not None:
        return name
    if source.name is None:
        message = f"This source has no default name. Pass it as the only source, with {format_option('name')}."
        raise SettingError(message, "name")
    return source.name


def match_entry(
    catalog: Catalog, entry: CatalogEntry | None, problem: Problem, *, may_replace: bool
) -> LandscapeSnapshot | None:
    """Check that ``problem`` may be stored under the name of ``entry``.

    Args:
        catalog: The catalog that holds ``entry``.
        entry: What is stored under the name, if anything.
        problem: The problem to store.
        may_replace: Whether another problem under the name may be replaced.

    Returns:
        ``entry`` if it is a readable landscape of the same problem. Otherwise None: the landscape starts empty.

    Raises:
        NameConflictError: If ``entry`` is a readable landscape of another problem, and may not be replaced.
        StoreError: If it is a corrupt landscape of another problem and may not be replaced, or has a newer format.
    """
    if entry is None:
        return None
    advice = f"Choose another {format_option('name')}, or give {format_option('replace', True)}."

    if isinstance(entry, UnreadableLandscape):
        if entry.is_newer:
            raise StoreError(entry.message)
        if may_replace or _find_stage_directories(catalog.limits, entry.directory, problem.description):
            return None
        raise StoreError(f"'{entry.name}' holds a corrupt landscape of another problem. {advice}", "replace")

    stored_problem = entry.manifest.problem
    has_stale_artifact = bool(entry.manifest.stale_artifact_names)
    if problem.matches_digest(stored_problem.digest, has_stale_artifact):
        return entry
    if may_replace:
        return None
    if {stored_problem.kind, problem.kind} == {"function", "table"}:
        raise NameConflictError(
            f"'{entry.name}' holds a {stored_problem.kind}. A function that is ingested becomes a table, so it cannot "
            f"share a name with one that is sampled. Choose another {format_option('name')}. "
            f"{format_option('replace', True)} would delete the stored results.",
            "replace",
        )
    difference = _describe_difference(stored_problem, problem.description)
    raise NameConflictError(f"'{entry.name}' already holds another problem{difference}. {advice}", "replace")


def _describe_difference(stored_problem: ProblemDescription, new_problem: ProblemDescription) -> str:
    """Return a parenthesis, with its leading space, that names one differing setting; empty if none is known."""
    stored_values = stored_problem.to_json()
    new_values = new_problem.to_json()
    for key in _CONFLICT_DETAIL_KEYS:
        if stored_values[key] != new_values[key]:
            is_infinite_horizon = key == "horizon" and stored_values[key] is None
            return f" (its {key} is {'inf' if is_infinite_horizon else stored_values[key]})"
    return ""


def create_manifest(source: LoadedSource) -> Manifest:
    """Create a manifest that has the problem and the provenance of ``source``, and no tables."""
    problem = source.problem
    software = (
        f"polyland {__version__}, Python {platform.python_version()}, "
        f"numba {numba.__version__}, DuckDB {duckdb.__version__}, pyarrow {pyarrow.__version__}"
    )
    provenance: Provenance = {
        "source": source.label,
        "created": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        "software": software,
        "direction_from": problem.direction_origin,
    }
    if problem.unmeasured_count:
        provenance["unmeasured"] = str(problem.unmeasured_count)
    return Manifest(problem.description, provenance, tags=dict(source.tags))


def add_recovered_runs(manifest: Manifest, catalog: Catalog, name: str, stage: Stage) -> Manifest:
    """Return ``manifest`` with the runs of ``Landscape.objective`` preserved, since they cannot be recomputed.

    After a change of digest, their files are copied into ``stage``, where a later repair looks for them. After the
    corruption of the stored manifest, they are recovered from the data directories.
    """
    entry = catalog.find_entry(name)
    if isinstance(entry, UnreadableLandscape):
        stage_directories = _find_stage_directories(catalog.limits, entry.directory, manifest.problem)
        settings_by_algorithm, files = recover_objective_runs(entry.directory, stage_directories)
        if files:
            manifest = manifest.add_tables({"search_runs": files}, {"search": settings_by_algorithm})
            manifest = manifest.mark_current(SEARCH.name)
    elif entry is not None and entry.manifest.problem.digest != manifest.problem.digest:
        copies = [copy_runs(entry.directory, file, stage) for file in manifest.tables.get("search_runs", [])]
        if copies:
            manifest = manifest.add_tables({"search_runs": copies})
    return manifest


def add_environment_file(manifest: Manifest, source: LoadedSource, stage: Stage) -> Manifest:
    """Write the tabular model or the slice of ``source``, if any, to ``stage``, and return ``manifest`` with it."""
    environment = get_tabular_problem(source.problem)
    if environment is not None:
        return _add_json_file(manifest, "environment", environment.json_text, stage)
    weight_slice = get_weight_slice(source.problem)
    if weight_slice is not None:
        return _add_json_file(manifest, SLICE_KEY, weight_slice.serialise(), stage)
    return manifest


def _add_json_file(manifest: Manifest, table_name: str, json_text: str, stage: Stage) -> Manifest:
    """Write ``json_text`` to ``stage`` as the only file of a table, and return ``manifest`` with it."""

    def write_text(path: Path) -> int:
        """Write the text, and return its row count."""
        path.write_text(json_text, encoding="ascii")
        return 1

    return manifest.add_tables({table_name: [stage.write_file(table_name, write_text, suffix="json")]})


def update_environment_values(catalog: Catalog, snapshot: LandscapeSnapshot, source: LoadedSource) -> LandscapeSnapshot:
    """Store the model of ``source`` again if its values, which the digest omits, are not stored. Requires the lock."""
    environment = get_tabular_problem(source.problem)
    if environment is None or environment.values is None:
        return snapshot
    manifest = snapshot.manifest
    file_hash = hashlib.sha256(environment.json_text.encode()).hexdigest()
    if any(file.sha256 == file_hash for file in manifest.tables.get("environment", ())):
        return snapshot
    stage_key = compute_stage_key(catalog.limits, manifest.problem, manifest.floor)
    with writing.open_stage(catalog, snapshot.name, stage_key) as stage:
        return writing.publish_manifest(snapshot.name, stage, add_environment_file(manifest, source, stage))


@contextmanager
def edit_landscape(catalog: Catalog, name: str, progress: Progress) -> Iterator[tuple[LandscapeSnapshot, Stage]]:
    """Lock the stored landscape ``name``, so that tables can be added to it.

    Yields:
        The landscape as read under the lock, and the stage for the new files.

    Raises:
        StoreError: If the landscape is not stored or is unreadable.
    """
    # An unknown name is rejected before the lock creates any file.
    catalog.get_snapshot(name)
    with writing.lock_landscape(catalog, name, progress):
        snapshot = catalog.get_snapshot(name)
        stage_key = compute_stage_key(catalog.limits, snapshot.manifest.problem, snapshot.manifest.floor)
        with writing.open_stage(catalog, name, stage_key) as stage:
            yield snapshot, stage
