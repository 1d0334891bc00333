"""Builds a ``TableProblem`` from the columns of a table, whatever format they were read from."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from polyland.array_types import BoolArray, Int64Array, IntegerArray
from polyland.errors import SettingError, SourceError, format_option
from polyland.options import ProblemOptions
from polyland.problems.problem import get_direction_origin
from polyland.problems.table.problem import TableProblem
from polyland.readers.tables import exports
from polyland.readers.tables.cell_values import read_fitness, read_policy_indices
from polyland.readers.tables.columns import is_policies_view
from polyland.readers.tables.context import TableContext
from polyland.readers.tables.exports import ExportMetadata
from polyland.readers.tables.grouping import PolicyGroups, group_rows_by_policy
from polyland.readers.tables.policies import read_policies
from polyland.spaces.names import INDEX_COLUMN_NAME, normalise_column_name
from polyland.spaces.space import Space


class TaggedTable(NamedTuple):
    """A table's problem, and the tags of the landscape that it is an unchanged export of."""

    problem: TableProblem
    tags: dict[str, str]


class _PolicyKeys(NamedTuple):
    """The policy of each row as a sort key, with the space and labels that the policy columns define."""

    space: Space
    keys: IntegerArray
    """(row_count,) int64 indices, or (row_count, entry_count) uint8 digits if the space is too large to index."""
    labels: list[list[str]]
    wild_type: str


def build_table_problem(
    data: pa.Table,
    options: ProblemOptions,
    export_metadata: ExportMetadata | None = None,
    row_numbers: Int64Array | None = None,
    separator: str = "",
) -> TaggedTable:
    """Parse and validate the rows of a table, and return its problem and its tags.

    Args:
        data: The columns that ``list_columns_to_read`` selects, in that order.
        options: The options that define the problem.
        export_metadata: The metadata of the landscape that the table was exported from, if any.
        row_numbers: (row_count,) the number of each row in its file, for error messages. By default 1, 2, 3, ...
        separator: The separator of a text file, which suggests its decimal mark.

    Raises:
        SourceError: A row is invalid.
        SettingError: The table is ambiguous, and the options do not resolve it.
        LimitError: The table is too large.
    """
    if not data.num_rows:
        raise SourceError("The table has no rows.")
    is_view = is_policies_view(data.column_names)
    completed = None
    if is_view:
        exports.check_policies_view(data, export_metadata, options)
        completed = exports.read_completed_flags(data)

    policy_column_count = len(options.policy_column) if options.policy_column else 1
    fitness_index = policy_column_count
    fitness_column_name = data.column_names[fitness_index]
    if export_metadata is not None and policy_column_count == 1 and not options.ordered:
        options = export_metadata.apply_to_options(options)
    if row_numbers is None:
        row_numbers = np.arange(1, data.num_rows + 1)
    context = TableContext(options=options, row_numbers=row_numbers, separator=separator)

    fitness = read_fitness(context, data[fitness_index])
    policy_data = data.select(range(policy_column_count))
    policies = _read_policy_keys(context, policy_data, is_measured=~np.isnan(fitness))
    tie_breakers = None
    if is_view and export_metadata is not None:
        tie_breakers = exports.read_tie_breakers(data, export_metadata)
    groups = group_rows_by_policy(context, policies.space, policies.keys, fitness)
    table = _create_table(policies, groups, options, completed, tie_breakers)
    tags = {}
    if export_metadata is not None:
        tags = _apply_export_metadata(table, export_metadata, fitness_column_name, options)

    # The fitness in the policies view is already tied, so by default it is compared exactly.
    is_already_tied = is_view and normalise_column_name(fitness_column_name) == "fitness"
    tolerance = 0 if is_already_tied and options.tolerance is None else options.tolerance
    return TaggedTable(table.merge_tied_values(tolerance), tags)


def _read_policy_keys(context: TableContext, policy_data: pa.Table, is_measured: BoolArray) -> _PolicyKeys:
    """Read the policy columns. The digits of an indexable space are released on return, before the rows are sorted."""
    has_indices = (
        policy_data.num_columns == 1 and normalise_column_name(policy_data.column_names[0]) == INDEX_COLUMN_NAME
    )
    if has_indices:
        space, indices = read_policy_indices(context, policy_data[0])
        return _PolicyKeys(space=space, keys=indices, labels=[], wild_type="")
    policies = read_policies(context, policy_data, is_measured)
    return _PolicyKeys(
        space=policies.space, keys=policies.compute_keys(), labels=policies.labels, wild_type=policies.wild_type
    )


def _create_table(
    policies: _PolicyKeys,
    groups: PolicyGroups,
    options: ProblemOptions,
    completed: BoolArray | None,
    tie_breakers: Int64Array | None,
) -> TableProblem:
    """Create the table of one row for each group. ``completed`` and ``tie_breakers`` have one value per source row."""
    rows = groups.first_rows
    if policies.keys.ndim == 1:
        present_indices = policies.keys[rows].astype(np.int64, copy=False)
        present_policies = None
    else:
        present_indices = np.arange(rows.size)
        present_policies = policies.keys[rows].astype(np.uint8, copy=False)
    value_rank = None
    if tie_breakers is not None:
        sort_keys = np.rec.fromarrays([groups.fitness, tie_breakers[rows]])
        _, value_rank = np.unique(sort_keys, return_inverse=True)
    return TableProblem(
        space=policies.space,
        fitness=groups.fitness,
        present_indices=present_indices,
        completed=None if completed is None else completed[rows],
        minimise=bool(options.minimise),
        direction_origin=get_direction_origin(options.minimise),
        present_policies=present_policies,
        labels=policies.labels,
        wild_type=policies.wild_type,
        unmeasured_count=groups.unmeasured_count,
        value_rank=value_rank,
    )


def _apply_export_metadata(
    table: TableProblem, metadata: ExportMetadata, fitness_column_name: str, options: ProblemOptions
) -> dict[str, str]:
    """Give ``table`` the export's labels, and return its tags.

    The tags, the direction and the exact ranks apply only if the fitness is unchanged.
    """
    metadata.restore_labels(table)
    if metadata.matches_fitness(table, fitness_column_name):
        if options.minimise is None:
            table.minimise = metadata.direction == "minimise"
            table.direction_origin = "export"
        return metadata.read_tags()
    if options.minimise is None:
        raise SettingError(
            f"This comes from the export of a {metadata.direction}d landscape, but its fitness may have changed "
            f"since. Give {format_option('minimise', True)} or {format_option('minimise', False)}.",
            "minimise",
        )
    table.value_rank = None
    return {}
