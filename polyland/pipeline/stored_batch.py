"""Analyses, searches or verifies many stored landscapes in one call. ``polyland.pipeline.jobs`` distributes them."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

from polyland.analysis.search.runtimes import Runtime, read_runtimes
from polyland.errors import StoreError
from polyland.execution.resources import Resources
from polyland.pipeline.artifacts import BuildContext, update_analysis, update_dependencies
from polyland.pipeline.jobs import MAX_SMALL_POLICY_COUNT, Job, JobResult, PreparedJob, run_jobs
from polyland.pipeline.verify import VerificationResult, verify_landscape
from polyland.pipeline.warning_groups import issue_merged_warnings
from polyland.problems.problem import Problem
from polyland.store.artifacts import SEARCH
from polyland.store.catalog import Catalog, LandscapeSnapshot, retry_on_concurrent_write
from polyland.store.database import acquire_connection
lazy from polyland.analysis.search.runner import SearchOptions
lazy from polyland.pipeline.search import search_landscape

type _LandscapeTask[Value] = Callable[[Catalog, str, Resources], Value]


@dataclass(frozen=True)
class AnalysisOutcome:
    """The result of analysing one landscape of a batch."""

    name: str
    omissions: dict[str, str] = field(default_factory=dict)
    """The reason for each result that was omitted, by the result's name."""
    error: Exception | None = None


@dataclass(frozen=True)
class SearchOutcome:
    """The result of searching one landscape of a batch."""

    name: str
    runtimes: list[Runtime] = field(default_factory=list)
    """One summary for each algorithm that ran."""
    error: Exception | None = None


@retry_on_concurrent_write
def analyse_by_name(
    catalog: Catalog, name: str, resources: Resources, escape_distance: int | None = None
) -> dict[str, str]:
    """Analyse the landscape ``name`` unless that is up to date, and return the reason for each omitted result.

    An ``escape_distance`` of None keeps the stored one.
    """
    snapshot = update_analysis(BuildContext(catalog, resources), catalog.get_snapshot(name), escape_distance)
    return dict(snapshot.manifest.details["analyse"]["left_out"])


def search_by_name(
    options: SearchOptions, catalog: Catalog, name: str, resources: Resources, problem: Problem | None = None
) -> list[Runtime]:
    """Search the landscape ``name``, and return the summary of each algorithm that ran. See ``search_landscape``."""
    update_dependencies(SEARCH, BuildContext(catalog, resources), catalog.get_snapshot(name))
    search_landscape(catalog, resources, name, options, problem)
    runtimes = read_runtimes_by_name(catalog, name, resources)
    return [runtime for runtime in runtimes if runtime.algorithm in options.algorithms]


@retry_on_concurrent_write
def read_runtimes_by_name(catalog: Catalog, name: str, resources: Resources) -> list[Runtime]:
    """Return the summary of each algorithm that has stored runs in the landscape ``name``."""
    snapshot = catalog.get_snapshot(name)
    with acquire_connection(catalog.root, resources, snapshot.manifest.count_rows("search_runs")) as connection:
        return read_runtimes(connection, snapshot)


@retry_on_concurrent_write
def _verify_by_name(catalog: Catalog, name: str, resources: Resources) -> VerificationResult:
    """Verify the landscape ``name``, which may be unreadable."""
    entry = catalog.find_entry(name)
    if entry is None:
        raise StoreError(catalog.format_unknown_name_message(name))
    return verify_landscape(entry, resources)


def analyse_batch(
    catalog: Catalog, resources: Resources, names: Sequence[str], escape_distance: int | None = None
) -> list[AnalysisOutcome]:
    """Analyse each landscape unless its analysis is up to date. An expected error does not stop the others."""

    def needs_analysis(snapshot: LandscapeSnapshot) -> bool:
        """Return whether the manifest shows work to do. Other landscapes do not justify a subprocess."""
        manifest = snapshot.manifest
        is_current = manifest.has_complete_analysis(escape_distance) and not manifest.stale_artifact_names
        return manifest.coverage.has_networks and not is_current

    task = partial(analyse_by_name, escape_distance=escape_distance)
    results = run_landscape_tasks(task, "Analysing", catalog, resources, names, needs_analysis)
    return [AnalysisOutcome(names[result.job_index], result.value or {}, result.error) for result in results]


def search_batch(
    catalog: Catalog, resources: Resources, names: Sequence[str], options: SearchOptions
) -> list[SearchOutcome]:
    """Search each landscape. An expected error does not stop the others."""
    results = run_landscape_tasks(partial(search_by_name, options), "Searching", catalog, resources, names)
    return [SearchOutcome(names[result.job_index], result.value or [], result.error) for result in results]


def verify_batch(catalog: Catalog, resources: Resources, names: Sequence[str]) -> list[VerificationResult]:
    """Verify each landscape. An error that prevents the checks counts as a fault of that landscape."""

    def has_records(snapshot: LandscapeSnapshot) -> bool:
        """Return whether there is more to do than hashing files."""
        return snapshot.manifest.has_records

    return [
        result.value or VerificationResult(names[result.job_index], "unfinished", [str(result.error)])
        for result in run_landscape_tasks(_verify_by_name, "Verifying", catalog, resources, names, has_records)
    ]


def run_landscape_tasks[Value](
    task: _LandscapeTask[Value],
    label: str,
    catalog: Catalog,
    resources: Resources,
    names: Sequence[str],
    has_work: Callable[[LandscapeSnapshot], bool] | None = None,
) -> list[JobResult[Value]]:
    """Run ``task`` for each of ``names``, issue the merged warnings, and return the results in order.

    Args:
        task: It must be picklable.
        label: The name of the progress step.
        catalog: The warehouse.
        resources: Its thread count also bounds the number of subprocesses.
        names: The landscapes.
        has_work: Whether a landscape is worth sending to a subprocess. By default, every small one is.
    """
    jobs = []
    for name in names:
        entry = catalog.find_entry(name)
        is_small = False
        if isinstance(entry, LandscapeSnapshot) and (has_work is None or has_work(entry)):
            is_small = max(map(entry.manifest.count_rows, entry.manifest.tables), default=0) <= MAX_SMALL_POLICY_COUNT
        prepared_job = PreparedJob(partial(task, catalog, name), is_small)
        jobs.append(Job(prepared_job.get_self, is_portable=is_small))

    results = []
    with resources.progress(label, len(jobs), "landscapes") as advance, closing(run_jobs(jobs, resources)) as stream:
        for result in stream:
            results.append(result)
            advance(1)
    results.sort(key=lambda result: result.job_index)
    issue_merged_warnings((names[result.job_index], result.warnings) for result in results)
    return results
