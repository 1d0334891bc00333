"""``Landscape.plot``: the kinds of figure, their files and their style."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread
from matplotlib.text import Text

from polyland import NK, Environment, SettingError, StoreError, Warehouse
from polyland.presentation.figures.graphs.model import select_tick_indices
from polyland.presentation.figures.kinds import FIGURE_KINDS
from polyland.presentation.figures.style import use_default_style
from polyland.presentation.output import draw_figure

MAGIC_BYTES = {"png": b"\x89PNG", "svg": b"<?xml", "pdf": b"%PDF"}
DISTRIBUTION_KINDS = ["distribution", "distribution-log", "histogram", "plateaus"]
AVAILABLE_KINDS = {
    "maze": [*DISTRIBUTION_KINDS, "map", "distance", "networks", "lon", "funnels", "barriers", "runtimes"],
    "sampled_weights": [*DISTRIBUTION_KINDS, "neutrality"],
}
"""Every kind that a landscape fixture supports, by the fixture's name."""


def list_cases(is_available):
    """Return the (fixture name, kind) pairs that are, or are not, in ``AVAILABLE_KINDS``."""
    cases = []
    for fixture_name, available_kinds in AVAILABLE_KINDS.items():
        for kind in FIGURE_KINDS:
            if (kind in available_kinds) == is_available:
                cases.append((fixture_name, kind))
    return cases


def sum_floored_weights(weights):
    return np.floor(weights).sum(axis=1)


@pytest.fixture(scope="module")
def shared_warehouse(tmp_path_factory):
    return Warehouse(tmp_path_factory.mktemp("figures"))


@pytest.fixture(scope="module")
def maze(shared_warehouse):
    """Return a complete landscape with search runs. Its name is invalid mathtext."""
    landscape = shared_warehouse.ingest("maze-2", "$^$")
    landscape.search("random", runs=3)
    return landscape


@pytest.fixture(scope="module")
def lake_summit(shared_warehouse):
    return shared_warehouse.ingest("gym:FrozenLake-v1", floor=0.7)


@pytest.fixture(scope="module")
def sampled_weights(shared_warehouse):
    return shared_warehouse.sample(sum_floored_weights, "sampled", length=3, samples=200)


@pytest.fixture(scope="module")
def weight_lattice(shared_warehouse):
    return shared_warehouse.ingest(sum_floored_weights, "lattice", length=3, levels=4)


@pytest.mark.parametrize(
    ("fixture_name", "kind"), [*list_cases(is_available=True), ("lake_summit", "policy"), ("weight_lattice", "slice")]
)
def test_plot_draws_available_figure_without_mathtext(request, fixture_name, kind):
    figure = request.getfixturevalue(fixture_name).plot(kind)
    with use_default_style():
        figure.draw_without_rendering()
    labels = [text.get_text() for text in figure.findobj(Text)]
    assert any(labels)
    assert [label for label in labels if "$" in label] == []


@pytest.mark.parametrize(("fixture_name", "kind"), list_cases(is_available=False))
def test_plot_rejects_unavailable_figure(request, fixture_name, kind):
    landscape = request.getfixturevalue(fixture_name)
    with pytest.raises(StoreError):
        landscape.plot(kind)


@pytest.mark.parametrize(
    ("kind", "file_format"),
    [
        ("map", "png"),
        ("distribution", "svg"),
        ("distribution-log", "pdf"),
        ("histogram", "png"),
        ("distance", "svg"),
        ("plateaus", "pdf"),
        ("networks", "png"),
        ("lon", "svg"),
        ("barriers", "pdf"),
        ("runtimes", "png"),
    ],
)
def test_plot_writes_format_of_path_suffix(maze, tmp_path, kind, file_format):
    path = maze.plot(kind, tmp_path / f"figure.{file_format}")
    assert path.read_bytes().startswith(MAGIC_BYTES[file_format])


@pytest.mark.parametrize(
    ("kind", "file_name", "error_type", "message"),
    [
        pytest.param("plateau", "a.png", SettingError, "'plateaus'", id="misspelt kind"),
        pytest.param("map", "a.gif", SettingError, "png", id="unknown format"),
        pytest.param("runtimes", "a.png", StoreError, "search", id="no search runs"),
    ],
)
def test_plot_error_gives_remedy(paper, tmp_path, kind, file_name, error_type, message):
    with pytest.raises(error_type, match=message):
        paper["vacuum"].plot(kind, tmp_path / file_name)


def test_plot_does_not_overwrite_unsigned_file(paper, write):
    path = write("user content", "figure.png")
    with pytest.raises(StoreError, match="did not write"):
        paper["vacuum"].plot("map", path)
    assert path.read_text() == "user content"


@pytest.mark.parametrize("file_format", MAGIC_BYTES)
def test_plot_overwrites_its_own_file_until_it_is_modified(paper, tmp_path, file_format):
    path = tmp_path / f"figure.{file_format}"
    paper["vacuum"].plot("map", path)
    paper["vacuum"].plot("map", path)

    path.write_bytes(path.read_bytes() + b"edited")

    with pytest.raises(StoreError, match="did not write"):
        paper["vacuum"].plot("map", path)


def test_signed_png_is_decodable(paper, tmp_path):
    path = paper["vacuum"].plot("map", tmp_path / "figure.png")
    assert imread(path).size > 0


def test_plot_ignores_matplotlibrc_and_unknown_backend(paper, tmp_path):
    (tmp_path / "matplotlibrc").write_text("text.usetex: True\nfont.family: serif\nsavefig.bbox: tight")
    command = [sys.executable, "-m", "polyland", "plot", "vacuum", "map", "-o", "actual.svg", "-w", paper.path]
    expected_path = paper["vacuum"].plot("map", tmp_path / "expected.svg")

    subprocess.run(command, cwd=tmp_path, env=os.environ | {"MPLBACKEND": "no-such"}, check=True, capture_output=True)

    assert (tmp_path / "actual.svg").read_bytes() == expected_path.read_bytes()


def test_returned_figure_has_notebook_representation(lake_summit):
    assert lake_summit.plot("histogram")._repr_png_().startswith(MAGIC_BYTES["png"])


def test_caption_of_summit_has_caveat(lake_summit):
    assert "This is the summit" in lake_summit.plot("histogram").caption


def test_plot_draws_only_on_user_axes(lake_summit):
    left_axes, right_axes = Figure().subplots(1, 2)
    figure = lake_summit.plot("policy", ax=right_axes)
    assert figure is right_axes.figure
    assert right_axes.has_data()
    assert not left_axes.has_data()


def test_policy_figure_has_arrow_in_each_non_terminal_cell(lake_summit):
    axes = Figure().subplots()
    always_down = np.ones(16, int)

    lake_summit.plot("policy", ax=axes, policy=always_down)

    arrows = axes.collections[-1]
    assert arrows.N == 11
    assert set(arrows.U) == {0}
    assert set(np.sign(arrows.V)) == {1}


@pytest.fixture(scope="module")
def rugged(shared_warehouse):
    return shared_warehouse.ingest(NK(7, 6), "rugged")


@pytest.mark.parametrize("kind", ["lon", "networks"])
def test_labels_cover_no_arrowhead(rugged, kind):
    (axes,) = rugged.plot(kind).axes
    axes.figure.draw_without_rendering()
    arrow_paths = [arrow.get_path().transformed(axes.transData) for arrow in axes.patches]
    # An arrow's path ends with its head: three corners, and the vertex that closes them.
    head_corners = np.concatenate([path.vertices[-4:-1] for path in arrow_paths])
    label_boxes = [label.get_bbox_patch().get_window_extent() for label in axes.texts]
    assert len(label_boxes) >= 8
    assert [box for box in label_boxes if box.count_contains(head_corners)] == []


@pytest.mark.parametrize("value_count", [1, 2, 16, 17, 30, 32, 46])
def test_ticks_include_first_and_last_value(value_count):
    indices = select_tick_indices(value_count, 16)
    assert indices[0] == 0
    assert indices[-1] == value_count - 1
    assert len(set(indices)) == len(indices) <= 16


def test_label_is_nearest_to_its_own_node(rugged):
    (axes,) = rugged.plot("barriers", ax=Figure(figsize=(3, 2.5)).subplots()).axes
    axes.figure.draw_without_rendering()
    positions = np.array([markers.get_offsets()[0] for markers in axes.collections if markers.get_paths()])
    centres = axes.transData.transform(positions)
    nearest_positions = []
    for label in axes.texts:
        box = label.get_bbox_patch().get_window_extent()
        distances = np.linalg.norm(centres - centres.clip(box.min, box.max), axis=1)
        nearest_positions.append(tuple(positions[distances.argmin()]))
    assert nearest_positions
    assert nearest_positions == [label.xy for label in axes.texts]


@pytest.mark.parametrize("kind", ["lon", "networks", "barriers"])
def test_picture_says_when_graph_is_partial(rugged, kind):
    report_data = replace(rugged._create_report_data(), max_node_count=4)
    (axes,) = draw_figure(report_data, kind, None, None).axes
    assert axes.get_xlabel().startswith("Part of the")


@pytest.fixture(scope="module")
def needle_environment():
    """Return a corridor whose optimal share, 4^-540, underflows a float."""
    next_states = np.tile(np.arange(541)[:, None], 4)
    next_states[:540, 0] += 1
    return Environment.from_arrays(next_states, 1, horizon=550, terminal=[540], minimise=True)


def test_bar_of_tiny_share_is_visible(warehouse, needle_environment):
    (axes,) = warehouse.ingest(needle_environment, "x").plot("distribution-log").axes
    optimal_bar, other_bar = axes.patches
    assert optimal_bar.get_width() > 0.02 * other_bar.get_width()


def test_caption_says_when_estimate_is_too_rare_to_draw(warehouse, needle_environment):
    caption = warehouse.sample(needle_environment, "x", samples=2).plot("plateaus").caption
    assert "too rare to estimate are omitted" in caption


def test_distribution_of_sampled_lon_names_its_figure(warehouse):
    with pytest.raises(StoreError, match="has only a sampled LON"):
        warehouse.sample(NK(8), lon_runs=2).plot("histogram")


def test_map_caption_says_why_there_is_no_episode(warehouse, write):
    landscape = warehouse.ingest(write("view: 4\nstart: any\nhorizon: 3\n..G\n", "starts.txt"))
    caption = landscape.plot("map").caption
    assert "No episode is drawn, because there are several starts. The figure 'policy'" in caption
