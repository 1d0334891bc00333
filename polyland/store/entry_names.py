"""The user's own names for the entries of a stored landscape, and for their letters. It loads without numpy."""

import json
from pathlib import Path
from typing import NamedTuple

from polyland.store.catalog import LandscapeSnapshot


class EntryNames(NamedTuple):
    """The names of one entry."""

    observation: str
    """The name of the observation, or of the factor."""
    actions: list[str]
    """For each letter of the entry's alphabet: the name of the action, or the value of the factor."""


def read_entry_names(snapshot: LandscapeSnapshot) -> list[EntryNames]:
    """Return the names of each entry, or an empty list if the problem has none.

    Raises:
        StoreError: If the stored model is missing or corrupt.
    """
    problem = snapshot.manifest.problem
    if problem.labels:
        return [EntryNames(name, values) for name, *values in problem.labels]
    paths = snapshot.get_verified_paths("environment")
    if not paths:
        return []
    model = json.loads(Path(paths[0]).read_bytes())
    names = model.get("names")
    if names is None:
        return []
    action_name_by_letter = dict(zip(model["actions"], names["actions"], strict=True))
    entry_names = []
    for observation, alphabet in zip(names["observations"], problem.space.alphabets, strict=True):
        actions = [action_name_by_letter[letter] for letter in alphabet]
        entry_names.append(EntryNames(observation, actions))
    return entry_names
