"""Walkers that apply the hypotheses of the fields, between steps and at the merge points of loops."""

import math
from collections import defaultdict
from collections.abc import Container, Hashable, Iterable
from types import FrameType
from typing import Any, override

import numpy as np

from polyland.readers.gymnasium.draws.uniform import UniformDraw
from polyland.readers.gymnasium.signals import NotEnumerableError
from polyland.readers.gymnasium.state.caches import Cache, CacheTracker
from polyland.readers.gymnasium.state.capture import CapturedState, StateWalker, restore_snapshot
from polyland.readers.gymnasium.state.counters import Clock, Counter
from polyland.readers.gymnasium.state.fields import COUNTER_HYPOTHESES, Field, FieldRegistry, FieldTable, Hypothesis
from polyland.readers.gymnasium.state.frozen import FrozenTables, is_large_table
from polyland.readers.gymnasium.state.object_graph import VaryingNamespace
from polyland.readers.gymnasium.state.placeholders import (
    UNREAD_TYPES,
    UnreadInteger,
    UnreadMapping,
    UnreadValue,
    UntouchedValue,
    holds_singleton,
)
from polyland.readers.gymnasium.state.plain_data import CONTAINER_TYPES, NUMBER_TYPES, DataSummary, summarise_plain_data

_CONTAINER_HYPOTHESES = frozenset({Hypothesis.FROZEN, Hypothesis.UNREAD})
_COUNTER_TYPES = (int, np.int64)
_DROPPABLE_TYPES = NUMBER_TYPES | {UniformDraw, Counter, UnreadValue, UnreadMapping, UnreadInteger}
_SLOPE_BY_HYPOTHESIS = {Hypothesis.COUNTS_UP: 1, Hypothesis.COUNTS_DOWN: -1}


class StepWalker(StateWalker):
    """Captures the state after ``reset`` or ``step``.

    Attributes:
        clock: Decides the comparisons of the counters.
        caches: Checks the caches.
        is_after_reset: Whether the next capture follows ``reset``, where counters start.
    """

    def __init__(self, registry: FieldRegistry, constant_ids: Container[int], frozen_tables: FrozenTables) -> None:
        super().__init__(registry, constant_ids, frozen_tables.ids)
        self._frozen_tables = frozen_tables
        self.clock = Clock()
        self.caches = CacheTracker()
        self.is_after_reset = True
        self._current_counter: Any = None
        self._cache_count = 0
        self._replacements: list[tuple[Field, Hypothesis, set[int]]] = []
        """The containers that this walk has replaced."""

    @override
    def capture_state(self, namespaces: Iterable[VaryingNamespace]) -> CapturedState:
        self._cache_count = 0
        state = super().capture_state(namespaces)
        if self._replacements:
            self._check_replacements()
        for value in self.incomparable_values:
            if type(value) is UniformDraw:
                value.reject_use()
            raise NotEnumerableError(
                f"The environment holds a {type(value).__name__}, whose position cannot be copied."
            )
        return state

    def _check_replacements(self) -> None:
        """Refute the hypothesis of a replaced container that is shared, since a write would no longer be."""
        replacements = self._replacements
        self._replacements = []
        for field, hypothesis, mutable_ids in replacements:
            for mutable_id in mutable_ids:
                if mutable_id in self.index_by_id or mutable_id in self._constant_ids:
                    field.refute(hypothesis)
            for other_field, other_hypothesis, other_ids in replacements:
                is_conflict = other_field is not field and other_hypothesis is not hypothesis
                if is_conflict and not mutable_ids.isdisjoint(other_ids):
                    field.refute(hypothesis)

    @override
    def replace_value(self, value: Any, field: Field) -> Any:
        value_type = type(value)
        if value_type in CONTAINER_TYPES:
            return self._replace_container(value, field)
        if Hypothesis.UNREAD in field.hypotheses and value_type in _DROPPABLE_TYPES:
            field.applied_hypotheses.add(Hypothesis.UNREAD)
            if value_type in UNREAD_TYPES and value.field is not field:
                field.record_singleton_element()  # What the other field holds is not known.
            return UnreadMapping(field) if value_type is UnreadMapping else UnreadValue(field)
        if value_type is Counter:
            self._current_counter = self._advance_counter(value, field)
            return self._current_counter
        if value_type in _COUNTER_TYPES:
            self._current_counter = self._start_counter(value, field)
            return self._current_counter
        return value

    @override
    def create_placeholder_key(self, placeholder: Any) -> Hashable:
        if type(placeholder) is Counter and placeholder is not self._current_counter:
            placeholder.refute()  # A container holds the time of an event, which does not advance.
        if type(placeholder) is Cache:
            self._cache_count += 1
        return super().create_placeholder_key(placeholder)

    def _start_counter(self, value: Any, field: Field) -> Any:
        """Return the counter that starts at the integer ``value``, or ``value`` if the field does not count steps."""
        for hypothesis, slope in _SLOPE_BY_HYPOTHESIS.items():
            if hypothesis in field.hypotheses:
                if not self.is_after_reset:
                    field.refute(*COUNTER_HYPOTHESES)
                field.applied_hypotheses.add(hypothesis)
                field.start_counts.add(int(value))
                return Counter(field, self.clock, int(value), slope)
        field.plain_types.add(type(value))
        return value

    def _advance_counter(self, counter: Counter, field: Field) -> Counter:
        """Return ``counter`` as a function of the next step's time. It must have changed by exactly its slope."""
        if counter.field is not field or self.is_after_reset:
            counter.refute()
        intercept = counter.intercept - counter.slope
        is_counting_up = Hypothesis.COUNTS_UP in field.hypotheses
        hypothesis = Hypothesis.COUNTS_UP if is_counting_up else Hypothesis.COUNTS_DOWN
        if counter.slope != _SLOPE_BY_HYPOTHESIS[hypothesis] or intercept not in field.start_counts:
            field.refute(hypothesis)
        return Counter(field, self.clock, intercept, counter.slope)

    def _replace_container(self, value: Any, field: Field) -> Any:
        """Return the placeholder or the frozen copy of a container, or else the container."""
        may_be_cache = type(value) in (dict, defaultdict) and Hypothesis.CACHE in field.hypotheses
        if not may_be_cache and field.hypotheses.isdisjoint(_CONTAINER_HYPOTHESES):
            return value
        if id(value) in self._constant_ids or id(value) in self._frozen_ids:
            return value
        summary = summarise_plain_data(value)
        if summary is None:
            if not self.is_after_reset:  # Further attempts would only cost time.
                field.hypotheses -= {Hypothesis.FROZEN, Hypothesis.UNREAD, Hypothesis.CACHE}
            return value
        hypothesis, replacement = self._select_hypothesis(value, summary, field, may_be_cache)
        if replacement is None:
            return value
        field.applied_hypotheses.add(hypothesis)
        self._replacements.append((field, hypothesis, summary.mutable_ids))
        return replacement

    def _select_hypothesis(
        self, value: Any, summary: DataSummary, field: Field, may_be_cache: bool
    ) -> tuple[Hypothesis, Any | None]:
        """Return the first hypothesis that applies to plain data and its replacement, which is None if none does."""
        if Hypothesis.UNREAD in field.hypotheses:
            if holds_singleton([value]):
                field.record_singleton_element()
            return Hypothesis.UNREAD, UnreadMapping(field) if isinstance(value, dict) else UnreadValue(field)
        if Hypothesis.FROZEN in field.hypotheses:
            table = self._frozen_tables.intern_table(value, summary, field) if is_large_table(summary) else None
            if table is not None:
                return Hypothesis.FROZEN, table
            if not self.is_after_reset:
                field.hypotheses.discard(Hypothesis.FROZEN)
        if may_be_cache and not summary.has_placeholder:
            return Hypothesis.CACHE, self.caches.create_cache(value, field, self._cache_count)
        return Hypothesis.CACHE, None


class LoopWalker(StateWalker):
    """Captures the state at a merge point, and replaces the values that the rest of the episode does not read.

    Each merge point has fields of its own. So the value that a loop has just rejected is no part of the key.
    """

    _merge_point: Hashable = None

    def capture_frame(self, frame: FrameType, merge_point: Hashable, namespaces: list[VaryingNamespace]) -> Hashable:
        """Return the key of the locals of ``frame`` and of the state, or None if they cannot be compared."""
        self._merge_point = merge_point
        local_variables: Any = frame.f_locals
        local_fields = self._registry.get_fields(frame.f_code, frame.f_code.co_name)
        local_namespace = VaryingNamespace(local_variables, local_fields, list(local_variables))
        state = self.capture_state([local_namespace, *namespaces])
        if self.incomparable_values:
            return None
        restore_snapshot(state.snapshot)
        return state.key

    @override
    def create_placeholder_key(self, placeholder: Any) -> Hashable:
        key = super().create_placeholder_key(placeholder)
        return (key, frozenset(placeholder.added_items)) if type(placeholder) is Cache else key

    @override
    def select_fields(self, fields: FieldTable) -> FieldTable:
        return self._registry.get_fields((self._merge_point, fields.owner), fields.owner_name)

    @override
    def replace_value(self, value: Any, field: Field) -> Any:
        if Hypothesis.UNREAD not in field.hypotheses:
            return value
        value_type = type(value)
        if value_type is int:
            field.applied_hypotheses.add(Hypothesis.UNREAD)
            return UnreadInteger(field)
        is_infinite = value_type is float and math.isinf(value)  # It may be the limit of a count of attempts.
        if (value_type in NUMBER_TYPES and not is_infinite) or value_type is UniformDraw:
            field.applied_hypotheses.add(Hypothesis.UNREAD)
            return UnreadValue(field)
        is_constant = id(value) in self._constant_ids or id(value) in self._frozen_ids
        if value_type in CONTAINER_TYPES and not is_constant and summarise_plain_data(value) is not None:
            field.applied_hypotheses.add(Hypothesis.UNREAD)
            return UntouchedValue(field)
        return value
