"""Restores a landscape's problem from its stored files alone, so that stale results can be recomputed."""

import numpy as np

from polyland.problems.description import NK_KIND
from polyland.problems.nk import NK
from polyland.problems.problem import Problem
from polyland.problems.table.problem import TableProblem
from polyland.readers.loader import LoadedSource
from polyland.spaces.names import WILD_TYPE_KEY
from polyland.store import parquet
from polyland.store.catalog import LandscapeSnapshot


def restore_source(snapshot: LandscapeSnapshot) -> LoadedSource | None:
    """Return the source of a stored landscape, or None if the original is needed, as for a problem defined by code."""
    problem: Problem | None
    if snapshot.manifest.problem.kind == "table":
        problem = _restore_table(snapshot)
    elif snapshot.manifest.problem.kind == NK_KIND:
        problem = NK.from_description(snapshot.manifest.problem)
    else:
        problem = snapshot.load_environment()
    if problem is None:
        return None
    return LoadedSource(problem=problem, name=snapshot.name, label=snapshot.manifest.provenance["source"])


def _restore_table(snapshot: LandscapeSnapshot) -> TableProblem | None:
    """Restore a table from its records. Return None if its tolerance is ambiguous."""
    description = snapshot.manifest.problem
    provenance = snapshot.manifest.provenance
    paths = snapshot.get_verified_paths("policies")
    policy_indices, fitness = parquet.read_columns(paths, "policy_index", "fitness")

    completed = None
    if "completed" in parquet.read_column_names(paths[0]):
        (completed_column,) = parquet.read_columns(paths, "completed")
        completed = completed_column > 0
    present_policies = None
    if description.is_ranked:
        present_policies = parquet.read_policy_digits(description.space, paths)

    table = TableProblem(
        description.space,
        fitness.astype(np.float64),
        policy_indices.astype(np.int64),
        completed=completed,
        minimise=description.sign < 0,
        tolerance=description.tolerance,
        direction_origin=provenance.get("direction_from", ""),
        present_policies=present_policies,
        labels=description.labels,
        wild_type=description.parameters.get(WILD_TYPE_KEY, ""),
        unmeasured_count=int(provenance.get("unmeasured", 0)),
    )
    # Earlier formats stored a tolerance of 0 as None, so only a new ingest can decide whether near values merge.
    if description.tolerance is None and table.merge_tied_values(None).merged_value_count > 0:
        return None
    return table
