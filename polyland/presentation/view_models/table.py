"""The view model of a table."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Table:
    """A table whose cells are formatted, unescaped text."""

    title: str
    subtitle: str = ""
    """Says how the rows were selected or grouped, such as "top 25 of 512"."""
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    numeric_headers: Sequence[str] = ()
    """The headers of the columns that the terminal aligns to the right."""
    bar_lengths: Sequence[float | None] = ()
    """For a bar chart in the terminal: each row's length in [0, 1], or None for a row with no bar."""
