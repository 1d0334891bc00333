import math

import numpy as np
import pytest

from polyland import Environment, Warehouse
from polyland.errors import SettingError
from tests.helpers import fetch_column, fetch_rows
from tests.stochastic_models import CHEESE_MAP, create_corridor


@pytest.fixture(scope="module")
def lanes(tmp_path_factory):
    """Return a fully observed, trimmed landscape. Entry 1 is unreachable, and entry 2 masks the action c."""
    environment = Environment.from_arrays(
        [[0, 2, 3], [1, 1, 1], [3, 0, 0], [3, 3, 3]],
        [[0, 0, 1], [0, 0, 0], [4, 0, 0], [0, 0, 0]],
        terminal=[3],
        allowed=[[1, 1, 1], [1, 1, 1], [1, 1, 0], [1, 1, 1]],
        actions="abc",
        discount=0.5,
    )
    return Warehouse(tmp_path_factory.mktemp("lanes")).ingest(environment, "lanes", trim=True)


def test_evaluate_fully_observed_task_gives_proven_regret(lanes):
    (row,) = fetch_rows(lanes.evaluate([[[0, 0.5, 0.5], [1, 0, 0]]]))
    assert row == {
        "policy": "[[0,0.5,0.5],[1,0,0]]",
        "fitness": 1.5,
        "regret": 0.5,
        "better_share": None,
        "network": None,
        "is_lonn": None,
        "regret_reference": "stochastic, proven",
        "likely_lonn": None,
        "lonn_probability": None,
    }


def test_evaluate_one_hot_policy_gives_its_network(lanes):
    assert fetch_column(lanes.evaluate([[[0, 1, 0], [1, 0, 0]]]), "network") == [1]


def test_evaluate_with_resolution_takes_original_actions(warehouse):
    corridor = warehouse.ingest(create_corridor(), "corridor", resolution=4)
    rows = corridor.evaluate([[[0.5, 0.5]], [[0.4, 0.6]]])
    assert fetch_column(rows, "fitness") == pytest.approx([-12, -35 / 3])
    assert fetch_column(rows, "network") == [1, None]
    assert fetch_column(corridor.evaluate(corridor.optimum), "regret_reference") == ["resolution 4, proven"]
    assert corridor.explain().improving_actions == {0: 1}


def test_evaluate_and_explain_accept_result_of_get_policy(lanes):
    policy = lanes.get_policy([[0, 0.5, 0.5], [1, 0, 0]])
    assert policy[2].tolist() == [1, 0, 0]
    assert lanes.explain(policy).fitness == 1.5
    assert fetch_column(lanes.evaluate([policy, policy.copy()]), "fitness") == [1.5, 1.5]


def test_evaluate_mixed_texts_keeps_order_and_classes(lanes):
    rows = lanes.evaluate(["ca", "[[0,0.5,0.5],[1,0,0]]", "ba"])
    assert fetch_column(rows, "fitness") == [1, 1.5, 2]
    assert fetch_column(rows, "regret_reference")[:2] == ["deterministic, proven", "stochastic, proven"]


def test_evaluate_empty_batch_gives_no_rows(lanes):
    assert lanes.evaluate(np.zeros((0, 2, 3))).fetchall() == []


def test_evaluate_accepts_float32_softmax(lanes):
    weights = np.exp(np.random.default_rng(0).normal(size=(50, 2, 3)), dtype=np.float32)
    weights[:, 1, 2] = 0
    assert len(lanes.evaluate(weights / weights.sum(axis=2, keepdims=True))) == 50


def test_explain_untrimmed_policy_gives_gradient_in_input_shape(lanes):
    explanation = lanes.explain([[0, 0.5, 0.5], [1, 0, 0], [1, 0, 0], [1, 0, 0]])
    expected = [[-0.75, 0.5, -0.5], [0, 0, 0], [0, -0.8125, 0], [0, 0, 0]]
    assert explanation.gradient == pytest.approx(np.array(expected))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([1.5, -0.5, 0], "Row 2: In entry 2, the probability -0.5 of action b is negative"),
        ([math.nan, 1, 0], "entry 2, the probability nan of action a"),
        ([0.5, 0.4, 0], "probabilities of entry 2 sum to 0.9,"),
        ([0.5, 0, 0.5], "entry 2, the probability 0.5 of action c must be 0"),
    ],
)
def test_evaluate_invalid_probabilities_names_entry(lanes, row, message):
    policies = np.tile([1.0, 0, 0], (2, 4, 1))
    policies[1, 2] = row
    with pytest.raises(SettingError, match=message):
        lanes.evaluate(policies)


def test_evaluate_wrong_shape_names_both_shapes(lanes):
    with pytest.raises(SettingError, match=r"\(policies, 2, 3\); got \(1, 3, 2\)"):
        lanes.evaluate(np.full((1, 3, 2), 0.5))


def test_evaluate_square_one_hot_matrix_needs_reading(warehouse):
    square = warehouse.ingest(Environment.from_arrays([[0, 1], [0, 1]], [[0, 1], [2, 0]], horizon=2), "square")
    with pytest.raises(SettingError, match="can be one stochastic policy"):
        square.evaluate(np.eye(2))
    assert fetch_column(square.evaluate(np.eye(2), reading="indices"), "policy") == ["10", "01"]


def test_evaluate_command_gives_no_regret_against_deterministic_optimum(warehouse, cli, tmp_path):
    warehouse.ingest(create_corridor(), "corridor")
    np.save(tmp_path / "policies.npy", [[[0.5, 0.5]]])
    output = cli("evaluate", "corridor", "policies.npy", "--format", "csv").out
    assert output.splitlines()[1] == '"[[0.5,0.5]]",-12.0,,,,,"stochastic, unknown",,'


def test_explain_command_prints_gradient(warehouse, cli):
    warehouse.ingest(create_corridor(), "corridor")
    assert "-4 4" in cli("explain", "corridor", "[[0.5,0.5]]").out


def test_explain_lonn_of_infinite_fitness_reports_improvement(warehouse):
    assert warehouse.ingest(create_corridor(), "corridor").explain("R").improving_actions == {0: 0}


def test_explain_aliased_lonn_reports_improvement(warehouse, cli):
    warehouse.ingest(create_corridor(1, discount=0.9, minimise=True), "corridor")
    assert "randomising improves entry 0 towards L" in cli("explain", "corridor", "R").out


def test_explain_fully_observed_optimum_stops_gradient(lanes):
    assert lanes.explain().improving_actions == {}


def test_explain_saturated_softmax_policy_shows_it_is_no_optimum(warehouse, write):
    cheese = warehouse.ingest(write(CHEESE_MAP), "cheese", discount=0.95, horizon="inf")
    north, east, south, west = np.eye(4)
    policy = np.array([east, (east + west) / 2, south, west, south, north])
    explanation = cheese.explain(policy)
    assert explanation.fitness == pytest.approx(-10.201583, abs=1e-6)
    assert (policy * explanation.gradient).ravel() == pytest.approx(np.zeros(24), abs=1e-12)
    policy[4] = 0.01 * north + 0.99 * south
    assert cheese.explain(policy).fitness > explanation.fitness + 0.2
