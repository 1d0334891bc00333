"""The exceptions that omit one result of an analysis.

Their messages are stored, as omission reasons and as the notes of metrics, so rewording one changes a result.
"""

from polyland.errors import LimitError


class AnalysisLimitError(LimitError):
    """One result of an analysis exceeds a limit or lacks an input. The other results are still computed."""


class UndefinedMetricError(Exception):
    """A metric is mathematically undefined for the landscape. The message gives the reason."""
