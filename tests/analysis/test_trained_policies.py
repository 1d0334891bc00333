"""``evaluate`` and ``explain`` on MLPs and on the vectors of a policy function."""

from pathlib import Path

import numpy as np
import pytest

from polyland import MLP, PolylandError
from tests.helpers import fetch_column, fetch_rows
from tests.problems.rollout.networks import compute_linear_action, compute_loop_returns, create_layers

SOURCE = "gym:CartPole-v1"
OPTIONS = {"levels": 4, "episodes": 3, "horizon": 100}
NETWORKS = [MLP(create_layers((4, 6, 2), seed)) for seed in (1, 2, 3)]
DEEP_NETWORK = MLP(create_layers((4, 9, 7, 2), 3), "relu")
DEEP_RETURNS = compute_loop_returns("CartPole-v1", DEEP_NETWORK.layers, "relu")


@pytest.fixture
def plane(warehouse):
    return warehouse.ingest(SOURCE, "plane", through=NETWORKS, **OPTIONS)


def test_evaluate_locates_the_anchors_and_rolls_out_another_network(plane):
    rows = fetch_rows(plane.evaluate([DEEP_NETWORK, *NETWORKS]))
    anchor_fitness = [np.mean(compute_loop_returns("CartPole-v1", network.layers)) for network in NETWORKS]
    assert [row["policy"] for row in rows] == ["MLP 4-9-7-2 relu float32", "00", "20", "02"]
    assert [row["fitness"] for row in rows] == [np.mean(DEEP_RETURNS), *anchor_fitness]
    assert [row["network"] for row in rows] == [None, *fetch_column(plane.evaluate(["00", "20", "02"]), "network")]


def test_explain_gives_the_coordinates_and_weights_of_an_anchor(plane):
    explanation = plane.explain(NETWORKS[1])
    assert explanation.coordinates == [1, 0]
    assert explanation.weights == NETWORKS[1].flatten_weights().tolist()
    assert explanation.returns == compute_loop_returns("CartPole-v1", NETWORKS[1].layers)


def test_explain_rolls_out_a_network_on_a_lattice_of_another_architecture(warehouse):
    lattice = warehouse.ingest(SOURCE, bias=True, **OPTIONS | {"levels": 2})
    assert lattice.explain(DEEP_NETWORK).returns == DEEP_RETURNS


def test_commands_need_the_activation_of_a_file(cli, plane):
    arrays = {}
    for index, (weight, bias) in enumerate(DEEP_NETWORK.layers):
        arrays |= {f"{index}.weight": weight, f"{index}.bias": bias}
    np.savez("deep.npz", **arrays)
    assert "--activation relu" in cli("evaluate", "plane", "deep.npz").err
    assert "4-9-7-2 relu" in cli("evaluate", "plane", "deep.npz", "--activation", "relu").out
    assert "4-9-7-2 relu" in cli("explain", "plane", "deep.npz", "--activation", "relu").out


def test_evaluate_locates_the_vectors_of_a_policy_function(warehouse):
    vectors = np.array([[0.1, 0.5, -1, 0.2], [0, 0.1, 1, 0.02]])
    line = warehouse.ingest(SOURCE, through=vectors, policy=compute_linear_action, **OPTIONS)
    assert fetch_column(line.evaluate(vectors), "policy") == ["0", "2"]
    with pytest.raises(PolylandError, match="code that is not stored"):
        line.evaluate(vectors + 1)


def test_network_is_rejected_among_other_policies_or_on_a_tabular_landscape(plane, warehouse):
    with pytest.raises(PolylandError, match="cannot be mixed"):
        plane.evaluate([NETWORKS[0], "00"])
    with pytest.raises(PolylandError, match="needs a landscape of weights"):
        warehouse.ingest("vacuum").evaluate(NETWORKS[0])


def test_summary_and_caption_are_limited_to_the_slice(cli, plane):
    assert "one slice only" in repr(plane.summary())
    assert "exact for this slice of the weights" in cli("show", "plane").out
    assert "exact for this slice of the weights" in plane.plot("histogram").caption


def test_different_slices_are_not_compared(plane, warehouse):
    warehouse.ingest(SOURCE, "other", through=NETWORKS[::-1], **OPTIONS)
    with pytest.raises(PolylandError, match="different variables"):
        warehouse.compare("plane", "other")


def test_ingest_repairs_a_corrupt_slice_file(plane, warehouse):
    (path,) = plane.snapshot.get_paths("slice")
    Path(path).write_text("{}")
    with pytest.raises(PolylandError, match="corrupt"):
        plane.evaluate(NETWORKS[0])
    warehouse.ingest(SOURCE, "plane", through=NETWORKS, **OPTIONS)
    assert fetch_column(plane.evaluate(NETWORKS[0]), "policy") == ["00"]
