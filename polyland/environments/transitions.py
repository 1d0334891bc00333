"""The transition table of a tabular model, in columns.

A *choice* is a state-action pair, numbered ``state * action_count + action``. A transition is one outcome of a choice.
The order of the transitions is part of a model's digest, so every operation states the order of its result.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from polyland.array_types import BoolArray, Float64Array, Int64Array
from polyland.errors import SourceError

type TransitionRow = tuple[int, int, float, float, bool]
"""(choice, target, probability, reward, ends). It is a plain tuple because a reader may create millions."""

_ROW_DTYPE = np.dtype(
    [
        ("choice", np.int64),
        ("target", np.int64),
        ("probability", np.float64),
        ("reward", np.float64),
        ("ends", np.bool_),
    ]
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Transitions:
    """Five read-only, contiguous columns of shape (transition_count,).

    The constructor does not copy a contiguous array of the right dtype, so the caller must not modify it afterwards.
    """

    choice: Int64Array
    """The state-action pair of which the transition is an outcome."""
    target: Int64Array
    """The next state."""
    probability: Float64Array
    reward: Float64Array
    ends: BoolArray
    """Whether the transition ends the episode."""

    def __post_init__(self) -> None:
        for name in _ROW_DTYPE.names or ():
            # A view has its own flags, so the caller's array stays writeable.
            column = np.ascontiguousarray(getattr(self, name), dtype=_ROW_DTYPE[name]).view()
            column.flags.writeable = False
            object.__setattr__(self, name, column)
        shapes = [column.shape for column in self.columns]
        if set(shapes) != {(len(self),)}:
            raise SourceError(f"The transition columns must be one-dimensional and of equal length; got {shapes}.")

    def __len__(self) -> int:
        return self.choice.size

    @classmethod
    def from_rows(cls, rows: Sequence[TransitionRow]) -> Transitions:
        """Create the table of ``rows``, in their order."""
        records = np.fromiter(rows, dtype=_ROW_DTYPE, count=len(rows))
        return cls(
            choice=records["choice"],
            target=records["target"],
            probability=records["probability"],
            reward=records["reward"],
            ends=records["ends"],
        )

    @classmethod
    def from_terminal_choices(cls, is_terminal_choice: BoolArray) -> Transitions:
        """Create a self-loop that ends the episode, with reward 0, for each flagged choice.

        Every allowed action needs an outcome, even in a state in which no episode acts. These loops supply them.

        Args:
            is_terminal_choice: (state_count, action_count) flags.

        Returns:
            The self-loops, in ascending order of choice.
        """
        action_count = is_terminal_choice.shape[1]
        choices = np.flatnonzero(is_terminal_choice)
        return cls(
            choice=choices,
            target=choices // action_count,
            probability=np.ones(choices.size),
            reward=np.zeros(choices.size),
            ends=np.ones(choices.size, bool),
        )

    @classmethod
    def concatenate(cls, tables: Sequence[Transitions]) -> Transitions:
        """Join ``tables`` end to end."""
        return cls(
            choice=np.concatenate([table.choice for table in tables]),
            target=np.concatenate([table.target for table in tables]),
            probability=np.concatenate([table.probability for table in tables]),
            reward=np.concatenate([table.reward for table in tables]),
            ends=np.concatenate([table.ends for table in tables]),
        )

    @property
    def columns(self) -> tuple[Int64Array, Int64Array, Float64Array, Float64Array, BoolArray]:
        """The columns, in the order of ``TransitionRow``."""
        return self.choice, self.target, self.probability, self.reward, self.ends

    def select_rows(self, selection: BoolArray | Int64Array) -> Transitions:
        """Return the transitions that a (transition_count,) mask flags, or those at an array of row indices."""
        return Transitions(
            choice=self.choice[selection],
            target=self.target[selection],
            probability=self.probability[selection],
            reward=self.reward[selection],
            ends=self.ends[selection],
        )

    def sort_rows(self) -> Transitions:
        """Return the transitions sorted by choice, then by target. The sort is stable."""
        return self.select_rows(np.lexsort([self.target, self.choice]))

    def iterate_rows(self) -> Iterator[TransitionRow]:
        """Iterate over the transitions, in order, as tuples of Python scalars."""
        return zip(
            self.choice.tolist(),
            self.target.tolist(),
            self.probability.tolist(),
            self.reward.tolist(),
            self.ends.tolist(),
            strict=True,
        )

    def has_equal_rows(self, table: Transitions) -> bool:
        """Return whether ``table`` has the same transitions in the same order."""
        column_pairs = zip(self.columns, table.columns, strict=True)
        return all(np.array_equal(left, right) for left, right in column_pairs)

    def sum_probabilities(self, choice_count: int) -> Float64Array:
        """Return the total probability of each choice's outcomes, with shape (choice_count,)."""
        totals = np.bincount(self.choice, weights=self.probability, minlength=choice_count)
        return totals.astype(np.float64, copy=False)


def format_choice(choice: int, action_count: int) -> str:
    """Format a state-action pair for a message, such as "state 3, action 1"."""
    state, action = divmod(choice, action_count)
    return f"state {state}, action {action}"
