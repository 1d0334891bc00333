"""One rule for ties: in tables, thresholds, objectives, exports and metrics."""

import math
from itertools import product

import numpy as np
import pytest

from polyland import Environment, PolylandWarning, Warehouse
from polyland.defaults import MAX_ULPS
from polyland.problems.tabular.exact_returns import MAX_CORRECTLY_ROUNDED_LEVELS
from polyland.problems.ties import merge_tied_values
from tests.helpers import fetch_column, fetch_rows, fetch_value, read_metrics, read_view

pytestmark = pytest.mark.filterwarnings("ignore::polyland.PolylandWarning")

LAKE_OPTIONS = {
    "source": "gym:FrozenLake-v1",
    "set": {"desc": ["SFF", "FHF", "FFG"], "success_rate": 0.6},
    "horizon": 30,
}
"""The map is symmetric, so tied policies have different floats. Its worse levels are not correctly rounded."""

ROUND_TRIP_DIGITS = 17
PRINTED_DIGITS = 12


def create_nkq_table(unit, seed, length=10):
    """Return an NKq table with q = 3, summed term by term from multiples of ``unit``."""
    contributions = np.random.default_rng(seed).integers(3, size=(length, 2, 2, 2)) * unit
    bits = np.array(list(product((0, 1), repeat=length)))
    fitness = 0
    for locus in range(length):
        fitness = fitness + contributions[locus, bits[:, locus], bits[:, locus - 1], bits[:, locus - 2]]
    return fitness.reshape((2,) * length)


def create_chain_transitions(state_count):
    """Return next states in which both actions advance along a chain, whose last state is absorbing."""
    return [[min(state + 1, state_count - 1)] * 2 for state in range(state_count)]


def read_structure(landscape):
    return read_view(landscape, "networks", "network, level, size, is_lonn, representative")


def compute_metric(landscape, metric_name):
    landscape.analyse()
    return read_metrics(landscape)[metric_name]


def round_to_digits(value, digit_count):
    return float(f"{value:.{digit_count}g}")


def select_inexact_networks(landscape, network_count):
    """Return one network of each of ``network_count`` levels whose fitness is not correctly rounded."""
    networks = read_view(landscape, "networks", "level, fitness, representative")
    network_by_level = {network["level"]: network for network in networks}
    return [network_by_level[MAX_CORRECTLY_ROUNDED_LEVELS + 10 + 12 * index] for index in range(network_count)]


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    return Warehouse(tmp_path_factory.mktemp("lake")).ingest(name="lake", **LAKE_OPTIONS)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0.1 + 0.2, 0.3, 0.7 - 0.4], [0.3] * 3),
        ([4.999999999999999, 5], [5, 5]),
        ([2.0**52, 2.0**52 + 1], [2.0**52, 2.0**52 + 1]),
        ([0, 0.1 + 0.2 - 0.3, -1], [0, 0, -1]),
        ([3, 3.000001, 3.1, -1e15], [3, 3.000001, 3.1, -1e15]),
        ([0.1 + 0.2, 0.3, 1e-30, 0, 1], [0.3, 0.3, 1e-30, 0, 1]),
        ([0.1 + 0.2, 0.3, 0, 0.125, -1e14, -2e14, -3e14], [0.3, 0.3, 0, 0.125, -1e14, -2e14, -3e14]),
        ([0, 1e-30, 1e-20, 1], [0, 1e-30, 1e-20, 1]),
    ],
)
def test_tie_values_merges_only_rounding_error(values, expected):
    assert merge_tied_values(np.array(values, float), scale=None, tolerance=None).fitness.tolist() == expected


def test_tie_values_does_not_merge_chain_of_near_values():
    values = 1 + np.arange(200) * math.ulp(1)
    tied_fitness = merge_tied_values(values, scale=None, tolerance=None).fitness
    assert abs(tied_fitness - values).max() <= MAX_ULPS * math.ulp(1)


@pytest.mark.parametrize(("unit", "seed"), [(1 / 3, 0), (0.1, 1), (-1e-9 / 7, 2)])
def test_table_summed_from_fractions_has_structure_of_integer_table(warehouse, unit, seed):
    integer_landscape = warehouse.ingest(create_nkq_table(np.sign(unit), seed), "integers")
    fraction_landscape = warehouse.ingest(create_nkq_table(unit, seed), "fractions")
    assert read_structure(fraction_landscape) == read_structure(integer_landscape)


def test_ingest_reports_merged_value_count(warehouse, cli):
    values = create_nkq_table(1 / 3, seed=0)
    merged_count = np.unique(values).size - np.unique(create_nkq_table(1, seed=0)).size
    expected_message = f"{merged_count} distinct values were merged"
    with pytest.warns(PolylandWarning, match=f"^{expected_message}"):
        warehouse.ingest(values, "x")
    assert expected_message in cli("show", "x").out
    assert fetch_value(warehouse.sql("SELECT ties FROM landscapes")) == "rounding"


def test_zero_tolerance_merges_no_values(warehouse):
    values = create_nkq_table(1 / 3, seed=0)
    assert warehouse.ingest(values, "x", tolerance=0).summary().level_count == np.unique(values).size


def test_sampled_function_has_levels_of_integer_function(warehouse):
    def sum_tenths(bits):
        return 0.1 * bits[:, 0] + 0.2 * bits[:, 1] + 0.3 * bits[:, 2]

    landscape = warehouse.sample(sum_tenths, "x", alphabet="01", length=3)
    assert fetch_column(landscape.estimates, "round(fitness, 9)") == [0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0.0]


def test_function_with_cancelling_terms_has_structure_of_integer_function(warehouse):
    def compute_fitness(weights):
        return -abs(weights.sum(axis=1))

    integer_landscape = warehouse.ingest(compute_fitness, "integers", length=4, levels=10, weight_range=10)
    fraction_landscape = warehouse.ingest(compute_fitness, "tenths", length=4, levels=10)
    assert read_structure(fraction_landscape) == read_structure(integer_landscape)


def test_objective_returns_stored_fitness(lake):
    records = fetch_rows(lake.policies.filter("policy_index % 251 = 0"))
    objective = lake.objective()
    assert len(records) > 50
    assert [objective(record["policy"]) for record in records] == [record["fitness"] for record in records]


def test_objective_returns_stored_fitness_of_lattice_weights(warehouse):
    landscape = warehouse.ingest(lambda weights: sum(weights.T), "x", length=3, levels=10)
    records = fetch_rows(landscape.policies)[::37]
    objective = landscape.objective()
    objective_values = [objective(landscape.explain(record["policy"]).weights) for record in records]
    assert len(records) == 28
    assert objective_values == [record["fitness"] for record in records]


@pytest.mark.parametrize("route", ["records", "behaviours"])
@pytest.mark.parametrize("digit_count", [ROUND_TRIP_DIGITS, PRINTED_DIGITS])
def test_stored_fitness_as_floor_keeps_its_level(warehouse, lake, route, digit_count):
    for network in select_inexact_networks(lake, network_count=5):
        floor = round_to_digits(network["fitness"], digit_count)
        summit = warehouse.ingest(name=f"summit-{network['level']}", floor=floor, route=route, **LAKE_OPTIONS)
        assert fetch_value(summit.networks.aggregate("max(level)")) == network["level"]


@pytest.mark.parametrize("digit_count", [ROUND_TRIP_DIGITS, PRINTED_DIGITS])
def test_stored_fitness_as_target_is_reached_by_its_level(lake, digit_count):
    for network in select_inexact_networks(lake, network_count=10):
        objective = lake.objective(target=round_to_digits(network["fitness"], digit_count))
        objective(network["representative"])
        assert objective.solved


def test_printed_fitness_of_table_serves_as_floor_and_target(warehouse):
    printed_fitness = 0.666666666667
    landscape = warehouse.ingest(np.array([[2 / 3, 0], [0, 0.1]]), "x", floor=printed_fitness)
    assert landscape.summary().best_size == 1
    (runtime,) = landscape.search("random", runs=2, target=printed_fitness)
    assert runtime.successes == 2


@pytest.mark.parametrize("file_format", ["parquet", "csv"])
@pytest.mark.parametrize("minimise", [False, True])
def test_export_keeps_levels_that_share_a_float(warehouse, tmp_path, file_format, minimise):
    environment = Environment.from_arrays(
        create_chain_transitions(9), [[0, 1]] * 9, horizon=9, discount=0.001, minimise=minimise
    )
    original = warehouse.ingest(environment, "original")
    original.export(tmp_path / "export", file_format)
    imported = warehouse.ingest(tmp_path / "export" / f"policies.{file_format}", "imported")
    assert read_structure(imported) == read_structure(original)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("offset", [0, 100])
def test_additive_table_has_no_epistasis(warehouse, dtype, offset):
    effects = np.random.default_rng(0).normal(size=12).astype(dtype)
    bits = np.array(list(product((0, 1), repeat=12)), dtype)
    values = sum(bits.T * effects[:, None]) + dtype(offset)
    landscape = warehouse.ingest(values.reshape((2,) * 12), "x")
    assert compute_metric(landscape, "magnitude_epistasis") == 0


@pytest.mark.parametrize(
    "values", [[0, 1, 2, 3 + 1e-12], [1e15, 1e15 + 1, 1e15 + 2, 1e15 + 4], [0, 1e-30, 1e-30, 3e-30]]
)
def test_small_epistasis_is_counted(warehouse, values):
    landscape = warehouse.ingest(np.reshape(values, (2, 2)), "x")
    assert compute_metric(landscape, "magnitude_epistasis") == 1


def test_additive_environment_has_no_epistasis(warehouse):
    rewards = np.random.default_rng(0).integers(-99, 99, (12, 2)) / 10
    environment = Environment.from_arrays(create_chain_transitions(12), rewards, horizon=12, discount=0.97)
    assert compute_metric(warehouse.ingest(environment, "x"), "magnitude_epistasis") == 0


def test_epistasis_below_float_precision_is_counted(warehouse):
    # The second action of state 0 terminates with probability 1e-20, which scales the reward of state 1.
    transitions = [[[0, 1, 0], [0, 1 - 1e-20, 1e-20]], [[0, 0, 1]] * 2, [[0, 0, 1]] * 2]
    environment = Environment.from_arrays(transitions, [[0, 5], [1, 2], [0, 0]], horizon=2, terminal=[2], layout="SAS")
    assert compute_metric(warehouse.ingest(environment, "x", trim=True), "magnitude_epistasis") == 1


def test_landscape_without_ties_has_zero_neutrality(warehouse):
    landscape = warehouse.ingest(np.arange(36.0).reshape(6, 6), "x")
    assert compute_metric(landscape, "neutrality") == 0
