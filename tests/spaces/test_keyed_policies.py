"""Policies as functions and dicts from observation to action, and ``Landscape.get_policy``."""

import pickle
from collections import defaultdict
from dataclasses import replace
from itertools import cycle
from typing import NamedTuple

import gymnasium
import numpy as np
import pytest

from polyland import Environment, PolylandWarning, SettingError, StoreError, Warehouse
from polyland.environments.model import ModelValues
from polyland.limits import Limits
from polyland.options import ProblemOptions
from polyland.readers.loader import load_source

LAKE_PATH = {0: 1, 4: 1, 8: 2, 9: 1, 13: 2, 14: 2}
IMAGES = [np.array([[index, 1], [2, 3]], np.uint8) for index in range(3)]
TUPLES = [(image, np.int64(7)) for image in IMAGES]
DICTS = [{"image": image, "level": 7} for image in IMAGES]
ARRAY_ACTIONS = [np.array([0, 1]), np.array([1, 0])]


class View(NamedTuple):
    level: int
    image: bytes


def create_chain(observations=(10, 11, 12), actions=(5, 6), kind="gymnasium"):
    """Return three states in a row. The first action ends the episode, and the second gains 1, 10 and 100."""
    chain = Environment.from_arrays(
        [[3, 1], [3, 2], [3, 3], [3, 3]],
        [[0, 1], [0, 10], [0, 100], [0, 0]],
        horizon=5,
        terminal=[3],
        observations=[0, 1, 2, 2],
    )
    return replace(chain, kind=kind, values=ModelValues(observations=list(observations), actions=list(actions)))


def create_rover(actions=("rest", "drive")):
    """Return a simulator that starts with 2 units of fuel. Driving gains 1, and is masked without fuel."""

    def get_outcomes(fuel, action):
        if action == actions[0]:
            return [(1, fuel, 0, False)]
        return [(1, fuel - 1, 1, False)] if fuel else []

    return Environment.from_step(get_outcomes, 2, actions=actions, horizon=4)


def create_gapped_lane():
    """Return a lane 0, 2, 3 with the rewards 1, 10 and 100 for R. State 1 is unreachable, and L ends the episode."""
    return Environment.from_arrays(
        [[4, 2], [4, 4], [4, 3], [4, 4], [4, 4]],
        [[0, 1], [0, 0], [0, 10], [0, 100], [0, 0]],
        horizon=5,
        terminal=[4],
        actions="LR",
    )


def evaluate_fitness(environment, policies, reading=None):
    return environment.evaluate(policies, reading=reading).fitness.tolist()


def list_fitness(landscape, policies, reading=None):
    return [fitness for (fitness,) in landscape.evaluate(policies, reading=reading).select("fitness").fetchall()]


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    return Warehouse(tmp_path_factory.mktemp("lake")).ingest("gym:FrozenLake-v1", set={"is_slippery": False}, horizon=6)


@pytest.mark.parametrize("action", [6, 6.0, np.int8(6), np.array(6), np.array([[6]]), [6], "1"], ids=repr)
def test_function_returns_a_scalar_action_in_any_form(action):
    assert evaluate_fitness(create_chain(), lambda observation: action if observation < 12 else 5) == [11]


@pytest.mark.parametrize(
    ("actions", "action"),
    [
        (ARRAY_ACTIONS, [1, 0]),
        (ARRAY_ACTIONS, np.array([1.0, 0.0])),
        ([(0, np.array([1])), (1, np.array([1]))], (1, [1])),
        ([{"arm": 0, "leg": 1}, {"arm": 1, "leg": 0}], {"leg": np.array([0]), "arm": 1}),
    ],
)
def test_function_returns_a_structured_action(actions, action):
    assert evaluate_fitness(create_chain(actions=actions), lambda observation: action) == [111]


def test_function_receives_a_new_copy_of_each_observation():
    def choose_action(observation):
        index = observation["image"][0, 0]
        observation["image"][:] = 9
        return 6 if index == 0 else 5

    assert evaluate_fitness(create_chain(DICTS), [choose_action, choose_action]) == [1, 1]


def test_function_is_called_only_where_an_episode_can_act():
    observations = []

    def choose_action(observation):
        observations.append(observation)
        return 1

    assert evaluate_fitness(create_gapped_lane(), choose_action) == [111]
    assert set(observations) == {0, 2, 3}


def test_lookup_error_is_ignored_for_an_unvisited_observation():
    assert evaluate_fitness(create_chain(), {10: 6, 11: 5}.__getitem__) == [1]


@pytest.mark.parametrize("policy", [{10: 6, 12: 6}, {10: 6, 12: 6}.__getitem__])
def test_missing_visited_observation_is_rejected(policy):
    with pytest.raises(SettingError, match="visits the observation 11, but has no action"):
        create_chain().evaluate(policy)


def test_error_names_an_observation_that_the_given_actions_reach():
    # The first action of entry 2, which is missing, would lead to entry 1, which is missing too.
    lane = Environment.from_arrays([[0, 2], [1, 1], [1, 2]], 0, horizon=5)
    with pytest.raises(SettingError, match="visits the observation 2,"):
        lane.evaluate({0: 1})


def test_exception_of_a_function_is_chained_and_names_its_row():
    with pytest.raises(SettingError, match="Row 2: For the observation 11, the policy raised ZeroDivision") as error:
        create_chain().evaluate([{10: 5}, lambda observation: 5 + 0 // (observation - 11)])
    assert isinstance(error.value.__cause__, ZeroDivisionError)


def test_function_that_samples_is_rejected():
    actions = cycle([5, 6])
    with pytest.raises(SettingError, match="not deterministic: for the observation 10 it gave 5 and then 6"):
        create_chain().evaluate(lambda observation: next(actions))


@pytest.mark.parametrize("action", [1, None, [5, 6], {5}, np.nan], ids=repr)
def test_invalid_action_is_rejected(action):
    with pytest.raises(SettingError, match=r"observation 10, .* not an action\. The valid actions are 5, 6\."):
        create_chain().evaluate({10: action})


def test_masked_action_is_rejected():
    with pytest.raises(SettingError, match=r"observation 0, .* is masked there\. The valid actions are 'rest'\."):
        create_rover().evaluate(lambda fuel: "drive")


def test_invalid_action_is_ignored_where_no_episode_acts():
    assert evaluate_fitness(create_gapped_lane(), {0: 1, 1: None, 2: 1, 3: 0, 4: None}) == [11]


def test_defaultdict_supplies_its_default_and_is_not_modified():
    policy = defaultdict(lambda: 6, {12: 5})

    assert evaluate_fitness(create_chain(), [policy, defaultdict(lambda: 6)]) == [11, 111]
    assert policy == {12: 5}


def test_defaultdict_without_a_matching_key_is_rejected():
    with pytest.raises(SettingError, match="No key of the policy is an observation"):
        create_chain().evaluate(defaultdict(lambda: 6, {0: 5, 1: 5, 2: 5}))


def test_surplus_key_is_ignored():
    assert evaluate_fitness(create_chain(), {np.int64(10): 6, 11: 5, 99: 6}) == [1]


@pytest.mark.parametrize(
    ("observations", "create_key"),
    [
        (IMAGES, lambda image: tuple(map(tuple, image))),
        (IMAGES, lambda image: tuple(image.flat)),
        (IMAGES, np.ndarray.tobytes),
        (TUPLES, lambda pair: (*pair[0].flat, pair[1])),
        (TUPLES, lambda pair: (pair[0].tobytes(), 7)),
        (DICTS, lambda view: (("level", 7), ("image", tuple(view["image"].flat)))),
        (DICTS, lambda view: frozenset({("level", 7), ("image", view["image"].tobytes())})),
        (DICTS, lambda view: View(7, view["image"].tobytes())),
        ([{"image": image} for image in IMAGES], lambda view: view["image"].tobytes()),
    ],
)
def test_key_matches_a_structured_observation(observations, create_key):
    policy = dict(zip(map(create_key, observations), [6, 6, 5], strict=True))
    assert evaluate_fitness(create_chain(observations), policy) == [11]


def test_positional_tuple_for_a_dict_observation_is_rejected():
    with pytest.raises(SettingError, match=r"no certain order\. Give the policy as a function"):
        create_chain(DICTS).evaluate({(IMAGES[0].tobytes(), 7): 5})


def test_key_that_matches_two_observations_is_rejected():
    with pytest.raises(SettingError, match="matches both"):
        create_chain([((1, 2), 3), (1, (2, 3)), 0]).evaluate({(1, 2, 3): 5})


def test_two_keys_of_one_observation_must_agree():
    with pytest.raises(SettingError, match=r"Two keys .* with the actions 5 and 6"):
        create_chain(IMAGES).evaluate({IMAGES[0].tobytes(): 5, (0, 1, 2, 3): 6})


def test_gymnasium_dict_is_never_read_by_position_or_by_index():
    chain = create_chain(observations=[2, 1, 0], actions=[1, 0])
    assert evaluate_fitness(chain, {0: 1, 1: 0, 2: 0}, "indices") == [11]


def test_list_mixes_functions_dicts_and_letters():
    assert evaluate_fitness(create_chain(), ["110", lambda observation: 6, {10: 5}]) == [11, 111, 0]


def test_simulator_function_receives_its_own_observations():
    assert evaluate_fitness(create_rover(), lambda fuel: "drive" if fuel > 1 else "rest") == [1]


def test_names_replace_observations_that_cannot_be_stored():
    environment = Environment.from_step(
        lambda state, action: [(1, state, action, False)], frozenset({2, 1}), actions=2, horizon=3
    )
    assert evaluate_fitness(environment, {"{1, 2}": 1}.__getitem__) == [3]


def test_partial_dict_has_the_readings_of_a_named_row():
    rover = create_rover(actions=(1, 0))

    assert evaluate_fitness(rover, {2: 0, 1: 1}, "values") == [1]
    assert evaluate_fitness(rover, {2: 0, 1: 1}, "indices") == [0]
    with pytest.raises(SettingError, match="two readings"):
        rover.evaluate({2: 0, 1: 1})


def test_dict_of_columns_holds_several_policies():
    columns = {"2": ["drive", "drive"], "1": ["rest", "drive"], "0": ["rest", "rest"]}
    assert evaluate_fitness(create_rover(), columns, "values") == [1, 2]


def test_tuple_actions_that_are_also_columns_need_a_reading():
    chain = create_chain("abc", [(0, 1), (1, 1)], kind="arrays")
    policy = {"0": (1, 1), "1": (1, 1), "2": (0, 1)}

    assert evaluate_fitness(chain, policy, "indices") == [11, 111]
    assert evaluate_fitness(chain, policy, "values") == [11]
    with pytest.raises(SettingError, match="two readings"):
        chain.evaluate(policy)


def test_choices_without_the_unvisited_entries_are_a_policy(warehouse):
    rover = warehouse.ingest(create_rover(), "rover")
    choices = rover.explain("100").choices

    assert choices == {"0: 2": "drive", "1: 1": "rest"}
    assert rover.explain(choices).fitness == 1


def test_trim_keeps_the_original_entry_numbers(warehouse):
    lane = warehouse.ingest(create_gapped_lane(), "lane", trim=True)

    assert lane.get_policy() == {0: 1, 2: 1, 3: 1}
    assert list_fitness(lane, [lambda entry: int(entry < 3), {0: 1, 2: 0}]) == [11, 1]


def test_keys_that_are_trimmed_positions_and_original_entries_need_a_reading(warehouse):
    lane = warehouse.ingest(create_gapped_lane(), "lane", trim=True)
    policy = {0: 1, 1: 1, 2: 0}

    assert list_fitness(lane, policy, "indices") == [11]
    assert list_fitness(lane, policy, "values") == [1]
    with pytest.raises(SettingError, match="two readings"):
        lane.evaluate(policy)


def test_trim_keeps_the_values_of_the_remaining_entries(warehouse):
    lane = replace(create_gapped_lane(), values=ModelValues(observations=list("abcde"), actions=[5, 6]))
    assert warehouse.ingest(lane, "lane", trim=True).get_policy() == {"a": 6, "c": 6, "d": 6}


def test_memory_pairs_observations_and_actions_with_memory_states(warehouse):
    lane = warehouse.ingest(create_gapped_lane(), "lane", trim=True, memory=2)
    policy = {(0, 0): (1, 1), (2, 1): (1, 0), (3, 0): (0, 0)}

    assert list_fitness(lane, [policy, policy.__getitem__]) == [11, 11]
    assert lane.get_policy(policy)[2, 1] == (1, 0)


def test_every_method_accepts_a_keyed_policy(lake):
    assert list_fitness(lake, [LAKE_PATH, lambda cell: 0]) == [1, 0]
    assert lake.explain(LAKE_PATH.__getitem__).policy == "1000100021000220"
    assert lake.objective()(LAKE_PATH) == 1
    assert lake.plot("policy", policy=LAKE_PATH.__getitem__).axes


def test_optimal_policy_solves_the_real_environment(lake):
    policy = lake.get_policy()
    env = gymnasium.make("FrozenLake-v1", is_slippery=False)
    observation, _ = env.reset(seed=0)
    rewards = []
    for _ in range(6):
        observation, reward, *_ = env.step(policy[observation])
        rewards.append(reward)

    assert rewards == [0, 0, 0, 0, 0, 1]


def test_returned_policy_round_trips_at_every_entry(lake):
    letters = "0123" * 4
    assert lake.explain(lake.get_policy(letters)).policy == letters


def test_returned_policy_needs_no_reading(warehouse):
    rover = warehouse.ingest(create_rover(actions=(1, 0)), "rover")
    policy = rover.get_policy()

    assert policy == {2: 0, 1: 0, 0: 1}
    assert list_fitness(rover, policy) == [2]


def test_returned_policy_accepts_raw_observations_after_pickling(warehouse):
    chain = warehouse.ingest(create_chain(DICTS, ARRAY_ACTIONS), "chain")
    policy = pickle.loads(pickle.dumps(chain.get_policy("110")))
    observations = [view | {"mission": "go"} for view in DICTS]

    assert [policy[view].tolist() for view in observations] == [[1, 0], [1, 0], [0, 1]]
    assert policy(observations[2]).tolist() == [0, 1]
    assert observations[0] in policy
    assert policy.get(DICTS[0] | {"level": 8}) is None
    assert list_fitness(chain, [policy, dict(policy)]) == [11, 11]


def test_copy_of_a_returned_policy_is_edited_by_raw_observation(warehouse):
    chain = warehouse.ingest(create_chain(IMAGES), "chain")
    policy = chain.get_policy()
    edited_policy = policy.copy()
    edited_policy[IMAGES[1]] = 5

    assert list_fitness(chain, [policy, edited_policy]) == [111, 1]


def test_blackjack_uses_the_observations_of_gymnasium(warehouse):
    blackjack = warehouse.optimise("gym:Blackjack-v1")
    policy = blackjack.get_policy()
    # Basic strategy sticks on hard 18 against a 10, and hits soft 18.
    assert policy[18, 10, 0] == 0
    assert policy[18, 10, True] == 1


def test_blackjack_function_has_the_mean_reward_of_its_episodes():
    def choose_action(hand):
        return int(hand[0] < 20)

    env = gymnasium.make("Blackjack-v1").unwrapped
    env.reset(seed=0)
    rewards = []
    for _ in range(3000):
        hand, _ = env.reset()
        is_terminated = False
        while not is_terminated:
            hand, reward, is_terminated, *_ = env.step(choose_action(hand))
        rewards.append(reward)
    blackjack = Environment.from_json(load_source("gym:Blackjack-v1", ProblemOptions()).problem.json_text)

    assert evaluate_fitness(blackjack, choose_action) == [pytest.approx(np.mean(rewards), abs=0.06)]


def test_blackjack_without_values_is_not_given_its_names():
    blackjack = load_source("gym:Blackjack-v1", ProblemOptions()).problem
    with pytest.raises(StoreError, match="earlier release"):
        Environment.from_json(replace(blackjack, values=None).json_text).evaluate({(20, 1, 0): 0})


def test_unproven_optimum_is_reported(tmp_path):
    maze = Warehouse(tmp_path, limits=Limits(proof_work=0)).sample("maze-2", samples=100)
    with pytest.warns(PolylandWarning, match="best policy found for 'maze-2'. It is not proven optimal"):
        maze.get_policy()


def test_table_has_no_keyed_policies(warehouse):
    table = warehouse.ingest(np.arange(4.0).reshape(2, 2), "table")

    with pytest.raises(SettingError, match="no tabular model"):
        table.get_policy()
    with pytest.raises(SettingError, match="no tabular model"):
        table.evaluate(lambda observation: 0)
