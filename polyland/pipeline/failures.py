"""Distinguishes the errors that are reported as a message from bugs, which keep their traceback."""

lazy import duckdb

from polyland.errors import PolylandError


def is_expected_error(error: Exception) -> bool:
    """Return whether ``error`` is caused by the input, a query or the machine, and not by a bug in polyland."""
    if isinstance(error, PolylandError | OSError | MemoryError):
        return True
    return isinstance(error, duckdb.Error)
