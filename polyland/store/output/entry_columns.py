"""The columns of an export that hold a policy's factor values, or its action for each named observation."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from polyland.spaces.export_layout import LEVEL_COLUMN_NAME
from polyland.spaces.names import format_entry_column_name, normalise_column_name, sanitise_column_name
from polyland.store.catalog import LandscapeSnapshot
from polyland.store.database import quote_identifier, quote_literal
from polyland.store.entry_names import EntryNames, read_entry_names
from polyland.store.schema import VIEWS

POLICY_COLUMN_BY_VIEW = {"policies": "policy", "networks": "representative", "optimum": "policy"}
"""The views that get entry columns, and the column whose letters those decode."""
MAX_ENTRY_COLUMNS = 256
MAX_ENTRY_CELLS = 1 << 25
"""The maximum of rows x entries, for one view of one landscape."""
_RESERVED_NAMES = ("landscape", "policy", "policies", "fitnesses")
"""Besides a view's own columns: the names that would make its policy or its fitness ambiguous to a reader."""
_EXACT_INTEGER_PATTERN = r"0|-?[1-9][0-9]{0,14}"
"""A double holds these too, and pandas converts integers to doubles if one is missing."""


class _ColumnSource(NamedTuple):
    """The entry from which one landscape fills one column."""

    entry: int
    alphabet: str
    values: list[str]
    """By letter of ``alphabet``."""


def read_exported_entry_names(snapshot: LandscapeSnapshot) -> list[EntryNames]:
    """Return the names of the factors or observations. Names that only repeat positions and letters are omitted."""
    problem = snapshot.manifest.problem
    if problem.has_mutant_labels:
        return []
    entry_names = read_entry_names(snapshot)
    if problem.retained_entries is None:
        return entry_names
    positions_and_alphabets = zip(problem.retained_entries, problem.space.alphabets, strict=False)
    generated_names = [EntryNames(str(position), list(alphabet)) for position, alphabet in positions_and_alphabets]
    return [] if entry_names == generated_names else entry_names


class EntryColumns:
    """The entry columns of one view: the union of those of all exported landscapes.

    Args:
        view_name: A view. Only those of ``POLICY_COLUMN_BY_VIEW`` get columns.
        snapshots: The landscapes that have rows in it.
        entry_names_by_landscape: The result of ``read_exported_entry_names`` for each.

    Attributes:
        omitted_names: The landscapes whose entry columns would exceed a limit.
    """

    def __init__(
        self,
        view_name: str,
        snapshots: Sequence[LandscapeSnapshot],
        entry_names_by_landscape: Mapping[str, list[EntryNames]],
    ) -> None:
        self.omitted_names: list[str] = []
        self._view_name = view_name
        # A key is a case-folded column name. Landscapes share the column of a key.
        self._name_by_key: dict[str, str] = {}
        self._sources_by_key: dict[str, dict[str, _ColumnSource]] = defaultdict(dict)
        if view_name in POLICY_COLUMN_BY_VIEW:
            for snapshot in snapshots:
                self._add_landscape(snapshot, entry_names_by_landscape[snapshot.name])
        self._type_by_key = {key: _infer_sql_type(sources.values()) for key, sources in self._sources_by_key.items()}

    def _add_landscape(self, snapshot: LandscapeSnapshot, entry_names: list[EntryNames]) -> None:
        """Add the columns of one landscape, or record it as omitted."""
        column_names = _choose_column_names(self._view_name, entry_names)
        keys = [name.casefold() for name in column_names]
        column_count = len(self._name_by_key.keys() | keys)
        cell_count = snapshot.manifest.count_rows(self._view_name) * len(keys)
        if column_count > MAX_ENTRY_COLUMNS or cell_count > MAX_ENTRY_CELLS:
            self.omitted_names.append(snapshot.name)
            return
        for entry, key in enumerate(keys):
            alphabet = snapshot.manifest.problem.space.alphabets[entry]
            self._name_by_key.setdefault(key, column_names[entry])
            self._sources_by_key[key][snapshot.name] = _ColumnSource(entry, alphabet, entry_names[entry].actions)

    def build_expressions(self, landscape_names: list[str]) -> list[str]:
        """Return an aliased SQL expression for every column, over rows of these landscapes."""
        landscape_index = build_landscape_index(landscape_names)
        expressions = []
        for key, name in self._name_by_key.items():
            sources = [self._sources_by_key[key].get(landscape_name) for landscape_name in landscape_names]
            lookup = self._build_lookup(sources, self._type_by_key[key], landscape_index)
            expressions.append(f"{lookup} AS {quote_identifier(name)}")
        return expressions

    def _build_lookup(self, sources: list[_ColumnSource | None], sql_type: str, landscape_index: str) -> str:
        """Return an SQL expression for one column. It is NULL for a landscape whose item of ``sources`` is None.

        The values of all landscapes form one list. A row's value is at its landscape's offset plus its letter's index.
        """
        if not any(sources):
            return f"NULL::{sql_type}"
        values: list[str | None] = []
        offsets = []
        for source in sources:
            offsets.append(len(values))
            if source:
                values += [value if value or sql_type == "VARCHAR" else None for value in source.values]
        positions = [source.entry + 1 if source else None for source in sources]
        alphabets = [source.alphabet if source else None for source in sources]
        list_index = f"[{landscape_index} + 1]"
        letter = f"{POLICY_COLUMN_BY_VIEW[self._view_name]}[{_build_list(positions, 'BIGINT')}{list_index}]"
        if self._view_name == "optimum":
            letter = f"CASE WHEN NOT is_stochastic THEN {letter} END"
        letter_index = f"instr({_build_list(alphabets, 'VARCHAR')}{list_index}, {letter})"
        return f"{_build_list(values, sql_type)}[{_build_list(offsets, 'BIGINT')}{list_index} + {letter_index}]"


def build_landscape_index(landscape_names: list[str]) -> str:
    """Return an SQL expression for the index, from 0, of a row's landscape in ``landscape_names``."""
    if len(landscape_names) == 1:
        return "0"
    return f"enum_code(landscape::ENUM({', '.join(map(quote_literal, landscape_names))}))::BIGINT"


def _build_list(items: Sequence[object], sql_type: str) -> str:
    """Return a constant SQL list. As JSON it is one node to bind, and it can hold any character."""
    return f"from_json({quote_literal(json.dumps(items))}, {quote_literal(json.dumps([sql_type]))})"


def _choose_column_names(view_name: str, entry_names: list[EntryNames]) -> list[str]:
    """Return a column name for each entry. The names differ from each other and from the view's, in any letter case."""
    reserved_names = {*VIEWS[view_name].columns, *_RESERVED_NAMES}
    if view_name == "policies":
        reserved_names.add(LEVEL_COLUMN_NAME)
    used_keys = set()
    column_names = []
    for entry, (name, _) in enumerate(entry_names):
        column_name = name
        if name != sanitise_column_name(name) or normalise_column_name(name.casefold()) in reserved_names:
            column_name = format_entry_column_name(name, entry)
        while column_name.casefold() in used_keys:
            column_name = format_entry_column_name(name, entry) if column_name == name else f"{column_name}_"
        used_keys.add(column_name.casefold())
        column_names.append(column_name)
    return column_names


def _infer_sql_type(sources: Iterable[_ColumnSource]) -> str:
    """Return BIGINT or DOUBLE if the text of every non-empty value can be restored from its number, else VARCHAR."""
    non_empty_values = {value for source in sources for value in source.values if value}
    if all(re.fullmatch(_EXACT_INTEGER_PATTERN, value) for value in non_empty_values):
        return "BIGINT"
    if all(_is_shortest_float_text(value) for value in non_empty_values):
        return "DOUBLE"
    return "VARCHAR"


def _is_shortest_float_text(text: str) -> bool:
    """Return whether ``text`` is the shortest text of a finite double. ``0.1`` is, but ``0.10`` and ``007`` are not."""
    try:
        number = float(text)
    except ValueError:
        return False
    return math.isfinite(number) and repr(number + 0.0).removesuffix(".0") == text
