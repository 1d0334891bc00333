"""Array aliases that carry a dtype. A docstring or a field comment gives each array's shape."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

FLOAT64_INTEGER_LIMIT = 2**53
"""A float64 represents every integer below this magnitude exactly."""

type BoolArray = NDArray[np.bool_]
type Float64Array = NDArray[np.float64]
type Int32Array = NDArray[np.int32]
type Int64Array = NDArray[np.int64]
type UInt8Array = NDArray[np.uint8]
type UInt32Array = NDArray[np.uint32]
type UInt64Array = NDArray[np.uint64]

type IntegerArray = NDArray[np.integer[Any]]
"""Integers whose width is chosen at run time, by the size of the problem."""

type FloatArray = NDArray[np.floating[Any]]
"""Floats of 32 or 64 bits."""

type DigitArray = NDArray[np.uint8]
"""Policies of shape (policy_count, entry_count), or one policy. A digit indexes its entry's alphabet."""

type PolicyArray = NDArray[Any]
"""Policies of shape (policy_count, entry_count): uint8 digits, or float64 weights."""

type CountArray = NDArray[Any]
"""Counts of policies: int32 or int64, or Python integers (dtype object) where the total reaches 2^53."""

type AnyArray = NDArray[Any]
"""Only for a user's input, and for code that is generic over the dtype."""
