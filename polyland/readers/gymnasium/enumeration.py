"""Builds the tabular model of any environment with finitely many states, by running its own code."""

import math

from polyland.environments.model import validate_horizon
from polyland.errors import SettingError, SourceError, format_option
from polyland.execution.progress import Progress
from polyland.limits import Limits
from polyland.readers.gymnasium.explorer import DEPENDENT_EPISODES_MESSAGE, ExplorationSettings, explore_env
from polyland.readers.gymnasium.graph_model import MergedGraph
from polyland.readers.gymnasium.instrumentation import instrument_env
from polyland.readers.gymnasium.rollout_check import check_real_episodes
from polyland.readers.gymnasium.signals import NotEnumerableError
from polyland.readers.gymnasium.task import TabularTask
from polyland.readers.gymnasium.transition_graph import (
    TransitionGraph,
    find_representatives,
    have_equal_starts_within,
    merge_starts,
)
from polyland.readers.gymnasium.wrappers import get_outer_step_limit


def enumerate_env(task: TabularTask, discount: float, progress: Progress, limits: Limits) -> MergedGraph:
    """Return the states and transitions of ``task`` within its horizon. The environment is left as it was.

    Raises:
        NotEnumerableError: The environment has no finite model.
        EnumerationLimitError: It has too many states or branches.
        SourceError: Its code raises an exception, or an episode depends on earlier ones.
        SettingError: The horizon is missing, or is longer than the environment's own step limit.
    """
    max_depth = task.requested_horizon or get_outer_step_limit(task.env) or math.inf
    settings = ExplorationSettings(max_depth=max_depth, is_discounted=discount != 1, limits=limits)
    with progress("Exploring", None, "states") as advance, instrument_env(task) as instrumented:
        graph = explore_env(instrumented, task, settings, advance)
        if instrumented.substitutes.restore_originals():
            raise NotEnumerableError(
                "The environment draws from a generator that polyland cannot replace: one in a tuple, or a global one "
                "that a library holds, as scipy.stats does. Draw from self.np_random instead."
            )
        horizon = validate_horizon(_resolve_horizon(graph, task.requested_horizon, max_depth), discount)
        if horizon == math.inf and graph.reward_slope is not None:
            raise SettingError(
                "This task has no step limit, and its reward depends on time. "
                f"Give a finite {format_option('horizon')}.",
                "horizon",
            )
        representatives = find_representatives(graph)
        _check_independent_episodes(graph, representatives, horizon)
        check_real_episodes(instrumented, task, graph, horizon)
    return MergedGraph(graph, representatives, horizon)


def _check_independent_episodes(graph: TransitionGraph, representatives: list[int], horizon: float) -> None:
    """Raise ``SourceError`` unless every later episode has the same distribution as the first."""
    start = merge_starts(graph.start, representatives)
    for later_start in graph.later_starts:
        is_bisimilar = merge_starts(later_start, representatives) == start
        if not is_bisimilar and not have_equal_starts_within(graph, later_start, horizon):
            raise SourceError(DEPENDENT_EPISODES_MESSAGE)


def _resolve_horizon(graph: TransitionGraph, requested_horizon: float | None, max_depth: float) -> float | None:
    """Return the user's horizon or else the lowest step limit, which is None if an episode can go on for ever."""
    step_limit = min(graph.step_limit or math.inf, max_depth)
    if requested_horizon is None:
        return graph.compute_longest_episode() if step_limit == math.inf else step_limit
    if requested_horizon > step_limit:
        raise SettingError(
            f"This task ends after {step_limit} steps, by its own count. For more, change its own setting, "
            "such as max_steps.",
            "horizon",
        )
    return requested_horizon
