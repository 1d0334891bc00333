"""Policies with weights against a plain Gymnasium loop. With POLYLAND_MODELS set, on 5,000 episodes of each task."""

import os
from itertools import product
from unittest import mock

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import NormalizeReward, ReshapeObservation, TransformReward

from polyland import Dynamics, PolylandError, Warehouse
from polyland.limits import Limits
from polyland.options import ProblemOptions
from polyland.problems.rollout.config import RolloutConfig
from polyland.problems.rollout.numba_rollout import NumbaRollout
from polyland.readers.gymnasium.rollout import GymnasiumRollout
from polyland.readers.gymnasium.weights import measure_kernel_deviation
from polyland.readers.loader import load_source
from tests.helpers import approx_rows, assert_matches_reference, fetch_column, fetch_rows, read_metrics, read_view
from tests.reference.landscape import ReferenceLandscape
from tests.reference.problems import PolicyResult, list_policies
from tests.reference.rollouts import compute_episode_return

IS_EXTENDED_RUN = "POLYLAND_MODELS" in os.environ
TASK_IDS = ("CartPole-v1", "MountainCar-v0", "MountainCarContinuous-v0", "Acrobot-v1", "Pendulum-v1")
SMALL_LATTICE_OPTIONS = {"levels": 3, "weight_range": 2, "episodes": 1, "horizon": 30}
SMALL_LATTICE_POINTS = (-4 / 3, 0, 4 / 3)


def load_task(source, **options):
    return load_source(source, ProblemOptions(sample_seed=0, **options)).problem.task


@pytest.mark.parametrize("task_id", TASK_IDS)
def test_kernel_step_matches_gymnasium(task_id):
    task = load_task(f"gym:{task_id}", episodes=2)
    assert isinstance(task, NumbaRollout)
    assert measure_kernel_deviation(gymnasium.make(task_id).unwrapped, task, step_count=400) <= 1e-12


def test_kernel_deviation_is_nan_for_kernel_that_gives_nan():
    config = RolloutConfig.from_options(ProblemOptions(episodes=1), 3, (-2, 2), default_horizon=5)
    task = NumbaRollout(
        config=config,
        kernel="pendulum",
        kernel_parameter=np.nan,
        start_states=np.zeros((1, 2)),
        start_observations=np.zeros((1, 3)),
        parameters={},
    )
    assert np.isnan(measure_kernel_deviation(gymnasium.make("Pendulum-v1").unwrapped, task, step_count=3))


@pytest.mark.parametrize("task_id", TASK_IDS)
@pytest.mark.parametrize("architecture", [{}, {"hidden": 2, "bias": True}], ids=["linear", "hidden"])
def test_kernel_returns_match_gymnasium(task_id, architecture):
    policy_count = 3
    episode_count = 2
    if IS_EXTENDED_RUN and not architecture:
        policy_count = 500
        episode_count = 10
    task = load_task(f"gym:{task_id}", episodes=episode_count, **architecture)
    assert isinstance(task, NumbaRollout)

    env = gymnasium.make(task_id)
    policies = task.draw_test_policies(seed=0, policy_count=policy_count)
    expected_returns = np.empty((policy_count, episode_count))
    for row, seed in np.ndindex(expected_returns.shape):
        expected_returns[row, seed] = compute_episode_return(env, policies[row], seed, **architecture)
    assert task.roll_out(policies).returns == pytest.approx(expected_returns, rel=1e-9)


CART_POLE_LATTICES = [
    (1, 4, {"networks": 118, "lonns": 3, "best_size": 4, "neutrality": 0.3828}),
    (1, 16, {"networks": 13_234, "lonns": 65, "best_size": 945, "neutrality": 0.5988}),
    (10, 8, {"networks": 2094, "lonns": 3, "best_size": 48, "neutrality": 0.2497}),
]
if IS_EXTENDED_RUN:
    CART_POLE_LATTICES.append((10, 32, {"networks": 463_561, "lonns": 1713, "best_size": 13_048, "neutrality": 0.4412}))


@pytest.mark.parametrize(("episode_count", "resolution", "expected"), CART_POLE_LATTICES)
def test_cart_pole_lattice_has_known_structure(tmp_path, episode_count, resolution, expected):
    warehouse = Warehouse(tmp_path, limits=Limits(max_basin_transitions=0))
    landscape = warehouse.ingest("gym:CartPole-v1", episodes=episode_count, levels=resolution)
    landscape.analyse()
    summary = landscape.summary()
    assert summary.networks == expected["networks"]
    assert summary.lonns == expected["lonns"]
    assert summary.bins[0].size == expected["best_size"]
    assert round(read_metrics(landscape)["neutrality"], 4) == expected["neutrality"]


@pytest.fixture(scope="module")
def lattice_reference():
    env = gymnasium.make("CartPole-v1", max_episode_steps=SMALL_LATTICE_OPTIONS["horizon"])
    alphabets = ["012"] * 4
    result_by_policy = {}
    for policy, weights in zip(list_policies(alphabets), product(SMALL_LATTICE_POINTS, repeat=4), strict=True):
        result_by_policy[policy] = PolicyResult(compute_episode_return(env, np.array(weights), seed=0))
    return ReferenceLandscape(result_by_policy, alphabets, "step")


@pytest.fixture(scope="module")
def lattice_warehouse(tmp_path_factory):
    """Return a warehouse with a small lattice, and with its summit."""
    warehouse = Warehouse(tmp_path_factory.mktemp("lattice"))
    warehouse.ingest("gym:CartPole-v1", "lattice", **SMALL_LATTICE_OPTIONS)
    warehouse.ingest("gym:CartPole-v1", "summit", floor=20, **SMALL_LATTICE_OPTIONS)
    return warehouse


def test_ingest_command_stores_reference_lattice(cli, warehouse, lattice_reference):
    result = cli("ingest", "gym:CartPole-v1", "--levels", 3, "--weight-range", 2, "--episodes", 1, "--horizon", 30)
    assert "exact for this lattice, of 3 levels in [-2, 2], and this one episode, and no more" in result.out
    assert_matches_reference(warehouse["CartPole-v1"], lattice_reference)


def test_lattice_lon_matches_reference(lattice_warehouse, lattice_reference):
    landscape = lattice_warehouse["lattice"]
    omissions = landscape.analyse()
    assert not omissions
    assert read_view(landscape, "lon_edges") == approx_rows(lattice_reference.list_lon_edges())


def test_explain_gives_weights_and_returns_of_lattice_policy(lattice_warehouse):
    explanation = lattice_warehouse["lattice"].explain("0122")
    assert explanation.weights == [-4 / 3, 0, 4 / 3, 4 / 3]
    assert explanation.returns == [explanation.fitness]


def test_every_search_algorithm_finds_lattice_optimum(lattice_warehouse):
    runtimes = lattice_warehouse["lattice"].search(runs=5)
    assert min(runtime.successes for runtime in runtimes) > 0


def test_verify_accepts_analysed_lattice(lattice_warehouse):
    lattice_warehouse["lattice"].analyse()
    (verdict,) = lattice_warehouse.verify("lattice")
    assert verdict.ok


def test_lattice_report_has_slice_figure(lattice_warehouse, tmp_path):
    report_path = lattice_warehouse["lattice"].report(tmp_path / "report.html")
    assert "Slice through the weights" in report_path.read_text()


def test_lattice_summit_has_reference_networks_above_floor(lattice_warehouse, lattice_reference):
    expected_networks = [network for network in lattice_reference.list_networks() if network["fitness"] >= 20]
    assert read_view(lattice_warehouse["summit"], "networks") == expected_networks


def test_lattice_summit_plots_slice(lattice_warehouse, tmp_path):
    assert lattice_warehouse["summit"].plot("slice", tmp_path / "slice.png").exists()


def test_lattice_summit_explains_policy_below_floor(lattice_warehouse, lattice_reference):
    assert lattice_warehouse["summit"].explain("0000").fitness == lattice_reference.fitness[0]


def test_interrupted_lattice_ingest_resumes_without_rollouts(warehouse):
    with (
        mock.patch("polyland.store.writing.publish_manifest", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        warehouse.ingest("gym:CartPole-v1", levels=4, episodes=1)
    with mock.patch.object(NumbaRollout, "roll_out") as roll_out:
        landscape = warehouse.ingest("gym:CartPole-v1", levels=4, episodes=1)
    roll_out.assert_not_called()
    assert landscape.summary().networks == 118


@pytest.fixture(scope="module")
def continuous_warehouse(tmp_path_factory):
    """Return a warehouse with a sample of continuous weights."""
    warehouse = Warehouse(tmp_path_factory.mktemp("continuous"))
    warehouse.sample("gym:CartPole-v1", samples=30_000)
    return warehouse


def test_continuous_sample_estimates_fitness_distribution(continuous_warehouse):
    estimates = fetch_rows(continuous_warehouse["CartPole-v1"].estimates)
    mean_fitness = sum(estimate["fitness"] * estimate["share"] for estimate in estimates)
    assert estimates[0]["fitness"] == 500
    assert estimates[0]["share"] == pytest.approx(0.012, abs=0.003)
    assert mean_fitness == pytest.approx(61, abs=2)


def test_continuous_sample_estimates_neutrality_profile(continuous_warehouse):
    neutrality = fetch_column(continuous_warehouse["CartPole-v1"].neutrality_profile, "neutrality")
    assert neutrality[:4] == pytest.approx([0.39, 0.61, 0.85, 0.97], abs=0.025)


def test_sample_command_describes_continuous_weights(cli):
    output = cli("sample", "gym:CartPole-v1", "--samples", 200).out
    assert "4 real weights" in output
    assert "Neutrality profile" in output


def test_search_command_restores_continuous_sample(cli):
    cli("sample", "gym:CartPole-v1", "--samples", 10)
    assert "lattice of 21 levels" in cli("search", "CartPole-v1", "--target", 50, "--runs", 2, "--budget", 20).out


@pytest.mark.parametrize(
    ("arguments", "stream", "expected_text"),
    [
        (["list"], "out", "continuous"),
        (["explain", "CartPole-v1", "0, 0.1, 1, 1"], "out", "returns    "),
    ],
    ids=["list", "explain"],
)
def test_command_handles_continuous_sample(cli, continuous_warehouse, monkeypatch, arguments, stream, expected_text):
    monkeypatch.setenv("POLYLAND_WAREHOUSE", str(continuous_warehouse.path))
    assert expected_text in getattr(cli(*arguments), stream)


def test_continuous_sample_exports_its_views(continuous_warehouse, tmp_path):
    paths = continuous_warehouse["CartPole-v1"].export(tmp_path / "export").files
    assert {path.stem for path in paths} == {"landscapes", "features", "metrics", "estimates", "neutrality_profile"}


def test_continuous_sample_report_has_neutrality_profile(continuous_warehouse, tmp_path):
    report_path = continuous_warehouse["CartPole-v1"].report(tmp_path / "report.html")
    assert "Neutrality profile" in report_path.read_text()


def test_setting_that_kernel_lacks_selects_gymnasium_rollouts():
    env = gymnasium.make("CartPole-v1")
    env.unwrapped.x_threshold = 2.3
    assert isinstance(load_task(env), GymnasiumRollout)


def test_setting_that_kernel_takes_keeps_kernel():
    assert isinstance(load_task("gym:Pendulum-v1", set={"g": 5}), NumbaRollout)


def test_wrapped_task_is_rolled_out_with_its_wrapper(warehouse):
    options = {"levels": 3, "episodes": 2, "horizon": 50}
    doubled_env = TransformReward(gymnasium.make("CartPole-v1"), lambda reward: 2 * reward)
    doubled_landscape = warehouse.ingest(doubled_env, "doubled", **options)
    builtin_landscape = warehouse.ingest("gym:CartPole-v1", "builtin", **options)
    expected_records = read_view(builtin_landscape, "policies", "policy, 2 * fitness AS fitness")
    assert read_view(doubled_landscape, "policies", "policy, fitness") == expected_records


def test_explain_gives_weights_but_no_returns_for_wrapped_task(warehouse):
    env = TransformReward(gymnasium.make("CartPole-v1"), float)
    explanation = warehouse.ingest(env, "x", levels=3, episodes=1, horizon=2).explain("0122")
    assert explanation.weights
    assert not explanation.returns


def test_gymnasium_rollout_with_continuous_actions_matches_kernel():
    weights = np.ones((1, 3))
    gymnasium_task = load_task(TransformReward(gymnasium.make("Pendulum-v1"), float), episodes=1)
    kernel_task = load_task("gym:Pendulum-v1", episodes=1)
    assert gymnasium_task.roll_out(weights).returns == pytest.approx(kernel_task.roll_out(weights).returns)


def test_sample_estimates_distribution_of_digit_function(warehouse):
    landscape = warehouse.sample(
        lambda policies: policies[:, :2].sum(axis=1), "x", alphabet="01", length=200, samples=20_000
    )
    shares = [estimate["share"] for estimate in read_view(landscape, "estimates")]
    assert shares == pytest.approx([0.25, 0.5, 0.25], abs=0.02)


def test_sample_estimates_neutrality_profile_of_weight_function(warehouse):
    landscape = warehouse.sample(lambda weights: np.floor(weights[:, 0]), "x", length=2, weight_range=3, samples=50_000)
    largest_step = read_view(landscape, "neutrality_profile")[-1]
    assert largest_step["step"] == 0.1
    assert largest_step["neutrality"] == pytest.approx(0.95, abs=0.01)


def test_sample_estimates_neutrality_in_step_neighbourhood(warehouse):
    landscape = warehouse.sample(
        lambda policies: policies[:, 0] // 2, "x", alphabet="012", length=1, neighbourhood="step"
    )
    assert read_metrics(landscape)["neutrality"] == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize(
    ("task_id", "expected_resolution"),
    [
        ("CartPole-v1", 17),
        ("MountainCar-v0", 24),
        ("MountainCarContinuous-v0", 223),
        ("Acrobot-v1", 2),
        ("Pendulum-v1", 46),
    ],
)
def test_default_lattice_resolution_depends_on_task(task_id, expected_resolution):
    assert load_source(f"gym:{task_id}", ProblemOptions()).problem.lattice_resolution == expected_resolution


def divide_by_zero_at_one_half(state, action):
    return 1 / (action[0] - 0.5), True


@pytest.mark.parametrize(
    ("source", "options", "expected_message"),
    [
        pytest.param(
            "gym:Acrobot-v1",
            {"levels": 16},
            r"16\^12 = 281,474,976,710,656 policies.*polyland sample",
            id="requested lattice too large",
        ),
        pytest.param("gym:CartPole-v1", {"hidden": 8}, "too large", id="default lattice too large"),
        pytest.param("gym:CartPole-v1", {"levels": 1}, "at least 2", id="one level"),
        pytest.param("gym:CartPole-v1", {"weight_range": 0}, "above 0", id="zero weight range"),
        pytest.param("gym:CartPole-v1", {"discount": 0.9}, "does not apply", id="discount"),
        pytest.param("gym:FrozenLake-v1", {"levels": 4}, "does not apply", id="levels of tabular task"),
        pytest.param(
            lambda weights: np.where(weights[:, 0] == 0.5, np.nan, 0),
            {"levels": 2, "length": 1},
            r"policy 1, with the weights \[0.5\], has the return nan",
            id="function returns NaN",
        ),
        pytest.param(
            Dynamics(divide_by_zero_at_one_half, lambda seed: [1], actions=(-1, 1), horizon=5),
            {"levels": 2},
            "policy 1, .* nan in episode 0",
            id="step raises",
        ),
        pytest.param(
            Dynamics(lambda state, action: open, lambda seed: [1], actions=2, horizon=5),
            {},
            "cannot be compiled",
            id="step does not compile",
        ),
        pytest.param(
            ReshapeObservation(gymnasium.make("CartPole-v1"), (2, 2, 1)), {}, "Image observations", id="image"
        ),
        pytest.param(NormalizeReward(gymnasium.make("CartPole-v1")), {}, "not reproducible", id="stateful wrapper"),
    ],
)
def test_ingest_rejects_invalid_weight_problem(warehouse, source, options, expected_message):
    with pytest.raises(PolylandError, match=expected_message):
        warehouse.ingest(source, "x", **options)
    assert warehouse.names() == []


def test_nan_return_without_lattice_names_the_weights():
    options = ProblemOptions(length=1, sample_seed=0)
    problem = load_source(lambda weights: np.full(len(weights), np.nan), options).problem
    with pytest.raises(PolylandError, match=r"^The policy with the weights \[0.5\] has the return nan in episode 0"):
        problem.evaluate_batch(np.array([[0.5]]))
