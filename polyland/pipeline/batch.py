"""Ingests many sources in one call, with one outcome for each. ``polyland.pipeline.jobs`` distributes them."""

import os
from collections import Counter
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from polyland.errors import NameConflictError, SettingError, format_option
from polyland.execution.resources import Resources
from polyland.options import ProblemOptions
from polyland.pipeline import publishing
from polyland.pipeline.artifacts import ingest_and_repair
from polyland.pipeline.jobs import MAX_SMALL_POLICY_COUNT, Job, PreparedJob, run_jobs
from polyland.pipeline.options import IngestKeywords, IngestOptions, parse_ingest_keywords
from polyland.pipeline.tagging import load_tagged_source
from polyland.pipeline.warning_groups import issue_warning
from polyland.problems.rollout.problem import WeightProblem
from polyland.readers.loader import LoadedSource
from polyland.readers.source import SourceSpec
from polyland.store.catalog import Catalog
from polyland.store.tags import Tags, validate_tags

_MAX_SUBPROCESS_FILE_BYTES = 1 << 20
"""A larger file is ingested in the parent, where it has all the cores and the memory."""


@dataclass(frozen=True)
class IngestOutcome:
    """The result of one source of a batch, or one combination of a sweep. One of ``name`` and ``error`` is None."""

    source: object
    """The source as the caller passed it."""
    name: str | None = None
    """The name of the stored landscape."""
    error: Exception | None = None
    """A ``PolylandError``, ``OSError``, ``MemoryError`` or ``duckdb.Error``, or what a swept function raised."""
    combination: Mapping[str, str] = frozendict()
    """The swept values by key, as in the landscape's tags."""


@dataclass(frozen=True)
class IngestRequest:
    """The arguments of one ingest of a batch."""

    catalog: Catalog
    source: object
    name: str | None
    tags: Tags
    ingest_options: IngestOptions
    problem_options: ProblemOptions

    def prepare(self, resources: Resources) -> PreparedJob[str]:
        """Load the source, and return the job that stores it and gives the landscape's name."""
        loaded_source = load_tagged_source(self.source, self.problem_options, self.tags, resources)
        name = publishing.resolve_landscape_name(loaded_source, self.name)
        problem = loaded_source.problem
        # A table without a direction is checked against everything stored before it, so its order matters.
        is_small = problem.description.size <= MAX_SMALL_POLICY_COUNT and problem.direction_origin != "default"
        # A copy of the user's task or problem class may behave differently from the original.
        is_portable = not isinstance(problem, WeightProblem) and type(problem).__module__.startswith("polyland.")
        run = partial(_store_source, self.catalog, loaded_source, name, self.ingest_options)
        return PreparedJob(run, is_small, is_portable)


def _store_source(
    catalog: Catalog, source: LoadedSource, name: str, options: IngestOptions, resources: Resources
) -> str:
    """Ingest ``source``, and return the name of its landscape."""
    return ingest_and_repair(catalog, resources, source, name, options).name


def ingest_batch(
    catalog: Catalog,
    resources: Resources,
    sources: Sequence[object],
    keywords: IngestKeywords,
    *,
    tags: Mapping[str, object] | None,
    on_outcome: Callable[[IngestOutcome], None] | None,
) -> list[IngestOutcome]:
    """Ingest each source under its default name. An expected error in one source does not stop the others.

    Args:
        catalog: The warehouse.
        resources: Its thread count also bounds the number of subprocesses.
        sources: Anything that ``load_source`` accepts.
        keywords: The options for every source.
        tags: The tags for every landscape.
        on_outcome: Called with each outcome as soon as it is known.

    Returns:
        The outcomes, in the order of ``sources``.

    Raises:
        SettingError: If a keyword or a tag is invalid for any source.
    """
    ingest_options, problem_options = parse_ingest_keywords(keywords)
    valid_tags = {} if tags is None else validate_tags(tags)
    requests = [IngestRequest(catalog, source, None, valid_tags, ingest_options, problem_options) for source in sources]
    return collect_outcomes(_iterate_outcomes(requests, resources), len(sources), "sources", resources, on_outcome)


def collect_outcomes(
    indexed_outcomes: Generator[tuple[int, IngestOutcome]],
    outcome_count: int,
    unit: str,
    resources: Resources,
    on_outcome: Callable[[IngestOutcome], None] | None,
) -> list[IngestOutcome]:
    """Report each of ``indexed_outcomes`` as progress in ``unit`` and to ``on_outcome``, and return them by index."""
    if on_outcome is not None and not callable(on_outcome):
        raise SettingError(f"on_outcome must be a function, not {on_outcome!r}.", "on_outcome")
    outcome_by_index = {}
    with resources.progress("Ingesting", outcome_count, unit) as advance, closing(indexed_outcomes):
        for index, outcome in indexed_outcomes:
            outcome_by_index[index] = outcome
            if on_outcome:
                on_outcome(outcome)
            advance(1)
    return [outcome_by_index[index] for index in range(outcome_count)]


def _iterate_outcomes(requests: list[IngestRequest], resources: Resources) -> Generator[tuple[int, IngestOutcome]]:
    """Ingest the sources, and yield the index and the outcome of each, in the order of completion."""
    specs = [SourceSpec(request.source, ProblemOptions()) for request in requests]
    source_count_by_name = Counter(spec.name for spec in specs)
    stored_source_by_name: dict[str | None, object] = {}

    def prepare_without_replacing(request: IngestRequest, name: str | None, resources: Resources) -> PreparedJob[str]:
        """Prepare a request that shares its default ``name``. One source of a batch must not replace another."""
        if name in stored_source_by_name:
            request = replace(request, ingest_options=replace(request.ingest_options, replace=False))
        return request.prepare(resources)

    jobs = []
    for request, spec in zip(requests, specs, strict=True):
        if source_count_by_name[spec.name] == 1:
            jobs.append(Job(request.prepare, is_portable=is_small_file(spec.path)))
        else:
            jobs.append(Job(partial(prepare_without_replacing, request, spec.name), is_portable=False))

    for result in run_jobs(jobs, resources):
        spec = specs[result.job_index]
        for warning in result.warnings:
            issue_warning(warning)
        if result.error is None:
            stored_source_by_name.setdefault(spec.name, spec.value)
        elif isinstance(result.error, NameConflictError) and spec.name in stored_source_by_name:
            advice = f"Rename one, or ingest this source separately with {format_option('name')}."
            result.error = NameConflictError(f"{stored_source_by_name[spec.name]} has the same name. {advice}", "name")
        yield result.job_index, IngestOutcome(spec.value, result.value, result.error)


def is_small_file(path: Path) -> bool:
    """Return whether ``path`` is a regular file that is small enough for a subprocess."""
    return os.path.isfile(path) and os.path.getsize(path) <= _MAX_SUBPROCESS_FILE_BYTES
