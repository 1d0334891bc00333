"""The paper's maze: the agent moves forward or turns, and observes only the walls to its left, ahead and to its right.

A state is ``cell index * 4 + heading``. An episode that reaches the goal returns the horizon minus its step count. Any
other returns minus its final distance from the goal.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from polyland.array_types import Int64Array
from polyland.environments.model import GridLayout
from polyland.environments.reachability import compute_shortest_distances
from polyland.environments.transitions import Transitions
from polyland.errors import SourceError
from polyland.problems.tabular.problem import TabularProblem
from polyland.readers.arrays.model import ModelArrays, read_arrays
from polyland.readers.maps.grid import DIRECTION_COUNT, DIRECTION_NAMES, GOAL, Cell, Grid
from polyland.readers.maps.task import MapTask, create_uniform_distribution
from polyland.validation import validate_choice

_ACTIONS = "FLR"
"""Forward, turn left, turn right."""
_FORWARD = _ACTIONS.index("F")
_STEP_REWARD = -1
_LEFT_WALL_BIT = 4
_FRONT_WALL_BIT = 2
_RIGHT_WALL_BIT = 1
_LAST_OBSERVATION = _LEFT_WALL_BIT | _FRONT_WALL_BIT | _RIGHT_WALL_BIT


def build_maze(task: MapTask) -> TabularProblem:
    """Build the deterministic maze of a map that has a goal. The horizon of ``task`` is finite."""
    task.validate_setting_names("maze", ("neighbourhood", "heading", "distance", "view"))
    heading_name = _parse_heading(task.settings.get("heading", "east"))
    metric = validate_choice("distance", task.settings.get("distance", "manhattan"), ("manhattan", "path"))
    grid = task.grid
    horizon = int(task.horizon)
    (goal,) = grid.find_cells(GOAL)
    distance_by_cell = _compute_goal_distances(task, goal, metric)

    cells = grid.free_cells
    index_by_cell = {cell: index for index, cell in enumerate(cells)}
    cell_by_state = [cell for cell, _ in product(cells, range(DIRECTION_COUNT))]
    next_states = _build_next_states(grid, index_by_cell)
    enters_goal = next_states // DIRECTION_COUNT == index_by_cell[goal]
    rewards = np.where(enters_goal, horizon + _STEP_REWARD, _STEP_REWARD)
    # Adding the horizon cancels the rewards of the steps, which leaves minus the distance.
    final_rewards = [horizon - distance_by_cell.get(cell, 0) for cell in cell_by_state]
    start_heading = DIRECTION_NAMES.index(heading_name)
    start_states = [index_by_cell[cell] * DIRECTION_COUNT + start_heading for cell in task.start_cells]

    # A padding state, never entered, reads the last entry. A policy then has all eight entries in every maze.
    padding_row = np.zeros(len(_ACTIONS), int)
    arrays = ModelArrays(
        transitions=np.vstack([next_states, padding_row]),
        rewards=np.vstack([rewards, padding_row]),
        ends=np.vstack([enters_goal, np.ones(len(_ACTIONS), bool)]),
        start=create_uniform_distribution(start_states, len(cell_by_state) + 1),
        observations=np.append(_build_observations(next_states), _LAST_OBSERVATION),
        final_rewards=[*final_rewards, 0],
        actions=_ACTIONS,
        horizon=horizon,
    )
    return read_arrays(
        arrays,
        TabularProblem,
        neighbourhood=task.settings.get("neighbourhood", "any"),
        discount=task.discount,
        completes=task.has_single_start,
        kind="maze",
        parameters={"heading": heading_name, "distance": metric},
        grid_layout=GridLayout(grid.rows, [*cell_by_state, goal]),
    )


def list_maze_slips(maze: TabularProblem) -> list[Transitions]:
    """Return the one outcome of a slip, for every choice: the action has no effect, and costs a step."""
    transitions = maze.transitions
    self_loops = replace(
        transitions,
        target=transitions.choice // maze.action_count,
        reward=np.full(len(transitions), float(_STEP_REWARD)),
        ends=np.zeros(len(transitions), bool),
    )
    return [self_loops]


def _parse_heading(text: str) -> str:
    """Return the name of the direction that ``text`` spells out or abbreviates to its initial."""
    name_by_initial = {name[0]: name for name in DIRECTION_NAMES}
    heading = text.lower()
    return validate_choice("heading", name_by_initial.get(heading, heading), DIRECTION_NAMES)


def _compute_goal_distances(task: MapTask, goal: Cell, metric: str) -> dict[Cell, int]:
    """Compute each free cell's distance from ``goal``. The path metric omits the cells that cannot reach it."""
    grid = task.grid
    if metric == "manhattan":
        goal_row, goal_column = goal
        return {(row, column): abs(row - goal_row) + abs(column - goal_column) for row, column in grid.free_cells}

    def iterate_next_cells(cell: Cell) -> Iterator[Cell]:
        """Yield the result of a step in each direction."""
        for direction in range(DIRECTION_COUNT):
            yield grid.get_next_cell(cell, direction)

    distance_by_cell = compute_shortest_distances([goal], iterate_next_cells)
    if not all(cell in distance_by_cell for cell in task.start_cells):
        raise SourceError("distance=path needs a path to the goal, but the goal is unreachable from the start.")
    return distance_by_cell


def _build_next_states(grid: Grid, index_by_cell: dict[Cell, int]) -> Int64Array:
    """Return the (state_count, 3) next state of each action."""
    next_states = []
    for cell, cell_index in index_by_cell.items():
        for heading in range(DIRECTION_COUNT):
            front_cell = grid.get_next_cell(cell, heading)
            forward_state = index_by_cell[front_cell] * DIRECTION_COUNT + heading
            left_state = cell_index * DIRECTION_COUNT + (heading - 1) % DIRECTION_COUNT
            right_state = cell_index * DIRECTION_COUNT + (heading + 1) % DIRECTION_COUNT
            next_states.append((forward_state, left_state, right_state))
    return np.array(next_states)


def _build_observations(next_states: Int64Array) -> Int64Array:
    """Return the (state_count,) wall bits of each state. A wall is ahead where moving forward has no effect."""
    is_blocked = next_states[:, _FORWARD] == np.arange(len(next_states))
    has_front_wall = is_blocked.reshape(-1, DIRECTION_COUNT)
    has_left_wall = np.roll(has_front_wall, 1, axis=1)
    has_right_wall = np.roll(has_front_wall, -1, axis=1)
    observations = _LEFT_WALL_BIT * has_left_wall + _FRONT_WALL_BIT * has_front_wall + _RIGHT_WALL_BIT * has_right_wall
    return np.ravel(observations)
