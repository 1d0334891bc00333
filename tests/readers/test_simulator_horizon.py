"""An environment from ``from_step`` can be ingested only up to the horizon to which it was explored."""

import pytest

from polyland import Environment, SettingError


@pytest.fixture(scope="module")
def counter():
    """Return an environment with infinitely many states, explored for three steps."""

    def get_outcomes(state, action):
        return [(1, state + 1, action, False)]

    return Environment.from_step(get_outcomes, 0, actions=2, horizon=3, observe=lambda state: 0)


def test_ingest_accepts_horizon_below_explored_one(warehouse, counter):
    assert warehouse.ingest(counter, "shorter", horizon=2).summary().best == 2


def test_ingest_rejects_horizon_above_explored_one(warehouse, counter):
    with pytest.raises(SettingError, match="up to horizon 3"):
        warehouse.ingest(counter, "longer", horizon=10)


def test_ingest_accepts_any_horizon_if_all_states_were_explored(warehouse):
    def get_outcomes(state, action):
        return [(1, (state + 1) % 3, (state + 1) * action, False)]

    ring = Environment.from_step(get_outcomes, 0, actions=2, horizon=3)
    assert warehouse.ingest(ring, "ring", horizon=30).summary().best == 60
