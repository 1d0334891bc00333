"""Exports several landscapes as one Hive-partitioned dataset for each view.

A Parquet file lacks the column ``landscape``: pyarrow cannot merge it with the partition's, which is a dictionary.
A CSV file keeps it, since pandas and polars read no partition values for CSV.
"""

import re
import shutil
import warnings
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from polyland.errors import PolylandWarning, SettingError, StoreError
from polyland.execution.resources import Resources
from polyland.spaces.export_layout import PLACEHOLDER_NAME, TABLE_FORMATS, get_partition_path
from polyland.store.catalog import Catalog, LandscapeSnapshot, retry_on_concurrent_write
from polyland.store.database import open_connection
from polyland.store.output.entry_columns import build_landscape_index
from polyland.store.output.export import ExportResult
from polyland.store.output.new_files import FileWriter, write_new_files
from polyland.store.output.plan import ExportPlan, RowBatch, format_names
from polyland.store.output.table_files import ROW_GROUP_SIZE, configure_connection, convert_to_csv_cells, write_parquet
from polyland.validation import validate_choice

_TEXT_NAME_PATTERN = r"(?i)(?!(true|false|null|nan|inf|infinity|epoch)$)[^\W\d]"
"""Matches the start of a name that no reader takes for a number, a date or a boolean."""
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_MAX_FILE_NAME_BYTES = 255
_BATCH_KEY = "policies"
"""The column by which DuckDB splits a batch into CSV files. No view has it, and no entry column may."""


@retry_on_concurrent_write
def export_dataset(
    catalog: Catalog,
    resources: Resources,
    names: Sequence[str],
    directory: Path,
    file_format: str,
    requested_views: Sequence[str],
) -> ExportResult:
    """Write ``directory/VIEW/landscape=NAME/data.parquet``, or ``data.csv``, for each view and landscape.

    Args:
        catalog: The warehouse.
        resources: The limits for DuckDB, and the progress reporter.
        names: The landscapes.
        directory: The output directory.
        file_format: ``parquet`` or ``csv``.
        requested_views: If empty, all views that a landscape has, except very large ones.

    Raises:
        SettingError: If the format or a view is invalid.
        StoreError: If a landscape is unreadable, its name cannot be a partition, or an output path exists.
    """
    if str(file_format).lower() == "graphml":
        raise SettingError("GraphML has no dataset form. Export each landscape on its own, by its name.", "format")
    file_format = validate_choice("format", file_format, TABLE_FORMATS)
    for name in names:
        _validate_partition_name(name)
    snapshots = [catalog.get_snapshot(name) for name in names]
    with (
        open_connection(catalog.root, resources) as connection,
        # The views would repeat the caveats for each query. They are returned once, as notes.
        warnings.catch_warnings(action="ignore", category=PolylandWarning),
    ):
        plan = ExportPlan(connection, snapshots, requested_views)
        configure_connection(connection, file_format)
        writers: dict[str, FileWriter] = {}
        for view_name in plan.snapshots_by_view:
            if file_format == "csv":
                writers[view_name] = partial(_write_csv_view, plan, view_name)
            else:
                writers[view_name] = partial(_write_parquet_view, plan, view_name)
        paths = write_new_files(directory, writers, resources.progress)
    return ExportResult(paths, plan.notes + _list_caveats(snapshots))


def _validate_partition_name(name: str) -> None:
    """Raise StoreError if readers could not restore ``name`` from the name of a directory."""
    if name == _HIVE_NULL:
        raise StoreError(f"A dataset reads the name '{name}' as NULL. Rename the landscape, or export it on its own.")
    partition_directory = get_partition_path(Path(), name, "parquet").parent
    if len(partition_directory.name.encode()) > _MAX_FILE_NAME_BYTES:
        raise StoreError(f"'{name}' is too long to name a partition. Rename the landscape, or export it on its own.")


def _list_caveats(snapshots: list[LandscapeSnapshot]) -> list[str]:
    """Return notes on the landscapes whose rows are partial or stale."""
    notes = []
    summit_names = [snapshot.name for snapshot in snapshots if snapshot.manifest.floor is not None]
    if summit_names:
        notes.append(f"Only the summit, at landscapes.floor or better, is counted for {format_names(summit_names)}.")
    stale_names = [snapshot.name for snapshot in snapshots if snapshot.manifest.stale_artifact_names]
    if stale_names:
        notes.append(f"Some results of {format_names(stale_names)} are stale. The same ingest or sample redoes them.")
    return notes


def _create_partition(view_directory: Path, landscape_name: str, file_format: str) -> Path:
    """Create the directory of a partition, and return the path of its file."""
    path = get_partition_path(view_directory, landscape_name, file_format)
    path.parent.mkdir(parents=True)
    return path


def _write_parquet_view(plan: ExportPlan, view_name: str, view_directory: Path) -> None:
    """Write one Parquet file for each landscape that has the view, all with one schema."""
    for batch in plan.iterate_batches(view_name):
        reader = batch.relation.to_arrow_reader(ROW_GROUP_SIZE)
        schema = reader.schema.remove(0)
        rows_by_landscape: list[Iterable[pa.RecordBatch]]
        if len(batch.snapshots) == 1:
            rows_by_landscape = [(rows.remove_column(0) for rows in reader)]
        else:
            rows_by_landscape = _split_by_landscape(reader.read_all(), batch.snapshots)
        for snapshot, rows in zip(batch.snapshots, rows_by_landscape, strict=True):
            path = _create_partition(view_directory, snapshot.name, "parquet")
            write_parquet(path, schema, rows, plan.build_footer(view_name, snapshot))

    if not any(re.match(_TEXT_NAME_PATTERN, snapshot.name) for snapshot in plan.snapshots_by_view[view_name]):
        write_parquet(_create_partition(view_directory, PLACEHOLDER_NAME, "parquet"), schema, [], "null")


def _split_by_landscape(table: pa.Table, snapshots: list[LandscapeSnapshot]) -> list[Iterable[pa.RecordBatch]]:
    """Return the rows of each landscape in their order, without the column ``landscape``."""
    names = pa.array([snapshot.name for snapshot in snapshots])
    landscape_indices = pc.index_in(table["landscape"], names).to_numpy()
    sorted_table = table.remove_column(0).take(np.argsort(landscape_indices, kind="stable"))
    rows_by_landscape: list[Iterable[pa.RecordBatch]] = []
    offset = 0
    for row_count in np.bincount(landscape_indices, minlength=len(snapshots)).tolist():
        rows_by_landscape.append(sorted_table.slice(offset, row_count).to_batches())
        offset += row_count
    return rows_by_landscape


def _write_csv_view(plan: ExportPlan, view_name: str, view_directory: Path) -> None:
    """Write one CSV file for each landscape that has the view, all with one header."""
    for batch in plan.iterate_batches(view_name):
        paths = [_create_partition(view_directory, snapshot.name, "csv") for snapshot in batch.snapshots]
        if len(paths) == 1:
            convert_to_csv_cells(batch.relation).write_csv(str(paths[0]))
        else:
            _write_csv_batch(batch, paths, view_directory / "batch")


def _write_csv_batch(batch: RowBatch, paths: list[Path], scratch_directory: Path) -> None:
    """Write the rows of each landscape to its path, with one COPY statement whose files are then moved."""
    landscape_index = build_landscape_index([snapshot.name for snapshot in batch.snapshots])
    indexed_rows = batch.relation.project(f'*, {landscape_index} AS "{_BATCH_KEY}"')
    cells = convert_to_csv_cells(indexed_rows)
    cells.write_csv(str(scratch_directory), partition_by=[_BATCH_KEY])
    for file in scratch_directory.glob("*/*"):
        _, _, index = file.parent.name.rpartition("=")
        file.rename(paths[int(index)])
    shutil.rmtree(scratch_directory)
    for path in paths:
        if not path.exists():
            cells.limit(0).project(f'* EXCLUDE ("{_BATCH_KEY}")').write_csv(str(path))
