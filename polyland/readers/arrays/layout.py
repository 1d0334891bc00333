"""Reads a tensor over (state, action, next state) from any of the layouts that MDP libraries use.

With S states and A actions, the layouts are:

- (S, A, S) or (A, S, S), dense or sparse;
- either of those with its first two axes flattened, as (S x A, S);
- a sequence of A matrices of shape (S, S);
- (pair_count, S), with the state and the action of each row in ``s_indices`` and ``a_indices``.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from polyland.array_types import Float64Array, Int64Array
from polyland.errors import SettingError, format_option
from polyland.readers.arrays.conversion import (
    convert_to_floats,
    convert_to_indices,
    count_axes,
    is_matrix_sequence,
    is_sparse_matrix,
)

STATE_MAJOR = "sas"
ACTION_MAJOR = "ass"


class SparseTensor(NamedTuple):
    """An (S, A, S) tensor in coordinate format. Each array has shape (element_count,)."""

    state_count: int
    action_count: int
    state: Int64Array
    action: Int64Array
    target: Int64Array | Float64Array
    """The next state. It is a float, not yet validated, if the user gave a table of next states."""
    value: Float64Array

    @property
    def choice_shape(self) -> tuple[int, int]:
        """The state count and the action count."""
        return self.state_count, self.action_count

    def look_up_values(self, query: SparseTensor) -> Float64Array:
        """Return this tensor's value at each coordinate of ``query``, with 0 where it has no element."""
        own_keys = self._flatten_coordinates(self)
        query_keys = self._flatten_coordinates(query)
        order = np.argsort(own_keys)
        positions = np.searchsorted(own_keys[order], query_keys)
        # A position past the end selects an appended sentinel, whose key matches nothing.
        rows = np.append(order, -1)[positions]
        is_match = np.append(own_keys, -1)[rows] == query_keys
        return np.where(is_match, np.append(self.value, 0)[rows], 0)

    def _flatten_coordinates(self, tensor: SparseTensor) -> Int64Array | Float64Array:
        """Return the row-major index of each element of ``tensor``, which has this tensor's shape."""
        choice = tensor.state * self.action_count + tensor.action
        return choice * self.state_count + tensor.target


class StateActionPairs(NamedTuple):
    """The state and the action of each row, with shape (pair_count,)."""

    states: Int64Array
    actions: Int64Array

    def validate_range(self, state_count: int, action_count: int) -> None:
        """Raise ``SettingError`` unless each pair lies in an (S, A) table."""
        convert_to_indices("s_indices", self.states, state_count)
        convert_to_indices("a_indices", self.actions, action_count)


class _NonzeroElements(NamedTuple):
    """An array of any dimension, in coordinate format."""

    shape: tuple[int, ...]
    coordinates: Int64Array
    """(len(shape), element_count) indices."""
    values: Float64Array


@dataclass(frozen=True)
class ArrayLayout:
    """How the axes of the user's arrays map to states and actions."""

    axis_order: str | None = None
    """``STATE_MAJOR``, ``ACTION_MAJOR``, or None to infer it from the shape."""
    pairs: StateActionPairs | None = None

    def has_next_state_axis(self, keyword: str, values: Any) -> bool:
        """Return whether ``values`` is indexed by next state, as well as by state and action."""
        if is_sparse_matrix(values) or is_matrix_sequence(values):
            return True
        expected_dimensions = 3 if self.pairs is None else 2
        return count_axes(keyword, values) == expected_dimensions

    def read_tensor(self, keyword: str, values: Any) -> SparseTensor:
        """Convert ``values``, which have a next-state axis, to coordinate format.

        Raises:
            SettingError: If the shape fits no layout, or is ambiguous. The message names ``keyword``.
        """
        if is_matrix_sequence(values):
            return _read_matrix_sequence(keyword, values)
        elements = _find_nonzero_elements(keyword, values)
        state_count = elements.shape[-1]
        if self.pairs is not None:
            if elements.shape[:-1] == self.pairs.states.shape:
                return _read_pair_rows(elements, self.pairs)
            if len(elements.shape) == 2:
                raise SettingError(
                    f"{keyword} must have a row for each of the {self.pairs.states.size:,} pairs in s_indices and "
                    f"a_indices, but its shape is {elements.shape}.",
                    keyword,
                )
        elif len(elements.shape) == 2 and elements.shape[0] % state_count == 0:
            elements = self._unflatten_rows(keyword, elements)
        return self._read_three_axes(keyword, elements)

    def _unflatten_rows(self, keyword: str, elements: _NonzeroElements) -> _NonzeroElements:
        """Reshape an (S x A, S) matrix to (S, A, S) or (A, S, S), according to ``axis_order``."""
        if self.axis_order is None:
            raise create_ambiguous_layout_error(
                f"The rows of {keyword} can be ordered by state, then action, or by action, then state."
            )
        row_count, state_count = elements.shape
        action_count = row_count // state_count
        if self.axis_order == STATE_MAJOR:
            shape = (state_count, action_count, state_count)
        else:
            shape = (action_count, state_count, state_count)
        rows, targets = elements.coordinates
        major_indices, minor_indices = np.divmod(rows, shape[1])
        return _NonzeroElements(shape, np.array([major_indices, minor_indices, targets]), elements.values)

    def _read_three_axes(self, keyword: str, elements: _NonzeroElements) -> SparseTensor:
        """Read an array of shape (S, A, S) or (A, S, S)."""
        shape = elements.shape
        state_count = shape[-1]
        if self.axis_order is None:
            is_action_major = shape[0] != state_count
        else:
            is_action_major = self.axis_order == ACTION_MAJOR
        state_axis = 1 if is_action_major else 0
        action_axis = 1 - state_axis
        if len(shape) != 3 or shape[state_axis] != state_count:
            raise create_shape_error(keyword, shape)
        return SparseTensor(
            state_count=state_count,
            action_count=shape[action_axis],
            state=elements.coordinates[state_axis],
            action=elements.coordinates[action_axis],
            target=elements.coordinates[-1],
            value=elements.values,
        )


def create_ambiguous_layout_error(cause: str) -> SettingError:
    """Create the error that follows the sentence ``cause`` with a request for ``layout``."""
    return SettingError(f"{cause} Give {format_option('layout', 'SAS')} or {format_option('layout', 'ASS')}.", "layout")


def create_shape_error(keyword: str, shape: tuple[int, ...]) -> SettingError:
    """Create the error for an array whose ``shape`` fits no layout."""
    return SettingError(f"{keyword} must have the shape (S, A), (S, A, S) or (A, S, S), not {shape}.", keyword)


def _find_nonzero_elements(keyword: str, values: Any) -> _NonzeroElements:
    """Return the non-zero elements of a dense array, or the stored elements of a sparse one."""
    if is_sparse_matrix(values):
        _validate_nonempty_shape(keyword, values.shape)
        matrix = values.tocoo(copy=True)
        matrix.sum_duplicates()
        coordinates = np.array(matrix.coords, np.int64)
        return _NonzeroElements(matrix.shape, coordinates, convert_to_floats(keyword, matrix.data))
    array = convert_to_floats(keyword, values)
    _validate_nonempty_shape(keyword, array.shape)
    return _NonzeroElements(array.shape, np.array(np.nonzero(array)), array[array != 0])


def _validate_nonempty_shape(keyword: str, shape: tuple[int, ...]) -> None:
    """Raise ``SettingError`` if ``shape`` has no axis, or an axis of length 0."""
    if not shape:
        raise SettingError(f"Each matrix of {keyword} must have the shape (S, S), but one is a scalar.", keyword)
    if 0 in shape:
        raise SettingError(f"{keyword} needs at least one state and one action, but has the shape {shape}.", keyword)


def _read_matrix_sequence(keyword: str, values: Any) -> SparseTensor:
    """Read one (S, S) matrix for each action."""
    matrices = [_find_nonzero_elements(keyword, matrix) for matrix in values]
    state_count = matrices[0].shape[0]
    for matrix in matrices:
        if matrix.shape != (state_count, state_count):
            raise SettingError(f"Each matrix of {keyword} must have the shape (S, S), not {matrix.shape}.", keyword)
    states, targets = np.concatenate([matrix.coordinates for matrix in matrices], axis=1)
    element_counts = [matrix.values.size for matrix in matrices]
    return SparseTensor(
        state_count=state_count,
        action_count=len(matrices),
        state=states,
        action=np.repeat(np.arange(len(matrices)), element_counts),
        target=targets,
        value=np.concatenate([matrix.values for matrix in matrices]),
    )


def _read_pair_rows(elements: _NonzeroElements, pairs: StateActionPairs) -> SparseTensor:
    """Read a (pair_count, S) matrix."""
    state_count = elements.shape[-1]
    action_count = int(pairs.actions.max()) + 1
    pairs.validate_range(state_count, action_count)
    rows = elements.coordinates[0]
    return SparseTensor(
        state_count=state_count,
        action_count=action_count,
        state=pairs.states[rows],
        action=pairs.actions[rows],
        target=elements.coordinates[1],
        value=elements.values,
    )
