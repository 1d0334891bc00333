"""Tags: the user's own keys and values on a landscape. They are text, and no part of a problem's identity."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real

from polyland.errors import SettingError, format_option
from polyland.validation import validate_type

MAX_TAG_LENGTH = 1000
"""The maximum number of characters in a key, and in a value."""

type Tags = dict[str, str]


def validate_tags(tags: object) -> Tags:
    """Return ``tags`` with each value as text. A value may be given as text, a number or a boolean.

    Raises:
        SettingError: If ``tags`` is not a mapping, or a key or a value is invalid.
    """
    if not isinstance(tags, Mapping):
        raise SettingError(f"Tags are a dict from key to value, not {tags!r}.", "tags")
    text_by_key = {}
    for key, value in tags.items():
        _validate_key(key)
        if not isinstance(value, str | Real):
            raise SettingError(f"The value of the tag {key!r} must be text or a number, not {value!r}.", "tags")
        text = str(value).lower() if isinstance(value, bool) else str(value)
        _validate_text(text)
        text_by_key[key] = text
    return text_by_key


def validate_removed_keys(removed_keys: Iterable[str], assigned_tags: Tags) -> list[str]:
    """Return the keys of the tags to remove as a list.

    Raises:
        SettingError: If a key is invalid, or is also in ``assigned_tags``.
    """
    validate_type("remove", removed_keys, Iterable, "a tag's key or a list of keys")
    keys = list(removed_keys)
    for key in keys:
        _validate_key(key)
        if key in assigned_tags:
            raise SettingError(f"The tag {key!r} is both set and given to {format_option('remove')}.", "remove")
    return keys


def update_tags(stored_tags: Tags, assigned_tags: Tags, removed_keys: Sequence[str]) -> Tags:
    """Return ``stored_tags`` with ``assigned_tags``, and without ``removed_keys``."""
    retained_tags = {key: value for key, value in stored_tags.items() if key not in removed_keys}
    return retained_tags | assigned_tags


def _validate_key(key: object) -> None:
    """Raise ``SettingError`` if ``key`` cannot be a tag's key."""
    if not isinstance(key, str) or not key.strip() or "=" in key:
        raise SettingError(f"A tag's key is text that is not empty and has no '=', not {key!r}.", "tags")
    _validate_text(key)


def _validate_text(text: str) -> None:
    """Raise ``SettingError`` if a tag's key or value is too long, or is not printable."""
    if len(text) > MAX_TAG_LENGTH:
        raise SettingError(
            f"A tag's key or value has at most {MAX_TAG_LENGTH:,} characters; got {len(text):,}.", "tags"
        )
    if not text.isprintable():
        raise SettingError(f"A tag has no control character; got {text!r}.", "tags")
