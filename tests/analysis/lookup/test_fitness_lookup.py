"""Every access path of ``FitnessLookup`` gives a policy the stored fitness of its level."""

import math

import duckdb
import numpy as np
import pytest

from polyland import Warehouse
from polyland.analysis.lookup.fitness_lookup import NO_NETWORK, FitnessLookup
from polyland.spaces.letters import LetterParser
from tests.helpers import read_view

LAKE = {"set": {"desc": ["SF", "FF", "FG"]}, "horizon": 8}
SPARSE_TABLE = {"policy": ["00", "02", "11", "21"], "fitness": [0.1, 0.3, 0.3, -2.0]}
RANKED_TABLE = {"policy": ["0" * 64, "0" * 63 + "1", "1" * 63 + "0"], "fitness": [1.0, 2.0, 0.5]}
"""Its space has 2^64 policies, which is too many to index."""


@pytest.fixture(scope="module")
def shared_warehouse(tmp_path_factory):
    return Warehouse(tmp_path_factory.mktemp("fitness_lookup"))


def create_lookup(landscape):
    return FitnessLookup(landscape.snapshot, landscape.snapshot.load_environment())


def parse_policies(landscape, policies):
    return LetterParser(landscape.problem.space).parse(policies)


@pytest.mark.parametrize(
    ("name", "source", "options"),
    [
        ("exact", "gym:FrozenLake-v1", LAKE),
        ("tolerance", "gym:FrozenLake-v1", LAKE | {"tolerance": 0.05}),
        ("dense", np.arange(8).reshape(2, 2, 2) / 10, {"minimise": True}),
        ("sparse", SPARSE_TABLE, {}),
        ("ranked", RANKED_TABLE, {}),
    ],
)
def test_all_access_paths_give_stored_level(shared_warehouse, name, source, options):
    landscape = shared_warehouse.ingest(source, name, **options)
    networks = read_view(landscape, "networks")
    digits = parse_policies(landscape, [network["representative"] for network in networks])
    expected_fitness = [network["fitness"] for network in networks]
    lookup = create_lookup(landscape)
    with duckdb.connect() as connection:
        ranking = lookup.rank_policies(connection, digits)
    assert ranking.fitness.tolist() == expected_fitness
    assert ranking.network.tolist() == [network["network"] for network in networks]
    assert lookup.get_batch_fitness(digits).tolist() == expected_fitness
    assert [lookup.get_fitness(policy) for policy in digits] == expected_fitness


@pytest.mark.parametrize(
    ("name", "table", "missing_policies"),
    [("sparse", SPARSE_TABLE, ["01", "22"]), ("ranked", RANKED_TABLE, ["0" * 62 + "10", "1" * 64])],
)
def test_missing_policy_has_no_fitness_on_any_path(shared_warehouse, name, table, missing_policies):
    # The first policy sorts between two records, and the second after all of them.
    landscape = shared_warehouse.ingest(table, name)
    digits = parse_policies(landscape, missing_policies)
    lookup = create_lookup(landscape)
    with duckdb.connect() as connection:
        ranking = lookup.rank_policies(connection, digits)
    assert np.isnan(ranking.fitness).tolist() == [True, True]
    assert ranking.network.tolist() == [NO_NETWORK, NO_NETWORK]
    assert [math.isnan(lookup.get_fitness(policy)) for policy in digits] == [True, True]
