"""The errors and the warning that polyland raises on purpose, and how their messages name an option."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class PolylandError(Exception):
    """Invalid input or a refused job. The message names the cause, and no stored data is lost.

    Attributes:
        setting: The keyword that caused the error or would resolve it, if there is one.

    >>> try:
    ...     warehouse.ingest("vacuum", horizon=0)
    ... except SettingError as error:
    ...     error.setting
    'horizon'
    """

    def __init__(self, message: str, setting: str | None = None) -> None:
        super().__init__(message)
        self.setting = setting


class SettingError(PolylandError):
    """An option is invalid, is missing, or does not apply."""


class SourceError(PolylandError):
    """A file, array or environment cannot be read as a problem."""


class LimitError(PolylandError):
    """The job exceeds a limit."""


class StoreError(PolylandError):
    """A landscape or a file is missing or corrupt, or would be overwritten."""


class NameConflictError(StoreError):
    """The landscape name belongs to an intact landscape of another problem."""


class PolylandWarning(UserWarning):
    """Something was omitted or is stale: landscapes in a query, or repeated rows of a table."""


type OptionFormatter = Callable[[str, object], str]
"""Called with an option's keyword and its value, or None for no value."""


def _format_python_keyword(name: str, value: object) -> str:
    """Return an option as a keyword argument."""
    if value is None:
        return f"{name}="
    return f"{name}={value!r}"


# A stack for the whole process, and no context variable, so that worker threads format options as their caller does.
_option_formatters: list[OptionFormatter] = [_format_python_keyword]


def format_option(name: str, value: object = None) -> str:
    """Return an option as the user would type it: ``horizon=20`` in Python, and ``--horizon 20`` in a command."""
    return _option_formatters[-1](name, value)


@contextmanager
def use_option_formatter(formatter: OptionFormatter) -> Iterator[None]:
    """Make ``format_option`` use ``formatter`` within the context."""
    _option_formatters.append(formatter)
    try:
        yield
    finally:
        _option_formatters.pop()


def format_suggestion(word: str, candidates: Iterable[str]) -> str:
    """Return a sentence, with a leading space, that suggests the nearest candidate, or "" if none is near."""
    candidate_by_lower_case = {candidate.lower(): candidate for candidate in candidates}
    matches = get_close_matches(word.lower(), candidate_by_lower_case, n=1)
    if not matches:
        return ""
    return f" Did you mean '{candidate_by_lower_case[matches[0]]}'?"
