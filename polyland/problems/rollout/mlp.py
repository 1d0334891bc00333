"""A user's trained network. This module does not import numba."""

import os
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from polyland.array_types import Float64Array, FloatArray
from polyland.errors import SettingError, SourceError, format_option
from polyland.problems.rollout.state_dicts import (
    NamedLayer,
    convert_tensor,
    list_named_layers,
    read_network_file,
    write_network_file,
)
from polyland.validation import validate_choice

ACTIVATIONS = ("tanh", "relu")
_FLOAT32_BYTES = 4


class MLPArchitecture(NamedTuple):
    """Everything about an MLP but its weights."""

    layer_sizes: tuple[int, ...]
    """The number of inputs, and then the number of outputs of each layer."""
    activation: str
    dtype: str
    """``float32`` or ``float64``: the precision of the weights and of the forward pass."""

    @property
    def weight_count(self) -> int:
        """The number of weights, biases included."""
        return sum((input_count + 1) * output_count for input_count, output_count in pairwise(self.layer_sizes))

    @property
    def label(self) -> str:
        """The architecture as text, such as ``4-64-2 tanh float32``. It is stored, and part of digests."""
        return f"{'-'.join(map(str, self.layer_sizes))} {self.activation} {self.dtype}"


class MLP:
    """A trained multilayer perceptron. Its last layer has no activation, and scores every action.

    A discrete action is the one with the first highest score. A continuous action is its score, clipped to its range.
    The forward pass is in float32 if no array has a higher precision, and otherwise in float64.

    Args:
        layers: A list of (weight of shape (outputs, inputs), bias or None); a mapping such as a ``state_dict``, with
            the keys ``NAME.weight`` and ``NAME.bias``; or the path of a ``.npz`` or ``.safetensors`` file of one.
        activation: ``tanh`` or ``relu``. The default is tanh, but a file that does not record its own needs one.

    Attributes:
        layers: The read-only (weight, bias) of each layer.
        architecture: The sizes of the layers, the activation and the dtype.

    >>> MLP([([[1, 0], [0, -1]], [0, 0]), ([[2, 2]], [1])], "relu").compute_scores([3, 4]).tolist()
    [7.0]
    """

    def __init__(
        self, layers: Sequence[Any] | Mapping[str, Any] | str | os.PathLike[str], activation: str | None = None
    ) -> None:
        if activation is not None:
            activation = validate_choice("activation", activation, ACTIVATIONS, "activation")
        if isinstance(layers, str | os.PathLike):
            named_layers, activation = _read_layers(Path(layers).expanduser(), activation)
        else:
            named_layers = list_named_layers(layers)
        _validate_shapes(named_layers)

        arrays = [array for layer in named_layers for array in (layer.weight, layer.bias) if array is not None]
        is_float32 = all(array.dtype.kind == "f" and array.itemsize <= _FLOAT32_BYTES for array in arrays)
        dtype = "float32" if is_float32 else "float64"
        self.layers = tuple(_copy_layer(layer, dtype) for layer in named_layers)
        layer_sizes = (named_layers[0].weight.shape[1], *(len(layer.weight) for layer in named_layers))
        self.architecture = MLPArchitecture(layer_sizes, activation or "tanh", dtype)

    def __repr__(self) -> str:
        return f"<MLP {self.architecture.label}>"

    def flatten_weights(self) -> Float64Array:
        """Return each layer's weight matrix, row by row, and then its bias: the order of PyTorch's parameters."""
        return np.concatenate([array.ravel() for layer in self.layers for array in layer], dtype=np.float64)

    def compute_scores(self, observation: ArrayLike) -> FloatArray:
        """Return the outputs for an observation of shape (inputs,), or for a batch of shape (count, inputs)."""
        values = np.asarray(observation, self.architecture.dtype)
        for weight, bias in self.layers[:-1]:
            values = values @ weight.T + bias
            values = np.maximum(values, 0) if self.architecture.activation == "relu" else np.tanh(values)
        weight, bias = self.layers[-1]
        return np.asarray(values @ weight.T + bias)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the layers and the activation to a ``.npz`` or ``.safetensors`` file, replacing any file there."""
        write_network_file(Path(path).expanduser(), self.layers, self.architecture.activation)


def _read_layers(path: Path, activation: str | None) -> tuple[list[NamedLayer], str | None]:
    """Return the layers in a file, and its activation, which must agree with ``activation`` if both are known."""
    array_by_key, stored_activation = read_network_file(path)
    named_layers = list_named_layers(array_by_key)
    if stored_activation is None:
        if activation is None and len(named_layers) > 1:
            raise create_activation_error(path.name)
        return named_layers, activation
    stored_activation = validate_choice("activation", stored_activation, ACTIVATIONS, "activation")
    if activation not in (None, stored_activation):
        raise SettingError(f"{path.name} records the activation {stored_activation}, not {activation}.", "activation")
    return named_layers, stored_activation


def create_activation_error(subject: str) -> SettingError:
    """Return the error for weights whose activation function is unknown."""
    return SettingError(
        f"{subject} does not record its activation function. "
        f"Give {format_option('activation', 'tanh')} or {format_option('activation', 'relu')}.",
        "activation",
    )


def _validate_shapes(layers: list[NamedLayer]) -> None:
    """Raise SourceError, naming the layer and both shapes, unless each layer takes the outputs of the previous."""
    if not layers:
        raise SourceError("An MLP needs at least one layer.")
    for name, weight, bias in layers:
        if weight.ndim != 2 or not weight.size:
            raise SourceError(f"The weight of layer {name} has the shape {weight.shape}; expected (outputs, inputs).")
        if bias is not None and bias.shape != weight.shape[:1]:
            raise SourceError(
                f"The bias of layer {name} has the shape {bias.shape}; expected {weight.shape[:1]}, since its weight "
                f"has the shape {weight.shape}, which is (outputs, inputs)."
            )
    for previous, layer in pairwise(layers):
        expected_shape = (len(layer.weight), len(previous.weight))
        if layer.weight.shape != expected_shape:
            raise SourceError(
                f"The weight of layer {layer.name} has the shape {layer.weight.shape}; expected {expected_shape}, "
                f"since that of layer {previous.name} has the shape {previous.weight.shape}."
            )


def _copy_layer(layer: NamedLayer, dtype: str) -> tuple[FloatArray, FloatArray]:
    """Return read-only copies of the weight and the bias, so that further training cannot change them."""
    weight = np.array(layer.weight, dtype, order="C")
    bias = np.zeros(len(weight), dtype) if layer.bias is None else np.array(layer.bias, dtype)
    weight.flags.writeable = False
    bias.flags.writeable = False
    return weight, bias


def convert_weight_vector(values: object, subject: str) -> FloatArray:
    """Return a flat vector of finite weights, or raise SourceError. ``subject`` names it in the message."""
    vector = convert_tensor(values, subject)
    if vector.ndim != 1 or not vector.size:
        raise SourceError(f"{subject} has the shape {vector.shape}; expected a flat vector of weights.")
    return vector.astype(np.float32 if vector.dtype == np.float32 else np.float64)
