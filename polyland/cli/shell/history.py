"""The history of the prompt. It belongs to the user, and is never kept in a warehouse, which may be shared."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from prompt_toolkit.history import FileHistory

from polyland.cli import error_messages, terminal

_PRIVATE_FILE_MODE = 0o600


def get_history_path() -> Path:
    """Return the history file, in the state directory of the XDG Base Directory Specification."""
    state_directory = os.environ.get("XDG_STATE_HOME", "")
    if not os.path.isabs(state_directory):
        state_directory = os.path.expanduser("~/.local/state")
    return Path(state_directory) / "polyland" / "history"


class PersistentHistory(FileHistory):
    """A history in a file that only its owner may read. If the file is inaccessible, it lasts for one session."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(_PRIVATE_FILE_MODE)
            path.open("r+b").close()
        except OSError as error:
            terminal.print_warning(f"Note: the history will not be saved. {error_messages.format_error_message(error)}")

    def load_history_strings(self) -> Iterable[str]:
        """Return the stored inputs, the newest first, or none if the file is unreadable."""
        try:
            return super().load_history_strings()
        except OSError:
            return []

    def store_string(self, string: str) -> None:
        """Append an input to the file, if both allow it. The input stays in this session's history in any case."""
        with suppress(OSError, UnicodeEncodeError):
            super().store_string(string)
