"""The parts of error messages that the policy parsers share."""

from collections.abc import Callable, Sequence

import numpy as np

from polyland.array_types import AnyArray
from polyland.errors import SettingError

_MAX_LISTED_ITEMS = 6


def create_row_error(row: int, cause: object, row_count: int) -> SettingError:
    """Return the error for the invalid policy at the 0-based ``row``. It names the row only if ``row_count > 1``."""
    message = f"Row {row + 1}: {cause}" if row_count > 1 else str(cause)
    return SettingError(message, "policies")


def parse_rows[Row](rows: Sequence[Row], parse_row: Callable[[Row], AnyArray]) -> AnyArray:
    """Stack the results of ``parse_row``. If there are several ``rows``, an error names its row and keeps its cause."""
    parsed_rows = []
    for index, row in enumerate(rows):
        try:
            parsed_rows.append(parse_row(row))
        except SettingError as error:
            row_error = create_row_error(index, error, len(rows))
            row_error.setting = error.setting
            raise row_error from error.__cause__
    return np.vstack(parsed_rows)


def format_truncated_list(items: Sequence[str]) -> str:
    """Join the first few ``items`` with commas, and add an ellipsis if there are more."""
    text = ", ".join(items[:_MAX_LISTED_ITEMS])
    return f"{text}, ..." if len(items) > _MAX_LISTED_ITEMS else text
