"""A landscape's exact metrics.

To add one to the view, the summary and the report, write a function of ``MetricInputs`` and list it in ``METRICS``.

Autocorrelation is Weinberger's (1990), and fitness-distance correlation is Jones and Forrest's (1995). Example: the
fitness 0, 1, 1, 2 over two binary entries has no neutral pair, an autocorrelation of 0, and an fdc of -1.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from polyland.analysis.structure.additive_fit import compute_roughness_slope_ratio
from polyland.analysis.structure.distances import compute_optimum_distances
from polyland.analysis.structure.errors import UndefinedMetricError
from polyland.analysis.structure.funnels import MonotonicLon, WeightedEdges
from polyland.analysis.structure.network_graph import NeighbourStatistics
from polyland.analysis.structure.policy_records import PolicyRecords
from polyland.array_types import Float64Array, IntegerArray
from polyland.kernels import double_mutant_cycles
from polyland.problems.description import ProblemDescription
from polyland.store import parquet
from polyland.store.catalog import LandscapeSnapshot
from polyland.store.files import DataFile, Stage
from polyland.store.networks import NetworkArrays

# These notes are stored.
_CONSTANT_FITNESS_NOTE = "Fitness does not vary, so the correlation is not defined."
_UNDERFLOW_NOTE = "The variation is too rare or too small for floats."
INFINITE_FITNESS_NOTE = "Some policies have an infinite fitness, and this metric needs finite values."


class MetricValue(NamedTuple):
    """One row of the ``metrics`` view."""

    metric: str
    value: float | None
    note: str | None = None
    """Why there is no value, or what the value covers."""
    stderr: float | None = None
    method: str | None = None
    """Overrides the default method of the table."""

    def to_row(self, default_method: str) -> dict[str, str | float | None]:
        """Return the stored row, by column name."""
        return {
            "metric": self.metric,
            "value": self.value,
            "note": self.note,
            "stderr": self.stderr,
            "method": self.method or default_method,
        }


def store_metrics(stage: Stage, table: str, metrics: list[MetricValue], method: str) -> list[DataFile]:
    """Write metrics as ``table``, and return its files. ``method`` applies to the metrics that specify none."""
    rows = [metric.to_row(method) for metric in metrics]
    return [stage.write_file(table, lambda path: parquet.write_rows(path, rows))]


class MetricInputs(Protocol):
    """The data from which a metric is computed. A property raises ``AnalysisLimitError`` if it is unavailable."""

    problem: ProblemDescription
    networks: NetworkArrays

    @property
    def records(self) -> PolicyRecords:
        """The records of the complete landscape."""

    @property
    def neighbour_statistics(self) -> NeighbourStatistics:
        """The count and the squared score differences of the non-neutral pairs, and each network's degree."""

    @property
    def cycle_statistics(self) -> Float64Array:
        """The counts of double-mutant cycles by epistasis type, and gamma's sums. The kernel names their indices."""

    @property
    def optimum_distances(self) -> IntegerArray:
        """Each row's distance to the nearest global optimum."""

    @property
    def lon(self) -> WeightedEdges:
        """The edges of the LON, between indices of ``networks.lonns``."""

    @property
    def lon_clustering(self) -> float:
        """The mean of the LONNs' clustering coefficients in the LON."""

    @property
    def monotonic_lon(self) -> MonotonicLon:
        """The compressed monotonic LON of the escape edges."""


class Metric(NamedTuple):
    """The declaration of a metric."""

    name: str
    """Stored in the column ``metric``. It is a key of ``METRIC_DEFINITIONS``."""
    compute_value: Callable[[MetricInputs], float]
    """May raise ``UndefinedMetricError`` or ``AnalysisLimitError``, whose message becomes the note of a NULL value."""


def count_networks(inputs: MetricInputs) -> int:
    """Count the neutral networks."""
    return inputs.networks.score.size - 1


def count_lonns(inputs: MetricInputs) -> int:
    """Count the networks that have no better neighbour."""
    return inputs.networks.lonns.size


def count_global_optima(inputs: MetricInputs) -> int:
    """Count the networks of the best level."""
    return int(np.sum(inputs.networks.level[1:] == 0))


def get_best_fitness(inputs: MetricInputs) -> float:
    """Return the optimal fitness."""
    return float(inputs.problem.sign * inputs.networks.score[1] + 0.0)  # Adding 0.0 converts -0.0 to 0.0.


def _require_finite_fitness(inputs: MetricInputs) -> None:
    """Raise ``UndefinedMetricError`` if any fitness is infinite. A metric that only compares values needs no check."""
    if inputs.networks.has_infinite_score:
        raise UndefinedMetricError(INFINITE_FITNESS_NOTE)


def _compute_pair_mean(statistics: NeighbourStatistics, pair_sum: float) -> float:
    """Divide a sum over unordered neighbour pairs by the count of those pairs, which is half the total degree."""
    if not statistics.network_degree.any():
        raise UndefinedMetricError("No policy has a neighbour.")
    return float(2 * pair_sum / statistics.network_degree.sum())


def compute_non_neutral_share(inputs: MetricInputs) -> float:
    """Compute the share of the neighbour pairs that have unequal fitness."""
    statistics = inputs.neighbour_statistics
    share = _compute_pair_mean(statistics, statistics.non_neutral_pairs)
    # The sums have rounding errors. If every network is one policy, exactly no pair is neutral.
    if count_networks(inputs) == inputs.problem.size:
        return 1.0
    return min(share, 1.0)


def compute_neutrality(inputs: MetricInputs) -> float:
    """Compute the share of the neighbour pairs that have equal fitness."""
    return 1 - compute_non_neutral_share(inputs)


def compute_autocorrelation(inputs: MetricInputs) -> float:
    """Compute the lag-1 autocorrelation of the fitness along a stationary random walk."""
    _require_finite_fitness(inputs)
    statistics = inputs.neighbour_statistics
    mean_squared_difference = _compute_pair_mean(statistics, statistics.squared_difference_sum)
    score = inputs.networks.normalised_score
    weights = statistics.network_degree
    # Shifted by the modal value, a variance of 1e-22 keeps its precision, and that of a constant fitness is exactly 0.
    shifted_score = score - score[weights.argmax()]
    mean = np.average(shifted_score, weights=weights)
    variance = float(np.average((shifted_score - mean) ** 2, weights=weights))
    if variance:
        return 1 - mean_squared_difference / (2 * variance)
    if compute_non_neutral_share(inputs) or not inputs.networks.share[1:].all():
        raise UndefinedMetricError(_UNDERFLOW_NOTE)
    raise UndefinedMetricError(_CONSTANT_FITNESS_NOTE)


def compute_fitness_distance_correlation(inputs: MetricInputs) -> float:
    """Compute the Pearson correlation of the score with the distance to the nearest global optimum."""
    _require_finite_fitness(inputs)
    distance = inputs.optimum_distances
    networks = inputs.networks
    if not networks.normalised_score.any():
        raise UndefinedMetricError(_UNDERFLOW_NOTE if networks.level[-1] else _CONSTANT_FITNESS_NOTE)
    return _correlate(inputs, networks.normalised_score, distance.astype(float))


def compute_fitness_distance_rank_correlation(inputs: MetricInputs) -> float:
    """Compute the Spearman correlation of the score with that distance. Tied values share their mean rank."""
    records = inputs.records
    level = inputs.networks.level
    if not level[-1]:
        raise UndefinedMetricError(_CONSTANT_FITNESS_NOTE)
    distance = inputs.optimum_distances
    score_rank = -_compute_mean_ranks(np.bincount(level, np.bincount(records.network)))
    distance_rank = _compute_mean_ranks(np.bincount(distance))
    return _correlate(inputs, score_rank[level], distance_rank[distance])


def _compute_mean_ranks(counts: Float64Array | IntegerArray) -> Float64Array:
    """Return the mean rank of each of some ascending values, given how often each occurs."""
    return np.asarray(counts.cumsum() - counts / 2)


def _correlate(inputs: MetricInputs, value_by_network: Float64Array, value_by_row: Float64Array) -> float:
    """Return the Pearson correlation of two variables over all rows. ``value_by_row`` is overwritten."""
    records = inputs.records
    share = inputs.networks.share
    value_by_row -= value_by_row.mean()
    centred_by_network = value_by_network - share @ value_by_network
    covariance = centred_by_network @ np.bincount(records.network, value_by_row) / records.row_count
    network_deviation = np.sqrt(share @ centred_by_network**2)
    row_deviation = np.sqrt(value_by_row @ value_by_row / records.row_count)
    return float(np.clip(covariance / (network_deviation * row_deviation), -1, 1))


def _compute_cycle_statistic_ratio(inputs: MetricInputs, numerator_index: int, denominator_index: int) -> float:
    """Return the ratio of two sums over the double-mutant cycles."""
    sums = inputs.cycle_statistics
    if not sums[double_mutant_cycles.CYCLE_COUNT]:
        raise UndefinedMetricError("No four policies form a square.")
    if not sums[denominator_index]:
        raise UndefinedMetricError("Fitness does not vary on any square.")
    return float(sums[numerator_index] / sums[denominator_index])


def compute_gamma(inputs: MetricInputs) -> float:
    """Compute the correlation of a move's effects in neighbouring backgrounds (Ferretti et al. 2016)."""
    _require_finite_fitness(inputs)
    return _compute_cycle_statistic_ratio(
        inputs, double_mutant_cycles.EFFECT_PRODUCT_SUM, double_mutant_cycles.SQUARED_EFFECT_SUM
    )


def compute_roughness_slope(inputs: MetricInputs) -> float:
    """Compute the roughness-to-slope ratio of the additive fit."""
    _require_finite_fitness(inputs)
    return compute_roughness_slope_ratio(inputs.records, inputs.networks)


def compute_magnitude_epistasis(inputs: MetricInputs) -> float:
    """Compute the share of the double-mutant cycles that are not additive, and in which no effect changes sign."""
    _require_finite_fitness(inputs)
    return _compute_cycle_statistic_ratio(
        inputs, double_mutant_cycles.MAGNITUDE_EPISTASIS_COUNT, double_mutant_cycles.CYCLE_COUNT
    )


def compute_sign_epistasis(inputs: MetricInputs) -> float:
    """Compute the share of the double-mutant cycles in which exactly one move's effect changes sign."""
    return _compute_cycle_statistic_ratio(
        inputs, double_mutant_cycles.SIGN_EPISTASIS_COUNT, double_mutant_cycles.CYCLE_COUNT
    )


def compute_reciprocal_sign_epistasis(inputs: MetricInputs) -> float:
    """Compute the share of the double-mutant cycles in which both moves' effects change sign."""
    return _compute_cycle_statistic_ratio(
        inputs, double_mutant_cycles.RECIPROCAL_SIGN_EPISTASIS_COUNT, double_mutant_cycles.CYCLE_COUNT
    )


def compute_lon_density(inputs: MetricInputs) -> float:
    """Compute the share of the ordered pairs of distinct LONNs that an edge of the LON joins."""
    lon = inputs.lon
    lonn_count = count_lonns(inputs)
    if lonn_count == 1:
        raise UndefinedMetricError("There is only one LONN.")
    return int(np.count_nonzero(lon.source != lon.target)) / (lonn_count * (lonn_count - 1))


def compute_lon_self_loop_weight(inputs: MetricInputs) -> float:
    """Compute the mean, over the LONNs, of the weight of the LON's edge from a LONN to itself."""
    lon = inputs.lon
    return float(lon.weight[lon.source == lon.target].sum() / count_lonns(inputs))


METRICS = (
    Metric("networks", count_networks),
    Metric("lonns", count_lonns),
    Metric("global_optima", count_global_optima),
    Metric("neutrality", compute_neutrality),
    Metric("non_neutral_share", compute_non_neutral_share),
    Metric("autocorrelation", compute_autocorrelation),
    Metric("fdc", compute_fitness_distance_correlation),
    Metric("best_fitness", get_best_fitness),
    Metric("gamma", compute_gamma),
    Metric("roughness_slope", compute_roughness_slope),
    Metric("magnitude_epistasis", compute_magnitude_epistasis),
    Metric("sign_epistasis", compute_sign_epistasis),
    Metric("reciprocal_sign_epistasis", compute_reciprocal_sign_epistasis),
    Metric("funnels", lambda inputs: inputs.monotonic_lon.sinks.size),
    Metric("global_funnels", lambda inputs: inputs.monotonic_lon.count_global_sinks()),
    Metric("global_sink_strength", lambda inputs: inputs.monotonic_lon.compute_global_sink_strength()),
    Metric("fdc_spearman", compute_fitness_distance_rank_correlation),
    Metric("lon_density", compute_lon_density),
    Metric("lon_clustering", lambda inputs: inputs.lon_clustering),
    Metric("lon_self_loop_weight", compute_lon_self_loop_weight),
)


def compute_distances_to_optima(snapshot: LandscapeSnapshot) -> tuple[IntegerArray, Float64Array]:
    """Return the two variables of the fitness-distance correlation, for a complete landscape with records.

    Returns:
        Each policy's distance to the nearest global optimum, and its fitness.
    """
    records = PolicyRecords.read(snapshot)
    networks = NetworkArrays.from_snapshot(snapshot)
    distances = compute_optimum_distances(records, networks)
    return distances, snapshot.manifest.problem.sign * networks.score[records.network]
