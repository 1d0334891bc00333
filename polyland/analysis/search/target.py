"""Resolves a user's target to the fitness of a level."""

import numpy as np

from polyland.array_types import Float64Array
from polyland.errors import SettingError, format_option
from polyland.problems.tabular.problem import TabularProblem
from polyland.problems.ties import resolve_threshold
from polyland.store.catalog import LandscapeSnapshot
from polyland.validation import validate_finite_number


def resolve_target(
    snapshot: LandscapeSnapshot,
    environment: TabularProblem | None,
    target: float | None,
    optimum: float | None,
    level_fitness: Float64Array,
) -> float:
    """Return the fitness of the level that ``target`` denotes. See ``ties.resolve_threshold``.

    Args:
        snapshot: The landscape.
        environment: Its tabular model, if it has one.
        target: The user's target. None is the optimum.
        optimum: The best fitness, or None if it is unknown.
        level_fitness: The fitness of the stored levels, in any order. It may be empty or have duplicates.

    Raises:
        SettingError: ``target`` is not finite, or both ``target`` and ``optimum`` are None.
    """
    if target is None:
        if optimum is None:
            raise SettingError(
                f"The optimum of '{snapshot.name}' is not known. Give {format_option('target')}.", "target"
            )
        return optimum
    known_fitness = level_fitness if optimum is None else np.append(level_fitness, optimum)
    relative_error = 0.0 if environment is None else environment.relative_error
    sign = snapshot.manifest.problem.sign
    return resolve_threshold(validate_finite_number("target", target), known_fitness, sign, relative_error)
