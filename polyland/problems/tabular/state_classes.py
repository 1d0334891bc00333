"""Groups the states that differ only in the policy entry that they read.

A POMDP's model has a state for each pair of hidden state and observation, and a model with memory one for each memory
state. What happens after an action depends on neither. The classes are therefore the POMDP's own states.
"""

from typing import Any

import numpy as np

from polyland.array_types import AnyArray, Int64Array
from polyland.kernels.episodes.traversal import KernelModel


def find_state_classes(model: KernelModel) -> tuple[Int64Array, Int64Array]:
    """Group the states whose transitions and final rewards are identical.

    Returns:
        The (state_count,) class of each state, and the (class_count,) first state of each class, ascending.
    """
    offsets = model.transition_offsets.astype(np.int64)
    transition_counts = np.diff(offsets).reshape(-1, model.action_count)
    state_offsets = offsets[:: model.action_count].tolist()
    columns: list[AnyArray] = [model.target, model.probability, model.reward]
    final_keys: list[Any] = model.final_reward.tolist()
    ring = model.residues
    if ring.prime:  # Two fractions can share a float.
        columns += [ring.probability, ring.reward]
        final_keys = ring.final_reward.tolist()
    class_by_key: dict[tuple[Any, ...], int] = {}
    state_classes = []
    for state, final_key in enumerate(final_keys):
        rows = slice(state_offsets[state], state_offsets[state + 1])
        column_keys = [column[rows].tobytes() for column in columns]
        key = (transition_counts[state].tobytes(), final_key, *column_keys)
        state_classes.append(class_by_key.setdefault(key, len(class_by_key)))
    _, first_states = np.unique(state_classes, return_index=True)
    return np.array(state_classes), first_states


def count_class_nodes(model: KernelModel, state_class: Int64Array) -> Int64Array:
    """Return the (class_count,) maximum number of digits that one policy takes in the states of each class."""
    pairs = np.unique(state_class * model.entry_count + model.observation)
    entry_counts = np.bincount(pairs // model.entry_count)
    return np.minimum(entry_counts, model.action_count)
