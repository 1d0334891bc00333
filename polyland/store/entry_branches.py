"""Builds the queries of the view ``entries``, from runs of members or from patterns, whichever is less work."""

import math
from typing import Any

from polyland.store.catalog import LandscapeSnapshot
from polyland.store.database import LANDSCAPE_FROM_FILE_NAME, escape_path, load_sql, quote_literal
from polyland.store.scans import build_empty_query, build_literal_query, build_table_scan, prepend_ctes, union_queries
from polyland.store.schema import VIEWS

_MAX_SHARED_BRANCH_WORK = 1 << 20
"""A landscape with more work gets a branch of its own, which any filter on ``landscape`` can drop."""
_SPACE_COLUMNS = {
    "length": "BIGINT",
    "alphabets": "VARCHAR[]",
    "strides": "BIGINT[]",
    "block_size": "BIGINT",
    "sign": "BIGINT",
    "has_every_fitness": "BOOLEAN",
    "labels": "VARCHAR[][]",
}
_NETWORK_COLUMNS = {"network": "BIGINT", "fitness": "DOUBLE", "is_global": "BOOLEAN"}


def build_entry_branches(snapshots: list[LandscapeSnapshot]) -> list[str]:
    """Return queries whose union is the rows of ``entries``. Each of ``snapshots`` must have networks."""
    branches = []
    small_snapshots = []
    for snapshot in snapshots:
        if min(_count_run_work(snapshot), _count_pattern_work(snapshot)) <= _MAX_SHARED_BRANCH_WORK:
            small_snapshots.append(snapshot)
            continue
        name = quote_literal(snapshot.name)
        branches.append(f"SELECT * REPLACE ({name} AS landscape) FROM ({_build_branch([snapshot])})")
    if small_snapshots:
        branches.append(_build_branch(small_snapshots))
    return branches


def _count_run_work(snapshot: LandscapeSnapshot) -> float:
    """Return the rows that the computation from runs reads, or infinity if it does not apply."""
    manifest = snapshot.manifest
    if not manifest.has_records or manifest.problem.is_ranked:
        return math.inf
    return manifest.count_rows("members" if manifest.floor is None else "policies")


def _count_pattern_work(snapshot: LandscapeSnapshot) -> float:
    """Return the letters that the computation from patterns reads, or infinity if it does not apply."""
    manifest = snapshot.manifest
    if manifest.problem.is_ranked:
        return manifest.count_rows("policies") * manifest.problem.length
    # Only the records of a summit have the fitness of the policies below the floor.
    needs_records = manifest.has_records and manifest.floor is not None
    if needs_records or "behaviours" not in manifest.tables:
        return math.inf
    return manifest.count_rows("behaviours") * manifest.problem.length


def _build_branch(snapshots: list[LandscapeSnapshot]) -> str:
    """Return the query of the rows of ``snapshots``."""
    run_snapshots = []
    pattern_snapshots = []
    space_rows = []
    for snapshot in snapshots:
        space_row = _build_space_row(snapshot)
        if _count_run_work(snapshot) < _count_pattern_work(snapshot):
            run_snapshots.append(snapshot)
            space_row |= _describe_indices(snapshot)
        else:
            pattern_snapshots.append(snapshot)
        space_rows.append(space_row)

    totals_queries = []
    if run_snapshots:
        totals_queries.append(_build_run_totals(run_snapshots))
    if pattern_snapshots:
        totals_queries.append(_build_pattern_totals(pattern_snapshots))
    ctes = {
        "spaces": build_literal_query(space_rows, _SPACE_COLUMNS),
        "models": _build_model_scan(snapshots),
        "letters": load_sql("entries/letters"),
        "totals": union_queries(totals_queries),
    }
    return prepend_ctes(ctes, load_sql("views/entries"))


def _build_space_row(snapshot: LandscapeSnapshot) -> dict[str, Any]:
    """Return a landscape's row of the CTE ``spaces``. ``alphabets`` has one item if all entries have the same."""
    manifest = snapshot.manifest
    problem = manifest.problem
    return {
        "landscape": snapshot.name,
        "length": problem.length,
        "alphabets": problem.space.alphabet.split(" "),
        "sign": problem.sign,
        "has_every_fitness": manifest.floor is None or manifest.has_records,
        "labels": problem.labels,
    }


def _describe_indices(snapshot: LandscapeSnapshot) -> dict[str, Any]:
    """Return the columns of ``spaces`` that the computation from runs needs."""
    space = snapshot.manifest.problem.space
    return {"strides": space.strides, "block_size": space.get_aligned_block_size(math.isqrt(space.size))}


def _build_model_scan(snapshots: list[LandscapeSnapshot]) -> str:
    """Return a query with the JSON text of each stored model. A filter on ``landscape`` prunes the files."""
    paths = []
    for snapshot in snapshots:
        paths += [escape_path(path) for path in snapshot.get_paths("environment")]
    if not paths:
        return build_empty_query({"content": "VARCHAR"})
    return f"SELECT {LANDSCAPE_FROM_FILE_NAME} AS landscape, content FROM read_text({quote_literal(paths)})"


def _build_run_totals(snapshots: list[LandscapeSnapshot]) -> str:
    """Return the query of the totals by entry and letter, for landscapes with indexed records."""
    summits = [snapshot for snapshot in snapshots if snapshot.manifest.floor is not None]
    ctes = {
        "stored_networks": build_table_scan(snapshots, ["networks"], _NETWORK_COLUMNS),
        "stored_members": build_table_scan(snapshots, ["members"], VIEWS["members"].stored_columns),
        "summit_records": build_table_scan(summits, ["policies"], VIEWS["policies"].stored_columns),
        "runs": load_sql("entries/runs"),
    }
    return prepend_ctes(ctes, load_sql("entries/run_totals"))


def _build_pattern_totals(snapshots: list[LandscapeSnapshot]) -> str:
    """Return the query of the totals by entry and letter, for landscapes with behaviours or with ranked records."""
    ranked_snapshots = [snapshot for snapshot in snapshots if snapshot.manifest.problem.is_ranked]
    ctes = {
        "stored_networks": build_table_scan(snapshots, ["networks"], _NETWORK_COLUMNS),
        "stored_behaviours": build_table_scan(snapshots, ["behaviours"], VIEWS["behaviours"].columns),
        "ranked_records": build_table_scan(ranked_snapshots, ["policies"], VIEWS["policies"].stored_columns),
        "patterns": load_sql("entries/patterns"),
    }
    return prepend_ctes(ctes, load_sql("entries/pattern_totals"))
