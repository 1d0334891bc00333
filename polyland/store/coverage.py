"""The coverage of a landscape (complete, summit, estimated, sampled-lon or optimum), with its label and its caveat."""

from typing import NamedTuple

from polyland.errors import StoreError, format_option

SAMPLED_LON_CAVEAT = (
    "The sampled LON is an estimate: other optima and edges may exist, and a sampled optimum on a plateau may have an "
    "exit that was not found."
)
SUMMIT_COUNT_CAVEAT = "A summit counts only what is at its floor or better."


class Coverage(NamedTuple):
    """Whether a landscape is complete, only its summit (a superlevel set), only estimated, or only optimised."""

    kind: str
    """``complete``, ``summit``, ``estimated``, ``sampled-lon`` (no distribution) or ``optimum`` (a best policy)."""
    floor: float | None = None
    is_slice: bool = False
    """Whether the policies are only one slice of the weights."""

    @property
    def has_networks(self) -> bool:
        """Whether the landscape has exact networks."""
        return self.kind in ("complete", "summit")

    @property
    def has_distribution(self) -> bool:
        """Whether the landscape has an exact or an estimated distribution."""
        return self.kind not in ("optimum", "sampled-lon")

    @property
    def label(self) -> str:
        """The coverage in a few words, for a table or a figure."""
        return f"{self._method_label}, one slice only" if self.is_slice else self._method_label

    @property
    def _method_label(self) -> str:
        """The part of ``label`` that says how much of the landscape's own space is known."""
        if self.floor is not None:
            return f"summit, floor {self.floor:.12g}"
        if self.kind == "sampled-lon":
            return "estimated, LON only"
        if not self.has_distribution:
            return "best policy only"
        return "exact" if self.has_networks else "estimated"

    @property
    def count_qualifier(self) -> str:
        """The words that follow a count, with a leading space, or "" if it needs none."""
        return "" if self.floor is None else " at the floor or better"

    @property
    def warning_text(self) -> str:
        """The sentence that must accompany any figure of the landscape, or "" for a complete one."""
        if self.floor is not None:
            return f"This is the summit: only a fitness of {self.floor:.12g} or better, the floor, is counted."
        if self.kind == "sampled-lon":
            return SAMPLED_LON_CAVEAT
        if not self.has_distribution:
            return "Only a best policy and a bound are stored."
        return "" if self.has_networks else "A value that is not listed was not seen, and may still exist."

    def require_networks(self, name: str) -> None:
        """Raise StoreError if the landscape ``name`` has no networks."""
        if self.kind == "sampled-lon":
            raise StoreError(
                f"'{name}' has only a sampled LON. Query the sampled_optima view instead, or ingest the problem."
            )
        if not self.has_distribution:
            raise StoreError(
                f"'{name}' has only a best policy and a bound. Query the optimum view instead, or ingest the problem."
            )
        if not self.has_networks:
            raise StoreError(
                f"'{name}' has only estimates. Query the estimates and optimum views instead, or ingest the problem. "
                f"If it is too large for the defaults, give {format_option('floor')}."
            )
