"""Models derived from others: without unreachable entries, with masked actions, or with finite memory."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import product

import numpy as np

from polyland.array_types import BoolArray, Int64Array
from polyland.environments.action_masks import reduce_action_mask_to_entries
from polyland.environments.model import (
    MAX_OBSERVATIONS,
    MAX_TRANSITIONS,
    GridLayout,
    ModelNames,
    ModelValues,
    TabularModel,
    create_action_alphabet,
)
from polyland.environments.parameters import MEMORY_KEY, TRIMMED_ENTRIES_KEY
from polyland.environments.reachability import compute_shortest_distances
from polyland.environments.transitions import Transitions
from polyland.environments.values import resolve_model_values
from polyland.errors import LimitError, format_option
from polyland.spaces.space import MAX_LETTERS
from polyland.validation import validate_integer


def compute_state_depths(model: TabularModel, action_by_entry: Mapping[int, int] | None = None) -> dict[int, int]:
    """Compute the earliest step at which an episode can be in each reachable state, ignoring the horizon.

    Args:
        model: The model.
        action_by_entry: The action indices of a partial policy, whose episodes stop at an entry without one. None
            permits every action.
    """
    transitions = model.transitions
    is_continuing = (transitions.probability > 0) & ~transitions.ends
    if action_by_entry is not None:
        is_selected = np.zeros((model.space.length, model.action_count), bool)
        is_selected[list(action_by_entry), list(action_by_entry.values())] = True
        is_continuing &= is_selected[model.observation].ravel()[transitions.choice]
    sources = transitions.choice[is_continuing] // model.action_count
    targets = transitions.target[is_continuing]
    # A POMDP repeats each edge for many actions, so the duplicates are removed before the search in Python.
    edges = np.sort(sources * model.state_count + targets)
    edges = edges[np.diff(edges, prepend=-1) > 0]
    offsets = np.searchsorted(edges, np.arange(model.state_count + 1) * model.state_count).tolist()
    successors = edges % model.state_count
    start_states = np.flatnonzero(model.start).tolist()
    return compute_shortest_distances(
        start_states, lambda state: successors[offsets[state] : offsets[state + 1]].tolist()
    )


def get_model_names(model: TabularModel) -> ModelNames:
    """Return the model's own names or, if it has none, its indices and action letters."""
    if model.names is not None:
        return model.names
    return ModelNames(
        states=[str(state) for state in range(model.state_count)],
        observations=[str(entry) for entry in range(model.space.length)],
        actions=list(model.actions),
    )


def apply_action_mask[Model: TabularModel](model: Model, mask_by_state: BoolArray) -> Model:
    """Return ``model`` with only the actions that the (state_count, action_count) ``mask_by_state`` flags."""
    is_allowed_transition = mask_by_state.ravel()[model.transitions.choice]
    return replace(
        model,
        transitions=model.transitions.select_rows(is_allowed_transition),
        allowed=reduce_action_mask_to_entries(mask_by_state, model.observation),
    )


def trim_unreachable_entries[Model: TabularModel](model: Model) -> Model:
    """Return ``model`` without the policy entries that no episode can read.

    The states of a dropped entry are assigned entry 0, and their transitions become terminal self-loops.
    """
    kept_entries = find_acting_entries(model)
    if kept_entries.size == model.space.length:
        return model

    is_kept_state = np.isin(model.observation, kept_entries)
    if model.allowed is None:
        mask_by_entry = None
        first_entry_mask = np.ones(model.action_count, bool)
    else:
        mask_by_entry = model.allowed[kept_entries]
        first_entry_mask = mask_by_entry[0]

    source_states = model.transitions.choice // model.action_count
    kept_transitions = model.transitions.select_rows(is_kept_state[source_states])
    self_loops = Transitions.from_terminal_choices(~is_kept_state[:, None] & first_entry_mask)

    names = get_model_names(model)
    kept_entry_names = [names.observations[entry] for entry in kept_entries]
    values = model.values
    if values is not None:
        values = replace(values, observations=[values.observations[entry] for entry in kept_entries])
    kept_entries_text = " ".join(str(entry) for entry in kept_entries)
    return replace(
        model,
        transitions=Transitions.concatenate([kept_transitions, self_loops]),
        observation=np.where(is_kept_state, np.searchsorted(kept_entries, model.observation), 0),
        allowed=mask_by_entry,
        names=replace(names, observations=kept_entry_names),
        values=values,
        untrimmed_length=model.space.length,
        parameters=model.parameters | {TRIMMED_ENTRIES_KEY: kept_entries_text},
    )


def find_acting_entries(model: TabularModel, action_by_entry: Mapping[int, int] | None = None) -> Int64Array:
    """Return the sorted entries of the states in which an episode can act before the horizon.

    The arguments are those of ``compute_state_depths``.
    """
    depth_by_state = compute_state_depths(model, action_by_entry)
    acting_states = [state for state, depth in depth_by_state.items() if depth < model.horizon]
    return np.unique(model.observation[acting_states])


def add_memory[Model: TabularModel](model: Model, memory: int) -> Model:
    """Return the product of ``model`` with N memory states, whose policies are finite-state controllers.

    A state is ``state * N + memory state``, an entry is ``observation * N + memory state``, and an action is
    ``action * N + next memory state``. The initial memory state is 0.

    Args:
        model: The model whose policies have no memory.
        memory: The number N of memory states.

    Raises:
        SettingError: If ``memory`` is not a positive integer.
        LimitError: If the product has too many actions, entries or transitions.
    """
    memory_size = validate_integer("memory", memory)
    if memory_size == 1:
        return model
    _validate_product_size(model, memory_size)

    memory_states = np.arange(memory_size)
    observation = model.observation[:, None] * memory_size + memory_states
    mask_by_entry = None
    if model.allowed is not None:
        mask_by_entry = model.allowed.repeat(memory_size, axis=0).repeat(memory_size, axis=1)
    names = get_model_names(model)
    product_names = ModelNames(
        states=_build_product_names(names.states, "memory", memory_size),
        observations=_build_product_names(names.observations, "memory", memory_size),
        actions=_build_product_names(names.actions, "remember", memory_size),
    )
    return replace(
        model,
        transitions=_build_product_transitions(model, memory_size),
        observation=observation.ravel(),
        start=np.outer(model.start, memory_states == 0).ravel(),
        final_reward=np.repeat(model.final_reward, memory_size),
        actions=create_action_alphabet(model.action_count * memory_size, None),
        allowed=mask_by_entry,
        names=product_names,
        values=_build_product_values(resolve_model_values(model), memory_size),
        grid_layout=_build_product_layout(model.grid_layout, memory_size),
        parameters=model.parameters | {MEMORY_KEY: str(memory_size)},
    )


def get_memory_size(model: TabularModel) -> int:
    """Return the number of memory states that ``add_memory`` has given ``model``, or 1.

    It is also 1 under a resolution, where a letter does not determine the next memory state.
    """
    # A source may have a parameter of the same name, so the names of the actions must agree.
    memory_text = model.parameters.get(MEMORY_KEY, "1")
    if model.names is None or model.letter_weights is not None or not memory_text.isdecimal():
        return 1
    return int(memory_text) if model.names.actions[-1].endswith(f", remember {int(memory_text) - 1}") else 1


def _validate_product_size(model: TabularModel, memory_size: int) -> None:
    """Raise ``LimitError`` if the product with ``memory_size`` memory states is too large."""
    if model.action_count * memory_size > MAX_LETTERS or model.space.length * memory_size > MAX_OBSERVATIONS:
        raise LimitError(
            f"With {memory_size} states of memory, a policy would exceed the limit of "
            f"{MAX_LETTERS} letters or {MAX_OBSERVATIONS:,} entries.",
            "memory",
        )
    transition_count = len(model.transitions) * memory_size * memory_size
    if transition_count > MAX_TRANSITIONS:
        raise LimitError(
            f"With {format_option('memory', memory_size)}, the model would have {transition_count:,} transitions. "
            f"The limit is {MAX_TRANSITIONS:,}.",
            "memory",
        )


def _build_product_transitions(model: TabularModel, memory_size: int) -> Transitions:
    """Repeat the transitions for each memory state and, within that, for each next memory state."""
    transitions = model.transitions
    state, action = np.divmod(transitions.choice, model.action_count)
    # The axes are (memory state, next memory state, transition).
    current_memory = np.arange(memory_size)[:, None, None]
    next_memory = np.arange(memory_size)[:, None]
    product_state = state * memory_size + current_memory
    product_action = action * memory_size + next_memory
    product_choice = product_state * (model.action_count * memory_size) + product_action
    product_target = transitions.target * memory_size + next_memory
    copy_count = memory_size * memory_size
    return Transitions(
        choice=product_choice.ravel(),
        target=np.tile(product_target.ravel(), memory_size),
        probability=np.tile(transitions.probability, copy_count),
        reward=np.tile(transitions.reward, copy_count),
        ends=np.tile(transitions.ends, copy_count),
    )


def _build_product_names(names: list[str], label: str, memory_size: int) -> list[str]:
    """Return each name once for each memory state, such as "left, memory 0" and "left, memory 1"."""
    product_names = []
    for name in names:
        for memory_state in range(memory_size):
            product_names.append(f"{name}, {label} {memory_state}")
    return product_names


def _build_product_values(values: ModelValues | None, memory_size: int) -> ModelValues | None:
    """Return the pairs (observation, memory state) and (action, next memory state)."""
    if values is None:
        return None
    return ModelValues(
        observations=list(product(values.observations, range(memory_size))),
        actions=list(product(values.actions, range(memory_size))),
    )


def _build_product_layout(layout: GridLayout | None, memory_size: int) -> GridLayout | None:
    """Repeat each state's cell once for each memory state."""
    if layout is None:
        return None
    cells = []
    for cell in layout.cells:
        cells.extend([cell] * memory_size)
    return GridLayout(rows=layout.rows, cells=cells)
