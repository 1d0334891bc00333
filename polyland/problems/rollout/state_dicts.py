"""Reads the layers of a network from a list, a mapping of tensors or a file. Nothing is unpickled."""

import re
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
lazy import safetensors
lazy from safetensors.numpy import save as serialise_safetensors

from polyland.array_types import AnyArray, FloatArray
from polyland.errors import SourceError

NETWORK_FILE_SUFFIXES = (".npz", ".safetensors")
_ACTIVATION_KEY = "activation"
_KEY_PATTERN = re.compile(r"(?:(?P<name>.*)[._])?(?P<role>weight|bias)")
_NUMBER_PATTERN = re.compile(r"\d+")
_MAX_LISTED_NAMES = 12
_SELECTION_ADVICE = "Give only the layers of the policy, in order: MLP([(weight, bias), ...])."


class NamedLayer(NamedTuple):
    """One layer, whose shapes are not yet validated."""

    name: str
    """For error messages: the index in a list, or the quoted prefix of the keys."""
    weight: AnyArray
    bias: AnyArray | None


def convert_tensor(tensor: Any, subject: str) -> AnyArray:
    """Return an array or a PyTorch tensor as an array of finite numbers. ``subject`` names it in an error."""
    if hasattr(tensor, "detach"):
        tensor = tensor.detach().cpu()
        if str(tensor.dtype).endswith("bfloat16"):  # numpy has no such dtype.
            tensor = tensor.float()
    try:
        array = np.asarray(tensor)
    except (TypeError, ValueError) as error:
        raise SourceError(f"{subject} is not an array of numbers: {error}") from None
    if array.dtype.kind not in "fiu":
        raise SourceError(f"{subject} is not an array of real numbers, but a {type(tensor).__name__} of {array.dtype}.")
    if not np.isfinite(array).all():
        raise SourceError(f"{subject} has a value that is not finite.")
    return array


def list_named_layers(layers: object) -> list[NamedLayer]:
    """Return the layers of a list of (weight, bias), or of a mapping, from the first to the last."""
    if isinstance(layers, Mapping):
        return _list_mapping_layers(layers)
    if not isinstance(layers, Sequence):
        raise SourceError(
            f"An MLP takes a list of (weight, bias), a state_dict or a path; got {type(layers).__name__}."
        )
    named_layers = []
    for index, layer in enumerate(layers):
        if not isinstance(layer, tuple | list) or len(layer) != 2:
            raise SourceError(f"Layer {index} must be a pair (weight, bias); got {type(layer).__name__}.")
        named_layers.append(_create_layer(str(index), *layer))
    return named_layers


def _create_layer(name: str, weight: object, bias: object) -> NamedLayer:
    """Convert the tensors of one layer. ``bias`` may be None."""
    weight_array = convert_tensor(weight, f"The weight of layer {name}")
    bias_array = None if bias is None else convert_tensor(bias, f"The bias of layer {name}")
    return NamedLayer(name, weight_array, bias_array)


def _list_mapping_layers(tensor_by_key: Mapping[Any, Any]) -> list[NamedLayer]:
    """Return the layers in the order of the numbers in their names, which must be the only difference between them."""
    tensors_by_name: dict[str, dict[str, Any]] = {}
    other_keys = []
    for key, tensor in tensor_by_key.items():
        match = _KEY_PATTERN.fullmatch(str(key))
        if match is None or match["role"] in tensors_by_name.get(match["name"] or "", {}):
            other_keys.append(str(key))
        else:
            tensors_by_name.setdefault(match["name"] or "", {})[match["role"]] = tensor
    if other_keys:
        raise SourceError(
            f"The keys of an MLP are NAME.weight and NAME.bias; got {_format_names(other_keys)}. {_SELECTION_ADVICE}"
        )
    if len({_NUMBER_PATTERN.sub("0", name) for name in tensors_by_name}) > 1:
        raise SourceError(
            f"The layers {_format_names(list(tensors_by_name))} are not one numbered sequence, so their order is "
            f"unknown, and some may belong to another head, such as a value network. {_SELECTION_ADVICE}"
        )
    layers = []
    for name in sorted(tensors_by_name, key=_parse_numbers):
        tensor_by_role = tensors_by_name[name]
        if "weight" not in tensor_by_role:
            raise SourceError(f"Layer '{name}' has a bias but no weight.")
        layers.append(_create_layer(f"'{name}'", tensor_by_role["weight"], tensor_by_role.get("bias")))
    return layers


def _parse_numbers(name: str) -> list[int]:
    """Return the integers in ``name``: its key in the natural order."""
    return [int(number) for number in _NUMBER_PATTERN.findall(name)]


def _format_names(names: list[str]) -> str:
    """Return the first ``_MAX_LISTED_NAMES`` of ``names``, quoted."""
    text = ", ".join(f"'{name}'" for name in names[:_MAX_LISTED_NAMES])
    return f"{text}, ..." if len(names) > _MAX_LISTED_NAMES else text


def _validate_suffix(path: Path) -> str:
    """Return the lower-case suffix of ``path``, or raise SourceError if it is not that of a network file."""
    suffix = path.suffix.lower()
    if suffix not in NETWORK_FILE_SUFFIXES:
        raise SourceError(
            f"A network is a .npz or .safetensors file; got '{path.name}'. "
            "From PyTorch, write one with MLP(model.state_dict(), activation).save('policy.npz')."
        )
    return suffix


def read_network_file(path: Path) -> tuple[dict[str, AnyArray], str | None]:
    """Return the arrays of a file by their keys, and the activation if the file records one."""
    suffix = _validate_suffix(path)
    if not path.is_file():
        raise SourceError(f"There is no file '{path}'.")
    try:
        if suffix == ".safetensors":
            with safetensors.safe_open(path, "numpy") as file:
                keys = file.keys()
                return {key: file.get_tensor(key) for key in keys}, (file.metadata() or {}).get(_ACTIVATION_KEY)
        with path.open("rb") as stream, np.lib.npyio.NpzFile(stream, allow_pickle=False) as archive:
            array_by_key = dict(archive)
    except (
        OSError,
        EOFError,
        TypeError,
        ValueError,
        zipfile.BadZipFile,
        zlib.error,
        safetensors.SafetensorError,
    ) as error:
        raise SourceError(f"{path.name} is not a readable file of arrays: {error}") from None
    activation = array_by_key.pop(_ACTIVATION_KEY, None)
    return array_by_key, None if activation is None else str(activation)


def write_network_file(path: Path, layers: Sequence[tuple[FloatArray, FloatArray]], activation: str) -> None:
    """Write ``layers`` under the keys ``0.weight``, ``0.bias``, ``1.weight`` and so on, with their ``activation``."""
    suffix = _validate_suffix(path)
    array_by_key: dict[str, Any] = {}
    for index, (weight, bias) in enumerate(layers):
        array_by_key[f"{index}.weight"] = weight
        array_by_key[f"{index}.bias"] = bias
    if suffix == ".safetensors":
        path.write_bytes(serialise_safetensors(array_by_key, {_ACTIVATION_KEY: activation}))
        return
    array_by_key[_ACTIVATION_KEY] = activation
    with path.open("wb") as stream:
        np.savez(stream, **array_by_key)
