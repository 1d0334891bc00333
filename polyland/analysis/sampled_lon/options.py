"""The options of a sampled LON, and their limits."""

from typing import NamedTuple

from polyland.defaults import DEFAULT_ESCAPE_DISTANCE, DEFAULT_LON_DRIFT, DEFAULT_LON_STALL
from polyland.errors import LimitError, SettingError, format_option
from polyland.limits import Limits
from polyland.problems.description import NK_KIND, ProblemDescription
from polyland.validation import validate_escape_distance, validate_integer

MAX_DRIFT_STEPS = 10**6
_NK_ENTRIES_PER_CLIMB = 4


class LonOptions(NamedTuple):
    """The validated options of iterated local search."""

    run_count: int
    max_stalled_climbs: int
    max_drift_steps: int
    escape_distance: int
    seed: int

    def check_limits(self, problem: ProblemDescription, limits: Limits) -> None:
        """Raise ``LimitError`` if even the shortest runs that are to be expected on ``problem`` exceed a limit."""
        entry_count = problem.length
        max_climb_count = min(limits.max_lon_climbs, limits.max_lon_letters // entry_count)
        climbs_per_run = self.max_stalled_climbs
        if problem.kind == NK_KIND:
            # A perturbation is local, so each part of a long policy is improved in turn.
            climbs_per_run = max(climbs_per_run, entry_count // _NK_ENTRIES_PER_CLIMB)
        climb_count = self.run_count * climbs_per_run
        if climb_count > max_climb_count:
            raise LimitError(
                f"{format_option('lon_runs')} and {format_option('lon_stall')} need {climb_count:,} climbs or more. "
                f"The limit for policies of {entry_count:,} entries is {max_climb_count:,}.",
                "lon_runs",
            )


def parse_lon_options(
    lon_runs: object, lon_stall: object, lon_drift: object, escape_distance: object, seed: object
) -> LonOptions | None:
    """Validate the keywords of ``Warehouse.sample``. Return None if they ask for no LON.

    Raises:
        SettingError: If a value is invalid, or is given without ``lon_runs``.
    """
    if lon_runs is None:
        value_by_name = {"lon_stall": lon_stall, "lon_drift": lon_drift, "escape_distance": escape_distance}
        for name, value in value_by_name.items():
            if value is not None:
                raise SettingError(f"{format_option(name)} needs {format_option('lon_runs')}.", name)
        return None
    lon_stall = DEFAULT_LON_STALL if lon_stall is None else lon_stall
    lon_drift = DEFAULT_LON_DRIFT if lon_drift is None else lon_drift
    escape_distance = DEFAULT_ESCAPE_DISTANCE if escape_distance is None else escape_distance
    return LonOptions(
        run_count=validate_integer("lon_runs", lon_runs),
        max_stalled_climbs=validate_integer("lon_stall", lon_stall),
        max_drift_steps=validate_integer("lon_drift", lon_drift, minimum=0, maximum=MAX_DRIFT_STEPS),
        escape_distance=validate_escape_distance(escape_distance),
        seed=validate_integer("seed", seed, minimum=0),
    )
