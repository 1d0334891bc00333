"""The figures of the fitness distribution: ``distribution``, ``plateaus``, ``histogram`` and ``distribution-log``."""

import math
from collections.abc import Sequence
from itertools import batched
from typing import NamedTuple, override

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter
from matplotlib.typing import ColorType

from polyland.analysis.summary import BIN_COUNT, MAX_UNBINNED_LEVELS, DistributionBin, EstimatedBin, read_estimated_bins
from polyland.errors import format_option
from polyland.presentation.figures import style
from polyland.presentation.figures.style import Drawing, FigureUnavailableError
from polyland.presentation.number_formats import (
    BELOW_FLOOR_LABEL,
    MIN_LOG10_PERCENT_SHARE,
    format_count_share,
    format_distinct_numbers,
    format_estimated_share,
    format_readable_share,
)
from polyland.presentation.queries import format_query
from polyland.presentation.report_data import ReportData
from polyland.store.coverage import Coverage
from polyland.store.manifest import Manifest

_MIN_WEDGE_SHARE = 0.008
_MIN_BAND_WIDTH = 0.03
"""The minimum difference between the sides of two consecutive plateaus, as a fraction of the outer side."""
_MAX_TOTAL_BAND_WIDENING = 0.5
"""With many plateaus, the minimum band width shrinks so that the minimum widths sum to this fraction."""
_HISTOGRAM_BIN_COUNT = 60
_MIN_RELATIVE_FITNESS_RANGE = 1e-12
"""A histogram treats the fitness as constant if its range is at most this fraction of its magnitude."""
_MAX_LINEAR_HEIGHT_RATIO = 1000
"""A histogram has a logarithmic axis if its tallest bar exceeds this multiple of its shortest."""
_MIN_LOG_BAR_LENGTH = 0.3
"""In powers of ten."""
_MIN_RELATIVE_BAR_LENGTH = 0.03
"""As a fraction of the axis, which may span hundreds of powers of ten."""
_SHARE_LABEL_TICK_SPACES = 3
"""The width of a label such as "1 in 1,000,000", in multiples of what matplotlib allows for a label."""


class _Category(NamedTuple):
    """A level or a bin of the distribution, as one wedge, plateau or bar."""

    fitness_label: str
    outcome: str
    share: float
    log10_share: float
    """Finite even where ``share`` underflows to 0."""
    share_label: str
    interval: list[float] | None
    """The bounds of an estimated share's 95% confidence interval, if it has one."""

    @classmethod
    def from_size(cls, fitness_label: str, outcome: str, size: int, policy_count: int) -> _Category:
        """Create the category of exactly ``size`` of ``policy_count`` policies."""
        return cls(
            fitness_label=fitness_label,
            outcome=outcome,
            share=size / policy_count,
            log10_share=math.log10(size) - math.log10(policy_count),
            share_label=format_count_share(size, policy_count),
            interval=None,
        )

    @classmethod
    def from_estimate(cls, fitness_label: str, fitness_bin: EstimatedBin) -> _Category:
        """Create the category of an estimated bin whose share is positive."""
        return cls(
            fitness_label=fitness_label,
            outcome=fitness_bin.outcome,
            share=fitness_bin.share,
            log10_share=math.log10(fitness_bin.share),
            share_label=format_estimated_share(fitness_bin.share),
            interval=fitness_bin.interval,
        )


class _ShareLocator(MaxNLocator):
    """Chooses as many ticks as fit on the axis, given that a share's label is long."""

    @override
    def __call__(self) -> Sequence[float]:
        assert self.axis is not None
        self.set_params(nbins=max(1, self.axis.get_tick_space() // _SHARE_LABEL_TICK_SPACES))
        return super().__call__()


def draw_pie_chart(report_data: ReportData, user_axes: Axes | None) -> Drawing:
    """Draw the shares as a pie chart, like the paper's Figure 5. A wedge too narrow to see is widened."""
    categories = _list_categories(report_data)
    colours = _list_category_colours(categories)
    is_widened = [category.share < _MIN_WEDGE_SHARE for category in categories]
    wedge_shares = [max(category.share, _MIN_WEDGE_SHARE) for category in categories]

    figure, axes = _prepare_axes_with_legend(user_axes, categories, colours, is_widened)
    axes.pie(wedge_shares, colors=colours, startangle=90, counterclock=False, radius=1.2)
    axes.set_anchor("E")
    notes = _format_caption_notes(categories, report_data.manifest)
    return Drawing(figure, f"The share of policies at each fitness, clockwise from the best.{notes}")


def draw_plateaus(report_data: ReportData, user_axes: Axes | None) -> Drawing:
    """Draw the shares as concentric squares, like the paper's Figure 7. A band too narrow to see is widened."""
    categories = _list_categories(report_data)
    colours = _list_category_colours(categories)
    # Each square's area is the share of the levels at least as good, so its visible band has its own level's area.
    cumulative_shares = np.cumsum([category.share for category in categories])
    band_widths = np.diff(np.sqrt(cumulative_shares), prepend=0)
    min_band_width = min(_MIN_BAND_WIDTH, _MAX_TOTAL_BAND_WIDENING / len(categories))
    is_widened = (band_widths < min_band_width).tolist()
    sides = np.cumsum(np.maximum(band_widths, min_band_width))
    sides = sides / sides[-1]

    figure, axes = _prepare_axes_with_legend(user_axes, categories, colours, is_widened)
    # The largest square is drawn first, so that the smaller ones cover it.
    for side, colour in zip(sides[::-1], colours[::-1], strict=True):
        corner = 0.5 - side / 2
        axes.add_patch(Rectangle((corner, corner), side, side, facecolor=colour, linewidth=0))
    axes.set(xlim=(0, 1), ylim=(0, 1), aspect="equal", anchor="E")
    axes.set_axis_off()
    notes = _format_caption_notes(categories, report_data.manifest)
    caption = f"Plateaus, the best in the middle. Areas are shares; the nesting does not show adjacency.{notes}"
    return Drawing(figure, caption)


def draw_histogram(report_data: ReportData, user_axes: Axes | None) -> Drawing:
    """Draw the shares in equal-width bins of fitness."""
    _require_distribution(report_data)
    fitness, shares, sql = report_data.read_fitness_shares()
    is_finite = np.isfinite(fitness)
    if not is_finite.any():
        raise FigureUnavailableError(style.INFINITE_FITNESS_MESSAGE)
    fitness = fitness[is_finite]
    shares = shares[is_finite]
    if not shares.any():
        raise FigureUnavailableError("The shares are too small for floats. The figure distribution-log shows them.")

    if np.ptp(fitness) > _MIN_RELATIVE_FITNESS_RANGE * abs(fitness).max():
        fitness_range = (fitness.min(), fitness.max())
        heights, bin_edges = np.histogram(fitness, _HISTOGRAM_BIN_COUNT, fitness_range, weights=shares)
        left_edges = bin_edges[:-1]
    else:
        # The range cannot be split into bins. So the bins are computed around 0, and then shifted to the fitness.
        heights, bin_edges = np.histogram(np.zeros_like(fitness), _HISTOGRAM_BIN_COUNT, weights=shares)
        left_edges = bin_edges[:-1] + fitness[0]
    is_log_scale = bool(heights.max() > _MAX_LINEAR_HEIGHT_RATIO * heights[heights > 0].min())

    figure, axes = style.prepare_axes(user_axes, height=3.2)
    axes.bar(left_edges, heights, np.diff(bin_edges), align="edge", color=style.BLUE, log=is_log_scale)
    axes.yaxis.set(major_formatter=FuncFormatter(_format_share_tick), minor_formatter=NullFormatter())
    axes.set(xlabel="fitness", ylabel="share of policies (log scale)" if is_log_scale else "share of policies")
    note = _format_estimate_note(report_data.manifest.coverage)
    if not is_finite.all():
        note += " Policies of infinite fitness are omitted."
    return Drawing(
        figure, f"The share of policies in each of {_HISTOGRAM_BIN_COUNT} equal bins of fitness.{note}", [sql]
    )


def draw_log_bars(report_data: ReportData, user_axes: Axes | None) -> Drawing:
    """Draw the shares as horizontal bars on a logarithmic scale, with the confidence intervals of estimates."""
    categories = _list_categories(report_data)
    figure, axes = style.prepare_axes(user_axes, height=max(2.2, 0.21 * len(categories) + 1.1))
    # Logarithms are plotted on a linear axis, since a share may underflow a float.
    min_log10_share = min(category.log10_share for category in categories)
    min_bar_length = max(_MIN_LOG_BAR_LENGTH, -_MIN_RELATIVE_BAR_LENGTH * min_log10_share)
    axis_minimum = math.floor(min_log10_share - min_bar_length)
    for row, category in enumerate(categories):
        _draw_log_bar(axes, row, category, axis_minimum)

    axes.set_yticks(range(len(categories)), [category.fitness_label for category in categories])
    axes.xaxis.set_major_locator(_ShareLocator(integer=True))
    axes.xaxis.set_major_formatter(FuncFormatter(_format_log_share_tick))
    axes.set(
        xlim=(axis_minimum, 0),
        ylim=(len(categories) - 0.4, -0.6),
        xlabel="share of policies (log scale)",
        ylabel="fitness",
    )
    outcomes = dict.fromkeys(category.outcome for category in categories)
    handles = [Patch(color=style.OUTCOME_COLOURS[outcome], label=outcome) for outcome in outcomes]
    style.add_top_legend(axes, handles=handles, ncols=2, fontsize=8, borderaxespad=0.2)

    notes = _format_caption_notes(categories, report_data.manifest)
    if any(category.interval for category in categories):
        notes += " Lines are 95% intervals, where there were enough effective samples."
    return Drawing(
        figure, f"The share of policies at each fitness, on a log scale.{notes}", _list_bin_queries(report_data)
    )


def _draw_log_bar(axes: Axes, row: int, category: _Category, axis_minimum: int) -> None:
    """Draw one bar from ``axis_minimum``, its confidence interval if it has one, and its share to their right."""
    bar_length = category.log10_share - axis_minimum
    axes.barh(row, bar_length, left=axis_minimum, color=style.OUTCOME_COLOURS[category.outcome], height=0.7)
    label_x = category.log10_share
    if category.interval:
        low, high = (_compute_clipped_log10(bound, axis_minimum) for bound in category.interval)
        axes.plot([low, high], [row, row], color=style.NEAR_BLACK, linewidth=1, marker="|", markersize=4)
        label_x = high
    axes.annotate(
        category.share_label,
        xy=(label_x, row),
        xytext=(4, 0),
        textcoords="offset points",
        va="center",
        fontsize=8,
        annotation_clip=False,
    )


def _compute_clipped_log10(share: float, minimum: int) -> float:
    """Return the base-10 logarithm of ``share``, which may be 0, but no less than ``minimum``."""
    if not share:
        return minimum
    return max(math.log10(share), minimum)


def _format_share_tick(share: float, _tick_index: int | None) -> str:
    """Format a share, which may be 0."""
    return _format_log_share_tick(math.log10(share), None) if share > 0 else "0%"


def _format_log_share_tick(log10_share: float, _tick_index: int | None) -> str:
    """Format the base-10 logarithm of a share."""
    if log10_share < MIN_LOG10_PERCENT_SHARE:
        return format_readable_share(log10_share)
    return f"{10 ** (log10_share + 2):.3g}%"


def _require_distribution(report_data: ReportData) -> None:
    """Raise FigureUnavailableError if the landscape has neither an exact nor an estimated distribution."""
    coverage = report_data.manifest.coverage
    if coverage.kind == "sampled-lon":
        raise FigureUnavailableError(
            f"'{report_data.name}' has only a sampled LON, which the figure 'sampled-funnels' draws. "
            f"Sampling with {format_option('samples')} estimates the distribution."
        )
    if not coverage.has_distribution:
        raise FigureUnavailableError(
            f"'{report_data.name}' has only a best policy and a bound. Sample or ingest the problem."
        )


def _list_bin_queries(report_data: ReportData) -> list[str]:
    """Return the SQL with which the summary reads the bins. The bins of a sample are in its manifest instead."""
    manifest = report_data.manifest
    if not manifest.coverage.has_networks:
        return []
    bin_count = BIN_COUNT if manifest.count_rows("distribution") > MAX_UNBINNED_LEVELS else None
    return [format_query(report_data.name, "summary/bins", ["distribution"], bin_count=bin_count)]


def _list_fitness_labels(bins: Sequence[DistributionBin | EstimatedBin]) -> list[str]:
    """Return the fitness or the range of each bin, with the digits that tell all their bounds apart."""
    bounds = [bound for fitness_bin in bins for bound in (fitness_bin.lowest, fitness_bin.highest)]
    label_pairs = batched(format_distinct_numbers(bounds), 2, strict=True)
    return [lowest if lowest == highest else f"{lowest} to {highest}" for lowest, highest in label_pairs]


def _list_categories(report_data: ReportData) -> list[_Category]:
    """Return the levels or bins, best first. For a summit, the last category is the policies below the floor."""
    _require_distribution(report_data)
    manifest = report_data.manifest
    if not manifest.coverage.has_networks:
        estimated_bins = [fitness_bin for fitness_bin in read_estimated_bins(manifest) if fitness_bin.share]
        return list(map(_Category.from_estimate, _list_fitness_labels(estimated_bins), estimated_bins, strict=True))

    summary = report_data.summary
    policy_count = manifest.problem.size
    categories = []
    for fitness_label, fitness_bin in zip(_list_fitness_labels(summary.bins), summary.bins, strict=True):
        categories.append(_Category.from_size(fitness_label, fitness_bin.outcome, fitness_bin.size, policy_count))
    if summary.below_floor_size:
        categories.append(_Category.from_size(BELOW_FLOOR_LABEL, "below-floor", summary.below_floor_size, policy_count))
    return categories


def _list_category_colours(categories: Sequence[_Category]) -> list[ColorType]:
    """Return a colour for each category by its rank, or grey for the policies below a summit's floor."""
    if categories[-1].outcome == "below-floor":
        return [*style.list_rank_colours(len(categories) - 1), style.OUTCOME_COLOURS["below-floor"]]
    return style.list_rank_colours(len(categories))


def _prepare_axes_with_legend(
    user_axes: Axes | None, categories: Sequence[_Category], colours: Sequence[ColorType], is_widened: Sequence[bool]
) -> tuple[Figure, Axes]:
    """Return axes with a legend of ``categories``, in which an asterisk marks those drawn larger than their share."""
    figure, axes = style.prepare_axes(user_axes, height=max(3.4, 0.19 * len(categories) + 0.5))
    handles = []
    for category, colour, has_asterisk in zip(categories, colours, is_widened, strict=True):
        label = f"{category.fitness_label} ({category.outcome}): {category.share_label}"
        if has_asterisk:
            label += " *"
        handles.append(Patch(facecolor=colour, edgecolor="#666666", linewidth=0.4, label=label))
    title = "fitness: share of policies"
    if any(is_widened):
        title += "\n(* widened to be seen)"
    style.add_side_legend(axes, handles, title=title)
    return figure, axes


def _format_estimate_note(coverage: Coverage) -> str:
    """Return a caption's note on an estimated landscape, with a leading space, or "" for an exact one."""
    return "" if coverage.has_networks else f" Estimated. {coverage.warning_text}"


def _format_caption_notes(categories: Sequence[_Category], manifest: Manifest) -> str:
    """Return a caption's notes on estimation and on binning, each with a leading space."""
    notes = _format_estimate_note(manifest.coverage)
    if not manifest.coverage.has_networks and len(categories) < len(read_estimated_bins(manifest)):
        notes += " Values that were seen but are too rare to estimate are omitted."
    is_binned = any(" to " in category.fitness_label for category in categories)
    if is_binned:
        notes += " Fitness is binned."
    return notes
