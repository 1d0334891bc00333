"""Converts a user's array-like values to validated arrays. Each error names the keyword that supplied the values."""

from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyland.array_types import BoolArray, Float64Array, Int64Array
from polyland.environments.keywords import SourceKeywords
from polyland.errors import SettingError, format_option

_REAL_DTYPE_KINDS = "biuf"
_CONVERTIBLE_DTYPE_KINDS = _REAL_DTYPE_KINDS + "OSTU"
"""Objects and strings are converted one by one. NumPy would also cast complex numbers, dates and records, with loss."""


def validate_setting_types(keywords: SourceKeywords) -> None:
    """Reject a flag or a numeric setting that is not a real scalar. The model validates their ranges."""
    for keyword, value in keywords.items():
        is_default_tolerance = keyword == "tolerance" and value is None
        if is_default_tolerance or _is_real_scalar(value):
            continue
        if keyword in ("discount", "tolerance"):
            raise SettingError(f"{format_option(keyword)} must be a number, not {value!r}.", keyword)
        if keyword in ("minimise", "completes"):
            raise SettingError(f"{format_option(keyword)} must be True or False, not {value!r}.", keyword)


def _is_real_scalar(value: object) -> bool:
    """Return whether ``value`` is one real number or boolean, as a Python or a NumPy type."""
    if isinstance(value, np.ndarray | np.generic):
        return value.ndim == 0 and value.dtype.kind in _REAL_DTYPE_KINDS and not has_masked_values(value)
    return isinstance(value, Real | Decimal)


def has_masked_values(values: object) -> bool:
    """Return whether ``values`` is a masked array, without named fields, in which some element is masked."""
    return isinstance(values, np.ma.MaskedArray) and values.dtype.names is None and np.ma.is_masked(values)


def is_sparse_matrix(values: object) -> bool:
    """Return whether ``values`` is a SciPy sparse matrix or array, without importing SciPy."""
    return hasattr(values, "tocoo") and not isinstance(values, type)


def is_matrix_sequence(values: object) -> bool:
    """Return whether ``values`` can only be one matrix per action.

    It is then an object array with an item that is not a scalar, or a list with a sparse item.
    """
    if isinstance(values, np.ndarray):
        is_object_vector = values.dtype == object and values.ndim == 1
        return is_object_vector and not all(np.isscalar(item) for item in values)
    return isinstance(values, list | tuple) and any(is_sparse_matrix(item) for item in values)


def is_single_precision(values: Any) -> bool:
    """Return whether the dtype of ``values``, or of the first item of a sequence, is float32."""
    array = values
    if isinstance(values, list | tuple) or is_matrix_sequence(values):
        array = values[0]
    return getattr(array, "dtype", None) == np.float32


def count_axes(keyword: str, values: Any) -> int:
    """Return the number of axes of a dense array-like of numbers, which may have a mask."""
    return _convert_ignoring_mask(keyword, values).ndim


def convert_to_floats(keyword: str, values: Any) -> Float64Array:
    """Convert ``values`` to a float64 array, which may share memory with them.

    Args:
        keyword: The name of the argument.
        values: An array-like of numbers.

    Raises:
        SettingError: If ``values`` is ragged, holds anything but real numbers, or has masked elements.
    """
    # NumPy drops the masks of a list's items when it converts the list.
    parts = values if isinstance(values, list | tuple) else [values]
    if any(has_masked_values(part) for part in parts):
        raise SettingError(
            f"{keyword} has masked values. Only rewards, as a single masked array, may have a mask, "
            "which disallows the masked actions.",
            keyword,
        )
    return _convert_ignoring_mask(keyword, values)


def _convert_ignoring_mask(keyword: str, values: Any) -> Float64Array:
    """Convert ``values`` to a float64 array, including any elements under a mask."""
    try:
        array = np.asarray(values)
        if array.dtype == np.float32:
            return _widen_through_decimal(array)
        if array.dtype.kind in _CONVERTIBLE_DTYPE_KINDS:
            return array.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise SettingError(f"{keyword} must be a rectangular array of numbers: {error}", keyword) from None
    raise SettingError(f"{keyword} must hold real numbers, but its dtype is {array.dtype}.", keyword)


def _widen_through_decimal(array: NDArray[np.float32]) -> Float64Array:
    """Convert float32 values to the decimals that they print as: 0.1, not 0.10000000149."""
    distinct_values, indices = np.unique(array, return_inverse=True)
    distinct_decimals = distinct_values.astype(str).astype(np.float64)
    return np.asarray(distinct_decimals[indices]).reshape(array.shape)


def convert_with_shape(keyword: str, values: Any, *accepted_shapes: tuple[int, ...]) -> Float64Array:
    """Convert ``values`` to a float64 array, and raise ``SettingError`` unless it has one of ``accepted_shapes``."""
    array = convert_to_floats(keyword, values)
    if array.shape not in accepted_shapes:
        shapes_text = " or ".join(str(shape) for shape in accepted_shapes)
        raise SettingError(f"{keyword} must have the shape {shapes_text}, not {array.shape}.", keyword)
    return array


def convert_to_flags(keyword: str, values: Float64Array) -> BoolArray:
    """Convert ``values`` to booleans, and raise ``SettingError`` unless each is 0 or 1."""
    invalid_values = values[(values != 0) & (values != 1)]
    if invalid_values.size:
        raise SettingError(f"{keyword} must hold flags, or 0 and 1, but one is {invalid_values[0]:g}.", keyword)
    return np.asarray(values != 0)


def convert_to_indices(keyword: str, values: Any, index_count: int) -> Int64Array:
    """Convert ``values`` to integers, and raise ``SettingError`` unless each lies in ``range(index_count)``."""
    array = convert_to_floats(keyword, values)
    is_valid = (array >= 0) & (array < index_count) & (array == array.round())
    invalid_values = array[~is_valid]
    if invalid_values.size:
        raise SettingError(
            f"{keyword} must hold integers from 0 to {index_count - 1}, but one is {invalid_values[0]:g}.", keyword
        )
    return array.astype(np.int64)
