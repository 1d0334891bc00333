"""A slice: an affine subspace of the weights of a policy, which contains some trained policies, its anchors.

The point with the coordinates c has the weights ``anchors[0] + c @ directions``. The first anchor is at the origin.

- *Around* one policy, the directions are random and filter-normalised (Li et al. 2018, "Visualizing the loss landscape
  of neural nets"): each row of a weight matrix gets a Gaussian direction with the norm of that row, and no bias moves.
- *Through* several, direction i leads from the first anchor to anchor i + 1, which is at the unit vector i.

This module does not import numba.
"""

import base64
import hashlib
import json
import os
import string
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from polyland.array_types import Float64Array
from polyland.errors import SettingError, SourceError, format_option
from polyland.options import ProblemOptions
from polyland.problems.rollout.mlp import MLP, MLPArchitecture, convert_weight_vector, create_activation_error
from polyland.validation import validate_integer

AROUND = "around"
THROUGH = "through"
DEFAULT_DIMENSION_COUNT = 2
MAX_DIMENSION_COUNT = 25
_MIN_THROUGH_RANGE = 0.5
_LABEL_DIGEST_LENGTH = 12
_STORED_DTYPE = "<f8"


@dataclass(frozen=True, kw_only=True, eq=False)
class WeightSlice:
    """The anchors and the directions of a slice."""

    kind: str
    """``AROUND`` or ``THROUGH``."""
    anchors: Float64Array
    """(anchor_count, weight_count)."""
    directions: Float64Array
    """(dimension_count, weight_count)."""
    names: tuple[str, ...]
    """Of the anchors, for figures. They are no part of the digest."""
    dtype: str
    """The precision to which the weights of each point are rounded."""
    architecture: MLPArchitecture | None
    """None if the weights are those of a user's function."""

    @property
    def anchor_coordinates(self) -> Float64Array:
        """The (anchor_count, dimension_count) coordinates of the anchors."""
        return np.eye(len(self.anchors), len(self.directions), k=-1)

    @cached_property
    def digest(self) -> str:
        """The hash of everything but the names."""
        content = self._to_json() | {"names": None}
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()

    @property
    def label(self) -> str:
        """The value of the parameter ``SLICE_KEY``: the kind, and the start of the digest."""
        return f"{self.kind} {self.digest[:_LABEL_DIGEST_LENGTH]}"

    def compute_weights(self, coordinates: Float64Array) -> Float64Array:
        """Return the (point_count, weight_count) weights at the (point_count, dimension_count) ``coordinates``."""
        weights = np.empty((len(coordinates), self.anchors.shape[1]))
        # The rounding of a matrix product could depend on the size of the batch. One row also stays in the cache.
        for row, point in zip(weights, coordinates, strict=True):
            row[:] = self.anchors[0]
            for coordinate, direction in zip(point, self.directions, strict=True):
                row += coordinate * direction
            row[:] = row.astype(self.dtype)
        # a + (b - a) need not round to b.
        for anchor, anchor_coordinates in zip(self.anchors, self.anchor_coordinates, strict=True):
            weights[(coordinates == anchor_coordinates).all(axis=1)] = anchor
        return weights

    def find_anchor(self, weights: Float64Array) -> int | None:
        """Return the index of the anchor that equals the (weight_count,) ``weights``, or None."""
        matches = np.flatnonzero((self.anchors == weights).all(axis=1))
        return int(matches[0]) if matches.size else None

    def _to_json(self) -> dict[str, Any]:
        """Return the stored form. Its keys are part of the storage format and of the digest."""
        architecture = self.architecture
        return {
            "kind": self.kind,
            "names": self.names,
            "dtype": self.dtype,
            "layer_sizes": architecture.layer_sizes if architecture else None,
            "activation": architecture.activation if architecture else None,
            "anchors": _encode_rows(self.anchors),
            "directions": _encode_rows(self.directions),
        }

    def serialise(self) -> str:
        """Return the JSON text of the stored file."""
        return json.dumps(self._to_json())

    @classmethod
    def deserialise(cls, text: bytes) -> WeightSlice:
        """Read the text of ``serialise``."""
        values = json.loads(text)
        architecture = None
        if values["layer_sizes"] is not None:
            architecture = MLPArchitecture(tuple(values["layer_sizes"]), values["activation"], values["dtype"])
        return cls(
            kind=values["kind"],
            anchors=_decode_rows(values["anchors"]),
            directions=_decode_rows(values["directions"]),
            names=tuple(values["names"]),
            dtype=values["dtype"],
            architecture=architecture,
        )


def _encode_rows(matrix: Float64Array) -> list[str]:
    """Return each row as the Base64 text of its little-endian doubles."""
    return [base64.b64encode(row.astype(_STORED_DTYPE).tobytes()).decode() for row in matrix]


def _decode_rows(texts: list[str]) -> Float64Array:
    """Invert ``_encode_rows``."""
    return np.array([np.frombuffer(base64.b64decode(text), _STORED_DTYPE) for text in texts], np.float64)


def compute_slice_points(slice_label: str, resolution: int, weight_range: float) -> Float64Array:
    """Return the ``resolution`` equally spaced coordinates of an axis, which include those of the anchors exactly.

    Around a policy they start at -``weight_range``, and end at ``weight_range`` or, for an even ``resolution``, one
    step short of it. Through policies they extend about ``weight_range`` from 0.5.

    Raises:
        SettingError: ``weight_range`` is too small to reach the anchors.
    """
    digits = np.arange(resolution)
    if slice_label.startswith(AROUND):
        origin_digit = resolution // 2
        return (digits - origin_digit) / origin_digit * weight_range
    if weight_range < _MIN_THROUGH_RANGE:
        raise SettingError(
            f"With {format_option('through')}, {format_option('weight_range')} must be at least "
            f"{_MIN_THROUGH_RANGE}, which just reaches the policies; got {weight_range}.",
            "weight_range",
        )
    steps_per_unit = max(1, int(np.ceil((resolution - 1) / (2 * weight_range))))
    origin_digit = (resolution - 1 - steps_per_unit) // 2
    return (digits - origin_digit) / steps_per_unit


class _Anchor(NamedTuple):
    """One trained policy."""

    weights: Float64Array
    dtype: str
    architecture: MLPArchitecture | None

    @property
    def label(self) -> str:
        """Equal for two policies that can share a slice."""
        return self.architecture.label if self.architecture else f"{self.weights.size} weights of {self.dtype}"


def build_slice(options: ProblemOptions) -> WeightSlice | None:
    """Return the slice that the options ``around`` or ``through`` define, or None if neither is specified.

    Raises:
        SettingError: The options contradict each other, or the policies do not span a slice.
        SourceError: A policy is invalid.
    """
    if options.around is None and options.through is None:
        for name in options.get_specified("dimensions", "seed", "policy", "activation"):
            raise SettingError(
                f"For weights, {format_option(name)} needs {format_option('around')} or {format_option('through')}.",
                name,
            )
        return None
    kind = THROUGH if options.around is None else AROUND
    excluded_names = ["through"] if kind == AROUND else ["dimensions", "seed"]
    for name in options.get_specified("bias", "hidden", *excluded_names):
        raise SettingError(f"{format_option(name)} cannot be combined with {format_option(kind)}.", name)
    if options.policy is not None and options.activation is not None:
        raise SettingError(f"{format_option('activation')} does not apply to {format_option('policy')}.", "activation")

    policies = [options.around] if kind == AROUND else _list_through_policies(options.through)
    names = _list_names(policies)
    anchors = [_read_anchor(policy, name, options) for policy, name in zip(policies, names, strict=True)]
    first = anchors[0]
    if kind == AROUND:
        directions = _draw_directions(first, options)
    else:
        directions = _compute_differences(anchors, names)
    return WeightSlice(
        kind=kind,
        anchors=np.array([anchor.weights for anchor in anchors]),
        directions=directions,
        names=names,
        dtype=first.dtype,
        architecture=first.architecture,
    )


def _list_through_policies(policies: Any) -> list[Any]:
    """Validate the container of the option ``through``."""
    is_matrix = isinstance(policies, np.ndarray) and policies.ndim == 2
    is_list = isinstance(policies, Sequence) and not isinstance(policies, str)
    if not (is_matrix or is_list) or not 2 <= len(policies) <= MAX_DIMENSION_COUNT + 1:
        raise SettingError(
            f"{format_option('through')} needs 2 to {MAX_DIMENSION_COUNT + 1} policies. "
            f"For one, give {format_option('around')}.",
            "through",
        )
    return list(policies)


def _list_names(policies: list[Any]) -> tuple[str, ...]:
    """Return the stems of the files if they are all different, and otherwise the letters A, B, C and so on."""
    stems = tuple(Path(policy).stem for policy in policies if isinstance(policy, str | os.PathLike))
    if len(set(stems)) == len(policies):
        return stems
    return tuple(string.ascii_uppercase[: len(policies)])


def _read_anchor(policy: Any, name: str, options: ProblemOptions) -> _Anchor:
    """Convert a vector if the option ``policy`` is specified, and otherwise an MLP or anything that defines one."""
    if options.policy is not None:
        vector = convert_weight_vector(policy, f"With {format_option('policy')}, policy {name}")
        return _Anchor(vector.astype(np.float64), vector.dtype.name, None)
    if not isinstance(policy, MLP):
        policy = _create_mlp(policy, name, options.activation)
    architecture = policy.architecture
    if options.activation is not None and options.activation.lower() != architecture.activation:
        raise SettingError(
            f"Policy {name} has the activation {architecture.activation}, not {options.activation}.", "activation"
        )
    return _Anchor(policy.flatten_weights(), architecture.dtype, architecture)


def _create_mlp(layers: Any, name: str, activation: str | None) -> MLP:
    """Return the MLP of a file, a mapping or a list of layers, without assuming its activation."""
    if isinstance(layers, str | os.PathLike):
        return MLP(layers, activation)
    has_layers = isinstance(layers, Sequence) and all(isinstance(layer, tuple | list) for layer in layers)
    if not has_layers and not isinstance(layers, Mapping):
        raise SourceError(
            f"Policy {name} must be an MLP or a file of one; got {type(layers).__name__}. A flat vector does not "
            f"define its layers, and needs {format_option('policy')}, a function of the weights and the observation."
        )
    mlp = MLP(layers, activation)
    if activation is None and len(mlp.layers) > 1:
        raise create_activation_error(f"Policy {name}")
    return mlp


def _draw_directions(anchor: _Anchor, options: ProblemOptions) -> Float64Array:
    """Return seeded, filter-normalised directions. The vector of a user's function is one filter."""
    dimension_count = DEFAULT_DIMENSION_COUNT if options.dimensions is None else options.dimensions
    max_dimension_count = min(MAX_DIMENSION_COUNT, anchor.weights.size)
    dimension_count = validate_integer("dimensions", dimension_count, maximum=max_dimension_count)
    seed = options.sample_seed if options.seed is None else options.seed
    rng = np.random.default_rng(validate_integer("seed", seed or 0, minimum=0))
    layer_sizes = anchor.architecture.layer_sizes if anchor.architecture else (anchor.weights.size, 1)

    directions = np.zeros((dimension_count, anchor.weights.size))
    for direction in directions:
        start = 0
        for input_count, output_count in pairwise(layer_sizes):
            end = start + output_count * input_count
            filters = anchor.weights[start:end].reshape(output_count, input_count)
            noise = rng.standard_normal(filters.shape)
            scales = np.linalg.norm(filters, axis=1) / np.linalg.norm(noise, axis=1)
            direction[start:end] = (noise * scales[:, None]).ravel()
            start = end + output_count
    if not directions.any():
        raise SettingError(
            "The weights of the policy are all 0, so its filter-normalised directions are too.", "around"
        )
    return directions


def _compute_differences(anchors: list[_Anchor], names: tuple[str, ...]) -> Float64Array:
    """Return the vector from the first anchor to each other, or raise SettingError unless they are independent."""
    first = anchors[0]
    for anchor, name in zip(anchors, names, strict=True):
        if anchor.label != first.label:
            raise SettingError(
                f"The policies of a slice must have one architecture: {names[0]} has {first.label}, "
                f"and {name} has {anchor.label}.",
                "through",
            )
    differences = np.array([anchor.weights - first.weights for anchor in anchors[1:]])
    rounding_error = np.finfo(first.dtype).eps * max(np.linalg.norm(anchor.weights) for anchor in anchors)
    for count, name in enumerate(names[1:], start=1):
        if np.linalg.matrix_rank(differences[:count], tol=rounding_error) < count:
            raise SettingError(
                f"Policy {name} adds no dimension to the slice: it equals an earlier policy, or lies on the line or "
                "plane through the earlier ones.",
                "through",
            )
    return differences
