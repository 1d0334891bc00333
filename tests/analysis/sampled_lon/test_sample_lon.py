"""Sampled LONs against the exact escape edges, and their storage and display."""

import math
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest

from polyland import NK, LimitError, PolylandError, PolylandWarning, SettingError, SourceError, Warehouse
from polyland.limits import Limits
from tests.helpers import create_environment, read_metrics, read_view
from tests.reference.funnels import find_funnels
from tests.reference.landscape import ReferenceLandscape
from tests.reference.problems import Model, Outcome, evaluate_model, list_policies

VIEWS = ("sampled_optima", "sampled_lon_edges", "sampled_funnels")
CAVEAT = "may have an exit that was not found"


def create_table(alphabet, length, neighbourhood, present_share, seed, minimise=False):
    """Return the columns of a table with five levels, and its reference."""
    generator = np.random.default_rng(seed)
    policies = [policy for policy in list_policies([alphabet] * length) if generator.random() < present_share]
    fitness = generator.integers(5, size=len(policies)).tolist()
    results = {policy: (value, None) for policy, value in zip(policies, fitness, strict=True)}
    reference = ReferenceLandscape(results, [alphabet] * length, neighbourhood, minimise)
    return {"policy": policies, "fitness": fitness}, reference


def read_networks(landscape, reference):
    """Return the reference's network by sampled optimum."""
    networks = {}
    for row in read_view(landscape, "sampled_optima"):
        networks[row["optimum"]] = reference.network_by_row[reference.policies.index(row["policy"])]
    return networks


def assert_approaches_exact_lon(landscape, reference, max_distance=2):
    """Check that the optima are the LONNs, and that each weight is within sampling error of the exact one."""
    networks = read_networks(landscape, reference)
    assert sorted(networks.values()) == reference.lonns
    counts = Counter()
    totals = Counter()
    for edge in read_view(landscape, "sampled_lon_edges"):
        counts[networks[edge["source"]], networks[edge["target"]]] = edge["transition_count"]
        totals[networks[edge["source"]]] += edge["transition_count"]
    _, weights = reference.build_escape_graph(max_distance)
    assert counts.keys() <= weights.keys()
    assert sorted(totals) == reference.lonns
    for (source, target), weight in weights.items():
        standard_error = math.sqrt(abs(weight * (1 - weight)) / totals[source])
        assert counts[source, target] / totals[source] == pytest.approx(weight, abs=4.5 * standard_error + 0.004)


def read_lon(landscape):
    return [read_view(landscape, view_name) for view_name in VIEWS]


@pytest.mark.parametrize(
    ("alphabet", "length", "neighbourhood", "present_share", "max_distance", "minimise"),
    [("01", 6, "any", 1, 2, False), ("abcd", 3, "step", 1, 3, True), ("abcd", 3, "step", 0.6, 2, False)],
)
def test_sample_lon_of_table_with_ties_approaches_exact_lon(
    warehouse, alphabet, length, neighbourhood, present_share, max_distance, minimise
):
    columns, reference = create_table(alphabet, length, neighbourhood, present_share, 1, minimise)
    landscape = warehouse.sample(
        columns,
        "table",
        lon_runs=3000,
        lon_stall=10,
        escape_distance=max_distance,
        alphabet=alphabet,
        neighbourhood=neighbourhood,
        minimise=minimise,
    )
    assert len(reference.lonns) > 2
    assert_approaches_exact_lon(landscape, reference, max_distance)


def create_model(seed, probabilities, discount):
    """Return a random model of 8 states and 3 actions, in which each action has these outcome probabilities."""
    generator = np.random.default_rng(seed)

    def draw_outcomes():
        return [
            Outcome(probability, int(generator.integers(8)), int(generator.integers(3)), False)
            for probability in probabilities
        ]

    return Model(
        outcomes=[[draw_outcomes() for _ in "abc"] for _ in range(8)],
        observations=[0, 1, 2, 3, 4, 3, 2, 1],
        start_probabilities=[1] + [0] * 7,
        final_rewards=[0] * 8,
        actions="abc",
        horizon=6,
        discount=discount,
    )


@pytest.mark.parametrize(
    ("seed", "probabilities", "discount"), [(39, [1], 1), (5, [Fraction(1, 3), Fraction(2, 3)], Fraction(9, 10))]
)
def test_sample_lon_of_environment_approaches_exact_lon(warehouse, seed, probabilities, discount):
    model = create_model(seed, probabilities, discount)
    reference = ReferenceLandscape(evaluate_model(model), ["abc"] * 5, "any")
    landscape = warehouse.sample(create_environment(model), "model", lon_runs=1000, lon_stall=10)
    assert len(reference.lonns) > 1
    assert max(len(reference.members_by_network[lonn]) for lonn in reference.lonns) > 1
    assert_approaches_exact_lon(landscape, reference)


def test_sample_lon_with_short_drift_drops_plateaus_whose_exit_was_seen(warehouse):
    # A path. Every climb from the plateau of 1s that is cut off after one step stops short of the exit at its end.
    fitness = np.array([1, 1, 1, 1, 1, 1, 2, 0, 3])
    table = {"policy": list("abcdefghi"), "fitness": fitness}
    landscape = warehouse.sample(table, "path", lon_runs=200, lon_drift=1, alphabet="abcdefghi", neighbourhood="step")
    assert [row["policy"] for row in read_view(landscape, "sampled_optima")] == ["i", "g"]
    assert landscape.snapshot.manifest.details["sampled_lon"]["continued_climbs"] > 0


def test_sample_lon_gives_one_node_to_policies_of_one_behaviour(warehouse):
    landscape = warehouse.sample("maze-2", lon_runs=100, lon_drift=0)
    policies = [row["policy"] for row in read_view(landscape, "sampled_optima")]
    digits = np.array([landscape.problem.space.parse_digits(policy) for policy in policies], np.uint8)
    patterns = landscape.snapshot.load_environment().evaluator.compute_patterns(digits)
    assert len(np.unique(patterns, axis=0)) == len(policies)


def test_sample_lon_is_the_same_for_nk_its_function_and_any_worker_count(tmp_path):
    problem = NK(n=20, k=3, q=3, seed=2, minimise=True)
    options = {"lon_runs": 4, "lon_stall": 8, "lon_drift": 5, "seed": 2}
    from_kernel = Warehouse(tmp_path, workers=1).sample(problem, "kernel", **options)
    from_function = Warehouse(tmp_path, workers=3).sample(
        lambda policies: problem.evaluate_batch(policies).fitness,
        "function",
        alphabet="01",
        length=20,
        minimise=True,
        **options,
    )
    assert read_lon(from_function) == read_lon(from_kernel)


def test_sample_lon_ties_values_that_differ_by_rounding(warehouse):
    def add_and_subtract(policies):
        return (0.3 + policies[:, 0] * 0.1) - policies[:, 0] * 0.1 + policies[:, 1]

    options = {"alphabet": "012", "length": 2, "lon_runs": 5, "lon_stall": 5, "lon_drift": 5}
    landscape = warehouse.sample(add_and_subtract, "sum", **options)
    assert [row["is_on_plateau"] for row in read_view(landscape, "sampled_optima")] == [True]


def test_sample_lon_does_not_tie_large_integers(warehouse):
    options = {"alphabet": "01", "length": 4, "lon_runs": 5, "lon_stall": 5}
    landscape = warehouse.sample(lambda policies: 10**15 + policies.sum(axis=1), "large", **options)
    assert read_view(landscape, "sampled_optima", "policy, is_on_plateau") == [
        {"policy": "1111", "is_on_plateau": False}
    ]


def test_sample_lon_of_table_too_large_to_index_approaches_exact_lon(warehouse):
    columns, reference = create_table("01", 5, "any", 0.7, seed=3)
    policies = [policy + "0" * 65 for policy in reference.policies]
    results = {policy: (fitness, None) for policy, fitness in zip(policies, columns["fitness"], strict=True)}
    landscape = warehouse.sample(columns | {"policy": policies}, "long", alphabet="01", lon_runs=1000, lon_stall=5)
    assert landscape.problem.is_ranked
    assert_approaches_exact_lon(landscape, ReferenceLandscape(results, ["01"] * 70, "any"))


def test_sample_lon_stops_runs_that_keep_improving_past_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("polyland.analysis.sampled_lon.runs._OVERRUN_FACTOR", 1)
    warehouse = Warehouse(tmp_path, limits=Limits(max_lon_climbs=100))
    with pytest.raises(LimitError, match="kept improving"):
        warehouse.sample(NK(n=400, k=2), "x", lon_runs=1)


def test_sample_lon_rejects_long_nk_before_work(warehouse):
    with pytest.raises(LimitError, match="2,500,000 climbs or more"):
        warehouse.sample(NK(n=100_000, k=0), "x", lon_runs=100)


@pytest.mark.parametrize("seed", [0, 2])
def test_optimum_that_only_continued_climbs_reach_is_no_sink(warehouse, seed):
    landscape = warehouse.sample(NK(n=16, k=10, q=2), "x", lon_runs=100, lon_drift=2, seed=seed)
    query = """
        SELECT node FROM sampled_funnels JOIN sampled_optima USING (landscape, optimum)
        WHERE sink = node AND level > 1 GROUP BY node HAVING sum(perturbation_count) = 0
    """
    assert len(landscape.sampled_funnels)
    with pytest.warns(PolylandWarning, match="is an estimate"):
        assert warehouse.sql(query).fetchall() == []


def test_sample_lon_rejects_predicted_plateau_policies_past_limit(tmp_path):
    warehouse = Warehouse(tmp_path, limits=Limits(max_lon_plateau_policies=100))
    with pytest.raises(LimitError, match="Lower lon_runs= or lon_drift="):
        warehouse.sample(NK(n=30, p=1), "flat", lon_runs=16, lon_stall=1)


def test_sample_lon_of_continuous_weights_stores_weights(warehouse):
    landscape = warehouse.sample(lambda weights: -(weights**2).sum(axis=1), "bowl", length=2, lon_runs=3, lon_stall=3)
    assert read_view(landscape, "sampled_optima", "policy, fitness") == [{"policy": "0.0,0.0", "fitness": 0}]


def test_sampled_funnels_cover_only_accepted_optima(warehouse):
    warehouse.ingest(NK(n=12, k=6, q=4), "nk")
    landscape = warehouse.sample(NK(n=12, k=6, q=4), "nk", lon_runs=30, lon_stall=10)
    optima = read_view(landscape, "sampled_optima")
    level = {row["optimum"]: row["level"] for row in optima}
    edges = [(row["source"], row["target"]) for row in read_view(landscape, "sampled_lon_edges")]
    edges = [(source, target) for source, target in edges if level[target] <= level[source]]
    accepted = {optimum for edge in edges for optimum in edge}
    accepted |= {row["optimum"] for row in optima if row["perturbation_count"]}
    expected_rows = find_funnels({optimum: level[optimum] for optimum in accepted}, edges)
    sinks = {sink for _, sink, _ in expected_rows}
    assert len(accepted) < len(optima)
    assert [tuple(row.values()) for row in read_view(landscape, "sampled_funnels")] == expected_rows
    assert read_metrics(landscape)["funnels"] == len(sinks)
    assert read_metrics(landscape)["global_funnels"] == sum(level[sink] == 1 for sink in sinks)


def test_global_funnels_is_null_without_known_optimum(warehouse):
    assert read_metrics(warehouse.sample(NK(n=12), "nk", lon_runs=3))["global_funnels"] is None


def test_later_sample_and_ingest_keep_sampled_lon(warehouse):
    landscape = warehouse.sample("maze-1", lon_runs=3)
    rows = read_lon(landscape)
    assert "estimates" not in landscape.snapshot.manifest.tables
    warehouse.sample("maze-1", samples=100)
    warehouse.ingest("maze-1")
    assert read_lon(landscape) == rows


def test_ingest_rebuilds_corrupt_sampled_lon(warehouse):
    landscape = warehouse.sample("maze-1", lon_runs=3, lon_stall=7, lon_drift=9, escape_distance=3, seed=4)
    edges = read_view(landscape, "sampled_lon_edges")
    (path,) = landscape.snapshot.directory.rglob("sampled_lon_edges-*")
    path.write_bytes(b"corrupt")
    assert read_view(warehouse.ingest("maze-1"), "sampled_lon_edges") == edges


def test_every_output_marks_sampled_lon_as_estimate(cli, warehouse, tmp_path):
    assert CAVEAT in " ".join(cli("sample", "maze-1", "--lon-runs", 3).out.split())
    assert CAVEAT in " ".join(cli("show", "maze-1").out.split())
    assert CAVEAT in " ".join(cli("show", "maze-1", "--format", "csv").err.split())
    assert "estimated" in cli("list").out
    assert "estimate" in repr(warehouse["maze-1"].summary())
    assert CAVEAT in warehouse["maze-1"]._repr_html_()
    assert CAVEAT in " ".join(cli("export", "maze-1", "exported").err.split())
    with pytest.warns(PolylandWarning, match=CAVEAT):
        warehouse.sql("FROM sampled_lon_edges").fetchall()


@pytest.mark.parametrize(
    ("options", "error_type", "message"),
    [
        ({"lon_runs": 0}, SettingError, "lon_runs= must be at least 1"),
        ({"lon_drift": 5}, SettingError, "needs lon_runs="),
        ({"lon_runs": 10**6, "samples": 10}, LimitError, "100,000,000 climbs"),
    ],
)
def test_sample_lon_rejects_options_before_storing(warehouse, options, error_type, message):
    with pytest.raises(error_type, match=message):
        warehouse.sample("maze-1", **options)
    assert warehouse.names() == []


def test_sample_lon_rejects_noisy_function(warehouse):
    generator = np.random.default_rng(0)
    with pytest.raises(SourceError, match="not reproducible"):
        warehouse.sample(
            lambda policies: generator.random(len(policies)), "noise", alphabet="01", length=5, lon_runs=2, lon_stall=3
        )


def test_sample_lon_raises_error_of_function(warehouse):
    def fail_on_neighbourhood(policies):
        return policies.sum(axis=1) * (1 // (len(policies) - 6))

    with pytest.raises(ZeroDivisionError):
        warehouse.sample(fail_on_neighbourhood, "failing", alphabet="01", length=5, lon_runs=2)


def test_ingest_of_sampled_function_says_what_replace_would_delete(warehouse):
    def count_ones(policies):
        return policies.sum(axis=1)

    warehouse.sample(count_ones, "x", alphabet="01", length=3, lon_runs=1, lon_stall=2, escape_distance=1)
    assert warehouse["x"].features.select("escape_distance, sampled_escape_distance").fetchall() == [(None, 1)]
    with pytest.raises(PolylandError, match="would delete the stored results"):
        warehouse.ingest(count_ones, "x", alphabet="01", length=3)
