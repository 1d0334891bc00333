"""Reads policies that are written as mutant labels: substitutions in a wild-type sequence.

Example: the labels WT, A10C and A10C:D15E change the positions 10 and 15, so they are the policies AD, CD and CE.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from polyland.array_types import Int64Array, UInt8Array
from polyland.errors import LimitError, SettingError, SourceError, format_option
from polyland.options import MAX_LENGTH
from polyland.readers.tables.context import TableContext
from polyland.spaces.names import (
    MUTANT_COLUMN_NAMES,
    MUTANT_LABEL_PATTERN,
    MUTATION_SEPARATOR_PATTERN,
    WILD_TYPE_PATTERN,
    normalise_column_name,
)

_MAX_LETTER_COUNT = 1 << 33
"""The limit on rows times positions."""
_DETECTION_ROW_COUNT = 1000
_LETTER_AND_DIGIT_PATTERN = r"\d.*[A-Za-z]|[A-Za-z].*\d"


class MutantSequences(NamedTuple):
    """Mutant labels as sequences over the positions that some label changes."""

    code_points: UInt8Array
    """(position_count, row_count) ASCII letters."""
    positions: list[int]
    """Sorted."""
    wild_type: str
    """The original letter at each position."""


class _Mutations(NamedTuple):
    """The single substitutions of all labels. Each array has the shape (mutation_count,)."""

    text: pa.Array
    rows: Int64Array
    positions: Int64Array
    original_letters: UInt8Array
    new_letters: UInt8Array


def has_mutant_labels(text: pa.Array) -> bool:
    """Return whether most of the first cells are mutant labels. WT alone could be a sequence, and does not count."""
    first_cells = pc.ascii_upper(text[:_DETECTION_ROW_COUNT])
    return _do_most_cells_match(first_cells, MUTANT_LABEL_PATTERN) and set(first_cells.to_pylist()) != {"WT"}


def check_label_notation(column_name: str, text: pa.Array) -> None:
    """Reject labels in an unsupported notation, such as p.A10C or Ala10Cys, whose digits would be read as entries.

    Raises:
        SettingError: The column is named as one of mutants, and most of its first cells mix letters and digits.
    """
    singular_name = normalise_column_name(column_name).removesuffix("s")
    if singular_name not in MUTANT_COLUMN_NAMES:
        return
    if _do_most_cells_match(text[:_DETECTION_ROW_COUNT], _LETTER_AND_DIGIT_PATTERN):
        raise SettingError(
            f"'{text[0]}' in the column {column_name.strip()} is not a mutant label such as A10C. "
            f"Rewrite the labels or, if each character is an entry, give {format_option('alphabet')}.",
            "alphabet",
        )


def parse_mutant_labels(context: TableContext, text: pa.Array) -> MutantSequences:
    """Convert one label for each row to sequences.

    Raises:
        SourceError: A label is malformed or changes a position twice, or two labels disagree on the wild type.
        LimitError: The sequences would be too large.
    """
    mutations = _split_labels(context, text)
    positions, first_mutations, entries = np.unique(mutations.positions, return_index=True, return_inverse=True)
    _check_original_letters(context, mutations, first_mutations[entries])

    row_count = len(text)
    position_count = positions.size
    if position_count * row_count > _MAX_LETTER_COUNT or position_count > MAX_LENGTH:
        raise LimitError(
            f"Mutant labels support at most {MAX_LENGTH:,} positions, and {_MAX_LETTER_COUNT:,} rows times positions; "
            f"got {row_count:,} rows over {position_count:,} positions."
        )
    cell_ids, mutation_counts = np.unique(mutations.rows * position_count + entries, return_counts=True)
    rows_with_repeats = cell_ids[mutation_counts > 1] // position_count
    has_repeat = np.isin(np.arange(row_count), rows_with_repeats)
    context.reject_rows(has_repeat, lambda row: f"'{text[row]}' changes one position twice")

    wild_type_letters = mutations.original_letters[first_mutations]
    code_points = np.repeat(wild_type_letters[:, None], row_count, axis=1)
    code_points[entries, mutations.rows] = mutations.new_letters
    return MutantSequences(
        code_points=code_points, positions=positions.tolist(), wild_type=wild_type_letters.tobytes().decode()
    )


def _do_most_cells_match(text: pa.Array, pattern: str) -> bool:
    """Return whether more than half of the cells contain a match of ``pattern``."""
    return bool(np.mean(pc.match_substring_regex(text, pattern)) > 0.5)


def _split_labels(context: TableContext, text: pa.Array) -> _Mutations:
    """Validate the labels, and split them into substitutions. The wild type's label has none."""
    labels = pc.ascii_upper(text)
    is_valid = pc.match_substring_regex(labels, MUTANT_LABEL_PATTERN)
    context.reject_rows(
        pc.invert(is_valid),
        lambda row: f"'{text[row]}' is not a mutant label like the others, such as A10C, A10C:D15E or WT",
    )
    # An underscore directly after a position is a stop codon, not a separator.
    labels = pc.replace_substring_regex(labels, r"(\d)_", r"\1*")
    labels = pc.replace_substring_regex(labels, f"^({WILD_TYPE_PATTERN})$", "")
    tokens_by_row = pc.split_pattern_regex(labels, f"{MUTATION_SEPARATOR_PATTERN}+")
    tokens = tokens_by_row.flatten()
    token_rows = pc.list_parent_indices(tokens_by_row).to_numpy()
    is_mutation = pc.not_equal(tokens, "")
    mutation_text = tokens.filter(is_mutation)
    position_text = pc.utf8_slice_codeunits(mutation_text, start=1, stop=-1)
    return _Mutations(
        text=mutation_text,
        rows=token_rows[np.asarray(is_mutation)],
        positions=position_text.cast(pa.int64()).to_numpy(),
        original_letters=_convert_to_ascii_codes(pc.utf8_slice_codeunits(mutation_text, start=0, stop=1)),
        new_letters=_convert_to_ascii_codes(pc.utf8_slice_codeunits(mutation_text, start=-1)),
    )


def _convert_to_ascii_codes(letters: pa.Array) -> UInt8Array:
    """Return the code of each cell, which holds one ASCII character."""
    joined_letters = "".join(letters.to_pylist())
    return np.frombuffer(joined_letters.encode(), np.uint8)


def _check_original_letters(context: TableContext, mutations: _Mutations, reference_mutations: Int64Array) -> None:
    """Raise SourceError if a mutation's original letter differs from that of the first mutation at its position."""
    expected_letters = mutations.original_letters[reference_mutations]
    conflicts = np.flatnonzero(mutations.original_letters != expected_letters)
    if not conflicts.size:
        return
    conflict = conflicts[0]
    reference = reference_mutations[conflict]
    reference_row_number = context.row_numbers[mutations.rows[reference]]
    conflict_row_number = context.row_numbers[mutations.rows[conflict]]
    raise SourceError(
        f"Rows {reference_row_number} and {conflict_row_number} disagree on the original letter at position "
        f"{mutations.positions[conflict]}: {mutations.text[reference]} and {mutations.text[conflict]}."
    )
