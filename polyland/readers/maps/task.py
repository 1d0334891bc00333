"""A map with its resolved settings, from which a maze or a gridworld is built."""

from dataclasses import dataclass

import numpy as np

from polyland.array_types import Float64Array
from polyland.readers.maps.grid import Cell, Grid
from polyland.validation import validate_choice

_COMMON_SETTING_NAMES = ("horizon", "discount", "slip", "start")


@dataclass(frozen=True, kw_only=True)
class MapTask:
    """The values of the settings that all maps have, and the text of the others."""

    grid: Grid
    start_cells: list[Cell]
    """An episode starts in each with equal probability."""
    horizon: int | float
    discount: float
    settings: dict[str, str]
    """The map's own settings, with the user's overrides applied."""

    @property
    def has_single_start(self) -> bool:
        """Whether all episodes start in one cell."""
        return len(self.start_cells) == 1

    def validate_setting_names(self, kind: str, specific_names: tuple[str, ...]) -> None:
        """Raise ``SettingError`` for a setting that is neither common nor in the ``specific_names`` of ``kind``."""
        for name in self.settings:
            validate_choice(f"{kind} setting", name, (*_COMMON_SETTING_NAMES, *specific_names), "set")


def create_uniform_distribution(support: list[int], state_count: int) -> Float64Array:
    """Return (state_count,) probabilities that are equal on the states in ``support`` and 0 elsewhere."""
    is_in_support = np.isin(np.arange(state_count), support)
    return is_in_support / len(support)
