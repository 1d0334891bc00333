"""The figures of policies with weights: ``neutrality`` and ``slice``."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from polyland.analysis.lookup.weights import match_lattice_points, read_weight_slice
from polyland.analysis.summary import read_neutrality_profile
from polyland.array_types import BoolArray, Float64Array, Int64Array
from polyland.presentation.figures import style
from polyland.presentation.figures.style import Drawing, FigureUnavailableError
from polyland.presentation.report_data import PolicyNetworks, ReportData
from polyland.problems.rollout.problem import compute_lattice_points
from polyland.problems.rollout.weight_slice import AROUND, WeightSlice

type _Segment = list[tuple[float, float]]
"""The (x, y) of both ends of a line segment."""

_MAX_LONN_MARKER_AREA = 30
_TOTAL_LONN_MARKER_AREA = 6000
"""On a fine lattice, each cell's marker has an equal part of this area, in square points."""
_ANCHOR_MARKER_AREA = 170
_ANCHOR_LABEL_OFFSET = (8, 8)


def draw_neutrality_profile(report_data: ReportData, user_axes: Axes | None) -> Drawing:
    """Draw the estimated neutrality against the step size, with its 95% confidence band."""
    profile = read_neutrality_profile(report_data.manifest)
    if not profile:
        raise FigureUnavailableError(
            f"'{report_data.snapshot.name}' has no neutrality profile. Sample weights without a lattice."
        )
    steps = [point.step for point in profile]
    neutralities = [point.neutrality for point in profile]
    lower_bounds = [point.low for point in profile]
    upper_bounds = [point.high for point in profile]

    figure, axes = style.prepare_axes(user_axes, height=3.2, width=5)
    axes.fill_between(steps, lower_bounds, upper_bounds, color=style.SKY_BLUE, alpha=0.4, linewidth=0)
    axes.plot(steps, neutralities, marker="o", color=style.BLUE, clip_on=False)
    axes.set(xscale="log", xlabel="step added to one weight (log scale)", ylabel="fitness unchanged", ylim=(0, 1))
    style.set_plain_log_ticks(axes.xaxis)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    caption = "The probability that a step in one weight of a uniform policy is neutral, with its 95% band."
    return Drawing(figure, caption)


def draw_lattice_slice(report_data: ReportData, user_axes: Axes | None) -> Drawing:
    """Draw the fitness on the slice through the trained policies or, without any, through a best policy."""
    problem = report_data.manifest.problem
    weight_slice = read_weight_slice(report_data.snapshot)
    if weight_slice is not None and report_data.manifest.has_records:
        return _draw_trained_slice(report_data, weight_slice, user_axes)
    if problem.kind != "weights" or not report_data.manifest.has_records or problem.length < 2:
        raise FigureUnavailableError(f"'{report_data.snapshot.name}' is not a stored lattice of two or more weights.")
    x_entry, y_entry, cells = _read_slice(report_data)
    figure, axes = _draw_cells(report_data, cells, user_axes)
    axes.set(xlabel=f"weight {x_entry + 1}", ylabel=f"weight {y_entry + 1}")
    style.add_top_legend(axes, borderaxespad=0, handletextpad=0)

    caption = (
        "Fitness along the two weights that vary it most, with the others as in a best policy. "
        "White lines outline networks of several cells."
    )
    return Drawing(figure, caption)


def _draw_cells(report_data: ReportData, cells: PolicyNetworks, user_axes: Axes | None) -> tuple[Figure, Axes]:
    """Draw the fitness, the borders of the networks and the LONNs of ``cells``, indexed by [y digit, x digit]."""
    problem = report_data.manifest.problem
    cell_centres = compute_lattice_points(problem.parameters)
    resolution = len(cell_centres)
    half_step = (cell_centres[1] - cell_centres[0]) / 2
    cell_edges = np.append(cell_centres - half_step, cell_centres[-1] + half_step)

    figure, axes = style.prepare_axes(user_axes, height=4.6, width=5.6)
    mesh = axes.pcolormesh(cell_edges, cell_edges, cells.fitness, cmap="viridis" if problem.sign > 0 else "viridis_r")
    figure.colorbar(mesh, ax=axes, label="fitness")
    axes.locator_params(axis="x", nbins=4)  # More labels would touch each other.
    borders = _list_network_borders(cells.network, cell_edges)
    axes.add_collection(LineCollection(borders, colors="white", linewidths=0.8))
    lonn_rows, lonn_columns = np.nonzero(cells.is_lonn)
    marker_area = min(_MAX_LONN_MARKER_AREA, _TOTAL_LONN_MARKER_AREA / resolution**2)
    axes.scatter(
        cell_centres[lonn_columns], cell_centres[lonn_rows], s=marker_area, c=style.VERMILION, label="in a LONN"
    )
    return figure, axes


def _draw_trained_slice(report_data: ReportData, weight_slice: WeightSlice, user_axes: Axes | None) -> Drawing:
    """Draw the first one or two dimensions of ``weight_slice``, and mark the trained policies that lie on them."""
    problem = report_data.manifest.problem
    strides = np.array(problem.space.strides)
    points = compute_lattice_points(problem.parameters)
    _, anchor_digits = match_lattice_points(problem, weight_slice.anchor_coordinates)
    origin_index = anchor_digits[0] @ strides
    digit_offsets = np.arange(len(points)) - int(anchor_digits[0, 0])
    line_indices = origin_index + digit_offsets * strides[0]

    if problem.length == 1:
        cells = report_data.read_policy_networks(line_indices)
        figure, axes = style.prepare_axes(user_axes, height=3.4, width=5.6)
        axes.plot(points, cells.fitness, marker=".", color=style.BLUE)
        axes.scatter(
            points[cells.is_lonn], cells.fitness[cells.is_lonn], c=style.VERMILION, s=14, zorder=3, label="in a LONN"
        )
        axes.set(ylabel="fitness")
        axes.margins(y=0.14)
        positions = np.column_stack([points[anchor_digits[:, 0]], cells.fitness[anchor_digits[:, 0]]])
        caption = "Fitness along the line of the slice."
    else:
        cells = report_data.read_policy_networks(line_indices + digit_offsets[:, np.newaxis] * strides[1])
        figure, axes = _draw_cells(report_data, cells, user_axes)
        axes.set(ylabel=_format_axis_label(weight_slice, 1))
        positions = weight_slice.anchor_coordinates[:3, :2]
        caption = "Fitness on the plane of the slice. White lines outline networks of several cells."
    if problem.length > 2:
        caption += f" Only the first 2 of its {problem.length} dimensions are drawn, with the others at 0."
    axes.set(xlabel=_format_axis_label(weight_slice, 0))
    _mark_anchors(axes, positions, weight_slice.names[: len(positions)])
    style.add_top_legend(axes, borderaxespad=0, handletextpad=0, ncols=2, columnspacing=0.8)
    return Drawing(figure, caption)


def _format_axis_label(weight_slice: WeightSlice, axis: int) -> str:
    """Return the meaning of the coordinate ``axis``."""
    if weight_slice.kind == AROUND:
        return f"random direction {axis + 1} (filter-normalised)"
    return f"from {weight_slice.names[0]} (0) to {weight_slice.names[axis + 1]} (1)"


def _mark_anchors(axes: Axes, positions: Float64Array, names: tuple[str, ...]) -> None:
    """Draw a named star at each of the (anchor_count, 2) ``positions``."""
    axes.scatter(
        positions[:, 0],
        positions[:, 1],
        s=_ANCHOR_MARKER_AREA,
        marker="*",
        c="white",
        edgecolors=style.NEAR_BLACK,
        zorder=4,
        label="trained policy",
    )
    label_box = {"boxstyle": "round,pad=0.2", "facecolor": "white", "edgecolor": "none", "alpha": 0.85}
    for (x, y), name in zip(positions, names, strict=True):
        axes.annotate(name, (x, y), _ANCHOR_LABEL_OFFSET, textcoords="offset points", bbox=label_box, zorder=5)


def _read_slice(report_data: ReportData) -> tuple[int, int, PolicyNetworks]:
    """Read the slice through a best policy along the two entries with the most distinct fitness values.

    Returns:
        The entry on the x axis, the entry on the y axis, and arrays of shape (resolution, resolution) that are
        indexed by [y digit, x digit].
    """
    space = report_data.manifest.problem.space
    best_policy = report_data.summary.top_networks[0].representative
    best_index = space.parse_index(best_policy)
    best_digits = space.parse_digits(best_policy)
    all_digits = np.arange(space.radices[0])
    # index_offsets[entry, digit] is the change of the policy index when that entry is set to that digit.
    index_offsets = np.array(
        [(all_digits - best_digit) * stride for best_digit, stride in zip(best_digits, space.strides, strict=True)]
    )

    fitness_by_entry = report_data.read_policy_networks(best_index + index_offsets).fitness
    distinct_value_counts = [len(set(entry_fitness)) for entry_fitness in fitness_by_entry]
    ranked_entries = np.argsort(distinct_value_counts, kind="stable").tolist()
    x_entry, y_entry = sorted(ranked_entries[-2:])
    slice_indices = best_index + index_offsets[x_entry] + index_offsets[y_entry][:, np.newaxis]
    return x_entry, y_entry, report_data.read_policy_networks(slice_indices)


def _list_network_borders(networks: Int64Array, cell_edges: Float64Array) -> list[_Segment]:
    """Return the borders at which a network with several cells in the slice meets another network.

    Args:
        networks: Shape (resolution, resolution): each cell's network number, or 0 below a summit's floor.
        cell_edges: Shape (resolution + 1,): the coordinates of the cell edges on either axis.
    """
    numbers, cell_counts = np.unique(networks, return_counts=True)
    outlined_numbers = numbers[(cell_counts > 1) & (numbers != 0)]
    is_outlined = np.isin(networks, outlined_numbers)

    borders = []
    for row, column in _find_right_borders(networks, is_outlined):
        x = cell_edges[column + 1]
        borders.append([(x, cell_edges[row]), (x, cell_edges[row + 1])])
    for column, row in _find_right_borders(networks.T, is_outlined.T):
        y = cell_edges[row + 1]
        borders.append([(cell_edges[column], y), (cell_edges[column + 1], y)])
    return borders


def _find_right_borders(networks: Int64Array, is_outlined: BoolArray) -> Int64Array:
    """Return the (row, column) of each cell whose right neighbour is in another network, if either is outlined."""
    is_different = networks[:, 1:] != networks[:, :-1]
    is_either_outlined = is_outlined[:, 1:] | is_outlined[:, :-1]
    return np.argwhere(is_different & is_either_outlined)
