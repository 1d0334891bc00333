"""Tests the basins, the LON, the barriers and the metrics against dense reference implementations."""

from random import Random
from typing import NamedTuple
from unittest import mock

import igraph
import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polyland import Landscape, PolylandError, Warehouse
from polyland.analysis.structure.direct_solver import BlockSystem
from polyland.limits import Limits
from tests.helpers import (
    approx_rows,
    assert_matches_reference,
    fetch_column,
    fetch_rows,
    fetch_value,
    open_temporary_warehouse,
    read_metrics,
    read_view,
)
from tests.reference.landscape import ReferenceLandscape
from tests.reference.metrics import compute_metrics
from tests.reference.problems import PolicyResult, list_policies
from tests.strategies import environment_cases, flags, table_cases

CYCLE_METRICS = {"gamma", "magnitude_epistasis", "sign_epistasis", "reciprocal_sign_epistasis"}
LON_RESULTS = {"lon_edges", "lon_density", "lon_clustering", "lon_self_loop_weight"}
ESCAPE_RESULTS = {"escape_edges", "funnels", "global_funnels", "global_sink_strength"}
ATTRACTION_RESULTS = {"attraction", *LON_RESULTS, *ESCAPE_RESULTS}
RECORD_RESULTS = {"expected_size", "fdc", "fdc_spearman", "roughness_slope", *CYCLE_METRICS, *ATTRACTION_RESULTS}
BARRIER_COLUMNS = "network, saddle, joins, equal_saddle, equal_joins"
SEQUENCE_LENGTH = 70
MUTABLE_ENTRIES = [3, 4, 30, 31, 69]


def create_reference(fitness_by_policy, alphabets, neighbourhood):
    """Return the reference landscape of a table whose policies sort in index order."""
    results = {policy: PolicyResult(fitness_by_policy[policy]) for policy in sorted(fitness_by_policy)}
    return ReferenceLandscape(results, alphabets, neighbourhood)


def create_columns(fitness_by_policy):
    return {"policy": list(fitness_by_policy), "fitness": list(fitness_by_policy.values())}


def read_edge_pairs(landscape):
    return [(edge["source"], edge["target"]) for edge in read_view(landscape, "network_edges")]


def assert_graph_matches_reference(landscape, reference):
    assert read_view(landscape, "network_edges") == reference.list_network_edges()
    assert read_view(landscape, "barriers", BARRIER_COLUMNS) == approx_rows(reference.list_barriers())


def read_attraction(landscape):
    joined = landscape.attraction.join(landscape.policies.select("policy_index, policy"), "policy_index")
    return fetch_rows(joined.order("policy_index, network").select("policy, network, probability"))


def assert_analysis_matches_reference(landscape, reference, escape_distance=2):
    """Analyse a landscape that has records, and compare every result."""
    assert landscape.analyse(escape_distance=escape_distance) == {}
    assert_graph_matches_reference(landscape, reference)
    assert read_view(landscape, "lon_edges") == approx_rows(reference.list_lon_edges())
    assert read_view(landscape, "basins") == approx_rows(reference.list_basins())
    assert read_attraction(landscape) == approx_rows(reference.list_attraction())
    assert read_view(landscape, "escape_edges") == approx_rows(reference.list_escape_edges(escape_distance))
    assert read_view(landscape, "funnels") == reference.list_funnels(escape_distance)
    assert read_metrics(landscape) == pytest.approx(compute_metrics(reference, escape_distance), abs=1e-9)


def assert_partial_analysis_matches_reference(landscape, reference):
    """Analyse a landscape that has no records, and compare the results that do not need them."""
    omission_reasons = landscape.analyse()
    assert set(omission_reasons) == RECORD_RESULTS
    assert "with records" in omission_reasons["fdc"]
    assert_graph_matches_reference(landscape, reference)
    expected_basins = [basin | {"expected_size": None} for basin in reference.list_basins()]
    assert read_view(landscape, "basins") == approx_rows(expected_basins)
    expected_metrics = compute_metrics(reference)
    expected_metrics |= dict.fromkeys(RECORD_RESULTS & expected_metrics.keys())
    assert read_metrics(landscape) == pytest.approx(expected_metrics, abs=1e-9)


@given(table_cases(max_policy_count=300), st.integers(1, 3))
def test_analyse_matches_reference_on_tables(case, escape_distance):
    with open_temporary_warehouse() as warehouse:
        landscape = warehouse.ingest(case.columns, "x", **case.options)
        assert_analysis_matches_reference(landscape, case.reference, escape_distance)


@given(flags(0.3).flatmap(lambda is_stochastic: environment_cases(is_stochastic, max_policy_count=260)))
def test_analyse_matches_reference_on_environments_before_and_after_adding_records(case):
    with open_temporary_warehouse() as warehouse:
        without_records = warehouse.ingest(case.environment, "x", records=False)
        assert_partial_analysis_matches_reference(without_records, case.reference)
        with_records = warehouse.ingest(case.environment, "x", records=True)
        assert_analysis_matches_reference(with_records, case.reference)


class SparseTable(NamedTuple):
    """Mutants of one sequence, in a space that is too large to index."""

    columns: dict
    options: dict
    reference: ReferenceLandscape
    landscape: Landscape
    warehouse: Warehouse


def generate_mutants(generator):
    """Return distinct sequences, sorted, that differ from a random wild type at up to three entries."""
    wild_type = generator.choices("ABC", k=SEQUENCE_LENGTH)
    mutants = set()
    for _ in range(150):
        letters = list(wild_type)
        for entry in generator.sample(MUTABLE_ENTRIES, generator.randint(0, 3)):
            letters[entry] = generator.choice("ABC")
        mutants.add("".join(letters))
    return sorted(mutants)


@pytest.fixture(scope="module", params=range(4))
def sparse_table(request, tmp_path_factory):
    generator = Random(request.param)
    fitness_by_policy = {policy: generator.randrange(4) for policy in generate_mutants(generator)}
    neighbourhood = generator.choice(["any", "step"])
    columns = create_columns(dict(reversed(fitness_by_policy.items())))
    options = {"alphabet": "ABC", "neighbourhood": neighbourhood}
    warehouse = Warehouse(tmp_path_factory.mktemp("sparse"))
    return SparseTable(
        columns=columns,
        options=options,
        reference=create_reference(fitness_by_policy, ["ABC"] * SEQUENCE_LENGTH, neighbourhood),
        landscape=warehouse.ingest(columns, "x", **options),
        warehouse=warehouse,
    )


def test_ingest_matches_reference_on_sparse_table(sparse_table):
    assert_matches_reference(sparse_table.landscape, sparse_table.reference)


def test_neighbours_view_matches_reference_on_sparse_table(sparse_table):
    rows = read_view(sparse_table.landscape, "neighbours")
    pairs = [(row["policy_index"], row["neighbour_index"]) for row in rows]
    assert pairs == sorted(sparse_table.reference.neighbour_pairs)


def test_verify_accepts_sparse_table(sparse_table):
    (verdict,) = sparse_table.warehouse.verify("x")
    assert verdict.ok


def test_analyse_matches_reference_on_sparse_table(sparse_table):
    assert_analysis_matches_reference(sparse_table.landscape, sparse_table.reference)


def test_explain_indexes_sparse_table_by_rank(sparse_table):
    rank = 5
    assert sparse_table.landscape.explain(sparse_table.reference.policies[rank]).policy_index == rank
    assert sparse_table.landscape.explain(rank).network == sparse_table.reference.network_by_row[rank]


def test_random_search_solves_sparse_table(sparse_table):
    (runtime,) = sparse_table.landscape.search("random", runs=5)
    assert runtime.successes == 5


def test_exported_sparse_table_ingests_to_same_networks(sparse_table, warehouse, tmp_path):
    sparse_table.landscape.export(tmp_path / "export", "csv")
    imported = warehouse.ingest(tmp_path / "export" / "policies.csv")
    assert read_view(imported, "networks") == sparse_table.reference.list_networks()


def test_analyse_omits_saddles_below_floor(sparse_table, warehouse):
    floor = 2
    summit = warehouse.ingest(sparse_table.columns, "summit", floor=floor, **sparse_table.options)
    summit.analyse()
    network_count = len(summit.networks)
    expected_barriers = []
    for barrier in sparse_table.reference.list_barriers():
        if barrier["network"] > network_count:
            continue
        expected = dict(barrier)
        for saddle_column, joins_column in [("saddle", "joins"), ("equal_saddle", "equal_joins")]:
            if barrier[saddle_column] is not None and barrier[saddle_column] < floor:
                expected |= {saddle_column: None, joins_column: None}
        expected_barriers.append(expected)
    assert expected_barriers
    assert read_view(summit, "barriers", BARRIER_COLUMNS) == expected_barriers


def test_analyse_matches_reference_when_lonns_span_several_tasks(tmp_path):
    alphabets = ["01"] * 10
    fitness = np.random.default_rng(0).choice([0, 0, 0, 0, *range(9)], (2,) * len(alphabets))
    reference = create_array_reference(fitness, "any")
    lonns_per_task = 64  # One word of bits.
    assert len(reference.lonns) > lonns_per_task
    warehouse = Warehouse(tmp_path, limits=Limits(reach_words_per_task=1))
    assert_analysis_matches_reference(warehouse.ingest(fitness, "x"), reference)


def create_array_reference(fitness, neighbourhood):
    """Return the reference landscape of an array that has an axis for each entry."""
    alphabets = ["0123456789"[:radix] for radix in fitness.shape]
    fitness_by_policy = dict(zip(list_policies(alphabets), fitness.ravel().tolist(), strict=True))
    return create_reference(fitness_by_policy, alphabets, neighbourhood)


@pytest.mark.parametrize("neighbourhood", ["any", "turn", "step"])
@pytest.mark.parametrize("limits", [{}, {"basin_work_per_task": 1, "min_policies_for_planes": 1}])
@pytest.mark.parametrize("seed", range(2))
def test_analyse_matches_reference_on_large_plateaus(tmp_path, neighbourhood, limits, seed):
    # Peaks that ignore some entries make a plateau with symmetries, which is lumped, and planes that repeat.
    generator = np.random.default_rng(seed)
    fitness = np.zeros((4, 3, 4, 4, 3), int)
    for height in (1, 2, 2, 3):
        peak = [generator.integers(radix) for radix in fitness.shape]
        peak[generator.integers(len(peak))] = slice(None)
        fitness[tuple(peak)] = height
    reference = create_array_reference(fitness, neighbourhood)
    assert len(reference.lonns) > 1
    warehouse = Warehouse(tmp_path, limits=Limits(**limits))
    landscape = warehouse.ingest(fitness, "x", alphabet=" ".join(reference.alphabets), neighbourhood=neighbourhood)
    assert_analysis_matches_reference(landscape, reference)


def test_analyse_matches_reference_when_plateau_is_factorised(tmp_path, monkeypatch):
    solve = mock.create_autospec(BlockSystem.solve, side_effect=BlockSystem.solve)
    monkeypatch.setattr(BlockSystem, "solve", solve)
    fitness = np.zeros((9, 10), int)
    fitness[[0, 2, 8, 8], [0, 6, 1, 9]] = [1, 2, 2, 3]
    warehouse = Warehouse(tmp_path, limits=Limits(basin_work_per_task=1, min_factorised_iterations=1))
    landscape = warehouse.ingest(fitness, "x", neighbourhood="step")
    assert_analysis_matches_reference(landscape, create_array_reference(fitness, "step"))
    assert solve.call_count == 1


ROUNDED_TABLE = (
    np.add.outer(np.arange(4) * 0.1, np.diag([0.1, 0.7, 1e9, 0.3])).repeat(9, axis=0)[..., None].repeat(9, 3)
)
"""Most of its cycles are additive only within a rounding error, whose bound differs between rows of one level."""


@pytest.mark.parametrize("source", ["slip: 0.1\nhorizon: 4\nS..\n.#.\n..G", ROUNDED_TABLE], ids=["exact", "rounded"])
@pytest.mark.filterwarnings("ignore:.*merged into a level")
def test_cycles_are_equal_by_rows_and_by_planes(tmp_path, source):
    metrics = []
    for min_policy_count in (1, 10**9):
        warehouse = Warehouse(tmp_path / str(min_policy_count), limits=Limits(min_policies_for_planes=min_policy_count))
        landscape = warehouse.ingest(source, "x", records=True)
        landscape.analyse()
        metrics.append(read_metrics(landscape))
    assert metrics[0]["magnitude_epistasis"] > 0
    assert metrics[0] == pytest.approx(metrics[1], abs=1e-12)


def test_attraction_on_needle_plateau_keeps_precision(warehouse):
    # Reversing every bit swaps the two needles, so a policy with as many ones as zeros ends in each equally often.
    length = 16
    fitness = np.zeros(2**length)
    fitness[[0, -1]] = [1, 2]
    landscape = warehouse.ingest(fitness.reshape([2] * length), "x")
    landscape.analyse()
    balanced = landscape.attraction.filter(f"bit_count(policy_index) = {length // 2}")
    assert fetch_value(balanced.aggregate("max(abs(probability - 0.5))")) < 1e-13


def test_lon_keeps_edges_whose_weight_is_below_solver_error(warehouse):
    # Local optima adjoin a long, narrow, cyclic plateau, so the absorption probabilities of distant ones are tiny.
    cycle_alphabet = "".join(chr(0x100 + digit) for digit in range(200))
    alphabets = ["abcdef", cycle_alphabet]
    fitness_by_policy = dict.fromkeys(list_policies(["bcd", cycle_alphabet]), 0)
    for digit in range(0, len(cycle_alphabet), 2):
        fitness_by_policy["a" + cycle_alphabet[digit]] = 1 + digit
    columns = create_columns(fitness_by_policy)
    landscape = warehouse.ingest(columns, "x", alphabet=" ".join(alphabets), neighbourhood="turn")
    assert_analysis_matches_reference(landscape, create_reference(fitness_by_policy, alphabets, "turn"))
    assert 0 < fetch_value(landscape.lon_edges.min("weight")) < 1e-16


@pytest.fixture(scope="module")
def large_gridworld(tmp_path_factory):
    """Return an analysed landscape that has more policies than a float counts exactly."""
    landscape = Warehouse(tmp_path_factory.mktemp("gridworld")).ingest("gridworld-full")
    landscape.analyse()
    return landscape


def test_reach_is_exact_beyond_float_precision(large_gridworld):
    graph = nx.DiGraph(read_edge_pairs(large_gridworld))
    assert len(graph) == 23
    size_by_network = {row["network"]: int(row["size_exact"]) for row in read_view(large_gridworld, "networks")}
    expected_basins = []
    for lonn in (1, 2, 4, 6):
        reach = sum(size_by_network[network] for network in nx.ancestors(graph, lonn) | {lonn})
        expected_basins.append({"network": lonn, "reach_exact": str(reach)})
    assert read_view(large_gridworld, "basins", "network, reach_exact", order=None) == expected_basins


def test_neutrality_near_one_is_not_rounded_to_one(large_gridworld):
    assert 1 - 1e-9 < read_metrics(large_gridworld)["neutrality"] < 1


@pytest.mark.parametrize(("scale", "shift"), [(1e-200, 0), (1e90, 0), (1, 1e15)])
def test_metrics_are_invariant_under_affine_transform(warehouse, scale, shift):
    fitness = np.array([[1, 2], [3, 16]])
    original = warehouse.ingest(fitness, "original")
    transformed = warehouse.ingest(fitness * scale + shift, "transformed")
    original.analyse()
    transformed.analyse()
    assert read_metrics(transformed) | {"best_fitness": 16} == pytest.approx(read_metrics(original))


@pytest.fixture(scope="module")
def constant_landscape(tmp_path_factory):
    landscape = Warehouse(tmp_path_factory.mktemp("constant")).ingest(np.full((3, 3, 3), 0.1), "constant")
    landscape.analyse()
    return landscape


@pytest.mark.parametrize(("metric", "expected"), [("neutrality", 1), ("autocorrelation", None), ("fdc", None)])
def test_constant_landscape_is_neutral_and_has_no_correlations(constant_landscape, metric, expected):
    assert read_metrics(constant_landscape)[metric] == expected


def test_constant_landscape_has_no_network_edges(constant_landscape):
    assert read_view(constant_landscape, "network_edges") == []


def test_constant_landscape_has_lon_of_one_self_loop(constant_landscape):
    assert read_view(constant_landscape, "lon_edges") == [{"source": 1, "target": 1, "weight": 1}]


@pytest.mark.parametrize(
    ("limit_name", "expected_omissions"),
    [
        ("max_lon_work", ATTRACTION_RESULTS),
        ("max_lon_edges", LON_RESULTS | ESCAPE_RESULTS),
        ("max_attraction_probabilities", ATTRACTION_RESULTS),
        ("max_basin_transitions", {"expected_size", *ATTRACTION_RESULTS}),
        ("max_reach_work", {"reach"}),
        ("max_network_edges", {"network_edges", "barriers", "reach"}),
        ("max_analysed_policies", RECORD_RESULTS),
        ("max_double_mutant_cycles", CYCLE_METRICS),
    ],
)
def test_analyse_omits_only_results_that_exceed_limit(tmp_path, limit_name, expected_omissions):
    warehouse = Warehouse(tmp_path, limits=Limits(**{limit_name: 0}))
    landscape = warehouse.ingest(".o.\n.#.\n.S.", "x")
    assert landscape.summary().lonns == 2
    assert set(landscape.analyse()) == expected_omissions
    assert len(landscape.basins) == 2
    assert 0 < read_metrics(landscape)["neutrality"] < 1


def test_analyse_stores_unchanged_note_for_cycle_limit(tmp_path):
    warehouse = Warehouse(tmp_path, limits=Limits(max_double_mutant_cycles=0))
    landscape = warehouse.ingest(".o.\n.#.\n.S.", "x")
    landscape.analyse()
    note_by_metric = {row["metric"]: row["note"] for row in read_view(landscape, "metrics")}
    assert note_by_metric["gamma"] == "There are more than 0 squares, which is the limit."


def test_analyse_reports_behaviour_limit_as_omission_reason(tmp_path):
    warehouse = Warehouse(tmp_path, limits=Limits(max_analysed_behaviours=1))
    omission_reasons = warehouse.ingest(".o.\n.#.\n.S.", "x", records=False).analyse()
    assert "more than 1 behaviours" in omission_reasons["network_edges"]


class GraphmlExport(NamedTuple):
    landscape: Landscape
    directory: str
    graph_path: str
    lon_path: str
    escape_path: str


@pytest.fixture(scope="module")
def graphml_export(tmp_path_factory):
    """Export a landscape of 81 policies whose name needs XML escaping."""
    root = tmp_path_factory.mktemp("graphml")
    fitness = np.random.default_rng(0).integers(4, size=(3,) * 4)
    landscape = Warehouse(root / "warehouse").ingest(fitness, "<b>x&")
    directory = root / "export"
    paths = landscape.export(directory, "graphml").files
    return GraphmlExport(landscape, str(directory), *map(str, paths))


def test_networkx_reads_exported_graph_of_networks(graphml_export):
    graph = nx.read_graphml(graphml_export.graph_path)
    edges = sorted((int(source), int(target)) for source, target in graph.edges)
    assert edges
    assert edges == read_edge_pairs(graphml_export.landscape)


def test_igraph_reads_exported_lon_weights(graphml_export):
    lon = igraph.Graph.Read_GraphML(graphml_export.lon_path)
    assert lon.es["weight"] == fetch_column(graphml_export.landscape.lon_edges.order("source, target"), "weight")


def test_igraph_reads_exported_lon_attributes(graphml_export):
    lon = igraph.Graph.Read_GraphML(graphml_export.lon_path)
    assert "size" not in lon.vs.attributes()
    assert min(lon.vs["policies"]) >= 1
    assert lon["name"] == "<b>x&"
    assert sum(lon.vs["expected_size"]) == pytest.approx(81)


def test_igraph_reads_exported_escape_edges(graphml_export):
    graph = igraph.Graph.Read_GraphML(graphml_export.escape_path)
    assert graph.es["weight"] == fetch_column(graphml_export.landscape.escape_edges.order("source, target"), "weight")
    assert graph["escape_distance"] == 2


def test_exported_escape_graph_has_sinks_of_each_lonn(graphml_export):
    graph = nx.read_graphml(graphml_export.escape_path)
    pairs = [(int(lonn), int(sink)) for lonn, sinks in graph.nodes(data="sinks") for sink in sinks.split()]
    assert pairs == [(row["network"], row["sink"]) for row in read_view(graphml_export.landscape, "funnels")]


def test_graphml_export_rejects_existing_files(graphml_export):
    with pytest.raises(PolylandError, match="never overwrites"):
        graphml_export.landscape.export(graphml_export.directory, "graphml")
