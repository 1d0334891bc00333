"""The figure ``sweep``: one metric of many landscapes, against a tag."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, median
from typing import NamedTuple

from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from matplotlib.typing import LineStyleType

from polyland.pipeline.warning_groups import format_name_list
from polyland.presentation.figures import style
from polyland.presentation.figures.style import Drawing, FigureUnavailableError
from polyland.presentation.number_formats import format_plural
from polyland.presentation.sweep_data import Measurement, SweepData, ValueKind
from polyland.presentation.sweep_layout import SweepLayout, get_value_sort_key
from polyland.store.coverage import SUMMIT_COUNT_CAVEAT

_LINE_COLOURS = (style.BLUE, style.ORANGE, style.GREEN, style.VERMILION, style.PURPLE, style.SKY_BLUE)
_DASH_PATTERNS: tuple[LineStyleType, ...] = ("-", "--", ":", "-.")
"""Dashes keep a line visible where a later one coincides with it."""
_MAX_COLORMAP_FRACTION = 0.9
"""The end of viridis is too pale for a line."""
_MARKER_BY_KIND = {ValueKind.EXACT: "o", ValueKind.ESTIMATE: "s", ValueKind.PARTIAL: "^"}
_NOTE_BY_KIND = {
    ValueKind.ESTIMATE: "Open squares are estimates from a sample, and not joined or averaged with exact values. "
    "A bar, where there is one, is a standard error.",
    ValueKind.PARTIAL: f"Open triangles are partial. {SUMMIT_COUNT_CAVEAT} "
    "They are not joined or averaged with other values.",
}
_MAX_LARGE_MARKER_COUNT = 60
_REPLICATE_ALPHA = 0.45
_MEAN_LINE_WIDTH_BY_KIND = {ValueKind.EXACT: 1.5, ValueKind.ESTIMATE: 0.7, ValueKind.PARTIAL: 0.7}
_CATEGORY_WIDTH = 0.5
"""The lines of one category are spread over this width, so that their points do not overlap."""
_MAX_LABEL_LENGTH = 24
_MAX_CATEGORY_LABEL_COUNT = 40
_MAX_HORIZONTAL_LABEL_CHARACTERS = 60
_MIN_LOG_AXIS_RATIO = 100
_MAX_LOG_AXIS_MEDIAN = 0.1
"""The x axis is logarithmic if its values span that ratio, and their median is below this share of the largest."""
_MAX_CAPTION_NAME_COUNT = 30


class SweepLine(NamedTuple):
    """The landscapes of one colour. ``plot`` and the report both draw these."""

    label: str
    """Empty if there is only one line."""
    line_style: style.LineStyle
    points_by_x: dict[float, list[tuple[str, Measurement]]]
    """The name and the value of each landscape, in ascending order of x."""
    means_by_kind: dict[ValueKind, list[float]]
    """The series, each of one kind of value, with a mean for each x. NaN breaks a series."""

    @property
    def has_replicates(self) -> bool:
        """Whether some x has several landscapes."""
        return any(len(points) > 1 for points in self.points_by_x.values())


def list_sweep_lines(data: SweepData) -> list[SweepLine]:
    """Group the points of ``data`` into lines, and compute their means."""
    points_by_line = defaultdict(list)
    for point in sorted(data.points, key=lambda point: [*map(get_value_sort_key, point.line_values)]):
        points_by_line[point.line_values].append(point)
    line_count = len(points_by_line)
    lines = []
    for line_index, (line_values, points) in enumerate(points_by_line.items()):
        x_offset = 0 if data.layout.is_numeric else _CATEGORY_WIDTH * ((line_index + 0.5) / line_count - 0.5)
        points_by_x: dict[float, list[tuple[str, Measurement]]] = {}
        for point in sorted(points, key=lambda point: point.position):
            named_measurements = points_by_x.setdefault(point.position + x_offset, [])
            if point.measurement is not None:
                named_measurements.append((point.name, point.measurement))
        means_by_kind = _compute_means_by_kind(list(points_by_x.values()))
        label = ""
        if line_count > 1:
            label = f"{data.layout.legend_title} = {', '.join(map(truncate_label, line_values))}"
        lines.append(SweepLine(label, _get_line_style(line_index, line_count), points_by_x, means_by_kind))
    return lines


def draw_sweep(data: SweepData, user_axes: Axes | None) -> Drawing:
    """Draw the metric against the tag, with one line for each group of landscapes.

    Raises:
        FigureUnavailableError: If no landscape has a value.
    """
    measurements = [point.measurement for point in data.points if point.measurement is not None]
    if not measurements:
        raise FigureUnavailableError(f"No landscape has a value of {data.metric}. {format_omitted_landscapes(data)}")

    figure, axes = style.prepare_axes(user_axes, height=3.6)
    lines = list_sweep_lines(data)
    legend_entries: list[tuple[Artist, str]] = []
    for line in lines:
        _draw_line(axes, line, data.layout.is_numeric)
        if line.label:
            handle = Line2D([], [], color=line.line_style.colour, linestyle=line.line_style.dashes)
            if not data.layout.is_numeric:
                handle = Line2D([], [], color=line.line_style.colour, linestyle="", marker="o")
            legend_entries.append((handle, line.label))
    has_replicates = any(line.has_replicates for line in lines)

    kinds = list_value_kinds(data)
    if kinds != [ValueKind.EXACT]:
        legend_entries += [(_create_marker_handle(kind), kind.value) for kind in kinds]
    if legend_entries:
        handles, labels = zip(*legend_entries, strict=True)
        style.add_side_legend(axes, handles, labels=labels)
    _configure_x_axis(axes, data.layout)
    axes.set_ylabel(f"{data.metric} (each landscape, and the mean)" if has_replicates else data.metric)
    if all(measurement.value.is_integer() for measurement in measurements):
        axes.yaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    if data.omission_by_name:
        landscape_count = len(measurements) + len(data.omission_by_name)
        title = f"{len(data.omission_by_name):,} of {landscape_count:,} landscapes omitted"
        axes.set_title(title, loc="left", fontsize=8, color=style.DARK_GREY)
    return Drawing(figure, format_sweep_caption(data, lines))


def list_value_kinds(data: SweepData) -> list[ValueKind]:
    """Return the kinds of value that are drawn."""
    kinds = {point.measurement.kind for point in data.points if point.measurement is not None}
    return [kind for kind in ValueKind if kind in kinds]


def _draw_line(axes: Axes, line: SweepLine, is_numeric: bool) -> None:
    """Draw the landscapes of one line and their mean at each x."""
    has_replicates = line.has_replicates
    colour = line.line_style.colour
    x_values = list(line.points_by_x)
    for kind, means in line.means_by_kind.items():
        width = _MEAN_LINE_WIDTH_BY_KIND[kind]
        if is_numeric:
            axes.plot(x_values, means, color=colour, linestyle=line.line_style.dashes, linewidth=width)
        elif has_replicates:
            # Categories have no order, so their means are not joined.
            axes.plot(x_values, means, "_", color=colour, markersize=14, markeredgewidth=width)

    has_small_markers = has_replicates or len(line.points_by_x) > _MAX_LARGE_MARKER_COUNT
    for kind in ValueKind:
        coordinates = []
        for x, points in line.points_by_x.items():
            coordinates += [(x, item.value, item.stderr or 0) for _name, item in points if item.kind is kind]
        if not coordinates:
            continue
        xs, values, standard_errors = zip(*coordinates, strict=True)
        axes.errorbar(
            xs,
            values,
            yerr=standard_errors if kind is ValueKind.ESTIMATE else None,
            fmt=_MARKER_BY_KIND[kind],
            color=colour,
            markerfacecolor=colour if kind is ValueKind.EXACT else "white",
            markersize=3 if has_small_markers else 4.5,
            alpha=_REPLICATE_ALPHA if has_replicates else 1,
            elinewidth=0.8,
        )


def _compute_means_by_kind(point_groups: Sequence[Sequence[tuple[str, Measurement]]]) -> dict[ValueKind, list[float]]:
    """Compute the mean of each kind of value in each of ``point_groups``, or NaN where a group has none.

    Summits get a series only if there is no other.
    """
    means_by_kind: dict[ValueKind, list[float]] = {}
    for kind in ValueKind:
        value_groups = [[item.value for _name, item in points if item.kind is kind] for points in point_groups]
        if not any(value_groups) or (kind is ValueKind.PARTIAL and means_by_kind):
            continue
        means_by_kind[kind] = [fmean(values) if values else math.nan for values in value_groups]
    return means_by_kind


def _get_line_style(line_index: int, line_count: int) -> style.LineStyle:
    """Return dashes, and a colour of the categorical palette or, if that has too few, of viridis."""
    dashes = _DASH_PATTERNS[line_index % len(_DASH_PATTERNS)]
    if line_count <= len(_LINE_COLOURS):
        return style.LineStyle(_LINE_COLOURS[line_index], dashes)
    return style.LineStyle(colormaps["viridis"](_MAX_COLORMAP_FRACTION * line_index / (line_count - 1)), dashes)


def _create_marker_handle(kind: ValueKind) -> Line2D:
    """Create the legend's symbol for one kind of value."""
    face_colour = style.DARK_GREY if kind is ValueKind.EXACT else "white"
    return Line2D([], [], marker=_MARKER_BY_KIND[kind], linestyle="", color=style.DARK_GREY, mfc=face_colour)


def _configure_x_axis(axes: Axes, layout: SweepLayout) -> None:
    """Label the x axis, and make it categorical, logarithmic or linear."""
    positions = list(layout.position_by_value.values())
    axis_label = layout.x_key
    if not layout.is_numeric:
        tick_step = math.ceil(len(positions) / _MAX_CATEGORY_LABEL_COUNT)
        labels = [truncate_label(value) for value in layout.position_by_value][::tick_step]
        is_crowded = len(labels) * max(map(len, labels)) > _MAX_HORIZONTAL_LABEL_CHARACTERS
        axes.set_xticks(positions[::tick_step], labels, rotation=90 if is_crowded else 0, parse_math=False)
        axes.set_xlim(-0.5, len(positions) - 0.5)
    elif is_geometric(positions):
        axes.set_xscale("log")
        style.set_plain_log_ticks(axes.xaxis)
        axis_label += " (log scale)"
    elif all(position.is_integer() for position in positions):
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    axes.set_xlabel(axis_label)


def is_geometric(sorted_positions: Sequence[float]) -> bool:
    """Return whether a linear axis would crowd most of ``sorted_positions`` at its left end."""
    smallest = sorted_positions[0]
    largest = sorted_positions[-1]
    has_wide_range = smallest > 0 and largest >= _MIN_LOG_AXIS_RATIO * smallest
    return has_wide_range and median(sorted_positions) <= _MAX_LOG_AXIS_MEDIAN * largest


def truncate_label(text: str) -> str:
    """Return ``text``, with an ellipsis for its middle if it is too long for a label."""
    if len(text) <= _MAX_LABEL_LENGTH:
        return text
    half_length = _MAX_LABEL_LENGTH // 2
    return f"{text[:half_length]}…{text[-half_length:]}"


def format_sweep_caption(data: SweepData, lines: Sequence[SweepLine]) -> str:
    """Return what the figure shows, how its values were obtained, and what it omits."""
    layout = data.layout
    drawn_count = sum(point.measurement is not None for point in data.points)
    landscapes = format_plural(drawn_count, "landscape")
    sentences = [f"{data.metric} against {layout.x_key}, for {landscapes}.", f"{data.metric}: {data.definition}"]
    if layout.legend_title:
        sentences.append(f"Each colour is one value of {layout.legend_title}.")
    if any(line.has_replicates for line in lines):
        pooled_keys = ", ".join(layout.pooled_keys) or "the landscapes"
        sentences.append(f"Each point is one landscape, and a line is the mean over {pooled_keys}.")
    sentences += [_NOTE_BY_KIND[kind] for kind in list_value_kinds(data) if kind in _NOTE_BY_KIND]
    if data.stale_names:
        sentences.append(f"Stale: {format_name_list(data.stale_names, _MAX_CAPTION_NAME_COUNT)}.")
    sentences.append(format_omitted_landscapes(data, _MAX_CAPTION_NAME_COUNT))
    return " ".join(sentences).strip()


def format_omitted_landscapes(data: SweepData, max_name_count: int = 3) -> str:
    """Return the landscapes that are not drawn, by reason, or "" if there are none."""
    names_by_reason = defaultdict(list)
    for name, reason in data.omission_by_name.items():
        names_by_reason[reason.replace(f"'{name}'", "It")].append(name)
    return " ".join(
        f"Omitted: {format_name_list(names, max_name_count)}. {reason}" for reason, names in names_by_reason.items()
    )
