"""The summit against the top of the reference landscape. POLYLAND_MODELS=500 runs each property on that many models."""

import math
import shutil
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polyland import Environment, LimitError, PolylandError, PolylandWarning, Warehouse
from polyland.environments.transforms import apply_action_mask
from polyland.limits import Limits
from tests.helpers import (
    approx_rows,
    assert_matches_reference,
    create_environment,
    create_open_grid,
    fetch_column,
    fetch_rows,
    fetch_value,
    open_temporary_warehouse,
    read_directory_contents,
    read_metrics,
    read_view,
)
from tests.reference.landscape import ReferenceLandscape
from tests.reference.metrics import compute_metrics
from tests.reference.problems import Model, evaluate_model, list_policies
from tests.strategies import fixed_lists, flags, models, neighbourhoods

LAKE_OPTIONS = {"discount": 0.99, "horizon": "inf"}
SUTTON_OPTIMUM = -416 / 46
SPLIT_SEARCH_LIMITS = {"serial_search_leaves": 0, "search_task_count": 4}
"""With these, even a small search is split into tasks."""


@dataclass(frozen=True)
class MaskedCase:
    """A model, its settings and, by entry, the actions that are allowed. With None all are."""

    model: Model
    neighbourhood: str
    minimise: bool
    action_mask: list | None

    @cached_property
    def environment(self):
        environment = create_environment(self.model, neighbourhood=self.neighbourhood, minimise=self.minimise)
        if self.action_mask is None:
            return environment
        return apply_action_mask(environment, np.array(self.action_mask)[self.model.observations])

    @cached_property
    def reference(self):
        alphabets = self.environment.space.alphabets
        all_results = evaluate_model(self.model)
        results = {policy: all_results[policy] for policy in list_policies(alphabets)}
        return ReferenceLandscape(results, alphabets, self.neighbourhood, self.minimise)

    @property
    def level_fitness(self):
        """The fitness of each level, best first."""
        fitness_by_level = {network["level"]: network["fitness"] for network in self.reference.list_networks()}
        return list(fitness_by_level.values())


@st.composite
def masked_cases(draw):
    """Deterministic or stochastic models, with a finite or an infinite horizon, and with or without masked actions."""
    model = draw(models(is_stochastic=draw(flags(0.6)), max_policy_count=81))
    if draw(flags(0.3)):
        model = model._replace(horizon=None, discount=Fraction(9, 10))
    action_mask = None
    if draw(flags(0.4)):
        action_mask = draw(fixed_lists(fixed_lists(flags(0.6), len(model.actions)), len(model.alphabets)))
        # Each entry keeps an action, and the first keeps two, so that some policies are neighbours.
        for entry_mask in action_mask:
            entry_mask[-1] = True
        action_mask[0][0] = True
    return MaskedCase(model, draw(neighbourhoods), draw(st.booleans()), action_mask)


def count_policies(landscape):
    """Return the number of policies in the stored networks."""
    return sum(int(size) for size in fetch_column(landscape.networks, "size_exact"))


def read_lonn_sizes(landscape):
    """Return the fitness and the exact size of each LONN."""
    lonns = fetch_rows(landscape.networks.filter("is_lonn"))
    return [{"fitness": lonn["fitness"], "size": int(lonn["size_exact"])} for lonn in lonns]


@pytest.mark.filterwarnings("ignore::polyland.PolylandWarning")
@given(
    case=masked_cases(),
    route=st.sampled_from([None, None, "records"]),
    part_size=st.sampled_from([None, 2]),
    limits=st.sampled_from([{}, SPLIT_SEARCH_LIMITS]),
    data=st.data(),
)
def test_summit_matches_top_of_reference(case, route, part_size, limits, data):
    reference = case.reference
    last_level = data.draw(st.integers(1, len(case.level_fitness)), label="last_level")
    floor = case.level_fitness[last_level - 1]
    expected_networks = [network for network in reference.list_networks() if network["level"] <= last_level]
    expected_edges = [edge for edge in reference.list_network_edges() if edge["source"] <= len(expected_networks)]
    with open_temporary_warehouse(**limits) as warehouse:
        summit = warehouse.ingest(case.environment, "x", floor=floor, route=route, part_size=part_size)
        assert read_view(summit, "networks") == approx_rows(expected_networks)
        assert fetch_value(summit.distribution.sum("size")) == len(reference.policies)
        summit.analyse()
        assert read_view(summit, "network_edges") == expected_edges
        (verdict,) = warehouse.verify("x")
        assert verdict.ok


@pytest.mark.filterwarnings("ignore::polyland.PolylandWarning")
@given(case=masked_cases())
def test_complete_landscape_with_masks_matches_reference(case):
    with open_temporary_warehouse(workers=1) as warehouse:
        landscape = warehouse.ingest(case.environment, "x", route="behaviours")
        assert_matches_reference(landscape, case.reference, 1e-9)
        landscape.analyse()
        assert read_metrics(landscape) == pytest.approx(compute_metrics(case.reference), abs=1e-9)


@pytest.mark.filterwarnings("ignore::polyland.PolylandWarning")
@given(case=masked_cases())
def test_sample_proves_reference_optimum(case):
    with open_temporary_warehouse(workers=1) as warehouse:
        landscape = warehouse.sample(case.environment, "x", samples=50)
        optimum, _ = landscape.snapshot.manifest.details["sample"]["optimum"]
        assert optimum == pytest.approx(case.level_fitness[0])


def test_sample_with_zero_proof_work_proves_no_optimum(tmp_path):
    warehouse = Warehouse(tmp_path, limits=Limits(proof_work=0))
    landscape = warehouse.sample("vacuum", samples=50)
    assert "optimum" not in landscape.snapshot.manifest.details["sample"]


@pytest.mark.parametrize("seed", range(3))
def test_fully_observed_discounted_model_has_one_lonn(warehouse, seed):
    generator = np.random.default_rng(seed)
    transitions = generator.multinomial(4, np.full(6, 1 / 6), (6, 3)) / 4
    environment = Environment.from_arrays(transitions, generator.integers(3, size=(6, 3)), discount=0.9)
    assert warehouse.ingest(environment, "x").summary().lonns == 1


@pytest.fixture(scope="module")
def analysed_sutton(tmp_path_factory):
    """Return the directory of a warehouse with the analysed summit of Sutton's gridworld, and what analyse omitted."""
    directory = tmp_path_factory.mktemp("sutton")
    omissions = Warehouse(directory).ingest("sutton", floor=-9.35).analyse()
    return directory, omissions


@pytest.fixture
def sutton(analysed_sutton, warehouse):
    """Return a copy in ``warehouse`` of the summit of Sutton's gridworld, which the test may modify."""
    directory, _ = analysed_sutton
    shutil.copytree(directory, warehouse.path)
    return warehouse["sutton"]


def test_sutton_summit_has_known_networks(sutton):
    assert sutton.problem.size == 4**30
    assert len(sutton.networks) == 215
    assert count_policies(sutton) == 4386
    assert read_lonn_sizes(sutton) == [{"fitness": SUTTON_OPTIMUM, "size": 64}, {"fitness": -428 / 46, "size": 128}]


def test_summit_distribution_ends_with_policies_below_floor(sutton):
    rows = read_view(sutton, "distribution", "fitness, outcome, size_exact", order=None)
    assert rows[-1] == {"fitness": None, "outcome": "below-floor", "size_exact": str(4**30 - 4386)}


def test_ingest_command_describes_summit(cli):
    output = cli("ingest", "sutton", "--floor", -9.35).out
    assert "215 neutral networks at the floor or better" in output
    assert "below-floor" in output


def test_commands_identify_summit(cli, sutton):
    assert "summit" in cli("list").out
    assert "summit" in cli("verify").out
    assert "This is the summit" in cli("sql", "SELECT count(*) FROM networks").err


def test_explain_command_handles_policy_below_floor(cli, sutton):
    output = cli("explain", "sutton", "N" * 30).out
    assert "below the floor" in output
    assert "free: E S SE" in output


def test_analyse_of_summit_omits_what_depends_on_lower_levels(analysed_sutton):
    _, omissions = analysed_sutton
    assert set(omissions) >= {"reach", "expected_size", "lon_edges", "neutrality", "autocorrelation", "fdc", "gamma"}


def test_barriers_of_summit_note_saddle_below_floor(sutton):
    assert read_view(sutton, "barriers", "network, saddle, joins, note") == [
        {"network": 1, "saddle": None, "joins": None, "note": "Nothing is better."},
        {"network": 81, "saddle": None, "joins": None, "note": "The saddle is below the floor."},
    ]


def test_report_identifies_summit(sutton, tmp_path):
    assert "This is the summit" in sutton.report(tmp_path / "page.html").read_text()


def test_search_on_summit_targets_optimum(sutton):
    (runtime,) = sutton.search("netcrawler", runs=2, budget=50)
    assert runtime.target == SUTTON_OPTIMUM


@pytest.mark.parametrize(
    ("source", "options", "network_count", "policy_count", "optimum", "optimum_size"),
    [
        ("gym:CliffWalking-v1", {"horizon": 100, "floor": -17}, 3, 12949614339744105234432, -13, 4**35),
        ("gym:FrozenLake-v1", {"floor": 0.5, **LAKE_OPTIONS}, 27, 122880, pytest.approx(0.542025932, abs=1e-9), 2048),
        (
            "gym:FrozenLake8x8-v1",
            {"floor": 0.4146, **LAKE_OPTIONS},
            12,
            20401094656,
            pytest.approx(0.4146403618, abs=1e-10),
            2**33,
        ),
    ],
    ids=["cliff", "lake", "lake-8x8"],
)
def test_gymnasium_summit_has_known_networks(
    warehouse, source, options, network_count, policy_count, optimum, optimum_size
):
    summit = warehouse.ingest(source, **options)
    assert len(summit.networks) == network_count
    assert count_policies(summit) == policy_count
    assert read_lonn_sizes(summit) == [{"fitness": optimum, "size": optimum_size}]


def test_trimmed_summit_has_same_networks_in_smaller_space(warehouse):
    summit = warehouse.ingest("gym:FrozenLake-v1", floor=0.5, trim=True, **LAKE_OPTIONS)
    assert summit.problem.size == 4**11
    assert len(summit.networks) == 27
    assert count_policies(summit) == 120


@pytest.fixture
def summit_warehouse(tmp_path):
    """Return a warehouse that holds the open 6x6 grid as ``x``, with an automatic floor of 12."""
    limits = Limits(default_max_behaviours=1000, automatic_floor_work=10**9, automatic_floor_leaves=2000)
    warehouse = Warehouse(tmp_path / "warehouse", limits=limits)
    with pytest.warns(PolylandWarning, match="This is the summit"):
        warehouse.ingest(create_open_grid(6), "x")
    return warehouse


def test_ingest_chooses_floor_above_default_max_behaviours(summit_warehouse):
    landscapes = summit_warehouse.sql("SELECT coverage, floor FROM landscapes")
    assert fetch_rows(landscapes) == [{"coverage": "summit", "floor": 12}]
    assert len(summit_warehouse["x"].behaviours.filter("fitness = 10")) == math.comb(10, 5)


def test_summit_of_automatic_floor_equals_that_of_explicit_floor(summit_warehouse):
    explicit_summit = summit_warehouse.ingest(create_open_grid(6), "explicit", floor=12)
    assert read_view(summit_warehouse["x"], "networks") == read_view(explicit_summit, "networks")


def test_ingest_with_no_floor_or_higher_floor_keeps_stored_summit(summit_warehouse):
    summit_warehouse["x"].analyse()
    contents = read_directory_contents(summit_warehouse.path)
    summit_warehouse.ingest(create_open_grid(6), "x")
    with pytest.warns(PolylandWarning, match="goes deeper"):
        summit_warehouse.ingest(create_open_grid(6), "x", floor=10)
    assert read_directory_contents(summit_warehouse.path) == contents


def test_ingest_with_lower_floor_deepens_summit_and_its_analysis(summit_warehouse):
    summit = summit_warehouse["x"]
    summit.analyse()
    assert len(summit_warehouse.ingest(create_open_grid(6), "x", floor=14).networks) == 3
    assert read_view(summit, "network_edges") == [
        {"source": 2, "target": 1},
        {"source": 3, "target": 1},
        {"source": 3, "target": 2},
    ]


def test_summit_of_many_networks_has_edges_of_complete_landscape(warehouse, tmp_path):
    map_path = tmp_path / "slippery.txt"
    map_path.write_text("slip: 0.2\nhorizon: 12\nS...\n##.o")
    complete = warehouse.ingest(map_path, "complete", route="records")
    complete.analyse()
    floor = fetch_value(complete.networks.filter("network = 200").project("fitness"))  # More than a mask has bits.
    summit = warehouse.ingest(map_path, "summit", floor=floor, records=False)
    summit.analyse()
    network_count = len(summit.networks)
    expected_edges = [edge for edge in read_view(complete, "network_edges") if edge["source"] <= network_count]
    assert read_view(summit, "network_edges") == expected_edges


def test_ingest_with_replace_raises_floor(summit_warehouse):
    assert len(summit_warehouse.ingest(create_open_grid(6), "x", floor=10, replace=True).networks) == 1


def test_parallel_search_finds_every_shortest_path(warehouse):
    summit = warehouse.ingest(create_open_grid(10), "x", floor=18)
    assert len(summit.behaviours) == math.comb(18, 9)


@pytest.fixture
def table_summit(warehouse):
    return warehouse.ingest(np.array([[1, 5, 2], [4, 3, 6]]), "x", floor=4)


def test_table_summit_has_only_networks_above_floor(warehouse, table_summit):
    assert read_view(table_summit, "networks", "fitness, is_lonn", order=None) == [
        {"fitness": 6, "is_lonn": True},
        {"fitness": 5, "is_lonn": True},
        {"fitness": 4, "is_lonn": False},
    ]
    assert len(table_summit.members) == 3
    (verdict,) = warehouse.verify()
    assert verdict.ok


def test_explain_gives_no_network_below_floor_of_table(table_summit):
    explanation = table_summit.explain("00")
    assert explanation.fitness == 1
    assert explanation.network is None


def test_search_runs_on_table_summit(table_summit):
    (runtime,) = table_summit.search("hill-climb", runs=5)
    assert runtime.successes == 5


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        pytest.param("sutton", {"floor": -9}, r"The optimum is -9\.0434782608", id="floor-above-optimum"),
        pytest.param("vacuum", {"floor": 2, "route": "records"}, r"The optimum is 3\.", id="floor-above-records"),
        pytest.param(np.eye(2), {"floor": 2}, r"The optimum is 1\.", id="floor-above-table"),
        pytest.param(create_open_grid(10), {"floor": 50}, r"too deep.*floor=18\.0 works", id="floor-too-low"),
        pytest.param("sutton", {"floor": math.nan}, "finite", id="floor-nan"),
        pytest.param(
            Environment.from_arrays([[0, 0]], 1, horizon=3), {"horizon": "inf"}, "can gain for ever", id="endless-gain"
        ),
        pytest.param(np.eye(2), {"trim": True}, "trim= does not apply", id="trim-table"),
    ],
)
def test_rejected_ingest_stores_nothing(warehouse, source, options, message):
    with pytest.raises(PolylandError, match=message):
        warehouse.ingest(source, "x", **options)
    assert read_directory_contents(warehouse.path.parent) == {}


@pytest.fixture(scope="module")
def sampled_taxi(tmp_path_factory):
    warehouse = Warehouse(tmp_path_factory.mktemp("taxi"), limits=Limits(optimum_probe_work=10**9))
    return warehouse.sample("gym:Taxi-v4", samples=5000)


def test_sample_of_taxi_brackets_share_of_optimum(sampled_taxi):
    best_estimate = read_view(sampled_taxi, "estimates", order=None)[0]
    assert best_estimate["fitness"] == 7.93
    assert best_estimate["outcome"] == "optimal"
    assert best_estimate["low"] < 5.275e-236 < best_estimate["high"] < 1e-234


def test_sample_of_taxi_stores_exact_best_fitness(sampled_taxi):
    rows = fetch_rows(sampled_taxi.metrics.filter("metric = 'best_fitness'").project("* EXCLUDE (landscape)"))
    assert rows == [{"metric": "best_fitness", "value": 7.93, "method": "exact", "stderr": None, "note": None}]


def test_search_on_sampled_taxi_targets_proven_optimum(sampled_taxi):
    (runtime,) = sampled_taxi.search("random", runs=1, budget=5)
    assert runtime.target == 7.93


def test_ingest_reports_proven_optimum_if_best_level_exceeds_budget(tmp_path):
    limits = Limits(default_max_behaviours=1000, automatic_floor_work=2 * 10**8, automatic_floor_leaves=2000)
    warehouse = Warehouse(tmp_path, limits=limits)
    with pytest.raises(LimitError, match=r"optimum is 7\.93, proven.*polyland sample"):
        warehouse.ingest("gym:Taxi-v4", "masked", route="behaviours", set={"action_mask": "true"})
