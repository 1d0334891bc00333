"""Exact fitness landscapes of reinforcement-learning policies."""

from polyland.errors import LimitError, PolylandError, PolylandWarning, SettingError, SourceError, StoreError
from polyland.version import __version__
lazy from polyland.cli.progress import bars
lazy from polyland.environment import Environment
lazy from polyland.landscape import Landscape
lazy from polyland.problems.nk import NK
lazy from polyland.problems.rollout.dynamics import Dynamics
lazy from polyland.problems.rollout.mlp import MLP
lazy from polyland.readers.maps.perfect_maze import perfect_maze
lazy from polyland.warehouse import Warehouse

__all__ = [
    "MLP",
    "NK",
    "Dynamics",
    "Environment",
    "Landscape",
    "LimitError",
    "PolylandError",
    "PolylandWarning",
    "SettingError",
    "SourceError",
    "StoreError",
    "Warehouse",
    "__version__",
    "bars",
    "perfect_maze",
]
