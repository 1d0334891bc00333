"""Builds the map on which the inspector draws a policy, from the geometry of the figures ``policy`` and ``map``."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from polyland.environments.model import GridLayout
from polyland.presentation.figures import grid_map, policy_arrows, style
from polyland.presentation.figures.grid_map import Arrows
from polyland.presentation.figures.style import FigureUnavailableError
from polyland.presentation.report.sections import Json
from polyland.presentation.report_data import ReportData
from polyland.problems.tabular.problem import TabularProblem
from polyland.spaces.codec import PolicyCodec

_STATES_PER_NODE = 400
"""Policies are drawn, best first, until their states number this multiple of ``ReportData.max_node_count``."""
_COORDINATE_DIGITS = 2


def add_policy_maps(report_data: ReportData, items: Sequence[Json]) -> Json | None:
    """Add ``arrows`` and their ``arrowNote`` to the first ``items``, and return the map, or None if there is none."""
    environment = report_data.environment
    if environment is None or not items:
        return None
    drawn_items = items[: _STATES_PER_NODE * report_data.max_node_count // environment.state_count]
    if not drawn_items:
        return None
    with suppress(FigureUnavailableError):
        return _add_action_arrows(report_data, environment, drawn_items)
    layout = environment.grid_layout
    if layout is None or not environment.has_single_trajectory:
        return None
    for item in drawn_items:
        episode = environment.evaluator.simulate_episode(item["policy"])
        item["arrows"] = _serialise_arrows(grid_map.compute_episode_arrows(layout, episode))
        item["arrowNote"] = f"The policy's episode. {grid_map.format_episode_ending(episode)}."
    return _serialise_layout(layout)


def _add_action_arrows(report_data: ReportData, environment: TabularProblem, items: Sequence[Json]) -> Json:
    """Add each policy's action in each cell, and return the map. Raise FigureUnavailableError if there is no grid."""
    grid = policy_arrows.build_grid(environment)
    policies = PolicyCodec(report_data.manifest.problem, environment).parse([item["policy"] for item in items])
    for item, arrows in zip(items, policy_arrows.compute_policy_arrows(environment, grid, policies), strict=True):
        item["arrows"] = _serialise_arrows(arrows)
        item["arrowNote"] = "The policy's action in each cell."
        if style.GREY in arrows.colours:
            item["arrowNote"] += " Grey ones are never read."
    if environment.grid_layout is not None:
        return _serialise_layout(environment.grid_layout)
    regions = [
        {
            "label": label,
            "colour": policy_arrows.CELL_COLOURS[cell_type],
            "cells": np.argwhere(grid.cell_types == cell_type).tolist(),
        }
        for cell_type, label in policy_arrows.CELL_LABELS.items()
    ]
    return {"shape": grid.cell_types.shape, "regions": regions}


def _serialise_layout(layout: GridLayout) -> Json:
    """Return the (row_count, column_count) of a map, and the (row, column) cells of each kind."""
    characters = grid_map.convert_layout_to_array(layout)
    cell_kinds = [(grid_map.WALL_CHARACTER, "wall", style.DARK_GREY)]
    cell_kinds += [(marker.character, marker.label or "item", marker.colour) for marker in grid_map.CELL_MARKERS]
    regions = [
        {"label": label, "colour": colour, "cells": np.argwhere(characters == character).tolist()}
        for character, label, colour in cell_kinds
    ]
    return {"shape": characters.shape, "regions": regions}


def _serialise_arrows(arrows: Arrows) -> list[list[float | str]]:
    """Return the x, y, delta_x, delta_y and colour of each distinct arrow."""
    coordinates = np.column_stack([arrows.x, arrows.y, arrows.delta_x, arrows.delta_y]).round(_COORDINATE_DIGITS)
    rows = zip(*coordinates.T.tolist(), arrows.colours, strict=True)
    return [list(row) for row in dict.fromkeys(rows)]
