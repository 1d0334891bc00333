"""Runs search algorithms on a stored landscape, and publishes the runs."""

import warnings
from dataclasses import replace

from polyland.analysis.search.problem_builder import SearchProblemBuilder
from polyland.analysis.search.runner import SearchOptions, run_algorithm
from polyland.analysis.search.runtimes import ALGORITHMS, get_algorithm_sort_key
from polyland.arrow_arrays import Columns
from polyland.errors import PolylandWarning, SettingError, StoreError, format_option
from polyland.execution.pool import open_thread_pool
from polyland.execution.resources import Resources
from polyland.options import ProblemKeywords, ProblemOptions
from polyland.pipeline import publishing
from polyland.problems.problem import Problem
from polyland.readers.loader import load_source
from polyland.store import parquet, writing
from polyland.store.artifacts import SEARCH
from polyland.store.catalog import Catalog, LandscapeSnapshot
from polyland.store.details import SearchSettings
from polyland.store.files import DataFile, Stage, check_file_integrity

type SettingsByAlgorithm = dict[str, SearchSettings]


def search_landscape(
    catalog: Catalog, resources: Resources, name: str, options: SearchOptions | None, problem: Problem | None = None
) -> LandscapeSnapshot:
    """Run search algorithms on the landscape ``name``. An algorithm's new runs replace its stored ones.

    If the stored runs are stale or corrupt, the other built-in algorithms are rerun with their stored settings. With
    ``options=None``, only that repair runs. ``problem`` is needed if it is code that the store lacks.

    Returns:
        The landscape as published.
    """
    with (
        publishing.edit_landscape(catalog, name, resources.progress) as (snapshot, stage),
        open_thread_pool(resources) as pool,
    ):
        settings_by_algorithm, file_by_algorithm = read_stored_runs(snapshot)
        if problem is not None and not problem.matches_digest(snapshot.manifest.problem.digest, is_stale=False):
            raise StoreError(f"'{snapshot.name}' holds another problem. Give the source and options that sample had.")
        requests = [options] if options else []
        if SEARCH.needs_rebuild(snapshot):
            requests += _list_reruns(settings_by_algorithm, options)

        for request in requests:
            problem_builder = SearchProblemBuilder(snapshot, request.target, request.budget, problem)
            for algorithm in request.algorithms:
                runs = run_algorithm(problem_builder, algorithm, request, pool)
                file_by_algorithm[algorithm] = _write_runs(stage, algorithm, runs)
                settings_by_algorithm[algorithm] = {
                    "runs": request.runs,
                    "budget": request.budget,
                    "seed": request.seed,
                    "target": problem_builder.target,
                }
        return publish_runs(snapshot, stage, settings_by_algorithm, file_by_algorithm, mark_current=True)


def reload_problem(
    snapshot: LandscapeSnapshot, source: object, keywords: ProblemKeywords, resources: Resources
) -> Problem | None:
    """Load ``source`` as ``sample`` did for this landscape, or return None if there is no source.

    Raises:
        SettingError: If there are ``keywords`` without a source.
    """
    problem_options = ProblemOptions.from_keywords(keywords)
    if source is None:
        if problem_options != ProblemOptions():
            raise SettingError(f"The options that define a problem need {format_option('source')}.", "source")
        return None
    details = snapshot.manifest.details
    sample_details = details.get("sample") or details.get("sampled_lon")
    problem_options = replace(problem_options, sample_seed=sample_details["seed"] if sample_details else 0)
    return load_source(source, problem_options, resources.progress, resources.limits).problem


def _list_reruns(settings_by_algorithm: SettingsByAlgorithm, options: SearchOptions | None) -> list[SearchOptions]:
    """Return the stored options of each built-in algorithm that ``options`` does not run anyway."""
    requested_algorithms = options.algorithms if options else ()
    reruns = []
    for algorithm, settings in settings_by_algorithm.items():
        if algorithm in ALGORITHMS and algorithm not in requested_algorithms:
            reruns.append(SearchOptions.from_json(algorithm, settings))
    return reruns


def _write_runs(stage: Stage, algorithm: str, runs: Columns) -> DataFile:
    """Write the runs of a built-in algorithm as its part of the table ``search_runs``."""
    part_index = ALGORITHMS.index(algorithm)
    return stage.write_file("search_runs", lambda path: parquet.write_row_groups(path, [runs]), part_index)


def read_stored_runs(snapshot: LandscapeSnapshot) -> tuple[SettingsByAlgorithm, dict[str, DataFile]]:
    """Return the settings and the file of each algorithm that has stored runs, as new dictionaries.

    The runs of a user's optimiser cannot be recomputed, so a corrupt file of those is dropped with a warning.
    """
    settings_by_algorithm = dict(snapshot.manifest.details.get("search", {}))
    algorithms = sorted(settings_by_algorithm, key=get_algorithm_sort_key)
    files = snapshot.manifest.tables.get("search_runs", [])
    file_by_algorithm = {}
    for algorithm, file in zip(algorithms, files, strict=True):
        if algorithm not in ALGORITHMS and check_file_integrity(snapshot.directory, file):
            warnings.warn(f"The runs of '{algorithm}' were corrupt, and are dropped.", PolylandWarning, stacklevel=1)
            del settings_by_algorithm[algorithm]
        else:
            file_by_algorithm[algorithm] = file
    return settings_by_algorithm, file_by_algorithm


def publish_runs(
    snapshot: LandscapeSnapshot,
    stage: Stage,
    settings_by_algorithm: SettingsByAlgorithm,
    file_by_algorithm: dict[str, DataFile],
    *,
    mark_current: bool,
) -> LandscapeSnapshot:
    """Publish the complete set of a landscape's search runs. The caller holds the landscape's lock.

    Args:
        snapshot: The landscape as read under the lock.
        stage: The stage that holds the new files.
        settings_by_algorithm: The settings of every algorithm to keep.
        file_by_algorithm: The file of every algorithm to keep.
        mark_current: Whether every run is now of this release. Otherwise stale runs stay marked as stale.

    Returns:
        The landscape as published.
    """
    algorithms = sorted(file_by_algorithm, key=get_algorithm_sort_key)
    files = [file_by_algorithm[algorithm] for algorithm in algorithms]
    manifest = snapshot.manifest.add_tables({"search_runs": files}, {"search": settings_by_algorithm})
    if not files:
        manifest = manifest.remove_tables("search_runs")
    if mark_current:
        manifest = manifest.mark_current(SEARCH.name)
    return writing.publish_manifest(snapshot.name, stage, manifest)
