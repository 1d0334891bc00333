"""The methods of ``Warehouse`` that store a problem."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace as replace_fields
from typing import Unpack

from polyland.defaults import DEFAULT_STARTS, DEFAULT_TIME_LIMIT_SECONDS
from polyland.environments import builtin
from polyland.errors import SettingError, format_option
from polyland.execution.resources import Resources
from polyland.landscape import Landscape
from polyland.options import PROBLEM_OPTIONS, OptionDeclaration, ProblemKeywords, ProblemOptions, expand_signature
from polyland.pipeline.options import INGEST_OPTIONS, IngestKeywords, OptimiseKeywords, parse_ingest_keywords
from polyland.pipeline.tagging import load_tagged_source
from polyland.validation import validate_bool, validate_finite_number, validate_integer, validate_type
from polyland.warehouse.base import WarehouseBase
lazy from polyland.analysis.paper import Comparison, compare_with_paper
lazy from polyland.analysis.sampled_lon.options import parse_lon_options
lazy from polyland.pipeline.artifacts import ingest_and_repair, optimise_and_repair, sample_and_ingest_table
lazy from polyland.pipeline.batch import IngestOutcome, ingest_batch
lazy from polyland.pipeline.publishing import resolve_landscape_name
lazy from polyland.pipeline.sweep import Sweep, run_sweep
lazy from polyland.readers.loader import load_source
lazy from polyland.routes.behaviours.precompilation import precompile_in_background

_MAX_UNCONTRACTED_POLICY_COUNT = 3**8
"""Up to this size, ``paper`` contracts nothing in a kernel, so that the networks come from the SQL query alone."""


def _expose_options[Method: Callable[..., object]](*declarations: OptionDeclaration) -> Callable[[Method], Method]:
    """Return a decorator that lists a method's ``**options`` in its signature, for ``help`` and tab completion.

    The decorator evaluates the method's annotations, so none of them may be imported lazily.
    """

    def decorate_method(method: Method) -> Method:
        """Set the signature of ``method``, and return it."""
        expand_signature(method, "options", [declaration.to_parameter() for declaration in declarations])
        return method

    return decorate_method


class IngestMethods(WarehouseBase):
    """Ingests, sweeps, optimises and samples problems."""

    @_expose_options(*INGEST_OPTIONS.values(), *PROBLEM_OPTIONS.values())
    def ingest(
        self,
        source: object,
        name: str | None = None,
        *,
        tags: Mapping[str, object] | None = None,
        workers: int | None = None,
        cluster: str | None = None,
        **options: Unpack[IngestKeywords],
    ) -> Landscape:
        """Evaluate a problem, and store its distribution, networks and LONNs.

        With no options it stores what its predicted work allows: the complete landscape, else the summit, else the
        optimum and estimates. The last two give a ``PolylandWarning``.

        Only what is missing, stale or corrupt is computed. Results of ``analyse``, ``sample`` and ``search`` that are
        stale or corrupt are then rebuilt with their stored settings.

        Args:
            source: A built-in name, a path, "gym:ID", the text of a map, an environment, a table or a function.
            name: The landscape's name. The default is the built-in name, the file stem or the Gymnasium id.
            tags: The values by key to add to the landscape's tags. They are no part of the problem's identity.
            workers: The number of threads for this call.
            cluster: The address of a Dask scheduler, which then evaluates the records.
            **options: The options of ``polyland ingest --help``, such as ``horizon``, ``floor`` and ``replace``.
                ``route`` is ``--from``, and ``set`` is a dict.

        Raises:
            PolylandError: If the source or an option is invalid, the job exceeds a limit, or the name holds another
                problem and ``replace`` is not set.
        """
        resources = self._override_resources(workers, cluster)
        ingest_options, problem_options = parse_ingest_keywords(options)
        loaded_source = load_tagged_source(source, problem_options, tags, resources)
        landscape_name = resolve_landscape_name(loaded_source, name)
        snapshot = ingest_and_repair(self._catalog, resources, loaded_source, landscape_name, ingest_options)
        return self._create_landscape(snapshot.name)

    def ingest_many(
        self,
        sources: Iterable[object],
        *,
        sweep: Mapping[str, Iterable[object]] | None = None,
        tags: Mapping[str, object] | None = None,
        workers: int | None = None,
        cluster: str | None = None,
        on_outcome: Callable[[IngestOutcome], None] | None = None,
        **options: Unpack[IngestKeywords],
    ) -> list[IngestOutcome]:
        """Ingest each source under its default name, and return the outcomes. A failure does not stop the others.

        Many small files are distributed over subprocesses. Even with ``replace=True``, a source never replaces an
        earlier source of the same call.

        Args:
            sources: Sources that have a default name: built-in names, paths or "gym:ID".
            sweep: The values by key, as for the method ``sweep``. Each source then gets every combination.
            tags: As for ``ingest``.
            workers: The number of threads, or of subprocesses, for this call.
            cluster: As for ``ingest``.
            on_outcome: Called with each outcome as soon as it is known.
            **options: As for ``ingest``. They apply to every source.

        Returns:
            One outcome for each source, in order: its ``source``, and the landscape's ``name`` or the ``error``.

        Raises:
            SettingError: If an argument is invalid for any source. Nothing has been stored then.
        """
        if isinstance(sources, str | os.PathLike):
            sources = [sources]
        validate_type("sources", sources, Iterable, "a list of names or paths")
        resources = self._override_resources(workers, cluster)
        if sweep is None:
            return ingest_batch(self._catalog, resources, list(sources), options, tags=tags, on_outcome=on_outcome)
        arguments = Sweep(sources=list(sources), grid=sweep, name_prefix=None, tags=tags, keywords=options)
        return run_sweep(self._catalog, resources, arguments, on_outcome)

    def sweep(
        self,
        source: object,
        grid: Mapping[str, Iterable[object]],
        name: str | None = None,
        *,
        tags: Mapping[str, object] | None = None,
        workers: int | None = None,
        cluster: str | None = None,
        on_outcome: Callable[[IngestOutcome], None] | None = None,
        **options: Unpack[IngestKeywords],
    ) -> list[IngestOutcome]:
        """Ingest one tagged landscape for each combination of values. A failure does not stop the others.

        Args:
            source: As for ``ingest``.
            grid: The values by key, such as ``{"slip": [0, 0.1]}``. A key is an option of ``ingest`` or a ``set`` key.
            name: The start of the names, as in ``cheese-slip=0.1``. The default is as for ``ingest``.
            tags: Further tags for every landscape.
            workers: The number of threads, or of subprocesses, for this call.
            cluster: The address of a Dask scheduler, whose workers then ingest whole combinations.
            on_outcome: Called with each outcome as soon as it is known.
            **options: As for ``ingest``. They apply to every combination.

        Returns:
            One outcome for each combination, in order: its ``combination``, and the ``name`` or the ``error``.

        Raises:
            PolylandError: If an argument is invalid, or no combination can be loaded. Nothing has been stored then.
        """
        arguments = Sweep(sources=[source], grid=grid, name_prefix=name, tags=tags, keywords=options)
        return run_sweep(self._catalog, self._override_resources(workers, cluster), arguments, on_outcome)

    def _override_resources(self, workers: int | None, cluster: str | None) -> Resources:
        """Return the warehouse's resources with the settings of one call."""
        if workers is None:
            workers = self._resources.workers
        return replace_fields(self._resources, workers=workers, cluster=cluster)

    @_expose_options(*PROBLEM_OPTIONS.values())
    def optimise(
        self,
        source: object,
        name: str | None = None,
        *,
        time_limit: float = DEFAULT_TIME_LIMIT_SECONDS,
        stochastic: bool = False,
        starts: int | None = None,
        replace: bool = False,
        tags: Mapping[str, object] | None = None,
        workers: int | None = None,
        on_progress: Callable[[float, float], None] | None = None,
        **options: Unpack[OptimiseKeywords],
    ) -> Landscape:
        """Search for the best policy, and store it with a bound on the optimum, in the view ``optimum``.

        A rerun starts from the stored policy, and never stores a worse policy or bound. After Ctrl-C, the best policy
        so far is stored, and the call returns with a warning.

        Args:
            source: As for ``ingest``, but it must have a tabular model or be a table. A table is ingested.
            name: As for ``ingest``.
            time_limit: The seconds after which the search stops.
            stochastic: Whether to search all stochastic policies too, by gradient ascent. The best is a second row.
            starts: The number of random starts of that search. The default is 100.
            replace: Whether another problem under the name may be replaced.
            tags: As for ``ingest``.
            workers: The number of threads for this call.
            on_progress: Called during the search, a few times a second, with the best fitness and the bound.
            **options: The options of ``ingest`` that define the problem.

        Raises:
            PolylandError: If the source or an option is invalid, or the name holds another problem.
        """
        time_limit_seconds = validate_finite_number("time_limit", time_limit)
        if time_limit_seconds < 0:
            raise SettingError(f"{format_option('time_limit')} must be at least 0, not {time_limit}.", "time_limit")
        validate_bool("replace", replace)
        start_count = None
        if validate_bool("stochastic", stochastic):
            start_count = DEFAULT_STARTS if starts is None else validate_integer("starts", starts)
        elif starts is not None:
            raise SettingError(f"{format_option('starts')} needs {format_option('stochastic', True)}.", "starts")
        if on_progress is not None and not callable(on_progress):
            raise SettingError(f"on_progress must be a function, not {on_progress!r}.", "on_progress")
        resources = self._override_resources(workers, None)
        problem_options = ProblemOptions.from_keywords(options)
        loaded_source = load_tagged_source(source, problem_options, tags, resources)
        snapshot = optimise_and_repair(
            self._catalog,
            resources,
            loaded_source,
            resolve_landscape_name(loaded_source, name),
            time_limit_seconds=time_limit_seconds,
            may_replace=replace,
            on_progress=on_progress,
            start_count=start_count,
        )
        return self._create_landscape(snapshot.name)

    @_expose_options(*PROBLEM_OPTIONS.values())
    def sample(
        self,
        source: object,
        name: str | None = None,
        *,
        samples: int | None = None,
        lon_runs: int | None = None,
        lon_stall: int | None = None,
        lon_drift: int | None = None,
        escape_distance: int | None = None,
        seed: int = 0,
        replace: bool = False,
        tags: Mapping[str, object] | None = None,
        **options: Unpack[ProblemKeywords],
    ) -> Landscape:
        """Estimate a problem's fitness distribution or its local optima network, and store the estimates.

        Args:
            source: As for ``ingest``, but a table needs ``lon_runs``, and is then ingested too.
            name: As for ``ingest``.
            samples: The number of policies to draw. The default is 100,000, or fewer for a slow task.
            lon_runs: The number of runs of iterated local search for a sampled LON. With it, the distribution is
                estimated only if ``samples`` is given too.
            lon_stall: The consecutive climbs without an improvement after which a run ends. The default is 100.
            lon_drift: The consecutive neutral moves after which a climb ends. The default is 200.
            escape_distance: The maximum number of moves in a perturbation. The default is 2.
            seed: The same seed gives the same rows, whatever the number of workers.
            replace: Whether another problem under the name may be replaced.
            tags: As for ``ingest``.
            **options: The options of ``ingest`` that define the problem.

        Raises:
            PolylandError: If the source or an option is invalid, or the name holds another problem.
        """
        lon_options = parse_lon_options(lon_runs, lon_stall, lon_drift, escape_distance, seed)
        problem_options = replace_fields(ProblemOptions.from_keywords(options), sample_seed=seed)
        loaded_source = load_tagged_source(source, problem_options, tags, self._resources)
        landscape_name = resolve_landscape_name(loaded_source, name)
        snapshot = sample_and_ingest_table(
            self._catalog,
            self._resources,
            loaded_source,
            landscape_name,
            sample_count=samples,
            seed=seed,
            lon_options=lon_options,
            may_replace=replace,
        )
        return self[snapshot.name].bind_problem(loaded_source.problem)

    def paper(self, *, records: bool = False, replace: bool = False) -> list[Comparison]:
        """Ingest the instances of Stapelberg and Malan (2019) and gridworld-full, and reproduce Tables 1 to 4.

        Args:
            records: Whether the two instances of 4^18 policies also take the records route.
            replace: Whether other problems under the instances' names may be replaced.

        Returns:
            For each published figure, its comparison with the computed one.
        """
        policy_count_by_name = {}
        for name in builtin.PAPER_PROBLEM_NAMES:
            policy_count_by_name[name] = load_source(name, ProblemOptions()).problem.space.size

        route = "records" if records else None
        result_by_name = {}
        # The small instances come first, while the kernels for the large ones compile.
        with precompile_in_background(self._resources):
            for name in sorted(policy_count_by_name, key=lambda name: policy_count_by_name[name]):
                part_size = 1 if policy_count_by_name[name] <= _MAX_UNCONTRACTED_POLICY_COUNT else None
                landscape = self.ingest(name, route=route, part_size=part_size, replace=replace)
                result_by_name[name] = (landscape.problem, landscape.read_exact_summary())
        self.ingest(builtin.FULL_GRIDWORLD_NAME, replace=replace)
        return compare_with_paper({name: result_by_name[name] for name in builtin.PAPER_PROBLEM_NAMES})
