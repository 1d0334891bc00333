"""The records route against the reference landscape."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from polyland import LimitError
from polyland.kernels.cancellation import NO_CANCELLATION
from polyland.limits import DEFAULT_LIMITS
from polyland.run_length import expand_runs
from tests.helpers import assert_matches_reference, open_temporary_warehouse, read_view
from tests.reference.landscape import ReferenceLandscape
from tests.reference.problems import evaluate_gridworld, evaluate_maze, evaluate_vacuum_world
from tests.strategies import environment_cases, maps, neighbourhoods

MAZE_ALPHABETS = ["FLR"] * 8
DEFAULT_PARTITION_SIZE = DEFAULT_LIMITS.partition_size


# Every maze has 3^8 policies, whose reference is too slow for a property test.
@pytest.mark.parametrize(
    ("map_rows", "horizon", "heading", "neighbourhood", "partition_size", "part_size", "worker_count"),
    [
        ([".S#", "#.G"], 1, "N", "any", DEFAULT_PARTITION_SIZE, 1, 1),
        (["G.#..", ".#...", "...#S"], 30, "W", "turn", 64, None, 2),
        (["S#G.", "..#.", "#..#", "...."], 11, "S", "step", 300, 5, 3),
        (["#..", ".S.", "#.#", "G.."], 7, "E", "turn", DEFAULT_PARTITION_SIZE, 40, 2),
        (["..G", "S.."], 19, "S", "any", 300, None, 1),
    ],
)
def test_ingest_of_maze_matches_reference(
    map_rows, horizon, heading, neighbourhood, partition_size, part_size, worker_count, write
):
    results = evaluate_maze(map_rows, horizon, "NESW".index(heading))
    reference = ReferenceLandscape(results, MAZE_ALPHABETS, neighbourhood)
    path = write("\n".join(map_rows))
    with open_temporary_warehouse(worker_count, partition_size=partition_size) as warehouse:
        landscape = warehouse.ingest(
            path, horizon=horizon, neighbourhood=neighbourhood, set={"heading": heading}, part_size=part_size
        )
        assert_matches_reference(landscape, reference)


@given(
    map_rows=st.integers(3, 4).flatmap(lambda free_cell_count: maps(2, 3, "So", free_cell_count)),
    horizon=st.integers(1, 6),
    neighbourhood=neighbourhoods,
    partition_size=st.sampled_from([DEFAULT_PARTITION_SIZE, 64, 300]),
    part_size=st.sampled_from([None, 1, 5, 40]),
    worker_count=st.integers(1, 3),
)
@example(map_rows=["S..", ".#o"], horizon=5, neighbourhood="turn", partition_size=64, part_size=5, worker_count=2)
def test_ingest_of_gridworld_matches_reference(
    map_rows, horizon, neighbourhood, partition_size, part_size, worker_count
):
    results = evaluate_gridworld(map_rows, horizon)
    entry_count = len(next(iter(results)))
    reference = ReferenceLandscape(results, ["NESW"] * entry_count, neighbourhood, minimise=True)
    with open_temporary_warehouse(worker_count, partition_size=partition_size) as warehouse:
        path = warehouse.path.with_name("map.txt")
        path.write_text("\n".join(map_rows))
        landscape = warehouse.ingest(path, horizon=horizon, neighbourhood=neighbourhood, part_size=part_size)
        assert_matches_reference(landscape, reference)


@given(
    case=environment_cases(max_policy_count=150),
    partition_size=st.sampled_from([DEFAULT_PARTITION_SIZE, 7, 40]),
    part_size=st.sampled_from([None, 1, 2, 9]),
    worker_count=st.integers(1, 3),
)
def test_ingest_of_environment_matches_reference(case, partition_size, part_size, worker_count):
    with open_temporary_warehouse(worker_count, partition_size=partition_size) as warehouse:
        landscape = warehouse.ingest(case.environment, "x", part_size=part_size)
        assert_matches_reference(landscape, case.reference)
        pairs = [(row["policy_index"], row["neighbour_index"]) for row in read_view(landscape, "neighbours")]
        assert pairs == sorted(case.reference.neighbour_pairs)


def test_evaluation_in_blocks_smaller_than_partition_matches_reference(warehouse):
    expected_results = evaluate_vacuum_world(4).values()
    environment = warehouse.ingest("vacuum", horizon=4).snapshot.load_environment()

    bounds, results = environment.evaluator.evaluate_index_range(
        0, environment.space.size, NO_CANCELLATION, max_block_size=27
    )

    assert expand_runs(bounds, results.fitness).tolist() == [result.fitness for result in expected_results]
    assert expand_runs(bounds, results.completed).tolist() == [result.completed for result in expected_results]


def test_ingest_of_vacuum_world_matches_reference(warehouse):
    reference = ReferenceLandscape(evaluate_vacuum_world(4), ["LRS"] * 8, "any", minimise=True)
    assert_matches_reference(warehouse.ingest("vacuum", horizon=4), reference)


def test_ingest_with_path_distance_matches_reference(warehouse, write):
    map_rows = ["S...", "###.", "G#..", "...#"]
    reference = ReferenceLandscape(evaluate_maze(map_rows, 20, use_path_distance=True), MAZE_ALPHABETS, "any")
    landscape = warehouse.ingest(write("\n".join(map_rows)), horizon=20, set={"distance": "path"})
    assert_matches_reference(landscape, reference)


@pytest.mark.parametrize(("horizon", "completing_count"), [(3, 0), (4, 16)])
def test_termination_on_last_step_counts_as_completed(warehouse, horizon, completing_count):
    landscape = warehouse.ingest("gridworld-1", horizon=horizon)
    assert len(landscape.policies.filter("completed")) == completing_count
    networks = read_view(landscape, "networks", "size, completing_share")
    assert networks == [{"size": 4096, "completing_share": completing_count / 4096}]


@pytest.mark.parametrize(
    ("horizon", "expected_fitness"),
    [(1000, -4), (1001, -3), (1002, -2), (1003, -2), (1004, -2), (1005, -3), (1006, -4), (1007, -4)],
)
def test_looping_policy_is_scored_at_its_position_at_horizon(warehouse, write, horizon, expected_fitness):
    # This policy has a period of 8 steps: two moves east, two turns, two moves west, two turns.
    landscape = warehouse.ingest(write("S..#G"), horizon=horizon)
    assert landscape.explain("FFFLFFLL").fitness == expected_fitness


def test_ingest_refuses_more_components_than_limit():
    with open_temporary_warehouse(partition_size=64, max_components=255) as warehouse:
        with pytest.raises(LimitError, match="more than 255 components"):
            warehouse.ingest("nk", set={"n": 8, "k": 2})
        assert list(warehouse.path.rglob("manifest.json")) == []


def test_ingest_accepts_components_up_to_limit():
    with open_temporary_warehouse(partition_size=64, max_components=256) as warehouse:
        assert warehouse.ingest("nk", set={"n": 8, "k": 2}).summary().networks == 256
