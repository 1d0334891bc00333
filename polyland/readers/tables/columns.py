"""Finds the policy and fitness columns of a table, by the names in the options or by conventional names."""

from collections.abc import Sequence
from typing import NamedTuple

from polyland.errors import SettingError, format_option
from polyland.options import TABLE_OPTIONS, ProblemOptions
from polyland.spaces.export_layout import LEVEL_COLUMN_NAME
from polyland.spaces.names import INDEX_COLUMN_NAME, POLICY_COLUMN_NAMES, normalise_column_name
from polyland.validation import validate_choice

type NameGroups = Sequence[Sequence[str]]
"""Groups of normalised column names, in order of preference. Two matches within one group are ambiguous."""

FITNESS_COLUMN_NAMES: NameGroups = (("fitness", "fitnesses"), ("return", "reward", "score", "value"), ("dms_score",))
_VIEW_COLUMN_NAMES = ("landscape", INDEX_COLUMN_NAME, "completed")
"""A table with all of these columns comes from polyland's ``policies`` view."""
_COLUMN_OPTIONS = ("policy_column", "fitness_column", "ordered", "replicates", "set")
_TABLE_SETTINGS = ("decimal", "factors", "sheet")
_MAX_LISTED_HEADERS = 20
_MAX_LISTED_HEADER_LENGTH = 30


class ColumnSelection(NamedTuple):
    """The indices of the columns that define a table's problem."""

    policy_indices: list[int]
    fitness_index: int

    @property
    def indices(self) -> list[int]:
        """The policy columns, followed by the fitness column."""
        return [*self.policy_indices, self.fitness_index]


class _ColumnMatch(NamedTuple):
    """The columns that match one value of the option ``policy_column`` or ``fitness_column``."""

    option_name: str
    requested_name: str | None
    indices: list[int]


def count_named_roles(header: Sequence[str], options: ProblemOptions) -> int:
    """Return 2 if ``header`` names both a policy column and a fitness column, 1 if it names either, and else 0."""
    names_policy = any(match.indices for match in _match_policy_columns(header, options))
    names_fitness = bool(_match_fitness_column(header, options).indices)
    return int(names_policy) + int(names_fitness)


def select_columns(header: Sequence[str], options: ProblemOptions) -> ColumnSelection:
    """Return the indices of the policy columns and of the fitness column.

    Raises:
        SettingError: A name matches no column or several, or two names match the same column.
    """
    policy_matches = _match_policy_columns(header, options)
    fitness_match = _match_fitness_column(header, options)
    failed_matches = [match for match in (*policy_matches, fitness_match) if len(match.indices) != 1]
    if failed_matches:
        raise SettingError(_describe_failed_matches(header, failed_matches), failed_matches[0].option_name)
    selection = ColumnSelection(
        policy_indices=[match.indices[0] for match in policy_matches], fitness_index=fitness_match.indices[0]
    )
    if len(set(selection.indices)) < len(selection.indices):
        raise SettingError("A column is named twice, as an entry or as the fitness.", "policy_column")
    return selection


def list_columns_to_read(header: Sequence[str], options: ProblemOptions) -> list[int]:
    """Validate a table's options, and return the indices of the columns that ``build_table_problem`` takes.

    These are the policy columns, the fitness column and, for the ``policies`` view, the view's other columns.

    Raises:
        SettingError: An option does not apply to a table, or ``select_columns`` fails.
    """
    options.reject_other_options("a table", *TABLE_OPTIONS, *_COLUMN_OPTIONS)
    for key in options.set:
        validate_choice("table setting", key, _TABLE_SETTINGS, "set")
    indices = select_columns(header, options).indices
    if is_policies_view(header):
        indices.extend(find_view_columns(header).values())
        indices.extend(index for index, name in enumerate(header) if name == LEVEL_COLUMN_NAME)
    return list(dict.fromkeys(indices))


def find_view_columns(header: Sequence[str]) -> dict[str, int]:
    """Return the indices of the columns that identify the ``policies`` view, by normalised name."""
    index_by_name = {}
    for index, name in enumerate(header):
        normalised_name = normalise_column_name(name)
        if normalised_name in _VIEW_COLUMN_NAMES:
            index_by_name[normalised_name] = index
    return index_by_name


def is_policies_view(header: Sequence[str]) -> bool:
    """Return whether a table with this header is an export of, or a query on, polyland's ``policies`` view."""
    return len(find_view_columns(header)) == len(_VIEW_COLUMN_NAMES)


def is_policy_column_name(name: str) -> bool:
    """Return whether ``name`` is a conventional name for a column of complete policies."""
    return bool(_find_columns([name], None, POLICY_COLUMN_NAMES))


def _match_policy_columns(header: Sequence[str], options: ProblemOptions) -> list[_ColumnMatch]:
    """Return one match for each name in ``policy_column``, or one for the conventional names."""
    requested_names: Sequence[str | None] = options.policy_column or (None,)
    matches = []
    for name in requested_names:
        indices = _find_columns(header, name, POLICY_COLUMN_NAMES)
        matches.append(_ColumnMatch(option_name="policy_column", requested_name=name, indices=indices))
    return matches


def _match_fitness_column(header: Sequence[str], options: ProblemOptions) -> _ColumnMatch:
    """Return the match for ``fitness_column``, or for the conventional names."""
    indices = _find_columns(header, options.fitness_column, FITNESS_COLUMN_NAMES)
    return _ColumnMatch(option_name="fitness_column", requested_name=options.fitness_column, indices=indices)


def _find_columns(header: Sequence[str], requested_name: str | None, default_groups: NameGroups) -> list[int]:
    """Return the indices of the columns named ``requested_name``, or else by the first default group that matches."""
    name_groups: list[Sequence[str]] = []
    if requested_name is None:
        for names in default_groups:
            # A plural matches like its singular, unless the header has both.
            name_groups.append(names)
            name_groups.append([f"{name}s" for name in names])
    elif requested_name in header:
        return [index for index, name in enumerate(header) if name == requested_name]
    else:
        name_groups.append([normalise_column_name(requested_name)])

    normalised_header = [normalise_column_name(name) for name in header]
    for names in name_groups:
        indices = [index for index, name in enumerate(normalised_header) if name in names]
        if indices:
            return indices
    return []


def _describe_failed_matches(header: Sequence[str], failed_matches: list[_ColumnMatch]) -> str:
    """Return the error message for names that match no column or several."""
    is_ambiguous = any(len(match.indices) > 1 for match in failed_matches)
    subject = "Several columns fit" if is_ambiguous else "No column fits"
    for match in failed_matches:
        if match.requested_name is not None:
            subject += f" '{match.requested_name}'"
    listed_names = [repr(name.strip()[:_MAX_LISTED_HEADER_LENGTH]) for name in header[:_MAX_LISTED_HEADERS]]
    option_texts = dict.fromkeys(format_option(match.option_name) for match in failed_matches)
    message = f"{subject} among the headers {', '.join(listed_names)}. Name one with {' and '.join(option_texts)}."
    if failed_matches[0].option_name == "policy_column":
        message += (
            " A policy is one cell with a letter per entry. "
            f"For a column per entry, repeat {format_option('policy_column')}."
        )
    return message
