"""The figure ``policy``: one policy as an arrow in each cell of its grid."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from polyland.analysis.optimisation.optimum import read_optimum
from polyland.array_types import DigitArray, Float64Array, Int64Array
from polyland.environments.model import GridLayout
from polyland.environments.resolution import get_letter_distributions
from polyland.environments.transforms import compute_state_depths
from polyland.kernels.constants import WILDCARD
from polyland.presentation.figures import style
from polyland.presentation.figures.grid_map import (
    WALL_CHARACTER,
    Arrows,
    convert_layout_to_array,
    draw_arrows,
    has_one_state_per_cell,
)
from polyland.presentation.figures.style import Drawing, FigureUnavailableError
from polyland.presentation.report_data import ReportData
from polyland.problems.tabular.problem import TabularProblem
from polyland.spaces.codec import PolicyCodec


class _CellType(IntEnum):
    """The content of a grid cell. The value indexes the colour map."""

    FREE = 0
    WALL = 1
    HAZARD = 2
    GOAL = 3


CELL_COLOURS = {
    _CellType.FREE: "white",
    _CellType.WALL: style.DARK_GREY,
    _CellType.HAZARD: style.SKY_BLUE,
    _CellType.GOAL: style.ORANGE,
}
CELL_LABELS = {_CellType.WALL: "wall", _CellType.HAZARD: "hole or cliff", _CellType.GOAL: "goal"}
_ARROW_LENGTH = 0.6
_GOAL_CHARACTERS = ["G", "o"]
_MIN_GRID_TRANSITION_SHARE = 0.6
"""A Gymnasium environment is a grid if at least this share of its transitions move by at most one cell."""


class Grid(NamedTuple):
    """A grid with at most one state in each cell."""

    state_cells: Int64Array
    """Shape (state_count, 2): the row and the column of each state."""
    cell_types: Int64Array
    """Shape (row_count, column_count): the ``_CellType`` of each cell."""


def draw_policy(report_data: ReportData, user_axes: Axes | None) -> Drawing:
    """Draw ``report_data.policy`` or, if that is None, a best policy. The arrows of wildcard entries are grey."""
    policy = report_data.policy
    if policy is None:
        _best_fitness, policy = read_optimum(report_data.snapshot)
    environment = report_data.environment
    is_policy_unknown = isinstance(policy, str) and not policy
    if environment is None or is_policy_unknown:
        raise FigureUnavailableError(
            f"'{report_data.snapshot.name}' has no grid, or no policy that is known to be best."
        )
    grid = build_grid(environment)
    policies = PolicyCodec(report_data.manifest.problem, environment).parse([policy])
    (arrows,) = compute_policy_arrows(environment, grid, policies)

    row_count, column_count = grid.cell_types.shape
    height = float(np.clip(4.6 * row_count / column_count, 2, 4.2))
    figure, axes = style.prepare_axes(user_axes, height=height)
    colormap = ListedColormap(list(CELL_COLOURS.values()))
    axes.pcolormesh(
        grid.cell_types, cmap=colormap, vmin=min(_CellType), vmax=max(_CellType), edgecolors="#CCCCCC", linewidth=0.5
    )

    draw_arrows(axes, arrows)
    style.configure_grid_axes(axes, row_count, column_count)
    _add_legend(axes, grid, has_wildcards=style.GREY in arrows.colours)

    article = "a best" if report_data.policy is None else "the"
    return Drawing(figure, f"The action that {article} policy takes in each cell.")


def build_grid(environment: TabularProblem) -> Grid:
    """Build the grid from the environment's map if no two states share a cell, and otherwise from its transitions."""
    layout = environment.grid_layout
    if layout and has_one_state_per_cell(layout):
        return _convert_layout_to_grid(layout)
    return _infer_grid(environment)


def _convert_layout_to_grid(layout: GridLayout) -> Grid:
    """Return the grid of a map with one state in each cell."""
    characters = convert_layout_to_array(layout)
    cell_types = np.full(characters.shape, _CellType.FREE, np.int64)
    cell_types[characters == WALL_CHARACTER] = _CellType.WALL
    cell_types[np.isin(characters, _GOAL_CHARACTERS)] = _CellType.GOAL
    return Grid(state_cells=np.array(layout.cells), cell_types=cell_types)


def _infer_grid(environment: TabularProblem) -> Grid:
    """Infer the grid of a Gymnasium environment whose states are numbered in row-major order.

    A state in which the agent never acts is a hazard, unless a terminal transition with the highest reward leads to it.

    Raises:
        FigureUnavailableError: The transitions are not those of a grid.
    """
    sources = environment.transitions.choice // len(environment.actions)
    is_possible = environment.transitions.probability > 0
    # A horizontal move changes the state by 1, so the most frequent larger change is the width of a row.
    state_changes = abs(environment.transitions.target - sources)[is_possible]
    change_counts = np.bincount(state_changes[state_changes > 1], minlength=1)
    column_count = int(change_counts.argmax()) or environment.state_count
    if (
        environment.kind != "gymnasium"
        or environment.state_count % column_count != 0
        or np.isin(state_changes, (0, 1, column_count)).mean() < _MIN_GRID_TRANSITION_SHARE
    ):
        raise FigureUnavailableError(
            "Arrows need a grid with one state for each cell, such as a lake, the cliff or a map with a view."
        )

    cell_types = np.full(environment.state_count, _CellType.HAZARD, np.int64)
    reachable_states = list(compute_state_depths(environment))
    cell_types[reachable_states] = _CellType.FREE
    is_terminal = environment.transitions.ends & is_possible & (cell_types[sources] == _CellType.FREE)
    best_terminal_reward = environment.transitions.reward[is_terminal].max(initial=-np.inf)
    reaches_goal = is_terminal & (environment.transitions.reward == best_terminal_reward)
    cell_types[environment.transitions.target[reaches_goal]] = _CellType.GOAL

    rows, columns = np.divmod(np.arange(environment.state_count), column_count)
    return Grid(state_cells=np.stack([rows, columns], axis=1), cell_types=cell_types.reshape(-1, column_count))


def _convert_digits_to_actions(environment: TabularProblem, digits: DigitArray) -> Int64Array:
    """Return the action index of each entry of one policy. It differs from the digit where actions are masked."""
    letters = environment.space.format_digits(digits)
    return np.array([environment.actions.index(letter) for letter in letters])


def _compute_action_directions(environment: TabularProblem, grid: Grid) -> Float64Array:
    """Compute the dominant direction of each action, from its transitions to adjacent cells.

    Returns:
        Shape (action_count, 2): the change of row and of column, each -1, 0 or 1. A letter that mixes actions
        has the mean of their directions.
    """
    action_count = len(environment.actions)
    sources, actions = np.divmod(environment.transitions.choice, action_count)
    displacements = grid.state_cells[environment.transitions.target] - grid.state_cells[sources]
    is_adjacent = abs(displacements).sum(axis=1) == 1
    weights = np.where(is_adjacent, environment.transitions.probability, 0)

    row_totals = np.bincount(actions, weights=displacements[:, 0] * weights, minlength=action_count)
    column_totals = np.bincount(actions, weights=displacements[:, 1] * weights, minlength=action_count)
    totals = np.stack([row_totals, column_totals], axis=1)
    is_dominant = abs(totals) == abs(totals).max(axis=1, keepdims=True)
    directions = np.where(is_dominant, np.sign(totals), 0.0)
    distributions = get_letter_distributions(environment)
    if distributions is None:
        return directions
    return distributions @ directions[: distributions.shape[1]]


def compute_policy_arrows(environment: TabularProblem, grid: Grid, policies: DigitArray) -> list[Arrows]:
    """Compute an arrow at the centre of each free cell, for each row of ``policies``. A wildcard entry's is grey."""
    state_rows, state_columns = grid.state_cells.T
    has_arrow = grid.cell_types[state_rows, state_columns] == _CellType.FREE
    entries = environment.observation[has_arrow]
    y, x = grid.state_cells[has_arrow].T + 0.5
    extent_by_action = _ARROW_LENGTH * _compute_action_directions(environment, grid)
    arrows = []
    for digits, pattern in zip(policies, environment.evaluator.compute_patterns(policies), strict=True):
        actions = _convert_digits_to_actions(environment, digits)[entries]
        delta_y, delta_x = extent_by_action[actions].T
        colours = np.where(pattern[entries] == WILDCARD, style.GREY, style.NEAR_BLACK).tolist()
        arrows.append(Arrows(x - delta_x / 2, y - delta_y / 2, delta_x, delta_y, colours))
    return arrows


def _add_legend(axes: Axes, grid: Grid, has_wildcards: bool) -> None:
    """Add a legend of the cell types that occur, and of the colour of wildcard entries if there are any."""
    handles = [
        Patch(color=CELL_COLOURS[cell_type], label=label)
        for cell_type, label in CELL_LABELS.items()
        if cell_type in grid.cell_types
    ]
    if has_wildcards:
        handles.append(Patch(color=style.GREY, label="never read"))
    style.add_side_legend(axes, handles)
