"""How a job reports its progress."""

from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Protocol, runtime_checkable

type Advance = Callable[[int], None]
"""Called with the amount of work that was finished since its last call."""

type Progress = Callable[[str, int | None, str], AbstractContextManager[Advance]]
"""Called with a step's label, its total amount of work (None if unknown) and the unit of that work."""

type TrackedMap = Callable[[str, str, Callable[[Any], Any], Collection[Any], Callable[[Any], int]], Iterator[Any]]
"""A ``map`` that reports progress. See ``Pool.map_with_progress``."""


@runtime_checkable
class StatusDisplay(Protocol):
    """An ``Advance`` that can also display the state of its step as text."""

    def set_status(self, status: str) -> None:
        """Replace the displayed text."""


def report_status(advance: Advance, status: str) -> None:
    """Display ``status`` for the step of ``advance``, if its reporter can display text."""
    if isinstance(advance, StatusDisplay):
        advance.set_status(status)


@contextmanager
def ignore_progress(label: str, total: int | None, unit: str) -> Iterator[Advance]:
    """Report nothing. This is the default ``Progress``."""
    yield lambda amount: None


def map_without_progress[Item, Result](
    label: str, unit: str, task: Callable[[Item], Result], items: Collection[Item], get_size: Callable[[Item], int]
) -> Iterator[Result]:
    """Apply ``task`` to each item on the calling thread. This is the default ``TrackedMap``."""
    return map(task, items)
