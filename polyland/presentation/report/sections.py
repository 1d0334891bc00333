"""The parts of a report's articles. An article covers one landscape, or compares several."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from polyland.presentation.figures.graphs.model import Graph
from polyland.presentation.number_formats import format_number
from polyland.presentation.view_models.table import Table

type Json = dict[str, Any]

MANIFEST_NOTE = "This section is read from the landscape's manifest, outside SQL. The related rows are:"


@dataclass(frozen=True, kw_only=True)
class Source:
    """The SQL behind a section."""

    queries: Sequence[str]
    note: str = ""
    """Empty if ``queries`` produced the section. Else it says how they relate to it."""


@dataclass(frozen=True, kw_only=True)
class FigureSection:
    """An SVG image or, if ``svg`` is empty, an interactive graph."""

    kind: str
    title: str
    caption: str
    source: Source
    svg: bytes = b""
    narrow_svg: bytes = b""
    """The same image in a layout for a phone, or empty if it has none."""
    graph: Graph | None = None


@dataclass(frozen=True, kw_only=True)
class TableSection:
    """A table, whose rows may each select an item."""

    table: Table
    source: Source
    item_keys: Sequence[str] = ()
    """One for each row, such as ``network-3``, or none."""
    is_open: bool = False
    """Whether the section is expanded at first."""


@dataclass(frozen=True, kw_only=True)
class Findings:
    """What a reader sees first."""

    sentences: Sequence[str]
    statistics: Sequence[tuple[str, str]]
    """(label, value) pairs."""
    notes: Sequence[str]
    caveats: Sequence[str]
    """Those of ``notes`` that say that a result is partial or an estimate."""
    source: Source


@dataclass(kw_only=True)
class Exploration:
    """The tables of the items that a reader can select, and what the inspector shows of each."""

    tables: list[TableSection] = field(default_factory=list)
    items: dict[str, Json] = field(default_factory=dict)
    """By item key. Each has a ``title``, ``fields``, ``groups`` of related items, and a ``policy``."""
    queries: list[str] = field(default_factory=list)


def serialise_graph(graph: Graph) -> Json:
    """Return ``graph`` as the input of ``graph.js``."""
    nodes = [
        {
            "key": f"{graph.item_kind}-{node.number}",
            "number": node.number,
            "x": node.x,
            "y": node.y,
            "value": format_number(node.fitness),
            "area": round(node.area),
            "marker": node.symbol.marker,
            "colours": node.symbol.colours,
            "label": node.label,
        }
        for node in graph.nodes
    ]
    return {
        "itemKind": graph.item_kind,
        "nodes": nodes,
        "edges": graph.edges,
        "curvature": graph.curvature,
        "stems": graph.stems,
        "axis": graph.axis._asdict(),
        "legend": graph.legend,
        "notes": graph.notes,
    }
