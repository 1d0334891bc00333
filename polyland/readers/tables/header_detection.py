"""Detects the separator and the header row of delimited text. A title may precede the header, or it may have none."""

import csv
import io
import re
from itertools import islice
from typing import NamedTuple

from polyland.errors import SettingError, SourceError
from polyland.options import ProblemOptions
from polyland.readers.tables import columns

MAX_SCANNED_CHARACTERS = 100_000
_MAX_SCANNED_ROWS = 100
_SEPARATORS = ",;\t| "
_FITNESS_CELL_PATTERN = r"\s*([-+−]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|na|n/a|nan)\s*"
_EXTRA_SPACE_PATTERN = r"(?m)^[ \t]*(# +)?|[ \t]+(?= )"
"""The indentation and comment mark of a line, and all but the last space of a run."""
_IMPLICIT_HEADER = ("policy", "fitness")
_ROLE_COUNT = 2
"""A table needs a column in each of two roles: policy and fitness."""
_MAX_HEADER_SORT_KEY = (True, True, _ROLE_COUNT, _ROLE_COUNT)
"""No row under a later separator can displace a header that has this key."""


class ParsedRow(NamedTuple):
    """One row of the text, split by one separator. Each is a candidate for the header."""

    row_number: int
    """From 1. It is 0 for an implicit header above the first row."""
    separator: str
    cells: list[str]
    named_role_count: int = 0
    """See ``columns.count_named_roles``."""

    @property
    def has_policy_and_fitness_headers(self) -> bool:
        """Whether the row names a policy column and a fitness column."""
        return self.named_role_count == _ROLE_COUNT


def find_header(text: str, options: ProblemOptions) -> ParsedRow:
    """Return the first row, under any separator, that best names the policy and fitness columns.

    Two columns without a header get the implicit header ``policy,fitness``, in the row above their first. The result
    has no cells if the text is empty.

    Raises:
        SourceError: A row could be either data or a title, or the options name columns but there is no header.
    """
    candidates = [ParsedRow(row_number=0, separator=",", cells=[])]
    for separator in _SEPARATORS:
        candidates.extend(_parse_first_rows(text, separator, options))
        header = max(candidates, key=_compute_header_sort_key)
        if _compute_header_sort_key(header) == _MAX_HEADER_SORT_KEY and not _is_data_row(header.cells):
            break
    if header.named_role_count and not _is_data_row(header.cells):
        _check_rows_above_header(header, candidates, options)
        return header

    data_rows = [row for row in candidates if _is_data_row(row.cells)]
    separator_of_data = _find_data_separator(data_rows, header.row_number)
    if separator_of_data is None:
        return header
    if options.get_specified("policy_column", "fitness_column"):
        raise SourceError("The first row holds numbers, not headers, so no column has a name.")
    first_row, *later_rows = [row for row in data_rows if row.separator == separator_of_data]
    if options.alphabet is None:
        later_policies = [row.cells[0].strip() for row in later_rows]
        _check_skipped_rows(first_row, later_policies, data_rows)
        _check_first_row_is_not_title(first_row, later_policies)
    return ParsedRow(row_number=first_row.row_number - 1, separator=separator_of_data, cells=list(_IMPLICIT_HEADER))


def collapse_spaces(text: str, separator: str) -> str:
    """Reduce each run of spaces to one, if ``separator`` is a space, so that aligned columns parse as CSV."""
    if separator != " ":
        return text
    return re.sub(_EXTRA_SPACE_PATTERN, "", text)


def _parse_first_rows(text: str, separator: str, options: ProblemOptions) -> list[ParsedRow]:
    """Split the first rows of ``text`` by ``separator``."""
    head = collapse_spaces(text[:MAX_SCANNED_CHARACTERS], separator)
    reader = csv.reader(io.StringIO(head, newline=None), delimiter=separator)
    rows = []
    for row_number, cells in enumerate(islice(reader, _MAX_SCANNED_ROWS), 1):
        # Trailing empty cells are dropped. Otherwise a stray value below one would be accepted as an unnamed column.
        while cells and not cells[-1].strip():
            cells.pop()
        role_count = columns.count_named_roles(cells, options)
        if role_count < _ROLE_COUNT and _is_data_row(cells):
            role_count = 0  # A policy can spell a column's name, such as SEQS.
        rows.append(ParsedRow(row_number=row_number, separator=separator, cells=cells, named_role_count=role_count))
    return rows


def _compute_header_sort_key(row: ParsedRow) -> tuple[bool, bool, int, int]:
    """Return a key that is greatest for the most plausible header."""
    # Spaces split a title as well, so they are the separator only if no other gives a complete header.
    has_explicit_separator = row.separator != " "
    filled_cell_count = sum(1 for cell in row.cells if cell)
    return (
        row.has_policy_and_fitness_headers,
        has_explicit_separator,
        min(filled_cell_count, _ROLE_COUNT),
        row.named_role_count,
    )


def _is_fitness_cell(cell: str) -> bool:
    """Return whether ``cell`` is a number or a missing-value marker."""
    return re.fullmatch(_FITNESS_CELL_PATTERN, cell, re.IGNORECASE) is not None


def _is_data_row(cells: list[str]) -> bool:
    """Return whether ``cells`` can be a policy and its fitness."""
    return len(cells) == len(_IMPLICIT_HEADER) and _is_fitness_cell(cells[1])


def _find_data_separator(data_rows: list[ParsedRow], row_number: int) -> str | None:
    """Return the separator that splits row ``row_number`` into a policy and a fitness, or None if none does."""
    parses = [row for row in data_rows if row.row_number == row_number]
    if not parses:
        return None
    for row in parses:
        # In 00;1,5 the comma is the decimal mark, since no policy contains a separator.
        policy = row.cells[0].strip()
        if not any(separator in policy for separator in _SEPARATORS):
            return row.separator
    return parses[0].separator


def _check_skipped_rows(first_row: ParsedRow, later_policies: list[str], data_rows: list[ParsedRow]) -> None:
    """Reject a data row with another separator above ``first_row``, which would be skipped as a title."""
    first_policy = first_row.cells[0].strip()
    letters = set(first_policy + "".join(later_policies))
    for row in data_rows:
        policy = row.cells[0].strip()
        resembles_policy = len(policy) == len(first_policy) and set(policy) <= letters
        if row.row_number < first_row.row_number and resembles_policy:
            raise SourceError(
                f"Row {row.row_number} has another separator than row {first_row.row_number}. Use one throughout."
            )


def _check_first_row_is_not_title(first_row: ParsedRow, later_policies: list[str]) -> None:
    """Reject a first row such as ``Run 5``, whose policy is the only capitalised word."""
    first_policy = first_row.cells[0].strip()
    is_capitalised_word = len(first_policy) > 1 and first_policy.isalpha() and first_policy.istitle()
    if is_capitalised_word and later_policies and not any(policy.istitle() for policy in later_policies):
        raise SourceError(
            f"Row {first_row.row_number}, which starts with '{first_policy}', can be a title or a policy. "
            "Add the header policy,fitness above the first policy."
        )


def _check_rows_above_header(header: ParsedRow, candidates: list[ParsedRow], options: ProblemOptions) -> None:
    """Reject a row above the header that has a fitness and a policy like those below, and so is not a title."""
    try:
        selection = columns.select_columns(header.cells, options)
    except SettingError:  # The caller reports it, if it uses this header.
        return
    rows = [row for row in candidates if row.separator == header.separator and len(row.cells) == len(header.cells)]
    rows_above = [row for row in rows if row.row_number < header.row_number]
    rows_below = [row for row in rows if row.row_number > header.row_number]
    policies_below = [_join_policy_cells(row, selection) for row in rows_below]
    letters = set("".join(policies_below))
    lengths = {len(policy) for policy in policies_below}
    for row in rows_above:
        policy = _join_policy_cells(row, selection)
        resembles_policy = len(policy) in lengths and set(policy) <= letters
        if resembles_policy and _is_fitness_cell(row.cells[selection.fitness_index]):
            raise SourceError(
                f"Row {row.row_number} looks like a policy and its fitness, but it is above the header, "
                f"in row {header.row_number}. Move the header to the top, or remove the row."
            )


def _join_policy_cells(row: ParsedRow, selection: columns.ColumnSelection) -> str:
    """Concatenate the cells of ``row`` in the policy columns."""
    return "".join(row.cells[index].strip() for index in selection.policy_indices)
