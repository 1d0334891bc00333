"""A subclass of ``Problem`` that is defined outside the package works with every command."""

import pytest

from polyland import SettingError, Warehouse
from polyland.kernels.results import EvaluationResults
from polyland.limits import Limits
from polyland.problems.problem import Problem
from polyland.spaces.space import Space
from tests.helpers import assert_matches_reference, fetch_rows, read_view
from tests.reference.landscape import ReferenceLandscape
from tests.reference.metrics import compute_metrics
from tests.reference.problems import PolicyResult, list_policies


class OneMax(Problem):
    """The fitness counts the entries whose digit is 1."""

    kind = "onemax"
    digest = "1"
    space = Space(("01", "01", "01", "01", "abcde", "xyzw"), "any any any any turn any")

    def evaluate_batch(self, policies, cancellation=None):
        return EvaluationResults.from_fitness((policies == 1).sum(axis=1))


@pytest.fixture(scope="module")
def reference():
    results = {}
    for policy in list_policies(OneMax.space.alphabets):
        results[policy] = PolicyResult(fitness=sum(letter in "1by" for letter in policy))
    return ReferenceLandscape(results, OneMax.space.alphabets, OneMax.space.neighbourhood)


@pytest.fixture(scope="module")
def onemax_warehouse(tmp_path_factory):
    """Return a warehouse in which OneMax was sampled, ingested in several partitions, analysed and searched."""
    warehouse = Warehouse(tmp_path_factory.mktemp("onemax"), limits=Limits(partition_size=40))
    warehouse.sample(OneMax(), "toy", samples=20_000)
    landscape = warehouse.ingest(OneMax(), "toy")
    landscape.analyse()
    landscape.search(runs=10)
    return warehouse


@pytest.fixture
def landscape(onemax_warehouse):
    return onemax_warehouse["toy"]


def test_sample_estimates_the_distribution(warehouse, reference):
    sampled_landscape = warehouse.sample(OneMax(), "toy", samples=20_000)
    estimates = read_view(sampled_landscape, "estimates", order="fitness DESC")
    expected_shares = [row["share"] for row in reference.list_distribution()]
    assert [row["share"] for row in estimates] == pytest.approx(expected_shares, abs=0.01)


def test_ingest_matches_reference(landscape, reference):
    assert_matches_reference(landscape, reference)


def test_neighbours_match_reference(landscape, reference):
    pairs = [(row["policy_index"], row["neighbour_index"]) for row in read_view(landscape, "neighbours")]
    assert pairs == sorted(reference.neighbour_pairs)


def test_analyse_omits_nothing(landscape):
    assert landscape.analyse() == {}


def test_network_edges_match_reference(landscape, reference):
    assert read_view(landscape, "network_edges") == reference.list_network_edges()


def test_exact_metrics_match_reference(landscape, reference):
    exact_rows = fetch_rows(landscape.metrics.filter("method = 'exact'"))
    metrics = {row["metric"]: row["value"] for row in exact_rows}
    assert metrics == pytest.approx(compute_metrics(reference))


def test_search_succeeds_with_every_algorithm(landscape):
    assert [runtime.successes for runtime in landscape.search(runs=10)] == [10] * 5


def test_report_names_the_kind(landscape, tmp_path):
    assert OneMax.kind in landscape.report(tmp_path / "page.html").read_text()


def test_export_writes_every_view(landscape, tmp_path):
    assert len(landscape.export(tmp_path / "export").files) == 19


def test_verify_accepts_the_landscape(onemax_warehouse):
    (verdict,) = onemax_warehouse.verify()
    assert verdict.ok


def test_ingest_rejects_the_behaviours_route(warehouse):
    with pytest.raises(SettingError, match="needs its records"):
        warehouse.ingest(OneMax(), "toy", route="behaviours")
