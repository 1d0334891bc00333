"""Slices around and through trained policies: their geometry, identity, storage and figure."""

import numpy as np
import pytest

from polyland import MLP, Dynamics, PolylandError
from polyland.options import ProblemOptions
from polyland.problems.rollout.problem import compute_lattice_points
from polyland.problems.rollout.weight_slice import build_slice
from polyland.readers.loader import load_source
from tests.helpers import fetch_column, fetch_rows
from tests.problems.rollout.networks import compute_linear_action, compute_loop_returns, create_layers

SOURCE = "gym:CartPole-v1"
EPISODE_OPTIONS = {"episodes": 3, "horizon": 100}
NETWORKS = [MLP(create_layers((4, 6, 2), seed, np.float64)) for seed in (1, 2, 3, 4)]


def load_problem(**options):
    return load_source(SOURCE, ProblemOptions(**options)).problem


def compute_loop_fitness(network):
    return np.mean(compute_loop_returns("CartPole-v1", network.layers))


@pytest.mark.parametrize("levels", [2, 3, 4, 7, 20, 21])
@pytest.mark.parametrize("options", [{"around": NETWORKS[0]}, {"through": NETWORKS[:3], "weight_range": 0.7}])
def test_each_trained_policy_is_a_lattice_point_bit_for_bit(options, levels):
    problem = load_problem(levels=levels, **options)
    points = compute_lattice_points(problem.description.parameters)
    coordinates = np.stack(np.meshgrid(points, points), axis=-1).reshape(-1, 2)
    lattice_weights = {row.tobytes() for row in problem.task.weight_slice.compute_weights(coordinates)}
    networks = options.get("through", NETWORKS[:1])
    assert {network.flatten_weights().tobytes() for network in networks} <= lattice_weights


def test_directions_have_the_norm_of_each_row_and_leave_biases():
    weight_slice = build_slice(ProblemOptions(around=NETWORKS[0], dimensions=3))
    (first_weight, _), (second_weight, _) = NETWORKS[0].layers
    first_rows, first_bias, second_rows, second_bias = np.split(weight_slice.directions[2], [24, 30, 42])
    assert np.linalg.norm(first_rows.reshape(6, 4), axis=1) == pytest.approx(np.linalg.norm(first_weight, axis=1))
    assert np.linalg.norm(second_rows.reshape(2, 6), axis=1) == pytest.approx(np.linalg.norm(second_weight, axis=1))
    assert not np.concatenate([first_bias, second_bias]).any()


def test_digest_covers_weights_activation_and_seeds():
    layers = [(weight.copy(), bias) for weight, bias in NETWORKS[0].layers]
    layers[0][0][0, 0] = np.nextafter(layers[0][0][0, 0], np.inf)
    variants = [
        {},
        {"around": MLP(layers)},
        {"around": MLP(NETWORKS[0].layers, "relu")},
        {"seed": 1},
        {"episode_seed": 1},
    ]
    digests = [load_problem(**{"around": NETWORKS[0]} | variant).digest for variant in variants]
    assert len(set(digests)) == len(variants)
    assert load_problem(around=MLP(NETWORKS[0].layers), seed=0, episode_seed=0).digest == digests[0]


def test_line_is_stored_and_evaluated_again_between_its_points(warehouse):
    first, second = NETWORKS[:2]
    line = warehouse.ingest(SOURCE, "line", through=[first, second], levels=2, episode_seed=0, **EPISODE_OPTIONS)
    midpoint_layers = []
    for first_layer, second_layer in zip(first.layers, second.layers, strict=True):
        midpoint_layers.append([(left + right) / 2 for left, right in zip(first_layer, second_layer, strict=True)])
    assert fetch_column(line.policies, "fitness") == [compute_loop_fitness(first), compute_loop_fitness(second)]
    assert fetch_column(line.evaluate([[0.5]]), "fitness") == [compute_loop_fitness(MLP(midpoint_layers))]


def test_episode_seed_of_a_linear_lattice_is_restored(warehouse):
    lattice = warehouse.ingest(SOURCE, levels=2, episode_seed=5, **EPISODE_OPTIONS)
    layers = [(np.array([[0, 0, 0, 0], [0.5, -0.5, 0.5, -0.5]]), np.zeros(2))]
    assert lattice.explain("1010").returns == compute_loop_returns("CartPole-v1", layers, seeds=range(5, 8))


def test_policy_function_gives_the_fitness_of_the_equivalent_network(warehouse):
    vectors = np.array([[0.1, 0.5, -1, 0.2], [0, 0.1, 1, 0.02]])
    networks = [MLP([(np.array([np.zeros(4), vector]), None)]) for vector in vectors]
    options = {"levels": 5, **EPISODE_OPTIONS}
    function_line = warehouse.ingest(SOURCE, "function", through=vectors, policy=compute_linear_action, **options)
    network_line = warehouse.ingest(SOURCE, "network", through=networks, **options)
    expected = fetch_column(network_line.policies, "fitness")
    assert len(set(expected)) > 2
    assert fetch_column(function_line.policies, "fitness") == expected


def test_policy_function_runs_on_dynamics():
    def step(state, action):
        state[0] += action[0]
        return state[0], False

    walk = Dynamics(step, lambda seed: [seed], actions=(-1, 1), horizon=2)
    options = ProblemOptions(
        around=[0.25], dimensions=1, policy=lambda weights, state: weights * state, episodes=2, episode_seed=3
    )
    task = load_source(walk, options).problem.task
    assert task.compute_returns(np.zeros((1, 1))).tolist() == [[3.75 + 4.6875, 5 + 6]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"around": np.ones(4)}, "A flat vector does not define its layers"),
        ({"around": list(NETWORKS[0].layers)}, "does not record its activation"),
        ({"around": NETWORKS[0], "activation": "relu"}, "has the activation tanh"),
        ({"around": NETWORKS[0], "through": NETWORKS}, "cannot be combined"),
        ({"around": NETWORKS[0], "hidden": 3}, "cannot be combined"),
        ({"around": MLP([(np.zeros((2, 4)), None)])}, "all 0"),
        ({"through": NETWORKS, "dimensions": 2}, "cannot be combined"),
        ({"through": NETWORKS[:1]}, "needs 2 to"),
        ({"through": NETWORKS[:2], "weight_range": 0.4}, "at least 0.5"),
        ({"through": [*NETWORKS[:2], NETWORKS[0]]}, "Policy C adds no dimension"),
        ({"through": [NETWORKS[0], MLP(create_layers((4, 2)))]}, "one architecture"),
        ({"dimensions": 2}, "needs around"),
        ({"policy": compute_linear_action}, "needs around"),
        ({"policy": NETWORKS[0]}, "must be a function"),
        ({"around": np.ones(4), "policy": lambda weights, observation: 0.5}, "returned 0.5; expected an integer"),
        ({"around": np.ones(3), "policy": compute_linear_action}, "failed: ValueError"),
        ({"episode_seed": -1}, "episode_seed"),
    ],
)
def test_invalid_slice_is_rejected(options, message):
    with pytest.raises(PolylandError, match=message):
        load_problem(**options)


def test_command_draws_each_file_on_named_axes(cli, warehouse):
    arguments = []
    for name, network in zip(("start", "early", "$late$"), NETWORKS, strict=False):
        network.save(f"{name}.npz")
        arguments += ["--through", f"{name}.npz"]
    assert cli("ingest", SOURCE, "--name", "plane", "--levels", 5, *arguments).code == 0
    axes = warehouse["plane"].plot("slice").axes[0]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("from start (0) to early (1)", "from start (0) to $late$ (1)")
    assert {text.get_text(): text.xy for text in axes.texts} == {"start": (0, 0), "early": (1, 0), "$late$": (0, 1)}
    assert axes.get_title("left") == "exact, one slice only"


def test_figure_of_three_dimensions_draws_the_plane_of_the_first_policies(warehouse):
    landscape = warehouse.ingest(SOURCE, through=NETWORKS, levels=2, **EPISODE_OPTIONS)
    figure = landscape.plot("slice")
    fitness_by_policy = {row["policy"]: row["fitness"] for row in fetch_rows(landscape.policies)}
    expected = [[fitness_by_policy[f"{x}{y}0"] for x in range(2)] for y in range(2)]
    assert figure.axes[0].collections[0].get_array().tolist() == expected
    assert "first 2 of its 3 dimensions" in figure.caption
