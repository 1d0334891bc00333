"""Counts the policies that each pair of networks of two landscapes shares.

Small landscapes and tables are compared by a join of their records, and other environments by intersecting their
behaviour trees. Below a summit's floor, the network is NULL.
"""

import warnings

import pyarrow as pa

from polyland.analysis.comparison.alignment import Alignment, align_environments
from polyland.analysis.comparison.tree_overlap import build_labelled_tree, compare_trees
from polyland.errors import PolylandWarning, SettingError, StoreError
from polyland.execution.pool import open_thread_pool
from polyland.execution.resources import Resources
from polyland.store.artifacts import INGEST
from polyland.store.catalog import LandscapeSnapshot
from polyland.store.database import Connection, acquire_connection, load_sql
from polyland.store.entry_names import read_entry_names
from polyland.store.views import build_landscape_query

MAX_JOINED_POLICIES = 1 << 28
_MAX_JOINED_ENVIRONMENT_POLICIES = 1 << 20
"""Two larger environments are compared by their behaviour trees, even if they have records."""
_ARCHITECTURE_PARAMETERS = ("weight range", "bias", "hidden", "slice")
"""The stored parameters that determine which weight an entry is, and which value a letter is."""


def compare_landscapes(first: LandscapeSnapshot, second: LandscapeSnapshot, resources: Resources) -> pa.Table:
    """Count the policies in the intersection of each network of ``first`` with each network of ``second``.

    Returns:
        The columns ``network_a``, ``network_b``, ``size`` and ``size_exact``, for the non-empty intersections.

    Raises:
        SettingError: If the policy spaces differ.
        StoreError: If the records cannot be joined and a landscape is not an environment.
        LimitError: If the intersection of the behaviour trees exceeds a limit.
    """
    for snapshot in (first, second):
        snapshot.manifest.coverage.require_networks(snapshot.name)
        if INGEST.is_stale(snapshot.manifest):
            warnings.warn(snapshot.staleness_message, PolylandWarning, stacklevel=1)

    first_environment = first.load_environment()
    second_environment = second.load_environment()
    alignment = None
    max_joined_policies = MAX_JOINED_POLICIES
    if first_environment and second_environment:
        alignment = align_environments(first_environment, second_environment, (first.name, second.name))
        max_joined_policies = _MAX_JOINED_ENVIRONMENT_POLICIES
    if alignment is None:
        _check_same_space(first, second)

    policy_count = max(first.manifest.problem.size, second.manifest.problem.size)
    with (
        acquire_connection(first.directory.parent, resources, policy_count) as connection,
        open_thread_pool(resources) as pool,
    ):
        if _can_join_records(first, second, alignment, max_joined_policies):
            return _join_records(connection, first, second)
        if not first_environment or not second_environment:
            raise StoreError(
                f"Unless both are environments, '{first.name}' and '{second.name}' need records, "
                "of up to 2^28 policies."
            )
        first_tree = build_labelled_tree(connection, first, first_environment, pool)
        second_tree = build_labelled_tree(connection, second, second_environment, pool)
        return compare_trees(connection, first.manifest.problem.space, first_tree, second_tree, alignment, pool)


def _check_same_space(first: LandscapeSnapshot, second: LandscapeSnapshot) -> None:
    """Raise ``SettingError``, with the first difference, unless two landscapes have the same policy space."""
    difference = _describe_space_difference(first, second)
    if difference is not None:
        raise SettingError(f"The two spaces differ: {difference}.", "b")


def _describe_space_difference(first: LandscapeSnapshot, second: LandscapeSnapshot) -> str | None:
    """Describe the first difference between two landscapes' policy spaces, or return None if there is none."""
    first_problem = first.manifest.problem
    second_problem = second.manifest.problem
    if first_problem.length != second_problem.length:
        return f"'{first.name}' has {first_problem.length} entries, and '{second.name}' has {second_problem.length}"
    alphabet_pairs = zip(first_problem.space.alphabets, second_problem.space.alphabets, strict=False)
    for entry, (first_alphabet, second_alphabet) in enumerate(alphabet_pairs):
        if first_alphabet != second_alphabet:
            return (
                f"entry {entry} has the letters {first_alphabet} in '{first.name}', "
                f"and {second_alphabet} in '{second.name}'"
            )
    if not _has_same_encoding(first, second):
        return "their entries or letters denote different variables or values"
    return None


def _has_same_encoding(first_snapshot: LandscapeSnapshot, second_snapshot: LandscapeSnapshot) -> bool:
    """Return whether the entries and letters of two landscapes denote the same variables and values."""
    first = first_snapshot.manifest.problem
    second = second_snapshot.manifest.problem
    # An environment's export reads back as a table whose labels are the environment's names, and that has no trim.
    if first.labels != second.labels:
        return read_entry_names(first_snapshot) == read_entry_names(second_snapshot)
    if first.retained_entries != second.retained_entries:
        return False
    return all(first.parameters.get(name) == second.parameters.get(name) for name in _ARCHITECTURE_PARAMETERS)


def _can_join_records(
    first: LandscapeSnapshot, second: LandscapeSnapshot, alignment: Alignment | None, max_policy_count: int
) -> bool:
    """Return whether both landscapes have at most ``max_policy_count`` records, which format a policy alike."""
    if not first.manifest.has_records or not second.manifest.has_records:
        return False
    if first.manifest.problem.space.alphabets != second.manifest.problem.space.alphabets:
        return False
    if alignment is not None and not alignment.is_identity:
        return False
    return max(first.manifest.problem.size, second.manifest.problem.size) <= max_policy_count


def _join_records(connection: Connection, first: LandscapeSnapshot, second: LandscapeSnapshot) -> pa.Table:
    """Compare two landscapes by joining their records on the policy's text."""
    for suffix, snapshot in (("a", first), ("b", second)):
        for view in ("policies", "members"):
            query = build_landscape_query(connection, snapshot, view)
            connection.execute(f"CREATE TEMP VIEW {view}_{suffix} AS {query}")
    return connection.sql(load_sql("structure/compare_records")).to_arrow_table()
