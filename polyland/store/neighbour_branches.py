"""Builds the queries of the view ``neighbours``, which computes each pair from the records and the moves."""

from collections import defaultdict
from typing import Any

from polyland.spaces.space import Space
from polyland.store.catalog import LandscapeSnapshot
from polyland.store.database import build_scan_query, load_sql, quote_literal
from polyland.store.scans import build_literal_query, build_table_scan, prepend_ctes
from polyland.store.schema import VIEWS

_SPACE_COLUMNS = {
    "landscapes": "VARCHAR[]",
    "shifts": (
        "STRUCT(entry BIGINT, step BIGINT, first_digit BIGINT, last_digit BIGINT, "
        "alphabet VARCHAR, stride BIGINT, radix BIGINT)[]"
    ),
}


def build_neighbour_branches(snapshots: list[LandscapeSnapshot]) -> list[str]:
    """Return queries whose union is the rows of ``neighbours``. Each of ``snapshots`` must have records."""
    branches = []
    snapshots_by_key = defaultdict(list)
    for snapshot in snapshots:
        problem = snapshot.manifest.problem
        if problem.is_ranked:
            branches.append(_build_stored_pairs_query(snapshot))
        else:
            snapshots_by_key[problem.is_complete, problem.space.is_regular].append(snapshot)

    for (is_complete, is_regular), branch_snapshots in snapshots_by_key.items():
        predicate = "true" if is_regular else "is_move"
        branch = f"SELECT * EXCLUDE (is_move) FROM ({_build_moves_query(branch_snapshots)}) WHERE {predicate}"
        if not is_complete:
            records = build_table_scan(branch_snapshots, ["policies"], VIEWS["neighbours"].stored_columns)
            branch = prepend_ctes({"candidates": branch, "stored": records}, load_sql("views/neighbours_present"))
        branches.append(branch)
    return branches


def _build_moves_query(snapshots: list[LandscapeSnapshot]) -> str:
    """Return the query of every shift of a stored policy, whether or not it leads to a stored one."""
    names_by_space = defaultdict(list)
    paths = []
    pair_count = 0
    for snapshot in snapshots:
        space = snapshot.manifest.problem.space
        names_by_space[space].append(snapshot.name)
        paths += snapshot.get_paths("policies")
        pair_count += snapshot.manifest.count_rows("policies") * max(len(space.shifts), 1)
    space_rows = [{"landscapes": names, "shifts": _list_shifts(space)} for space, names in names_by_space.items()]
    ctes = {
        # The planner expects one move for each record. With the count of pairs, it does not build a hash table of them.
        "stored": build_scan_query(paths, VIEWS["neighbours"].stored_columns, pair_count),
        "spaces": f"SELECT landscapes, shifts FROM ({build_literal_query(space_rows, _SPACE_COLUMNS)})",
    }
    return prepend_ctes(ctes, load_sql("views/neighbours"))


def _list_shifts(space: Space) -> list[dict[str, Any]]:
    """Return the items of the column ``shifts``."""
    rows = []
    for shift in space.shifts:
        entry = shift.entry
        entry_columns = {
            "alphabet": space.alphabets[entry],
            "stride": space.strides[entry],
            "radix": space.radices[entry],
        }
        rows.append(shift._asdict() | entry_columns)
    return rows


def _build_stored_pairs_query(snapshot: LandscapeSnapshot) -> str:
    """Return the query for a table that is too large to index, and so stores its pairs."""
    pair_columns = {"policy_index": "BIGINT", "neighbour_index": "BIGINT"}
    ctes = {
        "pairs": build_table_scan([snapshot], ["neighbours"], pair_columns),
        "records": build_table_scan([snapshot], ["policies"], VIEWS["policies"].stored_columns),
    }
    query = prepend_ctes(ctes, load_sql("views/neighbours_stored"))
    return f"SELECT * REPLACE ({quote_literal(snapshot.name)} AS landscape) FROM ({query})"
