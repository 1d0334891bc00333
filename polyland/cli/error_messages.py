"""Formats errors and option names for the command line."""

import errno
import os

_FLAG_NAME_BY_KEYWORD = {"route": "from", "views": "view", "tags": "tag"}
"""The keywords of the Python API whose flag has another name."""


def format_cli_option(name: str, value: object) -> str:
    """Format the keyword ``name`` of the Python API as a flag, followed by ``value`` unless that is None."""
    flag_name = _FLAG_NAME_BY_KEYWORD.get(name, name).replace("_", "-")
    if isinstance(value, dict):
        return " ".join(f"--{flag_name} {key}={item}" for key, item in value.items())
    if value is False:
        return "--maximise" if name == "minimise" else f"--no-{flag_name}"
    if value is None or value is True:
        return f"--{flag_name}"
    return f"--{flag_name} {value}"


def format_error_message(error: Exception) -> str:
    """Format an error for which ``is_expected_error`` holds as one message, without a traceback."""
    # DuckDB and pyarrow report a full disk only in the text of their errors.
    if os.strerror(errno.ENOSPC) in str(error):
        return "The disk is full. What was stored is intact: free some space, and the same command resumes."
    if isinstance(error, MemoryError):
        return "The machine ran out of memory. What was stored is intact."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    return str(error).removeprefix("Invalid Input Error: ")
