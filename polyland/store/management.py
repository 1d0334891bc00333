"""Tags, renames and copies stored landscapes, and selects those to remove."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

from polyland.errors import NameConflictError, SettingError, StoreError, format_option
from polyland.execution.progress import Progress
from polyland.store import writing
from polyland.store.catalog import Catalog
from polyland.store.copying import copy_landscape, validate_copy, verify_source
from polyland.store.files import sync_to_disk
from polyland.store.retention import superseded
from polyland.store.tags import update_tags, validate_removed_keys, validate_tags
from polyland.validation import validate_bool


def tag_landscapes(
    catalog: Catalog,
    names: Sequence[str],
    tags: Mapping[str, object] | None,
    removed_keys: Sequence[str],
    progress: Progress,
) -> None:
    """Set ``tags`` and remove ``removed_keys`` on each landscape. One that would not change is not written.

    Raises:
        SettingError: If a key or a value is invalid, or a key is both set and removed. Nothing has changed then.
        StoreError: If a landscape is absent or unreadable. Nothing has changed then.
    """
    assigned_tags = {} if tags is None else validate_tags(tags)
    removed_keys = validate_removed_keys(removed_keys, assigned_tags)
    changing_names = []
    for name in names:
        stored_tags = catalog.get_snapshot(name).manifest.tags
        if update_tags(stored_tags, assigned_tags, removed_keys) != stored_tags:
            changing_names.append(name)
    with progress("Tagging", len(changing_names), "landscapes") as advance:
        for name in changing_names:
            with writing.lock_landscape(catalog, name, progress):
                snapshot = catalog.get_snapshot(name)
                new_tags = update_tags(snapshot.manifest.tags, assigned_tags, removed_keys)
                writing.write_manifest(snapshot.directory, replace(snapshot.manifest, tags=new_tags))
            advance(1)


def rename_landscape(catalog: Catalog, old_name: str, new_name: str, progress: Progress) -> None:
    """Rename a landscape atomically, by one rename of its directory. The user's own files in it move too.

    Raises:
        SettingError: If ``new_name`` cannot name a landscape, or is ``old_name``.
        StoreError: If ``old_name`` is absent or unreadable, or anything is stored under ``new_name``.
    """
    # An unknown name is rejected before the locks create any file.
    catalog.get_snapshot(old_name)
    new_directory = catalog.get_directory(new_name)
    if new_name == old_name:
        raise SettingError(f"'{old_name}' already has that name.", "new")
    with writing.lock_both_names(catalog, old_name, new_name, progress):
        snapshot = catalog.get_snapshot(old_name)
        # On a file system that ignores case, a new spelling of the old name refers to the old directory.
        is_alias = writing.is_same_file(snapshot.directory, new_directory)
        if not is_alias or new_directory.name in os.listdir(catalog.root):
            _claim_unused_name(catalog, new_name)
        # Readers know the superseded files only by their old paths, so retaining them would serve none.
        superseded.delete_superseded_files(snapshot.directory, snapshot.manifest.list_paths())
        superseded.delete_retention_record(new_directory)
        writing.clean_landscape_directory(snapshot.directory)
        snapshot.directory.rename(new_directory)
        sync_to_disk(catalog.root)


def _claim_unused_name(catalog: Catalog, name: str) -> None:
    """Delete the directory of ``name`` if it has no content, and otherwise raise StoreError. Requires the lock."""
    if catalog.find_entry(name) is not None:
        raise NameConflictError(f"'{name}' is already stored. Choose another name, or remove it first.")
    directory = catalog.get_directory(name)
    writing.clean_landscape_directory(directory)
    if writing.is_unfinished(catalog, name):
        raise StoreError(
            f"'{name}' holds the files of an unfinished ingest or copy. Choose another name, or remove it first."
        )
    if directory.exists(follow_symlinks=False):
        raise StoreError(f"{directory} holds something that polyland did not write. Choose another name.")


def copy_landscapes(
    source: Catalog, target: Catalog, names: Sequence[str], may_replace: bool, progress: Progress
) -> None:
    """Copy landscapes to another warehouse. Each appears there atomically, and a rerun resumes.

    The source is only read, and is not locked. Every landscape is checked before the first is copied.

    Raises:
        SettingError: If ``target`` is ``source``.
        NameConflictError: If ``target`` has a different landscape under one of ``names``, which may not be replaced.
        StoreError: If a landscape is absent or corrupt in ``source``, or its directory in ``target`` is unusable.
    """
    may_replace = validate_bool("replace", may_replace)
    if writing.is_same_file(source.root, target.root):
        raise SettingError(f"{format_option('to')} must be another warehouse than the source, {source.root}.", "to")
    for name in names:
        validate_copy(source.get_snapshot(name), target, may_replace)
    with progress("Verifying", len(names), "landscapes") as advance:
        for name in names:
            verify_source(source, target, name)
            advance(1)
    with progress("Copying", len(names), "landscapes") as advance:
        for name in names:
            copy_landscape(source, target, name, may_replace, progress)
            advance(1)
    writing.delete_expired_files(target)


def is_removal_pattern(catalog: Catalog, text: str) -> bool:
    """Return whether ``text`` is a pattern, and not the name of a stored or an unfinished landscape."""
    return catalog.is_pattern(text) and not writing.is_unfinished(catalog, text)


def match_removable_names(catalog: Catalog, names_and_patterns: Sequence[str]) -> list[str]:
    """Return the names that a removal selects. Unlike a pattern, a name may be that of an unfinished landscape.

    Raises:
        StoreError: If a name is unknown, a pattern matches nothing, or a later release wrote a landscape.
    """
    names = []
    for text in names_and_patterns:
        names += catalog.match_names([text]) if is_removal_pattern(catalog, text) else [text]
    for name in names:
        writing.validate_removal(catalog, name)
    return list(dict.fromkeys(names))
