"""The optional keywords of ``TabularModel`` that a reader passes through to its constructor.

The constructor holds their defaults, and raises ``TypeError`` for an unknown keyword.
"""

from typing import TypedDict

from polyland.environments.model import GridLayout, ModelNames


class ModelSettings(TypedDict, total=False):
    """The keywords that a user may set."""

    minimise: bool
    neighbourhood: str
    discount: float
    tolerance: float | None
    completes: bool


class SourceKeywords(ModelSettings, total=False):
    """The user's settings, and a reader's description of the source."""

    kind: str
    parameters: dict[str, str]


class DisplayKeywords(SourceKeywords, total=False):
    """The source's keywords, and the data that displays its states."""

    grid_layout: GridLayout | None
    names: ModelNames | None
