"""Analyses the structure of a stored landscape, and publishes the results."""

import time

from polyland.analysis.structure.analysis import UNFINISHED_REASON, StructureAnalysis
from polyland.execution.pool import open_thread_pool
from polyland.execution.resources import Resources
from polyland.pipeline import publishing
from polyland.store import writing
from polyland.store.artifacts import ANALYSE
from polyland.store.catalog import Catalog, LandscapeSnapshot
from polyland.store.database import acquire_connection
from polyland.store.details import AnalyseDetails
from polyland.store.files import Stage


def analyse_landscape(catalog: Catalog, resources: Resources, name: str, escape_distance: int) -> LandscapeSnapshot:
    """Compute and publish the graph of networks, the basins, the LONs and the metrics of the landscape ``name``.

    The finished results are published as the analysis proceeds, and when it is interrupted.

    Returns:
        The landscape as published.

    Raises:
        StoreError: If the landscape is not stored, or has only estimates.
    """
    with publishing.edit_landscape(catalog, name, resources.progress) as (snapshot, stage):
        snapshot.manifest.coverage.require_networks(name)
        max_edge_count = _count_max_edges(snapshot)
        publisher = None
        try:
            with (
                open_thread_pool(resources) as pool,
                acquire_connection(stage.scratch_directory, resources, max_edge_count) as connection,
            ):
                analysis = StructureAnalysis(snapshot, stage, pool, resources, connection, escape_distance)
                publisher = _AnalysisPublisher(analysis, snapshot, stage, escape_distance)
                analysis.run(publisher.publish_if_due)
        except KeyboardInterrupt:
            if publisher is not None:
                publisher.publish_unfinished_analysis()
            raise
        return publisher.publish_results()


class _AnalysisPublisher:
    """Publishes the finished results of ``analysis``. Those of an unfinished one never replace more results."""

    def __init__(
        self, analysis: StructureAnalysis, snapshot: LandscapeSnapshot, stage: Stage, escape_distance: int
    ) -> None:
        self._analysis = analysis
        self._snapshot = snapshot
        self._stage = stage
        self._escape_distance = escape_distance
        self._last_publication_time = time.monotonic()

    def publish_if_due(self) -> None:
        """Publish the finished results, unless they would take less time to compute again than is worth saving."""
        if time.monotonic() - self._last_publication_time >= self._stage.limits.analysis_checkpoint_seconds:
            self.publish_unfinished_analysis()

    def publish_unfinished_analysis(self) -> None:
        """Publish the finished results, if there are more of them than are stored."""
        manifest = self._snapshot.manifest
        stored_unfinished_count = self._analysis.result_count
        if ANALYSE.marker_table in manifest.tables:
            stored_unfinished_count = manifest.details["analyse"].get("unfinished_count", 0)
        if len(self._analysis.unfinished_results) < stored_unfinished_count:
            self.publish_results()

    def publish_results(self) -> LandscapeSnapshot:
        """Replace the stored analysis by the finished results, and return the landscape as published."""
        analysis = self._analysis
        manifest = self._snapshot.manifest
        omission_reasons = dict.fromkeys(analysis.unfinished_results, UNFINISHED_REASON) | analysis.omission_reasons
        details = AnalyseDetails(
            with_records=manifest.has_records,
            # The manifest is stored with sorted keys, and the returned snapshot must have the order of a later read.
            left_out=dict(sorted(omission_reasons.items())),
            escape_distance=self._escape_distance,
            unfinished_count=len(analysis.unfinished_results),
        )
        self._stage.scratch_directory.mkdir(exist_ok=True)
        manifest = manifest.remove_tables(*ANALYSE.tables)
        manifest = manifest.add_tables(analysis.stage_tables(), {"analyse": details})
        manifest = manifest.mark_current(ANALYSE.name)
        self._snapshot = writing.publish_manifest(self._snapshot.name, self._stage, manifest)
        # Publishing deletes the scratch directory.
        self._stage.scratch_directory.mkdir(exist_ok=True)
        self._last_publication_time = time.monotonic()
        return self._snapshot


def _count_max_edges(snapshot: LandscapeSnapshot) -> int:
    """Return a bound on the edges that the analysis loads into SQL, with their duplicates."""
    manifest = snapshot.manifest
    if manifest.has_records:
        return manifest.count_rows("policies") * manifest.problem.space.degree
    return manifest.count_rows("behaviours") ** 2
