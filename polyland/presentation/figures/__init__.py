"""The figures. ``kinds.FIGURE_KINDS`` lists their drawing functions.

Each drawing function takes the landscape's ``ReportData`` and the user's axes (or None, for a new figure). It returns
a ``Drawing``, or raises ``FigureUnavailableError`` if the landscape lacks the data.
"""

import importlib
import os
import sys
from contextlib import suppress


def _import_matplotlib() -> None:
    """Import matplotlib with ``MPLBACKEND`` unset, and then select that backend if it is valid.

    The import fails if ``MPLBACKEND`` names an unknown backend, although writing a file needs no backend.
    """
    backend = os.environ.get("MPLBACKEND")
    if not backend or "matplotlib" in sys.modules:
        return
    del os.environ["MPLBACKEND"]
    try:
        # A lazy import would run after the variable is restored. import_module is always eager.
        matplotlib = importlib.import_module("matplotlib")
    finally:
        os.environ["MPLBACKEND"] = backend
    with suppress(ValueError):
        matplotlib.rcParams["backend"] = backend


_import_matplotlib()
