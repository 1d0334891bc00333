"""The graph ``barriers``: the tree in which each of the best LONNs joins a better one at its saddle."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from polyland.analysis.summary import Barrier
from polyland.presentation.figures import style
from polyland.presentation.figures.graphs import model
from polyland.presentation.figures.graphs.model import Graph, Node, Stem
from polyland.presentation.figures.style import FigureUnavailableError
from polyland.presentation.report_data import ReportData

_MAX_LONN_COUNT = 200
_MAX_LABEL_COUNT = 25
_MAX_NODE_AREA = 45
_MIN_NODE_AREA = 12
_TOTAL_NODE_AREA = 2000
_ROOT_OVERHANG = 0.08
"""How far a root's stem extends past the worst drawn fitness, as a fraction of the fitness range."""
_BEST_NETWORK = 1


def build_barrier_tree(report_data: ReportData) -> Graph:
    """Build the barrier tree of the best LONNs."""
    manifest = report_data.analysed_snapshot.manifest
    if not manifest.count_rows("barriers"):
        omission_reason = report_data.omissions.get("barriers", "")
        raise FigureUnavailableError(f"There are no barriers to draw. {omission_reason}".strip())
    row_limit = min(_MAX_LONN_COUNT, report_data.max_node_count)
    rows, sql = report_data.queries.run_file("summary/barriers", ["networks", "barriers"], row_limit=row_limit)
    barriers = [Barrier(**row) for row in rows]
    if math.isinf(barriers[0].fitness):
        raise FigureUnavailableError(style.INFINITE_FITNESS_MESSAGE)
    barriers = [barrier for barrier in barriers if math.isfinite(barrier.fitness)]
    sign = manifest.problem.sign
    x_values = _compute_x_values(barriers, sign)
    baseline = _compute_baseline(barriers, manifest.floor, sign)

    area = min(_MAX_NODE_AREA, max(_MIN_NODE_AREA, _TOTAL_NODE_AREA / len(barriers)))
    nodes = []
    for index, barrier in enumerate(barriers):
        number = barrier.network
        symbol = model.GLOBAL_OPTIMUM_SYMBOL if barrier.is_global else model.OTHER_LONN_SYMBOL
        label = str(number) if index < _MAX_LABEL_COUNT else ""
        nodes.append(Node(number, x_values[number], barrier.fitness, barrier.fitness, area, symbol, label))

    qualifier = manifest.coverage.count_qualifier
    description = f"LONNs, each joining a better one at its saddle. A dotted stem joins no better one{qualifier}."
    if any(math.isinf(barrier.saddle or 0) for barrier in barriers):
        description += " The lowest junctions stand for saddles of infinite fitness."
    notes = []
    lonn_count = report_data.lonn_count
    if len(barriers) < lonn_count:
        notes.append(f"Part of the tree: the best {len(barriers):,} of {lonn_count:,} LONNs.")
    return Graph(
        nodes=nodes,
        stems=[_create_stem(barrier, x_values, baseline) for barrier in barriers],
        axis=model.create_fitness_axis([barriers[0].fitness, baseline], sign > 0),
        legend=model.list_used_symbols(nodes),
        notes=notes,
        description=description,
        queries=[sql],
    )


def _compute_x_values(barriers: Sequence[Barrier], sign: float) -> dict[int, float]:
    """Return the centre of each LONN's column. The labelled LONNs get at least half of the width."""
    labelled_numbers = {barrier.network for barrier in barriers[:_MAX_LABEL_COUNT]}
    labelled_width = max(1, len(barriers) / len(labelled_numbers) - 1)
    numbers = _sort_tree(barriers, sign)
    widths = np.array([labelled_width if number in labelled_numbers else 1 for number in numbers])
    centres = (np.cumsum(widths) - widths / 2) / widths.sum()
    return dict(zip(numbers, centres.tolist(), strict=True))


def _sort_tree(barriers: Sequence[Barrier], sign: float) -> list[int]:
    """Return the network numbers in pre-order.

    A child with a better saddle comes first, and so is nearer to its parent. Then no lines cross.
    """
    children_by_parent = defaultdict(list)
    for barrier in sorted(barriers, key=lambda barrier: -sign * (barrier.saddle or 0)):
        children_by_parent[barrier.joins].append(barrier.network)
    numbers = []
    stack = children_by_parent[None][::-1]
    while stack:
        number = stack.pop()
        numbers.append(number)
        stack += children_by_parent[number][::-1]
    return numbers


def _compute_baseline(barriers: Sequence[Barrier], floor: float | None, sign: float) -> float:
    """Compute the fitness at which the stems of the roots end: a summit's floor, or just past the worst value."""
    # A score is the fitness times the sign, so that higher is better.
    scores = [sign * barrier.fitness for barrier in barriers]
    scores.extend(sign * barrier.saddle for barrier in barriers if barrier.saddle is not None)
    scores = [score for score in scores if math.isfinite(score)]
    if floor is not None:
        return sign * min(*scores, sign * floor)
    score_range = max(scores) - min(scores) or 1
    return sign * (min(scores) - _ROOT_OVERHANG * score_range)


def _create_stem(barrier: Barrier, x_values: Mapping[int, float], baseline: float) -> Stem:
    """Create the stem from a LONN to its parent or, for a root, to ``baseline``."""
    x = x_values[barrier.network]
    if barrier.joins is None or barrier.saddle is None:
        return Stem(barrier.network, [x, x], [barrier.fitness, baseline], barrier.network != _BEST_NETWORK)
    saddle = barrier.saddle if math.isfinite(barrier.saddle) else baseline
    return Stem(barrier.network, [x, x, x_values[barrier.joins]], [barrier.fitness, saddle, saddle])
