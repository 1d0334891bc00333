"""The metadata of a problem that a manifest stores: enough to list, decode and identify it without its arrays.

The commands that only read a warehouse import this module, so it must load without numpy.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from polyland.defaults import MAX_ULPS, ROUNDING_TOLERANCE
from polyland.environments.parameters import TRIMMED_ENTRIES_KEY
from polyland.errors import format_option
from polyland.spaces import counts
from polyland.spaces.names import WILD_TYPE_KEY
from polyland.spaces.space import MAX_INDEX, Space

CONTINUOUS_SIZE = "Infinity"
"""The value of ``size_exact`` for a space of real weights."""
NK_KIND = "nk"
"""The kind of an NK landscape, and the name of its source."""
SLICE_KEY = "slice"
"""The parameter that marks a problem as a slice of the weights, and the name of the table that stores the slice."""


@dataclass(frozen=True)
class ProblemDescription:
    """The identity, policy space and settings of a problem."""

    digest: str
    kind: str
    alphabet: str
    length: int
    neighbourhood: str
    direction: str
    """``maximise`` or ``minimise``."""
    size_exact: str
    """The serialised number of policies. For a table, it counts the rows that are present."""
    horizon: int | None = None
    discount: float | None = None
    tolerance: float | None = None
    """The relative tolerance for ties. None where fitness values are compared exactly."""
    parameters: dict[str, str] = field(default_factory=dict)
    labels: list[list[str]] = field(default_factory=list)
    """If the entries have names: for each entry, its name followed by the value of each of its letters."""
    has_rounding_error: bool = False
    """Whether tied policies can have different floats."""
    untrimmed_length: int | None = None
    """The number of entries before ``trim`` dropped some."""

    def to_json(self) -> dict[str, Any]:
        """Return the JSON object for a manifest. Its keys are part of the storage format."""
        return {
            "digest": self.digest,
            "kind": self.kind,
            "alphabet": self.alphabet,
            "length": self.length,
            "neighbourhood": self.neighbourhood,
            "direction": self.direction,
            "size_exact": self.size_exact,
            "horizon": self.horizon,
            "discount": self.discount,
            "tolerance": self.tolerance,
            "parameters": self.parameters,
            "labels": self.labels,
            "rounds": self.has_rounding_error,
            "untrimmed_length": self.untrimmed_length,
        }

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> ProblemDescription:
        """Read the JSON object of ``to_json``. Optional keys that are absent take their defaults."""
        return cls(
            digest=values["digest"],
            kind=values["kind"],
            alphabet=values["alphabet"],
            length=values["length"],
            neighbourhood=values["neighbourhood"],
            direction=values["direction"],
            size_exact=values["size_exact"],
            horizon=values.get("horizon"),
            discount=values.get("discount"),
            tolerance=values.get("tolerance"),
            parameters=values.get("parameters", {}),
            labels=values.get("labels", []),
            has_rounding_error=values.get("rounds", False),
            untrimmed_length=values.get("untrimmed_length"),
        )

    @property
    def retained_entries(self) -> list[int] | None:
        """The original indices of the entries that ``trim`` kept. None if the problem is not trimmed."""
        text = self.parameters.get(TRIMMED_ENTRIES_KEY)
        if text is None:
            return None
        return [int(entry) for entry in text.split()]

    @cached_property
    def space(self) -> Space:
        """The policy space."""
        return Space.parse(self.alphabet, self.length, self.neighbourhood)

    @property
    def size(self) -> int:
        """The number of policies. The space must not be continuous."""
        return counts.parse_count(self.size_exact)

    @property
    def is_continuous(self) -> bool:
        """Whether the policies are real weights."""
        return self.size_exact == CONTINUOUS_SIZE

    @property
    def has_mutant_labels(self) -> bool:
        """Whether the problem is a table that was read from mutant labels, such as A10C."""
        return WILD_TYPE_KEY in self.parameters

    @property
    def has_factors(self) -> bool:
        """Whether the problem is a table that was read from one column for each entry."""
        return bool(self.labels) and not self.has_mutant_labels

    @property
    def is_ranked(self) -> bool:
        """Whether a policy's index is its rank among the rows of a table, whose space is too large to index."""
        return self.kind == "table" and self.space.size >= MAX_INDEX

    @property
    def is_complete(self) -> bool:
        """Whether every policy of the space is present."""
        return self.size == self.space.size

    def is_at_or_above(self, fitness: Any, floor: float) -> Any:
        """Return whether ``fitness`` is at least as good as ``floor``, allowing for rounding error.

        Args:
            fitness: A float, or an array of floats.
            floor: The fitness floor.

        Returns:
            A boolean, or a boolean array of the shape of ``fitness``.
        """
        rounding_margin = 0.0
        if self.tolerance and self.tolerance <= ROUNDING_TOLERANCE:
            rounding_margin = abs(floor) * self.tolerance
        minimum_score = self.sign * floor - rounding_margin
        return self.sign * fitness >= minimum_score

    @property
    def sign(self) -> int:
        """The factor, 1 or -1, that converts a fitness to a score. A score is always maximised."""
        return -1 if self.direction == "minimise" else 1


def describe_merged_values(merged_count: int) -> str:
    """Return the note that tells the user that ``merged_count`` distinct values were tied as rounding error."""
    subject = "1 distinct value was" if merged_count == 1 else f"{merged_count:,} distinct values were"
    return (
        f"{subject} merged into a level within {MAX_ULPS} units in the last place, as rounding error. "
        f"{format_option('tolerance', 0)} compares the values as they are."
    )
