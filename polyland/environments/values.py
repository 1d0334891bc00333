"""The observations and actions that a user's own policy exchanges with a model, and their defaults."""

from collections.abc import Iterable
from typing import Any

from polyland.environments.model import ModelValues, TabularModel
from polyland.environments.parameters import MEMORY_KEY, TRIMMED_ENTRIES_KEY
from polyland.environments.value_serialisation import deserialise_value, serialise_value
from polyland.errors import SourceError

_KINDS_WITH_VALUES = ("gymnasium", "minigrid", "simulator")
"""In these kinds of model, a name only describes an observation or an action, and cannot replace it."""


def resolve_model_values(model: TabularModel) -> ModelValues | None:
    """Return the model's values, else the user's names, else the original entry numbers and the action indices.

    Return None if the model needs values, but an earlier release stored it without them.
    """
    if model.values is not None:
        return model.values
    action_indices = list(range(model.action_count))
    if model.names is None:
        return ModelValues(observations=list(range(model.space.length)), actions=action_indices)
    if _has_names_from_trim(model):
        return ModelValues(observations=[int(name) for name in model.names.observations], actions=action_indices)
    if model.kind in _KINDS_WITH_VALUES or MEMORY_KEY in model.parameters:
        return None
    return ModelValues(observations=model.names.observations, actions=model.names.actions)


def _has_names_from_trim(model: TabularModel) -> bool:
    """Return whether the names are the indices that ``trim`` assigns to a model without names."""
    if model.names is None or TRIMMED_ENTRIES_KEY not in model.parameters:
        return False
    has_numbered_states = model.names.states == [str(state) for state in range(model.state_count)]
    return has_numbered_states and all(name.isdecimal() for name in model.names.observations)


def convert_to_storable_values(values: Iterable[object], names: list[str]) -> list[Any]:
    """Return ``values`` as they will be after storage, or ``names`` if any of them cannot be stored."""
    try:
        return [deserialise_value(serialise_value(value)) for value in values]
    except SourceError:
        return names
