"""What a tabular policy sees and does in one environment, and which starts a result covers."""

import copy
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from polyland.array_types import BoolArray
from polyland.errors import SourceError
from polyland.spaces.value_keys import create_value_key


@dataclass(frozen=True, kw_only=True)
class TabularTask:
    """An environment, and the settings under which it is run."""

    env: Any
    actions: list[Any]
    layout_seeds: range | None
    """The seeds of the starts, or None for every outcome of ``reset``."""
    requested_horizon: int | float | None
    """The user's option, which replaces a shorter ``TimeLimit``."""
    select_observation: Callable[[Any], Any] | None = None
    """Returns the part of an observation that the policy sees."""
    describe_state: Callable[[], Hashable] | None = None
    """Returns a label of the environment's current state, for display."""
    mask_by_observation: BoolArray | None = None
    """(observation_count, action_count) flags on the allowed actions, for a ``Discrete`` space that starts at 0."""

    def create_action(self, action_index: int) -> Any:
        """Return an action in the form of ``action_space.sample()``. The environment may keep or modify it."""
        action = self.actions[action_index]
        return np.int64(action) if type(action) is int else copy.deepcopy(action)

    def list_allowed_actions(self, observation_key: Any) -> range | list[int]:
        """Return the indices of the actions that are not masked at an observation."""
        if self.mask_by_observation is None:
            return range(len(self.actions))
        action_indices: list[int] = np.flatnonzero(self.mask_by_observation[observation_key]).tolist()
        return action_indices


class ObservationTable:
    """Numbers the distinct observations in order of discovery.

    Attributes:
        keys: By index, the result of ``create_value_key``.
        values: By index, a copy of the first such observation.
    """

    def __init__(self, select_observation: Callable[[Any], Any] | None) -> None:
        self._select_observation = select_observation
        self.keys: list[Any] = []
        self.values: list[Any] = []
        self._index_by_key: dict[Hashable, int] = {}
        self._index_by_bytes: dict[Hashable, int] = {}

    def find_index(self, observation: Any) -> int | None:
        """Return the index of ``observation``, or None if it has not been added."""
        return self._look_up(observation, is_added=False)

    def add_observation(self, observation: Any) -> int:
        """Return the index of ``observation``, after adding it if it is new."""
        index = self._look_up(observation, is_added=True)
        assert index is not None
        return index

    def _look_up(self, observation: Any, *, is_added: bool) -> int | None:
        """Return the index of ``observation``, by its bytes if possible."""
        if self._select_observation is not None:
            observation = self._select_observation(observation)
        try:
            byte_key = _create_byte_key(observation)
            index = self._index_by_bytes.get(byte_key)
        except TypeError:
            raise SourceError(
                f"An observation must consist of numbers, text and arrays, not {observation!r}."
            ) from None
        if index is not None:
            return index
        key = create_value_key(observation)
        index = self._index_by_key.setdefault(key, len(self.keys)) if is_added else self._index_by_key.get(key)
        if index == len(self.keys):
            self.keys.append(key)
            self.values.append(copy.deepcopy(observation))
        if index is not None:
            self._index_by_bytes[byte_key] = index
        return index


def _create_byte_key(value: Any) -> Hashable:
    """Return a key that is cheap to compute. Equal values may have several, for example in different dtypes."""
    value_type = type(value)
    if value_type is int:
        key: Hashable = value
        return key
    if value_type is np.ndarray and not value.dtype.hasobject:
        return value.dtype.char, value.shape, value.tobytes()
    if value_type is tuple:
        return tuple([_create_byte_key(element) for element in value])
    if value_type is dict:
        return tuple([(name, _create_byte_key(element)) for name, element in value.items()])
    return create_value_key(value)
