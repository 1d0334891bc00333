"""The figure ``sweep``: what is drawn where, and what its caption says."""

import numpy as np
import pytest

from polyland import NK, PolylandWarning, SettingError, StoreError, Warehouse
from polyland.presentation.figures.graphs.model import Stem
from tests.helpers import fetch_rows
from tests.presentation.helpers import read_payload


@pytest.fixture
def store(warehouse):
    """Return a function that stores a table with the optimum ``best`` and some tags."""

    def store_table(best, **tags):
        name = f"t{len(warehouse.names())}"
        warehouse.ingest(np.array([0, 0, 0, best], float), name, alphabet="01", length=2, tags=tags)

    return store_table


def draw(warehouse, metric="best_fitness", **options):
    return warehouse.plot("*", "sweep", metric=metric, **options)


def list_lines(figure):
    """Return the (x, y) pairs of each joined line."""
    return [line.get_xydata().tolist() for line in figure.axes[0].lines if line.get_linestyle() != "None"]


def list_points(figure, marker):
    points = []
    for line in figure.axes[0].lines:
        if line.get_marker() == marker:
            points += line.get_xydata().tolist()
    return points


def list_legend_labels(figure):
    return [text.get_text() for text in figure.axes[0].get_legend().get_texts()]


def test_only_varying_tag_is_numeric_axis(warehouse, store):
    store(1, x=10, constant="a")
    store(2, x=9, constant="a")
    assert list_lines(draw(warehouse)) == [[[9, 2], [10, 1]]]


def test_text_values_are_categories_in_natural_order(warehouse, store, tmp_path):
    store(1, x="$\\n10$")
    store(2, x="$\\n9$")
    figure = draw(warehouse)
    assert [label.get_text() for label in figure.axes[0].get_xticklabels()] == ["$\\n9$", "$\\n10$"]
    assert list_points(figure, "o") == [[0, 2], [1, 1]]
    # Invalid mathtext would raise here.
    figure.savefig(tmp_path / "figure.png")


def test_second_tag_gives_one_line_each(warehouse, store):
    for best, (x, group) in enumerate([(0, "b"), (1, "b"), (0, "a"), (1, "a")], start=1):
        store(best, x=x, group=group, label=f"x is {x}")
    figure = draw(warehouse, tag="x")
    assert list_lines(figure) == [[[0, 3], [1, 4]], [[0, 1], [1, 2]]]
    assert list_legend_labels(figure) == ["group = a", "group = b"]


def test_seeds_are_points_with_their_mean(warehouse, store):
    store(1, x=0, seed=0)
    store(4, x=0, seed=1)
    store(5, x=1, seed=0)
    figure = draw(warehouse)
    assert list_lines(figure) == [[[0, 2.5], [1, 5]]]
    assert list_points(figure, "o") == [[0, 1], [0, 4], [1, 5]]
    assert "the mean over seed" in figure.caption


def test_empty_line_tag_pools_the_other_tags(warehouse, store):
    store(1, x=0, group="a")
    store(3, x=0, group="b")
    assert list_lines(draw(warehouse, tag="x", by="")) == [[[0, 2]]]


def test_sources_with_the_same_tags_get_one_line_each(warehouse, write):
    warehouse.ingest_many([write("S.G", "a.txt"), write("SG", "b.txt")], sweep={"horizon": [4, 5]})
    assert list_legend_labels(draw(warehouse)) == ["source = a.txt", "source = b.txt"]


def test_two_varying_tags_need_a_choice(warehouse, store):
    store(1, x=0, y=0)
    store(2, x=1, y=1)
    with pytest.raises(SettingError, match="Several tags vary: x, y"):
        draw(warehouse)


def test_estimate_is_marked_with_its_standard_error(warehouse):
    warehouse.ingest("vacuum", tags={"x": 0})
    sampled = warehouse.sample("vacuum", "sampled", samples=3000, tags={"x": 1})
    (row,) = fetch_rows(sampled.metrics.filter("metric = 'neutrality'"))
    figure = draw(warehouse, "neutrality")
    assert list_points(figure, "s") == [[1, row["value"]]]
    (error_bars,) = figure.axes[0].collections
    assert np.ptp(error_bars.get_segments()[0][:, 1]) == pytest.approx(2 * row["stderr"])
    assert "estimates from a sample" in figure.caption


@pytest.fixture(scope="module")
def mixed_warehouse(tmp_path_factory):
    """Return exact landscapes at x = 0 and 1, and sampled LONs at x = 1 and 2."""
    warehouse = Warehouse(tmp_path_factory.mktemp("mixed"))
    for x in (0, 1):
        warehouse.ingest(NK(4, 0), f"exact-{x}", tags={"x": x})
        warehouse.sample(NK(12, 11), f"sampled-{x + 1}", lon_runs=3, tags={"x": x + 1})
    return warehouse


def test_estimates_are_not_joined_or_averaged_with_exact_values(mixed_warehouse):
    figure = draw(mixed_warehouse, "funnels")
    estimate = list_points(figure, "s")[0][1]
    exact_line, estimated_line = list_lines(figure)
    assert estimate > 1
    np.testing.assert_equal(exact_line, [[0, 1], [1, 1], [2, np.nan]])
    np.testing.assert_equal(estimated_line, [[0, np.nan], [1, estimate], [2, estimate]])


def test_chart_of_report_has_dotted_series_of_estimates(mixed_warehouse, tmp_path, monkeypatch):
    monkeypatch.setattr("polyland.presentation.html.page.MAX_ARTICLE_COUNT", 0)
    charts = read_payload(mixed_warehouse.report("*", tmp_path / "page.html"))["first"]["graphs"]
    (chart,) = [chart for chart in charts if chart["metric"] == "funnels"]
    stems = [Stem(*values) for values in chart["stems"]]
    assert [(stem.x_values, stem.is_dotted) for stem in stems] == [([0, 0.5], False), ([0.5, 1], True)]


def test_summit_is_marked_and_left_out_of_the_mean(warehouse):
    network_count = warehouse.ingest("vacuum", tags={"x": 0}).summary().networks
    warehouse.ingest("vacuum", "summit", floor=3, tags={"x": 0})
    figure = draw(warehouse, "networks", tag="x")
    assert list_points(figure, "^") == [[0, 1]]
    assert list_lines(figure) == [[[0, network_count]]]


def test_null_and_untagged_landscapes_are_named(warehouse, store):
    store(1, x=0)
    store(0, x=1)
    store(1, x=2)
    store(1)
    with pytest.warns(PolylandWarning, match="Omitted"):
        figure = draw(warehouse, "autocorrelation")
    assert "Omitted: t1. The value is NULL. Fitness does not vary" in figure.caption
    assert "Omitted: t3. The tag x is missing." in figure.caption
    assert figure.axes[0].get_title("left") == "2 of 4 landscapes omitted"
    (line,) = list_lines(figure)
    assert np.isnan(line[1][1])


def test_metric_without_any_value_is_an_error(warehouse, store):
    store(0, x=0)
    with pytest.raises(StoreError, match="No landscape has a value of fdc"):
        draw(warehouse, "fdc", tag="x")


def test_caption_is_in_the_written_file(warehouse, store, tmp_path):
    store(1, x=0)
    path = draw(warehouse, tag="x", path=tmp_path / "figure.svg")
    assert "best_fitness against x, for 1 landscape." in path.read_text()
