"""The cancellation token, which long kernels poll and in which they count their progress.

A token is an int64 array, so that a kernel can read it without the GIL. This module does not import numba.
"""

import numpy as np

from polyland.array_types import Int64Array

CANCEL_FLAG_INDEX = 0
"""The index of the flag. A non-zero value requests cancellation."""

PROGRESS_INDEX = 16
"""The index at which slow kernels count evaluated policies. It is on another cache line than the flag."""


def create_cancellation_token() -> Int64Array:
    """Return a token whose flag is clear and whose progress count is 0."""
    return np.zeros(PROGRESS_INDEX + 1, np.int64)


NO_CANCELLATION = create_cancellation_token()
"""A token whose flag is never set."""
