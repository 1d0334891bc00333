"""The Python API for one stored landscape."""

import os
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, Unpack, overload, override

from polyland.analysis.partial_summary import PartialSummary, read_partial_summary
from polyland.analysis.search.runtimes import Runtime
from polyland.analysis.summary import Barrier, Basin, Summary, read_summary, read_top_barriers, read_top_basins
from polyland.defaults import DEFAULT_BUDGET, DEFAULT_ESCAPE_DISTANCE, DEFAULT_RUNS
from polyland.errors import PolylandWarning, StoreError
from polyland.execution.resources import Resources
from polyland.options import ProblemKeywords
from polyland.problems.description import ProblemDescription
from polyland.repr_mixin import render_html_table
from polyland.store import views
from polyland.store.artifacts import SEARCH
from polyland.store.catalog import Catalog, LandscapeSnapshot, retry_on_concurrent_write
from polyland.store.database import Connection, Relation, SharedConnection, acquire_connection, open_connection
from polyland.store.schema import RECORD_VIEWS, VIEWS
from polyland.store.view_availability import format_missing_view_message, has_view_rows, is_view_stale
from polyland.validation import validate_bool, validate_choice, validate_escape_distance
lazy from polyland.analysis.explanation import Explanation, explain_policy
lazy from polyland.analysis.keyed_policies import build_keyed_policy
lazy from polyland.analysis.lookup.policy_lookup import evaluate_policies
lazy from polyland.analysis.search.runner import SearchOptions
lazy from polyland.analysis.stochastic.optima import StochasticOptimum, read_stochastic_optima
lazy from polyland.pipeline.artifacts import BuildContext, update_dependencies
lazy from polyland.pipeline.objective import Objective
lazy from polyland.pipeline.search import reload_problem
lazy from polyland.pipeline.stored_batch import analyse_by_name, read_runtimes_by_name, search_by_name
lazy from polyland.presentation.output import draw_figure, write_report
lazy from polyland.presentation.report_data import ReportData
lazy from polyland.presentation.view_models.notebook import build_landscape_table
lazy from polyland.problems.problem import Problem
lazy from polyland.spaces.keyed_policy import KeyedPolicy
lazy from polyland.store.output.export import ExportResult, export_views
lazy from polyland.store.output.graphml import export_graphs

_EXPORT_FORMATS = ("parquet", "csv", "graphml")


class _ViewProperty(property):
    """A read-only property that returns the view of the same name, restricted to the landscape.

    Tab completion evaluates every other kind of descriptor, and so would run a query or raise ``StoreError``.
    """

    def __set_name__(self, owner: type, name: str) -> None:
        self._view_name = name
        self.__doc__ = f"This landscape's rows of the view ``{name}``."

    @overload
    def __get__(self, landscape: None, owner: type, /) -> Self: ...

    @overload
    def __get__(self, landscape: Landscape, owner: type | None = None, /) -> Relation: ...

    @override
    def __get__(self, landscape: Landscape | None, owner: type | None = None, /) -> Self | Relation:
        if landscape is None:
            return self
        return landscape.get_view(self._view_name)


class Landscape:
    """A handle of a stored landscape. Every call reads the landscape as it is published at that time.

    Its tables are DuckDB relations, so ``.df()``, ``.pl()``, ``.arrow()`` and ``.fetchall()`` work on them.

    >>> maze = warehouse.ingest("maze-2")
    >>> maze.summary().best, len(maze.networks)
    (47.0, 4)
    """

    policies = _ViewProperty()
    neighbours = _ViewProperty()
    members = _ViewProperty()
    behaviours = _ViewProperty()
    distribution = _ViewProperty()
    networks = _ViewProperty()
    optimum = _ViewProperty()
    network_edges = _ViewProperty()
    basins = _ViewProperty()
    lon_edges = _ViewProperty()
    attraction = _ViewProperty()
    escape_edges = _ViewProperty()
    funnels = _ViewProperty()
    barriers = _ViewProperty()
    metrics = _ViewProperty()
    features = _ViewProperty()
    entries = _ViewProperty()
    estimates = _ViewProperty()
    neutrality_profile = _ViewProperty()
    sampled_optima = _ViewProperty()
    sampled_lon_edges = _ViewProperty()
    sampled_funnels = _ViewProperty()
    search_runs = _ViewProperty()

    def __init__(self, catalog: Catalog, resources: Resources, shared_connection: SharedConnection, name: str) -> None:
        self.name = name
        self._catalog = catalog
        self._resources = resources
        self._shared_connection = shared_connection
        self._bound_problem: Problem | None = None

    def __repr__(self) -> str:
        return f"<Landscape {self.name!r} in {self._catalog.root}>"

    def _repr_html_(self) -> str:
        """Render the problem, the summary and the notes, for a notebook."""
        snapshot = self.snapshot
        table = build_landscape_table(snapshot, self.summary())
        return render_html_table(table.title, table.rows)

    @property
    def snapshot(self) -> LandscapeSnapshot:
        """The landscape as it is published now."""
        return self._catalog.get_snapshot(self.name)

    @property
    def problem(self) -> ProblemDescription:
        """The description of the stored problem."""
        return self.snapshot.manifest.problem

    @property
    def tags(self) -> dict[str, str]:
        """The landscape's tags. ``Warehouse.tag`` changes them."""
        return dict(self.snapshot.manifest.tags)

    def bind_problem(self, problem: Problem) -> Self:
        """Keep ``problem`` for ``search`` if it is user code, which is not stored. Return this handle."""
        if problem.is_user_code:
            self._bound_problem = problem
        return self

    def _open_connection(self) -> Connection:
        """Open a new DuckDB connection."""
        return open_connection(self._catalog.root, self._resources)

    def _acquire_connection(self, table: str = "networks") -> Connection:
        """Acquire a DuckDB connection that suits a query over the rows of ``table``."""
        row_count = self.snapshot.manifest.count_rows(table)
        return acquire_connection(self._catalog.root, self._resources, row_count)

    def _get_snapshot_for_view(self, view_name: str) -> LandscapeSnapshot:
        """Return the published landscape, with a warning if its rows in the view ``view_name`` are stale."""
        snapshot = self.snapshot
        if is_view_stale(view_name, snapshot):
            warnings.warn(snapshot.staleness_message, PolylandWarning, stacklevel=1)
        return snapshot

    @retry_on_concurrent_write
    def get_view(self, name: str) -> Relation:
        """Return this landscape's rows of the view ``name``.

        Raises:
            SettingError: If there is no such view.
            StoreError: If the view needs records, and the landscape has none.
        """
        view_name = validate_choice("view", name, VIEWS)
        snapshot = self._get_snapshot_for_view(view_name)
        if view_name in RECORD_VIEWS and not has_view_rows(view_name, snapshot):
            raise StoreError(format_missing_view_message(view_name, [self.name]))
        connection = self._shared_connection.get_connection()
        return connection.sql(views.build_landscape_query(connection, snapshot, view_name))

    @retry_on_concurrent_write
    def summary(self) -> Summary | PartialSummary:
        """Return the best fitness, the counts of networks and LONNs, the distribution and the best networks.

        Without networks the counts are None, and ``best`` is the optimum only if ``is_proven``.
        """
        if self.snapshot.manifest.coverage.has_networks:
            return self.read_exact_summary()
        return read_partial_summary(self._get_snapshot_for_view("optimum").manifest)

    @retry_on_concurrent_write
    def read_exact_summary(self) -> Summary:
        """Return the summary of a complete landscape or a summit, or raise ``StoreError`` if there are no networks."""
        with self._acquire_connection() as connection:
            return read_summary(connection, self._get_snapshot_for_view("networks"))

    @retry_on_concurrent_write
    def read_top_basins(self) -> list[Basin]:
        """Return the basins of the best LONNs of an analysed landscape."""
        with self._acquire_connection() as connection:
            return read_top_basins(connection, self.snapshot)

    @retry_on_concurrent_write
    def read_top_barriers(self) -> list[Barrier]:
        """Return the barriers of the best LONNs of an analysed landscape."""
        with self._acquire_connection() as connection:
            return read_top_barriers(connection, self.snapshot)

    def analyse(self, *, escape_distance: int = DEFAULT_ESCAPE_DISTANCE) -> dict[str, str]:
        """Store the graph of networks, basins, LONs, funnels and metrics if necessary, and return what was omitted.

        Args:
            escape_distance: The maximum number of moves by which an escape edge perturbs a LONN.

        Returns:
            The reason for each result that was omitted, by the result's name, in alphabetical order.
        """
        return analyse_by_name(self._catalog, self.name, self._resources, validate_escape_distance(escape_distance))

    def _update_analysis(self) -> dict[str, str]:
        """Run ``analyse`` at the stored escape distance."""
        return analyse_by_name(self._catalog, self.name, self._resources)

    def search(
        self,
        algorithm: str | Sequence[str] = (),
        *,
        runs: int = DEFAULT_RUNS,
        budget: int = DEFAULT_BUDGET,
        seed: int = 0,
        target: float | None = None,
        source: object = None,
        **options: Unpack[ProblemKeywords],
    ) -> list[Runtime]:
        """Run search algorithms, store their runs, and return one summary for each algorithm.

        Args:
            algorithm: The name of one built-in algorithm, or of several. The default is all of them.
            runs: The number of runs of each algorithm.
            budget: The maximum number of evaluations in one run.
            seed: The same seed gives the same rows, whatever the number of workers.
            target: The fitness at which a run succeeds. The default is the optimum.
            source: The sampled function or environment, if it is your own code. The store does not hold code, so it
                is needed unless this handle is the one that ``Warehouse.sample`` returned.
            **options: With ``source``: the options with which ``Warehouse.sample`` defined the problem.

        Returns:
            The success rate and the expected evaluations of each algorithm that ran.
        """
        algorithms = [algorithm] if isinstance(algorithm, str) else algorithm
        search_options = SearchOptions(algorithms=algorithms, runs=runs, budget=budget, seed=seed, target=target)
        problem = reload_problem(self.snapshot, source, options, self._resources) or self._bound_problem
        return search_by_name(search_options, self._catalog, self.name, self._resources, problem)

    def runtimes(self) -> list[Runtime]:
        """Return the success rate and the expected evaluations of each algorithm that has stored runs."""
        return read_runtimes_by_name(self._catalog, self.name, self._resources)

    @retry_on_concurrent_write
    def explain(self, policy: object = None, *, reading: str | None = None) -> Explanation:
        """Describe one policy: its fitness, its network, its episode and its nearest optimum, or its gradient.

        Args:
            policy: A policy in a form that ``evaluate`` accepts, or a policy index. The default is the best known.
            reading: As for ``evaluate``.
        """
        with self._open_connection() as connection:
            return explain_policy(connection, self._get_snapshot_for_view("networks"), policy, reading)

    @retry_on_concurrent_write
    def get_policy(self, policy: object = None, *, reading: str | None = None, stochastic: bool = False) -> KeyedPolicy:
        """Return a policy as a callable dict from the environment's own observation to its own action.

        Args:
            policy: A policy in a form that ``explain`` accepts. The default is that of the view ``optimum``, which
                gives a warning unless it is proven optimal.
            reading: As for ``evaluate``.
            stochastic: Whether to give an array of probabilities by action index for each observation, as for a
                stochastic ``policy``. The default policy is then the stochastic one of ``optimum``.

        Raises:
            SettingError: If the landscape has no tabular model, or if no best policy is known.
        """
        is_stochastic = validate_bool("stochastic", stochastic)
        return build_keyed_policy(self._get_snapshot_for_view("networks"), policy, reading, is_stochastic)

    @retry_on_concurrent_write
    def stochastic_optima(self) -> list[StochasticOptimum]:
        """Return the distinct optima that ``optimise(stochastic=True)`` reached, best first, with their shares."""
        with self._acquire_connection() as connection:
            return read_stochastic_optima(connection, self._get_snapshot_for_view("search_runs"))

    def evaluate(self, policies: object, *, reading: str | None = None, encoding: str | None = None) -> Relation:
        """Return the fitness, regret and network of each of ``policies``, as a relation.

        Args:
            policies: Strings, an array of shape (policy_count, entry_count), a frame, or the ``Path`` of a file.
                For a tabular environment also a function or a dict from observation to action, or a list of those;
                or stochastic policies, as an array of shape (policy_count, entry_count, action_count).
            reading: ``letters``, ``indices`` or ``values``. It is needed only where two readings differ.
            encoding: The encoding of a text file. The default is UTF-8.

        Returns:
            A row for each policy, in order: its fitness, regret, the share that is better, its network, ``is_lonn``,
            what the regret is against, and the LONN in which hill climbing most probably ends.
        """
        if isinstance(policies, Iterator):
            # A retry after a concurrent write reads the policies again.
            policies = list(policies)
        return self._evaluate_with_retry(policies, reading, encoding)

    @retry_on_concurrent_write
    def _evaluate_with_retry(self, policies: object, reading: str | None, encoding: str | None) -> Relation:
        """Look up policies that can be read more than once."""
        largest_table = "policies" if self.snapshot.manifest.has_records else "behaviours"
        with self._acquire_connection(largest_table) as connection:
            snapshot = self._get_snapshot_for_view("networks")
            result_table = evaluate_policies(connection, snapshot, policies, reading, encoding)
        return self._shared_connection.get_connection().from_arrow(result_table)

    @retry_on_concurrent_write
    def objective(
        self,
        algorithm: str = "own",
        *,
        budget: int = DEFAULT_BUDGET,
        target: float | None = None,
        reading: str | None = None,
    ) -> Objective:
        """Create a fitness function that counts the evaluations of your own optimiser, and stores its runs.

        Args:
            algorithm: The name under which the runs are stored. They replace earlier runs of that name.
            budget: The maximum number of evaluations in one run.
            target: The fitness at which a run succeeds. The default is the optimum.
            reading: As for ``evaluate``.
        """
        update_dependencies(SEARCH, BuildContext(self._catalog, self._resources), self.snapshot)
        return Objective(
            self._catalog,
            self._resources,
            self.name,
            algorithm=algorithm,
            budget=budget,
            target=target,
            reading=reading,
        )

    @retry_on_concurrent_write
    def plot(
        self, kind: str, path: str | os.PathLike[str] | None = None, *, ax: Any = None, policy: object = None
    ) -> Any:
        """Draw one figure, and analyse the landscape first if the figure needs that.

        Args:
            kind: The kind of figure, such as ``distribution``, ``lon`` or ``policy``.
            path: A PNG, SVG or PDF file to write.
            ax: The matplotlib axes to draw on. The default is a new figure.
            policy: The policy for the kinds ``policy`` and ``gradient``. The default is a best one.

        Returns:
            ``path`` as a ``Path`` or, without a path, the matplotlib figure, whose ``caption`` describes it.
        """
        output_path = None if path is None else Path(path)
        report_data = replace(self._create_report_data(), policy=policy)
        figure = draw_figure(report_data, kind, output_path, ax)
        return figure if output_path is None else output_path

    @retry_on_concurrent_write
    def report(self, path: str | os.PathLike[str], *others: Landscape) -> Path:
        """Analyse the landscape, write one offline HTML page to ``path``, and return the path.

        With ``others``, the page also covers those landscapes and compares them.
        """
        report_data = [landscape._create_report_data() for landscape in (self, *others)]
        return write_report(report_data, Path(path))

    def _create_report_data(self) -> ReportData:
        """Create the lazily evaluated input of the figures and of the HTML page."""
        return ReportData(self._catalog, self.name, self._resources)

    @retry_on_concurrent_write
    def export(
        self, folder: str | os.PathLike[str], format: str = "parquet", views: str | Sequence[str] = ()
    ) -> ExportResult:
        """Write one file per view, and return what was written. No existing file is overwritten.

        Args:
            folder: The output directory.
            format: ``parquet``, ``csv`` or ``graphml``. ``graphml`` writes the graph of networks and the LONs
                instead, and analyses the landscape first if necessary.
            views: The name of one view, or of several. The default is all that the landscape has.

        Returns:
            The paths of the files, and a note for each view that was omitted.
        """
        view_names = [views] if isinstance(views, str) else views
        file_format = validate_choice("format", format, _EXPORT_FORMATS)
        output_directory = Path(folder)
        progress = self._resources.progress
        with self._open_connection() as connection:
            if file_format == "graphml":
                self._update_analysis()
                return export_graphs(connection, self.snapshot, output_directory, view_names, progress)
            return export_views(connection, self.snapshot, output_directory, file_format, view_names, progress)
