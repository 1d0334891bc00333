"""The returns of an ``Environment``, and the validation of its arguments."""

import json

import numpy as np
import pytest

from polyland import Environment, PolylandError
from tests.helpers import read_view

VALID_ARGUMENTS = {"transitions": [[0, 1], [1, 0]], "rewards": 1, "horizon": 3}


@pytest.fixture
def cancelling_environment():
    """Return an environment whose returns are 0, or 0.1 + 0.2 - 0.3, which is not 0 in floats."""
    next_states = [[1, 3], [2, 2], [3, 3], [3, 3]]
    rewards = [[0.1, 0], [0.2, 0.2], [-0.3, -0.3], [0, 0]]
    return Environment.from_arrays(next_states, rewards, horizon=5, terminal=[3])


def test_cancelling_rewards_tie_with_zero(warehouse, cancelling_environment):
    landscape = warehouse.ingest(cancelling_environment, "exact")

    assert read_view(landscape, "networks", "fitness, size") == [{"fitness": 0, "size": 16}]


def test_cancelling_rewards_differ_from_zero_with_zero_tolerance(warehouse, cancelling_environment):
    landscape = warehouse.ingest(cancelling_environment, "strict", tolerance=0)

    assert len(landscape.networks) == 2


@pytest.mark.parametrize("discount", [1, 0.999999, 0.5])
def test_return_of_cycle_is_accurate_over_long_horizon(warehouse, discount):
    cycle_count = 50_000
    horizon = 1 + 2 * cycle_count
    next_states = [[1, 1], [2, 2], [1, 1]]
    rewards = [[9, 9], [0.1, 0.1], [0.7, 0.7]]
    environment = Environment.from_arrays(next_states, rewards, horizon=horizon, discount=discount)
    reward_by_step = np.append(9, np.tile([0.1, 0.7], cycle_count))
    expected_return = np.sum(reward_by_step * discount ** np.arange(horizon, dtype=float))

    landscape = warehouse.ingest(environment, "cycle")

    assert landscape.summary().best == pytest.approx(expected_return, rel=1e-12)


def test_fitness_averages_over_transitions_and_aliased_start_states(warehouse):
    probabilities = np.zeros((3, 2, 3))
    probabilities[0] = [[0, 0.5, 0.5], [1, 0, 0]]
    probabilities[1] = [[1, 0, 0], [0, 0, 1]]
    rewards = np.broadcast_to([0, 0, 8], probabilities.shape)
    environment = Environment.from_arrays(
        probabilities,
        rewards,
        horizon=1,
        start=[0.75, 0.25, 0],
        terminal=[False, False, True],
        observations=[0, 0, 0],
        actions="xy",
    )

    landscape = warehouse.ingest(environment, "aliased")

    assert read_view(landscape, "policies") == [
        {"policy_index": 0, "policy": "x", "fitness": 3, "completed": None},
        {"policy_index": 1, "policy": "y", "fitness": 2, "completed": None},
    ]


@pytest.mark.parametrize(
    ("overrides", "message_pattern"),
    [
        ({"transitions": [[[1.5, -0.5]] * 2] * 2}, "negative.*state 0, action 0"),
        ({"transitions": [[[0.5, 0.5], [0.5, 0.4]]] * 2}, "state 0, action 1 sum to 0.9"),
        ({"transitions": [[0, 2], [0, 0]]}, "from 0 to 1"),
        ({"transitions": [[0, 0.5], [0, 0]]}, "must hold integers"),
        ({"transitions": [[0, 1], [0]]}, "rectangular"),
        ({"transitions": [[0], [1]]}, "two or more"),
        ({"rewards": [1, 2, 3]}, "shape"),
        ({"ends": [[0, np.nan], [0, 0]]}, "ends must hold flags"),
        ({"transitions": np.ma.masked_equal([[0, 1], [1, 0]], 1)}, "transitions has masked"),
        ({"horizon": np.inf}, "can gain for ever"),
        ({"horizon": None}, "no step limit"),
        ({"allowed": [[0, 0], [1, 1]]}, "State 0 allows no action"),
        ({"allowed": [[0, 1], [1, 1]], "observations": [0, 0]}, "same observation"),
        ({"rewards": np.inf}, "finite"),
        ({"start": [0.5, 0.6]}, "start probabilities"),
        ({"start": [0.5, 0.5], "completes": True}, "one start state; got 2 start states"),
        ({"discount": 1.5}, "discount"),
        ({"tolerance": -1}, "tolerance"),
        ({"horizon": 2.5}, "horizon= must be .*, not '2.5'"),
        ({"actions": "aa"}, "none twice"),
        ({"actions": "abc"}, "2 actions"),
        ({"minimise": "no"}, "True or False"),
    ],
)
def test_from_arrays_rejects_invalid_argument(overrides, message_pattern):
    arguments = VALID_ARGUMENTS | overrides

    with pytest.raises(PolylandError, match=message_pattern):
        Environment.from_arrays(**arguments)


@pytest.mark.parametrize("keyword", ["minimize", "model_class"])
def test_from_arrays_rejects_unknown_keyword(keyword):
    arguments = VALID_ARGUMENTS | {keyword: True}

    with pytest.raises(TypeError, match=f"unexpected keyword argument '{keyword}'"):
        Environment.from_arrays(**arguments)


@pytest.mark.parametrize("keyword", ["minimize", "max_states"])
def test_from_step_rejects_unknown_keyword(keyword):
    with pytest.raises(TypeError, match=f"unexpected keyword argument '{keyword}'"):
        Environment.from_step(lambda state, action: (1, 0, 0, True), 0, actions=2, horizon=1, **{keyword: 1})


@pytest.mark.parametrize("terminal", [[2], {2}, [0, 0, 1], np.array([0.0, 0, 1]), [False, False, True]])
def test_from_arrays_accepts_terminal_indices_or_mask(terminal):
    environment = Environment.from_arrays([[0, 1], [0, 2], [2, 2]], -1, horizon=5, terminal=terminal)

    assert environment.transitions.ends.tolist() == [False, False, False, True, True, True]


def test_json_text_is_canonical_and_keeps_signed_zeros():
    environment = Environment.from_arrays([[0, 1], [1, 0]], [[0.0, -0.0], [1e-7, 0.1 + 0.2]], horizon=3)
    text = environment.json_text
    assert '"reward":[0.0,-0.0,1e-07,0.30000000000000004]' in text
    assert text == json.dumps(json.loads(text), sort_keys=True, separators=(",", ":"))
