"""Ingests one tagged landscape for each source and each combination of a sweep's values."""

import sys
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from polyland.errors import PolylandError, SettingError, format_option
from polyland.execution.resources import Resources
from polyland.options import ProblemOptions
from polyland.pipeline.batch import IngestOutcome, IngestRequest, collect_outcomes, is_small_file
from polyland.pipeline.cluster_jobs import run_jobs_on_cluster
from polyland.pipeline.jobs import Job, JobResult, PreparedJob, capture_failure, run_jobs
from polyland.pipeline.options import IngestKeywords
from polyland.pipeline.sweep_grid import SweepKey, expand_grid
from polyland.pipeline.sweep_values import format_landscape_name
from polyland.pipeline.warning_groups import issue_merged_warnings
from polyland.problems.description import NK_KIND
from polyland.problems.tabular.problem import TabularProblem
from polyland.readers.nk import NK_NAME_KEYS, format_nk_name, read_nk_options
from polyland.readers.source import SourceSpec
from polyland.store.catalog import Catalog
from polyland.store.tags import validate_tags


@dataclass(frozen=True, kw_only=True)
class Sweep:
    """The arguments of a sweep, as the user passed them."""

    sources: Sequence[object]
    grid: Mapping[str, Iterable[object]]
    name_prefix: str | None
    """None selects each source's default name."""
    tags: Mapping[str, object] | None
    keywords: IngestKeywords


@dataclass(frozen=True)
class _SweepPoint:
    """One landscape of a sweep."""

    name: str
    text_by_key: Mapping[str, str]
    source: object
    job: Job[str]


def run_sweep(
    catalog: Catalog, resources: Resources, sweep: Sweep, on_outcome: Callable[[IngestOutcome], None] | None
) -> list[IngestOutcome]:
    """Ingest every combination of ``sweep``. An expected error in one combination does not stop the others.

    Returns:
        The outcomes, by source and then by combination.

    Raises:
        PolylandError: If a key or a value is invalid, or no combination can be loaded. Nothing has been stored then.
    """
    points = _list_points(catalog, sweep)
    warnings_by_name = {}

    def iterate_outcomes() -> Generator[tuple[int, IngestOutcome]]:
        """Run the sweep, and yield the index and the outcome of each point."""
        for result in _run_points(points, catalog, resources):
            point = points[result.job_index]
            warnings_by_name[point.name] = result.warnings
            yield result.job_index, IngestOutcome(point.source, result.value, result.error, point.text_by_key)

    outcomes = collect_outcomes(iterate_outcomes(), len(points), "combinations", resources, on_outcome)
    issue_merged_warnings((point.name, warnings_by_name[point.name]) for point in points)
    return outcomes


def _list_points(catalog: Catalog, sweep: Sweep) -> list[_SweepPoint]:
    """Validate ``sweep``, and return its landscapes."""
    tags = {} if sweep.tags is None else validate_tags(sweep.tags)
    combinations = expand_grid(sweep.grid, sweep.keywords, tags, len(sweep.sources))
    points = []
    for source in sweep.sources:
        spec = SourceSpec(source, ProblemOptions())
        name_prefix = spec.name if sweep.name_prefix is None else sweep.name_prefix
        if name_prefix is None:
            raise SettingError(f"This source has no default name. Give {format_option('name')}.", "name")
        catalog.get_directory(name_prefix)
        is_portable = _is_portable(spec)
        for text_by_key, ingest_options, problem_options in combinations:
            name = format_landscape_name(name_prefix, text_by_key)
            if spec.lowercase_value == NK_KIND and sweep.name_prefix is None:
                with suppress(PolylandError):  # The point's job reports it.
                    name = _format_nk_point_name(problem_options, text_by_key)
            request = IngestRequest(catalog, source, name, tags | text_by_key, ingest_options, problem_options)
            job = Job(request.prepare, is_portable, calls_user_code=callable(source))
            points.append(_SweepPoint(name, text_by_key, source, job))

    for name, count in Counter(point.name for point in points).items():
        if count > 1:
            advice = f"Sweep each source separately, with its own {format_option('name')}."
            raise SettingError(f"{count} landscapes of this sweep would be named '{name}'. {advice}", "name")
    return points


def _format_nk_point_name(options: ProblemOptions, text_by_key: Mapping[str, str]) -> str:
    """Return the name that a single ingest of ``nk`` gives, followed by the swept values that it does not list."""
    prefix = format_nk_name(read_nk_options(options))
    other_text_by_key = {}
    for tag_key, text in text_by_key.items():
        if SweepKey.parse(tag_key).name.lower() not in NK_NAME_KEYS:
            other_text_by_key[tag_key] = text
    return format_landscape_name(prefix, other_text_by_key)


def _is_portable(spec: SourceSpec) -> bool:
    """Return whether a subprocess reads the same problem from the source as this process does."""
    if spec.lowercase_value.startswith("gym:"):
        # A program that has imported Gymnasium may have changed its registry.
        return "gymnasium" not in sys.modules
    if spec.path.name:
        return is_small_file(spec.path)
    if isinstance(spec.value, TabularProblem):
        # The user's subclass, or observations of the user's own types, may not be importable there.
        return type(spec.value).__module__.startswith("polyland.") and spec.value.values is None
    return isinstance(spec.value, str)


def _run_points(points: list[_SweepPoint], catalog: Catalog, resources: Resources) -> Iterator[JobResult[str]]:
    """Ingest the points, and yield their results in the order of completion.

    Points are first loaded in order until one loads, so that a mistake that they all share is reported once.
    """
    load_failures: list[JobResult[str]] = []
    for point in points:
        load_result: JobResult[str] = JobResult(len(load_failures))
        with capture_failure(load_result, point.job.calls_user_code):
            prepared_job = point.job.prepare(resources)
        if load_result.error is None:
            break
        if not load_failures and point.source is points[-1].source:
            _reject_unknown_key(point, load_result.error)
        load_failures.append(load_result)
    else:
        if load_failures:
            raise _create_load_error(points[0], load_failures[0].error)
        return
    yield from load_failures

    first_index = load_result.job_index
    jobs = [replace(point.job, prepare=partial(_pop_prepared_job, [prepared_job]), is_portable=False)]
    del prepared_job
    jobs += [point.job for point in points[first_index + 1 :]]
    results = run_jobs_on_cluster(jobs, resources, catalog.root) if resources.cluster else run_jobs(jobs, resources)
    for result in results:
        if result.job_index == 0:
            result.warnings += load_result.warnings
        yield replace(result, job_index=first_index + result.job_index)


def _pop_prepared_job(prepared_jobs: list[PreparedJob[str]], _resources: Resources) -> PreparedJob[str]:
    """Remove the job from ``prepared_jobs``, so that its problem is freed once it has run."""
    return prepared_jobs.pop()


def _reject_unknown_key(point: _SweepPoint, error: Exception) -> None:
    """Raise ``SettingError`` if ``error`` shows that the source of ``point`` lacks a swept ``set`` key."""
    message = str(error)
    for tag_key in point.text_by_key:
        key = SweepKey.parse(tag_key)
        if key.declaration is not None:
            continue
        # These are the messages of a map or a table, of a constructor, and of a source without settings.
        unknown_key_phrases = (f"setting '{key.name}'", f"argument '{key.name}'", f"{format_option('set')} does not")
        if any(phrase in message for phrase in unknown_key_phrases):
            suggestion = "" if "Did you mean" in message else key.suggest_option()
            introduction = f"The swept key '{key.name}' is neither an option of ingest nor a setting of this source."
            raise SettingError(f"{introduction}{suggestion} {message}", "sweep")


def _create_load_error(first_point: _SweepPoint, error: Exception | None) -> Exception:
    """Return the error of a sweep in which no point can be loaded. ``error`` is that of ``first_point``."""
    assert error is not None
    if isinstance(error, PolylandError):
        error.args = (f"No combination can be loaded. The first is '{first_point.name}': {error}",)
    return error
