"""The source ``nk``, through each command."""

import pickle

import pytest

from polyland import NK, LimitError, PolylandWarning, SettingError, SourceError
from polyland.pipeline.restore import restore_source
from polyland.routes.records.nk_limit import exceeds_nk_network_limit
from tests.helpers import assert_matches_reference, fetch_column, open_temporary_warehouse, read_view
from tests.reference.landscape import ReferenceLandscape
from tests.reference.nk import compute_nk_fitness


def compute_expected_fitness(problem, policy):
    return compute_nk_fitness(policy, problem.interactions, problem.contributions, problem.denominator)


@pytest.mark.parametrize(("settings", "minimise"), [({}, False), ({"q": 2}, False), ({"p": 0.8}, True)])
def test_ingest_in_several_partitions_matches_the_reference(settings, minimise):
    problem = NK(7, 3, seed=5, **settings)
    policies = [f"{index:07b}" for index in range(128)]
    results = {policy: (compute_expected_fitness(problem, policy), None) for policy in policies}
    with open_temporary_warehouse(partition_size=32) as warehouse:
        landscape = warehouse.ingest("nk", set={"n": 7, "k": 3, **settings}, seed=5, minimise=minimise)
        assert_matches_reference(landscape, ReferenceLandscape(results, ["01"] * 7, "any", minimise))


def test_default_name_lists_the_parameters(warehouse):
    settings = {"N": "5", "k": 1, "q": "3", "p": "0.50", "interactions": "adjacent"}
    landscape = warehouse.ingest("NK", set=settings, seed=2, minimise=True)
    assert landscape.name == "nk-n=5-k=1-q=3-p=0.5-interactions=adjacent-seed=2-minimise"


def test_instance_is_the_same_source_as_its_options(warehouse):
    warehouse.ingest("nk", set={"n": 5, "q": 2}, seed=1)
    assert warehouse.ingest(NK(5, q=2, seed=1)).name == "nk-n=5-k=2-q=2-seed=1"


def test_problem_is_restored_from_the_manifest(warehouse):
    problem = NK(5, 3, q=4, p=0.1, interactions="adjacent", seed=9, minimise=True)
    assert restore_source(warehouse.ingest(problem).snapshot).problem.digest == problem.digest


def test_pickled_problem_omits_its_tables():
    problem = NK(12, 8)
    contributions = problem.arrays.contributions
    serialised_problem = pickle.dumps(problem)
    assert len(serialised_problem) < contributions.nbytes / 10
    assert pickle.loads(serialised_problem).contributions.tolist() == contributions.tolist()


def test_sweep_names_include_the_fixed_parameters(warehouse):
    outcomes = warehouse.sweep("nk", {"k": [1, 9], "seed": [3], "floor": [0]}, set={"n": 4}, workers=1)
    assert [outcome.name for outcome in outcomes] == ["nk-n=4-k=1-seed=3-floor=0", None]


@pytest.mark.parametrize(("settings", "expected_seed"), [({}, "3"), ({"seed": 1}, "1")])
def test_sample_seed_is_the_default_seed_of_the_landscape(warehouse, settings, expected_seed):
    landscape = warehouse.sample("nk", set=settings, seed=3, samples=10)
    assert landscape.problem.parameters["seed"] == expected_seed


def test_policy_is_evaluated_without_records(warehouse):
    problem = NK(100, 3, q=5)
    policy = "0110" * 25
    landscape = warehouse.sample(problem, samples=10)
    assert fetch_column(landscape.evaluate([policy]), "fitness") == [compute_expected_fitness(problem, policy)]


def test_ingest_of_a_large_landscape_stores_estimates(warehouse):
    with pytest.warns(PolylandWarning, match="up to n=24; got n=25. ingest with records=True"):
        landscape = warehouse.ingest("nk", set={"n": 25})
    assert landscape.snapshot.manifest.coverage.kind == "estimated"


def test_ingest_of_a_large_landscape_keeps_its_sample(warehouse):
    warehouse.sample(NK(64), samples=10)
    with pytest.warns(PolylandWarning, match=r"got n=64\.$"):
        landscape = warehouse.ingest(NK(64))
    assert landscape.snapshot.manifest.details["sample"]["samples"] == 10


def test_floor_as_printed_keeps_its_level(warehouse):
    landscape = warehouse.ingest(NK(6, q=2), floor=0.666666666667)
    assert min(row["fitness"] for row in read_view(landscape, "networks")) == 4 / 6


def test_optimise_enumerates_a_small_landscape(warehouse):
    problem = NK(6)
    best_fitness = max(compute_expected_fitness(problem, f"{index:06b}") for index in range(64))
    assert fetch_column(warehouse.optimise(problem).optimum, "fitness") == [best_fitness]


def test_optimise_rejects_a_large_landscape(warehouse):
    with pytest.raises(LimitError, match="only by enumeration"):
        warehouse.optimise(NK(64))


def test_optimise_rejects_stochastic_policies(warehouse):
    with pytest.raises(SourceError, match="stochastic=True needs a tabular model"):
        warehouse.optimise(NK(6), stochastic=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"set": {"interaction": "random"}}, "Did you mean 'interactions'"),
        ({"set": {"seed": 1}, "seed": 2}, "seed is specified twice"),
        ({"tolerance": 0.1}, "tolerance= does not apply to nk"),
    ],
)
def test_invalid_option_is_rejected(warehouse, options, message):
    with pytest.raises(SettingError, match=message):
        warehouse.ingest("nk", **options)


@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ({"n": 28}, {"records": True}),
        ({"n": 30, "q": 1000}, {"route": "records"}),
        ({"n": 40, "p": 0.1}, {"floor": 0.4}),
    ],
)
def test_ingest_with_too_many_networks_is_refused(warehouse, settings, options):
    with pytest.raises(LimitError, match="more than 134,217,728 neutral networks"):
        warehouse.ingest("nk", set=settings, **options)
    assert list(warehouse.path.glob("nk*")) == []


@pytest.mark.parametrize(("problem", "floor"), [(NK(27), None), (NK(28, q=2), None), (NK(28), 0.6)])
def test_network_limit_admits_landscape_with_few_networks(problem, floor):
    assert not exceeds_nk_network_limit(problem, floor)


def test_warning_does_not_suggest_records_that_are_refused(warehouse):
    warehouse.sample(NK(28), samples=10)
    with pytest.warns(PolylandWarning, match=r"got n=28\.$"):
        warehouse.ingest(NK(28))
