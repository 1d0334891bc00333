"""The figures ``funnels`` and ``sampled-funnels``."""

from collections import Counter
from dataclasses import replace

import pytest
from matplotlib.collections import LineCollection, PathCollection

from polyland import NK, StoreError, Warehouse
from polyland.presentation.figures.graphs.funnel_data import EXACT_VIEWS, read_funnel_graph
from polyland.presentation.output import draw_figure
from tests.helpers import read_view


@pytest.fixture(scope="module")
def landscape(tmp_path_factory):
    """Return a minimised landscape with exact and sampled funnels, compressed nodes, and sinks that are not global."""
    warehouse = Warehouse(tmp_path_factory.mktemp("funnels"))
    problem = NK(9, 5, q=4, seed=27, minimise=True)
    warehouse.ingest(problem).analyse()
    return warehouse.sample(problem, samples=10, lon_runs=5)


def get_axes(landscape, kind):
    (axes,) = landscape.plot(kind).axes
    return axes


def list_markers(axes):
    return [collection for collection in axes.collections if isinstance(collection, PathCollection)]


def list_legend_labels(axes):
    return [text.get_text() for text in axes.get_legend().get_texts()]


def test_each_node_is_drawn_at_its_fitness_with_a_sector_for_each_funnel(landscape):
    fitness_by_network = {row["network"]: row["fitness"] for row in read_view(landscape, "networks")}
    rows = read_view(landscape, "funnels")
    funnel_counts = Counter(row["node"] for row in rows if row["network"] == row["node"])
    expected = sorted((fitness_by_network[node], count) for node, count in funnel_counts.items())
    markers = list_markers(get_axes(landscape, "funnels"))
    assert sorted((marker.get_offsets()[0, 1], len(marker.get_facecolors())) for marker in markers) == expected
    assert max(funnel_counts.values()) > 1


def test_edges_sum_the_improving_escape_edges_between_nodes(landscape):
    level = {row["network"]: row["level"] for row in read_view(landscape, "networks")}
    node = {row["network"]: row["node"] for row in read_view(landscape, "funnels")}
    expected = Counter()
    for edge in read_view(landscape, "escape_edges"):
        if level[edge["target"]] < level[edge["source"]]:
            expected[node[edge["source"]], node[edge["target"]]] += edge["weight"]
    graph = read_funnel_graph(landscape._create_report_data().queries, EXACT_VIEWS, 1000)
    assert {(edge.source, edge.target): edge.weight for edge in graph.edges} == pytest.approx(expected)
    assert len(set(node.values())) < len(node)


def test_legend_counts_the_lonns_of_each_funnel(landscape):
    funnel_sizes = Counter(row["sink"] for row in read_view(landscape, "funnels"))
    expected_funnels = [f"funnel {sink}: {size} LONNs" for sink, size in sorted(funnel_sizes.items())]
    labels = list_legend_labels(get_axes(landscape, "funnels"))
    assert labels[:4] == ["global sink", "other sink", "in one funnel", "in several funnels"]
    assert sorted(labels[4:]) == sorted(expected_funnels)


def test_best_fitness_is_at_the_top_when_minimised(landscape):
    assert get_axes(landscape, "funnels").yaxis_inverted()


def test_picture_counts_the_omitted_nodes(landscape):
    node_count = len({row["node"] for row in read_view(landscape, "funnels")})
    report_data = replace(landscape._create_report_data(), max_node_count=2)
    (axes,) = draw_figure(report_data, "funnels", None, None).axes
    assert f"the best 2 of {node_count} nodes" in axes.get_xlabel()
    assert len(list_markers(axes)) == 2


def test_picture_counts_the_drawn_edges(landscape, monkeypatch):
    monkeypatch.setattr("polyland.presentation.figures.graphs.model.MAX_OUT_EDGES", 1)
    axes = get_axes(landscape, "funnels")
    (lines,) = [collection for collection in axes.collections if isinstance(collection, LineCollection)]
    assert f"are drawn: {len(lines.get_segments())} of the" in axes.get_xlabel()


def test_single_lonn_has_no_note(warehouse):
    assert get_axes(warehouse.ingest(NK(3, 0)), "funnels").get_xlabel() == ""


def test_sampled_picture_is_marked_as_an_estimate(landscape):
    note = get_axes(landscape, "sampled-funnels").get_xlabel()
    assert note.startswith("An estimate, from a sample. An optimum on a plateau may have an exit that was not found.")


def test_sampled_picture_calls_no_sink_global(landscape):
    assert list_legend_labels(get_axes(landscape, "sampled-funnels"))[0] == "best sink found"


def test_sampled_picture_of_a_summit_is_an_estimate_with_no_floor(warehouse):
    warehouse.ingest(NK(6, 5), "x", floor=0.6)
    figure = warehouse.sample(NK(6, 5), "x", lon_runs=2).plot("sampled-funnels")
    assert figure.axes[0].get_title("left") == "estimated"
    assert "summit" not in figure.caption


def test_exact_figure_of_a_sampled_landscape_names_the_sampled_figure(warehouse):
    sampled_landscape = warehouse.sample(NK(8), samples=10, lon_runs=2)
    with pytest.raises(StoreError, match="'sampled-funnels' draws"):
        sampled_landscape.plot("funnels")
