"""Defaults that the CLI and the Python API share."""

DEFAULT_SAMPLES = 100_000
"""The number of policies that ``sample`` draws."""
DEFAULT_RUNS = 100
"""The number of runs of each search algorithm."""
DEFAULT_BUDGET = 100_000
"""The maximum number of evaluations in one search run."""
DEFAULT_ESCAPE_DISTANCE = 2
"""The maximum number of moves in the perturbation of an escape edge."""
DEFAULT_LON_STALL = 100
"""The number of consecutive climbs without an improvement after which a run of a sampled LON ends."""
DEFAULT_LON_DRIFT = 200
"""The number of consecutive neutral moves after which a climb of a sampled LON ends."""
CONTINUOUS_SEARCH_LEVELS = 21
"""The number of values of each weight on the lattice on which a search moves continuous weights."""
DEFAULT_TIME_LIMIT_SECONDS = 60.0
"""The time after which ``optimise`` stops its search."""
DEFAULT_STARTS = 100
"""The number of random starts of the search for a stochastic policy."""
ROUNDING_TOLERANCE = 1e-12
"""A relative tolerance up to this value only absorbs rounding error."""
MAX_ULPS = 16
"""The width of a level of doubles, in units in the last place, if no tolerance is specified."""
