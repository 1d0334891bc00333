"""Matches the column names of a user's input to a problem's entries, or to a column of complete policies."""

from functools import cached_property
from typing import NamedTuple

from polyland.spaces.names import (
    INDEX_COLUMN_NAME,
    MUTANT_COLUMN_NAMES,
    OWN_COLUMN_NAMES,
    SEQUENCE_COLUMN_NAMES,
    format_entry_column_name,
    normalise_column_name,
)
from polyland.spaces.protocols import CodecEnvironment, CodecProblem

_PREFERRED_COLUMN_NAMES = ("policy",)
_LETTER_COLUMN_NAMES = (*OWN_COLUMN_NAMES, *SEQUENCE_COLUMN_NAMES, "mutated_sequence", "representative", "best_policy")
_LETTER_COLUMN_BY_VIEW_KEY = {INDEX_COLUMN_NAME: "policy", "is_proven": "policy", "is_lonn": "representative"}
"""By a column that identifies the view ``policies``, ``optimum`` or ``networks``: that view's column of letters."""


class ExportedColumns(NamedTuple):
    """The names of the columns of an exported view, which holds each policy twice."""

    letter_column: str
    entry_columns: list[str]


class HeaderMatcher:
    """Finds the columns of a header that hold one problem's policies.

    An entry's name is the name of its factor, in any letter case, or the exact name of its observation.
    """

    def __init__(self, problem: CodecProblem, environment: CodecEnvironment | None) -> None:
        self._problem = problem
        self._environment = environment

    @cached_property
    def _original_names(self) -> list[str]:
        """By entry: the name of its factor or observation. Empty if the entries have no names."""
        if self._problem.has_factors:
            return [name for name, *_ in self._problem.labels]
        if self._environment is None or self._environment.names is None:
            return []
        return self._environment.names.observations

    @cached_property
    def _entry_names(self) -> list[str]:
        """By entry: its normalised name. Empty if the entries have no names."""
        if self._problem.has_factors:
            return [normalise_column_name(name) for name in self._original_names]
        return self._original_names

    @cached_property
    def _entry_name_by_choice_key(self) -> dict[str, str]:
        """The entry names, by the keys of ``Explanation.choices``, which have the form ``entry: observation``."""
        return {f"{entry}: {name}": name for entry, name in enumerate(self._entry_names)}

    @property
    def has_user_names(self) -> bool:
        """Whether the user named the entries. Trimming names unnamed entries by their original indices."""
        generated_names = [str(entry) for entry in self._problem.retained_entries or ()]
        return bool(self._entry_names) and self._entry_names != generated_names

    def _normalise_name(self, name: str) -> str:
        """Return the column name in the form of ``_entry_names``."""
        if self._problem.has_factors:
            return normalise_column_name(name)
        return self._entry_name_by_choice_key.get(name, name)

    def is_entry_name(self, name: str) -> bool:
        """Return whether the column ``name`` matches an entry."""
        return self._normalise_name(name) in self._entry_names

    def is_known_name(self, name: str) -> bool:
        """Return whether the column ``name`` matches an entry, or is a name for a column of complete policies."""
        return self.is_entry_name(name) or self.find_policy_column([name]) is not None

    def list_missing_names(self, header: list[str]) -> list[str]:
        """Return the names of the entries that no column of ``header`` matches."""
        present_names = {self._normalise_name(name) for name in header}
        return [name for name in self._entry_names if name not in present_names]

    def find_entry_columns(self, header: list[str]) -> list[int] | None:
        """Return, by entry, the index of its column in ``header``. Return None unless each has a distinct column."""
        index_by_name = {self._normalise_name(name): index for index, name in enumerate(header)}
        column_indices = [index_by_name[name] for name in self._entry_names if name in index_by_name]
        if len(set(column_indices)) != self._problem.space.length:
            return None
        return column_indices

    def find_exported_columns(self, header: list[str]) -> ExportedColumns | None:
        """Return the columns of policies if ``header`` is that of an exported view with a column for each entry."""
        letter_columns = [name for key, name in _LETTER_COLUMN_BY_VIEW_KEY.items() if key in header and name in header]
        if not letter_columns or not self._original_names:
            return None
        # An exact name has priority, since the names of two factors may be equal once they are normalised.
        column_by_name = {self._normalise_name(name): name for name in header} | {name: name for name in header}
        entry_columns = []
        for entry, name in enumerate(self._original_names):
            renamed_column = format_entry_column_name(name, entry)
            candidates = [renamed_column, self._normalise_name(renamed_column), name, self._entry_names[entry]]
            matches = [column_by_name[candidate] for candidate in candidates if candidate in column_by_name]
            if not matches:
                return None
            entry_columns.append(matches[0])
        return ExportedColumns(letter_columns[0], entry_columns)

    def find_policy_column(self, header: list[str]) -> int | None:
        """Return the index of the column of complete policies, or None.

        The column ``policy`` has priority. After it, a table of mutants prefers a column of labels, and every other
        problem a column of letters. Each name also matches its plural.
        """
        name_groups: list[tuple[str, ...]]
        if self._problem.has_mutant_labels:
            name_groups = [_PREFERRED_COLUMN_NAMES, MUTANT_COLUMN_NAMES, _LETTER_COLUMN_NAMES]
        else:
            name_groups = [_PREFERRED_COLUMN_NAMES, _LETTER_COLUMN_NAMES, MUTANT_COLUMN_NAMES]
        names = [normalise_column_name(name) for name in header]
        for name_group in name_groups:
            for index, name in enumerate(names):
                if name in name_group or name.removesuffix("s") in name_group:
                    return index
        return None
