"""Converts a mask of the allowed actions by state to the mask by policy entry that a model stores."""

import numpy as np

from polyland.array_types import BoolArray, Int64Array
from polyland.environments.model import MAX_OBSERVATIONS
from polyland.errors import SettingError


def reduce_action_mask_to_entries(mask_by_state: BoolArray, observation: Int64Array) -> BoolArray | None:
    """Return the allowed actions of each policy entry.

    Args:
        mask_by_state: (state_count, action_count) flags on the allowed actions.
        observation: (state_count,) the policy entry of each state.

    Returns:
        (entry_count, action_count) flags, or None if no action is masked. An entry of no state allows every action.

    Raises:
        SettingError: If a state allows no action, or if two states with one observation allow different actions.
    """
    if mask_by_state.all():
        return None
    deadlocked_states = np.flatnonzero(~mask_by_state.any(axis=1))
    if deadlocked_states.size:
        raise SettingError(f"State {deadlocked_states[0]} allows no action, and is not terminal.", "allowed")

    # Clipping bounds the allocation. The model's own validation rejects an observation above the limit.
    entry_by_state = observation.clip(max=MAX_OBSERVATIONS)
    entry_count = entry_by_state.max() + 1
    action_count = mask_by_state.shape[1]
    mask_by_entry = np.ones((entry_count, action_count), bool)
    mask_by_entry[entry_by_state] = mask_by_state

    conflicting_states = np.flatnonzero((mask_by_entry[entry_by_state] != mask_by_state).any(axis=1))
    if conflicting_states.size:
        raise SettingError(
            f"State {conflicting_states[0]} allows other actions than a state with the same observation.", "allowed"
        )
    return mask_by_entry
