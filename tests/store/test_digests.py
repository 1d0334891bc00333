"""Stored digests and keys are literals here, so that renaming a Python identifier cannot change them unnoticed."""

import json
from functools import partial

import gymnasium
import numpy as np
import pytest

from polyland import Dynamics, Environment
from polyland.options import ProblemOptions
from polyland.readers.loader import load_source
from tests.helpers import ROOT

MAP_TEXT = "S.#\n#.G\n#.#\n"
BINARY_SPACE = {"alphabet": "01", "length": 2}


def load_problem(source, **options):
    return load_source(source, ProblemOptions(**options)).problem


def create_array_environment(**settings):
    return Environment.from_arrays([[0, 1], [0, 2], [2, 2]], -1, horizon=5, terminal=[2], actions="LR", **settings)


def create_simulator_environment():
    def simulate_step(state, action):
        return [(1, state + action, -1, state + action == 2)]

    return Environment.from_step(simulate_step, 0, actions=2, horizon=3)


def sum_rows(policies):
    return policies.sum(axis=1)


def count_positive_weights(weights):
    return (weights > 0).sum(axis=1)


def move_point(state, action):
    state[0] += 1 if action else -1
    return -abs(state[0]), False


def load_dynamics():
    dynamics = Dynamics(move_point, lambda seed: [seed + 1], actions=2, horizon=2)
    return load_problem(dynamics, levels=2, episodes=1)


def load_gymnasium_rollouts():
    environment = gymnasium.wrappers.TransformReward(gymnasium.make("CartPole-v1"), lambda reward: 2 * reward)
    return load_problem(environment, levels=2, episodes=2, horizon=20)


def load_builtin_task(identifier):
    return load_problem(f"gym:{identifier}", levels=2, episodes=2)


LOADER_BY_CASE = {
    "vacuum": partial(load_problem, "vacuum"),
    "built-in maze": partial(load_problem, "maze-1"),
    "built-in gridworld": partial(load_problem, "gridworld-1"),
    "map text": partial(load_problem, MAP_TEXT),
    "map with slip": partial(load_problem, MAP_TEXT, set={"slip": "0.1"}),
    "arrays": create_array_environment,
    "arrays with the default tolerance given": partial(create_array_environment, tolerance=1e-12),
    "arrays with allowed actions": partial(
        create_array_environment, allowed=[[False, True], [True, True], [True, True]]
    ),
    "simulator": create_simulator_environment,
    "POMDP file": partial(load_problem, ROOT / "docs/tiger.POMDP", horizon=3),
    "Gymnasium table": partial(load_problem, "gym:FrozenLake-v1"),
    "Blackjack": partial(load_problem, "gym:Blackjack-v1"),
    "MiniGrid": partial(load_problem, "gym:MiniGrid-Empty-5x5-v0"),
    "memory variant": partial(load_problem, "vacuum", memory=2),
    "trimmed variant": partial(load_problem, "vacuum", trim=True),
    "dense table": partial(load_problem, np.array([0.0, 1.0, 1.0, 2.5]), **BINARY_SPACE),
    "incomplete table": partial(load_problem, np.array([0.0, np.nan, 1.0, 2.5]), **BINARY_SPACE),
    "enumerated function": partial(load_problem, sum_rows, **BINARY_SPACE),
    "sampled function": partial(load_problem, sum_rows, sample_seed=0, **BINARY_SPACE),
    "function of weights": partial(load_problem, count_positive_weights, length=2, levels=2),
    "continuous weights": partial(load_problem, count_positive_weights, length=2, sample_seed=0),
    "CartPole kernel": partial(load_builtin_task, "CartPole-v1"),
    "MountainCar kernel": partial(load_builtin_task, "MountainCar-v0"),
    "MountainCarContinuous kernel": partial(load_builtin_task, "MountainCarContinuous-v0"),
    "Pendulum kernel": partial(load_builtin_task, "Pendulum-v1"),
    "Acrobot kernel": partial(load_builtin_task, "Acrobot-v1"),
    "user dynamics": load_dynamics,
    "Gymnasium rollouts": load_gymnasium_rollouts,
}
DIGEST_BY_CASE = {
    "vacuum": "e73a6cb2c18be02316da6f2c5b6ee697353054985bd5da6a941691387dc44ff7",
    "built-in maze": "9c39d657d2313d80f3227b62c2e0376a057e0ef9e2f9d830eb3bb4428ac61f96",
    "built-in gridworld": "abcd75c7324b3ee8e96811d9e00d31abdf9c58b0773cd2d0aec1fcfdd914aa54",
    "map text": "0492d79b3411c8db5cd595450b1061a2cab243a67c431a42f98c1e15f46d7f8f",
    "map with slip": "608763f9a55376944e72b229e9e9e62b7ce78ef465c1efa0abd046d252b5f332",
    "arrays": "7bacb51731f81cf5ecc2ad674addcd3237e399b8cbe80e9edb531e22812eeeee",
    "arrays with the default tolerance given": "fe96d859cad49e62d6a1f036c1e2ebbff73f5c8bd37d53f40c2140f48b695048",
    "arrays with allowed actions": "3e9ac970e2a3874cd4893c6595f6af927db7f88fbefc59a18f5894ae3715b64f",
    "simulator": "a6d1be23745e2fae70c4ead9e393d62ffa7e257cc0b20426bd223864f821c960",
    "POMDP file": "9ac2c936d039cf2313071341bff588f05dac4267a4a861d3c4db29bdc45e6cbd",
    "Gymnasium table": "4a981b69be73151cb9a727426440946c4b9dd9a32dfc744b809b5de18c51652a",
    "Blackjack": "d6b0e340dc168c7113b5abb4393844bd533acfea95ccd57be0510cfb261ed4b6",
    "MiniGrid": "c1f7fa96700d5900b7346610c04c6d4fb26680465d49f8e5e3192addf948d904",
    "memory variant": "b0cb1ad3ced1f6d1ceb86dbf799289a5b2aba7e4d43243e354ec1a93c022d81c",
    "trimmed variant": "849a848ea80bb1de3bc10453fb31fda193c70a1b9440a80ae21231e34a119cba",
    "dense table": "00f21c981512f29f7f7416b62392a6aacdc93f7176029da7386962f28c36b4ef",
    "incomplete table": "1f483b74436b93ca8958428e4121577c5deee085e9b3be5fe7a4a49fc2ffce4d",
    "enumerated function": "01751ce1311926881e3c368bbc6ba4395252024487528977cf94f1baaadaeaed",
    "sampled function": "36382cb911ec819a4568da7118ea7ae9d70397f45673fdcc11730ab455f05ed4",
    "function of weights": "5132d18c4662789bd9bb1c279f4c804f3d992bffd8371ffe4800e0fea9db0ea5",
    "continuous weights": "f20f39a44faee225c5e21bd0df72fe0891d59453dd9c6131fd98e7a10a402a74",
    "CartPole kernel": "2addb2129ac1b995729146c216b6da0688881d6e12b21d6e546e55cfa0256886",
    "MountainCar kernel": "393f3245897f2195222a0667d8769f1eddb9d9199262bed18256ca29db0ed524",
    "MountainCarContinuous kernel": "00cacafafe7f1ae7b12077784b64a183ceef94ee9a4146ccfae9642d5529332b",
    "Pendulum kernel": "d249d9263de6dfe0564620a351b5ffc4c32141d270cebc52f98645971ef46584",
    "Acrobot kernel": "dedc8098a5cb87141d043dfa3e2b82131d63adc482f91901edc382cbb8b80fec",
    "user dynamics": "03e15fa75d80b15572b10304d14115a7db46763c5dbeeee0d96ab08bc8da0b8a",
    "Gymnasium rollouts": "7e7d00b716026cf0896e5367e752f692af6c357ba26642ff0548b9c6931cc647",
}


@pytest.mark.parametrize("case", LOADER_BY_CASE)
def test_digest_of_each_problem_kind_is_pinned(case):
    problem = LOADER_BY_CASE[case]()

    assert problem.digest == DIGEST_BY_CASE[case]


def test_digest_of_map_file_is_pinned(write):
    problem = load_problem(write(MAP_TEXT))

    assert problem.digest == DIGEST_BY_CASE["map text"]


def test_digest_of_factor_table_is_pinned(write):
    path = write("solvent,base,fitness\nwater,KOH,1\nwater,NaOH,2\nethanol,KOH,3\nethanol,NaOH,5\n", "factors.csv")

    problem = load_problem(path, policy_column=["solvent", "base"])

    assert problem.digest == "5343205558295426c0b4a7648827f15a8077f44a7acca435a576ca8385e86679"


def test_digest_of_evaluated_user_lattice_is_pinned(warehouse):
    landscape = warehouse.ingest(count_positive_weights, "lattice", length=2, levels=2)

    assert landscape.problem.digest == "5132d18c4662789bd9bb1c279f4c804f54c96f2f290b80f757b14c797faaa81e"


@pytest.fixture
def manifest(warehouse):
    warehouse.ingest("vacuum")
    (path,) = warehouse.path.rglob("manifest.json")
    return json.loads(path.read_text())


def test_manifest_keys_are_pinned(manifest):
    expected_keys = {
        "details",
        "floor",
        "format_version",
        "problem",
        "provenance",
        "route",
        "sha256",
        "tables",
        "tags",
        "versions",
    }

    assert set(manifest) == expected_keys


def test_manifest_problem_keys_are_pinned(manifest):
    expected_keys = {
        "alphabet",
        "digest",
        "direction",
        "discount",
        "horizon",
        "kind",
        "labels",
        "length",
        "neighbourhood",
        "parameters",
        "rounds",
        "size_exact",
        "tolerance",
        "untrimmed_length",
    }

    assert set(manifest["problem"]) == expected_keys


def test_manifest_file_keys_are_pinned(manifest):
    assert set(manifest["tables"]["networks"][0]) == {"bytes", "path", "rows", "sha256"}


def test_manifest_provenance_keys_are_pinned(manifest):
    assert set(manifest["provenance"]) == {"created", "direction_from", "software", "source"}


@pytest.fixture
def stored_environment():
    return json.loads(load_problem("vacuum", trim=True).json_text)


def test_stored_environment_keys_are_pinned(stored_environment):
    expected_keys = {
        "actions",
        "choice",
        "completes",
        "discount",
        "ends",
        "final_reward",
        "horizon",
        "kind",
        "minimise",
        "names",
        "neighbourhood",
        "observation",
        "parameters",
        "picture",
        "probability",
        "reward",
        "start",
        "target",
        "tolerance",
        "untrimmed_length",
    }

    assert set(stored_environment) == expected_keys


def test_stored_environment_picture_keys_are_pinned(stored_environment):
    assert set(stored_environment["picture"]) == {"cells", "rows"}


def test_stored_environment_names_keys_are_pinned(stored_environment):
    assert set(stored_environment["names"]) == {"actions", "observations", "states"}


@pytest.mark.parametrize(
    "case", ["trimmed variant", "arrays with the default tolerance given", "arrays with allowed actions", "Blackjack"]
)
def test_environment_json_round_trip_is_lossless(case):
    text = LOADER_BY_CASE[case]().json_text

    assert Environment.from_json(text).json_text == text


def test_search_csv_header_is_pinned(cli):
    expected_header = (
        "algorithm,runs,budget,seed,target,successes,success_rate,success_low,success_high,"
        "expected_evaluations,expected_low,expected_high,best_fitness"
    )
    cli("ingest", "vacuum")

    result = cli("search", "vacuum", "--runs", 2, "--algorithm", "random", "--format", "csv")

    assert result.out.splitlines()[0] == expected_header
