"""The summary statistics of a landscape, which ``list``, ``show`` and the report display."""

import json
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, override

from polyland.execution.resources import Resources
from polyland.repr_mixin import ReprMixin
from polyland.spaces.counts import parse_count
from polyland.store.best_policy import find_searched_best_policy
from polyland.store.catalog import CatalogEntry, LandscapeSnapshot
from polyland.store.coverage import Coverage
from polyland.store.database import Connection, Relation, load_sql, open_connection, quote_literal, run_sql
from polyland.store.details import EstimatedBinJson
from polyland.store.manifest import Manifest
from polyland.store.schema import GLOBAL_OPTIMUM_NOTE, NO_EQUAL_LONN_NOTE
from polyland.store.views import create_landscape_views, create_views

TOP_NETWORK_COUNT = 25
"""The number of best networks, basins or barriers in a summary table."""
MAX_UNBINNED_LEVELS = 40
"""A distribution with more rows than this is displayed in ``BIN_COUNT`` equal-width bins."""
BIN_COUNT = 20
MIN_EFFECTIVE_SAMPLES = 30
"""With fewer effective samples than this, an estimate has no confidence interval."""

_OVERVIEW_COUNT_COLUMNS = {
    "landscape": "VARCHAR",
    "best_fitness": "DOUBLE",
    "networks": "BIGINT",
    "lonns": "BIGINT",
    "unproven_fitness": "DOUBLE",
}


class DistributionBin(NamedTuple):
    """A row of the exact distribution or, above ``MAX_UNBINNED_LEVELS`` rows, a bin of rows."""

    lowest: float
    highest: float
    outcome: str
    size: int


class EstimatedBin(NamedTuple):
    """A row of the estimated distribution or, above ``MAX_UNBINNED_LEVELS`` rows, a bin of rows."""

    lowest: float
    highest: float
    outcome: str
    share: float
    interval: list[float] | None
    """The bounds of the share's 95% confidence interval, or None if there are too few effective samples."""

    @classmethod
    def from_json(cls, values: EstimatedBinJson) -> EstimatedBin:
        """Read a bin from a manifest. The keys are part of the storage format."""
        return cls(
            lowest=values["lowest"],
            highest=values["highest"],
            outcome=values["outcome"],
            share=values["share"],
            interval=values["interval"],
        )


class ProfilePoint(NamedTuple):
    """The estimated neutrality at one step size, with the bounds of its 95% confidence interval."""

    step: float
    neutrality: float
    low: float
    high: float


class Network(NamedTuple):
    """A row of the ``networks`` view."""

    number: int
    fitness: float
    size: int
    completing_share: float | None
    is_lonn: bool
    is_global: bool
    representative: str
    """The network's smallest policy."""


class Basin(NamedTuple):
    """A LONN and its basin. ``reach`` and ``expected_size`` are None if the analysis omitted them."""

    network: int
    fitness: float
    is_global: bool
    size: int
    reach: int | None
    expected_size: float | None


class Barrier(NamedTuple):
    """A LONN and its row of the ``barriers`` view."""

    network: int
    fitness: float
    saddle: float | None
    """The best fitness at which the LONN is connected to a better one."""
    joins: int | None
    """The network number of its parent in the barrier tree."""
    note: str | None
    """The reason why ``saddle`` is None."""
    equal_saddle: float | None
    """The best fitness at which the LONN is connected to another of equal fitness."""
    equal_joins: int | None
    """The lowest number of such a LONN."""
    equal_note: str | None
    """The reason why ``equal_saddle`` is None. A stale analysis may have neither."""

    @property
    def has_equal(self) -> bool:
        """Whether another LONN is known to have the same fitness."""
        return self.equal_saddle is not None or self.equal_note not in (None, NO_EQUAL_LONN_NOTE)

    @property
    def is_global(self) -> bool:
        """Whether the LONN is a global optimum."""
        return self.note == GLOBAL_OPTIMUM_NOTE


class SampledOptimum(NamedTuple):
    """A row of the ``sampled_optima`` view."""

    optimum: int
    policy: str
    fitness: float
    visit_count: int
    is_on_plateau: bool


class MetricRow(NamedTuple):
    """A row of the ``metrics`` view. ``note`` gives the reason why ``value`` is None."""

    name: str
    value: float | None
    stderr: float | None
    note: str | None
    is_exact: bool


class OverviewRow(NamedTuple):
    """A row of ``query_overview``, in column order. A landscape without networks has None for its counts."""

    landscape: str
    kind: str
    size_exact: str
    direction: str
    neighbourhood: str
    horizon: int | None
    has_records: bool
    is_estimated: bool
    best_fitness: float | None
    """None unless the optimum is proven."""
    network_count: int | None
    lonn_count: int | None
    is_stale: bool
    coverage_kind: str
    floor: float | None
    best_found: float | None
    """The fitness of the best known policy, proven or not."""
    is_slice: bool


@dataclass(frozen=True, repr=False)
class Summary(ReprMixin):
    """The distribution, the best networks and the modality of a complete landscape or a summit."""

    display_title = "Summary"
    is_proven: ClassVar[bool] = True
    gap: ClassVar[float] = 0.0

    bins: list[DistributionBin]
    is_binned: bool
    """Whether a bin may hold several levels. Otherwise each is one level and outcome."""
    level_count: int
    top_networks: list[Network]
    """The best networks, best first. If the list is truncated, it still has the best LONNs and the largest network."""
    networks: int
    lonns: int
    global_optima: int
    coverage: Coverage
    below_floor_size: int
    """The number of policies below a summit's floor. They are in no bin."""
    best_size: int
    """The number of policies with the best fitness, whether or not they complete."""

    @override
    def get_repr_fields(self) -> dict[str, str]:
        qualifier = self.coverage.count_qualifier
        return {
            "coverage": self.coverage.label,
            "best": f"{self.best:.12g}",
            "networks": f"{self.networks:,}{qualifier}",
            "LONNs": f"{self.lonns:,}{qualifier}",
            "global optima": f"{self.global_optima:,}{qualifier}",
        }

    @property
    def best(self) -> float:
        """The best fitness."""
        return self.top_networks[0].fitness

    @property
    def policy(self) -> str:
        """The smallest optimal policy."""
        return self.top_networks[0].representative

    @property
    def bound(self) -> float:
        """The bound on the optimum, which is the optimum itself."""
        return self.best

    @property
    def has_no_completing_policy(self) -> bool:
        """Whether every policy in ``bins`` is non-completing."""
        return all(fitness_bin.outcome == "non-completing" for fitness_bin in self.bins)


def read_summary(connection: Connection, snapshot: LandscapeSnapshot) -> Summary:
    """Read the summary of a landscape.

    Raises:
        StoreError: The landscape has no networks.
    """
    coverage = snapshot.manifest.coverage
    coverage.require_networks(snapshot.name)
    create_landscape_views(connection, snapshot, ["distribution", "networks"])

    is_binned = snapshot.manifest.count_rows("distribution") > MAX_UNBINNED_LEVELS
    bins = _read_distribution_bins(connection, BIN_COUNT if is_binned else None)
    below_floor_size = 0
    if bins[-1].outcome == "below-floor":
        below_floor_size = bins.pop().size

    top_networks = _read_top_networks(connection)
    (counts_row,) = run_sql(connection, "summary/counts")
    _landscape, level_count, network_count, lonn_count, global_optimum_count, _best_fitness, best_size_exact = (
        counts_row
    )
    return Summary(
        bins=bins,
        is_binned=is_binned,
        level_count=level_count,
        top_networks=top_networks,
        networks=network_count,
        lonns=lonn_count,
        global_optima=global_optimum_count,
        coverage=coverage,
        below_floor_size=below_floor_size,
        best_size=parse_count(best_size_exact),
    )


def _read_distribution_bins(connection: Connection, bin_count: int | None) -> list[DistributionBin]:
    """Read the ``distribution`` view, best first. If ``bin_count`` is None, each level is its own bin."""
    return [
        DistributionBin(lowest=lowest, highest=highest, outcome=outcome, size=parse_count(size_exact))
        for lowest, highest, outcome, size_exact in run_sql(connection, "summary/bins", bin_count=bin_count)
    ]


def _read_top_networks(connection: Connection) -> list[Network]:
    """Read the best networks, the best LONNs and the largest network from the ``networks`` view."""
    rows = run_sql(connection, "summary/networks", network_count=TOP_NETWORK_COUNT, lonn_count=TOP_NETWORK_COUNT // 2)
    return [
        Network(
            number=number,
            fitness=fitness,
            size=parse_count(size_exact),
            completing_share=completing_share,
            is_lonn=is_lonn,
            is_global=is_global,
            representative=representative,
        )
        for number, _level, fitness, size_exact, completing_share, is_lonn, is_global, representative in rows
    ]


def read_top_basins(
    connection: Connection, snapshot: LandscapeSnapshot, row_limit: int = TOP_NETWORK_COUNT
) -> list[Basin]:
    """Read the basins of the ``row_limit`` best LONNs of an analysed landscape."""
    create_landscape_views(connection, snapshot, ["networks", "basins"])
    rows = run_sql(connection, "summary/basins", row_limit=row_limit)
    return [
        Basin(
            network=network,
            fitness=fitness,
            is_global=is_global,
            size=parse_count(size_exact),
            reach=None if reach_exact is None else parse_count(reach_exact),
            expected_size=expected_size,
        )
        for network, fitness, is_global, size_exact, reach_exact, expected_size in rows
    ]


def read_top_barriers(connection: Connection, snapshot: LandscapeSnapshot) -> list[Barrier]:
    """Read the barriers of the best LONNs. The list is empty if the landscape has no ``barriers`` table."""
    if "barriers" not in snapshot.manifest.tables:
        return []
    create_landscape_views(connection, snapshot, ["networks", "barriers"])
    rows = run_sql(connection, "summary/barriers", row_limit=TOP_NETWORK_COUNT)
    return [Barrier(*row) for row in rows]


def read_top_sampled_optima(optima_view: Relation) -> list[SampledOptimum]:
    """Read the best rows of one landscape's ``sampled_optima`` view."""
    best_rows = optima_view.filter(f"optimum <= {TOP_NETWORK_COUNT}").order("optimum")
    return [SampledOptimum(*row) for row in best_rows.project(", ".join(SampledOptimum._fields)).fetchall()]


def read_metric_rows(metrics_view: Relation, method: str) -> list[MetricRow]:
    """Read the rows of one landscape's ``metrics`` view whose ``method``, "exact" or "sampled", matches."""
    return [
        MetricRow(name=name, value=value, stderr=stderr, note=note, is_exact=method == "exact")
        for _landscape, name, value, row_method, stderr, note in metrics_view.fetchall()
        if row_method == method
    ]


def read_estimated_bins(manifest: Manifest) -> list[EstimatedBin]:
    """Read the estimated distribution, best first, from the manifest of a sampled landscape."""
    return [EstimatedBin.from_json(values) for values in manifest.details["sample"]["bars"]]


def read_neutrality_profile(manifest: Manifest) -> list[ProfilePoint]:
    """Read the neutrality profile from a manifest. The list is empty unless continuous weights were sampled."""
    sample_details = manifest.details.get("sample")
    rows = sample_details.get("profile", []) if sample_details else []
    return [
        ProfilePoint(step=row["step"], neutrality=row["neutrality"], low=row["low"], high=row["high"]) for row in rows
    ]


def query_overview(connection: Connection, entries: Sequence[CatalogEntry]) -> Relation:
    """Return a relation on ``connection`` with one ``OverviewRow`` per landscape in ``entries``."""
    snapshots = [entry for entry in entries if isinstance(entry, LandscapeSnapshot)]
    counts_json = json.dumps(_read_overview_counts(snapshots))
    structure_json = json.dumps([_OVERVIEW_COUNT_COLUMNS])
    create_views(connection, entries, ["landscapes"])
    count_rows = f"from_json({quote_literal(counts_json)}, {quote_literal(structure_json)})"
    overview_query = load_sql("summary/overview")
    return connection.sql(f"WITH counts AS (SELECT unnest({count_rows}, recursive := true)) FROM ({overview_query})")


def _read_overview_counts(snapshots: Sequence[LandscapeSnapshot]) -> list[dict[str, Any]]:
    """Read the best fitness and the network counts of each landscape.

    They come from the manifests. Only manifests of format 1 lack them, and their ``networks`` tables are read instead.
    """
    rows_by_name = {}
    format_1_snapshots = []
    for snapshot in snapshots:
        details = snapshot.manifest.details
        rows_by_name[snapshot.name] = {"landscape": snapshot.name, **details.get("ingest", {})}
        if not snapshot.manifest.coverage.has_networks:
            rows_by_name[snapshot.name] |= _read_searched_fitness(snapshot.manifest)
        elif "ingest" not in details:
            format_1_snapshots.append(snapshot)

    if format_1_snapshots:
        warehouse_directory = format_1_snapshots[0].directory.parent
        with open_connection(warehouse_directory, Resources()) as connection, warnings.catch_warnings(action="ignore"):
            create_views(connection, format_1_snapshots, ["networks"])
            for row in connection.sql(load_sql("summary/counts")).to_arrow_table().to_pylist():
                rows_by_name[row["landscape"]] = row
    return list(rows_by_name.values())


def _read_searched_fitness(manifest: Manifest) -> dict[str, float]:
    """Return the fitness of the best policy that a search has stored, by its column in the overview's counts."""
    best = find_searched_best_policy(manifest)
    if best is None:
        lon_details = manifest.details.get("sampled_lon")
        return {} if lon_details is None else {"unproven_fitness": lon_details["best"][0]}
    column = "best_fitness" if best.is_proven else "unproven_fitness"
    return {column: best.fitness}
