"""Builds the tables that a notebook displays for a warehouse and for a landscape."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from polyland.analysis.partial_summary import PartialSummary
from polyland.analysis.summary import Summary
from polyland.presentation import formatting
from polyland.presentation.view_models.table import Table
from polyland.presentation.view_models.tables import build_overview_table
from polyland.store.catalog import LandscapeSnapshot

MAX_NOTEBOOK_LANDSCAPES = 20


def build_warehouse_table(title: str, overview_rows: Sequence[tuple[Any, ...]], landscape_count: int) -> Table:
    """Build the list of a warehouse's first ``MAX_NOTEBOOK_LANDSCAPES`` landscapes.

    Args:
        title: The title of the table.
        overview_rows: The first rows of ``Warehouse.overview``. If there are more than the limit, the table ends
            with the number of landscapes that it omits.
        landscape_count: The number of landscapes in the warehouse.
    """
    table = build_overview_table(overview_rows[:MAX_NOTEBOOK_LANDSCAPES])
    rows = list(table.rows)
    if len(overview_rows) > MAX_NOTEBOOK_LANDSCAPES:
        rows.append([f"and {landscape_count - MAX_NOTEBOOK_LANDSCAPES:,} more"])
    return replace(table, title=title, rows=rows)


def build_landscape_table(snapshot: LandscapeSnapshot, summary: Summary | PartialSummary) -> Table:
    """Build a table of (label, text) rows, with no headers, that describes a landscape.

    Args:
        snapshot: The landscape.
        summary: Its summary.
    """
    manifest = snapshot.manifest
    rows = [("problem", formatting.format_problem_summary(manifest))]
    if manifest.tags:
        rows.append(("tags", formatting.format_tags(manifest.tags)))
    rows.extend(summary.get_repr_fields().items())
    if isinstance(summary, PartialSummary):
        notes = formatting.list_estimate_notes(manifest)
    else:
        notes = formatting.list_notes(manifest, summary)
    if snapshot.staleness_message:
        notes.append(snapshot.staleness_message)
    rows.extend(("", note) for note in notes)
    return Table(title=snapshot.name, headers=(), rows=rows)
