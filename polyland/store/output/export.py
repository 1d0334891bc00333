"""Copies one landscape's views to a Parquet or CSV file each."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from polyland.execution.progress import Progress
from polyland.store.catalog import LandscapeSnapshot
from polyland.store.database import Connection
from polyland.store.output.new_files import FileWriter, write_new_files
from polyland.store.output.plan import ExportPlan
from polyland.store.output.table_files import ROW_GROUP_SIZE, configure_connection, convert_to_csv_cells, write_parquet


class ExportResult(NamedTuple):
    """What an export wrote."""

    files: list[Path]
    """One path for each view: a file or, in a dataset, a directory."""
    notes: list[str]
    """What was omitted, and how to get it."""


def export_views(
    connection: Connection,
    snapshot: LandscapeSnapshot,
    directory: Path,
    file_format: str,
    requested_views: Sequence[str],
    progress: Progress,
) -> ExportResult:
    """Write one new file per view, and always that of ``landscapes``.

    Args:
        connection: A dedicated connection. Its views and settings are changed.
        snapshot: The landscape.
        directory: The output directory.
        file_format: ``parquet`` or ``csv``.
        requested_views: If empty, all views that the landscape has, except very large ones.
        progress: Counts the files.
    """
    plan = ExportPlan(connection, [snapshot], requested_views)
    configure_connection(connection, file_format)
    writers: dict[str, FileWriter] = {}
    for view_name in plan.snapshots_by_view:
        writers[f"{view_name}.{file_format}"] = partial(_write_view, plan, view_name, file_format)
    return ExportResult(write_new_files(directory, writers, progress), plan.notes)


def _write_view(plan: ExportPlan, view_name: str, file_format: str, path: Path) -> None:
    """Write the view of the plan's only landscape."""
    (batch,) = plan.iterate_batches(view_name)
    if file_format == "csv":
        convert_to_csv_cells(batch.relation).write_csv(str(path))
        return
    reader = batch.relation.to_arrow_reader(ROW_GROUP_SIZE)
    write_parquet(path, reader.schema, reader, plan.build_footer(view_name, batch.snapshots[0]))
