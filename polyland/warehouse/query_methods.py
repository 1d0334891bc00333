"""The methods of ``Warehouse`` that run SQL or read its views."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from polyland.analysis.summary import query_overview
from polyland.repr_mixin import render_html_table
from polyland.store.catalog import retry_on_concurrent_write
from polyland.store.database import Connection, Relation, open_connection
from polyland.store.querying import saved_views, statements
from polyland.store.querying.runner import QueryRunner
from polyland.warehouse.base import WarehouseBase
lazy from polyland.presentation.metric_data import LandscapeMetrics, query_metrics, read_landscape_metrics
lazy from polyland.presentation.view_models.notebook import MAX_NOTEBOOK_LANDSCAPES, build_warehouse_table
lazy from polyland.store.output.dataset import export_dataset
lazy from polyland.store.output.export import ExportResult
lazy from polyland.store.querying.schema_script import build_schema_script


class QueryMethods(WarehouseBase):
    """Runs queries, keeps saved views, and gives the views to other tools."""

    def _repr_html_(self) -> str:
        """Render the first rows of the overview, for a notebook."""
        overview_rows = self.overview().limit(MAX_NOTEBOOK_LANDSCAPES + 1).fetchall()
        table = build_warehouse_table(repr(self), overview_rows, len(self.names()))
        return render_html_table(table.title, table.rows, table.headers)

    def connect(self) -> Connection:
        """Open an in-memory DuckDB connection with every view and macro, over the landscapes that are stored now."""
        runner = self.create_query_runner()
        runner.create_all_views()
        return runner.connection

    def create_query_runner(self) -> QueryRunner:
        """Create a runner of statements that share one new connection."""
        return QueryRunner(self._catalog, open_connection(self.path, self._resources))

    def sql(self, query: str, params: Mapping[str, object] | Sequence[object] | None = None) -> Relation:
        """Run DuckDB SQL over the views, and warn about each unknown landscape name that the query mentions.

        Args:
            query: One or more statements.
            params: The values of the named or positional parameters of the last statement.

        Returns:
            The result of the last statement.

        Raises:
            duckdb.Error: If the query is invalid.
        """
        if statements.is_single_select(query):
            runner = QueryRunner(self._catalog, self._shared_connection.get_connection())
        else:
            runner = self.create_query_runner()
        return runner.run_script(query, params)

    def save_view(self, name: str, query: str) -> None:
        """Keep one SELECT as the view ``name`` of the warehouse. It replaces a saved view of that name.

        Raises:
            SettingError: If ``name`` is invalid or reserved, or ``query`` is not one SELECT.
            duckdb.Error: If the query is invalid.
        """
        self.create_query_runner().save_view(name, query)

    def remove_view(self, name: str) -> None:
        """Delete the saved view ``name``.

        Raises:
            StoreError: If there is no such view.
        """
        saved_views.remove_view(self.path, name)

    def saved_views(self) -> dict[str, str]:
        """Return the query of each saved view, by name."""
        return saved_views.read_views(self.path)

    def schema(self) -> str:
        """Return an SQL script that creates the views and macros in any DuckDB client, over what is stored now."""
        return build_schema_script(self._catalog, self._resources)

    @retry_on_concurrent_write
    def overview(self, *patterns: str) -> Relation:
        """Return one row per landscape, with its counts of networks and LONNs. ``patterns`` are as for ``names``."""
        entries = self._catalog.list_entries()
        if patterns:
            selected_names = set(self.names(*patterns))
            entries = [entry for entry in entries if entry.name in selected_names]
        return query_overview(self._shared_connection.get_connection(), entries)

    @retry_on_concurrent_write
    def query_metrics(self, names: str | Sequence[str]) -> Relation:
        """Return the rows of the view ``metrics`` for the landscapes that match ``names``. Nothing is analysed."""
        snapshots = [self._catalog.get_snapshot(name) for name in self._match_names(names)]
        return query_metrics(open_connection(self.path, self._resources), snapshots)

    @retry_on_concurrent_write
    def read_metrics(self, names: str | Sequence[str]) -> list[LandscapeMetrics]:
        """Return the stored metrics of each landscape that matches ``names``. Nothing is analysed."""
        snapshots = [self._catalog.get_snapshot(name) for name in self._match_names(names)]
        with open_connection(self.path, self._resources) as connection:
            return read_landscape_metrics(connection, snapshots)

    def export(
        self,
        names: str | Sequence[str],
        folder: str | os.PathLike[str],
        format: str = "parquet",
        views: str | Sequence[str] = (),
    ) -> ExportResult:
        """Write several landscapes as one Hive-partitioned dataset for each view. No existing file is overwritten.

        Args:
            names: One or several names or patterns.
            folder: The output directory.
            format: ``parquet`` or ``csv``.
            views: The name of one view, or of several. The default is all that the landscapes have.
        """
        view_names = [views] if isinstance(views, str) else views
        return export_dataset(
            self._catalog, self._resources, self._match_names(names), Path(folder), format, view_names
        )
