"""Draws an episode on its map, as text."""

from itertools import pairwise

from polyland.problems.tabular.problem import TabularProblem
lazy from polyland.problems.tabular.evaluator import Episode

_ARROW_BY_OFFSET = {(-1, 0): "^", (0, 1): ">", (1, 0): "v", (0, -1): "<"}
"""By the (row, column) offset from one cell to the next."""


def draw_episode(environment: TabularProblem, episode: Episode) -> list[str]:
    """Return the rows of the map, with an arrow for the last exit from each cell and ``@`` at the final state."""
    layout = environment.grid_layout
    if layout is None:
        return []
    grid = [list(row) for row in layout.rows]
    trajectory = [layout.cells[state] for state in episode.states]
    for (row, column), (next_row, next_column) in pairwise(trajectory):
        offset = (next_row - row, next_column - column)
        if offset in _ARROW_BY_OFFSET:
            grid[row][column] = _ARROW_BY_OFFSET[offset]
    final_row, final_column = layout.cells[episode.last_state]
    grid[final_row][final_column] = "@"
    return ["".join(characters) for characters in grid]
