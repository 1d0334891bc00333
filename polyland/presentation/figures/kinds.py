"""The registry of the kinds of figure."""

from collections.abc import Callable
from typing import NamedTuple

from matplotlib.axes import Axes

from polyland.presentation.figures.distance import draw_fitness_distance
from polyland.presentation.figures.distributions import draw_histogram, draw_log_bars, draw_pie_chart, draw_plateaus
from polyland.presentation.figures.gradient import draw_gradient_paths
from polyland.presentation.figures.graph_renderer import draw_graph
from polyland.presentation.figures.graphs.barriers import build_barrier_tree
from polyland.presentation.figures.graphs.funnels import build_exact_funnels, build_sampled_funnels
from polyland.presentation.figures.graphs.lon import build_lon_graph
from polyland.presentation.figures.graphs.model import Graph
from polyland.presentation.figures.graphs.networks import build_network_graph
from polyland.presentation.figures.grid_map import draw_map
from polyland.presentation.figures.policy_arrows import draw_policy
from polyland.presentation.figures.runtimes import draw_runtimes
from polyland.presentation.figures.style import Drawing
from polyland.presentation.figures.weights import draw_lattice_slice, draw_neutrality_profile
from polyland.presentation.formatting import format_weight_scope
from polyland.presentation.report_data import ReportData
from polyland.store.coverage import Coverage
from polyland.store.manifest import Manifest

_SAMPLED_KINDS = ("sampled-funnels", "runtimes")


class ImageKind(NamedTuple):
    """A figure that only matplotlib draws. ``title`` is its heading in the report."""

    title: str
    draw: Callable[[ReportData, Axes | None], Drawing]


class GraphKind(NamedTuple):
    """A figure with a view model, which the report draws interactively. ``title`` is its heading there."""

    title: str
    build: Callable[[ReportData], Graph]

    def draw(self, report_data: ReportData, user_axes: Axes | None) -> Drawing:
        """Draw the graph with matplotlib."""
        return draw_graph(self.build(report_data), user_axes)


FIGURE_KINDS: dict[str, ImageKind | GraphKind] = {
    "map": ImageKind("Map", draw_map),
    "distribution": ImageKind("Fitness distribution", draw_pie_chart),
    "distribution-log": ImageKind("Fitness distribution", draw_log_bars),
    "histogram": ImageKind("Fitness distribution", draw_histogram),
    "distance": ImageKind("Fitness against distance", draw_fitness_distance),
    "policy": ImageKind("A best policy", draw_policy),
    "gradient": ImageKind("Fitness over probabilities", draw_gradient_paths),
    "plateaus": ImageKind("Plateaus", draw_plateaus),
    "networks": GraphKind("Graph of networks", build_network_graph),
    "lon": GraphKind("Local optima network", build_lon_graph),
    "funnels": GraphKind("Funnels", build_exact_funnels),
    "sampled-funnels": GraphKind("Funnels, estimated", build_sampled_funnels),
    "barriers": GraphKind("Barrier tree", build_barrier_tree),
    "runtimes": ImageKind("Search runtimes", draw_runtimes),
    "neutrality": ImageKind("Neutrality profile", draw_neutrality_profile),
    "slice": ImageKind("Slice through the weights", draw_lattice_slice),
}
"""By the ``kind`` argument of ``Landscape.plot``."""


def get_figure_coverage(kind: str, manifest: Manifest) -> Coverage:
    """Return the landscape's coverage or, if the figure ``kind`` draws random runs over all policies, an estimate's."""
    if kind in _SAMPLED_KINDS and manifest.coverage.has_networks:
        return manifest.coverage._replace(kind="estimated", floor=None)
    return manifest.coverage


def append_caveats(caption: str, kind: str, manifest: Manifest) -> str:
    """Append to the ``caption`` of the figure ``kind`` a summit's floor and the scope of the weights."""
    coverage = get_figure_coverage(kind, manifest)
    sentences = [caption]
    if coverage.floor is not None:
        sentences.append(coverage.warning_text)
    weight_scope = format_weight_scope(manifest.problem, is_exact=coverage.has_networks)
    if weight_scope:
        sentences.append(weight_scope)
    return " ".join(sentences)
