"""The compressed monotonic LON equals a naive search."""

import numpy as np
import pytest

from polyland.analysis.structure.errors import UndefinedMetricError
from polyland.analysis.structure.funnels import MonotonicLon, WeightedEdges
from polyland.execution.resources import Resources
from tests.reference.funnels import compute_global_sink_strength, find_funnels


def create_monotonic_lon(level, weight_by_edge, directory):
    source, target = np.array(list(weight_by_edge), int).reshape(-1, 2).T
    edges = WeightedEdges(source, target, np.array(list(weight_by_edge.values())))
    return MonotonicLon(np.array(level), edges, directory, Resources())


@pytest.mark.parametrize("seed", range(8))
def test_funnels_of_random_edges_equal_reference(tmp_path, seed):
    generator = np.random.default_rng(seed)
    level = generator.integers(6, size=30).tolist()
    weight_by_edge = {tuple(pair): generator.random() for pair in generator.integers(30, size=(50, 2)).tolist()}
    lon = create_monotonic_lon(level, weight_by_edge, tmp_path)

    level_by_optimum = dict(enumerate(level))
    assert list(zip(*lon.compute_funnels(), strict=True)) == find_funnels(level_by_optimum, weight_by_edge)
    expected_strength = compute_global_sink_strength(level_by_optimum, weight_by_edge)
    assert lon.compute_global_sink_strength() == pytest.approx(expected_strength)


def test_edge_in_one_direction_joins_equal_optima(tmp_path):
    lon = create_monotonic_lon([0, 0, 0], {(2, 1): 1.0}, tmp_path)
    assert lon.compute_funnels().sink.tolist() == [0, 1, 1]
    assert lon.count_global_sinks() == 2


def test_sink_strength_without_improving_edge_is_undefined(tmp_path):
    lon = create_monotonic_lon([0, 1], {(0, 1): 1.0}, tmp_path)
    with pytest.raises(UndefinedMetricError, match="No edge leads to a better optimum"):
        lon.compute_global_sink_strength()
