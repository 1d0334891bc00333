"""The attributes of an environment, and what the exploration assumes about each.

Comparing whole objects by value is correct, but a log or a step counter would make every path a state of its own, and
a large table would be copied at every step. So each attribute starts with optimistic hypotheses. Under one, its value
is replaced by a placeholder that notices any operation which contradicts the hypothesis. That refutes it, and the
exploration restarts. An exploration that ends has therefore proved the remaining hypotheses on every transition.
"""

from collections.abc import Hashable, Iterator
from enum import IntEnum, auto
from typing import NoReturn

from polyland.readers.gymnasium.signals import Restart


class Hypothesis(IntEnum):
    """What makes an attribute cheaper than a part of the state."""

    CONSTANT = auto()
    """It is never assigned, and its containers never change."""
    FROZEN = auto()
    """Its value is a large table that never changes, although the attribute may be assigned."""
    UNREAD = auto()
    """No observation, reward or branch depends on its value."""
    COUNTS_UP = auto()
    """It is an integer that every step increments."""
    COUNTS_DOWN = auto()
    CACHE = auto()
    """It is a dict to which steps add what they could compute again."""


COUNTER_HYPOTHESES = (Hypothesis.COUNTS_UP, Hypothesis.COUNTS_DOWN)


class Field:
    """One attribute of all the instances of a class, or one variable of a module, class, closure or frame.

    Attributes:
        name: The name of the attribute or variable.
        label: The name with that of its owner, for messages.
        hypotheses: Those that are not refuted.
        applied_hypotheses: Those under which the current exploration has replaced a value.
        plain_types: The types of the values that stand for themselves in a state.
        start_counts: The values that a counter has after ``reset``.
    """

    def __init__(self, registry: FieldRegistry, name: str, label: str) -> None:
        self._registry = registry
        self.name = name
        self.label = label
        self.hypotheses = set(Hypothesis)
        self.applied_hypotheses: set[Hypothesis] = set()
        self.plain_types: set[type] = {type(None), bool, str, bytes}
        self._has_singleton_element = False
        self._has_element_read = False
        self.start_counts: set[int] = set()

    def record_singleton_element(self) -> None:
        """Note that the unread value holds an element, such as None, that code may test with ``is``."""
        self._has_singleton_element = True
        if self._has_element_read:
            self.refute(Hypothesis.UNREAD)

    def record_element_read(self) -> None:
        """Note that an element of the unread value was read. A placeholder cannot notice a test with ``is``."""
        self._has_element_read = True
        if self._has_singleton_element:
            self.refute(Hypothesis.UNREAD)

    def discard_hypotheses(self, *hypotheses: Hypothesis) -> None:
        """Give up ``hypotheses``, and mark the current exploration as invalid."""
        self.hypotheses.difference_update(hypotheses)
        self._registry.needs_restart = True

    def refute(self, *hypotheses: Hypothesis) -> NoReturn:
        """Give up ``hypotheses``, and restart the exploration."""
        self.discard_hypotheses(*hypotheses)
        raise Restart


class FieldRegistry:
    """The fields of one environment. They keep their refutations from one exploration to the next."""

    def __init__(self) -> None:
        self.needs_restart = False
        self._fields_by_owner: dict[Hashable, FieldTable] = {}

    def __iter__(self) -> Iterator[Field]:
        for fields in self._fields_by_owner.values():
            yield from fields.values()

    def get_fields(self, owner: Hashable, owner_name: str) -> FieldTable:
        """Return the fields of ``owner``, which identifies a class or another namespace."""
        fields = self._fields_by_owner.get(owner)
        if fields is None:
            fields = FieldTable(self, owner, owner_name)
            self._fields_by_owner[owner] = fields
        return fields

    def start_exploration(self) -> None:
        """Forget what the previous exploration has applied."""
        self.needs_restart = False
        for field in self:
            field.applied_hypotheses.clear()
            field.start_counts.clear()


class FieldTable(dict[str, Field]):
    """The fields of one owner, by name. A field is created when it is first looked up."""

    def __init__(self, registry: FieldRegistry, owner: Hashable, owner_name: str) -> None:
        self._registry = registry
        self.owner = owner
        self.owner_name = owner_name

    def __missing__(self, name: str) -> Field:
        field = Field(self._registry, name, f"{self.owner_name}.{name}")
        self[name] = field
        return field
