"""The figure ``gradient``: the fitness over one or two probabilities of a stochastic policy, with gradient paths."""

import numpy as np
from matplotlib.axes import Axes

from polyland.analysis.stochastic.optima import decode_stored_policy
from polyland.analysis.stochastic.policy_format import StochasticParser
from polyland.array_types import Float64Array
from polyland.errors import LimitError, format_option
from polyland.presentation.figures import style
from polyland.presentation.figures.style import Drawing, FigureUnavailableError
from polyland.presentation.report_data import ReportData
from polyland.spaces.codec import PolicyCodec
from polyland.store.best_policy import find_stochastic_best_policy
lazy from polyland.analysis.stochastic.probability_slice import ProbabilitySlice

_CURVE_POINT_COUNT = 401
_GRID_SIDE = 61
_CONTOUR_COUNT = 16
_CLIPPED_QUANTILE = 0.1
"""A fitness can diverge towards the boundary, so the scale omits this share of the worst values."""
_CURVE_STARTS = (0.15, 0.9)
_GRID_STARTS = (0.1, 0.5, 0.9)


def draw_gradient_paths(report_data: ReportData, user_axes: Axes | None) -> Drawing:
    """Draw a slice through the user's policy or, by default, through the best stochastic policy found."""
    probability_slice = _create_slice(report_data)
    figure, axes = style.prepare_axes(user_axes, height=4.4, width=5.8)
    if len(probability_slice.axes) == 1:
        _draw_curve(axes, probability_slice)
    else:
        _draw_contours(axes, probability_slice)
    style.add_top_legend(axes, ncols=2, borderaxespad=0.2)
    caption = (
        "The exact fitness as probability moves between two actions of an entry, on each axis. Every other probability "
        "is that of the marked policy, and stays fixed along the paths of gradient ascent. The scale omits the worst "
        f"{_CLIPPED_QUANTILE:.0%} of the values."
    )
    return Drawing(figure, caption)


def _create_slice(report_data: ReportData) -> ProbabilitySlice:
    """Return the slice, or raise ``FigureUnavailableError``."""
    name = report_data.snapshot.name
    best = find_stochastic_best_policy(report_data.manifest)
    has_policy = best is not None or report_data.policy is not None
    environment = report_data.environment if has_policy else None
    if environment is None:
        raise FigureUnavailableError(
            f"'{name}' has no stochastic policy. For a tabular model, optimise it with "
            f"{format_option('stochastic', True)}, or give {format_option('policy')}."
        )
    if best is not None and report_data.policy is None:
        policy = decode_stored_policy(best.policy)
    else:
        parser = StochasticParser(environment)
        array = parser.find_one_policy(report_data.policy)
        if array is None:
            (digits,) = PolicyCodec(report_data.manifest.problem, environment).parse([report_data.policy])
            policy = parser.actions.convert_to_probabilities(np.asarray(digits, np.uint8))
        else:
            (policy,) = parser.parse(array)
    try:
        return ProbabilitySlice(environment, policy)
    except LimitError as error:
        raise FigureUnavailableError(str(error)) from None


def _compute_limits(fitness: Float64Array, sign: int) -> tuple[float, float]:
    """Return the lowest and the highest fitness of the scale."""
    scores = sign * fitness[np.isfinite(fitness)]
    if not scores.size:
        raise FigureUnavailableError(style.INFINITE_FITNESS_MESSAGE)
    low, high = sorted([sign * float(np.quantile(scores, _CLIPPED_QUANTILE)), sign * float(scores.max())])
    if np.isclose(low, high, atol=0):
        padding = abs(low) / 10 or 1
        return low - padding, high + padding
    return low, high


def _draw_path(axes: Axes, path: Float64Array, is_labelled: bool) -> None:
    """Draw the (point_count, 2) ``path``, with a dot at its start."""
    label = "gradient ascent, from a dot" if is_labelled else None
    axes.plot(*path.T, color=style.VERMILION, linewidth=1.3, marker="o", markersize=4, markevery=[0], label=label)


def _mark_policy(axes: Axes, x: float, y: float) -> None:
    """Mark the policy through which the slice passes."""
    axes.scatter(x, y, s=140, marker="*", c="white", edgecolors="black", zorder=3, clip_on=False, label="the policy")


def _draw_curve(axes: Axes, probability_slice: ProbabilitySlice) -> None:
    """Draw the fitness against one probability."""
    (axis,) = probability_slice.axes
    points = np.linspace(0, axis.mass, _CURVE_POINT_COUNT)[:, None]
    fitness = probability_slice.compute_fitness(points)
    low, high = _compute_limits(fitness, probability_slice.sign)
    axes.plot(points, np.ma.masked_invalid(fitness), color=style.SKY_BLUE, linewidth=4)
    starts = axis.mass * np.array(_CURVE_STARTS)[:, None]
    for index, path in enumerate(probability_slice.trace_paths(starts)):
        _draw_path(axes, np.column_stack([path, probability_slice.compute_fitness(path)]), index == 0)
    centre = probability_slice.centre
    _mark_policy(axes, centre.item(), probability_slice.compute_fitness(centre[None]).item())
    padding = (high - low) / 20
    axes.set(xlabel=axis.label, ylabel="fitness", xlim=(0, axis.mass), ylim=(low - padding, high + padding))


def _draw_contours(axes: Axes, probability_slice: ProbabilitySlice) -> None:
    """Draw the fitness over two probabilities."""
    x_axis, y_axis = probability_slice.axes
    x, y = np.meshgrid(np.linspace(0, x_axis.mass, _GRID_SIDE), np.linspace(0, y_axis.mass, _GRID_SIDE))
    fitness = probability_slice.compute_fitness(np.column_stack([x.ravel(), y.ravel()])).reshape(x.shape)
    is_maximised = probability_slice.sign > 0
    contours = axes.contourf(
        x,
        y,
        np.ma.masked_invalid(fitness),
        levels=np.linspace(*_compute_limits(fitness, probability_slice.sign), _CONTOUR_COUNT),
        cmap="viridis" if is_maximised else "viridis_r",
        extend="min" if is_maximised else "max",
    )
    axes.figure.colorbar(contours, ax=axes, label="fitness", format="%.4g")
    starts = np.dstack(np.meshgrid(_GRID_STARTS, _GRID_STARTS)).reshape(-1, 2) * [x_axis.mass, y_axis.mass]
    for index, path in enumerate(probability_slice.trace_paths(starts)):
        _draw_path(axes, path, index == 0)
    _mark_policy(axes, *probability_slice.centre)
    axes.set(xlabel=x_axis.label, ylabel=y_axis.label, xlim=(0, x_axis.mass), ylim=(0, y_axis.mass))
