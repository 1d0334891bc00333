"""Random perfect mazes, in which exactly one path joins any two cells."""

from itertools import product
from random import Random

from polyland.errors import SourceError
from polyland.readers.maps.grid import DIRECTION_COUNT, DIRECTION_OFFSETS, EMPTY, GOAL, START, WALL
from polyland.validation import validate_integer

MAX_SIDE = 501


def perfect_maze(height: int = 9, width: int = 9, *, seed: int) -> str:
    """Generate the text of a map, with the start at the top left and the goal at another random vertex.

    The cells of even row and even column are the vertices of a grid graph, and the cells between them are its edges.
    A random walk opens the edge by which it first enters each vertex. This is the Aldous-Broder algorithm: it draws a
    uniform spanning tree, so every perfect maze is equally likely.

    Args:
        height: The number of rows, which is odd.
        width: The number of columns, which is odd.
        seed: A non-negative integer. It gives the same maze in every Python version.

    Raises:
        PolylandError: If a side is even or out of range, or if both sides are 1.
    """
    height = validate_integer("height", height, maximum=MAX_SIDE)
    width = validate_integer("width", width, maximum=MAX_SIDE)
    if height % 2 == 0 or width % 2 == 0 or height * width == 1:
        raise SourceError(f"A perfect maze needs an odd height and width, not both 1; got {height} by {width}.")
    generator = Random(validate_integer("seed", seed, minimum=0))

    vertices = list(product(range(0, height, 2), range(0, width, 2)))
    letters = [[WALL] * width for _ in range(height)]
    row, column = vertices[0]
    letters[row][column] = START
    unvisited_count = len(vertices) - 1
    while unvisited_count > 0:
        row_offset, column_offset = DIRECTION_OFFSETS[_draw_index(generator, DIRECTION_COUNT)]
        edge_row = row + row_offset
        edge_column = column + column_offset
        if not (0 <= edge_row < height and 0 <= edge_column < width):
            continue
        row = edge_row + row_offset
        column = edge_column + column_offset
        if letters[row][column] == WALL:
            letters[edge_row][edge_column] = EMPTY
            letters[row][column] = EMPTY
            unvisited_count -= 1

    goal_row, goal_column = vertices[1 + _draw_index(generator, len(vertices) - 1)]
    letters[goal_row][goal_column] = GOAL
    return "".join("".join(row_letters) + "\n" for row_letters in letters)


def _draw_index(generator: Random, count: int) -> int:
    """Draw from ``range(count)`` by ``random()``, the only method whose stream is stable across Python versions."""
    return int(generator.random() * count)
