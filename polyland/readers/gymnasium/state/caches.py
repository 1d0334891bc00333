"""The placeholder of a dict that memoises a function, and so is no part of the state.

Each step starts without the entries that earlier steps have added. The dict is a cache if a step adds every key that
it misses, if a key always gets the same value, and if the step has the same outcomes with any of those keys present.
The last condition is checked by running the step again.
"""

import copy
from collections.abc import Hashable, Iterator, Mapping
from itertools import combinations
from typing import Any

from polyland.readers.gymnasium.state.fields import Field, Hypothesis
from polyland.readers.gymnasium.state.frozen import freeze_value
from polyland.readers.gymnasium.state.placeholders import Placeholder
from polyland.readers.gymnasium.state.plain_data import SCALAR_TYPES, create_data_key, summarise_plain_data

_MAX_ADDED_KEYS = 6
"""By one run. Every subset of them is tried."""

type CacheEntry = tuple[int, Hashable]
"""The identity of a ``Cache``, and a key."""


class Cache(Placeholder):
    """A dict that may be read by key, and extended by new keys."""

    __slots__ = ("_default_factory", "_initial_items", "_tracker", "added_items", "value_by_key")
    hypotheses = (Hypothesis.CACHE,)

    def __init__(self, field: Field, tracker: CacheTracker, items: dict[Any, Any], default_factory: Any) -> None:
        self.field = field
        self._tracker = tracker
        self._initial_items = items
        self._default_factory = default_factory
        self.added_items: dict[Any, Any] = {}
        """The entries that the current run has added, or was given."""
        self.value_by_key: dict[Any, Any] = {}
        """The entries that any run has added."""

    def __contains__(self, key: Any) -> bool:
        if key in self._initial_items or key in self.added_items:
            return True
        self._tracker.missed_entries.add((id(self), key))
        return False

    def __getitem__(self, key: Any) -> Any:
        if key not in self:
            if self._default_factory is None:
                raise KeyError(key)
            self[key] = self._default_factory()
        return self.added_items[key] if key in self.added_items else self._initial_items[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        if key in self:
            self.refute()
        self.added_items[key] = value

    def get(self, key: Any, default: Any = None) -> Any:
        """Return the value of ``key``, or ``default`` if it is absent."""
        return self[key] if key in self else default

    def clear(self) -> None:
        """Forget the added entries, as ``reset`` may."""
        if self._initial_items or self._tracker.missed_entries or not self._tracker.is_resetting:
            self.refute()

    def setdefault(self, key: Any, default: Any = None) -> Any:
        """Return the value of ``key``, after adding ``default`` if it is absent."""
        if key not in self:
            self[key] = default
        return self[key]


Mapping.register(Cache)


class CacheTracker:
    """Checks the hypothesis of every cache on one transition at a time.

    Attributes:
        missed_entries: Those that the current run has looked up in vain, or added.
        added_entry_sets: Those that each run of the current transition has added.
        given_entries: Those with which each run starts.
        is_resetting: Whether the run is one of ``reset``.
    """

    def __init__(self) -> None:
        self.missed_entries: set[CacheEntry] = set()
        self.added_entry_sets: set[frozenset[CacheEntry]] = set()
        self.given_entries: frozenset[CacheEntry] = frozenset()
        self.is_resetting = False
        self._cache_by_id: dict[int, Cache] = {}
        self._cache_by_content: dict[Hashable, Cache] = {}

    def create_cache(self, items: dict[Any, Any], field: Field, index: int) -> Cache | None:
        """Return the placeholder of the state's dict number ``index``, or None if it cannot have one."""
        default_factory = getattr(items, "default_factory", None)
        content_key = (field, index, default_factory, create_data_key(items))
        if content_key not in self._cache_by_content:
            frozen_items = freeze_value(dict(items), field, Hypothesis.CACHE)
            if frozen_items is None:
                return None
            cache = Cache(field, self, frozen_items, default_factory)
            self._cache_by_content[content_key] = cache
            self._cache_by_id[id(cache)] = cache
        return self._cache_by_content[content_key]

    def start_run(self) -> None:
        """Give the caches exactly ``given_entries``."""
        for cache_id, _ in self.missed_entries:
            self._cache_by_id[cache_id].added_items.clear()
        self.missed_entries = set(self.given_entries)
        for cache_id, key in self.given_entries:
            cache = self._cache_by_id[cache_id]
            cache.added_items[key] = copy.deepcopy(cache.value_by_key[key])

    def finish_run(self) -> None:
        """Refute the hypothesis of a cache in which the run has left a key missing, or given it a new value."""
        for cache_id, key in self.missed_entries:
            cache = self._cache_by_id[cache_id]
            if key not in cache.added_items or not _is_constant_data(cache.added_items[key]):
                cache.refute()
            value = cache.added_items[key]
            if key not in cache.value_by_key:
                cache.value_by_key[key] = copy.deepcopy(value)
            elif create_data_key(value) != create_data_key(cache.value_by_key[key]):
                cache.refute()
        if not self.given_entries:
            self.added_entry_sets.add(frozenset(self.missed_entries))
            return
        # A key that is missed only once another is present records progress.
        new_entries = frozenset(self.missed_entries).difference(*self.added_entry_sets)
        if new_entries:
            self.refute_entries(new_entries)

    def iterate_subsets(self) -> Iterator[None]:
        """Set ``given_entries`` to each non-empty subset of each of ``added_entry_sets``, and then forget those."""
        subsets: dict[frozenset[CacheEntry], None] = {}
        for entries in self.added_entry_sets:
            if len(entries) > _MAX_ADDED_KEYS:
                self.refute_entries(entries)
            for size in range(1, len(entries) + 1):
                subsets.update(dict.fromkeys(map(frozenset, combinations(entries, size))))
        for subset in subsets:
            self.given_entries = subset
            yield None
        self.given_entries = frozenset()
        self.added_entry_sets.clear()

    def refute_entries(self, entries: frozenset[CacheEntry]) -> None:
        """Refute the hypothesis of the cache that has the most of ``entries``."""
        cache_ids = [cache_id for cache_id, _ in entries]
        self._cache_by_id[max(cache_ids, key=cache_ids.count)].refute()


def _is_constant_data(value: Any) -> bool:
    """Return whether ``value`` is plain data without placeholders."""
    if type(value) in SCALAR_TYPES:
        return True
    summary = summarise_plain_data(value)
    return summary is not None and not summary.has_placeholder
