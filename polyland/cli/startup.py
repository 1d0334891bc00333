"""Shortens a command's start-up by preventing an import that it does not need."""

import sys

lazy import pyarrow


class _PandasBlocker:
    """An import finder that reports pandas as not installed."""

    def find_spec(self, name: str, *_: object) -> None:
        """Reject pandas, and leave every other module to the next finder."""
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def initialise_arrow_without_pandas() -> None:
    """Prevent pyarrow from importing pandas.

    pyarrow imports pandas when it first converts a Python value, only to recognise frames, and does not retry if that
    fails. No command passes it a frame. Afterwards pandas can be imported as usual, for example by a user's task.
    """
    # This resolves the lazy import, which must not see the blocker.
    create_scalar = pyarrow.scalar
    blocker = _PandasBlocker()
    sys.meta_path.insert(0, blocker)
    try:
        create_scalar("")
    finally:
        sys.meta_path.remove(blocker)
