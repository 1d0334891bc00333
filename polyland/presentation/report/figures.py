"""Chooses and renders the figures that suit a landscape."""

import io
from typing import NamedTuple

from matplotlib.figure import Figure

from polyland.presentation.figures import style
from polyland.presentation.figures.kinds import FIGURE_KINDS, GraphKind, append_caveats
from polyland.presentation.figures.style import FigureUnavailableError
from polyland.presentation.queries import format_view_query
from polyland.presentation.report.sections import FigureSection, Source
from polyland.presentation.report_data import ReportData

_MAX_HISTOGRAM_ODDS = 10**9
"""If optimal policies are rarer than one in this many, labelled bars replace the histogram."""
_MAX_WIDTH_INCHES = 5.2
_PHONE_WIDTH_INCHES = 3.4
"""At this width, the text of an image has about its nominal size on a phone."""
_MIN_AXES_WIDTH_INCHES = 1.5
_EMPTY_SVG_METADATA = dict.fromkeys(("Date", "Creator", "Format", "Type"))
"""Removes matplotlib's default metadata, so that a report is reproducible."""
_RELATED_VIEW_BY_KIND = {
    "map": "optimum",
    "policy": "optimum",
    "gradient": "optimum",
    "distance": "policies",
    "slice": "policies",
    "neutrality": "neutrality_profile",
    "distribution-log": "estimates",
}
"""For the figures that no SQL produces."""


class FigureSelection(NamedTuple):
    """The figures of a landscape, most informative first, and a sentence for each that has nothing to show."""

    sections: list[FigureSection]
    absence_notes: list[str]


def select_figures(report_data: ReportData, is_brief: bool) -> FigureSelection:
    """Render each figure that has something to show or, if ``is_brief``, only the first graph."""
    kinds, absence_notes = _list_suitable_kinds(report_data)
    sections: list[FigureSection] = []
    for kind in kinds:
        is_graph = isinstance(FIGURE_KINDS[kind], GraphKind)
        if is_brief and (sections or not is_graph):
            continue
        if kind == "map" and any(section.kind == "policy" for section in sections):
            continue
        try:
            sections.append(_render_figure(report_data, kind))
        except FigureUnavailableError as error:
            if is_graph:
                absence_notes.append(str(error))
    return FigureSelection(sections, list(dict.fromkeys(absence_notes)))


def _list_suitable_kinds(report_data: ReportData) -> tuple[list[str], list[str]]:
    """Return the kinds of figure to try, in order, and a sentence on those that would be a lone dot or a lone bar."""
    manifest = report_data.manifest
    sampled_kinds = []
    absence_notes = []
    if manifest.count_rows("sampled_optima") == 1:
        absence_notes.append("The sample found only one optimum, so there are no funnels to draw.")
    elif "sampled_lon" in manifest.details:
        sampled_kinds.append("sampled-funnels")
    closing_kinds = ["gradient", "policy", "map", "runtimes"]
    if not manifest.coverage.has_networks:
        return [*sampled_kinds, "neutrality", "distribution-log", *closing_kinds], absence_notes

    summary = report_data.summary
    if summary.level_count == 1 and not summary.below_floor_size:
        absence_notes.append("Every policy has the same fitness, so there is no distribution or graph to draw.")
        return closing_kinds, absence_notes
    is_optimum_rare = summary.best_size * _MAX_HISTOGRAM_ODDS < manifest.problem.size
    distribution = "histogram" if summary.is_binned and not is_optimum_rare else "distribution-log"

    qualifier = manifest.coverage.count_qualifier
    if summary.networks == 1:
        absence_notes.append(f"There is only one network{qualifier}, so there is no graph to draw.")
        kinds = [distribution]
    elif summary.lonns == 1:
        absence_notes.append(f"There is only one LONN{qualifier}, so there is no LON, funnel or barrier tree to draw.")
        kinds = [distribution, "networks"]
    elif manifest.floor is not None:
        kinds = ["barriers", distribution, "networks", "lon"]
    elif "lon_edges" in report_data.omissions:
        kinds = [distribution, "networks", "barriers", "lon", "funnels"]
    else:
        funnel_metric = report_data.metrics.rows_by_method["exact"].get("funnels")
        kinds = ["lon", distribution, "funnels", "barriers", "networks"]
        if funnel_metric is not None and (funnel_metric.value or 0) > 1:
            kinds = ["lon", "funnels", distribution, "barriers", "networks"]
    return ["slice", *kinds, *sampled_kinds, "distance", *closing_kinds], absence_notes


def _render_figure(report_data: ReportData, kind: str) -> FigureSection:
    """Build the view model of a graph, or draw any other figure as SVG."""
    figure_kind = FIGURE_KINDS[kind]
    if isinstance(figure_kind, GraphKind):
        graph = figure_kind.build(report_data)
        caption = append_caveats(graph.description, kind, report_data.manifest)
        source = Source(queries=graph.queries)
        return FigureSection(kind=kind, title=figure_kind.title, caption=caption, source=source, graph=graph)

    with style.use_default_style():
        drawing = figure_kind.draw(report_data, None)
        drawing.figure.set_figwidth(min(drawing.figure.get_figwidth(), _MAX_WIDTH_INCHES))
        svg = _encode_svg(drawing.figure)
        narrow_svg = _encode_narrow_svg(drawing.figure)
    source = Source(queries=drawing.queries)
    if not drawing.queries:
        query = format_view_query(report_data.name, _RELATED_VIEW_BY_KIND[kind])
        source = Source(queries=[query], note="This figure is computed outside SQL. The related rows are:")
    caption = append_caveats(drawing.caption, kind, report_data.manifest)
    return FigureSection(
        kind=kind, title=figure_kind.title, caption=caption, source=source, svg=svg, narrow_svg=narrow_svg
    )


def _encode_svg(figure: Figure) -> bytes:
    """Lay out ``figure``, and return it as SVG."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata=_EMPTY_SVG_METADATA)
    return buffer.getvalue()


def _encode_narrow_svg(figure: Figure) -> bytes:
    """Narrow the axes of a figure that is laid out, and return it as SVG, or b"" if they cannot be narrowed."""
    axes = figure.axes[0]
    spare_width = axes.get_position().width * figure.get_figwidth() - _MIN_AXES_WIDTH_INCHES
    if axes.get_aspect() != "auto" or spare_width <= 0:
        return b""
    figure.set_figwidth(max(_PHONE_WIDTH_INCHES, figure.get_figwidth() - spare_width))
    return _encode_svg(figure)
