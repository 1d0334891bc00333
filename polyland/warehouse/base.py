"""The state of a ``Warehouse``, and the access to its landscapes by name."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from polyland.errors import SettingError
from polyland.execution.progress import Progress, ignore_progress
from polyland.execution.resources import Resources
from polyland.landscape import Landscape
from polyland.limits import DEFAULT_LIMITS, Limits
from polyland.store.catalog import Catalog
from polyland.store.database import SharedConnection
from polyland.validation import validate_type

_DEFAULT_PATH = "warehouse"


class WarehouseBase:
    """What every group of methods needs. ``Warehouse`` documents the arguments."""

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        workers: int | None = None,
        memory_limit: str | None = None,
        progress: Progress = ignore_progress,
        limits: Limits = DEFAULT_LIMITS,
    ) -> None:
        path = path or os.environ.get("POLYLAND_WAREHOUSE") or _DEFAULT_PATH
        self.path = Path(os.path.expanduser(path)).resolve()
        self._catalog = Catalog(self.path, limits)
        self._resources = Resources(workers=workers, memory_limit=memory_limit, progress=progress, limits=limits)
        self._shared_connection = SharedConnection(self.path, self._resources)

    def __repr__(self) -> str:
        return f"Warehouse({str(self.path)!r})"

    def names(self, *patterns: str) -> list[str]:
        """Return the names of the stored landscapes, including unreadable ones.

        Args:
            *patterns: Names, or patterns with ``*`` and ``?``. With none, every landscape is listed.

        Raises:
            StoreError: If one of ``patterns`` matches no landscape.
        """
        if patterns:
            return self._catalog.match_names(patterns)
        return [entry.name for entry in self._catalog.list_entries()]

    def __contains__(self, name: str) -> bool:
        return self._catalog.find_entry(name) is not None

    def __getitem__(self, name: str) -> Landscape:
        return self._create_landscape(self._catalog.get_snapshot(name).name)

    def _create_landscape(self, name: str) -> Landscape:
        """Create the handle of the stored landscape ``name``."""
        return Landscape(self._catalog, self._resources, self._shared_connection, name)

    def _match_names(self, names: str | Sequence[str]) -> list[str]:
        """Return the stored landscapes that one or several names or patterns select."""
        if isinstance(names, str):
            names = [names]
        validate_type("names", names, Iterable, "a name, a pattern or a list of those")
        matching_names = self._catalog.match_names(names)
        if not matching_names:
            raise SettingError("names must hold at least one landscape.", "names")
        return matching_names
