"""Sorts the rows of a table by policy, and reduces the rows of each policy to one fitness."""

import warnings
from decimal import MAX_PREC, Decimal, localcontext
from typing import NamedTuple

import numpy as np

from polyland.array_types import AnyArray, Float64Array, Int64Array, IntegerArray
from polyland.errors import PolylandWarning, SettingError, format_option
from polyland.readers.tables.context import TableContext
from polyland.run_length import find_run_starts, flag_run_starts
from polyland.spaces.indexing import view_as_byte_strings
from polyland.spaces.space import Space


class PolicyGroups(NamedTuple):
    """One group of rows for each policy that has a fitness, in index order."""

    first_rows: Int64Array
    """(policy_count,) the first measured row of each group."""
    fitness: Float64Array
    """(policy_count,) the fitness of each group."""
    unmeasured_count: int
    """The number of policies that are listed only without a fitness."""


def group_rows_by_policy(
    context: TableContext, space: Space, keys: IntegerArray, fitness: Float64Array
) -> PolicyGroups:
    """Group the measured rows by policy. Replicates are combined as the option ``replicates`` specifies.

    Args:
        context: The table's options and row numbers.
        space: The space of the policies.
        keys: (row_count,) int64 indices, or (row_count, entry_count) uint8 digits if the space is too large to index.
        fitness: (row_count,) with NaN where it was not measured.

    Raises:
        SettingError: Two rows give one policy different fitness values, and ``replicates`` is not set.
    """
    sort_keys = _convert_to_sort_keys(keys)
    is_strictly_sorted = (sort_keys[1:] > sort_keys[:-1]).all()
    sorted_rows = np.arange(len(keys)) if is_strictly_sorted else np.argsort(sort_keys, kind="stable")
    group_ids = np.cumsum(flag_run_starts(sort_keys[sorted_rows])) - 1
    listed_count = int(group_ids[-1]) + 1

    is_measured = ~np.isnan(fitness[sorted_rows])
    sorted_rows = sorted_rows[is_measured]
    group_ids = group_ids[is_measured]
    sorted_fitness = fitness[sorted_rows]
    group_starts = find_run_starts(group_ids)
    group_fitness = sorted_fitness[group_starts]

    has_repeated_policies = group_starts.size < sorted_rows.size
    statistic = context.options.replicates
    if has_repeated_policies and statistic:
        group_sizes = np.diff(group_starts, append=sorted_rows.size)
        has_replicates = group_sizes > 1
        replicate_values = sorted_fitness[np.repeat(has_replicates, group_sizes)]
        compute_statistic = _compute_medians if statistic == "median" else _compute_means
        group_fitness[has_replicates] = compute_statistic(replicate_values, group_sizes[has_replicates])
    elif has_repeated_policies:
        repeats = np.flatnonzero(group_ids[1:] == group_ids[:-1]) + 1
        repeated_rows = sorted_rows[repeats]
        _check_repeats_agree(context, space, keys, fitness, sorted_rows[repeats - 1], repeated_rows)
        _warn_of_repeats(context, repeated_rows)
    return PolicyGroups(
        first_rows=sorted_rows[group_starts], fitness=group_fitness, unmeasured_count=listed_count - group_starts.size
    )


def _convert_to_sort_keys(keys: IntegerArray) -> AnyArray:
    """Return one scalar for each row. Rows of digits are viewed as byte strings, which sort in index order."""
    if keys.ndim == 1:
        return keys
    return view_as_byte_strings(keys)


def _check_repeats_agree(
    context: TableContext,
    space: Space,
    keys: IntegerArray,
    fitness: Float64Array,
    previous_rows: Int64Array,
    repeated_rows: Int64Array,
) -> None:
    """Raise SettingError if a repeated row's fitness differs from that of the previous row of its policy."""
    conflicts = np.flatnonzero(fitness[repeated_rows] != fitness[previous_rows])
    if not conflicts.size:
        return
    previous_row = previous_rows[conflicts[0]]
    row = repeated_rows[conflicts[0]]
    policy = space.format_index(int(keys[row])) if keys.ndim == 1 else space.format_digits(keys[row])
    raise SettingError(
        f"Rows {context.row_numbers[previous_row]} and {context.row_numbers[row]} give the policy {policy} "
        f"conflicting fitness: {fitness[previous_row]} and {fitness[row]}. For replicates, give "
        f"{format_option('replicates', 'mean')} or {format_option('replicates', 'median')}.",
        "replicates",
    )


def _warn_of_repeats(context: TableContext, repeated_rows: Int64Array) -> None:
    """Warn that exact duplicates of other rows are dropped."""
    first_row_number = context.row_numbers[repeated_rows.min()]
    message = (
        f"Rows that repeat another exactly count once: {repeated_rows.size:,}, the first being row {first_row_number}."
    )
    warnings.warn(message, PolylandWarning, stacklevel=1)


def _compute_means(values: Float64Array, group_sizes: Int64Array) -> Float64Array:
    """Return the mean of each consecutive group of ``values``.

    Each value counts as its shortest decimal, and the exact mean is rounded once. So the mean of 0.1 and 0.2 is 0.15.
    """
    group_starts = np.cumsum(group_sizes) - group_sizes
    unique_values, inverse = np.unique(values, return_inverse=True)
    unique_decimals = np.array([Decimal(repr(value)) for value in unique_values.tolist()], object)
    with localcontext(prec=MAX_PREC):
        sums = np.add.reduceat(unique_decimals[inverse], group_starts)
    means = []
    for total, group_size in zip(sums, group_sizes.tolist(), strict=True):
        numerator, denominator = total.as_integer_ratio()
        means.append(numerator / (denominator * group_size))
    return np.array(means)


def _compute_medians(values: Float64Array, group_sizes: Int64Array) -> Float64Array:
    """Return the median of each consecutive group of ``values``: the decimal mean of its two middle values."""
    group_starts = np.cumsum(group_sizes) - group_sizes
    group_start_by_value = np.repeat(group_starts, group_sizes)
    sorted_values = values[np.lexsort((values, group_start_by_value))]
    # In a group of odd size, the two are the same value.
    lower_middle = sorted_values[group_starts + (group_sizes - 1) // 2]
    upper_middle = sorted_values[group_starts + group_sizes // 2]
    middle_pairs = np.stack([lower_middle, upper_middle], axis=1)
    return _compute_means(middle_pairs.ravel(), np.full(group_sizes.size, 2))
