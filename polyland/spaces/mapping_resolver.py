"""Decides whether a dict is a table of policies, with named columns or one named row, or is keyed by observation.

The table reading has priority where the keys name every entry. If both readings are valid and they differ, the dict is
rejected. The actions of a dict that is keyed by observation have the same readings as those of a named row.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from polyland.array_types import DigitArray, PolicyArray
from polyland.errors import SettingError, format_option
from polyland.spaces import cells
from polyland.spaces.headers import HeaderMatcher
from polyland.spaces.keyed_parser import KeyedParser
from polyland.spaces.messages import format_truncated_list, parse_rows
from polyland.spaces.names import format_name
from polyland.spaces.protocols import CodecEnvironment, CodecProblem

type _Mappings = Sequence[Mapping[Any, Any]]


class MappingResolver:
    """Parses the dicts that can have either reading.

    Args:
        problem: The problem's description.
        environment: Its tabular model.
        reading: The reading that the user specified, if any.
    """

    def __init__(self, problem: CodecProblem, environment: CodecEnvironment, reading: str | None) -> None:
        self._problem = problem
        self._environment = environment
        self._reading = reading
        self._headers = HeaderMatcher(problem, environment)

    @cached_property
    def keyed_parser(self) -> KeyedParser:
        """The parser of policies that are keyed by observation."""
        return KeyedParser(self._problem, self._environment)

    def parse(
        self, mappings: _Mappings, parse_table: Callable[[], PolicyArray], inferred_reading: str | None
    ) -> PolicyArray:
        """Return the (policy_count, entry_count) digits of ``mappings``.

        Args:
            mappings: One dict for each policy, or one dict of columns.
            parse_table: Returns the digits under the table reading.
            inferred_reading: The reading that an earlier call has fixed, if any.

        Raises:
            SettingError: Neither reading is valid, or both are and they differ.
        """
        try:
            table_digits = parse_table()
        except SettingError as error:
            if error.setting == "reading" or not self._resembles_keyed_policy(mappings[0]):
                raise
        else:
            return self._compare_with_keyed_reading(mappings, table_digits, inferred_reading)
        return self._parse_keyed(mappings, inferred_reading)

    def _resembles_keyed_policy(self, mapping: Mapping[Any, Any]) -> bool:
        """Return whether ``mapping``, which is not a valid table, was meant to be keyed by observation."""
        has_only_string_keys = all(isinstance(key, str) for key in mapping)
        if has_only_string_keys and self._environment.resolved_values is None:
            return False
        value_codec = self.keyed_parser.value_codec
        has_only_columns = all(cells.is_sequence(value) and len(list(value)) > 1 for value in mapping.values())
        if has_only_columns and not value_codec.has_sequence_actions:
            return False
        return not has_only_string_keys or any(value_codec.find_entry(key) is not None for key in mapping)

    def _compare_with_keyed_reading(
        self, mappings: _Mappings, table_digits: PolicyArray, inferred_reading: str | None
    ) -> PolicyArray:
        """Return ``table_digits``, unless the keyed reading is valid too and gives other digits."""
        header = [format_name(key) for key in mappings[0]]
        are_named_rows = len(table_digits) == len(mappings) and self._headers.find_entry_columns(header) is not None
        if are_named_rows or self._reading not in (None, "values") or self._environment.resolved_values is None:
            return table_digits
        try:
            keyed_digits = self._parse_keyed(mappings, inferred_reading)
        except SettingError:
            return table_digits
        if self._reading == "values" or np.array_equal(keyed_digits, table_digits):
            return keyed_digits
        raise SettingError(
            f"The dict with the keys {format_truncated_list(header)} has two readings: as columns of entries, and as "
            f"actions by observation. Give {format_option('reading', 'indices')} for columns, or "
            f"{format_option('reading', 'values')} for observations.",
            "reading",
        )

    def _parse_keyed(self, mappings: _Mappings, inferred_reading: str | None) -> DigitArray:
        """Parse ``mappings`` by observation. Their actions are all values or all indices."""
        if self._reading is not None:
            return self._apply_reading(mappings, self._reading)
        digits_by_reading = {}
        errors = []
        for reading in ("values", "indices"):
            try:
                digits_by_reading[reading] = self._apply_reading(mappings, reading)
            except SettingError as error:
                errors.append(error)
        if not digits_by_reading:
            raise _merge_errors(*errors)
        if inferred_reading in digits_by_reading:
            return digits_by_reading[inferred_reading]
        digits, *other_digits = digits_by_reading.values()
        if other_digits and not np.array_equal(digits, other_digits[0]):
            raise SettingError(
                "The actions of the dict have two readings: as indices, counted from 0, and as values. "
                f"Give {format_option('reading', 'indices')} or {format_option('reading', 'values')}.",
                "reading",
            )
        return digits

    def _apply_reading(self, mappings: _Mappings, reading: str) -> DigitArray:
        """Parse ``mappings`` by observation, with their actions under ``reading``."""
        return parse_rows(mappings, lambda mapping: self.keyed_parser.parse_mapping(mapping, reading))


def _merge_errors(value_error: SettingError, index_error: SettingError) -> SettingError:
    """Return the error for actions that are valid neither as values nor as indices."""
    if str(value_error) == str(index_error):
        return value_error
    return SettingError(f"As values: {value_error} As indices: {index_error}", "policies")
