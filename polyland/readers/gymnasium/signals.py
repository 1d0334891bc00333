"""The exceptions that stop an enumeration, or one run of the user's code within it."""

from polyland.errors import LimitError, SourceError


class NotEnumerableError(SourceError):
    """The environment has no finite model that running its code can find. Rollouts can still estimate its returns."""


class EnumerationLimitError(LimitError):
    """The environment has too many states or branches. Rollouts can still estimate its returns."""


class RunAborted(BaseException):
    """Unwinds the user's code. It is no ``Exception``, so that the user's handlers do not catch it.

    Its cause is recorded first, and is read after the run, so a bare ``except`` loses nothing.
    """


class Restart(RunAborted):
    """An assumption about the environment was refuted, so the exploration must start again without it."""
