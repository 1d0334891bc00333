"""The methods of ``Warehouse`` that analyse or draw several stored landscapes."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from polyland.defaults import DEFAULT_BUDGET, DEFAULT_ESCAPE_DISTANCE, DEFAULT_RUNS
from polyland.store.catalog import retry_on_concurrent_write
from polyland.store.database import Relation
from polyland.validation import validate_escape_distance
from polyland.warehouse.base import WarehouseBase
lazy from polyland.analysis.comparison.overlap import compare_landscapes
lazy from polyland.analysis.search.runner import SearchOptions
lazy from polyland.pipeline.stored_batch import (
    AnalysisOutcome,
    SearchOutcome,
    analyse_batch,
    search_batch,
    verify_batch,
)
lazy from polyland.pipeline.verify import VerificationResult
lazy from polyland.presentation.output import (
    SWEEP_KIND,
    draw_sweep_figure,
    reject_foreign_options,
    validate_figure_kind,
)
lazy from polyland.presentation.sweep_data import SweepRequest


class AnalysisMethods(WarehouseBase):
    """Analyses, searches, compares, draws and verifies landscapes."""

    def analyse(
        self, names: str | Sequence[str], *, escape_distance: int = DEFAULT_ESCAPE_DISTANCE
    ) -> list[AnalysisOutcome]:
        """Run ``Landscape.analyse`` on the landscapes that match ``names``. A failure does not stop the others.

        Returns:
            One outcome for each landscape, in order: its ``name``, and its ``omissions`` or the ``error``.
        """
        distance = validate_escape_distance(escape_distance)
        return analyse_batch(self._catalog, self._resources, self._match_names(names), distance)

    def search(
        self,
        names: str | Sequence[str],
        algorithm: str | Sequence[str] = (),
        *,
        runs: int = DEFAULT_RUNS,
        budget: int = DEFAULT_BUDGET,
        seed: int = 0,
        target: float | None = None,
    ) -> list[SearchOutcome]:
        """Run ``Landscape.search`` on the landscapes that match ``names``. A failure does not stop the others.

        Returns:
            One outcome for each landscape, in order: its ``name``, and its ``runtimes`` or the ``error``.
        """
        algorithms = [algorithm] if isinstance(algorithm, str) else algorithm
        options = SearchOptions(algorithms=algorithms, runs=runs, budget=budget, seed=seed, target=target)
        return search_batch(self._catalog, self._resources, self._match_names(names), options)

    @retry_on_concurrent_write
    def compare(self, a: str, b: str) -> Relation:
        """Count the policies that each pair of networks shares, for the landscapes ``a`` and ``b`` on one space."""
        first_snapshot = self._catalog.get_snapshot(a)
        second_snapshot = self._catalog.get_snapshot(b)
        overlap_table = compare_landscapes(first_snapshot, second_snapshot, self._resources)
        return self._shared_connection.get_connection().from_arrow(overlap_table)

    def plot(
        self,
        names: str | Sequence[str],
        kind: str,
        path: str | os.PathLike[str] | None = None,
        *,
        tag: str | None = None,
        metric: str | None = None,
        by: str | None = None,
        ax: Any = None,
        policy: object = None,
    ) -> Any:
        """Draw the figure ``sweep`` of several landscapes, or any other figure of one, analysing first if necessary.

        Args:
            names: One or several names or patterns.
            kind: ``sweep``, or a kind of ``Landscape.plot``.
            path: A PNG, SVG or PDF file to write.
            tag: The tag on the x axis of ``sweep``. The default is the only one that varies.
            metric: The metric on its y axis. The default is ``lonns``.
            by: The tag whose values each get a line, or "" for one line. The default is every other tag that varies,
                except replicates such as ``seed``.
            ax: The matplotlib axes to draw on. The default is a new figure.
            policy: As for ``Landscape.plot``.

        Returns:
            ``path`` as a ``Path`` or, without a path, the matplotlib figure, whose ``caption`` describes it.
        """
        kind = validate_figure_kind(kind)
        matching_names = self._match_names(names)
        reject_foreign_options(kind, len(matching_names), tag=tag, metric=metric, by=by, policy=policy)
        if kind != SWEEP_KIND:
            return self[matching_names[0]].plot(kind, path, ax=ax, policy=policy)
        output_path = None if path is None else Path(path)
        request = SweepRequest(names=matching_names, metric=metric, x_key=tag, line_key=by)
        figure = draw_sweep_figure(self._catalog, self._resources, request, output_path, ax)
        return figure if output_path is None else output_path

    def report(self, names: str | Sequence[str], path: str | os.PathLike[str]) -> Path:
        """Analyse the landscapes that match ``names``, write one offline HTML page to ``path``, and return the path.

        Raises:
            SettingError: If ``names`` is empty.
        """
        first_landscape, *other_landscapes = [self[name] for name in self._match_names(names)]
        return first_landscape.report(path, *other_landscapes)

    def verify(self, name: str | Sequence[str] | None = None) -> list[VerificationResult]:
        """Check the files against their hashes and one route against the other, and return the results.

        Args:
            name: One or several names or patterns. The default is every landscape.

        Returns:
            One result for each landscape.

        Raises:
            StoreError: If ``name`` is not stored.
        """
        names = self.names() if name is None else self._match_names(name)
        return verify_batch(self._catalog, self._resources, names)
