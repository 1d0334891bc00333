"""The attributes of a problem and of its model that the codec reads.

They are protocols because ``spaces`` is a lower layer than ``problems``, and so cannot import its classes.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from polyland.spaces.space import Space


class CodecProblem(Protocol):
    """A problem's description. ``ProblemDescription`` implements it."""

    @property
    def kind(self) -> str:
        """The kind of problem. The entries of the kind ``weights`` are real numbers or lattice coordinates."""

    @property
    def space(self) -> Space:
        """The policy space."""

    @property
    def labels(self) -> Sequence[Sequence[str]]:
        """By entry: its name, followed by the value of each of its letters. Empty if the entries have no names."""

    @property
    def parameters(self) -> Mapping[str, str]:
        """The source's parameters. A table of mutant labels has the key ``wild type``."""

    @property
    def retained_entries(self) -> list[int] | None:
        """The original indices of the entries that ``trim`` kept. None if the problem is not trimmed."""

    @property
    def untrimmed_length(self) -> int | None:
        """The number of entries before trimming, if it is stored."""

    @property
    def is_continuous(self) -> bool:
        """Whether the policies are real weights with no lattice."""

    @property
    def has_mutant_labels(self) -> bool:
        """Whether a policy can be written as a label such as ``A10C:D15E``."""

    @property
    def has_factors(self) -> bool:
        """Whether the entries are the named factors of a table."""


class CodecNames(Protocol):
    """The user's names in a tabular model. ``ModelNames`` implements it."""

    @property
    def observations(self) -> list[str]:
        """By entry: the name of its observation."""

    @property
    def actions(self) -> list[str]:
        """By action index: the name of the action."""


class CodecValues(Protocol):
    """The objects that the user's own code exchanges with the environment. ``ModelValues`` implements it."""

    @property
    def observations(self) -> list[Any]:
        """By entry: its observation."""

    @property
    def actions(self) -> list[Any]:
        """By action index: the action."""


class CodecEnvironment(Protocol):
    """A tabular model. ``TabularProblem`` implements it."""

    @property
    def actions(self) -> str:
        """By action index: the action's letter. It includes the actions that are masked at some entries."""

    @property
    def names(self) -> CodecNames | None:
        """The user's names, if the model has any."""

    @property
    def resolved_values(self) -> CodecValues | None:
        """The observations and actions. None if an earlier release stored the model without them."""

    def find_acting_entries(self, action_by_entry: Mapping[int, int] | None) -> list[int]:
        """Return the sorted entries that an episode can read, under a partial policy or, for None, under any."""
