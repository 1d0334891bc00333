"""``Warehouse.compare`` counts the policies that each pair of networks shares."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polyland import Environment, SettingError, Warehouse
from tests import strategies
from tests.helpers import ROOT, fetch_column, fetch_rows, fetch_value, open_temporary_warehouse, read_view

pytestmark = pytest.mark.filterwarnings("ignore::polyland.PolylandWarning")

MAX_POLICY_COUNT = 40
REWARD_BY_ACTION = {"a": 0, "bb": 1, "cc": 4}


def create_ring(start, actions, observations=()):
    """Return a cycle of three states. Its entries are numbered from ``start``."""

    def get_outcomes(state, action):
        return [(1, (state + 1) % 3, (state + 1) * REWARD_BY_ACTION[action], False)]

    return Environment.from_step(get_outcomes, start, actions=actions, horizon=3, observations=observations)


def create_random_environment(is_stochastic, is_masked=False, **settings):
    """Return a fixed pseudo-random environment of five states, four entries and three actions."""
    generator = np.random.default_rng(1)
    next_states = generator.integers(5, size=(5, 3))
    rewards = generator.integers(-1, 3, size=(5, 3))

    def get_outcomes(state, action):
        if is_masked and state % 4 == 1 and action == 0:
            return []  # The action is masked.
        next_state = int(next_states[state, action])
        reward = int(rewards[state, action])
        if is_stochastic:
            return [(0.9, next_state, reward / 10, False), (0.1, (state + 1) % 5, 0, False)]
        return [(1, next_state, reward, False)]

    return Environment.from_step(get_outcomes, 0, actions=3, horizon=6, observe=lambda state: state % 4, **settings)


@pytest.fixture(
    scope="module",
    params=[
        pytest.param({"is_stochastic": False}, id="deterministic"),
        pytest.param(
            {"is_stochastic": False, "is_masked": True, "minimise": True, "neighbourhood": "step"}, id="masked"
        ),
        pytest.param({"is_stochastic": True, "neighbourhood": "turn"}, id="stochastic"),
        pytest.param({"is_stochastic": True, "is_masked": True, "minimise": True, "discount": 0.9}, id="discounted"),
    ],
)
def variants(tmp_path_factory, request):
    """Return a warehouse with one environment at two horizons, and on several routes."""
    environment = create_random_environment(**request.param)
    warehouse = Warehouse(tmp_path_factory.mktemp("compare"))
    long_horizon = warehouse.ingest(environment, "long")
    warehouse.ingest(environment, "short", horizon=1)
    warehouse.ingest(environment, "short-behaviours", horizon=1, records=False)
    network_fitness = fetch_column(long_horizon.networks.order("network"), "fitness")
    warehouse.ingest(environment, "long-summit", floor=network_fitness[len(network_fitness) // 3])
    return warehouse


def read_member_networks(landscape):
    return [member["network"] for member in read_view(landscape, "members")]


def count_shared_policies(first_networks, second_networks):
    """Return the expected rows of ``compare``, from each policy's network in two complete landscapes."""
    pair_counts = Counter(zip(first_networks, second_networks, strict=True))
    rows = []
    for (network_a, network_b), size in sorted(pair_counts.items()):
        rows.append({"network_a": network_a, "network_b": network_b, "size": size, "size_exact": str(size)})
    return rows


def read_network_fitness(landscape):
    return {row["network"]: row["fitness"] for row in read_view(landscape, "networks")}


def test_members_of_two_landscapes_join_on_policy_index(variants):
    joined_members = variants["long"].members.join(variants["short"].members, "policy_index")
    assert fetch_value(joined_members.count("*")) == variants["long"].problem.size


@pytest.mark.parametrize("second_name", ["short", "short-behaviours"])
def test_compare_equals_join_of_members(variants, second_name):
    expected_rows = count_shared_policies(
        read_member_networks(variants["long"]), read_member_networks(variants["short"])
    )
    assert fetch_rows(variants.compare("long", second_name)) == expected_rows


@given(data=st.data(), is_stochastic=st.booleans(), first_has_records=st.booleans(), second_has_records=st.booleans())
def test_compare_matches_reference_networks(data, is_stochastic, first_has_records, second_has_records):
    first_case = data.draw(strategies.environment_cases(is_stochastic, MAX_POLICY_COUNT))
    second_horizon = data.draw(st.integers(1, 4))
    second_case = replace(first_case, model=first_case.model._replace(horizon=second_horizon))
    expected_rows = count_shared_policies(first_case.reference.network_by_row, second_case.reference.network_by_row)
    with open_temporary_warehouse(workers=1) as warehouse:
        warehouse.ingest(first_case.environment, "first", records=first_has_records)
        warehouse.ingest(second_case.environment, "second", records=second_has_records)
        assert fetch_rows(warehouse.compare("first", "second")) == expected_rows


def test_compare_gives_null_network_below_floor(variants):
    summit_network_count = len(variants["long-summit"].networks)
    complete_rows = count_shared_policies(
        read_member_networks(variants["long"]), read_member_networks(variants["short"])
    )
    expected_rows = [row for row in complete_rows if row["network_a"] <= summit_network_count]
    rows = fetch_rows(variants.compare("long-summit", "short"))
    assert len(expected_rows) < len(complete_rows)
    assert [row for row in rows if row["network_a"] is not None] == expected_rows
    assert sum(row["size"] for row in rows) == variants["long"].problem.size


def test_compare_counts_exactly_beyond_float_precision(paper):
    sizes = fetch_column(paper.compare("gridworld-full", "gridworld-full"), "size_exact")
    assert sizes == fetch_column(paper["gridworld-full"].networks, "size_exact")


@pytest.mark.parametrize(
    ("other_name", "expected_message"),
    [
        ("gridworld-1", "'vacuum' has 8 entries, and 'gridworld-1' has 6"),
        ("maze-1", "letters LRS in 'vacuum', and FLR"),
    ],
)
def test_compare_rejects_other_space(cli, paper, other_name, expected_message):
    assert expected_message in cli("compare", "vacuum", other_name, "-w", paper.path).err


@pytest.mark.parametrize("options", [{}, {"records": False}, {"floor": 10}])
def test_compare_aligns_observations_and_actions_by_name(warehouse, options):
    first = warehouse.ingest(create_ring(0, ["a", "bb", "cc"]), "first")
    second = warehouse.ingest(create_ring(1, ["cc", "a", "bb"]), "second", **options)
    first_fitness = read_network_fitness(first)
    second_fitness = read_network_fitness(second)
    rows = fetch_rows(warehouse.compare("first", "second"))
    rows_above_floor = [row for row in rows if row["network_b"] is not None]
    assert sum(row["size"] for row in rows) == 27
    assert len(rows_above_floor) == len(second_fitness)
    assert [first_fitness[row["network_a"]] for row in rows_above_floor] == [
        second_fitness[row["network_b"]] for row in rows_above_floor
    ]


def test_compare_rejects_other_observations(warehouse):
    for name in ("first", "second"):
        warehouse.ingest(create_ring(0, ["a", "bb"], observations=[name]), name)
    with pytest.raises(SettingError, match="only 'first' has the observation 'first'"):
        warehouse.compare("first", "second")


def test_compare_rejects_observations_with_equal_names(warehouse):
    observation_by_state = [1, "1"]
    for name, observations in (("first", [1, "1"]), ("second", ["1", 1])):
        environment = Environment.from_step(
            lambda state, action: [(1, 1 - state, action, False)],
            0,
            actions=2,
            horizon=2,
            observe=lambda state: observation_by_state[state],
            observations=observations,
        )
        warehouse.ingest(environment, name)
    with pytest.raises(SettingError, match="has the observation '1' 2 times"):
        warehouse.compare("first", "second")


@pytest.mark.parametrize("trim", [False, True])
def test_compare_matches_an_environment_with_its_ingested_export(warehouse, tmp_path, trim):
    original = warehouse.ingest(ROOT / "docs/tiger.POMDP", "original", trim=trim)
    original.export(tmp_path / "export")
    warehouse.ingest(tmp_path / "export", "copy")
    rows = fetch_rows(warehouse.compare("original", "copy"))
    assert [row["network_b"] for row in rows] == [row["network_a"] for row in rows]
    assert len(rows) == len(original.networks)
