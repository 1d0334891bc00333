"""Renders the report as one HTML page.

The templates escape all text. The page holds its first article as HTML. The other articles, the data of the graphs
and of the inspector, and BokehJS are compressed, and ``main.js`` expands them.
"""

import base64
import gzip
import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from importlib.metadata import distribution
from importlib.resources import files
from itertools import groupby
from typing import NamedTuple

import jinja2

from polyland.execution.resources import Resources
from polyland.pipeline.stored_batch import analyse_by_name, run_landscape_tasks
from polyland.presentation import formatting
from polyland.presentation.report.exploration import build_exploration
from polyland.presentation.report.figures import select_figures
from polyland.presentation.report.findings import build_findings
from polyland.presentation.report.overview import build_overview
from polyland.presentation.report.policy_maps import add_policy_maps
from polyland.presentation.report.sections import Json, Source, serialise_graph
from polyland.presentation.report.tables import build_reference_tables
from polyland.presentation.report_data import MAX_NODE_COUNT, ReportData
from polyland.presentation.view_models.table import Table
from polyland.store.catalog import Catalog, retry_on_concurrent_write

MAX_FULL_ARTICLE_COUNT = 6
"""With more landscapes, each gets a brief article."""
MAX_ARTICLE_COUNT = 400
"""With more landscapes, the page has only the overview."""

_TOTAL_BRIEF_NODE_COUNT = 4000
_SCRIPT_NAMES = ("dom.js", "tables.js", "graph.js", "inspector.js", "main.js")
_BOKEH_SCRIPT_PATHS = ("bokeh/server/static/js/bokeh.min.js", "bokeh/server/static/js/bokeh-api.min.js")
_COMPRESSION_LEVEL = 6
_POLICY_HEADERS = ("pattern", "smallest policy", "policy")
_MIN_WRAPPED_CELL_LENGTH = 32


class _Article(NamedTuple):
    """The HTML of one article, and the data that the scripts need for it."""

    html: str
    data: Json


def render_page(landscapes: Sequence[ReportData], signature: str) -> str:
    """Analyse the landscapes where necessary, and return the HTML of their report.

    Args:
        landscapes: One or more landscapes. The page opens on the only one, or on an overview of several.
        signature: The content of the page's ``generator`` meta element.
    """
    if len(landscapes) == 1:
        first_article = _render_landscape(landscapes[0], is_brief=False)
        other_articles = []
    else:
        other_articles = _render_landscapes(landscapes)
        first_article = _render_overview(landscapes, has_articles=bool(other_articles))
    payload = {"first": first_article.data, "landscapes": [article._asdict() for article in other_articles]}

    bokeh = distribution("bokeh")
    library = "\n".join(bokeh.locate_file(path).read_text(encoding="utf-8") for path in _BOKEH_SCRIPT_PATHS)
    has_graph = any(article.data["graphs"] for article in [first_article, *other_articles])
    return _render_template(
        "page.html",
        signature=signature,
        names=[landscape.name for landscape in landscapes],
        article=first_article.html,
        payload=_compress_text(json.dumps(payload, separators=(",", ":"), ensure_ascii=False, allow_nan=False)),
        library=_compress_text(library) if has_graph else "",
        library_version=bokeh.version,
        library_licence=bokeh.read_text("licenses/LICENSE.txt"),
        style=_read_resource("page.css"),
        script="\n".join(map(_read_resource, _SCRIPT_NAMES)),
    )


def _render_landscapes(landscapes: Sequence[ReportData]) -> list[_Article]:
    """Analyse the landscapes on all cores, and return their articles, or none if there are too many."""
    task = partial(_analyse_and_render, len(landscapes))
    articles = []
    for _root, group in groupby(landscapes, key=lambda landscape: landscape.catalog.root):
        first, *others = group
        names = [landscape.name for landscape in (first, *others)]
        for result in run_landscape_tasks(task, "Writing the report", first.catalog, first.resources, names):
            if result.error is not None:
                raise result.error
            if result.value is not None:
                articles.append(result.value)
    return articles


@retry_on_concurrent_write
def _analyse_and_render(landscape_count: int, catalog: Catalog, name: str, resources: Resources) -> _Article | None:
    """Analyse one of ``landscape_count`` landscapes, and return as much of its article as that count allows."""
    report_data = ReportData(catalog, name, resources)
    if landscape_count > MAX_ARTICLE_COUNT:
        if report_data.manifest.coverage.has_networks:
            analyse_by_name(catalog, name, resources)
        return None
    if landscape_count <= MAX_FULL_ARTICLE_COUNT:
        return _render_landscape(report_data, is_brief=False)
    max_node_count = min(MAX_NODE_COUNT, _TOTAL_BRIEF_NODE_COUNT // landscape_count)
    return _render_landscape(replace(report_data, max_node_count=max_node_count), is_brief=True)


def _render_landscape(report_data: ReportData, is_brief: bool) -> _Article:
    """Render the article of one landscape. A brief one has at most one figure, and fewer tables."""
    snapshot = report_data.analysed_snapshot
    manifest = snapshot.manifest
    figures = select_figures(report_data, is_brief)
    exploration = build_exploration(report_data, is_brief)
    policy_map = add_policy_maps(report_data, list(exploration.items.values()))
    html = _render_template(
        "landscape.html",
        name=snapshot.name,
        coverage=manifest.coverage,
        headline=formatting.format_problem_summary(manifest),
        tags=formatting.format_tags(manifest.tags),
        staleness_message=snapshot.staleness_message,
        is_brief=is_brief,
        findings=build_findings(report_data),
        figures=figures.sections,
        absence_notes=figures.absence_notes,
        tables=[*exploration.tables, *build_reference_tables(report_data, is_brief)],
        inspector_source=Source(queries=exploration.queries),
    )
    graphs = {section.kind: serialise_graph(section.graph) for section in figures.sections if section.graph}
    return _Article(html, {"graphs": graphs, "items": exploration.items, "map": policy_map})


def _render_overview(landscapes: Sequence[ReportData], has_articles: bool) -> _Article:
    """Render the comparison of analysed landscapes."""
    snapshots = [landscape.catalog.get_snapshot(landscape.name) for landscape in landscapes]
    overview = build_overview(snapshots, landscapes[0].resources)
    html = _render_template(
        "overview.html", overview=overview, has_articles=has_articles, max_article_count=MAX_ARTICLE_COUNT
    )
    return _Article(html, {"graphs": overview.charts, "names": [snapshot.name for snapshot in snapshots]})


def _render_template(template_name: str, **variables: object) -> str:
    """Render a template of this package."""
    return _get_environment().get_template(template_name).render(**variables)


@cache
def _get_environment() -> jinja2.Environment:
    """Return the Jinja environment, with autoescaping and the functions that the templates call."""
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_read_resource),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = _encode_base64
    environment.globals.update(list_column_classes=_list_column_classes, zip=zip)
    return environment


def _list_column_classes(table: Table) -> list[str]:
    """Return the CSS classes of the cells of each column of ``table``."""
    column_classes = []
    for index, header in enumerate(table.headers):
        class_names = []
        if header in _POLICY_HEADERS:
            class_names.append("policy")
        if header in table.numeric_headers:
            class_names.append("number")
        elif any(len(str(row[index])) >= _MIN_WRAPPED_CELL_LENGTH for row in table.rows):
            class_names.append("wrap")
        column_classes.append(" ".join(class_names))
    return column_classes


def _read_resource(file_name: str) -> str:
    """Return the text of a file of this package."""
    return files("polyland.presentation.html").joinpath(file_name).read_text(encoding="utf-8")


def _compress_text(text: str) -> str:
    """Return ``text`` as Base64 of reproducible gzip."""
    return _encode_base64(gzip.compress(text.encode(), _COMPRESSION_LEVEL, mtime=0))


def _encode_base64(content: bytes) -> str:
    """Return ``content`` as Base64 text."""
    return base64.b64encode(content).decode()
