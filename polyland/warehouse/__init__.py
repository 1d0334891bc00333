"""The Python API for a directory of landscapes. The CLI commands are thin calls into it."""

import os
from collections.abc import Mapping, Sequence

from polyland.errors import SettingError, format_option
from polyland.landscape import Landscape
from polyland.warehouse.analysis_methods import AnalysisMethods
from polyland.warehouse.ingest_methods import IngestMethods
from polyland.warehouse.query_methods import QueryMethods
lazy from polyland.store import management
lazy from polyland.store.writing import remove_landscape


class Warehouse(IngestMethods, AnalysisMethods, QueryMethods):
    """The landscapes that are stored in one directory.

    Args:
        path: The directory. The default is $POLYLAND_WAREHOUSE or, if that is not set, ./warehouse.
        workers: The number of threads, for DuckDB too. The default is all cores.
        memory_limit: DuckDB's memory limit, such as "2GB".
        progress: The progress reporter, such as ``polyland.bars``.
        limits: The size limits and task sizes.

    >>> warehouse.ingest("vacuum").name in warehouse
    True
    >>> warehouse.sql("SELECT fitness, size FROM networks WHERE is_lonn").fetchall()
    [(3.0, 243.0)]
    """

    def tag(
        self, names: str | Sequence[str], tags: Mapping[str, object] | None = None, *, remove: str | Sequence[str] = ()
    ) -> None:
        """Set and remove tags of the landscapes that match ``names``. Their other tags stay.

        Args:
            names: One or several names or patterns.
            tags: The value by key. A number is stored as its text.
            remove: The key of one tag to remove, or of several.
        """
        removed_keys = [remove] if isinstance(remove, str) else remove
        management.tag_landscapes(self._catalog, self._match_names(names), tags, removed_keys, self._resources.progress)

    def rename(self, old: str, new: str) -> Landscape:
        """Give the landscape ``old`` the unused name ``new``, atomically, and return it."""
        management.rename_landscape(self._catalog, old, new, self._resources.progress)
        return self._create_landscape(new)

    def copy(
        self, names: str | Sequence[str], to: Warehouse | str | os.PathLike[str], *, replace: bool = False
    ) -> None:
        """Copy the landscapes that match ``names`` to another warehouse. Each appears there completely, or not at all.

        Args:
            names: One or several names or patterns.
            to: The other warehouse, or its directory.
            replace: Whether a different landscape of the same name may be replaced there.
        """
        if not to:
            raise SettingError(f"{format_option('to')} must name a warehouse, not {to!r}.", "to")
        target = to if isinstance(to, Warehouse) else Warehouse(to, limits=self._resources.limits)
        management.copy_landscapes(
            self._catalog, target._catalog, self._match_names(names), replace, self._resources.progress
        )

    def remove(self, name: str) -> None:
        """Delete the landscape ``name``. A pattern is not expanded: ``names`` does that.

        Raises:
            StoreError: If it is not stored.
        """
        remove_landscape(self._catalog, name, self._resources.progress)
