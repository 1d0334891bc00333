"""Estimates by rollouts, for an environment that cannot be enumerated."""

import gymnasium
import numpy as np
import pytest

from polyland import PolylandWarning, SourceError, Warehouse
from polyland.presentation.formatting import list_estimate_notes
from tests.helpers import fetch_rows
from tests.readers.gymnasium.environments import NoisyCorridor, OldStyleChain
from tests.readers.gymnasium.helpers import load_model


def test_ingest_names_call_and_suggests_sample(warehouse):
    with pytest.raises(SourceError, match=r"normal\(\), called at environments\.py, line \d+ .* sample estimates"):
        warehouse.ingest(NoisyCorridor(), "noisy", horizon=5)


def test_sample_falls_back_to_rollouts(warehouse):
    with pytest.warns(PolylandWarning, match="estimated by rollouts"):
        landscape = warehouse.sample(NoisyCorridor(), "noisy", horizon=5, samples=400)

    best_level, worst_level = fetch_rows(landscape.estimates)
    assert best_level["fitness"] == pytest.approx(-2, abs=0.03)
    assert best_level["low"] < 1 / 4 < best_level["high"]
    assert worst_level["fitness"] == pytest.approx(-5, abs=0.03)
    assert any("itself an estimate" in note for note in list_estimate_notes(landscape.snapshot.manifest))


def test_rollouts_of_global_generator_do_not_depend_on_workers(tmp_path):
    estimates = []
    for worker_count in (1, 2):
        warehouse = Warehouse(tmp_path / str(worker_count), workers=worker_count)
        estimates.append(warehouse.sample(OldStyleChain(), "chain", episodes=3, samples=50).estimates.fetchall())

    assert estimates[0] == estimates[1]


def test_rollouts_agree_with_exact_fitness():
    env = gymnasium.make("FrozenLake-v1", desc=["SF", "HG"])
    policies = np.array([[2, 1, 0, 0], [3, 1, 0, 0]], np.uint8)
    expected_fitness = load_model(env, discount=0.9).evaluate_batch(policies).fitness

    fitness = load_model(env, discount=0.9, episodes=1000, sample_seed=0).evaluate_batch(policies).fitness

    assert fitness == pytest.approx(expected_fitness, abs=0.05)


def test_unlisted_observations_share_last_entry():
    problem = load_model("gym:MiniGrid-Dynamic-Obstacles-5x5-v0", episodes=2, sample_seed=0)

    assert problem.description.parameters["observations"] == f"{problem.space.length - 1} seen"
