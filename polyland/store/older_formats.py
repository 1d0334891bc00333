"""How the store reads what earlier formats wrote. Stored files are never rewritten.

| format | what it lacks                                                                                       |
|--------|-----------------------------------------------------------------------------------------------------|
| 1      | the manifest's ``versions``, ``floor`` and ingest counts; the column ``level``                      |
| 2      | the settings inside files of objective runs; some keys of the problem, which have defaults          |
| 3      | a sample's best policy where it proved no optimum; any landscape without networks or a sample       |
| 4      | the manifest's ``tags``                                                                             |
| 5      | the escape distance of an analysis; run-length encoded patterns                                     |
"""

from typing import Any

from polyland.store.database import load_sql
from polyland.store.details import SearchSettings
from polyland.store.versions import INITIAL_VERSION


def add_missing_manifest_keys(body: dict[str, Any]) -> dict[str, Any]:
    """Return the JSON body of a manifest with the keys that earlier formats lack."""
    return {"versions": {}, "floor": None, "tags": {}} | body


def has_level_column(ingest_version: int) -> bool:
    """Return whether an ingest of this version stored the networks and the distribution with their ``level``."""
    return ingest_version > INITIAL_VERSION


def add_level_column(scan_query: str, sign: int) -> str:
    """Return ``scan_query`` with ``level`` ranked from the fitness. ``sign`` is -1 if that is minimised, else 1."""
    return f"WITH files AS ({scan_query}), direction AS (SELECT {sign} AS sign) FROM ({load_sql('views/format_1')})"


def create_unknown_run_settings(run_count: int) -> SearchSettings:
    """Return the settings for a recovered file of objective runs in which format 2 stored none."""
    return {"runs": run_count, "budget": None, "seed": None, "target": None}
