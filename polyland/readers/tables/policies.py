"""Reads the policies of a table, in whichever notation it uses: sequences of letters, mutant labels, or factors."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from polyland.array_types import BoolArray, IntegerArray, UInt8Array
from polyland.errors import SettingError, SourceError, format_option
from polyland.readers.tables.cell_values import convert_to_text, do_all_cells_match
from polyland.readers.tables.columns import is_policy_column_name
from polyland.readers.tables.context import TableContext
from polyland.readers.tables.factor_values import get_factor_type
from polyland.readers.tables.factors import read_factors
from polyland.readers.tables.mutants import check_label_notation, has_mutant_labels, parse_mutant_labels
from polyland.readers.tables.sequences import convert_to_code_points, encode_sequences
from polyland.readers.tables.summary_rows import check_sequence_footer
from polyland.spaces.indexing import convert_digits_to_indices
from polyland.spaces.names import format_position_name
from polyland.spaces.space import MAX_INDEX, Space

_NUMBER_PATTERN = r"^[+-]?(0|[1-9]\d*)([.,]\d+)?([eE][+-]?\d+)?$"
"""A number without leading zeros."""
_NUMBER_PROBE_ROW_COUNT = 100
_LETTERS_PER_BATCH = 1 << 20


class EncodedPolicies(NamedTuple):
    """The policy of each row of a table, as digits of a space."""

    space: Space
    digits: UInt8Array
    """(entry_count, row_count)"""
    labels: list[list[str]]
    """See ``ProblemDescription.labels``."""
    wild_type: str = ""

    def compute_keys(self) -> IntegerArray:
        """Return (row_count,) int64 indices, or (row_count, entry_count) digits if the space is too large to index."""
        policies = self.digits.T
        if self.space.size >= MAX_INDEX:
            return np.ascontiguousarray(policies)
        # The conversion widens its input to int64, so batches keep that temporary small.
        batch_size = max(1, _LETTERS_PER_BATCH // self.space.length)
        indices = np.empty(len(policies), np.int64)
        for start in range(0, len(policies), batch_size):
            batch = slice(start, start + batch_size)
            indices[batch] = convert_digits_to_indices(self.space, policies[batch])
        return indices


def read_policies(context: TableContext, data: pa.Table, is_measured: BoolArray) -> EncodedPolicies:
    """Detect the notation of the policy columns, and encode each row's policy.

    Args:
        context: The table's options and row numbers.
        data: The policy columns.
        is_measured: (row_count,) whether each row has a fitness.

    Raises:
        SourceError: A row holds no valid policy.
        SettingError: The notation is ambiguous, and the options do not resolve it.
    """
    options = context.options
    if data.num_columns > 1 or options.ordered:
        return _encode_factors(context, data, is_measured)
    column = data[0]
    column_name = data.column_names[0]
    text = convert_to_text(column, "policy")
    if _is_single_factor(context, column_name, text):
        return _encode_factors(context, data, is_measured)
    if pa.types.is_floating(column.type):
        raise SourceError(f"The policy column holds values of type {column.type}, which have no letters.")
    context.reject_rows(pc.equal(text, ""), "the policy is blank")
    if options.alphabet is None and has_mutant_labels(text):
        return _encode_mutants(context, text)
    if not options.alphabet:
        check_sequence_footer(text)
        check_label_notation(column_name, text)
    space, digits = encode_sequences(context, convert_to_code_points(context, text))
    return EncodedPolicies(space=space, digits=digits, labels=[])


def _is_single_factor(context: TableContext, column_name: str, text: pa.Array) -> bool:
    """Return whether the only policy column holds the values of one factor, rather than sequences of letters.

    Raises:
        SettingError: The column holds numbers, which could be either.
    """
    options = context.options
    if get_factor_type(options):
        return True
    if options.get_specified("alphabet", "length"):
        return False
    has_policy_name = is_policy_column_name(column_name)
    if not has_policy_name and _get_max_length(text) == 1 and not options.neighbourhood:
        return True

    filled_cells = text.filter(pc.not_equal(text, ""))
    # The first rows rule out most columns without a scan of all rows.
    starts_with_numbers = do_all_cells_match(filled_cells[:_NUMBER_PROBE_ROW_COUNT], _NUMBER_PATTERN)
    if not (starts_with_numbers and do_all_cells_match(filled_cells, _NUMBER_PATTERN)):
        return False
    if has_policy_name and not pc.any(pc.match_substring_regex(filled_cells, "[.,]")).as_py():
        return False
    name = column_name.strip()
    raise SettingError(
        f"The column {name} can hold numbers, such as {filled_cells[0]}, or policies with one letter per entry. "
        f"For the values of one factor, give {format_option('set', {'factors': 'numbers'})} or "
        f"{format_option('ordered', name)}. "
        f"For letters, give {format_option('length', _get_max_length(filled_cells))}.",
        "policy_column",
    )


def _get_max_length(text: pa.Array) -> int:
    """Return the number of characters in the longest cell."""
    return int(pc.max(pc.utf8_length(text)).as_py())


def _encode_factors(context: TableContext, data: pa.Table, is_measured: BoolArray) -> EncodedPolicies:
    """Encode policies that have one column for each entry."""
    space, factors = read_factors(context, data, is_measured)
    digits = np.stack([factor.digits for factor in factors])
    labels = [[factor.name, *factor.values] for factor in factors]
    return EncodedPolicies(space=space, digits=digits, labels=labels)


def _encode_mutants(context: TableContext, text: pa.Array) -> EncodedPolicies:
    """Encode mutant labels as sequences over the positions that some label changes."""
    mutants = parse_mutant_labels(context, text)
    space, digits = encode_sequences(context, mutants.code_points)
    labels = []
    for position, alphabet in zip(mutants.positions, space.alphabets, strict=True):
        labels.append([format_position_name(position), *alphabet])
    return EncodedPolicies(space=space, digits=digits, labels=labels, wild_type=mutants.wild_type)
