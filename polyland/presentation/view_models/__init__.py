"""The read-only content of summaries and report sections.

Each table is assembled once, here. ``polyland.cli.display`` renders it for the terminal, and
``polyland.presentation.html`` for the report. ``list`` and ``show`` import this package, so only the modules
``report`` and ``explanation`` may import numpy, numba, pyarrow or matplotlib.
"""
