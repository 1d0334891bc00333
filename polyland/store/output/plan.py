"""Decides which views of which landscapes an export holds, and builds the relations of their rows.

Small landscapes are read in batches, since a query takes longer to plan than one of them takes to read.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from polyland.errors import StoreError, format_option
from polyland.spaces.export_layout import CHECKSUM_COLUMN_NAME, ENTRY_NAMES_COLUMN_NAME, LEVEL_COLUMN_NAME
from polyland.store.catalog import LandscapeSnapshot
from polyland.store.coverage import SAMPLED_LON_CAVEAT
from polyland.store.database import Connection, Relation, load_sql, quote_literal, run_sql
from polyland.store.entry_names import read_entry_names
from polyland.store.manifest_branches import build_landscape_row
from polyland.store.output.entry_columns import (
    MAX_ENTRY_CELLS,
    MAX_ENTRY_COLUMNS,
    POLICY_COLUMN_BY_VIEW,
    EntryColumns,
    read_exported_entry_names,
)
from polyland.store.schema import RECORD_VIEWS, SAMPLED_LON_VIEWS, VIEWS
from polyland.store.view_availability import find_view_error, format_missing_view_message, has_view_rows
from polyland.store.views import create_landscape_views, create_views
from polyland.validation import validate_choice

MAX_DEFAULT_RECORDS = 1 << 28
"""A view that reads more records is exported only on request."""
_MAX_BATCH_ROWS = 1 << 19
_MAX_BATCH_LANDSCAPES = 250
_MAX_LISTED_NAMES = 10
_EXTRA_COLUMN_TYPES = {CHECKSUM_COLUMN_NAME: "DOUBLE", ENTRY_NAMES_COLUMN_NAME: "VARCHAR"}
"""The columns that ``landscapes`` gains if ``policies`` is exported. Ingest reads them."""


class RowBatch(NamedTuple):
    """The rows of one view for some landscapes. Those of several landscapes fit in memory."""

    snapshots: list[LandscapeSnapshot]
    relation: Relation


class ExportPlan:
    """The content of one export. The columns of a view are the same for all of its landscapes.

    Args:
        connection: A dedicated connection. Its views are replaced.
        snapshots: The landscapes.
        requested_views: If empty, all views that a landscape has, except very large ones.

    Attributes:
        snapshots_by_view: For each exported view: the landscapes that have rows in it.
        notes: What is omitted, and how to get it.

    Raises:
        StoreError: If no landscape has a requested view, or a stored file is corrupt.
    """

    def __init__(
        self, connection: Connection, snapshots: Sequence[LandscapeSnapshot], requested_views: Sequence[str]
    ) -> None:
        self._connection = connection
        self.notes: list[str] = []
        self.snapshots_by_view: dict[str, list[LandscapeSnapshot]] = {}
        view_names = [validate_choice("view", name, VIEWS) for name in requested_views]
        for view_name in dict.fromkeys(["landscapes", *(view_names or VIEWS)]):
            self._add_view(view_name, snapshots, is_requested=bool(view_names))

        if not self.snapshots_by_view.keys().isdisjoint(SAMPLED_LON_VIEWS):
            self.notes.append(SAMPLED_LON_CAVEAT)

        has_policy_column = any(view_name in self.snapshots_by_view for view_name in POLICY_COLUMN_BY_VIEW)
        self._entry_names_by_landscape = {}
        if has_policy_column:
            for snapshot in snapshots:
                self._entry_names_by_landscape[snapshot.name] = read_exported_entry_names(snapshot)
        self._entry_columns_by_view = {name: self._plan_entry_columns(name) for name in self.snapshots_by_view}

        self._checksum_by_landscape: dict[str, float] = {}
        self._names_with_levels: set[str] = set()
        for batch in _split_into_batches("policies", self.snapshots_by_view.get("policies", [])):
            self._create_views(batch, ["policies", "networks"])
            self._checksum_by_landscape.update(run_sql(connection, "export/fitness_checksum"))
            self._names_with_levels.update(name for (name,) in run_sql(connection, "export/shared_doubles"))

    def _add_view(self, view_name: str, snapshots: Sequence[LandscapeSnapshot], is_requested: bool) -> None:
        """Select the landscapes whose rows of the view are exported, and add a note on those that are omitted."""
        selected_snapshots = []
        names_without_rows = []
        oversized_names = []
        for snapshot in snapshots:
            if not has_view_rows(view_name, snapshot):
                names_without_rows.append(snapshot.name)
            elif not is_requested and _exceeds_default_export_size(view_name, snapshot):
                oversized_names.append(snapshot.name)
            else:
                selected_snapshots.append(snapshot)

        if names_without_rows:
            message = format_missing_view_message(view_name, names_without_rows)
            if selected_snapshots:
                self.notes.append(f"Omitted from {view_name}: {message}")
            elif is_requested:
                raise StoreError(message)
        if oversized_names:
            self.notes.append(
                f"{view_name} reads very many rows, and was omitted for {format_names(oversized_names)}. "
                f"{format_option('views', view_name)} exports it."
            )
        if selected_snapshots:
            self.snapshots_by_view[view_name] = selected_snapshots

    def _plan_entry_columns(self, view_name: str) -> EntryColumns:
        """Return the view's entry columns, and add a note on the landscapes that get none for their size."""
        entry_columns = EntryColumns(view_name, self.snapshots_by_view[view_name], self._entry_names_by_landscape)
        if entry_columns.omitted_names:
            self.notes.append(
                f"{view_name} has no column per entry for {format_names(entry_columns.omitted_names)}: the limits are "
                f"{MAX_ENTRY_COLUMNS} such columns, and {MAX_ENTRY_CELLS:,} values per landscape. "
                "The view entries names each letter."
            )
        return entry_columns

    def iterate_batches(self, view_name: str) -> Iterator[RowBatch]:
        """Yield the view's rows. A relation is valid until the next one is requested."""
        entry_columns = self._entry_columns_by_view[view_name]
        snapshots_by_query: dict[bool, list[LandscapeSnapshot]] = defaultdict(list)
        for snapshot in self.snapshots_by_view[view_name]:
            has_levels = view_name == "policies" and snapshot.name in self._names_with_levels
            snapshots_by_query[has_levels].append(snapshot)
        for snapshots in snapshots_by_query.values():
            for batch in _split_into_batches(view_name, snapshots):
                relation = self._query_view(view_name, batch)
                expressions = ["*", *entry_columns.build_expressions([snapshot.name for snapshot in batch])]
                yield RowBatch(batch, relation.project(", ".join(expressions)))

    def _query_view(self, view_name: str, snapshots: list[LandscapeSnapshot]) -> Relation:
        """Return the view's rows for one batch, with the extra columns that ingest reads."""
        if view_name == "policies" and snapshots[0].name in self._names_with_levels:
            self._create_views(snapshots, ["policies", "members", "networks"])
            return self._connection.sql(load_sql("export/policies_with_levels"))
        self._create_views(snapshots, [view_name])
        relation = self._connection.view(view_name)
        if view_name == "policies" and self._names_with_levels:
            return relation.project(f"*, NULL::BIGINT AS {LEVEL_COLUMN_NAME}")
        if view_name == "landscapes" and "policies" in self.snapshots_by_view:
            rows = [{"landscape": snapshot.name, **self._build_extra_fields(snapshot)} for snapshot in snapshots]
            structure = json.dumps([{"landscape": "VARCHAR"} | _EXTRA_COLUMN_TYPES])
            row_list = f"from_json({quote_literal(json.dumps(rows))}, {quote_literal(structure)})"
            return relation.join(self._connection.sql(f"SELECT unnest({row_list}, recursive := true)"), "landscape")
        return relation

    def _create_views(self, snapshots: list[LandscapeSnapshot], view_names: list[str]) -> None:
        """Create views over one batch. Raise StoreError if a file is corrupt, where a query would omit its rows."""
        if len(snapshots) == 1:
            create_landscape_views(self._connection, snapshots[0], view_names)
            return
        for view_name in view_names:
            for snapshot in snapshots:
                error = find_view_error(view_name, snapshot)
                if error:
                    raise StoreError(error)
            # The temporary view of an earlier batch would shadow the new one.
            self._connection.execute(f"DROP VIEW IF EXISTS temp.main.{view_name}")
        create_views(self._connection, snapshots, view_names)

    def _build_extra_fields(self, snapshot: LandscapeSnapshot) -> dict[str, Any]:
        """Return the landscape's values of ``_EXTRA_COLUMN_TYPES``."""
        entry_names = self._entry_names_by_landscape[snapshot.name]
        if not entry_names and snapshot.manifest.problem.retained_entries is not None:
            # The original positions get no columns, but must survive reading back.
            entry_names = read_entry_names(snapshot)
        checksum = self._checksum_by_landscape.get(snapshot.name)
        entry_names_json = None
        if checksum is not None and entry_names and not snapshot.manifest.problem.labels:
            entry_names_json = json.dumps([[observation, *actions] for observation, actions in entry_names])
        return {CHECKSUM_COLUMN_NAME: checksum, ENTRY_NAMES_COLUMN_NAME: entry_names_json}

    def build_footer(self, view_name: str, snapshot: LandscapeSnapshot) -> str:
        """Return the landscape's row of ``landscapes`` as JSON, for the metadata of a Parquet file of the view."""
        row = build_landscape_row(snapshot)
        del row["size"]  # It may be infinite, which JSON cannot express. size_exact remains.
        if view_name == "policies":
            row |= self._build_extra_fields(snapshot)
        return json.dumps(row)


def format_names(names: Sequence[str]) -> str:
    """Return the first few landscape names in quotes, and the count of the others."""
    text = ", ".join(f"'{name}'" for name in names[:_MAX_LISTED_NAMES])
    if len(names) > _MAX_LISTED_NAMES:
        text += f" and {len(names) - _MAX_LISTED_NAMES:,} more"
    return text


def _estimate_row_count(view_name: str, snapshot: LandscapeSnapshot) -> int:
    """Return the approximate number of rows that the landscape has in the view, or that a query of it reads."""
    manifest = snapshot.manifest
    problem = manifest.problem
    if view_name == "neighbours" and problem.is_ranked:
        return 2 * manifest.count_rows("neighbours")
    if view_name == "neighbours":
        return problem.size * problem.space.degree
    if view_name in RECORD_VIEWS:
        return problem.size
    return sum(manifest.count_rows(table) for table in VIEWS[view_name].tables)


def _exceeds_default_export_size(view_name: str, snapshot: LandscapeSnapshot) -> bool:
    """Return whether the landscape's rows of the view are exported only on request."""
    if view_name == "neighbours":
        return _estimate_row_count(view_name, snapshot) > snapshot.limits.max_default_export_neighbours
    manifest = snapshot.manifest
    has_complete_behaviours = "behaviours" in manifest.tables and manifest.floor is None
    reads_records = view_name in RECORD_VIEWS or (view_name == "entries" and not has_complete_behaviours)
    return reads_records and manifest.count_rows("policies") > MAX_DEFAULT_RECORDS


def _split_into_batches(view_name: str, snapshots: list[LandscapeSnapshot]) -> Iterator[list[LandscapeSnapshot]]:
    """Yield consecutive groups of landscapes with few rows in total. A large landscape is a group of its own."""
    batch: list[LandscapeSnapshot] = []
    batch_row_count = 0
    for snapshot in snapshots:
        row_count = _estimate_row_count(view_name, snapshot)
        is_full = len(batch) == _MAX_BATCH_LANDSCAPES or batch_row_count + row_count > _MAX_BATCH_ROWS
        if batch and is_full:
            yield batch
            batch = []
            batch_row_count = 0
        batch.append(snapshot)
        batch_row_count += row_count
    if batch:
        yield batch
