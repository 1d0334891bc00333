"""The paper's gridworld, in which the agent collects all fruit, and Sutton's, in which it walks to a goal.

A state is ``fruit mask * cell_count + cell index``, where the mask has a bit for each collected fruit. The full mask
ends the episode, so it has no states. With fruit, fitness is the step count, minimised. A goal counts as one fruit,
with a reward of -1 for each step.
"""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from polyland.array_types import Int64Array
from polyland.environments.keywords import DisplayKeywords
from polyland.environments.model import MAX_OBSERVATIONS, GridLayout, ModelNames
from polyland.environments.transitions import Transitions
from polyland.errors import LimitError
from polyland.problems.tabular.problem import TabularProblem
from polyland.readers.arrays.model import ModelArrays, read_arrays
from polyland.readers.maps.grid import DIRECTION_COUNT, DIRECTION_NAMES, DIRECTION_OFFSETS, FRUIT, GOAL, Cell, Grid
from polyland.readers.maps.task import MapTask, create_uniform_distribution
from polyland.validation import validate_choice

_ACTIONS = "NESW"
_CELL_VIEW = "cell"
"""The view in which the agent observes its own cell."""
_ADJACENT_OFFSETS: dict[str, Cell] = dict(zip(_ACTIONS, DIRECTION_OFFSETS, strict=True))
_DIAGONAL_OFFSETS: dict[str, Cell] = {"NE": (-1, 1), "SE": (1, 1), "SW": (1, -1), "NW": (-1, -1)}
_OFFSETS_BY_VIEW = {"4": _ADJACENT_OFFSETS, "8": _ADJACENT_OFFSETS | _DIAGONAL_OFFSETS}
"""For the other views: the neighbouring cells of which the agent observes whether they are free."""


class _Observations(NamedTuple):
    """The observations of a gridworld that has a ``view`` setting."""

    entry_by_state: Int64Array
    names: ModelNames


def build_gridworld(task: MapTask) -> TabularProblem:
    """Build the deterministic gridworld of a map that has fruit, or that has a goal and a ``view`` setting."""
    task.validate_setting_names("gridworld", ("neighbourhood", "view"))
    grid = task.grid
    cells = grid.free_cells
    fruit_cells = grid.find_cells(FRUIT + GOAL)
    has_goal = bool(grid.find_cells(GOAL))
    full_mask = (1 << len(fruit_cells)) - 1
    mask_count = full_mask  # The masks of states run from 0 to full_mask - 1.
    state_count = mask_count * len(cells)
    if state_count > MAX_OBSERVATIONS:
        raise LimitError(
            f"{len(fruit_cells)} fruit on {len(cells):,} free cells make more states than "
            f"the limit of {MAX_OBSERVATIONS:,}."
        )

    index_by_cell = {cell: index for index, cell in enumerate(cells)}
    next_cells = _build_next_cells(grid, index_by_cell)
    fruit_bit_by_cell = np.zeros(len(cells), np.int64)
    for fruit_index, cell in enumerate(fruit_cells):
        fruit_bit_by_cell[index_by_cell[cell]] = 1 << fruit_index
    # The axes are (mask, cell, direction). An ending transition needs a valid target, and gets mask 0.
    next_masks = np.arange(mask_count)[:, None, None] | fruit_bit_by_cell[next_cells]
    completes_task = next_masks == full_mask
    next_states = np.where(completes_task, 0, next_masks) * len(cells) + next_cells

    start_states = [index_by_cell[cell] for cell in task.start_cells]
    arrays = ModelArrays(
        transitions=next_states.reshape(state_count, DIRECTION_COUNT),
        rewards=-1 if has_goal else 1,
        ends=completes_task.reshape(state_count, DIRECTION_COUNT),
        start=create_uniform_distribution(start_states, state_count),
        actions=_ACTIONS,
        horizon=task.horizon,
    )
    default_neighbourhood = "any" if has_goal else "turn"
    keywords = DisplayKeywords(
        minimise=not has_goal,
        neighbourhood=task.settings.get("neighbourhood", default_neighbourhood),
        discount=task.discount,
        completes=task.has_single_start,
        kind="gridworld",
        grid_layout=GridLayout(grid.rows, cells * mask_count),
    )
    if "view" in task.settings:
        view = validate_choice("view", task.settings["view"], (_CELL_VIEW, *_OFFSETS_BY_VIEW), "set")
        observations = _build_observations(grid, view, mask_count)
        arrays = replace(arrays, observations=observations.entry_by_state)
        keywords["names"] = observations.names
        keywords["parameters"] = {"view": view}
    return read_arrays(arrays, TabularProblem, **keywords)


def list_gridworld_slips(gridworld: TabularProblem) -> list[Transitions]:
    """Return the two outcomes of a slip, for every choice: a move to the right, and one to the left."""
    transitions = gridworld.transitions
    states, directions = np.divmod(transitions.choice, DIRECTION_COUNT)
    slips = []
    for quarter_turns in (1, -1):
        # Each choice has exactly one transition, so a choice is also a row index.
        slipped_choices = states * DIRECTION_COUNT + (directions + quarter_turns) % DIRECTION_COUNT
        slipped_transitions = transitions.select_rows(slipped_choices)
        slips.append(replace(slipped_transitions, choice=transitions.choice))
    return slips


def _build_next_cells(grid: Grid, index_by_cell: dict[Cell, int]) -> Int64Array:
    """Return the (cell_count, 4) index of the cell to which each direction leads."""
    next_cells = []
    for cell in index_by_cell:
        next_cells.append([index_by_cell[grid.get_next_cell(cell, direction)] for direction in range(DIRECTION_COUNT)])
    return np.array(next_cells)


def _build_observations(grid: Grid, view: str, mask_count: int) -> _Observations:
    """Assign a policy entry to each pair of a fruit mask and a cell's appearance under ``view``."""
    cells = grid.free_cells
    cell_names = [f"row {row + 1}, column {column + 1}" for row, column in cells]
    if view == _CELL_VIEW:
        cell_observations = cell_names
    else:
        free_cells = set(cells)
        cell_observations = [_format_free_directions(cell, free_cells, view) for cell in cells]

    # No episode acts in the goal. If no other cell has the goal's observation, the goal reads the first entry.
    goal_cells = grid.find_cells(GOAL)
    entry_by_observation: dict[str, int] = {}
    for cell, observation in zip(cells, cell_observations, strict=True):
        if cell not in goal_cells:
            entry_by_observation.setdefault(observation, len(entry_by_observation))
    entry_by_cell = np.array([entry_by_observation.get(observation, 0) for observation in cell_observations])
    entry_by_state = np.arange(mask_count)[:, None] * len(entry_by_observation) + entry_by_cell

    names = ModelNames(
        states=_append_fruit_masks(cell_names, mask_count),
        observations=_append_fruit_masks(list(entry_by_observation), mask_count),
        actions=list(DIRECTION_NAMES),
    )
    return _Observations(entry_by_state.ravel(), names)


def _format_free_directions(cell: Cell, free_cells: set[Cell], view: str) -> str:
    """List the directions of ``view`` in which the neighbour of ``cell`` is free, such as "free: N E"."""
    row, column = cell
    free_directions = []
    for direction_name, (row_offset, column_offset) in _OFFSETS_BY_VIEW[view].items():
        if (row + row_offset, column + column_offset) in free_cells:
            free_directions.append(direction_name)
    return "free: " + (" ".join(free_directions) or "none")


def _append_fruit_masks(names: list[str], mask_count: int) -> list[str]:
    """Repeat ``names`` for each fruit mask, with the mask in binary if there are several."""
    if mask_count == 1:
        return names
    return [f"{name}, fruit {mask:b}" for mask, name in product(range(mask_count), names)]
