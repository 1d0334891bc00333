"""Builds the queries that read a view's rows from stored files.

Landscapes share a branch if the same SQL reads them. That depends on the policy space, since a policy's text is
computed from its index.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from polyland.spaces.space import Space
from polyland.store import older_formats
from polyland.store.best_policy import find_searched_best_policy, find_stochastic_best_policy
from polyland.store.catalog import LandscapeSnapshot
from polyland.store.database import load_sql
from polyland.store.entry_branches import build_entry_branches
from polyland.store.manifest_branches import build_feature_branches, build_landscape_branches
from polyland.store.neighbour_branches import build_neighbour_branches
from polyland.store.policy_text import build_policy_expression
from polyland.store.scans import build_literal_query, build_table_scan, prepend_ctes
from polyland.store.schema import VIEWS

EXPAND_POWERS_FUNCTION = "polyland_expand_powers"
"""The function that ``sql/views/behaviours.sql`` calls. Whoever creates that view defines it."""

_MAX_SHARED_SPACE_ROWS = 1 << 14
"""A branch takes milliseconds to plan. So the spaces with at most this many rows share one, which is slower per row."""
_MAX_SMALL_BRANCH_COUNT = 4
"""This many of the largest spaces have their own branch, however few rows they have."""
_MAX_PLAIN_SIZE_DIGITS = 600
"""In a larger space, the sizes of behaviours may be stored as products of powers."""


class _BranchKey(NamedTuple):
    """All that the SQL of a branch depends on, apart from its landscapes."""

    has_indices: bool
    """Whether the rows hold policy indices, from which their text is computed."""
    space: Space | None
    """The space of those indices, or None for the branch that the spaces with few rows share."""
    level_sign: int
    """For files that lack the column ``level``: the sign of the fitness to rank by. Otherwise 0."""


def build_data_branches(view_name: str, snapshots: list[LandscapeSnapshot]) -> list[str]:
    """Return queries whose union is the view's rows. Each of ``snapshots`` must have rows in the view."""
    if not snapshots:
        return []
    if view_name in _BUILDER_BY_VIEW:
        return _BUILDER_BY_VIEW[view_name](snapshots)

    schema = VIEWS[view_name]
    branches = []
    for key, branch_snapshots in _group_snapshots(view_name, snapshots).items():
        branch = build_table_scan(branch_snapshots, schema.tables, schema.stored_columns or schema.columns)
        if key.level_sign:
            branch = older_formats.add_level_column(branch, key.level_sign)
        if schema.stored_columns or select_power_product_snapshots(view_name, branch_snapshots):
            branch = _derive_view_columns(view_name, branch, branch_snapshots if key.has_indices else [])
        branches.append(branch)
    return branches


def select_power_product_snapshots(view_name: str, snapshots: list[LandscapeSnapshot]) -> list[LandscapeSnapshot]:
    """Return the landscapes whose rows of the view may store a size such as ``4^9990``."""
    if view_name != "behaviours":
        return []
    return [snapshot for snapshot in snapshots if len(snapshot.manifest.problem.size_exact) > _MAX_PLAIN_SIZE_DIGITS]


def build_member_range_branch(snapshots: list[LandscapeSnapshot], index_ranges: Sequence[range]) -> str:
    """Return the rows of ``members`` in disjoint ranges of indices. The other runs are not expanded."""
    starts = ", ".join(str(indices.start) for indices in index_ranges)
    ends = ", ".join(str(indices.stop) for indices in index_ranges)
    ctes = {
        "runs": build_table_scan(snapshots, ["members"], VIEWS["members"].stored_columns),
        "ranges": f"SELECT unnest([{starts}]::BIGINT[]) AS range_start, unnest([{ends}]::BIGINT[]) AS range_end",
        "stored": load_sql("views/members_in_ranges"),
    }
    return prepend_ctes(ctes, load_sql("views/members"))


def _group_snapshots(view_name: str, snapshots: list[LandscapeSnapshot]) -> dict[_BranchKey, list[LandscapeSnapshot]]:
    """Return the landscapes of each branch of the view."""
    keys = [_get_branch_key(view_name, snapshot) for snapshot in snapshots]
    row_count_by_space: Counter[Space | None] = Counter()
    for key, snapshot in zip(keys, snapshots, strict=True):
        row_count_by_space[key.space] += snapshot.manifest.count_rows(view_name)
    largest_spaces = {space for space, _ in row_count_by_space.most_common(_MAX_SMALL_BRANCH_COUNT)}

    snapshots_by_key = defaultdict(list)
    for key, snapshot in zip(keys, snapshots, strict=True):
        has_own_branch = key.space in largest_spaces or row_count_by_space[key.space] > _MAX_SHARED_SPACE_ROWS
        snapshots_by_key[key if has_own_branch else key._replace(space=None)].append(snapshot)
    return snapshots_by_key


def _get_branch_key(view_name: str, snapshot: LandscapeSnapshot) -> _BranchKey:
    """Return the key of the branch that reads a landscape's rows of the view, if its space has its own."""
    manifest = snapshot.manifest
    problem = manifest.problem
    stored_columns = VIEWS[view_name].stored_columns
    has_indices = "policy_index" in stored_columns and manifest.has_records and not problem.is_ranked
    lacks_levels = "level" in stored_columns and not manifest.has_levels
    return _BranchKey(
        has_indices=has_indices,
        space=problem.space if has_indices else None,
        level_sign=problem.sign if lacks_levels else 0,
    )


def _derive_view_columns(view_name: str, scan_query: str, indexed_snapshots: list[LandscapeSnapshot]) -> str:
    """Return ``sql/views/<view_name>.sql`` over a scan, which has the policy indices of ``indexed_snapshots``."""
    space_by_landscape = {snapshot.name: snapshot.manifest.problem.space for snapshot in indexed_snapshots}
    stored_rows = f"SELECT *, {build_policy_expression(space_by_landscape)} AS policy_from_index FROM ({scan_query})"
    return prepend_ctes({"stored": stored_rows}, load_sql(f"views/{view_name}"))


def _build_optimum_branches(snapshots: list[LandscapeSnapshot]) -> list[str]:
    """Return the queries of the view ``optimum``: from the networks where there are any, and else from the manifest."""
    exact_snapshots = []
    searched_rows = []
    stochastic_rows = []
    for snapshot in snapshots:
        stochastic_best = find_stochastic_best_policy(snapshot.manifest)
        if stochastic_best is not None:
            stochastic_rows.append({"landscape": snapshot.name, **stochastic_best._asdict(), "is_stochastic": True})
        if snapshot.manifest.coverage.has_networks:
            exact_snapshots.append(snapshot)
            continue
        best = find_searched_best_policy(snapshot.manifest)
        assert best is not None
        searched_rows.append({"landscape": snapshot.name, **best._asdict(), "is_stochastic": False})

    branches = [build_literal_query(searched_rows, VIEWS["optimum"].columns)]
    for networks_branch in build_data_branches("networks", exact_snapshots):
        branches.append(prepend_ctes({"stored_networks": networks_branch}, load_sql("views/optimum")))
    if stochastic_rows:
        branches.append(build_literal_query(stochastic_rows, VIEWS["optimum"].columns))
    return branches


_BUILDER_BY_VIEW: dict[str, Callable[[list[LandscapeSnapshot]], list[str]]] = {
    "landscapes": build_landscape_branches,
    "features": build_feature_branches,
    "neighbours": build_neighbour_branches,
    "entries": build_entry_branches,
    "optimum": _build_optimum_branches,
}
"""The views that are more than the scan of one table."""
