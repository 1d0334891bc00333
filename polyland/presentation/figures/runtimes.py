"""The figure ``runtimes``: the empirical runtime distribution of each search algorithm."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from polyland.analysis.search.runtimes import ALGORITHMS
from polyland.presentation.figures import style
from polyland.presentation.figures.style import Drawing, FigureUnavailableError, LineStyle
from polyland.presentation.number_formats import format_target
from polyland.presentation.report_data import ReportData

_QUANTILE_COUNT = 200

_BUILTIN_LINE_STYLES = (
    LineStyle(style.NEAR_BLACK, ":"),
    LineStyle(style.SKY_BLUE, "--"),
    LineStyle(style.ORANGE, "-"),
    LineStyle(style.GREEN, "-."),
    LineStyle(style.PURPLE, (0, (5, 1, 1, 1, 1, 1))),
)
"""In the order of ``ALGORITHMS``."""
_CUSTOM_LINE_STYLES = (
    LineStyle(style.VERMILION, "-"),
    LineStyle(style.BLUE, "-"),
    LineStyle(style.VERMILION, "--"),
    LineStyle(style.BLUE, ":"),
)
"""The user's own algorithms cycle through these."""


def draw_runtimes(report_data: ReportData, user_axes: Axes | None) -> Drawing:
    """Draw the share of each algorithm's runs that have reached the target, against the number of evaluations."""
    if not report_data.runtimes:
        raise FigureUnavailableError(f"'{report_data.snapshot.name}' has no search runs. Run polyland search first.")
    quantiles = np.arange(1, _QUANTILE_COUNT + 1) / _QUANTILE_COUNT
    rows, sql = report_data.unanalysed_queries.run_file(
        "report/success_evaluations", ["search_runs"], quantiles=quantiles.tolist()
    )
    evaluations_by_algorithm = {row["algorithm"]: row["evaluation_counts"] for row in rows}
    targets = {format_target(runtime.target) for runtime in report_data.runtimes}

    figure, axes = style.prepare_axes(user_axes, height=3.4)
    for line_index, runtime in enumerate(report_data.runtimes):
        evaluation_counts = evaluations_by_algorithm.get(runtime.algorithm, [])
        solved_shares = quantiles[: len(evaluation_counts)] * runtime.success_rate
        last_evaluation = runtime.budget or max(evaluation_counts, default=1)
        label = runtime.algorithm
        if len(targets) > 1:
            label += f", target {format_target(runtime.target)}"
        line_style = _get_line_style(runtime.algorithm, line_index)
        axes.step(
            [1, *evaluation_counts, last_evaluation],
            [0, *solved_shares, runtime.success_rate],
            where="post",
            label=label,
            color=line_style.colour,
            linestyle=line_style.dashes,
        )

    axes.set(xscale="log", xlabel="evaluations (log scale)", ylabel="runs that have met the target", ylim=(-0.02, 1.02))
    style.set_plain_log_ticks(axes.xaxis)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    lines = axes.get_lines()
    # With explicit labels, matplotlib also lists an algorithm whose name starts with an underscore.
    labels = [str(line.get_label()) for line in lines]
    style.add_side_legend(axes, lines, labels=labels, handlelength=3)

    caption = "Runtime distributions. Each line ends at its budget, and failed runs keep it below 100%."
    if len(targets) == 1:
        caption += f" The target is fitness {targets.pop()}."
    return Drawing(figure, caption, [sql])


def _get_line_style(algorithm: str, line_index: int) -> LineStyle:
    """Return the fixed style of a built-in algorithm, or a style chosen by ``line_index`` for any other."""
    if algorithm in ALGORITHMS:
        return _BUILTIN_LINE_STYLES[ALGORITHMS.index(algorithm)]
    return _CUSTOM_LINE_STYLES[line_index % len(_CUSTOM_LINE_STYLES)]
