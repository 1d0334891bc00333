"""Finds the attribute that distinguishes the most states, for the message at a limit."""

from collections import defaultdict
from collections.abc import Hashable, Iterable

from polyland.readers.gymnasium.state.fields import Field


def describe_most_varied_field(state_keys: Iterable[Hashable]) -> str:
    """Return a sentence that names the field with the most distinct values in ``state_keys``, or "" if none varies.

    Of an object and its attribute, which may vary equally, it names the attribute.
    """
    values_by_field: defaultdict[Field, set[Hashable]] = defaultdict(set)
    state_count = 0
    for key in state_keys:
        _collect_values(key, values_by_field)
        state_count += 1
    field = max(values_by_field, key=lambda field: len(values_by_field[field]), default=None)
    if field is None or len(values_by_field[field]) == 1:
        return ""
    value_count = len(values_by_field[field])
    return f"{field.label} makes the most states: it has {value_count:,} distinct values in the last {state_count:,}."


def _collect_values(key: Hashable, values_by_field: defaultdict[Field, set[Hashable]]) -> bool:
    """Add the value of each innermost field within ``key``, and return whether it contains any field."""
    if type(key) is not tuple:
        return False
    has_field = False
    for previous_element, element in zip((None, *key), key, strict=False):
        has_nested_field = _collect_values(element, values_by_field)
        if type(previous_element) is Field and not has_nested_field:
            values_by_field[previous_element].add(element)
        has_field = has_field or has_nested_field or type(element) is Field
    return has_field
