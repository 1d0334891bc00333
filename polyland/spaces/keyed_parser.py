"""Parses a policy that is keyed by observation: a function or a dict from observation to action.

Such a policy may be partial. An entry without an action gets its first allowed one, if the policy never visits it.
"""

from collections.abc import Callable, Mapping
from copy import copy, deepcopy
from functools import cached_property, partial
from typing import Any, NoReturn

import numpy as np

from polyland.array_types import DigitArray
from polyland.errors import SettingError
from polyland.spaces.messages import format_truncated_list
from polyland.spaces.protocols import CodecEnvironment, CodecProblem
from polyland.spaces.value_codec import ValueCodec
from polyland.spaces.value_keys import create_value_key
from polyland.spaces.value_matching import format_value

type _PolicyFunction = Callable[[Any], object]


class _ImageObservation(dict[str, Any]):
    """MiniGrid's observation without the items that an entry omits. A default for one would change the policy."""

    def __missing__(self, key: str) -> NoReturn:
        raise ValueError(f"a MiniGrid policy sees only the image, not {key!r}, unless an ObservationWrapper gives it.")

    def get(self, key: str, default: object = None) -> Any:
        """Return the item ``key``, which must exist."""
        return self[key]


class KeyedParser:
    """Converts one function or one dict at a time to its (entry_count,) digits."""

    def __init__(self, problem: CodecProblem, environment: CodecEnvironment) -> None:
        self._entry_count = problem.space.length
        self._environment = environment
        self._is_minigrid = problem.kind == "minigrid"
        self.value_codec = ValueCodec(problem, environment)

    @cached_property
    def _acting_entries(self) -> set[int]:
        """The entries in which some episode of some policy acts."""
        return set(self._environment.find_acting_entries(None))

    def parse_function(self, function: _PolicyFunction) -> DigitArray:
        """Return the digits of a function from the environment's own observation to its own action.

        Raises:
            SettingError: The function raises an exception, is not deterministic, or returns an invalid action.
        """
        return self._complete_digits({}, function, "values")

    def parse_mapping(self, mapping: Mapping[Any, Any], reading: str) -> DigitArray:
        """Return the digits of a mapping from observation to action, whose actions have the given ``reading``.

        Raises:
            SettingError: No key is an observation, an action is invalid, or a visited observation is missing.
        """
        digit_by_entry: dict[int, int] = {}
        unmatched_keys = []
        for key, action in mapping.items():
            entry = self.value_codec.find_entry(key)
            if entry is None:
                unmatched_keys.append(key)
            else:
                self._add_digit(digit_by_entry, entry, action, reading)
        if unmatched_keys and len(unmatched_keys) == len(mapping):
            raise SettingError(
                f"No key of the policy is an observation. The keys are {_format_keys(unmatched_keys)}, and the first "
                f"entry has {self.value_codec.format_observation(0)}.",
                "policies",
            )
        get_default = None
        if hasattr(mapping, "__missing__"):
            get_default = partial(_get_default_action, copy(mapping))
        return self._complete_digits(digit_by_entry, get_default, reading, unmatched_keys)

    def _add_digit(self, digit_by_entry: dict[int, int], entry: int, action: object, reading: str) -> None:
        """Record the digit of one item of a mapping. An invalid action is ignored where no episode acts."""
        try:
            digit = self.value_codec.parse_action(entry, action, reading)
        except SettingError:
            if entry in self._acting_entries:
                raise
            return
        earlier_digit = digit_by_entry.setdefault(entry, digit)
        if earlier_digit != digit:
            raise SettingError(
                f"Two keys of the policy denote {self.value_codec.format_observation(entry)}, with the actions "
                f"{self._format_result(entry, earlier_digit)} and {self._format_result(entry, digit)}.",
                "policies",
            )

    def _complete_digits(
        self,
        digit_by_entry: dict[int, int],
        function: _PolicyFunction | None,
        reading: str,
        unmatched_keys: list[Any] | None = None,
    ) -> DigitArray:
        """Return all digits. ``function``, if there is one, supplies those that ``digit_by_entry`` lacks."""
        error_by_missing_entry: dict[int, LookupError | None] = {}
        for entry in sorted(self._acting_entries - digit_by_entry.keys()):
            result = None if function is None else self._call_twice(function, entry, reading)
            if isinstance(result, int):
                digit_by_entry[entry] = result
            else:
                error_by_missing_entry[entry] = result
        if error_by_missing_entry:
            self._check_visited_entries(digit_by_entry, error_by_missing_entry, unmatched_keys)
        digits = np.zeros(self._entry_count, np.uint8)
        digits[list(digit_by_entry)] = list(digit_by_entry.values())
        return digits

    def _call_twice(self, function: _PolicyFunction, entry: int, reading: str) -> int | LookupError:
        """Return the result of ``_call_function``, after checking that a second call gives the same."""
        first_result = self._call_function(function, entry, reading)
        second_result = self._call_function(function, entry, reading)
        are_both_missing = isinstance(first_result, LookupError) and isinstance(second_result, LookupError)
        if first_result != second_result and not are_both_missing:
            raise SettingError(
                f"The policy is not deterministic: for {self.value_codec.format_observation(entry)} it gave "
                f"{self._format_result(entry, first_result)} and then {self._format_result(entry, second_result)}. "
                "Give the greedy action, without exploration or sampling.",
                "policies",
            )
        return first_result

    def _call_function(self, function: _PolicyFunction, entry: int, reading: str) -> int | LookupError:
        """Return the digit of the action for a copy of the entry's observation, or the ``LookupError`` raised."""
        observation = deepcopy(self.value_codec.observations[entry])
        if self._is_minigrid and isinstance(observation, dict) and len(observation) == 1:
            observation = _ImageObservation(observation)
        try:
            action = function(observation)
        except LookupError as error:
            return error
        except Exception as error:
            raise SettingError(
                f"For {self.value_codec.format_observation(entry)}, the policy raised {type(error).__name__}: {error}",
                "policies",
            ) from error
        return self.value_codec.parse_action(entry, action, reading)

    def _format_result(self, entry: int, result: int | LookupError) -> str:
        """Format the action of a digit, or an exception."""
        return self.value_codec.format_action(entry, result) if isinstance(result, int) else format_value(result)

    def _check_visited_entries(
        self,
        digit_by_entry: dict[int, int],
        error_by_missing_entry: dict[int, LookupError | None],
        unmatched_keys: list[Any] | None,
    ) -> None:
        """Raise ``SettingError`` if the policy visits an entry for which it has no action."""
        action_by_entry = {}
        for entry, digit in digit_by_entry.items():
            action_by_entry[entry] = self.value_codec.get_action_index(entry, digit)
        for entry in self._environment.find_acting_entries(action_by_entry):
            if entry not in error_by_missing_entry:
                continue
            message = f"The policy visits {self.value_codec.format_observation(entry)}, but has no action for it."
            cause = error_by_missing_entry[entry]
            if cause is not None:
                message += f" It raised {format_value(cause)}."
            if unmatched_keys:
                message += f" These keys match no observation: {_format_keys(unmatched_keys)}."
            raise SettingError(message, "policies") from cause


def _get_default_action(mapping: Any, observation: object) -> object:
    """Return the action that ``mapping``, such as a ``defaultdict``, supplies for a missing observation."""
    return mapping.__missing__(create_value_key(observation))


def _format_keys(keys: list[Any]) -> str:
    """Return the first few ``keys``, for an error message."""
    return format_truncated_list([format_value(key) for key in keys])
