"""Parses, validates, formats and indexes policies, for every input form.

``PolicyCodec`` detects the container and selects its columns. ``text_parser`` handles one string per policy, and
``matrix_parser`` one cell per entry. The latter explains the *readings* of numbers. ``keyed_parser`` handles a
function or a dict from observation to action, and ``mapping_resolver`` a dict that could also be a table.
"""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from polyland.array_types import DigitArray, PolicyArray
from polyland.arrow_arrays import create_string_array
from polyland.errors import SettingError, format_option
from polyland.spaces import cells, counts
from polyland.spaces.entry_values import EntryValues
from polyland.spaces.headers import ExportedColumns, HeaderMatcher
from polyland.spaces.keyed_policy import KeyedPolicy
from polyland.spaces.mapping_resolver import MappingResolver
from polyland.spaces.matrix_parser import MatrixParser
from polyland.spaces.messages import create_row_error, format_truncated_list, parse_rows
from polyland.spaces.names import format_name, normalise_column_name
from polyland.spaces.policy_columns import format_policy_column
from polyland.spaces.protocols import CodecEnvironment, CodecProblem
from polyland.spaces.text_parser import TextParser
from polyland.spaces.trimming import EntrySelector
from polyland.validation import validate_choice

READINGS = ("letters", "indices", "values")
_GYMNASIUM_KINDS = ("gymnasium", "minigrid")


def is_digit_array(policies: PolicyArray) -> bool:
    """Return whether the result of ``PolicyCodec.parse`` holds digits, as opposed to real weights."""
    return bool(policies.dtype == np.uint8)


class PolicyCodec:
    """Converts between a user's policies and the digits or weights of one problem.

    Args:
        problem: The space, and the names of a table's factors.
        environment: The problem's tabular model, if it has one, for the names of observations and actions.
        reading: One of ``READINGS``. By default it is inferred, and the first input that is valid under only one
            reading sets it for later calls.

    Attributes:
        has_factors: Whether the entries are the named factors of a table.
        headers: Matches column names to this problem.
    """

    def __init__(self, problem: CodecProblem, environment: CodecEnvironment | None, reading: str | None = None) -> None:
        self._problem = problem
        self._space = problem.space
        self._environment = environment
        self._reading = None if reading is None else validate_choice("reading", reading, READINGS)
        self._entry_values = EntryValues(problem, environment)
        self._entry_selector = EntrySelector(problem)
        self._matrix_parser = MatrixParser(problem, self._entry_values, self._entry_selector)
        self._text_parser = TextParser(problem, self._reading, self._matrix_parser, self._entry_selector)
        self.has_factors = problem.has_factors
        self.headers = HeaderMatcher(problem, environment)

    @property
    def entry_positions(self) -> list[int]:
        """By entry: its position in the user's input, which may include the entries that ``trim`` removed."""
        return self._entry_selector.entry_positions

    def copy(self) -> PolicyCodec:
        """Return a codec with the same arguments and no inferred reading."""
        return PolicyCodec(self._problem, self._environment, self._reading)

    def parse(self, policies: Any) -> PolicyArray:
        """Validate policies, and return their (policy_count, entry_count) uint8 digits or float64 weights.

        Args:
            policies: One string; an iterable of strings, of rows or of named rows; an array; one named row; a
                mapping of columns; a frame; or a function or a mapping from observation to action, or several.

        Raises:
            SettingError: A policy is invalid (its ``setting`` is ``policies``), or is ambiguous (``reading``).
        """
        policies = self._normalise_container(policies)
        rows = policies if isinstance(policies, list) else [policies]
        row_types = set(map(type, rows))
        if not any(issubclass(row_type, Mapping | Callable) for row_type in row_types):
            return self._parse_table(policies)
        if any(self._is_keyed_policy(row) for row in rows):
            return parse_rows(rows, self._parse_one_policy)
        if self._environment is None:
            return self._parse_table(policies)
        if not all(isinstance(row, Mapping) for row in rows):
            return parse_rows(rows, self._parse_one_policy)
        parse_table = partial(self._parse_table, policies)
        return self._mapping_resolver.parse(rows, parse_table, self._matrix_parser.inferred_reading)

    def create_keyed_policy(self, digits: DigitArray) -> KeyedPolicy:
        """Return the policy with the (entry_count,) ``digits`` as a dict from observation to action."""
        return self._mapping_resolver.keyed_parser.value_codec.create_policy(digits)

    def parse_index(self, policy: object) -> int | None:
        """Return ``policy`` as a policy index, or None if it is another form of policy.

        An integer is an index unless the space has one entry. A string of decimal digits is an index unless the
        alphabet has such digits.

        Raises:
            SettingError: The index is out of range.
        """
        space = self._space
        if self._problem.is_continuous:
            return None
        text = str(policy).strip()
        if isinstance(policy, str):
            is_index = text.isdecimal() and not any(letter.isdigit() for letter in space.alphabet)
        else:
            is_index = isinstance(policy, int | np.integer) and space.length > 1
        if not is_index:
            return None
        if not text.isdecimal() or counts.parse_count(text) >= space.size:
            raise SettingError(
                f"{text} is not a policy index of a space of {space.size_expression} policies.", "policy"
            )
        return counts.parse_count(text)

    def decode_index(self, policy_index: int) -> DigitArray:
        """Return the (entry_count,) digits of the policy with the given index."""
        return np.array(self._space.convert_index_to_digits(policy_index), np.uint8)

    def encode_index(self, digits: DigitArray) -> int:
        """Return the index of the policy with the (entry_count,) ``digits``, in a space of any size."""
        return self._space.convert_digits_to_index(digits.tolist())

    def get_action_index(self, entry: int, digit: int) -> int:
        """Return the number that denotes ``digit`` at ``entry`` under the reading ``indices``."""
        action_indices = self._entry_values.list_action_indices(self._space.alphabets[entry])
        return action_indices[digit]

    def format_policy(self, policy: PolicyArray) -> str:
        """Return one (entry_count,) row of the result of ``parse`` as letters, or as comma-separated weights."""
        if is_digit_array(policy):
            return self._space.format_digits(policy)
        return ",".join(repr(weight) for weight in policy.tolist())

    def format_policies(self, policies: PolicyArray) -> pa.Array:
        """Return the text of ``format_policy`` for each row of the result of ``parse``."""
        if is_digit_array(policies):
            return format_policy_column(self._space, policies)
        return create_string_array(self.format_policy(policy) for policy in policies)

    @cached_property
    def _mapping_resolver(self) -> MappingResolver:
        """The parser of dicts and functions, which needs a tabular model."""
        if self._environment is None:
            raise SettingError(
                "This problem has no tabular model, so a policy cannot be keyed by observation.", "policies"
            )
        return MappingResolver(self._problem, self._environment, self._reading)

    def _is_keyed_policy(self, policy: object) -> bool:
        """Return whether ``policy`` can only be read as the environment's own actions by observation."""
        if isinstance(policy, KeyedPolicy) or not isinstance(policy, Mapping):
            return callable(policy)
        if not policy:
            return self._environment is not None
        return self._problem.kind in _GYMNASIUM_KINDS and not all(isinstance(key, str) for key in policy)

    def _parse_one_policy(self, policy: Any) -> PolicyArray:
        """Parse one item of a list that has functions or dicts."""
        if not self._is_keyed_policy(policy):
            return self.parse([policy])
        keyed_parser = self._mapping_resolver.keyed_parser
        if isinstance(policy, Mapping):
            return keyed_parser.parse_mapping(policy, "values")
        return keyed_parser.parse_function(policy)

    def _parse_table(self, policies: Any) -> PolicyArray:
        """Parse a result of ``_normalise_container`` as rows or as named columns."""
        columns = cells.convert_to_columns(policies, self.headers.is_known_name)
        if columns is None:
            return self._parse_rows(policies)
        return self._parse_columns(columns)

    def _normalise_container(self, policies: Any) -> Any:
        """Return a frame, a named row or an array unchanged, and convert any other valid input to a list."""
        if isinstance(policies, str) or callable(policies):
            return [policies]
        if type(policies) is dict and not policies:
            return []  # A table without columns.
        if np.ma.is_masked(policies):
            raise SettingError("The policies have masked values, so some entries are missing.", "policies")
        if hasattr(policies, "columns"):
            return policies
        if not np.iterable(policies):
            raise SettingError(
                f"{format_option('policies')} must be strings or an array, not {policies!r}.", "policies"
            )
        is_series = hasattr(policies, "dtype") and hasattr(policies, "index")
        if is_series and not self._is_named_series(policies):
            return list(policies)
        if cells.is_named_row(policies) or isinstance(policies, np.ndarray):
            return policies
        return list(policies)

    def _is_named_series(self, series: Any) -> bool:
        """Return whether a pandas Series is one policy with named entries, and not a list of policies or actions."""
        names = [format_name(label) for label in series.index]
        if names == _list_positional_names(len(names)):
            return False
        has_row_numbers = len(names) != self._space.length and all(name.isdecimal() for name in names)
        return not has_row_numbers and any(self.headers.is_known_name(name) for name in names)

    def _create_empty_batch(self) -> DigitArray:
        """Return the digits of zero policies."""
        return np.zeros((0, self._space.length), np.uint8)

    def _parse_rows(self, rows: Any) -> PolicyArray:
        """Parse a list or an array without names."""
        if len(rows) == 0:
            return self._create_empty_batch()
        if isinstance(rows[0], str):
            return self._text_parser.parse([cells.format_cell(text) for text in rows])
        return self._matrix_parser.parse(cells.stack_rows(rows), self._reading)

    def _parse_columns(self, columns: dict[str, cells.Column]) -> PolicyArray:
        """Parse columns that are named after the entries, else one column of policies, else columns by position."""
        header = list(columns)
        if not header or len(columns[header[0]]) == 0:
            return self._create_empty_batch()
        exported_columns = self.headers.find_exported_columns(header)
        if exported_columns:
            return self._parse_exported_columns(columns, exported_columns)
        entry_columns = self.headers.find_entry_columns(header)
        if entry_columns:
            return self._parse_entry_columns(columns, [header[index] for index in entry_columns])
        policy_column_name = self._find_policy_column_name(columns)
        if policy_column_name is not None:
            return self._parse_policy_column(columns, policy_column_name)
        return self._parse_positional_columns(columns)

    def _parse_exported_columns(self, columns: dict[str, cells.Column], names: ExportedColumns) -> PolicyArray:
        """Parse an exported view. Its letters and its entry columns must agree, unless the reading selects one."""
        texts = [cells.format_cell(policy) for policy in columns[names.letter_column]]
        if self._reading in ("letters", "indices"):
            return self._text_parser.parse_letters(texts)
        matrix = cells.stack_columns([columns[name] for name in names.entry_columns])
        if self._reading == "values":
            return self._matrix_parser.parse(matrix, "values")

        advice = (
            f"Give {format_option('reading', 'letters')} for the column {names.letter_column}, "
            f"or {format_option('reading', 'values')} for the columns {format_truncated_list(names.entry_columns)}."
        )
        try:
            digits = self._text_parser.parse_letters(texts)
            value_digits = self._matrix_parser.parse(matrix, "values")
        except SettingError as error:
            raise SettingError(f"{error} {advice}", "policies") from None
        different_rows = np.flatnonzero((digits != value_digits).any(axis=1))
        if different_rows.size:
            row = int(different_rows[0])
            cause = f"the letters are {texts[row]}, but the values denote {self.format_policy(value_digits[row])}."
            raise SettingError(f"{create_row_error(row, cause, len(texts))} {advice}", "reading")
        return digits

    def _parse_entry_columns(self, columns: dict[str, cells.Column], entry_names: list[str]) -> PolicyArray:
        """Parse the columns ``entry_names``, which are in the order of the entries."""
        header = list(columns)
        reading = self._reading
        if self.has_factors:
            reading = reading or "values"
        elif reading != "values" and _is_positional_header(header) and entry_names != sorted(entry_names, key=int):
            raise SettingError(
                f"The columns {format_truncated_list(header)} can be entry numbers, or the observations, whose entries "
                f"are in the order {format_truncated_list(entry_names)}. For entry numbers give an array, and for "
                f"observations {format_option('reading', 'values')}.",
                "reading",
            )
        return self._matrix_parser.parse(cells.stack_columns([columns[name] for name in entry_names]), reading)

    def _find_policy_column_name(self, columns: dict[str, cells.Column]) -> str | None:
        """Return the name of the column of complete policies. A single column of strings or lists may have any name."""
        header = list(columns)
        column_index = self.headers.find_policy_column(header)
        if column_index is not None:
            return header[column_index]
        if len(header) > 1:
            return None
        (name,) = header
        first_cell = columns[name][0]
        if np.iterable(first_cell) and not self.headers.is_entry_name(name):
            return name
        return None

    def _parse_policy_column(self, columns: dict[str, cells.Column], name: str) -> PolicyArray:
        """Parse the column ``name``, whose cells are complete policies."""
        policies = columns[name]
        if cells.is_sequence(policies[0]):
            return self.parse(policies)
        texts = [cells.format_cell(policy) for policy in policies]
        # The warehouse's own views always hold letters, even where these are also valid as values.
        is_warehouse_view = normalise_column_name(name) == "policy" and "landscape" in columns
        if is_warehouse_view:
            return self._text_parser.parse_letters(texts)
        return self._text_parser.parse(texts)

    def _parse_positional_columns(self, columns: dict[str, cells.Column]) -> PolicyArray:
        """Parse one column per entry, ordered by their names if those are 0, 1, ..., else as they are."""
        header = list(columns)
        if _is_positional_header(header):
            header.sort(key=int)
        elif self.headers.has_user_names:
            entry_noun = "factor" if self.has_factors else "observation"
            missing_names = self.headers.list_missing_names(header) or ["a distinct name for each"]
            raise SettingError(
                f"The columns {format_truncated_list(header)} do not name every {entry_noun}. "
                f"Missing: {format_truncated_list(missing_names)}. To give the entries by position, use an array.",
                "policies",
            )
        return self._matrix_parser.parse(cells.stack_columns([columns[name] for name in header]), self._reading)


def _list_positional_names(count: int) -> list[str]:
    """Return the default labels of pandas, as text: 0, 1, ..., ``count - 1``."""
    return [str(position) for position in range(count)]


def _is_positional_header(header: list[str]) -> bool:
    """Return whether ``header`` is a permutation of 0, 1, ..., as text."""
    return sorted(header) == sorted(_list_positional_names(len(header)))
