"""Selects the entries of a trimmed problem from policies that have the original length."""

from polyland.errors import SettingError
from polyland.spaces.protocols import CodecProblem


class EntrySelector:
    """Accepts policies of a trimmed problem in either the trimmed or the original length.

    Attributes:
        entry_positions: By entry: its position in the user's input. After an input of the original length, these
            are the original indices of the entries.
    """

    def __init__(self, problem: CodecProblem) -> None:
        self._trimmed_entries = problem.retained_entries
        self._untrimmed_length = problem.untrimmed_length
        self._length = problem.space.length
        self.entry_positions = list(range(self._length))

    def select_positions(self, input_length: int) -> list[int] | None:
        """Return the positions to keep if ``input_length`` is the original length, else None.

        Raises:
            SettingError: The input is too long, and the landscape does not store its original length.
        """
        is_original_length_unknown = self._trimmed_entries is not None and not self._untrimmed_length
        if is_original_length_unknown and input_length > self._length:
            raise SettingError(
                f"A policy here has {self._length} entries, not {input_length}. To give policies as they were before "
                "trimming, ingest the problem again: an earlier release did not store that length.",
                "policies",
            )
        if input_length != self._untrimmed_length:
            return None
        if self._trimmed_entries is not None:
            self.entry_positions = self._trimmed_entries
        return self.entry_positions
