"""The figure ``map``: an environment's grid, and the episode of a best policy on it."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from numpy.typing import NDArray

from polyland.array_types import Float64Array
from polyland.environments.model import GridLayout
from polyland.presentation.figures import style
from polyland.presentation.figures.style import Drawing, FigureUnavailableError
from polyland.presentation.number_formats import format_number, format_plural
from polyland.presentation.report_data import ReportData
from polyland.problems.tabular.evaluator import Episode
from polyland.problems.tabular.problem import TabularProblem

WALL_CHARACTER = "#"

_ROOM_CHARACTERS = ["A", "B"]
"""The rooms of the vacuum world, which are drawn as text."""
_MAX_MARKER_AREA = 230
_LEGEND_MARKER_AREA = 60
_ARROW_OFFSET = 0.1
"""How far an arrow is moved forward and to its right, in cells."""
_ARROW_LENGTH = 0.8


class Arrows(NamedTuple):
    """Arrows on a grid, in cells: their tails and their extents, each of shape (arrow_count,). y grows downwards."""

    x: Float64Array
    y: Float64Array
    delta_x: Float64Array
    delta_y: Float64Array
    colours: list[str]


class CellMarker(NamedTuple):
    """The marker for the cells that hold one character."""

    character: str
    label: str
    """Empty for an item, whose name depends on the environment."""
    colour: str
    marker: str


CELL_MARKERS = [
    CellMarker(character="S", label="start", colour=style.SKY_BLUE, marker="s"),
    CellMarker(character="G", label="goal", colour=style.ORANGE, marker="*"),
    CellMarker(character="o", label="", colour=style.ORANGE, marker="o"),
    CellMarker(character="~", label="lava", colour=style.VERMILION, marker="X"),
]


def draw_map(report_data: ReportData, user_axes: Axes | None) -> Drawing:
    """Draw the map and, if the landscape is exact and each policy has one trajectory, a best policy's episode."""
    environment = report_data.environment
    if environment is None or environment.grid_layout is None:
        raise FigureUnavailableError(f"'{report_data.snapshot.name}' has no map.")
    layout = environment.grid_layout
    characters = convert_layout_to_array(layout)
    row_count, column_count = characters.shape

    height = float(np.clip(4 * row_count / column_count, 1.8, 4))
    figure, axes = style.prepare_axes(user_axes, height=height)
    _draw_walls(axes, characters)
    cell_side_points = 200 / max(row_count, column_count)
    marker_area = min(_MAX_MARKER_AREA, cell_side_points**2 / 2 + 12)
    _draw_cell_contents(axes, characters, marker_area, "object" if environment.kind == "minigrid" else "fruit")

    caption = "The map."
    if report_data.manifest.coverage.has_networks and environment.has_single_trajectory:
        episode = _simulate_best_episode(report_data, environment)
        draw_arrows(axes, compute_episode_arrows(layout, episode))
        best_fitness = format_number(report_data.summary.best)
        caption = (
            f"The map, and the episode of a best policy. {format_episode_ending(episode)}, with fitness {best_fitness}."
        )
    elif not environment.has_single_trajectory:
        reason = "there are several starts" if environment.is_deterministic else "moves are random"
        caption = f"The map. No episode is drawn, because {reason}."
        if has_one_state_per_cell(layout):
            caption += " The figure 'policy' shows the action in each cell."

    style.configure_grid_axes(axes, row_count, column_count)
    legend_handles, _legend_labels = axes.get_legend_handles_labels()
    if legend_handles:
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), markerscale=(_LEGEND_MARKER_AREA / marker_area) ** 0.5)
    return Drawing(figure, caption)


def has_one_state_per_cell(layout: GridLayout) -> bool:
    """Return whether no two states share a cell, which the figure ``policy`` requires of a map."""
    return len(np.unique(layout.cells, axis=0)) == len(layout.cells)


def convert_layout_to_array(layout: GridLayout) -> NDArray[np.str_]:
    """Return the characters of a map, with shape (row_count, column_count)."""
    return np.array([list(row) for row in layout.rows])


def _draw_walls(axes: Axes, characters: NDArray[np.str_]) -> None:
    """Draw the walls, with grid lines unless the map is large."""
    is_wall = characters == WALL_CHARACTER
    colormap = ListedColormap(["white", style.DARK_GREY])
    if characters.size <= style.MAX_VECTOR_CELLS:
        axes.pcolormesh(is_wall, cmap=colormap, vmin=0, vmax=1, edgecolors="#DDDDDD", linewidth=0.5)
    else:
        axes.pcolormesh(is_wall, cmap=colormap, vmin=0, vmax=1, rasterized=True)


def _draw_cell_contents(axes: Axes, characters: NDArray[np.str_], marker_area: float, item_label: str) -> None:
    """Draw the starts, goals, items, lava and room names. ``item_label`` names the items in the legend."""
    for cell_marker in CELL_MARKERS:
        rows, columns = np.nonzero(characters == cell_marker.character)
        if rows.size:
            axes.scatter(
                columns + 0.5,
                rows + 0.5,
                s=marker_area,
                c=cell_marker.colour,
                marker=cell_marker.marker,
                edgecolors=style.NEAR_BLACK,
                linewidths=style.MARKER_EDGE_WIDTH,
                label=cell_marker.label or item_label,
                zorder=2,
            )
    for row, column in np.argwhere(np.isin(characters, _ROOM_CHARACTERS)):
        axes.text(column + 0.5, row + 0.25, characters[row, column], ha="center", va="center", fontsize=14)


def _simulate_best_episode(report_data: ReportData, environment: TabularProblem) -> Episode:
    """Return the episode of an optimal policy, preferring one that terminates.

    At the best fitness, a policy that terminates on the last step may tie with policies that do not.
    """
    policies = [report_data.summary.top_networks[0].representative]
    policies.extend(environment.space.fill_wildcards(pattern) for pattern in report_data.optimal_patterns.patterns)
    episodes = (environment.evaluator.simulate_episode(policy) for policy in policies)
    return max(episodes, key=lambda episode: episode.is_terminated)


def compute_episode_arrows(layout: GridLayout, episode: Episode) -> Arrows:
    """Compute an arrow for each step of ``episode`` that changes the cell."""
    centres = np.array([layout.cells[state] for state in episode.states]) + 0.5
    displacements = np.diff(centres, axis=0)
    is_move = displacements.any(axis=1)
    y, x = centres[:-1][is_move].T
    delta_y, delta_x = displacements[is_move].T
    # Each arrow is offset to its own right, so that opposite moves between two cells are both visible.
    return Arrows(
        x=x + _ARROW_OFFSET * (delta_x - delta_y),
        y=y + _ARROW_OFFSET * (delta_y + delta_x),
        delta_x=_ARROW_LENGTH * delta_x,
        delta_y=_ARROW_LENGTH * delta_y,
        colours=[style.VERMILION] * len(x),
    )


def draw_arrows(axes: Axes, arrows: Arrows) -> None:
    """Draw ``arrows`` on a grid of unit cells."""
    axes.quiver(
        arrows.x,
        arrows.y,
        arrows.delta_x,
        arrows.delta_y,
        color=arrows.colours,
        zorder=3,
        angles="xy",
        scale_units="xy",
        scale=1,
        units="xy",
        width=0.05,
        headwidth=4.5,
    )


def format_episode_ending(episode: Episode) -> str:
    """Return a clause on whether and when ``episode`` terminates."""
    if episode.is_terminated:
        return f"It finishes in {format_plural(len(episode.actions), 'action')}"
    return "It does not finish"
