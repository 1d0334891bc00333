"""Stochastic policies at a resolution K: each letter is a distribution over the actions, in multiples of 1/K.

A *pure* letter gives one action the probability 1. The pure letters come first, and each keeps its action's index,
letter, name, value and transitions. A *mixed* letter has its actions' outcomes, with scaled probabilities.

Example: at resolution 3, with a slip of 0.1, the letter "1/3 left, 2/3 right" slips from left with the probability
1/30. A float cannot hold that, so ``parse_mixed_probabilities`` derives it from the pure letter's fraction.
"""

from bisect import bisect_left
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from polyland.array_types import BoolArray, Float64Array, Int64Array
from polyland.environments.model import MAX_TRANSITIONS, TabularModel
from polyland.environments.parameters import RESOLUTION_KEY
from polyland.environments.rationals import Rationals, parse_probabilities
from polyland.environments.transforms import get_model_names
from polyland.environments.transitions import Transitions
from polyland.environments.values import resolve_model_values
from polyland.errors import LimitError, format_option
from polyland.spaces.move_rules import (
    count_simplex_points,
    format_simplex_rule,
    list_simplex_points,
    sort_simplex_points,
)
from polyland.spaces.space import DEFAULT_ALPHABET, MAX_LETTERS
from polyland.validation import validate_integer

_DECIMAL_SCALE = 10_000
"""A name has decimal probabilities if the resolution divides this, and otherwise fractions."""


class _MixedRows(NamedTuple):
    """How each transition of a model with a resolution derives from a transition of the original actions."""

    source_row: Int64Array  # (transition_count,)
    choice: Int64Array  # (transition_count,) state * letter_count + letter
    weight: Int64Array  # (transition_count,) the probability of the source's action, times the resolution


def get_letter_distributions(model: TabularModel) -> Float64Array | None:
    """Return the (letter_count, original_action_count) action probabilities, or None if there is no resolution.

    Row i is the letter ``model.actions[i]``. Each original action has a pure letter, at the maximum of its column.
    """
    if model.letter_weights is None:
        return None
    distributions: Float64Array = model.letter_weights / model.letter_weights.sum(axis=1, keepdims=True)
    return distributions


def apply_resolution[Model: TabularModel](model: Model, resolution: int) -> Model:
    """Return the model whose actions are the distributions over those of ``model``, with the rule ``simplex-K``.

    Args:
        model: A model without a resolution.
        resolution: The K of which each probability is a multiple of 1/K. With 1, only the move rule changes.

    Raises:
        SettingError: If ``resolution`` is not a positive integer.
        LimitError: If the result has too many letters or transitions.
    """
    resolution = validate_integer("resolution", resolution)
    neighbourhood = format_simplex_rule(resolution)
    if resolution == 1:
        return replace(model, neighbourhood=neighbourhood)
    _validate_size(model, resolution)

    letter_weights = _list_letter_weights(model, resolution)
    allowed = _compute_letter_mask(model.allowed, letter_weights)
    original = _select_possible_transitions(model.transitions)
    rows = _mix_rows(original.choice, letter_weights, allowed, model.observation)
    transitions = original.select_rows(rows.source_row)
    probability = transitions.probability * (rows.weight / resolution)

    names = get_model_names(model)
    mixed_names = [_format_mixture(weights, names.actions) for weights in letter_weights[model.action_count :].tolist()]
    values = resolve_model_values(model)
    if values is not None:
        values = replace(values, actions=[*values.actions, *mixed_names])
    return replace(
        model,
        transitions=replace(transitions, choice=rows.choice, probability=probability),
        actions=_extend_alphabet(model.actions, len(letter_weights)),
        neighbourhood=neighbourhood,
        completes=False,
        allowed=allowed,
        names=replace(names, actions=[*names.actions, *mixed_names]),
        values=values,
        letter_weights=letter_weights,
        parameters=model.parameters | {RESOLUTION_KEY: str(resolution)},
    )


def parse_mixed_probabilities(model: TabularModel, letter_weights: Int64Array) -> Rationals:
    """Return the exact probability of each transition of ``model``, the result of ``apply_resolution``."""
    action_count = letter_weights.shape[1]
    resolution = int(letter_weights[0, 0])
    state, letter = np.divmod(model.transitions.choice, model.action_count)
    is_pure = letter < action_count
    original_choice = state[is_pure] * action_count + letter[is_pure]
    _, row_indices = np.unique(original_choice, return_inverse=True)
    original = parse_probabilities(model.transitions.probability[is_pure], row_indices, model.exact_probabilities)

    rows = _mix_rows(original_choice, letter_weights, model.allowed, model.observation)
    product_keys = original.indices[rows.source_row] * (resolution + 1) + rows.weight
    distinct_keys, indices = np.unique(product_keys, return_inverse=True)
    fractions = []
    for key in distinct_keys.tolist():
        original_index, weight = divmod(key, resolution + 1)
        fractions.append(original.distinct[original_index] * Fraction(weight, resolution))
    return Rationals(fractions, indices)


def _select_possible_transitions(transitions: Transitions) -> Transitions:
    """Return the transitions of positive probability, in a stable order of choice."""
    possible_rows = np.flatnonzero(transitions.probability)
    return transitions.select_rows(possible_rows[np.argsort(transitions.choice[possible_rows], kind="stable")])


def _mix_rows(
    original_choice: Int64Array, letter_weights: Int64Array, allowed: BoolArray | None, observation: Int64Array
) -> _MixedRows:
    """Repeat each original transition for each allowed letter that can take its action.

    Args:
        original_choice: (original_transition_count,) ascending: state * original_action_count + action.
        letter_weights: (letter_count, original_action_count).
        allowed: (entry_count, letter_count) flags, or None if no letter is masked.
        observation: (state_count,) the entry of each state.

    Returns:
        The transitions, sorted by choice and then by source row.
    """
    letter_count, action_count = letter_weights.shape
    state, action = np.divmod(original_choice, action_count)
    is_used = (letter_weights.T > 0)[action]
    if allowed is not None:
        is_used &= allowed[observation[state]]
    source_row, letter = np.nonzero(is_used)
    choice = state[source_row] * letter_count + letter
    weight = letter_weights[letter, action[source_row]]
    order = np.argsort(choice, kind="stable")
    return _MixedRows(source_row=source_row[order], choice=choice[order], weight=weight[order])


def _compute_letter_mask(mask_by_entry: BoolArray | None, letter_weights: Int64Array) -> BoolArray | None:
    """Return (entry_count, letter_count) flags on the letters that take no masked action, or None without masks."""
    if mask_by_entry is None:
        return None
    takes_masked_action: BoolArray = ~mask_by_entry @ (letter_weights.T > 0)
    return ~takes_masked_action


def _list_letter_weights(model: TabularModel, resolution: int) -> Int64Array:
    """Return the weights of each pure letter, and of each mixed letter that some entry allows.

    The list is cut short once it has more than ``MAX_LETTERS`` rows.
    """
    pure_weights = resolution * np.eye(model.action_count, dtype=np.int64)
    points = {tuple(weights) for weights in pure_weights.tolist()}
    for mask in np.unique(model.action_mask_by_entry, axis=0):
        allowed_points = list_simplex_points(int(mask.sum()), resolution)
        entry_weights = np.zeros((len(allowed_points), model.action_count), np.int64)
        entry_weights[:, mask] = allowed_points
        points.update(tuple(weights) for weights in entry_weights.tolist())
        if len(points) > MAX_LETTERS:
            break
    return np.array(sort_simplex_points(list(points)))


def _find_exceeded_limit(model: TabularModel, resolution: int) -> str | None:
    """Return a phrase for the limit that ``model`` exceeds at ``resolution``, or None if it exceeds none."""
    allowed_counts = model.action_mask_by_state.sum(axis=1)
    max_radix = count_simplex_points(int(model.action_mask_by_entry.sum(axis=1).max()), resolution)
    if max_radix > MAX_LETTERS or len(_list_letter_weights(model, resolution)) > MAX_LETTERS:
        return f"{MAX_LETTERS} letters"
    # The letters that take a given action correspond to the distributions of the remaining weight.
    outcome_counts = np.bincount(
        model.transitions.choice[model.transitions.probability > 0] // model.action_count, minlength=model.state_count
    )
    transition_count = 0
    for allowed_count in np.unique(allowed_counts).tolist():
        outcome_count = int(outcome_counts[allowed_counts == allowed_count].sum())
        transition_count += outcome_count * count_simplex_points(allowed_count, resolution - 1)
    if transition_count > MAX_TRANSITIONS:
        return f"{MAX_TRANSITIONS:,} transitions"
    return None


def _validate_size(model: TabularModel, resolution: int) -> None:
    """Raise ``LimitError``, with the largest resolution that fits, if ``resolution`` exceeds a limit."""
    checked_resolution = min(resolution, MAX_LETTERS)  # Two actions already exceed the limit there.
    exceeded_limit = _find_exceeded_limit(model, checked_resolution)
    if exceeded_limit is None:
        return
    candidates = range(2, checked_resolution)
    fitting_count = bisect_left(candidates, True, key=lambda value: _find_exceeded_limit(model, value) is not None)
    raise LimitError(
        f"With {format_option('resolution', resolution)}, the distributions over {model.action_count} actions need "
        f"more than {exceeded_limit}. The largest that fits is {format_option('resolution', fitting_count + 1)}.",
        "resolution",
    )


def _extend_alphabet(action_letters: str, letter_count: int) -> str:
    """Return ``action_letters`` followed by unused default letters, ``letter_count`` in all.

    A policy may be typed in either case, so the other case of an action's letter is used last.
    """
    unused_letters = [letter for letter in DEFAULT_ALPHABET if letter not in action_letters]
    unused_letters.sort(key=lambda letter: letter.swapcase() in action_letters)
    return action_letters + "".join(unused_letters[: letter_count - len(action_letters)])


def _format_mixture(weights: list[int], action_names: list[str]) -> str:
    """Return a name such as "0.25 left, 0.75 right", or "1/3 (0), 2/3 (1)" for actions that are named by numbers."""
    resolution = sum(weights)
    terms = []
    for weight, action_name in zip(weights, action_names, strict=True):
        if not weight:
            continue
        probability_text = str(Fraction(weight, resolution))
        if _DECIMAL_SCALE % resolution == 0:
            probability_text = f"{weight / resolution:g}"
        if action_name[:1].isalpha() and "," not in action_name:
            terms.append(f"{probability_text} {action_name}")
        else:
            terms.append(f"{probability_text} ({action_name})")
    return ", ".join(terms)
