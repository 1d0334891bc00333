"""Sentinel values that kernels and their callers share. This module does not import numba."""

WILDCARD = 255
"""The uint8 digit of a policy entry that has no action assigned, and so matches every action."""

INFINITE_HORIZON = 1 << 62
"""The integer that represents an infinite horizon."""

MAX_TOTAL_REWARD = 1e150
"""The maximum expected sum of absolute rewards at an infinite horizon. Its square is still a finite float."""
