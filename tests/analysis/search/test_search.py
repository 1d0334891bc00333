"""Search algorithms against the exact hitting times of their Markov chains."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import cg

from polyland import SettingError, Warehouse
from polyland.limits import Limits
from tests.helpers import approx_rows, read_view
from tests.reference.landscape import ReferenceLandscape
from tests.reference.problems import evaluate_gridworld, evaluate_maze

INTERVAL_WIDTH_IN_STANDARD_ERRORS = 3.92


def run_search(landscape, algorithm, runs=4000, **options):
    (runtime,) = landscape.search(algorithm, runs=runs, **options)
    return runtime


def assert_expected_evaluations(runtime, exact_mean):
    """Check that the estimate is within four standard errors, and that those are below 10% of ``exact_mean``."""
    standard_error = (runtime.expected_high - runtime.expected_low) / INTERVAL_WIDTH_IN_STANDARD_ERRORS
    tolerance = 4 * standard_error
    assert tolerance < 0.1 * exact_mean
    assert runtime.expected_evaluations == pytest.approx(exact_mean, abs=tolerance)


def compute_hitting_time(scores, proposal_matrix):
    """Return the expected evaluations from a uniform start, for a chain that accepts every proposal that is no worse.

    ``proposal_matrix`` holds symmetric probabilities, so the linear system of each level is symmetric too.
    """
    scores = np.array(scores, float)
    proposals = sparse.coo_array(proposal_matrix)
    is_accepted = scores[proposals.col] >= scores[proposals.row]
    transitions = sparse.csr_array((proposals.data * is_accepted, (proposals.row, proposals.col)))
    remaining_steps = np.zeros(scores.size)
    suboptimal_scores = np.unique(scores)[:-1]
    for score in reversed(suboptimal_scores):
        states = np.flatnonzero(scores == score)
        outgoing_transitions = transitions[states]
        coefficients = sparse.diags_array(outgoing_transitions.sum(axis=1)) - outgoing_transitions[:, states]
        remaining_steps[states], _ = cg(coefficients, 1 + outgoing_transitions @ remaining_steps, rtol=1e-10)
    return 1 + remaining_steps.mean()


@pytest.mark.parametrize("budget", [10**6, 200])
def test_random_search_runtime_is_inverse_optimal_share_for_any_budget(warehouse, budget):
    optimal_share = 16 / 4096
    runtime = run_search(warehouse.ingest("gridworld-1", records=False), "random", budget=budget)
    assert_expected_evaluations(runtime, 1 / optimal_share)
    success_probability = 1 - (1 - optimal_share) ** budget
    assert runtime.success_low - 0.01 < success_probability < runtime.success_high + 0.01


@pytest.mark.parametrize(
    ("name", "evaluate_map", "horizon", "minimise"),
    [("maze-5", evaluate_maze, 100, False), ("gridworld-1", evaluate_gridworld, 15, True)],
)
def test_netcrawler_matches_markov_chain(warehouse, name, evaluate_map, horizon, minimise):
    landscape = warehouse.ingest(name)
    map_rows = landscape.snapshot.load_environment().grid_layout.rows
    space = landscape.problem.space
    reference = ReferenceLandscape(evaluate_map(map_rows, horizon), space.alphabets, space.neighbourhood, minimise)
    probabilities = np.full(len(reference.neighbour_pairs), 1 / space.degree)
    proposal_matrix = sparse.coo_array((probabilities, np.transpose(reference.neighbour_pairs)))
    exact_mean = compute_hitting_time(reference.scores, proposal_matrix)
    assert_expected_evaluations(run_search(landscape, "netcrawler"), exact_mean)


def test_one_plus_one_matches_markov_chain(warehouse):
    fitness = np.random.default_rng(0).integers(6, size=(4, 4, 4))
    fitness[1, 2, 3] = 9
    landscape = warehouse.ingest(fitness, "table", alphabet="0123", neighbourhood="turn")
    # Each of three entries is unchanged with probability 2/3, and else turns in either direction.
    identity = np.eye(4)
    turns = np.roll(identity, 1, axis=0) + np.roll(identity, -1, axis=0)
    entry_proposals = identity * 2 / 3 + turns / 6
    proposal_matrix = np.kron(entry_proposals, np.kron(entry_proposals, entry_proposals))
    exact_mean = compute_hitting_time(fitness.ravel(), proposal_matrix)
    assert_expected_evaluations(run_search(landscape, "one-plus-one", runs=10_000), exact_mean)


def test_hill_climber_rejects_neutral_moves_and_restarts(warehouse):
    landscape = warehouse.ingest(np.array([[0, 0], [0, 1]]), "needle")
    # A start at the optimum costs 1 evaluation, and one at either of its neighbours 1 + 1.5 on average. A start at
    # the opposite corner costs 3 and restarts, so three of four starts succeed.
    exact_mean = (1 + 2 * 2.5 + 3) / 3
    assert_expected_evaluations(run_search(landscape, "hill-climb"), exact_mean)


def test_genetic_algorithm_solves_onemax_where_random_search_fails(warehouse):
    landscape = warehouse.ingest(lambda policies: policies.sum(axis=1), "onemax", alphabet="01", length=18)
    random_runtime, genetic_runtime = landscape.search(["ga", "random"], runs=30, budget=2000)
    assert genetic_runtime.successes == 30
    assert random_runtime.successes < 3


@pytest.fixture
def sparse_table(warehouse):
    return warehouse.ingest({"policy": ["00", "11", "12"], "fitness": [-5, -3, -4]}, "sparse", minimise=True)


def test_random_search_samples_only_present_policies(sparse_table):
    assert_expected_evaluations(run_search(sparse_table, "random"), 3)


def test_search_never_returns_missing_policy(sparse_table):
    runtimes = sparse_table.search(runs=50, budget=50)
    assert {runtime.best_fitness for runtime in runtimes} == {-5}
    assert {run["best_fitness"] for run in read_view(sparse_table, "search_runs")} <= {-5, -4}


def test_search_runs_do_not_depend_on_workers_or_records(tmp_path):
    serial = Warehouse(tmp_path / "serial", workers=1).ingest("maze-3", records=True)
    parallel = Warehouse(tmp_path / "parallel", workers=3).ingest("maze-3", records=False)
    assert serial.search(runs=40, budget=300, seed=2) == parallel.search(runs=40, budget=300, seed=2)
    serial_runs = read_view(serial, "search_runs")
    assert len(serial_runs) == 200
    assert serial_runs == read_view(parallel, "search_runs")


def test_search_keeps_runs_of_other_algorithms(sparse_table):
    def read_other_runs():
        return [run for run in read_view(sparse_table, "search_runs") if run["algorithm"] != "ga"]

    sparse_table.search(runs=40, budget=300, seed=2)
    expected_runs = read_other_runs()
    sparse_table.search("ga", runs=5)
    assert len(expected_runs) == 160
    assert read_other_runs() == expected_runs


def test_search_ties_evaluated_returns_as_ingest_does(warehouse):
    options = {"set": {"desc": ["SFF", "FHF", "FFG"]}, "horizon": 20}
    with_records = warehouse.ingest("gym:FrozenLake-v1", "records", records=True, **options)
    without_records = warehouse.ingest("gym:FrozenLake-v1", "behaviours", records=False, **options)
    with_records.search(runs=10, budget=400)
    without_records.search(runs=10, budget=400)
    assert read_view(without_records, "search_runs") == approx_rows(read_view(with_records, "search_runs"))


def test_search_warns_of_target_beyond_optimum(cli):
    cli("ingest", "vacuum")
    assert "the optimum is 3" in cli("search", "vacuum", "--target", 1, "--budget", 5).err


@pytest.fixture(scope="module")
def unproven_warehouse(tmp_path_factory):
    """Return a warehouse with estimates of gridworld-full, whose optimum was not proven within the work limit."""
    warehouse = Warehouse(tmp_path_factory.mktemp("unproven"), limits=Limits(proof_work=0))
    warehouse.sample("gridworld-full", samples=100)
    return warehouse


def test_show_gives_bound_of_unproven_optimum(cli, unproven_warehouse):
    assert "No policy is better than 16." in cli("show", "gridworld-full", "-w", unproven_warehouse.path).out


def test_search_requires_target_if_optimum_is_unproven(cli, unproven_warehouse):
    assert "--target" in cli("search", "gridworld-full", "-w", unproven_warehouse.path).err


def test_search_without_success_gives_only_lower_bound(cli, unproven_warehouse):
    options = ("--target", 36, "--budget", 100, "--runs", 3, "--algorithm", "ga", "-w", unproven_warehouse.path)
    assert "no success (over 100)" in cli("search", "gridworld-full", *options).out
    (runtime,) = json.loads(cli("search", "gridworld-full", *options, "--format", "json").out)
    assert runtime["expected_evaluations"] is None


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"runs": 0}, "runs"),
        ({"budget": -1}, "budget"),
        ({"algorithm": "netcrawl"}, "'netcrawler'"),
        ({"target": np.nan}, "finite"),
    ],
)
def test_search_rejects_invalid_option(paper, options, expected_message):
    with pytest.raises(SettingError, match=expected_message):
        paper["vacuum"].search(**options)


def test_ingest_restores_deleted_analyses_runs_and_estimates(warehouse):
    landscape = warehouse.ingest("maze-2")
    landscape.analyse()
    landscape.search(["ga", "random"], runs=5, seed=3)
    warehouse.sample("maze-2", samples=99, seed=4)
    view_names = ("basins", "search_runs", "estimates")
    expected_rows = {view_name: read_view(landscape, view_name) for view_name in view_names}
    for view_name in view_names:
        Path(landscape.snapshot.get_paths(view_name)[0]).unlink()
    (verdict_before,) = warehouse.verify()
    assert len(verdict_before.faults) == 3

    warehouse.ingest("maze-2")

    (verdict_after,) = warehouse.verify()
    assert verdict_after.ok
    assert {view_name: read_view(landscape, view_name) for view_name in view_names} == expected_rows
