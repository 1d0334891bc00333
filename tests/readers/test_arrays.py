"""The layouts, dtypes and action masks that ``Environment.from_arrays`` accepts."""

from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse

from polyland import Environment, SettingError, SourceError
from tests.helpers import read_view

# The forest management example of pymdptoolbox's manual: three states, and the actions wait and cut.
FOREST_BY_ACTION = np.array([[[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]], [[1, 0, 0]] * 3])
FOREST_BY_STATE = FOREST_BY_ACTION.swapaxes(0, 1)
FOREST_BY_PAIR = FOREST_BY_STATE.reshape(6, 3)
REWARDS = np.array([[0, 0], [0, 1], [4, 2]])
REWARD_MATRICES = np.broadcast_to(REWARDS.T[:, :, None], FOREST_BY_ACTION.shape)
PAIR_STATES = np.array([0, 0, 1, 1, 2, 2])
PAIR_ACTIONS = np.array([0, 1, 0, 1, 0, 1])
PAIR_OPTIONS = {"s_indices": PAIR_STATES, "a_indices": PAIR_ACTIONS}
IS_ALLOWED = np.array([[True, True], [True, True], [False, True]])

# Its rows sum to 1 both as (S, A, S) and as (A, S, S).
AMBIGUOUS_PROBABILITIES = np.array([[[1, 0], [1, 0]], [[0, 1], [0.5, 0.5]]])


@pytest.mark.parametrize(
    ("transitions", "rewards", "options"),
    [
        pytest.param(FOREST_BY_ACTION, REWARDS, {}, id="action-major"),
        pytest.param(list(FOREST_BY_ACTION), REWARDS, {"layout": "ASS"}, id="dense list"),
        pytest.param(FOREST_BY_ACTION.astype(np.float32), REWARDS.astype(np.float32), {}, id="float32"),
        pytest.param(FOREST_BY_ACTION, REWARD_MATRICES, {}, id="rewards by next state"),
        pytest.param([sparse.csr_matrix(matrix) for matrix in FOREST_BY_ACTION], REWARDS, {}, id="sparse list"),
        pytest.param(
            tuple(sparse.coo_array(matrix) for matrix in FOREST_BY_ACTION),
            [sparse.csr_array(matrix) for matrix in REWARD_MATRICES],
            {},
            id="sparse rewards",
        ),
        pytest.param(sparse.csr_array(FOREST_BY_PAIR), REWARDS, {"layout": "SAS"}, id="state-major rows"),
        pytest.param(
            sparse.csr_array(FOREST_BY_ACTION.reshape(6, 3)), REWARDS, {"layout": "ass"}, id="action-major rows"
        ),
        pytest.param(FOREST_BY_PAIR, REWARDS.ravel(), PAIR_OPTIONS, id="dense pairs"),
        pytest.param(sparse.csr_array(FOREST_BY_PAIR), REWARDS.ravel(), PAIR_OPTIONS, id="sparse pairs"),
    ],
)
def test_each_layout_gives_same_digest(transitions, rewards, options):
    expected = Environment.from_arrays(FOREST_BY_STATE, REWARDS, discount=0.9)

    environment = Environment.from_arrays(transitions, rewards, discount=0.9, **options)

    assert environment.digest == expected.digest


def test_forest_optimum_equals_published_value(warehouse):
    environment = Environment.from_arrays(FOREST_BY_ACTION, REWARDS, discount=0.9)

    assert warehouse.ingest(environment, "forest").summary().best == 26.244


def test_ambiguous_cubic_array_requires_layout():
    with pytest.raises(SettingError, match="layout='SAS' or layout='ASS'"):
        Environment.from_arrays(AMBIGUOUS_PROBABILITIES, [0, 1], horizon=3)


def test_layout_selects_axis_order_of_cubic_array():
    transposed_probabilities = AMBIGUOUS_PROBABILITIES.swapaxes(0, 1)

    action_major = Environment.from_arrays(AMBIGUOUS_PROBABILITIES, [0, 1], horizon=3, layout="ASS")
    state_major = Environment.from_arrays(transposed_probabilities, [[0, 0], [1, 1]], horizon=3, layout="SAS")

    assert action_major.digest == state_major.digest


def test_symmetric_cubic_array_needs_no_layout():
    environment = Environment.from_arrays(np.full((2, 2, 2), 0.5), 1, horizon=3)

    assert environment.state_count == 2


def test_float32_thirds_are_read_as_exact_thirds():
    probabilities = np.full((3, 2, 3), 1 / 3, np.float32)
    start = np.full(3, 1 / 3, np.float32)

    environment = Environment.from_arrays(probabilities, 1, horizon=3, start=start)

    assert set(environment.transitions.probability) == {1 / 3}
    assert environment.description.tolerance is None


@pytest.mark.parametrize(
    ("transitions", "rewards", "options"),
    [
        pytest.param(FOREST_BY_STATE, REWARDS, {"allowed": IS_ALLOWED}, id="allowed"),
        pytest.param(FOREST_BY_STATE, np.ma.masked_array(REWARDS, mask=~IS_ALLOWED), {}, id="masked reward"),
        pytest.param(FOREST_BY_STATE, np.where(IS_ALLOWED, REWARDS, -np.inf), {}, id="infinite reward"),
        pytest.param(
            FOREST_BY_STATE[IS_ALLOWED],
            REWARDS[IS_ALLOWED],
            {"s_indices": PAIR_STATES[IS_ALLOWED.ravel()], "a_indices": PAIR_ACTIONS[IS_ALLOWED.ravel()]},
            id="unlisted pair",
        ),
    ],
)
def test_masked_action_is_removed_from_alphabet(warehouse, transitions, rewards, options):
    environment = Environment.from_arrays(transitions, rewards, horizon=3, **options)

    landscape = warehouse.ingest(environment, "masked")

    assert read_view(landscape, "policies", "policy, fitness", order=None) == [
        {"policy": "001", "fitness": 1.62},
        {"policy": "011", "fitness": 0.99},
        {"policy": "101", "fitness": 0},
        {"policy": "111", "fitness": 0},
    ]


SPARSE_MATRICES = [sparse.csr_array(matrix) for matrix in FOREST_BY_ACTION]
PAIR_ARGUMENTS = {"transitions": FOREST_BY_PAIR, **PAIR_OPTIONS}


@pytest.mark.parametrize(
    ("keyword", "value", "message_pattern"),
    [
        ("transitions", np.zeros((3, 0, 3)), "at least one state and one action"),
        ("transitions", sparse.csr_array((3, 0)), "at least one state and one action"),
        ("transitions", np.empty(0, object), "must have the shape"),
        ("transitions", [SPARSE_MATRICES[0], 1], "one is a scalar"),
        ("transitions", sparse.csr_array, "array of numbers"),
        ("rewards", [[0, 1], [0]], "rewards must be a rectangular array"),
        ("rewards", [10**400, 0, 0], "too large"),
        ("rewards", REWARDS + 1j, "dtype is complex128"),
        ("rewards", np.zeros(3, "datetime64[s]"), "real numbers"),
        ("rewards", np.ma.masked_array(np.zeros(3, "i4,i4")), "real numbers"),
        ("rewards", list(np.ma.masked_array(REWARDS, mask=~IS_ALLOWED)), "single masked array"),
        ("layout", np.array([1, 0]), "Unknown layout"),
        ("actions", 2, "single letters"),
        ("actions", [0, 1], "single letters"),
        ("discount", None, "must be a number"),
        ("discount", "0.9", "must be a number"),
        ("tolerance", np.zeros(2), "must be a number"),
        ("minimise", np.ones(2), "True or False"),
        ("completes", np.ones(2), "True or False"),
    ],
)
def test_invalid_argument_is_rejected_by_keyword(keyword, value, message_pattern):
    arguments = {"transitions": FOREST_BY_STATE, "rewards": REWARDS, keyword: value}

    with pytest.raises(SettingError, match=message_pattern) as error_info:
        Environment.from_arrays(**arguments, horizon=3)

    assert error_info.value.setting == keyword


@pytest.mark.parametrize(
    ("overrides", "message_pattern"),
    [
        ({"s_indices": None}, "s_indices is missing"),
        ({"a_indices": None}, "a_indices is missing"),
        ({"s_indices": [], "a_indices": []}, "L at least 1"),
        ({"s_indices": PAIR_STATES.reshape(3, 2)}, "s_indices must have the shape"),
        ({"a_indices": 1}, "a_indices must have the shape"),
        ({"a_indices": PAIR_ACTIONS[:-1]}, "a_indices must have the shape"),
        ({"s_indices": PAIR_STATES + 1}, "s_indices must hold integers from 0 to 2"),
        ({"transitions": FOREST_BY_PAIR[:-1]}, "a row for each of the 6 pairs"),
        ({"transitions": SPARSE_MATRICES, "s_indices": PAIR_STATES + 1}, "s_indices must hold integers from 0 to 2"),
        ({"transitions": SPARSE_MATRICES, "a_indices": PAIR_ACTIONS + 1}, "a_indices must hold integers from 0 to 1"),
    ],
)
def test_invalid_pairs_are_rejected(overrides, message_pattern):
    arguments = PAIR_ARGUMENTS | overrides

    with pytest.raises(SettingError, match=message_pattern):
        Environment.from_arrays(**arguments, rewards=1, horizon=3)


def test_float32_zeros_are_rejected_by_row_sum():
    with pytest.raises(SourceError, match="state 0, action 0 sum to 0"):
        Environment.from_arrays(np.zeros((3, 2, 3), np.float32), 1, horizon=3)


def test_object_array_of_numbers_gives_rewards_by_state():
    expected = Environment.from_arrays(FOREST_BY_STATE, [0, 0.5, 1], horizon=3)

    environment = Environment.from_arrays(FOREST_BY_STATE, np.array([0, Fraction(1, 2), 1]), horizon=3)

    assert environment.digest == expected.digest


def test_numpy_minimise_flag_makes_positive_infinity_mask_action():
    rewards = np.where(IS_ALLOWED, REWARDS, np.inf)

    environment = Environment.from_arrays(FOREST_BY_STATE, rewards, horizon=3, minimise=np.True_)

    np.testing.assert_array_equal(environment.allowed, IS_ALLOWED)
