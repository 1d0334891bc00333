"""Tests the option ``resolution``: its model, its errors, and every result against the references."""

import math
from fractions import Fraction
from random import Random
from typing import NamedTuple

import numpy as np
import pytest

from polyland import Environment, PolylandError
from polyland.environments.resolution import apply_resolution, get_letter_distributions
from polyland.environments.transforms import apply_action_mask
from tests.analysis.structure.test_analyse import (
    assert_analysis_matches_reference,
    assert_partial_analysis_matches_reference,
)
from tests.helpers import (
    approx_rows,
    assert_matches_reference,
    create_environment,
    fetch_rows,
    fetch_value,
    open_temporary_warehouse,
    read_view,
)
from tests.reference.metrics import compute_metrics
from tests.reference.problems import Model, Outcome
from tests.reference.resolution import ResolutionLandscape

LINE_MAP = "view: 4\nstart: any\ndiscount: 0.9\nhorizon: inf\n..G..\n"
NEIGHBOUR_QUERY = """
    SELECT source.policy, target.policy AS neighbour, entry, letter
    FROM neighbours
    JOIN policies AS source USING (policy_index)
    JOIN policies AS target ON target.policy_index = neighbour_index
    ORDER BY ALL
"""


def create_corridor():
    """Return Sutton and Barto's short corridor."""

    def step(state, action):
        goes_right = (action == "right") != (state == 1)
        next_state = state + 1 if goes_right else max(state - 1, 0)
        return [(1, next_state, -1, next_state == 3)]

    return Environment.from_step(step, 0, actions=["left", "right"], observe=lambda _: "corridor", discount=0.99)


class RandomCase(NamedTuple):
    environment: Environment
    resolution: int
    reference: ResolutionLandscape


def generate_outcomes(generator, state_count):
    outcomes = []
    for tenths in generator.choice([[10], [10], [1, 9]]):
        reward = Fraction(generator.choice([0, 0, 0, 1, -2]), 10)
        is_terminal = generator.random() < 0.3
        outcomes.append(Outcome(Fraction(tenths, 10), generator.randrange(state_count), reward, is_terminal))
    return outcomes


def create_random_case(seed, resolution, action_masks, horizon):
    """Return a model with aliased states. Each mask is text, with 1 for an allowed action."""
    generator = Random(seed)
    masks = [[flag == "1" for flag in text] for text in action_masks]
    actions = "wxyz"[: len(masks[0])]
    observations = [*range(len(masks)), 0, 1]
    state_count = len(observations)
    model = Model(
        outcomes=[[generate_outcomes(generator, state_count) for _ in actions] for _ in observations],
        observations=observations,
        start_probabilities=[Fraction(state == 0) for state in range(state_count)],
        final_rewards=[0] * state_count,
        horizon=horizon,
        discount=Fraction(9, 10),
        actions=actions,
    )
    environment = apply_action_mask(create_environment(model), np.array(masks)[observations])
    letters = apply_resolution(environment, resolution).actions
    return RandomCase(environment, resolution, ResolutionLandscape(model, resolution, letters, masks))


# With these seeds, each landscape has ties and two LONNs.
CASE_ARGUMENTS = {
    "two actions": (70, 4, ["11"] * 3, 5),
    "three actions": (11, 3, ["111"] * 2, None),
    "four actions": (15, 2, ["1111"] * 2, 4),
    "masks": (13, 3, ["1011", "0101", "0010", "1100"], None),
}


@pytest.fixture(scope="module", params=CASE_ARGUMENTS)
def case(request):
    return create_random_case(*CASE_ARGUMENTS[request.param])


def ingest_case(warehouse, case, name="x", **options):
    return warehouse.ingest(case.environment, name, resolution=case.resolution, **options)


def test_records_route_and_analysis_match_reference(case):
    with open_temporary_warehouse(partition_size=40) as warehouse:
        landscape = ingest_case(warehouse, case, route="records", part_size=10)
        assert_matches_reference(landscape, case.reference, 1e-9)
        assert_analysis_matches_reference(landscape, case.reference)
        assert fetch_rows(warehouse.sql(NEIGHBOUR_QUERY)) == case.reference.list_neighbours()


def test_behaviours_route_and_analysis_match_reference(case, warehouse):
    landscape = ingest_case(warehouse, case, route="behaviours", records=False)
    assert_matches_reference(landscape, case.reference, 1e-9)
    assert_partial_analysis_matches_reference(landscape, case.reference)
    entries = read_view(landscape, "entries", "entry, letter, mean_fitness, best_fitness, optimal_share")
    expected_entries = sorted(case.reference.list_entries(), key=lambda row: (row["entry"], row["letter"]))
    assert entries == approx_rows(expected_entries)


@pytest.mark.parametrize("route", ["records", "behaviours"])
def test_summit_matches_reference(case, warehouse, route):
    levels = sorted(set(case.reference.fitness))
    middle = len(levels) // 2
    floor = float(levels[middle - 1] + levels[middle]) / 2
    summit = ingest_case(warehouse, case, route=route, floor=floor)
    summit.analyse()
    expected_networks = [row for row in case.reference.list_networks() if row["fitness"] > floor]
    expected_edges = [row for row in case.reference.list_network_edges() if row["source"] <= len(expected_networks)]
    assert read_view(summit, "networks") == approx_rows(expected_networks)
    assert read_view(summit, "network_edges") == expected_edges


def test_optimise_proves_reference_optimum(case, warehouse):
    summary = warehouse.optimise(case.environment, "x", resolution=case.resolution).summary()
    assert summary.is_proven
    assert summary.best == pytest.approx(float(case.reference.best_score))


@pytest.fixture(scope="module")
def four_action_case():
    return create_random_case(*CASE_ARGUMENTS["four actions"])


def test_explain_counts_moves_to_nearest_optimum(four_action_case, warehouse):
    reference = four_action_case.reference
    landscape = ingest_case(warehouse, four_action_case)
    scores = dict(zip(reference.policies, reference.scores, strict=True))
    optima = [policy for policy, score in scores.items() if score == reference.best_score]
    for policy in reference.policies[::23]:
        expected_distance = min(reference.compute_distance(policy, optimum) for optimum in optima)
        assert landscape.explain(policy).distance == expected_distance


def test_netcrawler_matches_markov_chain(four_action_case, warehouse):
    reference = four_action_case.reference
    transitions = np.zeros((len(reference.policies), len(reference.policies)))
    for source, target in reference.neighbour_pairs:
        probability = 1 / len(reference.neighbours[source])
        transitions[source, target if reference.scores[target] >= reference.scores[source] else source] += probability
    is_suboptimal = np.array(reference.scores) < reference.best_score
    transient = transitions[np.ix_(is_suboptimal, is_suboptimal)]
    budget = 30
    unsolved_share = np.linalg.matrix_power(transient, budget - 1).sum() / len(reference.policies)
    run_count = 20_000
    landscape = ingest_case(warehouse, four_action_case)
    (runtime,) = landscape.search("netcrawler", runs=run_count, budget=budget)
    assert runtime.successes / run_count == pytest.approx(1 - unsolved_share, abs=2 / math.sqrt(run_count))


def test_sample_estimates_reference_autocorrelation(four_action_case, warehouse):
    landscape = warehouse.sample(four_action_case.environment, "x", resolution=2, samples=20_000)
    (row,) = [row for row in read_view(landscape, "metrics") if row["metric"] == "autocorrelation"]
    expected = compute_metrics(four_action_case.reference)["autocorrelation"]
    assert row["value"] == pytest.approx(expected, abs=4 * row["stderr"])


def test_table_with_missing_rows_has_simplex_neighbours(four_action_case, warehouse):
    reference = four_action_case.reference
    fitness = [float(value) for value in reference.fitness]
    table = {"policy": reference.policies[1:], "fitness": fitness[1:]}
    warehouse.ingest(table, "x", alphabet=reference.alphabets[0], neighbourhood="simplex-2").analyse()
    expected = [row for row in reference.list_neighbours() if reference.policies[0] not in row.values()]
    assert fetch_rows(warehouse.sql(NEIGHBOUR_QUERY)) == expected


def test_short_corridor_has_one_lonn(warehouse):
    landscape = warehouse.ingest(create_corridor(), "corridor", resolution=100)
    networks = read_view(landscape, "networks")
    assert len(networks) == 101
    assert [row["fitness"] for row in networks if row["is_lonn"]] == [pytest.approx(-10.683458857, abs=5e-10)]
    assert list(landscape.explain().choices.values()) == ["0.41 left, 0.59 right"]


def test_sweep_of_resolution_gives_known_counts_and_optima(cli, write, warehouse):
    assert cli("ingest", write(LINE_MAP), "--sweep", "resolution=1,2,3").code == 0
    summaries = [warehouse[name].summary() for name in warehouse.names()]
    assert [summary.networks for summary in summaries] == [3, 17, 61]
    assert [summary.best for summary in summaries] == pytest.approx([-5.725, -2.815126050, -2.998064324], abs=5e-10)


def test_resolution_1_is_the_deterministic_problem(warehouse):
    expected_digest = warehouse.ingest(LINE_MAP, "plain").problem.digest
    assert warehouse.ingest(LINE_MAP, "one", resolution=1).problem.digest == expected_digest


def test_resolution_1_replaces_default_move_rule(warehouse):
    assert warehouse.ingest("So\n", "one", resolution=1).problem.neighbourhood == "any"


def test_deterministic_policy_keeps_its_letters_and_fitness(warehouse):
    expected = warehouse.ingest(LINE_MAP, "plain").explain("eww").fitness
    assert warehouse.ingest(LINE_MAP, "mixed", resolution=3).explain("eww").fitness == expected


def test_mixed_probabilities_are_exact_where_floats_lose_them():
    slip = Fraction(12_345_678_901, 10**11)
    probabilities = np.array([[[1 - slip, slip], [1, 0]], [[0, 1], [0, 1]]], float)
    environment = Environment.from_arrays(probabilities, [0, 1], horizon=2, layout="SAS")
    stored = Environment.from_json(apply_resolution(environment, 7).json_text)
    exact_solver = stored.evaluator.exact_solver
    first_mixed_letter = np.array([[2, 0]], np.uint8)
    assert exact_solver.compute_returns(first_mixed_letter) == [slip * Fraction(6, 7)]


def test_letters_have_distributions_and_names():
    model = apply_resolution(create_corridor(), 3)
    assert (3 * get_letter_distributions(model)).tolist() == [[3, 0], [0, 3], [2, 1], [1, 2]]
    assert model.names.actions == ["left", "right", "2/3 left, 1/3 right", "1/3 left, 2/3 right"]


def test_resolution_mixes_memory_updates_after_trim(warehouse):
    options = {"trim": True, "memory": 2, "resolution": 2}
    landscape = warehouse.ingest(create_corridor(), "complete", **options)
    optimum = warehouse.optimise(create_corridor(), "optimum", **options).summary()
    assert landscape.problem.space.radices == (10, 10)
    assert optimum.best == landscape.summary().best
    assert "0.5 (left, remember 0), 0.5 (right, remember 1)" in landscape.snapshot.load_environment().names.actions


def test_compare_aligns_landscapes_of_one_resolution(warehouse):
    warehouse.ingest(LINE_MAP, "a", resolution=2)
    warehouse.ingest(LINE_MAP, "b", resolution=2, discount=0.5)
    assert fetch_value(warehouse.compare("a", "b").sum("size")) == 1000


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (LINE_MAP, {"resolution": 10}, "250 letters. The largest that fits is resolution=9"),
        (LINE_MAP, {"resolution": 10**30, "memory": 2}, "The largest that fits is resolution=3"),
        (LINE_MAP, {"resolution": 2, "memory": 6}, "The largest that fits is resolution=1"),
        (LINE_MAP, {"resolution": 0}, "resolution"),
        (LINE_MAP, {"resolution": 2, "neighbourhood": "any"}, "neighbourhood=.any. does not apply"),
        (LINE_MAP, {"resolution": 1, "set": {"neighbourhood": "turn"}}, "neighbourhood=.turn. does not apply"),
        (np.zeros((2, 2)), {"resolution": 2}, "does not apply to a table"),
        (np.zeros((4, 4)), {"neighbourhood": "simplex-2", "alphabet": "abcd"}, "no number of actions has 4"),
    ],
)
def test_ingest_rejects_invalid_resolution(warehouse, source, options, message):
    with pytest.raises(PolylandError, match=message):
        warehouse.ingest(source, "x", **options)


def test_ingest_rejects_transform_of_model_with_resolution(warehouse):
    with pytest.raises(PolylandError, match="already has a resolution"):
        warehouse.ingest(apply_resolution(create_corridor(), 2), "x", memory=2)
