"""Lists the values of Gymnasium's finite spaces. They are recognised by name, so that Gym's are accepted too."""

import math
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

import numpy as np

from polyland.errors import LimitError, SourceError
from polyland.spaces.space import MAX_LETTERS

_SPACE_KINDS = ("Discrete", "MultiDiscrete", "MultiBinary", "Box", "Tuple", "Dict")
_INTEGER_DTYPE_KINDS = "biu"


def get_space_kind(space: Any) -> str | None:
    """Return the name of the standard class from which ``space`` derives, or None."""
    return next((base.__name__ for base in type(space).__mro__ if base.__name__ in _SPACE_KINDS), None)


def is_real_box(space: Any) -> bool:
    """Return whether ``space`` is a ``Box`` of floats."""
    return get_space_kind(space) == "Box" and space.dtype.kind not in _INTEGER_DTYPE_KINDS


def count_values(space: Any) -> int | float:
    """Return the number of values in ``space``, or infinity if it is not one of the finite spaces."""
    kind = get_space_kind(space)
    if kind in ("Tuple", "Dict"):
        counts = [count_values(subspace) for subspace in _list_subspaces(space)]
        return math.inf if math.inf in counts else math.prod(counts)
    if kind is None or is_real_box(space):
        return math.inf
    return math.prod(values.stop - values.start for values in _list_element_ranges(space))


def iterate_values(space: Any) -> Iterator[Any]:
    """Yield the values of a finite space in lexicographic order, in the form that ``sample`` gives."""
    kind = get_space_kind(space)
    if kind == "Discrete":
        yield from _list_element_ranges(space)[0]
    elif kind in ("Tuple", "Dict"):
        for values in product(*[iterate_values(subspace) for subspace in _list_subspaces(space)]):
            yield values if kind == "Tuple" else dict(zip(space.spaces, values, strict=True))
    else:
        for elements in product(*_list_element_ranges(space)):
            yield np.array(elements, space.dtype).reshape(space.shape)


def list_actions(action_space: Any) -> list[Any]:
    """Return every action.

    Raises:
        SourceError: The space is not finite.
        LimitError: It has more actions than a policy has letters.
    """
    action_count = count_values(action_space)
    if action_count == math.inf:
        raise SourceError(
            "A tabular policy needs finitely many actions: Discrete, MultiDiscrete, MultiBinary, an integer Box, or a "
            f"Tuple or Dict of those; got {action_space}."
        )
    if action_count > MAX_LETTERS:
        raise LimitError(f"The action space {action_space} has more than {MAX_LETTERS} actions, the limit.")
    return list(iterate_values(action_space))


def _list_subspaces(space: Any) -> list[Any]:
    """Return the components of a ``Tuple`` or a ``Dict``."""
    return list(space.spaces.values() if isinstance(space.spaces, Mapping) else space.spaces)


def _list_element_ranges(space: Any) -> list[range]:
    """Return the integers that each element of a value can be, for a finite space that has no components."""
    kind = get_space_kind(space)
    if kind == "MultiBinary":
        return [range(2)] * math.prod(space.shape)
    if kind == "Box":
        bounds = zip(space.low.ravel().tolist(), space.high.ravel().tolist(), strict=True)
        return [range(minimum, maximum + 1) for minimum, maximum in bounds]
    counts = np.ravel(space.n if kind == "Discrete" else space.nvec)
    starts = np.broadcast_to(np.ravel(getattr(space, "start", 0)), counts.shape)
    return [range(start, start + count) for start, count in zip(starts.tolist(), counts.tolist(), strict=True)]
