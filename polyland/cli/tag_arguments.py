"""Divides the arguments of ``tag`` into names and tags. A landscape's name may contain '=', as a sweep's do."""

from contextlib import suppress
from difflib import get_close_matches
from typing import NamedTuple

from polyland.errors import PolylandError, StoreError, format_option, format_suggestion
lazy from polyland.store.catalog import Catalog, CatalogEntry, LandscapeSnapshot

_MIN_NAME_SIMILARITY = 0.85
"""From this ratio of ``difflib``, a whole argument counts as a possible misspelling of a stored name."""


class TagArguments(NamedTuple):
    """The positional arguments of ``tag``."""

    names_and_patterns: list[str]
    assignments: list[str]
    """Each has the form KEY=VALUE."""


def split_tag_arguments(catalog: Catalog, arguments: list[str], is_all: bool) -> TagArguments:
    """Split ``NAME... KEY=VALUE...``. Without ``is_all``, the first argument is always a name.

    Raises:
        PolylandError: If a name follows a tag, or a tag may be a mistyped name.
    """
    name_count = 0 if is_all else min(1, len(arguments))
    while name_count < len(arguments) and _is_name(catalog, arguments[name_count]):
        name_count += 1
    assignments = arguments[name_count:]
    advice = f"Write tags as {format_option('tags', 'KEY=VALUE')}; every other argument is then a name."
    for assignment in assignments:
        if _is_name(catalog, assignment):
            raise PolylandError(f"Names come before tags, but '{assignment}' follows '{assignments[0]}'. {advice}")
    entries = catalog.list_entries() if assignments and not is_all else []
    for assignment in assignments:
        if entries and _may_be_mistyped_name(assignment, entries):
            suggestion = format_suggestion(assignment, [entry.name for entry in entries])
            raise PolylandError(
                f"'{assignment}' matches no landscape, and may be a mistyped name or a tag.{suggestion} {advice}"
            )
    return TagArguments(arguments[:name_count], assignments)


def _is_name(catalog: Catalog, argument: str) -> bool:
    """Return whether ``argument`` cannot be a tag, is a stored name, or is a pattern that matches one."""
    if "=" not in argument or catalog.contains(argument):
        return True
    with suppress(StoreError):
        return catalog.is_pattern(argument) and bool(catalog.match_names([argument]))
    return False


def _may_be_mistyped_name(assignment: str, entries: list[CatalogEntry]) -> bool:
    """Return whether KEY=VALUE has a wildcard, or resembles a stored name, as a whole or in the part before '='."""
    key = _get_key(assignment)
    names = [entry.name for entry in entries]
    name_prefixes = {_get_key(name) for name in names if "=" in name}
    if "*" in assignment or "?" in assignment or key in name_prefixes:
        return True
    # A sweep's key is a tag, and also the end of the prefix of its names.
    if any(isinstance(entry, LandscapeSnapshot) and key in entry.manifest.tags for entry in entries):
        return False
    is_near_prefix = bool(format_suggestion(key, name_prefixes))
    return is_near_prefix or bool(get_close_matches(assignment, names, cutoff=_MIN_NAME_SIMILARITY))


def _get_key(text: str) -> str:
    """Return the part of ``text`` before its first '='."""
    key, _, _ = text.partition("=")
    return key.strip()
