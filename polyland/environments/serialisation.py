"""The JSON form of a tabular model, which is stored with a landscape and hashed for its digest.

The keys are part of the storage format and of the digest, so they are spelled out, independent of field names.
An optional key is omitted if its value is None, so that adding one changes no older digest. The optional
keys of ``append_unhashed_keys`` affect no policy's fitness, and are stored but not hashed.
"""

import json
from collections.abc import Collection
from typing import Any

import numpy as np

from polyland.defaults import ROUNDING_TOLERANCE
from polyland.environments.model import GridLayout, ModelNames, ModelValues, TabularModel
from polyland.environments.transitions import Transitions
from polyland.environments.value_serialisation import deserialise_value, serialise_value

type _JsonObject = dict[str, Any]


def serialise_model(model: TabularModel, omitted_keys: Collection[str] = ()) -> str:
    """Return the canonical JSON text of the hashed keys of ``model``: sorted keys, no spaces, ASCII only.

    Args:
        model: The model to serialise.
        omitted_keys: Optional keys to omit, even if they have a value.
    """
    document: _JsonObject = {
        "observation": model.observation.tolist(),
        "start": model.start.tolist(),
        "final_reward": model.final_reward.tolist(),
        "actions": model.actions,
        "horizon": model.horizon,
        "minimise": model.minimise,
        "neighbourhood": model.neighbourhood,
        "discount": model.discount,
        "completes": model.completes,
        "kind": model.kind,
        "parameters": model.parameters,
        "picture": _serialise_grid_layout(model.grid_layout),
    }
    document |= _serialise_transitions(model.transitions)
    document |= _serialise_tolerance(model.tolerance)
    optional_values = {
        "allowed": None if model.allowed is None else model.allowed.tolist(),
        "names": _serialise_names(model.names),
        "exact_probabilities": model.exact_probabilities,
        "letter_weights": None if model.letter_weights is None else model.letter_weights.tolist(),
    }
    for key, value in optional_values.items():
        if value is not None and key not in omitted_keys:
            document[key] = value
    return _format_document(document)


def append_unhashed_keys(hashed_text: str, model: TabularModel) -> str:
    """Return the text to store: ``hashed_text``, the result of ``serialise_model``, with the remaining keys.

    They are appended to the text, so that the transitions are serialised only once.
    """
    document: _JsonObject = {}
    if model.untrimmed_length is not None:
        document["untrimmed_length"] = model.untrimmed_length
    if model.values is not None:
        document["values"] = _serialise_values(model.values)
    if not document:
        return hashed_text
    hashed_items = hashed_text.removesuffix("}")
    unhashed_items = _format_document(document).removeprefix("{")
    return f"{hashed_items},{unhashed_items}"


def _format_document(document: _JsonObject) -> str:
    """Return the canonical JSON text of ``document``."""
    items = [f'"{key}":{_format_value(value)}' for key, value in sorted(document.items())]
    return "{" + ",".join(items) + "}"


def _format_value(value: object) -> str:
    """Return the canonical JSON text of ``value``. Of a one-dimensional array, each value is formatted once."""
    if not isinstance(value, np.ndarray):
        return json.dumps(value, sort_keys=True, separators=(",", ":"))
    bits = value.view(f"u{value.itemsize}")  # Unlike the floats, their bits distinguish 0.0 from -0.0.
    distinct_bits = np.unique(bits)
    distinct_text = _format_value(distinct_bits.view(value.dtype).tolist())
    element_texts = np.array(distinct_text.strip("[]").split(","), object)
    return "[" + ",".join(element_texts[np.searchsorted(distinct_bits, bits)].tolist()) + "]"


def deserialise_model[Model: TabularModel](text: str | bytes, model_class: type[Model]) -> Model:
    """Create and validate an instance of ``model_class`` from its stored JSON text."""
    document = json.loads(text)
    return model_class(
        transitions=_deserialise_transitions(document),
        observation=document["observation"],
        start=document["start"],
        final_reward=document["final_reward"],
        actions=document["actions"],
        horizon=document["horizon"],
        minimise=document["minimise"],
        neighbourhood=document["neighbourhood"],
        discount=document["discount"],
        completes=document["completes"],
        kind=document["kind"],
        parameters=document["parameters"],
        tolerance=_deserialise_tolerance(document),
        grid_layout=_deserialise_grid_layout(document.get("picture")),
        names=_deserialise_names(document.get("names")),
        values=_deserialise_values(document.get("values")),
        allowed=document.get("allowed"),
        exact_probabilities=document.get("exact_probabilities"),
        letter_weights=document.get("letter_weights"),
        untrimmed_length=document.get("untrimmed_length"),
    )


def _serialise_transitions(transitions: Transitions) -> _JsonObject:
    """Return the five columns, which are top-level keys of the document."""
    return {
        "choice": transitions.choice,
        "target": transitions.target,
        "probability": transitions.probability,
        "reward": transitions.reward,
        "ends": transitions.ends,
    }


def _deserialise_transitions(document: _JsonObject) -> Transitions:
    """Read the five columns from the top level of ``document``."""
    return Transitions(
        choice=document["choice"],
        target=document["target"],
        probability=document["probability"],
        reward=document["reward"],
        ends=document["ends"],
    )


def _serialise_tolerance(tolerance: float | None) -> _JsonObject:
    """Return the tolerance's keys.

    Format 1 wrote the default as ``ROUNDING_TOLERANCE``, so that number stands for None unless a flag marks it.
    """
    if tolerance is None:
        return {"tolerance": ROUNDING_TOLERANCE}
    if tolerance == ROUNDING_TOLERANCE:
        return {"tolerance": tolerance, "is_tolerance_given": True}
    return {"tolerance": tolerance}


def _deserialise_tolerance(document: _JsonObject) -> float | None:
    """Invert ``_serialise_tolerance``."""
    tolerance: float = document["tolerance"]
    is_specified = document.get("is_tolerance_given", tolerance != ROUNDING_TOLERANCE)
    return tolerance if is_specified else None


def _serialise_grid_layout(layout: GridLayout | None) -> _JsonObject | None:
    """Return the value of the key "picture"."""
    if layout is None:
        return None
    return {"rows": layout.rows, "cells": layout.cells}


def _deserialise_grid_layout(values: _JsonObject | None) -> GridLayout | None:
    """Invert ``_serialise_grid_layout``."""
    if not values:
        return None
    return GridLayout(rows=values["rows"], cells=values["cells"])


def _serialise_names(names: ModelNames | None) -> _JsonObject | None:
    """Return the value of the key "names"."""
    if names is None:
        return None
    return {"states": names.states, "observations": names.observations, "actions": names.actions}


def _deserialise_names(values: _JsonObject | None) -> ModelNames | None:
    """Invert ``_serialise_names``."""
    if not values:
        return None
    return ModelNames(states=values["states"], observations=values["observations"], actions=values["actions"])


def _serialise_values(values: ModelValues) -> _JsonObject:
    """Return the value of the key "values"."""
    return {
        "observations": [serialise_value(observation) for observation in values.observations],
        "actions": [serialise_value(action) for action in values.actions],
    }


def _deserialise_values(document: _JsonObject | None) -> ModelValues | None:
    """Invert ``_serialise_values``."""
    if not document:
        return None
    return ModelValues(
        observations=[deserialise_value(observation) for observation in document["observations"]],
        actions=[deserialise_value(action) for action in document["actions"]],
    )
