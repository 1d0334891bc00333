"""Builds the vacuum world, and the maze or gridworld that a map and its settings describe."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from polyland.environments.model import GridLayout, validate_horizon
from polyland.environments.rationals import parse_number
from polyland.environments.transitions import Transitions
from polyland.errors import LimitError, SettingError, SourceError
from polyland.problems.tabular.problem import TabularProblem
from polyland.readers.arrays.model import ModelArrays, read_arrays
from polyland.readers.maps.grid import EMPTY, GOAL, START, Cell, Grid
from polyland.readers.maps.gridworld import build_gridworld, list_gridworld_slips
from polyland.readers.maps.horizon_check import check_default_horizon
from polyland.readers.maps.maze import build_maze, list_maze_slips
from polyland.readers.maps.task import MapTask
from polyland.validation import validate_choice, validate_finite_number

MAX_CELLS = 250_000

_DEFAULT_GOAL_HORIZON = 100
_DEFAULT_FRUIT_HORIZON = 15

_VACUUM_HORIZON = 10
_VACUUM_STATE_COUNT = 8
_IN_B_BIT = 4
_A_DIRTY_BIT = 2
_B_DIRTY_BIT = 1
_DIRT_BITS = _A_DIRTY_BIT | _B_DIRTY_BIT


def build_vacuum_world() -> TabularProblem:
    """Build the paper's vacuum world, whose actions are left, right and suck.

    The state is 4 x (in B) + 2 x (A dirty) + (B dirty). Fitness is the step count until both cells are clean.
    """
    next_state_rows = []
    cells = []
    for state in range(_VACUUM_STATE_COUNT):
        is_in_b = bool(state & _IN_B_BIT)
        local_dirt_bit = _B_DIRTY_BIT if is_in_b else _A_DIRTY_BIT
        left_state = state & ~_IN_B_BIT
        right_state = state | _IN_B_BIT
        cleaned_state = state & ~local_dirt_bit
        next_state_rows.append((left_state, right_state, cleaned_state))
        cells.append((0, int(is_in_b)))
    next_states = np.array(next_state_rows)
    arrays = ModelArrays(
        transitions=next_states,
        rewards=1,
        ends=(next_states & _DIRT_BITS) == 0,
        start=_DIRT_BITS,
        actions="LRS",
        horizon=_VACUUM_HORIZON,
    )
    layout = GridLayout(["AB"], cells)
    return read_arrays(arrays, TabularProblem, minimise=True, completes=True, kind="vacuum", grid_layout=layout)


def build_map_environment(grid: Grid, overrides: dict[str, str]) -> TabularProblem:
    """Build a maze if ``grid`` has a goal and no ``view`` setting, and otherwise a gridworld.

    Args:
        grid: The parsed map.
        overrides: Settings, as text, that replace the map's own.

    Raises:
        SettingError: If a setting is invalid, or if the default horizon is too short for the task.
        SourceError: If the map has no start cell.
        LimitError: If the map has too many cells or states.
    """
    settings = grid.settings | overrides
    free_cell_count = len(grid.free_cells)
    if free_cell_count > MAX_CELLS:
        raise LimitError(f"The map has {free_cell_count:,} free cells, and the limit is {MAX_CELLS:,}.")
    discount = validate_finite_number("discount", settings.get("discount", 1))
    slip_probability = _parse_slip_probability(settings.get("slip", "0"))
    starts_anywhere = validate_choice("start", settings.get("start", "s"), ("s", "any"), "set") == "any"
    is_maze = bool(grid.find_cells(GOAL)) and "view" not in settings
    task = MapTask(
        grid=grid,
        start_cells=_find_start_cells(grid, starts_anywhere),
        horizon=_resolve_horizon(grid, settings.get("horizon"), discount, is_maze),
        discount=discount,
        settings=settings,
    )

    problem = build_maze(task) if is_maze else build_gridworld(task)
    if "horizon" not in settings and task.has_single_start:
        check_default_horizon(problem)

    parameters = dict(problem.parameters)
    if starts_anywhere:
        parameters["start"] = "any"
    if slip_probability > 0:
        parameters["slip"] = str(slip_probability)
        slips = list_maze_slips(problem) if is_maze else list_gridworld_slips(problem)
        transitions = _mix_slips(problem.transitions, slips, slip_probability)
        return replace(problem, transitions=transitions, completes=False, parameters=parameters)
    if starts_anywhere:
        return replace(problem, parameters=parameters)
    return problem


def _find_start_cells(grid: Grid, starts_anywhere: bool) -> list[Cell]:
    """Return the start cell or, with ``starts_anywhere``, every free cell without a goal or fruit."""
    if starts_anywhere:
        start_cells = grid.find_cells(EMPTY + START)
        if not start_cells:
            raise SourceError(
                "start: any needs a free cell without a goal or fruit, but the map has none. Add a . cell."
            )
        return start_cells
    start_cells = grid.find_cells(START)
    if not start_cells:
        raise SourceError("The map has no start. Mark one cell S, or set start: any.")
    return start_cells


def _parse_slip_probability(text: str) -> float:
    """Return the setting ``slip``, which is no option of its own, provided that it is a probability."""
    with suppress(ValueError):
        if 0 <= float(text) <= 1:
            return float(text) + 0.0
    raise SettingError(f"The slip probability must lie between 0 and 1, not {text}.", "set")


def _resolve_horizon(grid: Grid, horizon_text: str | None, discount: float, is_maze: bool) -> int | float:
    """Return the specified horizon, or the default, which is infinity for a discounted gridworld."""
    if horizon_text:
        horizon = validate_horizon(horizon_text, discount)
    elif is_maze or discount == 1:
        default_horizon = _DEFAULT_GOAL_HORIZON if grid.find_cells(GOAL) else _DEFAULT_FRUIT_HORIZON
        horizon = validate_horizon(default_horizon, discount)
    else:
        horizon = validate_horizon(None, discount)
    if is_maze and horizon == math.inf:
        raise SettingError("A maze's fitness counts from its horizon, which must be finite. Set a view.", "horizon")
    return horizon


def _mix_slips(intended: Transitions, slips: list[Transitions], slip_probability: float) -> Transitions:
    """Concatenate the ``intended`` transitions and the ``slips``, which share ``slip_probability`` equally."""
    # Rational arithmetic keeps 1 - slip_probability the nearest float to a simple fraction.
    slip_fraction = parse_number(slip_probability)
    intended_probabilities = np.full(len(intended), float(1 - slip_fraction))
    slip_probabilities = np.full(len(intended), float(slip_fraction / len(slips)))
    tables = [replace(intended, probability=intended_probabilities)]
    for slip in slips:
        tables.append(replace(slip, probability=slip_probabilities))
    return Transitions.concatenate(tables)
