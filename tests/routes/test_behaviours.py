"""The behaviours route against the reference landscape, the records route and known counts."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polyland import Environment, PolylandError
from polyland.limits import DEFAULT_LIMITS
from tests.helpers import (
    assert_matches_reference,
    create_environment,
    create_open_grid,
    fetch_column,
    fetch_rows,
    fetch_value,
    open_temporary_warehouse,
    read_directory_contents,
    read_view,
)
from tests.strategies import environment_cases, flags, models, neighbourhoods

DEFAULT_PARTITION_SIZE = DEFAULT_LIMITS.partition_size
EXACT_TOTAL_SIZE = "sum(size_exact::BIGNUM)::VARCHAR"
WIDE_ENTRY_COUNT = 2500
WIDE_ACTION_COUNT = 60

compact_level_thresholds = st.sampled_from([DEFAULT_LIMITS.compact_level_threshold, 0])
"""With 0, a small tree gets the narrow dtypes of a huge one."""

PATTERN_MATCH_QUERY = """
SELECT
    count(*) AS match_count,
    bool_and(policies.fitness = behaviours.fitness) AS has_same_fitness,
    bool_and(members.network = behaviours.network) AS has_same_network,
    bool_and(policies.completed IS NOT DISTINCT FROM behaviours.completed) AS has_same_completion
FROM policies
JOIN members USING (policy_index)
JOIN behaviours ON policy LIKE pattern
"""


def read_arrow_table(landscape, view_name):
    return landscape.get_view(view_name).project("* EXCLUDE (landscape)").order("ALL").to_arrow_table()


@given(
    case=environment_cases(max_policy_count=150),
    partition_size=st.sampled_from([DEFAULT_PARTITION_SIZE, 7, 40]),
    part_size=st.sampled_from([None, 1, 3, 10]),
    worker_count=st.integers(1, 3),
    compact_level_threshold=compact_level_thresholds,
)
def test_ingest_of_environment_matches_reference(
    case, partition_size, part_size, worker_count, compact_level_threshold
):
    policy_count = len(case.reference.policies)
    with open_temporary_warehouse(
        worker_count, partition_size=partition_size, compact_level_threshold=compact_level_threshold
    ) as warehouse:
        landscape = warehouse.ingest(case.environment, "x", route="behaviours", part_size=part_size)
        assert_matches_reference(landscape, case.reference)
        assert fetch_rows(warehouse.sql(PATTERN_MATCH_QUERY)) == [
            {
                "match_count": policy_count,
                "has_same_fitness": True,
                "has_same_network": True,
                "has_same_completion": True,
            }
        ]
        assert fetch_value(landscape.behaviours.aggregate(EXACT_TOTAL_SIZE)) == str(policy_count)


@given(
    model=flags(0.3).flatmap(lambda is_stochastic: models(is_stochastic, max_policy_count=70_000)),
    neighbourhood=neighbourhoods,
    partition_size=st.sampled_from([DEFAULT_PARTITION_SIZE, 5000]),
    part_size=st.sampled_from([None, 20, 300]),
    compact_level_threshold=compact_level_thresholds,
)
def test_both_routes_store_same_rows_for_larger_space(
    model, neighbourhood, partition_size, part_size, compact_level_threshold
):
    environment = create_environment(model, neighbourhood=neighbourhood)
    with open_temporary_warehouse(
        partition_size=partition_size, compact_level_threshold=compact_level_threshold
    ) as warehouse:
        from_records = warehouse.ingest(environment, "records", route="records")
        from_behaviours = warehouse.ingest(environment, "behaviours", route="behaviours", part_size=part_size)
        for view_name in ("distribution", "networks", "members"):
            assert read_arrow_table(from_records, view_name) == read_arrow_table(from_behaviours, view_name)


def test_gridworld_full_has_known_lonns(paper):
    lonns = paper["gridworld-full"].networks.filter("is_lonn").project("fitness, size_exact, share")
    global_optimum = {"fitness": 16, "size_exact": str(4**254), "share": 4.0**-16}
    local_optimum = {"fitness": 20, "size_exact": str(4**251), "share": 4.0**-19}
    assert fetch_rows(lonns) == [global_optimum, global_optimum, local_optimum, local_optimum]


def test_gridworld_full_has_known_counts(paper):
    landscape = paper["gridworld-full"]
    assert len(landscape.networks) == 23
    assert len(landscape.behaviours) == 4378


@pytest.mark.parametrize("view_name", ["behaviours", "networks", "distribution"])
def test_gridworld_full_sizes_sum_to_space_size(paper, view_name):
    view = paper["gridworld-full"].get_view(view_name)
    assert fetch_value(view.aggregate(EXACT_TOTAL_SIZE)) == str(4**270)


def test_gridworld_full_is_unimodal_under_any_neighbourhood(warehouse):
    assert warehouse.ingest("gridworld-full", neighbourhood="any").summary().lonns == 1


def test_open_grid_has_known_number_of_self_avoiding_paths(warehouse, write):
    landscape = warehouse.ingest(write(create_open_grid(5)))
    summary = landscape.summary()
    assert len(landscape.behaviours.filter("completed")) == 8512
    assert summary.networks == 716
    assert summary.lonns == 1


@pytest.fixture
def wide_landscape(warehouse):
    """Return a landscape whose sizes exceed both float64 and Python's limit of 4,300 digits in ``str``."""
    next_states = np.tile(np.arange(WIDE_ENTRY_COUNT)[:, None], WIDE_ACTION_COUNT)
    next_states[:3, 0] += 1
    environment = Environment.from_arrays(next_states, 1, horizon=9, terminal=[3], minimise=True, completes=True)
    return warehouse.ingest(environment, "wide")


def test_huge_sizes_are_stored_exactly(wide_landscape):
    best_network, other_network = read_view(wide_landscape, "networks")
    assert best_network["size"] == float("inf")
    assert best_network["share"] == WIDE_ACTION_COUNT**-3
    assert other_network["share"] == float(1 - Fraction(1, WIDE_ACTION_COUNT**3))
    assert len(best_network["size_exact"]) > 4300
    assert best_network["size_exact"].endswith("6" + "0" * (WIDE_ENTRY_COUNT - 3))
    assert fetch_value(wide_landscape.behaviours.aggregate(EXACT_TOTAL_SIZE)) == wide_landscape.problem.size_exact
    assert sum(fetch_column(wide_landscape.behaviours, "share")) == pytest.approx(1)


def test_commands_display_huge_sizes(cli, wide_landscape):
    assert "4.630e-4%" in cli("show", "wide").out
    assert cli("explain", "wide", "0" * WIDE_ENTRY_COUNT).code == 0
    assert cli("list").code == 0


def test_ingest_rejects_too_many_behaviours_before_storing(warehouse, write):
    with pytest.raises(PolylandError, match=r"more than 1,000,000 behaviours.*horizon=.*sample"):
        warehouse.ingest(write(create_open_grid(9)), max_behaviours=10**6)
    assert not warehouse.path.exists()


def test_ingest_rejects_one_behaviour_over_max_behaviours(warehouse):
    with pytest.raises(PolylandError, match="more than 51 behaviours"):
        warehouse.ingest("gridworld-4", max_behaviours=51)


def test_ingest_accepts_exactly_max_behaviours(warehouse):
    assert len(warehouse.ingest("gridworld-4", max_behaviours=52).behaviours) == 52


def test_long_corridor_needs_little_storage(warehouse):
    landscape = warehouse.ingest("horizon: 3000\nS" + "." * 2000 + "o", "x")
    byte_count = sum(len(content) for content in read_directory_contents(warehouse.path).values())
    assert len(landscape.behaviours) == 3 * 2001 + 1
    assert byte_count < 10**6
