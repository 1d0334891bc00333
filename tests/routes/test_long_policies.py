"""The paths for policies of thousands of entries, against those that decode every pattern."""

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import assume, given

from polyland import Environment
from polyland.execution.pool import open_thread_pool
from polyland.execution.resources import Resources
from polyland.kernels.behaviours.long_policies import NO_LEAF, find_smallest_leaves
from polyland.kernels.constants import WILDCARD
from polyland.limits import MIN_LONG_POLICY_LENGTH
from polyland.options import ProblemOptions
from polyland.readers.loader import load_source
from polyland.routes.behaviours.long_policies import encode_patterns, evaluate_leaves
from polyland.routes.behaviours.tree import BehaviourTree
from tests.helpers import fetch_value, open_temporary_warehouse, read_view
from tests.strategies import environment_cases

MAX_COUNT = 100_000
COMPONENT_COUNT = 2


def build_tree(case, pool):
    problem = load_source(case.environment, ProblemOptions()).problem
    return problem, BehaviourTree.from_environment(problem, MAX_COUNT, pool)


@given(case=environment_cases(max_policy_count=150))
def test_encode_patterns_expands_to_decoded_patterns(case):
    with open_thread_pool(Resources(workers=1)) as pool:
        _, tree = build_tree(case, pool)
    runs = encode_patterns(tree, MAX_COUNT)
    for leaf, pattern in enumerate(tree.get_digits(range(tree.leaf_count), WILDCARD)):
        rows = slice(runs.offsets[leaf], runs.offsets[leaf + 1])
        run_lengths = np.diff(runs.end[rows], prepend=0)
        assert np.repeat(runs.digit[rows], run_lengths).tolist() == pattern.tolist()


@given(case=environment_cases(max_policy_count=150))
def test_find_smallest_leaves_matches_decoded_policies(case):
    with open_thread_pool(Resources(workers=1)) as pool:
        _, tree = build_tree(case, pool)
    assume(tree.leaf_count >= COMPONENT_COUNT)
    leaf_component = np.arange(tree.leaf_count, dtype=np.int32) % COMPONENT_COUNT
    smallest_leaf = np.full(COMPONENT_COUNT, NO_LEAF)
    find_smallest_leaves(encode_patterns(tree, MAX_COUNT), leaf_component, smallest_leaf)
    policies = tree.get_digits(range(tree.leaf_count), 0).tolist()
    expected = [min(policies[component::COMPONENT_COUNT]) for component in range(COMPONENT_COUNT)]
    assert [policies[leaf] for leaf in smallest_leaf] == expected


@pytest.mark.parametrize("allowed_share", [1.0, 0.6])
@pytest.mark.parametrize("seed", range(5))
def test_evaluate_leaves_matches_evaluate_batch(seed, allowed_share):
    rng = np.random.default_rng(seed)
    state_count = 9
    shape = (state_count, 3)
    allowed = rng.random(shape) < allowed_share
    allowed[:, 0] = True
    environment = Environment.from_arrays(
        np.eye(state_count)[rng.integers(state_count, size=shape)],
        rng.integers(-3, 4, shape),
        start=0,
        terminal=[state_count - 1],
        horizon=4 + seed,
        allowed=allowed,
    )
    problem = load_source(environment, ProblemOptions()).problem
    with open_thread_pool(Resources(workers=1)) as pool:
        tree = BehaviourTree.from_environment(problem, MAX_COUNT, pool)
        results, size_keys = evaluate_leaves(problem, tree, pool)
        policies, expected_size_keys = tree.decode_leaves(range(tree.leaf_count), 0)
        expected = problem.evaluator.evaluate_batch(policies, pool.cancellation)
    assert results.fitness.tolist() == expected.fitness.tolist()
    assert results.completed.tolist() == expected.completed.tolist()
    assert size_keys.tolist() == expected_size_keys.tolist()


def read_results(write, max_pattern_runs):
    """Ingest a map with a loop and many unreachable cells. Return its stored columns, and what reads the patterns."""
    padding = "." * MIN_LONG_POLICY_LENGTH
    environment = write(f"horizon: 30\no..S#{padding}\n....#{padding}\n")
    with open_temporary_warehouse(max_pattern_runs=max_pattern_runs) as warehouse:
        landscape = warehouse.ingest(environment, "long")
        optimal_policy = fetch_value(landscape.networks.filter("network = 1").project("representative"))
        results = {
            "behaviours": read_view(landscape, "behaviours"),
            "networks": read_view(landscape, "networks"),
            "distribution": read_view(landscape, "distribution"),
            "evaluate": fetch_value(landscape.evaluate([optimal_policy]).project("network")),
            "get_network": fetch_value(warehouse.sql(f"SELECT get_network('long', '{optimal_policy}')")),
        }
        return pq.read_schema(landscape.snapshot.get_paths("behaviours")[0]).names, results


def test_ingest_with_run_length_patterns_matches_text_patterns(write):
    run_columns, run_results = read_results(write, max_pattern_runs=MAX_COUNT)
    text_columns, text_results = read_results(write, max_pattern_runs=100)
    assert "pattern" not in run_columns
    assert "pattern" in text_columns
    assert run_results == text_results


def test_default_ingest_stores_corridor_beyond_the_work_of_decoding_it(write):
    cell_count = MIN_LONG_POLICY_LENGTH
    corridor = write(f"horizon: {2 * cell_count}\nS{'.' * (cell_count - 2)}o\n")
    with open_temporary_warehouse(automatic_ingest_work=10**6) as warehouse:
        landscape = warehouse.ingest(corridor, "corridor")
        assert fetch_value(landscape.behaviours.aggregate("count(*)")) == 3 * (cell_count - 1) + 1
        assert fetch_value(landscape.networks.aggregate("sum(size_exact::BIGNUM)::VARCHAR")) == str(4**cell_count)
