"""The history of the fixes that changed results, from which staleness is derived.

A manifest records the version of the code that built each artifact. A fix that changes results appends a row to
``CHANGES``, which raises the current version. Only the artifacts that the fix can affect become stale.
"""

from collections.abc import Callable
from typing import NamedTuple

from polyland.problems.description import ProblemDescription

INITIAL_VERSION = 1
"""The version before any change. A manifest that records no version has this one."""

_INTEGER_REWARD_TASKS = ("CartPole-v1", "MountainCar-v0", "Acrobot-v1")
_FLOAT_PROBLEM_KINDS = ("table", "function", "weights")


class ResultChange(NamedTuple):
    """A fix that changed stored results."""

    artifact_names: tuple[str, ...]
    """The artifacts whose results it changed. A change of ``ingest`` must also list ``analyse``."""
    applies_to: Callable[[ProblemDescription], bool]
    """Whether it can change the results of a given problem."""


def _has_float_values(problem: ProblemDescription) -> bool:
    """Return whether the fitness values of ``problem`` are floats that are tied by a tolerance."""
    has_integer_rewards = problem.parameters.get("task") in _INTEGER_REWARD_TASKS
    uses_integer_kernel = has_integer_rewards and "hidden" not in problem.parameters
    return problem.kind in _FLOAT_PROBLEM_KINDS and not uses_integer_kernel


CHANGES = (
    # Version 2: ties became exact, and a level under a tolerance became no wider than that tolerance.
    ResultChange(
        ("ingest", "analyse", "sample", "search"),
        lambda problem: problem.has_rounding_error or problem.tolerance is not None,
    ),
    # Version 3: the correlations stopped losing precision far from zero, and best_fitness became a metric.
    ResultChange(("analyse",), lambda problem: True),
    # Version 4: every float of a model became a rational, and values that differ only by rounding became tied. User
    # code became identified by all of its results.
    ResultChange(
        ("ingest", "analyse", "sample", "search"),
        lambda problem: problem.has_rounding_error or _has_float_values(problem),
    ),
    # Version 5: a trimmed problem records its original length.
    ResultChange(("ingest", "analyse", "sample"), lambda problem: problem.retained_entries is not None),
    # Version 6: rounding error stopped counting as epistasis or neutrality.
    ResultChange(("analyse",), lambda problem: True),
    # Version 7: the probes for the share of an environment's optimum became guided. Only an environment has a discount.
    ResultChange(("sample",), lambda problem: problem.discount is not None),
    # Version 8: an environment's returns became sums over classes of states, which can change their last digits.
    ResultChange(
        ("ingest", "analyse", "sample", "search"),
        lambda problem: problem.has_rounding_error and problem.discount is not None,
    ),
    # Version 9: barriers gained the saddle between LONNs of equal fitness.
    ResultChange(("analyse",), lambda problem: True),
    # Version 10: the attraction, the escape edges, the funnels and their metrics were added.
    ResultChange(("analyse",), lambda problem: True),
)


def get_current_version() -> int:
    """Return the version that this code records for the artifacts that it builds."""
    return INITIAL_VERSION + len(CHANGES)


def get_required_version(artifact_name: str, problem: ProblemDescription) -> int:
    """Return the oldest version whose artifact ``artifact_name`` is still correct for ``problem``."""
    required_version = INITIAL_VERSION
    for version, change in enumerate(CHANGES, start=INITIAL_VERSION + 1):
        if artifact_name in change.artifact_names and change.applies_to(problem):
            required_version = version
    return required_version
