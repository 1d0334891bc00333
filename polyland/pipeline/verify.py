"""Verifies a landscape: its files against their hashes, its records against its distribution, and the two routes."""

from dataclasses import dataclass

from polyland.execution.resources import Resources
from polyland.store.artifacts import INGEST
from polyland.store.catalog import CatalogEntry, LandscapeSnapshot
from polyland.store.database import open_connection, run_sql
from polyland.store.views import create_views
lazy from polyland.pipeline.crosscheck import compare_with_other_route
lazy from polyland.routes.behaviours.tree import TooManyBehavioursError


@dataclass(frozen=True)
class VerificationResult:
    """The outcome of verifying one landscape."""

    landscape: str
    checked: str
    """A description of the checks that ran, such as "5 files, records, both routes"."""
    faults: list[str]
    """One message for each failed check."""
    staleness: str = ""
    """A message that names the stale results, if any. Staleness is not a failure: the files are intact."""

    @property
    def ok(self) -> bool:
        """Whether every check passed."""
        return not self.faults


def verify_landscape(entry: CatalogEntry, resources: Resources) -> VerificationResult:
    """Run every check that applies to ``entry``. The contents are checked only if all files are intact."""
    if not isinstance(entry, LandscapeSnapshot):
        return VerificationResult(landscape=entry.name, checked="manifest", faults=[entry.message])

    manifest = entry.manifest
    file_count = sum(len(files) for files in manifest.tables.values())
    check_description = f"{file_count} files"
    if manifest.floor is not None:
        check_description += f" ({manifest.coverage.label})"
    error_messages: list[str] = []
    for table in manifest.tables:
        error_messages.extend(entry.iterate_integrity_errors(table))

    if manifest.has_records and not error_messages:
        check_description += ", records"
        if not _do_records_match_distribution(entry, resources):
            error_messages.append("the records do not add up to the distribution")
        # Stale networks are expected to differ from what the present code computes.
        environment = None if INGEST.is_stale(manifest) else entry.load_environment()
        if environment:
            try:
                error_messages.extend(compare_with_other_route(entry, environment, resources))
                check_description += ", both routes"
            except TooManyBehavioursError:
                check_description += " (too many behaviours for the other route)"

    return VerificationResult(
        landscape=entry.name, checked=check_description, faults=error_messages, staleness=entry.staleness_message
    )


def _do_records_match_distribution(snapshot: LandscapeSnapshot, resources: Resources) -> bool:
    """Return whether counting the records by fitness and outcome reproduces the stored distribution."""
    sign = snapshot.manifest.problem.sign
    with (
        open_connection(snapshot.directory.parent, resources) as connection,
        resources.progress(f"Counting {snapshot.name}", None, ""),
    ):
        create_views(connection, [snapshot], ["policies", "distribution"])
        min_score = None
        if snapshot.manifest.floor is not None:
            ((min_score,),) = run_sql(connection, "verify/min_score", sign=sign)
        ((mismatch_count,),) = run_sql(connection, "verify/records", sign=sign, min_score=min_score)
    return not mismatch_count
