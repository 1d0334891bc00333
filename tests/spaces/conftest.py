"""Landscapes that the tests of the codec share. The tests only read them."""

import pytest

from polyland import Warehouse
from tests.spaces.landscapes import FACTORS, PEPTIDES


@pytest.fixture(scope="session")
def shared_warehouse(tmp_path_factory):
    return Warehouse(tmp_path_factory.mktemp("codec"))


@pytest.fixture(scope="session")
def factors(shared_warehouse):
    return shared_warehouse.ingest(FACTORS, "factors", policy_column=["a", "b"], fitness_column="y")


@pytest.fixture(scope="session")
def peptides(shared_warehouse):
    return shared_warehouse.ingest({"sequence": PEPTIDES, "fitness": [1, 2, 3, 4, 5]}, "peptides")


@pytest.fixture(scope="session")
def lattice(shared_warehouse):
    """Return a landscape of four weights, each -0.5 or 0.5."""
    return shared_warehouse.ingest("gym:CartPole-v1", levels=2, episodes=1)
