"""The form in which a policy is returned to the user: a dict from observation to action."""

from collections.abc import Hashable, Mapping
from typing import Any, override

from polyland.spaces.names import format_name
from polyland.spaces.value_keys import create_value_key
from polyland.spaces.value_matching import KeyDecoder


class KeyedPolicy(dict[Any, Any]):
    """A dict from the key of each observation to the environment's own action.

    ``policy[observation]`` and ``policy(observation)`` also accept the observation as the environment returns it,
    such as an array or a dict. The items of a dict that the model's observations lack are ignored.
    """

    def __init__(self, action_by_key: Mapping[Hashable, Any], decoder: KeyDecoder) -> None:
        super().__init__(action_by_key)
        self._decoder = decoder

    def __call__(self, observation: object) -> Any:
        """Return the action for ``observation``, or raise ``KeyError``."""
        return self[observation]

    @override
    def __getitem__(self, observation: object) -> Any:
        return super().__getitem__(self._find_key(observation))

    @override
    def __setitem__(self, observation: object, action: Any) -> None:
        super().__setitem__(self._find_key(observation), action)

    @override
    def __contains__(self, observation: object) -> bool:
        return super().__contains__(self._find_key(observation))

    @override
    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(self), self._decoder)

    @override
    def get(self, observation: object, default: Any = None, /) -> Any:
        return super().get(self._find_key(observation), default)

    @override
    def copy(self) -> KeyedPolicy:
        return KeyedPolicy(self, self._decoder)

    def _find_key(self, observation: object) -> Hashable:
        """Return the key under which ``observation`` is stored or, if it is not, a new key for it."""
        stored_keys = self.keys()
        keys = self._decoder.find_keys(observation, stored_keys)
        if len(keys) == 1:
            return keys[0]
        name = format_name(observation)
        return name if name in stored_keys else create_value_key(observation)
