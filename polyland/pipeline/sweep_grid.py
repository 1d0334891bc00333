"""Validates the keys and values of a sweep, and expands them to their Cartesian product."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import islice, product
from typing import Any, NamedTuple

from polyland.errors import LimitError, SettingError, format_option, format_suggestion
from polyland.options import PROBLEM_OPTIONS, OptionDeclaration, ProblemOptions
from polyland.pipeline.options import INGEST_OPTIONS, IngestOptions, parse_ingest_keywords
lazy from polyland.pipeline.sweep_values import format_value, normalise_values
lazy from polyland.store.tags import validate_tags

MAX_COMBINATION_COUNT = 100_000

_DECLARATIONS = INGEST_OPTIONS | PROBLEM_OPTIONS
_UNSWEEPABLE_OPTIONS = ("replace", "set")
_SET_PREFIX = "set."
"""Marks a key of the option ``set`` that has the name of an option."""
_MAP_SETTINGS = ("horizon", "neighbourhood", "discount")
"""For a map, each of these options and the ``set`` key of the same name are one setting."""


class SweepKey(NamedTuple):
    """An option of ``ingest``, or a key of its option ``set``."""

    name: str
    declaration: OptionDeclaration | None
    """None for a key of ``set``."""

    @classmethod
    def parse(cls, text: object) -> SweepKey:
        """Resolve a key in keyword or flag spelling. Any key that is not an option is a key of ``set``."""
        if not isinstance(text, str) or not text.removeprefix(_SET_PREFIX).strip("- ") or "=" in text:
            raise SettingError(f"The key of a sweep is the name of an option or a setting, not {text!r}.", "sweep")
        if text.startswith(_SET_PREFIX):
            return cls(text.removeprefix(_SET_PREFIX), None)
        keyword = text.removeprefix("--").replace("-", "_")
        if keyword == "from":
            keyword = "route"
        if keyword in _UNSWEEPABLE_OPTIONS:
            raise SettingError(f"{format_option(keyword)} cannot be swept.", "sweep")
        if keyword in _DECLARATIONS:
            return cls(keyword, _DECLARATIONS[keyword])
        return cls(text, None)

    @property
    def tag_key(self) -> str:
        """The key in the tags and the names of the landscapes."""
        if self.declaration is None and self.name in _DECLARATIONS:
            return _SET_PREFIX + self.name
        return self.name

    @property
    def setting_id(self) -> str:
        """Equal for two keys that determine the same setting."""
        if self.name.lower() in _MAP_SETTINGS:
            return self.name.lower()
        return self.tag_key.lower()

    def suggest_option(self) -> str:
        """Return a sentence, with a leading space, that names the option nearest to this key, or ""."""
        return format_suggestion(self.name, _DECLARATIONS.keys() - {*_UNSWEEPABLE_OPTIONS, self.name})


class Combination(NamedTuple):
    """One point of a sweep."""

    text_by_key: dict[str, str]
    """The swept values, as tags."""
    ingest_options: IngestOptions
    problem_options: ProblemOptions


def expand_grid(
    grid: Mapping[str, Iterable[object]], keywords: Mapping[str, Any], tag_keys: Iterable[str], source_count: int
) -> list[Combination]:
    """Return every combination of the values of ``grid``. The last key varies fastest.

    Args:
        grid: The values by key.
        keywords: The fixed options.
        tag_keys: The keys of the fixed tags.
        source_count: The number of sources, each of which gets every combination.

    Raises:
        SettingError: If a key, a value or a fixed option is invalid, or a key is also fixed.
        LimitError: If the sweep has more than ``MAX_COMBINATION_COUNT`` landscapes.
    """
    if not isinstance(grid, Mapping) or not grid:
        raise SettingError(f"A sweep is a dict such as {{'slip': [0, 0.1]}}, not {grid!r}.", "sweep")
    keys = [SweepKey.parse(text) for text in grid]
    _, fixed_options = parse_ingest_keywords(keywords)
    _reject_conflicting_keys(keys, keywords, fixed_options.set, tag_keys)

    value_lists = [_list_values(key, values) for key, values in zip(keys, grid.values(), strict=True)]
    landscape_count = source_count * math.prod(len(values) for values in value_lists)
    if landscape_count > MAX_COMBINATION_COUNT:
        raise LimitError(
            f"A sweep has at most {MAX_COMBINATION_COUNT:,} combinations; got at least {landscape_count:,}.", "sweep"
        )
    return [_create_combination(keys, values, keywords, fixed_options.set) for values in product(*value_lists)]


def _reject_conflicting_keys(
    keys: list[SweepKey], keywords: Mapping[str, Any], fixed_settings: Iterable[str], tag_keys: Iterable[str]
) -> None:
    """Raise ``SettingError`` if one of ``keys`` occurs twice, or also has a fixed value or a fixed tag."""
    option_by_setting_id = {SweepKey(str(name), None).setting_id: "set" for name in fixed_settings}
    for name, value in keywords.items():
        if name in _DECLARATIONS and value is not _DECLARATIONS[name].default:
            option_by_setting_id[name] = name
    count_by_setting_id = Counter(key.setting_id for key in keys)
    for key in keys:
        if count_by_setting_id[key.setting_id] > 1:
            raise SettingError(f"{key.tag_key} is swept twice. List all its values once.", "sweep")
        fixed_option = "tags" if key.tag_key in tag_keys else option_by_setting_id.get(key.setting_id)
        if fixed_option is not None:
            message = f"{key.tag_key} is both swept and fixed by {format_option(fixed_option)}. Give only one."
            raise SettingError(message, "sweep")


def _list_values(key: SweepKey, values: Iterable[object]) -> list[object]:
    """Return the normalised values of ``key``, or raise ``SettingError`` if there is none or one is repeated."""
    is_scalar = isinstance(values, str | bytes | Mapping) or getattr(values, "ndim", None) == 0
    if is_scalar or not isinstance(values, Iterable):
        raise SettingError(f"The values of {key.tag_key} must be a list, not {values!r}.", "sweep")
    # One value beyond the limit suffices to reject an endless iterator.
    normalised_values = normalise_values(key.tag_key, islice(values, MAX_COMBINATION_COUNT + 1))
    if not normalised_values:
        raise SettingError(f"{key.tag_key} has no values to sweep.", "sweep")
    ((text, count),) = Counter(format_value(value) for value in normalised_values).most_common(1)
    if count > 1:
        raise SettingError(f"The sweep of {key.tag_key} repeats the value {text}.", "sweep")
    return normalised_values


def _create_combination(
    keys: list[SweepKey], values: tuple[object, ...], keywords: Mapping[str, Any], fixed_settings: Mapping[str, Any]
) -> Combination:
    """Validate the options that result from giving each of ``keys`` its value."""
    settings = dict(fixed_settings)
    combined_keywords = {**keywords, "set": settings}
    text_by_key = {}
    for key, value in zip(keys, values, strict=True):
        text_by_key[key.tag_key] = format_value(value)
        if key.declaration is None:
            settings[key.name] = value
        else:
            combined_keywords[key.name] = value
    return Combination(validate_tags(text_by_key), *parse_ingest_keywords(combined_keywords))
