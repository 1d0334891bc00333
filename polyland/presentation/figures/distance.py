"""The figure ``distance``: fitness against the distance to the nearest global optimum."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.ticker import MaxNLocator

from polyland.array_types import Float64Array, IntegerArray
from polyland.presentation.figures import style
from polyland.presentation.figures.style import Drawing, FigureUnavailableError
from polyland.presentation.report_data import ReportData
lazy from polyland.analysis.structure.metrics import compute_distances_to_optima

_FITNESS_BIN_COUNT = 40
_MIN_COLOUR_SCALE_COUNT = 10
"""The colour scale extends at least to this number of policies."""
_LIGHTEST_SHADE = 0.25
"""The colour map starts at this fraction of "Blues", so that a cell with one policy is not white."""
_SHADE_COUNT = 64


def draw_fitness_distance(report_data: ReportData, user_axes: Axes | None) -> Drawing:
    """Draw a two-dimensional histogram of distance and fitness, with the mean fitness at each distance."""
    manifest = report_data.manifest
    if not manifest.has_records or manifest.floor is not None or "fdc" in report_data.omissions:
        raise FigureUnavailableError(
            "Fitness against distance needs the records of a complete landscape, within the limit for fdc."
        )
    distances, fitness = compute_distances_to_optima(report_data.snapshot)
    if np.isinf(fitness).any():
        raise FigureUnavailableError(style.INFINITE_FITNESS_MESSAGE)

    figure, axes = style.prepare_axes(user_axes, height=3.6)
    mesh = _draw_histogram(axes, distances, fitness)
    colorbar = figure.colorbar(mesh, ax=axes, label="policies")
    style.set_plain_log_ticks(colorbar.ax.yaxis)
    _draw_mean_fitness(axes, distances, fitness)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="moves to the nearest global optimum", ylabel="fitness")
    style.add_top_legend(axes, borderaxespad=0)

    correlation = "fdc" if manifest.problem.sign > 0 else "minus fdc, since fitness is minimised"
    return Drawing(figure, f"How many policies have each fitness at each distance. Their correlation is {correlation}.")


def _draw_histogram(axes: Axes, distances: IntegerArray, fitness: Float64Array) -> QuadMesh:
    """Draw the number of policies in each cell on a logarithmic colour scale. Both arrays have one value per policy."""
    # Fitness is normalised first, since a range that is narrow relative to its values cannot be split into bins.
    best_fitness = fitness[distances == 0][0]
    fitness_range = np.ptp(fitness) or 1
    distance_edges = np.arange(distances.max() + 2) - 0.5
    policy_counts, _, normalised_edges = np.histogram2d(
        distances, (fitness - best_fitness) / fitness_range, bins=[distance_edges, _FITNESS_BIN_COUNT]
    )
    mesh = axes.pcolormesh(
        distance_edges,
        best_fitness + normalised_edges * fitness_range,
        np.ma.masked_equal(policy_counts.T, 0),
        norm=LogNorm(1, max(_MIN_COLOUR_SCALE_COUNT, policy_counts.max())),
        cmap="Blues",
        rasterized=policy_counts.size > style.MAX_VECTOR_CELLS,
    )
    full_colormap = mesh.get_cmap()
    shades = full_colormap(np.linspace(_LIGHTEST_SHADE, 1, _SHADE_COUNT))
    mesh.set_cmap(ListedColormap(shades))
    return mesh


def _draw_mean_fitness(axes: Axes, distances: IntegerArray, fitness: Float64Array) -> None:
    """Draw a line through the mean fitness at each distance that occurs."""
    unique_distances = np.unique(distances)
    fitness_sums = np.bincount(distances, weights=fitness)[unique_distances]
    policy_counts = np.bincount(distances)[unique_distances]
    axes.plot(
        unique_distances,
        fitness_sums / policy_counts,
        color=style.VERMILION,
        marker="o",
        markersize=3,
        label="mean",
        clip_on=False,
    )
