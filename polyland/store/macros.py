"""The statements that create the macros ``get_fitness`` and ``get_network``, and the internal views behind them."""

import math
from collections import defaultdict
from typing import Any

from polyland.store.catalog import LandscapeSnapshot
from polyland.store.database import load_sql
from polyland.store.scans import build_literal_query, build_table_scan, prepend_ctes, union_queries
from polyland.store.schema import MACRO_INPUT, VIEWS

_MIN_BLOCK_BITS = 6
_PART_BITS = 32


def build_macro_statements(snapshots: list[LandscapeSnapshot], first_branch: str) -> list[str]:
    """Return the statements that create the macros over ``snapshots``, each of which must have networks.

    Args:
        snapshots: The landscapes in which policies are looked up.
        first_branch: A query with the columns of ``MACRO_INPUT`` and no rows. Every call of a macro runs it.
    """
    record_snapshots = [snapshot for snapshot in snapshots if snapshot.manifest.has_records]
    ranked_snapshots = [snapshot for snapshot in record_snapshots if snapshot.manifest.problem.is_ranked]
    pattern_snapshots = [snapshot for snapshot in snapshots if not snapshot.manifest.has_records]
    space_rows = [_build_space_row(snapshot) for snapshot in snapshots]
    spaces = union_queries([first_branch, build_literal_query(space_rows, MACRO_INPUT.columns)])
    records = build_table_scan(record_snapshots, ["policies"], VIEWS["policies"].stored_columns)
    ranks = build_table_scan(ranked_snapshots, ["policies"], VIEWS["policies"].stored_columns)
    runs = build_table_scan(record_snapshots, ["members"], VIEWS["members"].stored_columns)
    record_key = "landscape AS stored_landscape, policy_index AS stored_index"
    query_by_view = {
        "spaces": f"SELECT * RENAME (landscape AS stored_landscape) FROM ({spaces})",
        "records": f"SELECT {record_key}, fitness AS stored_fitness FROM ({records})",
        "ranks": f"SELECT {record_key}, policy AS stored_policy FROM ({ranks})",
        "run_buckets": prepend_ctes({"stored": runs}, load_sql("macros/run_buckets")),
        "patterns": _build_patterns_query(pattern_snapshots),
        "pattern_blocks": load_sql("macros/pattern_blocks"),
    }
    statements = ["CREATE SCHEMA IF NOT EXISTS polyland"]
    for view_name, query in query_by_view.items():
        statements.append(f"CREATE OR REPLACE VIEW polyland.{view_name} AS {query}")
    statements.append(load_sql("macros/parse_policy"))
    statements.append(load_sql("macros/get_fitness"))
    statements.append(load_sql("macros/get_network"))
    return statements


def _build_space_row(snapshot: LandscapeSnapshot) -> dict[str, Any]:
    """Return a landscape's row of ``polyland.spaces``. It has strides only if its records are indexed."""
    manifest = snapshot.manifest
    space = manifest.problem.space
    is_indexed = manifest.has_records and not manifest.problem.is_ranked
    return {
        "landscape": snapshot.name,
        "stored_length": space.length,
        "stored_alphabets": space.alphabet.split(" "),
        "stored_strides": space.strides if is_indexed else None,
    }


def _build_patterns_query(snapshots: list[LandscapeSnapshot]) -> str:
    """Return the query of the behaviours, in blocks whose size is about the square root of their count."""
    snapshots_by_bits: dict[int, list[LandscapeSnapshot]] = defaultdict(list, {_MIN_BLOCK_BITS: []})
    for snapshot in snapshots:
        block_size = math.isqrt(snapshot.manifest.count_rows("behaviours"))
        snapshots_by_bits[max(_MIN_BLOCK_BITS, block_size.bit_length() - 1)].append(snapshot)
    branches = []
    for block_bits, branch_snapshots in snapshots_by_bits.items():
        scan = build_table_scan(branch_snapshots, ["behaviours"], VIEWS["behaviours"].columns, has_row_positions=True)
        branches.append(
            "SELECT landscape AS stored_landscape, pattern AS stored_pattern, fitness AS stored_fitness, "
            f"network AS stored_network, (file_part << {_PART_BITS}) + (file_row_number >> {block_bits}) "
            f"AS stored_block FROM ({scan})"
        )
    return union_queries(branches)
