"""MiniGrid's objects, wrappers and layouts, and the starts that a result covers."""

import gymnasium
import numpy as np
import pytest
from minigrid.core.grid import Grid
from minigrid.core.mission import MissionSpace
from minigrid.core.world_object import Box, Goal, WorldObj
from minigrid.minigrid_env import MiniGridEnv
from minigrid.wrappers import ImgObsWrapper, SymbolicObsWrapper

from polyland import SettingError
from tests.readers.gymnasium.environments import TargetGrid
from tests.readers.gymnasium.helpers import load_model

MEMORY_TASK = "MiniGrid-MemoryS7-v0"


class Hatch(WorldObj):
    """Opens at the second toggle. Its image changes with every toggle."""

    def __init__(self):
        super().__init__("ball", "red")
        self.toggle_count = 0

    def toggle(self, env, position):
        self.toggle_count = min(self.toggle_count + 1, 2)
        self.color = ["red", "yellow", "green"][self.toggle_count]
        return True

    def can_overlap(self):
        return self.toggle_count == 2


class Hallway(MiniGridEnv):
    def __init__(self, create_objects):
        super().__init__(MissionSpace(lambda: "go"), width=5, height=3, max_steps=10)
        self.create_objects = create_objects

    def _gen_grid(self, width, height):
        self.grid = Grid(width, height)
        self.grid.wall_rect(0, 0, width, height)
        for column, grid_object in enumerate(self.create_objects(), start=2):
            self.put_obj(grid_object, column, 1)
        self.agent_pos = (1, 1)
        self.agent_dir = 0


@pytest.mark.parametrize(
    ("create_objects", "expected_best"),
    [(lambda: [Hatch(), Goal()], 0.64), (lambda: [Box("red", contains=Goal())], 0.82)],
    ids=["object with state", "goal in a box"],
)
def test_custom_objects_are_explored(warehouse, create_objects, expected_best):
    assert warehouse.ingest(Hallway(create_objects), "hallway").summary().best == expected_best


def test_image_wrapper_changes_no_transition():
    env = gymnasium.make("MiniGrid-LavaGapS5-v0")

    model = load_model(ImgObsWrapper(env))

    assert model.transitions.has_equal_rows(load_model(env).transitions)


def compute_mean_return(env, policy, seeds):
    returns = []
    for seed in seeds:
        observation, _ = env.reset(seed=seed)
        terminated = False
        truncated = False
        while not (terminated or truncated):
            observation, reward, terminated, truncated, _ = env.step(policy(observation))
        returns.append(reward)
    return np.mean(returns)


def test_optimum_of_several_layouts_is_mean_of_real_episodes(cli, warehouse):
    result = cli("sample", f"gym:{MEMORY_TASK}", "--layouts", "3", "--seed", "4", "--samples", "10")

    landscape = warehouse[MEMORY_TASK]
    policy = landscape.get_policy()
    mean_return = compute_mean_return(gymnasium.make(MEMORY_TASK), policy, range(4, 7))
    assert "seeds 4 to 6" in " ".join(result.out.split())
    assert landscape.explain(policy).fitness == pytest.approx(mean_return, abs=1e-12)


def test_all_layouts_are_every_outcome_of_reset():
    model = load_model(f"gym:{MEMORY_TASK}", layouts="all")

    assert model.start[model.start > 0].tolist() == [1 / 16] * 16


def test_summary_names_single_layout(cli):
    result = cli("ingest", "gym:MiniGrid-LavaGapS5-v0", "--seed", "3")

    assert "only that of seed 3" in " ".join(result.out.split())


def test_two_sample_seeds_can_estimate_one_layout(warehouse):
    source = "gym:MiniGrid-LavaGapS5-v0"
    expected_digest = load_model(source, seed=3).digest

    digests = [warehouse.sample(source, samples=10, seed=seed, layout_seed=3).problem.digest for seed in (0, 1)]

    assert digests == [expected_digest, expected_digest]


def test_layouts_apply_to_any_environment():
    env = TargetGrid(size=5)
    expected_observations = {str([value.tolist() for value in env.reset(seed=seed)[0].values()]) for seed in (7, 8)}

    model = load_model(env, layouts=2, seed=7, horizon=1)

    observations = [model.values.observations[entry] for entry in model.observation[model.start > 0]]
    assert {
        str([value.tolist() for value in observation.values()]) for observation in observations
    } == expected_observations


@pytest.mark.parametrize(
    ("options", "message_pattern"),
    [
        ({"layouts": "some"}, "integer or all"),
        ({"layouts": 0}, "at least 1"),
        ({"layouts": "all", "layout_seed": 1}, "does not apply"),
        ({"layouts": 2, "seed": 1, "layout_seed": 1}, "not both"),
    ],
)
def test_invalid_layouts_are_rejected(options, message_pattern):
    with pytest.raises(SettingError, match=message_pattern):
        load_model("gym:FrozenLake-v1", **options)


def test_placement_by_rejection_is_enumerated():
    model = load_model("gym:MiniGrid-Empty-Random-5x5-v0", layouts="all")

    assert model.start[model.start > 0].tolist() == [1 / 32] * 32


def test_observation_wrapper_chooses_whole_observation(warehouse):
    env = SymbolicObsWrapper(gymnasium.make("MiniGrid-Empty-5x5-v0"))

    landscape = warehouse.sample(env, "symbolic", samples=10)

    assert landscape.explain(landscape.get_policy()).fitness == 0.955


def test_policy_that_reads_direction_is_rejected(warehouse):
    landscape = warehouse.sample("gym:MiniGrid-Empty-5x5-v0", samples=10)

    with pytest.raises(SettingError, match="sees only the image"):
        landscape.evaluate(lambda observation: observation.get("direction", 0))
