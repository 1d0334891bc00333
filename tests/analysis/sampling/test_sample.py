"""Tests sampled estimates, and the coverage of their confidence intervals, against exact landscapes."""

import math
from typing import NamedTuple

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from polyland import PolylandError, Warehouse
from polyland.analysis.sampling.estimation import estimate_landscape
from polyland.analysis.sampling.intervals import compute_selected_interval
from polyland.arrow_arrays import create_table
from polyland.execution.pool import open_thread_pool
from polyland.execution.resources import Resources
from tests.helpers import create_open_grid, fetch_rows, read_metrics, read_view
from tests.strategies import environment_cases

SEED_COUNT = 200


class Trial(NamedTuple):
    """The result of one sample."""

    estimates: list[dict]
    """The rows of the ``estimates`` table, best first."""
    metrics: dict
    """Each ``MetricValue``, by name."""


def run_trial(environment, sample_count, seed):
    """Sample an environment without storing the result."""
    with open_thread_pool(Resources(workers=1)) as pool:
        estimate = estimate_landscape(environment, sample_count, seed, pool)
    return Trial(create_table(estimate.columns).to_pylist(), {value.metric: value for value in estimate.metrics})


def run_trials(landscape, sample_count):
    """Sample a stored environment once for each seed."""
    environment = landscape.snapshot.load_environment()
    return [run_trial(environment, sample_count, seed) for seed in range(SEED_COUNT)]


def is_non_completing(row):
    return row["outcome"] == "non-completing"


def index_by_class(rows):
    """Index rows of ``estimates`` or ``distribution`` by their fitness and whether they fail to complete."""
    return {(round(row["fitness"], 9), is_non_completing(row)): row for row in rows}


class Experiment(NamedTuple):
    """Independent samples of a landscape whose exact results are known."""

    exact_shares: dict
    """By class."""
    trials: list[Trial]

    @classmethod
    def from_landscape(cls, landscape, sample_count):
        exact_rows = index_by_class(read_view(landscape, "distribution"))
        exact_shares = {policy_class: row["share"] for policy_class, row in exact_rows.items()}
        assert len(exact_shares) > 1
        return cls(exact_shares, run_trials(landscape, sample_count))

    def list_estimates(self, policy_class):
        """Return the rows of one class, from the trials that sampled it."""
        indexed_trials = [index_by_class(trial.estimates) for trial in self.trials]
        return [rows[policy_class] for rows in indexed_trials if policy_class in rows]


def assert_unbiased(experiment):
    for policy_class, exact_share in experiment.exact_shares.items():
        shares = np.zeros(SEED_COUNT)  # A trial that did not sample the class estimates 0.
        estimates = experiment.list_estimates(policy_class)
        shares[: len(estimates)] = [row["share"] for row in estimates]
        standard_error = shares.std() / math.sqrt(SEED_COUNT)
        assert abs(shares.mean() - exact_share) <= 4.5 * standard_error + 1e-12 * exact_share, policy_class


def assert_nominal_coverage(experiment):
    is_covered = []
    for policy_class, exact_share in experiment.exact_shares.items():
        for row in experiment.list_estimates(policy_class):
            if row["low"] is not None:
                is_covered.append(row["low"] <= exact_share <= row["high"])
    assert len(is_covered) >= SEED_COUNT
    assert 0.92 <= np.mean(is_covered) <= 0.985


@pytest.fixture(scope="module", params=["maze-5", "gridworld-full"])
def importance_experiment(request, paper):
    return Experiment.from_landscape(paper[request.param], sample_count=3000)


def test_importance_sampling_is_unbiased(importance_experiment):
    assert_unbiased(importance_experiment)


def test_importance_sampling_intervals_have_nominal_coverage(importance_experiment):
    assert_nominal_coverage(importance_experiment)


@pytest.fixture(scope="module")
def stochastic_landscape(tmp_path_factory):
    warehouse = Warehouse(tmp_path_factory.mktemp("frozen_lake"))
    landscape = warehouse.ingest("gym:FrozenLake-v1", set={"desc": ["SF", "FG"]}, horizon=3)
    landscape.analyse()
    return landscape


@pytest.fixture(scope="module")
def uniform_experiment(stochastic_landscape):
    return Experiment.from_landscape(stochastic_landscape, sample_count=2000)


def test_uniform_sampling_is_unbiased(uniform_experiment):
    assert_unbiased(uniform_experiment)


def test_uniform_sampling_intervals_have_nominal_coverage(uniform_experiment):
    assert_nominal_coverage(uniform_experiment)


@pytest.mark.parametrize("metric", ["neutrality", "autocorrelation"])
def test_sampled_metric_errors_have_nominal_coverage(stochastic_landscape, uniform_experiment, metric):
    exact_value = read_metrics(stochastic_landscape)[metric]
    estimates = [trial.metrics[metric] for trial in uniform_experiment.trials]
    is_covered = [abs(estimate.value - exact_value) <= 1.96 * estimate.stderr for estimate in estimates]
    assert 0.9 <= np.mean(is_covered) <= 0.99


@given(st.booleans().flatmap(lambda is_stochastic: environment_cases(is_stochastic, max_policy_count=250)))
def test_sample_matches_reference_distribution(case):
    sample_count = 40_000
    estimates = run_trial(case.environment, sample_count, seed=0).estimates
    expected_rows = case.reference.list_distribution()
    assert [row["fitness"] for row in estimates] == pytest.approx([row["fitness"] for row in expected_rows], abs=1e-9)
    assert [is_non_completing(row) for row in estimates] == [is_non_completing(row) for row in expected_rows]
    assert sum(row["share"] for row in estimates) == pytest.approx(1)
    for estimate, expected in zip(estimates, expected_rows, strict=True):
        assert abs(estimate["share"] - expected["share"]) < 7 * math.sqrt(expected["share"] / sample_count)


def test_sample_estimates_share_of_rare_optimum(warehouse):
    landscape = warehouse.sample(create_open_grid(8), "x", samples=50_000)
    best = read_view(landscape, "estimates")[0]
    shortest_path_share = math.comb(14, 7) / 4**14
    assert best["outcome"] == "optimal"
    assert best["low"] < best["share"] < best["high"]
    assert best["share"] == pytest.approx(shortest_path_share, rel=0.05)


@pytest.fixture
def sample_output(cli, write):
    """Sample an open grid as the landscape ``map``, and return the command's output."""
    return cli("sample", write(create_open_grid(8)), "--samples", 50_000).out


def test_sample_command_labels_results_as_estimates(sample_output):
    assert "estimated" in sample_output
    assert "not seen" in sample_output
    assert "Unimodal" not in sample_output


def test_show_and_list_commands_display_stored_estimates(cli, sample_output):
    assert cli("show", "map").out == sample_output
    assert "estimated" in cli("list").out


@pytest.mark.usefixtures("sample_output")
def test_exact_commands_report_that_landscape_is_only_sampled(cli):
    assert "only estimates" in cli("analyse", "map").err
    assert "not known" in cli("explain", "map", "N" * 64).out


@pytest.fixture(scope="module")
def landscape_without_sampled_variation(tmp_path_factory):
    """Return a sample so small that every pair of neighbours in it is neutral."""
    return Warehouse(tmp_path_factory.mktemp("gridworld")).sample("gridworld-3", samples=200)


def test_sample_without_variation_has_intervals_of_positive_width(landscape_without_sampled_variation):
    widths = [row["high"] - row["low"] for row in read_view(landscape_without_sampled_variation, "estimates")]
    assert len(widths) >= 2
    assert min(widths) > 0


@pytest.mark.parametrize("metric", ["neutrality", "non_neutral_share", "autocorrelation"])
def test_sample_without_variation_has_null_metrics(landscape_without_sampled_variation, metric):
    rows = read_view(landscape_without_sampled_variation, "metrics")
    sampled_rows = {row["metric"]: row for row in rows if row["method"] == "sampled"}
    assert len(sampled_rows) == 3
    assert sampled_rows[metric]["value"] is None
    assert "no variation" in sampled_rows[metric]["note"]


def test_sample_command_bins_many_values_and_omits_unreliable_intervals(cli):
    output = cli("sample", "gym:Taxi-v4", "--samples", 300).out
    assert "too few effective samples" in output
    assert "(binned)" in output
    assert len(output.splitlines()) < 45


def sample_maze(directory, workers, seed):
    return Warehouse(directory, workers=workers).sample("maze-4", samples=30_000, seed=seed)


def test_sample_does_not_depend_on_worker_count(tmp_path):
    serial_sample = sample_maze(tmp_path / "serial", workers=1, seed=5)
    parallel_sample = sample_maze(tmp_path / "parallel", workers=3, seed=5)
    for view_name in ("estimates", "metrics"):
        expected_rows = read_view(serial_sample, view_name)
        assert expected_rows
        assert read_view(parallel_sample, view_name) == expected_rows


def test_sample_with_new_seed_replaces_estimates(tmp_path):
    first_rows = read_view(sample_maze(tmp_path, workers=1, seed=5), "estimates")
    second_rows = read_view(sample_maze(tmp_path, workers=1, seed=6), "estimates")
    assert second_rows
    assert second_rows != first_rows


def test_ingest_keeps_earlier_estimates(warehouse):
    warehouse.sample("maze-2", samples=100)
    landscape = warehouse.ingest("maze-2")
    assert landscape.snapshot.manifest.coverage.has_networks
    assert len(landscape.networks) == 4
    assert len(landscape.estimates) == 4


def test_sample_keeps_earlier_networks(warehouse):
    warehouse.sample("maze-2", samples=100)
    warehouse.ingest("maze-2")
    assert len(warehouse.sample("maze-2", samples=200).networks) == 4


@pytest.mark.parametrize(
    ("source", "options", "expected_message"),
    [("vacuum", {"samples": 0}, "at least"), ("vacuum", {"seed": -1}, "at least"), (np.eye(2), {}, "table")],
)
def test_sample_rejects_invalid_input_without_writing(warehouse, source, options, expected_message):
    with pytest.raises(PolylandError, match=expected_message):
        warehouse.sample(source, "x", **options)
    assert not warehouse.path.exists()


def test_interval_of_constant_weights_allows_for_unobserved_probes(warehouse):
    # Every probe gives the only completing path the weight 1/16. By the rule of three, 3 in 300 could have given it
    # another weight, from 0 to 2.
    completing, _ = read_view(warehouse.sample("S.o\n", "x", samples=300), "estimates")
    assert completing["share"] == pytest.approx(1 / 16)
    assert completing["low"] == pytest.approx(0.99 / 16)
    assert completing["high"] == pytest.approx(1 / 16 + 0.02)


@pytest.mark.parametrize("expected_count", [10, 20, 30, 45, 80])
def test_selected_interval_has_nominal_conditional_coverage(expected_count):
    trial_count = 100_000
    min_count = 30
    share = expected_count / trial_count
    counts = np.arange(min_count, 200)
    probabilities = scipy.stats.binom.pmf(counts, trial_count, share)
    intervals = [compute_selected_interval(count, trial_count, min_count) for count in counts.tolist()]
    is_covered = [low <= share <= high for low, high in intervals]
    assert probabilities @ is_covered / probabilities.sum() >= 0.94


def test_sample_estimates_share_of_taxi_optimum(warehouse):
    exact_share = 5.2748e-236
    (best,) = fetch_rows(warehouse.sample("gym:Taxi-v4", samples=5000, seed=3).estimates.limit(1))
    assert best["low"] < exact_share < best["high"]
    assert best["share"] == pytest.approx(exact_share, rel=0.03, abs=0)
