"""Textbook tasks that are posed with no discount and no step limit."""

from polyland import Environment

GAMBLER_OPTIMUM = 0.4
GRID_OPTIMUM = 0.7053082191780822

_GRID_WIDTH = 4
_GRID_HEIGHT = 3
_GRID_WALL = (2, 2)
_GRID_EXIT_REWARDS = {(4, 3): 1, (4, 2): -1}
_GRID_STEP_REWARD = -0.04
_GRID_MOVES = {"N": (0, 1), "E": (1, 0), "S": (0, -1), "W": (-1, 0)}


def create_gambler(goal=100, start=50, win_probability=0.4, **settings):
    """Sutton and Barto's example 4.3. Stakes beyond the capital, or beyond what the goal needs, are masked."""

    def step(capital, stake):
        if stake > min(capital, goal - capital):
            return []
        reaches_goal = capital + stake == goal
        return [
            (win_probability, capital + stake, int(reaches_goal), reaches_goal),
            (1 - win_probability, capital - stake, 0, capital == stake),
        ]

    stakes = range(1, goal // 2 + 1)
    return Environment.from_step(step, start, actions=stakes, observations=range(1, goal), **settings)


def create_russell_norvig_grid(**settings):
    """Russell and Norvig's 4x3 world, from (1, 1). Each step costs 0.04, and so does the step into an exit."""

    def move(cell, column_step, row_step):
        column = cell[0] + column_step
        row = cell[1] + row_step
        is_free = 1 <= column <= _GRID_WIDTH and 1 <= row <= _GRID_HEIGHT and (column, row) != _GRID_WALL
        return (column, row) if is_free else cell

    def step(cell, action):
        column_step, row_step = _GRID_MOVES[action]
        next_cells = [
            (0.8, move(cell, column_step, row_step)),
            (0.1, move(cell, row_step, column_step)),
            (0.1, move(cell, -row_step, -column_step)),
        ]
        outcomes = []
        for probability, next_cell in next_cells:
            reward = _GRID_STEP_REWARD + _GRID_EXIT_REWARDS.get(next_cell, 0)
            outcomes.append((probability, next_cell, reward, next_cell in _GRID_EXIT_REWARDS))
        return outcomes

    return Environment.from_step(step, (1, 1), actions=list(_GRID_MOVES), **settings)
