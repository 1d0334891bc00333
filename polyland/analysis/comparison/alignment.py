"""Matches the entries and letters of two environments by the names of their observations and actions."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from polyland.array_types import Int64Array
from polyland.environments.transforms import get_model_names
from polyland.errors import SettingError
from polyland.kernels.behaviours.tree import TreeArrays
from polyland.problems.tabular.problem import TabularProblem


class Alignment(NamedTuple):
    """A bijection between the policy spaces of a first and a second environment."""

    first_entry: Int64Array
    """(entry_count,) the first environment's entry, by the second's entry."""
    second_digit: Int64Array
    """(entry_count, letter_count) the second environment's digit, by the second's entry and the first's digit."""

    @property
    def is_identity(self) -> bool:
        """Whether both environments order their entries and letters alike."""
        entry_count, letter_count = self.second_digit.shape
        has_same_entries = (self.first_entry == np.arange(entry_count)).all()
        has_same_digits = (self.second_digit == np.arange(letter_count)).all()
        return bool(has_same_entries and has_same_digits)

    def relabel_tree(self, tree: TreeArrays) -> TreeArrays:
        """Return the second environment's tree, branching on the first's entries and digits.

        The result supports only descent from the root, because its parent pointers are not updated.
        """
        # A pruned tree has unused nodes, whose entries are uninitialised.
        node_entry = tree.entry.clip(0, self.first_entry.size - 1)
        children = tree.child.reshape(-1, tree.action_count)
        permuted_children = np.take_along_axis(children, self.second_digit[node_entry], axis=1)
        relabelled_entry = self.first_entry[node_entry].astype(tree.entry.dtype)
        return tree._replace(child=permuted_children.ravel(), entry=relabelled_entry)


def align_environments(
    first: TabularProblem, second: TabularProblem, landscape_names: tuple[str, str]
) -> Alignment | None:
    """Align two environments. Where one has no names, entry numbers and action letters serve as names.

    Args:
        landscape_names: The names of the two landscapes, for error messages.

    Returns:
        None if an environment has no names and the substitutes do not match.

    Raises:
        SettingError: If a name occurs in only one environment, or more than once.
    """
    first_names = get_model_names(first)
    second_names = get_model_names(second)
    if first.names and second.names:
        _check_same_names("observation", first_names.observations, second_names.observations, landscape_names)
        _check_same_names("action", first_names.actions, second_names.actions, landscape_names)
    if sorted(first_names.observations) != sorted(second_names.observations):
        return None
    are_both_unnamed = not first.names and not second.names
    if are_both_unnamed and sorted(first.actions) != sorted(second.actions):
        return None

    if sorted(first_names.actions) == sorted(second_names.actions):
        first_action_by_letter = dict(zip(first.actions, first_names.actions, strict=True))
        second_action_by_letter = dict(zip(second.actions, second_names.actions, strict=True))
    else:
        first_action_by_letter = {letter: letter for letter in first.actions}
        second_action_by_letter = {letter: letter for letter in second.actions}

    first_entries = _find_indices(second_names.observations, first_names.observations)
    second_digit = np.tile(np.arange(max(second.space.radices)), (len(first_entries), 1))
    for second_entry, first_entry in enumerate(first_entries):
        first_allowed = [first_action_by_letter[letter] for letter in first.space.alphabets[first_entry]]
        second_allowed = [second_action_by_letter[letter] for letter in second.space.alphabets[second_entry]]
        noun = f"action, for the observation '{second_names.observations[second_entry]}',"
        _check_same_names(noun, first_allowed, second_allowed, landscape_names)
        second_digit[second_entry, : len(first_allowed)] = _find_indices(first_allowed, second_allowed)
    return Alignment(np.array(first_entries), second_digit)


def _check_same_names(
    noun: str, first_names: list[str], second_names: list[str], landscape_names: tuple[str, str]
) -> None:
    """Raise ``SettingError`` unless both lists hold the same names, once each. ``noun`` says what they name."""
    first_landscape, second_landscape = landscape_names
    _check_unique_subset(noun, first_names, set(second_names), first_landscape)
    _check_unique_subset(noun, second_names, set(first_names), second_landscape)


def _check_unique_subset(noun: str, names: list[str], expected_names: set[str], landscape_name: str) -> None:
    """Raise ``SettingError`` if one of a landscape's ``names`` is not among ``expected_names``, or is repeated."""
    for name in names:
        if name not in expected_names:
            raise SettingError(f"The two spaces differ: only '{landscape_name}' has the {noun} '{name}'.", "b")
    for name, count in Counter(names).items():
        if count > 1:
            raise SettingError(
                f"The two spaces cannot be aligned: '{landscape_name}' has the {noun} '{name}' {count} times. "
                "Give each a distinct str().",
                "b",
            )


def _find_indices(names: list[str], targets: list[str]) -> list[int]:
    """Return the index of each name in ``targets``."""
    index_by_name = {name: index for index, name in enumerate(targets)}
    return [index_by_name[name] for name in names]
