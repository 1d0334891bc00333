"""The observations and the actions of one model, as the keys and the values of a user's policy."""

from collections.abc import Hashable
from copy import deepcopy
from numbers import Real
from typing import Any

import numpy as np

from polyland.array_types import DigitArray
from polyland.errors import SettingError, StoreError
from polyland.spaces.keyed_policy import KeyedPolicy
from polyland.spaces.names import format_name
from polyland.spaces.protocols import CodecEnvironment, CodecProblem
from polyland.spaces.value_keys import create_value_key
from polyland.spaces.value_matching import KeyDecoder, ValueMatcher, format_value

_MAX_LISTED_ACTIONS = 20


class ValueCodec:
    """Converts observations to entries and actions to digits, and digits back to a ``KeyedPolicy``.

    Attributes:
        observations: By entry: the environment's own observation.

    Raises:
        StoreError: An earlier release stored the model without its observations and actions.
    """

    def __init__(self, problem: CodecProblem, environment: CodecEnvironment) -> None:
        values = environment.resolved_values
        if values is None:
            raise StoreError(
                "An earlier release stored this landscape without the environment's own observations and actions, "
                "which a policy keyed by observation needs. Run the same ingest or sample again to add them."
            )
        self.observations = values.observations
        self._actions = values.actions
        self._letters = environment.actions
        self._alphabets = problem.space.alphabets

        self._observation_names = [str(entry) for entry in range(problem.space.length)]
        action_names = list(environment.actions)
        if environment.names is not None:
            self._observation_names = environment.names.observations
            action_names = environment.names.actions
        entry_names = []
        for entry, name in enumerate(self._observation_names):
            entry_names.append((name, entry))
            entry_names.append((f"{entry}: {name}", entry))  # The keys of ``Explanation.choices``.
        self._observation_matcher = ValueMatcher(self.observations, entry_names)
        self._action_matcher = ValueMatcher(self._actions, [(name, index) for index, name in enumerate(action_names)])

    @property
    def has_sequence_actions(self) -> bool:
        """Whether some action is an array, a tuple or a dict."""
        return any(isinstance(create_value_key(action), tuple) for action in self._actions)

    def find_entry(self, key: object) -> int | None:
        """Return the entry whose observation ``key`` denotes, or None.

        Raises:
            SettingError: The key is ambiguous.
        """
        entries = self._observation_matcher.find_indices(key)
        if len(entries) > 1:
            raise SettingError(
                f"The key {format_value(key)} matches both {self.format_observation(entries[0])} and "
                f"{self.format_observation(entries[1])}.",
                "policies",
            )
        return entries[0] if entries else None

    def parse_action(self, entry: int, action: object, reading: str) -> int:
        """Return the digit of ``action`` at ``entry``. Under the reading ``values``, it is an action or its name.

        Raises:
            SettingError: The action is invalid, or is masked at ``entry``.
        """
        action_index = self._find_action_index(action, reading)
        alphabet = self._alphabets[entry]
        if action_index is not None and self._letters[action_index] in alphabet:
            return alphabet.index(self._letters[action_index])
        cause = "is not an action" if action_index is None else "is masked there"
        valid_actions = [self.format_action(entry, digit) for digit in range(len(alphabet))]
        if len(valid_actions) > _MAX_LISTED_ACTIONS:
            valid_actions[_MAX_LISTED_ACTIONS:] = ["..."]
        raise SettingError(
            f"For {self.format_observation(entry)}, the policy gives {format_value(action)}, which {cause}. "
            f"The valid actions are {', '.join(valid_actions)}.",
            "policies",
        )

    def get_action_index(self, entry: int, digit: int) -> int:
        """Return the index, among all actions, of the one that ``digit`` denotes at ``entry``."""
        return self._letters.index(self._alphabets[entry][digit])

    def format_action(self, entry: int, digit: int) -> str:
        """Return the action that ``digit`` denotes at ``entry``, for an error message."""
        return _format_own_value(self._actions[self.get_action_index(entry, digit)])

    def format_observation(self, entry: int) -> str:
        """Return a phrase such as ``the observation (13, 2, 0) (hard 13 against 2)``, for an error message."""
        observation = self.observations[entry]
        text = _format_own_value(observation)
        name = self._observation_names[entry]
        if name in (text, format_name(observation), str(entry)):
            return f"the observation {text}"
        return f"the observation {text} ({name})"

    def create_policy(self, digits: DigitArray) -> KeyedPolicy:
        """Return the policy with the (entry_count,) ``digits`` as a dict from observation to action.

        Raises:
            SettingError: Two entries have equal observations and different actions.
        """
        action_index_by_key: dict[Hashable, int] = {}
        for entry, digit in enumerate(digits.tolist()):
            key = create_value_key(self.observations[entry])
            action_index = self.get_action_index(entry, digit)
            if action_index_by_key.setdefault(key, action_index) != action_index:
                raise SettingError(
                    f"Several entries have {self.format_observation(entry)}, and their actions differ, so this "
                    "policy cannot be a dict.",
                    "policy",
                )
        action_by_key = {key: deepcopy(self._actions[index]) for key, index in action_index_by_key.items()}
        return KeyedPolicy(action_by_key, KeyDecoder(self.observations))

    def _find_action_index(self, action: Any, reading: str) -> int | None:
        """Return the index of the only action that ``action`` denotes under ``reading``, or None."""
        if reading == "values":
            indices = self._action_matcher.find_indices(action)
            return indices[0] if len(indices) == 1 else None
        key = create_value_key(action)
        if reading == "letters":
            letters = list(self._letters)
            return letters.index(str(key)) if str(key) in letters else None
        if isinstance(key, str) and key.isdecimal():
            key = int(key)
        if isinstance(key, Real) and key in range(len(self._letters)):
            return int(float(key))
        return None


def _format_own_value(value: object) -> str:
    """Format one of the environment's values. A numpy scalar is shown as a Python scalar."""
    return format_value(value.item() if isinstance(value, np.generic) else value)
