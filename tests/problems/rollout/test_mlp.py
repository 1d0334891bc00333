"""The input forms of an MLP, and its rollouts against a plain Gymnasium loop."""

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import TransformReward
from safetensors.numpy import save_file

from polyland import MLP, PolylandError
from polyland.kernels.weights.mlp import allocate_mlp, compute_mlp_actions, pack_weights
from polyland.options import ProblemOptions
from polyland.readers.loader import load_source
from tests.problems.rollout.networks import compute_loop_returns, create_layers

LAYERS = create_layers((4, 5, 3, 2))


class FakeTensor:
    """The part of a PyTorch tensor that requires a gradient: it converts to an array only after ``detach``."""

    def __init__(self, array):
        self._array = array

    def detach(self):
        return type("DetachedTensor", (), {"cpu": lambda _: self._array})()


def create_state_dict(names=("net.0", "net.2", "net.10")):
    state_dict = {}
    for name, (weight, bias) in zip(names, LAYERS, strict=True):
        state_dict[f"{name}.weight"] = weight
        state_dict[f"{name}.bias"] = bias
    return dict(sorted(state_dict.items()))


def compute_anchor_returns(source, network, **options):
    options = {"episodes": 3, "horizon": 100} | options
    task = load_source(source, ProblemOptions(around=network, **options)).problem.task
    return task.compute_returns(np.zeros((1, 2)))[0].tolist()


def test_state_dict_of_tensors_is_read_in_natural_order():
    network = MLP({key: FakeTensor(array) for key, array in create_state_dict().items()})
    assert network.flatten_weights().tolist() == MLP(LAYERS).flatten_weights().tolist()


def test_mlp_copies_its_weights():
    weight = np.ones((2, 4))
    network = MLP([(weight, None)])
    weight += 1
    assert network.compute_scores([1, 1, 1, 1]).tolist() == [4, 4]


@pytest.mark.parametrize("suffix", [".npz", ".safetensors"])
def test_saved_file_records_weights_and_activation(tmp_path, suffix):
    network = MLP(LAYERS, "relu")
    path = tmp_path / f"policy{suffix}"
    network.save(path)
    assert MLP(path).architecture == network.architecture
    assert MLP(path).flatten_weights().tolist() == network.flatten_weights().tolist()
    with pytest.raises(PolylandError, match="records the activation relu, not tanh"):
        MLP(path, "tanh")


def test_file_without_activation_needs_the_option(tmp_path):
    path = tmp_path / "policy.safetensors"
    save_file(create_state_dict(), path)
    assert MLP(path, "relu").architecture.label == "4-5-3-2 relu float32"
    with pytest.raises(PolylandError, match="does not record its activation"):
        MLP(path)


@pytest.mark.parametrize("name", ["policy.npz", "policy.safetensors", "policy.pt"])
def test_unreadable_file_is_rejected(write, name):
    with pytest.raises(PolylandError, match=name):
        MLP(write("not an archive", name), "tanh")


def test_pickled_array_is_rejected(tmp_path):
    np.savez(tmp_path / "policy.npz", weight=np.array([{}], object))
    with pytest.raises(PolylandError, match="not a readable file"):
        MLP(tmp_path / "policy.npz", "tanh")


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ([LAYERS[0], LAYERS[2]], r"layer 1 has the shape \(2, 3\); expected \(2, 5\), .* layer 0 .* \(5, 4\)"),
        ([(LAYERS[0][0].T, LAYERS[0][1])], r"bias of layer 0 has the shape \(5,\); expected \(4,\)"),
        ([(np.ones(3), None)], r"layer 0 has the shape \(3,\)"),
        ([(np.full((2, 2), np.nan), None)], "not finite"),
        ([LAYERS[0][0]], "must be a pair"),
        (np.ones(8), "got ndarray"),
        ({}, "at least one layer"),
        (create_state_dict() | {"log_std": np.zeros(2)}, "got 'log_std'"),
        (create_state_dict(("actor.0", "actor.2", "critic.0")), "another head"),
    ],
)
def test_invalid_layers_are_rejected(layers, message):
    with pytest.raises(PolylandError, match=message):
        MLP(layers)


@pytest.mark.parametrize(
    ("layer_sizes", "message"),
    [
        ((3, 5, 2), r"first layer .* \(5, 3\); expected \(5, 4\)"),
        ((4, 5, 1), r"last layer .* \(1, 5\); expected \(2, 5\)"),
    ],
)
def test_network_of_another_task_is_rejected(layer_sizes, message):
    with pytest.raises(PolylandError, match=message):
        compute_anchor_returns("gym:CartPole-v1", MLP(create_layers(layer_sizes)))


def compute_kernel_scores(network, observations):
    layer_sizes, activation, dtype = network.architecture
    unbounded = np.full(layer_sizes[-1], np.inf)
    mlp = allocate_mlp(layer_sizes, activation, dtype, (-unbounded, unbounded), len(observations))
    pack_weights(network.flatten_weights(), mlp.weights, mlp.layer_sizes)
    scores = np.zeros((layer_sizes[-1], len(observations)))
    compute_mlp_actions(*mlp, np.ascontiguousarray(observations.T, float), scores, len(observations))
    return scores.T


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_kernel_tanh_is_within_8_units_in_the_last_place(dtype):
    identity = (np.ones((1, 1), dtype), None)
    magnitudes = np.concatenate([np.linspace(0, 25, 20_000), np.geomspace(1e-30, 1e30, 5000)])
    arguments = np.concatenate([magnitudes, -magnitudes]).astype(dtype)[:, None]
    expected = np.tanh(arguments.astype(np.longdouble))
    errors = abs(compute_kernel_scores(MLP([identity, identity]), arguments) - expected)
    assert (errors / np.spacing(abs(expected).astype(dtype))).max() <= 8


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("activation", ["tanh", "relu"])
@pytest.mark.parametrize("layer_sizes", [(3, 2), (70, 2), (5, 130, 3, 65, 7, 4), (100, 64, 32, 70)])
def test_kernel_scores_equal_numpy_for_any_width_and_depth(layer_sizes, activation, dtype):
    network = MLP(create_layers(layer_sizes, dtype=dtype), activation)
    observations = np.random.default_rng(0).normal(size=(5, layer_sizes[0]))
    expected = network.compute_scores(observations)
    assert compute_kernel_scores(network, observations) == pytest.approx(expected, abs=200 * np.finfo(dtype).eps.item())


@pytest.mark.parametrize(
    ("task_id", "layer_sizes", "seed"), [("CartPole-v1", (4, 64, 64, 2), 3), ("Acrobot-v1", (6, 64, 64, 3), 2)]
)
def test_discrete_returns_equal_a_gymnasium_loop(task_id, layer_sizes, seed):
    layers = create_layers(layer_sizes, seed)
    expected = compute_loop_returns(task_id, layers, horizon=300)
    assert len(set(expected)) > 1
    assert compute_anchor_returns(f"gym:{task_id}", MLP(layers), horizon=300) == expected


def test_more_episodes_than_lanes_start_from_the_episode_seed():
    expected = compute_loop_returns("CartPole-v1", LAYERS, "relu", seeds=range(7, 77))
    assert compute_anchor_returns("gym:CartPole-v1", MLP(LAYERS, "relu"), episodes=70, episode_seed=7) == expected


@pytest.mark.parametrize(("task_id", "layer_sizes"), [("CartPole-v1", (4, 8, 2)), ("Pendulum-v1", (3, 8, 8, 1))])
@pytest.mark.parametrize("is_wrapped", [False, True])
def test_kernel_and_fallback_equal_a_gymnasium_loop(task_id, layer_sizes, is_wrapped):
    layers = create_layers(layer_sizes, dtype=np.float64)
    source = TransformReward(gymnasium.make(task_id), float) if is_wrapped else f"gym:{task_id}"
    expected = compute_loop_returns(task_id, layers, seeds=range(5, 8))
    assert compute_anchor_returns(source, MLP(layers), episode_seed=5) == pytest.approx(expected, rel=1e-6)
